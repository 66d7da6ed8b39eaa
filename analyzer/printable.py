"""Captured text is untrusted: this makes it safe to show on a terminal."""

import re

# C0 and C1 controls, line separators, bidirectional overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, limit: int | None = None) -> str:
    """`text` on one line, with control characters spelled out, cut to `limit` characters."""
    line = _UNSAFE.sub(lambda match: ascii(match.group())[1:-1], text)
    return line if limit is None or len(line) <= limit else line[: limit - 1] + "…"
