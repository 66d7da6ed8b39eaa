"""An agent's model calls become steps: each request finishes some, and each reply opens some."""

import math
from collections import deque
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from analyzer import jobs, loops, steps, teams
from analyzer.cache_misses import may_have_missed
from analyzer.callers import OpenToolCall, UnclaimedCommands
from analyzer.conversations import Conversation, Conversations, RecentTexts
from analyzer.events import amount
from analyzer.execs import Execution
from analyzer.fingerprints import HANDOFF, PROBE, RUN, TALK, Keys, Outcome
from analyzer.limits import CRITICAL
from analyzer.pacing import TIMER_MS, may_pass
from analyzer.prompts import HAND_OVER_MS, UNTIMED_MS, time_in_hooks
from analyzer.steps import Step, Turn
from analyzer.watchers.base import Call
from analyzer.wording import call_text, command_text

if TYPE_CHECKING:
    from analyzer.agent import Agent

_MOST_AWAITING = 1024
_MINUTE_MS = 60_000


class ModelCalls:
    def __init__(self, agent: "Agent") -> None:
        self._agent, self._host = agent, agent.host
        self.conversations = Conversations(agent.host.history_length)
        self.latest: Conversation | None = None
        self.last_acted = 0  # when a conversation that uses tools was last answered
        self.awaiting: dict[Conversation, None] = {}  # those whose tool calls are running
        self.requests: dict[str, int] = {}  # since when each conversation's request has been unanswered
        # The start, the end, the fingerprint and the totals of each of the last calls.
        self.recent: deque[tuple[float, int, str | None, int, float | None]] = deque(maxlen=agent.host.recent_calls)
        self._team = teams.Team()
        self._unclaimed = UnclaimedCommands()
        self._new_prompts = RecentTexts()

    def on_call(self, pid: int, comm: str, now: int, data: dict[str, Any]) -> None:
        agent, keys, duration = self._agent, self._host.fingerprinter.current(data), data.get("duration_ms")
        is_recovered = data.get("recovered") and "input_tokens" not in data
        if agent.predecessor and is_recovered and data.get("conversation") not in self.conversations.by_name:
            return  # it resumes a session, whose turns were judged in its earlier runs
        start = agent.backdated(now - (duration if type(duration) is int else amount(duration) or 0))
        conversation, is_machine = self.latest, False
        if conversation is None or conversation.name != data.get("conversation"):
            conversation, is_machine = self._conversation(data, keys, start)
        if conversation.pid != pid:
            conversation.pid, conversation.comm = pid, comm
            agent.execs.promote(pid)
        history, results = conversation.history, keys["results"]
        conversation.pause = start - conversation.last_time if duration is not None else math.inf
        if conversation.last_time <= agent.gaps_until:
            history.doubted = True
        finished = steps.take_answered(conversation.pending, results, data.get("tool_results")) if results else []
        if data.get("unsent"):  # no call: the last results of a transcript
            self._add(finished, conversation)
            return
        pending = conversation.pending
        if pending and not (results or "prompt" in keys) and pending[0].turn.data.get("error"):
            conversation.refused, conversation.pending = pending[0].turn, []  # the reply broke off, and was dropped
            conversation.replies -= 1
        # A retry: the prompt came with the request that was refused, and the pause was the client's own.
        if retried := "prompt" not in keys and conversation.refused:
            turn = replace(retried, time=now, data=data)
        else:
            turn = Turn(now, history.calls, history.tokens, history.usd, data)
        conversation.refused = turn if "refusal" in keys else None
        if is_recovered:
            _recover(conversation, finished, keys, turn)
            return
        if 0 < conversation.last_time < start and not retried:
            history.paused += start - conversation.last_time
        if not (finished or retried):
            self._excuse_supporting_reply(conversation, keys, data, start)
        conversation.has_results |= bool(finished)
        if "prompt" in keys:
            self._hear(conversation, finished, keys, turn, start, is_machine)
        elif conversation.pending and "refusal" not in keys:
            turn.clockwork = conversation.has_answered and TIMER_MS <= conversation.pause < math.inf
            self._add(finished + steps.take_unanswered(conversation.pending), conversation)
        else:
            self._add(finished, conversation)
        tokens, usd = self._account(conversation, turn)
        conversation.last_start = start
        agent.last_busy = now
        if not (results or retried):
            conversation.turn_began = start
        if not keys["calls"]:
            agent.possible_hooks.append((conversation.turn_began, now))
        recent = self.recent
        if not recent or now >= recent[-1][1]:  # a transcript may tell of a sub-agent's call much later
            said = keys.get("turn")
            if said and conversation.prompt and not results:  # it may add nothing, and yet be unlike the last request
                said += conversation.instructions + conversation.prompt["outcome"]
            recent.append((start, now, said, agent.tokens, agent.usd))
        notable = "refusal" in keys or self._ask(conversation, keys, turn)
        if self.requests:
            self.requests.pop(conversation.name, None)
        # Most calls are of no interest to any watcher.
        rapid = recent[-1][1] - recent[0][1] < _MINUTE_MS and len(recent) == recent.maxlen
        notable = notable or bool(conversation.previous and may_have_missed(conversation.previous.data, data))
        if notable or rapid or agent.watching or conversation.calls == 1 or "bloated" in keys:
            call = Call(conversation, turn, keys, start, tokens, usd)
            agent.report([watcher.called(call) for watcher in agent.watchers], conversation)
        if tokens:
            conversation.previous = turn

    def lend_status(self, command: Execution, caller: OpenToolCall | None) -> None:
        """Gives a finished command's exit status to the call that spells it out, or else to a likely one."""
        if not (call := caller or self._unclaimed.guess(command, self.awaiting, self.latest)):
            return
        conversation, step = call
        step.is_guessed = caller is None
        if step.is_guessed and self._host.on_command and "shell" not in step.keys:
            self._host.on_command(self._agent.name, command_text(command.keys, command.data))
        step.exit_code = command.exit_code
        if step.kind == RUN and "sleeps" not in step.keys:  # a slow command is no pause
            conversation.history.paused -= self._agent.now - max(command.start, step.turn.time)
        if conversation.history.staleness or conversation.history.incident:
            self._foresee(step, conversation)

    def leave_behind(self, code: int) -> Conversations:
        """The conversations that a successor may carry on.

        Calls whose commands have ended count by exit status. One that ended as its last runs did has their result.
        """
        for conversation in self.awaiting:
            conversation.pending = [step for step in conversation.pending if step.exit_code is not None]
            for step in steps.take_unanswered(conversation.pending):
                if last := conversation.history.last_like(step):
                    step.finish(last.result, last.content)
                elif code < 0:
                    continue  # the signal that ended the agent may have ended the command too
                conversation.history.add(step)
        return self.conversations.leave_behind(crashed=bool(code))

    def bear_on_commands(self, prompt: Outcome, may_set_a_task: bool) -> None:
        """An agent without tool calls is judged by its commands. A prompt unlike the last few has moved it on."""
        if self._new_prompts.add(prompt):
            commands = self._agent.execs.history
            if may_set_a_task:
                commands.start_afresh()
            elif "failed" not in prompt:
                commands.doubted = True

    def _conversation(self, data: dict[str, Any], keys: Keys, start: float) -> tuple[Conversation, bool]:
        name, known, is_machine = data.get("conversation"), self.conversations, False
        name = name if type(name) is str else ""
        conversation = known.by_name.pop(name, None)
        if conversation is None:
            conversation, is_machine = known.open(name, keys, data, start)
            if not is_machine:
                self._team.opened = self._agent.now
            if known.make_room(self._agent.now):
                self._host.overflow("conversations", self._agent.name, self._agent.now)
        teams.pass_on(conversation, reversed(known.by_name.values()), start)
        known.by_name[name] = self.latest = conversation
        return conversation, is_machine

    def _hear(
        self, conversation: Conversation, finished: list[Step], keys: Keys, turn: Turn, start: float, is_machine: bool
    ) -> None:
        """A request that holds a prompt."""
        history, prompt, data, beside_results = conversation.history, keys["prompt"], turn.data, bool(finished)
        finished += steps.take_unanswered(conversation.pending, history.prompts.as_answer(prompt), data.get("prompt"))
        replied, timed = conversation.last_time, "duration_ms" in data
        is_hooked = bool(data.get("machine_prompt")) or "feedback" in prompt
        in_hooks = time_in_hooks(replied, start, self._agent.possible_hooks if timed else ())
        pause = start - replied - in_hooks if replied else math.inf
        is_new, is_typed = history.prompts.hear(prompt, pause, timed, beside_results)
        if "job" in keys and not beside_results and (wait := jobs.as_a_wait(keys["job"], data.get("prompt"), history)):
            finished, is_new, is_typed = [wait], False, False
        elif "report" in prompt and history.steps and history.steps[-1].starts_a_job:
            is_new = is_typed = False  # in whatever words, it says only that the job has ended
        if is_new and "feedback" in prompt:  # a model may word one verdict anew each time, or a script set a task
            is_new, history.doubted = False, True
        conversation.prompt = prompt
        if is_new or not beside_results:  # a harness's usual reminder leaves the task as it was
            conversation.asked_anew = is_new and not beside_results
        is_typed = is_typed and not (is_machine or is_hooked)
        turn.clockwork = is_typed and timed and history.prompts.keeps_time(prompt, start, pause)
        if is_new and not self._agent.uses_tools:
            self.bear_on_commands(prompt, is_typed or not (conversation.calls or is_machine))
        if is_typed and conversation.calls:
            self._team.on_progress(conversation, turn.time)
        # Requests that overlap are not one dialogue.
        if (is_typed and not turn.clockwork) or (pause < -1 and not history.acts):
            history.start_afresh()
            self._agent.execs.history.doubted |= not self._agent.uses_tools
            self._add([step for step in finished if step.kind == TALK], conversation)
            return
        if is_new and history.incident:  # it may set another task, so the loop has to show itself again
            history.incident.open = False
        if conversation.replies:  # it goes on, so its first prompt only resembled a neighbour's
            conversation.growth = 0
        turn.prompted, turn.compacted, turn.rebuilt = True, "summary" in prompt, conversation.growth > 0
        turn.hooked = (is_hooked or (in_hooks > 0 and not beside_results)) and not (is_new and "report" in prompt)
        self._add(finished, conversation, world_moved=is_new and beside_results)
        if "report" in prompt and (is_new or history.unreported):  # reports of many tasks may differ only in numbers
            turn.reported, history.unreported = True, max(0, history.unreported - 1)
        # A task's report follows the task, not the reply, so a shorter gap than usual shows a pause.
        if not beside_results and pause >= (TIMER_MS if timed or "report" in prompt else UNTIMED_MS):
            history.timer_fired, history.doubted, history.staleness = turn.time, True, 0

    def _excuse_supporting_reply(self, member: Conversation, keys: Keys, data: dict[str, Any], start: float) -> None:
        """Leaves the last reply unjudged if it supported others' work. For a request without results."""
        parent = data.get("parent_conversation")
        if member.last_time <= 0 or "duration_ms" not in data or (parent and not member.calls):
            return
        prompt = keys.get("prompt")
        new_prompt = prompt if prompt and member.history.prompts.is_new(prompt) else None
        is_reviewer = teams.reviews(member, self.awaiting, parent, start, bool(new_prompt))
        if not is_reviewer:
            if self._agent.profile:
                return  # a known agent is no team: what runs between its replies is a hook
            tokens = amount(data.get("input_tokens")) or 0
            is_duplicate = not prompt and self._team.has_asked_more_since(member, start, tokens)
            if not (is_duplicate or self._team.has_worked_for(member, new_prompt)):
                return
        member.pending = []
        if is_reviewer or not member.has_results:
            member.history.start_afresh()

    def _add(self, finished: list[Step], conversation: Conversation, world_moved: bool = False) -> None:
        history = conversation.history
        for step in finished:
            if "skipped" in step.result:
                continue  # it was never tried, because another call of its reply failed
            if "remark" in step.result and history.prompts.hear_remark(step.result, self._time_to_type(conversation)):
                history.start_afresh()
            if history.add(step, world_moved or self._agent.is_meant_to_repeat(step)):
                self._agent.judge(step, history, conversation)
            if step.progress:
                self._agent.has_progressed = True
                if not step.by_prompt and step.kind != HANDOFF:
                    self._team.on_progress(conversation, self._agent.now)

    def _time_to_type(self, conversation: Conversation) -> float:
        """The pause before its request, less what hooks took of it."""
        replied, pause = conversation.last_time, conversation.pause
        return pause - time_in_hooks(replied, replied + pause, self._agent.possible_hooks)

    def _account(self, conversation: Conversation, turn: Turn) -> tuple[int, float | None]:
        agent, history, data = self._agent, conversation.history, turn.data
        sent, received, usd = data.get("input_tokens"), data.get("output_tokens"), data.get("cost_usd")
        if not (type(sent) is type(received) is int and type(usd) is float and 0 <= usd < 1e9):
            sent, received, usd = int(amount(sent) or 0), int(amount(received) or 0), amount(usd)
        tokens: int = sent + received
        if usd is not None:
            history.usd, agent.usd = (history.usd or 0.0) + usd, (agent.usd or 0.0) + usd
        if type(sent) is int and sent:
            if 2 * sent < conversation.context:
                turn.compacted = True
            conversation.context = sent
        conversation.last_time = turn.time
        conversation.calls += 1
        conversation.tokens += tokens
        conversation.usd += usd or 0.0
        history.calls += not conversation.refused
        history.tokens += tokens
        for script in () if agent.calls else agent.ancestors():
            script.child_has_called = True
        agent.calls, agent.has_called = agent.calls + 1, True
        agent.tokens += tokens
        turn.cost, turn.asked_anew = (tokens, usd or 0.0), conversation.asked_anew
        turn.calls, turn.tokens, turn.usd, turn.paused = history.calls, history.tokens, history.usd, history.paused
        if "unread" in data:
            history.doubted = True
        return tokens, usd

    def _ask(self, conversation: Conversation, keys: Keys, turn: Turn) -> bool:
        """Opens the reply's steps. Returns whether one hands a task to another agent."""
        pending = conversation.pending = steps.opened_by(keys, turn)
        conversation.replies += 1
        agent, history, hands_off = self._agent, conversation.history, False
        if keys["calls"]:
            history.acts, agent.uses_tools, agent.blind, self.awaiting[conversation] = True, True, False, None
            if len(self.awaiting) > _MOST_AWAITING:
                del self.awaiting[next(iter(self.awaiting))]
        else:
            self.awaiting.pop(conversation, None)
            agent.uses_tools |= bool(agent.profile and "tools" in turn.data)  # a known agent acts through them alone
            conversation.asked_anew = False  # it has been answered
            if "reply" in keys and not agent.profile and len(self.conversations.by_name) > 1:
                self._team.on_reply(conversation, keys["reply"], turn.time)
            # A machine broke in on the work, and asked for a long text.
            turn.compacted |= bool(turn.prompted and keys["results"] and pending and pending[0].is_long)
        if history.acts:
            self.last_acted = turn.time
        for step in pending:
            if "shell" in step.keys:
                if self._host.on_command:
                    self._host.on_command(agent.name, call_text(step))
                if "policy" in step.keys:
                    agent.report(watcher.breached(step.keys, call_text(step), True) for watcher in agent.watchers)
            hands_off |= step.kind == HANDOFF
        incident = history.incident
        if len(pending) == 1 and (pending[0].kind == TALK or (incident and not incident.critical)):
            self._foresee(pending[0], conversation)
        for step in self._unclaimed.claim(pending):
            self._foresee(step, conversation)
        return hands_off

    def _foresee(self, step: Step, conversation: Conversation) -> None:
        """Judges a step as if it will end as it did the last two times, so that a loop costs one request less."""
        history = conversation.history
        last = history.last_like(step) if len(conversation.pending) == 1 else None
        if not (last or "chants" in step.keys):
            return
        guess, limits = steps.new_step(step.keys, step.turn, step.index), self._agent.limits_of(step.keys)
        guess.expected, guess.doubted = True, history.doubted
        guess.exit_code, guess.truncated = step.exit_code, step.truncated
        if last and "chants" not in step.keys:
            guess.finish(last.result)
            guess.by_prompt, guess.recurs = last.by_prompt, True
            if step.exit_code is None and (step.kind == PROBE or may_pass(guess, limits)):
                return
        with history.supposing(guess):
            finding = loops.judge(guess, history, limits)
        if finding and (finding.severity == CRITICAL or step.exit_code is not None or step.kind == TALK):
            self._agent.report_loop(finding, history, conversation)
            step.incident = guess.incident


def _recover(conversation: Conversation, finished: list[Step], keys: Keys, turn: Turn) -> None:
    """A turn that is known only from a later request's history."""
    history = conversation.history
    if not (keys["results"] or keys["calls"]) and 0 <= turn.time - conversation.last_time < HAND_OVER_MS:
        history.doubted = True
        return  # no call fits into the pause, so the client has made this turn up
    for step in finished:
        history.add(step)
    # A call that was lost, or a turn that the client has made up to fetch the output of a job that has ended.
    if conversation.calls and (finished or "prompt" not in keys or "report" in keys["prompt"]):
        history.doubted, turn.paused = True, history.paused
    else:  # it may be days old, or a person's
        history.start_afresh()
    history.prompts.opening = history.prompts.opening or keys.get("prompt", steps.NO_ANSWER)["like"]
    conversation.pending = steps.opened_by(keys, turn)
