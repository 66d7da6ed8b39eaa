"""More than the collector can take. Ten times the benchmark's traffic comes in real time. No test machine makes ten
times its execs, so that excess comes from heavy environments, or from stalling one of the collector's processes."""

import ctypes
import os
import sys
import time

from collector.root.bpf.kernel import runtime_library
from tests.kernel.faults import (
    HASH_MAPS,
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
from tests.kernel.programs import BUILT
from tests.support.harness import eventually

MB = 1 << 20
RING_MB, BACKLOG_MB = 4, 256
FLOOD, CLIENTS = BUILT / "flood", 100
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
# Each stays within its share. Together they fill root's memory, however much a busy machine loses on the way.
FILLS = """
for _ in range(30):
    if int(open("/proc/{pid}/status").read().partition("RssAnon:")[2].split()[0]) * 1024 > {enough}:
        break
    run(["/bin/true"], env=BULKY)
"""
FILLERS = [f"filler{number}" for number in range(12)]
OVERFILLS = 'for _ in range(20): run(["/bin/true"], env=BULKY)'
ALWAYS_FULL_OR_FLOODED = {"2", "6", "27"}  # arrays, and the ring
PIDFD_GETFD = 438


def start_healthy(stage, server, name, work):
    return start_agent(stage, server, name, HEALTHY.format(name=name, work=work))


def let_work(stage, name):
    (stage.folder / f"{name}.go").touch()
    eventually((stage.folder / f"{name}.done").exists, f"{name} to do its work", seconds=120)


def commands_of(trace, agent):
    return [event for event in trace.events("process", "exec") if event["data"]["ppid"] == agent.pid]


def trace_a_flood(stage, **capture):
    config = {"capture": {"prepare": [str(BUILT / "libssl.so")], **capture}}
    return stage.trace("--break", "kill", "--quiet", config=config)


def test_four_hundred_prompts_of_a_megabyte_a_second_cost_at_most_content_and_no_command(stage, server):
    trace = trace_a_flood(stage, ring_megabytes=RING_MB)
    works = {"editor": EDITS_AND_TESTS, "builder": BUILDS}
    editor, builder = agents = [start_healthy(stage, server, *work) for work in works.items()]
    trace.wait_for("ssl", "api_call", len(agents))
    (stage.folder / "builder.go").touch()
    flood = stage.start(FLOOD, CLIENTS, MB, 2500)
    let_work(stage, "editor")
    assert flood.wait(WAIT) == 0
    let_work(stage, "builder")
    eventually(lambda: len(commands_of(trace, builder)) == 200, "the collector to catch up", seconds=120)
    looper = start_looper(stage, server)
    assert_stopped(trace, looper)
    (stage.folder / "end").touch()
    assert [agent.wait(WAIT) for agent in agents] == [0, 0]

    read = sum(event["comm"] == "flood" for event in trace.stop().events("ssl", "api_call"))
    cut = losses(trace)["messages"]
    assert 0 < read <= CLIENTS  # on one CPU the collector may keep up. The test of overload below fills the ring
    assert CLIENTS - read - cut <= losses(trace)["content_bytes"] / MB <= 1.01 * (CLIENTS - read)
    assert losses(trace).keys() <= {"content_bytes", "messages", "file_times"}
    assert (len(commands_of(trace, editor)), killed(trace)) == (12, {looper.pid})


def test_an_agent_that_floods_the_collector_with_commands_blinds_only_itself(stage, server):
    trace = stage.trace("--break", "kill", "--quiet")
    # Its edits are made by commands, so without those its tests look like a loop.
    edits = """
for turn in range(12):
    run(["/bin/sh", "-c", f"echo {turn} >app.py"])
    run(["/bin/false", "tests"])
    for _ in range(25): run(["/bin/true"], env=BULKY)
kept = __import__("subprocess").Popen(["sh", "-c", "until [ -e after ]; do sleep .2; done; /bin/mkdir survived"])
"""
    noisy = start_healthy(stage, server, "noisy", edits)
    looper = start_looper(stage, server, before='chat(connect(), "Hello")\nwait_for("noisy.done")', pause=0.2)
    trace.wait_for("ssl", "api_call", 2)
    with stalled(children(trace.process, "loopfuse-worker")[0]):
        let_work(stage, "noisy")
    assert_stopped(trace, looper)
    eventually(lambda: any(event["data"]["argv"][0] == "sleep" for event in trace.events("process", "exec")))
    (stage.folder / "after").touch()
    eventually((stage.folder / "survived").exists)
    (stage.folder / "end").touch()
    assert noisy.wait(WAIT) == 0
    trace.stop()

    assert (killed(trace), set(losses(trace))) == ({looper.pid}, {"processes"})
    assert {event["pid"] for event in trace.events("status", "lost")} <= {0, noisy.pid}
    asked = [event for event in commands_of(trace, noisy) if event["data"]["argv"][0].startswith("/bin/")]
    assert 0 < 12 * 27 - len(asked) <= losses(trace)["processes"] + 1
    (made,) = (event for event in trace.events("process", "exec") if "survived" in event["data"]["argv"])
    assert made["agent"].endswith(f"-{noisy.pid}")
    assert trace.replayed_alerts() == trace.live_alerts()


def test_under_overload_content_goes_first_all_is_counted_nobody_healthy_is_killed_and_it_recovers(stage, server):
    trace = trace_a_flood(stage, ring_megabytes=RING_MB)
    at_rest = memory_of(trace.process)
    works = {"editor": EDITS_AND_TESTS, "explorer": TRIES_EVER_NEW_THINGS, "builder": BUILDS}
    fills = FILLS.format(pid=trace.process.pid, enough=at_rest + BACKLOG_MB * MB)
    works |= dict.fromkeys(FILLERS, fills) | {"overfiller": OVERFILLS}
    editor, explorer, builder, *_ = agents = [start_healthy(stage, server, *work) for work in works.items()]
    trace.wait_for("ssl", "api_call", len(agents))

    # Each client sends 1 MB, and nothing drains the ring.
    with stalled(trace.process):
        began = time.monotonic()
        assert stage.run(FLOOD, CLIENTS, MB, 0) == 0
        time.sleep(max(0, began + 1.1 - time.monotonic()))  # a shorter stall is not reported
        let_work(stage, "editor")
    eventually(lambda: len(commands_of(trace, editor)) == 12 and losses(trace), "the commands and the loss")
    assert (CLIENTS - RING_MB) * MB <= losses(trace)["content_bytes"] <= CLIENTS * MB
    assert "process_records" not in losses(trace)

    # The worker stands still until root's memory for it is used up, and then the ring. An agent starts meanwhile.
    with stalled(children(trace.process, "loopfuse-worker")[0]):
        for name in (*FILLERS, "overfiller", "explorer", "builder"):
            let_work(stage, name)
        assert memory_of(trace.process) < at_rest + (BACKLOG_MB + 64) * MB
        looper = start_looper(stage, server, before='wait_for("loop")', pause=0.6)
    eventually(lambda: losses(trace)["processes"], "the loss of commands")

    # One program goes on losing content all the time, and a slow loop is caught beside it.
    noise = stage.start(FLOOD, 2000, 2 * MB * RING_MB, 200_000)
    (stage.folder / "loop").touch()
    assert_stopped(trace, looper)
    assert noise.poll() is None
    (stage.folder / "end").touch()
    assert [agent.wait(WAIT) for agent in agents] == [0] * len(agents)
    trace.stop()

    assert killed(trace) == {looper.pid}
    missing = 12 + 200 - len(commands_of(trace, explorer) + commands_of(trace, builder))
    assert 0 < missing <= losses(trace)["processes"] + losses(trace)["process_records"]
    assert sum(bool(event["data"]["argv"]) for event in commands_of(trace, explorer)) < 7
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
    trace = stage.trace("--break", "kill", "--comm", "python", config={"capture": {"map_entries": 1024}})
    maps = {number: facts for number, facts in descriptors(trace.process.pid).items() if "map_type" in facts}
    assert {facts["map_type"] for facts in maps.values()} <= HASH_MAPS | ALWAYS_FULL_OR_FLOODED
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
    undoings = [fill(trace.process.pid, *entry) for entry in maps.items() if entry[1]["map_type"] in HASH_MAPS]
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
