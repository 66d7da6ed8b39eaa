"""Agents built on libraries, and those that act by running code. Each wraps a tool's result in its own way."""

import json

import pytest

from tests.analyzer.runs import Run, alerts, critical, failure, likely_loop, loop, prose, success, told, verdicts, word

FRAMES = "".join(
    f'  File "/lib/runner.py", line {10 * n}, in {word(n)}\n    return {word(n + 9)}()\n' for n in range(8)
)
# Each is given the call's arguments, the error and the call's number.
WRAPPERS = {
    "a list of texts": lambda given, error, n: json.dumps([f"Error: {error}\nNothing was changed."]),
    "a text in quotes": lambda given, error, n: json.dumps(f"Error: {error}\nNothing was changed."),
    "content blocks": lambda given, error, n: json.dumps([{"type": "text", "text": f"Error: {error}"}]),
    "an error object": lambda given, error, n: json.dumps({"error": {"code": -32000, "message": error}}),
    "an exception's repr": lambda given, error, n: f"Error: ValueError('{error}')\n Please mend it.",
    "an echo of the arguments": lambda given, error, n: f"Error:\nTool 'load' with arguments {given}: {error}",
    "a heading": lambda given, error, n: f"Execution error in load: \nTraceback:\n{FRAMES}ValueError: {error}",
    "a numbered cell": lambda given, error, n: f'Error: Traceback:\n  File "<cell {n}>", line 1\nValueError: {error}',
    "a notebook": lambda given, error, n: f"Traceback:\nCell In[{n}], line 1\n----> 1 load()\nValueError: {error}",
    "a status in tags": lambda given, error, n: f"<system>ERROR: Command failed with exit code: 1.</system>\n{error}",
    "a library's own words": lambda given, error, n: f"Failed to invoke Tool `load` with parameters {given}. {error}",
}
ERROR = "the price column holds text"
each_wrapper = pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)


def loading(wrap, source, error):
    return told(lambda run, n: run.tool("load", given := {"source": source(n)}, wrap(given, error(n), n)))


@each_wrapper
def test_one_failure_is_a_certain_loop_however_it_is_wrapped(wrap):
    run = loading(wrap, lambda n: "prices", lambda n: ERROR)
    assert verdicts(run) == loop("retry")
    assert ERROR in alerts(run)[0]["data"]["summary"]


@each_wrapper
def test_other_arguments_with_one_error_are_stopped_at_the_ceiling_however_it_is_wrapped(wrap):
    assert critical(loading(wrap, word, lambda n: ERROR)) == [("argument_churn", "critical", 20)]


@each_wrapper
def test_different_errors_in_one_wrapper_are_no_loop(wrap):
    assert critical(loading(wrap, word, lambda n: prose(n, 6))) == []


@pytest.mark.parametrize("error", ["Error: KeyError - '{}'", "Error executing tool: '{}'", "KeyError('{}')"])
def test_an_error_that_only_names_each_target_is_no_churn(error):
    assert critical(told(lambda run, n: run.tool("customer", {"name": word(n)}, error.format(word(n))))) == []


@pytest.mark.parametrize("mark", ["#", "//"])
def test_a_new_comment_does_not_make_code_a_new_try(mark):
    run = told(lambda run, n: run.tool("python", {"code": f"{mark} {prose(n, 5)}\nclick(4, 2)"}, "Still the cart page"))
    assert verdicts(run) == likely_loop("repeat")


def test_a_new_comment_in_code_for_a_file_is_a_new_edit():
    run = told(lambda run, n: run.tool("save", {"path": "app.py", "code": f"# {prose(n, 5)}\nx = 1"}, "Saved"))
    assert verdicts(run) == []


@pytest.mark.parametrize(("seconds", "stopped"), [(1, [("repeat", "critical", 20)]), (10, [])])
@pytest.mark.parametrize("sleep", ["time.sleep({0})", "await page.waitForTimeout({0}000)"])
def test_code_that_sleeps_is_waiting_unless_it_only_lets_a_page_settle(sleep, seconds, stopped):
    code = f"{sleep.format(seconds)}\nprint(download_button.enabled)"
    assert critical(told(lambda run, n: run.tool("repl", {"code": code}, "False").wait(seconds))) == stopped


@pytest.mark.parametrize(
    ("tool", "more", "result"),
    [
        ("task", {"subagent_type": "general"}, "Done."),
        ("picture", {"size": "large"}, "Noted."),
        ("find_product", {"shop": "outlet"}, "[]"),
    ],
)
def test_calls_that_differ_only_in_the_description_that_they_are_about_are_no_loop(tool, more, result):
    assert critical(told(lambda run, n: run.tool(tool, {"description": prose(n, 8), **more}, success(result)))) == []


@pytest.mark.parametrize(
    ("tool", "more"),
    [("task", {"prompt": "Load the prices"}), ("host", {"line": "make -j2"}), ("visit", {"url": "a.example"})],
)
def test_a_description_beside_a_task_a_command_or_a_target_does_not_make_a_new_try(tool, more):
    run = told(lambda run, n: run.tool(tool, {"description": prose(n, 8), **more}, failure(ERROR)))
    assert critical(run)[0][1:] == ("critical", 5)


def test_a_plan_that_the_client_puts_into_the_history_does_not_hide_a_loop():
    def plans_and_fails(run, n):
        run.call(text=prose(n))
        run.emit("ssl", type="api_call", conversation="main", recovered=True, prompt="Plan again.", text=prose(n))
        run.tool("load", {}, failure(ERROR), prompt="Now carry out this plan.").tool("load", {}, failure(ERROR))

    assert critical(told(plans_and_fails)) == [("retry", "critical", 20)]


def test_a_reply_that_the_client_makes_up_at_each_step_is_not_judged():
    run = Run()
    for n in range(30):
        run.emit("ssl", type="api_call", conversation="main", recovered=True, prompt=prose(n), text="Ok, noted.")
        run.call(text=prose(n, 20), prompt="Implement the next item of the list.")
    assert verdicts(run) == []


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("place", range(3))
def test_errors_that_are_mended_in_turn_are_seen_in_an_envelope_whose_duration_is_left_out(place, indent):
    def turn(run, n):
        fields = [("output", f"{prose(0)}\nmain.go:{n}:5: undefined: {word(n)}\nFAIL\tapp"), ("exit_code", 1)]
        fields.insert(place, ("duration_seconds", n / 10))
        run.edit(word(n), word(n + 1)).bash("make", json.dumps(dict(fields), indent=indent))

    assert verdicts(told(turn)) == []
