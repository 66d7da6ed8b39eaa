"""An agent that watches something move is not in a loop, however little moves between two looks."""

import pytest

from tests.analyzer.runs import Run, critical, success, told, verdicts, word


def screen(first, last, *more):
    lines = (" ".join(word(9 * line + place) for place in range(9)) for line in range(first, last))
    return success("\n".join([*lines, *more]))


@pytest.mark.parametrize("look", ["tmux capture-pane -p", "cat notes.md", "tail -n 500 job.log"])
@pytest.mark.parametrize("lines", [1, 4])
def test_a_text_that_gains_a_few_new_lines_at_each_look_is_progress(look, lines):
    assert critical(told(lambda run, n: run.bash(look, screen(0, 50 + lines * n)), 60)) == []
    assert critical(told(lambda run, n: run.bash(look, screen(lines * n, 50 + lines * n)), 60)) == []


@pytest.mark.parametrize(
    "noise", [lambda n: ["tried it again"] * n, lambda n: [f"sponsored by {word(5000 + n)}"]], ids=["same", "swapped"]
)
def test_a_text_that_only_gains_the_same_line_or_swaps_one_is_not(noise):
    assert critical(told(lambda run, n: run.bash("./show", screen(0, 50, *noise(n))))) == [("repeat", "critical", 20)]


@pytest.mark.parametrize(
    ("steady", "moving", "looks"), [("git status", "cat out.txt", 2), ("./mux status", "./mux capture", 3)]
)
def test_an_unchanged_look_is_no_loop_beside_one_that_changes_every_few_times(steady, moving, looks):
    def watching(state):
        def turn(run, n):
            run.bash(steady, success("all is in order")).bash(moving, screen(9 * state(n), 9 * state(n) + 9))

        return told(turn, 60)

    assert critical(watching(lambda n: n // looks)) == []
    assert critical(watching(lambda n: n // looks % 2)) != []


@pytest.mark.parametrize(("pause", "is_stopped"), [(14, False), (0, True)])
def test_in_a_transcript_replies_to_a_monitors_reports_only_warn_if_those_come_after_a_pause(pause, is_stopped):
    run = Run("claude").tool("Monitor", {"command": "gh pr checks"}, success("started"), prompt="Wait for CI.")
    report = "<task-notification>\n<summary>Monitor event</summary>\n<event>2 pending</event></task-notification>"
    for n in range(40):
        run.wait(pause).call(text=["Still queued.", "Still waiting."][n % 2], prompt=report, machine_prompt=True)
    for event in run.events:
        del event["data"]["duration_ms"]
    assert [severity for _, severity, _ in verdicts(run)] == ["warning", *["critical"] * is_stopped]


@pytest.mark.parametrize(
    ("said", "stops"),
    [
        ("Saved. Use the list to track your progress, depending on the task.", [("repeat", "critical", 20)]),
        ("build: in_progress", []),
        ("Progress: 40%", []),
    ],
)
def test_an_answer_makes_a_wait_only_if_it_says_that_something_is_under_way(said, stops):
    assert critical(told(lambda run, n: run.tool("acme", {"item": "a"}, success(said)))) == stops
