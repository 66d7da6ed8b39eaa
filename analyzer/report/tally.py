"""Gathers a report from events, and from what the analyzer makes of them."""

from collections.abc import Container
from dataclasses import asdict, replace
from typing import Protocol

from analyzer.config import DetectionConfig
from analyzer.events import Event
from analyzer.report.model import ActionRow, AgentRow, AlertRow, Gap, IncidentRow, Report, SpendGroup, cost_rank
from analyzer.report.selection import Selection
from analyzer.report.totals import UNKNOWN, AgentTotals, Spend, UserName, spend_groups
from analyzer.report.waste import Ratios, waste_rows
from analyzer.report.words import plural
from analyzer.usage import CallUsage, PriceRatios

_MOST_REASONS = 10
_MOST_GAPS = 1000
_NAMES_OFFERED = 8
_SUCCESSES_TO_RECOVER = 2
_FORGOTTEN = "(earlier agents)"

AgentKey = tuple[str | None, str]  # host and name


class Replayed(Protocol):
    """What an observer may ask of the replay that has just judged some events."""

    host: str | None
    config: DetectionConfig

    def agent(self, name: str) -> AgentTotals: ...

    def ongoing(self, agent: str) -> set[str] | None:
        """The agent's open critical incidents; None if that cannot be known."""


class Observer(Protocol):
    """Follows a replay in more detail than the report's sums. It gets only the selected events."""

    def call(self, agent: AgentTotals, now: int, usage: CallUsage) -> None: ...

    def command(self, agent: AgentTotals, now: int, text: str) -> None: ...

    def incident(self, agent: AgentTotals, alert: AlertRow, is_replayed: bool) -> None: ...

    def saw(self, events: list[Event], replay: Replayed) -> None: ...


def usual_ratios(model: str, provider: str) -> PriceRatios:
    return PriceRatios()


def _as_number(uid: int, host: str | None) -> str:
    return str(uid)


class Tally:
    def __init__(
        self,
        selection: Selection,
        observer: Observer | None = None,
        price_ratios: Ratios = usual_ratios,
        user_name: UserName = _as_number,
    ) -> None:
        self.selection, self.observer, self.price_ratios = selection, observer, price_ratios
        self.report = Report()
        self.losses = 0
        self.agents: dict[AgentKey, AgentTotals] = {}
        self.overrides: dict[str, bool] = {}  # each override in words, and whether it has matched
        self._user_name = user_name
        self._incidents: dict[tuple[object, ...], tuple[AlertRow, int | None]] = {}  # with the successes until then
        self._blind: dict[str, None] = {}

    def agent(self, host: str | None, name: str) -> AgentTotals:
        return self.agents.get((host, name)) or self.agents.setdefault((host, name), AgentTotals(name, host))

    def selects(self, timestamp: int | None, name: str, host: str | None) -> bool:
        selection = self.selection
        if timestamp is not None and not selection.since <= timestamp <= selection.until:
            return False
        if not selection.agents:
            return True
        known = self.agents.get((host, name))
        return selection.has_agent(name, host, known.aliases + known.started_by if known else ())

    def incident(self, alert: AlertRow, is_replayed: bool) -> None:
        """Keeps a loop's latest state. If its alert was recorded and not replayed, the loop's outcome stays unknown."""
        # An incident outlasts a restart, so it may have had other agents.
        key = alert.host, alert.incident or (alert.agent, alert.loop_type, alert.first_timestamp)
        agent = self.agent(alert.host, alert.agent)
        agent.successes = agent.successes or 0
        self._incidents[key] = alert, agent.successes if is_replayed or not alert.is_loop() else None

    def action(self, event: Event, host: str | None) -> None:
        if self.selects(event["timestamp"], event["agent"], host):
            self.report.actions.append(ActionRow.of(event, host))

    def blind(self, event: Event, host: str | None) -> None:
        who = event["agent"] or f"{event['comm']}-{event['pid']}"
        if len(self._blind) < _MOST_REASONS and self.selects(event["timestamp"], who, host):
            self._blind[f"{who} could not be read in full: {event['data'].get('reason', 'no reason was given')}"] = None

    def gap(self, host: str | None, start: int, end: int) -> None:
        if max(start, self.selection.since) < min(end, self.selection.until):
            self.report.gaps = [*self.report.gaps[1 - _MOST_GAPS :], Gap(host, start, end)]

    def note(self, text: str) -> None:
        if text not in self.report.notes:
            self.report.notes.append(text)

    def forget(self, but: Container[AgentKey]) -> None:
        """For a replay that never ends: drops the lists, and keeps the other agents only in the sums."""
        self.report.alerts, self.report.actions, self._incidents = [], [], {}
        for key in [key for key in self.agents if key not in but and key[1] != _FORGOTTEN]:
            agent = self.agents.pop(key)
            agent.about, agent.aliases = {}, ()
            self.agent(agent.host, _FORGOTTEN).merge(agent)

    def finish(self) -> Report:
        """The report so far."""
        agents = [agent for key, agent in self.agents.items() if agent.is_shown and self.selects(None, key[1], key[0])]
        totals = SpendGroup("total", **Spend.sum(one for agent in agents for one in agent.spend.values()).figures())
        spend = spend_groups(agents, self._user_name)
        stopped = {(one.host, one.agent, one.incident) for one in self.report.actions if one.has_stopped()}
        notes = [*self.report.notes, *self._blind]
        if self.losses:
            notes.append(f"The trace lost records {plural(self.losses, 'time')}, so totals may fall short.")
        if totals.unpriced_calls:
            unpriced = plural(totals.unpriced_calls, "call")
            models = [group.key for group in spend["model"] if group.cost_usd is None and group.key != UNKNOWN]
            named = f" Without a cost: {', '.join(models[:_NAMES_OFFERED])}." if models else ""
            notes.append(f"Costs leave out {unpriced} with no known price or usage: see `prices` in the config.{named}")
        if estimated := sum(agent.estimated_calls for agent in agents):
            notes.append(f"The tokens or the price of {plural(estimated, 'call')} are estimated.")
        unmatched = self._unmatched()
        return replace(
            self.report,
            totals=totals,
            looped=SpendGroup("loops", **Spend.sum(agent.looped for agent in agents).figures()),
            spend=spend,
            waste=waste_rows(agents),
            alerts=sorted(self.report.alerts, key=lambda alert: (alert.timestamp, alert.agent)),
            incidents=sorted((self._row(*one, stopped) for one in self._incidents.values()), key=_by_waste),
            actions=sorted(self.report.actions, key=lambda action: action.timestamp),
            agents=sorted((agent.row() for agent in agents), key=_by_cost),
            gaps=sorted(self.report.gaps, key=lambda gap: gap.start),
            unmatched=unmatched,
            notes=notes + unmatched,
        )

    def _row(self, alert: AlertRow, successes: int | None, stopped: Container[object]) -> IncidentRow:
        agent = self.agents[alert.host, alert.agent]
        if (alert.host, alert.agent, alert.incident) in stopped:
            outcome = "stopped"
        elif successes is None:
            outcome = "unknown"
        elif (agent.successes or 0) - successes >= _SUCCESSES_TO_RECOVER:
            outcome = "recovered" if alert.is_loop() else "continued"
        else:
            outcome = "ended" if agent.has_ended else "unresolved"
        spent = Spend.sum(agent.spend.values()).figures()["cost_usd"]
        return IncidentRow(**asdict(alert), outcome=outcome, agent_cost_usd=spent)

    def _unmatched(self) -> list[str]:
        found = [f"The override for {name} matches nothing." for name, has in self.overrides.items() if not has]
        agents = self.agents.values()
        offered = list(dict.fromkeys(agent.label or agent.name for agent in agents))
        for pattern in self.selection.agents:
            if not any(Selection(agents=(pattern,)).has_agent(one.name, one.host, one.aliases) for one in agents):
                more = ", …" if len(offered) > _NAMES_OFFERED else "."
                known = f" There are: {', '.join(offered[:_NAMES_OFFERED])}{more}" if offered else ""
                found.append(f"No agent matches {pattern}.{known}")
        has_range = (self.selection.since, self.selection.until) != (Selection().since, Selection().until)
        if has_range and agents and not any(agent.is_shown for agent in agents):
            found.append("No agent did anything in the time that was asked for.")
        return found


def _by_waste(loop: AlertRow) -> tuple[object, ...]:
    return *(-figure for figure in loop.gravity()), loop.first_timestamp, loop.agent


def _by_cost(agent: AgentRow) -> tuple[float, int, int, int, str]:
    usd, tokens = cost_rank(agent.cost_usd, agent.input_tokens + agent.output_tokens)
    return -usd, -tokens, -agent.calls, -agent.commands, agent.agent
