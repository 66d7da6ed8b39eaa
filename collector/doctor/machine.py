"""What can be said of the kernel and of BCC without loading anything, and so without root."""

import contextlib
import os
import platform
import re
from pathlib import Path

from collector.capture import host
from collector.doctor.findings import Finding, State, attempt
from collector.errors import UserError

_LOCKDOWN = "/sys/kernel/security/lockdown"


def examine_machine() -> list[Finding]:
    kernel = attempt("kernel", _kernel)
    if kernel.state is State.FAILED:
        return [kernel]
    return [kernel, attempt("BTF", _btf), attempt("BCC", _bcc), _root(), attempt("scope", _scope)]


def _kernel() -> str:
    host.check_kernel()
    with contextlib.suppress(OSError):
        if "[confidentiality]" in Path(_LOCKDOWN).read_text():
            raise UserError("kernel lockdown forbids BPF to read kernel memory. Boot with lockdown=integrity")
    return f"Linux {platform.release()} on {platform.machine()}"


def _btf() -> str:
    host.check_btf()
    return host.BTF


def _bcc() -> str:
    folder = host.bcc_folder()
    with contextlib.suppress(OSError):
        if version := re.search(r"\d+(\.\d+)+", (folder / "version.py").read_text()):
            return f"{version[0]} in {folder}"
    return str(folder)


def _root() -> Finding:
    if os.geteuid():
        text = "without root, nothing is loaded and only your own agents are seen. Run: sudo collector doctor"
        return Finding(State.UNTRIED, "root", text)
    return attempt("root", _capabilities)


def _capabilities() -> str:
    host.check_root()
    return "with CAP_SYS_ADMIN"


def _scope() -> str:
    host.check_proc()
    return "the whole host" if host.is_host_wide() else "this PID namespace only. For the whole host, run it there"
