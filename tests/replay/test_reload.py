"""New detection settings judge afresh, but the judge still knows who is running."""

import json

import pytest

from tests.replay.seam import Replay


def reload(trace, **detection):
    trace.log.with_name("config.yaml").write_text(json.dumps({"audit": {"to": "none"}, "detection": detection}))
    trace.reload()


def test_a_new_override_spares_a_script_that_is_already_running(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        spared, other = (trace.start("python3", script) for script in ("nightly.py", "other.py"))
        reload(trace, overrides=[{"agent": "nightly.py", "warn_only": True}])
        for agent in (spared, other):
            agent.chat().repeat(8, shell="./import", result="Error: no data", code=1)
    assert (spared.is_alive, other.is_alive) == (True, False)
    assert trace.replayed_alerts() == trace.live_alerts()


def test_what_a_running_command_starts_is_still_its_own_business(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        agents = [trace.start("python3", "agent.py") for _ in range(2)]
        jobs = [agent.start("sh", "-c", "./watch.sh") for agent in agents]
        agents[0].exit()
        reload(trace, break_after=4)
        for job in jobs:
            job.run("make", 2, times=8)
    assert trace.replayed_alerts() == trace.live_alerts() == []


def test_a_loop_in_a_shell_that_the_agent_feeds_is_still_stopped_whatever_the_log_keeps(tmp_path):
    with Replay(tmp_path, "--break", "kill", "--process-filter", "exec.contains('make')") as trace:
        shell = (agent := trace.start("python3", "agent.py")).start("bash")
        reload(trace, break_after=4)
        shell.run("make", 2, times=4)
    assert not agent.is_alive


def test_an_allowed_repetition_stays_allowed(tmp_path):
    with Replay(tmp_path) as trace:
        (agent := trace.start("python3", "agent.py")).run("make", 2, times=3)
        trace.control("allow", agent.name)
        reload(trace, break_after=4)
        agent.run("make", 2, times=8)
    assert [alert["data"]["iterations"] for alert in trace.events("alert")] == [3]
    assert trace.replayed_alerts() == trace.live_alerts()


@pytest.mark.parametrize(("shell", "status"), [("ls", 1), ("", 0)])
def test_an_agent_that_is_judged_by_its_calls_is_not_stopped_for_its_helper_while_it_is_idle(tmp_path, shell, status):
    with Replay(tmp_path, "--break", "kill") as trace:
        (agent := trace.start("python3", "agent.py")).chat().turn(shell=shell)
        for break_after in (4, 3):
            reload(trace, break_after=break_after)
        agent.run("./refresh", status, times=30)
    assert trace.replayed_alerts() == trace.live_alerts() == []


@pytest.mark.parametrize(("limit", "before", "after"), [("usd", 0.02, 0.025), ("iterations", 8, 10), ("seconds", 7, 9)])
def test_a_conversation_keeps_its_spending_when_its_limit_is_raised(tmp_path, limit, before, after):
    config = {"detection": {"budget": {"conversation": {limit: before}}}}
    with Replay(tmp_path, "--break", "kill", config=config) as trace:
        chat = trace.start("python3", "agent.py").chat()
        chat.repeat(6, shell="./part {turn}", seconds=0.9)
        for break_after in (5, 6):
            reload(trace, budget={"conversation": {limit: after}}, break_after=break_after)
        chat.repeat(20, shell="./rest {turn}", seconds=0.9)
    assert sum(message["role"] == "assistant" for message in chat.messages) == 10
    assert trace.replayed_alerts() == trace.live_alerts()


@pytest.mark.parametrize(("override", "warnings"), [({"warn_only": True}, True), ({"ignore": ["budget"]}, False)])
def test_an_agent_that_an_override_spares_is_still_spared_after_a_reload(tmp_path, override, warnings):
    detection = {"budget": {"iterations": 5}, "overrides": [{"agent": "nightly", **override}]}
    with Replay(tmp_path, "--break", "kill", config={"detection": detection}) as trace:
        (chat := trace.start("nightly").chat()).repeat(3, shell="echo part {turn}", result="part {turn}")
        reload(trace, **detection, break_after=9)
        assert chat.repeat(3, shell="ls part{turn}", result="found {turn}") == 6
    severities = {event["data"]["severity"] for event in trace.events("alert", "budget")}
    assert (chat.process.signals, severities) == ([], {"warning"} if warnings else set())
