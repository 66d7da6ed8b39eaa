"""Captured text in the conventions' shapes. Each attribute has a budget, which bounds a queue of spans in bytes."""

import json
from typing import Any

_BUDGET = 8000  # characters
_MOST_PARTS = 16
_LONGEST_NAME = 128


def input_messages(call: dict[str, Any]) -> str | None:
    """What is new in the request, as in the log."""
    results = (call.get("tool_results") or [])[-_MOST_PARTS:]
    room = _BUDGET // (len(results) + 1)
    parts = [
        {"type": "tool_call_response", "id": name(result.get("id")), "response": text(result.get("content"), room)}
        for result in results
    ]
    messages = [{"role": "tool", "parts": parts}] if parts else []
    if call.get("prompt"):
        messages.append({"role": "user", "parts": [{"type": "text", "content": text(call["prompt"], room)}]})
    return _json(messages) if messages else None


def output_messages(call: dict[str, Any]) -> str | None:
    tools = (call.get("tool_calls") or [])[:_MOST_PARTS]
    room = _BUDGET // (len(tools) + 1)
    parts: list[dict[str, Any]] = [{"type": "text", "content": text(call["text"], room)}] if call.get("text") else []
    for tool in tools:
        given = tool.get("arguments")
        arguments = given if len(_json(given)) <= room else text(given, room)
        parts.append(
            {"type": "tool_call", "id": name(tool.get("id")), "name": name(tool.get("name")), "arguments": arguments}
        )
    message = {"role": "assistant", "parts": parts, "finish_reason": name(call.get("stop_reason"))}
    return _json([message]) if parts else None


def text(value: Any, room: int = _BUDGET) -> str:
    whole = "" if value is None else value if isinstance(value, str) else _json(value)
    return whole if len(whole) <= room else whole[: room - 1] + "…"


def name(value: Any) -> str:
    return text(value, _LONGEST_NAME)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
