"""Reads the records that preload.c writes, and sets the marks that it obeys."""

import contextlib
import ctypes
import os
import struct
import time
from pathlib import Path

from collector.host import records

FOLDER = Path("/run/loopfuse-userspace")
_LENGTH = struct.Struct("I")
_IN_MODIFY = 2
_EXIT_CODE = 49  # its place among the fields of /proc/PID/stat behind the name


class Wakeup:
    def __init__(self):
        libc = ctypes.CDLL(None)
        self.descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        assert libc.inotify_add_watch(self.descriptor, bytes(FOLDER / "ring"), _IN_MODIFY) > 0

    def clear(self):
        with contextlib.suppress(BlockingIOError):
            return bool(os.read(self.descriptor, 4096))
        return False


class Kernel:
    has_more = False

    def __init__(self, _descriptors):
        self.news_wakeup, self.turn_wakeup = Wakeup(), Wakeup()
        self._ring = os.open(FOLDER / "ring", os.O_RDONLY)
        self._position = self._end = 0
        self._running = set()

    def attach_tracepoints(self, *, sockets):
        self._position, self._end = os.fstat(self._ring).st_size, float("inf")
        self._has_sockets = sockets
        self._running = {int(name) for name in os.listdir("/proc") if name.isdigit()}

    def detach_tracepoints(self):
        self._end = os.fstat(self._ring).st_size

    def attach_probe(self, file, _offset, _function, *, at_return, pid=-1):
        if os.readlink(f"/proc/self/fd/{file}").startswith("/memfd:"):
            raise OSError("the trial of return probes would load a seccomp filter")
        return 0

    def drain(self):
        ended = dict(self._zombies())  # first, so that all that they wrote is read before their end
        unread = os.pread(self._ring, min(self._end, os.fstat(self._ring).st_size) - self._position, self._position)
        batch, start = [], 0
        while start + _LENGTH.size <= len(unread):
            end = start + _LENGTH.size + _LENGTH.unpack_from(unread, start)[0]
            if end > len(unread):  # it is still being written
                ended = {}
                break
            batch.append(unread[start + _LENGTH.size : end])
            start = end
        self._position += start
        now = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        batch += [bytes(records.Exit(records.EXIT, pid, now, status)) for pid, status in ended.items()]
        for head in map(records.Head.from_buffer_copy, batch):
            if head.kind == records.FORK:
                self._running.add(head.pid)
            elif head.kind == records.EXIT:
                self._running.discard(head.pid)
                self.unmark(head.pid)
        of_processes = (records.FORK, records.ARGUMENTS, records.EXEC, records.EXIT)
        return [record for record in batch if self._has_sockets or record[0] in of_processes]

    def _zombies(self):
        for pid in self._running:
            with contextlib.suppress(OSError):
                fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
                if fields[:1] == ["Z"]:
                    yield pid, int(fields[_EXIT_CODE])

    def mark(self, pid, _mark):
        (FOLDER / f"marks.{pid}").touch()
        return True

    def unmark(self, pid):
        (FOLDER / f"marks.{pid}").unlink(missing_ok=True)

    def gate(self, pid):
        (FOLDER / f"gates.{pid}").touch()

    def ungate(self, pid):
        (FOLDER / f"gates.{pid}").unlink(missing_ok=True)

    def losses(self):
        return {}

    def take_floods(self):
        return set()

    def _nothing(self, *_):
        pass

    meet_plain_replies = detach_later = ignore_stream = follow_socket = close = _nothing
