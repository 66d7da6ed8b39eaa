"""Keeps an agent's budget spent when a program resumes its session in a new process.

Claude Code's background service does that within seconds of a kill, and so does `while true; do claude -c; done`. A
person who resumes the session, or a program that does so later, gives it a new budget.
"""

from typing import Any

from cachetools import LRUCache

from analyzer.budgets import Spending
from collector.host.agent_table import LiveAgent

_RESUMED_WITHIN_MS = 60_000
_MOST_SESSIONS = 4096


class ResumedSessions:
    def __init__(self) -> None:
        self.spending: dict[LiveAgent, Spending] = {}  # of agents that resumed one: since the session's budget began
        self._over_budget: set[LiveAgent] = set()
        self._ended: LRUCache[tuple[int, str], tuple[int, Spending]] = LRUCache(_MOST_SESSIONS)

    def on_alert(self, agent: LiveAgent, alert: dict[str, Any]) -> None:
        is_own = alert["type"] == "budget" and alert.get("scope", "agent") == "agent" and alert.get("limit") != "quota"
        if is_own and alert["severity"] == "critical":
            self._over_budget.add(agent)

    def on_first_request(self, agent: LiveAgent) -> None:
        for session in agent.sessions.values() if agent.supervisor else ():
            ended, spending = self._ended.pop((agent.uid, session), (0, None))
            if spending and agent.born - ended < _RESUMED_WITHIN_MS:
                self.spending[agent] = spending

    def on_end(self, agent: LiveAgent, own: Spending, now: int) -> None:
        spending = self.spending.pop(agent, own if agent in self._over_budget else None)
        self._over_budget.discard(agent)
        if spending:
            self._ended.update({(agent.uid, session): (now, spending) for session in agent.sessions.values()})
