"""A tap in each network namespace where a process in scope lives, so that containers' loopback is seen."""

import contextlib
import os
from collections import deque
from collections.abc import Iterator

from collector.capture.kernel import Kernel
from collector.capture.taps import Tap, enter_network

_TENDED_AT_ONCE = 8


@contextlib.contextmanager
def inside_network_of(pid: int) -> Iterator[None]:
    """Moves the calling thread into the process's namespace for a moment. A socket made there stays there."""
    with open("/proc/thread-self/ns/net", "rb", 0) as own, open(f"/proc/{pid}/ns/net", "rb", 0) as other:
        is_foreign = not os.path.sameopenfile(own.fileno(), other.fileno())
        if is_foreign:
            enter_network(other.fileno())
        try:
            yield
        finally:
            if is_foreign:
                enter_network(own.fileno())


class Networks:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._own = os.stat("/proc/self/ns/net").st_ino
        self._turns = deque([Tap(kernel)])
        self._others: dict[int, tuple[Tap, set[int]]] = {}

    def cover(self, pid: int) -> None:
        with contextlib.suppress(OSError):
            if (inode := os.stat(f"/proc/{pid}/ns/net").st_ino) == self._own:
                return
            if inode not in self._others:
                with inside_network_of(pid):
                    # It may have moved since, and two taps in one namespace would copy everything twice.
                    if os.stat("/proc/thread-self/ns/net").st_ino != inode:
                        return
                    self._turns.append(Tap(self._kernel))
                self._others[inode] = (self._turns[-1], set())
            self._others[inode][1].add(pid)

    def tend(self) -> None:
        """Call once a second."""
        for _ in range(min(len(self._turns), _TENDED_AT_ONCE)):
            self._turns.rotate(-1)
            self._turns[-1].tend()

    def forget_process(self, pid: int) -> None:
        """An open tap would keep a dead container's namespace alive."""
        for inode, (tap, users) in list(self._others.items()):
            users.discard(pid)
            if not users:
                self._turns.remove(tap)
                self._kernel.close_later(tap.close)
                del self._others[inode]
