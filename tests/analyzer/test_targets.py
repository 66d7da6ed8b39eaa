"""Steps that differ only in where they look: another part of one thing, or another place altogether."""

import pytest

from tests.analyzer.runs import critical, failure, likely_loop, success, told, verdicts, word

PAGE = " ".join(map(word, range(40)))
KNOWN = failure("Exit code 1\nFAIL net.test.js\n  Error: expected a proxy\nTests: 1 failed, 80 passed")


def text(n):
    return " ".join(word(100 * n + place) for place in range(30))


RANGES = {
    "an offset": lambda n: ("read_file", {"path": "a.py", "offset": 100 * n, "limit": 100}),
    "a page": lambda n: ("list_issues", {"repo": "a/b", "page": n}),
    "a range of lines": lambda n: ("editor", {"command": "view", "path": "a.py", "view_range": [n, n + 50]}),
    "sed": lambda n: ("bash", {"command": f"nl -ba a.py | sed -n '{n}01,{n}99p'"}),
    "context": lambda n: ("bash", {"command": f"grep -A {10 * n} main a.py"}),
    "tail": lambda n: ("bash", {"command": f"tail -n +{50 * n} a.py"}),
    "head": lambda n: ("bash", {"command": f"git diff | head -{50 * n}"}),
}


@pytest.mark.parametrize("way", RANGES)
@pytest.mark.parametrize("answer", [success(""), success(PAGE), failure("The file is too large.")])
def test_asking_for_ever_other_parts_of_one_thing_is_a_loop_if_the_answer_stays(way, answer):
    run = told(lambda run, n: run.tool(*RANGES[way](n + 1), answer))
    assert verdicts(run) == likely_loop("argument_churn" if answer["is_error"] else "repeat", warned_at=4)


@pytest.mark.parametrize("way", RANGES)
@pytest.mark.parametrize("answer", [text, lambda n: f"12:{n:02} GET /health took {n} ms\n" * 9])
def test_paging_is_work_though_the_pages_differ_only_in_numbers(way, answer):
    assert critical(told(lambda run, n: run.tool(*RANGES[way](n + 1), success(answer(n))), 60)) == []


@pytest.mark.parametrize(
    "lookup",
    [
        lambda n: ("bash", {"command": f"sed -n '{n}01,{n}99p' dump.sql | grep ann"}),
        lambda n: ("bash", {"command": f"head -{n} {word(n)}/LICENSE"}),
        lambda n: ("bash", {"command": f"grep -n {400 + n} codes.txt"}),
        lambda n: ("get_comments", {"page": word(n)}),
        lambda n: ("get_comments", {"page_id": n}),
        lambda n: ("get_comments", {"repo": "a/b", "issue": n, "limit": 10}),
    ],
)
@pytest.mark.parametrize("answer", ["", PAGE])
def test_distinct_targets_may_all_get_one_answer_whatever_range_is_asked_for(lookup, answer):
    assert critical(told(lambda run, n: run.tool(*lookup(n + 1), success(answer)), 60)) == []


@pytest.mark.parametrize(("answer", "stops"), [(lambda n: PAGE, 1), (lambda n: " ".join(map(word, range(80 - n))), 0)])
def test_adding_filter_after_filter_is_a_loop_unless_they_remove_something(answer, stops):
    def lap(run, n):
        run.bash("grep -r todo src" + "".join(f" | grep -v {word(each)}" for each in range(n)), success(answer(n)))

    assert len(critical(told(lap, 60))) == stops


SURVEYS = {
    "folders": lambda run, n: run.bash(f"cd /srv/{word(n)} && npm test", KNOWN),
    "branches": lambda run, n: run.bash(f"git switch {word(n)}", success(f"Now on {word(n)}")).bash("npm test", KNOWN),
    "pull requests": lambda run, n: run.bash(f"gh pr checkout {n}", success(f"On {word(n)}")).bash("npm test", KNOWN),
    "commits": lambda run, n: run.bash("git checkout HEAD~1", success(f"HEAD is at {text(n)}")).bash("npm test", KNOWN),
    "conflicts": lambda run, n: run.bash("git checkout --theirs a.py", success("Updated 1 path")).bash(
        "git add -u && git rebase --continue", failure(f"error: could not apply {word(n)} {word(n + 50)}\n{PAGE}")
    ),
}
ESCAPES = {
    "new folders": lambda run, n: run.bash(f"mkdir {word(n)} && cd {word(n)} && npm test", KNOWN),
    "new branches": lambda run, n: run.bash(f"git checkout -b {word(n)}", success(word(n))).bash("npm test", KNOWN),
    "edits on each branch": lambda run, n: SURVEYS["branches"](run.edit(word(n), word(n + 1)), n),
    "one conflict": lambda run, n: run.bash("git rebase --abort", success("")).bash(
        "git rebase main", failure(f"error: could not apply 3f2a9c1\n{PAGE}")
    ),
}


@pytest.mark.parametrize("places", SURVEYS)
def test_one_failure_may_be_met_in_place_after_place(places):
    assert critical(told(SURVEYS[places], 60)) == []


@pytest.mark.parametrize("way", ESCAPES)
def test_trying_to_get_away_from_a_failure_is_no_survey(way):
    assert [verdict[1:] for verdict in critical(told(ESCAPES[way]))] == [("critical", 20)]


@pytest.mark.parametrize(("blamed", "stops"), [(lambda n: word(n + 1), 0), (lambda n: "app", 1)])
def test_a_linter_that_names_the_file_in_a_heading_may_go_from_file_to_file(blamed, stops):
    def lap(run, n):
        run.edit(word(n), word(n + 1), f"/srv/{word(n)}.ts")
        run.bash("npx eslint .", failure(f"/srv/{blamed(n)}.ts\n  4:7  error  Unexpected any\n\n1 problem (1 error)"))

    assert len(critical(told(lap, 40))) == stops


@pytest.mark.parametrize(
    ("tool", "given", "answer", "is_batch"),
    [
        ("bash", lambda it: {"command": f"gh label create {it}"}, 'label "{}" already exists', True),
        ("bash", lambda it: {"command": f"mkdir out/{it} && ./fill {it}"}, "mkdir: 'out/{}': File exists", True),
        ("create_contact", lambda it: {"name": it}, "409 Conflict", True),
        ("bash", lambda it: {"command": f"git checkout -b fix && ./try {it}"}, "branch 'fix' already exists", False),
        ("bash", lambda it: {"command": f"./serve --mode {it}"}, "Error: address already in use", False),
        ("create_file", lambda it: {"path": "/srv/a.py", "content": it}, "File already exists at: /srv/a.py", False),
    ],
)
def test_a_batch_may_find_each_item_there_already_but_not_one_thing_each_time(tool, given, answer, is_batch):
    run = told(lambda run, n: run.tool(tool, given(word(n)), failure(answer.format(word(n)))))
    assert critical(run) == ([] if is_batch else [("argument_churn", "critical", 20)])


@pytest.mark.parametrize(
    ("tool", "key", "more", "result"),
    [
        ("get_spans", "trace_id", {"level": "error"}, "[]"),
        ("approve", "request_id", {"reason": "It is within the budget"}, "Approved"),
        ("close_request", "requestId", {"comment": "It is within the budget"}, "Closed"),
        ("grab_frame", "timestamp", {}, "Saved"),
    ],
)
def test_an_id_or_a_time_that_names_the_target_makes_each_call_another(tool, key, more, result):
    assert critical(told(lambda run, n: run.tool(tool, {key: f"{n}", **more}, success(result)))) == []


@pytest.mark.parametrize("key", ["request_id", "timestamp"])
def test_an_id_or_a_time_on_one_message_does_not_hide_that_it_is_sent_again(key):
    run = told(lambda run, n: run.tool("send", {key: f"{n}", "text": "The import has now ended"}, success("Sent")))
    assert critical(run) == [("repeat", "critical", 20)]
