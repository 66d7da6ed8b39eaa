"""Markup and escapes may stand between a name and its value, or within either. Secrets are sought in what they show."""

import html
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import accumulate
from urllib.parse import unquote

from collector.masking.values import SPACE, Span

_CELL, _BLANK = r"(?i:t[dh]|d[td])(?: [^<>]{0,200})?>", rf"{SPACE}{{0,80}}"
# Each form, and what it shows.
_FORMS: dict[str, Callable[[str], str]] = {
    r"(?:\x1b|\\{1,4}(?:u001|x1)b|\^\[)(?:\[[\d;:]{0,40}[mK]|\(B)": lambda _: "",  # a terminal's, also escaped
    r'</?(?:b|i|em|strong|code|span)(?: class="[\w -]{0,40}")?>': lambda _: "",
    r"\*\*(?:(?=[^\W\d])|(?<=[^\W\d]\*\*))": lambda _: "",
    r" (?:\[active\] )?\[ref=\w{1,8}\]": lambda _: "",  # in a browser tool's outline of a page
    rf"</{_CELL}{_BLANK}<{_CELL}": lambda _: " | ",
    rf"(?:</{_CELL}(?:{_BLANK}</?(?i:tr|thead|tbody)\b[^<>]{{0,200}}>){{1,4}}{_BLANK})?<{_CELL}": lambda _: "\n",
    rf"</{_CELL}": lambda _: "\n",
    rf"=>{_BLANK}string\(\d{{1,6}}\) |;s:\d{{1,6}}:": lambda _: " => ",  # as PHP dumps or stores a value
    r"%(?:25)?[0-7][\dA-Fa-f]": lambda code: unquote(unquote(code)).replace("\0", " "),
    r"\\{1,4}u00[2-7][\dA-Fa-f]": lambda code: chr(int(code[-2:], 16)),
    r"&(?:quot|apos|amp|lt|gt|#\d\d|#x[2-7][\dA-Fa-f]);": html.unescape,
    r"&nbsp;|[\xa0\u202f\u3000]": lambda _: " ",
}
# The lookahead changes no match. It spares trying each form at each letter.
_MARKUP = re.compile(r"(?=[\x1b\\^<*%&=;\xa0\u202f\u3000]| \[)(?:" + "|".join(f"({form})" for form in _FORMS) + ")")
_SHOWN = list(_FORMS.values())
_SIGNS = ("1b[", "^[", "</", "**", "[ref=", "%2", "%3", "\\u00", "&quot;", "&#", "&nbsp;", " string(", ";s:",
          *"\x1b\xa0\u202f\u3000")  # fmt: skip


def without_markup(find: Callable[[str], list[Span]], text: str) -> list[Span]:
    """What `find` finds in the text as it is shown, as places in the text itself."""
    marks = list(_MARKUP.finditer(text)) if any(map(text.__contains__, _SIGNS)) else []
    if not marks:
        return find(text)
    parts, at = [], 0
    for mark in marks:
        parts += [text[at : mark.start()], _SHOWN[(mark.lastindex or 1) - 1](mark[0])]
        at = mark.end()
    shown, places = "".join([*parts, text[at:]]), list(accumulate(map(len, parts)))
    starts, ends = places[::2], places[1::2]
    shifts = [0, *(mark.end() - end for mark, end in zip(marks, ends, strict=True))]
    spans = [(a + shifts[bisect_right(ends, a)], b + shifts[bisect_left(starts, b)]) for a, b in find(shown)]
    # What reads as an escape may be part of a secret, and markup within a word may be all that parts two words.
    may_mislead = any(parts[1::2]) or any(shown[at - 1 : at + 1].isalnum() for at in starts if at < len(shown))
    return spans + find(text) if may_mislead else spans
