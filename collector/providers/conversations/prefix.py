"""Which part of a prompt changed since its conversation's last request. A change ends the server's cached prefix."""

import zlib
from array import array
from dataclasses import dataclass, field
from typing import Any

import orjson

from collector.providers.dialects.prompt import MODEL, USER, Prompt
from collector.providers.values import CHARS_PER_TOKEN, Json, obj, shallow

_MAX_MESSAGES = 4096
_MAX_TOOLS = 512
_RECENT = 6  # messages in which cache markers move


@dataclass(slots=True)
class Prefix:
    """Hashes of a conversation's last request."""

    setup: dict[str, int] = field(default_factory=dict)
    messages: "array[int]" = field(default_factory=lambda: array("q"))
    unmarked: dict[int, set[int]] = field(default_factory=dict)  # by position, for messages with a cache marker
    settled: int = 0  # this many messages are compared at once, by one checksum
    checksum: int = 0
    size: int = 0  # of the messages, in bytes

    def update(self, prompt: Prompt) -> dict[str, Any]:
        """Returns the api_call's `prompt_changed`, `trimmed` and `tools`, where there is something to say."""
        parts = {"model": prompt.model, "tools": prompt.tools, "system": prompt.system}
        # A request that adds to a stored history need not repeat these.
        setup = {name: hash(_encoded(part)) for name, part in parts.items() if part or not prompt.partial}
        changed = next((name for name, value in setup.items() if self.setup.get(name, value) != value), None)
        size, in_messages = self.size, self._update_messages(prompt)
        fields: dict[str, Any] = {"prompt_changed": changed or in_messages} if changed or in_messages else {}
        if 0 < self.size < size:
            fields["trimmed"] = True
        if "tools" in setup and setup["tools"] != self.setup.get("tools", hash(b"{}")):
            # The schema of a deferred tool is not shown to the model until it searches for it.
            shown = [(name, tool) for name, tool in prompt.tools.items() if not tool.get("defer_loading")]
            fields["tools"] = {name: len(_encoded(tool)) // CHARS_PER_TOKEN for name, tool in shown[:_MAX_TOOLS]}
        self.setup |= setup
        return fields

    def _update_messages(self, prompt: Prompt) -> str | None:
        """Names the first message that changed. Older ones are hashed singly only if their one checksum differs."""
        messages = [] if prompt.partial else prompt.messages[:_MAX_MESSAGES]
        whole = memoryview(_encoded(messages[: self.settled]))[1:-1]
        start = self.settled if zlib.crc32(b",", zlib.crc32(whole)) == self.checksum else 0
        encoded = list(map(_encoded, messages[start:]))
        self.size = (len(whole) + 1 if start else 0) + sum(map(len, encoded)) + len(encoded)
        self.settled = max(len(messages) - _RECENT, start)
        newly_settled = b",".join([*encoded[: self.settled - start], b""])
        self.checksum = zlib.crc32(newly_settled, self.checksum if start else 0)
        before, before_unmarked = self.messages[start:], self.unmarked
        self.messages[start:] = array("q", map(hash, encoded))
        self.unmarked = {n: forms for n, forms in before_unmarked.items() if n < start}
        self.unmarked |= {n: _unmarked(messages[n]) for n, text in enumerate(encoded, start) if _has_marker(text)}
        for n, (old, new) in enumerate(zip(before, self.messages[start:], strict=False), start):
            if old != new and before_unmarked.get(n, {old}).isdisjoint(self.unmarked.get(n, {new})):
                sides = prompt.sides(messages[: n + 1])
                return f"message {n + 1}" if USER in sides or MODEL in sides else "system"
        return None


def _encoded(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:  # too deep
        return orjson.dumps(shallow(value))


def _has_marker(message: bytes) -> bool:
    return b'"cache' in message or b'_breakpoint"' in message


def _unmarked(message: Json) -> set[int]:
    """Clients move their cache marker along, and turn a text into a block in order to mark it. Neither is a change."""
    plain = _without_marker(message)
    if not isinstance(content := plain.get("content"), list):
        return {hash(_encoded(plain))}
    blocks = [_without_marker(obj(block)) for block in content if "cachePoint" not in obj(block)]
    forms = [blocks, blocks[0].get("text")] if len(blocks) == 1 else [blocks]
    return {hash(_encoded(plain | {"content": form})) for form in forms}


def _without_marker(block: Json) -> Json:
    return {key: value for key, value in block.items() if key not in ("cache_control", "prompt_cache_breakpoint")}
