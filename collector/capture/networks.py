"""One packet socket in each network namespace where a process in scope lives, so that containers' loopback is seen."""

import contextlib
import ctypes
import os
import socket

from collector.capture.kernel import Kernel

_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


class Networks:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._own = os.open("/proc/self/ns/net", os.O_RDONLY)
        self._own_socket = kernel.open_packet_socket()
        self._others: dict[int, tuple[socket.socket, set[int]]] = {}

    def cover(self, pid: int) -> None:
        """Moves the calling thread into the process's namespace for a moment."""
        with contextlib.suppress(OSError), open(f"/proc/{pid}/ns/net", "rb", buffering=0) as namespace:
            inode = os.fstat(namespace.fileno()).st_ino
            if inode == os.fstat(self._own).st_ino:
                return
            if inode not in self._others:
                if _libc.setns(namespace.fileno(), _CLONE_NEWNET):
                    return
                try:
                    self._others[inode] = (self._kernel.open_packet_socket(), set())
                finally:
                    _libc.setns(self._own, _CLONE_NEWNET)
            self._others[inode][1].add(pid)

    def forget_process(self, pid: int) -> None:
        """An open socket would keep a dead container's namespace alive."""
        for inode, (packets, users) in list(self._others.items()):
            users.discard(pid)
            if not users:
                self._kernel.detach_later([packets.detach()])
                del self._others[inode]
