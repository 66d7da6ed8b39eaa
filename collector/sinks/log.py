"""The log: one JSON line an event, written a batch at a time to files that root has opened.

Each event goes to the log itself, and to the copy of the user whose agent it is about.
"""

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Iterable

import orjson
from cachetools import FIFOCache

from analyzer.events import AgentState, Event, continued_start

_BATCH_BYTES = 1 << 18
_QUIET_MS = 300_000
_MOST_ENDED = 4096
# The kinds of status that tell nothing of another user's agents.
_FOR_EVERYONE = ("start", "stop", "tick", "lost", "overflow", "fault")


class _LogWriter:
    """One file. Of a run of ticks it keeps the last, which is all that a replay needs, and one in five minutes."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.size = os.fstat(descriptor).st_size  # with the lines that wait
        self.unwritten, self.trouble = 0, ""
        self._lines: list[bytes] = []
        self._pending = self._last_time = 0
        self._tick = b""
        self._is_cut = False
        self.unintroduced: set[str] = set()  # agents that began in an earlier file, and have no event in this one yet

    def add(self, line: bytes, now: int, *, is_tick: bool = False) -> None:
        if is_tick and now - self._last_time < _QUIET_MS:
            self._tick = line
            return
        self._lines.append(line := line if is_tick else self._tick + line)
        self._tick, self._last_time = b"", now
        self.size += len(line)
        self._pending += len(line)
        if self._pending > _BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        if not self._lines:
            return
        block, written = b"\n" * self._is_cut + b"".join(self._lines), 0
        try:
            while written < len(block):
                written += os.write(self.descriptor, block[written:])
        except OSError as error:
            self.unwritten += block.count(b"\n", max(written, self._is_cut))
            self.trouble = error.strerror or str(error)
        if written:
            self._is_cut = not block.endswith(b"\n", 0, written)
        self.size += written - self._pending
        self._lines, self._pending = [], 0

    def would_pass(self, line: bytes, most_bytes: int) -> bool:
        return self.size > 0 and self.size + len(self._tick) + len(line) > most_bytes

    def has_changed(self) -> bool:
        """Whether someone else has emptied or deleted the file."""
        status = os.fstat(self.descriptor)
        return status.st_size != self.size - self._pending or not status.st_nlink

    def continue_in(self, descriptor: int | None) -> None:
        if descriptor is not None:
            os.close(self.descriptor)
            self.descriptor, self._is_cut = descriptor, False
        self.size = os.fstat(self.descriptor).st_size

    def begin(self, start: Event, now: int, agents: Iterable[str]) -> None:
        """Each file says how it was made, for when the earlier ones are gone."""
        tick, self._tick = self._tick, b""
        when = orjson.loads(tick)["timestamp"] if tick else now
        self.add(_line(continued_start(start, when)), now)
        self._tick, self.unintroduced = tick, set(agents)


class Log:
    def __init__(
        self,
        descriptor: int,
        max_bytes: int | None,
        renew: Callable[[bool], int | None],
        open_copy: Callable[[int], int | None],
        state_of: Callable[[str], AgentState],
    ) -> None:
        """`renew(rotate)` gives a new file: always if `rotate`, otherwise if one is due or the old one is gone."""
        self._whole = _LogWriter(descriptor)
        self._max_bytes = max_bytes
        self._renew = renew
        self._open_copy = open_copy
        self._state_of = state_of
        self._start: Event | None = None
        self._copies: dict[int, _LogWriter | None] = {}  # None: this user has none
        self._users: set[int] = set()  # whose copies hold this trace's start
        self._agents: dict[str, Event] = {}  # the starts of those that are running
        self._running: Counter[int] = Counter()
        self._ended: FIFOCache[str, int] = FIFOCache(_MOST_ENDED)  # an agent's commands may outlive it

    def emit(self, event: Event) -> None:
        line, now, data = _line(event), event["timestamp"], event["data"]
        status = data["type"] if event["event_type"] == "status" else ""
        if self._max_bytes and self._whole.would_pass(self._preface(self._whole, event) + line, self._max_bytes):
            self._continue_in_new_file(now, rotate=True)
        self._add(self._whole, event, line, is_tick=status == "tick")
        if status == "stop":  # its counts are the whole host's
            line = _line({**event, "data": {"type": "stop"}})
        for uid in self._readers_of(event, status):
            if copy := self._copies[uid] if uid in self._copies else self._begin_copy(uid, now):
                self._add(copy, event, line, is_tick=status == "tick")
        if status == "start":
            self._start = event
        elif event["event_type"] == "agent" and data["type"] in ("start", "end"):
            self._follow(event)

    def introductions(self, now: int) -> list[Event]:
        """An `agent running` for each agent, the oldest first."""
        return [self._introduction(name, now) for name in self._agents]

    def flush(self) -> None:
        for file in self._files():
            file.flush()

    def check(self, now: int, *, may_be_stale: bool = True) -> None:
        """Notices that a file was emptied or deleted from outside and, if it may be stale, that it was moved."""
        if may_be_stale or self._whole.has_changed():
            self._continue_in_new_file(now, rotate=False)
        self._close_copies([uid for uid, copy in self._copies.items() if copy and copy.has_changed()])

    def take_unwritten(self) -> tuple[int, str]:
        """How many events the log has not taken since the last call, and why."""
        count, self._whole.unwritten = self._whole.unwritten, 0
        return count, self._whole.trouble

    def close(self) -> None:
        for file in self._files():
            file.flush()
            with contextlib.suppress(OSError):
                os.fsync(file.descriptor)

    def _add(self, file: _LogWriter, event: Event, line: bytes, *, is_tick: bool) -> None:
        file.add(self._preface(file, event) + line, event["timestamp"], is_tick=is_tick)
        file.unintroduced.discard(event["agent"])

    def _preface(self, file: _LogWriter, event: Event) -> bytes:
        """A file may be read alone, so it repeats an earlier agent's start before that agent's first event."""
        if event["agent"] not in file.unintroduced or event["data"]["type"] in ("start", "running"):
            return b""
        return _line(self._introduction(event["agent"], event["timestamp"]))

    def _introduction(self, name: str, now: int) -> Event:
        start = self._agents[name]
        return {**start, "timestamp": now, "data": {**start["data"], **self._state_of(name), "type": "running"}}

    def _follow(self, event: Event) -> None:
        name = event["agent"]
        if before := self._agents.pop(name, None):
            self._ended[name] = _owner(before)
            self._running[_owner(before)] -= 1
        if event["data"]["type"] == "start":
            self._agents[name] = event
            self._running[_owner(event)] += 1

    def _files(self) -> list[_LogWriter]:
        return [self._whole, *filter(None, self._copies.values())]

    def _readers_of(self, event: Event, status: str) -> Iterable[int]:
        name, data = event["agent"], event["data"]
        if not name:
            if status not in _FOR_EVERYONE or event["pid"]:
                return ()
            return list(self._users if status in ("start", "stop") else +self._running)
        start = event if event["event_type"] == "agent" and data["type"] == "start" else self._agents.get(name)
        owner = _owner(start) if start else self._ended.get(name)
        return () if owner is None else (owner,)

    def _begin_copy(self, uid: int, now: int) -> _LogWriter | None:
        descriptor = self._open_copy(uid)
        self._copies[uid] = copy = None if descriptor is None else _LogWriter(descriptor)
        if copy and self._start and uid not in self._users:
            copy.add(_line(self._start), now)
            self._users.add(uid)
        elif copy and self._start and not copy.size:
            copy.begin(self._start, now, self._agents)
        return copy

    def _close_copies(self, users: list[int]) -> None:
        for copy in filter(None, [self._copies.pop(uid) for uid in users]):
            copy.flush()
            os.close(copy.descriptor)

    def _continue_in_new_file(self, now: int, *, rotate: bool) -> None:
        self.flush()
        had, descriptor = self._whole.size, self._renew(rotate)
        self._whole.continue_in(descriptor)
        if self._start and had and not self._whole.size:
            self._whole.begin(self._start, now, self._agents)
        if descriptor is not None:
            self._close_copies(list(self._copies))
            for uid in +self._running:  # at once, so that these users always have a file to follow
                self._begin_copy(uid, now)


def _owner(start: Event) -> int:
    return int(start["data"].get("uid", 0))


def _line(event: Event) -> bytes:
    return orjson.dumps(event, option=orjson.OPT_APPEND_NEWLINE)
