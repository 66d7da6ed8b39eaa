"""Where a value ends, and whether it could be a secret.

An argv list comes as one text with NUL between the items, so that a flag and its value are seen together.
"""

import re
from collections.abc import Iterator
from enum import Enum

Span = tuple[int, int]

QUOTE = r"""(?:'"'"'|'\\''|\\{0,3}["'])"""  # as it is, nested in a shell's quotes, or escaped in JSON
GAP = r"[ \t\0]"
# What a tool puts before each line: its number, perhaps with its file; a diff's or a quote's mark; a container's name.
_MARGIN = (
    r"(?: {0,8}\d{1,6}(?:[→\t:]| ?\||\\t)|[\w-]{0,64}[./][\w./-]{1,160}(?::\d{1,6}:|-\d{1,6}-)"
    r"|[\w.-]{1,64}-\d{1,2} {1,32}\||[+>]|-(?!-[^ ]))?"
)
LINE_BREAK = rf"(?:\r?\n|(?:\\r)?\\n){_MARGIN}"  # real or escaped
LINE_START = rf"(?:\A{_MARGIN}|{LINE_BREAK})"
SPACE = rf"(?:(?:\n|\\n){_MARGIN}|[^\S\n]|\\[rt])"
NEXT_LINE = re.compile(rf"{LINE_BREAK}( {{0,80}})")
REST_OF_LINE = re.compile(r"(?:[^\r\n\0\\]|\\[^rn])*")
NEAR = 256  # characters in which a rule looks for the other half of a pair


class Secrecy(Enum):
    """What the text around a value says about it, and so how much the value must show by itself."""

    PASSWORD = "any value is secret"
    TOKEN = "a value is secret unless it is very short or a sentence"
    HEADER = "like a token, but it may hold spaces"
    LIKELY = "a value is secret if it is no word, number or file name"
    DOUBTFUL = "only a random-looking value is secret"
    SESSION = "likewise, but a UUID names an agent's session, and opens nothing"
    DIGITS = "a number of three digits or more is secret"
    CODE = "like LIKELY, and so are six digits or more, in groups too"


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NO_VALUES = word_set(
    "true false yes no on off none null nil undefined required optional str string bytes bool boolean int any text "
    "missing invalid incorrect correct expired unset empty hidden redacted unknown include omit same-origin "
    "base64 base64url sha256 sha512 argon2 oauth2 scram-sha-256"
)
# A variable, a template, a placeholder, a count, or something that is masked already.
_REFERENCE = re.compile(
    r"\$[A-Z_][A-Z0-9_]*|\$[a-z_]+|\$\d|\$[({].*|`.*|\{\{.*|\{[\w.\[\]()]*\}?|<[\w -]*>|%s|%\(?\w+(?:%|\)s)"
    r"|\W{1,2}|[*.•…-]+|x{3,}|\d{1,3}|.*\[masked.*",
    re.DOTALL,
)
_PATH = re.compile(r"(?:~|\.{0,2})/[\w.@ /-]*|[a-z]+://[^@?]*")
_RANDOM = re.compile(
    r"(?!(?:[A-Z][a-z]{2,16}\d?){2,8}[A-Z][a-z]+\Z)(?=\D*\d)(?=[^A-Za-z]*[A-Za-z])[A-Za-z0-9+/=_.~:-]{16,}"
)
UUID = re.compile(r"[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}")
_GROUPS = re.compile(r"(?=\D*\d)(?:[A-Za-z\d]{4,6}(?:-[A-Za-z\d]{4,6}){1,7}|\d{6,16})")
_SERIAL = re.compile(r"(?=.*(?:\d[A-Z]|[A-Z]\d))[A-Z\d]{4,6}(?:-[A-Z\d]{4,6}){2,7}")
_UNBROKEN = re.compile(r"[A-Za-z0-9+]{12}")
_NO_WORD = re.compile(r"[A-Za-z][_.-]?\d|\d[A-Za-z]|\w[!@#$%^&*+]+\w|(?:[a-z][A-Z]{1,3}[a-z]?){3}")
# A file, an address, code, a version, a quantity, a constant's name, or a test's.
_ORDINARY = re.compile(
    r".*(?:\.[a-z]{1,4}(?::\d+)*|[\s(\[{<=\\].*|\w\.[a-z_]{4,}|::.*)|[/.~-].*|[a-z_.-]+/[\w./-]*"
    r"|v?\d[\d.,:TZ-]*[a-z-]{0,6}"
    r"|[A-Z][A-Z\d]*(?:[_-][A-Z\d]+)+|[Tt]est[A-Z_].*",
    re.DOTALL,
)

_OPENING_QUOTE = re.compile(rf"(?:[bfruNE](?=[\"']))?((?:\\?\"){{3}}|'''|{QUOTE})")
QUOTED = {
    '"': re.compile(r'(?:[^"\\\n\0]|\\.){0,4096}(?=")'),
    "'": re.compile(r"""(?:'"'"'|'\\''|[^'\n\0]){0,4096}(?=')"""),
}
_CLOSES = re.compile(r"[ ,)\n\0]|; |\Z")
_LONGEST_QUOTED = 4096
_SHELL_WORD = re.compile(r"""(?:[^\s\0"'`;&|\\]|[&|](?![&|\s])|\\(?![nrt"'\\\s])){0,4096}""")
_REST_OF_ITEM = re.compile(r"[^\0]*")
_NEXT_WORD = re.compile(rf"{QUOTE}?(?:[ \t]|\\\n){{1,64}}(?![|&#]|\d?[<>])")


def is_path(value: str) -> bool:
    # One base64 key in 64 starts with a slash too, but two in five of its letters are capitals.
    return _PATH.fullmatch(value) is not None and (len(value) < 20 or sum(map(str.isupper, value)) * 5 < len(value))


def looks_random(value: str) -> bool:
    return bool(_RANDOM.fullmatch(value) and _UNBROKEN.search(value))


def is_secret(secrecy: Secrecy, value: str) -> bool:
    if secrecy is Secrecy.DIGITS:
        return value.isdigit() and len(value) >= 3
    if secrecy is Secrecy.CODE:
        return bool(_GROUPS.fullmatch(value)) or is_secret(Secrecy.LIKELY, value)
    if not value or value.lower() in _NO_VALUES or _REFERENCE.fullmatch(value) or is_path(value):
        return False
    if secrecy is Secrecy.PASSWORD:
        return True
    if secrecy is Secrecy.DOUBTFUL:
        return looks_random(value) or bool(_SERIAL.fullmatch(value))
    if secrecy is Secrecy.SESSION:
        return looks_random(value.replace("%", "")) and not UUID.search(value)
    if secrecy is Secrecy.LIKELY:
        is_odd = 6 <= len(value) <= 256 and _NO_WORD.search(value) and not _ORDINARY.fullmatch(value)
        return bool(is_odd) or looks_random(value)
    return len(value) >= 6 and (secrecy is Secrecy.HEADER or " " not in value)


def quoted(text: str, at: int) -> Span | None:
    """What stands between the quotes that open at `at`."""
    opening = _OPENING_QUOTE.match(text, at)
    # In grep "password=" file, the quote closes a string.
    if not opening or (_CLOSES.match(text, opening.end()) and not opening[1].endswith(('""', "'''"))):
        return None
    quote, start = opening[1], opening.end()
    if quote in QUOTED:
        content = QUOTED[quote].match(text, start)
        end = content.end() if content else -1
    else:
        end = text.find(quote, start, start + _LONGEST_QUOTED)
    return (start, end) if end >= 0 else bare(text, start)


def bare(text: str, at: int, pattern: re.Pattern[str] = _SHELL_WORD) -> Span:
    value = match[0] if (match := pattern.match(text, at)) else ""
    return at, at + len(value.rstrip(", " if "(" in value else ",) "))


def argument(text: str, start: int, at: int) -> Span:
    """The rest, from `at`, of the argument whose separator from the one before is at `start`."""
    if text[start] == "\0":
        return match.span() if (match := _REST_OF_ITEM.match(text, at)) else (at, at)
    quote = next((quote for quote in QUOTED if quote in text[start:at]), None)
    if quote and (rest := QUOTED[quote].match(text, at)):
        return rest.span()
    return quoted(text, at) or bare(text, at)


def arguments(text: str, at: int, most: int = 32) -> Iterator[Span]:
    """The words of a command from `at`, which is the end of a word, up to a pipe, a redirection or its end."""
    for _ in range(most):
        if text.startswith("\0", at):
            span = argument(text, at, at + 1)
        elif gap := _NEXT_WORD.match(text, at):
            span = quoted(text, gap.end()) or bare(text, gap.end())
        else:
            return
        yield span
        at = span[1]
