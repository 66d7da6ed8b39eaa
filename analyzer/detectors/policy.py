"""A command on the deny list, or off the allow list."""

from analyzer.detectors.base import Watcher
from analyzer.incidents import Finding
from analyzer.limits import CRITICAL, WARNING
from analyzer.steps import Step
from analyzer.wording import action_of

_VERDICTS = {
    "denied": ("is on the deny list", "If the agent may run this, take it off policy.deny."),
    "unlisted": ("is not on the allow list", "If the agent may run this, add it to policy.allow."),
    "destructive": ("is destructive", "Check what it has done. policy.deny_destructive makes such commands critical."),
}


class AgainstPolicy(Watcher):
    def breached(self, step: Step, asked_for: bool) -> Finding | None:
        verdict, limits = step.keys["policy"], self.agent.limits_of(step.keys)
        # What an allowed command starts in turn is allowed with it.
        if verdict == "unlisted" and not asked_for:
            verdict = step.keys.get("also")
        if verdict is None or limits.ignores("policy"):
            return None
        enforced = verdict != "destructive" or limits.config.policy.deny_destructive
        severity = CRITICAL if enforced and not limits.warn_only else WARNING
        (what, advice), now, action = _VERDICTS[verdict], self.agent.moment(), action_of(step)
        topic = step.keys["breach"]
        return Finding("policy", severity, 1, f"`{action}` {what}", advice, now, now, evidence=[action], topic=topic)
