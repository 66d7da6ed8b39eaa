"""Markup may stand between a name and its value, or within either, as the colour codes of `grep --color` do."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import accumulate

from collector.masking.values import Span

_MARKUP = re.compile(
    r"""(
        (?:\x1b|\\{1,4}(?:u001|x1)b|\^\[) (?:\[[\d;:]{0,40}[mK]|\(B)  # a terminal's, also escaped
      | </?(?:b|i|em|strong|code|span)(?:\ class="[\w\ -]{0,40}")?>
      | \*\*(?:(?=[^\W\d])|(?<=[^\W\d]\*\*))
      | \ (?:\[active\]\ )?\[ref=\w{1,8}\]  # in a browser tool's outline of a page
    )""",
    re.VERBOSE,
)
_SIGNS = ("\x1b", "1b[", "^[", "</", "**", "[ref=")


def without_markup(find: Callable[[str], list[Span]], text: str) -> list[Span]:
    """What `find` finds in the text as it is shown, as places in the text itself."""
    parts = _MARKUP.split(text) if any(map(text.__contains__, _SIGNS)) else ()
    if len(parts) < 2:
        return find(text)
    shown, places = "".join(parts[::2]), list(accumulate(map(len, parts[:-1:2])))
    shifts = list(accumulate(map(len, parts[1::2]), initial=0))
    spans = [(a + shifts[bisect_right(places, a)], b + shifts[bisect_left(places, b)]) for a, b in find(shown)]
    # Markup within a word may also be all that parts two words.
    is_in_a_word = any(shown[place - 1 : place + 1].isalnum() for place in places if place < len(shown))
    return spans + find(text) if is_in_a_word else spans
