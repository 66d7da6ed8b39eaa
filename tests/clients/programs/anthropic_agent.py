"""An agent on the anthropic SDK. Modes: async, stream, and runner to let the SDK's tool runner drive the loop."""

import anthropic
import common
from common import ABOUT, ASYNC, MODES, SCHEMA, STREAM, TASK, TURNS, settled, wait

client = anthropic.AsyncAnthropic() if ASYNC else anthropic.Anthropic()
messages = [{"role": "user", "content": TASK}]
request = {"model": "claude-sonnet-4-6", "max_tokens": 1024, "system": "You are a careful engineer."}
TOOLS = [{"name": "bash", "description": ABOUT, "input_schema": SCHEMA}]


async def stream_async():
    async with client.messages.stream(**request, messages=messages, tools=TOOLS) as stream:
        return await stream.get_final_message()


def ask():
    if not STREAM:
        return settled(client.messages.create(**request, messages=messages, tools=TOOLS))
    if ASYNC:
        return wait(stream_async())
    with client.messages.stream(**request, messages=messages, tools=TOOLS) as stream:
        return stream.get_final_message()


def own_loop():
    settled(client.messages.count_tokens(model=request["model"], messages=messages))
    for _ in TURNS:
        reply = ask()
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": common.bash(**block.input)}
            for block in reply.content
            if block.type == "tool_use"
        ]
        if not results:
            return
        messages.extend([{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}])


async def bash(command: str) -> str:
    """Run a shell command."""
    return common.bash(command)


def tool_runner():
    tool = anthropic.beta_async_tool(bash) if ASYNC else anthropic.beta_tool(common.bash)
    runner = client.beta.messages.tool_runner(
        **request, messages=messages, tools=[tool], stream=STREAM, max_iterations=len(TURNS)
    )
    settled(runner.until_done())


if "runner" in MODES:
    tool_runner()
else:
    own_loop()
