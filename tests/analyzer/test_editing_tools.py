"""Each agent edits a file in its own way. The verdict is the same."""

import json

import pytest

from tests.analyzer.runs import critical, failure, success, told, verdicts, word
from tests.analyzer.test_jobs import after_a_sleep, report


def patch(path, old, new):
    lines = [*(f"-{line}" for line in old.split("\n")), *(f"+{line}" for line in new.split("\n"))]
    return "\n".join(["*** Begin Patch", f"*** Update File: {path}", "@@", *lines, "*** End Patch"])


def by_replacing(run, path, old, new):
    return run.edit(old, new, path)


def by_a_patch(run, path, old, new):
    return run.tool("apply_patch", patch(path, old, new), f"Success. Updated the following files:\nM {path}")


def by_a_patch_in_code(run, path, old, new):
    return run.tool("exec", f"text(await tools.apply_patch({json.dumps(patch(path, old, new))}));", "{}")


def by_creating(run, path, old, new):
    return run.tool("create", {"path": path, "file_text": new}, f"Created file {path} with {len(new)} characters")


def by_inline_code(run, path, old, new):
    code = f"path = {path!r}\ntext = open(path).read()\nopen(path, 'w').write(text.replace({old!r}, {new!r}))"
    return run.bash(f"python3 - <<'EOF'\n{code}\nEOF", success(""))


each_way = pytest.mark.parametrize("edits", [by_replacing, by_a_patch, by_a_patch_in_code, by_creating, by_inline_code])


@each_way
def test_one_complaint_that_is_mended_in_file_after_file_is_work(edits):
    def turn(run, n):
        error = f"error[E0308]: mismatched types\n --> src/{word(n + 1)}.rs:12:5\ncould not compile"
        edits(run, f"/srv/src/{word(n)}.rs", word(n), word(n + 1)).bash("make", failure(error))

    assert verdicts(told(turn)) == []


@each_way
def test_edits_against_one_failure_of_a_background_job_are_stopped(edits):
    run = told(lambda run, n: after_a_sleep(edits(run, "/srv/sync.go", word(n), word(n + 1)), n, report(n)))
    assert critical(run) == [("retry", "critical", 20)]


@pytest.mark.parametrize("edits", [by_replacing, by_a_patch, by_a_patch_in_code])
@pytest.mark.parametrize(("new", "is_stopped"), [("b\nc\nd", False), ("b\n" * 11, True)], ids=["mends", "pushes it"])
def test_an_error_that_moves_down_its_file_is_another_unless_the_edit_has_pushed_it(edits, new, is_stopped):
    def turn(run, n):
        run.bash("./check", failure(f"cart.ts({5 + 9 * n},2): error TS2322: Type 'string' is no 'number'."))
        edits(run, "/srv/cart.ts", "a\nc\nd", new + word(n))

    assert bool(critical(told(turn))) == is_stopped
