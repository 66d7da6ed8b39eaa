"""More model calls in a minute than an agent should need. Critical only when they are one chain of repeats."""

from itertools import pairwise
from typing import TYPE_CHECKING

from analyzer.incidents import Finding
from analyzer.limits import CRITICAL, WARNING
from analyzer.steps import Turn
from analyzer.watchers.base import Call, Watcher

if TYPE_CHECKING:
    from analyzer.agent import Agent

_MINUTE_MS = 60_000
_FEW_NEW = 0.1
_AT_ONCE_MS = 100


class RapidApi(Watcher):
    def __init__(self, agent: "Agent") -> None:
        super().__init__(agent)
        self._size = agent.limits.config.calls_per_minute + 1
        self._rapid_at: int | None = None

    def called(self, call: Call) -> Finding | None:
        agent, calls = self.agent, self.agent.traffic.recent
        now = calls[-1][1]
        if now - calls[0][1] >= _MINUTE_MS or len(calls) < self._size:
            if self._rapid_at is not None and now - self._rapid_at > _MINUTE_MS:
                self._rapid_at = None
                agent.watching.discard(self)
                agent.incidents.close("rapid_api")
            return None
        self._rapid_at = now
        agent.watching.add(self)
        turns = [turn for _, _, turn, _, _ in calls]
        # Calls whose content is unknown are not known to be idle.
        idle = None not in turns and len(set(turns)) <= max(1, _FEW_NEW * self._size)
        # A loop sends each request as the last one ends. A server's visitors come when they like.
        idle = idle and all(-1 <= later[0] - earlier[1] < _AT_ONCE_MS for earlier, later in pairwise(calls))
        if call.conversation.history.incident or any(
            loop.alert["data"]["type"] != "rapid_api" for loop in agent.incidents.ongoing()
        ):
            return None  # that loop has its own incident
        _, since, _, tokens, usd = calls[0]
        last = agent.moment()
        first = Turn(since, agent.calls - self._size + 1, tokens, usd, {})
        if not idle:
            first = Turn(since, last.calls, last.tokens, last.usd, {})  # fast work is no waste
        pace = f"{self._size} model calls in {(now - since) / 1000:.1f} s"
        summary = f"{pace}, and they bring nothing new" if idle else pace
        return Finding(
            "rapid_api", CRITICAL if idle else WARNING, self._size, summary, first, last,
            evidence=[pace], likely=idle, repetition="rapid_api",
        )  # fmt: skip
