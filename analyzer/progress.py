"""The one rule of progress: a really new outcome, a new edit that the model asked for, or a message from a person.

An outcome that differs from an earlier one only in noise is not new. A prompt from a machine is no progress. Nor is
what cannot be seen, such as a write that no call asked for or a lost record: that only makes a loop less certain.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from analyzer.fingerprints import EDIT, HANDOFF, IDLE, LONG_ANSWER, LONG_REPLY, RUN, TALK, WAIT, Outcome
from analyzer.fingerprints.text import features, similarity
from analyzer.prompts import Prompts
from analyzer.shell_noise import ShellNoise
from analyzer.steps import Step, Turn

if TYPE_CHECKING:
    from analyzer.incidents import Incident

_REMEMBERED = 1024
MESSAGE = 4  # words: fewer are only a command
ESSAY = 5 * LONG_REPLY  # words: more than a report on a step needs
_SAME_TOPIC = 0.3  # the similarity of two replies
FEW_STATES, _LAPS_A_STATE = 2, 4
MOST_BETWEEN = 6  # steps of other work between two tries, after which the agent is no longer working on a failure
PROGRESS_OUTWEIGHS = 3  # stale steps that one new step makes up for


def same_success(one: Step, other: Step) -> bool:
    if (one.kind == EDIT and "programs" not in one.keys) or one.result["like"] == other.result["like"]:
        return True  # the same edit is the same edit, whatever is echoed back. A command may also read, or move on
    if one.by_prompt:
        return False
    # A call that brings its own content gets a receipt, whose id need not hold a digit. A bare call gets what is next.
    is_receipt = one.kind == RUN and one.keys["size"] >= MESSAGE and differ_by_a_word(one.result, other.result)
    return is_receipt or similarity(one.result["sketch"], other.result["sketch"]) >= 0.8


def differ_by_a_word(one: Outcome, other: Outcome) -> bool:
    """In a short text one word is much of the whole. It stands in two shingles."""
    first, second = features(one["sketch"]), features(other["sketch"])
    is_related = bool(first & second) or one["size"] == other["size"] == 1
    return one["size"] < LONG_ANSWER and is_related and max(len(first - second), len(second - first)) <= 2


def same_answer(one: Step, other: Step) -> bool:
    """In a short answer a number may be the whole point. In a long one it is likelier a time or a counter."""
    if one.result["size"] < LONG_ANSWER:
        return one.outcome == other.outcome
    return similarity(one.result["sketch"], other.result["sketch"]) >= 0.8


def same_failure(one: Outcome, other: Outcome) -> bool:
    """The same complaints in much the same text. Where no complaint can be picked out, the text must be closer."""
    if "empty" in one or "empty" in other:
        return one["outcome"] == other["outcome"]
    if one["like"] == other["like"]:
        return True
    least = 0.5 if "errors" in one else 0.8
    return one.get("errors") == other.get("errors") and similarity(one["sketch"], other["sketch"]) >= least


def same_complaint(one: Outcome, other: Outcome) -> bool:
    """Whether two failures of one action have the same main complaint. Much else may differ."""
    return one.get("gist", "") == other.get("gist") or similarity(one["sketch"], other["sketch"]) >= 0.25


def is_varied(states: int, tries: int) -> bool:
    """More states than a loop would go round in so many tries."""
    return states > max(FEW_STATES, tries / _LAPS_A_STATE)


class History:
    """The recent steps of one conversation and those that carry it on, or of one agent's commands."""

    def __init__(self, length: int) -> None:
        self.steps: deque[Step] = deque(maxlen=length)
        self.doubted = False  # since the last step, something unseen may have changed
        self.acts = False  # the model has called a tool
        self.unreported = 0  # new tasks and background jobs, less the reports that have come
        self.prompts = Prompts()
        self.staleness = 0.0  # stale steps, less a few for each new one
        self.stale_since: Turn | None = None
        self.incident: Incident | None = None
        self.paused = 0.0
        self.timer_fired = 0  # when a machine last prompted the agent after a long pause
        # What has been spent on turns that made no progress.
        self.calls = self.tokens = 0
        self.usd: float | None = None
        self._shell_noise = ShellNoise()
        self._seen: dict[str, Step] = {}  # the latest step of each action, and of each action with each outcome

    @property
    def is_critical(self) -> bool:
        return bool(self.incident and self.incident.critical)

    def add(self, step: Step, world_moved: bool = False) -> bool:
        """Settles whether the step is progress. Returns whether it could be part of a loop."""
        if self.doubted:
            step.doubted, self.doubted = True, False
        if "programs" in step.keys and not step.is_command:
            self._shell_noise.discount(step)
        earlier = self._remember(step)
        if earlier is None or (world_moved and not step.failed):
            step.progress = step.kind != IDLE and (step.kind != TALK or self._is_work(step))
        else:
            earlier.progress = False  # it has come round, so it was a loop's first lap
            if earlier.repeats(step):
                earlier.recurs = step.recurs = True
        before = self.steps[-1] if self.steps else None
        self.steps.append(step)
        if not step.progress:
            if not self.staleness:
                self.stale_since = step.turn
            self.staleness += self.staleness_of(step)
            return True
        self._credit(step.turn)
        self.unreported += step.kind == HANDOFF or step.starts_a_job or "background" in step.keys
        if self.staleness:
            self.staleness = 0 if step.may_change else max(0, self.staleness - PROGRESS_OUTWEIGHS)
        if self.incident and not self.incident.outlasts_progress(step.is_other_work):
            self.incident = None
        # Other words for the last question may have brought the last answer.
        echoes = before is not None and before.result["like"] == step.result["like"] and step.kind != EDIT
        echoes = echoes or "picture" in step.result
        return echoes or "unconfirmed" in step.result or step.failed or step.kind == TALK or "privileged" in step.keys

    def staleness_of(self, step: Step) -> float:
        """A step that may move something unseen weighs less."""
        if step.index:
            return 0  # calls made in one reply are one try
        if step.differs or (step.failed and not step.recurs):
            return 0  # it may be new after all, and otherwise its run counts it
        if step.kind == TALK and step.turn.asked_anew and not (self.acts or step.failed or step.turn.hooked):
            return 0  # in a batch, most items may get the same answer
        if step.kind == TALK and step.turn.reported:
            return 0  # and so may most reports
        return 0.25 if step.may_change or step.is_command or step.kind in (IDLE, TALK) else 1

    def doubt(self) -> None:
        """Something may have been edited unseen."""
        self.doubted = True
        if self.incident and not self.incident.outlasts_progress():
            self.incident = None

    def start_afresh(self) -> None:
        """A person has spoken: what came before is no part of any loop."""
        self.steps.clear()
        self.staleness = 0
        if self.incident:
            self.incident.open = False
            self.incident = None

    @contextmanager
    def supposing(self, step: Step) -> Iterator[None]:
        """Within this context, the step is the history's latest."""
        pushed_out = [self.steps[0]] if len(self.steps) == self.steps.maxlen else []
        self.steps.append(step)
        try:
            yield
        finally:
            self.steps.pop()
            self.steps.extendleft(pushed_out)

    def since(self, first: Step) -> list[Step]:
        """The steps after this one."""
        later = []
        for step in reversed(self.steps):
            if step is first:
                break
            later.append(step)
        return later[::-1]

    def of_this_task(self) -> Iterator[Step]:
        """The latest steps, newest first, back to another task that got an answer or work of its own."""
        is_earlier_task = False
        for step in reversed(self.steps):
            is_new = step.progress and step.turn.asked_anew
            if is_new and (step.kind == TALK or (is_earlier_task and step.kind == RUN and not step.failed)):
                return
            is_earlier_task |= step.kind == TALK and step.turn.asked_anew
            yield step

    def last_like(self, step: Step) -> Step | None:
        """The latest run of this action, if it brought nothing new and ended with the same status."""
        for other in reversed(self.steps):
            if other.keys["action"] == step.keys["action"]:
                return other if other.recurs and other.exit_code == step.exit_code else None
            if other.progress and other.may_change:
                break
        return None

    def is_on_a_new_topic(self, reply: Step) -> bool:
        return not any(step is not reply and reply.resembles(step, _SAME_TOPIC) for step in reversed(self.steps))

    def _remember(self, step: Step) -> Step | None:
        """The earlier step that had this one's outcome, if one had."""
        seen, result, action = self._seen, step.result, step.action
        if step.kind == TALK:
            pair = step.keys["like"]
        elif step.failed and "empty" not in result and "writes" not in step.keys and step.cause != "conflict":
            pair = step.keys["tool"] + result["like"]  # a tool's old error is no news, whatever the arguments
        elif step.kind == WAIT:
            pair = step.keys["tool"] + result["like"]  # nor is an old output under a new job's handle
        else:
            pair = action + result["like"]
        earlier, last = seen.get(pair), seen.get(action)
        if earlier is None and last is not None and last.failed == step.failed and step.kind != TALK:
            is_alike = same_failure(result, last.result) if step.failed else same_success(step, last)
            earlier, step.differs = last if is_alike else None, is_alike and step.kind != EDIT
        seen[pair] = seen[action] = step
        if len(seen) > _REMEMBERED:
            self._seen = dict(sorted(seen.items(), key=lambda item: item[1].turn.time)[_REMEMBERED // 2 :])
        return earlier

    def _is_work(self, reply: Step) -> bool:
        """A new reply counts if it answers a new prompt, or is long and unlike those before. Summaries do not."""
        if reply.turn.compacted or ((reply.failed or reply.turn.rebuilt) and not reply.turn.asked_anew):
            return False
        if not reply.is_long or (reply.turn.asked_anew and not reply.turn.hooked):
            return reply.turn.asked_anew
        before = self.steps[-1] if self.steps else None
        if before is None or before.kind in (TALK, HANDOFF):
            return self.is_on_a_new_topic(reply)
        is_stale = before.recurs or not (before.progress or before.kind == IDLE)
        if is_stale and reply.keys["size"] < ESSAY:
            return reply.turn.asked_anew  # it only reports on steps that brought nothing
        return self.is_on_a_new_topic(reply)

    def _credit(self, turn: Turn) -> None:
        """What a turn that made progress has cost is no waste."""
        if turn.cost:
            (tokens, usd), turn.cost = turn.cost, None
            self.calls, self.tokens, self.usd = self.calls - 1, self.tokens - tokens, self.usd and self.usd - usd
            turn.calls, turn.tokens, turn.usd = turn.calls - 1, turn.tokens - tokens, turn.usd and turn.usd - usd
