"""Holds an agent's tree still, until a person resumes it, the cool-down ends, or it is asked to exit."""

from dataclasses import dataclass, replace

from analyzer.report.words import duration
from collector.breaker.context import Cause, Context, Effects, doubled, is_newcomer, record, refusal
from collector.breaker.rungs import Rung, Trip
from collector.host.agent_table import LiveAgent
from collector.messages import Answer, Hold, KeepPause, Release

_MOST_PAUSED = 16  # beyond these, an agent that has done no work yet is not worth its memory


@dataclass(slots=True)
class _Paused:
    cause: Cause
    target: list[int]
    since: int
    until: float | None
    is_kept: bool


class Pause(Rung):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._paused: dict[LiveAgent, _Paused] = {}

    def take(self, trip: Trip) -> Effects[Answer]:
        if is_newcomer(trip.alert) and len(self._paused) >= _MOST_PAUSED and trip.actions[-1] != "pause":
            return Answer(failed=f"{len(self._paused)} agents are paused already")
        # Waiting helps only under an hourly budget.
        heals = trip.alert["type"] != "budget" or trip.alert.get("limit") == "usd_per_hour"
        seconds = doubled(trip.config.cooldown_seconds, trip.times) if heals else None
        return (yield from self.pause(trip.agent, trip.cause, seconds, keeps=trip.alert["type"] == "budget"))

    def pause(self, agent: LiveAgent, cause: Cause, seconds: float | None, *, keeps: bool) -> Effects[Answer]:
        """Pauses the agent for `seconds`, or with None until it is resumed by hand.

        A pause that is under way is never made shorter. With `keeps`, a pause by the service outlasts the collector.
        """
        until = seconds and self._context.now() + 1000 * seconds
        earlier = self._paused.get(agent)
        if earlier and (not earlier.until or (until and until <= earlier.until)):
            return Answer(target=earlier.target)
        span = f"for {duration(1000 * seconds)}" if seconds else "until it is resumed"
        line = cause.line(
            f"paused {agent.name} {span}", f"To resume, in another terminal: `collector resume {agent.pid}`."
        )
        answer = yield Hold(agent.pid, agent.process.birth, "pause", line=line)
        if not refusal(answer):
            is_kept = self._context.settings.is_service and (keeps or bool(earlier and earlier.is_kept))
            since = earlier.since if earlier else self._context.now()
            self._paused[agent] = _Paused(cause, answer.target, since, until, is_kept)
            if is_kept:
                yield KeepPause(agent.pid, until)
            yield record(agent, "pause", cause, f"paused {span}", answer.target)
        return answer

    def state(self, agent: LiveAgent) -> str:
        if not (paused := self._paused.get(agent)):
            return ""
        left = f", {max(0, paused.until - self._context.now()) / 1000:.0f} s left" if paused.until else ""
        return f"paused{left}"

    def halted_by(self, pid: int) -> LiveAgent | None:
        return next((agent for agent, paused in self._paused.items() if pid in paused.target), None)

    def lift(self, agent: LiveAgent, cause: Cause) -> Effects[bool]:
        if paused := self._paused.get(agent):
            yield from self.on_end(agent)
            cause = replace(cause, incident=paused.cause.incident)
            yield record(agent, "resume", cause, "resumed", paused.target, paused_ms=self._context.now() - paused.since)
        return bool(paused)

    def on_end(self, agent: LiveAgent) -> Effects[None]:
        if self._paused.pop(agent, None):
            yield Release(agent.pid, "pause")

    def tick(self, now: int) -> Effects[None]:
        for agent in [agent for agent, paused in self._paused.items() if paused.until and now >= paused.until]:
            yield from self.lift(agent, Cause("the cool-down is over"))

    def close(self) -> Effects[None]:
        for agent in [agent for agent, paused in self._paused.items() if not paused.is_kept]:
            yield from self.lift(agent, Cause("the trace ended"))


RUNG = Pause
