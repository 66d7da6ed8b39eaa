"""What an agent pays: in run time, and for each call next to a proxy."""

import shutil
import socket
import sys
from collections.abc import Iterator

from scripts.overhead.bench import Bench, Row, cpu_seconds, spread
from tests.live.harness import eventually
from tests.modelserver import ModelServer

_WORDS = "The next step is to look at the tests again. " * 10
_AGENT = """
import json, subprocess, time, openai
client = openai.OpenAI()
schema = {"type": "object", "properties": {"command": {"type": "string"}}}
tools = [{"type": "function", "function": {"name": "bash", "parameters": schema}}]
messages = [{"role": "user", "content": "Find the fault. " + "Some context. " * 3000}]
started = time.perf_counter()
for turn in range(10):
    with client.chat.completions.stream(model="gpt-4o", messages=messages, tools=tools) as stream:
        reply = stream.get_final_completion().choices[0].message
    (call,) = reply.tool_calls
    command = json.loads(call.function.arguments)["command"]
    output = subprocess.run(command, shell=True, capture_output=True, text=True).stdout
    asked = {"id": call.id, "type": "function", "function": {"name": "bash", "arguments": call.function.arguments}}
    messages += [{"role": "assistant", "content": reply.content, "tool_calls": [asked]}]
    messages += [{"role": "tool", "tool_call_id": call.id, "content": output}]
print(time.perf_counter() - started)
"""
_CALLS = 100
_STREAMER = f"""
connection, waited = connect(), 0
for number in range({_CALLS}):
    messages = [{{"role": "user", "content": f"Question {{number}}. " + "Some context. " * 3000}}]
    body = json.dumps({{"model": "gpt-4o", "messages": messages, "stream": True}})
    started = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body)
    assert b"[DONE]" in connection.getresponse().read()
    waited += time.perf_counter() - started
    time.sleep(0.02)
print(waited, time.process_time())
time.sleep(0.3)
"""


def agent_run_time(bench: Bench) -> Iterator[Row]:
    turn = {"text": _WORDS, "shell": "ls -l /usr/bin | sort -k5 -n | tail -n {turn}", "pace": 0.01, "repeat": 10}
    with ModelServer({"default": {"turns": [turn]}}) as server:
        command = [sys.executable, bench.stage.write("agent.py", _AGENT)]
        measured = bench.traced_over_untraced(lambda: float(bench.output(*command, env=server.environment())))
    yield Row("an agent's run time, traced over untraced", "1.01", measured)


def against_a_proxy(bench: Bench) -> Iterator[Row]:
    measure = "added to a streamed call, over what mitmproxy adds"
    if not shutil.which("mitmdump"):
        yield Row(measure, "0.2", "mitmdump is not on the PATH")
        return
    with ModelServer({"default": {"turns": [{"text": _WORDS}]}}) as server:
        command = bench.python("streamer.py", _STREAMER)

        def cost(helper: int | None, env: dict[str, str]) -> tuple[float, float]:
            before = cpu_seconds(helper) if helper else 0
            waited, cpu = map(float, bench.output(*command, env=server.environment() | env).split())
            return waited, cpu + (cpu_seconds(helper) - before if helper else 0)

        settings = [
            "confdir=.",
            "stream_large_bodies=1",
            "ssl_insecure=true",
            "flow_detail=0",
            "termlog_verbosity=error",
        ]
        mode = ["--mode", f"reverse:{server.url}", "--listen-host", "127.0.0.1", "-p", "8080"]
        proxy = bench.stage.start("mitmdump", *mode, *(word for setting in settings for word in ("--set", setting)))
        eventually(lambda: socket.socket().connect_ex(("127.0.0.1", 8080)) == 0, "mitmproxy")
        through = {"MODEL_URL": "https://localhost:8080", "SSL_CERT_FILE": "mitmproxy-ca-cert.pem"}
        rounds = []
        for _ in range(bench.rounds):
            bare, proxied = cost(None, {}), cost(proxy.pid, through)
            with bench.traced() as trace:
                rounds.append((bare, proxied, cost(trace.process.pid, {})))
    for index, name in enumerate(("latency", "CPU")):
        ratios = [(ours[index] - bare[index]) / (theirs[index] - bare[index]) for bare, theirs, ours in rounds]
        yield Row(f"{name} {measure}", "0.2", spread(ratios, 2))
