"""The cap holds over a whole command."""

import sys

import pytest

from tests.breaker.spender import launch, work
from tests.support.harness import PATIENCE, read_events
from tests.support.modelserver import ModelServer

WAIT = 60 * PATIENCE


@pytest.mark.core
def test_max_cost_ends_a_script_that_starts_an_agent_four_times(stage):
    with ModelServer(work(2)) as server:
        launcher = launch(stage, server, "for run in 1 2 3 4; do ./spender work $run; done", "--max-cost", "$5")
        said = launcher.communicate(timeout=WAIT)[1]

    assert (launcher.returncode, len(server.calls())) == (3, 5), said
    alerts = [event["data"] for event in read_events(stage.folder / "log", "alert")]
    assert [(alert["severity"], alert["iterations"]) for alert in alerts] == [("warning", 4), ("critical", 5)]


@pytest.mark.parametrize("limit", [("--max-calls", "10"), ("--max-cost", "10")])
def test_a_limit_ends_a_burst_of_the_real_sdk_before_any_reply(stage, limit):
    stage.write(
        "batch.py",
        """
        import asyncio, openai

        async def label(client, number):
            await asyncio.sleep(number)
            question = {"role": "user", "content": f"Item {number}: " + "sum " * 1000}
            await client.chat.completions.create(model="gpt-4o", messages=[question])

        async def main():
            client = openai.AsyncOpenAI()
            await asyncio.gather(*(label(client, number) for number in range(40)))

        asyncio.run(main())
        """,
    )
    with ModelServer({"default": {"turns": [{"text": "A label."}], "delay": 50}}) as server:
        launcher = launch(stage, server, f"{sys.executable} batch.py", *limit)
        said = launcher.communicate(timeout=2 * WAIT)[1]

    assert launcher.returncode == 3, said
    calls = [event["data"] for event in read_events(stage.folder / "log", "ssl") if event["data"]["type"] == "api_call"]
    assert 11 <= len(calls) <= 15  # a slow machine sends a few at once
    assert not any(call.get("status") for call in calls)
