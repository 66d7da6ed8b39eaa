"""Events as text for a terminal. Every captured string passes through `printable`, so it cannot drive the terminal."""

import os
from collections.abc import Callable
from typing import Any, TextIO

from analyzer.events import Event
from analyzer.printable import printable
from analyzer.report.words import alert_details, amount, clock, dollars, duration, plural
from collector.sinks.wording import cost_of

_WIDTH = 300
_RED, _YELLOW, _MAGENTA, _RESET = "\x1b[1;31m", "\x1b[1;33m", "\x1b[1;35m", "\x1b[0m"
_TROUBLE = ("blind", "lost", "overflow", "fault")
_NOTABLE = {("agent", "start"), ("agent", "end"), *(("status", kind) for kind in _TROUBLE)}

Data = dict[str, Any]


def is_notable(event: Event) -> bool:
    """Whether someone who did not ask for every event should see this one."""
    kind = event["event_type"]
    return kind in ("alert", "breaker") or (kind, str(event["data"].get("type"))) in _NOTABLE


def describe(event: Event, colour: bool = False, script: str = "") -> str:
    """One line for an event; for an alert or a breaker action, indented details follow."""
    kind, data = event["event_type"], event["data"]
    try:
        label, text, *details = _DESCRIBERS.get(kind, _unknown)(data)
    except (TypeError, ValueError, AttributeError, OverflowError):  # a log may hold fields of any type
        label, text, *details = _unknown(data)
    label = f"{printable(label, 20):<8}"
    if colour and (shade := _shade(kind, data)):
        label = f"{shade}{label}{_RESET}"
    who = event.get("agent") or (f"{event.get('comm', '')}-{event['pid']}" if event.get("pid") else "")
    body = printable(f"{who}  {text}" if who else text, 2 * _WIDTH)
    head = f"{clock(event['timestamp'])} {label} {body}".rstrip()
    return "\n".join([head, *(f"    {printable(line, 2 * _WIDTH)}" for line in filter(None, [script, *details]))])


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _shade(kind: str, data: Data) -> str:
    if kind == "alert":
        return _RED if data.get("severity") == "critical" else _YELLOW
    if kind == "breaker":
        return _MAGENTA
    return _YELLOW if kind == "status" and data.get("type") in _TROUBLE else ""


def _joined(*parts: Any) -> str:
    return ", ".join(printable(str(part), _WIDTH) for part in parts if part)


def _ending(data: Data) -> str:
    if data.get("signal"):
        return f"signal {data['signal']}"
    return "" if data.get("exit_code") is None else f"status {data['exit_code']}"


def _process(data: Data) -> list[str]:
    if data.get("type") == "exec":
        return ["exec", _joined(data.get("exec") or data.get("path"))]
    if data.get("type") == "exit":
        took = "duration_ms" in data and duration(data["duration_ms"])
        return ["exit", _joined(data.get("command"), _ending(data), took)]
    return _unknown(data)


def _ssl(data: Data) -> list[str]:
    if data.get("type") == "api_start":
        state = "still streaming" if data.get("streaming") else "no answer yet"
        return ["waiting", f"{state} from {data.get('host', '')}{data.get('path', '')}"]
    if data.get("type") != "api_call":
        return _unknown(data)
    tools = " ".join(str(call.get("name", "?")) for call in data.get("tool_calls") or ())
    return [
        "call",
        _joined(
            data.get("model") or data.get("host"),
            (data.get("status") or 0) >= 400 and f"HTTP {data['status']}",
            data.get("error"),
            data.get("unread") and "reply not read",
            _usage(data),
            data.get("duration_ms") and duration(data["duration_ms"]),
            tools and f"tools: {tools}",
        ),
    ]


def _usage(call: Data) -> str:
    read, written, cost = call.get("input_tokens") or 0, call.get("output_tokens") or 0, cost_of(call)
    if not (read or written or cost):
        return "no usage reported"
    price = "price unknown" if cost is None else f"{'about ' * bool(call.get('estimated'))}{dollars(cost)}"
    return f"{amount(read)} in, {amount(written)} out, {price}"


def _file(data: Data) -> list[str]:
    return [str(data.get("type", "file")), _joined(data.get("path"))]


def _agent(data: Data) -> list[str]:
    if data.get("type") == "start":
        return ["agent", f"started: {_joined(data['command'])}" if data.get("command") else "started"]
    use = (
        data.get("cpu_seconds") is not None and f"{data['cpu_seconds']:.1f} s of CPU",
        data.get("rss_bytes") and f"{data['rss_bytes'] / 2**20:.0f} MiB",
    )
    return ["agent", _joined("ended" if data.get("type") == "end" else data.get("type"), _ending(data), *use)]


def _alert(data: Data) -> list[str]:
    grade = f" ({data['confidence']})" if data.get("confidence") else ""
    headline = f"{data.get('type', 'loop')}: {data.get('summary', '')}{grade}"
    return [str(data.get("severity", "alert")).upper(), headline, *alert_details({**data, "confidence": None})]


def _breaker(data: Data) -> list[str]:
    target = data.get("target") or []
    pids = target if isinstance(target, list) else [target]
    whom = f"pid {' '.join(map(str, pids))}" if len(pids) <= 5 else plural(len(pids), "process", "processes")
    headline = f"{data.get('type', '')}{f' {whom}' if pids else ''}: {data.get('result', '')}"
    return ["BREAKER", headline.rstrip(": "), *([f"why: {data['reason']}"] if data.get("reason") else [])]


def _status(data: Data) -> list[str]:
    kind = str(data.get("type", "status"))
    counts = (f"{name} {count}" for name, count in (data.get("counts") or {}).items())
    text = _joined(data.get("reason"), data.get("version") and f"loopfuse {data['version']}", *counts)
    return [kind.upper() if kind in _TROUBLE else kind, text]


def _unknown(data: Data) -> list[str]:
    return [str(data.get("type", "event")), _joined(*(f"{key}={data[key]}" for key in data if key != "type"))]


_DESCRIBERS: dict[str, Callable[[Data], list[str]]] = {
    "process": _process,
    "ssl": _ssl,
    "file": _file,
    "agent": _agent,
    "alert": _alert,
    "breaker": _breaker,
    "status": _status,
}
