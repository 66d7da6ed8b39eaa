"""The kernel's mark alone. Nothing here drains the ring or sends a signal: it is a collector that has frozen."""

import os
import signal
import ssl  # noqa: F401  (maps the library that is probed)
import subprocess
import sys
from pathlib import Path

import pytest

from collector.config.capture import CaptureConfig
from collector.elf.search import find_tls
from collector.host import records
from collector.isolation import _interpreter_tls_files
from collector.root.bpf.compiler import Compiler
from collector.root.bpf.kernel import Kernel
from tests.breaker.cast import AGENT
from tests.support.modelserver import ModelServer

CALLER = """
    import os, sys, agent
    agent.converse("default")
    print(flush=True)
    sys.stdin.readline()
    if not (child := os.fork()):
        os.setsid()
        agent.converse("default")
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    agent.converse("default")
"""


@pytest.fixture
def kernel_side():
    """Attached by pytest itself, so nothing comes off unless it is taken off."""
    yield (kernel := Kernel(Compiler(CaptureConfig()).descriptors()))
    kernel.detach_tracepoints()
    kernel.close()


@pytest.fixture
def probes():
    """Left on, they would keep breakpoints in every process of the later tests."""
    yield (attached := [])
    for probe in attached:
        os.close(probe)


def test_a_marked_process_dies_at_its_next_plain_reply(stage, kernel_side):
    kernel_side.attach_tracepoints(sockets=True)
    kernel_side.meet_plain_replies(True)
    stage.write("agent.py", AGENT.read_text())
    program = stage.write("caller.py", "import agent\ninput()\nagent.converse('pages', ['plain'])")
    pages = {"tool_calls": [{"name": "read", "arguments": {"echo": "Page {turn}"}}], "repeat": 9}

    with ModelServer({"pages": {"turns": [pages]}}) as server:
        marked, free = (
            stage.start(sys.executable, program, env=server.environment(), stdin=subprocess.PIPE) for _ in range(2)
        )
        assert kernel_side.mark(marked.pid, records.MARK_KILL)
        marked.communicate(b"\n")
        assert (marked.returncode, len(server.calls())) == (-signal.SIGKILL, 1)
        free.communicate(b"\n")
        assert (free.returncode, len(server.calls())) == (0, 11)


def test_a_marked_tree_starts_no_tls_write_and_runs_no_program(stage, kernel_side, probes):
    kernel_side.attach_tracepoints(sockets=False)
    for library in _interpreter_tls_files():  # the isolation's private copies
        with open(library, "rb") as file:
            for probe in (probe for found in find_tls(file.fileno(), by_structure=False) for probe in found.probes):
                where = (file.fileno(), probe.offset, probe.function)
                probes.append(kernel_side.attach_probe(*where, at_return=probe.at_return))
    stage.write("agent.py", AGENT.read_text())
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    with ModelServer({}) as server:
        marked, free = (
            stage.start(sys.executable, stage.write("caller.py", CALLER), env=server.environment(), **pipes)
            for _ in range(2)
        )
        assert marked.stdout.readline() == free.stdout.readline() == "\n"
        assert kernel_side.mark(marked.pid, records.MARK_KILL)
        assert (marked.communicate("\n")[0], marked.returncode) == (f"{-signal.SIGKILL}\n", -signal.SIGKILL)
        assert len(server.record()) == 2
        assert (free.communicate("\n")[0], free.returncode) == ("0\n", 0)
        assert len(server.record()) == 4

    shell = stage.start("sh", "-c", "echo; read go; (/bin/mkdir a &); /bin/mkdir b; exec /bin/mkdir c", **pipes)
    shell.stdout.readline()
    assert kernel_side.mark(shell.pid, records.MARK_KILL)
    shell.communicate("\n")
    assert shell.returncode == -signal.SIGKILL
    assert not any(os.path.exists(stage.folder / name) for name in "abc")

    assert kernel_side.mark(shell.pid, records.MARK_KILL)  # as if its exit had been missed
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(shell.pid - 1))  # of this test's own PID namespace
    heir = stage.start("/bin/mkdir", "d")
    assert (heir.pid, heir.wait()) == (shell.pid, 0)
