"""Asks a real model server three things through the openai SDK. Modes: stream.

Such a server keeps no record, so this appends what the SDK received to the file $RECORD, in the scripted server's form.
"""

import json
import os

import openai
from common import CHAT_STREAM, CHAT_TOOLS, STREAM, TASK, joined

client = openai.OpenAI()
messages = []


def ask(**options):
    request = {"model": "smollm2", "messages": messages, "temperature": 0, "max_tokens": 40, **CHAT_STREAM, **options}
    reply = client.chat.completions.create(**request)
    parts = [chunk.to_dict() for chunk in reply] if STREAM else [reply.to_dict()]
    message = joined(parts) if STREAM else parts[0]["choices"][0]["message"]
    record(parts[-1], message)
    return message


def parsed(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments


def record(reply, message):
    usage = reply["usage"]
    line = {
        "kind": "call",
        "protocol": "http/1.1",
        "tls": False,
        "status": 200,
        "model": reply["model"],
        "text": message.get("content") or "",
        "tool_calls": [
            {"id": call["id"], "name": call["function"]["name"], "arguments": parsed(call["function"]["arguments"])}
            for call in message.get("tool_calls") or []
        ],
        "input_tokens": usage["prompt_tokens"],
        "cached_tokens": usage["prompt_tokens_details"]["cached_tokens"],
        "output_tokens": usage["completion_tokens"],
    }
    with open(os.environ["RECORD"], "a") as file:
        print(json.dumps(line), file=file)


for question in (TASK, "Which command lists the files in a folder?"):
    messages.append({"role": "user", "content": question})
    messages.append({"role": "assistant", "content": ask()["content"]})
# A model this small calls a tool only when it is shown how.
call = json.dumps({"name": "bash", "arguments": {"command": "ls"}})
messages = [{"role": "user", "content": f"Repeat this exactly: <tool_call>{call}</tool_call>"}]
ask(tools=CHAT_TOOLS, tool_choice="required")
