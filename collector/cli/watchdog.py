"""Makes `trace -- CMD` fail closed: under a limit or a ladder, the command never runs on without a working collector.

It is a thread of the launcher, which has the command's user and outlives the tracer. While the tracer is silent the
command's whole tree is stopped. If the tracer ends, stays silent or cannot follow the work, the tree is killed.
"""

import contextlib
import os
import select
import signal
import socket
import threading
from typing import NoReturn

import psutil

from collector.cli.tracer_errors import TracerErrors
from collector.host.children import adopt_orphans
from collector.root.supervisors import DETACHED, ESCAPED, LEAVING, RELEASED, STOPPED

# Seconds of silence. They are counted one by one, so time in which the launcher itself was suspended is left out.
HOLD_AFTER, KILL_AFTER = 5, 60
_SECONDS_TO_EXIT = 2
_MOST_PASSES = 100


class Watchdog:
    def __init__(self, tracer: socket.socket, errors: TracerErrors, *, is_guarding: bool) -> None:
        self._tracer = tracer
        self._errors = errors
        self._is_guarding = is_guarding
        self._was_stopped = False
        if is_guarding:
            adopt_orphans()  # so that a daemon stays among our descendants
        self._thread = threading.Thread(target=self._listen)
        self._thread.start()

    def wait(self) -> bool:
        """Waits until the tracer is done with the command. Returns whether the breaker stopped any part of it."""
        self._thread.join()
        return self._was_stopped

    def _listen(self) -> None:
        held: list[psutil.Process] = []
        silence = 0
        while True:
            if not select.select([self._tracer], [], [], 1)[0]:
                silence += self._is_guarding
                if silence == HOLD_AFTER:
                    held = _stop_tree()
                    _say(
                        f"loopfuse: the collector has been silent for {silence} s: the command is held until it answers"
                    )
                elif silence == KILL_AFTER:
                    self._fail(f"has not answered for {silence} s")
                continue
            try:
                said = self._tracer.recv(1024)
            except OSError:
                said = b""
            self._was_stopped |= STOPPED in said
            self._is_guarding &= RELEASED not in said
            if self._is_guarding and not said:
                self._fail("has died")
            if self._is_guarding and ESCAPED in said:
                self._fail("cannot follow that work")
            _send(held[::-1], signal.SIGCONT)  # children first, so that no shell finds its job stopped
            held, silence = [], 0
            if self._is_guarding and LEAVING in said:  # as at a shutdown, when the command should get to save its work
                _send(tree := psutil.Process().children(recursive=True), signal.SIGTERM)
                psutil.wait_procs(tree, _SECONDS_TO_EXIT)
                self._fail("was told to stop")
            if not said or DETACHED in said:
                return

    def _fail(self, what: str) -> NoReturn:
        """Kills the command and exits at once. Waiting could hang: a frozen tracer hides the command's exit."""
        _stop_tree()
        _send(psutil.Process().children(recursive=True), signal.SIGKILL)
        self._errors.flush()  # the tracer's last line gives the cause
        _say(f"error: the collector {what}, so the command was ended: nothing would have held it to its limits")
        os._exit(2)


def _stop_tree() -> list[psutil.Process]:
    """Goes round until no process is new. Returns those that it stopped, parents first."""
    seen: set[psutil.Process] = set()
    stopped = []
    for _ in range(_MOST_PASSES):
        if not (new := [process for process in psutil.Process().children(recursive=True) if process not in seen]):
            break
        seen.update(new)
        for process in new:
            with contextlib.suppress(psutil.Error):
                if process.status() != psutil.STATUS_STOPPED:
                    process.suspend()
                    stopped.append(process)
    return stopped


def _send(processes: list[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


def _say(line: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, f"{line}\n".encode())
