"""The calls that a process has made, and which of them a new request carries on from.

Clients trim, clear and rewrite their histories, and a looping agent's turns are all alike, so no single comparison
will do. Each remembered call is scored against the request's replies, newest first. The usual request is settled by
its last reply alone.
"""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from collector.providers.history import History, ReplyMarks, mark_input
from collector.providers.sessions import Session

LOOK_BACK = 32  # replies searched, and so the most turns that one request can recover
_MAX_POINTS = 2048
_MAX_PER_MARK = 256

# What each agreement between a remembered call and a place in a history is worth.
_IDS, _OPENING, _CONTENT, _INPUT, _NOT_CONTINUED, _PLACE, _REPLY_BEFORE = 16, 8, 4, 4, 3, 2, 1
_ENOUGH = _CONTENT + _NOT_CONTINUED + _REPLY_BEFORE
_CERTAIN = _CONTENT + _INPUT + _OPENING + _NOT_CONTINUED + _PLACE


@dataclass(slots=True, eq=False)
class Conversation:
    id: str
    session: str
    parent: str = ""
    system: int = 0
    tools: int = 0  # 0 without native tools
    calls: int = 0
    step: int = 0  # the serial of the point that its newest request carried on from
    newest: "Point | None" = None
    told: Counter[int] = field(default_factory=Counter)  # the pieces of its newest input
    task: frozenset[int] = frozenset()  # the texts of its first input
    acts_in_text: bool = False


@dataclass(slots=True, eq=False)
class Point:
    """One call. It keeps marks, not text."""

    serial: int
    conversation: Conversation
    after: int  # the serial of the point that it carried on from
    length: int  # replies in its history
    opening: int
    input: int
    before: ReplyMarks
    pending: bool = True
    failed: bool = False
    continued: bool = False
    reply: ReplyMarks = field(default_factory=ReplyMarks)
    calls: list[tuple[str, str]] = field(default_factory=list)  # id and name, as logged
    lifted: bool = False  # its calls were written as text
    certain: bool = False  # and are surely meant to be run
    asks_for_summary: bool = False
    last_words: str = ""
    tokens: int = 0  # the context's size after the reply
    text_size: int = 0  # of a prompt that is one text: it may come back with more at its end
    text_mark: int = 0
    keys: list[int] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Match:
    point: Point
    index: int  # of its reply in the history


class Points:
    def __init__(self) -> None:
        self._all: deque[Point] = deque()
        self._by_key: dict[int, list[Point]] = {}

    def add(self, point: Point) -> None:
        self._all.append(point)
        if len(self._all) > _MAX_POINTS:
            self._forget(self._all.popleft())

    def file(self, point: Point, *keys: int) -> None:
        if point.serial < self._all[0].serial:
            return  # forgotten while it waited for its reply
        for key in filter(None, keys):
            filed = self._by_key.setdefault(key, [])
            filed.append(point)
            del filed[:-_MAX_PER_MARK]
            point.keys.append(key)

    def under(self, key: int) -> Iterator[Point]:
        """Newest first."""
        return reversed(self._by_key.get(key, []))

    def recent(self) -> Iterator[Point]:
        return reversed(self._all)

    def match(self, history: History, session: Session) -> Match | None:
        best, best_rank = None, (_ENOUGH - 1, 1 << 62)
        for index in reversed(range(max(history.length - LOOK_BACK - 1, 0), history.length)):
            marks, asked = history.reply_marks(index), mark_input(history.input(index))
            found_later = best is not None
            for point in {point for key in (marks.ids, marks.content, asked) for point in self.under(key)}:
                if found_later and point.continued:
                    continue  # the turns after it were seen, and must not be recovered
                rank = (_score(point, history, index, asked, session), point.serial)
                if rank > best_rank:
                    best, best_rank = Match(point, index), rank
            if best_rank[0] >= _CERTAIN:
                break
        return _latest_alike(best, history) if best else None

    def _forget(self, point: Point) -> None:
        for key in point.keys:
            filed = self._by_key.get(key, [])
            if point in filed:
                filed.remove(point)
            if not filed:
                self._by_key.pop(key, None)


def _latest_alike(match: Match, history: History) -> Match:
    """Through a short window a loop's every request looks like its second. It is still the newest reply's answer."""
    newest, last = match.point.conversation.newest, history.length - 1
    if newest is None or newest.failed or not newest.reply.content or newest.reply != history.reply_marks(last):
        return match
    return Match(newest, last) if match.point.continued or history.length <= newest.length else match


def _score(point: Point, history: History, index: int, asked: int, session: Session) -> int:
    marks = history.reply_marks(index)
    same_ids = bool(marks.ids) and marks.ids == point.reply.ids
    same_content = bool(marks.content) and marks.content == point.reply.content
    same_input, same_opening, same_place = asked == point.input, history.opening == point.opening, index == point.length
    if point.conversation.session != session.id:
        return _ENOUGH if same_ids and same_content else 0  # a sub-agent that inherits its parent's history
    # A reply that was rewritten, or never read, is known by the request that it answered.
    same_request = same_input and same_opening and (same_place or not point.continued)
    # Ids alone prove nothing: small servers start each conversation at call_0.
    if not (same_content or same_request or (same_ids and (same_input or same_opening))):
        return 0
    if marks.ids and point.reply.ids and not same_ids and not (same_opening and same_place):
        return 0
    # A sliding window may have dropped all that came before the reply.
    nothing_before = index == 0 and point.length > 0
    return (
        _IDS * same_ids
        + _CONTENT * same_content
        + _INPUT * same_input
        + _OPENING * same_opening
        + _NOT_CONTINUED * (not point.continued)
        + _PLACE * same_place
        + _REPLY_BEFORE * (nothing_before or (index > 0 and history.reply_marks(index - 1) == point.before))
    )
