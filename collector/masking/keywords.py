"""Finds where any of many words begins, in one quick pass, so that an expression need be tried only there."""

from collections.abc import Iterable, Iterator
from operator import itemgetter

from ahocorasick_rs import BytesAhoCorasick, Implementation

Hit = tuple[int, str]  # where a word begins, and the word

_BLOCK = 1 << 16  # searched at a time, to bound memory
_MOST_IN_A_DFA = 3000  # characters; each takes up to a kilobyte


def _narrowed(text: str) -> bytes:
    """One byte for each character, so that positions hold."""
    return text.encode("ascii", "replace")


class Keywords:
    """Outside ASCII all characters look alike here: a hit says only where to look."""

    def __init__(self, words: Iterable[str], *, any_case: bool = False) -> None:
        """With `any_case`, the words are given in lower case."""
        self._words, self._any_case = sorted(words, key=len, reverse=True), any_case
        self._longest = max(map(len, self._words))
        kind = Implementation.DFA if sum(map(len, self._words)) <= _MOST_IN_A_DFA else None
        self._automaton = BytesAhoCorasick(list(map(_narrowed, self._words)), implementation=kind)

    def find(self, text: str) -> Iterator[Hit]:
        """In order, overlapping ones included. Of those that begin in one place, the longest comes first."""
        for base in range(0, len(text), _BLOCK):
            block = _narrowed(text[base : base + _BLOCK + self._longest])
            block = block.lower() if self._any_case else block
            if found := self._automaton.find_matches_as_indexes(block, overlapping=True):
                found.sort(key=itemgetter(1, 0))
                yield from [(base + start, self._words[word]) for word, start, _ in found if start < _BLOCK]
