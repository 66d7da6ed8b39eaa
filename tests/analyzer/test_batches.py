"""Long jobs that put one item after another to a model, and mostly get the same answer."""

import random

import pytest

from tests.analyzer.runs import START, Run, critical, failure, success, told, verdicts, word
from tests.analyzer.test_kinds import prose


@pytest.mark.parametrize("template", ["", prose(999, 150), f"Error: explain this log line.\n{prose(999, 150)}"])
@pytest.mark.parametrize("in_one_conversation", [True, False])
def test_a_batch_whose_items_all_get_one_label_is_no_loop(template, in_one_conversation):
    run, chance = Run(), random.Random(1)
    for n in range(300):
        prompt = f"{template}\n{prose(n, chance.randint(5, 40))}"
        run.call(prompt=prompt, text="safe", conversation="main" if in_one_conversation else f"c{n}", seconds=1.2)
    assert critical(run) == []


def test_a_guard_that_reads_a_growing_chat_and_always_allows_it_is_no_loop():
    run = Run()
    for n in range(200):
        run.call(prompt=prose(1, 100 + 4 * n), text="allow", conversation=f"c{n}").wait(8)
    assert critical(run) == []


def test_unrelated_tasks_that_take_the_same_steps_loop_only_if_those_fail():
    def tasks(answer):
        run = Run()
        for n in range(40):
            run.tool("get_policy", {}, answer, prompt=prose(n, 20), conversation=f"c{n}")
            run.call(text="It is settled.", conversation=f"c{n}")
        return run

    assert critical(tasks(prose(999))) == []
    assert critical(tasks(failure("The token has expired."))) == [("retry", "critical", 20)]


@pytest.mark.parametrize(
    ("item", "stops"),
    [(lambda n: prose(n, 3 + n * 7 % 11), []), (word, [20]), (lambda n: prose(0, 3 + n * 7 % 3), [20])],
    ids=["tickets", "a new name for each run", "a few wordings"],
)
def test_tasks_from_one_template_may_take_the_same_steps_unless_they_are_one_task(item, stops):
    run = Run()
    for n in range(70):
        run.tool("get_policy", {}, prose(999), prompt=f"{prose(998, 100)} {item(n)}", conversation=f"c{n}")
        run.call(text="Approved.", conversation=f"c{n}")
    assert [count for _, _, count in critical(run)][:1] == stops


@pytest.mark.parametrize("row", ["{0},{1}", "| {0} | {1} |", "[{0}, {1}],"])
def test_paging_through_a_table_of_numbers_loops_only_when_a_page_stays(row):
    def paging(step):
        run = Run()
        for n in range(30):
            rows = (row.format(at, at / 8) for at in range(n * step, n * step + 20))
            run.tool("next_page", {}, "\n".join(["second, volts", *rows, f"took {n} ms"]))
        return run

    assert critical(paging(20)) == []
    assert critical(paging(0)) == [("repeat", "critical", 20)]


@pytest.mark.parametrize("from_a_person", [True, False])
def test_a_command_that_fails_once_for_each_new_task_is_no_loop(from_a_person):
    def solving(task):
        run = Run()
        for n in range(40):
            run.call(prompt=task(n), text=prose(n + 500), conversation="main" if from_a_person else f"c{n}")
            run.command("python3 solution.py", 1).wait(20 + n % 7 if from_a_person else 0)
        return run

    assert critical(solving(lambda n: prose(n, 20))) == []
    assert [kind for kind, _, _ in critical(solving(lambda n: prose(1, 20)))] == ["retry"]


@pytest.mark.parametrize(
    "call",
    [
        lambda n: ("Read", {"file_path": f"{word(n % 60)}.py"}, f"def {word(n % 60)}(): pass"),
        lambda n: ("TaskCreate", {"subject": word(n)}, f"Task #{n} created"),
    ],
)
def test_calls_made_in_one_reply_are_one_step_of_a_stall(call):
    def asking(at_once, replies):
        return told(lambda run, n: run.call(*map(call, range(n * at_once, (n + 1) * at_once))), replies)

    assert "stall" not in [loop_type for loop_type, _, _ in verdicts(asking(20, 8))]
    assert [loop_type for loop_type, _, _ in critical(asking(1, 200))][:1] == ["stall"]


def ordered(order, turn, times=19):
    """A harness sends one order after each answer. It is not the session's first prompt."""
    run = Run().call(prompt="Here is the outline.", text="Understood.")
    for n in range(times):
        turn(run, n, order)
    return run


@pytest.mark.parametrize("order", ["Write the next chapter. It must be long.", "Add a test for the next failing case."])
def test_an_order_with_a_word_of_complaint_does_not_make_new_essays_a_certain_loop(order):
    assert critical(ordered(order, lambda run, n, order: run.call(prompt=order, text=prose(n, 300)))) == []
    assert critical(ordered(order, lambda run, n, order: run.call(prompt=order, text=prose(0, 300))))[0][2] <= 6


def test_an_order_that_speaks_of_failures_is_no_certain_rejection_while_the_agent_sees_things_move():
    def looking(passed):
        def turn(run, n, order):
            run.bash("gh pr checks 7", f"{passed(n)} jobs are green, and the others run", prompt=order)
            run.call(text=f"So far {word(n)}.")

        return ordered("Look at the checks, and fix any that are failing.", turn, 12)

    assert critical(looking(lambda n: n)) == []
    assert critical(looking(lambda n: 3)) != []


@pytest.mark.parametrize(("files", "stops"), [(30, []), (3, [20])])
def test_features_in_file_after_file_go_on_beside_one_known_failure(files, stops):
    def lap(run, n):
        for change in range(2):
            run.edit(word(n), word(100 * change + n + 1), path=f"/srv/{word(n % files)}.ts")
        run.bash("npm run lint", failure("vendor/chart.js:3:1: 'd3' is not defined\n1 problem"))
        run.bash(f"git commit -am '{prose(n, 30)}'", success(f"[main 4f2a{n}] {prose(n, 6)}"))

    assert [count for _, _, count in critical(told(lap))] == stops


@pytest.mark.parametrize("output", [lambda suite: "", lambda suite: prose(len(suite))], ids=["alike", "unlike"])
@pytest.mark.parametrize(("files", "is_stopped"), [(30, False), (3, True)])
def test_features_go_on_beside_one_known_failure_that_two_checks_show(files, is_stopped, output):
    def lap(run, n):
        run.edit(word(n), word(n + 1), path=f"/srv/{word(n % files)}.ts")
        for suite in ("unit", "integration"):
            run.bash(f"make {suite}", failure(f"{output(suite)}\nTests: 1 failed, 8 passed"))
        run.bash(f"git commit -am '{prose(n, 30)}'", success(f"[main 4f2a{n}] {prose(n, 6)}"))

    assert bool(critical(told(lap))) == is_stopped


@pytest.mark.parametrize(
    ("files", "status", "stops"), [(30, 2, 0), (30, 144, 0), (1, 143, 0), (1, 144, 0), (1, 139, 1)]
)
def test_a_server_may_be_stopped_with_an_error_after_each_feature(files, status, stops):
    def lap(run, n):
        run.edit(word(n), word(n + 1), path=f"/srv/{word(n % files)}.ts")
        run.bash(f"curl localhost/{word(n)}", success(prose(n, 9))).bash(
            "pkill -f vite", failure(f"Exit code {status}")
        )

    assert len(critical(told(lap))) == stops


def test_a_new_script_at_each_try_is_no_work_on_features():
    def lap(run, n):
        run.tool("Write", {"file_path": f"/srv/debug_{word(n)}.py", "content": prose(n, 30)}, "Created.")
        run.bash(f"python debug_{word(n)}.py", success(prose(n, 9))).edit(word(n), word(n + 1))
        run.bash("pytest", failure("FAILED test_login - assert 401 == 200"))

    assert critical(told(lap)) == [("retry", "critical", 20)]


@pytest.mark.parametrize(
    ("command", "error", "stops"),
    [("python app.py", "Traceback:\nImportError: libGL.so.1 is missing", [20]), ("mkdir out", "out: File exists", [])],
)
def test_new_commands_before_one_failing_program_are_tries_at_it(command, error, stops):
    def lap(run, n):
        run.bash(f"apt-get install {word(n)}", success(f"Setting up {word(n)}")).bash(command, failure(error))

    assert [count for _, _, count in critical(told(lap))] == stops


@pytest.mark.parametrize("stuck", ["first", "second"])
def test_of_two_like_tasks_that_start_side_by_side_either_is_stopped_when_its_replies_are_rejected(stuck):
    run, template = Run().tool("plan", {}, success("noted"), prompt="See to it.", conversation="earlier"), prose(1, 40)
    for name, words in (("first", 3), ("second", 6)):
        run.call(text=f"The {name} task is clear.", prompt=f"{template} {prose(words, words)}", conversation=name)
    for _ in range(6):
        run.call(text=f"The {stuck} task is clear.", prompt="Error: command parsing failed.", conversation=stuck)
    assert [verdict[0] for verdict in critical(run)] == ["reasoning"]


@pytest.mark.parametrize(("pause", "stops"), [(0, [20]), (3, [])], ids=["at once", "now and then"])
def test_one_request_among_a_parallel_batch_is_a_loop_if_it_is_sent_again_at_once(pause, stops):
    run = Run()
    for n in range(30):
        run.call(text="no", prompt="" if n else "Is it up?").wait(pause)
    batch = Run(start=START + 300, events=run.events)
    for n in range(300):
        batch.call(text="no", prompt=prose(n, 8), conversation=f"c{n}", seconds=0.7)
    run.events.sort(key=lambda event: event["timestamp"])
    assert [count for _, _, count in critical(run)] == stops


@pytest.mark.parametrize(
    ("fails", "then", "is_stopped"),
    [
        ("git push", ["git pull --rebase && git push"], False),
        ("cd app && make 2>&1 | tail", ["cd app; make clean; make 2>&1 | tail"], False),
        ("./serve", ["pkill -f serve; sleep 1; ./serve"], False),
        ("git commit -am '{}' && git push", ["git pull --rebase && git push"], False),
        ("git commit -am '{}' && git push", ["git pull --rebase", "git push"], False),
        ("make && ./run", ["./run"], True),
        ("cd app && make", ["cd lib && make clean && make"], True),
        ("make", ["./cached || make"], True),
        ("make", ["make; ./notify"], True),
    ],
)
def test_a_command_may_fail_after_each_edit_if_it_then_succeeds_behind_a_remedy(fails, then, is_stopped):
    def lap(run, n):
        run.edit(word(n), word(n + 1)).bash(fails.format(prose(n, 4)), failure("error: it is out of date"))
        for command in then:
            run.bash(command, success("All is well."))

    assert bool(critical(told(lap))) == is_stopped
