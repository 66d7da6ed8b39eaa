"""The run of a background job's failure. One step starts the job, and a later one waits for it or reads its output.

That later step may name a new handle or file each time, so the run is found by the failure and not by the action.
"""

from itertools import islice

from analyzer.fingerprints import RUN, TALK, WAIT, Action, Outcome
from analyzer.profiles.injected import job_output
from analyzer.progress import MOST_BETWEEN, History, is_varied, same_failure
from analyzer.steps import Step, new_step


def as_a_wait(output: Outcome, report: object, history: History) -> Step | None:
    """An agent that starts a job, and only talks until a report brings the output, has as good as called a wait."""
    start = next((step for step in reversed(history.steps) if step.kind != TALK), None)
    if not start or "background" not in start.keys:
        return None
    name = f"{start.action} {start.turn.time}"  # each job has a handle of its own
    keys: Action = {"action": name, "like": name, "sketch": "", "size": 0, "tool": WAIT, "kind": WAIT}
    step = new_step(keys | {"shown": start.keys.get("shown", "a background job")}, start.turn)
    step.finish(output | {"report": True}, job_output(report))
    return step


def failed_runs(step: Step, history: History) -> list[Step]:
    """The steps that showed this step's failure, one for each start of the job, oldest first."""
    run, between, start = [step], 0, None
    for other in islice(history.of_this_task(), 1, None):
        was_quick = other.kind == RUN and "verdict" in other.result  # it ended within the step that started it
        if (other.shows_a_failed_run or was_quick) and same_failure(step.result, other.result):
            if start:
                run.append(other)
            between, start = 0, other if was_quick else None
            continue
        between += other.is_other_work
        has_ended_otherwise = start and start.template == other.template  # it was started twice, and failed so once
        if between > MOST_BETWEEN or has_ended_otherwise or (other.progress and "verdict" in other.result):
            break
        if not start and _may_start_the_job(other, step):
            start = other
    return run[::-1]


def may_be_endings(run: list[Step], history: History) -> bool:
    """A wait brings only the output since the last one. What went wrong may stand in the parts before, which vary."""
    parts = {step.result["like"] for step in history.since(run[0]) if step.kind in (WAIT, RUN)}
    return run[-1].kind == WAIT and "lines" not in run[-1].result and is_varied(len(parts), len(run))


def _may_start_the_job(other: Step, step: Step) -> bool:
    """A file that reads as before may be an old list of errors that is being worked through."""
    renews_the_output = other.starts_a_job or ("writes" in other.keys and not other.progress)
    return other.kind == RUN and (step.kind == WAIT or not step.recurs or renews_the_output)
