"""A file of a rotated log may be read alone: the earlier ones are deleted in time."""

import subprocess

import pytest

from analyzer import Analyzer
from analyzer.events import new_event
from collector.messages import Unseen
from tests.readers.logs import report
from tests.replay.seam import Replay
from tests.support.harness import COLLECTOR


def rotate(trace):
    """As logrotate does."""
    trace.log.rename(earlier := trace.log.with_name("events.jsonl.1"))
    trace.wait(70)
    return earlier


def test_an_earlier_agent_keeps_its_folder_its_user_and_its_override(tmp_path):
    config = {"detection": {"overrides": [{"agent": "nightly.py", "ignore": ["retry"]}]}}
    with Replay(tmp_path, config=config) as trace:
        chat = trace.start("python3", "nightly.py", cwd="/srv/shop", uid=54321).chat()
        rotate(trace)
        chat.repeat(8, shell="./import", result="Error: no data", code=1)
    assert trace.replayed_alerts() == trace.live_alerts() == []
    for by, key in (("project", "/srv/shop"), ("user", "54321")):
        assert [(group["key"], group["calls"]) for group in report(trace.log, "--by", by)["groups"]] == [(key, 8)]


def test_an_earlier_command_starts_no_commands_whether_or_not_its_agent_has_ended(tmp_path):
    with Replay(tmp_path) as trace:
        agents = [trace.start("python3", "agent.py") for _ in range(2)]
        jobs = [agent.start("sh", "-c", "./watch.sh") for agent in agents]
        agents[0].exit()
        rotate(trace)
        for job in jobs:
            job.run("make", 2, times=8)
    assert trace.replayed_alerts() == trace.live_alerts() == []


def test_a_blind_agents_loop_in_an_earlier_shell_is_judged_as_it_was_live(tmp_path):
    with Replay(tmp_path) as trace:
        shell = (agent := trace.start("python3", "agent.py")).start("bash")
        trace.tell(Unseen(trace.time, agent.pid, "python3", "/usr/bin/python3", "192.0.2.1:443", b"", "no probe"))
        rotate(trace)
        shell.run("make", 2, times=5)
    assert [alert["data"]["iterations"] for alert in trace.events("alert")] == [3, 5]
    assert trace.replayed_alerts() == trace.live_alerts()


def test_the_files_together_count_each_agent_and_sub_agent_once(tmp_path):
    with Replay(tmp_path) as trace:
        (agent := trace.start("python3", "agent.py")).chat().turn()
        (helper := agent.start("python3", "helper.py").chat()).turn()
        earlier = rotate(trace)
        helper.say("Go on.").turn()
    assert [(one["calls"], one["commands"]) for one in report(earlier, trace.log)["agents"]] == [(2, 0), (1, 1)]
    story = subprocess.check_output([*COLLECTOR, "show", agent.name, earlier, trace.log], text=True)
    assert story.count("Go on.") == 1
    assert [event["pid"] for event in trace.events("agent", "running")] == [agent.pid, helper.process.pid]


@pytest.mark.parametrize("state", [{"spent": {"main": {"usd": "a lot"}}}, {"shells": [[1]]}, {"allowed": 3}])
def test_a_damaged_state_is_bad_input_and_no_bug(state):
    (analyzer := Analyzer()).feed(new_event("agent", 1, {"type": "running", **state}, pid=2, agent="python3-2"))
    assert (analyzer.malformed, analyzer.faults) == (1, 0)


def test_a_call_that_begins_a_file_counts_once_towards_its_conversation(tmp_path):
    with Replay(tmp_path, config={"detection": {"budget": {"conversation": {"iterations": 10}}}}) as trace:
        chat = trace.start("python3", "agent.py").chat()
        chat.repeat(3, shell="./part {turn}")
        rotate(trace)
        chat.repeat(20, shell="./rest {turn}")
    assert trace.replayed_alerts() == trace.live_alerts() != []


def test_a_script_whose_agent_called_in_an_earlier_file_may_go_on_looking_after_it(tmp_path):
    with Replay(tmp_path) as trace:
        (script := trace.start("python3", "dispatcher.py")).start("claude").chat().turn()
        rotate(trace)
        script.run("git fetch", times=30)
    assert trace.replayed_alerts() == trace.live_alerts() == []
