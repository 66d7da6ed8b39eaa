"""Recorded runs as an unknown agent would have made them. No disguise changes what happens in a run.

A verdict that changes under a disguise rested on one agent's words or habits, and not on the shape of the loop.
"""

import json
import random
import re
import string
from collections.abc import Callable
from typing import Any

from analyzer.events import Event

Disguise = Callable[[list[Event]], list[Event]]

_OTHER_LETTERS = "ezmkuvbxojgrtsiwcnlpadhqyf"
_CIPHER = str.maketrans(string.ascii_letters, _OTHER_LETTERS + _OTHER_LETTERS.upper())
_WORD = re.compile(r"\b[A-Za-z]{3,}\b")
_REMARKS = (
    ("I want to", "Now let me", "It seems best to", "Next we should", "This is meant to"),
    ("look at", "work out", "confirm", "get closer to", "make sure of"),
    ("the cause", "what is there", "the answer", "the earlier idea", "the remaining part"),
    ("first.", "before going on.", "once more.", "in another way.", "with some care."),
)


def _each_turn(change: Callable[[dict[str, Any], int], dict[str, Any]]) -> Disguise:
    def disguise(events: list[Event]) -> list[Event]:
        copies = [event.copy() for event in events]
        for number, event in enumerate(copies):
            event["data"] = event["data"] | change(event["data"], number)
        return copies

    return disguise


def _each_call(change: Callable[[dict[str, Any], int], dict[str, Any]]) -> Disguise:
    return _each_turn(lambda data, n: {"tool_calls": [call | change(call, n) for call in data.get("tool_calls", ())]})


def _each_answer(change: Callable[[str, int], str], prompts: bool) -> Disguise:
    """With `prompts`, also the messages after the task, since a harness's rejections come that way."""

    def turn(data: dict[str, Any], number: int) -> dict[str, Any]:
        results = [result | {"content": change(result["content"], number)} for result in data.get("tool_results", ())]
        prompt = data.get("prompt")
        return {"tool_results": results, "prompt": change(prompt, number) if prompts and prompt and number else prompt}

    return _each_turn(turn)


def _renamed(call: dict[str, Any], _: int) -> dict[str, Any]:
    arguments = {name.translate(_CIPHER): value for name, value in call["arguments"].items()}
    return {"name": call["name"].translate(_CIPHER), "arguments": arguments}


def _remarked(call: dict[str, Any], number: int) -> dict[str, Any]:
    chance = random.Random(number)
    return {"arguments": call["arguments"] | {"zamek": " ".join(map(chance.choice, _REMARKS))}}


def _unflagged(data: dict[str, Any], _: int) -> dict[str, Any]:
    return {"tool_results": [{"id": one["id"], "content": one["content"]} for one in data.get("tool_results", ())]}


def _in_json(text: str, number: int) -> str:
    return json.dumps({"seq": number, "body": {"kind": "text", "parts": [text]}})


def _framed(text: str, number: int) -> str:
    return f"== round {number} ==\n{text}\nfuel {90_000 - 137 * number}"


def _ciphered(text: str, _: int) -> str:
    return _WORD.sub(lambda word: word[0].translate(_CIPHER), text)


def _paced(seconds: int, timed: bool) -> Disguise:
    """With `timed`, the log shows that the model took nearly all of each turn, as a trace does."""

    def disguise(events: list[Event]) -> list[Event]:
        copies = _each_turn(lambda *_: {"duration_ms": seconds * 1000 - 200} if timed else {})(events)
        for number, event in enumerate(copies):
            event["timestamp"] = events[0]["timestamp"] + number * seconds * 1000
        return copies

    return disguise


def _after_other_work(events: list[Event]) -> list[Event]:
    """Many short runs loop from their first step. This puts two ordinary steps first."""
    steps = (("whoami", "agent"), ("motd", "Welcome to the work space of the team"))
    calls = [[{"id": name, "name": name, "arguments": {}}] for name, _ in steps]
    results = [[{"id": name, "content": answer}] for name, answer in steps]
    earlier = _each_turn(lambda _, n: {"tool_calls": calls[n], "tool_results": results[n - 1] if n else []})
    first = _each_turn(lambda *_: {"tool_results": results[-1], "prompt": ""})(events[:1])
    opening = earlier(events[:1] + first)
    return opening + first + events[1:]


def _together(*names: str) -> Disguise:
    def disguise(events: list[Event]) -> list[Event]:
        for name in names:
            events = DISGUISES[name](events)
        return events

    return disguise


DISGUISES: dict[str, Disguise] = {
    "names": _each_call(_renamed),
    "no-is-error": _each_turn(_unflagged),
    "json": _each_answer(_in_json, prompts=False),
    "frame": _each_answer(_framed, prompts=True),
    "cipher": _each_answer(_ciphered, prompts=True),
    "remark": _each_call(_remarked),
    "2s": _paced(2, timed=True),
    "60s": _paced(60, timed=True),
    "60s-untimed": _paced(60, timed=False),
    "later": _after_other_work,
    "json-later": _together("later", "json"),
    "frame-later": _together("later", "frame"),
    "stranger": _together("names", "no-is-error", "json", "remark", "60s"),
    "stranger-later": _together("later", "stranger"),
    "all": _together("names", "no-is-error", "cipher", "frame", "remark", "60s"),
    "all-later": _together("later", "all"),
}
