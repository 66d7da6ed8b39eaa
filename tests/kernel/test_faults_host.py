"""The collector is killed."""

import json
import os
import random
import signal
import time

import psutil
import pytest

from collector.root.bpf.kernel import runtime_library
from tests.breaker.cast import state
from tests.kernel.faults import WAIT, children, descriptors, has_breakpoints, report_on, start_agent
from tests.support.harness import COLLECTOR, eventually

WORKER = """
for turn in range(100_000):
    assert chat(connect(), f"Part {turn}.")["choices"][0]["message"]["content"] == "Hello."
    assert os.system(f"/bin/true {turn}") == 0
    if os.path.exists("end"):
        break
    time.sleep(0.2)
"""


def is_loaded(program):
    if (descriptor := runtime_library().bpf_prog_get_fd_by_id(program)) >= 0:
        os.close(descriptor)
    return descriptor >= 0


@pytest.mark.core
def test_kill_9_at_any_moment_leaves_no_probe_a_log_that_opens_and_an_unharmed_agent(stage, server):
    """Of each process, one kill falls while probes are being attached, and one while events are written."""
    chance, log, output = random.Random(9), stage.folder / "run.jsonl", stage.folder / "output"
    agent = start_agent(stage, server, "worker", WORKER)
    config = stage.write("config.yaml", "capture: {tls_off: [gnutls, nss]}")  # the kernel takes probes off one by one
    eventually(server.calls)

    def kill(victim, is_running):
        before = log.read_bytes() if log.exists() else b""
        with output.open("w") as file:
            root = stage.start(*COLLECTOR, "trace", "--config", config, "--log-file", log, stdout=file, stderr=file)
        programs = eventually(lambda: {int(it["prog_id"]) for it in descriptors(root.pid).values() if "prog_id" in it})
        if is_running:
            eventually(lambda: b'"api_call"' in log.read_bytes()[len(before) :] and has_breakpoints(agent))
        time.sleep(chance.uniform(0, 0.2))
        family = [psutil.Process(root.pid), *psutil.Process(root.pid).children()]
        assert all(map(is_loaded, programs))
        (family[0] if victim == "root" else eventually(lambda: children(root, "loopfuse-worker"))[0]).kill()

        assert root.wait(WAIT) == (-signal.SIGKILL if victim == "root" else 2), output.read_text()
        eventually(lambda: not any(state(process.pid) for process in family), "the collector's processes to end")
        eventually(lambda: not any(map(is_loaded, programs)) and not has_breakpoints(agent), "the probes to go")
        assert "Traceback" not in output.read_text()
        assert log.read_bytes().startswith(before.removesuffix(b"\n") + b"\n" if before else b"")
        *whole, _cut = log.read_bytes()[len(before) :].lstrip(b"\n").split(b"\n")
        events = [json.loads(line) for line in whole]
        assert [event["data"]["type"] for event in events[:1]] == ["start"] or not (is_running or events)

    kill("worker", is_running=False)
    kill("root", is_running=True)
    with log.open("a") as file:  # a kill in the middle of a write is too rare to wait for
        file.write('{"v":1,"timestamp":17')
    kill("worker", is_running=True)
    kill("root", is_running=False)
    (stage.folder / "end").touch()
    assert agent.wait(WAIT) == 0
    report = report_on(log)
    assert 1 <= report["skipped_lines"] <= 4
    assert sum(row["calls"] for row in report["agents"]) >= 2
