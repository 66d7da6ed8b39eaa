"""Compiles and loads the BPF programs with BCC, on a host that has no kernel headers.

It runs in a child that hands over the descriptors and exits, so LLVM's memory does not stay with the collector.
"""

import contextlib
import ctypes
import dataclasses
import hashlib
import importlib.util
import json
import os
import platform
import re
import socket
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from collector import __version__
from collector.config.capture import CaptureConfig
from collector.errors import UserError
from collector.host.children import Child
from collector.host.records import SOURCES
from collector.root import requirements
from collector.root.bpf.btf import KernelTypes
from collector.root.bpf.image import SCOPE_PLACEHOLDER, Image
from collector.root.cache import remembered

_FIRST = ["events.h", "kernel.h", "ring.c", "enforce.c", "stream.c", "tls.c"]
_MOST_DESCRIPTORS = 250
_NOBODY = 65534
_CAPABILITY_VERSION = 0x20080522
_NO_DEBUG_INFORMATION = "-g0"
_OPTIMISE_ONCE = ["-Xclang", "-disable-llvm-passes"]  # BCC runs LLVM's passes itself, after Clang
_KINDS = {"tls": "KPROBE", "on": "RAW_TRACEPOINT", "socket": "CGROUP_SKB"}  # by a name's start
_PROGRAM = re.compile(rf"^int (({'|'.join(_KINDS)})_\w+)\(", re.MULTILINE)


def _source() -> str:
    """One unit: BCC rewrites map calls only in the main file, so nothing can be #included."""
    names = _FIRST + sorted(path.name for path in SOURCES.glob("*.c") if path.name not in _FIRST)
    return "\n".join(f'#line 1 "{name}"\n{(SOURCES / name).read_text()}' for name in names)


def _write_kernel_tree(folder: Path) -> None:
    """BCC insists on a kernel source tree. Its own headers need no more of one than basic types."""
    empty = ["linux/types.h", "linux/bpf_common.h", "linux/log2.h", "linux/version.h", "asm/page.h", "asm/types.h"]
    empty += ["uapi/linux/bpf.h", "uapi/linux/if_packet.h", "uapi/linux/types.h"]
    for name in empty:
        (folder / "include" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "include" / name).touch()
    (folder / "include/linux/kconfig.h").write_text((SOURCES / "types.h").read_text())


def _flags(source: str, types: KernelTypes, ring_bytes: int) -> list[str]:
    members = re.findall(r"OFFSET\((\w+), (\w+)\)", source) + re.findall(r", (\w+), (\w+)\)", _field_tails(source))
    placeholders = {("type", "member"), ("owner", "member")}
    values = {f"{struct}__{member}": types.offset(struct, member) for struct, member in set(members) - placeholders}
    values |= {"RING_BYTES": ring_bytes, "PAGE_SIZE": os.sysconf("SC_PAGE_SIZE")}
    values |= {requirements.ARCHITECTURES[platform.machine()]: 1}
    defined = sorted(f"-D{name}={value}u" for name, value in values.items())
    return [*_OPTIMISE_ONCE, _NO_DEBUG_INFORMATION, f"-DSCOPE={SCOPE_PLACEHOLDER}", *defined]


def _field_tails(source: str) -> str:
    """The ", struct, member)" that ends each FIELD(...), however they nest."""
    tails = []
    for call in re.finditer(r"\bFIELD\(", source):
        depth, end = 1, call.end()
        while depth:
            depth += {"(": 1, ")": -1}.get(source[end], 0)
            end += 1
        tails.append(", " + ", ".join(part.strip() for part in source[call.end() : end].split(",")[-2:]))
    return "\n".join(tails)


def _import_bcc() -> Any:
    """Imports the distribution's package alone, without putting the rest of its folder on the path."""
    spec = importlib.util.spec_from_file_location("bcc", requirements.bcc_folder() / "__init__.py")
    assert spec and spec.loader
    sys.modules["bcc"] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except OSError as error:
        raise UserError(f"BCC does not load ({error}). Run: sudo apt-get install --reinstall libbpfcc") from error
    return module


@contextlib.contextmanager
def _without_uid_0() -> Iterator[None]:
    """Keeps every capability. For uid 0, BCC first reads and sorts /proc/kallsyms, which these programs do not need."""
    libc = ctypes.CDLL(None, use_errno=True)
    header, capabilities = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    failed = libc.capget(header, capabilities)
    os.seteuid(_NOBODY)
    try:
        if failed or libc.capset(header, capabilities):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        yield
    finally:
        os.seteuid(0)


def _compile(source: str, flags: list[str]) -> Image:
    bcc = _import_bcc()
    with tempfile.TemporaryDirectory() as folder:
        _write_kernel_tree(Path(folder))
        os.environ["BCC_KERNEL_SOURCE"] = folder
        with _without_uid_0():
            bpf = bcc.BPF(text=source.encode(), cflags=flags)
    library, module = bcc.libbcc.lib, ctypes.c_void_p(bpf.module)
    asked = ("fd", "type", "key_size", "leaf_size", "max_entries", "flags")
    maps = {
        name: [_ask(library, f"bpf_table_{fact}", module, name) for fact in asked]
        for name in set(re.findall(r"\b(\w+)\.(?:lookup|update|delete|ringbuf_\w+)\(", source))
    }
    kinds = {prefix: getattr(bcc.BPF, kind) for prefix, kind in _KINDS.items()}
    return Image(maps, {name: (kinds[prefix], bpf.dump_func(name).hex()) for name, prefix in _PROGRAM.findall(source)})


def _ask(library: ctypes.CDLL, function: str, module: ctypes.c_void_p, table: str) -> int:
    return int(library[function](module, table.encode()))


def _load(config: CaptureConfig) -> dict[str, int]:
    source, ring_bytes = _source(), config.ring_megabytes << 20
    btf = Path(requirements.BTF).read_bytes()
    # A verifier may refuse what one BCC made, and take what its upgrade makes.
    makers = __version__, Path(__file__).read_text(), (requirements.bcc_folder() / "libbcc.py").stat().st_mtime
    key = hashlib.sha256(repr((makers, source, ring_bytes)).encode() + btf).hexdigest()

    def compiled() -> dict[str, Any]:
        return dataclasses.asdict(_compile(source, _flags(source, KernelTypes(btf), ring_bytes)))

    image = Image(**remembered("bpf", key, compiled))
    image.resize(ring_bytes, config.map_entries)
    return image.load(requirements.pid_namespace())


def _serve(channel: socket.socket, config: CaptureConfig, output: int) -> None:
    os.dup2(output, 1)
    os.dup2(output, 2)
    try:
        descriptors = _load(config)
    except UserError as error:
        channel.send(json.dumps({"error": str(error)}).encode())
    except Exception as error:  # BCC raises nothing more specific
        channel.send(json.dumps({"failure": str(error)}).encode())
    else:
        socket.send_fds(channel, [json.dumps({"names": list(descriptors)}).encode()], list(descriptors.values()))


class Compiler:
    """Starts compiling at once, so that other start-up work can go on meanwhile."""

    def __init__(self, config: CaptureConfig) -> None:
        self._output = os.memfd_create("compiler")
        self._child = Child(lambda channel: _serve(channel, config, self._output), keep=[self._output])

    def descriptors(self) -> dict[str, int]:
        """Every program and map by its name in the C sources."""
        message, received, _, _ = socket.recv_fds(self._child.channel, 65536, _MOST_DESCRIPTORS)
        self._child.wait()
        with open(self._output, errors="replace") as output:
            output.seek(0)
            said = output.read()
        reply = json.loads(message) if message else {"failure": "BCC crashed"}
        if "error" in reply:
            raise UserError(reply["error"])
        if "failure" in reply:
            if os.environ.get("LOOPFUSE_DEBUG"):
                print(said, file=sys.stderr)
            raise UserError(
                f"the BPF programs did not load: {reply['failure']}. Check that kernel lockdown or a container "
                "does not forbid BPF; LOOPFUSE_DEBUG=1 prints the compiler's and the verifier's output"
            )
        for descriptor in received:
            os.set_inheritable(descriptor, False)
        return dict(zip(reply["names"], received, strict=True))
