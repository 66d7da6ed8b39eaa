"""One agent's events become steps, and the steps go to the detectors.

An agent whose tool calls we see is judged by them, conversation by conversation: commands then only lend their exit
status, and those that no call asked for are its housekeeping. Any other agent is judged by its commands.
"""

import math
from collections.abc import Iterable
from typing import Any

from analyzer.conversation import Conversation
from analyzer.detectors import WATCHERS, judge
from analyzer.detectors.base import Call, Host, Predecessor, Subject, hooked
from analyzer.detectors.pacing import may_pass
from analyzer.events import Event
from analyzer.incidents import Finding
from analyzer.keys import PROBE, RUN, SHELL, TALK, WAIT, Keys
from analyzer.limits import CRITICAL, Limits
from analyzer.processes import Command, exit_code_of, exit_keys
from analyzer.steps import History, Step, Turn
from analyzer.wording import call_text, command_text

_MOST_CONVERSATIONS = 256
_MOST_UNCLAIMED = 32
_SHORTEST_HISTORY = 48
_CALLED = hooked(WATCHERS, "called")


class Agent(Subject):
    def __init__(self, name: str, pid: int, comm: str, now: int, host: Host, alerts: list[Event]) -> None:
        super().__init__(name, pid, comm, now, host)
        self._alerts = alerts
        self._keyer = host.keyer
        self._on_command = host.on_command
        longest = max([self.limits.break_after, *(override.break_after or 0 for override in host.config.overrides)])
        self._history_length = max(_SHORTEST_HISTORY, 8 * longest)
        self.commands = History(self._history_length)
        self.inherited: History | None = None  # from the process that this one replaces
        self.latest: Conversation | None = None
        self._unclaimed: list[Command] = []
        self._idle_since = now
        self._slept = False
        self.watchers = [watcher(self) for watcher in WATCHERS]
        self._on_call = [self.watchers[index].called for index in _CALLED]

    def on_exec(self, pid: int, now: int, data: dict[str, Any]) -> None:
        processes = self.processes
        owners, parent = processes.owners, data.get("ppid")
        keys = self._keyer.current(data)
        owner = owners.get(parent) or owners.get(pid)  # type: ignore[arg-type]
        if owner is None and parent not in processes.roots:
            owner = processes.departed.get(parent)  # type: ignore[arg-type]
        if owner is not None:
            owners[pid] = owner
            if not pid & 255:
                processes.trim()
        elif pid == self.pid:
            return
        elif keys["kind"] == SHELL:
            processes.promote(pid)
        else:
            processes.roots.discard(pid)
            processes.begin(Command(pid, now, keys, data))
            self.host.timed[self.name] = None
            if self._on_command and (self.blind or not self.uses_tools) and not self._is_housekeeping(keys):
                self._on_command(self.name, command_text(keys, data))
        if "policy" in keys:
            step = Step(keys, Turn(now, 0, 0, 0, None, data))
            step.is_command = True
            asked = owner is None and not self._is_housekeeping(keys)
            self.report(watcher.breached(step, asked) for watcher in self.watchers)

    def on_exit(self, pid: int, now: int, data: dict[str, Any]) -> None:
        processes = self.processes
        command = processes.owners.pop(pid, None)
        if command is None:
            processes.roots.discard(pid)
            return
        if command.pid != pid:
            return
        processes.depart(command)
        code = exit_code_of(data)
        if code is None or self._is_housekeeping(command.keys):
            return
        command.exit_code = code
        if self.uses_tools and not self.blind:
            self._pair(command)
        else:
            self._take_command(command, now)

    def on_file(self, pid: int, data: dict[str, Any]) -> None:
        keys = self._keyer.current(data)
        if keys["role"] == "state":
            return
        self.report(watcher.wrote(keys["file"]) for watcher in self.watchers)
        if command := self.processes.owners.get(pid):
            command.wrote |= keys["role"] == "source"
        elif not self.uses_tools or self.blind:
            self.start_afresh()
        elif keys["role"] == "source" and not any(talk.is_editing() for talk in self.conversations.values()):
            # An edit call says better than its write whether it is a new edit.
            self.start_afresh()

    def on_call(self, pid: int, comm: str, now: int, data: dict[str, Any]) -> None:
        keys = self._keyer.current(data)
        name = data.get("conversation")
        conversation = self.latest
        if conversation is None or conversation.name != name:
            conversation = self._conversation(name if type(name) is str else "", keys)
        if conversation.pid != pid:
            conversation.pid, conversation.comm = pid, comm
            self.processes.promote(pid)
        if "recovered" in data and data["recovered"] and "input_tokens" not in data:
            conversation.recall(keys, now, data)
            return
        if data.get("unsent"):  # the last results of a transcript
            self._add(conversation.answered(keys["results"], data.get("tool_results")), conversation)
            return
        call = self._account(conversation, now, data, keys)
        self._finish_steps(conversation, call)
        if "refusal" not in keys:
            conversation.ask(keys, call.turn)
            self._begin_steps(conversation)
        if self.requests:
            self.requests.pop(conversation.name, None)
        for hook in self._on_call:
            if finding := hook(call):
                self._raise(finding, self.limits, conversation)

    def succeed(self, predecessor: Predecessor) -> None:
        """A supervisor started this agent in place of one that failed: its loop goes on here."""
        self.predecessor = predecessor
        self.commands, self.inherited = predecessor.commands, predecessor.conversation
        self.incidents.take_over(predecessor.incidents)
        self._idle_since = predecessor.ended

    def wait_until(self, now: int) -> bool:
        """Returns whether more time could matter."""
        if now - self.last_life >= self.host.patience_ms:
            self.now = now
            self.report(watcher.waited() for watcher in self.watchers)
        return bool(self.processes.owners or self.requests or self.limits.budget.seconds)

    def report(self, findings: Iterable[Finding | None]) -> None:
        for finding in findings:
            if finding:
                self._raise(finding, self.limits, None)

    def _conversation(self, name: str, keys: Keys) -> Conversation:
        conversation = self.conversations.pop(name, None)
        if conversation is None:
            history, self.inherited = self.inherited, None
            if "summary" in keys.get("prompt", ()) and self.conversations:
                history = max(self.conversations.values(), key=lambda other: other.history.calls).history
            conversation = Conversation(name, history or History(self._history_length))
            if len(self.conversations) >= _MOST_CONVERSATIONS:
                # One-shot calls go first, so that a flood of them cannot make us forget a loop.
                short = (other.name for other in self.conversations.values() if not other.uses_tools)
                del self.conversations[next(short, next(iter(self.conversations)))]
        self.conversations[name] = self.latest = conversation
        return conversation

    def _account(self, conversation: Conversation, now: int, data: dict[str, Any], keys: Keys) -> Call:
        history = conversation.history
        sent, received = data.get("input_tokens"), data.get("output_tokens")
        tokens = (sent if type(sent) is int else 0) + (received if type(received) is int else 0)
        usd, duration = data.get("cost_usd"), data.get("duration_ms")
        if (type(usd) is float or type(usd) is int) and 0 <= usd < math.inf:
            history.usd = (history.usd or 0.0) + usd
            self.usd = (self.usd or 0.0) + usd
        else:
            usd = None
        timed = type(duration) is int or type(duration) is float
        start = now - duration if timed else now  # type: ignore[operator]
        pause = start - conversation.last_time if conversation.calls and start > conversation.last_time else 0
        conversation.last_time = now
        conversation.calls += 1
        history.paused += pause
        history.calls += 1
        history.tokens += tokens
        self.calls += 1
        self.tokens += tokens
        turn = Turn(now, history.paused, history.calls, history.tokens, history.usd, data)
        return Call(conversation, turn, keys, start, pause if timed else None, tokens, usd)

    def _finish_steps(self, conversation: Conversation, call: Call) -> None:
        keys, data = call.keys, call.turn.data
        prompt = keys.get("prompt")
        steps = conversation.answered(keys["results"], data.get("tool_results")) if keys["results"] else []
        after_reply = False
        if conversation.pending and (prompt or "refusal" not in keys):
            after_reply = not steps
            steps += conversation.unanswered(prompt, data.get("prompt"))
        if prompt and after_reply:
            conversation.hear(prompt, True, call.pause)
        self._add(steps, conversation)
        if prompt:
            if not after_reply:
                conversation.hear(prompt, False, call.pause)
            if not self.uses_tools and "failed" not in prompt and self.commands.is_new(prompt["outcome"]):
                self.commands.start_afresh(world_changed=False)

    def _add(self, steps: list[Step], conversation: Conversation) -> None:
        history = conversation.history
        for step in steps:
            if history.add(step) or step.kind == TALK:
                self._judge(step, history, conversation)

    def _begin_steps(self, conversation: Conversation) -> None:
        if conversation.uses_tools:
            self.uses_tools, self.blind = True, False
        for step in conversation.pending:
            if self._on_command and "shell" in step.keys:
                self._on_command(self.name, call_text(step))
            if step.kind == TALK:
                self._judge_early(conversation, step)
            elif "policy" in step.keys:
                self.report(watcher.breached(step, True) for watcher in self.watchers)
        incident = conversation.history.incident
        if incident and not incident.critical and len(conversation.pending) == 1:
            self._judge_at_request(conversation, conversation.pending[0])
        if self._unclaimed:
            # An agent that acts while the reply streams may finish a command before we see its call.
            for command in self._unclaimed:
                if caller := conversation.caller_of(command.keys):
                    caller.exit_code = command.exit_code
                    self._judge_early(conversation, caller)
            self._unclaimed.clear()

    def _is_housekeeping(self, keys: Keys) -> bool:
        return self.profile is not None and self.profile in keys.get("housekeeping", ())

    def _pair(self, command: Command) -> None:
        waiting = [conversation for conversation in self.conversations.values() if conversation.pending]
        for conversation in waiting:
            if step := conversation.caller_of(command.keys):
                break
        else:
            if len(self._unclaimed) < _MOST_UNCLAIMED:
                self._unclaimed.append(command)
            guesses = [(other, guess) for other in waiting if (guess := other.likely_caller_of(command.keys))]
            if len(guesses) != 1 or command.start < guesses[0][1].turn.time:
                return
            conversation, step = guesses[0]
            if self._on_command and "shell" not in step.keys:
                self._on_command(self.name, command_text(command.keys, command.data))
        step.exit_code = command.exit_code
        if conversation.history.since_change:
            self._judge_early(conversation, step)

    def _judge_early(self, conversation: Conversation, step: Step) -> None:
        if guess := conversation.foresee(step):
            with conversation.history.supposing(guess):
                self._judge(guess, conversation.history, conversation)
            step.incident = guess.incident

    def _judge_at_request(self, conversation: Conversation, step: Step) -> None:
        """With no exit status to wait for, the call that would make a loop critical does so when it is asked for.

        Its result would come only with the next reply, a whole request later.
        """
        guess, limits = conversation.foresee(step), self.limits_of(step.keys)
        if guess is None or guess.kind == PROBE or may_pass(guess, limits):
            return
        with conversation.history.supposing(guess):
            finding = judge(guess, conversation.history, limits)
            if (
                finding
                and finding.severity == CRITICAL
                and all(seen.outcome == guess.outcome for seen in finding.steps)
            ):
                self._raise(finding, limits, conversation)
        step.incident = guess.incident

    def _take_command(self, command: Command, now: int) -> None:
        keys, history = command.keys, self.commands
        if keys["kind"] == WAIT:
            self._slept = True
            return
        if self.calls and not self.blind and not command.exit_code and keys["kind"] != RUN and "writes" not in keys:
            return
        if command.start > self._idle_since:
            history.paused += command.start - self._idle_since
        self._idle_since = now
        if place := keys.get("place"):
            keys = keys | {"action": keys["action"] + place, "like": keys["like"] + place}
        calls, tokens = history.calls + self.calls, history.tokens + self.tokens
        step = Step(keys, Turn(command.start, history.paused, calls, tokens, self.usd, command.data))
        step.is_command, step.exit_code = True, command.exit_code
        step.slept, self._slept = self._slept, False
        step.opaque = command.wrote and not command.exit_code and keys["kind"] == RUN
        step.finish(exit_keys(command.exit_code))
        if history.add(step) and (step.failed or self.blind or not self.calls):
            self._judge(step, history, None)

    def start_afresh(self) -> None:
        self.commands.start_afresh(world_changed=True)
        for conversation in self.conversations.values():
            conversation.history.start_afresh(world_changed=True)

    def _judge(self, step: Step, history: History, conversation: Conversation | None) -> None:
        incident = history.incident
        if incident and incident.critical and not step.fresh and step.identity + step.outcome in incident.pairs:
            if step.incident is None:
                incident.iterations += step.identity + step.outcome == incident.counted
            step.incident = incident
            self.incidents.go_on(incident, step.turn, self.now, conversation.pid if conversation else self.pid)
            return
        limits = self.limits_of(step.keys)
        if finding := judge(step, history, limits):
            self._raise(finding, limits, conversation)
            history.incident = step.incident

    def _raise(self, finding: Finding, limits: Limits, conversation: Conversation | None) -> None:
        if limits.ignores(finding.loop_type):
            return
        where = conversation or self.latest
        pid, comm = (where.pid, where.comm) if where and where.pid else (self.pid, self.comm)
        alert = self.incidents.report(finding, limits, self.now, pid, comm, conversation.name if conversation else "")
        if alert:
            self._alerts.append(alert)
