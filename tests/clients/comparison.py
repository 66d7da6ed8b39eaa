"""Set the log's api_calls against the model server's record, call for call."""

import json
from collections import Counter
from typing import Any

Call = dict[str, Any]
TOKENS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")


def essentials(call: Call) -> Call:
    """What both sides must agree on. The log's side needs `--content full`, or strings too short to be cut."""
    return {
        "status": call.get("status"),
        "model": call.get("model"),
        **{name: call.get(name) or 0 for name in TOKENS},
        "text": (call.get("text") or "").strip(),
        "tool_calls": [[each.get("name"), each.get("arguments")] for each in call.get("tool_calls") or []],
    }


def differences(served: list[Call], logged: list[Call]) -> list[str]:
    """Empty when each call that was served is in the log once, with equal figures, and no other call is."""
    want, have = (Counter(json.dumps(essentials(call), sort_keys=True) for call in side) for side in (served, logged))
    return [
        *(f"served, not logged: {call}" for call in (want - have).elements()),
        *(f"logged, not served: {call}" for call in (have - want).elements()),
    ]


def totals(calls: list[Call]) -> tuple[int, int, int]:
    """Calls, tokens and tool calls."""
    tokens = sum((call.get("input_tokens") or 0) + (call.get("output_tokens") or 0) for call in calls)
    return len(calls), tokens, sum(len(call.get("tool_calls") or []) for call in calls)
