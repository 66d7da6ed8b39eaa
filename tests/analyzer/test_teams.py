"""Several conversations of one process take turns at a task, as in AutoGen's teams and LangGraph's supervisors."""

import pytest

from tests.analyzer.runs import START, Run, critical, failure, prose, success, told, verdicts, word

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
def test_a_team_whose_new_workers_all_report_the_same_is_stopped(lead, report):
    def gives_up(run, n):
        run.call(text=report, prompt=f"Take over the {word(n)} part.", conversation=f"worker{n}")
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
