"""One tool, ever new arguments, the same error."""

from analyzer.detectors.base import about_steps
from analyzer.detectors.pacing import is_backing_off
from analyzer.incidents import Finding
from analyzer.keys import IDLE, PROBE, READ, TALK
from analyzer.limits import WARNING, Limits
from analyzer.steps import History, Step

_ADVICE = "The arguments are not the problem, or the error does not say which is. Look at the tool and at its message."


class ArgumentChurn:
    def observe(self, step: Step, history: History, limits: Limits) -> Finding | None:
        if not step.failed or step.kind == TALK or ("empty" in step.result and step.kind in (READ, PROBE, IDLE)):
            return None
        tool, error = step.keys["tool"], step.error
        attempts = history.run_of(
            lambda other: other.failed and other.keys["tool"] == tool and other.error == error and not other.changes,
            lambda other: other.fresh,
        )
        count = len({id(attempt.turn) for attempt in attempts})  # calls made at once could not learn from each other
        severity = limits.severity(count)
        if severity is None or all(map(step.repeats, attempts)):
            return None
        if _may_be_honest(attempts):
            severity = WARNING
        summary = "`{action}` is try {count} with other arguments and the same error ({outcome})"
        return about_steps("argument_churn", severity, count, attempts, summary, _ADVICE)


def _may_be_honest(attempts: list[Step]) -> bool:
    step = attempts[-1]
    if len({attempt.identity for attempt in attempts}) < len(attempts):
        return is_backing_off(attempts)
    # An exit status alone does not show that the error is the same.
    if "empty" in step.result:
        return True
    # One job over numbered items, each with its own answer.
    return all(attempt.fresh and attempt.keys["shape"] == step.keys["shape"] for attempt in attempts)
