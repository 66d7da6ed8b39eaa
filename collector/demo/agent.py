"""The smallest real agent: ask the model over TLS, run the command that it names, send back the result.

It knows nothing of Loopfuse, and runs as a script with the standard library alone: agent.py PORT CA_FILE.
"""

import http.client
import json
import ssl
import subprocess
import sys
from pathlib import Path
from typing import Any

# It would go on for ever. This bound only ends a demo in which the breaker failed.
MOST_TURNS = 15
SHELL_TOOL = {
    "type": "function",
    "function": {"name": "bash", "parameters": {"type": "object", "properties": {"command": {"type": "string"}}}},
}


def ask(connection: http.client.HTTPConnection, messages: list[Any]) -> Any:
    body = json.dumps({"model": "gpt-4o", "messages": messages, "tools": [SHELL_TOOL]})
    connection.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
    return json.load(connection.getresponse())["choices"][0]["message"]


def run_tool(call: Any) -> dict[str, str]:
    command = json.loads(call["function"]["arguments"])["command"]
    result = subprocess.run(command, shell=True, capture_output=True, text=True)
    content = f"Exit code {result.returncode}\n{result.stdout}{result.stderr}"
    return {"role": "tool", "tool_call_id": call["id"], "content": content}


def main(port: str, ca_file: str) -> None:
    connection = http.client.HTTPSConnection("127.0.0.1", int(port), context=ssl.create_default_context(cafile=ca_file))
    task = f"Total these orders with ./failing_tool.py.\n{Path('data.json').read_text()}"
    messages: list[Any] = [{"role": "user", "content": task}]
    for _ in range(MOST_TURNS):
        reply = ask(connection, messages)
        messages += [reply, *map(run_tool, reply["tool_calls"])]


if __name__ == "__main__":
    main(*sys.argv[1:])
