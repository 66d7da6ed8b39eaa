"""Several conversations of one process take turns at a task, as in AutoGen's teams and LangGraph's supervisors."""

import pytest

from tests.analyzer.runs import START, Run, alerts, critical, failure, prose, success, told, verdicts, word

TASK = "Write the handbook."
APPROVAL = "Approved. Go on with the next chapter."


def writes(run, n):
    run.call(text=prose(n), prompt=APPROVAL if n else TASK, conversation="writer")
    return prose(n)


def searches(run, n):
    """A new conversation at each lap, with a short report."""
    run.tool("search", {"query": word(n)}, success(prose(n)), prompt=f"Look up {word(n)}.", conversation=f"worker{n}")
    run.call(text=f"Noted {word(n)}.", conversation=f"worker{n}")
    return f"Noted {word(n)}."


def approves(run, work):
    run.call(text=APPROVAL, prompt=work, conversation="lead")


def routes_unprompted(run, _):
    """The work stands on the model's side of its history, or it is always asked the same."""
    run.call(text='{"next": "worker"}', conversation="lead")


def routes_by_a_call(run, _):
    run.tool("Route", {"next": "worker"}, "", conversation="lead")._results.pop("lead")


def team(work, lead, program="python3"):
    run = Run(program).call(text="Begin.", prompt=TASK, conversation="lead")
    for n in range(40):
        lead(run, work(run, n))
    return run


each_lead = pytest.mark.parametrize("lead", [approves, routes_unprompted, routes_by_a_call])


@each_lead
@pytest.mark.parametrize("work", [writes, searches])
def test_a_member_that_says_the_same_while_another_gets_on_is_no_loop(work, lead):
    assert verdicts(team(work, lead)) == []


def test_a_member_that_is_shown_new_work_is_no_loop_among_other_teams():
    events = []
    for number in range(4):
        run = Run(start=START + 450 * number, events=events)
        for n in range(100 * number, 100 * number + 40):
            run.call(text=prose(n), prompt=APPROVAL, conversation=f"writer{number}")
            run.call(text=APPROVAL, prompt=prose(n), conversation=f"lead{number}")
    events.sort(key=lambda event: event["timestamp"])
    assert critical(run) == []


def test_a_member_that_has_used_a_tool_and_then_has_nothing_to_add_is_no_loop():
    run = Run().bash("ls", success("a b"), prompt=TASK, conversation="lead").call(text="Begin.", conversation="lead")
    for n in range(40):
        approves(run, searches(run, n))
    assert critical(run) == []


@each_lead
@pytest.mark.parametrize("report", ["I lack the data.", prose(1)], ids=["short", "long"])
def test_a_team_whose_worker_always_reports_the_same_is_stopped(lead, report):
    def gives_up(run, n):
        run.call(text=report, prompt=f"Take over the {word(n)} part.", conversation="worker")
        return report

    assert critical(team(gives_up, lead))


def test_a_members_own_failing_command_is_a_loop_while_another_gets_on():
    def tests(run, work):
        run.bash("pytest", failure("1 failed: no route"), prompt=work, conversation="lead")
        run.call(text="It still fails.", conversation="lead")

    assert critical(team(searches, tests))[0][0] == "retry"


def test_long_refusals_in_new_words_do_not_excuse_an_agent_that_has_stopped_acting():
    run = Run().bash("ls", success("a b"), prompt=TASK).call(text="Waiting.")
    for n in range(40):
        run.call(text=prose(n), prompt="May the agent stop?", conversation=f"hook{n}")
        run.call(text="Waiting.", prompt=prose(n))
    assert critical(run)[0][0] == "reasoning"


def test_what_runs_between_a_known_agents_replies_is_a_hook():
    assert critical(team(searches, approves, "claude"))[0][0] == "reasoning"


@pytest.mark.parametrize(("report", "stopped"), [(prose, False), (lambda n: prose(1), True)], ids=["new", "the same"])
def test_a_supervisor_that_shares_its_conversation_with_a_writer_is_judged_by_what_is_written(report, stopped):
    run = told(lambda run, n: run.tool("transfer_to_writer", {}, "Transferred").call(text=report(n)))
    assert (bool(verdicts(run)), bool(critical(run))) == (stopped, stopped)


def delegating(result, between=lambda run, n: None, task=lambda n: "Run the tests, and say what happened.", seconds=2):
    """A model never reports in the same words twice."""

    def turn(run, n):
        of_main = {"conversation": f"helper{n}", "parent_conversation": "main"}
        run.tool("Task", {"prompt": task(n)}, success(prose(n)), seconds=seconds)
        run.bash("pytest", result(n), prompt=task(n), **of_main).call(text=prose(n), **of_main)
        between(run, n)

    return told(turn)


@pytest.mark.parametrize("result", [failure("1 failed: no route"), success("12 passed")], ids=["fails", "passes"])
@pytest.mark.parametrize("seconds", [2, 40])
def test_one_task_that_is_given_to_sub_agent_after_sub_agent_with_one_result_is_stopped_at_the_ceiling(result, seconds):
    assert [count for _, _, count in critical(delegating(lambda n: result, seconds=seconds))] == [20]


def test_a_sub_agent_that_checks_after_each_edit_is_no_loop():
    assert verdicts(delegating(lambda n: success("12 passed"), lambda run, n: run.edit(word(n), word(n + 1)))) == []


def test_a_person_may_ask_for_the_same_sub_agent_again_and_again():
    def asks_again(run, n):
        run.call(text="It still fails.").wait(40 + n % 7).call(text="I will.", prompt="I changed it. Try again.")

    assert verdicts(delegating(lambda n: failure("1 failed: no route"), asks_again)) == []


@pytest.mark.parametrize("parent_sums_up", [True, False], ids=["by a person's command", "by a parent that is not seen"])
def test_one_review_may_be_started_again_and_again_without_a_call_of_the_parent(parent_sums_up):
    run = Run("opencode").tool("plan", {}, success("noted"), prompt=TASK).done()
    for n in range(30):
        of_review = {"conversation": f"review{n}", "parent_conversation": "main"}
        run.wait(200 + 17 * (n % 7)).bash("pnpm test", failure("Wrong Node version"), prompt="Review.", **of_review)
        run.call(text=prose(n), **of_review)
        if parent_sums_up:
            run.call(text=prose(n + 100), prompt="Summarize the task tool output above.")
    assert critical(run) == []


def test_sub_agents_that_get_one_task_and_find_new_things_are_no_loop():
    assert verdicts(delegating(lambda n: success(prose(n + 100)))) == []


def test_sub_agents_with_numbered_tasks_may_take_the_same_steps():
    assert verdicts(delegating(lambda n: success("12 passed"), task=lambda n: f"Check part {n}.")) == []


def test_a_sub_agent_that_is_sent_to_look_after_each_sleep_is_waiting():
    run = delegating(lambda n: success("12 passed"), lambda run, n: run.bash("sleep 60", success("")).wait(60))
    assert critical(run) == []


def test_a_speaker_who_is_chosen_anew_each_time_and_says_the_same_is_stopped():
    run = Run()
    for n in range(30):
        run.call(text="writer", prompt=f"Who speaks next? {prose(0, 4 * n)}", conversation=f"chooser{word(n)}").wait(1)
        run.call(text="I am waiting for the data.", prompt="" if n else TASK, input_tokens=900 + 10 * n)
    stopped = [alert["data"] for alert in alerts(run) if alert["data"]["severity"] == "critical"]
    assert ("main", 20) in [(alert["conversation"], alert["iterations"]) for alert in stopped]


def test_a_team_mate_may_have_the_same_check_made_after_each_edit_of_another():
    run = Run("claude").tool("Agent", {"prompt": "Build it."}, "started", prompt=TASK)
    of_main = {"parent_conversation": "main"}
    for n in range(30):
        edit = {"file_path": "app.py", "old_string": word(n), "new_string": word(n + 1)}
        run.tool("Edit", edit, "Updated.", conversation="developer", **of_main)
        run.tool("Task", {"prompt": "Run the tests."}, success(prose(n)), conversation="tester", **of_main)
        of_tester = {"conversation": f"helper{n}", "parent_conversation": "tester"}
        run.bash("pytest", success("12 passed"), prompt="Run the tests.", **of_tester).call(text=prose(n), **of_tester)
    assert critical(run) == []
