"""The one rule for a lost prompt cache, shared by the report's waste and the live warning.

A conversation's request repeats the one before it, so what that one left in the cache should be read from it.
"""

from typing import Any, NamedTuple

from analyzer.usage import CallUsage, PriceRatios

SHORT_CACHE_LIFE_MS, _LONG_CACHE_LIFE_MS = 300_000, 3_600_000
FEWEST_MISSED = 2048  # tokens: providers cache in blocks, so a little is always missed
_SMALLEST_SHARE = 0.1
_SHRUNK = 0.8
_CACHE_ON_REQUEST = ("anthropic", "bedrock")  # the others cache every long prompt
_PARTS = {"tools": "the tools", "system": "the system prompt", "message": "an earlier message"}


class CacheMiss(NamedTuple):
    tokens: int  # paid for in full, though the previous call had sent them
    has_expired: bool  # the pause was longer than the cache lives
    changed: str  # the first part of the prompt that changed, if the trace saw it

    def part(self) -> str:
        return _PARTS.get(self.changed.partition(" ")[0], "the prompt") if self.changed else ""

    def extra_usd(self, usage: CallUsage, ratios: PriceRatios) -> float:
        """What the call cost more than it would have with those tokens read from the cache."""
        written = min(self.tokens, usage.cache_write)
        paid = written * usage.write_ratio(ratios) + self.tokens - written
        return max(paid - self.tokens * ratios.cached, 0) * usage.token_price(ratios)


def was_compacted(before: CallUsage, usage: CallUsage) -> bool:
    """The context was summarised or cleared, so it is new text."""
    return usage.input < _SHRUNK * before.input


def may_have_missed(before: dict[str, Any], data: dict[str, Any]) -> bool:
    """A quick test on two api_call events in a row, which nearly all calls fail."""
    cached, sent = data.get("cached_tokens") or 0, before.get("input_tokens")
    is_in_use = before.get("cached_tokens") or before.get("cache_write_tokens") or "prompt_changed" in data
    return bool(is_in_use and type(cached) is int and type(sent) is int and sent - cached >= FEWEST_MISSED)


class CacheTracker:
    """Finds the cache misses among the calls of one conversation."""

    __slots__ = ("_life_ms", "_previous", "_time", "uses_cache")

    def __init__(self) -> None:
        self.uses_cache = False
        self._previous: CallUsage | None = None
        self._time = 0
        self._life_ms = SHORT_CACHE_LIFE_MS

    def miss(self, now: int, usage: CallUsage, data: dict[str, Any]) -> CacheMiss | None:
        if not usage.input:
            return None
        before, since, life_ms, was_cached = self._previous, self._time, self._life_ms, self.uses_cache
        self._previous, self._time = usage, now
        if data.get("estimated") and (data.get("error") or not (usage.cached or usage.cache_write)):
            self._previous = None  # what it left in the cache is not known
        if usage.cache_write:
            self.uses_cache, self._life_ms = True, _LONG_CACHE_LIFE_MS if usage.cache_write_1h else SHORT_CACHE_LIFE_MS
        elif usage.cached:
            self.uses_cache = True
        if not before or before.input - usage.cached < FEWEST_MISSED or not self._previous:
            return None
        changed = str(data.get("prompt_changed") or "")
        if before.model != usage.model or not (
            was_cached or (changed and data.get("provider") not in _CACHE_ON_REQUEST)
        ):
            return None
        stored = before.cached + before.cache_write if before.cache_write else before.input
        lost = min(stored, usage.input) - usage.cached
        if lost < max(FEWEST_MISSED, _SMALLEST_SHARE * stored) or was_compacted(before, usage):
            return None
        duration = data.get("duration_ms")
        pause = now - (duration if type(duration) is int else 0) - since
        has_expired = pause > life_ms and lost > stored / 2  # where most of it was still there, something else changed
        return CacheMiss(lost, has_expired, "" if has_expired else changed)
