"""Limits on what one agent, or one of its conversations, may spend."""

from typing import TYPE_CHECKING

from analyzer import budgets
from analyzer.budgets import Spending
from analyzer.config import SpendingLimits
from analyzer.incidents import Finding
from analyzer.limits import CRITICAL, WARNING
from analyzer.steps import Turn
from analyzer.watchers.base import Call, Watcher

if TYPE_CHECKING:
    from analyzer.agent import Agent

_ADVICE = "Look at what the agent has done so far. If the work is sound, raise {0}."


class OverBudget(Watcher):
    def __init__(self, agent: "Agent") -> None:
        super().__init__(agent)
        self._budget = agent.limits.budget
        self._spending = Spending()
        if any(vars(self._budget).values()):
            agent.watching.add(self)
        if self._budget.seconds:
            agent.host.timed[agent.name] = None

    def called(self, call: Call) -> Finding | None:
        agent, conversation = self.agent, call.conversation
        if self in agent.watching:
            ahead = budgets.next_call(call.usd or 0.0, call.tokens)
            self._spending.add_call(agent.now, call.usd or 0.0, call.tokens)
            agent.report(self._check(self._budget, self._spending, ahead), conversation)
            if self._budget.conversation:
                if (spending := conversation.spending) is None:
                    spending = conversation.spending = agent.spent_before.pop(conversation.name, Spending())
                    conversation.began -= 1000 * spending.seconds
                spending.add_call(agent.now, call.usd or 0.0, call.tokens)
                spending.seconds = (agent.now - conversation.began) / 1000
                findings = self._check(self._budget.conversation, spending, ahead | {"seconds": 0}, conversation.name)
                agent.report(findings, conversation)
        if "bloated" not in call.keys:
            return None
        summary, now = "The request holds a huge text that is nearly all repetition", agent.moment()
        evidence = [f"{call.tokens:,} tokens in one call"]
        return Finding("budget", WARNING, 1, summary, now, now, evidence=evidence, situation="bloated", topic="prompt")

    def waited(self) -> Finding | None:
        self._spending.seconds = (self.agent.now - self.agent.born) / 1000
        return next(iter(self._check(self._budget, self._spending, {"seconds": 0})), None)

    def _check(
        self,
        budget: SpendingLimits,
        spending: Spending,
        ahead: dict[str, float],
        conversation: str | None = None,
    ) -> list[Finding]:
        agent, findings = self.agent, []
        if conversation is None and agent.breaker_has_budget:
            return []
        who, prefix = ("agent", "budget") if conversation is None else ("conversation", "budget.conversation")
        for name in ahead:
            if (limit := getattr(budget, name)) is None:
                continue
            spent, topic = spending.spent(name, agent.now), f"{name} {conversation}"
            if (severity := budgets.severity(spent, ahead[name], limit)) is None:
                if spent < limit / 2:
                    agent.incidents.close("budget", topic)
                continue
            used, last = budgets.describe(name, spent, limit), agent.moment()
            summary = f"The {who} has used {used}"
            if severity == CRITICAL and spent <= limit:
                summary += ", and its next call would cross the limit"
            first = Turn(agent.born, last.calls, last.tokens, last.usd, {})  # spending is not known to be waste
            findings.append(Finding(
                "budget", severity, spending.iterations, summary, first, last, evidence=[f"{prefix}.{name}: {used}"],
                advice=_ADVICE.format(f"{prefix}.{name}"), topic=topic, limit=name,
                scope="" if conversation is None else who,
            ))  # fmt: skip
        return findings
