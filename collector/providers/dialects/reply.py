"""A reply in any dialect. Its parts, streamed or whole, are added to one ModelReply."""

import re
from dataclasses import dataclass, field
from typing import Any

from collector.providers.content import placeholder
from collector.providers.dialects.prompt import ChatTurn, ToolUse
from collector.providers.prices import Usage
from collector.providers.values import Json, arguments, as_text, count, dig, label, obj, string

UNFINISHED = ("queued", "in_progress")
AWAITS_APPROVAL = "mcp_approval_request"
_PAUSED = ("pause_turn", "server_timeout", "CONTINUATION", AWAITS_APPROVAL)
_PLACES_OF_BILLING = frozenset(["response", "message", "service_tier", "usage"])
_MAX_REPLY_CHARS = 8 << 20
_MAX_REPLY_CALLS = 1024
_MAX_ERROR_CHARS = 2000
_TICKS_PER_DOLLAR = 1e10
_PATH_STEP = re.compile(r"""\.([^.\[]+)|\[(\d{1,9})\]|\[(['"])(.*?)\3\]""")


@dataclass(slots=True)
class _CallDraft:
    id: str = ""
    name: str = ""
    fragments: list[str] = field(default_factory=list)
    whole: Any = None
    by_server: bool = False
    leaves: dict[str, list[Any]] = field(default_factory=dict)  # the parts of each argument, by its JSON path

    def arguments(self) -> Any:
        joined = {path: "".join(map(as_text, it)) if len(it) > 1 else it[0] for path, it in self.leaves.items()}
        return arguments(_from_paths(joined) or "".join(self.fragments) or self.whole)


@dataclass(slots=True)
class ModelReply:
    id: str = ""
    model: str = ""
    stop_reason: str = ""
    error: str = ""
    usage: Usage = field(default_factory=Usage)
    tier: dict[str, str] = field(default_factory=dict)  # how the call was served, where that changes its price
    done: bool = False  # the last event has come
    queued: bool = False  # the server works on in the background, and the client will fetch the result
    local: bool = False  # it says that it comes from Ollama
    size: int = 0  # characters generated, reasoning included
    pictures: dict[str, None] = field(default_factory=dict)  # their placeholders
    _text: list[str] = field(default_factory=list)
    _calls: dict[object, _CallDraft] = field(default_factory=dict)

    @property
    def is_blank(self) -> bool:
        return not (self.id or self.model or self.size or self._calls or self.pictures or self.stop_reason)

    def identify(self, response_id: Any, model: Any) -> None:
        if response_id != self.id or model != self.model:  # most events repeat both
            self.id = label(response_id) or self.id
            self.model = label(model) or self.model

    def served_as(self, **tier: Any) -> None:
        self.tier |= {key: label(value).lower() for key, value in tier.items() if label(value)}

    def read_billing(self, document: Json) -> None:
        """What several dialects say alike about the price."""
        if _PLACES_OF_BILLING.isdisjoint(document):
            return
        inner = obj(document.get("response") or document.get("message")) or document
        self.served_as(service_tier=inner.get("service_tier"))
        usage = obj(inner.get("usage", document.get("usage")))
        if ticks := count(usage.get("cost_in_usd_ticks")):  # xAI's
            self.usage.billed = ticks / _TICKS_PER_DOLLAR
        elif "cost_details" in usage or "is_byok" in usage or self.id.startswith("gen-"):  # OpenRouter's
            # With the user's own key at the provider, `cost` is only OpenRouter's fee.
            upstream = dig(usage, "cost_details", "upstream_inference_cost") if usage.get("is_byok") else 0
            if count(usage.get("cost")) is not None and count(upstream) is not None:
                self.usage.billed = float(usage["cost"] + upstream)

    def stop(self, reason: Any) -> None:
        if reason:
            self.stop_reason = label(reason) or self.stop_reason

    def fail(self, error: Any) -> None:
        """Keep the error's code with its message: inside a 200 stream nothing else says what kind it is."""
        details = obj(error)
        kind = next(filter(None, (label(details.get(key)) for key in ("code", "status", "type"))), "")
        message = string(details.get("message")) or string(details.get("Message"))
        described = ": ".join(filter(None, (kind, message))) or as_text(error) or "error"
        self.error = described[:_MAX_ERROR_CHARS]
        self.done = True

    def say(self, text: Any) -> None:
        if self._has_room_for(string(text)):
            self._text.append(text)

    def draw(self, picture: Any) -> None:
        if string(picture) and len(self.pictures) < _MAX_REPLY_CALLS:
            self.pictures[placeholder("image", picture)] = None

    def think(self, text: Any) -> None:
        self.size += len(string(text))

    def call(
        self,
        key: object,
        call_id: Any = None,
        name: Any = None,
        *,
        fragment: Any = None,
        whole: Any = None,
        by_server: bool = False,
    ) -> None:
        """Add to the tool call that the stream knows as `key`. A key of None starts a new call."""
        key = object() if key is None else key
        if key not in self._calls and len(self._calls) >= _MAX_REPLY_CALLS:
            return
        draft = self._calls.setdefault(key, _CallDraft(by_server=by_server))
        draft.id = draft.id or label(call_id)
        draft.name = draft.name or label(name)
        if self._has_room_for(string(fragment)):
            draft.fragments.append(fragment)
        if whole:
            self.size -= sum(map(len, draft.fragments))
            draft.fragments = []
            draft.whole = whole if self._has_room_for(as_text(whole)) else None

    def argument(self, path: Any, value: Any) -> None:
        """Add to one argument of the newest tool call. A text may come in several parts."""
        if self._calls and self._has_room_for(as_text(value) + " "):
            self._calls[self.last_key()].leaves.setdefault(label(path), []).append(value)

    def call_id(self, key: object) -> str | None:
        """The id of the tool call that the stream knows as `key`; None if it has not begun."""
        return self._calls[key].id if key in self._calls else None

    def last_key(self) -> object:
        return next(reversed(self._calls), None)

    def has_text(self) -> bool:
        return bool(self._text)

    def clear(self) -> None:
        self._text, self._calls, self.pictures, self.size = [], {}, {}, 0

    def take(self, turn: ChatTurn) -> None:
        """Replace whatever was read by the reply as the client remembers it."""
        self.clear()
        self.done = True
        self.say(turn.text)
        for call in turn.calls:
            self.call(None, call.id, call.name, whole=call.arguments)

    def turn(self) -> ChatTurn:
        return ChatTurn(["".join(self._text)] if self._text else [], self._tool_uses(by_server=False))

    def placeholders(self) -> list[str]:
        """Work that is neither text nor a tool call, and that a later request's history need not repeat.

        The server's own tools stand for a reply that has no text, or that the client is to carry on.
        """
        done = self._tool_uses(by_server=True)
        if not done or len(done) < len(self._calls) or (self._text and self.stop_reason not in _PAUSED):
            return list(self.pictures)
        return [*self.pictures, placeholder("server_tools", as_text([[it.name, it.arguments] for it in done]))]

    def _tool_uses(self, *, by_server: bool) -> list[ToolUse]:
        return [ToolUse(it.id, it.name, it.arguments()) for it in self._calls.values() if it.by_server == by_server]

    def _has_room_for(self, text: str) -> bool:
        self.size += len(text)
        return bool(text) and self.size <= _MAX_REPLY_CHARS


def _from_paths(leaves: dict[str, Any]) -> Json:
    """The object that has these values at these JSON paths, such as $.files[0].name."""
    root: Json = {}
    for path, value in leaves.items():
        node: Any = root
        steps = [int(index) if index else name or quoted for name, index, _, quoted in _PATH_STEP.findall(path)]
        for step, following in zip(steps, [*steps[1:], None], strict=False):
            child = value if following is None else [] if isinstance(following, int) else {}
            if isinstance(node, dict):
                node = node.setdefault(str(step), child)
            elif isinstance(node, list) and isinstance(step, int):
                node += [child] * (step >= len(node))
                node = node[min(step, len(node) - 1)]
    return root
