"""Measures `collector analyze` against a bare orjson parse of the same log, and its memory as the log grows.

    python scripts/benchmark_analyze.py [--events N] [--rounds N]

The logs are synthetic and seeded. Runs alternate, and the least CPU time of each counts, so that a busy machine
moves the ratio little.
"""

import argparse
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from analyzer.content import for_log
from analyzer.events import Event, new_event

BARE = "import orjson, sys\nfor line in open(sys.argv[1], 'rb'): orjson.loads(line)"
ANALYZE = "from collector.cli import main; main()"
# The kernel's own count of the peak, since getrusage includes the parent's pages from before the exec.
METER = """import atexit, sys, time
peak = lambda: open('/proc/self/status').read().split('VmHWM:')[1].split()[0]
atexit.register(lambda: print(time.process_time(), peak(), file=sys.stderr))
"""
WORDS = [
    f"{head}{tail}" for head in ("re", "con", "pro", "de", "un") for tail in ("quest", "fig", "cess", "code", "it")
]
TURNS = 120
PID = 1_000_000


class Session:
    """One coding agent: it reads, edits, tests and builds, and one in five ends in a loop."""

    def __init__(self, number: int, traffic: bool, processes: bool) -> None:
        self.random = random.Random(number)
        self.loops = number % 5 == 4
        self.traffic, self.processes = traffic, processes
        self.events: list[Event] = []
        self.now = self.turn = 0
        self.last_pid = PID
        self.results: list[dict[str, str]] = []

    def emit(self, kind: str, pid: int = PID, **data: Any) -> None:
        self.now += self.random.randint(1, 40)
        self.events.append(new_event(kind, self.now, data, pid=pid, comm="python3", agent=f"python3-{PID}"))

    def text(self, words: int) -> str:
        return " ".join(self.random.choices(WORDS, k=words))

    def ask(self, name: str, arguments: dict[str, str], result: str) -> None:
        self.turn += 1
        self.now += 3000
        call = {"id": f"toolu_{self.random.getrandbits(96):024x}", "name": name, "arguments": arguments}
        if self.traffic:
            self.emit(
                "ssl", type="api_call", provider="anthropic", model="claude-sonnet-4-5", host="api.anthropic.com",
                path="/v1/messages", status=200, error=None, duration_ms=3000, conversation="main",
                response_id=f"msg_{self.random.getrandbits(96):024x}", input_tokens=9000 + 700 * self.turn,
                cached_tokens=8000 + 700 * self.turn, cache_write_tokens=700, output_tokens=200, reasoning_tokens=0,
                estimated=False, cost_usd=0.02, stop_reason="tool_use", prompt="" if self.results else self.text(30),
                tool_results=self.results, text=self.text(25), tool_calls=[call],
            )  # fmt: skip
        self.results = [{"id": str(call["id"]), "content": result}]

    def spawn(self, argv: list[str], parent: int, code: int, children: list[list[str]]) -> None:
        pid = self.last_pid = self.last_pid + 1
        line = " ".join(argv)
        self.emit("process", pid, type="exec", exec=line, argv=argv, path=argv[0], ppid=parent, uid=1000, cwd="/srv")
        if children:
            self.spawn(children[0], pid, code, [])
            for child in children[1:]:
                self.spawn(child, pid, 0, [])
        self.emit("process", pid, type="exit", exit_code=code, signal=None, duration_ms=40, command=line)

    def run(self, command: str, code: int, output: str, children: int = 0) -> None:
        self.ask("bash", {"command": command}, f"Exit code {code}\n{output}")
        if self.processes:
            compilers = [["/usr/bin/cc", "-O2", "-c", f"src/{self.text(1)}.c"] for _ in range(children)]
            self.spawn(["/bin/sh", "-c", command], PID, code, [command.split(), *compilers])

    def work(self) -> list[Event]:
        self.emit("agent", type="start", command="python3 agent.py", ppid=1, uid=1000)
        while self.turn < TURNS:
            path = f"/srv/src/{self.text(1)}_{self.text(1)}.c"
            self.run(f"grep -rn {self.text(1)} {path}", 0, self.text(60))
            self.ask("read_file", {"path": path}, self.text(300))
            self.ask("edit_file", {"path": path, "old": self.text(20), "new": self.text(25)}, "Edited.")
            if self.processes:
                self.emit("file", type="write", path=path)
            self.run("make -j4", 0, self.text(20), children=8)
            self.run("pytest -q", 1, f"{self.text(80)}\n{self.random.randint(1, 9)} failed in 1.2s")
            self.emit("agent", type="sample", cpu_seconds=self.turn * 0.4, rss_bytes=90 << 20, processes=1)
        for _ in range(30 if self.loops else 0):
            self.run("./deploy.sh --stage test", 127, "sh: 1: helm: not found")
        self.emit("agent", type="end", exit_code=0)
        return self.events


def lines_of(sessions: list[list[Event]], count: int) -> Iterator[bytes]:
    """The sessions over and over, each time as a new agent at a later time."""
    start, number = 1_790_000_000_000, 0
    while True:
        events = sessions[number % len(sessions)]
        number += 1
        for event in events:
            line = orjson.dumps({**event, "timestamp": start + event["timestamp"]}, option=orjson.OPT_APPEND_NEWLINE)
            yield line.replace(b"%d" % PID, b"%d" % (2 * PID + number))
            count -= 1
            if not count:
                return
        start += events[-1]["timestamp"]


def measure(code: str, *arguments: str) -> tuple[float, float]:
    """CPU seconds and peak megabytes of a Python process."""
    done = subprocess.run([sys.executable, "-c", METER + code, *arguments], capture_output=True, check=True)
    seconds, kilobytes = done.stderr.split()[-2:]
    return float(seconds), int(kilobytes) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", help="the one log whose name starts with this")
    options = parser.parse_args()
    logs = {
        "traffic and processes": (True, True, True),
        "processes alone": (False, True, True),
        "traffic alone": (True, False, True),
        "without keys": (True, True, False),
    }
    print("| log | events | bare parse | analyze | ratio | peak memory | on a tenth |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        whole, tenth = Path(folder, "whole.jsonl"), Path(folder, "tenth.jsonl")
        for name, (traffic, processes, keyed) in logs.items():
            if not name.startswith(options.only or ""):
                continue
            sessions = [Session(number, traffic, processes).work() for number in range(10)]
            if keyed:
                sessions = [[for_log(event, "preview") for event in events] for events in sessions]
            count = options.events
            for path, size in ((whole, count), (tenth, count // 10)):
                with path.open("wb") as file:
                    file.writelines(lines_of(sessions, size))
            analyze = [ANALYZE, "analyze", "--format", "json"]
            pairs = [(measure(BARE, str(whole)), measure(*analyze, str(whole))) for _ in range(options.rounds)]
            bare, (ours, peak) = min(pair[0] for pair in pairs)[0], min(pair[1] for pair in pairs)
            small = measure(*analyze, str(tenth))[1]
            times = f"{bare:.2f} s | {ours:.2f} s | {ours / bare:.1f}"
            print(f"| {name} | {count:,} | {times} | {peak:.0f} MB | {small:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
