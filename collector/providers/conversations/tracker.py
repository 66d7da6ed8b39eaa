"""Tell one process's conversations apart, and find what is new in each request.

A request is, in this order of trial: an addition to a history that the server keeps; a retry; a side call; an earlier
one that has grown or was built anew; the next step after a known reply; or, with no known reply in it, a sub-agent's
start, a repeat, a compacted history, or a new conversation. Replies in a history that were never seen are recovered.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

from analyzer.profiles.injected import is_side_prompt
from collector.providers.conversations.compaction import asks_for_summary, compacted, is_summary
from collector.providers.conversations.delta import Delta, added_since, item_hashes, read_delta, unreported
from collector.providers.conversations.history import MessageHistory, ReplyHashes, hash_input, hash_reply
from collector.providers.conversations.index import (
    LOOK_BACK,
    QUOTE_CHARS,
    CallIndex,
    CallRecord,
    Match,
    TrackedConversation,
)
from collector.providers.conversations.sessions import Session
from collector.providers.conversations.sub_agents import SubAgents
from collector.providers.conversations.text_actions import find_actions
from collector.providers.dialects.prompt import ChatTurn, ToolUse

_HEAD_CHARS = 32


@dataclass(slots=True)
class Placed:
    """Where a request belongs."""

    record: CallRecord
    delta: Delta
    context_tokens: int = 0  # of the history that the server keeps
    recovered: list[tuple[Delta, ChatTurn]] = field(default_factory=list)


class ConversationTracker:
    def __init__(self, name: str, is_server: Callable[[], bool]) -> None:
        self._name = name
        self._is_server = is_server
        self._numbers = itertools.count(1)
        self._serials = itertools.count(1)
        self._index = CallIndex()
        self._sub_agents = SubAgents()

    def match(self, history: MessageHistory, session: Session) -> Match | None:
        """The call whose reply this request carries on from."""
        if history.prompt.partial or self._retried(history, session):
            return None
        match = self._index.match(history, session)
        if match and match.record.opening != history.opening and self._is_excerpt(history):
            known = match.record.conversation
            return None if known.tools and known.system != history.setup[0] else match
        return match

    def place(self, history: MessageHistory, session: Session, match: Match | None) -> Placed:
        if history.prompt.partial:
            return self._place_stored(history, session)
        if not match and (failed := self._retried(history, session)):
            return self._add(history, failed.conversation, None, history.length, again=True)
        if _is_side_call(history, match):
            return self._place_side_call(history, session)
        if match and _follows_its_summary(history, match.record) and (main := compacted(self._index, history, session)):
            return self._resume(history, main)
        if grown := self._place_grown(history, session):
            return grown
        return self._place_after(history, session, match) if match else self._place_unmatched(history, session)

    def place_prewarm(self) -> Placed:
        """A request that only fills a cache is no step of any conversation, and is not remembered."""
        conversation = TrackedConversation(f"{self._name}/prewarm", "")
        return Placed(CallRecord(next(self._serials), conversation, 0, 0, 0, 0, ReplyHashes()), Delta())

    def answer(self, record: CallRecord, reply: ChatTurn, instructions: str | None, response_id: str = "") -> ChatTurn:
        """Remember a call's reply, and return it as the log shows it. `instructions` is None with native tools."""
        record.pending = False
        record.reply = hash_reply(reply)
        record.reply_tail = reply.text.rstrip()[-QUOTE_CHARS:].lstrip()
        self._index.link(
            record, record.reply.ids, record.reply.content, hash(("response", response_id)) if response_id else 0
        )
        text, calls = reply.text, reply.calls
        if not calls and instructions is not None:
            found = find_actions(text, instructions)
            text, calls = found.text, found.calls
            record.has_text_actions, record.certain = bool(calls), found.certain
            if found.last_note:
                record.reply_tail, record.is_quoted_in_part = found.last_note[-QUOTE_CHARS:], True
        calls = [
            ToolUse(call.id or f"call_{record.serial}_{n}", call.name, call.arguments) for n, call in enumerate(calls)
        ]
        record.calls = [(call.id, call.name) for call in calls]
        for call in calls:
            self._sub_agents.note(record, call)
        return ChatTurn([text], calls)

    def by_response(self, response_id: str) -> CallRecord | None:
        return next(self._index.find(hash(("response", response_id))), None)

    def _retried(self, history: MessageHistory, session: Session) -> CallRecord | None:
        before = history.reply_hashes(history.length - 1)
        for record in self._index.find(hash_input(history.input(history.length))):
            same = (record.length, record.opening, record.before) == (history.length, history.opening, before)
            if (
                same
                and record.failed
                and record is record.conversation.newest
                and record.conversation.session == session.id
            ):
                return record
        return None

    def _place_stored(self, history: MessageHistory, session: Session) -> Placed:
        previous = self.by_response(history.prompt.previous_response)
        if previous is None:
            # A response that was not seen: only the session's id, or an earlier attempt, says whose it is.
            key = hash(("unseen", history.prompt.previous_response or session.id))
            attempt = next(self._index.find(key), None)
            known = attempt.conversation if attempt else session.id and self._index.main_conversation(session.id)
            conversation = known or self._start(history, session)
            previous = None if history.prompt.previous_response else conversation.newest
            if previous is None or previous.failed:
                again = attempt is not None and attempt is conversation.newest
                placed = self._add(history, conversation, None, history.length, again=again)
                self._index.link(placed.record, key)
                return placed
        placed = self._add(history, self._same_or_fork(previous, history, session), previous, history.length)
        placed.record.length, placed.record.opening = previous.length + 1, previous.opening
        placed.context_tokens = previous.tokens
        return placed

    def _place_after(self, history: MessageHistory, session: Session, match: Match) -> Placed:
        record, reply = match.record, history.reply(match.index)
        conversation = self._same_or_fork(record, history, session)
        recovered = []
        if (
            record.failed
            and not record.continued
            and (not record.reply.content or len(reply.calls) > len(record.calls))
        ):
            record.failed = False  # the client read a reply that was lost here
            recovered.append((Delta(), self.answer(record, reply, history.instructions)))
        placed = self._recover(history, conversation, record, match.index + 1)
        placed.recovered[:0] = recovered
        return placed

    def _same_or_fork(self, record: CallRecord, history: MessageHistory, session: Session) -> TrackedConversation:
        """The record's own conversation, unless that has since gone another way: then this is a fork of it."""
        conversation = record.conversation
        is_newest = conversation.step in (record.serial, record.after)
        rewound = bool(session.id) and record.continued
        if conversation.session == session.id and (is_newest or rewound) and not _is_next_item(record, history):
            return conversation
        fork = self._start(history, session)
        fork.parent = fork.parent or conversation.parent
        return fork

    def _place_grown(self, history: MessageHistory, session: Session) -> Placed | None:
        for age, record in enumerate(self._index.find(_head_hash(history, history.length))):
            is_open = not record.continued and record.conversation.session == session.id
            if is_open and (record.calls or age < LOOK_BACK) and (added := added_since(record, history)) is not None:
                conversation = self._same_or_fork(record, history, session)
                return self._add(history, conversation, record, history.length, new=ChatTurn([added]))
        return None

    def _place_unmatched(self, history: MessageHistory, session: Session) -> Placed:
        parent = self._sub_agents.parent_of(history) if history.length == 0 else None
        if parent is None and (equal := self._repeated(history, session)):
            return self._add(history, equal, None, 0, again=True)
        if parent is None and (conversation := compacted(self._index, history, session)):
            if conversation.newest and conversation.newest.opening == history.opening and history.length > LOOK_BACK:
                return self._recover(history, conversation, None, history.length - LOOK_BACK)
            return self._resume(history, conversation)
        if self._is_excerpt(history):
            return self._place_side_call(history, session)
        conversation = self._start(history, session)
        conversation.parent = parent.id if parent else conversation.parent
        return self._recover(history, conversation, None, max(history.length - LOOK_BACK, 0))

    def _place_side_call(self, history: MessageHistory, session: Session) -> Placed:
        """It asks about turns that are logged already, so only its question is new.

        If it is refused, it may come again with fewer of those turns.
        """
        question = ChatTurn(history.input(history.length).texts)
        key = hash(("side call", session.id, hash_input(question)))
        last = next(self._index.find(key), None)
        conversation = (
            last.conversation if last and last.failed and not last.continued else self._start(history, session)
        )
        conversation.is_side_call = True
        placed = self._add(history, conversation, None, history.length, again=bool(conversation.calls), new=question)
        self._index.link(placed.record, key)
        return placed

    def _is_excerpt(self, history: MessageHistory) -> bool:
        """Whether this is a side call that shows the model some logged turns, and asks about them."""
        if history.prompt.tools or not history.length or not history.reply(0).calls:
            return False
        return any(self._index.find(history.reply_hashes(0).content))

    def _repeated(self, history: MessageHistory, session: Session) -> TrackedConversation | None:
        """The conversation whose opening this one repeats, perhaps with more added, after a dropped reply."""
        if history.length:
            return None
        opening, setup = item_hashes(history.input(0)), history.setup
        equals = [
            record.conversation
            for record in self._index.find(_head_hash(history, 0))
            if record is record.conversation.newest
            and not record.pending
            and record.conversation.session == session.id
            and (record.conversation.system, record.conversation.tools) == setup
            and record.conversation.reported <= opening
        ]
        if not equals:
            return None
        equal = equals[0]
        if session.id or equal.reported != opening:
            return equal
        # While a tool call is open, a second equal opening is more likely a parallel conversation. A third is not.
        is_parallel = len(equals) == 1 and equal.calls == 1 and equal.tools and equal.newest and equal.newest.calls
        # In a server, equal openings come from different users.
        return None if is_parallel or self._is_server() else equal

    def _resume(self, history: MessageHistory, conversation: TrackedConversation) -> Placed:
        """Places a request after a compaction. Its summary and restated task are left out: they are no new prompt."""
        last = history.input(history.length)
        summaries = [n for n, text in enumerate(last.texts) if is_summary(text, conversation)]
        after_summary = last.texts[summaries[-1] + 1 :] if summaries else last.texts
        new = ChatTurn([text for text in after_summary if hash(text) not in conversation.task], results=last.results)
        return self._add(history, conversation, conversation.newest, history.length, new=new)

    def _start(self, history: MessageHistory, session: Session) -> TrackedConversation:
        parent = self._index.main_conversation(session.parent) if session.parent else None
        # A parent whose traffic was never read is logged from its transcript, under its own id.
        parent_id = parent.id if parent else session.parent
        conversation = TrackedConversation(f"{self._name}/{next(self._numbers)}", session.id, parent_id)
        conversation.task = frozenset(map(hash, history.input(0).texts[-16:]))
        return conversation

    def _recover(
        self, history: MessageHistory, conversation: TrackedConversation, previous: CallRecord | None, first: int
    ) -> Placed:
        """Recover the exchanges from `first` on, then place the request itself."""
        recovered = []
        for index in range(first, history.length):
            missed = self._add(history, conversation, previous, index)
            previous, missed.record.recovered = missed.record, True
            recovered.append((missed.delta, self.answer(previous, history.reply(index), history.instructions)))
        placed = self._add(history, conversation, previous, history.length)
        placed.recovered = recovered
        return placed

    def _add(
        self,
        history: MessageHistory,
        conversation: TrackedConversation,
        previous: CallRecord | None,
        index: int,
        *,
        again: bool = False,
        new: ChatTurn | None = None,
    ) -> Placed:
        """Add the call that sent input `index`. With `again`, it stands where the conversation's newest call stood."""
        turn = history.input(index)
        if previous:
            again = conversation.step == previous.serial
            conversation.step, previous.continued = previous.serial, True
        if again and conversation.newest and conversation.newest.failed:
            conversation.newest.continued = True  # by this retry
        if new is None:
            new = unreported(turn, conversation.reported) if again else turn
        answered = None if again and not new.results else previous
        delta = read_delta(new, answered, history.reply(index - 1) if index else ChatTurn(), conversation)

        before = history.reply_hashes(index - 1)
        record = CallRecord(
            next(self._serials), conversation, conversation.step, index, history.opening, hash_input(turn), before
        )
        record.asks_for_summary = asks_for_summary(delta.prompt or turn.text)
        self._index.add(record)
        self._index.link(record, record.input)
        if (index == 0 or turn.texts) and not history.prompt.partial:
            text = turn.text.rstrip()
            record.text_size, record.text_hash, record.trailer_size = len(text), hash(text), len(history.trailer)
            self._index.link(record, _head_hash(history, index))
        may_omit_tools = history.prompt.partial or (conversation.tools and record.asks_for_summary)
        if history.prompt.tools or not may_omit_tools:
            conversation.system, conversation.tools = history.setup
        conversation.newest, conversation.reported = record, item_hashes(turn)
        conversation.calls += 1
        return Placed(record, delta)


def _is_side_call(history: MessageHistory, match: Match | None) -> bool:
    """A request that is the first to bring some results is a turn all the same: none may bring them again."""
    last = history.input(history.length)
    has_new_results = last.results and match and not match.record.continued
    return bool(history.length) and not has_new_results and any(map(is_side_prompt, last.texts))


def _follows_its_summary(history: MessageHistory, record: CallRecord) -> bool:
    """Whether a reply in this history is a summary that a call without tools or history wrote."""
    is_one_shot = record.conversation.calls == 1 and not record.conversation.tools
    return is_one_shot and bool(history.prompt.tools) and record.opening != history.opening


def _is_next_item(record: CallRecord, history: MessageHistory) -> bool:
    """Whether the record is the last of a prompt's examples, and another question than before now follows it."""
    if not (record.recovered and record.continued) or record.conversation.session:
        return False
    is_asked_again = record.conversation.reported <= item_hashes(history.input(history.length))
    return not is_asked_again or record.conversation.system != history.setup[0]


def _head_hash(history: MessageHistory, index: int) -> int:
    """A hash that stays the same when more is added to this input."""
    if index:
        return hash(("head", index, history.opening))
    return hash(("head", *(text[:_HEAD_CHARS] for text in history.input(0).texts[:1])))
