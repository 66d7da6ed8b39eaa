"""A request's messages as numbered exchanges: input 0, reply 0, input 1, ..., and a last input that awaits its reply.

Only roles are looked at up front. A turn is read when it is asked for, so a long history costs little more than its
parsing. Turns are compared by hashes of what they say, which ignore cache markers, reasoning and white space.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress

from analyzer.fingerprints.text import leaves
from analyzer.profiles.injected import is_injected, unwrapped
from collector.providers.dialects.prompt import MODEL, SYSTEM, USER, ChatTurn, Prompt
from collector.providers.values import as_text, object_in, shallow

SEARCHED_CHARS = 100_000  # of one text
_HASHED_CHARS = 2000
_MOST_TOOL_USES = 1024  # in one turn, as in a reply: each is masked and judged


@dataclass(frozen=True, slots=True)
class ReplyHashes:
    """The hashes by which a reply is recognised in a later request. A hash of zero matches nothing."""

    ids: int = 0
    content: int = 0


def hash_reply(turn: ChatTurn) -> ReplyHashes:
    # Some clients take the punctuation out of ids, for the strictest provider's sake.
    ids = tuple(call.id.replace("_", "").replace("-", "") for call in turn.calls if call.id)
    # Clients often leave the text beside a tool call out of the history.
    content = tuple((call.name, as_text(call.arguments)) for call in turn.calls) or _substance(turn.text)
    return ReplyHashes(hash(ids) if ids else 0, hash(content) if content else 0)


def _substance(text: str) -> object:
    """The part of a reply that survives a client's rewriting, such as JSON in another order, with defaults added."""
    text = text.rpartition("</think>")[2].lstrip()
    fields = leaves(shallow(object_in(text[:SEARCHED_CHARS])))
    values = tuple(value for _, value in fields if value and value is not True)
    return values or "".join(text[:_HASHED_CHARS].split())[: _HASHED_CHARS // 4]


def hash_input(turn: ChatTurn) -> int:
    """Hashes a turn without its injected text, which a client may move to the end of each new request."""
    texts = [text for text in turn.texts if not is_injected(text)] or turn.texts * (not turn.results)
    return hash((*texts, *((result.id, result.content) for result in turn.results)))


class MessageHistory:
    def __init__(self, prompt: Prompt) -> None:
        self.prompt = prompt
        self._turns: dict[int, ChatTurn] = {}
        self._hashes: dict[int, ReplyHashes] = {}
        self._sides = sides = prompt.sides(prompt.messages)
        # Inputs are at even places, replies at odd ones. A reply at the end is only a start, for the model to finish.
        self.length = sides.replace(SYSTEM, "").count(MODEL + USER)  # the number of replies
        # Where turns meet, found from either end as far as they are asked for.
        self._from_start, self._from_end = [0], [sides.rfind(USER) + 1]

    def input(self, index: int) -> ChatTurn:
        return self._turn(2 * index)

    def reply(self, index: int) -> ChatTurn:
        return self._turn(2 * index + 1)

    def reply_hashes(self, index: int) -> ReplyHashes:
        if index < 0:
            return ReplyHashes()
        if index not in self._hashes:
            self._hashes[index] = hash_reply(self.reply(index))
        return self._hashes[index]

    @cached_property
    def opening(self) -> int:
        return hash_input(self.input(0))

    @cached_property
    def trailer(self) -> str:
        """What follows the last input: the start of a reply, or steps that the client keeps on the model's side."""
        rest, start = ChatTurn(), self._from_end[0]
        for message in self.prompt.messages[start:] if MODEL in self._sides[start:] else ():
            self.prompt.read(message, rest)
        return rest.text

    @cached_property
    def system(self) -> str:
        return self.prompt.system + self._read(SYSTEM, 0, len(self._sides.partition(MODEL)[0])).text

    @cached_property
    def setup(self) -> tuple[int, int]:
        """Hashes of the instructions and of the tools' names; the second is 0 without tools."""
        return hash(self.system), hash(frozenset(self.prompt.tools)) if self.prompt.tools else 0

    @cached_property
    def instructions(self) -> str | None:
        """Where an agent tells the model how to act in text. None if it offers native tools instead."""
        if self.prompt.tools:
            return None
        return f"{self.system[:SEARCHED_CHARS]}\n{self.input(0).text[:SEARCHED_CHARS]}"

    def _turn(self, place: int) -> ChatTurn:
        if place not in self._turns:
            self._turns[place] = self._read(_side_at(place), *self._span(place))
        return self._turns[place]

    def _span(self, place: int) -> tuple[int, int]:
        starts, ends, last = self._from_start, self._from_end, 2 * self.length
        if place < self.length:
            while len(starts) < place + 2:
                starts.append(self._sides.find(_side_at(len(starts)), starts[-1]))
            return starts[place], starts[place + 1]
        while len(ends) < last - place + 2:
            ends.append(self._sides.rfind(_side_at(len(ends)), 0, ends[-1]) + 1)
        return ends[last - place + 1], ends[last - place]

    def _read(self, side: str, start: int, end: int) -> ChatTurn:
        turn = ChatTurn()
        for message in compress(self.prompt.messages[start:end], map(side.__eq__, self._sides[start:end])):
            self.prompt.read(message, turn)
        if side == USER and not turn.results:
            turn.texts = unwrapped(turn.texts)
        del turn.calls[:-_MOST_TOOL_USES], turn.results[:-_MOST_TOOL_USES]
        return turn


def _side_at(place: int) -> str:
    return MODEL if place % 2 else USER
