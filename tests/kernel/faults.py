"""What the fault tests share: the collector's processes and BPF objects, and agents that loop or only seem to."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import psutil

from collector.host import procfs
from tests.kernel.programs import CHAT
from tests.support.harness import COLLECTOR, PATIENCE, eventually

WAIT = 120 * PATIENCE
HASH_MAPS = {"1", "9"}  # their `map_type`: plain and LRU

# It fails the same way every `pause` seconds, until it is stopped.
LOOPER = """
import subprocess
{before}
for attempt in range(600):
    chat(connect(), "Why does it fail?")
    subprocess.run(["/bin/false", "again"])
    time.sleep({pause})
"""


def start_agent(stage, server, name, body, *arguments, env=None):
    """Starts a Python program that has CHAT's functions."""
    program = stage.write(f"{name}.py", CHAT + body)
    return stage.start(sys.executable, program, *arguments, env=server.environment() | (env or {}))


def start_looper(stage, server, before="", pause=0.05, env=None):
    return start_agent(stage, server, "looper", LOOPER.format(before=before, pause=pause), env=env)


def assert_stopped(trace, looper):
    assert looper.wait(WAIT) == -signal.SIGKILL
    eventually(lambda: looper.pid in killed(trace), "the kill to be logged")
    assert looper.pid in {event["pid"] for event in trace.events("ssl", "api_call")}


def killed(trace):
    return {event["pid"] for event in trace.events("breaker", "kill")}


def losses(trace):
    return sum((Counter(event["data"]["counts"]) for event in trace.events("status", "lost")), Counter())


def report_on(log):
    return json.loads(subprocess.check_output([*COLLECTOR, "analyze", log, "--format", "json"]))


def children(root, name):
    found = []
    for child in psutil.Process(root.pid).children():
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [child] if child.name() == name and child.status() != psutil.STATUS_ZOMBIE else []
    return found


def memory_of(process, kind="RssAnon"):
    return 1024 * procfs.status_field(process.pid, kind)


@contextlib.contextmanager
def stalled(process):
    process.send_signal(signal.SIGSTOP)
    eventually(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED, "the process to stop")
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def descriptors(pid):
    """{descriptor: what the kernel says of it}. BPF objects have a `map_id` or a `prog_id`."""
    found = {}
    for path in Path(f"/proc/{pid}/fdinfo").glob("*"):
        with contextlib.suppress(OSError):
            rows = (line.partition(":") for line in path.read_text().splitlines())
            found[int(path.name)] = {name: value.strip() for name, _, value in rows}
    return found


def has_breakpoints(process):
    """A probe is a breakpoint in the process's own copy of the library's code. None until it maps that."""
    rows = map(str.split, Path(f"/proc/{process.pid}/maps").read_text().splitlines())
    if not (code := next((row for row in rows if row[1] == "r-xp" and "/libssl.so" in row[-1]), None)):
        return None
    start, end = (int(address, 16) for address in code[0].split("-"))
    original = Path(code[-1]).read_bytes()[int(code[2], 16) :][: end - start]
    with open(f"/proc/{process.pid}/mem", "rb") as memory:
        return os.pread(memory.fileno(), end - start, start) != original
