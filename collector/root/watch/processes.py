"""The root process's own table of every process in scope, kept from the kernel's records.

It decides whom the worker hears about, and it is the only ground on which root ever signals anything.
"""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cachetools import FIFOCache

from collector.host import procfs, records
from collector.host.ancestors import Ancestor, nearest
from collector.host.programs import Program, is_interactive_shell, split_strings
from collector.host.selection import ProcessSelection
from collector.host.tree import Tree
from collector.messages import Appeared, Executed, Exited, Message
from collector.root.watch.shedding import Shedding

_MOST_UNFINISHED_EXECS = 1024


@dataclass(slots=True, eq=False)
class Process:
    pid: int
    ppid: int
    birth: int
    uid: int
    program: Program
    is_fork: bool = False
    ours: bool = False  # the collector or one of its children
    admitted: bool = False  # the flags allow its traffic to be read
    selected: bool = False
    named: bool = False
    watched: bool = False
    is_client: bool = False  # it has opened a TLS connection, or sent a request
    family: int = 0  # see shedding.py
    is_shed: bool = False
    is_browser: bool = False

    @property
    def may_be_read(self) -> bool:
        """A browser talks to model hosts for a person, so it is passed over unless a flag selects it."""
        return self.admitted and (self.selected or not self.is_browser)


class Processes:
    def __init__(
        self,
        selection: ProcessSelection,
        tell: Callable[[Message], None],
        awaited: int = 0,
        shedding: Shedding | None = None,
    ) -> None:
        """`awaited` is a process that is selected only from its next exec on."""
        self.tree: Tree[Process] = Tree()
        self.above_us: set[int] = set()
        self._selection = selection
        self._tell = tell
        self._awaited = awaited
        self._shedding = shedding
        self._arguments: FIFOCache[int, tuple[int, bytearray]] = FIFOCache(_MOST_UNFINISHED_EXECS)

    def pick_up_running(self, now: int) -> None:
        """Brings the table in line with /proc: at the start, and after records were lost."""
        for process in self.tree:
            if not procfs.is_alive(process.pid, process.birth):
                self._remove(process, now, None)
        found = []
        for pid in procfs.pids():
            if not self.tree.get(pid) and (seen := _from_proc(pid)):
                self.tree.add(seen)
                found.append(seen)
        if collector := self.tree.get(os.getpid()):
            self.above_us = {process.pid for process in self.tree.ancestors(collector)}
        for process in sorted(found, key=lambda process: sum(1 for _ in self.tree.ancestors(process))):
            parent = self.tree.get(process.ppid)
            self._inherit(process, parent)
            process.is_fork = bool(parent and parent.program.argv == process.program.argv)
            if process.pid != self._awaited:
                self._select(process)
            if process.selected or _passes_watch_on(parent):
                self._announce(process, now)

    def on_fork(self, record: bytes, is_gated: Callable[[int], bool]) -> Process:
        """Adds a forked child to the table.

        A gated process's child is never shed: it waits for the worker's verdict.
        """
        fork = records.Fork.from_buffer_copy(record)
        if known := self.tree.get(fork.pid):
            if known.birth // procfs.NANOSECONDS_PER_TICK == fork.birth // procfs.NANOSECONDS_PER_TICK:
                return known
            self._remove(known, fork.time, None)
        parent = self.tree.get(fork.ppid)
        process = Process(fork.pid, fork.ppid, fork.birth, fork.uid, parent.program if parent else Program(), True)
        self.tree.add(process)
        self._inherit(process, parent)
        process.is_shed = self._sheds_child_of(parent, fork.time, is_gated)
        if _passes_watch_on(parent) and not process.is_shed:
            process.watched = True
            self._tell(Appeared(fork.time, fork.pid, fork.ppid, fork.birth, fork.uid, process.program, is_fork=True))
        return process

    def announce_survivors(self, now: int) -> None:
        """Tells the worker of shed processes that have outlived their second. Call before draining the ring."""
        if self._shedding and (families := self._shedding.ended(now)):
            for process in sorted(self.tree, key=lambda process: process.birth):
                if process.is_shed and process.family in families:
                    self._announce(process, now)

    def on_arguments(self, record: bytes) -> None:
        chunk = records.Chunk.from_buffer_copy(record)
        time, block = self._arguments.get(chunk.pid, (0, bytearray()))
        if time != chunk.time:
            block = bytearray()
            self._arguments[chunk.pid] = (chunk.time, block)
        if chunk.sent == len(block):
            block += records.payload(chunk, record)

    def on_exec(self, record: bytes) -> tuple[Process, int]:
        """The process, and the inode of what it now runs."""
        fields = records.Exec.from_buffer_copy(record)
        time, block = self._arguments.pop(fields.pid, (0, bytearray()))
        program = _program(fields, bytes(block) if time == fields.time else b"")
        process = self.tree.get(fields.pid)
        if not process:
            process = Process(fields.pid, fields.ppid, fields.birth, fields.uid, program)
            self.tree.add(process)
            self._inherit(process, parent := self.tree.get(fields.ppid))
            if _passes_watch_on(parent):  # its fork was lost
                self._announce(process, fields.time, is_fork=True)
        if program.path != "/proc/self/exe":  # as Chromium starts its network process
            process.is_browser = program.is_browser
        process.program, process.uid, process.is_fork = program, fields.uid, False
        self._select(process)
        if process.selected and not (process.watched or process.is_shed):
            self._announce(process, fields.time, is_fork=True)
        if process.watched:
            self._tell(Executed(fields.time, process.pid, process.uid, program, process.selected, process.named))
        return process, fields.inode

    def on_exit(self, record: bytes) -> Process | None:
        fields = records.Exit.from_buffer_copy(record)
        if process := self.tree.get(fields.pid):
            self._remove(process, fields.time, fields.status, oom=bool(fields.oom))
        return process

    def family_of(self, pid: int) -> int:
        return process.family if (process := self.tree.get(pid)) else pid

    def admits(self, process: Process) -> bool:
        """Whether its traffic may be read. It may have changed its cgroup since its exec."""
        if not process.admitted and not process.ours and self._selection.cgroups:
            process.admitted = self._selection.selects(process.pid, process.uid, process.program)
        return process.may_be_read

    def watch(self, process: Process, now: int) -> None:
        process.family = process.pid
        if not process.watched:
            self._announce(process, now)
            for member in self.tree.descendants(process, stop_at=lambda it: it.watched or it.program.interactive):
                self._announce(member, now)

    def _sheds_child_of(self, parent: Process | None, now: int, is_gated: Callable[[int], bool]) -> bool:
        if not (parent and self._shedding) or parent.program.interactive:
            return False
        if parent.is_shed:
            self._shedding.count()
            return True
        may_shed = parent.watched and not is_gated(parent.pid)
        return may_shed and self._shedding.sheds_child_of(parent.pid, parent.family, now)

    def _inherit(self, process: Process, parent: Process | None) -> None:
        process.family = parent.family if parent else 0
        process.is_browser = parent.is_browser if parent and process.is_fork else process.program.is_browser
        process.ours = process.pid == os.getpid() or bool(parent and parent.ours)
        process.admitted = not process.ours and (self._selection.is_empty or bool(parent and parent.admitted))

    def _select(self, process: Process) -> None:
        if process.ours or not self._selection.selects(process.pid, process.uid, process.program):
            process.selected = process.named = False
            return
        process.admitted = True
        # What started the collector is nobody's agent, and would swallow every agent that it also started.
        process.selected = not process.program.interactive and process.pid not in self.above_us and process.pid != 1
        process.named = self._selection.names(process.pid, process.program)

    def _announce(self, process: Process, now: int, *, is_fork: bool = False) -> None:
        parent = self.tree.get(process.ppid)
        joins_parent = parent and process.family != process.pid and _passes_watch_on(parent)
        process.family = parent.family if parent and joins_parent else process.pid
        process.watched, process.is_shed = True, False
        groups = procfs.cgroups(process.pid) or procfs.cgroups(process.ppid)
        self._tell(
            Appeared(
                *(now, process.pid, process.ppid, process.birth, process.uid, process.program),
                is_fork=is_fork or process.is_fork,
                selected=process.selected and not is_fork,
                named=process.named,
                container=procfs.container_id(groups),
                pod=procfs.pod_uid(groups),
                ancestors=nearest(Ancestor.of(it.pid, it.birth, it.program) for it in self.tree.ancestors(process)),
            )
        )

    def _remove(self, process: Process, now: int, status: int | None, *, oom: bool = False) -> None:
        self.tree.remove(process.pid)
        self.above_us.discard(process.pid)
        if process.watched:
            self._tell(Exited(now, process.pid, status, oom))


def _passes_watch_on(parent: Process | None) -> bool:
    return bool(parent and parent.watched and not parent.program.interactive)


def _from_proc(pid: int) -> Process | None:
    with contextlib.suppress(OSError):
        stat = procfs.stat(pid)
        if stat.is_running_code:
            return Process(pid, stat.ppid, stat.birth, procfs.status_field(pid, "Uid"), procfs.program(pid, stat.comm))
    return None


def _program(fields: Any, block: bytes) -> Program:
    pid, argv_bytes, is_script = fields.pid, fields.argv_bytes, fields.is_script
    comm = bytes(fields.comm).partition(b"\0")[0].decode(errors="replace")
    given, *folders = split_strings(bytes(fields.names)[: fields.names_bytes]) or [""]
    cwd = "/" + "/".join(reversed(folders))
    if not fields.cwd_is_whole:
        with contextlib.suppress(OSError):
            cwd = procfs.link(pid, "cwd")
    argv = split_strings(block[:argv_bytes]) if len(block) >= argv_bytes else []
    interpreter = ""
    if is_script and given in argv[1:]:
        interpreter, argv = argv[0], argv[argv.index(given, 1) :]
    interactive = not interpreter and is_interactive_shell(pid, comm, argv)
    path = os.path.normpath(os.path.join(cwd, given))
    return Program(tuple(argv), path, cwd, comm, interpreter, interactive, block[argv_bytes:], bool(fields.has_input))
