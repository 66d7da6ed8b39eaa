"""However a call travels to its model, the log holds it once, with the figures that the server reported."""

import signal
import subprocess
import sys
from collections import Counter

import pytest

from tests.clients.comparison import differences
from tests.clients.errand import ERRAND, PROGRAMS
from tests.support.harness import PATIENCE, eventually
from tests.support.modelserver import ModelServer, certificates, marker

CURL_TIMED_OUT = 28
SCRIPTS = {
    "errand": ERRAND,
    "loop": {"turns": [{"shell": "./failing_tool", "repeat": 30}]},
    "count": {"turns": [{"shell": "seq {turn}", "repeat": 10}]},
}


@pytest.fixture
def server():
    with ModelServer(SCRIPTS) as server:
        yield server


def start_agent(stage, server, script, *modes, **env):
    command = [sys.executable, PROGRAMS / "openai_agent.py", *modes, f"Look around. {marker(script)}"]
    return stage.start(*command, env=server.environment() | env)


def write_failing_tool(stage):
    stage.write("failing_tool", "#!/bin/sh\nsleep 0.3\necho 'no such table'\nexit 1\n")


def start_middlebox(stage, server, *arguments):
    command = [sys.executable, PROGRAMS / "middlebox.py", *arguments]
    process = stage.start(*command, env=server.environment(), stdout=subprocess.PIPE)
    return process, process.stdout.readline().decode().strip()


def run_errand(stage, server, trace, *modes, **env):
    """Checks the log against the record, and returns the ways in which the calls reached the server."""
    earlier = len(trace.events("ssl", "api_call"))
    agent = start_agent(stage, server, "errand", *modes, **env)
    assert agent.wait(60 * PATIENCE) == 0
    events = trace.wait_for("ssl", "api_call", earlier + 4)[earlier:]
    logged = [event["data"] for event in events]

    assert differences(server.calls(), logged) == []
    assert [len(call.get("tool_results", [])) for call in logged] == [0, 1, 2, 1]
    assert logged[-1]["tool_results"][0]["content"].split()[:35_000] == [str(n) for n in range(1, 35_001)]
    assert len({call["conversation"] for call in logged}) == 1
    assert {event["pid"] for event in events} == {agent.pid}
    assert trace.events("status", "blind") == trace.events("status", "lost") == trace.events("alert") == []
    return {(call["protocol"], "tls" if call["tls"] else "plain") for call in server.calls()}


class TestOneCollector:
    @pytest.fixture(scope="class")
    def trace(self, shared_stage):
        yield (trace := shared_stage.trace("--content", "full"))
        trace.stop()
        assert trace.events("status", "blind") == trace.events("status", "lost") == trace.events("alert") == []
        assert set(Counter(event["pid"] for event in trace.events("ssl", "api_call")).values()) == {4}

    @pytest.mark.core
    def test_calls_over_http2_are_read(self, stage, server, trace):
        assert run_errand(stage, server, trace, "http2", "async", "stream") == {("h2", "tls")}

    def test_calls_on_a_websocket_are_read_and_the_prewarm_is_no_call(self, stage, server, trace):
        assert run_errand(stage, server, trace, "websocket") == {("websocket", "tls")}
        assert server.record()[0]["kind"] == "prewarm"

    @pytest.mark.core
    def test_calls_to_a_local_server_over_plain_http_are_read(self, stage, server, trace):
        assert run_errand(stage, server, trace, "stream", OPENAI_BASE_URL=f"{server.plain_url}/v1") == {
            ("http/1.1", "plain")
        }

    def test_calls_through_a_connect_proxy_are_read(self, stage, server, trace):
        _, proxy = start_middlebox(stage, server)
        # Nothing listens on port 1, so only the tunnel leads to the server.
        ways = run_errand(stage, server, trace, "stream", HTTPS_PROXY=proxy, OPENAI_BASE_URL="https://localhost:1/v1")
        assert ways == {("http/1.1", "tls")}

    def test_a_call_seen_on_both_sides_of_a_gateway_counts_once(self, stage, server, trace):
        _, gateway = start_middlebox(stage, server)
        assert run_errand(stage, server, trace, OPENAI_BASE_URL=f"{gateway}/v1") == {("http/1.1", "tls")}


def test_a_call_through_a_proxy_that_itself_speaks_tls_is_read(stage, server):
    """curl writes to the proxy's session from inside its write to the model's."""
    _, proxy = start_middlebox(stage, server, certificates.BUILT / "server.pem")
    trace = stage.trace("--content", "full")
    body = '{"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}'
    curl = ["curl", "-sf", "--proxy", proxy, "--proxy-insecure", "-d", body, "https://localhost:1/v1/chat/completions"]
    for protocol in ("--http1.1", "--http2"):
        assert stage.run(*curl, protocol, env=server.environment()) == 0

    logged = [event["data"] for event in trace.stop().events("ssl", "api_call")]
    assert (differences(server.calls(), logged), len(logged)) == ([], 2)
    assert trace.events("status", "blind") == trace.events("status", "lost") == []


def test_a_loop_behind_a_gateway_is_stopped_and_the_gateway_serves_on(stage, server):
    write_failing_tool(stage)
    gateway, url = start_middlebox(stage, server)
    trace = stage.trace("--break", "kill")
    looping = start_agent(stage, server, "loop", OPENAI_BASE_URL=f"{url}/v1")
    assert looping.wait(60 * PATIENCE) == -signal.SIGKILL
    assert start_agent(stage, server, "errand", OPENAI_BASE_URL=f"{url}/v1").wait(60 * PATIENCE) == 0
    trace.stop()

    assert gateway.poll() is None
    assert {event["pid"] for event in trace.events("alert") + trace.events("breaker")} == {looping.pid}
    assert len(trace.events("ssl", "api_call")) == len(server.calls())


def test_a_script_that_starts_curl_for_each_call_is_one_agent_and_only_its_loop_is_stopped(stage, server):
    write_failing_tool(stage)
    trace = stage.trace("--break", "kill")
    command = [sys.executable, PROGRAMS / "http_agent.py", "curl"]
    agents = {name: stage.start(*command, marker(name), env=server.environment()) for name in ("count", "loop")}
    assert [agent.wait(60 * PATIENCE) for agent in agents.values()] == [0, -signal.SIGKILL]
    logged = [event["data"] for event in trace.stop().events("ssl", "api_call") if event["pid"] == agents["count"].pid]

    assert differences(server.calls("count"), logged) == []
    assert len({call["conversation"] for call in logged}) == 1
    assert {event["pid"] for event in trace.events("alert")} == {agents["loop"].pid}


def test_a_call_that_the_gateway_forwards_after_its_client_hung_up_counts_once(stage, server):
    gateway, url = start_middlebox(stage, server)
    trace = stage.trace()
    body = '{"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}'
    gateway.send_signal(signal.SIGSTOP)
    assert stage.run("curl", "-s", "--max-time", "1", "-d", body, f"{url}/v1/chat/completions") == CURL_TIMED_OUT
    gateway.send_signal(signal.SIGCONT)
    eventually(server.calls, "the gateway to forward the call")

    assert [event["comm"] for event in trace.stop().events("ssl", "api_call")] == ["curl"]


def test_a_gateway_whose_unseen_client_loops_is_spared(stage, server):
    """The gateway alone runs as the watched user, so the loop shows only in the calls that it forwards."""
    write_failing_tool(stage)
    trace = stage.trace("--uid", "4321", "--break", "kill")
    argv = ["/usr/bin/python3", "-c", (PROGRAMS / "middlebox.py").read_text()]
    gateway = stage.start(*argv, env=server.environment(), stdout=subprocess.PIPE, user=4321, cwd="/")
    start_agent(stage, server, "loop", OPENAI_BASE_URL=f"{gateway.stdout.readline().decode().strip()}/v1")
    (action,) = trace.wait_for("breaker")
    trace.stop()

    assert (action["pid"], action["data"]["type"], gateway.poll()) == (gateway.pid, "cut", None)
    assert "because it is a gateway" in action["data"]["reason"]
