"""OpenAI Chat Completions, as Azure and most other servers speak it too. Only the first choice of a reply is read."""

import re
from typing import Any

from collector.providers.content import result_text, texts
from collector.providers.dialects.prompt import ChatTurn, Prompt, chat_messages, tools_by_name
from collector.providers.dialects.reply import ModelReply
from collector.providers.endpoints import is_model_path
from collector.providers.prices import Usage
from collector.providers.values import Json, count, dig, label, obj, objects

PROVIDER = "openai"
_DEPLOYMENT = re.compile(r"/deployments/([^/]+)/")
_SETTINGS = ("model", "max_tokens", "max_completion_tokens", "temperature", "tools")


def read_request(path: str, body: Json) -> Prompt | None:
    messages = chat_messages(body)
    if not messages or not (is_model_path(path) or any(key in body for key in _SETTINGS)):
        return None
    tools = tools_by_name(body.get("tools") or body.get("functions"), "function")
    return Prompt(model_of(path, body), messages, read_message, tools=tools)


def model_of(path: str, body: Json) -> str:
    """Azure names a deployment in the path instead."""
    deployment = _DEPLOYMENT.search(path)
    return label(body.get("model")) or label(deployment and deployment[1])


def read_message(message: Json, turn: ChatTurn) -> None:
    if message.get("role") in ("tool", "function"):
        name = message.get("name") or message.get("tool_name")
        turn.add_result(message.get("tool_call_id"), result_text(message.get("content")), name=name)
        return
    turn.texts += texts(message.get("content"))
    if isinstance(pictures := message.get("images"), list):  # Ollama's
        turn.texts += texts([{"image": picture} for picture in pictures])
    for call in _calls(message):
        turn.add_call(call.get("id"), *_name_and_arguments(call))


def _calls(message: Json) -> list[Json]:
    older = [{"function": call} for call in objects(message.get("function_call"))]
    return objects(message.get("tool_calls")) or older


def _name_and_arguments(call: Json) -> tuple[Any, Any]:
    function = obj(call.get("function") or call.get("custom"))
    return function.get("name"), function.get("arguments", function.get("input"))


def read_reply(reply: ModelReply, name: str, document: Json) -> bool:
    if "choices" not in document and not count(dig(document, "usage", "prompt_tokens")):
        return False
    reply.identify(document.get("id"), document.get("model"))
    reply.local |= document.get("system_fingerprint") == "fp_ollama"
    for choice in objects(document.get("choices")):
        if not choice.get("index"):
            _read_choice(reply, choice)
    if document.get("usage") or "x_groq" in document:
        _read_usage(reply, obj(document.get("usage") or dig(document, "x_groq", "usage")))
    return True


def _read_choice(reply: ModelReply, choice: Json) -> None:
    streamed = bool(choice.get("delta"))
    message = obj(choice.get("delta" if streamed else "message"))
    if len(message) == 1 and isinstance(token := message.get("content"), str) and token:  # nearly every event
        reply.say(token)
    else:
        _read_message(reply, message, choice, streamed)
    reply.stop(choice.get("finish_reason"))
    if choice.get("error"):
        reply.fail(choice["error"])


def _read_message(reply: ModelReply, message: Json, choice: Json, streamed: bool) -> None:
    reply.say("".join(texts(message.get("content"))) or message.get("refusal") or choice.get("text"))
    for picture in objects(message.get("images")):  # OpenRouter's
        reply.draw(dig(picture, "image_url", "url"))
    reply.think(message.get("reasoning_content") or message.get("reasoning"))
    for call in _calls(message):
        name, given = _name_and_arguments(call)
        key = _key(reply, call, name) if streamed else None
        if isinstance(given, str):
            reply.call(key, call.get("id"), name, fragment=given)
        else:
            reply.call(key, call.get("id"), name, whole=given)


def _key(reply: ModelReply, call: Json, name: Any) -> object:
    """Which call a delta belongs to. Some servers leave the index out, or give every call the index 0."""
    index, call_id = count(call.get("index")), label(call.get("id"))
    if index is None:
        return call_id or (None if name else reply.last_key())
    if name and call_id and reply.call_id(index) not in (None, "", call_id):
        return index, call_id
    last = reply.last_key()
    return last if isinstance(last, tuple) and last[0] == index else index


def _read_usage(reply: ModelReply, usage: Json) -> None:
    given, made = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
    if not given and not made:
        return  # servers that do not count send zeros
    details = obj(usage.get("prompt_tokens_details"))
    reasoning = count(dig(usage, "completion_tokens_details", "reasoning_tokens")) or 0
    if made is not None and count(usage.get("total_tokens")) == (given or 0) + made + reasoning:
        made += reasoning  # xAI counts reasoning beside the completion, not in it
    citations = count(usage.get("citation_tokens")) or 0
    if made is not None and ("citation_tokens" in usage or "num_search_queries" in usage):  # so does Perplexity
        reasoning = count(usage.get("reasoning_tokens")) or 0
        made += reasoning + citations
    reply.usage = Usage(
        input=given,
        output=made,
        cached=count(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")) or 0,
        cache_write=count(details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")) or 0,
        reasoning=reasoning,
        parts={
            "input_audio": count(details.get("audio_tokens")) or 0,
            "output_audio": count(dig(usage, "completion_tokens_details", "audio_tokens")) or 0,
            "output_image": count(dig(usage, "completion_tokens_details", "image_tokens")) or 0,
            "output_citation": citations,
        },
        web_searches=count(usage.get("num_search_queries")) or 0,
    )
