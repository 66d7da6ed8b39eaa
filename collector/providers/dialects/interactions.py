"""Gemini's Interactions API. Input and output are lists of steps, and the server usually keeps the history."""

from collector.providers.content import result_text, texts
from collector.providers.dialects.gemini import by_modality
from collector.providers.dialects.prompt import (
    MODEL,
    SYSTEM,
    USER,
    ChatTurn,
    Prompt,
    tools_by_name,
)
from collector.providers.dialects.reply import UNFINISHED, ModelReply
from collector.providers.prices import Usage
from collector.providers.values import Json, count, dig, label, obj, objects, string

PROVIDER = "google"
_OWN_FIELDS = ("previous_interaction_id", "system_instruction", "generation_config")
_SIDES = {"system_input": SYSTEM} | dict.fromkeys(
    ("user_input", "function_result", "text", "image", "audio", "video", "document"), USER
)


def read_request(path: str, body: Json) -> Prompt | None:
    previous, given = label(body.get("previous_interaction_id")), body.get("input")
    if not (given or previous) or not (model := label(body.get("model") or body.get("agent"))):
        return None
    if not (path.endswith("/interactions") or any(key in body for key in _OWN_FIELDS)):
        return None
    return Prompt(
        model.removeprefix("models/"),
        [{"type": "text", "text": given}] if isinstance(given, str) else objects(given),
        _read_step,
        sides=lambda steps: "".join(map(_side, steps)),
        system=string(body.get("system_instruction")),
        tools=tools_by_name(body.get("tools")),
        previous_response=previous,
        partial=bool(previous),
    )


def _side(step: Json) -> str:
    return _SIDES.get(string(step.get("type")), MODEL)


def _read_step(step: Json, turn: ChatTurn) -> None:
    if step.get("type") == "function_call":
        turn.add_call(step.get("id"), step.get("name"), step.get("arguments"))
    elif step.get("type") == "function_result":
        turn.add_result(step.get("call_id"), result_text(step.get("result")), step.get("is_error"), step.get("name"))
    elif _side(step) != MODEL or step.get("type") == "model_output":
        turn.texts += texts(step.get("content", step))


def read_reply(reply: ModelReply, name: str, document: Json) -> bool:
    index = count(document.get("index")) or 0
    match document.get("event_type"):
        case "interaction.created":
            reply.clear()  # a background interaction may be streamed again from its start
            _read_interaction(reply, obj(document.get("interaction")))
        case "interaction.completed":
            _read_interaction(reply, obj(document.get("interaction")))
            reply.done = True
        case "interaction.status_update":
            _read_interaction(reply, document)
        case "step.start":
            _read_output(reply, index, obj(document.get("step")))
        case "step.delta":
            delta = obj(document.get("delta"))
            reply.say("".join(texts(delta)))
            reply.think(dig(delta, "content", "text"))
            if reply.call_id(index) is not None:
                reply.call(index, fragment=delta.get("arguments"))
            _read_usage(reply, obj(dig(document, "metadata", "total_usage")))
        case "step.stop":
            _read_usage(reply, obj(document.get("usage")))
        case None if _is_interaction(document, reply):
            _read_interaction(reply, document)
            reply.queued = document["status"] in UNFINISHED
        case _:
            return False
    return True


def _is_interaction(document: Json, reply: ModelReply) -> bool:
    """Whether the reply is of this dialect. An id and a status suffice only while it has not run yet."""
    if "outputs" in document:  # an earlier revision, which is not read
        return False
    if not isinstance(document.get("status"), str) or document.get("object", "interaction") != "interaction":
        return False
    is_awaited = "id" in document and (reply.queued or document["status"] in UNFINISHED)
    return is_awaited or "steps" in document or dig(document, "usage", "total_input_tokens") is not None


def _read_interaction(reply: ModelReply, interaction: Json) -> None:
    reply.identify(interaction.get("id"), string(interaction.get("model")).removeprefix("models/"))
    reply.served_as(service_tier=interaction.get("service_tier"))
    _read_usage(reply, obj(interaction.get("usage")))
    if interaction.get("status") in UNFINISHED:
        return
    steps = objects(interaction.get("steps"))
    # When it is fetched, an interaction lists its input too.
    if output := steps["".join(map(_side, steps)).rfind(USER) + 1 :]:
        reply.clear()
    for step in output:
        _read_output(reply, None, step)
    reply.stop(interaction.get("status"))
    if interaction.get("status") == "failed":
        reply.fail(next(iter(objects(interaction.get("errors"))), "failed"))


def _read_output(reply: ModelReply, key: int | None, step: Json) -> None:
    if step.get("type") == "function_call":
        reply.call(key, step.get("id"), step.get("name"), whole=step.get("arguments"))
    elif step.get("type") == "model_output":
        reply.say("".join(texts(step.get("content"))))


def _read_usage(reply: ModelReply, usage: Json) -> None:
    def total(kind: str) -> int:
        return count(usage.get(f"total_{kind}_tokens")) or 0

    if total("input"):
        lists = (objects(usage.get(f"{kind}_tokens_by_modality")) for kind in ("input", "cached", "output"))
        grounded = objects(usage.get("grounding_tool_count"))
        reply.usage = Usage(
            input=total("input") + total("tool_use"),
            output=total("output") + total("thought"),
            cached=total("cached"),
            reasoning=total("thought"),
            parts=by_modality("tokens", *lists),
            web_searches=sum(count(it.get("count")) or 0 for it in grounded if it.get("type") == "google_search"),
        )
