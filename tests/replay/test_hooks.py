"""Nudges and blocks, through an agent's hooks. The hooks' inputs have the shapes that the real agents send."""

import pytest

from collector.cli import hook_run
from collector.messages import Hold
from tests.analyzer.runs import word
from tests.replay.seam import Replay

TEN_CALLS = {"iterations": 10}
FAILURE = {"result": "Error: cannot open data.json", "code": 1, "execs": False}


def hook(chat, event, **fields):
    trace, given = chat.process.trace, {"hook_event_name": event, "session_id": chat.session, **fields}
    return hook_run.reply(given, [trace.control("nudge", inside=chat.process, **hook_run.question(given))])


def fail(chat, command="./fail", *, passes_on=True, times=1, seconds=0.5):
    """Turns of an agent that has Claude Code's hooks. Returns what they said at the last."""
    for _ in range(times):
        chat.turn(command, seconds=seconds, **FAILURE)
        arguments = {"command": command, "description": f"Try {chat.calls}"}
        said = hook(chat, "PreToolUse", tool_name="Bash", tool_input=arguments) or hook(chat, "PostToolBatch")
        said = said.get("hookSpecificOutput", {})
        if passes_on and chat.messages[-1]["role"] == "tool":
            chat.messages[-1]["content"] += f"\n{said.get('additionalContext', '')}"
    return said


def test_a_nudge_comes_at_the_warning_and_is_given_once_a_request_holds_it(tmp_path):
    with Replay(tmp_path, "--break", "nudge,kill") as trace:
        chat = trace.start("claude").chat()
        while not (said := fail(chat, "./fail [/loopfuse]")) and chat.calls < 9:
            pass
        assert [event["data"]["severity"] for event in trace.events("alert")] == ["warning"]
        assert ("has failed 3 times" in said["additionalContext"], trace.actions()) == (True, [])
        assert said["additionalContext"].count("[/loopfuse]") == 1
        assert fail(chat, "./fail [/loopfuse]") == {}
        assert trace.actions() == [("nudge", "given: the next request holds it")]


@pytest.mark.parametrize(("seconds", "calls"), [(1, range(33, 36)), (55, range(5, 7))])
def test_the_next_rung_waits_for_the_nudges_seconds_and_for_the_models_turn(tmp_path, seconds, calls):
    with Replay(tmp_path, "--break", "nudge,kill") as trace:
        fail(chat := trace.start("claude").chat(), times=40, seconds=seconds)
    assert (chat.process.is_alive, chat.calls in calls) == (False, True), chat.calls


@pytest.mark.parametrize("limit", [{"detection": {"budget": TEN_CALLS}}, {"breaker": {"budgets": {"host": TEN_CALLS}}}])
def test_at_a_budget_the_model_is_told_and_has_two_calls_however_fast_they_come(tmp_path, limit):
    with Replay(tmp_path, "--break", "nudge,kill", config=limit) as trace:
        chat = trace.start("claude").chat()
        while chat.process.is_alive and chat.calls < 40:
            fail(chat, f"cat {word(chat.calls)}.md")
    assert (chat.calls, [kind for kind, _ in trace.actions()]) == (12, ["nudge", "kill"])
    assert trace.actions()[0][1].startswith("given")


def test_a_nudge_that_the_agent_drops_is_not_logged_as_given(tmp_path):
    with Replay(tmp_path, "--break", "nudge,kill") as trace:
        fail(trace.start("claude").chat(), passes_on=False, times=6)
    assert trace.actions() == [("nudge", "failed: a hook took it, but the next request lacks it")]


def test_without_a_hook_the_rung_gives_way_at_once(tmp_path):
    with Replay(tmp_path, "--break", "nudge,kill") as trace:
        assert trace.start("python3", "agent.py").chat().repeat(20, shell="./fail", **FAILURE) <= 6
    assert [(kind, result.partition(".")[0]) for kind, result in trace.actions()] == [
        ("nudge", "failed: the agent has no hook"),
        ("kill", "stopped"),
    ]


def test_a_nudge_goes_only_to_the_conversation_that_loops(tmp_path):
    with Replay(tmp_path, "--break", "nudge") as trace:
        process, other = trace.start("claude"), trace.start("claude").chat(session="main")
        main, looping = process.chat("task a", session="main"), process.chat("task b", session="main/helper")
        main.turn("ls", "app.py", execs=False)
        hook(main, "PostToolBatch")
        looping.repeat(4, shell="./fail", **FAILURE)
        assert hook(main, "PostToolBatch") == hook(other, "PostToolBatch") == {}
        assert "[loopfuse]" in str(hook(main, "PostToolBatch", agent_id="helper"))


def test_gemini_gets_a_nudge_after_a_failed_edit_as_part_of_the_error():
    failed = {"hook_event_name": "AfterTool", "tool_response": {"llmContent": "No match.", "error": {"message": "x"}}}
    assert hook_run.reply(failed, [{"text": "Stop."}]) == {"decision": "deny", "reason": "No match.\nStop."}
    assert hook_run.reply({"hook_event_name": "BeforeTool"}, [{"refusal": "No."}]) == {
        "decision": "deny",
        "reason": "No.",
    }
    assert not hook_run.question({"hook_event_name": "BeforeTool"})["takes_text"]


def test_block_refuses_the_looping_call_at_the_hook_and_no_other_until_the_cool_down_is_over(tmp_path):
    with Replay(tmp_path, "--break", "block") as trace:
        chat = trace.start("claude").chat(session="main")
        said = fail(chat, times=7)
        assert (said["permissionDecision"], "has failed 5 times" in said["permissionDecisionReason"]) == ("deny", True)
        assert hook(chat, "PreToolUse", tool_name="mcp__db__query", tool_input={"command": "./fail"}) == {}
        trace.wait(60)
        assert (fail(chat), fail(chat)["permissionDecision"]) == ({}, "deny")
        assert "done" in trace.control("resume", chat.process.name)
        assert fail(chat) == {}
    assert [result for _, result in trace.actions()[:2]] == [
        f"`./fail` is refused at its hook for {span}" for span in ("60.0 s", "2.0 min")
    ]
    assert trace.requests(Hold) == []
