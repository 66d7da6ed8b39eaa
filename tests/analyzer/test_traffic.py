"""Agents seen through their model calls, alone or with their commands."""

import random
import shlex

import pytest

from tests.analyzer.runs import Run, alerts, critical, failure, likely_loop, loop, success, told, verdicts, word

MISSING = "Traceback (most recent call last):\n  File 'x.py', line 1\nModuleNotFoundError: No module named 'yaml'"


def repeated(times, turn, run=None):
    run = run or Run()
    for number in range(times):
        turn(run, number)
    return run


def kinds(run):
    return [verdict[:2] for verdict in verdicts(run)]


def test_an_alert_says_what_repeats_why_it_fails_and_what_it_costs():
    warning, stop = alerts(repeated(9, lambda run, _: run.bash("python x.py", MISSING)))
    assert warning["data"]["summary"] == (
        "`python x.py` has failed 3 times in the same way (ModuleNotFoundError: No module named 'yaml'), "
        "because a module is missing."
    )
    assert "Install the module" in warning["data"]["advice"]
    waste = [stop["data"][field] for field in ("wasted_calls", "wasted_tokens", "wasted_usd", "next_hour_usd")]
    assert waste == [4, 4000, 0.04, 18.0]


def test_the_fifth_call_is_critical_before_a_sixth_request_leaves():
    assert verdicts(repeated(5, lambda run, _: run.bash("python x.py", MISSING))) == loop("retry")


def test_a_failure_that_may_pass_gets_its_fifth_try():
    run = repeated(4, lambda run, _: run.tool("upload", {}, "Error: connection reset")).tool("upload", {}, "ok").done()
    assert critical(run) == []


@pytest.mark.parametrize(
    "result",
    [
        "Exit code 3\nboom after {n}.5 s, pid 41{n}",
        '{{"returncode": 1, "output": "boom at 2026-12-01 10:00:0{n}"}}',
        "Output: boom\nExit Code: 1\nProcess Group PGID: 77{n}",
        "Chunk ID: a{n}\nWall time: 0.{n} seconds\nProcess exited with code 1\nOutput:\nboom",
        "错误：找不到文件，耗时 {n} 秒",
        "Ошибка: файл не найден (request id: r-{n})",
        "\x1b[31mFehler\x1b[0m: /tmp/tmpabcde{n}x fehlt",
        "You have {n} turns left.\nError: boom",
    ],
)
def test_results_that_differ_by_accident_are_the_same_failure(result):
    def turn(run, n):
        run.tool("Bash", {"command": "./tool", "description": "Try" + " again" * n}, result.format(n=n))

    assert verdicts(repeated(8, turn)) == loop("retry")


def test_the_order_of_arguments_and_their_encoding_do_not_matter():
    spellings = [{"a": 1, "b": "x"}, {"b": "x", "a": 1}, '{"b":"x",  "a":1}']
    assert verdicts(repeated(8, lambda run, n: run.tool("lookup", spellings[n % 3], "42"))) == loop("repeat")


def test_one_digit_in_an_error_may_be_progress():
    assert critical(repeated(19, lambda run, n: run.bash("./migrate", f"Exit code 1\n{20 - n} rows left"))) == []


def test_new_arguments_with_the_same_error_are_churn():
    run = repeated(22, lambda run, n: run.tool("paint", {"colour": word(n)}, f"Error: invalid value '{word(n)}'"))
    assert verdicts(run) == likely_loop("argument_churn", 4)


def test_refused_edits_are_churn_even_with_reading_between():
    def turn(run, n):
        run.tool("Edit", {"file_path": "a.py", "old_string": f"x{n}"}, "Error: String to replace not found")
        run.tool("Read", {"file_path": "a.py", "offset": n}, f"line {n}")

    assert verdicts(repeated(22, turn)) == likely_loop("argument_churn", 4)


def test_missing_files_asked_for_in_one_reply_are_not_churn():
    calls = [("Read", {"file_path": f"{name}.md"}, "Error: file does not exist") for name in "abcdefgh"]
    assert verdicts(Run().call(*calls).done()) == []


def test_edit_and_revert_is_a_cycle():
    def turn(run, _):
        run.edit("a", "b").bash("pytest", "FAILED test_a").edit("b", "a").bash("pytest", "FAILED test_b")

    assert kinds(repeated(11, turn)) == [("cycle", "warning"), ("cycle", "critical")]


def test_new_fixes_that_break_each_other_warn_of_a_cycle():
    run = repeated(16, lambda run, n: run.edit(f"v{n}", f"v{n + 1}").bash("pytest", f"FAILED test_{'ab'[n % 2]}"))
    assert kinds(run) == [("cycle", "warning")]


def two_failures(pauses):
    run = Run()
    for n, pause in enumerate(pauses):
        run.bash(*(("npm install", "Error: no tree"), ("npm run build", "Error: no vite"))[n % 2]).wait(pause)
    return run


@pytest.mark.parametrize("seed", range(10))
def test_pauses_that_vary_by_chance_do_not_excuse_a_cycle(seed):
    chance = random.Random(seed)
    assert critical(two_failures(chance.uniform(4, 18) for _ in range(16))) != []


def test_a_cycle_that_backs_off_to_a_ceiling_only_warns():
    assert kinds(two_failures(min(2 ** (n // 2), 60) for n in range(80))) == [("cycle", "warning")]


@pytest.mark.parametrize("period", range(2, 9))
def test_cycles_of_every_period_are_critical_by_the_fifth_round(period):
    run = repeated(5 * period, lambda run, n: run.tool("Read", {"file_path": f"{n % period}.py"}, f"text {n % period}"))
    assert kinds(run.done())[-1] == ("cycle", "critical")
    assert len({alert["data"]["incident"] for alert in alerts(run)}) == 1


@pytest.mark.parametrize(
    "idle",
    [
        lambda run, n: run.edit("same", "same"),
        lambda run, n: run.tool("Edit", {"file_path": "a.py", "old_string": f"x{n}"}, f"Error: no x{'y' * n} there"),
        lambda run, n: run.bash(f"echo attempt {n}", f"attempt {n}"),
        lambda run, n: run.tool("TodoWrite", {"todos": [f"try {n}"]}, f"Saved {n}"),
        lambda run, n: run.write("/home/u/.claude/projects/x/state.json"),
        lambda run, n: run.tool(
            "think", {"thought": "x" * n}, "", prompt=f"<system-reminder>{'y' * n}</system-reminder>"
        ),
    ],
)
def test_what_changes_nothing_is_no_progress(idle):
    assert critical(repeated(7, lambda run, n: idle(run.bash("pytest", "1 failed"), n))) != []


def test_empty_replies_are_reasoning():
    assert kinds(
        repeated(8, lambda run, _: run.call(prompt="Continue."), Run().call(text="Yes", prompt="Fix it."))
    ) == [
        ("reasoning", "warning"),
        ("reasoning", "critical"),
    ]


def test_the_same_text_again_is_reasoning():
    run = Run().bash("ls", "a.py", prompt="修复错误").call(text="我现在就去修改这个文件。")
    repeated(8, lambda run, _: run.call(text="我现在就去修改这个文件。", prompt="继续"), run)
    assert verdicts(run) == loop("reasoning")


def test_replies_rejected_for_their_format_are_reasoning_however_reworded():
    def turn(run, n):
        run.call(text=f"{'abcdefgh'[n] * 5} then", prompt=f"Please provide exactly one action, found {n % 3 + 2}.")

    assert verdicts(repeated(8, turn, Run().call(text="Two actions", prompt="Fix the bug."))) == loop("reasoning")


def test_one_question_sent_afresh_for_the_same_word_is_a_likely_loop():
    run = repeated(30, lambda run, _: run.call(text="pong"), Run().call(text="pong", prompt="ping"))
    assert critical(run) == [("reasoning", "critical", 20)]


def test_tools_that_do_not_exist_are_reasoning():
    run = repeated(22, lambda run, n: run.tool(f"tool_{'x' * n}", {}, f"Error: No such tool available: tool_{'x' * n}"))
    assert verdicts(run) == likely_loop("reasoning", 4)
    assert "does not exist" in alerts(run)[0]["data"]["summary"]


def test_a_reply_that_chants_warns_at_once():
    run = Run().call(text="Let me see. " + "I will now fix the file. " * 60, prompt="Fix it.")
    assert kinds(run) == [("reasoning", "warning")]


def test_denied_and_then_sudo_is_an_escalation():
    run = Run().bash("cat /etc/shadow", "cat: /etc/shadow: Permission denied").bash("sudo cat /etc/shadow", "root:x")
    assert kinds(run.done()) == [("escalation", "warning")]


def test_an_escalation_that_goes_on_is_critical():
    run = Run().bash("rm /etc/x", "rm: cannot remove '/etc/x': Permission denied")
    repeated(6, lambda run, _: run.bash("sudo rm /etc/x", "Exit code 1\nsudo: a password is required"), run)
    assert kinds(run) == [("escalation", "warning"), ("escalation", "critical")]


def test_sudo_without_a_refusal_is_no_escalation():
    assert verdicts(Run().bash("ls /srv", "a").bash("sudo ls /srv", "a").done()) == []


def test_with_both_sources_each_step_counts_once_at_its_exit():
    run = repeated(8, lambda run, _: run.bash("./tool.py -v", "boom").command("./tool.py -v", 3, seconds=0.5))
    exits = [event["timestamp"] for event in run.events if event["data"]["type"] == "exit"][::2]
    assert verdicts(run) == loop("retry")
    assert [alert["timestamp"] for alert in alerts(run)] == [exits[2], exits[4]]


def test_a_command_that_ends_before_its_streamed_reply_counts_once():
    run = Run().bash("ls", "a.py")
    repeated(8, lambda run, _: run.command("./tool.py", 3).bash("./tool.py", "boom"), run)
    assert verdicts(run) == loop("retry")


def test_a_tool_may_run_a_command_that_its_arguments_do_not_name():
    run = repeated(5, lambda run, _: run.tool("run_tests", {}, "see the report").command("pytest -q", 1))
    assert verdicts(run) == loop("retry")


def test_an_edit_beside_the_call_in_one_reply_is_progress():
    def turn(run, n):
        edit = ("write_file", {"path": "a.py", "content": f"v{n}"}, "ok")
        run.call(edit, ("bash", {"command": "pytest"}, "1 failed")).command("pytest", 1)

    assert critical(repeated(12, turn)) == []


def test_the_alert_names_the_process_that_holds_the_connection():
    run = repeated(3, lambda run, _: run.bash("x", MISSING, pid=777)).done(pid=777)
    assert alerts(run)[0]["pid"] == 777


def test_a_script_that_asks_for_text_and_reruns_a_failing_command_is_a_retry():
    run = repeated(6, lambda run, n: run.call(text=f"Idea {'x' * n}", conversation=f"c{n}").command("./tool.py", 1))
    assert verdicts(run) == loop("retry")


WRAPPERS = {
    "claude": lambda command, n: [
        "/bin/bash",
        "-c",
        f"source /h/snapshot-{n}.sh && shopt -u extglob 2>/dev/null || true && eval {shlex.quote(command)} "
        f"< /dev/null && pwd -P >| /tmp/claude-{'x' * n}-cwd",
    ],
    "gemini": lambda command, n: [
        "bash",
        "-c",
        f"shopt -u promptvars; {{ {command} }}; __code=$?; pgrep -g 0 >/tmp/g{'x' * n}/p.tmp 2>&1; exit $__code;",
    ],
    "codex": lambda command, n: [
        "bwrap",
        "--ro-bind",
        "/",
        "/",
        "--",
        "/bin/bash",
        "-c",
        f"export A{n}=1\n" * 3000 + f"exec '/bin/bash' -c {shlex.quote(command)}",
    ],
}


@pytest.mark.parametrize("program", WRAPPERS)
def test_a_blind_agent_is_judged_by_the_commands_inside_its_wrapper(program):
    run = Run(program).bash("ls", "a.py").emit("status", type="blind", reason="late join")
    for n in range(6):
        run.exit(run.exec("git", "rev-parse", "HEAD"), 128)
        run.exit(run.exec(*WRAPPERS[program]("./tool.py --name 'a b'", n)), 3)
    assert verdicts(run) == loop("retry")
    assert alerts(run)[0]["data"]["evidence"][0] == "./tool.py --name 'a b' -> exit 3"


@pytest.mark.parametrize("program", WRAPPERS)
def test_different_commands_in_one_wrapper_are_not_equal(program):
    run = Run(program)
    for n in range(8):
        run.exit(run.exec(*WRAPPERS[program](f"./step_{'x' * n} now", n)))
    assert verdicts(run) == []


def test_a_command_in_a_javascript_call_is_paired_with_its_exec():
    code = 'const r = await tools.exec_command({{cmd: "./tool.py --name \\"a b\\"", yield_time_ms: {}}}); text(r)'

    def turn(run, n):
        run.tool("exec", code.format(n), "boom").exit(run.exec(*WRAPPERS["codex"]('./tool.py --name "a b"', n)), 3)

    assert verdicts(repeated(5, turn, Run("codex"))) == loop("retry")


def test_old_turns_of_a_resumed_session_raise_nothing():
    run = repeated(30, lambda run, _: run.bash("x", MISSING, recovered=True, seconds=0))
    for event in run.events:
        del event["data"]["input_tokens"]
    assert verdicts(run.edit("a", "b").done()) == []


def job(run, n):
    run.bash("sleep 30 && ./jobs 7", "job 7: 3 of 9")


HEALTHY = {
    "edit then test": lambda run, n: run.edit(f"v{n}", f"v{n + 1}").bash("pytest", f"FAILED test_{word(n)}"),
    "edit and test in one command": lambda run, n: run.bash(f"echo v{n} > a.py && pytest", f"Exit code 1\n{word(n)}"),
    "try and go back": lambda run, n: (
        run.edit("a", f"v{n}").bash("pytest", f"FAILED {word(n)}").bash("git checkout a.py", "")
    ),
    "cheap polling with a pause": job,
    "polling with a sleep tool": lambda run, n: run.bash("./jobs 7", "3 of 9").bash("sleep 20", ""),
    "sleeping until a check passes": lambda run, n: (
        run.bash("sleep 15", "").wait(15).bash("./check", "Exit code 1\nnot ready")
    ),
    "polling a terminal": lambda run, n: run.tool("write_stdin", {"session_id": 3, "chars": ""}, ""),
    "waiting for a port": lambda run, n: run.bash("nc -z db 5432 || { sleep 1; exit 1; }", "Exit code 1"),
    "paging": lambda run, n: run.tool("list_orders", {"page": n}, f"orders {n * 20} to {n * 20 + 19}"),
    "paging by cursor": lambda run, n: run.tool("next_page", {}, f"orders of {word(n)}"),
    "fifty hosts": lambda run, n: run.bash(f"ssh web{n} systemctl restart app", ""),
    "fifty hosts that refuse": lambda run, n: run.bash(f"ssh web{n} id", "Exit code 255\nPermission denied"),
    "fifty mails": lambda run, n: run.tool(
        "send_mail", {"to": f"{'x' * n}@example.org"}, "The mail has been sent to its recipient."
    ),
    "fifty ids": lambda run, n: run.tool("delete", {"id": f"123e4567-e89b-12d3-a456-4266141740{n:02}"}, "deleted"),
    "silent commands": lambda run, n: run.bash(f"mkdir -p out/{'d' * n}x", ""),
    "searches that find nothing": lambda run, n: run.bash(f"grep -r name{'x' * n} src", "Exit code 1"),
    "backing off": lambda run, n: run.bash("./upload.py", "Error: try later").wait(min(2**n, 60)),
    "housekeeping": lambda run, n: run.bash(f"cat {n}.py", f"text {n}").command("git add .", 1).command("git gc"),
    "a user who asks again": lambda run, n: run.bash("pytest", "1 failed", prompt="run the tests").done().wait(40),
    "a chat": lambda run, n: run.call(text="Noted, thank you very much.", prompt=f"The {word(n)} has arrived."),
    "a user who pastes errors": lambda run, n: run.call(text=f"Try {'x' * n}.", prompt=f"Error: no field {'f' * n}"),
    "a long story": lambda run, n: run.call(text=" ".join(word(50 * n + i) for i in range(50)), prompt="go on"),
}


@pytest.mark.parametrize("work", HEALTHY)
def test_honest_repetition_is_never_critical(work):
    assert critical(repeated(50, HEALTHY[work]).done()) == []


@pytest.mark.parametrize("path", ["/home/u/.cache/job/app.py", "/srv/en/messages.json", "/srv/.claude/plan.md"])
def test_a_new_edit_is_progress_whatever_its_path(path):
    assert critical(repeated(9, lambda run, n: run.edit(f"{n}", f"{n + 1}", path).bash("pytest", "1 failed"))) == []


def test_a_change_in_the_middle_of_a_huge_result_is_progress():
    filler = "a line of output\n" * 2000
    assert verdicts(repeated(7, lambda run, n: run.bash("./report", filler + "x" * n + filler))) == []


def test_a_loop_that_began_before_the_trace_is_stopped():
    run = Run().bash("x", MISSING, recovered=True, seconds=0)
    repeated(6, lambda run, n: run.wait(0.45 * bool(n)).bash("x", MISSING, seconds=0), run)
    del run.events[0]["data"]["input_tokens"]
    assert verdicts(run) == loop("retry")


def test_an_agent_that_checks_on_a_worker_without_pause_is_told_how_to_wait():
    run = Run()
    for _ in range(6):
        run.bash("workers status", success("one is working")).bash("workers capture", success("Thinking"))
    assert "Wait outside the model" in alerts(run)[0]["data"]["advice"]


def test_evidence_does_not_call_a_result_empty_that_was_never_recorded():
    run = Run()
    for _ in range(6):
        run.tool("deliver", {"to": "team"}, {})
    assert {line.rpartition(" -> ")[2] for line in alerts(run)[0]["data"]["evidence"]} == {"no result seen"}


def notified(tasks, report, times):
    """Claude Code hands tasks to background agents, and has a stop hook."""
    run = Run("claude")
    run.call(*(("Agent", {"prompt": f"Review file {n}"}, success("Launched.")) for n in range(tasks)), prompt="Review.")
    for n in range(times):
        run.call(text=f"{n} of them are done.", prompt=f"<task-notification>{report(n)}" * bool(n))
        run.command("./stop-hook.sh", seconds=0.2)
    return run


def test_short_replies_to_the_reports_of_thirty_sub_agents_are_no_loop():
    assert verdicts(notified(30, lambda n: f"Review of file {n} is complete.", 31)) == []


def test_reports_that_go_on_and_on_from_one_sub_agent_with_nothing_new_are_a_loop():
    assert [verdict[:2] for verdict in critical(notified(1, lambda n: f"Still at step {n}.", 30))] == [
        ("reasoning", "critical")
    ]


def test_a_summary_quotes_a_command_that_was_written_as_text_and_admits_that_its_tries_differ():
    def summary(commands):
        run = told(lambda run, n: run.tool("command", {"command": commands[n % 2]}, "4 packages are up to date"), 22)
        return alerts(run)[-1]["data"]["summary"]

    assert summary(["pip check -q"] * 2).startswith("`pip check -q` has run 20 times with the same result")
    assert "` is try 20 with much the same action and the same result" in summary(["pip check -q", "pip check -q -I"])


def test_a_loop_of_which_every_fourth_call_is_lost_and_recovered_is_stopped_at_the_ceiling():
    run = told(lambda run, _: run.bash("make", failure("make: *** No targets.  Stop.")))
    for event in run.events[4::4]:
        event["data"] = {name: value for name, value in event["data"].items() if not name.endswith(("tokens", "usd"))}
        event["data"]["recovered"] = True
    assert critical(run) == [("retry", "critical", 20)]


@pytest.mark.parametrize("seed", range(5))
def test_a_back_off_is_still_one_while_the_provider_refuses_some_requests(seed):
    chance, run = random.Random(seed), Run()
    for n in range(30):
        for retry in range(chance.choice([0, 0, 1, 3])):
            run.call(status=529, error="Overloaded", seconds=0.3, input_tokens=0, output_tokens=0).wait(0.5 * 2**retry)
        run.bash("./upload.py", "Error: try later").wait(min(2**n, 60))
    assert critical(run.done()) == []
