"""Budgets that are more than one agent's within one trace: that of a whole command, a user's, the host's, a resumed
session's, and that of an agent which an earlier trace knew or whose calls in flight cross it. The analyzer cannot judge
these, so their alerts are raised here, with a `scope`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import product
from typing import Any

from analyzer.budgets import UNITS, Spending, next_call
from analyzer.config import SpendingLimits
from analyzer.events import Event
from analyzer.fingerprints.text import digest
from analyzer.limits import CRITICAL, WARNING, limits_for
from analyzer.printable import printable
from collector.breaker.budget_scope import Scope
from collector.breaker.context import Context, Effects, Emit, Requested
from collector.breaker.forecast import Forecast
from collector.breaker.ladder import Ladder
from collector.breaker.resumed_sessions import ResumedSessions
from collector.host.agent_table import LiveAgent
from collector.host.spending import AGENTS, SHARED, SpendingFile, process_key
from collector.messages import NearLimit, Restored, Save

_SAVE_EVERY_MS = 30_000  # while only time is spent
_NEAR_CALLS = 3
_NO_CALL: dict[str, float] = dict.fromkeys(UNITS, 0)
_CHUNK = 30_000  # characters in one request to root
_PERIODS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}


class SavedBudgets:
    def __init__(self, context: Context, ladder: Ladder) -> None:
        self._context = context
        self._ladder = ladder
        self.resumed = ResumedSessions()
        self._files = {AGENTS: SpendingFile(), SHARED: SpendingFile()}
        self._saved: dict[str, str] = {}
        self._carried: set[str] = set()  # agents that have spent more than the analyzer knows
        self._warned: dict[tuple[str, str], int] = {}  # since when, for each scope and limit
        self._exceeded: dict[LiveAgent, dict[tuple[str, str], dict[str, Any]]] = {}
        self._last_tick = self._next_save = 0
        self._command = Spending()  # of `trace -- CMD`
        self._forecast = Forecast()
        self._near_limit: set[LiveAgent] = set()
        self._command_quota: dict[str, float] = {}

    def spending_of(self, agent: LiveAgent) -> Spending:
        return self._files[AGENTS].accounts.setdefault(_key(agent), Spending())

    def exceeded(self, agent: LiveAgent) -> set[str]:
        """The ids of the agent's critical budget incidents that still go on."""
        return {alert["incident"] for alert in self._exceeded.get(agent, {}).values()}

    def restore(self, message: Restored) -> None:
        if message.name == SHARED:
            self._files[SHARED] = message.spending
        else:
            self._files[AGENTS].accounts |= message.spending.accounts
            self._carried |= set(message.spending.accounts)
        self._saved[message.name] = ""

    def carry_over(self) -> None:
        """After a reload the analyzer forgets each agent's spending, so the spending file's figures take over."""
        self._carried |= set(self._files[AGENTS].accounts)

    def on_call(self, agent: LiveAgent, event: Event) -> Effects[None]:
        data, now = event["data"], event["timestamp"]
        if data.get("recovered") and "input_tokens" not in data:
            return
        usd, tokens = data.get("cost_usd") or 0.0, (data.get("input_tokens") or 0) + (data.get("output_tokens") or 0)
        for spending in (self._command, *self._accounts(agent, now)):
            spending.add_call(now, usd, tokens)
        self._next_save = 0
        if data.get("price_estimated") and (topic := (_key(agent), "price")) not in self._warned:
            self._warned[topic] = now
            model = printable(str(data.get("model")), 100)
            summary = f"The model {model} has no known price, so its calls count at an estimated high one."
            fields = {"summary": summary, "advice": "Give its price under `prices` in the configuration."}
            yield budget_alert(
                agent, now, WARNING, model, self.spending_of(agent).iterations, fields | {"scope": "agent"}
            )
        about = {"conversation": data["conversation"]} if data.get("conversation") else {}
        ahead = next_call(usd, tokens)
        if data.get("quota"):
            agent.quota = self._command_quota = data["quota"]
            ahead["quota"] = 0
        if tokens:  # a refused request says nothing of what the next one costs
            self._forecast.on_reply(data.get("conversation", ""), usd, tokens)
        self._carry_if_crossed_in_flight(agent, now, ahead)
        scopes = [self._with_open_calls(scope, agent) for scope in self._scopes(agent, now)]
        yield from self._check(agent, scopes, now, ahead, about)
        yield from self.check_command(now, caller=agent)

    def on_request(self, agent: LiveAgent, request: Requested) -> Effects[None]:
        """A limit trips at a reply, which is paid for anyway. That is too late for a first request, since the agent may
        exit right after the reply, and for requests that leave side by side.
        """
        self._forecast.on_request(request)
        now, may_halt, is_first = request.time, self._context.settings.may_halt, not self.spending_of(agent).iterations
        if may_halt and is_first:
            self.resumed.on_first_request(agent)
        if is_first or len(agent.calls) > 1:
            self._carry_if_crossed_in_flight(agent, now, _NO_CALL)
            for scope in (self._with_open_calls(it, agent) for it in self._scopes(agent, now)) if may_halt else ():
                yield from self._check(agent, [scope], now, scope.crossed(now, _NO_CALL), {})
            yield from self.check_command(now, caller=agent, ahead=_NO_CALL)
        yield from self._gate_if_near(agent, now)

    def _carry_if_crossed_in_flight(self, agent: LiveAgent, now: int, ahead: dict[str, float]) -> None:
        """The analyzer judges an agent's own budget, but knows nothing of its calls in flight."""
        settings = self._context.settings
        if agent.calls and settings.has_agent_budgets and settings.may_halt and not agent.is_unnamed_gateway:
            own = self._own_scope(agent)
            if self._with_open_calls(own, agent).crossed(now, ahead) and not own.crossed(now, ahead):
                self._carried.add(_key(agent))

    def _gate_if_near(self, agent: LiveAgent, now: int) -> Effects[None]:
        """Near a limit that would halt it, asks root to hold each request until the last reply has been counted."""
        settings = self._context.settings
        if agent in self._near_limit:
            return
        scopes = [self._command_scope()] if settings.stops_command else []
        if settings.may_halt and not agent.is_unnamed_gateway:
            scopes += [self._own_scope(agent), *self._scopes(agent, now)]
        ahead = self._next_call()
        for scope in scopes:
            in_flight = self._with_open_calls(scope, agent).in_flight
            if any(scope.grade(name, now, _NEAR_CALLS * max(call, in_flight[name])) for name, call in ahead.items()):
                self._near_limit.add(agent)
                yield NearLimit(agent.pid)
                return

    def _next_call(self) -> dict[str, float]:
        return self._forecast.next_call | {"seconds": 0, "quota": 0}

    def _with_open_calls(self, scope: Scope, agent: LiveAgent) -> Scope:
        if not any(vars(scope.budget).values()):
            return scope
        everyone = self._context.table.live.values()
        sharers = {"host": everyone, "command": everyone, "user": (it for it in everyone if it.uid == agent.uid)}
        return replace(scope, in_flight=self._forecast.in_flight(sharers.get(scope.kind, [agent])))

    def check_command(
        self, now: int, *, caller: LiveAgent | None = None, ahead: dict[str, float] | None = None
    ) -> Effects[None]:
        """Once the command's budget is spent, each of its agents trips, unless an agent above it already has.

        At a caller's request or reply, the calls in flight count too. `ahead` is the next call unless it is given.
        """
        settings = self._context.settings
        if not settings.command_budget:
            return
        scope, ahead = self._command_scope(), ahead or self._next_call()
        scope = self._with_open_calls(scope, caller) if caller else scope
        if not any(scope.grade(name, now, more) for name, more in ahead.items()):
            return
        for agent in sorted(self._context.table.live.values(), key=lambda agent: agent.process.birth):
            if not (
                agent.outer if settings.only_alerts or settings.dry_run else self._ladder.is_halted_from_above(agent)
            ):
                yield from self._check(agent, [scope], now, ahead, {})

    def on_end(self, agent: LiveAgent) -> None:
        key = _key(agent)
        self.resumed.on_end(agent, self._files[AGENTS].accounts.pop(key, Spending()), self._context.now())
        self._carried.discard(key)
        self._exceeded.pop(agent, None)
        self._near_limit.discard(agent)
        for topic in product((key, f"{key} quota", f"{key} session"), (*UNITS, "quota", "price")):
            self._warned.pop(topic, None)

    def tick(self, now: int) -> Effects[None]:
        passed, self._last_tick = max(0, now - (self._last_tick or now)) / 1000, now
        for agent in self._context.table.live.values():
            for spending in self._accounts(agent, now):
                spending.seconds += passed
            yield from self._check(agent, self._scopes(agent, now), now, {"seconds": 0}, {})
        if self._command.seconds or self._context.table.live:
            self._command.seconds += passed
            yield from self.check_command(now)
        if now >= self._next_save:
            self._next_save = now + _SAVE_EVERY_MS
            yield from self.save()

    def save(self) -> Effects[None]:
        for name, before in self._saved.items():
            if (text := self._files[name].text()) != before:
                self._saved[name] = text
                for start in range(0, len(text), _CHUNK):
                    yield Save(name, text[start : start + _CHUNK], is_last=start + _CHUNK >= len(text))

    def _accounts(self, agent: LiveAgent, now: int) -> Iterator[Spending]:
        return filter(None, (self.spending_of(agent), self.resumed.spending.get(agent), *self._shared(agent, now)))

    def _shared(self, agent: LiveAgent, now: int) -> list[Spending]:
        """The accounts that the agent shares with others: its user's and the host's."""
        budgets, file = self._context.settings.breaker.budgets, self._files[SHARED]
        if not budgets.are_set:
            return []
        file.turn_to(datetime.fromtimestamp(now / 1000).strftime(_PERIODS[budgets.period]))
        return [file.accounts.setdefault(key, Spending()) for key in (f"user {agent.uid}", "host")]

    def _command_scope(self) -> Scope:
        settings = self._context.settings
        budget, most_quota = settings.command_budget or SpendingLimits(), (settings.quota_percent or 0) / 100 or None
        return Scope(
            "command", "command", "The command has", "", budget, self._command, most_quota, self._command_quota
        )

    def _own_scope(self, agent: LiveAgent) -> Scope:
        limits = limits_for(self._context.settings.detection, agent.name, aliases=agent.aliases)
        budget, own = SpendingLimits() if limits.ignores("budget") else limits.budget, self.spending_of(agent)
        return Scope("agent", _key(agent), "The agent has", "detection.budget", budget, own, warn_only=limits.warn_only)

    def _scopes(self, agent: LiveAgent, now: int) -> Iterator[Scope]:
        settings = self._context.settings
        key, own = _key(agent), self.spending_of(agent)
        if (percent := settings.breaker.quota_percent) and not (settings.launched and settings.quota_percent):
            yield Scope(
                "agent", f"{key} quota", "The agent has", "breaker", SpendingLimits(), own, percent / 100, agent.quota
            )
        if key in self._carried:
            yield self._own_scope(agent)
        if spending := self.resumed.spending.get(agent):
            who = "The session that it resumes has"
            yield replace(self._own_scope(agent), kind="session", key=f"{key} session", who=who, spending=spending)
        if shared := self._shared(agent, now):
            budgets, user = settings.breaker.budgets, self._context.user_name(agent.uid)
            named = next((name for name in (user, str(agent.uid)) if name in budgets.users), None)
            setting, budget = (f"users.{named}", budgets.users[named]) if named else ("user", budgets.user)
            who = f"The agents of {user} have"
            yield Scope("user", f"user {agent.uid}", who, f"breaker.budgets.{setting}", budget, shared[0])
            yield Scope("host", "host", "This host's agents have", "breaker.budgets.host", budgets.host, shared[1])

    def _check(
        self, agent: LiveAgent, scopes: Iterable[Scope], now: int, ahead: dict[str, float], about: dict[str, str]
    ) -> Effects[None]:
        for scope in scopes:
            exceeded = self._exceeded.setdefault(agent, {})
            for name in ahead:
                grade, topic = scope.grade(name, now, ahead[name]), (scope.key, name)
                if not grade:
                    exceeded.pop(topic, None)
                    self._warned.pop(topic, None)
                elif topic not in (exceeded if grade == CRITICAL else self._warned):
                    self._warned.setdefault(topic, now)
                    alert = self._alert(agent, scope, name, grade, now, about)
                    exceeded |= {topic: alert.data} if grade == CRITICAL else {}
                    yield alert
                if grade == CRITICAL:
                    yield from self._ladder.on_loop(agent, exceeded[topic], self._calls(agent, scope), now)

    def _calls(self, agent: LiveAgent, scope: Scope) -> int:
        return (self._command if scope.kind == "command" else self.spending_of(agent)).iterations

    def _alert(self, agent: LiveAgent, scope: Scope, name: str, grade: str, now: int, about: dict[str, str]) -> Emit:
        used, setting = scope.describe(name, now)
        is_below = name != "quota" and round(scope.spent(name, now), 9) <= (scope.limit(name) or 0)
        is_periodic = scope.kind in ("user", "host") and name != "usd_per_hour"
        when = f" in {self._files[SHARED].period}" if is_periodic else ""
        flying = f"with {count:,} in flight, " if (count := scope.in_flight["iterations"]) else ""
        ahead = f", and {flying}the next call would cross the limit" if grade == CRITICAL and is_below else ""
        summary, evidence = f"{scope.who} used {used}{when}{ahead}.", f"{setting}: {used}"
        advice = f"Look at what has been done so far. If the work is sound, raise {setting}."
        about = about | {"incident": digest(agent.name, setting, str(self._warned[scope.key, name]))}
        about |= {"scope": scope.kind, "limit": name, "summary": summary, "advice": advice}
        return budget_alert(agent, now, grade, evidence, self._calls(agent, scope), about)


def budget_alert(agent: LiveAgent, now: int, grade: str, evidence: str, calls: int, fields: dict[str, str]) -> Emit:
    data = {"type": "budget", "severity": grade, **fields, "evidence": [evidence], "iterations": calls}
    waste = {"first_timestamp": now, "wasted_calls": 0, "wasted_tokens": 0, "wasted_usd": None}
    return Emit(agent, "alert", {"incident": digest(agent.name, evidence, str(now))} | data | waste)


def _key(agent: LiveAgent) -> str:
    return process_key(agent.pid, agent.process.birth)
