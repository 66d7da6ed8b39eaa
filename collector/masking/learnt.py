"""Values known to be secret, found wherever they stand.

Searching for each value would make every event pay for every agent's environment. Instead, four characters out of
every five of the text are looked up in an index: any eight characters in a row hold one such sample.
"""

import json
import re
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

from collector.masking.formats import Span
from collector.masking.names import is_path

SHORTEST, LONGEST, MOST = 8, 8192, 2048

_SAMPLE = re.compile("(....).?", re.DOTALL)
_BLOCK = 5 * 8192  # sampled at a time, to bound memory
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


def _samples(form: str) -> set[str]:
    end = form[-SHORTEST:]  # keys of one provider share their start
    return {end[at : at + 4] for at in range(5)}


class Learnt:
    def __init__(self) -> None:
        self._values: dict[str, set[str]] = {}  # with their forms; the one learnt longest ago comes first
        self._index: dict[str, set[str]] = {}

    def add(self, value: str) -> None:
        value = value.strip()
        if value in self._values:
            self._values[value] = self._values.pop(value)
            return
        if not SHORTEST <= len(value) <= LONGEST or is_path(value) or value.lower() in _ORDINARY:
            return
        if len(self._values) >= MOST:
            self._forget(next(iter(self._values)))
        self._values[value] = _forms(value)
        for sample in self._samples_of(value):
            self._index.setdefault(sample, set()).add(value)

    def find(self, text: str) -> Iterator[Span]:
        if not self._index:
            return
        samples: set[str] = set()
        for start in range(0, len(text), _BLOCK):
            samples.update(self._index.keys() & _SAMPLE.findall(text, start, start + _BLOCK))
        for form in {form for sample in samples for value in self._index[sample] for form in self._values[value]}:
            at = text.find(form)
            while at >= 0:
                yield at, at + len(form)
                at = text.find(form, at + len(form))

    def _samples_of(self, value: str) -> set[str]:
        return {sample for form in self._values[value] for sample in _samples(form)}

    def _forget(self, value: str) -> None:
        for sample in self._samples_of(value):
            self._index[sample].discard(value)
            if not self._index[sample]:
                del self._index[sample]
        del self._values[value]
