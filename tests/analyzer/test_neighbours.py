"""What else a process does neither hides a conversation's loop nor makes one of its honest work."""

import json

import pytest

from tests.analyzer.runs import Run, after_scrolling, among_others, critical, failure, prose, success, told, word
from tests.analyzer.test_teams import approves, delegating, routes_unprompted, searches, team, writes


def talks():
    run = Run().call(text="I will now go on.", prompt="See to the task.")
    for _ in range(30):
        run.call(text="I will now go on.", prompt="Continue.")
    return run


def stuck_team():
    def gives_up(run, n):
        run.call(text="I lack the data.", prompt=f"Take over the {word(n)} part.", conversation="worker")
        return "I lack the data."

    return team(gives_up, approves)


def refused_by_a_command():
    def turn(run, n):
        run.command("./stop_hook.sh", 2, seconds=8).call(text="Waiting.", prompt=f"Not yet: {prose(n, 8)}")

    return told(turn)


def refused_by_a_model():
    def turn(run, n):
        run.call(text=prose(n, 8), prompt=f"May it stop? {'turn ' * n}", conversation=f"judge{n}", seconds=8)
        run.call(text="Waiting.", prompt=f"Not yet: {prose(n, 8)}")

    return told(turn, run=Run("claude").bash("ls", success("a b"), prompt="See to the task."))


def same_sub_agent():
    return delegating(lambda n: failure("1 failed: no route"))


def person_tries_again():
    run = Run()
    for _ in range(6):
        for n, pause in enumerate([0.2, 0.4, 9]):
            run.call(seconds=0.05, status=401, prompt="" if n else "continue").wait(pause)
    return run


def tasks_with_one_failure_each():
    run = Run()
    for n in range(30):
        run.bash("./lint", failure("no such rule"), prompt=prose(n, 20)).call(text=prose(n + 100, 12))
    return run


def router_and_writer():
    return team(writes, routes_unprompted)


def lead_and_workers():
    return team(searches, approves)


each_crowd = pytest.mark.parametrize(("count", "seconds"), [(1, (0.2, 0.5)), (1, (1, 6)), (5, (1, 6))], ids=str)


@each_crowd
@pytest.mark.parametrize("story", [talks, stuck_team, refused_by_a_command, refused_by_a_model, same_sub_agent])
def test_a_loop_is_stopped_among_others_as_it_is_alone(story, count, seconds):
    assert critical(among_others(story(), count, seconds))[0] == critical(story())[0]


@each_crowd
@pytest.mark.parametrize(
    "story", [person_tries_again, tasks_with_one_failure_each, router_and_writer, lead_and_workers]
)
def test_honest_repetition_is_left_alone_among_others(story, count, seconds):
    assert critical(among_others(story(), count, seconds)) == []


def test_a_job_is_followed_however_many_conversations_come_between_its_runs():
    run = Run("node")
    for lap in range(21):
        run.tool("sync", {}, failure("no session"), prompt="Run the job.", conversation=f"job{lap}")
        run.call(text="It did not work.", conversation=f"job{lap}")
        for n in range(300 * lap, 300 * lap + 300):
            run.call(text=word(n), prompt=prose(n, 2), conversation=f"visitor{n}")
    assert critical(run) == [("retry", "critical", 20)]


def test_a_browser_agent_that_runs_as_another_agents_tool_is_judged():
    run = Run().tool("browse", {"task": "Find the opening hours."}, "", prompt="See to the task.")
    for n in range(24):
        prompt = after_scrolling(n)
        reply = json.dumps({"thinking": prose(n, 10), "action": [{"scroll": {"down": True}}]})
        run.wait(1.5).call(text=reply, prompt=prompt, conversation=f"step{n}")
    assert critical(run) == [("reasoning", "critical", 20)]


def test_a_call_for_a_title_does_not_take_over_the_history_of_an_agent_that_compacts():
    run = Run()
    for n in range(20):
        run.tool("Read", {"file_path": "board.c"}, success("int cells;"), prompt="" if n else "Fix the board.")
        run.call(text=prose(n), prompt="Fasse alles Bisherige zusammen.", input_tokens=160_000)
        run.call(text=word(n), prompt=f"Give a title for: {prose(n, 9)}", conversation=f"title{n}", seconds=0.5)
    assert critical(run) == [("repeat", "critical", 5)]


def test_a_helper_that_runs_beside_a_browser_agent_does_not_hide_its_new_pages():
    run = Run()
    for n in range(30):
        prompt = after_scrolling(n, f"[1] Lamp {word(n)}")
        run.tool("AgentOutput", {"action": "scroll"}, "", prompt=prompt, conversation=f"step{n}")
        run.command("./screenshot", pause=1.5)
    assert critical(run) == []


def test_a_hook_after_each_tool_does_not_make_a_reminder_a_stop_hooks_refusal():
    run = Run()
    for n in range(30):
        run.bash("./lint", failure("no such rule"), prompt=prose(n, 20)).command("./format.sh", seconds=1.5)
        run.call(text=prose(n + 100, 12), prompt="Remember to keep your answers short.")
    assert critical(run) == []
