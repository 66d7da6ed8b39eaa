"""Packets are read in each network namespace where a process in scope lives, so that containers' loopback is seen."""

import contextlib
import ctypes
import os
from collections.abc import Iterator

from collector.capture.kernel import Kernel

_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


@contextlib.contextmanager
def inside_network_of(pid: int) -> Iterator[None]:
    """Moves the calling thread into the process's namespace for a moment. A socket made there stays there."""
    with open("/proc/thread-self/ns/net", "rb", 0) as own, open(f"/proc/{pid}/ns/net", "rb", 0) as other:
        is_foreign = not os.path.sameopenfile(own.fileno(), other.fileno())
        if is_foreign and _libc.setns(other.fileno(), _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        try:
            yield
        finally:
            if is_foreign:
                _libc.setns(own.fileno(), _CLONE_NEWNET)


class Networks:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._own = os.stat("/proc/self/ns/net").st_ino
        self._own_packets = kernel.read_packets()
        self._others: dict[int, tuple[contextlib.ExitStack, set[int]]] = {}

    def cover(self, pid: int) -> None:
        with contextlib.suppress(OSError):
            if (inode := os.stat(f"/proc/{pid}/ns/net").st_ino) == self._own:
                return
            if inode not in self._others:
                with inside_network_of(pid):
                    # It may have moved since, and two sockets in one namespace would copy everything twice.
                    if os.stat("/proc/thread-self/ns/net").st_ino != inode:
                        return
                    self._others[inode] = (self._kernel.read_packets(), set())
            self._others[inode][1].add(pid)

    def forget_process(self, pid: int) -> None:
        """To go on reading would keep a dead container's namespace alive."""
        for inode, (packets, users) in list(self._others.items()):
            users.discard(pid)
            if not users:
                packets.close()
                del self._others[inode]
