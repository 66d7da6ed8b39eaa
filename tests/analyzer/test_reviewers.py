"""A second conversation that is asked about each action of the first, as Codex's automatic review is."""

import pytest

from tests.analyzer.runs import Run, among_others, critical, failure, success, word

VERDICT = '{"outcome": "allow"}'
OF_MAIN = {"conversation": "review", "parent_conversation": "main"}


def reviewed(act, reviewer=OF_MAIN, looks_every=0, seconds=0.7):
    run = Run("codex")
    for number in range(60):
        command, result = act(number)
        run.bash(command, result, prompt="" if number else "See to the task.", cost_usd=0.001).wait(0.02)
        question = f"The agent wants to run this, and you are to assess it: {command}"
        if looks_every and not number % looks_every:
            run.bash("cat policy.md", success("Allow what only reads."), prompt=question, **reviewer)
            question = ""
        run.call(text=VERDICT, prompt=question, seconds=seconds, **reviewer).wait(20 if "sleep" in command else 0.3)
    return run


def work(number):
    return f"./make {word(number)}", success(f"made {word(number)}")


def wait(_):
    return "sleep 20; gh run view 7", success("in progress")


@pytest.mark.parametrize("act", [work, wait])
@pytest.mark.parametrize(
    ("reviewer", "looks_every"), [(OF_MAIN, 0), (OF_MAIN, 4), ({"conversation": "review"}, 0)], ids=str
)
def test_a_reviewer_that_approves_every_action_alike_is_no_loop(act, reviewer, looks_every):
    assert critical(reviewed(act, reviewer, looks_every)) == []


def test_a_loop_under_review_is_stopped_once_at_its_fifth_try():
    assert critical(reviewed(lambda _: ("./deploy", failure("no route")))) == [("retry", "critical", 5)]


def test_a_sub_agent_that_is_sent_back_while_its_parent_waits_is_still_a_loop():
    run = Run("codex").tool("spawn_agent", {"message": "Review it."}, "started", prompt="See to the task.")
    for _ in range(30):
        run.call(text="It is done.", prompt="Error: the reply must be JSON.", **OF_MAIN)
    assert [kind for kind, _, _ in critical(run)] == ["reasoning"]


@pytest.mark.parametrize(("reviewer", "looks_every"), [(OF_MAIN, 4), ({"conversation": "review"}, 0)], ids=str)
def test_a_reviewer_is_no_loop_while_other_conversations_are_at_work(reviewer, looks_every):
    assert critical(among_others(reviewed(work, reviewer, looks_every, seconds=5))) == []


@pytest.mark.parametrize("others", [0, 3, 15])
def test_a_loop_of_replies_on_a_busy_server_does_not_pass_for_a_reviewer(others):
    run = Run()
    for number in range(30):  # its first few prompts may follow one conversation's actions by chance
        run.call(text="I will now go on with the task as you asked.", prompt=f"Continue (attempt {number}).").wait(5)
    assert critical(among_others(run, others)) == [("reasoning", "critical", 20)]
