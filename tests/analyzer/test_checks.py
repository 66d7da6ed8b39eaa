"""A failure is excused only while the agent is looking, waiting or trying other targets."""

import pytest

from tests.analyzer.runs import Run, critical, failure, success, word


def told(turn, times=30):
    run = Run("node").tool("plan", {}, success("noted"), prompt="See to the task.")
    for n in range(times):
        turn(run, n)
    return run.done()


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

    assert critical(jobs(lambda n: failure("ValueError: bad config"))) == [("argument_churn", "critical", 20)]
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
