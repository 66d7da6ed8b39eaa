"""Recognises a conversation whose history the client has replaced by a summary."""

from itertools import islice

from analyzer.profiles.injected import is_summary as calls_itself_summary
from collector.providers.conversations.history import SEARCHED_CHARS, MessageHistory
from collector.providers.conversations.index import SHORTEST_QUOTE, CallIndex, TrackedConversation
from collector.providers.conversations.sessions import Session

_RECENT_CALLS = 256
_HEAD_CHARS = 2000
_ASKS_FOR_SUMMARY = ("summar", "sum up", "compact", "condense", "compress", "recap")


def asks_for_summary(prompt: str) -> bool:
    return any(map(prompt[:_HEAD_CHARS].lower().__contains__, _ASKS_FOR_SUMMARY))


def is_summary(text: str, conversation: TrackedConversation) -> bool:
    return _quotes_summary(text, conversation) or calls_itself_summary(text)


def _quotes_summary(text: str, conversation: TrackedConversation) -> bool:
    """Whether the text quotes the conversation's last reply, and that reply was asked to be a summary.

    A quote alone proves no compaction: a pipeline also hands each reply to its next task.
    """
    last = conversation.newest
    if last is None or not last.asks_for_summary or len(last.reply_tail) < SHORTEST_QUOTE:
        return False
    return text.find(last.reply_tail, 0, SEARCHED_CHARS) >= 0


def compacted(index: CallIndex, history: MessageHistory, session: Session) -> TrackedConversation | None:
    """The conversation that goes on in this request, though its history was replaced."""
    system, tools = history.setup
    idle = (record for record in islice(index.recent(), _RECENT_CALLS) if not record.pending)
    candidates = [
        conversation
        for record in idle
        if record is (conversation := record.conversation).newest
        and conversation.session == session.id
        and (conversation.step or (session.id and tools))
        and not conversation.is_side_call
        # Other side calls have other instructions and other tools.
        and bool(tools) == bool(conversation.tools)
        and (system == conversation.system or 0 != tools == conversation.tools)
    ]
    if not candidates:
        return None
    opening = [text for index in range(min(history.length + 1, 3)) for text in history.input(index).texts[-8:]]
    for conversation in candidates:
        if any(_quotes_summary(text, conversation) for text in opening):
            return conversation
    return candidates[0] if session.id or any(map(calls_itself_summary, opening)) else None
