"""A shell whose start-up files complain before every command."""

import random

import pytest

from tests.analyzer.runs import critical, failure, replay, success, told, verdicts_of, word

COMPLAINTS = [
    "/home/me/.bashrc: line 372: alias: --: not found",
    "bash: line 1: pyenv: command not found",
    "(eval):unset:1: no such hash table element: _prompt_hook",
]


def prose(seed, count=8):
    return " ".join(map(word, random.Random(seed).sample(range(400), count)))


def after_a_look_around(complaint, lap):
    def step(run, number):
        if number < 3:
            run.bash(["ls", "git log", "cat README.md"][number], success(f"{complaint}\n{prose(number, 20)}"))
        else:
            lap(run, number)

    return told(step, 50)


@pytest.mark.parametrize("complaint", COMPLAINTS)
def test_silent_commands_behind_the_complaint_are_no_loop(complaint):
    def lap(run, number):
        run.bash(f"git add {word(number)}.py", success(complaint))

    assert verdicts_of(replay(after_a_look_around(complaint, lap).events)) == []


@pytest.mark.parametrize("complaint", COMPLAINTS)
def test_different_failures_behind_the_complaint_are_not_one_error(complaint):
    def lap(run, number):
        run.bash(f"./tool {word(number)}", failure(f"Exit code 1\n{complaint}\n{prose(number)}"))

    assert critical(after_a_look_around(complaint, lap)) == []


@pytest.mark.parametrize("complaint", COMPLAINTS)
def test_a_failing_command_behind_the_complaint_is_still_stopped_at_its_fifth_try(complaint):
    def lap(run, _):
        run.bash("./deploy", failure(f"Exit code 1\n{complaint}\nno route to the cluster"))

    assert critical(after_a_look_around(complaint, lap)) == [("retry", "critical", 5)]


@pytest.mark.parametrize("complaint", COMPLAINTS)
def test_edits_against_a_test_that_fails_behind_a_pipe_and_the_complaint_are_still_stopped(complaint):
    def lap(run, number):
        run.edit(prose(number), prose(-number - 99))
        run.bash("pytest | tail", success(f"{complaint}\nFAILED test_app.py::test_limit\n1 failed in 0.2s"))

    assert critical(after_a_look_around(complaint, lap)) == [("retry", "critical", 20)]


def test_an_error_that_a_few_of_many_programs_show_stays_a_failure():
    def lap(run, number):
        if number < 6:
            run.bash(word(number), success(prose(number)))
        else:
            run.edit(prose(number), prose(-number - 99))
            program = ["head", "cat", "sort", "tail"][min(number - 6, 3)]
            run.bash(f"./app | {program}", success(f"Error: no licence\n{prose(min(number, 9))}"))

    assert critical(told(lap, 40)) == [("retry", "critical", 20)]


def test_a_shell_that_fails_after_every_command_hides_no_work():
    def lap(run, number):
        command = ["ls", "git log", "cat README.md", f"git add {word(number)}.py"][min(number, 3)]
        output = prose(number, 20) if number < 3 else ""
        run.bash(command, failure(f"Exit code 1\n{output}\nzsh:1: permission denied: /srv/cwd"))

    assert critical(told(lap, 50)) == []


def test_programs_that_all_fail_for_one_cause_stay_failures():
    def lap(run, number):
        run.edit(prose(number), prose(-number - 99))
        program = ["make", "npm test", "cargo test", "pytest"][min(number, 3)]
        run.bash(program, failure(f"Exit code 1\nError: no licence\n{prose(min(number, 3))}"))

    assert critical(told(lap, 40)) == [("retry", "critical", 20)]
