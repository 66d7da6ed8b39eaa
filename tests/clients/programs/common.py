"""What the small agents here share. Each runs as `NAME_agent.py [MODE]... TASK`, with only its own client installed."""

import asyncio
import atexit
import json
import subprocess
import sys

*MODES, TASK = sys.argv[1:]
ASYNC = "async" in MODES
STREAM = "stream" in MODES
TURNS = range(60)
ABOUT = "Run a shell command."
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
CHAT_TOOLS = [{"type": "function", "function": {"name": "bash", "description": ABOUT, "parameters": SCHEMA}}]
CHAT_STREAM = {"stream": True, "stream_options": {"include_usage": True}} if STREAM else {}

# One loop for all turns, so that an async client keeps its connection.
loop = asyncio.new_event_loop()
wait = loop.run_until_complete


@atexit.register
def close_loop():
    for task in asyncio.all_tasks(loop):
        task.cancel()
    wait(loop.shutdown_asyncgens())
    wait(loop.shutdown_default_executor())
    loop.close()


def bash(command: str) -> str:
    """Run a shell command."""
    done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return f"{done.stdout}\nExit code {done.returncode}"


def settled(value):
    return wait(value) if ASYNC else value


def drained(stream):
    async def collect():
        return [item async for item in stream]

    return wait(collect()) if ASYNC else list(stream)


def chat_loop(ask):
    """The agent loop of Chat Completions. `ask` takes a request and gives its reply, or its chunks, as plain JSON."""
    messages = [{"role": "system", "content": "You are a careful engineer."}, {"role": "user", "content": TASK}]
    for _ in TURNS:
        reply = ask({"model": "gpt-4o", "messages": messages, "tools": CHAT_TOOLS, **CHAT_STREAM})
        message = joined(reply) if STREAM else reply["choices"][0]["message"]
        if not message.get("tool_calls"):
            return
        messages.append({"role": "assistant", "content": message.get("content"), "tool_calls": message["tool_calls"]})
        for call in message["tool_calls"]:
            output = bash(json.loads(call["function"]["arguments"])["command"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})


def joined(chunks):
    text, calls = "", {}
    for delta in (choice["delta"] for chunk in chunks for choice in chunk["choices"]):
        text += delta.get("content") or ""
        for part in delta.get("tool_calls") or []:
            function = {"name": part["function"].get("name"), "arguments": ""}
            call = calls.setdefault(part["index"], {"id": part.get("id"), "type": "function", "function": function})
            call["function"]["arguments"] += part["function"].get("arguments") or ""
    return {"content": text, "tool_calls": list(calls.values())}
