"""Values known to be secret, found wherever they stand.

Searching for each value would make every event pay for every agent's environment. Instead, one pass looks for the
last characters of them all.
"""

import json
from collections.abc import Iterator, Mapping
from urllib.parse import quote, quote_plus

from cachetools import FIFOCache

from collector.masking.keywords import Keywords
from collector.masking.values import Span, is_path

SHORTEST, LONGEST, MOST = 8, 8192, 2048

_MOST_NEWEST = 64  # forms
# Defaults and stand-ins that are also ordinary words: masking them would only garble the log.
_ORDINARY = frozenset(["password", "postgres", "changeme", "localhost", "disabled", "placeholder", "anything"])


def _forms(value: str) -> set[str]:
    raw = value.encode(errors="surrogatepass")
    escaped = json.dumps(value)[1:-1]
    return {
        value,
        escaped,
        escaped.replace("/", "\\/"),
        json.dumps(value, ensure_ascii=False)[1:-1],
        quote(raw),
        quote(raw, safe=""),
        quote_plus(raw),
        value.replace("'", "'\"'\"'"),
    }


class _Index:
    def __init__(self, values: Mapping[str, set[str]]) -> None:
        self._by_end: dict[str, set[str]] = {}
        for value, forms in values.items():
            for form in forms:  # by its end, because keys of one provider share their start
                self._by_end.setdefault(form[-SHORTEST:], set()).add(value)
        self._ends = Keywords(self._by_end)

    def likely_in(self, text: str) -> set[str]:
        ends = {end for _, end in self._ends.find(text)}
        return {value for end in ends for value in self._by_end[end]}


class KnownValues:
    """An index cannot grow, so the newest values have a small one of their own."""

    def __init__(self) -> None:
        self._values: FIFOCache[str, set[str]] = FIFOCache(MOST)  # each with its escaped forms
        self._newest: dict[str, set[str]] = {}
        self._indexes: dict[str, _Index] = {}

    def add(self, value: str) -> bool:
        """Returns whether more is found from now on."""
        value = value.strip()
        if value in self._values:
            self._values[value] = self._values[value]  # now the last to be evicted
            return False
        if not SHORTEST <= len(value) <= LONGEST or is_path(value) or value.lower() in _ORDINARY:
            return False
        self._values[value] = self._newest[value] = _forms(value)
        if sum(map(len, self._newest.values())) <= _MOST_NEWEST:
            self._indexes["newest"] = _Index(self._newest)
        else:
            self._indexes = {"all": _Index(self._values)}
            self._newest = {}
        return True

    def find(self, text: str) -> Iterator[Span]:
        if len(text) < SHORTEST or not self._indexes:
            return
        # An index may still name a value that has been forgotten.
        likely = (value for index in self._indexes.values() for value in index.likely_in(text))
        for form in {form for value in likely for form in self._values.get(value, ())}:
            at = text.find(form)
            while at >= 0:
                yield at, at + len(form)
                at = text.find(form, at + len(form))
