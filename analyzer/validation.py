"""Checks for settings, and the way from plain JSON values back to their dataclasses."""

import dataclasses
import inspect
import math
import re
import types
import typing
from collections.abc import Mapping
from typing import Any, TypeVar

T = TypeVar("T")


def require_positive(settings: object, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        if value is not None and not 0 < value < math.inf:
            raise ValueError(f"{name} must be above 0, not {value}")


def require_iterations(settings: object, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        if value is not None and not 2 <= value <= 1000:
            raise ValueError(f"{name} must be from 2 to 1000, not {value}")


def require_patterns(settings: object, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        for pattern in (value,) if isinstance(value, str) else value or ():
            try:
                re.compile(pattern)
            except (re.error, OverflowError, RecursionError, ValueError) as error:
                raise ValueError(f"{name}: {pattern!r} is no regular expression: {error}") from None


def to_plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: to_plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: to_plain(item) for key, item in value.items()}
    return [to_plain(item) for item in value] if isinstance(value, tuple) else value


def from_plain(cls: type[T], value: object, name: str) -> T:
    """Unknown keys are passed over: a later release may have written them."""
    if not isinstance(value, Mapping):
        raise ValueError(f"{name} must be a mapping")
    hints = typing.get_type_hints(cls)
    parameters = inspect.signature(cls).parameters.values()
    if missing := [field.name for field in parameters if field.default is field.empty and field.name not in value]:
        raise ValueError(f"each of {name} needs {', '.join(missing)}")
    return cls(**{key: _convert(hints[key], item, key) for key, item in value.items() if key in hints})


def _convert(hint: Any, value: object, name: str) -> object:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return None if value is None else _convert(arguments[0], value, name)
    if origin is tuple and isinstance(value, list | tuple):
        return tuple(_convert(arguments[0], item, name) for item in value)
    if origin is Mapping and isinstance(value, Mapping):
        return {str(key): _convert(arguments[1], item, name) for key, item in value.items()}
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return from_plain(hint, value, name)
    if type(value) is hint or (hint is float and type(value) is int):
        return value
    raise ValueError(f"{name} cannot be {value!r}")
