"""Anthropic Messages, also as Vertex and Bedrock's InvokeModel carry it.

Its `input_tokens` leaves out cache reads and writes, which the log includes. Tools that the server runs itself are no
tool calls: the agent neither runs nor answers them.
"""

from collector.providers.content import result_text, texts
from collector.providers.dialects.prompt import ChatTurn, Prompt, chat_messages, tools_by_name
from collector.providers.dialects.reply import ModelReply
from collector.providers.prices import Usage
from collector.providers.values import Json, count, dig, label, obj, objects, string

PROVIDER = "anthropic"
_ATTRIBUTION = "x-anthropic-billing-header:"  # Claude Code's first system block: no instructions, and it may vary
_MAX_ITERATIONS = 256
_RECENT = 8  # messages searched for this dialect's blocks when the path says nothing


def read_request(path: str, body: Json) -> Prompt | None:
    if path.endswith("/chat/completions") or not (messages := chat_messages(body)):
        return None
    usual_path = path.endswith("/messages") and "model" in body
    if not (usual_path or "anthropic_version" in body or ("model" in body and _has_own_shape(body, messages))):
        return None
    previous = label(dig(body, "thread", "previous_message_id"))
    system = texts(body.get("system"))
    return Prompt(
        label(body.get("model")),
        messages,
        _read_message,
        system="\n".join(text for text in system if not text.startswith(_ATTRIBUTION)),
        tools=tools_by_name(body.get("tools")),
        previous_response=previous,
        partial=bool(previous),
        is_scheduled=any(text.startswith(_ATTRIBUTION) and "cc_workload=cron" in text for text in system),
        prewarm=body.get("max_tokens") == 0,
    )


def _has_own_shape(body: Json, messages: list[Json]) -> bool:
    if any(message.get("role") == "tool" for message in messages[-_RECENT:]):
        return False
    blocks = (block for message in messages[-_RECENT:] for block in objects(message.get("content")))
    return (
        "system" in body
        or "thread" in body
        or any("input_schema" in tool for tool in objects(body.get("tools")))
        or any(block.get("type") in ("tool_use", "tool_result") for block in blocks)
    )


def _read_message(message: Json, turn: ChatTurn) -> None:
    turn.texts += texts(message.get("content"))
    for block in objects(message.get("content")):
        if block.get("type") == "tool_use":
            turn.add_call(block.get("id"), block.get("name"), block.get("input"))
        elif block.get("type") == "tool_result":
            turn.add_result(block.get("tool_use_id"), result_text(block.get("content")), block.get("is_error"))


def read_reply(reply: ModelReply, name: str, document: Json) -> bool:
    index = count(document.get("index")) or 0
    match string(document.get("type")) or name:
        case "message" if "content" in document:
            _read_whole(reply, document)
        case "message_start":
            _read_whole(reply, obj(document.get("message")))
            reply.usage.output = None  # a placeholder, until message_delta brings the count
        case "content_block_start":
            _read_block(reply, index, obj(document.get("content_block")))
        case "content_block_delta":
            delta = obj(document.get("delta"))
            reply.say(delta.get("text"))
            reply.think(delta.get("thinking"))
            if reply.call_id(index) is not None:
                reply.call(index, fragment=delta.get("partial_json"))
        case "message_delta":
            reply.stop(dig(document, "delta", "stop_reason"))
            read_usage(reply, obj(document.get("usage")))
        case "message_stop":
            reply.done = True
        case _:
            return False
    return True


def _read_whole(reply: ModelReply, message: Json) -> None:
    reply.identify(message.get("id"), message.get("model"))
    for block in objects(message.get("content")):
        _read_block(reply, None, block)
    reply.stop(message.get("stop_reason"))
    read_usage(reply, obj(message.get("usage")))


def _read_block(reply: ModelReply, key: int | None, block: Json) -> None:
    reply.say(block.get("text"))
    reply.think(block.get("thinking"))
    if block.get("type") == "fallback":
        reply.identify(None, dig(block, "to", "model"))
    elif block.get("type") == "tool_use":
        reply.call(key, block.get("id"), block.get("name"), whole=block.get("input"))
    elif block.get("type") in ("server_tool_use", "mcp_tool_use"):
        reply.call(key, name=block.get("name"), whole=block.get("input"), by_server=True)


def read_usage(reply: ModelReply, given: Json) -> None:
    _read_counts(reply.usage, given)
    reply.served_as(**{key: given.get(key) for key in ("service_tier", "speed", "inference_geo")})
    if iterations := objects(given.get("iterations"))[:_MAX_ITERATIONS]:
        reply.usage.extra = [(label(it.get("model")), _read_counts(Usage(), it)) for it in _billed_on_top(iterations)]


def _billed_on_top(iterations: list[Json]) -> list[Json]:
    """The totals leave out an advisor's turns, compactions, and what a model wrote before another took over."""
    served_by = [it.get("model") for it in iterations if it.get("type") == "fallback_message"]
    return [
        it
        for it in iterations
        if it.get("type") in ("advisor_message", "compaction")
        or (served_by and it.get("model") not in served_by and it.get("output_tokens"))
    ]


def _read_counts(usage: Usage, given: Json) -> Usage:
    """Counts are running totals, and a later event may give any of them again."""
    fresh = count(given.get("input_tokens"))
    if not fresh and usage.input is not None:
        fresh = usage.input - usage.cached - usage.cache_write
    usage.cached = count(given.get("cache_read_input_tokens")) or usage.cached
    usage.cache_write = count(given.get("cache_creation_input_tokens")) or usage.cache_write
    usage.cache_write_1h = count(dig(given, "cache_creation", "ephemeral_1h_input_tokens")) or usage.cache_write_1h
    usage.reasoning = count(dig(given, "output_tokens_details", "thinking_tokens")) or usage.reasoning
    usage.web_searches = count(dig(given, "server_tool_use", "web_search_requests")) or usage.web_searches
    usage.input = ((fresh or 0) + usage.cached + usage.cache_write) or None
    if (made := count(given.get("output_tokens"))) is not None:
        usage.output = made
    return usage
