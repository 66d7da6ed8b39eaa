"""A request that the provider refuses, sent again without backing off."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cachetools import FIFOCache

from analyzer.events import amount
from analyzer.fingerprints.text import digest
from analyzer.incidents import Finding
from analyzer.pacing import backs_off
from analyzer.steps import Turn
from analyzer.watchers.base import Call, Watcher
from analyzer.wording import brief

if TYPE_CHECKING:
    from analyzer.agent import Agent

_PATIENT_MS = 20_000  # a pause this long is taken for a Retry-After that was honoured
_MOST_STREAKS = 4096
_KEPT_GAPS = 8
_OBEYED = 0.9  # of a Retry-After, since clocks and jitter differ


@dataclass
class _Streak:
    first: Turn
    last: Turn  # with what its own retries have cost: other conversations may work meanwhile
    ended: int
    count: int = 1
    told_to_wait: float = 0  # milliseconds, by the latest refusal
    gaps: list[float] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)


class ApiErrors(Watcher):
    def __init__(self, agent: "Agent") -> None:
        super().__init__(agent)
        self._streaks: FIFOCache[str, _Streak] = FIFOCache(_MOST_STREAKS)

    def called(self, call: Call) -> Finding | None:
        refusal = call.keys.get("refusal")
        if refusal is None:
            if self._streaks:
                self._recover(call)
            return None
        if (loop := call.conversation.history.incident) and loop.critical:
            return None  # the breaker may be cutting that loop's requests off
        self.agent.watching.add(self)
        topic = self._topic(call)
        streak = self._streaks.get(topic)
        if streak is None:
            began = Turn(call.turn.time, 0, 0, None, {})
            streak = self._streaks[topic] = _Streak(began, began, call.turn.time)
        elif call.start < streak.ended - 1:
            return None  # it left before the last one failed, so it is no retry
        elif 0 < _OBEYED * streak.told_to_wait <= call.start - streak.ended or _plans_to_wait(call):
            streak.ended = call.turn.time  # it waited as it was told to
        else:
            tokens, usd = streak.last.tokens + call.tokens, streak.last.usd
            usd = usd if call.usd is None else call.usd + (usd or 0)
            streak.last = Turn(call.turn.time, streak.count, tokens, usd, {})
            streak.count += 1
            streak.gaps.append(max(0, call.start - streak.ended))
            streak.ended = call.turn.time
        streak.told_to_wait = amount(call.turn.data.get("retry_after_ms")) or 0
        said = brief(f"{call.turn.data.get('status') or ''} {call.turn.data.get('error') or ''}")
        streak.evidence.append(f"{brief(call.turn.data.get('model') or 'request')} -> {said}")
        del streak.evidence[:-_KEPT_GAPS], streak.gaps[_KEPT_GAPS // 2 : -_KEPT_GAPS // 2]
        severity = self.agent.limits.severity(streak.count)
        hopeless = refusal["cause"] == "context_length"
        if severity is None or backs_off(streak.gaps) or (min(streak.gaps[-2:]) >= _PATIENT_MS and not hopeless):
            return None
        summary = f"A request has failed {streak.count} times ({said}) and is sent again without backing off"
        return Finding(
            "api_errors", severity, streak.count, summary, streak.first, streak.last,
            evidence=streak.evidence, cause=refusal["cause"], topic=topic,
            repetition=digest("api_errors", refusal["cause"]),
        )  # fmt: skip

    def _topic(self, call: Call) -> str:
        """A conversation that never got an answer may have a new name at each try: its request is what stays."""
        conversation = call.conversation
        if conversation.name in self._streaks or (conversation.calls > 1 and _request(call) not in self._streaks):
            return conversation.name
        return _request(call)

    def _recover(self, call: Call) -> None:
        for topic in (call.conversation.name, _request(call)):
            if self._streaks.pop(topic, None):
                self.agent.incidents.close("api_errors", topic)
        if not self._streaks:
            self.agent.watching.discard(self)


def _plans_to_wait(call: Call) -> bool:
    """In a transcript, which has no durations, the wait is the client's own. Its record may be written much later."""
    return "duration_ms" not in call.turn.data and bool(amount(call.turn.data.get("retry_after_ms")))


def _request(call: Call) -> str:
    prompt = call.conversation.prompt
    return f"prompt {prompt['outcome'] if prompt else ''}"
