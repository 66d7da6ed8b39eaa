"""Which names announce a secret. `DB_PASSWORD_READONLY` does; `max_tokens` and `PASSWORD_FILE` do not."""

import re
from functools import lru_cache
from typing import NamedTuple

from collector.masking.values import Secrecy, Span, is_secret, word_set

LONGEST_NAME = 80

# Names that hold no word for a secret. Their words may be joined in any way.
_PHRASES = {
    **{f"{use} code": Secrecy.DIGITS for use in ("pin", "otp", "totp", "mfa", "token", "verification", "security")},
    **{f"{use} code": Secrecy.CODE for use in ("recovery", "backup", "access", "activation")},
    **dict.fromkeys(("pin", "otp", "totp", "cvv", "cvc"), Secrecy.DIGITS),
    **dict.fromkeys(("snmp community", "server community", "rocommunity", "rwcommunity"), Secrecy.TOKEN),
    "community": Secrecy.LIKELY,
    **dict.fromkeys(("device code", "access signature"), Secrecy.DOUBTFUL),
}

_MAY_BE_KEYS = word_set("hmac license licence seed login")

# Every name of a secret holds one of these.
HINTS = word_set(
    "key token secret pass pw psw psk cred auth cookie bearer _pat salt pepper mnemonic _phrase jwt "
    "sessid sessionid session_id session-id session= sid="
).union(_MAY_BE_KEYS, (phrase.replace(" ", joint) for phrase in _PHRASES for joint in (" ", "_", "-", "")))

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PASSWORDS = ("password", "passwort", "passwd", "passphrase", "passcode", "pswd", "secret", "masterauth")
_ABBREVIATIONS = ("pass", "pwd", "pw", "psw", "psk")
_TOKENS = ("token", "apikey", "accesskey", "secretkey", "privatekey", "authkey", "bearer", "sessid", "sessionid")
_CREDENTIALS = word_set("auth pat cred creds credential credentials salt pepper")
_SESSIONS = ("session", "session id", "sid")
_PLURALS = word_set("keys apikeys tokens secrets passwords codes")

_SECRET_KEYS = word_set(
    "api secret private access auth signing encryption master license account client subscription shared preshared "
    "unseal recovery"
)
# After these words, a key, a token or a pass is of another kind.
_OTHER_MEANINGS = {
    "key": word_set(
        "cache public pub primary foreign sort partition idempotency object row hash lock routing host gpg"
    ),
    "token": word_set(
        "page next continuation cursor sync pad eos bos unk sep cls mask special max min per start end stop first "
        "last cancel cancellation progress"
    ),
    "pass": word_set("first second last single should must to all tests"),
}
_OTHER_PASSES = word_set("bypass compass surpass encompass overpass multipass lowpass highpass bandpass oldpwd getpass")
# After the secret's word, these say that the value describes the secret. Only the first kind can look random.
_RANDOM_IDENTIFIERS = word_set("id ids hash sha digest fingerprint")
_IDENTIFIERS = _RANDOM_IDENTIFIERS | word_set("arn file path dir url uri endpoint name type model version")
_DESCRIPTIONS = word_set(
    "filename names hasher ref env var prefix header field input label placeholder hint prompt title description "
    "message error length len size count limit usage budget min max policy pattern regex format algorithm method "
    "mode provider manager store backend source enabled required authentication encryption expiry expires "
    "expiration ttl timeout at stdin fd command"
)
_SAME_VALUE = word_set(
    "base value string data plain plaintext raw prod production dev staging test live old new backup b bedrock"
)
_NEGATIONS = word_set("no ask prompt has is use without require show reset forgot skip")


@lru_cache(maxsize=4096)
def secrecy_of(name: str) -> Secrecy | None:
    words = [word.lower() for word in _WORD.findall(name)]
    if len(words) > 6 and len(name) < 3 * len(words) and not (name.isupper() or name.islower()):  # a piece of base64
        return None
    while len(words) > 1 and words[-1] in _SAME_VALUE:
        words.pop()
    secrecy = _of_words(words, name)
    if words and words[-1] in _PLURALS:
        return secrecy or _of_several([*words[:-1], words[-1][:-1]], name)
    # These endings say little, so they never lower what the rest of the name says.
    if by_phrase := _of_phrase(words):
        return Secrecy.PASSWORD if secrecy else by_phrase
    if secrecy is None and not _MAY_BE_KEYS.isdisjoint(words[-1:]):
        return Secrecy.DOUBTFUL
    if secrecy is None and any(ending in _SESSIONS for ending in _endings(words)):
        return Secrecy.SESSION
    if secrecy in (None, Secrecy.DOUBTFUL) and words[-1:] == ["jwt"]:
        return Secrecy.LIKELY if name.isupper() else Secrecy.DOUBTFUL
    return secrecy


@lru_cache(maxsize=4096)
def is_identifier(name: str) -> bool:
    """Whether a random value under this name only tells one thing from another."""
    return any(word.lower() in _RANDOM_IDENTIFIERS for word in _WORD.findall(name)[-1:])


@lru_cache(maxsize=4096)
def is_plural(name: str) -> bool:
    return any(word.lower() in _PLURALS for word in _WORD.findall(name))


def _endings(words: list[str]) -> list[str]:
    """The last three words, the last two and the last one."""
    return [" ".join(words[-count:]) for count in (3, 2, 1)]


def _of_phrase(words: list[str]) -> Secrecy | None:
    return next(filter(None, map(_PHRASES.get, _endings(words))), None)


def _of_several(singular: list[str], name: str) -> Secrecy | None:
    """Under a plural, a value is as likely to be a count or a name."""
    secrecy = _of_phrase(singular) or _of_words(singular, name)
    if secrecy is Secrecy.CODE:
        return secrecy
    return secrecy and (Secrecy.LIKELY if singular[-1] == "password" else Secrecy.DOUBTFUL)


def _of_words(words: list[str], name: str) -> Secrecy | None:
    if not words or words[-1] in _IDENTIFIERS or (words[0] in _NEGATIONS and len(words) > 1):
        return None
    if secrecy := _of_last_word(words, name):
        return secrecy
    # Any other word may follow. In a setting's name it says whose secret this is; in code it may mean anything.
    for end in range(len(words) - 1, 0, -1):
        if secrecy := _of_last_word(words[:end], name):
            if any(word in _DESCRIPTIONS or word in _IDENTIFIERS for word in words[end:]):
                return Secrecy.DOUBTFUL
            if secrecy is Secrecy.PASSWORD and (end > 1 or words[0] != "pass"):
                is_setting = "_" in name and (name.isupper() or end > 1) and words[end - 1] != "secret"
                return secrecy if is_setting else Secrecy.LIKELY
            return Secrecy.LIKELY if secrecy is Secrecy.TOKEN and (name.isupper() or end > 1) else Secrecy.DOUBTFUL
    return None


def _of_last_word(words: list[str], name: str) -> Secrecy | None:
    last, before = words[-1], words[-2] if len(words) > 1 else ""
    is_a_wallets = (last == "mnemonic" and name.isupper()) or (last == "phrase" and before in ("seed", "recovery"))
    if last.endswith(_PASSWORDS) or is_a_wallets:
        return Secrecy.PASSWORD
    if before in _OTHER_MEANINGS.get(last, ()) or last in _OTHER_PASSES:
        return Secrecy.DOUBTFUL if last == "pass" else None
    if last.endswith(_ABBREVIATIONS):
        # Alone, these are also a test's verdict and the working directory.
        return Secrecy.LIKELY if name.lower() in ("pass", "pwd", "pw") else Secrecy.PASSWORD
    if last in ("authorization", "cookie"):
        return Secrecy.HEADER
    if last.endswith(_TOKENS) or (last == "key" and before in _SECRET_KEYS):
        return Secrecy.TOKEN
    if last in _CREDENTIALS:
        return Secrecy.LIKELY if name.isupper() else Secrecy.DOUBTFUL
    # A bare "key" is a map's; OPENAI_KEY is a secret, and KEY and --key may be.
    if last != "key" or name.rstrip("s") in ("key", "Key"):
        return None
    return Secrecy.LIKELY if before and name.isupper() else Secrecy.DOUBTFUL


_LOOSER = {
    Secrecy.PASSWORD: Secrecy.LIKELY,
    Secrecy.TOKEN: Secrecy.LIKELY,
    Secrecy.HEADER: Secrecy.DOUBTFUL,
    Secrecy.LIKELY: Secrecy.DOUBTFUL,
}


class Name(NamedTuple):
    text: str  # all of it, not the name alone
    start: int
    end: int
    secrecy: Secrecy

    @property
    def word(self) -> str:
        return self.text[self.start : self.end]

    @property
    def loosely(self) -> Secrecy:
        """The lower secrecy of a value that stands near the name without being assigned to it."""
        return _LOOSER.get(self.secrecy, self.secrecy)

    def follows(self, pattern: re.Pattern[str], within: int = 48) -> re.Match[str] | None:
        return pattern.search(self.text, max(0, self.start - within), self.start)

    def check(self, span: Span | None, secrecy: Secrecy) -> list[Span]:
        return [span] if span and is_secret(secrecy, self.text[slice(*span)]) else []
