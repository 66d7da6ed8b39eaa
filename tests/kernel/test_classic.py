"""An agent that makes no network call, and is judged by its commands alone."""

import sys

import pytest

from tests.breaker.classic import PATH, write_classic_agent
from tests.support.harness import PATIENCE


@pytest.mark.core
def test_an_endless_loop_is_killed_and_the_shell_that_started_it_lives(stage):
    write_classic_agent(stage)
    trace = stage.trace("--comm", "python", "--break", "kill")
    shell = stage.start("bash", "-c", f"{sys.executable} agent.py 40; echo $? >status", env=PATH)
    assert shell.wait(60 * PATIENCE) == 0
    trace.stop()

    assert (stage.folder / "status").read_text() == "137\n"
    assert [(e["data"]["severity"], e["data"]["iterations"]) for e in trace.events("alert")] == [
        ("warning", 3),
        ("critical", 5),
    ]
    (action,) = trace.events("breaker")
    assert (action["data"]["type"], action["data"]["result"]) == ("kill", "stopped")
    assert action["data"]["evidence"]
    assert shell.pid not in action["data"]["target"]
    assert sum(e["data"]["argv"][0] == "./failing_tool.py" for e in trace.events("process", "exec")) == 5
    assert trace.replayed_alerts() == trace.live_alerts()


def test_honest_repetition_beside_a_loop_runs_to_its_end(stage):
    agent = write_classic_agent(stage)
    stage.write("run_tests", "#!/bin/sh\nsleep 0.1; exit 1\n")
    stage.write(
        "editor.py",
        """
        import pathlib, subprocess
        for version in range(8):
            pathlib.Path("app.py").write_text(f"answer = {version}")
            subprocess.run("./run_tests", shell=True)
        """,
    )
    stage.write(
        "waiter.py",
        """
        import subprocess, time
        for second in range(8):
            subprocess.run(["nc", "-z", "127.0.0.1", "5432"])
            time.sleep(1)
        """,
    )
    trace = stage.trace("--comm", "python", "--break", "kill")
    agents = [stage.start(sys.executable, *argv, env=PATH) for argv in ([agent, 40], ["editor.py"], ["waiter.py"])]

    assert [process.wait(60 * PATIENCE) for process in agents] == [-9, 0, 0]
    trace.stop()
    assert {e["pid"] for e in trace.events("alert") if e["data"]["severity"] == "critical"} == {agents[0].pid}
    assert [e["data"]["path"] for e in trace.events("file", "write")] == [str(stage.folder / "app.py")] * 8
