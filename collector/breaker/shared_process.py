"""Whether an agent's process also serves other people's conversations, which stopping it would end."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

from cachetools import FIFOCache

from analyzer.events import Event
from analyzer.fingerprints import PROBE, WAIT
from analyzer.limits import limits_for
from analyzer.prompts import HAND_OVER_MS
from collector.breaker.context import Context, Effects
from collector.breaker.rungs.cut import Cut
from collector.host.agent_table import LiveAgent
from collector.messages import ListPorts

_ACTIVE_MS = 120_000
_BUSY_MS = 900_000  # for one whose last reply started a tool: builds are slow
_MOST_CONVERSATIONS = 256
_LAPS_OF_A_PARTNER = 3


@dataclass(slots=True)
class _Activity:
    """What one conversation has done lately."""

    parent: str
    last_call: int = 0
    calls: int = 0
    prompts: int = 0
    actions: frozenset[str] = frozenset()  # the fingerprints of the tool calls in its last reply
    turns: deque[str | None] = field(default_factory=lambda: deque(maxlen=8))  # those of its last distinct calls
    laps: int = 0  # how often another conversation has gone on right after it, since its last new call


_Conversations = FIFOCache[str, _Activity]


class SharedProcesses:
    def __init__(self, context: Context, cut: Cut) -> None:
        self._cut = cut
        self._context = context
        self._agents: defaultdict[LiveAgent, _Conversations] = defaultdict(lambda: FIFOCache(_MOST_CONVERSATIONS))
        self._last_reply: dict[LiveAgent, tuple[str, str | None]] = {}  # its conversation, and its text's fingerprint

    def on_call(self, agent: LiveAgent, event: Event) -> None:
        data, known = event["data"], self._agents[agent]
        if data.get("side_call"):
            return
        name = data.get("conversation", "")
        known[name] = activity = known.get(name) or _Activity(data.get("parent_conversation", ""))
        activity.last_call = event["timestamp"]
        activity.calls += 1
        activity.prompts += bool(data.get("prompt"))
        keys = data.get("keys", {})
        activity.actions = frozenset(call.get("command", call["action"]) for call in keys.get("calls", ()))
        speaker, said = self._last_reply.get(agent, (name, None))
        if "prompt" in keys and keys["prompt"]["outcome"] == said and _founder(known, speaker) != name:
            activity.parent = activity.parent or speaker  # in a team, one's reply is the next one's prompt
        self._last_reply[agent] = name, keys["reply"]["action"] if "reply" in keys else None
        if speaker != name and (before := known.get(speaker)):
            before.laps += -1 <= event["timestamp"] - (data.get("duration_ms") or 0) - before.last_call < HAND_OVER_MS
        is_waiting = any(call["kind"] in (WAIT, PROBE) or "sleeps" in call for call in keys.get("calls", ()))
        if is_waiting or keys.get("turn") not in activity.turns:
            activity.turns.append(keys.get("turn"))
            activity.laps = 0

    def on_end(self, agent: LiveAgent) -> None:
        self._agents.pop(agent, None)
        self._last_reply.pop(agent, None)

    def reason_to_spare(self, agent: LiveAgent, alert: dict[str, Any]) -> Effects[str]:
        """Why only the conversation may be ended for this alert; empty if the whole process may."""
        if alert["type"] == "budget" and (not agent.is_unnamed_gateway or self._is_set_for_gateway(agent, alert)):
            return ""
        if agent.is_unnamed_gateway:
            return "it is a gateway"
        if self._context.settings.breaker.stop_shared or not (alert.get("conversation") or "actions" in alert):
            return ""
        if alert.get("conversation") and self._has_other_work(agent, alert):
            return "another conversation in it is at work"
        # Without its traffic a server cannot be cut, and is stopped unless somebody else is seen to use it.
        if agent.has_called and (agent.is_server or (yield ListPorts(agent.pid)).ports):
            return "it is a server"
        return ""

    def _has_other_work(self, agent: LiveAgent, alert: dict[str, Any]) -> bool:
        """Whether the process serves another active conversation beside the looping one.

        The loop's own team, parents and sub-agents do not count, nor do side calls and conversations that are cut off.
        """
        known, now = self._agents[agent], self._context.now()
        at_work = {call.conversation for call in agent.calls.values() if not call.connection.is_closed}
        for name, it in known.items():
            if it.actions and it.calls == 1 and it.actions <= set(alert.get("actions", ())):
                is_active = False  # an iteration of a loop that opens a conversation for each
            elif it.laps >= _LAPS_OF_A_PARTNER:
                is_active = False  # it takes turns with the loop, and goes round with it
            elif it.actions:
                is_active = now - it.last_call < _BUSY_MS
            elif it.prompts > 1:  # somebody is talking in it
                is_active = now - it.last_call < _ACTIVE_MS
            else:
                is_active = it.calls > 1 and it.last_call > alert["first_timestamp"]
            at_work |= {name} if is_active else set()
        family = _founder(known, alert["conversation"])
        return any(_founder(known, name) != family and not self._cut.is_cut_off(agent, name) for name in at_work)

    def _is_set_for_gateway(self, agent: LiveAgent, alert: dict[str, Any]) -> bool:
        """Whether the alert's budget is a shared one, or an override for this gateway.

        The default budget for each agent does not apply to a gateway.
        """
        detection = self._context.settings.detection
        return (
            alert.get("scope", "agent") != "agent"
            or limits_for(detection, agent.name, aliases=agent.aliases).budget != detection.budget
        )


def _founder(known: _Conversations, name: str) -> str:
    """The conversation that started this one's chain of sub-agents, or its team."""
    for _ in known:
        if name not in known or not known[name].parent:
            break
        name = known[name].parent
    return name
