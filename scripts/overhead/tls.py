"""One small TLS write and read: captured, under probes that do nothing, and under bpftrace."""

import contextlib
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator

from collector.capture import uprobes
from collector.capture.finders.elf import Elf
from collector.capture.finders.probes import Probe
from collector.capture.finders.search import CPU_SECONDS_BY_NAME, find_tls
from collector.capture.finders.symbols import defined_functions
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
    with open(library, "rb") as file:
        ours = [probe for found in find_tls(file.fileno()) for probe in found.probes]
        elf = Elf(file.fileno(), CPU_SECONDS_BY_NAME)
        named = [min(each) for each in defined_functions(elf, "SSL_", ["write", "read"]).values()]
        public = [Probe(elf.offset_of(address), "", at_return) for address in named for at_return in (True, False)]
    settings: dict[str, Setting] = {
        "bare": contextlib.nullcontext,
        "empty by name": lambda: _empty_probes(library, public),
        "traced": bench.traced,
        "empty": lambda: _empty_probes(library, ours),
    }
    if shutil.which("bpftrace"):
        settings["bpftrace"] = lambda: _bpftrace(bench, library)
    times = bench.interleaved(settings, lambda: float(bench.output("./pairs", certificate)))
    medians = ", ".join(f"{name} {statistics.median(values):.1f} µs" for name, values in times.items())
    measure = "a 200-byte TLS write and read"
    over = {name: ratio(times["traced"], values) for name, values in times.items()}
    yield Row(f"{measure}, over empty probes on SSL_write and SSL_read", "1.15", over["empty by name"])
    yield Row(f"{measure}, over empty probes where ours are", "1.15", f"{over['empty']}: {medians}")
    yield Row(f"{measure}, over bpftrace", "under 1", over.get("bpftrace", "bpftrace is not installed"))


@contextlib.contextmanager
def _empty_probes(library: str, places: list[Probe]) -> Iterator[None]:
    program = Image({}, {"nothing": (_KPROBE_PROGRAM, _RETURN_ZERO)}).load(0)["nothing"]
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
