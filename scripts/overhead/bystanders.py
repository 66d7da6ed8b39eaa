"""What a build and a loop of system calls pay."""

import os
import sys
from collections.abc import Callable, Iterator

from scripts.overhead.bench import HERE, Bench, Row
from scripts.overhead.twins import CPUS, Job, Side, summed, twins_under_a_collector


def measure(bench: Bench) -> Iterator[Row]:
    build = f"seq 30 | xargs -P {len(CPUS)} -I % cc -O2 -o pairs$$-% {HERE / 'pairs.c'} -lssl -lcrypto"
    calls = "import os\nfor _ in range(10_000_000): os.getppid()"
    jobs = {"a build": _command("sh", "-c", build), "a loop of system calls": _command(sys.executable, "-c", calls)}
    with twins_under_a_collector(bench) as twins:
        yield from (Row(name, "1.02", summed(twins.compare(job))) for name, job in jobs.items())


def _command(*argv: object) -> Job:
    def start(side: Side, is_pinned: bool) -> Callable[[], tuple[float, float]]:
        process = side.start(*argv, cpu=0 if is_pinned else None)

        def wait() -> tuple[float, float]:
            _, process.returncode, used = os.wait4(process.pid, 0)
            assert process.returncode == 0, f"{argv[0]} failed"
            return used.ru_utime + used.ru_stime, 1

        return wait

    return start
