"""Untrusted JSON, read without raising.

A field of the wrong type reads as empty. Whatever leaves this file can be serialised again: valid Unicode, integers
of 64 bits, shallow nesting.
"""

import hashlib
import json
import re
from collections.abc import Callable
from typing import Any, TypeVar

import orjson

from collector.protocols.limits import MAX_VALUES, has_too_many_values

Json = dict[str, Any]
_Sum = TypeVar("_Sum", str, list[Json])

_is_object = dict.__instancecheck__
_MAX_DEPTH = 32
_MAX_COUNT = 10**12
_MEDIA = re.compile("image|audio|video|document|file|screenshot|inline")
_LETTERS = str.maketrans("0123456789", "ghijklmnop")
# Escaped backslashes and whole pairs are matched only to step over them.
_SURROGATE = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)


class Grown(list[Any]):
    """An array whose first items were in an earlier request too. What was gathered from those is kept with them."""

    __slots__ = ("gathered", "old")
    gathered: dict[Any, tuple[int, Any]]  # by function: from how many items, and the result
    old: int

    @staticmethod
    def settled(items: list[Any]) -> "Grown":
        """All of `items` count as old from here on."""
        grown = Grown(items)
        grown.gathered, grown.old = dict(items.gathered) if isinstance(items, Grown) else {}, len(items)
        return grown

    def followed_by(self, new: list[Any]) -> "Grown":
        grown = Grown(self)
        grown.gathered, grown.old = self.gathered, self.old
        grown += new
        return grown


def gather(function: Callable[[list[Any]], _Sum], items: list[Any]) -> _Sum:
    """`function(items)`, for a function whose result is the sum of its results for each item."""
    if not isinstance(items, Grown):
        return function(items)
    done, result = items.gathered.get(function) or (0, function([]))
    of_old: _Sum = result + function(items[done : items.old])
    items.gathered[function] = items.old, of_old
    return of_old + function(items[items.old :])


def parse(data: bytes | str) -> Any:
    """The document's value, or None when it is not JSON, or too much of it."""
    if len(data) > MAX_VALUES and has_too_many_values(data if isinstance(data, bytes) else data.encode()):
        return None
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return _parse_leniently(data if isinstance(data, str) else data.decode(errors="replace").removeprefix("\ufeff"))


def _parse_leniently(text: str) -> Any:
    """JavaScript clients cut strings inside a surrogate pair, and Python's write NaN."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    text = _SURROGATE.sub(lambda match: "\ufffd" if match[1] else match[0], text)
    try:
        return json.loads(
            text, strict=False, parse_int=lambda digits: int(digits) if len(digits) < 19 else float(digits)
        )
    except (ValueError, RecursionError):
        return None


def obj(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[Json]:
    """The objects in a list. A lone object counts as a list of one."""
    if isinstance(value, Grown) and not gather(_others, value):
        return value
    if isinstance(value, list):
        return list(filter(_is_object, value))
    return [value] if isinstance(value, dict) else []


def _others(items: list[Any]) -> str:
    return "".join("?" for item in items if not isinstance(item, dict))


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def label(value: Any) -> str:
    """A name or an id: short enough to keep."""
    return value[:512] if isinstance(value, str) else ""


def count(value: Any) -> int | None:
    """A number of tokens or an index, if it is one."""
    return int(value) if type(value) in (int, float) and 0 <= value <= _MAX_COUNT else None


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = obj(value).get(key)
    return value


def shallow(value: Any, depth: int = _MAX_DEPTH) -> Any:
    """A copy in which whatever lies too deep is an ellipsis."""
    if not isinstance(value, (dict, list)):
        return value
    if depth == 0:
        return "…"
    if isinstance(value, list):
        return [shallow(item, depth - 1) for item in value]
    return {key: shallow(item, depth - 1) for key, item in value.items()}


def as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return orjson.dumps(shallow(value), option=orjson.OPT_SORT_KEYS).decode()


def arguments(value: Any) -> Any:
    """A tool call's arguments: an object, or the raw text when they are not one, as when the output limit cut them."""
    if isinstance(value, dict):
        return shallow(value)
    text = as_text(value)
    if not text.strip():
        return {}
    parsed = parse(text)
    return shallow(parsed) if isinstance(parsed, dict) else text


def texts(content: Any) -> list[str]:
    """The text in a message's content, which every API gives as a string or as a list of blocks."""
    blocks = content if isinstance(content, list) else [content]
    found = (block if isinstance(block, str) else string(obj(block).get("text")) for block in blocks)
    return [text for text in found if text]


def result_text(content: Any) -> str:
    """A tool's result. Pictures stand as a digest, so that two different screenshots are two different results."""
    if not isinstance(content, list):
        return as_text(content)
    return "\n".join(_block_text(block) for block in content)


def _block_text(block: Any) -> str:
    if isinstance(text := obj(block).get("text"), str):
        return text
    whole = as_text(obj(block).get("json", block))
    kind = string(obj(block).get("type")) or next(iter(obj(block)), "")
    if _MEDIA.search(kind):
        return f"[{label(kind)} {digest(whole)}]"
    return whole


def digest(text: str) -> str:
    """In letters, because detectors take a run of hexadecimal digits for an id and ignore it."""
    return hashlib.sha256(text.encode()).hexdigest()[:16].translate(_LETTERS)
