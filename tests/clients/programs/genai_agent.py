"""An agent on the google-genai SDK. Modes: async, stream."""

from common import ABOUT, ASYNC, SCHEMA, STREAM, TASK, TURNS, bash, drained, settled
from google import genai
from google.genai import types

client = genai.Client()
models = client.aio.models if ASYNC else client.models
tool = types.Tool(
    function_declarations=[types.FunctionDeclaration(name="bash", description=ABOUT, parameters_json_schema=SCHEMA)]
)
contents = [types.Content(role="user", parts=[types.Part(text=TASK)])]

for _ in TURNS:
    request = {"model": "gemini-2.5-flash", "contents": contents, "config": {"tools": [tool]}}
    if STREAM:
        replies = drained(settled(models.generate_content_stream(**request)))
    else:
        replies = [settled(models.generate_content(**request))]
    parts = [part for reply in replies for part in reply.candidates[0].content.parts]
    results = [
        types.Part(function_response={"id": call.id, "name": call.name, "response": {"output": bash(**call.args)}})
        for part in parts
        if (call := part.function_call)
    ]
    if not results:
        break
    contents += [types.Content(role="model", parts=parts), types.Content(role="user", parts=results)]

if ASYNC:
    settled(client.aio.aclose())
