"""A request's input tokens, for a call whose reply does not state them: it was aborted, cut off or not read.

Size alone is a poor guide. It can be a third off, and says nothing of the cache, which holds most of a long
conversation at a tenth of the price. So a request is compared with its conversation's last stated usage.
"""

import re
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from analyzer.cache_misses import SHORT_CACHE_LIFE_MS
from collector.providers.dialects.prompt import Prompt
from collector.providers.prices import Usage
from collector.providers.values import CHARS_PER_TOKEN, as_text

TOKENS_PER_PICTURE = 1000
_SAMPLE_EVERY = 2048
_BASE64 = re.compile(rb"[A-Za-z0-9+/_\\-]{256}")


class Estimate(NamedTuple):
    input: int
    cached: int
    by_size: int  # 0 for a request that only adds to a history which the server keeps


@dataclass(slots=True)
class Estimator:
    """One conversation's estimates."""

    _by_size: int = 0  # the last whole request whose usage was stated
    _stated: int = 0
    _cached: int = 0
    _last_request: int = 0

    def estimate(self, body: bytes, prompt: Prompt, context_tokens: int, now_ms: int, *, has_changed: bool) -> Estimate:
        """`context_tokens` is the size of the history that the server keeps, if the request adds to one."""
        if has_changed or now_ms - self._last_request > SHORT_CACHE_LIFE_MS:
            self._cached = 0
        self._last_request = now_ms
        if context_tokens:  # the body repeats the tools and instructions, which are part of that context
            added = _tokens_by_size(as_text(prompt.messages).encode())
            return Estimate(context_tokens + added, min(context_tokens, self._cached), 0)
        # As much as was sent before counts at its stated rate, and the rest by its size.
        by_size = _tokens_by_size(body)
        known = min(by_size, self._by_size)
        tokens = by_size - known + (known and known * self._stated // self._by_size)
        return Estimate(tokens, min(tokens, self._cached), by_size)

    def learn(self, estimate: Estimate, stated: Usage) -> None:
        if stated.input:
            self._cached = stated.cached + stated.cache_write
            if estimate.by_size:
                self._by_size, self._stated = estimate.by_size, stated.input


def _tokens_by_size(body: bytes) -> int:
    """Runs of base64, found by sampling, count as pictures."""
    samples = (_BASE64.match(body, start) is not None for start in range(0, len(body), _SAMPLE_EVERY))
    pictures = [len(list(run)) * _SAMPLE_EVERY for is_base64, run in groupby(samples) if is_base64]
    escapes = 4 * body.count(b"\\u")  # six bytes for a letter that has two or three in UTF-8
    text_tokens = max(len(body) - sum(pictures) - escapes, 0) // CHARS_PER_TOKEN
    return text_tokens + sum(min(size // CHARS_PER_TOKEN, TOKENS_PER_PICTURE) for size in pictures)
