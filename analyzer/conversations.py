"""An agent's conversations, and which of them carry another on.

A loop may open a new conversation at each lap: a cron job does, and so does an agent that rebuilds its prompt at each
step. The new conversation then takes over the history of the old one. Requests from a server's visitors do not.
"""

import math
from collections import deque
from itertools import islice
from typing import Any

from analyzer.budgets import Spending
from analyzer.fingerprints import TALK, Keys, Outcome, Text
from analyzer.fingerprints.text import as_text, similarity
from analyzer.pacing import TIMER_MS
from analyzer.progress import History
from analyzer.prompts import HAND_OVER_MS
from analyzer.steps import Step, Turn

MOST_CONVERSATIONS = 16_384
ACTIVE_MS = 3_600_000  # a conversation that has been quiet for longer is forgotten once there are many
_FEW = 256
_NEIGHBOURS = 4  # the latest conversations, one of which a new one may carry on
AT_ONCE_MS = 100
RELATED = 0.3  # the similarity of two prompts
_GROWN = 3  # steps over which a prompt must have grown before it may also shrink


class RecentTexts:
    """The sketches of the last few prompts or replies."""

    def __init__(self) -> None:
        self._sketches: deque[str] = deque(maxlen=8)

    def add(self, text: Text) -> bool:
        """Returns whether the text is unlike them all."""
        is_unlike = all(similarity(text["sketch"], earlier) < RELATED for earlier in self._sketches)
        self._sketches.append(text["sketch"])
        return is_unlike


class Conversation:
    def __init__(self, name: str, history: History, began: float) -> None:
        self.name, self.history, self.began = name, history, began
        self.pending: list[Step] = []
        self.pid, self.comm = 0, ""
        self.calls, self.tokens, self.usd = 0, 0, 0.0
        self.replies = 0  # the calls that were not refused
        self.last_start, self.last_time = began, 0  # of its latest call
        self.turn_began = began  # its latest request without tool results
        self.pause = math.inf  # before its latest request, if that is known
        self.context = 0  # input tokens of its latest call
        self.previous: Turn | None = None  # the call before the one being judged, of those that had usage
        self.refused: Turn | None = None  # its latest call, if the provider refused that
        self.task: Outcome | None = None  # its first prompt
        self.openings: list[str] = []  # the fingerprints of that prompt and of its first tool call
        self.prompt: Outcome | None = None  # the latest
        self.instructions = ""  # a hash of its system prompt
        self.asked_anew = False
        self.has_results = False  # a call that is never answered only gives a reply its form
        self.hand_overs = 0  # how many of its replies another one's call followed at once
        self.worked = self.wrote = 0  # its own last progress and new long reply, or those that were passed on to it
        self.root: Conversation | None = None  # of a sub-agent: the topmost conversation above it
        self.asked_after: dict[str, int] = {}  # how many of its prompts came right after each other one's action
        self.growth = 0  # for how many steps its rebuilt prompt has grown
        self.spending: Spending | None = None  # kept only under a limit
        self.is_orphan = False  # its process has ended
        self.crashed = False  # with a failure

    @property
    def has_answered(self) -> bool:
        return bool(self.pending) and self.pending[0].kind == TALK

    @property
    def may_be_over(self) -> bool:
        return self.is_orphan or self.has_answered or bool(self.refused and not self.replies)


class Conversations:
    def __init__(self, history_length: int) -> None:
        self.by_name: dict[str, Conversation] = {}  # the least recently used first
        self._length = history_length
        self._by_opening: dict[str, Conversation] = {}  # the latest with each opening; the oldest first
        self._one_shots: deque[Conversation] = deque(maxlen=_NEIGHBOURS)

    def open(self, name: str, keys: Keys, data: dict[str, Any], start: float) -> tuple[Conversation, bool]:
        """A new conversation, and whether its first prompt is a machine's because it carries another on."""
        conversation = Conversation(name, History(self._length), start)
        prompt = conversation.task = keys.get("prompt")
        conversation.instructions = as_text(data.get("instructions"))
        parent = None
        if data.get("side_call"):
            return conversation, False
        if data.get("parent_conversation"):
            parent = self.by_name.get(as_text(data["parent_conversation"]))
            conversation.root = parent and (parent.root or parent)
            conversation.openings = [f"task {prompt['outcome']}"] if prompt else []
            earlier = self._with_same_task(conversation, parent) if prompt and parent else None
            is_machine = earlier is not None
        else:
            conversation.openings = [part["like"] for part in (prompt, *keys["calls"][:1]) if part]
            earlier, is_machine = self._carried_on(conversation, bool(keys["calls"]) or "tools" in data)
            if earlier and _is_other_item(conversation, earlier, "tools" in data):
                earlier, is_machine = None, False
            self._one_shots.append(conversation)
        if earlier:
            conversation.history, earlier.history = earlier.history, conversation.history
            if earlier.task:  # it may yet go on, and its next prompt is then not its task
                earlier.history.prompts.open_with(earlier.task)
            conversation.pending, earlier.pending = earlier.pending, []
            conversation.last_time, earlier.last_time = earlier.last_time, 0
            if parent and parent.last_time > conversation.last_time:  # the time that its model took is no timer's pause
                thought = parent.last_time - max(parent.last_start, conversation.last_time)
                conversation.last_time = round(min(conversation.last_time + thought, start))
            # Each run of a job may do new work that cannot be seen, unless the last one crashed at the same task.
            is_retry = earlier.crashed and not _is_next_task(prompt, earlier)
            conversation.history.doubted |= not is_retry and not (prompt and "summary" in prompt)
        for opening in conversation.openings:
            self._by_opening.pop(opening, None)
            self._by_opening[opening] = conversation
        return conversation, is_machine

    def make_room(self, now: int) -> bool:
        """Returns whether a conversation that is still active had to go."""
        while len(self.by_name) > _FEW:
            oldest = next(iter(self.by_name.values()))
            is_active = now - oldest.last_time < ACTIVE_MS
            if is_active and len(self.by_name) <= MOST_CONVERSATIONS:
                break
            del self.by_name[oldest.name]
            for opening in oldest.openings:
                if self._by_opening.get(opening) is oldest:
                    del self._by_opening[opening]
            if is_active:
                return True
        return False

    def leave_behind(self, crashed: bool) -> "Conversations":
        """Marks these conversations as orphans, for the process that may replace this one to carry on."""
        self._by_opening = dict(list(self._by_opening.items())[-_FEW:])
        for conversation in self._by_opening.values():
            conversation.is_orphan, conversation.crashed = True, crashed
        self.by_name.clear()
        self._one_shots.clear()
        return self

    def _with_same_task(self, new: Conversation, parent: Conversation) -> Conversation | None:
        """A sub-agent carries on the last one with its very task, unless any under their root has got on since.

        Its parent must have called a tool since. Or else a person has started it, or the parent's work went unseen.
        """
        last = self._by_opening.get(new.openings[0])
        if not (last and new.root and last.has_answered and last.history.acts):
            return None
        asked = (step.turn.time for step in (*parent.pending, *parent.history.steps) if step.kind != TALK)
        return last if new.root.worked <= last.last_time <= min(new.began, max(asked, default=0)) else None

    def _carried_on(self, conversation: Conversation, can_act: bool) -> tuple[Conversation | None, bool]:
        prompt, start, openings = conversation.task, conversation.began, conversation.openings
        if prompt and "summary" in prompt and self.by_name:
            longest = max(self.by_name.values(), key=lambda other: len(other.history.steps))
            if can_act or not longest.history.acts:  # or else it only asks for the summary
                return longest, True
        for earlier in islice(reversed(self.by_name.values()), _NEIGHBOURS):
            has_summed_up = earlier.has_answered and earlier.pending[0].turn.compacted
            if (
                has_summed_up
                and (can_act or not earlier.history.acts)
                and abs(start - earlier.last_time) < HAND_OVER_MS
            ):
                return earlier, True
        for earlier in reversed(self._one_shots):
            if prompt and earlier.replies == 1 and earlier.prompt and 0 < earlier.last_time <= start + 1:
                before = earlier.prompt
                if prompt["outcome"] == before["outcome"] and start - earlier.last_time < AT_ONCE_MS:
                    return earlier, True
                has_grown = prompt["size"] > before["size"] or earlier.growth >= _GROWN
                if has_grown and similarity(prompt["sketch"], before["sketch"]) >= RELATED:
                    conversation.growth = earlier.growth + 1
                    return earlier, True
        is_known = bool(prompt) and openings[0] in self._by_opening
        for opening in openings:
            other = self._by_opening.get(opening)
            is_over = other and other.may_be_over and other.last_time <= start + 1
            if other and is_over and (_is_same_job(prompt, is_known, other) or _is_restart(prompt, start, other)):
                return other, is_known
        return None, False


def _is_restart(prompt: Outcome | None, start: float, earlier: Conversation) -> bool:
    """Whether the earlier conversation's process was started again at once, and sends the same first prompt.

    Once its loop is critical, a delay may be the breaker's doing.
    """
    is_at_once = earlier.is_orphan and (start - earlier.last_time < TIMER_MS or earlier.history.is_critical)
    return bool(is_at_once and prompt and earlier.task and prompt["outcome"] == earlier.task["outcome"])


def _is_other_item(new: Conversation, earlier: Conversation, has_tools: bool) -> bool:
    """A batch may put each item into the system prompt, and always ask the same. An agent may keep its steps there."""
    is_an_agent = earlier.has_results or (earlier.history.acts and not has_tools)
    return new.instructions != earlier.instructions and new.task == earlier.task and not is_an_agent


def _is_next_task(prompt: Outcome | None, earlier: Conversation) -> bool:
    """A batch starts a process for each task, with a prompt in other words."""
    return bool(earlier.is_orphan and prompt and earlier.task and prompt["like"] != earlier.task["like"])


def _is_same_job(prompt: Outcome | None, is_known: bool, earlier: Conversation) -> bool:
    """Other tasks may well take the same steps, so only a failure is followed from one to the next.

    A job's prompt may hold a new name at each run. The items that a batch puts into its template vary in length.
    """
    if not earlier.history.acts:
        return False
    if _is_next_task(prompt, earlier) and earlier.history.is_critical:
        return False  # it would be stopped at its first try
    if not prompt or not earlier.task:
        return True
    is_as_long = prompt["size"] == earlier.task["size"]
    if (is_known or is_as_long) and similarity(prompt["sketch"], earlier.task["sketch"]) >= RELATED:
        return True
    return earlier.crashed or any(step.failed for step in earlier.history.steps)
