"""Honest work that repeats as a loop does. Each rule here can only excuse a run."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate, combinations, groupby, pairwise
from statistics import fmean

from analyzer.diagnosis import MALFORMED
from analyzer.fingerprints import EDIT, LONG_ANSWER, PROBE, READ, RUN, TALK
from analyzer.progress import FEW_STATES, History, is_varied
from analyzer.steps import Step

_MOST_LAPS = 0.75
_TREND_TRIES = 40  # so a trend is over when about twenty tries have stayed level


def is_being_mended(run: list[Step], history: History) -> bool:
    """An agent that mends errors one by one gets much the same output each time, but less of it, or a better score.

    Under new edits the score may be any number in the complaint that falls, or a percentage that rises: neither can go
    on for ever. Or one check complains of one file after another, and each is then edited.
    """
    results = [step.result for step in run]
    if improves((one["size"], one.get("faults", 0), -one.get("score", 0)) for one in results):
        return True
    if "measure" not in results[-1] and "file" not in results[-1]:
        return False
    edits = _edits_during(run, history)
    if 2 * len(edits) > len(run) and improves((one.get("measure", 0), -one.get("percent", 0)) for one in results):
        return True
    return 2 * _files_mended(run, set(edits), history) > len(run)


def _files_mended(run: list[Step], edits: set[Step], history: History) -> int:
    """Files that were edited after a complaint of them. One that is written for a try, and then fails, is none."""
    tries, blamed, mended = set(run), {run[0].result.get("file")}, set()
    for step in history.since(run[0]):
        if step in edits:
            mended |= blamed.intersection(step.keys.get("files", ()))
        if step in tries:
            blamed.add(step.result.get("file"))
    return len(mended)


def may_be_other_faults(run: list[Step], history: History) -> bool:
    """Under new edits, one kind of error keeps coming at other lines of other code, or its number has a trend.

    An error whose cause lies outside the code, such as a server that is down, is the same one wherever it is raised.
    """
    if run[-1].cause not in (None, "syntax", *MALFORMED):
        return False
    words, lines = (len({step.result.get(part) for step in run}) > _MOST_LAPS * len(run) for part in ("like", "lines"))
    gets_on = (lines and (words or _outruns_edits(run, history))) or _has_a_trend(run[-_TREND_TRIES:])
    return gets_on and 2 * len(_edits_during(run, history)) > len(run)


def _outruns_edits(run: list[Step], history: History) -> bool:
    """The error only moves down its file, and mostly further than the edits can have pushed it."""
    lines = [step.result.get("line", 0) for step in run]
    if lines != sorted(lines):
        return False
    tries, line, added, moves = set(run), lines[0], 0.0, 0
    for step in history.since(run[0]):
        if step in tries:
            moves += step.result.get("line", 0) > line + max(0, added)
            line, added = step.result.get("line", 0), 0
        elif step.may_change:
            added += step.keys.get("adds", math.inf)
    return 2 * moves > len(run)


def _has_a_trend(run: list[Step]) -> bool:
    """On the whole fewer tests fail, more pass, or the number in the complaint falls, though not at every try.

    That number may also rise, as the row or the test that fails first does. A counter or a clock rises too, but at
    every try. What edits move stays put whenever one of them has not helped.
    """
    has_stayed = any(earlier.outcome == later.outcome for earlier, later in pairwise(run))
    marks = (
        (one.get("faults", 0), -one.get("score", 0), one.get("measure", 0), -one.get("measure", 0) * has_stayed)
        for one in (step.result for step in run)
    )
    return any(map(_falls, zip(*marks, strict=True)))


def _falls(marks: tuple[float, ...]) -> bool:
    if len(set(marks)) <= FEW_STATES:
        return False
    return fmean(later < earlier for earlier, later in combinations(marks, 2)) > _MOST_LAPS


def _edits_during(run: list[Step], history: History) -> list[Step]:
    """A command may both edit and check, as `sed -i … && make` does. Its failure is then the check's."""
    changes = (step for step in history.since(run[0]) if step.progress and step.may_change)
    return [step for step in changes if not step.failed or "writes" in step.keys]


def _files_of(edits: list[Step]) -> set[str]:
    return {file for step in edits for file in step.keys.get("files", ())}


def grows(run: list[Step]) -> bool:
    """A log or a terminal gains a few lines of new words at each look, which similarity cannot tell from noise."""
    results = [step.result for step in run if step.action == run[-1].action and step.kind != EDIT]
    has_new_words = len({one["like"] for one in results}) > max(2, len(run) / 8)  # a long text is only sampled
    return has_new_words and improves((-one["size"],) for one in results)


def improves(marks: Iterable[tuple[float, ...]]) -> bool:
    """In one of the columns, most marks are lower than all before them."""
    return any(len(set(accumulate(row, min))) > max(2, (len(row) + 1) / 2) for row in zip(*marks, strict=True))


def moves(run: list[Step], history: History) -> bool:
    """A step between the tries sees one state after another. Its own run tells whether those go round.

    A read's second state is enough where the tries may be moving it, as in a debugger.
    """
    others = [other for other in history.since(run[0]) if other.action != run[-1].action and not other.proven]
    if _most_states(run) <= FEW_STATES and is_varied(_most_states(others), len(run)):
        return True
    return run[-1].kind == RUN and _most_states([other for other in others if other.kind == READ and other.recurs]) > 1


def _most_states(steps: list[Step]) -> int:
    """How many outcomes the most varied action has had."""
    states = {(step.action, step.result["like"]) for step in steps if step.kind not in (EDIT, TALK)}
    return _highest_count(action for action, _ in states)


def _highest_count(names: Iterable[str]) -> int:
    """How often the commonest name comes."""
    return max(Counter(names).values(), default=0)


def works_beside(run: list[Step], history: History) -> bool:
    """Honest work may meet one harmless failure at each lap."""
    between = history.since(run[0])
    laps = _MOST_LAPS * _laps(run, between)
    # Work before each run of one failing test is aimed at that test, as when package after package is installed.
    is_the_aim = "verdict" in run[-1].result and len({step.action for step in run}) == 1
    items = 0 if is_the_aim else _batch_items(between)
    return max(items, _features(between), _folders(run, between), _commits(between)) >= laps


def _laps(run: list[Step], between: list[Step]) -> int:
    """The tries after the first. Where the usual checks follow each piece of work, and all meet the failure, once."""
    tries, usual = set(run), {action for action, count in Counter(step.action for step in run).items() if count > 2}
    rows = groupby((step for step in between if step.progress or step in tries), tries.__contains__)
    checks = [[step.action for step in row] for are_tries, row in rows if are_tries]
    return sum(1 if len(usual.intersection(row)) == len(row) else len(row) for row in checks)


def _folders(run: list[Step], between: list[Step]) -> int:
    """A survey tries one thing in folder after folder. An agent that edits may be making a new folder for each try."""
    return len({step.keys.get("place") for step in run}) - sum(step.kind == EDIT and step.progress for step in between)


def _commits(steps: list[Step]) -> int:
    """How many commits or branches the agent has gone to, or merged.

    A number in a result is no noise if the command is another one too. A conflict does not name the other side.
    """
    visits = [step for step in steps if "checks_out" in step.keys]
    outcomes = {step.keys["action"] if step.cause == "conflict" else step.outcome for step in visits}
    actions = {step.keys["action"] for step in visits}
    return max(len({step.result["like"] for step in visits}), min(len(actions), len(outcomes)))


def _batch_items(steps: list[Step]) -> int:
    """In a batch nothing is edited, and one tool keeps doing new work."""
    new = [step for step in steps if step.progress and not step.failed]
    edits = sum(step.kind == EDIT or "writes" in step.keys for step in new)
    edits += sum(step.doubted for step in steps if step.is_command)
    work = {
        (step.family, step.keys.get("unnumbered", step.action) if step.is_command else step.result["like"])
        for step in new
        if step.kind == RUN and step.keys["size"] < LONG_ANSWER  # given more, an unknown tool may be editing
    }
    return _highest_count(family for family, _ in work) - edits


def _features(steps: list[Step]) -> int:
    """Work on features moves from file to file, and a check or a commit succeeds each time. Debugging stays put."""
    edits = [step for step in steps if step.kind == EDIT and step.progress and not step.failed]
    files = _files_of(edits) | {step.edited for step in steps if step.edited}
    ended = [step for step in steps if step.kind in (RUN, PROBE) and "unfinished" not in step.result]
    return min(len(files), _highest_count(step.family for step in ended if not step.failed))
