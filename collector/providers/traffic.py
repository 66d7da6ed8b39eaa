"""One process's connections in, observations out.

bytes -> pairing (replies with requests) -> calls (one api_call each) -> conversations (whose it is, what is new)
"""

from collections.abc import Callable

from collector.protocols.output import MemoryBudget
from collector.providers.calls import CallTracker
from collector.providers.observations import Observation
from collector.providers.pairing import Pairing
from collector.providers.prices import Prices

_MAX_CONNECTIONS = 4096  # not every close is seen


class Traffic:
    """`name` is unique to the process, and starts the id of each of its conversations.

    Processes may share one budget of memory. `is_server` says whether the process listens on a port; it is asked only
    when a request with no history repeats an earlier one.
    """

    def __init__(
        self, prices: Prices, name: str, budget: MemoryBudget | None = None, is_server: Callable[[], bool] = bool
    ) -> None:
        self._budget = budget or MemoryBudget()
        self._calls = CallTracker(prices, name, is_server)
        self._pairings: dict[int, Pairing] = {}  # least recently used first

    def sent(self, connection: int, data: bytes, now_ms: int) -> list[Observation]:
        return self._pairing(connection).sent(data, now_ms) + self._trim(now_ms)

    def received(self, connection: int, data: bytes, now_ms: int) -> list[Observation]:
        pairing = self._pairing(connection)
        return pairing.read(pairing.connection.received(data, now_ms), now_ms) + self._trim(now_ms)

    def lost(self, connection: int, sent: bool, size: int, now_ms: int) -> list[Observation]:
        pairing = self._pairing(connection)
        return pairing.read(pairing.connection.lost(sent, size, now_ms), now_ms) + self._trim(now_ms)

    def closed(self, connection: int, now_ms: int) -> list[Observation]:
        if connection not in self._pairings:
            return []
        pairing = self._pairings.pop(connection)
        return pairing.read(pairing.connection.closed(now_ms), now_ms)

    def is_replying(self, call: int) -> bool:
        """Whether the reply to this call has begun, and has not ended."""
        return self._calls.is_replying(call)

    def is_multiplexed(self, connection: int) -> bool:
        return connection in self._pairings and self._pairings[connection].connection.multiplexed

    def tick(self, now_ms: int) -> list[Observation]:
        return self._calls.tick(now_ms)

    def finish(self, now_ms: int) -> list[Observation]:
        """The process has ended."""
        closing = [seen for connection in list(self._pairings) for seen in self.closed(connection, now_ms)]
        return closing + self._calls.finish(now_ms)

    def _pairing(self, connection: int) -> Pairing:
        pairing = self._pairings.pop(connection, None) or Pairing(connection, self._calls, self._budget)
        self._pairings[connection] = pairing
        return pairing

    def _trim(self, now_ms: int) -> list[Observation]:
        if len(self._pairings) <= _MAX_CONNECTIONS:
            return []
        idle = (connection for connection, pairing in self._pairings.items() if not pairing.busy)
        return self.closed(next(idle, next(iter(self._pairings))), now_ms)
