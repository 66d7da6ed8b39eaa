"""`trace --server`: the dashboard beside a live trace."""

import json
import re
import socket
import subprocess
import sys
import urllib.request

import psutil

from tests.support.harness import COLLECTOR, PATIENCE, eventually, read_events

AGENT = """
    import subprocess
    for attempt in range(6):
        subprocess.run("./failing_tool.py --input data.json", shell=True)
"""


def ask(trace, question, query=""):
    url = re.search(r"dashboard at (\S+)", trace.output)[1].replace("/?", f"/{question}?{query}&")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30 * PATIENCE) as answer:
        return json.load(answer)


def dashboard_of(trace):
    children = psutil.Process(trace.process.pid).children()
    return eventually(lambda: next((c for c in children if c.name() == "loopfuse-web"), None), "the dashboard")


def run_the_loop(stage):
    stage.write("failing_tool.py", "#!/usr/bin/env python3\nraise SystemExit(1)\n")
    stage.run(sys.executable, stage.write("agent.py", AGENT), env={"PATH": "/usr/bin:/bin"})


def critical_loops(trace):
    return [loop for loop in ask(trace, "snapshot")["snapshot"]["incidents"] if loop["severity"] == "critical"]


def test_the_agentsight_style_line_serves_the_loop_from_a_process_that_is_not_root(stage):
    trace = stage.trace(
        *("--ssl", "--process", "--comm", "python", "--comm", "bash", "--comm", "failing_tool.py", "--server"),
        *("--process-filter", "exec.contains('failing_tool')", "--ssl-filter", "data.type=api_call"),
        log=stage.folder / "run.log",
    )
    assert "dashboard at http://127.0.0.1:7395/?token=" in trace.output
    run_the_loop(stage)

    (loop,) = eventually(lambda: critical_loops(trace), "the loop on the dashboard")
    assert (loop["loop_type"], loop["iterations"]) == ("retry", 5)
    dashboard = dashboard_of(trace)
    assert (trace.log.stat().st_uid, trace.log.stat().st_mode & 0o777) == (0, 0o600)
    assert 0 not in (*dashboard.uids(), *dashboard.gids())
    assert {file.mode for file in dashboard.open_files() if file.path == str(trace.log)} == {"r"}
    trace.stop()
    assert not dashboard.is_running()


def test_it_follows_rotation_and_ends_when_the_collector_is_killed(stage):
    trace = stage.trace("--comm", "python", "--server-port", "0", "--max-log-size", "6k", "--break", "kill")
    run_the_loop(stage)

    eventually(lambda: ask(trace, "snapshot")["snapshot"]["actions"], "the kill on the dashboard")
    assert trace.log.with_name(f"{trace.log.name}.2").exists()
    snapshot = ask(trace, "snapshot")["snapshot"]
    files = trace.log.parent.glob(f"{trace.log.name}*")
    shells = sum(event["comm"] == "sh" for file in files for event in read_events(file, "process", "exec"))
    assert [(agent["state"], agent["commands"]) for agent in snapshot["agents"]] == [("stopped", shells)]
    assert [loop["severity"] for loop in snapshot["incidents"]] == ["critical"]
    alerts = ask(trace, "events", f"kind=alert&agent={snapshot['agents'][0]['id']}")["found"]
    assert [row["event"]["data"]["iterations"] for row in alerts] == [5, 3]

    dashboard = dashboard_of(trace)
    trace.process.kill()
    eventually(lambda: not dashboard.is_running() or dashboard.status() == "zombie", "the dashboard to end")
    assert "Traceback" not in trace.output


def test_a_port_in_use_gets_one_sentence(stage):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        argv = [*COLLECTOR, "trace", "--server-port", port, "--log-file", "run.log", "--duration", 1]
        process = stage.start(*argv, stderr=subprocess.PIPE, text=True)
        said = process.communicate(timeout=60 * PATIENCE)[1]
    assert said == f"error: port {port} is in use, so give the dashboard another with --server-port\n"
    assert process.returncode == 2
