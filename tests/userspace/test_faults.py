"""The host lets the collector down: its disk is full, its log vanishes, its clock jumps."""

import signal
import struct
import subprocess
import time

import pytest

from tests.kernel.faults import WAIT, report_on, start_agent, start_looper
from tests.kernel.programs import HELLO
from tests.sinks.receivers import Web
from tests.support.harness import eventually
from tests.support.modelserver import ModelServer

# Moves the wall clock of the collector's own processes by the seconds in a file.
JUMPING_CLOCK = """
    import mmap, struct, time
    with open({path!r}, "rb") as file:
        shared = mmap.mmap(file.fileno(), 8, prot=mmap.PROT_READ)
    true_time = time.time_ns
    time.time_ns = lambda: true_time() + struct.unpack("q", shared)[0] * 10**9
    time.time = lambda: time.time_ns() / 1e9
"""
DAY = 86_400


@pytest.fixture
def server():
    with ModelServer(HELLO) as server:
        yield server


def test_loops_are_stopped_through_a_dead_sink_clock_jumps_a_moved_log_and_a_full_disk(stage, server):
    (disk := stage.folder / "disk").mkdir()
    assert stage.run("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk) == 0
    (offset := stage.folder / "offset").write_bytes(bytes(8))
    stage.write("sitecustomize.py", JUMPING_CLOCK.format(path=str(offset)))

    def jump_to(seconds):
        with offset.open("r+b") as file:
            file.write(struct.pack("q", seconds))

    def renewed(change):
        """The collector looks at the clock and then at its log, once a second."""
        change()
        eventually(lambda: trace.events("status", "start"), "a new log")
        return trace.events("status", "start")[0]["timestamp"] / 1000

    with Web() as silent:
        silent.open.clear()
        config = {"notify": [{"url": f"json://{silent.address}/", "timeout_seconds": 1}]}
        config["detection"] = {
            "budget": {"seconds": DAY / 2},
            "overrides": [{"agent": "sleep", "budget": {"seconds": 1}}],
        }
        flags = ("--break", "kill", "--comm", "sleep,patient.py,looper.py")
        trace = stage.trace(*flags, config=config, log=disk / "log", env={"PYTHONPATH": str(stage.folder)})
        jump_to(DAY)
        eventually(lambda: renewed(trace.log.unlink) > time.time() + DAY / 2, "a log that begins after the jump")
        stage.run("sleep", 0)
        assert trace.wait_for("agent", "end")[0]["timestamp"] / 1000 > time.time() + DAY / 2
        jump_to(0)
        renewed(lambda: trace.log.rename(disk / "moved"))

        stage.run("dd", "if=/dev/zero", f"of={disk}/ballast", "count=4096", stderr=subprocess.DEVNULL)
        patient = start_agent(stage, server, "patient", 'for n in range(20): os.system(f"true {n}")\nwait_for("end")')
        sleeper, looper = stage.start("sleep", 600), start_looper(stage, server, pause=0.6)
        eventually(lambda: f"-{patient.pid} " in trace.output, "an agent to be running")
        jump_to(3 * DAY)
        assert (sleeper.wait(WAIT), looper.wait(WAIT)) == (-signal.SIGKILL,) * 2
        (disk / "ballast").unlink()
        eventually(lambda: b'"log_events"' in trace.log.read_bytes(), "the unwritten events to be counted")
        (stage.folder / "end").touch()
        assert patient.wait(WAIT) == 0
        assert silent.requests
        silent.open.set()
        trace.stop()

    assert "log events" in trace.output
    assert report_on(trace.log)["skipped_lines"] <= 1
