"""One small TLS write and read: captured, under probes that do nothing, and under bpftrace."""

import contextlib
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator

from collector.capture import uprobes
from collector.capture.finders.search import find_tls
from collector.capture.image import Image
from scripts.overhead.bench import HERE, Bench, Row, Setting, ratio, system_libssl

_KPROBE_PROGRAM = 2
_RETURN_ZERO = "b7000000000000009500000000000000"
_COPYING = """
uprobe:LIBRARY:SSL_write, uprobe:LIBRARY:SSL_read /comm == "pairs"/ { @buffer[tid] = arg1; }
uretprobe:LIBRARY:SSL_write, uretprobe:LIBRARY:SSL_read /@buffer[tid]/ {
    printf("%s", str(@buffer[tid], retval)); delete(@buffer[tid]);
}
"""


def write_and_read(bench: Bench) -> Iterator[Row]:
    bench.output("cc", "-O2", "-o", "pairs", HERE / "pairs.c", "-lssl", "-lcrypto")
    certificate = bench.certificate()
    library = system_libssl()
    settings: dict[str, Setting] = {"bare": contextlib.nullcontext, "empty": lambda: _empty_probes(library)}
    settings["traced"] = bench.traced
    if shutil.which("bpftrace"):
        settings["bpftrace"] = lambda: _bpftrace(bench, library)
    times = bench.interleaved(settings, lambda: float(bench.output("./pairs", certificate)))
    medians = ", ".join(f"{name} {statistics.median(values):.1f} µs" for name, values in times.items())
    measure = "a 200-byte TLS write and read"
    yield Row(f"{measure}, over empty probes", "1.15", f"{ratio(times['traced'], times['empty'])}: {medians}")
    against = ratio(times["traced"], times["bpftrace"]) if "bpftrace" in times else "bpftrace is not installed"
    yield Row(f"{measure}, over bpftrace", "under 1", against)


@contextlib.contextmanager
def _empty_probes(library: str) -> Iterator[None]:
    program = Image({}, {"nothing": (_KPROBE_PROGRAM, _RETURN_ZERO)}).load(0)["nothing"]
    with open(library, "rb") as file:
        places = [probe for found in find_tls(file.fileno()) for probe in found.probes]
    probes = [uprobes.attach(program, library, place.offset, at_return=place.at_return) for place in places]
    yield
    for descriptor in (*probes, program):
        os.close(descriptor)


@contextlib.contextmanager
def _bpftrace(bench: Bench, library: str) -> Iterator[None]:
    """Its probes are on the isolation's private copy of the library, so it sees nothing else."""
    script = _COPYING.replace("LIBRARY", library)
    process = bench.stage.start(
        "bpftrace", "-e", script, env={"BPFTRACE_STRLEN": "200"}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    time.sleep(4)
    assert process.poll() is None, "bpftrace did not start"
    yield
    process.terminate()
    process.wait()
