"""One budget beside what has been spent under it: an agent's, a session's, a command's, a user's or the host's."""

from collections import Counter
from dataclasses import dataclass, field

from analyzer.budgets import Spending, describe, severity
from analyzer.config import SpendingLimits
from analyzer.limits import CRITICAL, WARNING
from analyzer.printable import printable
from collector.config.settings import LIMIT_FLAGS

_REACHED = 1e-6  # a limit that is reached trips, also if nothing says what the next call will add


@dataclass(frozen=True, slots=True)
class Scope:
    kind: str
    key: str
    who: str
    setting: str
    budget: SpendingLimits
    spending: Spending
    most_quota: float | None = None
    quota: dict[str, float] = field(default_factory=dict)
    warn_only: bool = False
    in_flight: Counter[str] = field(default_factory=Counter)

    def grade(self, name: str, now: int, ahead: float) -> str | None:
        if (limit := self.limit(name)) is None:
            return None
        ahead = 0 if name == "seconds" else max(ahead + self.in_flight[name], _REACHED)
        grade = severity(self.spent(name, now), ahead, limit)
        return WARNING if grade and self.warn_only else grade

    def crossed(self, now: int, ahead: dict[str, float]) -> dict[str, float]:
        return {name: more for name, more in ahead.items() if self.grade(name, now, more) == CRITICAL}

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
