"""What tracing needs of the host. Each check raises a UserError that names the cause and the way out."""

import os
import platform
import re
import sys
from pathlib import Path

from collector.errors import UserError

BTF = "/sys/kernel/btf/vmlinux"
ARCHITECTURES = {"x86_64": "ARCH_X86_64", "aarch64": "ARCH_ARM64"}
OLDEST_KERNEL = (5, 8)  # the ring buffer

_CAP_SYS_ADMIN = 21
_INITIAL_PID_NAMESPACE = 0xEFFFFFFC
_INSTALL_BCC = "Run: sudo apt-get install python3-bpfcc"


def check_root() -> None:
    effective = re.search(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())
    if os.geteuid() != 0 or not effective or not int(effective[1], 16) >> _CAP_SYS_ADMIN & 1:
        fix = "Run: sudo collector trace" if os.geteuid() else "In a container, run it privileged"
        raise UserError(f"tracing needs root (CAP_SYS_ADMIN). {fix}")


def check_kernel() -> None:
    if sys.platform != "linux":
        raise UserError("tracing needs Linux. Use the Vagrantfile for a Linux guest")
    if platform.machine() not in ARCHITECTURES:
        raise UserError(f"tracing is built for x86-64 and arm64, not {platform.machine()}. Use a host of either kind")
    if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < OLDEST_KERNEL:
        raise UserError(f"Linux {platform.release()} has no BPF ring buffer. Upgrade to Linux 5.8 or later")


def check_python() -> None:
    """A Python that is built to run on old systems, as conda's is, lacks these calls on new ones too."""
    if missing := [name for name in ("pidfd_open", "memfd_create") if not hasattr(os, name)]:
        raise UserError(
            f"{sys.executable} was built without os.{missing[0]}, which tracing needs. "
            "Install Loopfuse with the distribution's Python: scripts/install"
        )


def check_btf() -> None:
    if not os.path.exists(BTF) or not os.path.getsize(BTF):
        raise UserError(f"this kernel has no BTF ({BTF}). Boot one built with CONFIG_DEBUG_INFO_BTF=y")


def check_proc() -> None:
    if os.readlink("/proc/self") != str(os.getpid()):
        raise UserError("/proc belongs to another PID namespace. Mount this one's own: unshare --mount-proc")


def bcc_folder() -> Path:
    """The distribution's BCC package. It is pure Python over ctypes, so any interpreter can import it."""
    patterns = ["usr/lib/python3/dist-packages", "usr/lib*/python3*/site-packages", "usr/local/lib/python3*/*-packages"]
    for pattern in patterns:
        for library in sorted(Path("/").glob(f"{pattern}/bcc/libbcc.py")):
            return library.parent
    raise UserError(f"BCC is not installed (the PyPI package bcc is another project). {_INSTALL_BCC}")


def check_all() -> None:
    check_kernel()
    check_python()
    check_root()
    check_proc()
    check_btf()
    bcc_folder()


def pid_namespace() -> int:
    return os.stat("/proc/self/ns/pid").st_ino


def is_host_wide() -> bool:
    return pid_namespace() == _INITIAL_PID_NAMESPACE
