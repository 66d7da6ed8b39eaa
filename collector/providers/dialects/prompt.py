"""A request in any dialect. Its messages stay raw until someone needs them, and are then read as turns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

from collector.providers.content import texts
from collector.providers.values import Json, arguments, dig, label, objects, string

USER, MODEL, SYSTEM = "u", "m", "s"
_ROLES = {"assistant": MODEL, "model": MODEL, "system": SYSTEM, "developer": SYSTEM}


@dataclass(slots=True)
class ToolUse:
    id: str  # empty in dialects that have none
    name: str
    arguments: Any


@dataclass(slots=True)
class ToolOutput:
    id: str
    content: str
    is_error: bool | None = None  # None when the client did not say
    name: str = ""


@dataclass(slots=True)
class ChatTurn:
    """All that one side said before the other spoke."""

    texts: list[str] = field(default_factory=list)
    calls: list[ToolUse] = field(default_factory=list)
    results: list[ToolOutput] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join(self.texts)

    def add_call(self, call_id: Any, name: Any, given: Any) -> None:
        self.calls.append(ToolUse(label(call_id), label(name), arguments(given)))

    def add_result(self, call_id: Any, content: str, is_error: Any = None, name: Any = None) -> None:
        flag = is_error if isinstance(is_error, bool) else None
        self.results.append(ToolOutput(label(call_id), content, flag, label(name)))


def side_by_role(message: Json) -> str:
    return _ROLES.get(string(message.get("role")), USER)


def sides_by_role(messages: list[Json]) -> str:
    """A letter for each message. Every request brings its whole history, so no Python runs for each of them."""
    try:
        roles: Iterator[Any] = map(dict.get, messages, repeat("role"))
        return "".join(map(_ROLES.get, roles, repeat(USER)))
    except TypeError:  # a role that is a list or an object
        return "".join(map(side_by_role, messages))


@dataclass(slots=True)
class Prompt:
    model: str
    messages: list[Json]
    read: Callable[[Json, ChatTurn], None]  # adds one message to a turn
    sides: Callable[[list[Json]], str] = sides_by_role
    system: str = ""  # instructions outside the messages
    tools: dict[str, Json] = field(default_factory=dict)  # the schema of each
    previous_response: str = ""
    partial: bool = False  # the server keeps the history, and `messages` holds only what is new
    lane: str = ""  # on a WebSocket that runs several replies at once
    is_scheduled: bool = False  # the client says that a timer began this turn
    prewarm: bool = False  # fills a cache or loads a model, and asks for no reply


def chat_messages(body: Json) -> list[Json]:
    """The body's `messages`, if they are a chat with a model and not, say, a batch for a queue."""
    messages = objects(body.get("messages"))
    return messages if messages and "role" in messages[0] and "role" in messages[-1] else []


def tools_by_name(tools: Any, *keys: str) -> dict[str, Json]:
    """The tools inside a namespace count one by one, as their calls name them."""
    flat = (inner for tool in objects(tools) for inner in objects(tool.get("tools")) or [tool])
    return {label(dig(tool, *keys, "name") or tool.get("name") or tool.get("type")): tool for tool in flat}


def one_message(model: Any, text: str, system: str = "") -> Prompt:
    """The prompt of an API that takes plain text."""
    return Prompt(
        label(model), [{"text": text}], lambda message, turn: turn.texts.extend(texts(message)), system=system
    )
