"""Damage to bytes, and damage to JSON that leaves it JSON, which gets past the first line of a parser."""

import json
from collections.abc import Callable
from random import Random
from typing import Any

Case = Callable[[Random], None]

NUMBERS = [0, 1, -1, 255, 2**31 - 1, 2**32 - 1, 10**13, 10**15, 2**63 - 1, 2**63, 2**64 - 1]
TOKENS = [
    b"\0",
    b"\r\n",
    b"\n",
    b"\xff",
    b'"',
    b"\\",
    b"{",
    b"[",
    b"-1",
    b"9" * 5000,
    b"\xc2\xb2",
    b"\\ud83d",
    b"[" * 2000,
]
TEXTS = [
    "",
    " ",
    "\0",
    "\ud83d",
    "\x1b[2J",
    "²",
    "9" * 5000,
    "{",
    "[]",
    "0001-01-01T00:00:00+23:59",
    "9999-12-31T23:59:59",
]
ODD = [None, True, 0.5, 1e308, -1e308, float("nan"), 2**70, [], [[]], [None], [{}], {}, {"type": {}}, *NUMBERS, *TEXTS]


def damaged(data: bytes, chance: Random) -> bytes:
    result = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 8])):
        at, other, size = chance.randint(0, len(result)), chance.randint(0, len(result)), chance.choice([1, 2, 4, 40])
        match chance.randrange(5):
            case 0:
                result[at : at + size] = chance.randbytes(size)
            case 1:
                del result[at : at + chance.choice([size, size, len(result)])]
            case 2:
                result[at:at] = result[other : other + size] * chance.choice([1, 1, 300])
            case 3:
                result[at : at + chance.randrange(2)] = chance.choice(TOKENS)
            case 4:
                result[at : at + 1] = bytes([chance.choice([0, 1, 127, 128, 255])])
    return bytes(result)


def places_in(value: Any) -> list[tuple[Any, Any]]:
    """Each object or list in a JSON value, with each of its keys or indexes."""
    places, nodes = [], [value]
    while nodes:
        node = nodes.pop()
        keys = list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else []
        places += [(node, key) for key in keys]
        nodes += [node[key] for key in keys]
    return places


def spoiled(value: Any, chance: Random) -> Any:
    """A copy in which a few fields are gone, doubled, odd, or taken from elsewhere. JSON in a string counts too."""
    value = json.loads(json.dumps(value))
    places = places_in(value)
    before = [json.dumps(node[key]) for node, key in chance.choices(places, k=4)] if places else []
    for node, key in chance.sample(places, min(chance.choice([1, 2, 4]), len(places))):
        old, new = node.get(key) if isinstance(node, dict) else node[key], chance.choice(ODD)
        way = chance.randrange(6)
        if isinstance(old, str) and old.startswith("{") and way < 4:
            node[key] = _spoiled_text(old, chance)
        elif way == 0 and isinstance(node, dict):
            del node[key]
        elif way == 1:
            node[key] = json.loads(chance.choice(before))
        elif way == 2 and isinstance(old, list):
            node[key] = old * 2
        elif way == 3 and isinstance(old, str):
            node[key] = damaged(old.encode(errors="replace"), chance).decode(errors="replace")
        elif way == 3 and isinstance(node, dict):  # in every record, as a changed format would have it
            for other, name in places:
                if name == key:
                    other[name] = new
        else:
            node[key] = new
    return value


def _spoiled_text(text: str, chance: Random) -> str:
    try:
        return json.dumps(spoiled(json.loads(text), chance))
    except (ValueError, RecursionError):
        return text
