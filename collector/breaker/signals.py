"""Root's side of the breaker: it signals through pidfds, and marks a killed tree in the kernel."""

import os
import signal
from typing import Any

from collector.breaker.targets import Targets
from collector.capture import procfs, records
from collector.capture.kernel import Kernel
from collector.capture.processes import Process, Processes

SIGNALS = {"interrupt": signal.SIGINT, "terminate": signal.SIGTERM, "kill": signal.SIGKILL}

_MOST_NAMED = 1000


class Signals:
    def __init__(self, kernel: Kernel, processes: Processes, targets: Targets, *, armed: bool) -> None:
        """Unless `armed`, it only says whom it would signal."""
        self.has_acted = False
        self._kernel = kernel
        self._processes = processes
        self._targets = targets
        self._armed = armed
        self._killed: set[int] = set()

    def act(self, pid: int, birth: int, action: str) -> dict[str, Any]:
        """Answers with "target", the pids; or with "spared", the reason."""
        number = SIGNALS[action]
        process = self._processes.tree.get(pid)
        if not process or not process.watched or process.birth != birth:
            return {"target": []}
        if reason := self._targets.reason_to_spare(process):
            return {"spared": reason}
        tree = self._targets.tree_of(process)
        if self._armed:
            if number == signal.SIGKILL:
                for member in tree:
                    self._mark(member)
            tree = [member for member in tree if _send(member, number)]
            self.has_acted |= bool(tree)
        return {"target": [member.pid for member in tree[:_MOST_NAMED]]}

    def on_fork(self, child: Process) -> None:
        """One that was born during the kill goes too."""
        if child.ppid in self._killed:
            self._mark(child)
            _send(child, signal.SIGKILL)

    def on_exit(self, process: Process) -> None:
        if process.pid in self._killed:
            self._killed.discard(process.pid)
            self._kernel.unmark(process.pid)

    def _mark(self, process: Process) -> None:
        self._killed.add(process.pid)
        if procfs.is_alive(process.pid, process.birth):
            self._kernel.mark(process.pid, records.MARK_KILL)


def _send(process: Process, number: signal.Signals) -> bool:
    """The pidfd is taken before the birth time is compared, so a reused pid is never signalled."""
    try:
        handle = os.pidfd_open(process.pid)
    except OSError:
        return False
    try:
        if not procfs.is_alive(process.pid, process.birth):
            return False
        signal.pidfd_send_signal(handle, number)
    except OSError:
        return False
    finally:
        os.close(handle)
    return True
