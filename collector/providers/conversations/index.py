"""The calls that a process has made, and which of them a new request carries on from.

Clients trim, clear and rewrite their histories, and a looping agent's turns are all alike, so no single comparison
will do. Each remembered call is scored against the request's replies, newest first. The usual request is settled by
its last reply alone.
"""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from collector.providers.conversations.history import MessageHistory, ReplyHashes, hash_input
from collector.providers.conversations.prefix import Prefix
from collector.providers.conversations.sessions import Session
from collector.providers.estimates import Estimator

LOOK_BACK = 32  # replies searched, and so the most turns that one request can recover
QUOTE_CHARS = 80  # kept of a reply's end, to find it again inside a later prompt
SHORTEST_QUOTE = 20
_MAX_RECORDS = 8192
_MAX_PER_KEY = 256

# What each agreement between a remembered call and a place in a history is worth.
_IDS, _OPENING, _CONTENT, _INPUT, _NOT_CONTINUED, _PLACE, _REPLY_BEFORE = 16, 8, 4, 4, 3, 2, 1
_ENOUGH = _CONTENT + _NOT_CONTINUED + _REPLY_BEFORE
_CERTAIN = _CONTENT + _INPUT + _OPENING + _NOT_CONTINUED + _PLACE


@dataclass(slots=True, eq=False)
class TrackedConversation:
    id: str
    session: str
    parent: str = ""
    system: int = 0
    tools: int = 0  # 0 without native tools
    calls: int = 0
    step: int = 0  # the serial of the record that its newest request carried on from
    newest: "CallRecord | None" = None
    reported: Counter[int] = field(default_factory=Counter)  # the hashes of its newest input's texts and results
    task: frozenset[int] = frozenset()  # the texts of its first input
    acts_in_text: bool = False
    is_side_call: bool = False  # it holds a copy of another's history, and perhaps its tools
    prefix: Prefix = field(default_factory=Prefix)
    estimator: Estimator = field(default_factory=Estimator)


@dataclass(slots=True, eq=False)
class CallRecord:
    """One call. It keeps hashes, not text."""

    serial: int
    conversation: TrackedConversation
    after: int  # the serial of the record that it carried on from
    length: int  # replies in its history
    opening: int
    input: int
    before: ReplyHashes
    pending: bool = True
    failed: bool = False
    continued: bool = False
    recovered: bool = False
    reply: ReplyHashes = field(default_factory=ReplyHashes)
    calls: list[tuple[str, str]] = field(default_factory=list)  # id and name, as logged
    has_text_actions: bool = False  # its tool calls were written as text
    certain: bool = False  # and are surely meant to be run
    asks_for_summary: bool = False
    reply_tail: str = ""
    is_quoted_in_part: bool = False  # `reply_tail` is a note in the reply, which a prompt that is built anew holds
    tokens: int = 0  # the context's size after the reply
    text_size: int = 0  # of its last input, which may come back with more at its end
    text_hash: int = 0
    trailer_size: int = 0  # so may this
    keys: list[int] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Match:
    record: CallRecord
    index: int  # of its reply in the history


class CallIndex:
    def __init__(self) -> None:
        self._all: deque[CallRecord] = deque()
        self._by_key: dict[int, list[CallRecord]] = {}

    def add(self, record: CallRecord) -> None:
        self._all.append(record)
        if len(self._all) > _MAX_RECORDS:
            self._forget(self._all.popleft())

    def link(self, record: CallRecord, *keys: int) -> None:
        if record.serial < self._all[0].serial:
            return  # forgotten while it waited for its reply
        for key in filter(None, keys):
            linked = self._by_key.setdefault(key, [])
            linked.append(record)
            del linked[:-_MAX_PER_KEY]
            record.keys.append(key)

    def find(self, key: int) -> Iterator[CallRecord]:
        """The calls stored under this key, newest first."""
        return reversed(self._by_key.get(key, []))

    def recent(self) -> Iterator[CallRecord]:
        return reversed(self._all)

    def main_conversation(self, session_id: str) -> TrackedConversation | None:
        """Of those that share a session's id, the newest that has tools and is no side call."""
        sharing = [record.conversation for record in self.recent() if record.conversation.session == session_id]
        return max(sharing, key=lambda it: bool(it.tools) and not it.is_side_call, default=None)

    def match(self, history: MessageHistory, session: Session) -> Match | None:
        best, best_rank = None, (_ENOUGH - 1, 1 << 62)
        for index in reversed(range(max(history.length - LOOK_BACK - 1, 0), history.length)):
            hashes, asked = history.reply_hashes(index), hash_input(history.input(index))
            found_later = best is not None
            for record in {record for key in (hashes.ids, hashes.content, asked) for record in self.find(key)}:
                if found_later and record.continued:
                    continue  # the turns after it were seen, and must not be recovered
                rank = (_score(record, history, index, asked, session), record.serial)
                if rank > best_rank:
                    best, best_rank = Match(record, index), rank
            if best_rank[0] >= _CERTAIN:
                break
        return _latest_alike(best, history) if best else None

    def _forget(self, record: CallRecord) -> None:
        for key in record.keys:
            linked = self._by_key.get(key, [])
            if record in linked:
                linked.remove(record)
            if not linked:
                self._by_key.pop(key, None)


def _latest_alike(match: Match, history: MessageHistory) -> Match:
    """Moves a match on to the conversation's newest call, where the request continues that call.

    A looping client that sends only its last few turns sends equal requests, which would all match the first. A client
    may also rewrite the newest reply, so that only the history before it matches.
    """
    newest, last = match.record.conversation.newest, history.length - 1
    if newest is None or newest.failed or not newest.reply.content:
        return match
    if match.record.length == match.index < newest.length == last and not newest.continued:
        return Match(newest, last)
    is_example = match.record.recovered and match.index == last and match.record.input != newest.input
    if is_example or newest.reply != history.reply_hashes(last):
        return match
    return Match(newest, last) if match.record.continued or history.length <= newest.length else match


def _score(record: CallRecord, history: MessageHistory, index: int, asked: int, session: Session) -> int:
    hashes = history.reply_hashes(index)
    same_ids = bool(hashes.ids) and hashes.ids == record.reply.ids
    same_content = bool(hashes.content) and hashes.content == record.reply.content
    same_input, same_opening, same_place = (
        asked == record.input,
        history.opening == record.opening,
        index == record.length,
    )
    if record.conversation.session != session.id:
        return _ENOUGH if same_ids and same_content else 0  # a sub-agent that inherits its parent's history
    # A reply that was rewritten, or never read, is known by the request that it answered.
    same_request = same_input and same_opening and (same_place or not record.continued)
    # Ids alone prove nothing: small servers start each conversation at call_0.
    if not (same_content or same_request or (same_ids and (same_input or same_opening))):
        return 0
    if hashes.ids and record.reply.ids and not same_ids and not (same_opening and same_place):
        return 0
    # A sliding window may have dropped all that came before the reply.
    nothing_before = index == 0 and record.length > 0
    return (
        _IDS * same_ids
        + _CONTENT * same_content
        + _INPUT * same_input
        + _OPENING * same_opening
        + _NOT_CONTINUED * (not record.continued)
        + _PLACE * same_place
        + _REPLY_BEFORE * (nothing_before or (index > 0 and history.reply_hashes(index - 1) == record.before))
    )
