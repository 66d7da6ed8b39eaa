"""What the AI SDK sends to Vercel's gateway, as it does for any model that is named by a string.

A header names the model. The last part of a reply says what the call costs at the seller's price.
"""

from collector.providers.content import result_text, texts
from collector.providers.dialects.images import picture_prompt
from collector.providers.dialects.prompt import ChatTurn, Prompt, chat_messages, tools_by_name
from collector.providers.dialects.reply import ModelReply
from collector.providers.prices import Usage
from collector.providers.values import Json, count, dig, obj, objects, parse, string

PROVIDER = "vercel"
_FAILED = ("error-text", "error-json", "execution-denied")
_PARTS = ("stream-start", "response-metadata", "text-delta", "reasoning-delta", "tool-call", "file", "finish")


def read_request(path: str, body: Json) -> Prompt | None:
    if path.endswith("/ai/image-model") and "prompt" in body:
        return picture_prompt("", body["prompt"], objects(body.get("files")))
    messages = chat_messages({"messages": body.get("prompt")})
    if not (isinstance(body.get("prompt"), list) and messages and objects(messages[-1].get("content"))):
        return None
    return Prompt("", messages, _read_message, tools=tools_by_name(body.get("tools")))


def _read_message(message: Json, turn: ChatTurn) -> None:
    content = message.get("content")
    for part in objects(content) or [{"text": content}]:
        kind = string(part.get("type"))
        if kind == "tool-call" and not part.get("providerExecuted"):
            turn.add_call(part.get("toolCallId"), part.get("toolName"), part.get("input"))
        elif kind == "tool-result" and message.get("role") == "tool":
            output = obj(part.get("output"))
            said = result_text(output.get("value", output.get("reason")))
            turn.add_result(part.get("toolCallId"), said, output.get("type") in _FAILED or None, part.get("toolName"))
        elif not kind.startswith("reasoning"):
            turn.texts += texts(part)


def read_reply(reply: ModelReply, name: str, document: Json) -> bool:
    if document.get("type") in _PARTS:
        _read_part(reply, document)
    elif "finishReason" in document and "content" in document:
        for part in [obj(document.get("response")), *objects(document["content"])]:
            _read_part(reply, part)
        _finish(reply, document)
    elif isinstance(document.get("images"), list) and "providerMetadata" in document:
        for picture in document["images"]:
            reply.draw(picture)
        _finish(reply, document)
    else:
        return False
    return True


def _read_part(reply: ModelReply, part: Json) -> None:
    match part.get("type"):
        case "text" | "text-delta":
            reply.say(part.get("text") or part.get("delta"))
        case "reasoning" | "reasoning-delta":
            reply.think(part.get("text") or part.get("delta"))
        case "file":
            reply.say("".join(texts(part)))
        case "tool-call":
            by_server = bool(part.get("providerExecuted"))
            reply.call(None, part.get("toolCallId"), part.get("toolName"), whole=part.get("input"), by_server=by_server)
        case "response-metadata" | None:
            reply.identify(part.get("id"), part.get("modelId"))
        case "finish":
            _finish(reply, part)


def _finish(reply: ModelReply, end: Json) -> None:
    """Since AI SDK 6 the reason and the counts are objects."""
    reason, usage = end.get("finishReason"), obj(end.get("usage"))
    given, made = obj(usage.get("inputTokens")), obj(usage.get("outputTokens"))
    reply.stop(dig(reason, "unified") or reason)
    reply.usage = Usage(
        input=count(given.get("total", usage.get("inputTokens"))),
        output=count(made.get("total", usage.get("outputTokens"))),
        cached=count(given.get("cacheRead", usage.get("cachedInputTokens"))) or 0,
        cache_write=count(given.get("cacheWrite")) or 0,
        reasoning=count(made.get("reasoning", usage.get("reasoningTokens"))) or 0,
    )
    if count(usd := parse(string(dig(end, "providerMetadata", "gateway", "marketCost")))) is not None:
        reply.usage.billed = float(usd)
    reply.done = True
