"""Replays one host's events of one trace, or one session, through an analyzer and into a tally.

`feed` runs once for every event of a log, so all that is rare is kept out of its loop.
"""

from analyzer import Analyzer, DetectionConfig
from analyzer.content import without_text
from analyzer.core import cannot_be_judged
from analyzer.events import Event
from analyzer.fingerprints.fingerprinter import fingerprinter_for
from analyzer.readers.records import MALFORMED
from analyzer.report.model import AlertRow
from analyzer.report.overrides import OverrideMatches
from analyzer.report.tally import Tally
from analyzer.report.totals import AgentTotals
from analyzer.report.waste import WasteMeter
from analyzer.report.words import plural
from analyzer.usage import CallUsage


def is_start(event: Event) -> bool:
    return event["event_type"] == "status" and event["data"].get("type") == "start"


class Replay:
    """Judges by `config` if there is one; otherwise by the settings in `start`, the trace's first event, if any."""

    def __init__(self, tally: Tally, host: str | None, config: DetectionConfig | None, start: Event | None) -> None:
        self._tally = tally
        self.host = host
        self.now = start["timestamp"] if start else 0
        self._since, self._until = tally.selection.since, tally.selection.until
        self._recorded = self._raised = 0
        settings = start["data"] if start else {}
        obstacle = _obstacle(settings)
        self._uses_recorded = obstacle is not None
        if obstacle:
            tally.note(obstacle)
        self.config = config or self._recorded_settings(settings.get("detection"))
        self._has_fingerprints = not cannot_be_judged(settings)  # those of mere hashes would mean nothing
        self._fingerprints = fingerprinter_for(self.config).current
        self._overrides = OverrideMatches(self.config, tally.overrides) if self.config.overrides else None
        self._waste = WasteMeter(tally.price_ratios)
        self._analyzer = Analyzer(
            self.config,
            on_incident=None if self._uses_recorded else self._incident,
            on_command=self._command,
            on_notice=lambda notice: tally.note(notice["data"]["reason"]),
        )
        if start:  # without `content`: where the judge would abstain, the report still counts its commands
            self._analyzer.feed({**start, "data": {name: settings[name] for name in settings.keys() - {"content"}}})

    def feed(self, events: list[Event], begin: int = 0) -> int:
        """Feeds `events[begin:]` up to the start of a trace or an event of another host, and says where that is."""
        judge, host, is_plain = self._analyzer.feed, self.host, self._tally.selection.has_text and not self._overrides
        for index, event in enumerate(events[begin:] if begin else events, begin):
            if event.get("host") != host:
                return index
            kind = event["event_type"]
            if kind == "process" and is_plain:
                self.now = event["timestamp"]
            elif kind == "status" and is_start(event):
                return index
            else:
                self.now = event["timestamp"]
                try:
                    if not is_plain:
                        event = events[index] = self._prepared(event)
                    if kind != "ssl":
                        self._observe(event)
                    elif event["data"]["type"] == "api_call":
                        self._call(event)
                except MALFORMED:
                    self._tally.report.skipped_lines += 1
                    events[index] = event if self._tally.selection.has_text else {**event, "data": {}}
                    continue
            if alerts := judge(event):
                self._raised += len(alerts)
                for alert in () if self._uses_recorded else alerts:
                    self._incident(alert, is_raised=True)
        return len(events)

    def agent(self, name: str) -> AgentTotals:
        return self._tally.agent(self.host, name)

    def ongoing(self, agent: str) -> set[str] | None:
        if self._uses_recorded:
            return None
        return {loop.alert["data"]["incident"] for loop in self._analyzer.ongoing(agent)}

    def finish(self) -> None:
        self._tally.report.skipped_lines += self._analyzer.malformed
        if not self._uses_recorded and self._recorded > self._raised:
            self._tally.note(
                f"The log records {plural(self._recorded, 'alert')} and its replay raises {self._raised}: "
                "part of it may be missing, or other settings or another release judged it then."
            )

    def _recorded_settings(self, settings: object) -> DetectionConfig:
        try:
            return DetectionConfig.from_dict(settings) if isinstance(settings, dict) else DetectionConfig()
        except MALFORMED as error:
            self._tally.note(f"The log's own settings cannot be used ({error}), so it is judged by the defaults.")
            return DetectionConfig()

    def _prepared(self, event: Event) -> Event:
        if self._overrides:
            self._overrides.look_at(event)
        return event if self._tally.selection.has_text else without_text(event, self.config)

    def _call(self, event: Event) -> None:
        data, now, tally = event["data"], self.now, self._tally
        usage = CallUsage.of(data)
        name = event["agent"] or f"{event['comm']}-{event['pid']}"
        agent = tally.agents.get((self.host, name)) or self.agent(name)
        if ("uid" in data or "cwd" in data) and "cwd" not in agent.about:  # a transcript has no agent events
            agent.describe(data)
        is_shown = self._since <= now <= self._until
        if usage and is_shown:
            agent.add_call(now, usage, data)
            if tally.observer and tally.selects(None, agent.name, self.host):
                tally.observer.call(agent, now, usage)
        keys = data["keys"] = self._fingerprints(data)  # the analyzer then need not derive them
        if not self._has_fingerprints:
            keys = {}
        if agent.successes is not None and not all(result.get("failed") for result in keys.get("results", ())):
            agent.successes += 1 if keys.get("calls") else 2  # a final answer counts too
        if usage:
            self._waste.call(agent, now, usage, data, keys, is_shown)

    def _observe(self, event: Event) -> None:
        kind, data, tally = event["event_type"], event["data"], self._tally
        action, is_shown = data.get("type"), self._since <= self.now <= self._until
        if kind == "alert":
            is_replayable = data.get("scope") in (None, "conversation")  # others rest on spending from before the log
            self._recorded += is_replayable
            if self._uses_recorded or not is_replayable:
                self._incident(event, is_raised=True, is_replayed=False)
        elif kind == "breaker":
            tally.action(event, self.host)
        elif kind == "agent" and action in ("start", "running") and event["agent"]:
            agent = self.agent(event["agent"])
            agent.begin(data, tally.agents.get((self.host, str(data.get("parent_agent")))))
            agent.is_shown |= is_shown
            agent.has_ended = False
        elif kind == "agent" and action == "end" and event["agent"]:
            self.agent(event["agent"]).end()
            self._waste.forget(event["agent"])
        elif kind == "status" and action == "blind":
            tally.blind(event, self.host)
        elif kind == "status" and action == "lost":
            tally.losses += is_shown
        elif kind == "status" and action in ("overflow", "fault"):
            tally.note(str(data["reason"]))

    def _incident(self, event: Event, is_raised: bool = False, is_replayed: bool = True) -> None:
        """An alert, or a loop's latest state in the shape of one."""
        tally = self._tally
        if tally.selects(event["timestamp"], event["agent"], self.host):
            alert, agent = AlertRow.of(event, self.host), self.agent(event["agent"])
            if is_raised:
                tally.report.alerts.append(alert)
            tally.incident(alert, is_replayed)
            self._waste.incident(agent, alert, event["data"].get("actions") or ())
            if tally.observer:
                tally.observer.incident(agent, alert, is_replayed)

    def _command(self, name: str, text: str) -> None:
        if self._since <= self.now <= self._until:
            tally = self._tally
            agent = tally.agents.get((self.host, name)) or self.agent(name)
            agent.add_command(text)
            if agent.successes is not None and not agent.spend:  # without model calls, any other command is a step on
                agent.successes += 1
            if tally.observer and tally.selects(None, name, self.host):
                tally.observer.command(agent, self.now, text)


def _obstacle(start: dict[str, object]) -> str | None:
    """Why a trace cannot be judged again."""
    if filters := start.get("filters"):
        shown = ", ".join(f"{name}: {text}" for name, text in filters.items()) if isinstance(filters, dict) else filters
        return (
            f"This log was filtered ({shown}), so it cannot be replayed: "
            "the alerts are those recorded in it, and totals count only what it kept."
        )
    if cannot_be_judged(start):
        return (
            f"This log holds no text, and its fingerprints are those of release {start.get('version')}, "
            "so it cannot be judged again: the alerts are those that it recorded."
        )
    return None
