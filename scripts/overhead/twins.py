"""Runs a job twice at once, taking turns on one CPU: in the collector's isolation, and outside it.

A virtual machine's speed drifts by far more than the goal, from one second to the next, but alike for both. The two
are compared by CPU time. To that is added the collector's own, from a run in which the job has the machine to itself.
"""

import contextlib
import json
import os
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from collector.isolation import isolated
from scripts.overhead.bench import Bench, cpu_seconds, family, spread
from tests.live.harness import COLLECTOR, eventually

CPUS = sorted(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Side:
    bench: Bench
    way_in: tuple[object, ...] = ()

    def start(self, *argv: object, cpu: int | None, env: dict[str, str] | None = None) -> "subprocess.Popen[str]":
        pinned = () if cpu is None else ("taskset", "--cpu-list", CPUS[cpu])
        process: subprocess.Popen[str]
        process = self.bench.stage.start(*self.way_in, *pinned, *argv, env=env, stdout=subprocess.PIPE, text=True)
        return process


# Starts a job, on one CPU or on all. What it returns waits for the job, and gives its CPU seconds and its work done.
Job = Callable[[Side, bool], Callable[[], tuple[float, float]]]


class Round(NamedTuple):
    own: float  # the job's CPU time, traced over untraced
    collectors: float  # the collector's CPU time over the job's


class Twins(NamedTuple):
    traced: Side
    untraced: Side
    collector: int

    def compare(self, job: Job) -> list[Round]:
        job(self.traced, False)()  # the collector meets its programs
        return [self._round(job) for _ in range(self.traced.bench.rounds)]

    def _round(self, job: Job) -> Round:
        running = [job(self.traced, True), job(self.untraced, True)]
        (seconds, work), (bare_seconds, bare_work) = (wait() for wait in running)
        before = cpu_seconds(self.collector)
        alone, _ = job(self.traced, False)()
        return Round((seconds / work) / (bare_seconds / bare_work), (cpu_seconds(self.collector) - before) / alone)


@contextlib.contextmanager
def twins_under_a_collector(bench: Bench, **capture: object) -> Iterator[Twins]:
    config, output = bench.stage.write("twins.yaml", json.dumps({"capture": capture})), bench.stage.folder / "twins.out"
    with output.open("wb") as file:
        outer = bench.stage.start(*isolated([*COLLECTOR, "trace", "--quiet", "--config", str(config)]), stderr=file)
    eventually(lambda: "loopfuse: ready" in output.read_text(), "the trace to be ready")
    collector = family(outer.pid)[1].children()[0].pid  # under the isolation's PID 1
    inside = ("nsenter", f"--target={collector}", "--pid", "--mount", "--net", f"--wd={bench.stage.folder}")
    yield Twins(Side(bench, inside), Side(bench), collector)
    outer.terminate()
    assert outer.wait() == 0, output.read_text()


def summed(rounds: list[Round]) -> str:
    share = sum(each.collectors for each in rounds) / len(rounds)
    return f"{spread([sum(each) for each in rounds])}, of which the collector {share:.3f}"
