"""Walks an event's data, asks every rule where the secrets are, and puts a mask over each.

A mask holds a short keyed hash. Equal secrets stay equal and different ones different, or trying five keys would look
like a loop. The key is random and never leaves the process, so a mask is no help in guessing a password.
"""

import hashlib
import secrets
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache, partial
from itertools import chain, islice
from typing import Any
from urllib.parse import unquote

from analyzer import events
from collector.config.masking import MaskingConfig
from collector.masking import by_cue, by_name, by_position, by_randomness, by_shape
from collector.masking.keywords import Hit, Keywords
from collector.masking.known_values import KnownValues
from collector.masking.markup import without_markup
from collector.masking.names import HINTS, LONGEST_NAME, is_identifier, secrecy_of
from collector.masking.personal import personal_rules
from collector.masking.values import Span, is_secret

MAX_DEPTH = 100
TOO_DEEP = "[masked: nested too deeply]"

_VALUE_FIELDS = ("value", "parametervalue", "default")
_LABELS = ("name", "key", "id", "label", "field", "selector")
_SHORT = 512
_MOST_SECRETS = 50_000  # a text with more is masked whole, which is quicker
_MOST_HITS = 100_000  # likewise, for keywords
_HASH_KEY = secrets.token_bytes(32)
_LETTERS = str.maketrans("0123456789abcdef", "ghjkmnpqrstvwxyz")
_SCHEMA = (events.Exec, events.Exit, events.ApiCall, events.ToolCall, events.ToolResult, events.AgentState)
# A user's pattern must not be able to break the log's own structure.
_FIELDS = frozenset(name for part in _SCHEMA for name in part.__annotations__)
_IDS = frozenset({"id", "response_id", "conversation", "parent_conversation"})

Rule = Callable[[str, list[Hit]], Iterator[Span]]
# Each rule is asked only about the places where one of its keywords stands, in any case.
_RULES: dict[Rule, set[str]] = {
    by_shape.tokens: {prefix.lower() for prefix in by_shape.PREFIXES},
    by_name.named_secrets: set(HINTS),
    by_position.in_statements: set(by_position.STATEMENTS),
    by_position.in_commands: set(by_position.COMMANDS),
    by_cue.after_cues: set(by_cue.CUES),
}
_RULES_OF = {word: [rule for rule in _RULES if word in _RULES[rule]] for word in chain(*_RULES.values())}
_KEYWORDS = Keywords(_RULES_OF, any_case=True)


def _mask_for(secret: str) -> str:
    digest = hashlib.blake2s(secret.encode(errors="surrogatepass"), key=_HASH_KEY, digest_size=5).digest()
    # Letters only: the detectors take runs of digits and of hex for ids, and compare without them.
    return f"[masked:{digest.hex().translate(_LETTERS)}]"


def _secrets(text: str, is_id: bool) -> list[Span]:
    if len(found := list(islice(_KEYWORDS.find(text), _MOST_HITS + 1))) > _MOST_HITS:
        return [(0, len(text))]
    hits: dict[Rule, list[Hit]] = {}
    for hit in found:
        for rule in _RULES_OF[hit[1]]:
            hits.setdefault(rule, []).append(hit)
    spans = [*by_shape.private_keys(text), *by_position.in_addresses(text), *by_cue.after_other_scripts(text)]
    spans += by_cue.in_literals(text)
    spans += () if is_id else by_randomness.random_words(text)
    for rule, its_hits in hits.items():
        spans.extend(rule(text, its_hits))
    return spans if len(spans) <= _MOST_SECRETS else [(0, len(text))]


def _label_in(record: dict[Any, Any]) -> str | None:
    """The name in {"name": "DB_PASSWORD", "value": ...}, or in a tool call that fills a form's field."""
    labels = (label for key, label in record.items() if isinstance(label, str) and str(key).lower().endswith(_LABELS))
    return next((label for label in labels if secrecy_of(label[-LONGEST_NAME:])), None)


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        elif start < end:
            merged.append((start, end))
    return merged


class Masker:
    def __init__(self, config: MaskingConfig) -> None:
        self._personal = personal_rules(config)
        self._known = KnownValues()
        self._masked_short = lru_cache(maxsize=2048)(self._masked)  # names, paths and commands come again and again

    def learn(self, value: str) -> None:
        """From now on `value` is masked wherever it stands, unless it is short or a path."""
        if self._known.add(value):
            self._masked_short.cache_clear()

    def learn_environment(self, env: Mapping[str, str]) -> None:
        for name, value in env.items():
            secrecy = secrecy_of(name[-LONGEST_NAME:])
            if secrecy and is_secret(secrecy, value):
                self.learn(value)
            for start, end in by_position.url_passwords(value) if "@" in value else ():
                self.learn(unquote(value[start:end]))

    def mask(self, data: dict[str, Any]) -> dict[str, Any]:
        """A masked copy."""
        masked = self._dict(data, 1)
        if "type" in data and str(data["type"]).replace("_", "").isalpha():
            masked["type"] = data["type"]
        return masked

    def _value(self, value: Any, depth: int) -> Any:
        if isinstance(value, str):
            return self.mask_text(value)
        if not isinstance(value, (dict, list, tuple)):
            return value
        if depth >= MAX_DEPTH:
            return TOO_DEEP
        if isinstance(value, dict):
            return self._dict(value, depth + 1)
        if value and all(isinstance(item, str) and "\0" not in item for item in value):
            return self.mask_text("\0".join(value)).split("\0")
        return [self._value(item, depth + 1) for item in value]

    def _dict(self, data: dict[Any, Any], depth: int, own_name: str | None = None) -> dict[Any, Any]:
        masked: dict[Any, Any] = {}
        for key, value in data.items():
            if key in _IDS and isinstance(value, str):
                masked[key] = self.mask_text(value, is_id=True)
            elif key in _FIELDS or not isinstance(key, str):
                masked[key] = value if type(value) is int else self._value(value, depth)
            else:
                name = (_label_in(data) or own_name) if key.lower() in _VALUE_FIELDS else None
                masked[self.mask_text(key)] = self._named(name or key, value, depth)
        return masked

    def _named(self, name: str, value: Any, depth: int) -> Any:
        secrecy = secrecy_of(name[-LONGEST_NAME:])
        if secrecy and isinstance(value, (str, int)) and is_secret(secrecy, str(value)):
            return _mask_for(str(value))
        if secrecy and isinstance(value, dict) and depth < MAX_DEPTH:
            return self._dict(value, depth + 1, name)
        is_id = is_identifier(name[-LONGEST_NAME:])
        if (secrecy or is_id) and isinstance(value, list) and depth < MAX_DEPTH:
            return [self._named(name, item, depth + 1) for item in value]
        return self.mask_text(value, is_id) if isinstance(value, str) else self._value(value, depth)

    def mask_text(self, text: str, is_id: bool = False) -> str:
        """An id is random by its nature, so that alone does not make it a secret."""
        return (self._masked_short if len(text) <= _SHORT else self._masked)(text, is_id)

    def _masked(self, text: str, is_id: bool) -> str:
        if not (spans := without_markup(partial(self._spans, is_id=is_id), text)):
            return text
        pieces, at = [], 0
        for start, end in _merged(spans):
            # The NULs between argv's items stay.
            pieces += [text[at:start], "\0".join(map(_mask_for, text[start:end].split("\0")))]
            at = end
        return "".join([*pieces, text[at:]])

    def _spans(self, text: str, is_id: bool) -> list[Span]:
        personal = self._personal_spans(text) if self._personal else ()
        return [*_secrets(text, is_id), *self._known.find(text), *personal]

    def _personal_spans(self, text: str) -> Iterator[Span]:
        offset = 0
        for item in text.split("\0"):
            for rule in self._personal:
                yield from ((offset + start, offset + end) for start, end in rule(item))
            offset += len(item) + 1


class MaskedOnDemand:
    """Stands for a text that may never be shown. `str` gives it, masked, and a serializer refuses it."""

    def __init__(self, text: str, masker: Masker) -> None:
        self._text, self._masker = text, masker

    def __len__(self) -> int:
        return len(self._text)

    def __str__(self) -> str:
        return self._masked

    @cached_property
    def _masked(self) -> str:
        return self._masker.mask_text(self._text)
