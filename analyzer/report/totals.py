"""The one home of a report's sums: each agent's totals, and their groups by day, model, project or user."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from operator import itemgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, astuple

from analyzer.programs import aliases_of
from analyzer.report.model import PERIODS, RAPID_INTERVAL_SECONDS, AgentRow, CommandCount, SpendGroup, cost_rank
from analyzer.report.words import clock
from analyzer.usage import CallUsage

UNKNOWN = "unknown"
_MOST_COUNTED = 512
_REPEATED_SHOWN = 5
_LONGEST_TEXT = 300
_QUARTER_HOUR = 900_000  # every time zone's days begin at a multiple of it

Owner = tuple[str | None, int | None]  # a folder and a uid
UserName = Callable[[int, str | None], str]  # from a uid and its host


class Spend(Struct):
    calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    unpriced_calls: int = 0
    usd: float = 0.0

    def add(self, usage: CallUsage) -> None:
        self.calls += 1
        self.input_tokens += usage.input
        self.cached_tokens += usage.cached
        self.cache_write_tokens += usage.cache_write
        self.output_tokens += usage.output
        if usage.usd is None:
            self.unpriced_calls += 1
        else:
            self.usd += usage.usd

    @classmethod
    def sum(cls, parts: Iterable["Spend"]) -> "Spend":
        return cls(*map(sum, zip(*map(astuple, parts), strict=True)))

    @classmethod
    def of_groups(cls, groups: list[SpendGroup]) -> "Spend":
        counts = {name: sum(getattr(group, name) for group in groups) for name in cls.__struct_fields__[:-1]}
        return cls(**counts, usd=sum(group.cost_usd or 0 for group in groups))

    def figures(self) -> dict[str, Any]:
        """Its cost is None, and never zero, when only calls without usage or price could have cost anything."""
        counts = asdict(self)
        usd = counts.pop("usd")
        return counts | {"cost_usd": None if self.unpriced_calls and not usd else round(float(usd), 9)}


@dataclass(slots=True)
class Charge:
    """Avoidable dollars, and the number of calls that they are part of."""

    usd: float = 0.0
    calls: int = 0


class AgentTotals:
    def __init__(self, name: str, host: str | None) -> None:
        self.name, self.host = name, host
        self.about: dict[str, Any] = {}  # cwd and uid, as first seen
        self.aliases: tuple[str, ...] = ()
        self.started_by: tuple[str, ...] = ()  # the aliases of the agents above it
        self.is_shown = self.has_ended = False  # shown: it did something in the stretch of time that was asked for
        self.commands = self.estimated_calls = self.timed_calls = self.first_call = self.last_call = 0
        self.successes: int | None = None  # counted from its first incident on, to tell whether it recovered
        self.spend: dict[tuple[str, str, Owner | None], Spend] = {}  # by day and model, and owner unless it is `about`
        self.looped = Spend()  # the calls in its loops, each once however many loops it is part of
        self.waste: dict[tuple[str, str], Charge] = defaultdict(Charge)  # by kind and detail
        # For each set of tool schemas (names and tokens): what one token in it has cost over all calls.
        self.schemas: dict[tuple[tuple[str, int], ...], Charge] = defaultdict(Charge)
        self.tools_used: set[str] = set()
        self._counts: dict[str, int] = {}

    def describe(self, data: dict[str, Any]) -> None:
        self.aliases = aliases_of(data) or self.aliases
        for name, kind in (("cwd", str), ("uid", int)):
            if type(value := data.get(name)) is kind and value != "":
                self.about.setdefault(name, value)

    def begin(self, start: dict[str, Any], parent: "AgentTotals | None") -> None:
        """A pid comes round again, and the name with it. What the earlier process spent stays its owner's."""
        if self.about and self.owner != (start.get("cwd"), start.get("uid")):
            for key in [key for key in self.spend if key[2] is None]:
                earlier = (key[0], key[1], self.owner)
                self.spend[earlier] = Spend.sum([self.spend.pop(key), self.spend.get(earlier, Spend())])
            self.about, self.aliases, self.started_by = {}, (), ()
        self.describe(start)
        if parent:
            self.started_by = tuple(dict.fromkeys(parent.aliases + parent.started_by))

    @property
    def owner(self) -> Owner:
        return self.about.get("cwd"), self.about.get("uid")

    @property
    def label(self) -> str | None:
        return next(iter(self.aliases), None)

    def add_call(self, now: int, usage: CallUsage, data: dict[str, Any]) -> None:
        key = _day(now // _QUARTER_HOUR), usage.model, None
        (self.spend.get(key) or self.spend.setdefault(key, Spend())).add(usage)
        self.is_shown = True
        if "estimated" in data and data["estimated"] and usage.usd:
            self.estimated_calls += 1
        if "untimed" not in data or not data["untimed"]:
            if now > self.last_call:
                self.last_call = now
            if now < self.first_call or not self.timed_calls:
                self.first_call = now
            self.timed_calls += 1

    def add_command(self, text: str) -> None:
        self.commands += 1
        self.is_shown = True
        counts, text = self._counts, text[:_LONGEST_TEXT]
        counts[text] = counts.get(text, 0) + 1
        if len(counts) > _MOST_COUNTED:  # among very many different commands, a count may thus fall short
            self._counts = self._repeated(_MOST_COUNTED // 4)

    def end(self) -> None:
        self.has_ended, self._counts = True, self._repeated(2 * _REPEATED_SHOWN)

    def merge(self, other: "AgentTotals") -> None:
        self.about, self.aliases = other.about | self.about, self.aliases or other.aliases
        self.is_shown |= other.is_shown
        self.has_ended |= other.has_ended
        self.first_call = min((one.first_call for one in (self, other) if one.timed_calls), default=0)
        self.last_call = max(self.last_call, other.last_call)
        self.timed_calls += other.timed_calls
        self.commands += other.commands
        self.estimated_calls += other.estimated_calls
        self.looped = Spend.sum([self.looped, other.looped])
        for key, spend in other.spend.items():
            self.spend[key] = Spend.sum([self.spend.get(key, Spend()), spend])
        for part, charge in other.charges().items():
            self.waste[part].usd += charge.usd
            self.waste[part].calls += charge.calls
        for text, count in other._repeated(_REPEATED_SHOWN).items():
            self._counts[text] = self._counts.get(text, 0) + count
        self._counts = self._repeated(_MOST_COUNTED // 4)

    def charges(self) -> dict[tuple[str, str], Charge]:
        """Its waste, with the schemas that it has not used so far. Their calls count once, under no tool's name."""
        found = defaultdict(Charge, {part: Charge(one.usd, one.calls) for part, one in self.waste.items()})
        for schemas, charge in self.schemas.items():
            unused = [(name, tokens) for name, tokens in schemas if name not in self.tools_used]
            for name, tokens in unused:
                found["unused_tools", name].usd += tokens * charge.usd
            found["unused_tools", ""].calls += charge.calls if unused else 0
        return found

    def row(self) -> AgentRow:
        timed = self.timed_calls
        interval = (self.last_call - self.first_call) / (timed - 1) / 1000 if timed > 1 else None
        waste: dict[str, float] = defaultdict(float)
        for (kind, _), charge in self.charges().items():
            waste[kind] += charge.usd
        return AgentRow(
            agent=self.name,
            host=self.host,
            script=self.label,
            cwd=self.about.get("cwd"),
            commands=self.commands,
            mean_call_interval_seconds=None if interval is None else round(interval, 3),
            rapid_calls=interval is not None and interval < RAPID_INTERVAL_SECONDS,
            repeated_commands=[CommandCount(*entry) for entry in self._repeated(_REPEATED_SHOWN).items()],
            waste_usd={kind: round(usd, 6) for kind, usd in sorted(waste.items()) if round(usd, 6) > 0},
            **Spend.sum(self.spend.values()).figures(),
        )

    def _repeated(self, most: int) -> dict[str, int]:
        repeated = [entry for entry in self._counts.items() if entry[1] > 1]
        return dict(sorted(repeated, key=itemgetter(1), reverse=True)[:most])


def spend_groups(agents: list[AgentTotals], user_name: UserName) -> dict[str, list[SpendGroup]]:
    """By each of DIMENSIONS. Times are in order; the other groups have the most costly first."""
    parts: dict[str, dict[str, list[Spend]]] = defaultdict(lambda: defaultdict(list))
    has_hosts = len({agent.host for agent in agents}) > 1
    for agent in agents:
        name = f"{agent.name}@{agent.host}" if has_hosts and agent.host else agent.name
        for (day, model, owner), spend in agent.spend.items():
            folder, uid = owner or agent.owner
            user = None if uid is None else user_name(uid, agent.host)
            own = {"model": model, "project": folder, "user": user, "agent": name}
            for dimension, key in (own | _periods(day)).items():
                parts[dimension][key or UNKNOWN].append(spend)
    groups = {}
    for dimension, by_key in parts.items():
        groups[dimension] = [SpendGroup(key, **Spend.sum(by_key[key]).figures()) for key in sorted(by_key)]
        if dimension not in PERIODS:
            groups[dimension].sort(
                key=lambda it: cost_rank(it.cost_usd, it.input_tokens + it.output_tokens), reverse=True
            )
    return groups


@lru_cache(maxsize=1024)
def _day(quarter: int) -> str:
    return clock(quarter * _QUARTER_HOUR, "%Y-%m-%d")


@lru_cache(maxsize=1024)
def _periods(day: str) -> dict[str, str]:
    """A week is named after its Monday."""
    try:
        monday = date.fromisoformat(day) - timedelta(days=date.fromisoformat(day).weekday())
    except (ValueError, OverflowError):
        return dict.fromkeys(PERIODS, UNKNOWN)
    return {"day": day, "week": str(monday), "month": day[:7]}
