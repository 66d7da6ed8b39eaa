"""The `block` rung for an agent with a hook before each tool: the looping call is refused there, whatever the tool.

The hook sends a hash of each call. The looping one is that which this conversation's hook has sent most often since the
loop began. After the cool-down it may run, and if the loop then goes on it is refused for twice as long.
"""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field, replace

from analyzer.report.words import duration
from collector.breaker.context import Cause, Context, Effects, HookCall, doubled, record
from collector.breaker.rungs import Trip
from collector.breaker.rungs.nudge import wording
from collector.host.agent_table import LiveAgent

_REMEMBERED_CALLS = 512
_HALF_OPEN_MS = 600_000


@dataclass(slots=True)
class _RefusedCall:
    trip: Trip
    times: int = 0
    until: float = 0
    has_passed: bool = False  # since the cool-down ended


@dataclass(slots=True)
class _Tools:
    """One agent's recent and refused tool calls."""

    recent: deque[HookCall] = field(default_factory=lambda: deque(maxlen=_REMEMBERED_CALLS))
    refused: dict[tuple[object, str], _RefusedCall] = field(default_factory=dict)  # by session and call


class ToolBlocks:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._agents: defaultdict[LiveAgent, _Tools] = defaultdict(_Tools)

    def block(self, trip: Trip) -> Effects[bool | None]:
        """True if a call is blocked now, False if it was already, and None if the hooks have seen none repeat."""
        tools, alert = self._agents[trip.agent], trip.alert
        seen = Counter(
            (hook.sessions, hook.call)
            for hook in tools.recent
            if hook.time >= alert["first_timestamp"] and hook.may_be_of(trip.agent, alert.get("conversation", ""))
        )
        if not alert.get("actions") or max(seen.values(), default=0) < max(2, min(alert["iterations"], 40) // 2):
            return None
        if (key := seen.most_common(1)[0][0]) in tools.refused:
            return False
        tools.refused[key] = _RefusedCall(trip)
        yield from self._refuse(tools.refused[key])
        return True

    def on_hook(self, agent: LiveAgent, hook: HookCall) -> Effects[str]:
        """Why the call may not run; empty if it may."""
        tools = self._agents[agent]
        tools.recent.append(hook)
        if not (refused := tools.refused.get(key := (hook.sessions, hook.call))):
            return ""
        if hook.time >= refused.until:
            going_on = {loop.alert["data"]["incident"] for loop in self._context.ongoing(agent.name)}
            if not refused.has_passed:
                refused.has_passed = True
                return ""
            if refused.trip.cause.incident not in going_on or hook.time > refused.until + _HALF_OPEN_MS:
                del tools.refused[key]
                return ""
            yield from self._refuse(refused)
        return wording(refused.trip.alert, lead="This call was not run, and is blocked for now. ")

    def is_blocking(self, agent: LiveAgent) -> bool:
        return any(refused.until > self._context.now() for refused in self._agents[agent].refused.values())

    def lift(self, agent: LiveAgent, cause: Cause) -> Effects[bool]:
        lifted, self._agents[agent].refused = self._agents[agent].refused, {}
        for refused in lifted.values():
            about = replace(cause, incident=refused.trip.cause.incident)
            yield record(agent, "resume", about, f"{_call_of(refused.trip)} is no longer blocked", [agent.pid])
        return bool(lifted)

    def on_end(self, agent: LiveAgent) -> None:
        self._agents.pop(agent, None)

    def _refuse(self, refused: _RefusedCall) -> Effects[None]:
        trip = refused.trip
        milliseconds = 1000 * doubled(trip.config.cooldown_seconds, refused.times)
        refused.times, refused.until, refused.has_passed = refused.times + 1, self._context.now() + milliseconds, False
        result = f"{_call_of(trip)} is refused at its hook for {duration(milliseconds)}"
        yield record(trip.agent, "block", trip.cause, result, [trip.agent.pid])


def _call_of(trip: Trip) -> str:
    return f"`{trip.alert.get('command', 'the call')}`"
