"""The dashboard beside a trace, as the root process sees it.

The log is not the dashboard's user's to open, so root hands over each of its files, open for reading only.
"""

import contextlib
import socket

from collector.capture.children import Child
from collector.web import LOOPBACK
from collector.web.door import Door


class Dashboard:
    """Make it before any thread starts. Raises UserError if the port is taken."""

    def __init__(self, port: int, log_path: str, log: int) -> None:
        door = Door(LOOPBACK, port, "--server-port")

        def serve(channel: socket.socket) -> None:
            from collector.web import server  # root has no use for it

            server.serve_handed(door, log_path, channel)

        with door.listener:
            self._child = Child(serve, keep=[door.listener.fileno()])
        self._child.channel.setblocking(False)
        self.url = door.url
        self.follow(log)

    def follow(self, log: int) -> None:
        """The log goes on in this file. A dashboard that is stuck or gone must not hold up the trace."""
        with contextlib.suppress(OSError), open(f"/proc/self/fd/{log}", "rb", buffering=0) as file:
            socket.send_fds(self._child.channel, [b"log"], [file.fileno()])

    def close(self) -> None:
        self._child.kill()
