"""Budgets that are more than one agent's within one trace: that of a whole command, a user's, the host's, a resumed
session's, and that of an agent which an earlier trace knew. The analyzer cannot judge these, so their alerts are raised
here, with a `scope`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import product
from typing import Any

from cachetools import LRUCache

from analyzer.budgets import UNITS, Spending, describe, next_call, severity
from analyzer.config import SpendingLimits
from analyzer.events import Event
from analyzer.fingerprints.text import digest
from analyzer.limits import CRITICAL, WARNING, limits_for
from analyzer.printable import printable
from collector.breaker.context import Context, Effects, Emit
from collector.breaker.ladder import Ladder
from collector.breaker.resumed_sessions import ResumedSessions
from collector.config.settings import LIMIT_FLAGS
from collector.host.agent_table import LiveAgent
from collector.host.spending import AGENTS, SHARED, SpendingFile, process_key
from collector.messages import NearLimit, Restored, Save

_SAVE_EVERY_MS = 30_000  # while only time is spent
_REACHED = 1e-6  # replies do not say what a call adds to a quota, so its limit trips when it is reached
_MOST_CONVERSATIONS = 1024
_NEAR_CALLS = 3
_CHUNK = 30_000  # characters in one request to root
_PERIODS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}


@dataclass(frozen=True, slots=True)
class _Scope:
    kind: str
    key: str
    who: str
    setting: str
    budget: SpendingLimits
    spending: Spending
    most_quota: float | None = None
    quota: dict[str, float] = field(default_factory=dict)

    def limit(self, name: str) -> float | None:
        return self.most_quota if name == "quota" else getattr(self.budget, name)

    def spent(self, name: str, now: int) -> float:
        return max(self.quota.values(), default=0) if name == "quota" else self.spending.spent(name, now)

    def describe(self, name: str, now: int) -> tuple[str, str]:
        """What is used, and the setting that limits it."""
        spent, limit = round(self.spent(name, now), 9), self.limit(name) or 0
        if name != "quota":
            return describe(name, spent, limit), f"{self.setting}.{name}" if self.setting else LIMIT_FLAGS[name]
        window = printable(max(self.quota, key=self.quota.__getitem__), 20)
        setting = "breaker.quota_percent" if self.setting else "--max-quota"
        return f"{spent:.0%} of its subscription's {window} window, with a limit of {limit:.0%}", setting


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
        self._last_calls: LRUCache[str, dict[str, float]] = LRUCache(_MOST_CONVERSATIONS)
        self._near_limit: set[LiveAgent] = set()
        self._command_quota: dict[str, float] = {}
        self._ahead: dict[str, float] = {"iterations": 1, "seconds": 0, "quota": _REACHED}  # the next call's share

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
            ahead["quota"] = _REACHED
        yield from self._check(agent, self._scopes(agent, now), now, ahead, about)
        if tokens:  # a refused request says nothing of what the next one costs
            # A conversation grows, so its next call is taken to cost as much more as this one did.
            before = self._last_calls.get(conversation := data.get("conversation", ""), ahead)
            self._last_calls[conversation] = ahead
            growth = {name: min(max(0, ahead[name] - before[name]), before[name]) for name in ("usd", "tokens")}
            self._ahead |= {name: ahead[name] + more for name, more in growth.items()}
        yield from self.check_command(now, self._in_flight())

    def on_request(self, agent: LiveAgent, now: int) -> Effects[None]:
        if self._context.settings.may_halt and not self.spending_of(agent).iterations:
            self.resumed.on_first_request(agent)
            yield from self._check_newcomer(agent, now)
        yield from self._gate_if_near(agent, now)

    def _check_newcomer(self, agent: LiveAgent, now: int) -> Effects[None]:
        """A shared budget that is spent trips at an agent's first request, since it may exit right after the reply."""
        for scope in self._scopes(agent, now):
            spent = {name: _REACHED for name in UNITS if self._grade(scope, name, now, _REACHED) == CRITICAL}
            yield from self._check(agent, [scope], now, spent, {})

    def _gate_if_near(self, agent: LiveAgent, now: int) -> Effects[None]:
        """Near a limit that would halt it, asks root to hold each request until the last reply has been counted."""
        settings = self._context.settings
        if agent in self._near_limit:
            return
        scopes = [self._command_scope()] if settings.stops_command else []
        if settings.may_halt and not agent.is_unnamed_gateway:
            scopes += [self._own_scope(agent), *self._scopes(agent, now)]
        in_flight = self._in_flight()
        ahead = [(name, _NEAR_CALLS * max(call, in_flight[name])) for name, call in self._ahead.items()]
        if any(self._grade(scope, name, now, soon) for scope in scopes for name, soon in ahead):
            self._near_limit.add(agent)
            yield NearLimit(agent.pid)

    def _in_flight(self) -> Counter[str]:
        """What the command's open calls will cost, each by the last of its conversation. A kill does not save that."""
        total: Counter[str] = Counter()
        for agent in self._context.table.live.values() if self._context.settings.command_budget else ():
            for call in agent.calls.values():
                total.update(self._last_calls.get(call.conversation, {"iterations": 1}))
        return total

    def check_command(self, now: int, in_flight: Mapping[str, float] | None = None) -> Effects[None]:
        """Once the command's budget is spent, each of its agents trips, unless an agent above it already has."""
        settings = self._context.settings
        if not settings.command_budget:
            return
        scope = self._command_scope()
        ahead = {name: call + (in_flight or {}).get(name, 0) for name, call in self._ahead.items()}
        if not any(self._grade(scope, name, now, ahead[name]) for name in ahead):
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

    def _command_scope(self) -> _Scope:
        settings = self._context.settings
        budget, most_quota = settings.command_budget or SpendingLimits(), (settings.quota_percent or 0) / 100 or None
        return _Scope(
            "command", "command", "The command has", "", budget, self._command, most_quota, self._command_quota
        )

    def _own_scope(self, agent: LiveAgent) -> _Scope:
        budget = limits_for(self._context.settings.detection, agent.name, aliases=agent.aliases).budget
        return _Scope("agent", _key(agent), "The agent has", "detection.budget", budget, self.spending_of(agent))

    def _scopes(self, agent: LiveAgent, now: int) -> Iterator[_Scope]:
        settings = self._context.settings
        key, own = _key(agent), self.spending_of(agent)
        if (percent := settings.breaker.quota_percent) and not (settings.launched and settings.quota_percent):
            yield _Scope(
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
            yield _Scope("user", f"user {agent.uid}", who, f"breaker.budgets.{setting}", budget, shared[0])
            yield _Scope("host", "host", "This host's agents have", "breaker.budgets.host", budgets.host, shared[1])

    def _grade(self, scope: _Scope, name: str, now: int, ahead: float) -> str | None:
        limit = scope.limit(name)
        return None if limit is None else severity(scope.spent(name, now), ahead, limit)

    def _check(
        self, agent: LiveAgent, scopes: Iterable[_Scope], now: int, ahead: dict[str, float], about: dict[str, str]
    ) -> Effects[None]:
        for scope in scopes:
            exceeded = self._exceeded.setdefault(agent, {})
            for name in ahead:
                grade, topic = self._grade(scope, name, now, ahead[name]), (scope.key, name)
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

    def _calls(self, agent: LiveAgent, scope: _Scope) -> int:
        return (self._command if scope.kind == "command" else self.spending_of(agent)).iterations

    def _alert(self, agent: LiveAgent, scope: _Scope, name: str, grade: str, now: int, about: dict[str, str]) -> Emit:
        used, setting = scope.describe(name, now)
        is_below = name != "quota" and round(scope.spent(name, now), 9) <= (scope.limit(name) or 0)
        is_periodic = scope.kind in ("user", "host") and name != "usd_per_hour"
        when = f" in {self._files[SHARED].period}" if is_periodic else ""
        ahead = ", and the next call would cross the limit" if grade == CRITICAL and is_below else ""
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
