"""YAML in, nested frozen dataclasses out.

The dataclasses are the schema. The loader walks YAML's node tree, not its values: nodes know their line, keep
duplicate keys, and let the wanted type decide what a word means, so that `no` stays text where text is wanted.
"""

import dataclasses
import difflib
import json
import math
import re
import types
from collections.abc import Collection, Mapping
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import yaml
from yaml.constructor import SafeConstructor
from yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from analyzer.printable import printable
from collector.errors import UserError

T = TypeVar("T")

_NULL = "tag:yaml.org,2002:null"
_MERGE = "tag:yaml.org,2002:merge"
_WANTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


class _Invalid(Exception):
    def __init__(self, node: Node, message: str) -> None:
        super().__init__(message)
        self.line = node.start_mark.line + 1


def load(schema: type[T], source: str | bytes, name: str) -> T:
    """Build `schema` from YAML text. Errors open with `name` and the line."""
    try:
        text = source if isinstance(source, str) else source.decode(json.detect_encoding(source))
        root = yaml.compose(text, yaml.SafeLoader)
        loaded: T = schema() if root is None else _convert(root, schema, "")
    except _Invalid as error:
        raise UserError(f"{name}:{error.line}: {printable(str(error))}") from None
    except yaml.MarkedYAMLError as error:
        raise UserError(_syntax_error(error, name)) from None
    except (yaml.YAMLError, UnicodeDecodeError):
        raise UserError(f"{name}: this is not UTF-8 or UTF-16 text. Save it as UTF-8") from None
    except RecursionError:
        raise UserError(f"{name}: nested too deeply to be a configuration") from None
    return loaded


def _syntax_error(error: yaml.MarkedYAMLError, name: str) -> str:
    mark = error.problem_mark or error.context_mark
    problem = ", ".join(filter(None, [error.context, error.problem]))
    if mark and "\xa0" in (mark.buffer or ""):
        line = (mark.buffer or "").partition("\xa0")[0].count("\n") + 1
        problem += f" (line {line} has a no-break space, which is not a space to YAML)"
    elif "'\\t'" in problem:
        problem = "found a tab; indent with spaces"
    elif error.context_mark and mark and error.context_mark.line != mark.line:
        problem += f" (it begins on line {error.context_mark.line + 1})"
    return f"{name}:{mark.line + 1 if mark else 1}: not valid YAML: {printable(problem)}"


def _convert(node: Node, kind: Any, path: str, default: Any = None) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return SafeConstructor().construct_object(node, deep=True)
    if origin in (Union, types.UnionType):
        return _either(node, arguments, path, default)
    if dataclasses.is_dataclass(kind):
        return _section(node, kind, path, default)
    if origin in (Mapping, dict):
        entries = _entries(node, path).items()
        return {key: _convert(value, arguments[1], _join(path, key)) for key, (_, value) in entries}
    if origin in (tuple, frozenset):
        items = node.value if isinstance(node, SequenceNode) else [] if node.tag == _NULL else [node]
        return origin(_convert(item, arguments[0], f"{path}[{index}]") for index, item in enumerate(items))
    if origin is Literal:
        return _choice(node, arguments, path)
    return _scalar(node, kind, path)


def _either(node: Node, kinds: tuple[Any, ...], path: str, default: Any) -> Any:
    if node.tag == _NULL and types.NoneType in kinds:
        return None
    errors = []
    for kind in kinds:
        if kind is not types.NoneType:
            try:
                return _convert(node, kind, path, default)
            except _Invalid as error:
                errors.append(error)
    raise errors[0]


def _section(node: Node, schema: Any, path: str, default: Any) -> Any:
    """Settings that are left out keep the values of `default`, which may differ from the class's own."""
    fields = {field.name: field for field in dataclasses.fields(schema) if field.init}
    kinds = get_type_hints(schema)
    entries = _entries(node, path)
    values = {name: getattr(default, name) for name in fields} if isinstance(default, schema) else {}
    for key, (key_node, value) in entries.items():
        if key not in fields:
            raise _Invalid(key_node, f"unknown setting {_join(path, key)!r}. {_hint(key, schema, path)}")
        values[key] = _convert(value, kinds[key], _join(path, key), values.get(key, _default(fields[key])))
    missing = [name for name, field in fields.items() if name not in values and _default(field) is dataclasses.MISSING]
    if missing:
        raise _Invalid(node, f"{path} needs {' and '.join(missing)}")
    try:
        return schema(**values)
    except (ValueError, UserError) as error:
        named = [entries[word][0] for word in re.findall(r"\w+", str(error)) if word in entries]
        raise _Invalid(named[0] if named else node, f"{path}: {error}" if path else str(error)) from None


def _default(field: dataclasses.Field[Any]) -> Any:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()


def _hint(key: str, schema: Any, path: str) -> str:
    kinds = get_type_hints(schema)
    names = [field.name for field in dataclasses.fields(schema) if field.init]
    for name in names:
        if dataclasses.is_dataclass(kinds[name]) and key in get_type_hints(kinds[name]):
            return f"Did you mean to indent it under {_join(path, name)!r}?"
    return _suggestion(key, names) or f"The settings here are: {', '.join(names)}"


def _suggestion(word: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(word.lower().replace("-", "_"), known, n=1)
    return f"Did you mean {close[0]!r}?" if close else ""


def _entries(node: Node, path: str) -> dict[str, tuple[Node, Node]]:
    """A mapping's keys with their nodes. A section whose lines are all commented out is empty."""
    if node.tag == _NULL:
        return {}
    if not isinstance(node, MappingNode):
        raise _Invalid(node, f"{path or 'the file'} must hold 'name: value' lines, not {_shown(node)}")
    merged: dict[str, tuple[Node, Node]] = {}
    own: dict[str, tuple[Node, Node]] = {}
    for key, value in node.value:
        if not isinstance(key, ScalarNode):
            raise _Invalid(key, f"a name must be text, not {_shown(key)}")
        if key.tag == _MERGE:
            for other in value.value if isinstance(value, SequenceNode) else [value]:
                merged = _entries(other, path) | merged
        elif key.value in own:
            first = own[key.value][0].start_mark.line + 1
            raise _Invalid(key, f"{_join(path, key.value)!r} is set twice; the first is on line {first}")
        else:
            own[key.value] = (key, value)
    return merged | own


def _choice(node: Node, choices: tuple[Any, ...], path: str) -> Any:
    spelled = {str(choice).lower(): choice for choice in choices}
    word = node.value.lower() if isinstance(node, ScalarNode) else ""
    if word in spelled:
        return spelled[word]
    message = f"{path} must be one of {', '.join(spelled)}, not {_shown(node)}. {_suggestion(word, spelled)}"
    raise _Invalid(node, message.rstrip(". "))


def _scalar(node: Node, kind: type, path: str) -> Any:
    if isinstance(node, ScalarNode) and node.tag != _NULL:
        if kind is str:
            return node.value
        value = SafeConstructor.bool_values.get(node.value.lower()) if kind is bool else _number(node.value, kind)
        if value is not None:
            return value
    quote = ". Put it in quotes" if kind is str and node.tag != _NULL else ""
    raise _Invalid(node, f"{path} must be {_WANTED[kind]}, not {_shown(node)}{quote}")


def _number(text: str, kind: type) -> float | None:
    """Numbers as people write them: YAML 1.1 would read `1e6` as text and `010` as eight."""
    try:
        number = float(text)
    except ValueError:
        return None
    if not math.isfinite(number):
        return None
    if kind is float:
        return number
    return int(number) if number.is_integer() else None


def _shown(node: Node) -> str:
    if isinstance(node, ScalarNode) and "://" in node.value:
        return "a URL"  # it may hold a secret
    if isinstance(node, ScalarNode):
        return "nothing" if node.tag == _NULL else repr(printable(node.value, 60))
    return "a list" if isinstance(node, SequenceNode) else "'name: value' lines"


def _join(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key
