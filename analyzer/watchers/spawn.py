"""Agents that multiply level after level, and an agent that is restarted into the same failure.

Sub-agents are conversations or processes. One wide fan-out is one level, and healthy.
"""

import signal
from collections import deque
from itertools import pairwise
from typing import TYPE_CHECKING

from cachetools import FIFOCache

from analyzer.fingerprints import HANDOFF
from analyzer.incidents import Finding
from analyzer.limits import CRITICAL, WARNING
from analyzer.pacing import TIMER_MS, backs_off
from analyzer.steps import Turn
from analyzer.watchers.base import Call, Predecessor, Watcher

if TYPE_CHECKING:
    from analyzer.agent import Agent

_WINDOW_MS = 600_000
_MOST_MEMBERS = 1024
_MOST_FAILURES = 1000
_STOPPED = (-signal.SIGINT, -signal.SIGTERM, -signal.SIGKILL)


class Spawn(Watcher):
    def __init__(self, agent: "Agent") -> None:
        super().__init__(agent)
        self._depth = 0
        self._joined = False
        self._family: deque[tuple[int, int]] = deque(maxlen=_MOST_MEMBERS)  # when each was born, and how deep
        self._depths: FIFOCache[str, int] = FIFOCache(_MOST_MEMBERS)  # of conversations
        self._offers: deque[tuple[str, int]] = deque(maxlen=_MOST_MEMBERS)  # tasks handed out, and to what depth
        self._born = Turn(agent.now, 0, 0, None, {})

    def started(self) -> Finding | None:
        parent = self.agent.parent
        # Scripts start scripts in any build. Only a copy of its parent is a sub-agent before it calls a model.
        return self._join() if parent and parent.command and parent.command == self.agent.command else None

    def called(self, call: Call) -> Finding | None:
        conversation, finding = call.conversation, None
        if conversation.calls == 1:
            finding = self._begin(call) if self._joined or not self.agent.parent else self._join()
        for step in conversation.pending:
            if step.kind == HANDOFF and step.turn is call.turn:
                self._offers.append((step.keys["task"], self._depths.get(conversation.name, self._depth) + 1))
        return finding

    def ended(self, ending: Predecessor) -> Finding | None:
        before = self.agent.predecessor
        if not ending.exit_code or ending.exit_code in _STOPPED:
            return None
        if before and (before.exit_code, before.task) == (ending.exit_code, ending.task) and not ending.progressed:
            ending.failures = before.failures[-_MOST_FAILURES:]
        else:
            self.agent.incidents.close("spawn", "restart")
        agent, last = self.agent, ending.failures[-1] if ending.failures else self._born
        paused = last.paused + (agent.born - before.ended if before else 0)
        usd = None if agent.usd is None else agent.usd + (last.usd or 0)
        lives = ending.failures
        lives.append(Turn(agent.now, last.calls + agent.calls, last.tokens + agent.tokens, usd, {}))
        lives[-1].paused = paused
        severity = agent.limits.severity(len(lives))
        if severity is None or ending.looped:
            return None
        gaps = [later.paused - earlier.paused for earlier, later in pairwise(lives)]
        # A wrapper that sleeps between runs may be waiting for a quota or a server, which costs nothing.
        is_cheap = (usd or 0) - (lives[0].usd or 0) < agent.limits.config.ceiling.usd
        if backs_off(gaps) or (min(gaps[-2:]) >= TIMER_MS and is_cheap):
            severity = WARNING
        how = f"exit {ending.exit_code}" if ending.exit_code > 0 else f"signal {-ending.exit_code}"
        summary = f"The agent has been started {len(lives)} times by {agent.supervisor} and has always ended with {how}"
        return Finding(
            "spawn", severity, len(lives), summary, lives[0], lives[-1],
            evidence=[f"{agent.name} -> {how}"], situation="restart", topic="restart", repetition=agent.command or "",
        )  # fmt: skip

    def _join(self) -> Finding | None:
        self._joined = True
        watchers = self.agent.parent.watchers if self.agent.parent else []
        for above in watchers:
            if isinstance(above, Spawn):
                self._family, self._depth = above._family, above._depth + 1
                return self._count(self._depth)
        return None

    def _begin(self, call: Call) -> Finding | None:
        parent, prompt = call.turn.data.get("parent_conversation"), call.conversation.prompt
        offer = next((offer for offer in self._offers if prompt and offer[0] == prompt["sketch"]), None)
        if offer:
            self._offers.remove(offer)
        if isinstance(parent, str) and parent:
            depth = max(self._depths.get(parent, self._depth) + 1, offer[1] if offer else 0)
        elif offer:
            depth = offer[1]
        else:
            return None
        self._depths[call.conversation.name] = depth
        return self._count(depth)

    def _count(self, depth: int) -> Finding | None:
        agent, family, limits = self.agent, self._family, self.agent.limits
        family.append((agent.now, depth))
        while agent.now - family[0][0] > _WINDOW_MS:
            family.popleft()
        if depth < 2:
            return None
        levels = [sum(level == deep for _, level in family) for deep in range(1, min(depth, 20) + 1)]
        multiplies = len(family) >= limits.config.spawn_agents / 4 and levels[-1] > levels[-2] > 0
        severity = limits.severity(depth) or (WARNING if multiplies else None)
        if depth >= 3 and len(family) >= limits.config.spawn_agents and levels[-1] > 1:
            severity = CRITICAL
        if severity is None:
            return None
        summary = f"Sub-agents start sub-agents: {len(family)} of them, {depth} levels deep"
        evidence = [f"level {deep}: {count}" for deep, count in enumerate(levels, 1)]
        first = Turn(family[0][0], 0, 0, None, {}) if agent.born >= family[0][0] else self._since(family[0][0])
        return Finding(
            "spawn", severity, len(family), summary, first, agent.moment(), evidence=evidence, repetition="spawn"
        )

    def _since(self, time: int) -> Turn:
        """The turn from which waste is counted: the agent's totals, less what its sub-agents have spent."""
        agent = self.agent
        spent = [talk for name, talk in agent.traffic.conversations.by_name.items() if name in self._depths]
        calls, tokens = sum(talk.calls for talk in spent), sum(talk.tokens for talk in spent)
        usd = None if agent.usd is None else agent.usd - sum(talk.usd for talk in spent)
        return Turn(time, agent.calls - calls, agent.tokens - tokens, usd, {})
