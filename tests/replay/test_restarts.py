"""An agent that is killed and started again, all night."""

import pytest

from collector.config import Config
from collector.dashboard.view_model import ViewModel
from collector.logs.analysis import analyze
from collector.messages import Hold, SendSignal
from tests.analyzer.runs import word
from tests.replay.seam import Replay

FAILURE = {"shell": "./fail", "result": "Error: cannot open data.json", "code": 1}
TEN_CALLS = {"iterations": 10}
SHARED_LIMITS = {
    "host": {"breaker": {"budgets": {"host": TEN_CALLS}}},
    "user": {"breaker": {"budgets": {"user": TEN_CALLS}}},
    "quota": {"breaker": {"quota_percent": 80}},
}


def loop(wrapper, run):
    agent = wrapper.start("python3", "agent.py")
    return agent, agent.chat().repeat(20, **FAILURE)


def work(wrapper, run):
    """Four calls on a task of its own, under a subscription that the third run fills."""
    agent = wrapper.start("python3", "agent.py", f"task{run}")
    chat = agent.chat(f"Task {run}")
    chat.headers = {"x-codex-primary-used-percent": str(min(40 * run, 90))}
    calls = chat.repeat(4, shell="echo part {turn}", result="part {turn}")
    if agent.is_running:
        agent.exit()
    return agent, calls


def keep_starting(trace, wrapper, job, seconds, slots=1):
    """The wrapper starts an agent whenever a slot is free. Returns each, with its count of calls."""
    end, runs = trace.time + seconds * 10**9, []
    while trace.time < end and wrapper.is_alive:
        if sum(agent.is_alive for agent, _ in runs) < slots:
            runs.append(job(wrapper, len(runs)))
        trace.wait(1)
    return runs


def held(trace):
    return [event["data"]["result"] for event in trace.events("breaker", "pause")]


def test_a_wrapper_that_restarts_a_loop_is_slowed_and_then_killed(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        wrapper = trace.start("bash", "forever.sh", selected=False)
        assert [agent.is_alive for agent, _ in keep_starting(trace, wrapper, loop, 100)] == [False] * 5
    assert [(hold.pid, hold.seconds) for hold in trace.requests(Hold)] == [(wrapper.pid, delay) for delay in (2, 4, 8)]
    assert ("kill", "sent to its wrapper") in trace.actions()


def test_under_an_interactive_shell_the_agent_is_held_ever_longer_before_it_is_killed(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        shell = trace.start("bash", selected=False, interactive=True)
        runs = keep_starting(trace, shell, loop, 1000)
    assert (shell.is_running, [agent.signals for agent, _ in runs]) == (True, [["kill"]] * 9 + [[]])
    assert held(trace)[:3] == [f"paused for {seconds}.0 s" for seconds in (2, 4, 8)]
    assert trace.actions().count(("throttle", "spared: it is an interactive shell")) == 1


@pytest.mark.parametrize("slots", [1, 3])
@pytest.mark.parametrize("limit", SHARED_LIMITS)
def test_agents_that_start_past_a_shared_limit_come_ever_more_seldom(tmp_path, limit, slots):
    with Replay(tmp_path, "--break", "kill", config=SHARED_LIMITS[limit]) as trace:
        batch = trace.start("bash", "batch.sh", selected=False)
        runs = keep_starting(trace, batch, work, 1000, slots)
    assert [calls for _, calls in runs[3:]] == [1] * (9 if slots == 1 else 12)
    assert (batch.is_running, sum(agent.is_alive for agent, _ in runs)) == (True, slots)


@pytest.mark.parametrize(("made", "gets_its_reply"), [(9, True), (10, False)])
def test_an_agent_that_would_exit_with_its_first_reply_is_stopped_before_it(tmp_path, made, gets_its_reply):
    with Replay(tmp_path, "--break", "kill", config=SHARED_LIMITS["host"]) as trace:
        trace.start("claude").chat().repeat(made, shell="echo part {turn}", result="part {turn}")
        (agent := trace.start("ask")).chat().ask(1)
        assert agent.is_running == gets_its_reply


@pytest.mark.parametrize(("ladder", "most"), [("kill", 8), ("nudge,pause,kill", 24)])
def test_paused_agents_do_not_pile_up_under_a_timer_that_does_not_wait_for_them(tmp_path, ladder, most):
    with Replay(tmp_path, "--break", ladder, config=SHARED_LIMITS["host"]) as trace:
        runs = keep_starting(trace, trace.start("cron", selected=False), work, 100, slots=1000)
    assert (len(runs) > 50, sum(agent.is_alive for agent, _ in runs)) == (True, most)


def test_the_wait_stays_at_an_hour_and_ends_with_the_budgets_period(tmp_path):
    with Replay(tmp_path, "--break", "kill", config=SHARED_LIMITS["host"]) as trace:
        batch, calls = trace.start("bash", "batch.sh", selected=False), []
        while len(calls) < 4 or (calls[-1] == 1 and len(calls) < 60):
            agent, made = work(batch, len(calls))
            calls.append(made)
            while agent.is_alive:
                trace.wait(100)
    assert (held(trace)[-4:], calls[-1]) == (["paused for 60.0 min"] * 4, 4)


@pytest.mark.parametrize("ladder", ["notify,pause", "throttle,kill", "notify"])
def test_only_agents_that_ran_before_a_shared_limit_get_the_gentle_rungs(tmp_path, ladder):
    with Replay(tmp_path, "--break", ladder, config=SHARED_LIMITS["host"]) as trace:
        batch = trace.start("bash", "batch.sh", selected=False)
        calls = [work(batch, run)[1] for run in range(4)]
    assert calls == [4, 4, 4, 4 if ladder == "notify" else 1]


def test_an_agent_that_a_person_resumes_is_not_killed_when_the_wait_ends(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        shell = trace.start("bash", selected=False, interactive=True)
        (first, _), (second, _) = loop(shell, 0), loop(shell, 1)
        trace.control("resume", second.name)
        trace.wait(10)
    assert (first.is_alive, second.is_running) == (False, True)


def test_a_batch_whose_tasks_fail_in_different_loops_is_no_wrapper(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        batch = trace.start("bash", "batch.sh", selected=False)
        for task in ("build", "lint", "test", "pack", "sign", "ship"):
            batch.start("python3", "agent.py").chat(task).repeat(20, **FAILURE | {"shell": f"./{task}"})
    assert (batch.is_running, trace.requests(Hold), len(trace.requests(SendSignal))) == (True, [], 6)


def test_a_wrapper_that_restarts_a_crash_at_once_is_stopped(tmp_path):
    def crash(wrapper, run):
        (agent := wrapper.start("python3", "agent.py")).chat().turn(text="Not JSON.")
        agent.exit(1)
        return agent, 1

    with Replay(tmp_path, "--break", "kill") as trace:
        wrapper = trace.start("bash", "forever.sh", selected=False)
        assert (len(keep_starting(trace, wrapper, crash, 100)) < 25, wrapper.is_alive) == (True, False)


@pytest.mark.parametrize("ladder", ["pause", "cut,kill"])
def test_a_script_that_asks_one_thing_at_each_run_is_slowed_by_any_ladder_that_halts(tmp_path, ladder):
    with Replay(tmp_path, "--break", ladder) as trace:
        wrapper, end, runs = trace.start("bash", selected=False, interactive=True), trace.time + 1000 * 10**9, 0
        while trace.time < end and runs < 100:
            (agent := wrapper.start("python3", "ask.py")).chat().turn(text="No.")
            while agent.is_paused and agent.is_alive:
                trace.wait(1)
            agent.exit()
            runs += 1
    assert 20 < runs < 35


def test_a_batch_in_which_every_other_task_ends_well_is_no_wrapper(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        batch = trace.start("bash", "batch.sh", selected=False)
        for run in range(8):
            assert loop(batch, run)[0].signals == ["kill"]
            trace.wait(1)
            (healthy := batch.start("python3", "agent.py")).chat(word(run)).turn(f"make {word(run)}", word(run))
            healthy.exit()
    assert (batch.is_running, trace.requests(Hold)) == (True, [])


@pytest.mark.parametrize("tries", [4, 20])
@pytest.mark.parametrize("template", ["{}", "Read the guide, keep to its style, and then run all the checks. {}"])
def test_the_next_task_of_a_batch_may_meet_the_failure_that_ended_the_last(tmp_path, template, tries):
    with Replay(tmp_path, "--break", "kill") as trace:
        batch = trace.start("bash", "batch.sh", selected=False)
        (first := batch.start("claude", "-p")).chat(template.format("Mend the parser.")).repeat(tries, **FAILURE)
        first.exit(1)
        chat = (second := batch.start("claude", "-p")).chat(template.format("Translate every page."))
        chat.turn(**FAILURE)
        chat.repeat(3, shell="./translate {turn}", result="done")
    assert (first.signals, second.signals) == (["kill"] * (tries > 4), [])


def gives_up(parent):
    """Two tries at one failure, which alone raise nothing."""
    agent = parent.start("python3", "agent.py")
    (chat := agent.chat()).repeat(2, **FAILURE)
    chat.turn(text="I give up.")
    if agent.is_running:
        agent.exit(1)
    return agent


def run_through(trace, wrapper, between, pauses):
    """Starts the agent after each pause, under a new process for each of `between`."""
    for pause in pauses:
        trace.wait(pause(trace) if callable(pause) else pause)
        line = [wrapper]
        for argv in between:
            line.append(line[-1].start(*argv.split()))
        if gives_up(line[-1]).signals:
            return True
        for process in line[:0:-1]:
            process.exit(1)
    return False


def next_minute(trace):
    return 60 - trace.time / 10**9 % 60


UNEVEN = [3, 8, 5, 21, 13, 4, 9, 30, 6, 17]
BETWEEN = [[], ["timeout 600 python3 agent.py"], ["sh -c nightly", "uv run agent.py"]]


@pytest.mark.parametrize("between", BETWEEN)
@pytest.mark.parametrize("pauses", [[0] * 10, [5] * 10, [5, 5, 5] + [5.4, 5.1] * 4, [next_minute] * 14])
@pytest.mark.parametrize("wrapper", ["bash", "cron"])
def test_a_loop_is_followed_across_runs_that_start_at_once_or_on_time(tmp_path, wrapper, pauses, between):
    with Replay(tmp_path, "--break", "kill") as trace:
        assert run_through(trace, trace.start(wrapper, selected=False, interactive=wrapper == "bash"), between, pauses)
    assert len({alert["data"]["incident"] for alert in trace.events("alert", "retry")}) == 1
    assert trace.replayed_alerts() == trace.live_alerts()


@pytest.mark.parametrize("between", BETWEEN)
def test_a_script_may_restart_a_loop_after_any_pause(tmp_path, between):
    with Replay(tmp_path, "--break", "kill") as trace:
        assert run_through(trace, trace.start("bash", "forever.sh", selected=False), between, UNEVEN)


@pytest.mark.parametrize(("starter", "between"), [("bash", []), ("bash", ["sh try.sh"]), ("code", ["sh -c try"])])
def test_a_person_may_run_a_failing_agent_again_and_again(tmp_path, starter, between):
    with Replay(tmp_path, "--break", "kill") as trace:
        person = trace.start(starter, selected=False, interactive=starter == "bash")
        assert not run_through(trace, person, between, UNEVEN)
    assert trace.events("alert") == []


def test_runs_that_are_shorter_than_a_rungs_grace_still_climb_the_ladder(tmp_path):
    with Replay(tmp_path, "--break", "notify,kill") as trace:
        assert run_through(trace, trace.start("bash", "forever.sh", selected=False), [], [10] * 20)
    first, last = trace.events("breaker")[0], trace.events("breaker")[-1]
    assert (first["data"]["type"], last["data"]["type"]) == ("notify", "kill")
    assert 60_000 <= last["timestamp"] - first["timestamp"] < 75_000


def test_a_terminal_is_no_wrapper_of_what_a_person_starts_in_its_tabs(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        terminal = trace.start("someterm", selected=False)
        agents = [loop(terminal.start("bash", interactive=True), run)[0] for run in range(7)]
    assert ([agent.signals for agent in agents], terminal.signals, trace.requests(Hold)) == ([["kill"]] * 7, [], [])


@pytest.mark.parametrize("stops", [True, False])
def test_a_loop_is_followed_across_runs_that_each_resume_the_session(tmp_path, stops):
    with Replay(tmp_path, "--break", "kill") as trace:
        wrapper, earlier = trace.start("bash", "forever.sh", selected=False), []
        for run in range(25):
            chat = (agent := wrapper.start("claude", "-p", "--continue")).chat("Go on.")
            chat.messages = earlier = [*earlier, *chat.messages]
            chat.turn(**FAILURE if stops else {"shell": "./migrate", "result": f"Applied {word(run)} {word(run + 50)}"})
            chat.turn(text="That is all.")
            if not agent.is_running:
                break
            agent.exit()
    assert (bool(agent.signals), run < 21) == (stops, stops)


def test_the_morning_after_shows_one_incident_for_all_the_runs_of_a_loop(tmp_path):
    with Replay(tmp_path) as trace:
        run_through(trace, trace.start("bash", "forever.sh", selected=False), [], [2] * 12)
    model = ViewModel(is_live=False)
    (incident,) = analyze([str(trace.log)], Config(), observer=model).incidents
    assert (incident.loop_type, incident.iterations, incident.agent) == (
        "retry",
        24,
        trace.events("agent")[-1]["agent"],
    )
    assert [(loop.alert.iterations, loop.agent.totals.name) for loop in model.loops.all()] == [(24, incident.agent)]


def test_a_run_whose_cause_has_been_mended_raises_nothing(tmp_path):
    with Replay(tmp_path) as trace:
        run_through(trace, wrapper := trace.start("bash", "forever.sh", selected=False), [], [2] * 12)
        (mended := wrapper.start("python3", "agent.py")).chat().repeat(2, shell="./fail", result="Loaded")
    assert [alert for alert in trace.events("alert") if alert["agent"] == mended.name] == []


def test_the_run_after_a_kill_is_stopped_at_its_first_try(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        wrapper = trace.start("bash", "forever.sh", selected=False)
        assert run_through(trace, wrapper, [], [30] * 12)
        assert [loop(wrapper, run)[1] for run in range(2)] == [1, 1]


def test_the_waste_of_a_loop_that_only_warned_is_counted_in_all_its_runs(tmp_path):
    with Replay(tmp_path) as trace:
        run_through(trace, trace.start("bash", "forever.sh", selected=False), [], [30] * 8)
    report = analyze([str(trace.log)], Config())
    (incident,) = report.incidents
    assert (incident.severity, incident.wasted_calls, report.looped.calls) == ("warning", 21, 21)


def resume(wrapper, run, session="s1"):
    """Each process has other arguments, and carries the session on."""
    agent = wrapper.start("claude", *["--resume", str(run)] * bool(run))
    return agent, agent.chat(session=session).repeat(30, shell="cat part{turn}", result="{turn}")


@pytest.mark.parametrize("ladder", ["kill", "notify,kill"])
def test_a_session_that_a_program_resumes_past_its_budget_gets_no_new_one(tmp_path, ladder):
    config = {"breaker": {"grace_seconds": {"notify": 0.1}}}
    with Replay(tmp_path, "--break", ladder, "--max-calls", 10, config=config) as trace:
        service = trace.start("claude", "daemon", "run", selected=False)
        runs = keep_starting(trace, service, resume, 600)
    assert ([calls for _, calls in runs[1:]], service.is_running) == ([1] * 10, True)
    told = trace.events("alert")[-1]["data"]
    assert (told["scope"], told["summary"][:36]) == ("session", "The session that it resumes has used")


@pytest.mark.parametrize(
    ("interactive", "seconds", "session"),
    [(True, 5, "s1"), (False, 90, "s1"), (False, 5, "s2")],
    ids=["a person resumes it", "a program does so later", "another session"],
)
def test_other_agents_after_a_spent_budget_have_their_own(tmp_path, interactive, seconds, session):
    with Replay(tmp_path, "--break", "kill", "--max-calls", 10) as trace:
        starter = trace.start("bash", selected=False, interactive=interactive)
        resume(starter, 0)
        trace.wait(seconds)
        assert resume(starter, 1, session)[1] == 10


def test_runs_that_resume_a_session_within_their_budgets_each_have_their_own(tmp_path):
    with Replay(tmp_path, "--break", "kill", "--max-calls", 40) as trace:
        bot = trace.start("python3", "bot.py", selected=False)
        for run in range(3):
            agent, calls = resume(bot, run)
            assert (calls, agent.is_running) == (30, True)
            agent.exit()
