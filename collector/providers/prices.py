"""A call's cost: by the user's own price, else as the server billed it, else from genai-prices' table."""

import contextlib
import datetime
import functools
import importlib
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from analyzer.usage import PriceRatios
from collector.config.prices import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

# What a model without a price counts at under a limit in dollars: the dearest of the models in common use.
ASSUMED_PRICE = Price(input=15, output=75, cached=1.5, cache_write=18.75)
LOCAL_PROVIDERS = ("ollama", "lmstudio")
_FREE_VARIANT = ":free"  # OpenRouter's. A transcript does not say that the call went there

# genai-prices imports these at first use, when the worker may no longer be able to read them.
_LAZY_MODULES = ("data", "data_units", "units")
# Sellers that have more hosts than the table knows.
_TABLE_NAMES = {"bedrock": "aws", "github-copilot": "github-copilot"}
# Missing from the table, or from the last one that pip gives to Python 3.10.
_PRICED_LIKE = {"claude-opus-5-6": "claude-opus-5-5"} | dict.fromkeys(
    ("gpt-image-2-codex", "gpt-image-2.6-flare", "gpt-image-2.6-sunburst"), "gpt-image-2"
)
_US_ONLY = 1.1  # Anthropic's markup on tokens
_CHECKED_ON = re.compile(r"(?:verified|checked|released)(?: on)? (\d{4}-\d\d-\d\d)", re.IGNORECASE)


@dataclass(slots=True)
class Usage:
    """Tokens as the log counts them. None means that the server did not say."""

    input: int | None = None  # cache reads and writes included
    output: int | None = None  # reasoning included
    cached: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0  # the part of cache_write that is kept for an hour or more, at a higher price
    reasoning: int = 0
    # Parts of these counts that may have their own price, by the table's name: input_audio, cache_audio_read.
    parts: dict[str, int] = field(default_factory=dict)
    web_searches: int = 0
    file_searches: int = 0
    billed: float | None = None  # dollars, where the server says what it charged
    # Billed on top of the counts above, such as an advisor's turn. Each has its model, or "" for the call's own.
    extra: "list[tuple[str, Usage]]" = field(default_factory=list)

    def fields(self) -> dict[str, int]:
        """The counts of an api_call."""
        parts = [self, *(usage for _, usage in self.extra)]
        kinds = ("input", "cached", "cache_write", "cache_write_1h", "output", "reasoning")
        totals = {f"{kind}_tokens": sum(getattr(part, kind) or 0 for part in parts) for kind in kinds}
        return {name: total for name, total in totals.items() if total or name != "cache_write_1h_tokens"}


_PROBE = 10_000  # tokens: below every tier for long prompts
_PROBES = (
    Usage(_PROBE, 0),
    Usage(_PROBE, 0, cached=_PROBE),
    Usage(_PROBE, 0, cache_write=_PROBE),
    Usage(_PROBE, 0, cache_write=_PROBE, cache_write_1h=_PROBE),
    Usage(0, _PROBE),
)


class Prices:
    def __init__(self, overrides: Mapping[str, Price], assume_unknown: bool = False) -> None:
        self._sellers = _load_table()
        # The library's own look-up remembers every name that it was ever asked.
        self._find = functools.lru_cache(maxsize=512)(self._search)
        self.update(overrides, assume_unknown)

    def update(self, overrides: Mapping[str, Price], assume_unknown: bool = False) -> None:
        """With `assume_unknown`, `cost_fields` counts a model without a price at ASSUMED_PRICE."""
        self._overrides = {name.lower(): price for name, price in overrides.items()}
        self._assume_unknown = assume_unknown

    def cost_fields(self, usage: Usage, models: Sequence[str], **call: Any) -> dict[str, Any]:
        """The cost of an api_call, its extra usage included. Takes the arguments of `cost`."""
        parts = [(models, usage)]
        if usage.billed is None:
            parts += [([model] if model else models, part) for model, part in usage.extra]
        costs = [(self.cost(part, names, **call), part) for names, part in parts]
        dollars = sum(_dollars(part, _rates(ASSUMED_PRICE)) if cost is None else cost for cost, part in costs)
        if all(cost is not None for cost, _ in costs):
            return {"cost_usd": dollars}
        if self._assume_unknown:
            return {"cost_usd": dollars, "estimated": True, "price_estimated": True}
        return {"cost_usd": None}

    def cost(
        self, usage: Usage, models: Sequence[str], *, provider: str, url: str, now_ms: int, tier: Mapping[str, str]
    ) -> float | None:
        """Dollars, by the first of a model's names that has a price; None when none has."""
        names = _spellings(tuple(models))
        for name in names:
            if name in self._overrides:
                return _dollars(usage, _rates(self._overrides[name]))
        if usage.billed is not None:
            return usage.billed
        if provider in LOCAL_PROVIDERS or (names and names[0].endswith(_FREE_VARIANT)):
            return 0.0
        if provider == "ollama-cloud" or not (found := self._find(names, provider, url)):
            return None  # Ollama's cloud sells plans, under the names that others sell by the token
        model, has_tiers = found
        when = datetime.datetime.fromtimestamp(now_ms / 1000, datetime.timezone.utc)
        listed = vars(model.get_prices(when, tier if has_tiers else None))
        rates = {unit: _at_size(rate, usage.input or 0) for unit, rate in listed.items() if rate is not None}
        if tier.get("inference_geo") == "us":
            rates |= {unit: _US_ONLY * rate for unit, rate in rates.items() if unit.endswith("_mtok")}
        return _dollars(usage, rates)

    def ratios(self, models: Sequence[str], **call: Any) -> PriceRatios:
        """The proportions of a model's prices, or the usual ones. Takes the arguments of `cost`."""
        base, *others = (self.cost(usage, models, **call) for usage in _PROBES)
        return PriceRatios(*(round((usd or 0) / base, 4) for usd in others)) if base else PriceRatios()

    def _search(self, names: tuple[str, ...], provider: str, url: str) -> "tuple[ModelInfo, bool] | None":
        """Ask whoever runs the host, then the model's maker, then the dialect's owner.

        Also says whether the seller lists the model itself: the tiers of a model that it resells do not apply.
        """
        names += tuple(filter(None, map(_PRICED_LIKE.get, names)))
        sellers, table_name = self._sellers, _TABLE_NAMES.get(provider)
        hosts = [seller for seller in sellers if re.match(seller.api_pattern, url) or seller.id == table_name]
        offers = [(seller, name) for name in names for seller in hosts]
        for name in names:
            offers += [(seller, name) for seller in sellers if seller.model_match and seller.model_match.is_match(name)]
            offers += [(seller, name) for seller in sellers if seller.id == provider]
        for seller, name in offers:
            if model := seller.find_model(name, all_providers=sellers):
                return model, any(model is own for own in seller.models)
        return None


def table_edition() -> tuple[str, datetime.date | None]:
    """The release of genai-prices, and the last day on which its notes say that a price was checked or released."""
    notes = " ".join(model.price_comments or "" for seller in _load_table() for model in seller.models)
    newest = max(_CHECKED_ON.findall(notes), default=None)
    return sys.modules["genai_prices"].__version__, datetime.date.fromisoformat(newest) if newest else None


def _load_table() -> "list[Provider]":
    """Not at import: it takes half a second, and a log that has its costs does not need it."""
    # This alias is all that newer releases need of Python 3.11, so scripts/install gives them to 3.10 too.
    vars(datetime).setdefault("UTC", datetime.timezone.utc)
    import genai_prices

    for name in _LAZY_MODULES:
        with contextlib.suppress(ModuleNotFoundError):
            importlib.import_module(f"genai_prices.{name}")
    return genai_prices.data_snapshot.get_snapshot().providers


@functools.lru_cache(maxsize=512)
def _spellings(models: tuple[str, ...]) -> tuple[str, ...]:
    """Gateways put the maker in front: openai/gpt-4o."""
    return tuple(dict.fromkeys(name.lower() for model in models for name in (model, model.rpartition("/")[2]) if name))


def _at_size(rate: Any, input_tokens: int) -> float:
    """Some rates rise with the size of the prompt."""
    passed = [tier.price for tier in getattr(rate, "tiers", ()) if input_tokens > tier.start]
    return float(passed[-1] if passed else getattr(rate, "base", rate))


def _rates(price: Price) -> dict[str, float]:
    units = {"input": price.input, "output": price.output, "cache_read": price.cached}
    written = price.input if price.cache_write is None else price.cache_write
    units |= dict.fromkeys(("cache_write", "cache_write_1h"), written)
    return {f"{unit}_mtok": rate for unit, rate in units.items() if rate is not None}


def _dollars(usage: Usage, rates: Mapping[str, float]) -> float:
    """`rates` has the table's units. The library's own sum is equal, and takes thirty times as long."""
    given, made = rates.get("input_mtok", 0), rates.get("output_mtok", 0)
    read, written = rates.get("cache_read_mtok", given), rates.get("cache_write_mtok", given)
    kept_long = min(usage.cache_write_1h, usage.cache_write)
    per_million = (
        max((usage.input or 0) - usage.cached - usage.cache_write, 0) * given
        + usage.cached * read
        + (usage.cache_write - kept_long) * written
        + kept_long * rates.get("cache_write_1h_mtok", PriceRatios().cache_write_1h * given)
        + (usage.output or 0) * made
    )
    usual = {"input": given, "cache": read, "output": made}
    for unit, tokens in (*usage.parts.items(), ("output_reasoning", min(usage.reasoning, usage.output or 0))):
        if (rate := rates.get(f"{unit}_mtok")) is not None:
            per_million += max(tokens, 0) * (rate - usual[unit.partition("_")[0]])
    requests = {"web_searches": usage.web_searches, "storage_searches": usage.file_searches, "requests": 1}
    per_thousand = sum(number * rates.get(f"{unit}_kcount", 0) for unit, number in requests.items())
    return round(max(per_million, 0) / 1e6 + per_thousand / 1e3, 12)
