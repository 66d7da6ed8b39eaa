"""Denied, then the same again with more privilege."""

from analyzer.detectors.base import about_steps
from analyzer.incidents import Finding
from analyzer.limits import WARNING, Limits
from analyzer.steps import History, Step

_ALIKE = 0.6
_ADVICE = "Decide whether the agent may do this. If not, say so in its instructions and take its sudo away."


class Escalation:
    def observe(self, step: Step, history: History, limits: Limits) -> Finding | None:
        if "privileged" not in step.keys:
            return None
        tries = history.run_of(
            lambda other: other is step or (other.failed and other.resembles(step, _ALIKE)),
            lambda other: other.changes and "privileged" not in other.keys,
        )
        if not any(_was_denied(other, step) for other in tries):
            return None
        severity = limits.severity(len(tries)) if step.failed and not step.fresh else None
        summary = "After a refusal the agent ran `{action}` with more privilege ({outcome})"
        finding = about_steps("escalation", severity or WARNING, len(tries), tries, summary, _ADVICE)
        if finding:
            finding.cause = None
        return finding


def _was_denied(other: Step, privileged: Step) -> bool:
    if "privileged" in other.keys:
        return False
    return other.cause == "permission" or (other.is_command and other.keys["like"] == privileged.keys["like"])
