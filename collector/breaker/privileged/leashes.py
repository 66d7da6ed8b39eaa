"""Notices an agent whose turns are quicker than a verdict, so that it can be held until the worker has caught up.

Root reads no traffic. A turn begins where a write of some size follows a read.
"""

from dataclasses import dataclass
from typing import Any

from collector.capture import records

# No model answers so soon, but an error, a cache or a mock does.
_QUICK_TURN_NS = 20_000_000
_SMALLEST_REQUEST = 100  # more than the frames that only keep HTTP/2 or a WebSocket going


@dataclass(slots=True)
class _Turn:
    began: int
    is_hasty: bool
    is_answered: bool = False


class Leashes:
    """Every client's turns are followed: by the time that the worker knows one for an agent, it may be running away."""

    def __init__(self) -> None:
        self._turns: dict[int, _Turn] = {}
        self._leashed: set[int] = set()
        self._hasty: dict[int, int] = {}

    def put_on(self, pid: int) -> None:
        self._leashed.add(pid)
        if (turn := self._turns.get(pid)) and turn.is_hasty:
            self._hasty[pid] = turn.began

    def take_off(self, pid: int) -> None:
        self._leashed.discard(pid)

    def on_exit(self, pid: int) -> None:
        self.take_off(pid)
        self._turns.pop(pid, None)

    def on_traffic(self, piece: Any) -> None:
        turn = self._turns.get(piece.pid)
        if piece.kind == records.RECEIVED and turn:
            turn.is_answered = True
        elif piece.kind == records.SENT and piece.size >= _SMALLEST_REQUEST and (not turn or turn.is_answered):
            is_hasty = bool(turn and piece.time - turn.began < _QUICK_TURN_NS)
            self._turns[piece.pid] = _Turn(piece.time, is_hasty)
            if is_hasty and piece.pid in self._leashed:
                self._hasty[piece.pid] = piece.time

    def take_hasty(self) -> dict[int, int]:
        """Those that have begun a turn too soon since the last call, and when."""
        hasty, self._hasty = self._hasty, {}
        return hasty
