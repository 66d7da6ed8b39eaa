"""What the AI SDK speaks to Vercel's gateway, in the form of AI SDK 6 and later."""

from tests.support.modelserver.exchange import (
    Answer,
    Dialect,
    Json,
    Question,
    Request,
    Response,
    Tool,
    pieces,
    sse,
    text_of,
    whole,
)


def read(request: Request, body: Json) -> Question:
    history = [
        (message["role"] if message["role"] in ("user", "assistant") else "other", text_of(message["content"]))
        for message in body["prompt"]
    ]
    tools = [Tool(tool["name"], tool["inputSchema"]) for tool in body.get("tools", ())]
    is_streamed = request.headers["ai-language-model-streaming"] == "true"
    return Question(request.headers["ai-language-model-id"], is_streamed, history, tools)


def write(request: Request, question: Question, answer: Answer) -> Response:
    calls = [
        {"type": "tool-call", "toolCallId": call.id, "toolName": call.name, "input": call.arguments_text}
        for call in answer.tool_calls
    ]
    given = {"total": answer.input_tokens, "cacheRead": answer.cached_tokens, "cacheWrite": answer.cache_write_tokens}
    made = {"total": answer.output_tokens, "reasoning": answer.reasoning_tokens}
    end = {
        "finishReason": {"unified": "tool-calls" if calls else "stop"},
        "usage": {"inputTokens": given, "outputTokens": made},
    }
    said = {kind: text for kind, text in (("reasoning", answer.reasoning), ("text", answer.text)) if text}
    if not question.stream:
        content = [{"type": kind, "text": text} for kind, text in said.items()]
        return whole({"content": content + calls, "response": {"id": answer.id}} | end)
    parts: list[Json] = [{"type": "stream-start", "warnings": []}, {"type": "response-metadata", "id": answer.id}]
    for kind, text in said.items():
        deltas = [{"type": f"{kind}-delta", "id": kind, "delta": piece} for piece in pieces(text)]
        parts += [{"type": f"{kind}-start", "id": kind}, *deltas, {"type": f"{kind}-end", "id": kind}]
    return sse([*parts, *calls, {"type": "finish"} | end])


def error(status: int, text: str) -> Json:
    return {"error": {"message": text, "type": "internal_server_error"}}


DIALECT = Dialect("ai-sdk", r"/language-model$", read, write, error, reports=("cached", "cache_write", "reasoning"))
