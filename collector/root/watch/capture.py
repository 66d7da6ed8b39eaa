"""Turns the kernel's records into notices for the worker. It reads no traffic: it only says whose it is."""

import contextlib
import os
import re
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, Protocol

from cachetools import FIFOCache, TTLCache

from analyzer.events import LOSSES_WITH_OWNERS
from collector.config.capture import CaptureConfig
from collector.host import procfs, records
from collector.host.curl_parent import sender_of
from collector.messages import Changed, Lost, Message, Unseen
from collector.root.bpf.kernel import Kernel
from collector.root.probes import mapped
from collector.root.probes.scanner import Scanner
from collector.root.watch.coalescing import coalesced
from collector.root.watch.files import Change, Files
from collector.root.watch.processes import Process, Processes
from collector.root.watch.sockets import outgoing_connections

_MOST_REMEMBERED_PEERS = 2048
_MOST_WAITING = 16384
_MOST_GENERATIONS = 16
_SECOND = 1_000_000_000
_FEWEST_IN_A_FULL_RING = 14  # records
_BEHIND_THE_PATH = re.compile(rb"(?: HTTP/|[?\r\n]).*", re.DOTALL)
_CLIENT_RANDOM = slice(11, 43)  # in a TLS ClientHello


def boot_time() -> int:
    """Now, on the clock of the kernel's records."""
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


class RecordListener(Protocol):
    """What in the root process acts on a record before the next one is handled."""

    def on_fork(self, child: Process, /) -> None: ...
    def on_exec(self, process: Process, /) -> None: ...
    def on_exit(self, process: Process, /) -> None: ...
    def on_traffic(self, chunk: Any, /) -> None: ...
    def is_gated(self, pid: int, /) -> bool: ...


class Capture:
    def __init__(
        self,
        kernel: Kernel,
        processes: Processes,
        scanner: Scanner | None,
        files: Files | None,
        config: CaptureConfig,
        tell: Callable[[Message], None],
        lost: Counter[str],
        observer: RecordListener,
    ) -> None:
        """Without a scanner no traffic is captured. Whoever drops something adds it to `lost`."""
        self._observer = observer
        self._files = files
        self._kernel = kernel
        self._processes = processes
        self._scanner = scanner
        self._config = config
        self._tell = tell
        self._lost = lost
        self._reported: Counter[str] = Counter()
        self._gaps_until = 0
        self._missed_processes = self._is_late = False
        self._warned_late: set[int] = set()
        self._changes: list[Change] = []
        self._parents_of_exited: TTLCache[int, int] = TTLCache(_MOST_WAITING, ttl=5)
        self._warned_groups: TTLCache[int, None] = TTLCache(_MOST_WAITING, ttl=0.9)
        self._peers: FIFOCache[tuple[int, int], str] = FIFOCache(_MOST_REMEMBERED_PEERS)
        self._hellos: FIFOCache[tuple[int, int], bytes] = FIFOCache(_MOST_REMEMBERED_PEERS)
        self._first_sender: FIFOCache[bytes, int] = FIFOCache(_MOST_REMEMBERED_PEERS)  # of each ClientHello
        self._handlers: dict[int, Callable[[bytes], Any]] = {
            records.FORK: lambda record: observer.on_fork(processes.on_fork(record, observer.is_gated)),
            records.ARGUMENTS: processes.on_arguments,
            records.EXEC: self._on_exec,
            records.EXIT: self._on_exit,
            records.CONNECT: self._on_connect,
            records.HELLO: self._on_hello,
            records.OPAQUE: self._on_opaque,
            records.INBOUND: self._on_inbound,
            records.BUSY: self._on_busy,
        }

    def start(self) -> threading.Event:
        """Attaches, and picks up what is running. The event is set once every probe is on."""
        self._kernel.attach_tracepoints(sockets=bool(self._scanner))
        self._processes.pick_up_running(boot_time())
        covered = threading.Event()
        if not self._scanner:
            covered.set()
            return covered
        for process in self._processes.tree:
            if process.may_be_read:
                self._scanner.executed(process.pid, _program_of(process), is_new=False)
        self._follow_open_connections()
        self._scanner.when_covered(covered.set)
        return covered

    def _follow_open_connections(self) -> None:
        owners: dict[int, int] = {}
        for process in self._processes.tree:
            if process.may_be_read:
                with contextlib.suppress(OSError):
                    owners |= dict.fromkeys(procfs.socket_inodes(process.pid), process.pid)
        with contextlib.suppress(OSError):  # without sock_diag, only new connections are followed
            for inode, local, remote in outgoing_connections(os.getpid()):
                if pid := owners.get(inode):
                    self._kernel.follow_socket(pid, local, remote)

    def pump(self) -> bool:
        """Handles what is waiting, and says whether there was anything."""
        self._processes.announce_survivors(boot_time())
        # File events carry no time. Read first, each happened before whatever this drain brings last.
        waiting = self._changes[-_MOST_WAITING:] if self._kernel.has_more else []  # their forks may be still to come
        self._changes = waiting + (self._files.read() if self._files else [])
        had_changes = bool(self._changes)
        batch = self._kernel.drain()
        self._warned_late.clear()
        self._is_late = had_changes and _is_late(batch, boot_time())
        if had_changes or len(batch) >= _FEWEST_IN_A_FULL_RING:
            self._warn_of_gaps()
        for record in coalesced(batch):
            self._handlers.get(record[0], self._on_traffic)(record)
        self._tell_changes(boot_time(), lambda _: True)
        if self._scanner:
            self._scanner.flush()
            while not self._scanner.reports.empty():
                self._tell(self._scanner.reports.get())
        return had_changes or bool(batch)

    def give_up(self) -> None:
        """Counts what the ring still holds as lost."""
        for _ in range(self._config.ring_megabytes):
            for record in self._kernel.drain():
                if record[0] in (records.SENT, records.RECEIVED, records.ARGUMENTS):
                    self._lost["content_bytes"] += records.Chunk.from_buffer_copy(record).size
                else:
                    self._lost["process_records"] += 1
            if not self._kernel.has_more:
                return

    def report_losses(self) -> None:
        self._warn_of_floods(boot_time())
        self._report(self._new_losses())
        # Only once the ring is drained: /proc is ahead of it, and lacks processes whose records are still to come.
        if self._missed_processes and not self._kernel.has_more:
            self._missed_processes = False
            self._processes.pick_up_running(boot_time())

    def _warn_of_gaps(self) -> None:
        """Reports losses ahead of the surviving records, which the judge could otherwise take for a loop."""
        now = boot_time()
        self._warn_of_floods(now)
        if now >= self._gaps_until and (news := self._new_losses()).keys() - LOSSES_WITH_OWNERS:
            self._report(news)

    def _warn_of_floods(self, now: int) -> None:
        """Reports a loss to each agent that has a process in a group which flooded the ring."""
        if not (groups := self._kernel.take_floods() - self._warned_groups.keys()):
            return
        self._missed_processes = True
        self._warned_groups.update(dict.fromkeys(groups))
        for process in self._processes.tree:
            if process.watched and (process.pid in groups or _group_of(process.pid) in groups):
                self._reported["processes"] += 1
                self._tell(Lost(now, {"processes": 1}, now + _SECOND, process.pid))

    def _new_losses(self) -> Counter[str]:
        return Counter(self._kernel.losses()) + self._lost - self._reported

    def _report(self, news: Counter[str]) -> None:
        if news:
            now, has_gaps = boot_time(), bool(news.keys() - LOSSES_WITH_OWNERS)
            self._reported += news
            self._missed_processes |= "process_records" in news
            if has_gaps:
                self._gaps_until = now + _SECOND
            self._tell(Lost(now, dict(news), self._gaps_until if has_gaps else 0))

    def _tell_changes(self, now: int, is_due: Callable[[Change], bool]) -> None:
        waiting = []
        for change in self._changes:
            process = self._processes.tree.get(change.pid) or self._heir_of(change.pid)
            if not process or not is_due(change):
                waiting.append(change)
            elif process.watched:
                # Its place among the commands is unknown, and the kernel has merged repeated writes.
                if self._is_late and process.pid not in self._warned_late:
                    self._warned_late.add(process.pid)
                    self._tell(Lost(now, {"file_times": 1}, boot_time() + _SECOND, process.pid))
                self._tell(Changed(now, process.pid, *change[1:]))
        self._changes = waiting

    def _heir_of(self, pid: int) -> Process | None:
        """A file that is still open at exit is closed after the exit's record, so its write goes to an ancestor."""
        for _ in range(_MOST_GENERATIONS):
            pid = self._parents_of_exited.get(pid, 0)
            if not pid or self._processes.tree.get(pid):
                break
        return self._processes.tree.get(pid)

    def _on_exec(self, record: bytes) -> None:
        if self._changes:
            head = records.Head.from_buffer_copy(record)
            self._tell_changes(head.time, lambda change: change.pid != head.pid)
        process, inode = self._processes.on_exec(record)
        self._observer.on_exec(process)
        if self._scanner and process.may_be_read:
            self._scanner.executed(process.pid, _program_of(process, inode))

    def _on_exit(self, record: bytes) -> None:
        if self._changes:
            head = records.Head.from_buffer_copy(record)
            self._tell_changes(head.time, lambda change: change.pid == head.pid)
        if process := self._processes.on_exit(record):
            if process.watched:
                self._parents_of_exited[process.pid] = process.ppid
            if self._scanner:
                self._scanner.exited(process.pid)
            self._observer.on_exit(process)

    def _admitted(self, pid: int) -> Process | None:
        process = self._processes.tree.get(pid)
        return process if process and self._processes.admits(process) else None

    def _on_connect(self, record: bytes) -> None:
        connect = records.Connect.from_buffer_copy(record)
        if self._scanner and (process := self._admitted(connect.pid)):
            address = bytes(connect.address)[: 4 if connect.family == socket.AF_INET else 16]
            text = socket.inet_ntop(connect.family, address)
            peer = f"[{text}]:{connect.port}" if ":" in text else f"{text}:{connect.port}"
            # The same number as a socket's handle without its local port.
            self._peers[connect.pid, int.from_bytes(address[-4:], "little") << 16 | connect.port] = peer
            self._scanner.connected(process.pid, _program_of(process))

    def _on_hello(self, record: bytes) -> None:
        chunk = records.Chunk.from_buffer_copy(record)
        if process := self._admitted(chunk.pid):
            self._note_client(process)
        hello = records.payload(chunk, record)[:4096]
        self._hellos[chunk.pid, chunk.handle] = hello
        if hello[_CLIENT_RANDOM] not in self._first_sender and process:
            self._first_sender[hello[_CLIENT_RANDOM]] = chunk.pid

    def _on_opaque(self, record: bytes) -> None:
        chunk = records.Chunk.from_buffer_copy(record)
        if self._scanner and (process := self._admitted(chunk.pid)):
            far_end = chunk.handle >> 16
            as_four = f"{socket.inet_ntoa((far_end >> 16).to_bytes(4, 'little'))}:{far_end & 0xFFFF}"
            peer = self._peers.get((chunk.pid, far_end), as_four)
            hello = self._hellos.pop((chunk.pid, chunk.handle), b"")
            if self._first_sender.get(hello[_CLIENT_RANDOM], chunk.pid) != chunk.pid:
                return  # a tunnel: the session is read, or reported, at the client that began it
            self._processes.watch(process, chunk.time)
            unseen = Unseen(chunk.time, process.pid, process.program.comm, process.program.path, peer, hello, "")
            self._scanner.explain(unseen, _program_of(process))

    def _note_client(self, process: Process) -> None:
        if self._scanner and not process.is_client:
            process.is_client = True
            self._scanner.is_client(process.pid)

    def _on_busy(self, record: bytes) -> None:
        process = self._processes.tree.get(records.Head.from_buffer_copy(record).pid)
        if self._scanner and process and not process.is_client:
            self._scanner.is_busy(process.pid, _program_of(process))

    def _on_inbound(self, record: bytes) -> None:
        chunk = records.Chunk.from_buffer_copy(record)
        if chunk.pid != os.getpid():
            # Only the path matters, and the rest may hold the key of a client that nobody watches.
            start = _BEHIND_THE_PATH.sub(b"", records.payload(chunk, record))
            chunk.size = len(start)
            self._tell(bytes(chunk) + start)

    def _on_traffic(self, record: bytes) -> None:
        chunk = records.Chunk.from_buffer_copy(record)
        process = self._admitted(chunk.pid)
        if process and (self._config.plain_http or not chunk.on_wire):
            sender = sender_of(process, self._processes.tree)
            if sender.admitted and sender.pid != 1 and sender.pid not in self._processes.above_us:
                self._processes.watch(sender, chunk.time)
            if not chunk.on_wire:
                self._note_client(process)
            self._processes.watch(process, chunk.time)
            self._tell(records.trimmed(chunk, record))
            self._observer.on_traffic(chunk)
        elif chunk.kind != records.CLOSED:
            self._kernel.ignore_stream(chunk.stream, chunk.requests)


def _is_late(batch: list[bytes], now: int) -> bool:
    """Whether root was over a second behind. Traffic that sends no wake-up waits a second even when it is not."""
    if not batch:
        return False
    urgent = next((record for record in batch if record[0] in (records.FORK, records.EXEC, records.EXIT)), None)
    if urgent and now - records.Head.from_buffer_copy(urgent).time > _SECOND:
        return True
    return bool(now - records.Head.from_buffer_copy(batch[0]).time > 2 * _SECOND)


def _group_of(pid: int) -> int | None:
    try:
        return os.getpgid(pid)
    except OSError:
        return None


def _program_of(process: Process, inode: int = 0) -> mapped.Candidate:
    program = process.program
    path = program.interpreter or program.path
    return mapped.program_of(process.pid, process.ppid, path, inode, is_interpreter=program.is_interpreter)
