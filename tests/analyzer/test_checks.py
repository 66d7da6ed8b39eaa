"""A failure is excused only while the agent is looking, waiting or trying other targets."""

import json
import re

import pytest

from analyzer.content import for_log
from tests.analyzer.runs import alerts, critical, failure, loop, prose, success, told, verdicts, word


def shell(command):
    return "bash", {"command": command}


@pytest.mark.parametrize(
    ("check", "error"),
    [
        (shell("curl localhost:3000"), "curl: (7) Failed to connect to localhost port 3000"),
        (shell("sleep 3; curl -f localhost:3000/api"), "curl: (22) The requested URL returned error: 404"),
        (shell("diff got.txt wanted.txt"), "3c3\n< apple\n---\n> pear"),
        (("query", {"sql": "select * from totals"}), "ERREUR: division par zéro"),
    ],
)
def test_new_edits_against_one_look_that_always_fails_reach_the_ceiling(check, error):
    def editing(answer):
        return told(lambda run, n: run.edit(word(n), word(n + 1)).tool(*check, answer(n)))

    assert critical(editing(lambda n: failure(error))) == [("retry", "critical", 20)]
    assert critical(editing(lambda n: failure(error) if n % 9 else success("fine"))) == []


@pytest.mark.parametrize(
    ("look", "answer"),
    [
        (lambda n: shell("grep -rn old_name src"), "Exit code 1"),
        (lambda n: shell("ls .git/index.lock"), "ls: .git/index.lock: No such file or directory"),
        (lambda n: shell("gh pr checks 7"), "build\tpending"),
        (lambda n: shell(f"curl -f localhost/users/{word(n)}"), "curl: (22) The requested URL returned error: 404"),
    ],
)
def test_edits_beside_a_look_that_finds_nothing_waits_or_moves_on_are_work(look, answer):
    assert critical(told(lambda run, n: run.edit(word(n), word(n + 1)).tool(*look(n), failure(answer)))) == []


@pytest.mark.parametrize("error", ["ModuleNotFoundError: No module named '{}'", "OSError: No such file: '{}.csv'"])
def test_one_script_after_another_loops_only_if_all_miss_the_same_thing(error):
    def trying(missing):
        return told(
            lambda run, n: run.tool("Write", {"file_path": f"try{n}.py", "content": word(n)}, success("Created.")).bash(
                f"python try{n}.py", failure(error.format(missing(n)))
            )
        )

    assert critical(trying(lambda n: "data")) == [("argument_churn", "critical", 20)]
    assert critical(trying(lambda n: f"data{n}")) == []


def test_a_wait_for_one_new_job_after_another_loops_if_each_job_fails_alike():
    def jobs(ending):
        return told(
            lambda run, n: run.tool("start", {"job": "tests"}, success(f"Started {n}")).tool(
                "wait", {"id": n}, ending(n)
            )
        )

    assert critical(jobs(lambda n: failure("ValueError: bad config"))) == [("retry", "critical", 20)]
    assert critical(jobs(lambda n: failure("Error: timed out"))) == []
    assert critical(jobs(lambda n: failure("It is still running"))) == []


def test_doing_nothing_in_a_few_ways_is_one_loop_and_new_thoughts_are_none():
    said = ["done", "All set", "finished", "Task complete"]
    idle = told(lambda run, n: run.bash(f"echo '{said[n % 4]}'", success(said[n % 4])))
    assert [(severity, count) for _, severity, count in critical(idle)] == [("critical", 20)]
    assert critical(told(lambda run, n: run.tool("think", {"thought": word(n)}, success("Noted.")))) == []


@pytest.mark.parametrize(
    ("given", "answer", "is_work"),
    [
        (word, lambda n: f"{word(n + 50)} {word(n + 90)} is rendered", True),
        (word, lambda n: f"Done in {n} s", False),
        (lambda n: " ".join(map(word, range(n, n + 20))), lambda n: f"{word(n + 50)} {word(n + 90)} is changed", False),
    ],
)
def test_a_failure_beside_one_tools_new_results_is_no_loop_unless_that_tool_may_be_editing(given, answer, is_work):
    def turn(run, n):
        run.tool("acme", {"item": given(n)}, success(answer(n))).bash("./upload", failure("Session échue"))

    assert critical(told(turn)) == ([] if is_work else [("retry", "critical", 20)])


def editing_against(command, answer, times=30):
    return told(lambda run, n: run.edit(word(n), word(n + 1)).bash(command, answer(n)), times)


@pytest.mark.parametrize(
    ("probe", "shown"),
    [
        ("curl -s localhost:3000/users", '{"error": "Internal Server Error"}'),
        ("docker compose logs app", "Traceback (most recent call last):\n  main()\nKeyError: DATABASE_URL"),
        ("tail build.log", "a.c:3:1: error: unknown type name 'foo'\nmake: *** [all] Error 1"),
    ],
)
def test_new_edits_against_an_error_that_a_probe_shows_with_status_0_reach_the_ceiling(probe, shown):
    assert critical(editing_against(probe, lambda n: success(shown))) == [("retry", "critical", 20)]
    moving_on = editing_against(probe, lambda n: success("\n".join([shown, *map(word, range(9 * n, 9 * n + 20))])))
    assert critical(moving_on) == []


def test_a_file_that_speaks_of_errors_may_be_read_between_any_number_of_edits():
    assert verdicts(editing_against("cat docs/errors.md", lambda n: success("Error: what each one means"))) == []


@pytest.mark.parametrize(
    "error",
    [
        "error[E0308]: mismatched types\n --> src/{}.rs:12:5\n12 | x ^ expected `u64`, found `u32`\ncould not compile",
        'Traceback (most recent call last):\n  File "/srv/{}.py", line 4, in <module>\n    from collections import '
        "Mapping\nImportError: cannot import name 'Mapping' from 'collections'",
        "> build\nChecking validity of types\n./src/{}.tsx:8:5\nType error: 'x' implicitly has an 'any' type",
    ],
)
def test_one_complaint_in_one_file_after_another_is_work(error):
    ending = re.search(r"\{\}(\.\w+)", error)[1]

    def mending(edited, blamed, spellings=("make",)):
        def turn(run, n):
            run.edit(word(n), word(n + 1), f"/srv/src/{edited(n)}{ending}")
            run.bash(spellings[n % len(spellings)], failure(error.format(blamed(n + 1))))

        return told(turn)

    assert verdicts(mending(word, word)) == []
    assert verdicts(mending(word, word, ("make", "cd /srv && make", "make 2>&1 | tail -20"))) == []
    assert critical(mending(lambda n: "app", word)) == [("retry", "critical", 20)], "a generated file's name is noise"
    assert critical(mending(lambda n: word(n % 2), lambda n: word(n % 2))) == [("retry", "critical", 20)]


PREAMBLE = "\n".join(f"step {word(n)}: the {word(n + 9)} part is up to date" for n in range(8))
WAYS_TO_CHECK = {
    "after an edit": lambda run, n, said: run.edit(word(n), word(n + 1)).bash("make", failure(said)),
    "through a pipe": lambda run, n, said: run.edit(word(n), word(n + 1)).bash("make | tail -30", success(said)),
    "in one command": lambda run, n, said: run.bash(f"sed -i s/{word(n)}/x/ a.c && make", failure(said)),
}


@pytest.mark.parametrize("way", WAYS_TO_CHECK)
@pytest.mark.parametrize(
    "error",
    [
        "main.go:{line}:5: undefined: {name}\nFAIL\tapp [build failed]",
        "app.py:{line}:1: F821 Undefined name `{name}`\nFound 1 error.",
        "main.c:{line}:5: »{name}« nicht deklariert\nmake: *** [alle] Fehler 1",
        "✗ {name} keeps its order\n6 passed, 1 failed",
        "not ok 7 - {name} keeps its order\nError: 1 test failed",
        "golden output differs:\n-return {name}\n+return nothing\n1 failed",
        "App.java:{line}: error: cannot find symbol\n  {name}.run();\n  symbol: variable {name}\n1 error",
        "error[E0308]: mismatched types\n --> src/main.rs:{line}:18\n{line} | let {name}: u32 = f();\nerror: aborting",
        'File "app.py", line {line}\n  print "{name}"\nSyntaxError: Missing parentheses in call',
    ],
)
def test_mending_one_error_after_another_is_work_however_alike_the_rest_of_the_output(error, way):
    def mending(name):
        def turn(run, n):
            WAYS_TO_CHECK[way](run, n, f"{PREAMBLE}\n{error.format(line=10 + n * 7 % 31, name=name(n))}")

        return told(turn)

    assert critical(mending(word)) == []
    assert [count for _, _, count in critical(mending(lambda n: "same"))] == [20]


@pytest.mark.parametrize(
    "ending",
    [
        "FAIL\texample.com/app\t0.6s\nFAIL",
        "[test] ERROR task failed",
        "make: *** [Makefile:4: check] Error 2",
        " 16 pass\n 6 fail\n 80 expect() calls\nRan 22 tests across 3 files.",
        "Tests:  1 failed, 36 passed\nSnapshots: 0 total\nTime: 2 s\nRan all test suites.",
        "store.go:568:6: func merge is unused (unused)\nfunc merge() {\n     ^\n1 issues:\n* unused: 1",
        "src/a.ts(2,131): error TS6196: 'Signal' is declared but never used.",
        "Error: no such driver\n  at load (/srv/db.js:8:9)\n  at main (/srv/app.js:3:1) {\n  code: 7\n}\n\nNode.js v22",
        "# tests 1\n# suites 0\n# pass 0\n# fail 1\n# cancelled 0\n# skipped 0\n# todo 0\n# duration_ms 61.2",
        "\u2139 pass 2\n\u2139 fail 1\n\u2139 cancelled 0\n\u2139 skipped 0\n\u2139 todo 0\n\u2139 duration_ms 61.2",
        "Tests: 3, Assertions: 3, Failures: 1.",
        "Expected Fail:      0\nFail:               1\nUnexpected Pass:    0\nSkipped:            0",
        "web : ok=3    changed=1    unreachable=0    failed=1    skipped=0",
        "67% tests passed, 1 tests failed out of 3\nTotal Test time (real) = 0.02 sec\nOutput is in: /a/LastTest.log",
    ],
)
def test_edits_against_a_failure_whose_status_a_pipe_hides_reach_the_ceiling(ending):
    piped = editing_against("make check 2>&1 | tail -20", lambda n: success(f"{PREAMBLE}\n{ending}"))
    assert verdicts(piped) == [("retry", "warning", 4), ("retry", "critical", 20)]


@pytest.mark.parametrize("status", [success, str])
@pytest.mark.parametrize(
    "ending",
    [
        "PASS\nok  \texample.com/app\t0.6s",
        " 1226 pass\n 0 fail\n 2654 expect() calls\nRan 1226 tests across 56 files.",
        "test result: ok. 2 passed; 0 failed; 4 ignored",
        "Ran 12 tests in 0.2s\n\nOK",
        "  Passed: 84\n  Failed: 0\nAll tests passed!",
        "  at main (/srv/app.js:3:1)\n12 passing (3s)",
    ],
)
@pytest.mark.parametrize("logged", ["ERROR: the provider failed, as the test wants", "=== RUN   TestServerError"])
def test_tests_that_log_errors_and_pass_may_run_after_any_number_of_edits(logged, ending, status):
    passing = editing_against("make test 2>&1 | tail -15", lambda n: status(f"{logged}\n{PREAMBLE}\n{ending}"))
    assert verdicts(passing) == []


@pytest.mark.parametrize("before", ["", PREAMBLE])
@pytest.mark.parametrize(
    "tally",
    [
        "[ FAIL 0 | WARN 0 | SKIP 1 | PASS 30 ]",
        "Passed!  - Failed:     0, Passed:    45, Skipped:     0, Total:    45",
        "# pass 3\n# fail 0",
        "Ran 3 tests in 0.001s\nran to the end\n\nOK (expected failures=1)",
    ],
)
def test_a_tally_of_no_failures_is_a_success(before, tally):
    assert verdicts(editing_against("make test | tail", lambda n: success(f"{before}\n{tally}"))) == []


def test_a_tally_that_falls_is_progress_though_its_label_comes_first():
    def tally(n):
        return success(f"{PREAMBLE}\n# fail {40 - n}\n# cancelled 0\n# skipped 0\n# todo 0\n# duration_ms 61.2")

    assert verdicts(editing_against("node --test | tail -20", tally)) == []


def test_a_silent_command_and_one_that_prints_a_number_are_not_one_action():
    def lap(run, n):
        run.bash("./migrate", success("")).bash("./count", success(str(900 - n)))

    assert critical(told(lap, 19)) == []


def test_announcing_the_same_thing_with_a_new_number_each_time_is_a_loop():
    def lap(run, n):
        run.bash(f'echo "All tasks are complete ({n})"', success(f"All tasks are complete ({n})"))

    assert critical(told(lap)) == [("repeat", "critical", 20)]


@pytest.mark.parametrize("line", ["a.c:3:1: warning: unused variable 'x'", "Found 0 errors.", "error: job 3 failed"])
def test_a_warning_or_a_logged_error_near_the_end_is_no_failure(line):
    output = f"{PREAMBLE}\n{line}\nlinking the program\nwrote build/app"
    assert verdicts(editing_against("make | tail -20", lambda n: success(output))) == []


@pytest.mark.parametrize(
    ("line", "error"),
    [(lambda n: 8, "TypeError: 'NoneType' is not iterable"), (lambda n: 8 + n, "OSError: Connection refused")],
)
def test_a_traceback_that_quotes_each_new_attempt_hides_no_loop(line, error):
    quoting = editing_against("python a.py", lambda n: failure(f'File "a.py", line {line(n)}\n  {word(n)}()\n{error}'))
    assert critical(quoting) == [("retry", "critical", 20)]


def test_new_scripts_that_each_fail_alike_are_a_loop_though_each_traceback_names_another_file():
    def turn(run, n):
        run.tool("Write", {"file_path": f"{word(n)}.py", "content": word(n)}, success("Created."))
        run.bash(f"python {word(n)}.py", failure(f'File "{word(n)}.py", line 3\n  c.connect()\nConnectionRefusedError'))

    assert critical(told(turn)) == [("argument_churn", "critical", 20)]


@pytest.mark.parametrize("command", ["pkill -f server.py", "npx tsc | grep -v node_modules"])
def test_a_command_that_says_no_in_silence_between_new_edits_is_no_loop(command):
    assert verdicts(editing_against(command, lambda n: failure("Exit code 1"))) == []
    assert critical(editing_against(command, lambda n: failure("Exit code 139"))) == [("retry", "critical", 20)]
    assert critical(told(lambda run, n: run.bash(command, failure("Exit code 1")))) == [("retry", "critical", 5)]


def test_commands_that_each_fail_alike_and_then_succeed_are_work():
    def turn(run, n):
        run.bash(f"python {word(n)}.py", failure("python: command not found"))
        run.bash(f"python3 {word(n)}.py", success(f"{word(n)} is imported"))

    assert verdicts(told(turn)) == []


@pytest.mark.parametrize(
    ("error", "better"),
    [
        ("AssertionError: took {:,} cycles, and the limit is 1,000", lambda n: 9000 - 250 * n),
        ("Die Grenze ist um {} kB überschritten", lambda n: 400 - 11 * n),
        ("--- FAIL: TestFast\n  a_test.go:12: got {} allocs, want 10\nFAIL", lambda n: 900 - 20 * n),
        ("MISMATCH: {}% similar", lambda n: 60.5 + n),
    ],
)
def test_edits_that_bring_a_failing_measure_ever_closer_are_work(error, better):
    def measured(number):
        return editing_against("./check", lambda n: failure(error.format(number(n))))

    assert verdicts(measured(better)) == []
    assert critical(measured(lambda n: better(n * 7 % 5))) == [("retry", "critical", 20)]
    unedited = told(lambda run, n: run.bash("./check", failure(error.format(better(n)))))
    assert critical(unedited) == [("retry", "critical", 20)]


@pytest.mark.parametrize("number", ["48291735", "4111111111111111"])
def test_a_log_without_text_keeps_no_number_of_an_error_whole(number):
    run = told(lambda run, n: run.bash("./pay", failure(f"Error: account {number} is closed")), 1)
    assert number[:6] not in str([for_log(event, "none") for event in run.events])


@pytest.mark.parametrize("error", ["a.c:{}:3: error: unknown type", "SyntaxError: unexpected indent (line {})"])
def test_an_error_that_edits_only_move_up_the_file_is_the_same_error(error):
    assert critical(editing_against("make", lambda n: failure(error.format(90 - n)))) == [("retry", "critical", 20)]


def test_trying_one_password_after_another_is_only_a_likely_loop():
    def trying(password):
        return told(lambda run, n: run.bash(f"mysql -p[masked:{password(n)}] app", failure("Access denied")))

    assert critical(trying(word)) == [("retry", "critical", 20)]
    assert critical(trying(lambda n: "same")) == [("retry", "critical", 5)]


def test_a_page_that_logs_an_error_at_each_step_fails_no_step():
    def page(n):
        return (
            f"Clicked {word(n)}\n{PREAMBLE}\n- Console: 2 errors\n- [ERROR] WebSocket closed @ app.js:44\n- Title: Shop"
        )

    assert verdicts(told(lambda run, n: run.tool("click", {"element": word(n)}, page(n)))) == []
    assert critical(told(lambda run, n: run.tool("press", {"key": "Down"}, page(0)), 19)) == []


def test_an_alert_quotes_the_diagnostic_and_not_the_runner_around_it():
    output = "$ golint ./...\n[lint] store.go:56:6: func merge is unused\nfunc merge() error {\nERROR task failed"
    [alert] = alerts(told(lambda run, n: run.bash("make lint", failure(output)), 3))
    assert "store.go:56:6: func merge is unused" in alert["data"]["summary"]


def test_a_long_failure_is_certain_though_its_durations_differ_in_width():
    def report(n):
        cases = "\n".join(
            f"{word(case)} keeps its {word(case + 7)} [{10 ** ((case + n) % 3)}ms]" for case in range(300)
        )
        return failure(f"took {10**n}ms\n{cases}\nAssertionError: 3 != 4 after {10**n}ms")

    assert critical(told(lambda run, n: run.bash("make test", report(n)), 6)) == [("retry", "critical", 5)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [(f'panic("the id cannot be empty")\n{PREAMBLE}', "repeat"), ("Could not find that page.", "retry")],
)
def test_a_read_of_code_that_speaks_of_errors_is_not_said_to_have_failed(text, expected):
    run = told(lambda run, n: run.tool("Read", {"file_path": "a.go"}, text), 6)
    assert verdicts(run) == [(expected, "warning", 3), (expected, "critical", 5)]


def test_a_list_of_downloads_above_an_unchanged_error_is_no_diff():
    def output(n):
        return failure(f"{PREAMBLE}\n + {word(n)}==1.0\nAssertionError: the totals differ")

    assert critical(editing_against("uv run check", output)) == [("retry", "critical", 20)]


@pytest.mark.parametrize(
    ("tool", "given", "answer"),
    [
        ("apply_patch", "*** Begin Patch\n@@\n-a\n+b", "apply_patch verification failed: no such lines in a.go"),
        ("exec_command", {"cmd": "./deploy"}, "exec_command failed for `sh -c ./deploy`: blocked by policy"),
        ("spawn_agent", {"message": "Review it"}, "collab spawn failed: agent thread limit reached (max 6)"),
    ],
)
def test_a_tool_that_opens_with_its_own_failure_declares_it(tool, given, answer):
    assert critical(told(lambda run, n: run.tool(tool, given, answer))) == [("retry", "critical", 5)]


@pytest.mark.parametrize("git", ["git", "git -C /srv/app", "git --no-pager -c color.ui=never"])
def test_options_before_a_subcommand_do_not_change_what_it_does(git):
    assert verdicts(told(lambda run, n: run.bash(f"{git} log -1", success("commit abc: mend it")))) == loop("repeat")
    for back in (f"{git} checkout HEAD~1 && make", f"{git} switch --detach HEAD~1 && make"):
        assert critical(told(lambda run, n, back=back: run.bash(back, failure("make: *** no rule")), times=12)) == []


def test_source_that_speaks_of_errors_is_read_like_any_other():
    source = "\n".join(["// An invalid request is refused: permission denied."] + [word(n) for n in range(60)])
    warning, stop = alerts(told(lambda run, n: run.bash("cat auth.go", success(source))))
    assert (warning["data"]["type"], stop["data"]["iterations"], stop["data"].get("cause")) == ("repeat", 5, None)


@pytest.mark.parametrize(("pause", "expected"), [(0.1, [("retry", "critical", 5)]), (4, [])])
def test_a_remark_that_comes_again_at_once_is_no_persons(pause, expected):
    refusal = failure("The user doesn't want to proceed. To go on, the user said: decide for yourself")
    assert critical(told(lambda run, n: run.tool("ExitPlanMode", {}, refusal).wait(pause))) == expected
    slow_hook = told(lambda run, n: run.tool("ExitPlanMode", {}, refusal).command("./hook", seconds=3, pause=pause))
    assert critical(slow_hook) == expected


def clarified(answer):
    return json.dumps({"question": "Try again?", "choices_offered": None, "user_response": answer})


@pytest.mark.parametrize(
    ("answer", "is_a_persons"),
    [
        ('User has answered your questions: "Try again?"="Yes".', True),
        ('{"answers":{"0":"Yes"}}', True),
        ("User has provided the following answers:\n\n**Retry**: Yes", True),
        ("User has provided the following answers:\n\nNo valid answers were provided.", False),
        (clarified("Yes"), True),
        (clarified("[user did not respond within 10m]"), False),
        (clarified("The user did not provide a response within the time limit. Decide."), False),
    ],
)
def test_a_person_may_say_try_again_through_any_agents_question_tool(answer, is_a_persons):
    def lap(run, n):
        run.bash("./flash", failure("no device")).tool("ask", {"question": "Try again?"}, answer).wait(5)

    assert (critical(told(lap)) == []) == is_a_persons


def test_handing_one_task_off_again_and_again_is_no_way_to_wait():
    def lap(run, n):
        run.tool("Agent", {"prompt": "Review the branch."}, f"Agent a{n} is now running.", cost_usd=0.001)
        run.tool("TaskOutput", {"task_id": "a1"}, "still running", cost_usd=0.001)

    assert [(severity, count) for _, severity, count in critical(told(lap))] == [("critical", 20)]


CODEX_HEADER = "Command: /bin/zsh -lc 'rg error'\nChunk ID: 4a3a57\nProcess exited with code {}\nOutput:\n"


@pytest.mark.parametrize(
    ("result", "shown"),
    [
        ("<tool_use_error>Read it first.</tool_use_error>", "Read it first."),
        (CODEX_HEADER.format(2) + "rg: src: Is a directory", "rg: src: Is a directory"),
        (CODEX_HEADER.format(2), "exit 2"),
        (CODEX_HEADER.format(0), "no output"),
        (failure("/srv/a.js\n  3:1  error  'x' is unused\n\n1 problem (1 error)"), "3:1 error 'x' is unused"),
        (
            failure("F821 Undefined name `rate`\n --> a.py:4:2\n  |\n\nFound 1 error."),
            "F821 Undefined name `rate`",
        ),
        (
            failure(
                "warning: unused\n --> a.rs:1:1\nerror[E0308]: wrong type\n  --> a.rs:9:5\nerror: could not compile"
            ),
            "error[E0308]: wrong type",
        ),
        (failure("collecting\nE   ImportError: no cart\n1 error in 2.73s"), "E ImportError: no cart"),
    ],
)
def test_evidence_shows_the_error_and_not_what_is_printed_around_it(result, shown):
    *_, stop = alerts(told(lambda run, n: run.bash("./check", result)))
    assert stop["data"]["evidence"][0] == f"./check -> {shown}"


def edits_against(error, number, tries=60):
    def lap(run, n):
        run.edit(word(n), "x").bash("make check", failure(f"Exit code 1\n{error.format(number(n))}"))

    return told(lap, tries)


POSITIONS = ["Mismatch at instruction {}", "FAIL: test {} differs", "Error: invalid date in row {}"]


@pytest.mark.parametrize("error", POSITIONS)
def test_edits_that_move_the_first_failure_on_are_not_stopped_until_it_stays(error):
    assert critical(edits_against(error, lambda n: 7 * (2 * n // 3))) == []
    [(_, _, tries)] = critical(edits_against(error, lambda n: 7 * (2 * min(n, 30) // 3)))
    assert 45 <= tries <= 55


@pytest.mark.parametrize("error", POSITIONS)
@pytest.mark.parametrize("counter", [lambda n: n, lambda n: 48_000 + 31 * n], ids=["tries", "a pid"])
def test_a_number_that_rises_at_every_try_may_be_a_counter(error, counter):
    assert critical(edits_against(error, counter)) == [("retry", "critical", 20)]


def test_edits_that_improve_a_measure_only_now_and_then_are_not_stopped():
    def cycles(n):
        return int(9000 * 0.95 ** (n // 4)) + n % 4 * 90

    assert critical(edits_against("AssertionError: {} not less than 1487", cycles)) == []


@pytest.mark.parametrize("reason", ["Sibling tool call errored", "Cancelled: parallel tool call Bash(make) errored"])
def test_a_call_that_is_cancelled_beside_a_failed_one_was_not_tried(reason):
    def trying(error):
        cancelled = (*shell("npm test"), failure(f"<tool_use_error>{reason}</tool_use_error>"))
        return told(lambda run, n: run.call((*shell("make"), failure(error(n))), cancelled))

    assert verdicts(trying(lambda n: f"Error: {prose(n, 6)}")) == []
    assert verdicts(trying(lambda n: "Error: no rule")) == loop("retry")


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("read_background_output", {"pid": 4242, "delay_ms": 3000}),
        ("get_terminal_output", {"id": "build"}),
        ("ListAgents", {}),
        ("team_read_mailbox", {"unread_only": False}),
    ],
)
def test_reading_what_others_are_still_writing_is_waiting(tool, arguments):
    def looking(seconds, usd):
        return told(lambda run, n: run.tool(tool, arguments, prose(1, 150), cost_usd=usd).wait(seconds))

    assert critical(looking(3, 0.001)) == []
    assert critical(looking(3, 0.25)) == [("polling", "critical", 9)]
    assert critical(looking(0, 0.001)) == [("repeat", "critical", 20)]


def test_announcing_a_topic_between_tries_changes_nothing():
    def lap(run, n):
        run.tool("update_topic", {"strategic_intent": prose(n, 9)}, f"Strategic Intent: {prose(n, 9)}")
        run.bash("./deploy", failure("no such host"))

    assert critical(told(lap)) == [("retry", "critical", 5)]


@pytest.mark.parametrize("label", ["Stop hook feedback:\n", '<hook_prompt hook_run_id="stop:0">'])
def test_a_stop_hooks_new_words_are_no_progress(label):
    def sent_back(command):
        def lap(run, n):
            run.wait(8).tool(*shell(command(n)), success(command(n)), prompt=label + prose(n, 25))
            run.call(text=f"Blocked. {prose(n + 50, 8)}")

        return critical(told(lap))

    assert [count for *_, count in sent_back(lambda n: "git status --short")] == [20]
    assert sent_back(lambda n: f"./migrate {word(n)}") == []


@pytest.mark.parametrize(("said", "status"), [("is out of range for this", failure), ("is beyond end of", str)])
def test_reading_on_past_the_end_of_a_file_is_a_loop_though_each_error_names_its_offset(said, status):
    def reading(path):
        def lap(run, n):
            error = status(f"Offset {100 * n + 100} {said} file (2 lines)")
            run.tool("read", {"filePath": path(n), "offset": 100 * n + 100}, error)

        return [count for *_, count in critical(told(lap))]

    assert (reading(lambda n: "notes.txt"), reading(lambda n: f"{word(n)}.txt")) == ([20], [])


@pytest.mark.parametrize(
    ("between", "stops"),
    [
        ("sed -Ei s/a/{}/ app.py", 20),
        ("awk -i inplace '/{}/' app.py", 20),
        ("sort -o app.py {}.txt", 20),
        ("fd {} -x rm", 20),
        ("curl -sSLo app.py localhost/{}", 20),
        ("curl localhost/enable?flag={}", 20),
        ("export MODE={}", 20),
        ("./set-status {}", 20),
        ("sed -n /{}/p app.py | awk '$1 > 2' | sort", 5),
        ("git status --short {}", 5),
        ("curl localhost/health", 5),
    ],
)
def test_a_failure_is_not_certain_after_a_new_command_that_only_passes_for_a_look(between, stops):
    def lap(run, n):
        run.bash("make test", failure("FAILED test_a - assert 1 == 2"))
        run.bash(between.format(word(n)) + " && echo done", success("done"))

    assert critical(told(lap))[0][2] == stops


@pytest.mark.parametrize(
    ("between", "stops"),
    [
        (lambda name: ("bash", {"command": f"pip install {name} && ./app"}, failure(f"Set up {name}\nError: no")), 20),
        (lambda name: ("bash", {"command": f"cd {name} && ./app"}, failure(f"Error: no folder {name}")), 5),
        (lambda name: ("drop_view", {"name": name}, "It is gone."), 20),
        (lambda name: ("tickets.changeStatus", {"ticket": name}, "It is open."), 20),
        (lambda name: ("get_status", {"ticket": name}, "It is open."), 5),
        (lambda name: ("fetch", {"url": f"/flags/{name}", "method": "post"}, "It is set."), 20),
        (lambda name: ("fetch", {"url": f"/flags/{name}", "method": "get"}, "It is set."), 5),
    ],
)
def test_a_failure_is_not_certain_after_a_new_step_that_may_have_acted(between, stops):
    run = told(lambda run, n: run.bash("make test", failure("FAILED test_a")).tool(*between(word(n))))
    assert critical(run)[0][2] == stops
