"""Counters and remarks that an agent without a profile puts on every step."""

import json

import pytest

from tests.analyzer.runs import Run, critical, loop, verdicts

WHYS = [f"I would like to see part {letter} of it now" for letter in "abcdefghi"]
FRAMES = {
    "a header": lambda text, n: f"== Runde {n} ==\n{text}",
    "a footer": lambda text, n: f"{text}\nquedan {9000 - 137 * n} fichas",
    "an envelope": lambda text, n: json.dumps({"nr": n, "body": {"kind": "text", "parts": [text]}}),
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_counter_on_every_result_hides_no_loop(frame):
    run = Run().tool("alpha", {}, frame("two files", 1)).tool("beta", {}, frame("all is well", 2))
    for n in range(3, 11):
        run.tool("gamma", {}, frame("Error: no such project", n))
    assert verdicts(run) == loop("retry")


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_number_inside_the_frame_is_still_progress(frame):
    run = Run().tool("alpha", {}, frame("two files", 1)).tool("beta", {}, frame("all is well", 2))
    for n in range(3, 20):
        run.tool("gamma", {}, frame(f"Error: stopped with {50 - n} rows to go", n))
    assert verdicts(run) == []


def test_tries_from_before_the_frame_was_known_count_too():
    frame = FRAMES["a header"]
    run = Run().tool("read", {}, frame("Error: closed", 0)).tool("list", {}, frame("two files", 1))
    for n in range(2, 6):
        run.tool("read", {}, frame("Error: closed", n))
    assert critical(run) == [("retry", "critical", 5)]


def test_a_count_that_one_tool_gives_for_each_table_is_its_progress():
    run = Run()
    for n in range(30):
        table = ("users", "orders", "items")[n // 10]
        run.tool("migrate", {"table": table}, f"Moved a batch of {table}.\nRows to go: {9000 - 100 * n}")
    assert verdicts(run) == []


def test_rejections_in_an_unknown_language_are_reasoning():
    frame = FRAMES["a header"]
    run = Run().tool("alpha", {}, frame("kaksi tiedostoa", 0)).call(text="Two things at once")
    for n in range(1, 8):
        run.call(text="x" * n, prompt=frame("Vastauksessa pitää olla tasan yksi komento.", n))
    assert verdicts(run) == loop("reasoning")


def test_free_text_on_the_calls_of_every_tool_is_a_remark():
    run = Run().tool("alpha", {"zu": WHYS[0]}, "a").tool("beta", {"zu": WHYS[1]}, "b")
    for why in WHYS[2:]:
        run.tool("gamma", {"id": 4, "zu": why}, "c")
    assert verdicts(run) == loop("repeat")


def test_text_that_is_written_and_then_appended_is_no_remark():
    run = Run().tool("write_file", {"path": "a.md", "text": WHYS[0]}, "ok")
    for line in WHYS[1:]:
        run.tool("append_file", {"path": "a.md", "text": line}, "ok")
    assert verdicts(run) == []


def test_silent_commands_in_an_envelope_are_no_repeat():
    run = Run()
    for n, flags in enumerate(("-a", "-b", "-c", "-d", "-e", "-f", "-g")):
        silence = {"exit_code": 0, "truncated": False, "interrupted": False, "lines": 0, "stdout": "", "stderr": ""}
        run.bash(f"./setup --site main --user app {flags} {n % 2}", json.dumps(silence))
    assert verdicts(run.done()) == []


def test_a_status_that_looked_like_a_counter_costs_no_try():
    run = Run().bash("./serve", json.dumps({"returncode": 0, "output": ""}))
    for _ in range(5):
        run.bash("./tool", json.dumps({"returncode": 3, "output": "Error: cannot open data.json\n"}))
    assert verdicts(run) == loop("retry")
