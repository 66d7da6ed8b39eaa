"""Secrets that nothing announces: base64 and the like, known only by how random they are.

A wrong guess hides what nobody can read anyway. Hashes in hex, ids that say what they are, and whole files stay.
"""

import re
import string
from collections.abc import Iterator

from collector.masking.names import is_identifier
from collector.masking.values import LINE_BREAK, QUOTE, Span

_SHORTEST, _LONGEST = 22, 256  # 128 bits take 22 characters
_PEM_WIDTH = 64
_RARER_CASE = 7  # at least one character in so many is of each case
_SEPARATED = 8  # at most one in so many is a separator
_MEAN_PART = 3  # characters: words are longer

_CAPITALS = string.ascii_uppercase.encode()
_AS_ONES = bytes(byte < 128 and (chr(byte).isalnum() or byte in b"+/_-") for byte in range(256))
_WRAPPED = re.compile(
    rf"[A-Za-z0-9+/]{{64,71}}(?:(?:{LINE_BREAK}| ) *[A-Za-z0-9+/]{{64,70}}(?![A-Za-z0-9+/]))+"
    rf"(?:{LINE_BREAK} *[A-Za-z0-9+/]{{1,69}}=*(?=[\r\n\\]|\Z))?"
)
_PUBLIC = re.compile(r"-----BEGIN [A-Z ]*(?:CERTIFICATE|PUBLIC KEY|SIGNATURE)[A-Z ]*-----[^-]*\Z")
# What ends the text before the word: \n, %3D, a terminal's colour, or punctuation.
_LEAD = re.compile(r"(?<=\\)[nrt]|(?<=%)[\dA-F]{2}|(?<=[\[;])\d{1,3}m|[/-]{1,2}")
_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_IS_PATH = re.compile(r"(?:\A|/)[a-z]{3,}/|/[a-z]{4}[A-Za-z]*\Z|/.*[_-]|[_-].*/")  # no kind of base64 has both
_SEGMENT = re.compile(rf"[^/]{{{_SHORTEST},}}")
_SAYS_ITS_KIND = re.compile(r"[a-z][a-z\d]{1,15}[_-]")  # toolu_, chatcmpl-, sha512-
_FILE_ENDING = re.compile(r"\.[a-z][a-z\d]{1,4}\b")
_NAME_BEFORE = re.compile(rf"\b(\w+){QUOTE}? ?[:= \0] ?{QUOTE}?\Z")
# Hex of a key's length is a hash too, unless it fills a variable, is given to a constructor, or follows an API's
# version in place of a resource.
_HEX_KEY = re.compile(r"(?:[\w/-]*/v\d/)?((?:0x)?(?:[\da-f]{16}){2,4})")
_TAKES_A_KEY = re.compile(rf"\b(?:[A-Z][A-Z\d_]*={QUOTE}?|[A-Z]\w*\(b?{QUOTE})\Z")
_BASE32 = re.compile(r"(?=(?:[A-Z]*\d){2})(?:[A-Z2-7]{32}){1,2}")  # the seed of one-time codes


def random_words(text: str) -> Iterator[Span]:
    narrow = text.encode("ascii", "replace")
    ones, at = narrow.translate(_AS_ONES) + b"\0", 0
    while (start := ones.find(b"\1" * _SHORTEST, at)) >= 0:
        at = ones.find(0, start)
        if (run := narrow[start:at]).isupper() and b"_" in run and len(run) < _PEM_WIDTH:
            continue  # a variable, of which Codex puts hundreds before each command
        if (key := _in_one_case(text, start, at)) and not _is_a_name(text, start, at):
            yield key
            continue
        if (len(run) - len(run.translate(None, _CAPITALS))) * _RARER_CASE < _SHORTEST:
            continue  # as nearly all are: a path, or a name in code
        line = max(start, narrow.rfind(b"-", start, at) + 1)  # a diff marks its lines
        if lines := _WRAPPED.match(text, line):
            # Lines as wide as PEM's may be any part of a private key, unless a first line says that they are public.
            at = lines.end()
            if not (lines[0].isupper() or _PUBLIC.search(text, max(0, line - 100), line)):
                yield lines.span()
        elif at - start <= _LONGEST:
            spans = _words(text, lead.end() if (lead := _LEAD.match(text, start)) else start, at)
            yield from (span for span in spans if _is_random(text[slice(*span)]) and not _is_a_name(text, *span))


def _in_one_case(text: str, start: int, end: int) -> Span | None:
    if end - start > _LONGEST:
        return None
    if key := _HEX_KEY.fullmatch(text, start, end):
        is_announced = key.start(1) > start or _TAKES_A_KEY.search(text, max(0, start - 48), start)
        return key.span(1) if is_announced else None
    return (start, end) if _BASE32.fullmatch(text, start, end) else None


def _words(text: str, start: int, end: int) -> list[Span]:
    """In base64 a slash is a character like any other. In a path or an address, each segment stands alone."""
    kind = _SAYS_ITS_KIND.match(text, start)
    if text[start - 1 : start] == "." or _IS_PATH.search(text[kind.end() if kind else start : end]):
        return [segment.span() for segment in _SEGMENT.finditer(text, start, end)]
    return [(start, end)]


def _is_random(word: str) -> bool:
    parts = _PARTS.findall(word)
    length = sum(map(len, parts))
    if length >= _MEAN_PART * len(parts) or (len(word) - length) * _SEPARATED > len(word):
        return False
    return all(sum(map(is_of_case, word)) * _RARER_CASE >= length for is_of_case in (str.isupper, str.islower))


def _is_a_name(text: str, start: int, end: int) -> bool:
    if _SAYS_ITS_KIND.match(text, start) or _FILE_ENDING.match(text, end):
        return True
    before = _NAME_BEFORE.search(text, max(0, start - 48), start)
    return bool(before and is_identifier(before[1]))
