"""Root's part in following a transcript: it opens the file for the worker, and reads none of it.

The worker is not trusted, nor is the agent. A file is opened only if the agent's own profile and environment name it,
with the agent's rights, as the agent sees the file system, through no link, and if it is a regular file of its user.
"""

import contextlib
import ctypes
import json
import os
import stat
from collections.abc import Iterable, Iterator
from itertools import islice

from analyzer.profiles import Profile
from collector.host import database_reader, procfs
from collector.host.children import Spawned
from collector.host.transcript_places import TranscriptPlaces
from collector.root.watch.processes import Process, Processes

_MOST_DESCRIPTORS = 4096
_MOST_PATHS = 16
_MOST_READERS = 64
_libc = ctypes.CDLL(None)


class TranscriptAccess:
    def __init__(self, processes: Processes, profiles: Iterable[Profile]) -> None:
        self._processes = processes
        self._profiles = list(profiles)
        self._passed: int | None = None
        self._readers: list[Spawned] = []

    def held_by(self, pid: int) -> list[str]:
        """The transcripts that the process holds open. fanotify reports a write only when the file is closed."""
        places = TranscriptPlaces(self._watched(pid).program, self._profiles)
        paths = set()
        with os.scandir(f"/proc/{pid}/fd") as descriptors:
            for descriptor in islice(descriptors, _MOST_DESCRIPTORS):
                with contextlib.suppress(OSError):
                    paths.add(os.readlink(descriptor.path))
        return sorted(path for path in paths if path in places)[:_MOST_PATHS]

    def open(self, pid: int, path: str) -> int:
        if self._passed is not None:
            os.close(self._passed)
            self._passed = None
        process = self._watched(pid)
        if path not in TranscriptPlaces(process.program, self._profiles):
            raise PermissionError("its profile names no such transcript")
        self._passed = open_as(pid, path)
        if path.endswith(database_reader.SUFFIXES):
            os.close(self._passed)
            self._passed = None
            self._passed = self._start_reader(process, path)
        return self._passed

    def _start_reader(self, process: Process, path: str) -> int:
        """The channel to a new database_reader, which ends when the worker closes that."""
        self._readers = [reader for reader in self._readers if reader.is_running]
        if len(self._readers) >= _MOST_READERS:
            raise OSError(f"{_MOST_READERS} other databases are being read")
        user = [procfs.status_field(process.pid, name) for name in ("Uid", "Gid")]
        self._readers.append(reader := Spawned(database_reader.serve))
        is_server = any(profile.is_server(process.program.argv) for profile in self._profiles)
        # A server has sessions in every folder. Any other agent may have changed to its own since its exec.
        folder = None if is_server else procfs.link(process.pid, "cwd")
        reader.channel.send(json.dumps([process.pid, *user, path, folder]).encode())
        return reader.channel.detach()

    def _watched(self, pid: int) -> Process:
        process = self._processes.tree.get(pid)
        if not (process and process.watched and procfs.is_alive(pid, process.birth)):
            raise ProcessLookupError("it has ended")
        return process


def open_as(pid: int, path: str) -> int:
    """Raises OSError unless the path leads, through no link, to a regular file of the process's user."""
    uid, gid = procfs.status_field(pid, "Uid"), procfs.status_field(pid, "Gid")
    with contextlib.ExitStack() as opened:
        opened.callback(os.close, place := os.open(f"/proc/{pid}/root", os.O_PATH))
        with _rights_of(uid, gid):
            for name in path.strip("/").split("/"):
                opened.callback(os.close, place := os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=place))
            status = os.fstat(place)
            if not stat.S_ISREG(status.st_mode) or status.st_uid != uid or status.st_nlink != 1:
                raise PermissionError("it is a link, or no regular file of the agent's user")
            return os.open(f"/proc/self/fd/{place}", os.O_RDONLY | os.O_NONBLOCK)


@contextlib.contextmanager
def _rights_of(uid: int, gid: int) -> Iterator[None]:
    """Opens files as this user. The change affects one thread, and removes its power to override permissions."""
    group, user = _libc.setfsgid(gid), _libc.setfsuid(uid)
    try:
        yield
    finally:
        _libc.setfsuid(user)
        _libc.setfsgid(group)
