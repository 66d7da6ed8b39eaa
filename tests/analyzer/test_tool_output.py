"""What compilers, linters and test runners print while an agent mends their complaints, or fails to."""

import random

import pytest

from tests.analyzer.runs import alerts, critical, failure, success, told, word


@pytest.mark.parametrize(
    ("line", "new", "is_stopped"),
    [
        (lambda n: 5 + 9 * n, "b\nc\nd", False),
        (lambda n: 5 + 9 * n, "b\n" * 11, True),  # the edits push one error down
        (lambda n: 5 + 9 * (n % 3), "b\nc\nd", True),
    ],
)
@pytest.mark.parametrize(
    "error",
    [
        "cart.ts({},2): error TS2322: Type 'string' is no 'number'.",
        "In cart.sh line {}:\necho $1\n^-- Double quote this.",
        "1 failing\nAssertionError: 6 == 99\n-6\n+99\nat Context.it (cart.test.js:{}:10)",
        "Expecting ',' delimiter: line {} column 2 (char 851)",
        '  File "/usr/lib/tomllib/_parser.py", line 649, in parse_value\nTOMLDecodeError: Invalid value (at line {})',
        "Makefile:{}: *** missing separator.  Stop.",
    ],
)
def test_an_error_that_moves_down_its_file_further_than_the_edits_push_it_is_another(error, line, new, is_stopped):
    def lap(run, n):
        run.bash("./check", failure(error.format(line(n))))
        run.edit("a\nc\nd", new + word(n), "/srv/cart.ts")

    assert bool(critical(told(lap))) == is_stopped


@pytest.mark.parametrize(("heading", "is_stopped"), [("E501 Line too long", True), ("warning: unused import", False)])
def test_behind_a_pipe_a_diagnostic_with_its_place_below_is_a_failure_unless_it_only_warns(heading, is_stopped):
    def lap(run, n):
        code = "\n".join(f"{14 + line} | use {word(line)};" for line in range(12))
        run.bash("./lint | head -15", success(f"Checking cart\n{heading}\n  --> src/cart.x:14:20\n{code}"))
        run.edit(word(n), word(n + 1))

    assert bool(critical(told(lap))) == is_stopped


@pytest.mark.parametrize(
    ("between", "failing", "blames_edits"),
    [("Edit", "bash", True), ("bash", "bash", False), ("Edit", "Edit", False)],
)
def test_advice_speaks_of_edits_only_where_edits_meet_a_failing_command(between, failing, blames_edits):
    def step(run, tool, text, result):
        given = {"command": f"./{text}"} if tool == "bash" else {"file_path": "/srv/a.py", "old": text, "new": "x"}
        run.tool(tool, given, result)

    def lap(run, n):
        step(run, between, word(n), success(word(n)))
        step(run, failing, "deploy", failure("The guard says no."))

    assert ("The edits do not reach" in alerts(told(lap))[0]["data"]["advice"]) == blames_edits


@pytest.mark.parametrize(
    ("last_line", "is_stopped"),
    [("Found {} diagnostics", False), ("1 file inspected, {} offenses detected", False), ("{} retries left", True)],
)
def test_a_count_that_falls_under_an_unchanged_tail_is_progress_whatever_it_counts(last_line, is_stopped):
    def lap(run, n):
        tail = f"cart.x:90:1: wrong type\n  return total\n  expected a number\n{last_line.format(80 - n)}"
        run.bash("./lint | tail -4", success(tail)).edit(word(n), word(n + 1))

    assert bool(critical(told(lap))) == is_stopped


@pytest.mark.parametrize(
    "timings",
    [
        ("", " (1 ms)", " (12 ms)", " (1.2 s)"),
        ("", " [0.05ms]", " [0.17ms]"),
        ("\nduration_ms: 0.9", "\nduration_ms: 1.4"),
    ],
)
def test_durations_that_come_and_go_hide_no_loop(timings):
    chance = random.Random(1)

    def listed(mark):
        return "\n".join(f"{mark} keeps the {word(n)}{chance.choice(timings)}" for n in range(6))

    failing = told(lambda run, n: run.bash("npm test", failure(listed("✕") + "\n6 failed")))
    edited = told(lambda run, n: run.bash("npm test", failure(listed("✕") + "\n6 failed")).edit(word(n), word(n + 1)))
    passing = told(lambda run, n: run.bash("npm test", success(listed("✓"))))
    assert [critical(run)[0][2] for run in (failing, edited, passing)] == [5, 20, 20]


@pytest.mark.parametrize(("mended", "is_stopped"), [(lambda n: n, False), (lambda n: 3, True)])
def test_a_list_of_tests_in_which_only_the_marks_change_is_news(mended, is_stopped):
    def lap(run, n):
        marks = "\n".join(f"{'✓' if test <= mended(n) else '✕'} should keep the {word(test)}" for test in range(40))
        run.bash("jest | head -41", success(f"FAIL cart.test.js\n{marks}")).edit(word(n), word(n + 1))

    assert bool(critical(told(lap))) == is_stopped


@pytest.mark.parametrize(
    "noise",
    [
        "The log is in /home/ci/.npm/_logs/2026-03-02T10_05_57_{:03}Z-debug-0.log",
        "(node:4{:03}) Warning: old",
        "thread 'main' (8{:03}) stopped",
        "==5{:03}==ABORTING",
    ],
)
def test_a_time_in_a_files_name_or_a_pid_in_brackets_leaves_a_loop_certain(noise):
    looping = told(lambda run, n: run.bash("npm run build", failure(f"Missing script: build\n{noise.format(n * 7)}")))
    assert critical(looping) == [("retry", "critical", 5)]


def test_an_error_that_prints_a_set_is_the_same_in_any_order():
    def lap(run, n):
        names = ", ".join(random.Random(n).sample(["'tax'", "'sum'", "'net'", "'fee'", "'tip'"], 5))
        where = 'Traceback (most recent call last):\n  File "a.py", line 2, in load\n    raise ValueError(missing)'
        run.bash("python a.py", failure(f"{where}\nValueError: it lacks {{{names}}}")).edit(word(n), word(n + 1))

    assert critical(told(lap)) == [("retry", "critical", 20)]


@pytest.mark.parametrize(
    "ending",
    [
        "[ERROR] Re-run with -X\n[ERROR] [Help 1] see the wiki",
        "error: your branch is behind\nhint: pull first\nhint: see the manual",
        "npm error see the log",
    ],
)
def test_behind_a_pipe_an_error_that_only_advice_follows_is_a_failure(ending):
    output = "\n".join([*(f"building {word(n)}" for n in range(9)), ending])
    looping = told(lambda run, n: run.bash("./build | tail -20", success(output)).edit(word(n), word(n + 1)))
    assert critical(looping) == [("retry", "critical", 20)]


@pytest.mark.parametrize(("failing", "is_stopped"), [(lambda n: "total", True), (word, False)])
def test_edits_against_one_failing_test_are_a_loop_in_whatever_detail_it_is_shown(failing, is_stopped):
    chance = random.Random(1)

    def lap(run, n):
        way = chance.randrange(8)
        detail = "\n".join(f"E   {word(100 * way + line)} {word(line)}Error" for line in range(4 * way))
        verdict = f"FAILED test_cart.py::test_{failing(n)} - assert 4 == 3\n1 failed, 1 passed in 0.{n}s"
        run.edit(word(n), word(n + 1)).bash(f"pytest --{word(way)}", failure(f"F.\n{detail}\n{verdict}"))

    assert bool(critical(told(lap, 40))) == is_stopped


@pytest.mark.parametrize(("page", "stops"), [(lambda n: "users", [("retry", "critical", 20)]), (word, [])])
def test_restarting_a_server_to_try_one_page_after_each_edit_is_no_waiting(page, stops):
    def lap(run, n):
        answer = success(f"(node:{n}) Error: could not load a plugin\nready\nthe page of {page(n)}")
        run.edit(word(n), word(n + 1)).bash(f"pkill app; ./start; sleep 3; curl -s localhost/{page(n)}", answer).wait(3)

    assert critical(told(lap)) == stops


@pytest.mark.parametrize("tally", ["{0} failed, {1} passed in 0.{2}s", "{1} tests passed\nFAILED"])
@pytest.mark.parametrize(
    ("mended", "is_stopped"),
    [
        (lambda n: n // 3, False),
        (lambda n: n // 3 - (n % 7 == 6), False),
        (lambda n: min(n // 3, 5), True),
        (lambda n: n * 7 % 4, True),
    ],
    ids=["one in three tries", "with setbacks", "and then no more", "flaky"],
)
def test_a_suite_whose_last_lines_stay_the_same_may_get_better_slowly(mended, is_stopped, tally):
    def lap(run, n):
        ending = "FAILED test_lib.py::test_zulu - AttributeError\n" + tally.format(40 - mended(n), 1 + mended(n), n)
        run.edit(word(n), word(n + 1)).bash("pytest | tail -2", success(ending))

    assert bool(critical(told(lap, 60))) == is_stopped


def test_a_shell_that_counts_its_input_lines_shows_no_error_moving_down_a_file():
    def lap(run, n):
        run.edit(word(n), word(n + 1)).bash("./app", failure(f"bash: line {7 + 9 * n}: ./app: cannot execute"))

    assert critical(told(lap)) == [("retry", "critical", 20)]
