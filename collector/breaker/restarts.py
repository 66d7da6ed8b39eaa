"""Deals with a wrapper that starts a stopped agent again: `while true; do agent; done`.

The wrapper is the nearest process above both the new agent and the one that was stopped before it. If it restarts the
agent into the same loop, it is at first held for a few seconds. Then it takes the ladder's halting rungs itself, and at
last a kill. Root spares it if it is protected, as init systems and interactive shells are, or if it also runs other
agents. Nor is a wrapper at fault for a shared limit that is spent.

A wrapper that is left alone still waits for its agent. So that agent is paused before its signal, longer at each run.
"""

from dataclasses import dataclass, replace

from cachetools import LRUCache

from analyzer.report.words import duration
from collector.breaker.context import Cause, Context, Effects, doubled, is_of_shared_limit, record, refusal
from collector.breaker.rungs import Trip
from collector.breaker.rungs.pause import Pause
from collector.config.breaker import HALTING
from collector.host.agent_table import LiveAgent
from collector.messages import Answer, Hold, SendSignal

_FIRST_DELAY, _LONGEST_DELAY = 2, 3600  # seconds
_HOLDS = 3  # of a wrapper, before it takes the ladder
_FORGET_AFTER_MS = 3_600_000
_MOST_POSTPONED = 8  # cron does not wait for its last run, so paused agents would pile up
_MOST_LOOPS = 1024


@dataclass(slots=True)
class _Stopped:
    """The latest of the runs of one command, or of the agents under one shared limit, that were stopped in a row."""

    pid: int
    loop: set[str]  # its incident, and what it repeats
    time: int  # of its signal
    since: int  # the time of the first one's
    ancestors: list[int]  # nearest first
    wrapper: int = 0
    restarts: int = 0
    was_spared: bool = False


class Restarts:
    def __init__(self, context: Context, pause: Pause) -> None:
        self._context = context
        self._pause = pause
        self._stopped: LRUCache[object, _Stopped] = LRUCache(_MOST_LOOPS)
        self._postponed: dict[LiveAgent, tuple[int, Trip]] = {}

    def before_signal(self, trip: Trip) -> Effects[Answer | None]:
        """Slows the restarts, before the agent's end brings the next. With an answer, the signal is put off."""
        if not (stopped := self._note(trip)):
            return None
        if is_of_shared_limit(trip.alert):
            cause = _prefaced(trip.cause, f"{stopped.restarts + 1} agents in a row have met this limit")
        else:
            why = f"pid {stopped.wrapper} has restarted the agent into the same loop"
            cause = _prefaced(trip.cause, f"{why}, {stopped.restarts + 1} runs in all")
            yield from self._act_on_wrapper(stopped, replace(trip, cause=cause))
            if not stopped.was_spared:
                return None
        if len(self._postponed) >= _MOST_POSTPONED:
            return None
        answer = yield from self._pause.pause(trip.agent, cause, seconds := _delay(stopped.restarts), keeps=False)
        if refusal(answer):
            return None
        stopped.time += round(1000 * seconds)
        self._postponed[trip.agent] = stopped.time, trip
        return answer

    def on_success(self, agent: LiveAgent) -> None:
        """A run that ends well shows that its wrapper also gets work done."""
        stopped = self._stopped.get(key := _command_of(agent))
        if stopped and stopped.pid != agent.pid and agent.born > stopped.time:
            del self._stopped[key]

    def due(self, now: int) -> list[Trip]:
        """The signals whose wait is over. One is dropped if its agent has ended or has been resumed meanwhile."""
        waiting = [(time, trip) for time, trip in self._postponed.values() if self._pause.state(trip.agent)]
        self._postponed = {trip.agent: (time, trip) for time, trip in waiting if time > now}
        return [trip for time, trip in waiting if time <= now]

    def _note(self, trip: Trip) -> _Stopped | None:
        """Remembers the agent. Returns that record if it was started in place of one that was stopped alike."""
        agent, alert, now = trip.agent, trip.alert, self._context.now()
        is_shared, loop = is_of_shared_limit(alert), {alert["incident"], alert.get("repetition") or alert["incident"]}
        key = (agent.uid, alert["scope"], alert["limit"]) if is_shared else _command_of(agent)
        before = self._stopped.get(key)
        if before and before.pid == agent.pid:
            return None
        ancestors = [above.pid for above in agent.process.ancestors]
        self._stopped[key] = latest = _Stopped(agent.pid, loop, now, now, ancestors)
        if not before or not before.since <= agent.born < before.time + _FORGET_AFTER_MS:
            return None
        latest.wrapper = next((pid for pid in ancestors if pid in before.ancestors), 0)
        if not (is_shared or (latest.wrapper and loop & before.loop)):
            return None
        latest.since, latest.restarts, latest.was_spared = before.since, before.restarts + 1, before.was_spared
        return latest

    def _act_on_wrapper(self, stopped: _Stopped, trip: Trip) -> Effects[None]:
        """If root spares it, the log says so once."""
        agent, cause, wrapper, restarts = trip.agent, trip.cause, stopped.wrapper, stopped.restarts
        rungs = [*(rung for rung in trip.config.ladder if rung in HALTING), "kill"]
        action = "throttle" if restarts <= _HOLDS else rungs[min(restarts - _HOLDS, len(rungs)) - 1]
        if action in ("throttle", "pause"):
            seconds = _delay(restarts) if action == "throttle" else trip.config.cooldown_seconds
            result = f"its wrapper is held for {duration(1000 * seconds)}"
            answer = yield Hold(wrapper, 0, "throttle", seconds, cause.line(result), above=agent.pid)
        else:
            result = "sent to its wrapper"
            answer = yield SendSignal(wrapper, 0, action, cause.line("stopped its wrapper"), above=agent.pid)
        if not (answer.spared and stopped.was_spared):
            yield record(agent, action, cause, refusal(answer) or result, answer.target)
        stopped.was_spared = bool(answer.spared)


def _prefaced(cause: Cause, why: str) -> Cause:
    return replace(cause, reason=f"{why}. {cause.reason}")


def _command_of(agent: LiveAgent) -> tuple[object, ...]:
    return agent.uid, agent.process.program.argv


def _delay(restarts: int) -> float:
    return min(doubled(_FIRST_DELAY, restarts - 1), _LONGEST_DELAY)
