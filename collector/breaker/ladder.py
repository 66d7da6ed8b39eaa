"""Climbs the ladder: one climb for each critical incident, and one rung higher each time the last has not helped.

A rung has not helped when the loop comes round again after its grace. A pause has no grace: once resumed the agent is
half open, and its next iteration trips. A rung that cannot work here gives way to the next at once.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from cachetools import LRUCache

from collector.breaker.allowances import Allowances
from collector.breaker.context import GONE, LIMITS, Cause, Context, Effects, is_newcomer, record, refusal
from collector.breaker.restarts import Restarts
from collector.breaker.rungs import Rungs, Trip
from collector.breaker.rungs.cut import Cut
from collector.breaker.rungs.nudge import Nudge
from collector.breaker.rungs.pause import Pause
from collector.breaker.rungs.signals import Signals
from collector.breaker.rungs.throttle import Throttle
from collector.breaker.shared_process import SharedProcesses
from collector.config.breaker import HALTING, SIGNALS, BreakerConfig, RungName
from collector.host.agent_table import LiveAgent
from collector.messages import Answer

_MOST_CLIMBS = 4096
_UNCOUNTED = ("resource", "hang", "policy")  # they go on without iterations
# The iteration that is under way, and one in which the model can show that it has understood.
_ITERATIONS_OF_GRACE = 2


@dataclass(slots=True)
class _Climb:
    agent: str
    alert: dict[str, Any]
    seen: int = 0  # the time of the latest iteration
    iterations: int = 0  # at that time
    rung: int | None = None
    since: int = 0
    iterations_then: int = 0
    taken: Counter[str] = field(default_factory=Counter)
    preface: str = ""
    said: set[tuple[str, str]] = field(default_factory=set)


class Ladder:
    def __init__(self, context: Context, rungs: Rungs, shared: SharedProcesses, allowances: Allowances) -> None:
        self._allowances = allowances
        self._context = context
        self._rungs = rungs
        self._shared = shared
        self._restarts = Restarts(context, rungs[Pause])
        self._climbs: LRUCache[str, _Climb] = LRUCache(_MOST_CLIMBS)

    def on_warning(self, agent: LiveAgent, alert: dict[str, Any]) -> Effects[None]:
        """A nudge comes now, while it can still help. If it is the lowest rung, its grace runs from here."""
        config = self._context.settings.breaker.applied_to(agent.names, alert["type"])
        is_loop = alert["type"] not in (*LIMITS, "hang", "cache_miss") and not self._allowances.covers(agent, alert)
        if self._context.settings.only_alerts or not is_loop or "nudge" not in config.ladder:
            return
        answer = yield from self._rungs[Nudge].take(Trip(agent, alert, _cause(alert), config, ["nudge"], 0))
        if not answer.failed and config.ladder[0] == "nudge" and len(config.ladder) > 1:
            climb = _Climb(agent.name, alert, rung=0, since=self._context.now(), iterations_then=alert["iterations"])
            self._climbs.setdefault(alert["incident"], climb)

    def on_loop(self, agent: LiveAgent, alert: dict[str, Any], iterations: int, time: int) -> Effects[None]:
        """A critical incident has begun, or was last seen to go on at `time`."""
        climb = self._climbs.setdefault(alert["incident"], _Climb(agent.name, alert))
        if time <= climb.seen or self._context.settings.only_alerts or self._allowances.covers(agent, alert):
            return
        is_new_iteration = iterations > climb.iterations
        climb.alert, climb.seen, climb.iterations = alert, time, iterations
        config = self._context.settings.breaker.applied_to(agent.names, alert["type"])
        config = replace(config, ladder=_ladder_for(alert, config.ladder))
        is_of_conversation = alert["type"] != "budget" or alert.get("scope") == "conversation"
        if is_of_conversation and self._rungs[Cut].is_cut_off(agent, alert.get("conversation", "")):
            return  # the breaker itself makes its retries fail
        if not config.ladder or (yield from self._rungs[Signals].on_iteration(agent, alert["incident"], time)):
            return
        is_paused = self._rungs[Pause].state(agent)
        if alert["type"] == "hang" and is_paused:
            return  # the breaker itself keeps it silent
        top = len(config.ladder) - 1
        if climb.agent != agent.name:
            # A restarted agent carries on from the rung that the old process had reached, and in that rung's grace.
            climb.agent = agent.name
            climb.preface = f"{agent.supervisor or 'a supervisor'} restarted it into the same loop. "
            climb.said.clear()
            rung = min(climb.rung or 0, top)
            is_gentle = climb.rung is not None and config.ladder[rung] not in HALTING
            is_over = is_gentle and (config.ladder[rung] == "cut" or _has_not_helped(climb, config, rung))
            yield from self._take(climb, agent, config, min(rung + is_over, top))
        elif climb.rung is None:
            yield from self._take(climb, agent, config, 0)
        elif is_paused:
            climb.iterations_then = iterations
        elif _has_not_helped(climb, config, min(climb.rung, top)):
            yield from self._take(climb, agent, config, min(climb.rung + 1, top))
        if is_new_iteration:
            yield from self._rungs[Throttle].on_iteration(agent, time)

    def on_success(self, agent: LiveAgent) -> None:
        self._restarts.on_success(agent)

    def tick(self, now: int) -> Effects[None]:
        for trip in self._restarts.due(now):
            if result := refusal((yield from self._signal(trip))):
                yield record(trip.agent, trip.actions[0], trip.cause, result)

    def is_halted_from_above(self, agent: LiveAgent) -> bool:
        return any(rung.halted_by(agent.pid) not in (None, agent) for rung in self._rungs)

    def _take(self, climb: _Climb, agent: LiveAgent, config: BreakerConfig, first: int) -> Effects[None]:
        alert = climb.alert
        cause = _cause(alert, climb.preface)
        if climb.rung is not None and first > climb.rung:
            yield from self._rungs[Nudge].withdraw(agent, alert["incident"])
        for rung, action in enumerate(config.ladder[first:], first):
            cause = replace(cause, way_out=self._way_out(agent, alert, action))
            answer = yield from self._act(Trip(agent, alert, cause, config, config.ladder[rung:], climb.taken[action]))
            result = refusal(answer)
            if result and (said := (action, result)) not in climb.said:
                climb.said.add(said)
                yield record(agent, action, cause, result, answer.target)
            if answer.spared or result == GONE:
                return
            if rung != climb.rung or action in ("cut", *HALTING):
                climb.rung, climb.since, climb.iterations_then = rung, self._context.now(), climb.iterations
            if not answer.failed:
                climb.taken[action] += 1
                return

    def _way_out(self, agent: LiveAgent, alert: dict[str, Any], action: str) -> str:
        if alert["type"] in LIMITS or action in ("notify", "nudge"):
            return ""
        if action not in SIGNALS:
            return f"If it is no loop: `collector allow {agent.pid}`."
        if "repetition" not in alert:
            return f"If it was no loop, add {alert['type']} to `detection.ignore`."
        # The collector of `trace -- CMD` ends with the command, and then only root can allow a loop.
        sudo = "sudo " if self._context.settings.launched else ""
        return f"If it was no loop: `{sudo}collector allow --always {alert['repetition']}`."

    def _act(self, trip: Trip) -> Effects[Answer]:
        rung = self._rungs.named(trip.actions[0])
        if rung.hits_process and (why := (yield from self._shared.reason_to_spare(trip.agent, trip.alert))):
            reason = f"in place of {trip.actions[0]}, because {why}. {trip.cause.reason}"
            cause = replace(trip.cause, reason=reason, way_out=self._way_out(trip.agent, trip.alert, "cut"))
            answer = yield from self._rungs[Cut].take(replace(trip, cause=cause))
            return Answer(spared=f"{why}, and {answer.failed}") if answer.failed else answer
        if trip.actions[0] not in SIGNALS:
            return (yield from rung.take(trip))
        if trip.alert.get("scope") != "command" and (paused := (yield from self._restarts.before_signal(trip))):
            return paused
        return (yield from self._signal(trip))

    def _signal(self, trip: Trip) -> Effects[Answer]:
        answer = yield from self._rungs[Signals].take(trip)
        if not refusal(answer):
            yield from self._rungs[Pause].on_end(trip.agent)  # root has let it go, to handle the signal
        return answer


def _ladder_for(alert: dict[str, Any], ladder: tuple[RungName, ...]) -> tuple[RungName, ...]:
    """A budget passes over the rungs under which spending would go on."""
    halting = tuple(rung for rung in ladder if rung in HALTING)
    if alert.get("scope") == "conversation":
        return ("cut",)
    if alert.get("scope") == "command":
        return halting or ("kill",)
    if alert["type"] == "budget" and not halting:  # the next conversation would escape a cut
        return tuple("pause" if rung == "cut" else rung for rung in ladder)
    return halting if is_newcomer(alert) else ladder  # or one after another would get a grace


def _cause(alert: dict[str, Any], preface: str = "") -> Cause:
    return Cause(f"{preface}{alert['type']}: {alert['summary']}", alert["evidence"], alert["incident"])


def _has_not_helped(climb: _Climb, config: BreakerConfig, rung: int) -> bool:
    action = config.ladder[rung]
    if rung == len(config.ladder) - 1 and action not in ("cut", *HALTING):
        return False  # this rung's effect lasts, and it is the highest
    further = climb.iterations - climb.iterations_then
    is_uncounted = climb.alert["type"] in _UNCOUNTED or climb.alert.get("limit") == "seconds"
    if action == "pause":
        return is_uncounted or further > 0
    if climb.alert["type"] == "budget" and not is_uncounted:  # seconds of grace could hold any number of calls
        return further >= _ITERATIONS_OF_GRACE
    has_had_time = climb.seen - climb.since >= 1000 * getattr(config.grace_seconds, action, 0)
    return bool(has_had_time and (is_uncounted or further >= _ITERATIONS_OF_GRACE))
