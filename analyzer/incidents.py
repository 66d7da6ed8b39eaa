"""From findings to alerts. One loop is one incident: it alerts when it starts and when it turns critical."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from analyzer.diagnosis import ADVICE, HOW_TO_ALLOW, Diagnoses
from analyzer.events import Event, new_event
from analyzer.fingerprints.text import digest
from analyzer.limits import CRITICAL, WARNING, Limits
from analyzer.steps import Step, Turn
from analyzer.wording import action_of, evidence_of, outcome_of

_MOST_EVIDENCE = 10
_MOST_INCIDENTS = 4096
_COUNT = "\0"  # no printable text holds it
_HOUR_MS = 3_600_000


@dataclass(slots=True)
class Finding:
    """What was seen. With steps, `summary` may hold {action}, {outcome} and {count}, and the evidence is theirs."""

    loop_type: str
    severity: str
    iterations: int
    summary: str
    first: Turn  # what was spent after it is waste
    last: Turn
    steps: Sequence[Step] = ()
    evidence: Sequence[str] = ()
    cycle: Sequence[Step] = ()  # all the steps that go round, as evidence in place of `steps`
    failure: Step | None = None  # the one of them to tell of, in place of the last
    cause: str | None = None  # a diagnosis
    situation: str = ""  # with no diagnosis: the entry of ADVICE that fits better than the loop type's
    advice: str = ""  # in place of ADVICE
    topic: str = ""  # without steps: findings of one type and topic are one incident
    likely: bool = False
    repetition: str = ""  # what a person may allow. Limits and policy have none
    patience: int = 0  # how many steps of other work the loop outlasts
    limit: str = ""  # the name of the setting that was passed
    scope: str = ""


@dataclass(frozen=True)
class Ongoing:
    """A critical incident with no progress since its latest iteration."""

    alert: Event
    pid: int  # the process that runs the loop now; a supervisor may have replaced the alert's
    iterations: int
    last_timestamp: int
    conversation: str = ""  # the one that runs it now; a loop may open one after another


class Incident:
    def __init__(self, name: str, first: Turn) -> None:
        self.name, self.first = name, first
        self.alert: Event | None = None  # the latest
        self.summary = ""  # of that alert, with a mark for the count
        self.repetitions: set[str] = set()  # one for each step of the loop
        self.critical = False
        self.open = True
        self.restarted_by: str | None = None  # until the new process has an alert of its own
        self.conversation = ""
        self.granted = 0  # a person has let it run up to this iteration
        self.pid = self.iterations = self.last_timestamp = self.patience = 0

    def outlasts_progress(self, is_other_work: bool = True) -> bool:
        self.open = self.open and self.patience > 0
        self.patience -= is_other_work
        return self.open


class Incidents:
    """The incidents of one agent."""

    def __init__(self, agent: str, diagnoses: Diagnoses, on_update: Callable[[Event], None] | None) -> None:
        self._agent, self._diagnoses, self._on_update = agent, diagnoses, on_update
        self._known: dict[str, Incident] = {}
        self._critical: dict[str, Incident] = {}
        self.allowed: set[str] = set()
        self._count = 0

    def report(
        self, finding: Finding, limits: Limits, now: int, pid: int, comm: str, conversation: str
    ) -> Event | None:
        incident = self._incident_of(finding)
        was_of_actions = incident.alert and incident.alert["data"]["type"] != "reasoning"
        if incident.restarted_by and was_of_actions and finding.loop_type == "reasoning":
            return None  # the last run's closing words do not show that this run loops too
        if finding.repetition:
            if len(incident.repetitions) < _MOST_EVIDENCE * _MOST_EVIDENCE:
                incident.repetitions.add(finding.repetition)
            if not self.allowed.isdisjoint(incident.repetitions):
                incident.open = False
                return None
        incident.conversation = conversation or incident.conversation
        is_further = finding.iterations > incident.iterations
        incident.iterations = max(incident.iterations, finding.iterations)
        if finding.first.time < incident.first.time or not finding.steps:
            incident.first = finding.first
        goes_on = finding.severity == CRITICAL or bool(incident.critical and incident.restarted_by and is_further)
        severity = CRITICAL if goes_on and not limits.warn_only and incident.iterations >= incident.granted else WARNING
        # After an edit, a loop that was certain has to earn its verdict again.
        if severity == CRITICAL or not incident.critical:
            incident.open, incident.last_timestamp, incident.pid, incident.patience = True, now, pid, finding.patience
        if incident.alert and (severity == WARNING or (incident.critical and not incident.restarted_by)):
            if not finding.steps and finding.severity == incident.alert["data"]["severity"]:
                incident.summary = self._sentence(finding.summary, finding.cause)  # its figures have moved on
            self._update(incident, incident.alert, finding.last, now, pid)
            return None
        data = self._describe(finding, incident, severity) | ({"conversation": conversation} if conversation else {})
        incident.alert = new_event("alert", now, data, pid=pid, comm=comm, agent=self._agent)
        if severity == CRITICAL:
            incident.critical, self._critical[incident.name] = True, incident
        return incident.alert

    def close(self, loop_type: str, topic: str = "") -> None:
        if incident := self._known.pop(f"{loop_type} {topic}", None):
            self._critical.pop(incident.name, None)

    def allow(self, repetition: str, forget: bool) -> None:
        (self.allowed.discard if forget else self.allowed.add)(repetition)
        for incident in self._critical.values():
            incident.open &= self.allowed.isdisjoint(incident.repetitions)

    def grant(self, iterations: int) -> None:
        """A person has resumed the agent. Its loops run on for a while, and then alert anew."""
        for incident in [incident for incident in self._critical.values() if incident.repetitions]:
            incident.critical, incident.granted = False, incident.iterations + iterations
            del self._critical[incident.name]

    def take_over(self, earlier: "Incidents", supervisor: str) -> None:
        """Loops go on in a restarted agent. Its limits start anew."""
        self.allowed = earlier.allowed
        self._known = {key: known for key, known in earlier._known.items() if key in (known.name, "spawn restart")}
        self._critical = {known.name: known for known in self._known.values() if known.critical}
        for key, incident in self._known.items():
            if key == incident.name:
                incident.restarted_by, incident.open = supervisor, False

    def ongoing(self) -> list[Ongoing]:
        return [
            Ongoing(incident.alert, incident.pid, incident.iterations, incident.last_timestamp, incident.conversation)
            for incident in self._critical.values()
            if incident.alert and incident.open
        ]

    def _incident_of(self, finding: Finding) -> Incident:
        """Findings that share a step are about one loop. Of several, it is the latest, or the one that is critical."""
        key = f"{finding.loop_type} {finding.topic}"
        if finding.steps:
            shared = [step.incident for step in reversed(finding.steps) if step.incident]
            incident = max(shared, key=lambda one: one.critical, default=None)
        else:
            incident = self._known.get(key)
        if incident is None:
            self._count += 1
            incident = Incident(digest(self._agent, str(finding.first.time), str(self._count)), finding.first)
        for step in finding.steps[-_MOST_EVIDENCE:]:
            step.incident = incident
        self._known[incident.name if finding.steps else key] = incident
        if len(self._known) > _MOST_INCIDENTS:
            self._critical.pop(self._known.pop(next(iter(self._known))).name, None)
        return incident

    def _update(self, incident: Incident, alert: Event, last: Turn, now: int, pid: int) -> None:
        if self._on_update:
            count, update = incident.iterations, alert.copy()
            latest = {"iterations": count, "summary": incident.summary.replace(_COUNT, str(count))}
            update["timestamp"], update["data"] = now, alert["data"] | latest | _waste(incident.first, last)
            update["agent"], update["pid"] = self._agent, pid  # the alert may be an earlier run's
            self._on_update(update)

    def _sentence(self, summary: str, cause: str | None) -> str:
        diagnosis = self._diagnoses.table.get(cause or "")
        return f"{summary}, because {diagnosis.reason}." if diagnosis else f"{summary}."

    def _describe(self, finding: Finding, incident: Incident, severity: str) -> dict[str, Any]:
        summary, evidence = finding.summary, list(finding.evidence[-_MOST_EVIDENCE:])
        diagnosis = self._diagnoses.table.get(finding.cause or "")
        advice = finding.advice or ADVICE.get(finding.situation) or ADVICE[finding.loop_type]
        about: dict[str, Any] = {"limit": finding.limit, "scope": finding.scope, "repetition": finding.repetition}
        if steps := list(finding.steps[-_MOST_EVIDENCE:]):
            # The last step's result may be yet to come.
            answered = [step for step in reversed(steps) if step.content] or steps[-1:]
            told = finding.failure or max(answered, key=lambda step: step.action == steps[-1].action)
            action = action_of(finding.failure or steps[-1])
            summary = summary.format(action=action, outcome=outcome_of(told), count=_COUNT)
            evidence = evidence_of(list(finding.cycle[-_MOST_EVIDENCE:]) or steps)
            about["command"] = action_of(steps[-1])
            about["actions"] = sorted({step.keys.get("command", step.keys["action"]) for step in steps})
        incident.summary = self._sentence(summary, finding.cause)
        if incident.restarted_by:
            incident.summary += f" It was restarted into this loop by {incident.restarted_by}."
            incident.restarted_by = None
        if diagnosis:
            about["cause"] = finding.cause
            advice = f"{advice} {diagnosis.advice}" if finding.situation == "compaction" else diagnosis.advice
        return {
            "type": finding.loop_type,
            "severity": severity,
            "confidence": "likely" if finding.likely else "certain",
            "summary": incident.summary.replace(_COUNT, str(finding.iterations)),
            "iterations": finding.iterations,
            "evidence": evidence,
            "first_timestamp": incident.first.time,
            **_waste(incident.first, finding.last),
            "advice": f"{advice} {HOW_TO_ALLOW.format(incident.name)}" if finding.likely else advice,
            "incident": incident.name,
            **{name: value for name, value in about.items() if value},
        }


def _waste(first: Turn, last: Turn) -> dict[str, Any]:
    """The first try was honest. The next hour is priced at the pace since then."""
    usd = None if last.usd is None else max(0.0, last.usd - (first.usd or 0.0))
    elapsed = last.time - first.time
    return {
        "wasted_calls": max(0, last.calls - first.calls),
        "wasted_tokens": max(0, last.tokens - first.tokens),
        "wasted_usd": None if usd is None else round(usd, 6),
        "next_hour_usd": round(usd * _HOUR_MS / elapsed, 4) if usd is not None and elapsed > 0 else None,
    }
