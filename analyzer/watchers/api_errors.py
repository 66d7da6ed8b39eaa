"""A request that the provider refuses, sent again without backing off."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cachetools import FIFOCache

from analyzer.diagnosis import KNOWN
from analyzer.events import amount
from analyzer.fingerprints import Outcome
from analyzer.fingerprints.text import digest
from analyzer.incidents import Finding
from analyzer.limits import CRITICAL, WARNING
from analyzer.pacing import backs_off, grows_with_jitter
from analyzer.steps import Turn
from analyzer.watchers.base import Call, Watcher
from analyzer.wording import brief

if TYPE_CHECKING:
    from analyzer.agent import Agent

_PATIENT_MS = 20_000  # a pause this long is taken for a Retry-After that was honoured
_LONG_PAUSE_MS = 1200  # the OpenAI and Anthropic SDKs wait a second at most by themselves
_SHORT_MS, _UNEVEN = 1000, 1.5
_MOST_STREAKS = 4096
_KEPT_GAPS = 8
_MOST_VARIANTS = 64
_OBEYED = 0.9  # of a Retry-After, since clocks and jitter differ


@dataclass
class _Streak:
    first: Turn
    last: Turn  # with what its own retries have cost: other conversations may work meanwhile
    ended: int
    count: int = 1
    senders: int = 1  # how many equal requests were open at once
    uncounted: int = 0  # refusals since the last that counted
    told_to_wait: float = 0  # milliseconds, by the latest refusal
    prompt: Outcome | None = None  # what the latest request added
    was_critical: bool = False
    gaps: list[float] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)
    tries: Counter[str] = field(default_factory=Counter)  # of each variant of the request

    def add(self, call: Call) -> None:
        usd = self.last.usd if call.usd is None else call.usd + (self.last.usd or 0)
        self.last = Turn(call.turn.time, self.count, self.last.tokens + call.tokens, usd, {})
        self.count += 1
        if len(self.tries) < _MOST_VARIANTS:
            self.tries[_variant(call)] += 1
        self.gaps.append(max(0, call.start - self.ended))
        del self.gaps[_KEPT_GAPS // 2 : -_KEPT_GAPS // 2]  # the first and the latest show whether they grow
        self.ended = call.turn.time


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
        if call.turn.data.get("cut_off"):
            return None
        self.agent.watching.add(self)
        topic = self._topic(call)
        streak = self._streaks.get(topic)
        if streak is None or _is_from_a_person(call, streak) or _backs_off_anew(call, streak):
            self.agent.incidents.close("api_errors", topic)
            began = Turn(call.turn.time, 0, 0, None, {})
            streak = self._streaks[topic] = _Streak(began, began, call.turn.time, tries=Counter([_variant(call)]))
        elif call.start < streak.ended - 1:
            streak.senders += streak.count == 1
            return None  # it left before the last one failed, so it is no retry
        elif (uncounted := streak.uncounted + 1) < streak.senders:
            streak.uncounted = uncounted
            return None  # each sender has its own back-off, so a retry by all of them counts once
        elif 0 < _OBEYED * streak.told_to_wait <= call.start - streak.ended or _plans_to_wait(call):
            streak.ended = call.turn.time  # it waited as it was told to
        elif refusal["cause"] == "context_length" and call.turn.data.get("trimmed"):
            streak.ended = call.turn.time  # it drops or shortens one message after another until the request fits
        else:
            streak.add(call)
        streak.prompt, streak.uncounted = call.keys.get("prompt"), 0
        streak.told_to_wait = amount(call.turn.data.get("retry_after_ms")) or 0
        said = brief(f"{call.turn.data.get('status') or ''} {call.turn.data.get('error') or ''}")
        streak.evidence.append(f"{brief(call.turn.data.get('model') or 'request')} -> {said}")
        del streak.evidence[:-_KEPT_GAPS]
        return self._grade(call, streak, topic, said)

    def _grade(self, call: Call, streak: _Streak, topic: str, said: str) -> Finding | None:
        refusal = call.keys["refusal"]
        limits, gaps = self.agent.limits, streak.gaps
        severity, hopeless = limits.severity(streak.count), refusal["cause"] == "context_length"
        if severity is None or backs_off(gaps) or (min(gaps[-2:]) >= _PATIENT_MS and not hopeless):
            return None
        # A random pause below a limit that doubles is the usual advice, and a few of those need not grow.
        may_be_jitter = _may_pass(call) and not streak.was_critical and max(gaps) >= max(_SHORT_MS, _UNEVEN * min(gaps))
        is_likely = may_be_jitter or limits.severity(max(streak.tries.values())) != severity
        if is_likely:
            if streak.count < limits.break_after or (may_be_jitter and grows_with_jitter(gaps)):
                return None
            severity = CRITICAL if limits.is_at_ceiling(streak.count, streak.last.usd or 0) else WARNING
        streak.was_critical |= severity == CRITICAL
        summary = f"A request has failed {streak.count} times ({said}) and is sent again without backing off"
        return Finding(
            "api_errors", severity, streak.count, summary, streak.first, streak.last,
            evidence=streak.evidence, cause=refusal["cause"], topic=topic, likely=is_likely,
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


def _is_from_a_person(call: Call, streak: _Streak) -> bool:
    return (
        call.keys.get("prompt") not in (None, streak.prompt) and not call.turn.prompted and call.conversation.calls > 1
    )


def _variant(call: Call) -> str:
    """A client may fall back on one model or provider after another, or drop each parameter that is refused."""
    return f"{call.turn.data.get('host')} {call.turn.data.get('model')} {call.keys['refusal'].get('like')}"


def _may_pass(call: Call) -> bool:
    known = KNOWN.get(call.keys["refusal"]["cause"])
    return not known or known.passing


def _backs_off_anew(call: Call, streak: _Streak) -> bool:
    """During a long outage a client gives up, is asked again, and begins with its shortest pause."""
    gaps = streak.gaps
    if streak.was_critical or not gaps or not _may_pass(call):  # the breaker pauses too
        return False
    longest = max(gaps[-2:])  # an outer back-off may have put its own pause after the inner one's last
    has_waited = longest >= (_LONG_PAUSE_MS if backs_off(gaps) else _PATIENT_MS)
    return has_waited and call.start - streak.ended < longest / 2


def _plans_to_wait(call: Call) -> bool:
    """In a transcript, which has no durations, the wait is the client's own. Its record may be written much later."""
    return "duration_ms" not in call.turn.data and bool(amount(call.turn.data.get("retry_after_ms")))


def _request(call: Call) -> str:
    prompt = call.conversation.prompt
    return f"prompt {prompt['outcome'] if prompt else ''}"
