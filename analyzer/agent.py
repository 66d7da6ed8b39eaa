"""One agent: its totals, its limits and its incidents. `ModelCalls` and `Execs` bring it the steps to judge.

An agent whose tool calls we see is judged by them: commands then only lend their exit status, and those that no call
asked for are its housekeeping. Any other agent is judged by its commands.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import msgspec

from analyzer import loops
from analyzer.budgets import Spending
from analyzer.conversations import ACTIVE_MS, Conversation
from analyzer.events import AgentState
from analyzer.execs import Execs
from analyzer.fingerprints import RUN, Action
from analyzer.incidents import Finding, Incidents
from analyzer.limits import WARNING, Limits, limits_for
from analyzer.model_calls import ModelCalls
from analyzer.progress import History
from analyzer.steps import Step, Turn
from analyzer.watchers import WATCHERS
from analyzer.watchers.base import Predecessor, Watcher

if TYPE_CHECKING:
    from analyzer.core import Host

_MOST_ANCESTORS = 16


class Agent:
    def __init__(self, name: str, pid: int, comm: str, now: int, host: "Host") -> None:
        self.name, self.pid, self.comm, self.host = name, pid, comm, host
        self.born = self.now = self.last_life = now
        self.aliases: tuple[str, ...] = ()  # its script, and the name that its run was given
        self.incidents = Incidents(name, host.fingerprinter.vocabulary.diagnoses, host.on_incident)
        self.profile = host.fingerprinter.vocabulary.profile_of(comm)
        self.traffic, self.execs = ModelCalls(self), Execs(self)
        self.last_busy = 0  # when a command or a call last ended
        # From when to when: its last commands that no tool call asked for, and its last turns from prompt to answer.
        self.possible_hooks: deque[tuple[float, int]] = deque(maxlen=4)
        self.calls = self.tokens = 0
        self.usd: float | None = None
        self.has_called = self.uses_tools = self.blind = self.has_progressed = self.has_ended = False
        self.child_has_called = False
        self.spent_before: dict[str, Spending] = {}  # by conversation, under an earlier analyzer
        self.breaker_has_budget = False  # it knows of more spending, and raises the alerts about the agent's budget
        self.last_pause = (0, 0)  # from when to when the breaker held it
        self._voted = -ACTIVE_MS  # when one of its prompts was last sampled several times
        self.gaps_until = -1  # up to this time some of its events may be missing
        self.announced = False  # an `agent end` will come
        self.command: str | None = None  # its fingerprint
        self.supervisor = "its supervisor"
        self.lineage = ""  # equal for the processes that one supervisor starts for one job
        self.parent: Agent | None = None
        self.predecessor: Predecessor | None = None
        self.take_limits(limits_for(host.config, name))

    def take_limits(self, limits: Limits) -> None:
        if limits != getattr(self, "limits", None):
            self.limits = limits
            self.watching: set[Watcher] = set()  # those that want to see every call for now
            self.watchers = [watcher(self) for watcher in WATCHERS]
            self.samplers = [watcher for watcher in self.watchers if "sampled" in vars(type(watcher))]

    def is_active(self, now: int) -> bool:
        """An agent whose end will be announced is active until then. Any other is active while it has recent events."""
        return self.announced or now - self.now < ACTIVE_MS

    def limits_of(self, keys: Action) -> Limits:
        matched = keys.get("overrides")
        return limits_for(self.host.config, self.name, matched, self.aliases) if matched else self.limits

    def is_meant_to_repeat(self, step: Step) -> bool:
        """An override for its command says so. Each run is then work, and the steps around it are no loop either."""
        return "overrides" in step.keys and self.limits_of(step.keys).ignores("repeat") and step.kind == RUN

    def backdated(self, start: float) -> float:
        """When a call or command would have begun without the breaker's pause, which could pass for a person's."""
        since, until = self.last_pause
        if not until or start <= since:
            return start
        return start - max(0, min(start, until) - max(since, self.last_busy))

    def moment(self) -> Turn:
        return Turn(self.now, self.calls, self.tokens, self.usd, {})

    def judge(self, step: Step, history: History, conversation: Conversation | None) -> None:
        if finding := loops.judge(step, history, self.limits_of(step.keys)):
            self.report_loop(finding, history, conversation)

    def report_loop(self, finding: Finding, history: History, conversation: Conversation | None) -> None:
        step, of_commands, latest = finding.steps[-1], self.execs.history.incident, self.traffic.latest
        # Without tool calls, a loop of replies and a loop of commands are one loop. The first to show has the incident.
        if conversation and not (history.acts or history.incident):
            if of_commands and of_commands.critical:
                history.incident = of_commands  # so that the breaker can cut this conversation
            elif of_commands or (conversation.growth and self.traffic.last_acted > finding.first.time):
                return  # or it is a hook's question about another conversation
        elif not conversation and latest and not latest.history.acts:
            history.incident = history.incident or latest.history.incident
        if finding.severity == WARNING and not history.incident and self._is_another_vote(finding, history):
            return
        step.incident = step.incident or history.incident  # with no progress since, it is still the same loop
        self._record(finding, self.limits_of(step.keys), conversation)
        history.incident = step.incident

    def report(self, findings: Iterable[Finding | None], conversation: Conversation | None = None) -> None:
        """Findings of the agent's watchers."""
        for finding in findings:
            if finding:
                self._record(finding, self.limits, conversation)

    def wait_until(self, now: int) -> bool:
        """Returns whether more time could matter."""
        if now - self.last_life >= self.host.patience_ms:
            self.now = now
            self.report(watcher.waited() for watcher in self.watchers)
        return bool(self.execs.owners or self.traffic.requests or self.limits.budget.seconds)

    def state(self) -> AgentState:
        spent = {name: one.spending for name, one in self.traffic.conversations.by_name.items() if one.spending}
        return {
            "shells": sorted(self.execs.roots - {self.pid}),
            "allowed": sorted(self.incidents.allowed),
            "blind": self.blind,
            "has_called": self.has_called,
            "child_has_called": self.child_has_called,
            "uses_tools": self.uses_tools,
            "spent": msgspec.to_builtins(self.spent_before | spent, str_keys=True),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.execs.roots.update(state.get("shells", ()))
        self.execs.leftovers = set()
        self.spent_before = msgspec.convert(state.get("spent", {}), dict[str, Spending], str_keys=True)
        self.incidents.allowed.update(state.get("allowed", ()))
        self.blind, self.has_called, self.child_has_called, self.uses_tools = (
            bool(state.get(name)) for name in ("blind", "has_called", "child_has_called", "uses_tools")
        )

    def succeed(self, predecessor: Predecessor) -> None:
        """A supervisor started this agent in place of one that ended: its loops go on here."""
        self.predecessor, self.traffic.conversations = predecessor, predecessor.conversations
        self.execs.history, self.execs.idle_since = predecessor.commands or self.execs.history, predecessor.ended
        self.incidents.take_over(predecessor.incidents, self.supervisor)

    def ancestors(self) -> Iterator["Agent"]:
        above = self.parent
        for _ in range(_MOST_ANCESTORS):  # in a damaged log they may form a circle
            if not above or above.has_ended:
                return
            yield above
            above = above.parent

    def end(self, code: int | None) -> Predecessor | None:
        """What it leaves to the process that may replace it."""
        ending, commands, latest = None, self.execs.history, self.traffic.latest
        has_failed = code or (commands.steps and commands.steps[-1].failed)
        if self.lineage and (has_failed or self.calls):
            left = self.traffic.leave_behind(code or 0)
            looped = bool(commands.incident or (latest and latest.history.incident))
            commands.calls += self.calls
            commands.tokens += self.tokens
            kept = commands if has_failed else None
            task = latest.task["like"] if latest and latest.task else ""
            ending = Predecessor(self.now, code, kept, left, self.incidents, self.has_progressed, looped, task)
            self.report(watcher.ended(ending) for watcher in self.watchers)
        self._reset_ancestors_loops()
        # Its children still ask after it, and should not keep its steps alive.
        del self.traffic, self.execs
        self.predecessor, self.parent, self.has_ended = None, None, True
        return ending

    def _is_another_vote(self, finding: Finding, history: History) -> bool:
        """An evaluation samples each of its prompts a few times. One warning tells of them all."""
        if history.acts or finding.iterations == 1:
            return False
        if any(step.result["like"] not in ("", history.prompts.opening) for step in finding.steps):
            return False
        last, self._voted = self._voted, self.now
        return self.now - last < ACTIVE_MS

    def _reset_ancestors_loops(self) -> None:
        """A script that starts an agent again and again repeats itself, whatever that agent gets done.

        The agent's own loops are followed across its runs. One that only asks for text is the script's model client.
        """
        latest = self.traffic.latest
        for script in self.ancestors():
            if self.uses_tools or self.blind or (self.profile and not latest):
                script.execs.history.start_afresh()
            elif latest and latest.task:
                script.traffic.bear_on_commands(latest.task, may_set_a_task=True)

    def _record(self, finding: Finding, limits: Limits, conversation: Conversation | None) -> None:
        if limits.ignores(finding.loop_type):
            return
        caller, name = conversation or self.traffic.latest, conversation.name if conversation else ""
        pid, comm = (caller.pid, caller.comm) if caller and caller.pid else (self.pid, self.comm)
        if alert := self.incidents.report(finding, limits, self.now, pid, comm, name):
            self.host.alerts.append(alert)
