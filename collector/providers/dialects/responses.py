"""OpenAI Responses, over HTTP or as `response.create` messages on a WebSocket.

History is a flat list of items. A stream gives each output item three times (in deltas, when it is done, and in the
final response), and any of the three may be missing.
"""

import zlib
from typing import Any

from collector.providers.content import result_text, texts
from collector.providers.dialects.chat import model_of
from collector.providers.dialects.images import picture_usage, svg_usage
from collector.providers.dialects.prompt import (
    MODEL,
    SYSTEM,
    USER,
    ChatTurn,
    Prompt,
    side_by_role,
    tools_by_name,
)
from collector.providers.dialects.reply import AWAITS_APPROVAL, UNFINISHED, ModelReply
from collector.providers.endpoints import is_model_path
from collector.providers.prices import Usage
from collector.providers.values import Json, count, dig, label, obj, objects, string

PROVIDER = "openai"
# The calls that the client runs, and the field that holds their arguments.
_CALLS = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "local_shell_call": "action",
    "shell_call": "action",
    "computer_call": "action",
    "apply_patch_call": "operation",
    "tool_search_call": "arguments",
}
_RESULTS = {f"{kind}_output" for kind in _CALLS} | {"tool_search_output"}  # other outputs are the server's own
_OWN_FIELDS = ("instructions", "previous_response_id", "max_output_tokens", "tools", "reasoning", "store")
_IMAGE_MODEL = "gpt-image-2.6-sunburst"  # of an image_generation tool that names none
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")


def read_request(path: str, body: Json) -> Prompt | None:
    if not _is_request(path, body):
        return None
    given = body.get("input")
    previous = label(body.get("previous_response_id"))
    items = [{"role": "user", "content": given}] if isinstance(given, str) else objects(given)
    return Prompt(
        model_of(path, body),
        items,
        _read_item,
        sides=_sides,
        system=string(body.get("instructions")),
        tools=tools_by_name(body.get("tools")) | tools_by_name(_added_tools(items)),
        previous_response=previous,
        partial=bool(previous or body.get("conversation")),
        lane=label(body.get("stream_id")),
        prewarm=body.get("generate") is False or dig(body, "prompt_cache_options", "prewarm") is True,
    )


def _is_request(path: str, body: Json) -> bool:
    if "messages" in body or body.get("type") == "response.steer":
        return False
    if body.get("type") == "response.create":
        return "model" in body or "input" in body  # the Realtime API's message of that name has neither
    if "/responses" in path and is_model_path(path):
        return any(key in body for key in ("input", "previous_response_id", "prompt"))
    if "model" not in body or "input" not in body:
        return False
    # An embedding request has a model and an input too.
    return any(key in body for key in _OWN_FIELDS) or any("role" in item for item in objects(body["input"]))


def _added_tools(items: list[Json]) -> list[Json]:
    return [tool for item in items if item.get("type") == "additional_tools" for tool in objects(item.get("tools"))]


def _sides(items: list[Json]) -> str:
    return "".join(map(_side, items))


def _side(item: Json) -> str:
    if "role" in item:
        return side_by_role(item)
    kind = string(item.get("type"))
    if kind in _RESULTS or kind in ("mcp_approval_response", "compaction", "agent_message"):
        return USER
    is_models = kind.endswith(("_call", "_output", "_request")) or kind in ("reasoning", "item_reference")
    return MODEL if is_models else SYSTEM


def _read_item(item: Json, turn: ChatTurn) -> None:
    kind = string(item.get("type"))
    if kind in _CALLS:
        turn.add_call(*_call(item))
    elif kind in _RESULTS:
        output = item.get("output", item.get("tools"))
        content = result_text([output] if isinstance(output, dict) else output)
        failed = True if item.get("status") == "failed" else None
        turn.add_result(item.get("call_id") or item.get("id"), content, failed)
    elif kind == "compaction":
        turn.texts.append("[encrypted summary of the conversation]")
    elif kind == "agent_message":  # from one of Codex's agents to another; its checksum tells two of them apart
        encrypted = [string(part.get("encrypted_content")) for part in objects(item.get("content"))]
        marks = [f"[encrypted message {zlib.crc32(text.encode(errors='replace')):08x}]" for text in encrypted if text]
        turn.texts += texts(item.get("content")) + marks
    elif kind != "reasoning":
        turn.texts += texts(item.get("content"))


def _call(item: Json) -> tuple[str, str, Any]:
    kind = item["type"]
    name = label(item.get("name")) or kind.removesuffix("_call")
    return label(item.get("call_id") or item.get("id")), name, item.get(_CALLS[kind], item.get("actions"))


def read_reply(reply: ModelReply, name: str, document: Json) -> bool:
    kind = string(document.get("type")) or name
    if not kind.startswith("response."):
        output = document.get("output")
        whole = string(document.get("object")).startswith("response") or objects(output) == output
        if whole:
            reply.identify(document.get("id"), document.get("model"))
            reply.queued = document.get("status") in UNFINISHED
        if whole and not reply.queued:
            reply.clear()
            _read_final(reply, document)
        return whole
    response = obj(document.get("response"))
    reply.identify(response.get("id"), response.get("model"))
    if kind == "response.created":
        reply.clear()  # a background response may be streamed again from its start
    elif kind in _LAST_EVENTS:
        _read_final(reply, response)
        reply.stop(reply.stop_reason or kind.removeprefix("response."))
        reply.done = True
    elif kind in ("response.output_text.delta", "response.refusal.delta"):
        reply.say(document.get("delta"))
    elif kind in ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta"):
        reply.call(reply.last_key(), fragment=document.get("delta"))
    elif kind.startswith("response.reasoning"):
        reply.think(document.get("delta"))
    elif kind in ("response.output_item.added", "response.output_item.done"):
        item = obj(document.get("item"))
        _read_call(reply, item)
        if kind.endswith("done") and not reply.has_text():
            reply.say(_said(item))
    return True


def _read_call(reply: ModelReply, item: Json) -> None:
    kind = string(item.get("type"))
    if kind in _CALLS and item.get("execution") != "server":
        call_id, name, given = _call(item)
        reply.call(call_id or name, call_id, name, whole=given)
    elif kind == "image_generation_call":
        reply.draw(item.get("result"))
    elif kind.endswith("_call") or kind == AWAITS_APPROVAL:
        given = next(filter(None, map(item.get, ("arguments", "action", "code", "queries"))), None)
        reply.call((kind, label(item.get("id"))), name=item.get("name") or kind, whole=given, by_server=True)


def _said(item: Json) -> str:
    if item.get("type") != "message" or item.get("role") == "user":
        return ""
    return "".join(string(part.get("text") or part.get("refusal")) for part in objects(item.get("content")))


def _read_final(reply: ModelReply, response: Json) -> None:
    reply.identify(response.get("id"), response.get("model"))
    items = objects(response.get("output"))
    for item in items:
        _read_call(reply, item)
    if not reply.has_text():
        reply.say("".join(map(_said, items)))
    status = AWAITS_APPROVAL if any(item.get("type") == AWAITS_APPROVAL for item in items) else response.get("status")
    reply.stop(dig(response, "incomplete_details", "reason") or status)
    if response.get("error") or response.get("status") == "failed":
        reply.fail(response.get("error"))
    if dig(response, "usage", "input_tokens") or dig(response, "usage", "output_tokens"):
        reply.usage = _usage(response, items)


def _usage(response: Json, items: list[Json]) -> Usage:
    stated, by_tools = obj(response.get("usage")), obj(response.get("tool_usage"))
    details = obj(stated.get("input_tokens_details"))
    searches = [
        dig(item, "action", "type") in ("search", None) for item in items if item.get("type") == "web_search_call"
    ]
    billed_searches = count(dig(by_tools, "web_search", "num_requests"))
    usage = Usage(
        input=count(stated.get("input_tokens")),
        output=count(stated.get("output_tokens")),
        cached=count(details.get("cached_tokens")) or 0,
        cache_write=count(details.get("cache_write_tokens")) or 0,
        cache_write_1h=count(dig(details, "cache_write_tokens_details", "ttl_12h_tokens")) or 0,
        reasoning=count(dig(stated, "output_tokens_details", "reasoning_tokens")) or 0,
        web_searches=sum(searches) if billed_searches is None else billed_searches,
        file_searches=sum(item.get("type") == "file_search_call" for item in items),
        extra=svg_usage(items),
    )
    if (drawing := picture_usage(obj(by_tools.get("image_gen")))).output:
        model = dig(tools_by_name(response.get("tools")), "image_generation", "model")
        usage.extra.append((label(model) or _IMAGE_MODEL, drawing))
    return usage
