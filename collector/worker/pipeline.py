"""The one way that every event goes: masked, fingerprinted and cut, handed to the sinks, judged, then to the breaker.

The analyzer sees exactly what an unfiltered log holds, which is why a log replays to the alerts that it raised.
"""

import socket
from collections import Counter, deque
from typing import Any

from analyzer import Analyzer
from analyzer.content import for_log
from analyzer.events import Event, new_event
from collector.breaker.context import Requested, SocketFound
from collector.config.settings import Settings
from collector.host.agent_table import AgentTable, LiveAgent, WatchedProcess
from collector.masking import Masker
from collector.providers.prices import Prices
from collector.sinks import Sink
from collector.worker.filters import parse_filter


class Pipeline:
    def __init__(self, settings: Settings, table: AgentTable, log: Sink, sinks: list[Sink]) -> None:
        """Filters narrow what `log` gets; the other sinks get everything."""
        self.analyzer = self._new_analyzer(settings)
        self.masker = Masker(settings.config.masking)
        self.prices = Prices(settings.config.prices, assume_unknown=settings.has_dollar_limit)
        self.counts: Counter[str] = Counter()
        self.for_breaker: deque[tuple[LiveAgent, Event | Requested | SocketFound]] = deque()  # the worker empties it
        self.now = 0
        self._table = table
        self._host = socket.gethostname()
        self.settings = settings
        self._log = log
        self._sinks = sinks
        self._filters = {event_type: parse_filter(text) for event_type, text in settings.filters.items()}

    def emit_for(self, process: WatchedProcess, event_type: str, timestamp: int, data: dict[str, Any]) -> None:
        """An event of this process, under its agent."""
        self.emit(event_type, timestamp, data, pid=process.pid, comm=process.program.comm, agent=process.agent)

    def emit(
        self,
        event_type: str,
        timestamp: int,
        data: dict[str, Any],
        *,
        pid: int = 0,
        comm: str = "",
        agent: LiveAgent | None = None,
    ) -> None:
        if event_type in ("process", "file") and not self.settings.process:
            return
        # Records from different CPUs and sources can be a little out of order; the log's time never runs backwards.
        self.now = max(self.now, timestamp)
        name = agent.name if agent else ""
        whole = new_event(event_type, self.now, self.masker.mask(data), pid=pid, comm=comm, agent=name)
        event = for_log(whole, self.settings.content, self.settings.config.detection)
        wanted = self._filters.get(event_type)
        # Logged before it is judged, since a new file puts the judge's state in front of it.
        self._deliver(event, agent, logged=not wanted or wanted(whole))
        # A replay lacks the lines that the log could not take, but this analyzer has seen them.
        is_about_log = event_type == "status" and "log_events" in data.get("counts", ())
        for alert in [] if is_about_log else self.analyzer.feed(event):
            self._deliver(alert, self._table.live.get(alert["agent"]), logged=True)

    def log_shared(self, timestamp: int, agent: LiveAgent, data: dict[str, Any]) -> None:
        """Writes another collector's action to the log alone, since that collector has told its own sinks."""
        self.now = max(self.now, timestamp)
        whole = new_event("breaker", self.now, data, pid=agent.pid, comm=agent.process.program.comm, agent=agent.name)
        self._log.emit(self._placed(whole, agent))
        self.analyzer.feed(whole)

    def reconfigure(self, settings: Settings) -> None:
        """New detection settings judge afresh, as a replay does at the `status start` that must follow."""
        if settings.config.detection != self.settings.config.detection:
            self.analyzer = self._new_analyzer(settings)
        if settings.config.masking != self.settings.config.masking:
            self.masker = Masker(settings.config.masking)
        self.prices.update(settings.config.prices, assume_unknown=settings.has_dollar_limit)
        self.settings = settings

    def introduce(self, running: Event) -> None:
        """Tells a new analyzer, and a replay, of an agent that is running. The other sinks know of it."""
        running["timestamp"] = self.now
        self.analyzer.feed(running)
        self._log.emit(running)

    def _new_analyzer(self, settings: Settings) -> Analyzer:
        return Analyzer(settings.config.detection, on_notice=lambda notice: self._deliver(notice, None, logged=True))

    def close(self) -> None:
        for sink in (self._log, *self._sinks):
            sink.close()

    def _placed(self, event: Event, agent: LiveAgent | None) -> Event:
        event["host"] = self._host
        if agent and agent.process.container:
            event["container"] = agent.process.container
        if agent and agent.process.pod:
            event["pod"] = agent.process.pod
        return event

    def _deliver(self, event: Event, agent: LiveAgent | None, *, logged: bool) -> None:
        self._placed(event, agent)
        if agent and agent.name in self._table.live:
            self.for_breaker.append((agent, event))
        self.counts["events"] += 1
        kind = (event["event_type"], event["data"]["type"])
        if name := _COUNTED.get(kind) or _COUNTED.get((kind[0], "")):
            self.counts[name] += 1
        if logged:
            self._log.emit(event)
        for sink in self._sinks:
            sink.emit(event)


_COUNTED = {
    ("agent", "start"): "agents",
    ("ssl", "api_call"): "calls",
    ("process", "exec"): "execs",
    ("alert", ""): "alerts",
    ("breaker", ""): "breaker_actions",
    ("status", "blind"): "blind",
}
