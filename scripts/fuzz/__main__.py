"""Feeds every parser damaged copies of valid input. An exception, a broken promise or a slow case is a finding."""

import argparse
import faulthandler
import gc
import itertools
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random

from scripts.fuzz import binaries, logs, traffic
from scripts.fuzz.mutations import Case

# Each builds its valid inputs in a folder, and gives a function that tries one case.
TARGETS: dict[str, Callable[[Path], Case]] = {
    "wire": traffic.wire_bytes,
    "dialects": traffic.dialects,
    "reassembly": traffic.reassembly,
    "hello": traffic.hello,
    "elf": binaries.elf,
    "btf": binaries.btf,
    "filters": logs.filters,
    "logs": logs.logs,
}
CPU_SECONDS_A_CASE = 10
MEMORY_BYTES = 2 << 30


class TooSlow(BaseException):
    """No parser's own handler may swallow it."""


def fuzz(name: str, seeds: Iterable[int], seconds: float) -> int:
    """Prints the first finding at each line of code, and gives their number."""
    places: set[tuple[str, int | None]] = set()
    with tempfile.TemporaryDirectory(prefix="loopfuse-fuzz-") as folder:
        try_case, cases, end = TARGETS[name](Path(folder)), 0, time.process_time() + seconds
        for seed in itertools.takewhile(lambda _: time.process_time() < end, seeds):
            cases += 1
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_A_CASE)
            faulthandler.dump_traceback_later(6 * CPU_SECONDS_A_CASE, exit=True)  # no signal interrupts a loop in C
            try:
                try_case(Random(seed))
            except (Exception, TooSlow) as error:
                last = traceback.extract_tb(error.__traceback__)[-1]
                if (last.filename, last.lineno) not in places:
                    places.add((last.filename, last.lineno))
                    print(f"To repeat: python -m scripts.fuzz {name} --seed {seed} --cases 1")
                    print(traceback.format_exc(limit=-4)[-2000:])
            signal.setitimer(signal.ITIMER_PROF, 0)
            faulthandler.cancel_dump_traceback_later()
            if not cases % 1000:  # a command runs once, so it exempts what it has from collection
                gc.unfreeze()
                gc.collect()
    print(f"{name}: {cases:,} cases, {len(places)} findings", flush=True)
    return len(places)


def give_up(*_: object) -> None:
    raise TooSlow(f"a case took over {CPU_SECONDS_A_CASE} s")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m scripts.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"default: all of {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=float, default=20, help="of CPU for each target (default 20)")
    parser.add_argument("--seed", type=int, default=0, help="of the first case; each next one has one more")
    parser.add_argument("--cases", type=int, default=10**9, help="the most for each target")
    options = parser.parse_args()
    if unknown := set(options.targets) - TARGETS.keys():
        parser.error(f"there is no target {min(unknown)}. Choose from {', '.join(TARGETS)}")
    faulthandler.enable()
    signal.signal(signal.SIGPROF, give_up)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    seeds = range(options.seed, options.seed + options.cases)
    return min(1, sum(fuzz(name, seeds, options.seconds) for name in options.targets or TARGETS))


if __name__ == "__main__":
    sys.exit(main())
