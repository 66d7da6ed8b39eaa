"""What root and the launcher do to real processes. It takes ptrace and pidfds, and no BPF."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from unittest.mock import Mock

import psutil
import pytest

from collector.host import kept_pauses, paths, procfs
from collector.host.programs import Program
from collector.messages import CutConnection
from collector.root import supervisors
from collector.root.enforce import connections
from collector.root.enforce.holds import KEPT, REQUEST_GATE, Holds
from collector.root.enforce.request_gate import RequestGate
from collector.root.watch.processes import Process
from tests.breaker.cast import state
from tests.support.harness import eventually


@pytest.fixture
def start():
    with contextlib.ExitStack() as started:

        def start(program, *arguments, **options):
            argv = [sys.executable, "-u", "-c", program, *map(str, arguments)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0, "start_new_session": True}
            process = started.enter_context(subprocess.Popen(argv, **pipes | options))
            started.callback(lambda: process.poll() is None and os.killpg(process.pid, signal.SIGKILL))
            return process

        yield start


POLLER = """
import ctypes, errno, select, signal, sys, threading
libc, poller, broken = ctypes.CDLL(None, use_errno=True), select.epoll(), []
def wait():
    for _ in range(1000):
        if libc.epoll_wait(poller.fileno(), ctypes.create_string_buffer(16), 1, 20_000) < 0:
            broken.append(ctypes.get_errno())
(thread := threading.Thread(target=wait, daemon=True)).start()
print(thread.native_id)
for line in sys.stdin:
    signal.pthread_kill(threading.get_ident(), signal.SIGURG)
    print(len(broken))
"""


def test_the_request_gate_stops_only_the_calling_thread_and_no_hold_breaks_a_system_call(start):
    process, holds = start(POLLER), Holds()
    pid, waiter, birth = process.pid, int(process.stdout.readline()), procfs.stat(process.pid).birth

    def until(condition):
        eventually(lambda: holds.poll() or condition())

    for _ in range(3):
        until(lambda: state(waiter) == "S")
        assert holds.add(pid, birth, {(REQUEST_GATE, pid)})
        process.stdin.write(b"\n")
        until(lambda: holds.at_request_gate and state(pid) == "t")
        assert (holds.at_request_gate.pop(), state(waiter)) == (pid, "S")
        holds.open_gate(pid)
        holds.remove((REQUEST_GATE, pid))
        until(lambda: not any(procfs.status_field(tid, "TracerPid") for tid in (pid, waiter)))
        process.stdout.readline()
    process.stdin.write(b"\n")
    assert process.stdout.readline() == b"0\n"


def test_an_agent_near_its_limit_stays_at_the_gate_until_the_trace_ends(start):
    process, holds, kernel, told = start(POLLER), Holds(), Mock(), []
    pid, gate = process.pid, RequestGate(kernel, holds, told.append)
    waiter = int(process.stdout.readline())

    def until(condition):
        eventually(lambda: (holds.poll(), gate.collect(time.monotonic()), gate.announce()) and condition())

    gate.keep_gated(Process(pid, 1, procfs.stat(pid).birth, 0, Program()))
    gate.forbid(pid)  # as when it opens a second call
    gate.collect(time.monotonic() + 3600)
    process.stdin.write(b"\n")
    until(lambda: told)
    assert (told[0].pid, kernel.gate.call_count, kernel.ungate.call_count) == (pid, 1, 0)
    gate.let_go()
    until(lambda: not any(procfs.status_field(tid, "TracerPid") for tid in (pid, waiter)))
    assert (process.stdout.readline(), kernel.ungate.call_count) == (b"0\n", 1)


TICKER = """
import os, sys, threading, time
def tick():
    for _ in range(6000):
        os.write(file, b".")
        time.sleep(0.005)
file = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT)
threading.Thread(target=tick).start()
print()
tick()
"""
HOLDER = f"""
import sys, time
from collector.host import procfs
from collector.root.enforce.holds import Holds
holds, pid = Holds(), int(sys.argv[1])
def serve():
    for _ in range(30):
        holds.poll()
        time.sleep(0.01)
    print()
holds.add(pid, procfs.stat(pid).birth, {{("pause", pid), ({KEPT!r}, pid)}})
serve()
input()
holds.remove(({KEPT!r}, pid)), holds.remove(("pause", pid))
serve()
input()
"""


def test_a_kept_pause_outlasts_kill_9_and_ends_with_or_without_a_collector(start, tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "CONTROL_SOCKET", str(tmp_path / "control.sock"))
    agent, ticks = start(TICKER, tmp_path / "ticks"), tmp_path / "ticks"
    agent.stdout.readline()

    def pause_and_die():
        kept_pauses.write(kept_pauses.KeptPause([(agent.pid, procfs.stat(agent.pid).birth)]))
        holder = start(HOLDER, agent.pid)
        holder.stdout.readline()
        size = ticks.stat().st_size
        assert not kept_pauses.resume(str(agent.pid)), "that is the running collector's to decide"
        holder.kill()
        eventually(lambda: state(agent.pid) == "T")
        assert ticks.stat().st_size == size
        return size

    size = pause_and_die()
    assert kept_pauses.resume(f"python3-{agent.pid}")
    eventually(lambda: ticks.stat().st_size > size)

    size = pause_and_die()
    successor = start(HOLDER, agent.pid)
    successor.stdout.readline()
    assert ticks.stat().st_size == size
    successor.stdin.write(b"\n")
    successor.stdout.readline()
    successor.kill()
    size = ticks.stat().st_size
    eventually(lambda: ticks.stat().st_size > size + 20)


CLIENT = """
import select, socket, sys
streams = [socket.create_connection(("127.0.0.1", int(sys.argv[1]))) for _ in range(3)]
print(*(stream.getsockname()[1] for stream in streams))
print(*(streams.index(stream) for stream in select.select(streams, [], [], 30)[0]))
"""


@pytest.mark.parametrize("wanted", [0, 1, 2])
def test_a_cut_closes_the_one_connection_that_was_meant(start, wanted):
    with socket.create_server(("127.0.0.1", 0)) as server:
        client = start(CLIENT, remote := server.getsockname()[1])
        local, birth = int(client.stdout.readline().split()[wanted]), procfs.stat(client.pid).birth

        def cut(birth, ports):
            return connections.Cutter().cut(CutConnection(client.pid, birth, ports))

        assert not cut(birth - 10**9, (local, remote)), "an earlier process with this pid"
        assert not cut(birth, (local, remote + 1)), "it has no such connection"
        assert cut(birth, (local, remote))
        assert client.stdout.readline().split() == [str(wanted).encode()]


WRITER = """
import socket, sys
stream = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
print(stream.getsockname()[1])
stream.sendall(b"alert" + stream.recv(1))
input()
"""


def test_a_cut_fails_no_write_of_the_client_and_ends_a_connection_that_it_leaves_open(start):
    with socket.create_server(("127.0.0.1", 0)) as server:
        client, cutter = start(WRITER, remote := server.getsockname()[1]), connections.Cutter()
        ports = int(client.stdout.readline()), remote
        with server.accept()[0] as peer:
            peer.settimeout(30)
            assert cutter.cut(CutConnection(client.pid, procfs.stat(client.pid).birth, ports))
            cutter.finish_due(cutter.next_due - 0.001)
            assert peer.recv(9) == b"alert"
            cutter.finish_due(cutter.next_due)
            assert peer.recv(9) == b""
            assert client.poll() is None


def test_a_cut_is_not_finished_on_a_process_that_has_ended(start):
    with socket.create_server(("127.0.0.1", 0)) as server:
        client, cutter = start(WRITER, remote := server.getsockname()[1]), connections.Cutter()
        wanted = CutConnection(client.pid, procfs.stat(client.pid).birth, (int(client.stdout.readline()), remote))
        assert cutter.cut(wanted)
        client.kill()
        client.wait()
        cutter.finish_due(float("inf"))
        assert not cutter.cut(wanted)
        assert cutter.next_due == float("inf")


LAUNCHER = """
import os, socket, subprocess, sys
from collector.cli import tracer_errors, watchdog
tracer_errors.TracerErrors._copy = lambda _: None  # as on a busy host, where the thread gets no turn in time
os.write((errors := tracer_errors.TracerErrors()).descriptor, b"loopfuse: the cause\\n")
watchdog.HOLD_AFTER, watchdog.KILL_AFTER = 1, int(sys.argv[2])
guard = watchdog.Watchdog(socket.socket(fileno=int(sys.argv[1])), errors, is_guarding=sys.argv[3] == "True")
subprocess.run("setsid sleep 40 >/dev/null 2>&1 & echo $!", shell=True)
print(guard.wait())
"""


@pytest.fixture
def launch(start):
    daemons = []

    def launch(kill_after=50, is_guarding=True):
        """The tracer's end of the channel, the launcher, and a daemon that the command started."""
        tracer, theirs = socket.socketpair()
        with theirs:
            options = {"pass_fds": [theirs.fileno()], "stderr": subprocess.PIPE}
            launcher = start(LAUNCHER, theirs.fileno(), kill_after, is_guarding, **options)
        daemons.append(psutil.Process(int(launcher.stdout.readline())))
        return tracer, launcher, daemons[-1].pid

    yield launch
    for daemon in daemons:
        with contextlib.suppress(psutil.NoSuchProcess):
            daemon.kill()


@pytest.mark.parametrize(
    ("said", "why"),
    [(b"", "has died"), (supervisors.LEAVING, "was told to stop"), (supervisors.ESCAPED, "cannot follow that work")],
)
def test_a_guarded_command_ends_with_its_collector_whose_last_words_are_shown(launch, said, why):
    tracer, launcher, daemon = launch()
    with tracer:
        tracer.send(said)
    assert launcher.wait(30) == 2
    shown = launcher.stderr.read().decode()
    assert shown.startswith(f"loopfuse: the cause\nerror: the collector {why}, so the command was ended")
    eventually(lambda: not state(daemon))


def test_a_guarded_command_is_held_while_its_collector_is_silent_and_ended_if_that_lasts(launch):
    tracer, launcher, daemon = launch(kill_after=3)
    with tracer:
        assert b"the command is held" in launcher.stderr.readline()
        eventually(lambda: state(daemon) == "T")
        tracer.send(supervisors.ALIVE)
        eventually(lambda: state(daemon) == "S")
        assert launcher.wait(30) == 2
    eventually(lambda: not state(daemon))


@pytest.mark.parametrize(("is_guarding", "said"), [(False, b""), (True, supervisors.STOPPED + supervisors.RELEASED)])
def test_a_command_outlives_a_trace_that_guards_nothing_or_ends_as_planned(launch, is_guarding, said):
    tracer, launcher, daemon = launch(is_guarding=is_guarding)
    with tracer:
        tracer.send(said)
    assert (launcher.wait(30), launcher.stdout.read().strip().decode()) == (0, str(is_guarding))
    assert state(daemon) in ("S", "R")
