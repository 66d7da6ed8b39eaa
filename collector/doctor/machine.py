"""What can be said of the kernel and of BCC without loading anything, and so without root."""

import contextlib
import os
import platform
import re
from pathlib import Path

from collector.doctor.checks import Check, State, attempt
from collector.errors import UserError
from collector.root import requirements

_LOCKDOWN = "/sys/kernel/security/lockdown"


def examine_machine() -> list[Check]:
    kernel = attempt("kernel", _kernel)
    if kernel.state is State.FAILED:
        return [kernel]
    python = attempt("Python", _python)
    return [kernel, python, attempt("BTF", _btf), attempt("BCC", _bcc), _root(), attempt("scope", _scope)]


def _kernel() -> str:
    requirements.check_kernel()
    with contextlib.suppress(OSError):
        if "[confidentiality]" in Path(_LOCKDOWN).read_text():
            raise UserError("kernel lockdown forbids BPF to read kernel memory. Boot with lockdown=integrity")
    return f"Linux {platform.release()} on {platform.machine()}"


def _python() -> str:
    requirements.check_python()
    return platform.python_version()


def _btf() -> str:
    requirements.check_btf()
    return requirements.BTF


def _bcc() -> str:
    folder = requirements.bcc_folder()
    with contextlib.suppress(OSError):
        if version := re.search(r"\d+(\.\d+)+", (folder / "version.py").read_text()):
            return f"{version[0]} in {folder}"
    return str(folder)


def _root() -> Check:
    if os.geteuid():
        text = "without root, nothing is loaded and only your own agents are seen. Run: sudo collector doctor"
        return Check(State.UNTRIED, "root", text)
    return attempt("root", _capabilities)


def _capabilities() -> str:
    requirements.check_root()
    return "with CAP_SYS_ADMIN"


def _scope() -> str:
    requirements.check_proc()
    return (
        "the whole host" if requirements.is_host_wide() else "this PID namespace only. For the whole host, run it there"
    )
