"""A request's messages as numbered exchanges: input 0, reply 0, input 1, ..., and a last input that awaits its reply.

Only roles are looked at up front. A turn is read when it is asked for, so a long history costs little more than its
parsing. Turns are compared by marks: hashes of what they say, blind to cache marks, reasoning and white space.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, compress

from collector.providers.dialect import MODEL, SYSTEM, USER, Prompt, Turn
from collector.providers.values import Json, as_text

_MARKED_CHARS = 2000
_RUN = re.compile(f"{USER}+|{MODEL}+")
_MOST_TOOL_USES = 1024  # in one turn, as in a reply: each is masked, keyed and judged


@dataclass(frozen=True, slots=True)
class ReplyMarks:
    """Zero stands for nothing to compare."""

    ids: int = 0
    content: int = 0


def mark_reply(turn: Turn) -> ReplyMarks:
    ids = tuple(call.id for call in turn.calls if call.id)
    # Clients often leave the text beside a tool call out of the history.
    content = tuple((call.name, as_text(call.arguments)) for call in turn.calls) or _squeezed(turn.text)
    return ReplyMarks(hash(ids) if ids else 0, hash(content) if content else 0)


def _squeezed(text: str) -> str:
    return "".join(text.rpartition("</think>")[2].lstrip()[:_MARKED_CHARS].split())[: _MARKED_CHARS // 4]


def mark_input(turn: Turn) -> int:
    return hash((*turn.texts, *((result.id, result.content) for result in turn.results)))


class History:
    def __init__(self, prompt: Prompt) -> None:
        self.prompt = prompt
        self._turns: dict[int, Turn] = {}
        self._marks: dict[int, ReplyMarks] = {}
        self._messages, sides = prompt.messages, prompt.sides(prompt.messages)
        self._system: list[Json] = []
        if SYSTEM in sides:
            self._system = list(compress(self._messages, map(SYSTEM.__eq__, sides.partition(MODEL)[0])))
            self._messages = list(compress(self._messages, map(SYSTEM.__ne__, sides)))
            sides = sides.replace(SYSTEM, "")
        # Inputs are at even places, replies at odd ones. A reply at the end is only a start, for the model to finish.
        runs = [""] * (not sides.startswith(USER)) + _RUN.findall(sides.rstrip(MODEL))
        self._starts = [0, *accumulate(map(len, runs))]
        self.length = len(runs) // 2  # the number of replies

    def input(self, index: int) -> Turn:
        return self._turn(2 * index)

    def reply(self, index: int) -> Turn:
        return self._turn(2 * index + 1)

    def reply_marks(self, index: int) -> ReplyMarks:
        if index < 0:
            return ReplyMarks()
        if index not in self._marks:
            self._marks[index] = mark_reply(self.reply(index))
        return self._marks[index]

    @cached_property
    def opening(self) -> int:
        return mark_input(self.input(0))

    @cached_property
    def system(self) -> str:
        return self.prompt.system + self._read(self._system).text

    @cached_property
    def instructions(self) -> str | None:
        """Where an agent tells the model how to act in text. None if it offers native tools instead."""
        if self.prompt.tools:
            return None
        return f"{self.system[:100_000]}\n{self.input(0).text[:100_000]}"

    def _turn(self, place: int) -> Turn:
        if place not in self._turns:
            self._turns[place] = self._read(self._messages[self._starts[place] : self._starts[place + 1]])
        return self._turns[place]

    def _read(self, messages: list[Json]) -> Turn:
        turn = Turn()
        for message in messages:
            self.prompt.read(message, turn)
        del turn.calls[:-_MOST_TOOL_USES], turn.results[:-_MOST_TOOL_USES]
        return turn
