"""Build small programs, and ask binutils, which shares no code with the finders, where their functions are."""

import os
import subprocess
import tempfile
from pathlib import Path

from collector.elf.search import find_tls

PROGRAMS = Path(__file__).resolve().parent / "programs"
ENDBR64 = bytes.fromhex("f30f1efa")
STATIC_OPENSSL = ["-DOPENSSL", "-Wl,-Bstatic", "-lssl", "-lcrypto", "-Wl,-Bdynamic", "-l:libz.so.1", "-l:libzstd.so.1"]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def gcc(source, output, *flags):
    run("gcc", "-O2", PROGRAMS / source, "-o", output, *flags)
    return output


def go_build(source, output, *flags, **variables):
    # Isolation has no lasting home, and a cold build is slow.
    cache = os.environ.get("GOCACHE") or f"{tempfile.gettempdir()}/loopfuse-go-cache-{os.getuid()}"
    env = os.environ | {"CGO_ENABLED": "0", "GOCACHE": cache} | variables
    run("go", "build", "-o", output, *flags, source, cwd=PROGRAMS, env=env)
    return output


def stripped(path):
    run("strip", "-o", f"{path}-stripped", path)
    return Path(f"{path}-stripped")


def library(name):
    return Path(run("gcc", f"-print-file-name={name}").strip()).resolve(strict=True)


def find(path, **options):
    with open(path, "rb") as file:
        return find_tls(file.fileno(), **options)


def names_at_offsets(path):
    loads = [line.split() for line in run("readelf", "-lW", path).splitlines() if " LOAD " in line and " E " in line]
    shift = int(loads[0][2], 16) - int(loads[0][1], 16)
    symbols = [line.split() for line in run("readelf", "-sW", path).splitlines() if " FUNC " in line]
    return {int(fields[1], 16) - shift: fields[7].partition("@")[0] for fields in symbols if len(fields) > 7}


def probed(found, path_with_symbols):
    """{function's name: the BPF functions on its entry and its return}"""
    names, places = names_at_offsets(path_with_symbols), {}
    code = Path(path_with_symbols).read_bytes()
    for probe in sorted(found.probes, key=lambda probe: probe.at_return):
        is_padded = code[probe.offset - len(ENDBR64) : probe.offset] == ENDBR64
        places.setdefault(names[probe.offset - len(ENDBR64) * is_padded], []).append(
            probe.function.removeprefix("tls_on_")
        )
    return places
