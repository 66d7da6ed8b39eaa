"""Whose is a request that carries on from no known reply? It may follow a compaction, or start a sub-agent."""

import re
from collections import deque
from dataclasses import dataclass
from itertools import islice

from collector.providers.dialect import Call
from collector.providers.history import History
from collector.providers.points import Conversation, Point, Points
from collector.providers.sessions import Session
from collector.providers.values import obj

QUOTE_CHARS = 80
_RECENT_POINTS = 256
_SEARCHED_CHARS = 100_000
_HEAD_CHARS = 2000
_SHORTEST_QUOTE = 20
_SUMMARY = re.compile(
    r"\bsummary of (the |our |your |this )?(\w+ )?(conversation|session|work so far|progress|history)\b"
    r"|<state_snapshot>"
    r"|\b(conversation|context|session) (summary|(was|has been) (compacted|summari[sz]ed))\b|\bsummary so far\b"
    r"|\bcontinued from a previous conversation\b|\bproduced a summary of its thinking\b|\A\W{0,3}summary\W{0,3}[:>\n]",
    re.IGNORECASE,
)
_ASKS_FOR_SUMMARY = ("summar", "sum up", "compact", "condense", "compress", "recap")
_TASK_FIELD = re.compile("prompt|task|message|instruction|request|input|goal|question", re.IGNORECASE)
_DELEGATING_TOOL = re.compile("agent|task|delegate|spawn|hand_?off", re.IGNORECASE)


def marks_of_setup(history: History) -> tuple[int, int]:
    tools = history.prompt.tools
    return hash(history.system), hash(frozenset(tools)) if tools else 0


def asks_for_summary(prompt: str) -> bool:
    return any(map(prompt[:_HEAD_CHARS].lower().__contains__, _ASKS_FOR_SUMMARY))


def is_summary(text: str, conversation: Conversation) -> bool:
    return _quotes_summary(text, conversation) or _calls_itself_summary(text)


def _calls_itself_summary(text: str) -> bool:
    return bool(_SUMMARY.search(text[:_HEAD_CHARS]))


def _quotes_summary(text: str, conversation: Conversation) -> bool:
    """A pipeline quotes a reply too, when it hands it to the next task. So a summary must have been asked for."""
    last = conversation.newest
    if last is None or not last.asks_for_summary or len(last.last_words) < _SHORTEST_QUOTE:
        return False
    return text.find(last.last_words, 0, _SEARCHED_CHARS) >= 0


def compacted(points: Points, history: History, session: Session) -> Conversation | None:
    """The conversation that goes on in this request, though its history was replaced."""
    system, tools = marks_of_setup(history)
    idle = (point for point in islice(points.recent(), _RECENT_POINTS) if not point.pending)
    candidates = [
        conversation
        for point in idle
        if point is (conversation := point.conversation).newest
        and conversation.session == session.id
        and (conversation.step or (session.id and tools))
        # Side calls have other instructions and other tools.
        and bool(tools) == bool(conversation.tools)
        and (system == conversation.system or 0 != tools == conversation.tools)
    ]
    if not candidates:
        return None
    opening = [text for index in range(min(history.length + 1, 3)) for text in history.input(index).texts[-8:]]
    for conversation in candidates:
        if any(_quotes_summary(text, conversation) for text in opening):
            return conversation
    return candidates[0] if session.id or any(map(_calls_itself_summary, opening)) else None


def main_conversation(points: Points, session_id: str) -> Conversation | None:
    """Of those that share a session's id, the newest that has tools; side calls have none."""
    sharing = [point.conversation for point in points.recent() if point.conversation.session == session_id]
    return max(sharing, key=lambda conversation: bool(conversation.tools), default=None)


@dataclass(frozen=True, slots=True)
class _Errand:
    point: Point
    whole: int  # the argument's hash
    quote: str  # its start, if its field is named like a task: the sub-agent's prompt may wrap it
    delegates: bool


class Errands:
    """The texts in recent tool calls. One that turns up as a first prompt has started a sub-agent."""

    def __init__(self) -> None:
        self._recent: deque[_Errand] = deque(maxlen=512)

    def note(self, point: Point, call: Call) -> None:
        delegates = bool(_DELEGATING_TOOL.search(call.name))
        for key, value in islice(obj(call.arguments).items(), 16):
            text = value.strip() if isinstance(value, str) else ""
            if " " in text or (text and delegates):
                quotable = len(text) >= _SHORTEST_QUOTE and _TASK_FIELD.search(key)
                self._recent.append(_Errand(point, hash(text), text[: 4 * QUOTE_CHARS] if quotable else "", delegates))

    def sender(self, history: History) -> Conversation | None:
        texts = history.input(0).texts[-8:]
        wholes = {hash(text.strip()) for text in texts}
        searched = "\n".join(text[:_SEARCHED_CHARS] for text in texts)
        for errand in reversed(self._recent):
            # A tool that starts an agent in the background is answered before that agent's first call.
            if not errand.delegates and (errand.point.continued or errand.point.opening == history.opening):
                continue
            if errand.whole in wholes or (errand.quote and not errand.point.continued and errand.quote in searched):
                return errand.point.conversation
        return None
