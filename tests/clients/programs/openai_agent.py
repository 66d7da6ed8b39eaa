"""An agent on the openai SDK. Modes: async, stream, http2, and responses or websocket in place of Chat Completions."""

import json

import openai
from common import ABOUT, ASYNC, MODES, SCHEMA, STREAM, TASK, TURNS, bash, chat_loop, drained, settled

if ASYNC:
    client = openai.AsyncOpenAI(http_client=openai.DefaultAsyncHttpxClient(http2="http2" in MODES))
else:
    client = openai.OpenAI(http_client=openai.DefaultHttpxClient(http2="http2" in MODES))
SETTINGS = {
    "model": "gpt-4o",
    "tools": [{"type": "function", "name": "bash", "description": ABOUT, "parameters": SCHEMA}],
}


def chat(request):
    reply = settled(client.chat.completions.create(**request))
    return [chunk.to_dict() for chunk in drained(reply)] if STREAM else reply.to_dict()


def respond(**request):
    reply = settled(client.responses.create(**SETTINGS, **request, stream=STREAM))
    return drained(reply)[-1].response if STREAM else reply


def responses_loop(ask, **context):
    items = [{"role": "user", "content": TASK}]
    for _ in TURNS:
        response = ask(input=items, **context)
        context = {"previous_response_id": response.id}
        items = [
            {"type": "function_call_output", "call_id": item.call_id, "output": bash(**json.loads(item.arguments))}
            for item in response.output
            if item.type == "function_call"
        ]
        if not items:
            return


def websocket_loop():
    with client.responses.connect() as socket:

        def ask(**request):
            socket.send({"type": "response.create", **SETTINGS, **request})
            return next(event.response for event in socket if event.type == "response.completed")

        responses_loop(ask, previous_response_id=ask(input=[], generate=False).id)


if "websocket" in MODES:
    websocket_loop()
elif "responses" in MODES:
    responses_loop(respond)
else:
    chat_loop(chat)
