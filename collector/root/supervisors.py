"""Tells whatever started the collector how it is: systemd, or the launcher of `trace -- CMD`.

`alive` is called when the worker answers a tick, which shows that both processes still go round.
"""

import contextlib
import os
import socket

# One byte each, to the launcher.
READY, GUARDING = b"R", b"G"  # start the command. After GUARDING, it must not run without us
ALIVE, STOPPED = b"A", b"S"  # STOPPED: the breaker has signalled some of it
RELEASED, LEAVING = b"F", b"L"  # the trace ends as planned, or was told to end early
DETACHED = b"D"  # the trace goes on for what the command left running: do not wait for it
ESCAPED = b"E"  # the command is handing its work to a process that is not traced


class Systemd:
    """For `Type=notify` and `WatchdogSec=`, by the protocol of sd_notify(3). Outside a service it does nothing."""

    seconds_between_signs = 3

    def __init__(self) -> None:
        """Takes the variable away, so that no child speaks for the service."""
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self.is_listening = bool(address)

    def ready(self) -> None:
        self._send(b"READY=1")

    def alive(self) -> None:
        self._send(b"WATCHDOG=1")

    def stopping(self, *, as_planned: bool, has_stopped_an_agent: bool) -> None:
        self._send(b"STOPPING=1")

    def detach(self, *, has_stopped_an_agent: bool) -> None:
        pass

    def escaped(self) -> None:
        pass

    def _send(self, message: bytes) -> None:
        if self._address:
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto(message, socket.MSG_DONTWAIT, self._address)


class Launcher:
    seconds_between_signs = 1

    def __init__(self, channel: socket.socket, is_guarding: bool) -> None:
        self._channel = channel
        self._is_guarding = is_guarding
        self.is_listening = False

    def ready(self) -> None:
        self._send(GUARDING if self._is_guarding else READY)
        self.is_listening = self._is_guarding

    def alive(self) -> None:
        self._send(ALIVE)

    def stopping(self, *, as_planned: bool, has_stopped_an_agent: bool) -> None:
        self._send(STOPPED * has_stopped_an_agent + (RELEASED if as_planned else LEAVING))

    def detach(self, *, has_stopped_an_agent: bool) -> None:
        self._send(STOPPED * has_stopped_an_agent + RELEASED + DETACHED)
        self.is_listening = False

    def escaped(self) -> None:
        self._send(ESCAPED)

    def _send(self, message: bytes) -> None:
        with contextlib.suppress(OSError):
            self._channel.send(message, socket.MSG_DONTWAIT)


Supervisor = Systemd | Launcher
