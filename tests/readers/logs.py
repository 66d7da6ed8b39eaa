"""Small Loopfuse logs, and `collector analyze` run on them."""

import json

from click.testing import CliRunner

from analyzer.events import new_event
from collector.cli.analyze import command

T0 = 1_790_000_000_000  # 2026-09-21T14:13:20Z
FAILING = "./failing_tool.py --input data.json"
ERROR = "Error: cannot open data.json"


def start(at=T0 - 1000, **data):
    return new_event("status", at, {"type": "start", "version": "0.1.0", "filters": {}, **data})


def failing_commands(count, agent="python3-100", at=T0):
    """A script that runs one tool through the shell again and again, and makes no network call."""
    root = int(agent.rpartition("-")[2])
    events = []
    for turn in range(count):
        now, shell = at + 1500 * turn, root + 1 + 2 * turn
        for offset, pid, data in [
            (0, shell, {"type": "exec", "exec": f"sh -c '{FAILING}'", "argv": ["sh", "-c", FAILING], "ppid": root}),
            (5, shell + 1, {"type": "exec", "exec": FAILING, "argv": FAILING.split(), "ppid": shell}),
            (500, shell + 1, {"type": "exit", "exit_code": 1, "duration_ms": 495}),
            (505, shell, {"type": "exit", "exit_code": 1, "duration_ms": 505}),
        ]:
            events.append(new_event("process", now + offset, data, pid=pid, comm="sh", agent=agent))
    return events


def failing_calls(count, agent="bot-200", at=T0, gap=10_000, usd=0.01, error=ERROR):
    """An agent whose model asks for one failing command `count` times."""
    events = []
    for turn in range(count):
        data = {"type": "api_call", "model": "gpt-4o", "conversation": "c", "status": 200, "text": ""}
        data |= {"input_tokens": 1000, "output_tokens": 50, "cost_usd": usd, "prompt": "" if turn else "Fix it."}
        data["tool_calls"] = [{"id": f"t{turn}", "name": "bash", "arguments": {"command": FAILING}}]
        data["tool_results"] = [{"id": f"t{turn - 1}", "content": error, "is_error": True}] if turn else []
        pid = int(agent.rpartition("-")[2])
        events.append(new_event("ssl", at + gap * turn, data, pid=pid, comm="bot", agent=agent))
    return events


def jsonl(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def save(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(jsonl(records), encoding="utf-8")
    return path


def run(*arguments, stdin=None):
    return CliRunner().invoke(command, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def report(*arguments, stdin=None):
    result = run(*arguments, "--format", "json", stdin=stdin)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def verdicts(found):
    return [(alert["loop_type"], alert["severity"], alert["iterations"]) for alert in found["alerts"]]


RETRY = [("retry", "warning", 3), ("retry", "critical", 5)]
