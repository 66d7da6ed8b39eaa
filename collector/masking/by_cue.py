"""Values that have no name, but look like a password: near a cue such as "password", or passed to a call."""

import re
from collections.abc import Iterator

from collector.masking.keywords import Hit
from collector.masking.values import LINE_BREAK, NEAR, QUOTE, Secrecy, Span, bare, is_secret, looks_random, quoted

# The word for a password in other languages, or its stem. Keywords are ASCII, so the rest are looked for apart.
_TRANSLATIONS = ("kennwort", "wachtwoord", "senha", "contrase", "mot de passe", "salasana", "heslo", "kata sandi")
_BEYOND_ASCII = (
    "арол",
    "密码",
    "密碼",
    "口令",
    "パスワード",
    "비밀번호",
    "asło",
    "ösenord",
    "şifre",
    "Şifre",
    "المرور",
)
# Calls and commands that take a password among other arguments.
_TAKERS = (
    "securestring",
    "connect(",
    "connection(",
    "pdo(",
    "net use",
    "setuser",
    "keychain",
    " /u:",
    " /ru ",
    "wifi:",
    "totp",
)
CUES = ("passw", "passphrase", "pw ", "secret ", *_TRANSLATIONS, *_TAKERS)

_NEAR = 80  # characters
_LINE_END = re.compile(r"[\r\n]|\\[rn]")
_ASSIGNS = re.compile(r"""[^\W\d]{0,3}["']? ?[:=：] ?""")
_WORD = re.compile(r"(?!-)[A-Za-z0-9!#$%&*+?@^_./<\[(-]+")
# The next line that is not empty, if it is one word. One in quotes may have its number or its type before it.
_ALONE_BELOW = re.compile(
    rf"(?:[^\r\n\\]|\\(?![rn])){{0,{NEAR}}}(?:{LINE_BREAK}[ \t]{{0,80}}){{1,2}}"
    rf"(?:(?:[\w()]{{1,16}} )?{QUOTE})?({_WORD.pattern}){QUOTE}? {{0,8}}(?:{LINE_BREAK}|\Z)"
)
# One word in quotes, perhaps after a user's name. A pattern that begins with a fixed character is searched quicker.
_LITERALS = [
    re.compile(
        rf"{quote}([A-Za-z][\w.@-]{{0,63}}:)?"
        r"""(?![A-Za-z_-]{0,64}[\\"'])"""  # as most are: letters alone
        rf"(?!%)([A-Za-z0-9!#$%&*+?@^_-]{{8,64}})(?<!%\d\dd){QUOTE}"  # %Y%m%d and job-%03d are formats
    )
    for quote in "\"'"
]
_OPENS_AN_ARGUMENT = re.compile(rf"[(,] ?b?{QUOTE}\Z")
# What rules for passwords ask for: three of these.
_KINDS = tuple(map(re.compile, ("[a-z]", "[A-Z]", "[0-9]", r"[!#$%&*+?@^]\w")))
_SEED = re.compile(r"(?=[A-Z]*\d+[A-Z])[A-Z2-7]{16}")  # of one-time codes
_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def after_cues(text: str, hits: list[Hit]) -> Iterator[Span]:
    for at, cue in hits:
        yield from _following(text, at + len(cue), is_name=cue in _TRANSLATIONS)


def after_other_scripts(text: str) -> Iterator[Span]:
    for cue in () if text.isascii() else filter(text.__contains__, _BEYOND_ASCII):
        for name in re.finditer(cue, text):
            yield from _following(text, name.end(), is_name=True)


def in_literals(text: str) -> Iterator[Span]:
    """A string that is a call's whole argument, or the second half of "user:password"."""
    for literal in (match for pattern in _LITERALS for match in pattern.finditer(text)):
        start, end = literal.start(2), literal.end()
        is_argument = text.startswith((",", ")"), end) and _OPENS_AN_ARGUMENT.search(text, max(0, start - 8), start)
        if (literal[1] or is_argument) and _looks_like_a_password(literal[2]):
            yield literal.span(2)


def _following(text: str, at: int, *, is_name: bool) -> Iterator[Span]:
    if is_name and (operator := _ASSIGNS.match(text, at)):
        span = quoted(text, operator.end()) or bare(text, operator.end())
        if text[slice(*span)].isascii() and is_secret(Secrecy.PASSWORD, text[slice(*span)]):
            yield span
    end = _LINE_END.search(text, at, at + _NEAR)
    for word in _WORD.finditer(text, at, end.start() if end else at + 2 * _NEAR):
        value = word[0].rstrip(".?")
        is_whole = word.start() > at or not text[at - 1].isalpha() or not text[at - 1].isascii()
        if is_whole and word.start() < at + _NEAR and _looks_like_a_password(value):
            yield word.start(), word.start() + len(value)
    alone = _ALONE_BELOW.match(text, at)
    if (
        alone
        and "/" not in alone[1]
        and (_looks_like_a_password(alone[1]) or (looks_random(alone[1]) and alone[1].isalnum()))
    ):
        yield alone.span(1)


def _looks_like_a_password(value: str) -> bool:
    if _SEED.fullmatch(value):
        return True
    if len(value) < 8 or sum(bool(kind.search(value)) for kind in _KINDS) < 3 or not is_secret(Secrecy.LIKELY, value):
        return False
    # A name in code is made of words, and its digits end them: OAuth2Client, sha256Digest.
    parts = _PARTS.findall(value)
    is_wordy = len(parts) > 1 and 2 * sum(len(part) < 3 for part in parts) < len(parts)
    return not (is_wordy and value.replace("-", "_").isidentifier())
