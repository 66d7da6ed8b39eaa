"""Shows one network namespace's packets to the packet filter.

A packet socket opens at once and covers every device, but the kernel clones each outgoing packet for it. So where
packets are many, hooks on each device take over (tcx, from Linux 6.6). They are slow to attach, and any change to a
device brings the socket back. The two overlap, so a packet may come twice. A device that is made meanwhile goes unseen
for as long as it takes to open the socket.
"""

import contextlib
import ctypes
import fcntl
import os
import select
import socket
import struct
import threading
import time

from collector.capture.kernel import Kernel

_BUSY_PACKETS_A_SECOND = 2000
_MOST_DEVICES = 32  # each hook holds the kernel's network lock for some ten milliseconds
_PAGE, _TABLE_PAGES = 4096, 3  # hold more rows than that
_OVERLAP_MS = 200  # a packet may wait in a queue between the hook and the socket
_SECONDS_AFTER_A_CHANGE, _SECONDS_AFTER_A_FAILURE = 5, 60

_CLONE_NEWNET = 0x40000000
_LINK_CHANGES = 1
_GET_HARDWARE_ADDRESS = 0x8927
_ETHERNET, _LOOPBACK = 1, 772
_DEVICE = struct.Struct("16sH22x")  # name, kind

_libc = ctypes.CDLL(None, use_errno=True)


def enter_network(namespace: int) -> None:
    """Moves the calling thread."""
    if _libc.setns(namespace, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Tap:
    def __init__(self, kernel: Kernel) -> None:
        """For the calling thread's namespace."""
        self._kernel = kernel
        with contextlib.ExitStack() as opened:
            self._namespace = opened.enter_context(open("/proc/thread-self/ns/net", "rb", 0))
            self._devices = opened.enter_context(open("/proc/thread-self/net/dev", "rb", 0))
            self._ended = opened.enter_context(open(os.eventfd(0, os.EFD_CLOEXEC), "wb", 0))
            self._packets, self._counted_at = self._count_packets(), time.monotonic()
            self._socket = kernel.open_packet_socket()
            self._files = opened.pop_all()
        self._hooking: threading.Thread | None = None
        self._next_try = 0.0

    def tend(self) -> None:
        """Call now and then."""
        now = time.monotonic()
        if self._hooking and self._hooking.is_alive():
            return
        before, self._packets = self._packets, self._count_packets()
        is_busy = self._packets - before > _BUSY_PACKETS_A_SECOND * (now - self._counted_at)
        self._counted_at = now
        if is_busy and now >= self._next_try:
            self._hooking = threading.Thread(target=self._hook, daemon=True)
            self._hooking.start()

    def close(self) -> None:
        """Takes tens of milliseconds."""
        os.eventfd_write(self._ended.fileno(), 1)
        if self._hooking:
            self._hooking.join()
        self._socket.close()
        self._files.close()

    def _count_packets(self) -> int:
        """Of all devices, both ways. None count where there are too many devices to hook."""
        self._devices.seek(0)
        table = b"".join(self._devices.read(_PAGE) for _ in range(_TABLE_PAGES))
        rows = [row.partition(b":")[2].split() for row in table.splitlines()[2:]]
        return sum(int(row[1]) + int(row[9]) for row in rows) if len(rows) <= _MOST_DEVICES else 0

    def _hook(self) -> None:
        pause = _SECONDS_AFTER_A_CHANGE
        try:
            enter_network(self._namespace.fileno())
            self._keep_hooks_until_a_change()
        except OSError:
            pause = _SECONDS_AFTER_A_FAILURE
        self._next_try = time.monotonic() + pause

    def _keep_hooks_until_a_change(self) -> None:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as changes, contextlib.ExitStack() as hooks:
            changes.bind((0, _LINK_CHANGES))
            news = select.poll()
            for source in (changes, self._ended):
                news.register(source, select.POLLIN)
            for index, name in socket.if_nameindex():
                if news.poll(0):
                    return
                self._hook_device(index, name, hooks)
            if news.poll(_OVERLAP_MS):
                return
            self._socket.close()
            news.poll()
            news.unregister(changes)
            self._open_socket_again(news)

    def _open_socket_again(self, end: "select.poll") -> None:
        """The hooks stay until it is open."""
        patience_ms = 0
        while not end.poll(patience_ms):
            with contextlib.suppress(OSError):
                self._socket = self._kernel.open_packet_socket()
                return
            patience_ms = 1000

    def _hook_device(self, index: int, name: str, hooks: contextlib.ExitStack) -> None:
        asked = _DEVICE.pack(os.fsencode(name), 0)
        kind = _DEVICE.unpack(fcntl.ioctl(self._socket, _GET_HARDWARE_ADDRESS, asked))[1]
        if kind not in (_ETHERNET, _LOOPBACK):  # a tunnel, whose header the hook does not know
            hooks.enter_context(self._kernel.open_packet_socket(name))
            return
        hooks.callback(os.close, self._kernel.hook_packets(index, outgoing=True))
        if kind != _LOOPBACK:
            hooks.callback(os.close, self._kernel.hook_packets(index, outgoing=False))
