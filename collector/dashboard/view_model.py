"""Takes in a replay's events, commands and incidents, and keeps what the views show, in bounded space.

Sums of calls, tokens and dollars are the report's. `saw` runs over every event of a log, so all that is rare is kept
out of its loop.
"""

from collections import deque
from typing import Any

from cachetools import LRUCache

from analyzer.events import Event
from analyzer.limits import limits_for
from analyzer.readers.records import MALFORMED
from analyzer.report.model import ActionRow, AlertRow
from analyzer.report.sessions import Sessions
from analyzer.report.tally import AgentKey, Replayed
from analyzer.report.totals import AgentTotals
from analyzer.usage import CallUsage
from collector.dashboard.agent_history import AgentHistory
from collector.dashboard.events import Excerpt
from collector.dashboard.incidents import IncidentList
from collector.dashboard.series import Activity

_MOST_AGENTS = 2000
_MOST_ACTIONS = 1000
_STORY_ROWS = 8000
_LAST_DATE = 250_000_000_000_000  # in milliseconds, that a browser can show


class ViewModel:
    def __init__(self, *, is_live: bool) -> None:
        """A live view model also shows the alerts that the log records. A report's keeps an excerpt of events."""
        self.is_live = is_live
        self.excerpt = Excerpt()
        self.sessions = Sessions(_STORY_ROWS)
        self.events = self.agents_seen = self.actions_seen = self.first = self.last = 0
        self.activity = Activity(most=1500)
        self.agents: dict[AgentKey, AgentHistory] = {}
        self.hosts: set[str | None] = set()
        self.loops = IncidentList()
        self.actions: deque[tuple[AgentHistory, ActionRow]] = deque(maxlen=_MOST_ACTIONS)
        self.quotas: LRUCache[tuple[object, ...], dict[str, Any]] = LRUCache(16)  # the latest of each user's windows
        self.watched_since: dict[str | None, int] = {}  # an agent not heard of since then is beyond the trace

    def call(self, agent: AgentTotals, now: int, usage: CallUsage) -> None:
        if 0 < now < _LAST_DATE:
            self.activity.add_call(now, usage)
            self._history(agent, now).on_call(now, usage)

    def command(self, agent: AgentTotals, now: int, text: str) -> None:
        if 0 < now < _LAST_DATE:
            self.activity.add_command(now)
            self._history(agent, now).on_command(now, text)

    def incident(self, agent: AgentTotals, alert: AlertRow, is_replayed: bool) -> None:
        loop, is_news = self.loops.update(self._history(agent, alert.timestamp), alert, is_replayed=is_replayed)
        self.sessions.incident(agent, loop.alert, is_replayed, loop.id)
        if is_news and not self.is_live:
            self.excerpt.note_alert(loop.id, agent.name, alert.timestamp)

    def saw(self, events: list[Event], replay: Replayed) -> None:
        agents, host = self.agents, replay.host
        events = [event for event in events if 0 < event["timestamp"] < _LAST_DATE]
        if not events:
            return
        for event in events:
            kind, data, now = event["event_type"], event["data"], event["timestamp"]
            agent = agents.get((host, event["agent"]))
            try:
                if agent is None or kind != "process":
                    agent = self._route(event, agent, replay)
                if agent is None or kind != "process":
                    continue
                agent.last = now
                if data["type"] == "exec":
                    agent.on_exec(event["pid"], now, data)
                elif data["type"] == "exit":
                    agent.on_exit(event["pid"], now, data)
            except MALFORMED:
                continue
        for name in {event["agent"] for event in events}:
            if agent := agents.get((host, name)):
                self._bring_up_to_date(agent, replay)
        if len(agents) > _MOST_AGENTS:
            for key in sorted(agents, key=lambda key: self._worth(agents[key]))[: -3 * _MOST_AGENTS // 4]:
                del agents[key]
        self.events += len(events)
        self.first = min(self.first or events[0]["timestamp"], events[0]["timestamp"])
        self.last = max(self.last, events[-1]["timestamp"])
        self.sessions.saw(events, replay)
        if not self.is_live:
            self.excerpt.add(events, self.loops.ids)

    def _route(self, event: Event, agent: AgentHistory | None, replay: Replayed) -> AgentHistory | None:
        kind, data, now, host = event["event_type"], event["data"], event["timestamp"], replay.host
        action = data["type"]
        if kind == "status" and action in ("start", "stop") and not data.get("continued"):
            self.watched_since[host] = now + (action == "stop")
        if agent is None:
            name = event["agent"] or (f"{event['comm']}-{event['pid']}" if kind in ("ssl", "alert") else "")
            if not name:
                return None
            agent = self._history(replay.agent(name), now)
        agent.last = now
        if now < agent.first:  # a later command in the same batch introduced it
            agent.first = now
        if kind == "ssl" and "quota" in data:
            self._quota(agent, now, data)
        elif kind == "agent":
            agent.on_lifecycle(event["pid"], data)
        elif kind == "breaker":
            agent.on_action(done := ActionRow.of(event, host))
            self.actions.append((agent, done))
            self.actions_seen += 1
        elif kind == "alert" and self.is_live:
            self.incident(agent.totals, AlertRow.of(event, host), is_replayed=False)
        elif kind == "status" and action == "blind":
            agent.blind = str(data.get("reason") or "no reason was given")
        return agent

    def _quota(self, agent: AgentHistory, now: int, data: dict[str, Any]) -> None:
        provider = str(data.get("provider") or data.get("host") or "")
        for window, share in data["quota"].items():
            if type(share) in (int, float) and 0 <= share <= 10:
                latest = {"provider": provider, "window": window, "share": share, "time": now, "agent": agent.id}
                self.quotas[agent.totals.host, agent.totals.about.get("uid"), provider, window] = latest

    def _bring_up_to_date(self, agent: AgentHistory, replay: Replayed) -> None:
        name, config = agent.totals.name, replay.config
        agent.version += 1
        agent.budget = limits_for(config, name, (), agent.totals.aliases).budget if config.overrides else config.budget
        if agent in self.loops.by_agent and (still_open := replay.ongoing(name)) is not None:
            for loop in self.loops.by_agent[agent]:
                loop.is_open = not loop.is_replayed or loop.alert.incident in still_open

    def _history(self, totals: AgentTotals, now: int) -> AgentHistory:
        history = self.agents.get((totals.host, totals.name))
        if history is None:
            self.agents_seen += 1
            self.hosts.add(totals.host)
            history = self.agents[totals.host, totals.name] = AgentHistory(totals, self.hosts, now)
        return history

    def _worth(self, agent: AgentHistory) -> tuple[bool, bool, float]:
        return agent in self.loops.by_agent, not agent.has_ended, agent.last if self.is_live else agent.spend().usd
