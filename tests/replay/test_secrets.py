"""Made-up keys, planted wherever an agent can put one, must reach nothing that the collector writes or serves."""

import os
import shlex
import subprocess
import sys
import urllib.request

from analyzer.content import MODES
from collector.messages import Changed
from tests.clients.errand import PROGRAMS
from tests.dashboard.conftest import serve  # noqa: F401
from tests.masking.test_secrets import KEYS, made_up
from tests.replay.seam import Replay
from tests.sinks.receivers import Web, free_port, log_daemon
from tests.support.harness import eventually
from tests.support.modelserver import ModelServer

# These two have no shape to know them by: one is in the agent's environment, and one only in its headers.
MISTRAL, COHERE = made_up(31), made_up(41)
SHAPED = " ".join(KEYS.values())
ALL = f"{SHAPED} {MISTRAL} {COHERE}"
COMMAND = f"/bin/false {ALL} 'https://api.test/v1?key={KEYS['google']}' || cat keys missing"
AGENT = f"""
import http.client, json, os, sys
sys.path.insert(0, {str(PROGRAMS)!r})
from common import chat_loop
connection = http.client.HTTPSConnection(os.environ["MODEL_URL"].removeprefix("https://"))
def ask(request):
    headers = {{"Authorization": "Bearer {COHERE}", "x-api-key": "{KEYS["anthropic"]}", "X-Note": "{SHAPED}"}}
    path = "/{KEYS["groq"]}/v1/chat/completions?key={KEYS["google"]}"
    connection.request("POST", path, json.dumps(request | {{"model": "{KEYS["xai"]}"}}), headers)
    return json.load(connection.getresponse())
chat_loop(ask)
"""


def fetch(url):
    with urllib.request.urlopen(url, timeout=60) as answer:
        return answer.read().decode()


def leaked(text):
    """Any piece of a key counts, since text is cut for previews and for evidence."""
    return [key for key in ALL.split() if any(key[start : start + 10] in text for start in range(len(key) - 9))]


def test_planted_keys_reach_no_log_console_metric_dashboard_or_notification(tmp_path, monkeypatch, capfd, serve):  # noqa: F811
    (tmp_path / "keys").write_text(ALL)
    scripts = {"default": {"turns": [{"text": f"I found {ALL}", "shell": COMMAND, "repeat": 8}]}}
    argv, told, port = ["python3", "agent.py", f"Use {SHAPED} {MISTRAL}"], {}, free_port()
    with ModelServer(scripts, options=["--keep-bytes"]) as server:
        env = os.environ | server.environment()
        subprocess.run([sys.executable, "-c", AGENT, argv[2]], env=env, cwd=tmp_path, check=True, timeout=120)

    def run(mode, *flags, config=None):
        (folder := tmp_path / mode).mkdir()
        with Replay(folder, "--content", mode, *flags, config=config) as trace:
            agent = trace.start(*argv, selected=False, env={"MISTRAL_API_KEY": MISTRAL})
            trace.play(server, agent)
            agent.run(shlex.join(["sh", "-c", COMMAND]), 1)
            if flags:
                assert not agent.is_alive
                told["metrics"] = fetch(f"http://127.0.0.1:{port}/metrics")
        assert len(trace.events("ssl", "api_call")) >= 5
        told.update({f"log, {mode}": trace.log.read_text(), f"console, {mode}": capfd.readouterr().out})
        return trace

    for mode in set(MODES) - {"full"}:
        run(mode)
    with Web() as web, log_daemon(str(tmp_path / "syslog")) as syslog:
        config = {"notify": [{"url": f"json://{web.address}/", "severity": "warning"}]}
        config["audit"] = {"to": "syslog", "socket": str(tmp_path / "syslog")}
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://{web.address}")
        monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
        full = run("full", "--break", "kill", "--metrics-port", port, config=config)

    url = serve(full.log, as_user=True).url
    eventually(lambda: '"kill"' in fetch(url.replace("/?", "/snapshot?")), "the kill on the dashboard")
    told |= {question: fetch(url.replace("/?", f"/{question}?")) for question in ("snapshot", "events")}
    told |= {"syslog": "".join(syslog), "webhook": b"".join(web.bodies("/")).decode()}
    told["otlp"] = repr([web.bodies(f"/v1/{kind}") for kind in ("traces", "logs", "metrics")])
    assert {name: keys for name, text in told.items() if (keys := leaked(text))} == {}
    assert {name for name, text in told.items() if "[masked:" not in text} <= {"console, none"}


def test_without_content_the_log_holds_no_argument_path_prompt_or_result(tmp_path):
    with Replay(tmp_path, "--content", "none", "--break", "kill") as trace:
        agent = trace.start("python3", "/zebra/agent.py", "zebra", cwd="/zebra")
        trace.tell(Changed(trace.time, agent.pid, "rename", "/zebra/new", "/zebra/old"))
        agent.chat("zebra").repeat(8, shell="./feed zebra", result="Error: no zebra", code=1)
    assert {event["event_type"] for event in trace.events()} >= {"process", "ssl", "file", "agent", "alert", "breaker"}
    assert "zebra" not in trace.log.read_text()
