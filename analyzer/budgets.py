"""Budget arithmetic, for the judge's limits on one run and the breaker's on saved spending."""

from collections.abc import Callable
from dataclasses import dataclass, field

WARNING_SHARE = 0.8
_MINUTE_MS = 60_000


def dollars(usd: float) -> str:
    """In cents, or finer where cents would show nothing."""
    return f"${usd:,.2f}" if usd >= 0.01 or not usd else f"${usd:.4f}"


# The limits of a budget, and how each is written.
UNITS: dict[str, Callable[[float], str]] = {
    "usd": dollars,
    "usd_per_hour": lambda usd: f"{dollars(usd)} in an hour",
    "tokens": "{:,.0f} tokens".format,
    "iterations": "{:,.0f} calls".format,
    "seconds": "{:,.0f} s".format,
}


@dataclass(slots=True)
class Spending:
    """Spending files store these fields by name."""

    usd: float = 0
    tokens: int = 0
    iterations: int = 0
    seconds: float = 0
    minutes: dict[int, float] = field(default_factory=dict)  # the dollars of each, over the last hour

    def add_call(self, now: int, usd: float, tokens: int) -> None:
        self.usd += usd
        self.tokens += tokens
        self.iterations += 1
        minute = now // _MINUTE_MS
        if minute not in self.minutes:
            self.minutes = {past: spent for past, spent in self.minutes.items() if past > minute - 60}
        self.minutes[minute] = self.minutes.get(minute, 0) + usd

    def spent(self, name: str, now: int) -> float:
        """`name` is that of a limit in a budget."""
        if name != "usd_per_hour":
            return float(getattr(self, name))
        return sum(usd for minute, usd in self.minutes.items() if minute > now // _MINUTE_MS - 60)


def next_call(usd: float, tokens: float) -> dict[str, float]:
    """What the call after this one will add to each limit. It resends this one's context, so it costs as much."""
    return {"usd": usd, "usd_per_hour": usd, "tokens": tokens, "iterations": 1}


def severity(spent: float, ahead: float, limit: float) -> str | None:
    """A request may leave before anyone can act, so a limit trips when the spending `ahead` would cross it."""
    if round(spent + ahead, 9) > limit:
        return "critical"
    return "warning" if round(spent, 9) >= round(WARNING_SHARE * limit, 9) else None


def describe(name: str, spent: float, limit: float) -> str:
    return f"{UNITS[name](spent)} of {UNITS[name](limit)}"
