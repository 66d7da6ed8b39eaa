"""Run a command where a tracer can see, probe and signal only that command's descendants.

    python -m collector.isolation [--copy FILE]... [--keep VARIABLE]... -- COMMAND...

The command gets new PID, mount and network namespaces, a clean environment and empty state folders. A uprobe belongs
to an inode, not to a namespace, so every file known to hold TLS code is covered by a private copy. This shields the
host from our own tracer; it is no jail for a hostile command.

Three processes take part: the caller's child waits outside, PID 1 reaps inside, and the command runs under it. This
file needs only the standard library, so that entering is quick.
"""

import argparse
import contextlib
import ctypes
import fcntl
import glob
import json
import os
import re
import select
import shutil
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Iterable, Sequence
from typing import NoReturn

PRIVATE = "/run/loopfuse-isolation"
HOME = f"{PRIVATE}/home"
RECORD = f"{PRIVATE}/record.json"
EMPTIED = ("/run", "/var/log", "/var/cache", "/etc/loopfuse")
KEPT_VARIABLES = ("PATH", "TERM", "LOOPFUSE_TEST_PATIENCE")
# The host's own agents may be on the PATH, and a collector inside is not to inspect them.
NOT_THE_HOSTS = {"LOOPFUSE_NO_PREPARE": "1"}
TLS_LIBRARY = re.compile(r"/lib(ssl|gnutls|nspr4|node)\d*(-\w+)?\.so[^/]*$")
LIBRARY_FOLDERS = ("/usr/lib", "/usr/lib64", "/usr/lib/*-linux-gnu*", "/lib/*-linux-gnu*", "/usr/local/lib*")
PASSED_ON = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
# The outer process says "I was sent this signal" with a real-time one, so that PID 1 can tell the two apart.
RELAYED = {signal.SIGRTMIN + number: number for number in PASSED_ON}
AS_INIT = "--as-init"

CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWNET = 0x20000, 0x20000000, 0x40000000
MS_RDONLY, MS_BIND, MS_REC, MS_PRIVATE = 0x1, 0x1000, 0x4000, 0x40000
PR_SET_PDEATHSIG = 1
SIOCSIFFLAGS, IFF_UP = 0x8914, 0x1


def isolated(argv: Iterable[str | os.PathLike[str]], copy: Iterable[str] = (), keep: Iterable[str] = ()) -> list[str]:
    """The command line that runs `argv` isolated, with private copies of `copy` and the variables named in `keep`."""
    options = [*(f"--copy={file}" for file in copy), *(f"--keep={name}" for name in keep)]
    return [*_this_program(), *options, "--", *(os.fspath(word) for word in argv)]


def is_isolated() -> bool:
    """Whether this process is in the namespaces that an isolation made, with its private copies still in place."""
    try:
        with open(RECORD) as file:
            record, private = json.load(file), os.fstat(file.fileno())
        return (
            private.st_uid == 0
            and record["namespaces"] == _namespaces()
            and all(os.stat(path).st_dev == private.st_dev for path in record["copies"] if os.path.exists(path))
        )
    except (OSError, ValueError, KeyError):
        return False


def _this_program() -> list[str]:
    return [sys.executable, "-I", "-S", os.path.abspath(__file__)]


def _namespaces() -> list[str]:
    return [os.readlink(f"/proc/self/ns/{kind}") for kind in ("pid", "net")]


def _libc(function: str, *arguments: object, purpose: str) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(f"cannot {purpose}: {os.strerror(ctypes.get_errno())}")


def _mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    arguments = os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options.encode()
    _libc("mount", *arguments, purpose=f"mount {target}")


def _system_tls_files() -> list[str]:
    libraries = [path for folder in LIBRARY_FOLDERS for path in glob.glob(f"{folder}/lib*.so*")]
    with contextlib.suppress(FileNotFoundError):
        libraries += subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True).stdout.split()
    programs = [f"{folder}/node" for folder in (*os.get_exec_path(), "/usr/bin", "/usr/local/bin")]
    return [path for path in (*filter(TLS_LIBRARY.search, libraries), *programs) if os.path.isfile(path)]


def _interpreter_tls_files() -> list[str]:
    """Conda's Python brings a libssl of its own; uv's has OpenSSL inside the program or its libpython."""
    try:
        import _ssl
    except ImportError:
        return []
    with open("/proc/self/maps") as maps:
        mapped = {line[line.index("/") :].rstrip("\n") for line in maps if "/" in line}
    files = list(filter(TLS_LIBRARY.search, mapped))
    if not files:
        files = [getattr(_ssl, "__file__", sys.executable), *(path for path in mapped if "/libpython" in path)]
    return list(filter(os.path.isfile, files))


def _cover_with_copy(path: str, copy: str) -> None:
    original = os.stat(path)
    shutil.copyfile(path, copy)
    os.chown(copy, original.st_uid, original.st_gid)
    shutil.copystat(path, copy)
    _mount(copy, path, flags=MS_BIND)


def _furnish(extra_copies: Sequence[str]) -> None:
    """As PID 1: make the other namespaces and everything in them."""
    _libc("unshare", CLONE_NEWNS | CLONE_NEWNET, purpose="make mount and network namespaces")
    _mount("none", "/", flags=MS_REC | MS_PRIVATE)
    _mount("proc", "/proc", "proc")
    for folder in filter(os.path.isdir, EMPTIED):
        _mount("tmpfs", folder, "tmpfs", options="mode=755")
    if os.path.exists("/dev/log"):  # the audit trail of a test must not reach the host's syslog
        _mount(os.devnull, "/dev/log", flags=MS_BIND)
    if os.path.isdir("/sys/fs/cgroup"):
        _mount("tmpfs", "/sys/fs/cgroup", "tmpfs", MS_RDONLY)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))

    umask = os.umask(0o022)
    os.makedirs(HOME)
    files = sorted(
        {os.path.realpath(path) for path in (*_system_tls_files(), *_interpreter_tls_files(), *extra_copies)}
    )
    for number, path in enumerate(files):
        _cover_with_copy(path, f"{PRIVATE}/{number}-{os.path.basename(path)}")
    with open(RECORD, "w") as record:
        json.dump({"namespaces": _namespaces(), "copies": files}, record)
    os.umask(umask)


def _shell_status(wait_status: int) -> int:
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else 128 - code


def _serve_as_init(argv: Sequence[str]) -> int:
    """Run the command and reap orphans. When this returns, the kernel ends every other process inside."""
    try:
        defaults = (signal.SIGPIPE, signal.SIGXFSZ)  # Python ignores these, and children would inherit that
        command = os.posix_spawnp(argv[0], list(argv), os.environ, setsigmask=(), setsigdef=defaults)
    except OSError as error:
        print(f"error: cannot run {argv[0]}: {error.strerror}", file=sys.stderr)
        return 127
    while True:
        if number := RELAYED.get(signal.sigwait({signal.SIGCHLD, *RELAYED})):
            # Ctrl-C goes to the whole process group. If it reached us from outside, the command has it already.
            direct = signal.sigtimedwait({number}, 0)
            if not direct or direct.si_pid:
                os.kill(command, number)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == command:
                return _shell_status(ended[1])


def _become_init(options: argparse.Namespace, parent_gone: int) -> NoReturn:
    _libc("prctl", PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL), purpose="tie PID 1 to its parent")
    if select.select([parent_gone], [], [], 0)[0]:
        os._exit(1)
    _furnish(options.copy)
    kept = {name: os.environ[name] for name in (*KEPT_VARIABLES, *options.keep) if name in os.environ}
    # A new image forgets the caller's environment, and the shared TLS code that this one has mapped.
    argv = [*_this_program(), AS_INIT, *options.command]
    os.execve(argv[0], argv, {"PATH": os.defpath, "LANG": "C.UTF-8", "HOME": HOME, **NOT_THE_HOSTS, **kept})


def _enter(options: argparse.Namespace) -> int:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD, *PASSED_ON, *RELAYED})
    _libc("unshare", CLONE_NEWPID, purpose="make a PID namespace (it takes root, with CAP_SYS_ADMIN)")
    parent_gone, parent_alive = os.pipe()
    if not (init := os.fork()):
        os.close(parent_alive)
        _become_init(options, parent_gone)
    while True:
        if (number := signal.sigwait({signal.SIGCHLD, *PASSED_ON})) != signal.SIGCHLD:
            os.kill(init, signal.SIGRTMIN + number)
        elif (ended := os.waitpid(init, os.WNOHANG))[0]:
            return _shell_status(ended[1])


def main(arguments: Sequence[str]) -> int:
    if arguments and arguments[0] == AS_INIT and os.getpid() == 1:
        return _serve_as_init(arguments[1:])
    parser = argparse.ArgumentParser(prog="python -m collector.isolation", description=__doc__.partition("\n")[0])
    parser.add_argument("--copy", action="append", default=[], metavar="FILE", help="one more file with TLS code")
    parser.add_argument("--keep", action="append", default=[], metavar="VARIABLE", help="a variable to pass in")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND")
    options = parser.parse_args(arguments)
    if options.command[:1] == ["--"]:
        del options.command[0]
    if not options.command:
        parser.error("name a command to run")
    try:
        return _enter(options)
    except OSError as error:
        print(f"error: isolation failed: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
