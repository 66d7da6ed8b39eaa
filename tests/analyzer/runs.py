"""Builds the events of an agent's run, as the collector would log them."""

import itertools
import random

from analyzer import Analyzer
from analyzer.content import MODES, for_log
from analyzer.events import new_event

START = 1_790_000_000_000
_pids = itertools.count(100_000)


def failure(text):
    return {"content": text, "is_error": True}


def success(text):
    return {"content": text, "is_error": False}


def word(number):
    """Another word for each number, with no digit in it."""
    return "".join(
        "bdfgklmnprstvz"[number * 5 % 14] + "aeiou"[int(digit) % 5] * (1 + int(digit) // 5) for digit in str(number)
    )


def prose(n, words=60):
    return " ".join(word(1000 * n + i) for i in range(words))


def after_scrolling(times, page="[1] Imprint"):
    """The prompt that a browser agent builds anew at each step."""
    return "\n".join(["Find the opening hours of the shop.", *["Scrolled down"] * times, page])


class Run:
    def __init__(self, program="python3", pid=4312, start=START, events=None):
        self.name, self.program, self.pid, self.now = f"{program}-{pid}", program, pid, start
        self.events = [] if events is None else events
        self._results = {}
        self._ids = itertools.count(1)

    def emit(self, event_type, pid=None, **data):
        self.events.append(
            new_event(event_type, self.now, data, pid=pid or self.pid, comm=self.program, agent=self.name)
        )
        return self

    def wait(self, seconds):
        self.now += round(seconds * 1000)
        return self

    def exec(self, *argv, pid=None, ppid=None):
        pid = pid or next(_pids)
        self.emit("process", pid, type="exec", exec=" ".join(argv), argv=list(argv), ppid=ppid or self.pid, cwd="/srv")
        return pid

    def exit(self, pid, code=0):
        return self.emit("process", pid, type="exit", exit_code=code, signal=None)

    def command(self, text, code=0, seconds=0.01, pause=0.0):
        """Through dash, which forks."""
        shell = self.exec("/bin/sh", "-c", text)
        child = self.exec(*text.split(), ppid=shell)
        return self.wait(seconds).exit(child, code).exit(shell, code).wait(pause)

    def write(self, path):
        return self.emit("file", type="write", path=path)

    def call(self, *calls, text="", prompt="", conversation="main", seconds=2.0, **fields):
        """One model call. Each of `calls` is (name, arguments, result); the result goes into the next request."""
        asked = [{"id": f"call_{next(self._ids)}", "name": name, "arguments": given} for name, given, _ in calls]
        results = self._results.get(conversation, [])
        self._results[conversation] = [
            {"id": call["id"], **(result if isinstance(result, dict) else {"content": result})}
            for call, (_, _, result) in zip(asked, calls, strict=True)
        ]
        usual = {"status": 200, "input_tokens": 900, "output_tokens": 100, "cost_usd": 0.01, "model": "gpt-4o"}
        return self.wait(seconds).emit(
            "ssl",
            type="api_call",
            conversation=conversation,
            duration_ms=round(seconds * 1000),
            prompt=prompt,
            tool_results=results,
            text=text,
            tool_calls=asked,
            **usual | fields,
        )

    def tool(self, name, arguments, result, **fields):
        return self.call((name, arguments, result), **fields)

    def bash(self, command, result, **fields):
        return self.tool("bash", {"command": command}, result, **fields)

    def edit(self, old, new, path="/srv/app.py"):
        return self.tool("Edit", {"file_path": path, "old_string": old, "new_string": new}, "The file was updated.")

    def done(self, **fields):
        return self.call(text="That is all.", **fields)


def told(turn, times=30, run=None):
    """A run in which a person sets a task, and `turn(run, number)` then plays so many times."""
    run = run or Run("node").tool("plan", {}, success("noted"), prompt="See to the task.")
    for number in range(times):
        turn(run, number)
    return run.done()


def among_others(run, count=6, seconds=(1, 6)):
    """The run, while so many other conversations of its process do honest work with tools and commands."""
    chance, began, ended = random.Random(count), run.events[0]["timestamp"], run.now
    for number in range(count):
        other = Run(run.program, run.pid, began + chance.randrange(3000), run.events)
        first = step = 10_000 * (number + 1)
        while other.now < ended:
            command, task, step = f"./build {word(step)}", prose(step, 12) if step == first else "", step + 1
            fields = {"conversation": f"other{number}", "seconds": chance.uniform(*seconds), "cost_usd": 0.001}
            other.bash(command, success(prose(step, 12)), prompt=task, **fields).command(command, pause=chance.random())
    run.events.sort(key=lambda event: event["timestamp"])
    return run


def replay(events, config=None):
    analyzer = Analyzer(config)
    raised = [alert for event in events for alert in analyzer.feed(event)]
    assert analyzer.malformed == analyzer.faults == 0
    return raised


def verdicts_of(raised):
    return [(alert["data"]["type"], alert["data"]["severity"], alert["data"]["iterations"]) for alert in raised]


def alerts(run, config=None):
    """The run's alerts. Every use also checks that no content mode changes them."""
    raised = replay(run.events, config)
    for mode in MODES:
        cut = replay([for_log(event, mode, config) for event in run.events], config)
        assert verdicts_of(cut) == verdicts_of(raised), mode
        assert [alert["timestamp"] for alert in cut] == [alert["timestamp"] for alert in raised], mode
    return raised


def verdicts(run, config=None):
    return verdicts_of(alerts(run, config))


def critical(run, config=None):
    return [verdict for verdict in verdicts(run, config) if verdict[1] == "critical"]


def loop(loop_type):
    """The verdicts of a loop that is flagged at its third iteration and stopped at its fifth."""
    return [(loop_type, "warning", 3), (loop_type, "critical", 5)]


def likely_loop(loop_type, warned_at=3):
    """The verdicts of a loop that is stopped at the ceiling."""
    return [(loop_type, "warning", warned_at), (loop_type, "critical", 20)]
