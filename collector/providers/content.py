"""The content of a message or of a tool's result, as text."""

import hashlib
import re
from typing import Any

from collector.providers.values import as_text, dig, obj, string

_MEDIA = re.compile("image|audio|video|document|file|screenshot|inline")
_IMAGE = re.compile("image|screenshot")
_NOT_CONTENT = ("type", "cache_control", "thoughtSignature", "thought_signature")
_LETTERS = str.maketrans("0123456789", "ghijklmnop")


def texts(content: Any) -> list[str]:
    """The text in a message's content, which every API gives as a string or as a list of blocks."""
    blocks = content if isinstance(content, list) else [content]
    found = (block if isinstance(block, str) else string(obj(block).get("text")) or _media(block) for block in blocks)
    return [text for text in found if text]


def result_text(content: Any) -> str:
    if not isinstance(content, list):
        return as_text(content)
    return "\n".join(_block_text(block) for block in content)


def _block_text(block: Any) -> str:
    if isinstance(text := obj(block).get("text"), str):
        return text
    if (structured := obj(block).get("json", dig(block, "document", "data"))) is not None:
        return as_text(structured)
    return _media(block) or as_text(block)


def _media(block: Any) -> str:
    """A picture or file stands as a digest, so that two different screenshots are two different messages.

    Only its data or address counts, which is its longest string: each dialect wraps that in its own way.
    """
    kind = string(obj(block).get("type")) or " ".join(obj(block))
    if not _MEDIA.search(kind):
        return ""
    strings = _strings({key: value for key, value in block.items() if key not in _NOT_CONTENT})
    payload = max(strings, key=len, default="")
    is_image = _IMAGE.search(kind) or any(text.startswith(("image/", "data:image/")) for text in strings)
    data = payload.partition(",")[2] if payload.startswith("data:") else payload
    return placeholder("image" if is_image else "file", data)


def _strings(value: Any, depth: int = 3) -> list[str]:
    if isinstance(value, dict) and depth:
        return [text for item in value.values() for text in _strings(item, depth - 1)]
    return [value] if isinstance(value, str) else [as_text(value)] if isinstance(value, list) else []


def placeholder(kind: str, content: str) -> str:
    """Its hash is in letters alone, because the judge ignores words with digits."""
    return f"[{kind} {hashlib.sha256(content.encode()).hexdigest()[:16].translate(_LETTERS)}]"
