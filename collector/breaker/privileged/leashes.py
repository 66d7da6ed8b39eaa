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
    is_answered: bool = False


class Leashes:
    def __init__(self) -> None:
        self._turns: dict[int, _Turn] = {}
        self._hasty: dict[int, int] = {}

    def put_on(self, pid: int, now: int) -> None:
        self._turns[pid] = _Turn(now)

    def take_off(self, pid: int) -> None:
        self._turns.pop(pid, None)

    def on_traffic(self, piece: Any) -> None:
        if not (turn := self._turns.get(piece.pid)):
            return
        if piece.kind == records.RECEIVED:
            turn.is_answered = True
        elif turn.is_answered and piece.size >= _SMALLEST_REQUEST:
            if piece.time - turn.began < _QUICK_TURN_NS:
                self._hasty[piece.pid] = piece.time
            self._turns[piece.pid] = _Turn(piece.time)

    def take_hasty(self) -> dict[int, int]:
        """Those that have begun a turn too soon since the last call, and when."""
        hasty, self._hasty = self._hasty, {}
        return hasty
