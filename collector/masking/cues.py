"""Finds where any of many words begins, in one quick pass, so that an expression need be tried only there."""

import re
from collections.abc import Iterable, Iterator

from ahocorasick_rs import BytesAhoCorasick, Implementation

_BLOCK = 1 << 16  # searched at a time, to bound memory
_MOST_IN_A_DFA = 2000  # characters; each takes up to a kilobyte


def _narrowed(text: str) -> bytes:
    """One byte for each character, so that positions hold."""
    return text.encode("ascii", "replace")


class Cues:
    """Outside ASCII all characters look alike here: a cue says only where to look."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = list(words)
        self._longest = max(map(len, self.words))
        quickest = Implementation.DFA if sum(map(len, self.words)) <= _MOST_IN_A_DFA else None
        self._automaton = BytesAhoCorasick([_narrowed(word) for word in self.words], implementation=quickest)

    def find(self, text: str) -> Iterator[tuple[int, int]]:
        """Each start, with the index of the word there, in order."""
        for base in range(0, len(text), _BLOCK):
            block = _narrowed(text[base : base + _BLOCK + self._longest])
            if found := self._automaton.find_matches_as_indexes(block, overlapping=True):
                yield from sorted((base + start, word) for word, start, _ in found if start < _BLOCK)

    def matches(self, pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
        """What `pattern.finditer` gives, for a pattern whose every match begins with one of the words."""
        at = 0
        for start, _ in self.find(text):
            if start >= at and (match := pattern.match(text, start)):
                at = match.end()
                yield match
