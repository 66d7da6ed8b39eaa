"""An agent on the ollama client. Modes: async, stream."""

import ollama
from common import ASYNC, CHAT_TOOLS, STREAM, TASK, TURNS, bash, drained, settled

client = ollama.AsyncClient() if ASYNC else ollama.Client()
messages = [{"role": "user", "content": TASK}]

for _ in TURNS:
    reply = settled(client.chat("qwen3:4b", messages, tools=CHAT_TOOLS, stream=STREAM))
    parts = [part.message for part in (drained(reply) if STREAM else [reply])]
    calls = [call for part in parts for call in part.tool_calls or []]
    if not calls:
        break
    messages.append({"role": "assistant", "content": "".join(part.content for part in parts), "tool_calls": calls})
    messages += [{"role": "tool", "tool_name": "bash", "content": bash(**call.function.arguments)} for call in calls]
