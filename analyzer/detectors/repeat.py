"""The same action keeps bringing the same result, and the agent is not waiting for anything."""

from analyzer.detectors.base import about_steps
from analyzer.incidents import Finding
from analyzer.keys import IDLE, TALK
from analyzer.limits import Limits
from analyzer.steps import History, Step

_ALIKE = 0.5
_ADVICE = "The agent does not act on the result: check that it reaches the model, and that the task says when to stop."


class Repeat:
    def observe(self, step: Step, history: History, limits: Limits) -> Finding | None:
        if step.failed or step.fresh or step.kind == TALK:
            return None
        if step.kind == IDLE:  # between other steps it is a habit, not the loop
            run = history.run_of(step.repeats, lambda other: True)
        else:
            run = history.run_of(step.repeats, lambda other: other.fresh)
            # Rewordings count once the agent has begun to repeat itself. Without that they may be honest variations.
            if len(run) > 2 and not step.is_command:
                run = history.run_of(lambda other: _rewords(other, step), lambda other: other.fresh)
        summary = "`{action}` has run {count} times with the same result ({outcome})"
        return about_steps("repeat", limits.severity(len(run)), len(run), run, summary, _ADVICE)


def _rewords(other: Step, step: Step) -> bool:
    return other.outcome == step.outcome and not other.failed and other.resembles(step, _ALIKE)
