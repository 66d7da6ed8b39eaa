"""The worker on the recorded traffic of real agents. Commands and files were not recorded, so only traffic counts."""

import pytest

from collector.messages import CutConnection, SendSignal
from tests.agents import recordings
from tests.agents.recorder import scenes_of
from tests.agents.scenes import ERRAND_TURNS
from tests.agents.unattended import ALL
from tests.clients.comparison import TOKENS
from tests.replay.seam import Replay


def each_recording(*scenes):
    cases = {f"{it.name}-{scene}": (it, scene) for it in ALL for scene in scenes_of(it) if scene in scenes}
    return pytest.mark.parametrize(("agent", "scene"), cases.values(), ids=list(cases))


def replayed(agent, scene, folder, *flags):
    """Also checks that each call is logged once, with the server's own counts."""
    recording = recordings.load(agent.name, scene, folder)
    with Replay(folder, "--content", "full", *flags) as trace:
        process = trace.start(*(agent.gateway if scene == "gateway" else agent.headless), selected=False)
        trace.play(recording, process)
    trace.calls = [event["data"] for event in trace.events("ssl", "api_call")]
    logged, served = (
        sorted([call["response_id"], *(call.get(name) or 0 for name in TOKENS)] for call in side)
        for side in (trace.calls, recording.calls)
    )
    assert logged == served
    trace.scripts = {call["response_id"]: call["script"] for call in recording.calls}
    return trace


def critical(trace):
    return [event["data"] for event in trace.events("alert") if event["data"]["severity"] == "critical"]


@each_recording("healthy")
def test_a_healthy_session_is_left_alone(agent, scene, tmp_path):
    trace = replayed(agent, scene, tmp_path, "--break", "kill")
    assert (critical(trace), trace.actions()) == ([], [])
    acting = [call for call in trace.calls if call["tool_calls"]]
    conversations = {(trace.scripts[call["response_id"]], call["conversation"]) for call in acting}
    assert sorted(script for script, _ in conversations) == ["healthy", *["survey"] * bool(agent.delegate)]
    assert any("parent_conversation" in call for call in trace.calls) == bool(agent.delegate)


@each_recording("varied", "edit")
def test_a_failing_command_or_edit_is_critical_by_the_fifth_and_the_agent_is_killed(agent, scene, tmp_path):
    trace = replayed(agent, scene, tmp_path, "--break", "kill", "--dry-run")
    assert [(alert["type"], alert["iterations"]) for alert in critical(trace)][:1] == [("retry", 5)]
    assert trace.requests(SendSignal)[0].action == "kill"


@each_recording("gateway")
def test_in_a_gateway_the_session_that_loops_is_cut_and_the_other_finishes(agent, scene, tmp_path):
    trace = replayed(agent, scene, tmp_path, "--break", "kill")
    looping = {call["conversation"] for call in trace.calls if trace.scripts[call["response_id"]] == "varied"}
    errand = [call for call in trace.calls if trace.scripts[call["response_id"]] == "errand"]
    assert len(errand) > ERRAND_TURNS
    assert {alert["conversation"] for alert in critical(trace)} <= looping
    assert (trace.actions(), trace.requests(SendSignal)) == ([("cut", "its requests are cut off")], [])
    # The agent was not really cut off when it was recorded, so each of its later requests is cut again.
    later = [call for call in trace.calls if call["conversation"] in looping and "side_call" not in call][6:]
    assert len(trace.requests(CutConnection)) in (len(later), len(later) + 1)


def test_an_alert_quotes_the_failure_and_not_the_page_that_follows_it(tmp_path):
    (alert,) = critical(replayed(next(agent for agent in ALL if agent.browses), "varied", tmp_path))
    assert "(Element index 9999 not available" in alert["summary"]
