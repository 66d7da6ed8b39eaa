"""Gemini's generateContent: the public API, Vertex, and Code Assist, which wraps request and reply in one more object.

Fields come in camel case or snake case. A stream has no closing event, and thoughts are counted beside the output.
"""

from typing import Any

from collector.providers.content import result_text, texts
from collector.providers.dialects.prompt import ChatTurn, Prompt, tools_by_name
from collector.providers.dialects.reply import ModelReply
from collector.providers.prices import Usage
from collector.providers.values import Json, as_text, count, dig, label, obj, objects

PROVIDER = "google"


def read_request(path: str, body: Json) -> Prompt | None:
    request = obj(body.get("request")) or body
    contents = objects(request.get("contents"))
    if not contents or "parts" not in contents[0]:
        return None
    system = request.get("systemInstruction") or request.get("system_instruction")
    declared = (
        it.get("functionDeclarations") or it.get("function_declarations") for it in objects(request.get("tools"))
    )
    tools = tools_by_name([function for functions in declared for function in objects(functions)])
    return Prompt(
        label(body.get("model")).removeprefix("models/"),
        contents,
        _read_content,
        system="\n".join(texts(obj(system).get("parts", system))),
        tools=tools,
    )


def _read_content(content: Json, turn: ChatTurn) -> None:
    for part in objects(content.get("parts")):
        if (call := obj(part.get("functionCall") or part.get("function_call"))).get("name"):
            turn.add_call(call.get("id"), call.get("name"), call.get("args"))
        elif answer := obj(part.get("functionResponse") or part.get("function_response")):
            _read_result(answer, turn)
        elif not part.get("thought"):
            turn.texts += texts(part)


def _read_result(answer: Json, turn: ChatTurn) -> None:
    """By the API's convention the response has the key `output` or `error`; clients add wrappers of their own."""
    response: Any = answer.get("response")
    failed = True if obj(response).get("error") else None
    if obj(response).keys() == {"name", "content"}:
        response = response["content"]
    elif len(obj(response)) == 1 and response.keys() <= {"output", "error", "result", "content"}:
        (response,) = response.values()
    content = "\n".join(filter(None, (as_text(response), result_text(answer.get("parts")))))
    turn.add_result(answer.get("id"), content, failed, answer.get("name"))


def read_reply(reply: ModelReply, name: str, document: Json) -> bool:
    response = obj(document.get("response")) or document
    if not any(key in response for key in ("candidates", "usageMetadata", "promptFeedback")):
        return False
    reply.identify(response.get("responseId"), response.get("modelVersion"))
    reply.stop(dig(response, "promptFeedback", "blockReason"))
    for candidate in objects(response.get("candidates"))[:1]:
        if not candidate.get("index"):
            _read_candidate(reply, candidate)
    _read_usage(reply, obj(response.get("usageMetadata")))
    return True


def _read_candidate(reply: ModelReply, candidate: Json) -> None:
    for part in objects(dig(candidate, "content", "parts")):
        call = obj(part.get("functionCall"))
        if call.get("name"):
            reply.call(None, call.get("id"), call["name"], whole=call.get("args"))
        elif part.get("thought"):
            reply.think(part.get("text"))
        else:
            reply.say("".join(texts(part)))
        for leaf in objects(call.get("partialArgs")):  # Vertex streams arguments, after a part that names the call
            given = [leaf[kind] for kind in ("stringValue", "numberValue", "boolValue") if kind in leaf]
            if given or "nullValue" in leaf:
                reply.argument(leaf.get("jsonPath"), given[0] if given else None)
    reply.stop(candidate.get("finishReason"))
    if token := candidate.get("continuationToken"):  # it holds what the model has thought so far
        reply.call(None, name="continuation", whole=token, by_server=True)
    if isinstance(queries := dig(candidate, "groundingMetadata", "webSearchQueries"), list):
        searches = len(set(filter(None, map(label, queries))))
        # Until Gemini 3, the price is for a request that searches.
        reply.usage.web_searches = min(searches, 1) if reply.model.startswith("gemini-2") else searches


def _read_usage(reply: ModelReply, usage: Json) -> None:
    def tokens(kind: str) -> int:
        return count(usage.get(f"{kind}TokenCount")) or 0

    # Vertex says ON_DEMAND_FLEX where the public API says flex.
    tier = label(usage.get("serviceTier") or usage.get("trafficType"))
    reply.served_as(service_tier=tier.removeprefix("ON_DEMAND_").removeprefix("SERVICE_TIER_"))
    if tokens("prompt"):
        lists = (objects(usage.get(f"{kind}TokensDetails")) for kind in ("prompt", "cache", "candidates"))
        made = tokens("candidates") + tokens("thoughts")
        reply.usage = Usage(
            input=tokens("prompt") + tokens("toolUsePrompt"),
            output=made if made or reply.stop_reason else None,
            cached=tokens("cachedContent"),
            reasoning=tokens("thoughts"),
            parts=by_modality("tokenCount", *lists),
            web_searches=reply.usage.web_searches,
        )


def by_modality(figure: str, *lists: list[Json]) -> dict[str, int]:
    """The `parts` of a Usage, from the lists for the whole input, its cached part and the output."""
    given, cached, made = (
        {label(it.get("modality")).lower(): count(it.get(figure)) or 0 for it in one} for one in lists
    )
    return (
        {f"input_{kind}": tokens - cached.get(kind, 0) for kind, tokens in given.items()}
        | {f"cache_{kind}_read": tokens for kind, tokens in cached.items()}
        | {f"output_{kind}": tokens for kind, tokens in made.items()}
    )
