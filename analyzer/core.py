"""The analyzer: routes each event to its agent, and keeps time by the events alone."""

import logging
from collections import deque
from collections.abc import Callable
from typing import Any

from cachetools import FIFOCache

from analyzer.agent import Agent
from analyzer.budgets import UNITS
from analyzer.config import DetectionConfig, Override
from analyzer.conversations import ACTIVE_MS, MOST_CONVERSATIONS
from analyzer.events import LOSSES_WITH_OWNERS, AgentState, Event, exit_code_of, is_well_formed, new_event
from analyzer.fingerprints import VERSION, Keys
from analyzer.fingerprints.fingerprinter import fingerprinter_for
from analyzer.fingerprints.text import as_text
from analyzer.incidents import Ongoing
from analyzer.limits import limits_for
from analyzer.programs import aliases_of
from analyzer.watchers.base import Handoff, Predecessor
from analyzer.wording import brief

MOST_AGENTS = 32_768
_FEW_AGENTS = 1024  # beyond these, agents that have been quiet for long are forgotten
_MOST_PREDECESSORS = 1024
_MOST_TRACEBACKS = 10
_RESTART_MS = 60_000
_log = logging.getLogger(__name__)

Listener = Callable[[Event], None]


def cannot_be_judged(start: dict[str, Any]) -> bool:
    """Whether the trace behind this `status start` kept no text, and fingerprints of another version."""
    return start.get("content") == "none" and start.get("fingerprints") != VERSION


class Host:
    """What is known across agents."""

    def __init__(self, config: DetectionConfig, analyzer: "Analyzer") -> None:
        self.config, self.fingerprinter, self.alerts = config, fingerprinter_for(config), analyzer._alerts
        self.on_incident, self.on_command = analyzer._on_incident, analyzer._on_command
        self._on_notice = analyzer._on_notice
        self.handoffs: deque[Handoff] = deque(maxlen=64)
        self.predecessors: FIFOCache[str, Predecessor] = FIFOCache(_MOST_PREDECESSORS)
        self.timed: dict[str, None] = {}  # agents for which the mere passing of time may raise an alert
        self._overflowed: dict[str, int] = {}
        scopes: tuple[DetectionConfig | Override, ...] = (config, *config.overrides)
        most = max(count for scope in scopes for count in (scope.warn_after, scope.break_after) if count)
        self.history_length = max(160, 8 * most)
        self.recent_calls = config.calls_per_minute + 1
        hangs = [limit for s in scopes if s.hang for limit in (s.hang.warn_seconds, s.hang.critical_seconds) if limit]
        budgets = [scope.budget.seconds for scope in scopes if scope.budget and scope.budget.seconds]
        self.patience_ms = 0 if budgets else min(hangs) * 1000
        self.sweep_ms = 1000 if budgets else self.patience_ms / 20

    def overflow(self, what: str, agent: str, now: int) -> None:
        """Active agents or conversations had to be forgotten. It is said once an hour."""
        if self._on_notice and now >= self._overflowed.get(what, now):
            self._overflowed[what] = now + ACTIVE_MS
            most = MOST_AGENTS if what == "agents" else MOST_CONVERSATIONS
            reason = f"More than {most:,} {what} are active at once, so a loop in one of the quietest may be missed."
            self._on_notice(new_event("status", now, {"type": "overflow", "reason": reason}, agent=agent))


class Analyzer:
    """Feed it events in the order of their time, and it returns the alerts that each one raises.

    Without a config it judges by the settings that a log's `status start` records, and by the defaults before one.
    `on_incident` gets an incident's latest alert, brought up to date, at each iteration that raises none.
    `on_command` gets the agent and the text of each command, once however many execs and tool calls it took.
    `on_notice` gets a `status overflow` when there is too much to follow, and a `status fault` for a bug in the judge.
    """

    def __init__(
        self,
        config: DetectionConfig | None = None,
        *,
        on_incident: Listener | None = None,
        on_command: Callable[[str, str], None] | None = None,
        on_notice: Listener | None = None,
    ) -> None:
        self._on_incident, self._on_command, self._on_notice = on_incident, on_command, on_notice
        self.malformed = 0  # events passed over because a field had an impossible type
        self.faults = 0  # sound events on which the judge itself failed
        self._given = config
        self._alerts: list[Event] = []
        self._begin(config or DetectionConfig())

    def feed(self, event: Event) -> list[Event]:
        try:
            kind, data, now = event["event_type"], event["data"], event["timestamp"]
            if type(now) is not int:
                now = int(now)
            agent = self._agents.get(event.get("agent"))
            # Nearly all events are of these three kinds, for an agent that is known.
            if agent is not None and kind == "process":
                agent.now = agent.last_life = now
                action, pid, owners = data["type"], event["pid"], agent.execs.owners
                if action == "exec":
                    owner, keys = owners.get(data.get("ppid", 0)), data.get("keys")
                    if event.get("comm") == "sleep":
                        agent.execs.excuse_silence(pid)
                    # A command's own children are most of a log. Now and then one takes the long way, which tidies up.
                    if owner and keys and self._default_lists and pid & 255 and "policy" not in keys:
                        owners[pid] = owner
                    else:
                        agent.execs.on_exec(pid, now, data)
                elif action == "exit":
                    command = owners.pop(pid, None)
                    if command is None:
                        self._root_exited(agent, pid, data)
                    elif command.pid == pid:
                        agent.execs.on_exit(command, now, data)
            elif agent is not None and kind == "ssl" and data["type"] == "api_call":
                agent.now = agent.last_life = now
                agent.traffic.on_call(event.get("pid", 0), event.get("comm", ""), now, data)
            elif kind == "alert" or kind == "breaker":
                if agent is not None and kind == "breaker":
                    self._on_breaker(agent, data, now)
                elif agent is not None and data.get("scope") == "agent" and data.get("limit") in UNITS:
                    agent.breaker_has_budget = True
                return []
            else:
                self._route(event, kind, now, data, agent)
            if now >= self._next_sweep:
                self._sweep(now)
        except Exception as error:  # one event must not end the judging of all others
            self._failed_on(event, error)
        if not self._alerts:
            return []
        alerts = self._alerts.copy()
        self._alerts.clear()
        return alerts

    def ongoing(self, agent: str) -> list[Ongoing]:
        """The agent's critical incidents that no progress has ended. Each further iteration moves `last_timestamp`."""
        known = self._agents.get(agent)
        return known.incidents.ongoing() if known else []

    def state_of(self, agent: str) -> AgentState:
        """What another analyzer needs in an `agent running`, beside the agent's start, to judge it from here on."""
        known = self._agents.get(agent)
        return known.state() if known else {}

    def _begin(self, config: DetectionConfig) -> None:
        self._host = Host(config, self)
        self._agents: dict[str, Agent] = {}
        self._leftovers: FIFOCache[str, tuple[set[int], set[int]]] = FIFOCache(_MOST_PREDECESSORS)  # shells, commands
        self._default_lists = self._host.fingerprinter.settings is None
        self._next_sweep: float = 0
        self._next_clearing = _FEW_AGENTS
        self._gaps_until = -1  # for agents that are yet to come
        self._abstains = False
        self._announces = False  # in this trace, an agent that is met without its start began earlier

    def _failed_on(self, event: Event, error: Exception) -> None:
        if not is_well_formed(event, Keys):
            self.malformed += 1
            return
        self.faults += 1
        if self.faults <= _MOST_TRACEBACKS:
            reason = f"The judge failed on an event ({type(error).__name__}). This is a bug in Loopfuse."
            _log.error(reason, exc_info=error)
            if self._on_notice:
                self._on_notice(new_event("status", event["timestamp"], {"type": "fault", "reason": reason}))

    def _route(self, event: Event, kind: str, now: int, data: dict[str, Any], agent: Agent | None) -> None:
        action, pid = data["type"], event.get("pid")
        if type(pid) is not int:
            pid = 0
        if kind == "status" and action != "blind":
            self._on_status(action, data, event.get("agent"), now)
            return
        if agent is None:
            name = event.get("agent") or (f"{event.get('comm')}-{pid}" if kind == "ssl" else "")
            if not name or self._abstains or action in ("end", "exit"):
                return
            if kind not in ("process", "ssl", "file", "agent", "status"):
                return
            agent = self._agents.get(name) or self._admit(name, event, pid, now)
        agent.now = now
        if kind == "ssl":
            agent.last_life = now
            if action == "api_call":
                agent.traffic.on_call(pid, event.get("comm", ""), now, data)
            elif action == "api_start":
                agent.report(watcher.asked(data) for watcher in agent.watchers)
        elif kind == "file" and action in ("write", "rename", "delete"):
            agent.last_life = now
            agent.execs.on_write(pid, data)
        elif kind == "process" and action == "exec":
            agent.execs.on_exec(pid, now, data)
        elif kind == "status":
            agent.blind = True
        elif kind == "agent" and action == "sample":
            agent.report([watcher.sampled(data) for watcher in agent.samplers])
        elif kind == "agent" and action == "start":
            self._start(agent, pid, data)
        elif kind == "agent" and action == "running" and not agent.announced:
            self._describe(agent, pid, data)
            agent.restore(data)
        elif kind == "agent" and action == "end":
            self._end(agent, data)

    def _on_status(self, action: str, data: dict[str, Any], name: str | None, now: int) -> None:
        # The head of a rotated file repeats the start of its trace.
        if action == "start" and not (data.get("continued") and self._agents):
            self._begin(self._given or DetectionConfig())
            if self._given is None and "detection" in data:
                try:
                    self._begin(DetectionConfig.from_dict(data["detection"]))
                except ValueError:
                    self.malformed += 1
            self._abstains, self._announces = cannot_be_judged(data), "fingerprints" in data or "continued" in data
        elif action == "tick":  # a log keeps only the last of many
            self._next_sweep = 0
        elif action == "lost":  # what was lost may have been progress, so no loop across it is certain
            if not name and (counts := data.get("counts")) and LOSSES_WITH_OWNERS.issuperset(counts):
                return
            until = max(now, int(data.get("until", now)))
            if not name:
                self._gaps_until = max(self._gaps_until, until)
            for agent in filter(None, [self._agents.get(name)]) if name else self._agents.values():
                agent.gaps_until = max(agent.gaps_until, until)

    def _on_breaker(self, agent: Agent, data: dict[str, Any], now: int) -> None:
        """The breaker's pauses and what a person has decided are in the log, so that a replay judges alike."""
        if data["type"] == "allow" and "repetition" in data:
            agent.incidents.allow(data["repetition"], forget=bool(data.get("forget")))
        elif data["type"] == "resume" and data.get("by_person"):
            agent.incidents.grant(agent.limits.config.ceiling.factor * agent.limits.break_after)
        elif "paused_ms" in data and agent.traffic.latest not in agent.traffic.awaiting:
            # An agent that was paused in the middle of its tool calls sends a prompt next only if a person typed one.
            agent.last_pause = now - data["paused_ms"], now

    def _admit(self, name: str, event: Event, pid: int, now: int) -> Agent:
        program, _, number = name.rpartition("-")
        if len(self._agents) >= self._next_clearing:
            active = sorted((one for one in self._agents.values() if one.is_active(now)), key=lambda one: one.now)
            if len(active) >= MOST_AGENTS:
                del active[: MOST_AGENTS // 4]
                self._host.overflow("agents", "", now)
            self._agents = {agent.name: agent for agent in active}
            self._next_clearing = min(MOST_AGENTS, len(active) + _FEW_AGENTS)
        own = int(number) if number.isdecimal() else 0 if event["event_type"] in ("process", "file") else pid
        agent = self._agents[name] = Agent(name, own, program or name, now, self._host)
        agent.gaps_until = self._gaps_until
        if event["data"]["type"] != "start" and (self._announces or name in self._leftovers):
            shells, agent.execs.leftovers = self._leftovers.get(name, (set(), set()))
            agent.execs.roots |= shells
        return agent

    def _start(self, agent: Agent, pid: int, data: dict[str, Any]) -> None:
        self._describe(agent, pid, data)
        agent.execs.leftovers = None
        before = self._host.predecessors.pop(agent.lineage, None)
        if before and ("supervisor" in data or agent.now - before.ended <= _RESTART_MS):
            agent.succeed(before)
        agent.report(watcher.started() for watcher in agent.watchers)

    def _describe(self, agent: Agent, pid: int, data: dict[str, Any]) -> None:
        keys = self._host.fingerprinter.current(data)
        agent.pid = pid or agent.pid
        agent.execs.promote(agent.pid)
        agent.profile = agent.profile or keys.get("profile")
        agent.command = keys.get("like")
        agent.aliases = aliases_of(data)
        agent.take_limits(limits_for(self._host.config, agent.name, aliases=agent.aliases))
        agent.parent = self._agents.get(as_text(data.get("parent_agent")))
        # The collector names a parent process, and a supervisor unless a person started the agent.
        agent.announced = "ppid" in data
        if not agent.parent and not agent.announced:
            agent.parent = next((other for other in self._agents.values() if agent.pid in other.execs.owners), None)
        if agent.parent:
            agent.parent.execs.excuse_silence(agent.pid)
        agent.supervisor = brief(data.get("supervisor")) or agent.supervisor
        if agent.command and ("supervisor" in data or not agent.announced):
            agent.lineage = f"{data.get('supervisor')} {agent.command} {data.get('uid')}"

    def _root_exited(self, agent: Agent, pid: int, data: dict[str, Any]) -> None:
        agent.execs.roots.discard(pid)
        if pid == agent.pid and not agent.announced:
            self._end(agent, data)

    def _end(self, agent: Agent, data: dict[str, Any]) -> None:
        del self._agents[agent.name]
        if agent.announced:
            self._leftovers[agent.name] = agent.execs.roots, set(agent.execs.owners)
        if ending := agent.end(exit_code_of(data)):
            self._host.predecessors[agent.lineage] = ending

    def _sweep(self, now: int) -> None:
        """Lets time pass for the agents that have something open or a time limit."""
        host = self._host
        self._next_sweep = now + host.sweep_ms
        for name in list(host.timed):
            agent = self._agents.get(name)
            if agent is None or not agent.wait_until(now):
                del host.timed[name]
