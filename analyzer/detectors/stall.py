"""Over a long stretch almost no step brings anything new, though no short pattern shows."""

from analyzer.incidents import Finding
from analyzer.limits import Limits
from analyzer.steps import History, Step

_ADVICE = "The agent forgets what it has read. Narrow the task, or have it keep notes that survive compaction."


class Stall:
    def observe(self, step: Step, history: History, limits: Limits) -> Finding | None:
        severity = limits.severity(history.staleness // limits.config.stall_steps)
        if severity is None or step.fresh or history.stale_since is None:
            return None
        steps = [other for other in history.steps if not other.fresh][-history.staleness :]
        summary = "{count} steps have brought nothing new and changed nothing, most lately `{action}`"
        return Finding("stall", severity, history.staleness, summary, _ADVICE, history.stale_since, step.turn, steps)
