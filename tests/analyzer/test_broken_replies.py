"""A reply's stream ends early: the network drops it, or the client has read enough."""

import pytest

from tests.analyzer.runs import Run, after_scrolling, critical, failure, prose, success, told, verdicts, word

BROKEN = {"error": "closed early"}


def test_a_reply_that_broke_off_and_was_asked_for_again_is_no_step():
    def turn(run, _):
        run.call(text="Let me", **BROKEN).wait(0.5).call(text="Let me", **BROKEN).wait(1)
        run.tool("press_key", {"key": "Down"}, success("ok"))

    assert verdicts(told(turn, 15)) == [("repeat", "warning", 3)]


def test_an_agent_that_rebuilds_its_prompt_is_followed_across_broken_replies():
    run = Run()
    for n in range(24):
        prompt = after_scrolling(n)
        run.wait(1.5).call(text='{"act', prompt=prompt, conversation=f"step{n}", **BROKEN)
        run.call(text='{"action": "scroll down"}', conversation=f"step{n}")
    assert critical(run) == [("reasoning", "critical", 20)]


@pytest.mark.parametrize("writes", [True, False])
def test_a_long_reply_that_breaks_off_at_every_try_is_a_loop_of_api_errors(writes):
    def turn(run, n):
        calls = [("Write", f'{{"content": "{prose(n)}', "")] * writes
        run.call(*calls, text=prose(n), seconds=300, **BROKEN)._results.clear()

    assert critical(told(turn)) == [("api_errors", "critical", 5)]


def test_a_client_that_hangs_up_after_each_tool_call_is_judged_by_its_steps():
    assert verdicts(told(lambda run, n: run.bash(f"./make {word(n)}", success(prose(n)), **BROKEN))) == []
    assert critical(told(lambda run, n: run.bash("./make", failure("no rule"), **BROKEN))) == [("retry", "critical", 5)]
