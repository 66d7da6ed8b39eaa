"""A request or a command that stays open while the agent could run, and shows no sign of life."""

import math
from typing import TYPE_CHECKING, Any

from analyzer.fingerprints.text import as_text
from analyzer.incidents import Finding
from analyzer.limits import CRITICAL, WARNING, Limits
from analyzer.steps import Turn
from analyzer.watchers.base import Watcher
from analyzer.wording import brief, command_text

if TYPE_CHECKING:
    from analyzer.agent import Agent

_MOST_REQUESTS = 256
_STARTUP_MS = 60_000  # in which a known agent starts its MCP and language servers
_BUSY = 0.02  # of one core


class Hanging(Watcher):
    def __init__(self, agent: "Agent") -> None:
        super().__init__(agent)
        self._sample: tuple[int, float] | None = None
        self._quiet_since: int | None = None
        self._stopped_since: int | None = None
        self._stopped_ms: dict[int, int] = {}  # one entry: how long it has been stopped since this last sign of life

    def asked(self, data: dict[str, Any]) -> None:
        agent = self.agent
        if len(agent.traffic.requests) < _MOST_REQUESTS:
            agent.traffic.requests[as_text(data.get("conversation"))] = agent.now
        agent.host.timed[agent.name] = None

    def sampled(self, data: dict[str, Any]) -> None:
        cpu, now, last_life = data.get("cpu_seconds"), self.agent.now, self.agent.last_life
        if self._stopped_since is not None:
            stopped_ms = now - max(self._stopped_since, last_life)
            self._stopped_ms = {last_life: self._stopped_ms.get(last_life, 0) + stopped_ms}
        self._stopped_since = now if data.get("stopped") else None
        if type(cpu) is float or type(cpu) is int:
            if self._sample and cpu - self._sample[1] > _BUSY * (now - self._sample[0]) / 1000:
                self.agent.last_life = now
            self._sample = now, cpu

    def waited(self) -> Finding | None:
        agent = self.agent
        if self._quiet_since not in (None, agent.last_life):
            agent.incidents.close("hang")
        self._quiet_since = agent.last_life
        if self._stopped_since is not None:
            return None
        if agent.traffic.requests:
            return self._finding("A model request", agent.limits, "open_request")
        since = self._waiting_since()
        for command in reversed(agent.execs.should_be_active()):
            if command.start >= since:
                text = brief(command_text(command.keys, command.data))
                return self._finding(f"`{text}`", agent.limits_of(command.keys), "hang")
        return None

    def _waiting_since(self) -> float:
        """The agent has gone on since it started any earlier command, so that one is a server or a background job."""
        agent = self.agent
        if agent.blind or not agent.has_called:
            return max(agent.execs.last_start, agent.born + _STARTUP_MS if agent.profile else 0)
        asking = agent.traffic.awaiting if agent.uses_tools else filter(None, [agent.traffic.latest])
        return min((conversation.last_start for conversation in asking), default=math.inf)

    def _finding(self, what: str, limits: Limits, situation: str) -> Finding | None:
        agent, hang = self.agent, limits.hang
        seconds = (agent.now - agent.last_life - self._stopped_ms.get(agent.last_life, 0)) / 1000
        critical = hang.critical_seconds is not None and seconds >= hang.critical_seconds
        if limits.ignores("hang") or not (critical or seconds >= hang.warn_seconds):
            return None
        summary = f"{what} has been open for {seconds:,.0f} s with no sign of life"
        first = Turn(agent.last_life, agent.calls, agent.tokens, agent.usd, {})
        severity = CRITICAL if critical and not limits.warn_only else WARNING
        return Finding("hang", severity, 1, summary, first, agent.moment(), evidence=[summary], situation=situation)
