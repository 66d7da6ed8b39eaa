"""The control socket. Root learns from the kernel who is calling, and passes each message on unread.

Every collector listens on a socket of its own. The one that holds the lock also has the well-known name.
"""

import contextlib
import fcntl
import itertools
import json
import os
import socket
import struct
import time
from dataclasses import dataclass
from typing import Any

from collector.host import paths
from collector.host.control_socket import REQUEST_BYTES, listening_sockets
from collector.root.trusted_files import claim_folder

_MOST_CALLERS_OF_A_USER = 32
_MOST_CALLERS = 256
_PATIENCE_SECONDS = 30.0
_CREDENTIALS = struct.Struct("iII")


@dataclass(slots=True)
class Caller:
    ticket: int
    connection: socket.socket
    pid: int
    uid: int
    since: float
    message: bytes = b""


class ControlSocket:
    def __init__(self) -> None:
        """Raises OSError if it cannot listen."""
        self._callers: dict[int, Caller] = {}
        self._tickets = itertools.count()
        self._has_name = False
        folder = os.path.dirname(paths.CONTROL_SOCKET)
        claim_folder(folder)
        self._lock = os.open(f"{folder}/control.lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        _remove_stale_sockets()
        # Not its pid: collectors in different containers may share the folder.
        self._path = f"{folder}/control-{os.urandom(4).hex()}.sock"
        self._server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
        # Under another name until it listens, lest a collector that starts now take it for stale.
        self._server.bind(unfinished := f"{self._path}.new")
        self._server.listen(128)
        os.chmod(unfinished, 0o666)
        os.rename(unfinished, self._path)
        self.tick()

    @property
    def descriptors(self) -> list[int]:
        silent = (caller.connection for caller in self._callers.values() if not caller.message)
        return [source.fileno() for source in (self._server, *silent)]

    def is_serving(self, uid: int) -> bool:
        """Whether somebody who may act on this user's processes waits for an answer."""
        return any(caller.message and caller.uid in (0, uid) for caller in self._callers.values())

    def read(self) -> list[Caller]:
        """The callers whose message has just come."""
        with contextlib.suppress(OSError):
            for _ in range(_MOST_CALLERS_OF_A_USER):
                self._admit(self._server.accept()[0])
        return [caller for caller in list(self._callers.values()) if not caller.message and self._receive(caller)]

    def reply(self, ticket: int, answer: dict[str, Any]) -> None:
        if caller := self._callers.pop(ticket, None):
            with contextlib.suppress(OSError), caller.connection:
                caller.connection.send(json.dumps(answer).encode())

    def tell_others(self, message: bytes) -> None:
        """Waits for no collector, and for no answer."""
        for path in set(listening_sockets()) - {self._path}:
            other = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
            with other, contextlib.suppress(OSError):
                other.connect(path)
                other.send(message)

    def tick(self) -> None:
        for caller in list(self._callers.values()):
            if time.monotonic() - caller.since > _PATIENCE_SECONDS:
                self._callers.pop(caller.ticket).connection.close()
        if not self._has_name:
            with contextlib.suppress(OSError):
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(paths.CONTROL_SOCKET)
                os.link(self._path, paths.CONTROL_SOCKET)
                self._has_name = True

    def close(self) -> None:
        for path in (self._path, *[paths.CONTROL_SOCKET] * self._has_name):
            with contextlib.suppress(OSError):
                os.unlink(path)
        self._server.close()
        os.close(self._lock)
        for caller in self._callers.values():
            caller.connection.close()
        self._callers = {}

    def _admit(self, connection: socket.socket) -> None:
        pid, uid, _ = _CREDENTIALS.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        own = sum(caller.uid == uid for caller in self._callers.values())
        if len(self._callers) >= _MOST_CALLERS or (uid and own >= _MOST_CALLERS_OF_A_USER):
            connection.close()
            return
        connection.setblocking(False)
        ticket = next(self._tickets)
        self._callers[ticket] = Caller(ticket, connection, pid, uid, time.monotonic())

    def _receive(self, caller: Caller) -> bool:
        try:
            caller.message = caller.connection.recv(REQUEST_BYTES)
        except BlockingIOError:
            return False
        except OSError:
            pass
        if not caller.message:
            self._callers.pop(caller.ticket).connection.close()
        return bool(caller.message)


def _remove_stale_sockets() -> None:
    for path in listening_sockets():
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK) as probe:
            try:
                probe.connect(path)
            except ConnectionRefusedError:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(path)
            except OSError:
                pass
