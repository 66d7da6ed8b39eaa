"""More than the collector can take. No test machine makes ten times the benchmark's load in real time, so the excess
comes from stalling one of the collector's processes while a generator runs."""

import ctypes
import os
import sys
import time

import pytest

from collector.capture.kernel import runtime_library
from tests.live.faults import (
    WAIT,
    assert_stopped,
    children,
    descriptors,
    killed,
    losses,
    memory_of,
    stalled,
    start_agent,
    start_looper,
)
from tests.live.harness import eventually
from tests.live.programs import HELLO
from tests.modelserver import ModelServer

MB = 1 << 20
RING_MB, BACKLOG_MB = 4, 256
STAND_IN = "int SSL_write(void *connection, const void *bytes, int size) { return size; }"
# flood CLIENTS BYTES PAUSE: each client is a process that sends one request through the stand-in library.
FLOOD = r"""
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/wait.h>
    #include <unistd.h>
    int SSL_write(void *connection, const void *bytes, int size);
    int main(int count, char **words) {
        int size = atoi(words[2]);
        char *request = memset(malloc(size), ' ', size);
        request[sprintf(request, "POST /v1/messages HTTP/1.1\r\nContent-Length: %9d\r\n\r\n", size - 57)] = ' ';
        for (int client = 0; client < atoi(words[1]); client++) {
            if (!fork())
                _exit(SSL_write(request, request, size) != size);
            wait(0);
            usleep(atoi(words[3]));
        }
    }
"""
HEALTHY = """
from subprocess import run
BULKY = {{f"V{{n}}": "x" * 120_000 for n in range(15)}}
chat(connect(), "Starting.")
wait_for("{name}.go")
{work}
open("{name}.done", "w").close()
wait_for("end")
"""
# These two look stuck to someone who misses the edits, or the arguments.
EDITS_AND_TESTS = 'for turn in range(12): open("app.py", "w").write(str(turn)); run(["/bin/false", "tests"])'
TRIES_EVER_NEW_THINGS = 'for letter in "abcdefghijkl": run(["/bin/false", letter * 3], env=BULKY)'
BUILDS = 'for _ in range(200): run(["/bin/true"])'
FILLS = """
for _ in range(5000):
    if int(open("/proc/{pid}/status").read().partition("RssAnon:")[2].split()[0]) * 1024 > {enough}:
        break
    run(["/bin/true"], env=BULKY)
for _ in range(20):
    run(["/bin/true"], env=BULKY)
"""
FILLABLE = {"1", "9"}  # hash and LRU hash
ALWAYS_FULL_OR_FLOODED = {"2", "6", "27"}  # arrays, and the ring
PIDFD_GETFD = 438


@pytest.fixture
def server():
    with ModelServer(HELLO) as server:
        yield server


def start_healthy(stage, server, name, work):
    return start_agent(stage, server, name, HEALTHY.format(name=name, work=work))


def let_work(stage, name):
    (stage.folder / f"{name}.go").touch()
    eventually((stage.folder / f"{name}.done").exists, f"{name} to do its work", seconds=120)


def commands_of(trace, agent):
    return [event for event in trace.events("process", "exec") if event["data"]["ppid"] == agent.pid]


def test_under_overload_content_goes_first_all_is_counted_nobody_healthy_is_killed_and_it_recovers(stage, server):
    assert stage.run("cc", "-shared", "-fPIC", "-o", "libssl.so", stage.write("ssl.c", STAND_IN)) == 0
    assert stage.run("cc", "-o", "flood", stage.write("flood.c", FLOOD), "-L.", "-lssl", "-Wl,-rpath,$ORIGIN") == 0
    config = {"capture": {"ring_megabytes": RING_MB, "prepare": [str(stage.folder / "libssl.so")]}}
    trace = stage.trace("--break", "kill", "--quiet", config=config)
    at_rest = memory_of(trace.process)
    fills = FILLS.format(pid=trace.process.pid, enough=at_rest + BACKLOG_MB * MB)
    works = {"editor": EDITS_AND_TESTS, "filler": fills, "explorer": TRIES_EVER_NEW_THINGS, "builder": BUILDS}
    editor, _, explorer, builder = agents = [start_healthy(stage, server, *work) for work in works.items()]
    trace.wait_for("ssl", "api_call", len(agents))

    # 2,000 clients send 1 MB each, and nothing drains the ring.
    with stalled(trace.process):
        began = time.monotonic()
        assert stage.run("./flood", 2000, MB, 0) == 0
        time.sleep(max(0, began + 1.1 - time.monotonic()))  # a shorter stall is not reported
        let_work(stage, "editor")
    eventually(lambda: len(commands_of(trace, editor)) == 12 and losses(trace), "the commands and the loss")
    assert (2000 - RING_MB) * MB <= losses(trace)["content_bytes"] <= 2000 * MB
    assert "process_records" not in losses(trace)

    # The worker stands still until root's memory for it is used up, and then the ring. An agent starts meanwhile.
    with stalled(children(trace.process, "loopfuse-worker")[0]):
        for name in ("filler", "explorer", "builder"):
            let_work(stage, name)
        assert memory_of(trace.process) < at_rest + (BACKLOG_MB + 64) * MB
        looper = start_looper(stage, server, before='wait_for("loop")', pause=0.6)
    eventually(lambda: losses(trace)["process_records"] and losses(trace)["arguments"], "the loss of commands")

    # One program goes on losing content all the time, and a slow loop is caught beside it.
    noise = stage.start("./flood", 2000, 2 * MB * RING_MB, 200_000)
    (stage.folder / "loop").touch()
    assert_stopped(trace, looper)
    assert noise.poll() is None
    (stage.folder / "end").touch()
    assert [agent.wait(WAIT) for agent in agents] == [0] * 4
    trace.stop()

    assert killed(trace) == {looper.pid}
    missing = 12 + 200 - len(commands_of(trace, explorer) + commands_of(trace, builder))
    assert 0 < missing <= losses(trace)["process_records"]
    assert sum(not event["data"]["argv"] for event in commands_of(trace, explorer)) > 5
    assert trace.replayed_alerts() == trace.live_alerts()


def fill(pid, descriptor, facts):
    """Offers a map more keys than it has room for, none of which is a pid or an address. Gives a way to undo that."""
    handle, library = os.pidfd_open(pid), runtime_library()
    table = ctypes.CDLL(None).syscall(PIDFD_GETFD, handle, descriptor, 0)
    size, value = int(facts["max_entries"]), bytes(int(facts["value_size"]))
    keys = [(~n).to_bytes(int(facts["key_size"]), sys.byteorder, signed=True) for n in range(size + size // 4)]
    for key in keys:
        library.bpf_update_elem(table, key, value, ctypes.c_uint64(0))
    held = [key for key in keys if not library.bpf_lookup_elem(table, key, ctypes.create_string_buffer(value))]
    assert size // 2 < len(held) <= size
    return lambda: [library.bpf_delete_elem(table, key) for key in held]


def test_with_every_map_full_calls_are_counted_as_lost_loops_are_stopped_and_it_recovers(stage, server):
    trace = stage.trace("--break", "kill", "--comm", "python")
    maps = {number: facts for number, facts in descriptors(trace.process.pid).items() if "map_type" in facts}
    assert {facts["map_type"] for facts in maps.values()} <= FILLABLE | ALWAYS_FULL_OR_FLOODED
    body = """
kept = connect(os.environ["MODEL_PLAIN_URL"])
chat(kept, "before")
wait_for("full")
chat(kept, "on a connection from before")
chat(connect(os.environ["MODEL_PLAIN_URL"]), "in plain")
chat(connect(), "over TLS")
"""
    agent = start_agent(stage, server, "caller", body)
    trace.wait_for("ssl", "api_call")
    undoings = [fill(trace.process.pid, *entry) for entry in maps.items() if entry[1]["map_type"] in FILLABLE]
    assert len(undoings) >= 10
    (stage.folder / "full").touch()
    assert agent.wait(WAIT) == 0
    eventually(lambda: losses(trace)["map_updates"], "the loss to be counted")
    retrier = stage.start(
        sys.executable, "-c", "import os, time\nfor _ in range(900): os.system('false x'); time.sleep(.1)"
    )
    eventually(lambda: retrier.poll() is not None and retrier.pid in killed(trace), "a loop of commands to be stopped")

    for undo in undoings:
        undo()
    assert_stopped(trace, start_looper(stage, server))
    prompts = [event["data"]["prompt"] for event in trace.stop().events("ssl", "api_call") if event["pid"] == agent.pid]
    assert prompts[:2] == ["before", "on a connection from before"]
    assert len(prompts) + losses(trace)["map_updates"] >= 4
