"""The dashboard's incidents, each as it last stood. One that the log records and the replay also raises is one."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from analyzer.fingerprints.text import digest
from analyzer.report.differences import marked
from analyzer.report.model import AlertRow
from analyzer.report.story import Step
from collector.dashboard.agent_history import AgentHistory

_MOST = 1000
_LONGEST_PERIOD = 8
_MOST_LAPS = 5
_KNOWN_OUTCOME = re.compile(r" -> (?=exit \d|signal \d|no output$)")


@dataclass(slots=True, eq=False)
class TrackedIncident:
    id: str
    agent: AgentHistory
    alert: AlertRow
    is_replayed: bool
    raised: dict[str, int]  # when it first reached each severity
    is_open: bool = True  # no progress is known to have ended it

    @property
    def is_current(self) -> bool:
        """The analyzer says when a critical loop is over. A warning lapses when the agent does other things."""
        if self.agent.has_ended:
            return False
        return self.is_open if self.alert.severity == "critical" else not self.agent.has_moved_on(self.alert.timestamp)


class IncidentList:
    """When there are too many, those that are neither recent nor costly live on only in the totals."""

    def __init__(self) -> None:
        self.by_agent: dict[AgentHistory, list[TrackedIncident]] = {}
        self.ids: set[str] = set()
        self._by_incident: dict[tuple[str | None, str | None], TrackedIncident] = {}  # by host, and the alerts' own id
        self._forgotten: Counter[str] = Counter()

    def update(self, agent: AgentHistory, alert: AlertRow, *, is_replayed: bool) -> tuple[TrackedIncident, bool]:
        """The tracked incident that this alert is about, and whether it is new or graver than before."""
        alike = (loop for loop in reversed(self.by_agent.get(agent, [])) if _is_renamed(alert, is_replayed, loop))
        loop = self._by_incident.get((alert.host, alert.incident)) or next(alike, None)
        if loop is None:
            name = digest(alert.agent, alert.host or "", alert.incident or alert.loop_type, str(alert.timestamp))
            self.by_agent.setdefault(agent, []).append(loop := TrackedIncident(name, agent, alert, is_replayed, {}))
            self.ids.add(name)
        elif _standing(alert) >= _standing(loop.alert):
            if loop.agent is not agent:  # it was restarted into the loop
                self._unlist(loop)
                self.by_agent.setdefault(agent, []).append(loop)
            loop.agent, loop.alert, loop.is_open = agent, alert, True
            loop.is_replayed = is_replayed or (loop.is_replayed and alert.severity in loop.raised)
        if alert.incident:
            self._by_incident[alert.host, alert.incident] = loop
        is_news = alert.severity not in loop.raised
        loop.raised.setdefault(alert.severity, alert.timestamp)
        if len(self.ids) > _MOST:
            older = sorted(self.all(), key=lambda loop: loop.alert.timestamp)[: -_MOST // 4]
            self._forget(sorted(older, key=lambda loop: loop.alert.gravity())[: _MOST // 4])
        return loop, is_news

    def all(self) -> list[TrackedIncident]:
        return [loop for loops in self.by_agent.values() for loop in loops]

    def counts(self, agent: AgentHistory | None) -> dict[str, int]:
        if agent:
            return _counts(self.by_agent.get(agent, []))
        return {name: value + self._forgotten[name] for name, value in _counts(self.all()).items()}

    def _forget(self, loops: list[TrackedIncident]) -> None:
        self._forgotten.update(_counts(loops))
        for loop in loops:
            self.ids.discard(loop.id)
            self._unlist(loop)
        self._by_incident = {key: loop for key, loop in self._by_incident.items() if loop.id in self.ids}

    def _unlist(self, loop: TrackedIncident) -> None:
        self.by_agent[loop.agent].remove(loop)
        if not self.by_agent[loop.agent]:
            del self.by_agent[loop.agent]


def laps(steps: list[Step], evidence: list[str]) -> list[list[dict[str, Any]]]:
    """A loop's last steps, grouped by iteration, with what differs marked. Without steps, the evidence is used."""
    steps = steps or [_step(line) for line in evidence]
    latest = [action for action, _ in steps[-2 * _LONGEST_PERIOD :]]
    periods = range(1, min(_LONGEST_PERIOD, len(latest) - 1) + 1)
    period = next((size for size in periods if latest[size:] == latest[:-size]), 1)
    rounds = [steps[start : start + period] for start in range(0, len(steps), period)][-_MOST_LAPS:]

    def shown(step: Step, place: int) -> dict[str, Any]:
        actions, outcomes = zip(*(lap[place] for lap in rounds if place < len(lap)), strict=True)
        return {"action": marked(step[0], actions), "outcome": marked(step[1], outcomes)}

    return [[shown(step, place) for place, step in enumerate(lap)] for lap in rounds]


def _step(line: str) -> Step:
    action, *rest = _KNOWN_OUTCOME.split(line, 1) if _KNOWN_OUTCOME.search(line) else line.split(" -> ", 1)
    return action, "".join(rest)


def _is_renamed(alert: AlertRow, is_replayed: bool, loop: TrackedIncident) -> bool:
    """A replay that lacks the log's beginning, or another release, names the same loop otherwise."""
    known = loop.alert
    may_differ = is_replayed != loop.is_replayed or not alert.incident
    overlaps = alert.first_timestamp <= known.timestamp and known.first_timestamp <= alert.timestamp
    return may_differ and overlaps and alert.loop_type == known.loop_type


def _standing(alert: AlertRow) -> tuple[bool, int]:
    return alert.severity == "critical", alert.timestamp


def _counts(loops: list[TrackedIncident]) -> dict[str, int]:
    return {"loops": len(loops), "critical": sum(loop.alert.severity == "critical" for loop in loops)}
