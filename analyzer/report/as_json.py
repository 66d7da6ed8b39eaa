"""The report as one JSON object, whose keys are the model's fields."""

import dataclasses
import json
from collections.abc import Iterator

from analyzer.report.model import Report


def render(report: Report) -> Iterator[str]:
    """In pieces. ASCII only, so that captured text is as harmless on a terminal as in a pipe."""
    yield from json.JSONEncoder(indent=2, default=_fields).iterencode(report)
    yield "\n"


def _fields(item: Report) -> dict[str, object]:
    return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
