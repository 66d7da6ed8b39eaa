"""A script that runs agents, as under `trace -- ./nightly.sh`, is an agent too."""

import signal

import pytest

from tests.analyzer.runs import prose, word
from tests.replay.seam import Replay

TASK = "Do the next task in PLAN.md."


def laps(script, most=40):
    return (lap for lap in range(most) if script.is_running)


@pytest.mark.parametrize("script", [("sh", "nightly.sh"), ("python3", "nightly.py")])
@pytest.mark.parametrize("code", [0, 1])
def test_a_script_may_run_one_command_all_night_while_its_agent_gets_work_done(tmp_path, script, code):
    with Replay(tmp_path, "--break", "kill") as trace:
        for lap in laps(script := trace.start(*script)):
            script.run("npm test", 1)
            chat = (agent := script.start("claude", "-p", TASK)).chat(TASK)
            chat.turn(shell="cat PLAN.md", result=prose(lap))
            chat.turn(shell=f"sed -i s/old/new/ {word(lap)}.py")
            chat.turn(text=prose(lap + 100, 30))
            agent.exit(code)
            script.run("git push")
    assert trace.replayed_alerts() == trace.live_alerts() == []


def test_a_script_may_run_one_command_that_asks_a_new_question_each_time(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        for lap in laps(script := trace.start("sh", "batch.sh")):
            (agent := script.start("python3", "next.py")).chat(f"{prose(0)} {word(lap)}").turn(text=prose(lap))
            agent.exit()
    assert trace.live_alerts() == []


@pytest.mark.parametrize("overrides", [[], [{"agent": "claude", "ignore": ["all"]}]])
def test_a_loop_across_a_scripts_runs_is_the_agents_alone(tmp_path, overrides):
    with Replay(tmp_path, "--break", "kill", config={"detection": {"overrides": overrides}}) as trace:
        for _ in laps(script := trace.start("sh", "nightly.sh")):
            chat = (agent := script.start("claude", "-p", TASK)).chat(TASK)
            chat.turn(shell="cat PLAN.md", result="All done.")
            chat.turn(text="Nothing is left to do.")
            agent.exit()
    assert script.is_alive == bool(overrides)
    assert script.name not in {alert["agent"] for alert in trace.events("alert")}


def test_a_script_that_asks_a_model_how_to_mend_one_failure_is_stopped(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        for lap in laps(script := trace.start("sh", "agent.sh")):
            (client := script.start("python3", "ask.py")).chat(f"{prose(0)} {word(lap)}").turn(text=prose(lap))
            client.exit()
            script.run("make", 2)
    assert (script.is_alive, lap) == (False, 19)


def test_a_script_may_look_after_its_agents_while_they_work(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        chat = (script := trace.start("python3", "dispatcher.py")).start("claude", "-p", TASK).chat(TASK)
        for lap in laps(script):
            chat.turn(shell=f"./part {lap}")
            script.run("git fetch")
    assert trace.live_alerts() == []


def test_a_script_may_run_a_known_agent_whose_traffic_is_not_watched(tmp_path):
    with Replay(tmp_path, "--break", "kill", "--no-ssl") as trace:
        for lap in laps(script := trace.start("sh", "nightly.sh")):
            (agent := script.start("claude", "-p", TASK, named=True)).run(f"./{word(lap)}")
            agent.exit()
    assert trace.live_alerts() == []


@pytest.mark.parametrize(("command", "code"), [("jq -r .id", 0), ("grep -q result", 1), ("tee -a out.log", 0)])
def test_a_script_may_send_line_after_line_through_one_filter(tmp_path, command, code):
    with Replay(tmp_path, "--break", "kill") as trace:
        trace.start("sh", "nightly.sh").run(command, code, times=200, has_input=True)
    assert trace.live_alerts() == []


@pytest.mark.parametrize(("command", "tries"), [("python3 -", 20), ("cat missing", 20), ("sh -c make", 5)])
def test_a_failure_on_unseen_input_is_only_a_likely_loop(tmp_path, command, tries):
    with Replay(tmp_path) as trace:
        trace.start("python3", "agent.py").run(command, 1, times=30, has_input=True)
    assert trace.events("alert")[-1]["data"]["iterations"] == tries


def test_a_filter_does_not_hide_the_loop_of_the_command_that_feeds_it(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        for _ in laps(script := trace.start("sh", "nightly.sh")):
            script.run("make", 2)
            script.run("tail -5", has_input=True)
    assert [alert["data"]["iterations"] for alert in trace.events("alert")] == [3, 5]


def test_one_command_may_read_and_remove_item_after_item(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        for lap in laps(script := trace.start("sh", "nightly.sh")):
            chat = (agent := script.start("claude", "-p", TASK)).chat(TASK)
            chat.turn(shell="head -1 PLAN.md; sed -i 1d PLAN.md", result=prose(lap, 6))
            chat.turn()
            agent.exit()
    assert trace.live_alerts() == []


@pytest.mark.parametrize("has_called", [True, False])
def test_a_test_runner_is_no_agent_once_a_scripts_agent_has_called(tmp_path, has_called):
    with Replay(tmp_path, "--break", "kill") as trace:
        script = trace.start("sh", "nightly.sh")
        if has_called:
            script.start("node", "launcher.js").start("codex", "exec", TASK).chat(TASK).turn()
        (runner := script.start("python3", "-m", "pytest")).run("app --check", 1, times=10)
    assert runner.is_alive == has_called


def test_a_command_whose_reader_has_had_enough_has_not_failed(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        for lap in laps(script := trace.start("sh", "nightly.sh")):
            yes = script.start("yes")
            script.run(f"pip uninstall {word(lap)}", has_input=True)
            yes.exit(killed_by=signal.SIGPIPE)
    assert trace.live_alerts() == []
