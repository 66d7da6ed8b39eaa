"""Untrusted JSON, read without raising.

A field of the wrong type reads as empty. Whatever leaves this file can be serialised again: valid Unicode, integers
of 64 bits, shallow nesting.
"""

from itertools import islice
from typing import Any

import orjson

from analyzer.readers.records import parse_values
from collector.protocols.limits import MAX_VALUES, has_too_many_values

Json = dict[str, Any]
CHARS_PER_TOKEN = 4

_is_object = dict.__instancecheck__
_MAX_DEPTH = 32
_MAX_COUNT = 10**12


def parse(data: bytes | str) -> Any:
    """The document's value, or None when it is not one JSON value, or too large a one."""
    if len(data) > MAX_VALUES and has_too_many_values(data if isinstance(data, bytes) else data.encode()):
        return None
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        values = list(islice(parse_values(data if isinstance(data, str) else data.decode(errors="replace")), 2))
        return values[0] if len(values) == 1 else None


def obj(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def object_in(reply: str) -> Json:
    """The object that a model's reply is, perhaps in a code block."""
    bare = reply.strip().removeprefix("```json").removesuffix("```").strip()
    return obj(parse(bare)) if bare.startswith("{") else {}


def objects(value: Any) -> list[Json]:
    """The objects in a list. A lone object counts as a list of one."""
    if isinstance(value, list):
        return list(filter(_is_object, value))
    return [value] if isinstance(value, dict) else []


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
