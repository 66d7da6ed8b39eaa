"""Shuts down one TCP connection of another process, through a copy of its descriptor.

The reading side goes first, so that no write of the client fails. OpenSSL answers the end of a stream with an alert. If
that write fails, the error stays in the thread's queue, and Python 3.13 raises it again on the thread's healthy
connections (CPython issue 148594). The writing side follows, for a client that has not closed the connection itself.
"""

import contextlib
import ctypes
import os
import socket
import time
from collections.abc import Iterator

from collector.host import procfs
from collector.messages import CutConnection

_PIDFD_GETFD = 438  # on every architecture
_CLIENT_CLOSES_WITHIN_SECONDS = 1.0

_libc = ctypes.CDLL(None)


def borrow(process_file: int, descriptor: int) -> int:
    """A copy of a descriptor of the process that this pidfd names, or -1."""
    return int(_libc.syscall(_PIDFD_GETFD, process_file, descriptor, 0))


class Cutter:
    def __init__(self) -> None:
        self._half_closed: list[tuple[float, CutConnection]] = []

    def cut(self, wanted: CutConnection) -> bool:
        """Says whether the connection was found."""
        if is_found := _shut_down(wanted, socket.SHUT_RD):
            self._half_closed.append((time.monotonic() + _CLIENT_CLOSES_WITHIN_SECONDS, wanted))
        return is_found

    @property
    def next_due(self) -> float:
        return self._half_closed[0][0] if self._half_closed else float("inf")

    def finish_due(self, now: float) -> None:
        while self._half_closed and self.next_due <= now:
            _shut_down(self._half_closed.pop(0)[1], socket.SHUT_RDWR)


def _shut_down(wanted: CutConnection, how: int) -> bool:
    with contextlib.suppress(OSError), contextlib.ExitStack() as opened:  # the process may be gone
        opened.callback(os.close, process_file := os.pidfd_open(wanted.pid))
        if not procfs.is_alive(wanted.pid, wanted.birth):
            return False
        for stream in _tcp_sockets(wanted.pid, process_file, opened):
            with contextlib.suppress(OSError):  # it has no peer
                if (stream.getsockname()[1], stream.getpeername()[1]) == wanted.ports:
                    stream.shutdown(how)
                    return True
    return False


def _tcp_sockets(pid: int, process_file: int, opened: contextlib.ExitStack) -> Iterator[socket.socket]:
    for descriptor in procfs.sockets(pid):
        if (copy := borrow(process_file, descriptor)) >= 0:
            try:
                stream = opened.enter_context(socket.socket(fileno=copy))
            except OSError:  # the number is a file's by now
                os.close(copy)
                continue
            if stream.family in (socket.AF_INET, socket.AF_INET6) and stream.type == socket.SOCK_STREAM:
                yield stream
