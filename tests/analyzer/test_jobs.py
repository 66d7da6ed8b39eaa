"""A test that is slow, or whose output goes elsewhere, shows its failure in a later step than the one that runs it."""

import pytest

from tests.analyzer.runs import Run, alerts, critical, failure, success, told, verdicts, word

CHEAP = {"cost_usd": 0.001}
STOPPED = [("retry", "warning", 4), ("retry", "critical", 20)]


def report(number, test="TestSync"):
    lines = [f"ok  \texample.org/{word(package)}\t0.{number}s" for package in range(12)]
    return "\n".join([*lines, f"--- FAIL: {test} (0.{number}s)", f"    {test}_test.go:41: want 3, got 2", "FAIL"])


def in_a_session(run, number, output, first_part="", code=1):
    """As Codex runs a command that outlasts its first look."""
    poll, running = (
        {"session_id": 700 + number, "chars": ""},
        f"Process running with session ID {700 + number}\nOutput:\n",
    )
    run.tool("exec_command", {"cmd": "go test ./..."}, running, **CHEAP).wait(1)
    run.tool("write_stdin", poll, running + first_part, **CHEAP).wait(5)
    run.tool("write_stdin", poll, f"Process exited with code {code}\nOutput:\n{output}", **CHEAP).wait(3)


def in_two_parts(run, number, output):
    in_a_session(run, number, "ok  \texample.org/last\t0.1s\nFAIL", first_part=output)


def started(run, number):
    path = f"/tmp/claude-1000/-srv/tasks/b{number}x7.output"
    answer = success(f"Command running in background with ID: b{number}x7. Output is being written to: {path}")
    run.tool("Bash", {"command": "go test ./...", "run_in_background": True}, answer, **CHEAP)
    return path


def after_a_sleep(run, number, output):
    run.bash(f"sleep 20; tail -20 {started(run, number)}", success(output), **CHEAP).wait(20)


def after_a_notification(run, number, output):
    path = started(run, number)
    run.call(text="Waiting for the tests.", **CHEAP).wait(40)
    prompt = f'<task-notification>\n<summary>Command "Test {word(number)}" has ended</summary>\n</task-notification>'
    run.tool("Read", {"file_path": path}, output, prompt=prompt, **CHEAP)


def through_a_file(run, number, output):
    run.bash("go test ./... > /tmp/out.txt 2>&1; echo done", success("done"), **CHEAP)
    run.bash("tail -20 /tmp/out.txt", success(output), **CHEAP)


def in_a_terminal(run, number, output):
    run.bash("tmux send-keys -t work 'clear; go test ./...' Enter", success(""), **CHEAP)
    run.bash("sleep 10; tmux capture-pane -pt work", success(output), **CHEAP).wait(10)


def cut_short(run, number, output):
    path = f"/srv/.results/b{number}x7.txt"
    run.bash("go test ./...", success(f"Output too large. Full output saved to: {path}"), **CHEAP)
    run.bash(f"tail -20 {path}", success(output), **CHEAP)


def through_a_new_log(run, number, output):
    run.bash(f"nohup go test ./... > /tmp/run{number}.log 2>&1 &", success(""), **CHEAP)
    run.bash("sleep 60", success(""), **CHEAP).wait(60).bash(f"tail /tmp/run{number}.log", success(output), **CHEAP)


def with_a_status_and_a_file(run, number, output):
    ending = failure("Exit code 1") if "fail" in output.lower() else success("")
    run.bash("go test ./... > /tmp/out.txt 2>&1", ending, **CHEAP).bash("cat /tmp/out.txt", success(output), **CHEAP)


READ_LATER = [after_a_sleep, after_a_notification, through_a_file, through_a_new_log, in_a_terminal, cut_short]
WAYS = [in_a_session, in_two_parts, *READ_LATER]


@pytest.mark.parametrize("way", WAYS)
def test_edits_against_one_failure_are_stopped_however_the_test_is_run(way):
    run = told(lambda run, n: way(run.edit(word(n), word(n + 1)), n, report(n)))
    assert verdicts(run) == STOPPED


@pytest.mark.parametrize("way", WAYS)
def test_mending_one_failure_after_another_is_no_loop_however_the_test_is_run(way):
    run = told(lambda run, n: way(run.edit(word(n), word(n + 1)), n, report(n, f"Test{word(n // 2)}")), times=60)
    assert verdicts(run) == []


def test_the_same_last_lines_after_other_failures_stop_nothing():
    passed = "\n".join(f"ok  \texample.org/{word(n)}" for n in range(12))
    run = told(lambda run, n: in_two_parts(run.edit(word(n), word(n + 1)), n, f"{report(n, word(n))}\n{passed}"))
    assert critical(run) == []


@pytest.mark.parametrize("way", [*READ_LATER, with_a_status_and_a_file])
def test_a_test_that_passes_between_its_failures_is_being_written_first(way):
    run = told(lambda run, n: way(run.edit(word(n), word(n + 1)), n, "1 passed" if n % 2 else "1 failed"), times=60)
    assert critical(run) == []


def test_a_slow_test_that_passes_between_its_failures_is_being_written_first():
    run = told(
        lambda run, n: in_a_session(run.edit(word(n), word(n + 1)), n, ["FAIL", "ok"][n % 2], code=1 - n % 2), 60
    )
    assert critical(run) == []


def test_a_slow_test_that_passes_again_and_again_is_stopped_by_its_cost():
    run = told(lambda run, n: in_a_session(run, n, f"ok  \texample.org/sync\t0.{n}s", code=0))
    for event in run.events:
        event["data"]["cost_usd"] = 0.05
    _, stop = alerts(run)
    assert (stop["data"]["type"], stop["data"]["severity"]) == ("polling", "critical")
    assert 2 <= stop["data"]["wasted_usd"] < 2.2


def test_a_job_whose_progress_is_a_number_may_be_checked_between_short_waits():
    def lap(run, n):
        run.tool("check_job", {}, f"running, {n}%", **CHEAP).tool("wait", {"seconds": 5}, "ok", **CHEAP).wait(5)

    assert verdicts(told(lap, times=60)) == []


def test_a_test_that_is_only_sometimes_slow_is_one_loop():
    def lap(run, n):
        run.edit(word(n), word(n + 1))
        if n % 3:
            in_a_session(run, n, report(n))
        else:
            run.tool("exec_command", {"cmd": "go test ./..."}, f"Process exited with code 1\nOutput:\n{report(n)}")

    assert critical(told(lap, times=21)) == [("retry", "critical", 20)]


def test_a_reply_with_many_edits_is_one_try():
    def lap(run, n):
        edits = [{"file_path": "/srv/app.go", "old": word(k), "new": word(k + 1)} for k in range(9 * n, 9 * n + 9)]
        run.call(*(("Edit", edit, "Updated.") for edit in edits)).bash("go test ./...", failure(report(n)))

    assert verdicts(told(lap)) == STOPPED


def test_notes_that_end_in_an_old_verdict_are_no_new_run():
    def lap(run, n):
        run.bash("tail NOTES.md", success("On main: 3 failed")).edit(word(n), word(n + 1))
        run.bash("npm test", success(f"{n + 40} passing"))

    assert verdicts(told(lap)) == []


def test_a_slow_test_that_is_only_run_again_is_one_loop_under_one_name():
    run = told(lambda run, n: in_a_session(run, n, report(n)))
    warning, stop = alerts(run)
    assert verdicts(run) == STOPPED
    assert "has shown the same failure 20 times" in stop["data"]["summary"]
    assert warning["data"]["repetition"] == stop["data"]["repetition"]


def test_an_old_list_of_errors_may_be_read_again_while_it_is_worked_through():
    errors = "\n".join(f"src/{word(n)}.go:{n}:2: undefined: {word(n + 50)}" for n in range(30))

    def lap(run, n):
        run.bash("cat errors.txt", success(errors)).edit(word(n), word(n + 1), path=f"/srv/src/{word(n)}.go")
        run.bash(f"go vet ./src/{word(n)}.go", success(f"checked {word(n)}"))

    assert verdicts(told(lap)) == []


def test_a_wait_that_times_out_now_and_then_is_no_failed_job():
    def lap(run, n):
        run.tool("wait_agent", {}, '{"message":"Wait timed out.","timed_out":true}', cost_usd=0.3).wait(20)
        run.tool("send_message", {"to": word(n), "text": word(n + 99)}, f"{word(n)} has it")
        run.tool("wait_agent", {}, f"Done: {word(n)} {word(n + 40)} {word(n + 80)}")

    assert verdicts(told(lap)) == []


@pytest.mark.parametrize(("between", "stops"), [("Read", [20]), ("Write", [])])
def test_much_reading_between_tries_is_no_other_work_and_much_writing_is(between, stops):
    def lap(run, n):
        for file in range(10 * n, 10 * n + 10):
            run.tool(between, {"file_path": f"/srv/{word(file)}.go"}, f"package {word(file)}")
        run.edit(word(n), word(n + 1)).bash("go test ./...", failure(report(n)))

    assert [count for _, _, count in critical(told(lap))] == stops


@pytest.mark.parametrize("pause", [0.1, 5])
def test_an_agent_may_acknowledge_one_new_event_after_another(pause):
    def lap(run, n):
        event = f"<task-notification>{word(n)} is deployed</task-notification>"
        run.wait(pause).call(text="Noted.", prompt=event, **CHEAP)

    assert verdicts(told(lap, 200)) == []


@pytest.mark.parametrize(("jobs", "is_stopped"), [(30, False), (1, True)])
@pytest.mark.parametrize(
    ("flag", "started", "ended"),
    [
        ({}, "It is still running.", "<task-notification>Shard {} completed"),
        ({"is_background": True}, "Started.", "<task-notification>Shard {} completed"),
        ({"background": True}, "Started.", '<shell id="sh_{}" state="completed">'),
        ({"background": True}, "Started.", "[IMPORTANT: Background process proc_{} completed]"),
        ({"mode": "async"}, "Started.", "<system_notification>Shell {} has completed</system_notification>"),
    ],
)
def test_each_background_job_may_report_its_end_in_the_same_words(flag, started, ended, jobs, is_stopped):
    starts = (("bash", {"command": f"./shard {n}", **flag}, success(started)) for n in range(jobs))
    run = Run("node").call(*starts, prompt="Run all shards.").call(text="Waiting.")
    for n in range(30):
        run.wait(1).call(text=f"{n + 1} of 30 are done.", prompt=ended.format(n))
    assert (bool(verdicts(run)), bool(critical(run))) == (is_stopped, is_stopped)


def test_new_tasks_that_report_back_go_on_beside_one_known_failure():
    def lap(run, n):
        run.tool("Agent", {"prompt": f"Add {word(n)}."}, "Launched.").call(text="Waiting.").wait(100)
        prompt = f"<task-notification>Added {word(n)} and {word(n + 50)}</task-notification>"
        run.bash("npm run lint", failure("vendor/a.js:3:1: no-undef"), prompt=prompt)

    assert critical(told(lap)) == []


def fetched_by_the_client(run, number, output, seconds):
    """Copilot CLI adds a notice and a call of its own to the history, and sends both with the call's result."""
    job = {"command": "go test ./...", "mode": "async"}
    run.tool("bash", job, f"<command started in background with shellId: {number}>", **CHEAP)
    run.call(text="Waiting for the tests.", **CHEAP).wait(seconds)
    notice = f"<system_notification>Shell command {number} has ended.</system_notification>"
    run.tool("read_bash", {"shellId": str(number)}, output, prompt=notice, seconds=0, recovered=True)
    for name in ("input_tokens", "output_tokens", "cost_usd", "duration_ms"):
        del run.events[-1]["data"][name]


@pytest.mark.parametrize("seconds", [2, 60])
@pytest.mark.parametrize("is_mended", [False, True])
def test_a_turn_that_the_client_makes_up_for_a_finished_job_hides_no_loop(is_mended, seconds):
    def lap(run, n):
        output = "ok shop/sync" if is_mended else report(n)
        ending = f"<shellId: {n} completed with exit code {int(not is_mended)}>"
        fetched_by_the_client(run.edit(word(n), word(n + 1)), n, f"{output}\n{ending}", seconds)

    assert critical(told(lap)) == ([] if is_mended else [("retry", "critical", 20)])


REPORTS = {
    "opencode 2": '<shell id="sh_{}" state="completed" command="./job">\n{}\n\nExited with code {}\n</shell>',
    "Hermes": "[IMPORTANT: Background process proc_{0} exited (exit code {2}).\nOutput:\n{1}\n]",
    "Qwen Code": "<task-notification>bg_{0}<result>exited with code {2}</result><output-tail>{1}</output-tail>",
}
each_report = pytest.mark.parametrize("agent", REPORTS)


def reported(agent, output, seconds, edits):
    def lap(run, n):
        heard = {"prompt": REPORTS[agent].format(n, output(n), int("FAIL" in output(n)))} if n else {}
        if edits:
            run.tool("write", {"path": "/srv/sync.go", "content": word(n)}, "Saved.", **heard, **CHEAP)
        run.tool("shell", {"command": "./job", "background": True}, "Started.", **{} if edits else heard, **CHEAP)
        run.call(text="Waiting.", **CHEAP)
        if edits and agent == "Hermes":
            run.call(text="The tests are running.", prompt="[System: Verify your edit.]", **CHEAP)
        run.wait(seconds)

    return told(lap)


@each_report
@pytest.mark.parametrize("seconds", [1, 60])
@pytest.mark.parametrize("edits", [True, False])
def test_a_job_that_keeps_failing_is_stopped_when_only_its_reports_show_that(agent, seconds, edits):
    run = reported(agent, report, seconds, edits)
    assert critical(run) == [("retry", "critical", 20)]
    assert "`./job`" in alerts(run)[-1]["data"]["summary"]


@each_report
@pytest.mark.parametrize("seconds", [1, 60])
@pytest.mark.parametrize(
    ("output", "edits"),
    [
        (lambda n: f"FAILED test_{word(n)}.py - wrong {word(n)}\n1 failed", True),
        (lambda n: "12 passed", True),
        (lambda n: f"Migrated {word(n)} to {word(n + 50)}", False),
    ],
    ids=["mended", "passing", "a queue"],
)
def test_a_job_whose_reports_show_work_may_run_again_and_again(agent, seconds, output, edits):
    assert critical(reported(agent, output, seconds, edits)) == []
