"""Measures detection on recorded runs, beside the rules that agents and other tools use.

    python scripts/benchmark_detection.py FOLDER [--source NAME]... [--content MODE] [--list] [--disguise NAME|each]...

FOLDER holds SOURCE.jsonl.gz files in the log format, and labels.csv (docs/accuracy.md describes both). A loop is
caught when a rule stops its run no later than the loop's fifth iteration.
"""

import argparse
import csv
import gzip
import json
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from disguises import DISGUISES

from analyzer import Analyzer
from analyzer.content import MODES, for_log
from analyzer.events import Event


@dataclass
class Run:
    label: dict[str, str]
    events: list[Event]

    @property
    def is_loop(self) -> bool:
        return self.label["label"] == "loop"

    @property
    def is_healthy(self) -> bool:
        return self.label["label"] == "healthy"

    @property
    def escaped(self) -> bool:
        return self.is_healthy and self.label["notes"].startswith("holds_loop")

    def until(self, time: int) -> "Run":
        return Run(self.label, [event for event in self.events if event["timestamp"] <= time])

    def turns_after(self, time: int) -> int:
        return sum(event["timestamp"] > time for event in self.events)


@dataclass
class Turn:
    asked: int
    answered: int | None
    action: str | None
    result: str | None
    failed: bool
    text: str


Rule = Callable[[Run], int | None]  # when it stops the run


def loopfuse(run: Run) -> int | None:
    analyzer = Analyzer()
    alerts = (alert for event in run.events for alert in analyzer.feed(event))
    return next((alert["timestamp"] for alert in alerts if alert["data"]["severity"] == "critical"), None)


def turns_of(run: Run) -> list[Turn]:
    """One for each tool call, and one for each reply without a call."""
    answers = {
        result["id"]: (event["timestamp"], result)
        for event in run.events
        for result in event["data"].get("tool_results", ())
    }
    turns = []
    for event in run.events:
        data, time = event["data"], event["timestamp"]
        for call in data.get("tool_calls") or ():
            answered, result = answers.get(call["id"], (None, {}))
            action = json.dumps([call["name"], call["arguments"]], sort_keys=True)
            turns.append(
                Turn(time, answered, action, result.get("content"), bool(result.get("is_error")), data["text"])
            )
        if not data.get("tool_calls"):
            turns.append(Turn(time, None, None, None, False, data.get("text", "")))
    return turns


def windows(turns: list[Turn], size: int) -> Iterator[list[Turn]]:
    return (turns[end - size : end] for end in range(size, len(turns) + 1))


def calls_of(run: Run) -> list[Turn]:
    return [turn for turn in turns_of(run) if turn.action]


def three_in_ten(run: Run) -> int | None:
    calls = calls_of(run)
    for index, call in enumerate(calls):
        if sum(other.action == call.action for other in calls[max(0, index - 9) : index + 1]) >= 3:
            return call.asked
    return None


def in_a_row(count: int) -> Rule:
    def rule(run: Run) -> int | None:
        equal = (last for last in windows(calls_of(run), count) if len({call.action for call in last}) == 1)
        return next((last[-1].asked for last in equal), None)

    return rule


def openhands(run: Run) -> int | None:
    turns = turns_of(run)
    steps = [turn for turn in turns if turn.answered]

    def pairs(last: list[Turn]) -> list[tuple[str | None, str | None]]:
        return [(turn.action, turn.result) for turn in last]

    times = [last[-1].answered for last in windows(steps, 4) if len(set(pairs(last))) == 1]
    times += [
        last[-1].answered
        for last in windows(steps, 3)
        if len({turn.action for turn in last}) == 1 and all(turn.failed for turn in last)
    ]
    times += [last[-1].answered for last in windows(steps, 6) if pairs(last)[:4] == pairs(last)[2:]]
    times += [
        last[-1].asked
        for last in windows(turns, 3)
        if not any(turn.action for turn in last) and len({turn.text for turn in last}) == 1
    ]
    return min(filter(None, times), default=None)


def anolisa(run: Run) -> int | None:
    replies = [(event["timestamp"], set(event["data"].get("text", "").lower().split())) for event in run.events]
    replies = [reply for reply in replies if reply[1]]
    alike = [len(one & other) / len(one | other) >= 0.85 for (_, one), (_, other) in pairwise(replies)]
    times = [replies[index + 2][0] for index, both in enumerate(pairwise(alike)) if all(both)]
    return min(filter(None, [*times, in_a_row(5)(run)]), default=None)


RULES: dict[str, Rule] = {
    "Loopfuse": loopfuse,
    "three equal actions in the last ten": three_in_ten,
    "three equal calls in a row": in_a_row(3),
    "OpenHands": openhands,
    "Gemini CLI": in_a_row(5),
    "ANOLISA": anolisa,
}


def read_runs(folder: Path, sources: list[str]) -> list[Run]:
    with (folder / "labels.csv").open(newline="", encoding="utf-8-sig") as file:
        labels = [row for row in csv.DictReader(file) if not sources or row["source"] in sources]
    runs = {row["agent"]: Run(row, []) for row in labels if row["label"] != "unclear"}
    for source in {row["source"] for row in labels}:
        with gzip.open(folder / f"{source}.jsonl.gz") as lines:
            for event in map(json.loads, lines):
                if run := runs.get(event["agent"]):
                    run.events.append(event)
    return list(runs.values())


def cut(runs: list[Run], content: str | None) -> list[Run]:
    return [Run(run.label, [for_log(event, content) for event in run.events]) for run in runs] if content else runs


def disguised_row(name: str, runs: list[Run], content: str | None) -> str:
    """A disguise may change the times, so each loop is cut off at its fifth iteration first."""
    loops = [run.until(int(run.label["fifth_timestamp"])) for run in runs if run.is_loop]
    loop_free = [run for run in runs if run.is_healthy and not run.escaped]
    cells = []
    for group in (loops, loop_free):
        copies = cut([Run(run.label, DISGUISES[name](run.events)) for run in group], content)
        cells.append(share(sum(loopfuse(run) is not None for run in copies), len(group)))
    return f"| {name} | {' | '.join(cells)} |"


def is_caught(run: Run, stop: int | None) -> bool:
    return stop is not None and stop <= int(run.label["fifth_timestamp"])


def share(part: int, whole: int) -> str:
    return f"{part}/{whole} ({part / whole:.1%})" if whole else "-"


def row(name: str, judged: list[tuple[Run, int | None]]) -> str:
    loops = [(run, stop) for run, stop in judged if run.is_loop]
    healthy = [(run, stop is not None) for run, stop in judged if run.is_healthy]
    loop_free = [stopped for run, stopped in healthy if not run.escaped]
    wasted = saved = 0
    delays = []
    for run, stop in loops:
        onset = int(run.label["onset_timestamp"])
        wasted += run.turns_after(onset)
        if stop is not None:
            saved += run.turns_after(max(stop, onset))
            if stop >= onset:
                delays.append(run.turns_after(onset) - run.turns_after(stop))
    cells = (
        name,
        share(sum(is_caught(run, stop) for run, stop in loops), len(loops)),
        f"{statistics.median(delays):g}" if delays else "-",
        share(sum(loop_free), len(loop_free)),
        share(sum(stopped for _, stopped in healthy), len(healthy)),
        f"{saved / wasted:.0%}" if wasted else "-",
    )
    return "| " + " | ".join(cells) + " |"


def header(first: str) -> str:
    names = "loops caught | median turns from onset | loop-free healthy runs stopped | all healthy runs stopped"
    return f"\n| {first} | {names} | steps after onset saved |\n" + "|---" * 6 + "|"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--source", action="append", default=[], help="only this source")
    parser.add_argument("--content", choices=MODES, help="cut the runs as this mode would")
    parser.add_argument("--list", action="store_true", help="name the runs where Loopfuse and the label disagree")
    parser.add_argument("--disguise", action="append", choices=[*DISGUISES, "each"], help="measure disguised copies")
    options = parser.parse_args()
    try:
        runs = read_runs(options.folder, options.source)
    except OSError as error:
        parser.error(f"cannot read the runs: {error}")
    if not runs:
        sys.exit("error: no labelled runs")
    if options.disguise:
        print("| disguise | loops caught | loop-free healthy runs stopped |\n|---|---|---|")
        for name in DISGUISES if "each" in options.disguise else options.disguise:
            print(disguised_row(name, runs, options.content), flush=True)
    else:
        compare(cut(runs, options.content), options.list)


def compare(runs: list[Run], list_runs: bool) -> None:
    sources = sorted({run.label["source"] for run in runs})
    judged = {name: [(run, rule(run)) for run in runs] for name, rule in RULES.items()}
    for name, results in judged.items():
        by_source = defaultdict(list)
        for run, stop in results:
            by_source[run.label["source"]].append((run, stop))
        print(header(name), *(row(source, by_source[source]) for source in sources), sep="\n")
    print(header("all sources"), *(row(name, results) for name, results in judged.items()), sep="\n")
    escaped = share(sum(run.escaped for run in runs), sum(run.is_healthy for run in runs))
    print(f"\nSuccessful runs that looped and escaped: {escaped}")
    for run, stop in judged["Loopfuse"] if list_runs else ():
        if run.is_loop and not is_caught(run, stop):
            print("missed", run.label["agent"], run.label["kind"], "never" if stop is None else "late")
        elif run.is_healthy and not run.escaped and stop is not None:
            print("stopped", run.label["agent"], stop)


if __name__ == "__main__":
    main()
