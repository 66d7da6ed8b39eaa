"""Parses a request that resends a conversation, in time that follows what is new in it.

What two requests share, up to the end of a message, is kept parsed. Only the rest of a later request is parsed, behind
a stub that stands for the shared part. Where a message ends is guessed, and the parser proves the guess: a document cut
there is valid again once an array and the objects around it are closed. So the result is always what `parse` gives.
"""

import contextlib
import re
import secrets
from dataclasses import dataclass, field
from typing import Any

import orjson

from collector.protocols.limits import KB, MB, has_too_many_values, most_values
from collector.providers.values import Grown, Json, parse

MAX_KEPT = 64 * MB  # for all processes
KEPT_MS = 300_000
_KEPT_PER_PROCESS = 8
_SMALLEST = 2 * KB
_BYTES_PER_VALUE = 100
_PAUSE = 8  # requests without a guess after a wrong one, which costs a parse at each of two depths

_MARK = f"x{secrets.token_hex(16)}"
_OPENING = b'{"%s":' % _MARK.encode()
_LAST_ITEM = b',"%s"]' % _MARK.encode()
_BETWEEN_MESSAGES = re.compile(rb"(?<=\})\s{0,64},\s{0,64}\{")


@dataclass(frozen=True, slots=True)
class _Start:
    """The first `size` bytes of a document, which end inside the array to which `path` leads in `fields`."""

    size: int = 0
    weight: int = 0  # roughly the memory of `fields`
    fields: Json = field(default_factory=dict)
    path: tuple[str, ...] = ()

    def completed(self, rest: bytes) -> Any:
        if not self.size:
            return orjson.loads(rest)
        return _continued(self.fields, self.path, orjson.loads(b"".join([_OPENING * len(self.path), b"[{}", rest])))

    def extended(self, more: bytes) -> "_Start | None":
        """None unless `more` ends after an item of an array that lies in one object, or in two."""
        for depth in (2, 1) if len(self.path) == 2 else (1, 2):
            with contextlib.suppress(orjson.JSONDecodeError):
                fields = self.completed(b"".join([more, _LAST_ITEM, b"}" * depth]))
                weight = len(more) + most_values(more) * _BYTES_PER_VALUE
                return _Start(self.size + len(more), self.weight + weight, fields, _settle(fields, depth))
        return None


def _continued(earlier: Any, path: tuple[str, ...], later: Any) -> Any:
    """`later` was parsed behind a stub for `earlier`."""
    if not path:
        return earlier.followed_by(later[1:])
    return earlier | {path[0]: _continued(earlier[path[0]], path[1:], later.pop(_MARK))} | later


def _settle(fields: Json, depth: int) -> tuple[str, ...]:
    """Takes the mark from the end of its array, and returns the path to that, if it is `depth` objects deep."""
    for name, value in fields.items():
        if depth > 1 and isinstance(value, dict) and (below := _settle(value, depth - 1)):
            return name, *below
        if depth == 1 and isinstance(value, list) and value[-1:] == [_MARK]:
            value.pop()
            fields[name] = Grown.settled(value)
            return (name,)
    return ()


@dataclass(frozen=True, slots=True, eq=False)
class _Request:
    body: bytes
    start: _Start
    pause: int
    time: int

    @property
    def weight(self) -> int:
        return len(self.body) + self.start.weight


class Shelf:
    """The memory that all processes' kept requests share. The oldest makes room."""

    def __init__(self) -> None:
        self.weight = 0
        self._owners: dict[_Request, list[_Request]] = {}

    def put(self, request: _Request, kept: list[_Request]) -> None:
        if request.weight > MAX_KEPT // 2:
            return
        kept.append(request)
        self._owners[request] = kept
        self.weight += request.weight
        while self.weight > MAX_KEPT:
            self.drop(next(iter(self._owners)))

    def drop(self, request: _Request) -> None:
        self._owners.pop(request).remove(request)
        self.weight -= request.weight


class Resent:
    """One process's latest requests. Documents share their parts, so nobody may change one."""

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._kept: list[_Request] = []  # oldest first

    def parse(self, body: bytes, now_ms: int) -> Any:
        if len(body) < _SMALLEST or has_too_many_values(body):
            return parse(body)
        start, pause = self._start_of(body)
        try:
            document = start.completed(body[start.size :])
        except orjson.JSONDecodeError:
            return parse(body)
        if len(self._kept) >= _KEPT_PER_PROCESS:
            self._shelf.drop(self._kept[0])
        self._shelf.put(_Request(body, start, pause, now_ms), self._kept)
        return document

    def tick(self, now_ms: int) -> None:
        while self._kept and now_ms - self._kept[0].time >= KEPT_MS:
            self._shelf.drop(self._kept[0])

    def clear(self) -> None:
        while self._kept:
            self._shelf.drop(self._kept[0])

    def _start_of(self, body: bytes) -> tuple[_Start, int]:
        earlier, shared = None, 0
        for request in reversed(self._kept):
            if (size := _shared_size(request.body, body, shared)) > shared:
                earlier, shared = request, size
        if earlier is None:
            return _Start(), 0
        start = earlier.start if earlier.start.size <= shared else _Start()
        if earlier.pause or not (end := _last_message_end(body, start.size, shared)):
            return start, max(earlier.pause - 1, 0)
        if not (longer := start.extended(body[start.size : end])):
            return start, _PAUSE
        if shared > len(earlier.body) // 2:  # or else it is another conversation, with the same instructions
            self._shelf.drop(earlier)
        return longer, 0


def _shared_size(one: bytes, other: bytes, to_beat: int) -> int:
    """How many bytes both begin with; 0 unless that is more than `to_beat`."""
    view, low, high = memoryview(one), to_beat + 1, min(len(one), len(other))
    if low > high or not other.startswith(view[:low]):
        return 0
    while low < high:
        middle = (low + high + 1) // 2
        if other.startswith(view[low:middle], low):
            low = middle
        else:
            high = middle - 1
    return low


def _last_message_end(body: bytes, after: int, shared: int) -> int:
    """Where messages were added; or, if a client moved its cache mark, beside the last role that stayed. Else 0."""
    guesses = [shared]
    if (role := body.rfind(b'"role"', after, shared)) >= 0:
        guesses += [body.find(b"}", role, role + 32) + 1, body.rfind(b"}", after, role) + 1]
    return next((end for end in guesses if after < end <= shared and _BETWEEN_MESSAGES.match(body, end)), 0)
