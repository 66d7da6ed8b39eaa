"""Where packets are many, hooks on the devices take over from the packet socket, and nothing else changes."""

import os
import re
import signal
import socket
import sys
import time

import pytest

from tests.live.far_host import ETHERNET, TUNNEL, FarHost, packet_sockets, shell
from tests.live.faults import WAIT, is_loaded, programs_of, start_agent
from tests.live.harness import eventually
from tests.live.programs import HELLO
from tests.modelserver import ModelServer

HAS_HOOKS = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 6)
NOISE = """
import socket, time
sink = socket.socket(type=socket.SOCK_DGRAM)
sink.bind(("127.0.0.1", 0))
for _ in range(6000):
    for _ in range(100):
        sink.sendto(b"", sink.getsockname())
    time.sleep(0.02)
"""
STEADY = """
kept = connect(os.environ["MODEL_PLAIN_URL"])
for number in range(6000):
    chat(kept if number % 2 else connect(os.environ["MODEL_PLAIN_URL"]), f"call {number}")
    time.sleep(0.01)
    if os.path.exists("end"):
        break
"""
ONCE = """
import ssl
ssl._create_default_https_context = ssl._create_unverified_context
chat(connect(sys.argv[1]), "Some context. " * 20_000 + sys.argv[1])
time.sleep(0.5)
"""


@pytest.fixture
def server():
    with ModelServer(HELLO) as server:
        yield server


def await_hooks(task="self"):
    if HAS_HOOKS:
        eventually(lambda: 0 not in packet_sockets(task), "hooks to take over")
    else:
        time.sleep(3)
        assert packet_sockets(task) == [0]


def test_under_hooks_and_through_each_change_every_call_is_logged_once_and_unread_tls_is_reported(stage, server):
    with FarHost() as far:
        trace = stage.trace("--content", "full", config={"capture": {"tls_off": ["openssl"]}})
        steady = start_agent(stage, server, "steady", STEADY)
        trace.wait_for("ssl", "api_call")
        assert packet_sockets() == [0]
        stage.start(sys.executable, "-c", NOISE)
        await_hooks()
        assert not far.is_tapped()
        plain = [f"http://{ETHERNET}", f"http://{TUNNEL}", server.plain_url]
        unread = [f"https://{ETHERNET}", f"https://{TUNNEL}", server.url]
        callers = {url: start_agent(stage, server, f"once{n}", ONCE, url) for n, url in enumerate(plain + unread)}
        assert [caller.wait(WAIT) for caller in callers.values()] == [0] * 6
        assert (0 not in packet_sockets()) == HAS_HOOKS

        shell("ip link set near mtu 1400")
        eventually(lambda: packet_sockets() == [0], "the packet socket to come back")
        trace.wait_for("ssl", "api_call", len(server.calls()) + 10)
        (stage.folder / "end").touch()
        assert steady.wait(WAIT) == 0

    calls = trace.stop().events("ssl", "api_call")
    of_steady = [call["data"] for call in calls if call["pid"] == steady.pid]
    assert [call["prompt"] for call in of_steady] == [f"call {number}" for number in range(len(server.calls()) - 2)]
    assert {call["text"] for call in of_steady} == {"Hello."}
    for url, text in zip(plain, ("From afar.", "From afar.", "Hello."), strict=True):
        (call,) = [call["data"] for call in calls if call["pid"] == callers[url].pid]
        assert (call["prompt"], call["text"]) == ("Some context. " * 20_000 + url, text)
    assert sorted(event["pid"] for event in trace.events("status", "blind")) == [callers[url].pid for url in unread]
    assert trace.events("status", "lost") == []


def test_hooks_keep_no_ended_containers_network_alive_and_do_not_outlive_kill_9(stage):
    trace = stage.trace()
    stage.start(sys.executable, "-c", NOISE)
    wired = f'ip link set lo up; ip link add inner type veth peer name outer netns {os.getpid()}; exec "$@"'
    container = stage.start("unshare", "--net", "sh", "-ec", wired, "sh", sys.executable, "-c", NOISE)

    def is_wired():
        return "outer" in dict(socket.if_nameindex()).values()

    eventually(lambda: is_wired() and packet_sockets(container.pid), "the container to be tapped")
    await_hooks(container.pid)
    await_hooks()
    programs = programs_of(trace.process.pid)
    container.kill()
    eventually(lambda: not is_wired(), "the container's network to go")
    await_hooks()

    assert all(map(is_loaded, programs))
    trace.process.kill()
    assert trace.process.wait(WAIT) == -signal.SIGKILL
    eventually(lambda: not any(map(is_loaded, programs)), "the hooks to go")
