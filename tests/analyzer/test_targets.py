"""Steps that differ only in where they look: another part of one thing, or another place altogether."""

import pytest

from tests.analyzer.runs import critical, failure, likely_loop, success, told, verdicts, word

PAGE = " ".join(map(word, range(40)))
KNOWN = failure("Exit code 1\nFAIL net.test.js\n  Error: expected a proxy\nTests: 1 failed, 80 passed")
CONFLICT = failure("CONFLICT (content): Merge conflict in a.md\nAutomatic merge failed; fix conflicts and then commit.")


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


def resolve(run, n):
    return run.edit("=======", word(n), "/srv/a.md").bash("git commit -a --no-edit", success(f"[main 4f2a{n}] Merge"))


SURVEYS = {
    "folders": lambda run, n: run.bash(f"cd /srv/{word(n)} && npm test", KNOWN),
    "branches": lambda run, n: run.bash(f"git switch {word(n)}", success(f"Now on {word(n)}")).bash("npm test", KNOWN),
    "pull requests": lambda run, n: run.bash(f"gh pr checkout {n}", success(f"On {word(n)}")).bash("npm test", KNOWN),
    "commits": lambda run, n: run.bash("git checkout HEAD~1", success(f"HEAD is at {text(n)}")).bash("npm test", KNOWN),
    "an edit on each branch": lambda run, n: SURVEYS["branches"](run.edit(word(n), word(n + 1)), n),
    "merges": lambda run, n: resolve(run.bash(f"git merge pr-{n}", CONFLICT), n),
    "merges that one command resolves": lambda run, n: run.bash(f"git merge {word(n)}", CONFLICT).bash(
        "sed -i /=======/d a.md && git commit -a --no-edit", success(f"[main 4f2a{n}] Merge branch '{word(n)}'")
    ),
    "a merge into each release": lambda run, n: resolve(
        run.bash(f"git checkout v1.{n}", success(f"Switched to branch 'v1.{n}'")).bash("git merge fix", CONFLICT), n
    ),
    "conflicts": lambda run, n: run.bash("git checkout --theirs a.py", success("Updated 1 path")).bash(
        "git add -u && git rebase --continue", failure(f"error: could not apply {word(n)} {word(n + 50)}\n{PAGE}")
    ),
}
ESCAPES = {
    "new folders": lambda run, n: run.bash(f"mkdir {word(n)} && cd {word(n)} && npm test", KNOWN),
    "new branches": lambda run, n: run.bash(f"git checkout -b {word(n)}", success(word(n))).bash("npm test", KNOWN),
    "edits on two branches": lambda run, n: SURVEYS["branches"](run.edit(word(n), word(n + 1)), n % 2),
    "file after file restored": lambda run, n: (
        run.edit("0", "1", f"/srv/{word(n)}.js")
        .bash("npm test", KNOWN)
        .bash(f"git checkout {word(n)}.js", success("Updated 1 path from the index"))
    ),
    "one merge": lambda run, n: resolve(run.bash("git merge fix", CONFLICT), n),
    "merges that are refused": lambda run, n: run.bash(
        f"git merge {word(n)}", failure("error: Merging is not possible.\nfatal: an unresolved conflict.")
    ),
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


@pytest.mark.parametrize("error", ["{}: missing licence header", "Applying m/{}\nERROR: relation is not valid"])
@pytest.mark.parametrize(("edited", "stops"), [(0, 0), (1, 1)], ids=["mended after its error", "made for the next try"])
def test_an_error_may_name_one_numbered_file_after_another_without_a_line(error, edited, stops):
    def lap(run, n):
        run.bash("./check", failure(error.format(f"{n:04}.sql"))).edit(word(n), "", f"/srv/{n + edited:04}.sql")

    assert len(critical(told(lap, 40))) == stops


def test_new_source_files_that_all_miss_one_header_are_a_loop():
    def lap(run, n):
        run.tool("Write", {"file_path": f"/srv/try{n}.c", "content": text(n)}, "Created.")
        run.bash(f"gcc try{n}.c", failure(f"try{n}.c:1:10: fatal error: zlib.h: No such file or directory"))

    assert critical(told(lap)) == [("argument_churn", "critical", 20)]
