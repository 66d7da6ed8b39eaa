"""`collector trace -- CMD`: CMD keeps the caller's user, environment and terminal, and only the tracer is elevated.

CMD's process is forked first and waits at a gate. The tracer starts through sudo if need be, calls back on a socket,
and leaves the terminal, so that neither it nor sudo competes with CMD for keys and signals. From then on it says over
that socket how it is, and `Watchdog` listens.
"""

import contextlib
import os
import pwd
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import NoReturn

from collector.cli.tracer_errors import TracerErrors
from collector.cli.watchdog import Watchdog
from collector.errors import UserError
from collector.host.children import die_with_parent
from collector.root.logfile import invoking_user
from collector.root.supervisors import GUARDING, READY, Launcher

STOPPED_BY_BREAKER = 3


def launch(command: Sequence[str], flags: Sequence[str]) -> int:
    """Runs the command under a tracer that has these flags. Returns the exit status."""
    if not shutil.which(command[0]):
        raise UserError(f"cannot run {command[0]}: there is no such program. Check its name, or give its path")
    gate, opener = os.pipe()
    if not (pid := os.fork()):
        os.close(opener)
        _become(command, gate)
    os.close(gate)
    errors = TracerErrors()
    with open(opener, "wb", buffering=0) as go:
        tracer = _start_tracer(flags, pid, errors.descriptor)
        if not tracer or (said := tracer.recv(1)) not in (READY, GUARDING):
            errors.finish()
            return 2
        # The terminal's signals reach the command by themselves; others are passed on.
        for number in (signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, signal.SIG_IGN)
        command_file = os.pidfd_open(pid)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda received, _: _pass_on(command_file, received))
        watchdog = Watchdog(tracer, errors, is_guarding=said == GUARDING)
        go.write(said)
    while (ended := os.wait())[0] != pid:
        pass  # an orphan that the watchdog had us adopt
    was_stopped = watchdog.wait()
    errors.finish()
    status = os.waitstatus_to_exitcode(ended[1])
    return STOPPED_BY_BREAKER if was_stopped else status if status >= 0 else 128 - status


def call_back(address: str, *, is_guarding: bool) -> Launcher:
    """The tracer's side: takes over the launcher's standard error, and goes into the background."""
    launcher = socket.socket(socket.AF_UNIX)
    launcher.connect(address)
    _, (errors,), _, _ = socket.recv_fds(launcher, 1, 1)
    if os.fork():
        os._exit(0)
    os.setsid()
    for descriptor, source in enumerate([os.open(os.devnull, os.O_RDONLY), errors, errors]):
        os.dup2(source, descriptor)
    launcher.recv(1)  # sudo has ended, and with it any claim on the terminal
    return Launcher(launcher, is_guarding)


def _pass_on(command_file: int, number: int) -> None:
    with contextlib.suppress(OSError):
        signal.pidfd_send_signal(command_file, number)


def _become(command: Sequence[str], gate: int) -> NoReturn:
    try:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        if said := os.read(gate, 1):
            _return_to_invoking_user()
            if said == GUARDING:
                die_with_parent()  # a kill by name can take the watchdog along with the tracer
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and CMD would inherit that
                signal.signal(number, signal.SIG_DFL)
            os.execvp(command[0], list(command))
    except OSError as error:
        print(f"error: cannot run {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
    finally:
        os._exit(126)


def _return_to_invoking_user() -> None:
    uid, gid = invoking_user()
    if uid == os.geteuid():
        return
    groups = [gid]
    with contextlib.suppress(KeyError):
        user = pwd.getpwuid(uid)
        groups = os.getgrouplist(user.pw_name, gid)
        os.environ.update(HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name)
    os.setgroups(groups)
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, uid)


def _start_tracer(flags: Sequence[str], pid: int, errors: int) -> socket.socket | None:
    elevate = [] if os.geteuid() == 0 else ["sudo", "--"]
    if elevate and not shutil.which("sudo"):
        raise UserError("tracing needs root, and sudo is not installed. Run the same command as root")
    with tempfile.TemporaryDirectory(prefix="loopfuse-", dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(address := f"{folder}/launcher")
        server.listen()
        server.settimeout(0.05)
        tracer = [sys.executable, "-I", "-m", "collector", "trace", *flags, "--launched", str(pid), address]
        starter = subprocess.Popen([*elevate, *tracer], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        while starter.poll() is None:
            with contextlib.suppress(TimeoutError):
                connection, _ = server.accept()
                _, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
                if uid == 0:
                    socket.send_fds(connection, [READY], [errors])
                    os.close(errors)
                    starter.wait()
                    connection.send(READY)
                    return connection
    return None
