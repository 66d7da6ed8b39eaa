"""One conversation, written in each dialect.

A history is a list of User, Model and Tools. Every reply used 1,000 tokens of input (600 read from the cache and, where
the dialect can say so, 100 written to it) and 50 of output (20 of them reasoning).
"""

import base64
import json
from dataclasses import dataclass

from tests.providers.wire import CHAT, aws_events, encoded, events, lines, whole


@dataclass
class User:
    text: str


@dataclass
class Model:
    text: str = ""
    calls: tuple = ()  # (id, name, arguments)


@dataclass
class Tools:
    results: tuple  # (id, name, content)


def runs(call_id, command="make", text=""):
    return Model(text, ((call_id, "bash", {"command": command}),))


def gives(call_id, content="Error 2"):
    return Tools(((call_id, "bash", content),))


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


class Chat:
    path, provider, model, has_ids = CHAT, "openai", "gpt-4o", True
    details = (600, 100, 20)  # cached, written, reasoning

    def request(self, history, system="Be useful.", tools=("bash",), **more):
        messages = [{"role": "system", "content": system}, *self.messages(history)]
        declared = {"tools": [{"type": "function", "function": {"name": name}} for name in tools]} if tools else {}
        return {"model": self.model, "messages": messages, **declared, **more}

    def messages(self, history):
        return [message for turn in history for message in getattr(self, type(turn).__name__.lower() + "_says")(turn)]

    def user_says(self, turn):
        return [{"role": "user", "content": turn.text}]

    def model_says(self, turn):
        calls = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
            for call_id, name, given in turn.calls
        ]
        return [{"role": "assistant", "content": turn.text or None, **({"tool_calls": calls} if calls else {})}]

    def tools_says(self, turn):
        return [{"role": "tool", "tool_call_id": call_id, "content": content} for call_id, _, content in turn.results]

    def usage(self):
        return {
            "prompt_tokens": 1000,
            "completion_tokens": 50,
            "total_tokens": 1050,
            "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 100},
            "completion_tokens_details": {"reasoning_tokens": 20},
        }

    def document(self, turn):
        choice = {"index": 0, "message": self.model_says(turn)[0], "finish_reason": "stop"}
        frame = {"id": "r1", "object": "chat.completion", "created": 1, "model": self.model}
        return {**frame, "choices": [choice], "usage": self.usage()}

    def stream(self, turn):
        deltas = [{"reasoning_content": "Hmm."}, *({"content": half} for half in halves(turn.text))]
        for index, (call_id, name, _) in enumerate(turn.calls):
            deltas.append({"tool_calls": [{"index": index, "id": call_id, "function": {"name": name}}]})
        for half in (0, 1):
            for index, (_, _, given) in enumerate(turn.calls):
                function = {"arguments": halves(json.dumps(given))[half]}
                deltas.append({"tool_calls": [{"index": index, "function": function}]})
        frame = {"id": "r1", "object": "chat.completion.chunk", "created": 1, "model": self.model}
        return [
            *({**frame, "choices": [{"index": 0, "delta": delta}]} for delta in deltas),
            {**frame, "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
            {**frame, "choices": [], "usage": self.usage()},
        ]

    def framed(self, documents):
        return events([*documents, b"[DONE]"])

    def reply(self, turn, streamed=False):
        return self.framed(self.stream(turn)) if streamed else whole(self.document(turn))


class Anthropic(Chat):
    path, provider, model = "/v1/messages", "anthropic", "claude-sonnet-4-5"

    def request(self, history, system="Be useful.", tools=("bash",), **more):
        messages = self.messages(history)
        messages[-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}
        declared = [{"name": name, "input_schema": {}} for name in tools]
        return {"model": self.model, "max_tokens": 9, "system": system, "messages": messages, "tools": declared, **more}

    def user_says(self, turn):
        return [{"role": "user", "content": [{"type": "text", "text": turn.text}]}]

    def model_says(self, turn):
        blocks = [{"type": "thinking", "thinking": "Hmm.", "signature": "s"}]
        blocks += [{"type": "text", "text": turn.text}] if turn.text else []
        blocks += [{"type": "tool_use", "id": id, "name": name, "input": given} for id, name, given in turn.calls]
        return [{"role": "assistant", "content": blocks}]

    def tools_says(self, turn):
        blocks = [
            {"type": "tool_result", "tool_use_id": call_id, "content": [{"type": "text", "text": content}]}
            for call_id, _, content in turn.results
        ]
        return [{"role": "user", "content": blocks}]

    def usage(self):
        cache = {"cache_read_input_tokens": 600, "cache_creation_input_tokens": 100}
        return {"input_tokens": 300, "output_tokens": 50, **cache, "output_tokens_details": {"thinking_tokens": 20}}

    def document(self, turn):
        frame = {"id": "r1", "type": "message", "model": self.model, "stop_reason": "end_turn", "usage": self.usage()}
        return {**frame, **self.model_says(turn)[0]}

    def stream(self, turn):
        message = self.document(turn)
        opening = {**message, "content": [], "stop_reason": None, "usage": {**self.usage(), "output_tokens": 1}}
        found = [{"type": "message_start", "message": opening}]
        for index, block in enumerate(message["content"]):
            if block["type"] == "tool_use":
                empty = {"input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": x} for x in halves(json.dumps(block["input"]))]
            else:
                kind = block["type"]
                empty, deltas = {kind: ""}, [{"type": f"{kind}_delta", kind: half} for half in halves(block[kind])]
            found.append({"type": "content_block_start", "index": index, "content_block": block | empty})
            found += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            found.append({"type": "content_block_stop", "index": index})
        closing = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 50}}
        return [*found, closing, {"type": "message_stop"}]

    def framed(self, documents):
        return events(documents)


class InvokeClaude(Anthropic):
    model, provider = "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "bedrock"
    path = "/model/us.anthropic.claude-sonnet-4-5-20250929-v1%3A0/invoke-with-response-stream"

    def request(self, history, **options):
        body = super().request(history, anthropic_version="bedrock-2023-05-31", **options)
        del body["model"]
        return body

    def framed(self, documents):
        return aws_events(("chunk", {"bytes": base64.b64encode(encoded(each)).decode()}) for each in documents)


class Responses(Chat):
    path, model = "/v1/responses", "gpt-5"

    def request(self, history, system="Be useful.", tools=("bash",), **more):
        declared = [{"type": "function", "name": name} for name in tools]
        return {"model": self.model, "instructions": system, "input": self.messages(history), "tools": declared, **more}

    def model_says(self, turn):
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        message = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}
        calls = [
            {"type": "function_call", "call_id": call_id, "name": name, "arguments": json.dumps(given)}
            for call_id, name, given in turn.calls
        ]
        return [{"type": "reasoning", "id": "rs", "summary": []}, *([message] if turn.text else []), *calls]

    def tools_says(self, turn):
        return [{"type": "function_call_output", "call_id": id, "output": content} for id, _, content in turn.results]

    def document(self, turn, response_id="r1"):
        usage = {
            "input_tokens": 1000,
            "output_tokens": 50,
            "total_tokens": 1050,
            "input_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 100},
            "output_tokens_details": {"reasoning_tokens": 20},
        }
        frame = {"id": response_id, "object": "response", "model": self.model, "status": "completed", "error": None}
        return {**frame, "output": self.model_says(turn), "usage": usage}

    def stream(self, turn, response_id="r1"):
        response = self.document(turn, response_id)
        found = [{"type": "response.created", "response": {**response, "output": [], "usage": None}}]
        for item in response["output"]:
            found.append({"type": "response.output_item.added", "item": {**item, "arguments": "", "content": []}})
            if item["type"] == "message":
                found += [{"type": "response.output_text.delta", "delta": half} for half in halves(turn.text)]
            elif item["type"] == "function_call":
                kind = "response.function_call_arguments.delta"
                found += [{"type": kind, "delta": half} for half in halves(item["arguments"])]
            found.append({"type": "response.output_item.done", "item": item})
        return [*found, {"type": "response.completed", "response": response}]

    def framed(self, documents):
        return events(documents)


class Gemini(Chat):
    path, provider, model = "/v1beta/models/gemini-2.5-pro:streamGenerateContent", "google", "gemini-2.5-pro"
    has_ids, details = False, (600, 0, 20)

    def request(self, history, system="Be useful.", tools=("bash",)):
        return {
            "systemInstruction": {"parts": [{"text": system}]},
            "contents": self.messages(history),
            "tools": [{"functionDeclarations": [{"name": name} for name in tools]}],
        }

    def user_says(self, turn):
        return [{"role": "user", "parts": [{"text": turn.text}]}]

    def model_says(self, turn):
        calls = [{"functionCall": {"name": name, "args": given}} for _, name, given in turn.calls]
        return [{"role": "model", "parts": [{"text": "Hmm.", "thought": True}, {"text": turn.text}, *calls]}]

    def tools_says(self, turn):
        parts = [{"functionResponse": {"name": name, "response": {"output": text}}} for _, name, text in turn.results]
        return [{"role": "user", "parts": parts}]

    def document(self, turn):
        counts = {"prompt": 1000, "cachedContent": 600, "candidates": 30, "thoughts": 20}
        return {
            "candidates": [{"content": self.model_says(turn)[0], "finishReason": "STOP"}],
            "usageMetadata": {f"{kind}TokenCount": number for kind, number in counts.items()},
        }

    def stream(self, turn):
        first, second = halves(turn.text)
        opening = {"candidates": [{"content": {"parts": [{"text": first}]}}], "usageMetadata": {"promptTokenCount": 7}}
        return [opening, self.document(Model(second, turn.calls))]

    def framed(self, documents):
        return events(documents)


class CodeAssist(Gemini):
    path = "/v1internal:streamGenerateContent"

    def request(self, history, **options):
        return {"model": self.model, "project": "p", "request": super().request(history, **options)}

    def reply(self, turn, streamed=False):
        return super().reply(turn, True) if streamed else whole({"response": self.document(turn)})

    def framed(self, documents):
        return events({"response": each} for each in documents)


class Converse(Chat):
    path, provider, model = "/model/amazon.nova-pro-v1%3A0/converse", "bedrock", "amazon.nova-pro-v1:0"
    details = (600, 100, 0)

    def request(self, history, system="Be useful.", tools=("bash",)):
        declared = {"tools": [{"toolSpec": {"name": name}} for name in tools]}
        return {"system": [{"text": system}], "messages": self.messages(history), "toolConfig": declared}

    def user_says(self, turn):
        return [{"role": "user", "content": [{"text": turn.text}, {"cachePoint": {"type": "default"}}]}]

    def model_says(self, turn):
        uses = [{"toolUse": {"toolUseId": id, "name": name, "input": given}} for id, name, given in turn.calls]
        return [{"role": "assistant", "content": [{"text": turn.text}, *uses]}]

    def tools_says(self, turn):
        blocks = [{"toolResult": {"toolUseId": id, "content": [{"text": text}]}} for id, _, text in turn.results]
        return [{"role": "user", "content": blocks}]

    def usage(self):
        return {"inputTokens": 300, "outputTokens": 50, "cacheReadInputTokens": 600, "cacheWriteInputTokens": 100}

    def document(self, turn):
        return {"output": {"message": self.model_says(turn)[0]}, "stopReason": "end_turn", "usage": self.usage()}

    def stream(self, turn):
        found = [("messageStart", {"role": "assistant"})]
        found += [("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": x}}) for x in halves(turn.text)]
        for index, (call_id, name, given) in enumerate(turn.calls, 1):
            at = {"contentBlockIndex": index}
            found.append(("contentBlockStart", {**at, "start": {"toolUse": {"toolUseId": call_id, "name": name}}}))
            for half in halves(json.dumps(given)):
                found.append(("contentBlockDelta", {**at, "delta": {"toolUse": {"input": half}}}))
        return [*found, ("messageStop", {"stopReason": "end_turn"}), ("metadata", {"usage": self.usage()})]

    def framed(self, documents):
        return aws_events(documents)


class Ollama(Chat):
    path, provider, model, has_ids, details = "/api/chat", "ollama", "mistral-small", False, (0, 0, 0)

    def model_says(self, turn):
        calls = [{"function": {"name": name, "arguments": given}} for _, name, given in turn.calls]
        return [{"role": "assistant", "content": turn.text, "tool_calls": calls}]

    def tools_says(self, turn):
        return [{"role": "tool", "tool_name": name, "content": content} for _, name, content in turn.results]

    def document(self, turn):
        counts = {"prompt_eval_count": 1000, "eval_count": 50}
        return {"model": self.model, "message": self.model_says(turn)[0], "done": True, "done_reason": "stop", **counts}

    def stream(self, turn):
        first, second = halves(turn.text)
        return [{"message": {"content": first}, "done": False}, self.document(Model(second, turn.calls))]

    def framed(self, documents):
        return lines(documents)


class Cohere(Chat):
    path, provider, model, details = "/v2/chat", "cohere", "command-a", (0, 0, 0)

    def document(self, turn):
        message = self.model_says(turn)[0] | {"content": [{"type": "text", "text": turn.text}]}
        usage = {"billed_units": {"input_tokens": 1000, "output_tokens": 50}}
        return {"id": "r1", "finish_reason": "COMPLETE", "message": message, "usage": usage}

    def stream(self, turn):
        found = [{"type": "content-delta", "delta": {"message": {"content": {"text": x}}}} for x in halves(turn.text)]
        for index, call in enumerate(self.model_says(turn)[0].get("tool_calls", ())):
            found.append({"type": "tool-call-start", "index": index, "delta": {"message": {"tool_calls": call}}})
        return [*found, {"type": "message-end", "delta": self.document(turn) | {"message": None}}]


class Interactions(Chat):
    path, provider, model, details = "/v1beta/interactions", "google", "gemini-2.5-pro", (600, 0, 20)

    def request(self, history, system="Be useful.", tools=("bash",)):
        declared = [{"type": "function", "name": name} for name in tools]
        return {"model": self.model, "system_instruction": system, "input": self.messages(history), "tools": declared}

    def user_says(self, turn):
        return [{"type": "user_input", "content": [{"type": "text", "text": turn.text}]}]

    def model_says(self, turn):
        calls = [
            {"type": "function_call", "id": id, "name": name, "arguments": given} for id, name, given in turn.calls
        ]
        return [{"type": "thought"}, {"type": "model_output", "content": [{"type": "text", "text": turn.text}]}, *calls]

    def tools_says(self, turn):
        return [{"type": "function_result", "call_id": id, "result": content} for id, _, content in turn.results]

    def document(self, turn):
        counts = {"input": 1000, "cached": 600, "output": 30, "thought": 20}
        usage = {f"total_{kind}_tokens": number for kind, number in counts.items()}
        return {"id": "r1", "status": "completed", "steps": self.model_says(turn), "usage": usage}

    def stream(self, turn):
        found = [{"event_type": "step.start", "index": n, "step": it} for n, it in enumerate(self.model_says(turn))]
        return [*found, {"event_type": "interaction.completed", "interaction": self.document(turn) | {"steps": None}}]


class AiSdk(Chat):
    path, provider = "/v4/ai/language-model", "vercel"

    def request(self, history, system="Be useful.", tools=("bash",)):
        declared = [{"type": "function", "name": name} for name in tools]
        return {"prompt": [{"role": "system", "content": system}, *self.messages(history)], "tools": declared}

    def user_says(self, turn):
        return [{"role": "user", "content": [{"type": "text", "text": turn.text}]}]

    def model_says(self, turn):
        calls = [
            {"type": "tool-call", "toolCallId": id, "toolName": name, "input": given} for id, name, given in turn.calls
        ]
        said = [{"type": "reasoning", "text": "Hmm."}, {"type": "text", "text": turn.text}]
        return [{"role": "assistant", "content": [*said, *calls]}]

    def tools_says(self, turn):
        parts = [
            {"type": "tool-result", "toolCallId": id, "toolName": name, "output": {"type": "text", "value": content}}
            for id, name, content in turn.results
        ]
        return [{"role": "tool", "content": parts}]

    def document(self, turn):
        parts = self.model_says(turn)[0]["content"]
        given, made = {"total": 1000, "cacheRead": 600, "cacheWrite": 100}, {"total": 50, "reasoning": 20}
        return {
            "content": [part | {"input": json.dumps(part["input"])} if "input" in part else part for part in parts],
            "response": {"id": "r1", "modelId": self.model},
            "finishReason": {"unified": "stop"},
            "usage": {"inputTokens": given, "outputTokens": made},
        }

    def stream(self, turn):
        end = self.document(turn)
        deltas = [{"type": "text-delta", "id": "t", "delta": half} for half in halves(turn.text)]
        calls = end.pop("content")[2:]
        return [{"type": "response-metadata", **end.pop("response")}, *deltas, *calls, {"type": "finish", **end}]

    def framed(self, documents):
        return events(documents)


SPEAKERS = [kind() for kind in (Chat, Anthropic, InvokeClaude, Responses, Gemini, CodeAssist, Interactions)]
SPEAKERS += [kind() for kind in (Cohere, Converse, Ollama, AiSdk)]


def name_of(speaker):
    return type(speaker).__name__


def step(client, history, reply, speaker=SPEAKERS[0], *, headers=None, on=1, **options):
    """One whole call."""
    return client.call(speaker.request(history, **options), speaker.reply(reply), speaker.path, headers=headers, on=on)
