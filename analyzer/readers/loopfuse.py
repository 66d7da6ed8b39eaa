"""Loopfuse's own log.

This is the hot path of `analyze`. A block of lines is parsed and checked in a few passes that run in C; only a block
with something odd in it is gone through line by line.
"""

from operator import itemgetter
from typing import Any, cast

import orjson

from analyzer.events import FORMAT_VERSION, Event
from analyzer.readers.records import MALFORMED, Record, is_blank, milliseconds, parse_line

_SHAPE = {"timestamp": int, "event_type": str, "pid": int, "comm": str, "agent": str, "data": dict}
_NUMBERS = frozenset(
    {"ppid", "exit_code", "signal", "duration_ms", "status", "input_tokens", "output_tokens", "cost_usd"}
)
_CHECKS = [(itemgetter(name), {kind}) for name, kind in _SHAPE.items()]


def recognises(record: Record) -> bool:
    return as_event(dict(record)) is not None


def parse_block(lines: list[bytes]) -> tuple[list[Event], int]:
    """The events in `lines`, and how many lines that are not blank held none."""
    try:
        records = list(map(orjson.loads, lines))
        if all(set(map(type, map(field, records))) == kind for field, kind in _CHECKS):
            return records, 0
    except (ValueError, KeyError, TypeError):
        pass
    parsed = [as_event(parse_line(line)) for line in lines if not is_blank(line)]
    events = [event for event in parsed if event is not None]
    return events, len(parsed) - len(events)


def as_event(record: Any) -> Event | None:
    """`record` with its optional fields filled in; None if it is no event."""
    try:
        if not isinstance(record["event_type"], str) or not isinstance(record["data"], dict):
            return None
        moment = record["timestamp"]
        if type(moment) is not int:
            record["timestamp"] = milliseconds(moment) if isinstance(moment, str) else int(moment)
            _mend_numbers(record["data"])
        record["pid"] = int(record.get("pid") or 0)
    except MALFORMED:
        return None
    record.setdefault("v", FORMAT_VERSION)
    record["comm"] = str(record.get("comm") or "")
    record["agent"] = str(record.get("agent") or "")
    return cast(Event, record)


def _mend_numbers(data: Record) -> None:
    """A tool that turned the timestamp into text or a fraction has done so to the other numbers too."""
    for name in _NUMBERS.intersection(data):
        if data[name] is not None:
            data[name] = float(data[name]) if name == "cost_usd" else int(float(data[name]))
