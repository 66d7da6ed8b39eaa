"""One file for each kind of loop. A new detector is one file and one line in a list here."""

from analyzer.detectors.api_errors import ApiErrors
from analyzer.detectors.argument_churn import ArgumentChurn
from analyzer.detectors.base import StepDetector, Watcher
from analyzer.detectors.budget import OverBudget
from analyzer.detectors.cycle import Cycle
from analyzer.detectors.delegation import Delegation
from analyzer.detectors.escalation import Escalation
from analyzer.detectors.hang import Hanging
from analyzer.detectors.policy import AgainstPolicy
from analyzer.detectors.polling import Polling
from analyzer.detectors.rapid_api import RapidApi
from analyzer.detectors.reasoning import Reasoning
from analyzer.detectors.repeat import Repeat
from analyzer.detectors.resource import Resource
from analyzer.detectors.retry import Retry
from analyzer.detectors.spawn import Spawn
from analyzer.detectors.stall import Stall
from analyzer.incidents import Finding
from analyzer.limits import CRITICAL, Limits
from analyzer.steps import History, Step

# The most specific first: it names a loop that several can see.
STEP_DETECTORS: tuple[StepDetector, ...] = (
    Polling(),
    Reasoning(),
    Escalation(),
    Cycle(),
    Retry(),
    Repeat(),
    ArgumentChurn(),
    Stall(),
)
WATCHERS: tuple[type[Watcher], ...] = (
    ApiErrors, RapidApi, Delegation, Spawn, OverBudget, Hanging, Resource, AgainstPolicy,
)  # fmt: skip


def judge(step: Step, history: History, limits: Limits) -> Finding | None:
    """The gravest finding about this step. A step that is waiting, or in a loop to be ignored, is judged no further."""
    first = None
    for detector in STEP_DETECTORS:
        finding = detector.observe(step, history, limits)
        if finding and limits.ignores(finding.loop_type):
            history.excuse(step)
        elif finding and finding.severity == CRITICAL:
            return finding
        else:
            first = first or finding
        if step.excused:
            break
    return first
