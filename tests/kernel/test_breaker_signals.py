"""Interrupt, terminate and kill: whom they reach, and whom never."""

import os
import signal
import sys
import urllib.request
from pathlib import Path

import pytest

from tests.breaker.cast import (
    AGENT,
    Terminal,
    actions,
    comms,
    pid_in,
    start_agent,
    state,
    write_looper,
    write_tools,
)
from tests.support.harness import PATIENCE, eventually
from tests.support.modelserver import ModelServer

WAIT = 60 * PATIENCE


SERVER = """
    import http.server, threading, agent

    class Users(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            try:
                agent.converse(self.path[1:], task=f"A question from the user {self.path[1:]}.")
                self.send_response(204)
            except OSError:
                self.send_response(205)
            self.end_headers()

    http.server.ThreadingHTTPServer(("127.0.0.1", 8101), Users).serve_forever()
"""
GATEWAY = """
    import http.server, os, urllib.request

    class Forward(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            request = urllib.request.Request(os.environ["MODEL_URL"] + self.path, body, dict(self.headers))
            self.send_response(200)
            self.send_header("content-length", len(reply := urllib.request.urlopen(request).read()))
            self.end_headers()
            self.wfile.write(reply)

    http.server.HTTPServer(("127.0.0.1", 8102), Forward).serve_forever()
"""


def is_listening(port):
    return f":{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()


def test_a_gateway_is_spared_and_a_server_loses_only_its_bad_conversation(stage, monkeypatch):
    from tests.breaker import agent

    write_tools(stage)
    stage.write("agent.py", AGENT.read_text())
    short_loop = {"turns": [{"shell": "./fail", "repeat": 8}], "delay": 0.5}
    good = {"turns": [{"shell": "echo part {turn}", "repeat": 3}]}
    with ModelServer({"bad": short_loop, "good": good, "far": short_loop}) as models:
        trace = stage.trace("--break", "kill")
        server = stage.start(sys.executable, stage.write("server.py", SERVER), env=models.environment())
        gateway = stage.start(sys.executable, stage.write("gateway.py", GATEWAY), env=models.environment())
        eventually(lambda: is_listening(8101) and is_listening(8102))
        statuses = [urllib.request.urlopen(f"http://127.0.0.1:8101/{user}").status for user in ("good", "bad", "good")]
        assert statuses == [204, 205, 204]

        # The collector runs under this process, so this loop is never stopped either.
        monkeypatch.setenv("MODEL_URL", "127.0.0.1:8102")
        monkeypatch.setattr(agent.http.client, "HTTPSConnection", agent.http.client.HTTPConnection)
        monkeypatch.chdir(stage.folder)
        agent.converse("far")
        trace.stop()

    assert (server.poll(), gateway.poll()) == (None, None)
    assert len(models.calls("bad")) < len(models.calls("far")) == 9
    assert actions(trace, server.pid) == [("cut", "its requests are cut off")]
    assert actions(trace, os.getpid()) == [("kill", "spared: the collector runs under it")]
    assert actions(trace, gateway.pid) == []


def test_shells_tmux_and_editors_outlive_the_agents_in_them_and_daemons_do_not(stage):
    write_tools(stage)
    daemons = """
        (setsid sh -c 'echo $$ >daemon; exec sleep 100' &)
        (for i in $(seq 300); do sleep 97 & sleep 0.02; done) &
    """
    write_looper(stage, "looper", "echo $$ >>loopers")
    write_looper(stage, "breeder", daemons)
    trace = stage.trace(
        *comms("looper", "breeder", "bash", "tmux", "vim", "backup"),
        *("--no-ssl", "--break", "kill"),
        config={"breaker": {"protect": ["backup"]}},
    )
    login = Terminal(stage, "bash", "--login", "--noprofile")
    login.type("for i in 1 2 3 4 5 6 7; do ./fail; done; ./looper; echo status $?\n")
    tmux = ("tmux", "-S", stage.folder / "tmux.sock", "-f", "/dev/null")
    assert stage.run(*tmux, "new-session", "-d", "bash --norc") == 0
    assert stage.run(*tmux, "send-keys", "./looper; echo $? >in-tmux", "Enter") == 0
    editor = stage.start(
        "vim", "-es", "-u", "NONE", "-c", "for i in range(8) | exe 'silent !./fail' | sleep 200m | endfor", "+0cq"
    )
    protected = stage.start(stage.write("backup", "#!/bin/sh\nfor i in 1 2 3 4 5 6 7; do ./fail; done; sleep 1\n"))
    breeder = stage.start("./breeder")

    login.wait_for("status 137")
    assert pid_in(stage, "in-tmux") == 137
    assert [process.wait(WAIT) for process in (editor, protected, breeder)] == [0, 0, -signal.SIGKILL]
    eventually(lambda: not state(pid_in(stage, "daemon")), "the daemon's end", seconds=10)
    sleepers = [e["pid"] for e in trace.events("process", "exec") if e["data"]["argv"] == ["sleep", "97"]]
    assert sleepers
    eventually(lambda: stage.run("pgrep", "-fx", "sleep 97") == 1, "the last child's end", seconds=10)
    trace.stop()

    assert login.process.poll() is None
    assert stage.run(*tmux, "kill-server") == 0
    assert "loopfuse: killed looper-" in login.screen
    assert actions(trace, protected.pid) == [("kill", "spared: backup is a protected name")]
    assert actions(trace, editor.pid) == [("kill", "spared: vim is a protected name")]
    killed = {event["pid"] for event in trace.events("breaker") if event["data"]["result"] == "stopped"}
    assert killed == {breeder.pid, *map(int, (stage.folder / "loopers").read_text().split())}


@pytest.mark.parametrize("wire", ["tls", "plain"])
def test_an_agent_that_never_pauses_gets_one_more_request_out_at_most(stage, wire):
    pages = {"tool_calls": [{"name": "read", "arguments": {"echo": "Page {turn}"}}], "repeat": 50}
    loop = {"tool_calls": [{"name": "fetch", "arguments": {"page": 1}}], "repeat": 150}
    with ModelServer({"loop": {"turns": [pages, loop]}, "pages": {"turns": [pages]}}) as server:
        trace = stage.trace("--break", "kill")
        assert start_agent(stage, server, "sprinter", "loop", wire).wait(WAIT) == -signal.SIGKILL
        healthy = start_agent(stage, server, "reader", "pages", wire, "idle")
        eventually(lambda: sum(call["pid"] == healthy.pid for call in trace.events("ssl", "api_call")) == 51)
        eventually(lambda: "TracerPid:\t0\n" in Path(f"/proc/{healthy.pid}/status").read_text(), "it to be let go")
        assert (healthy.poll(), actions(trace.stop(), healthy.pid)) == (None, [])

    assert len(server.calls("loop")) - 50 in (5, 6)  # the loop's fifth reply trips the breaker
