"""Tell one process's conversations apart, and find what is new in each request.

A request is, in this order of trial: a delta on a stored response; a retry; the next step after a known reply; or,
with no known reply in it, a prompt that has grown, a sub-agent's start, a repeat, a compacted history, or a new
conversation. Replies in a history that were never seen are recovered.
"""

import itertools
from dataclasses import dataclass, field

from collector.providers.dialect import Call, Turn
from collector.providers.history import History, mark_input, mark_reply
from collector.providers.kinship import (
    QUOTE_CHARS,
    Errands,
    asks_for_summary,
    compacted,
    is_summary,
    main_conversation,
    marks_of_setup,
)
from collector.providers.news import News, pieces, read_news, untold
from collector.providers.points import LOOK_BACK, Conversation, Match, Point, Points
from collector.providers.sessions import Session
from collector.providers.text_actions import lift

_HEAD_CHARS = 32


@dataclass(slots=True)
class Placed:
    """Where a request belongs."""

    point: Point
    news: News
    context_tokens: int = 0  # of the history that the server keeps
    recovered: list[tuple[News, Turn]] = field(default_factory=list)


class Conversations:
    def __init__(self, name: str) -> None:
        self._name = name
        self._numbers = itertools.count(1)
        self._serials = itertools.count(1)
        self._points = Points()
        self._errands = Errands()

    def match(self, history: History, session: Session) -> Match | None:
        """The call whose reply this request carries on from."""
        if history.prompt.partial or self._retried(history, session):
            return None
        match = self._points.match(history, session)
        if match and match.point.opening != history.opening and self._is_excerpt(history):
            known = match.point.conversation
            return None if known.tools and known.system != marks_of_setup(history)[0] else match
        return match

    def place(self, history: History, session: Session, match: Match | None) -> Placed:
        if history.prompt.partial:
            return self._place_delta(history, session)
        if match:
            return self._place_after(history, session, match)
        if failed := self._retried(history, session):
            return self._ask(history, failed.conversation, None, history.length, again=True)
        return self._place_grown(history, session) or self._place_unmatched(history, session)

    def answer(self, point: Point, reply: Turn, instructions: str | None, response_id: str = "") -> Turn:
        """Remember a call's reply, and return it as the log shows it. `instructions` is None with native tools."""
        point.pending = False
        point.reply = mark_reply(reply)
        point.last_words = reply.text.rstrip()[-QUOTE_CHARS:].lstrip()
        self._points.file(
            point, point.reply.ids, point.reply.content, hash(("response", response_id)) if response_id else 0
        )
        text, calls = reply.text, reply.calls
        if not calls and instructions is not None:
            lifted = lift(text, instructions)
            text, calls = lifted.text, lifted.calls
            point.lifted, point.certain = bool(calls), lifted.certain
        calls = [Call(call.id or f"call_{point.serial}_{n}", call.name, call.arguments) for n, call in enumerate(calls)]
        point.calls = [(call.id, call.name) for call in calls]
        for call in calls:
            self._errands.note(point, call)
        return Turn([text], calls)

    def by_response(self, response_id: str) -> Point | None:
        return next(self._points.under(hash(("response", response_id))), None)

    def _retried(self, history: History, session: Session) -> Point | None:
        before = history.reply_marks(history.length - 1)
        for point in self._points.under(mark_input(history.input(history.length))):
            same = (point.length, point.opening, point.before) == (history.length, history.opening, before)
            if (
                same
                and point.failed
                and point is point.conversation.newest
                and point.conversation.session == session.id
            ):
                return point
        return None

    def _place_delta(self, history: History, session: Session) -> Placed:
        previous = self.by_response(history.prompt.previous_response)
        if previous is None:
            # A response that was not seen: only the session's id, or an earlier attempt, says whose it is.
            key = hash(("unseen", history.prompt.previous_response or session.id))
            attempt = next(self._points.under(key), None)
            known = attempt.conversation if attempt else session.id and main_conversation(self._points, session.id)
            conversation = known or self._start(history, session)
            previous = None if history.prompt.previous_response else conversation.newest
            if previous is None or previous.failed:
                again = attempt is not None and attempt is conversation.newest
                placed = self._ask(history, conversation, None, history.length, again=again)
                self._points.file(placed.point, key)
                return placed
        placed = self._ask(history, self._line_of(previous, history, session), previous, history.length)
        placed.point.length, placed.point.opening = previous.length + 1, previous.opening
        placed.context_tokens = previous.tokens
        return placed

    def _place_after(self, history: History, session: Session, match: Match) -> Placed:
        point, reply = match.point, history.reply(match.index)
        conversation = self._line_of(point, history, session)
        recovered = []
        if point.failed and not point.continued and (not point.reply.content or len(reply.calls) > len(point.calls)):
            point.failed = False  # the client read a reply that was lost here
            recovered.append((News(), self.answer(point, reply, history.instructions)))
        placed = self._catch_up(history, conversation, point, match.index + 1)
        placed.recovered[:0] = recovered
        return placed

    def _line_of(self, point: Point, history: History, session: Session) -> Conversation:
        """The point's own conversation, unless that has since gone another way: then this is a fork of it."""
        conversation = point.conversation
        on_its_line = conversation.step in (point.serial, point.after)
        rewound = bool(session.id) and point.continued
        if conversation.session == session.id and (on_its_line or rewound):
            return conversation
        fork = self._start(history, session)
        fork.parent = fork.parent or conversation.parent
        return fork

    def _place_grown(self, history: History, session: Session) -> Placed | None:
        """Classic ReAct agents send one text, and add each reply and its observation to the end of it."""
        text = history.input(0).text if history.length == 0 else ""
        for point in itertools.islice(self._points.under(_head_mark(history)), LOOK_BACK):
            size = point.text_size
            if point.continued or not point.last_words or not 0 < size < len(text):
                continue
            _, echo, added = text[size:].partition(point.last_words)
            if echo and point.conversation.session == session.id and hash(text[:size]) == point.text_mark:
                conversation = self._line_of(point, history, session)
                return self._ask(history, conversation, point, 0, new=Turn([added.strip()]))
        return None

    def _place_unmatched(self, history: History, session: Session) -> Placed:
        sender = self._errands.sender(history) if history.length == 0 else None
        if sender is None and (twin := self._twin(history, session)):
            return self._ask(history, twin, None, 0, again=True)
        if sender is None and (conversation := compacted(self._points, history, session)):
            if conversation.newest and conversation.newest.opening == history.opening and history.length > LOOK_BACK:
                return self._catch_up(history, conversation, None, history.length - LOOK_BACK)
            return self._resume(history, conversation)
        conversation = self._start(history, session)
        conversation.parent = sender.id if sender else conversation.parent
        if self._is_excerpt(history):
            return self._ask(history, conversation, None, history.length, new=Turn(history.input(history.length).texts))
        return self._catch_up(history, conversation, None, max(history.length - LOOK_BACK, 0))

    def _is_excerpt(self, history: History) -> bool:
        """A side call may show the model some turns that are logged already, and ask about them."""
        if history.prompt.tools or not history.length or not history.reply(0).calls:
            return False
        return any(self._points.under(history.reply_marks(0).content))

    def _twin(self, history: History, session: Session) -> Conversation | None:
        """The conversation whose opening this one repeats, perhaps with more added, after a dropped reply."""
        if history.length:
            return None
        opening, setup = pieces(history.input(0)), marks_of_setup(history)
        twins = [
            point.conversation
            for point in self._points.under(_head_mark(history))
            if point is point.conversation.newest
            and not point.pending
            and point.conversation.session == session.id
            and (point.conversation.system, point.conversation.tools) == setup
            and point.conversation.told <= opening
        ]
        if not twins:
            return None
        # While a tool call is open, a second equal opening is more likely a parallel conversation. A third is not.
        twin = twins[0]
        is_parallel = len(twins) == 1 and twin.calls == 1 and twin.tools and twin.newest and twin.newest.calls
        return None if is_parallel and twin.told == opening and not session.id else twin

    def _resume(self, history: History, conversation: Conversation) -> Placed:
        """After a compaction. The summary and the restated task are no news: they would pass for a new request."""
        last = history.input(history.length)
        summaries = [n for n, text in enumerate(last.texts) if is_summary(text, conversation)]
        after_summary = last.texts[summaries[-1] + 1 :] if summaries else last.texts
        new = Turn([text for text in after_summary if hash(text) not in conversation.task], results=last.results)
        return self._ask(history, conversation, conversation.newest, history.length, new=new)

    def _start(self, history: History, session: Session) -> Conversation:
        parent = main_conversation(self._points, session.parent) if session.parent else None
        # A parent whose traffic was never read is logged from its transcript, under its own id.
        parent_id = parent.id if parent else session.parent
        conversation = Conversation(f"{self._name}/{next(self._numbers)}", session.id, parent_id)
        conversation.task = frozenset(map(hash, history.input(0).texts[-16:]))
        return conversation

    def _catch_up(self, history: History, conversation: Conversation, previous: Point | None, first: int) -> Placed:
        """Recover the exchanges from `first` on, then place the request itself."""
        recovered = []
        for index in range(first, history.length):
            missed = self._ask(history, conversation, previous, index)
            previous = missed.point
            recovered.append((missed.news, self.answer(previous, history.reply(index), history.instructions)))
        placed = self._ask(history, conversation, previous, history.length)
        placed.recovered = recovered
        return placed

    def _ask(
        self,
        history: History,
        conversation: Conversation,
        previous: Point | None,
        index: int,
        *,
        again: bool = False,
        new: Turn | None = None,
    ) -> Placed:
        """Add the call that sent input `index`. With `again`, it stands where the conversation's newest call stood."""
        turn = history.input(index)
        if previous:
            again = conversation.step == previous.serial
            conversation.step, previous.continued = previous.serial, True
        if again and conversation.newest and conversation.newest.failed:
            conversation.newest.continued = True  # by this retry
        if new is None:
            new = untold(turn, conversation.told) if again else turn
        answered = None if again and not new.results else previous
        news = read_news(new, answered, history.reply(index - 1).calls if index else [], conversation)

        before = history.reply_marks(index - 1)
        point = Point(
            next(self._serials), conversation, conversation.step, index, history.opening, mark_input(turn), before
        )
        point.asks_for_summary = asks_for_summary(news.prompt or turn.text)
        self._points.add(point)
        self._points.file(point, point.input)
        if index == 0 and not history.prompt.partial:
            text = turn.text.rstrip()
            point.text_size, point.text_mark = len(text), hash(text)
            self._points.file(point, _head_mark(history))
        if not history.prompt.partial or history.prompt.tools:
            conversation.system, conversation.tools = marks_of_setup(history)
        conversation.newest, conversation.told = point, pieces(turn)
        conversation.calls += 1
        return Placed(point, news)


def _head_mark(history: History) -> int:
    """Of the start of the first message, which stays when more is added."""
    return hash(("head", *(text[:_HEAD_CHARS] for text in history.input(0).texts[:1])))
