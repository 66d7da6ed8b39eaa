"""Several conversations in the threads of one process: shared.py CLIENT[:WIRE]... SCRIPT...

Each client has one conversation for each script. A client is openai, anthropic, or bare: the standard library with an
SDK's two retries. A wire is tls, plain or http2. It prints how each conversation ended, as JSON.
"""

import http.client
import json
import os
import random
import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor

SCHEMA = {"type": "object", "properties": {"echo": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]
TURNS = range(30)


def result(arguments):
    return arguments.get("echo") or "Error: there is no such page"


def url_for(wire):
    return os.environ["MODEL_PLAIN_URL" if wire == "plain" else "MODEL_URL"]


def chat(ask, task):
    messages = [{"role": "user", "content": task}]
    for _ in TURNS:
        messages.append(
            reply := ask({"model": "gpt-4o", "messages": messages, "tools": TOOLS})["choices"][0]["message"]
        )
        if not reply.get("tool_calls"):
            return
        for call in reply["tool_calls"]:
            content = result(json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})


def bare(wire):
    context, host = ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"]), url_for(wire)

    def converse(task):
        name = host.partition("//")[2]
        link = (
            http.client.HTTPConnection(name) if wire == "plain" else http.client.HTTPSConnection(name, context=context)
        )

        def ask(request, retries=2):
            try:
                link.request("POST", "/v1/chat/completions", json.dumps(request).encode())
                return json.load(link.getresponse())
            except (OSError, http.client.HTTPException) as error:
                link.close()
                if not retries:
                    raise ConnectionError from error
                time.sleep(random.uniform(0.75, 1) / retries)
                return ask(request, retries - 1)

        chat(ask, task)

    return converse


def openai(wire):
    from openai import DefaultHttpxClient, OpenAI

    # httpx can lose a request when threads open one HTTP/2 connection at once.
    client = OpenAI(base_url=f"{url_for(wire)}/v1", timeout=60, http_client=DefaultHttpxClient(http2=wire == "http2"))
    return lambda task: chat(lambda request: client.chat.completions.create(**request).to_dict(), task)


def anthropic(wire):
    from anthropic import Anthropic

    client, tools = Anthropic(base_url=url_for(wire)), [{"name": "read", "input_schema": SCHEMA}]

    def converse(task):
        messages = [{"role": "user", "content": task}]
        for _ in TURNS:
            reply = client.messages.create(model="claude-sonnet-4-6", max_tokens=99, messages=messages, tools=tools)
            uses = [block for block in reply.content if block.type == "tool_use"]
            if not uses:
                return
            results = [{"type": "tool_result", "tool_use_id": use.id, "content": result(use.input)} for use in uses]
            messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]

    return converse


if __name__ == "__main__":
    clients = {word: globals()[word.partition(":")[0]](word.partition(":")[2]) for word in sys.argv[1:] if ":" in word}
    scripts = [word for word in sys.argv[1:] if ":" not in word]
    with ThreadPoolExecutor(len(clients) * len(scripts)) as threads:
        runs = [
            (name, script, threads.submit(converse, f"Task {number} of {name} in {os.getpid()}. [script:{script}]"))
            for name, converse in clients.items()
            for number, script in enumerate(scripts)
        ]
    print(json.dumps([[name, script, type(run.exception()).__name__] for name, script, run in runs]))
