"""Holds an agent to a number of calls a minute, with a token bucket.

An SDK sends its next request 2 ms after a reply, which is too soon to step in. So the agent is held when a request has
left and the bucket has no token for another: the reply waits in its socket. A call that slips out is a debt.
"""

from dataclasses import dataclass

from collector.breaker.surroundings import Answer, Cause, Surroundings, Suspect, record, refusal

_BURST_SECONDS = 10
_LOG_EVERY_MS = 600_000


@dataclass(slots=True)
class Bucket:
    per_minute: float
    time: int
    tokens: float = float("inf")

    def take(self, now: int) -> float:
        """Spends a token. Returns the seconds until there is another."""
        rate = self.per_minute / 60
        self.tokens = min(max(1.0, rate * _BURST_SECONDS), self.tokens + max(0, now - self.time) / 1000 * rate) - 1
        self.time = max(self.time, now)
        return max(0.0, (1 - self.tokens) / rate)


class Rates:
    def __init__(self, around: Surroundings) -> None:
        self._around = around
        self._buckets: dict[str, Bucket] = {}
        self._throttled: dict[str, Cause] = {}  # by the ladder, for as long as that loop lasts
        self._callers: set[str] = set()
        self._logged: dict[str, int] = {}
        self._held_until: dict[str, float] = {}

    def state(self, agent: str) -> str:
        return "throttled" if agent in self._throttled or self._held_until.get(agent, 0) > self._around.now() else ""

    def throttle(self, suspect: Suspect, cause: Cause) -> Answer:
        rate = self._around.settings.breaker.throttled_calls_per_minute
        result = f"held to {rate:g} calls a minute while it loops"
        line = f"{suspect.name} is {result} ({cause.brief}). To end that: collector resume {suspect.pid}"
        answer = self._hold(suspect, 0, line)
        if not refusal(answer):
            self._throttled[suspect.name] = cause
            self._buckets[suspect.name] = Bucket(rate, self._around.now(), tokens=1)
            record(self._around, suspect, "throttle", cause, result, [suspect.pid])
        return answer

    def lift(self, suspect: Suspect, reason: str) -> bool:
        """Ends the ladder's throttle, and says whether there was one."""
        if cause := self._throttled.pop(suspect.name, None):
            self._buckets.pop(suspect.name, None)
            self._held_until.pop(suspect.name, None)
            self._around.ask_root("release", pid=suspect.pid, kind="throttle")
            ending = Cause(reason, incident=cause.incident)
            record(self._around, suspect, "resume", ending, "no longer throttled", [suspect.pid])
        return bool(cause)

    def incident(self, agent: str) -> str | None:
        """The one for which the ladder throttles this agent."""
        return self._throttled[agent].incident if agent in self._throttled else None

    def on_request(self, suspect: Suspect, time: int) -> None:
        self._callers.add(suspect.name)
        self._spend(suspect, time)

    def on_lap(self, suspect: Suspect, time: int) -> None:
        """An agent whose calls are not seen pays for each lap of its loop."""
        if suspect.name in self._throttled and suspect.name not in self._callers:
            self._spend(suspect, time)

    def on_end(self, agent: str) -> None:
        self._callers.discard(agent)
        for table in (self._buckets, self._throttled, self._logged, self._held_until):
            table.pop(agent, None)

    def _spend(self, suspect: Suspect, time: int) -> None:
        agent, settings = suspect.name, self._around.settings
        is_exempt = settings.is_off or (suspect.is_gateway and not suspect.is_named)
        limit = None if is_exempt else settings.breaker.applied_to(agent).calls_per_minute
        throttled = settings.breaker.throttled_calls_per_minute if agent in self._throttled else None
        if not (rate := min(filter(None, (limit, throttled)), default=0)):
            return
        bucket = self._buckets.setdefault(agent, Bucket(rate, time))
        bucket.per_minute = rate
        until, now = time + 1000 * bucket.take(time), self._around.now()
        if until <= max(now, time):
            return
        answer = self._hold(suspect, (until - now) / 1000)
        if not refusal(answer):
            self._held_until[agent] = until
        if not throttled and now >= self._logged.get(agent, 0):
            self._logged[agent] = now + _LOG_EVERY_MS
            cause = Cause(f"it makes more than {rate:g} calls a minute")
            record(self._around, suspect, "throttle", cause, refusal(answer) or "delayed", answer.get("target", ()))

    def _hold(self, suspect: Suspect, seconds: float, line: str = "") -> Answer:
        return self._around.ask_root(
            "hold", pid=suspect.pid, birth=suspect.birth, kind="throttle", seconds=seconds, line=line
        )
