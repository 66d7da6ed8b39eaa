"""More model calls in a minute than an agent should need. Critical only when they are one chain of repeats."""

from itertools import pairwise
from typing import TYPE_CHECKING

from analyzer.conversations import AT_ONCE_MS
from analyzer.incidents import Finding
from analyzer.limits import CRITICAL, WARNING
from analyzer.steps import Turn
from analyzer.watchers.base import Call, Watcher

if TYPE_CHECKING:
    from analyzer.agent import Agent

_MINUTE_MS = 60_000
_FEW_NEW = 0.1


class RapidApi(Watcher):
    def __init__(self, agent: "Agent") -> None:
        super().__init__(agent)
        self._size = agent.limits.config.calls_per_minute + 1
        self._rapid_at: int | None = None
        self._chain: Turn | None = None  # the first call of a chain of repeats that goes on

    def called(self, call: Call) -> Finding | None:
        agent, calls = self.agent, self.agent.traffic.recent
        (_, since, _, tokens, usd), now = calls[0], calls[-1][1]
        is_rapid = now - since < _MINUTE_MS and len(calls) == self._size
        # A chain that was once rapid is followed at any pace, because the breaker may be slowing it down.
        is_chain = bool(is_rapid or self._chain) and self._is_chain_of_repeats()
        first_of_these = Turn(since, agent.calls - self._size + 1, tokens, usd, {})
        self._chain = (self._chain or first_of_these) if is_chain else None
        if not (is_rapid or is_chain):
            # A busy server's pace comes and goes, so the incident lasts until it is below half the limit.
            if self._rapid_at is not None and now - self._rapid_at > _MINUTE_MS and now - since > 2 * _MINUTE_MS:
                self._rapid_at = None
                agent.watching.discard(self)
                agent.incidents.close("rapid_api")
            return None
        self._rapid_at = now
        agent.watching.add(self)
        if call.conversation.history.incident or any(
            loop.alert["data"]["type"] != "rapid_api" for loop in agent.incidents.ongoing()
        ):
            return None  # that loop has its own incident
        last = agent.moment()
        first = self._chain or Turn(since, last.calls, last.tokens, last.usd, {})  # fast work is no waste
        pace = f"{self._size} model calls in {(now - since) / 1000:.1f} s"
        summary = f"{pace}, and they bring nothing new" if is_chain else pace
        return Finding(
            "rapid_api", CRITICAL if is_chain else WARNING, max(self._size, last.calls - first.calls + 1), summary,
            first, last, evidence=[pace], likely=is_chain, repetition="rapid_api",
        )  # fmt: skip

    def _is_chain_of_repeats(self) -> bool:
        calls = self.agent.traffic.recent
        turns = {turn for _, _, turn, _, _ in calls}
        if None in turns or len(turns) > max(1, _FEW_NEW * self._size):  # None: a call whose content is unknown
            return False
        # A loop sends each request as the last one ends. A server's visitors come when they like.
        return all(-1 <= later[0] - earlier[1] < AT_ONCE_MS for earlier, later in pairwise(calls))
