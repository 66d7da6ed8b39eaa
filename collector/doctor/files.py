"""The files that a trace depends on: can it write its log, and can only root change what root runs and obeys?"""

import os
import shutil
import stat
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

import analyzer
import collector
from collector import paths
from collector.config import Config, load_config
from collector.doctor.findings import Finding, State, attempt
from collector.errors import UserError

_LOW_SPACE_BYTES = 100 << 20
_SUDO_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_INSTALL = "Install with scripts/install"


def examine_config(named: str | None) -> tuple[Config, Finding]:
    """The defaults stand in for a file that cannot be used, so that the other checks still run."""
    path = Path(named or paths.CONFIG)
    try:
        config = load_config(named)
    except UserError as error:
        if os.geteuid() and _is_denied(path):
            return Config(), Finding(State.UNTRIED, "config", f"only root may read {path}. Run: sudo collector doctor")
        return Config(), Finding(State.FAILED, "config", str(error))
    if not path.exists():
        return config, Finding(State.OK, "config", f"the defaults: there is no {path}")
    if loose := _first_not_roots(_with_ancestors(path)):
        text = f"{path} is valid, but an agent could edit it: others than root may change {loose}. Keep it in "
        return config, Finding(State.WARNING, "config", f"{text}{paths.CONFIG}, owned by root, with mode 644")
    return config, Finding(State.OK, "config", str(path))


def examine_log() -> Finding:
    log = Path(paths.LOG)
    existing = next(path for path in (log, *log.parents) if os.path.lexists(path))
    fix = "or give trace another --log-file"
    if existing == log and not stat.S_ISREG(log.lstat().st_mode):
        return Finding(State.FAILED, "log", f"{log} is not a regular file. Remove it, {fix}")
    if existing != log and not existing.is_dir():
        return Finding(State.FAILED, "log", f"{existing} is not a folder. Remove it, {fix}")
    disk = os.statvfs(existing)
    if disk.f_flag & os.ST_RDONLY:
        return Finding(State.FAILED, "log", f"{existing} is on a read-only file system. Mount it writable, {fix}")
    free = disk.f_bavail * disk.f_frsize
    if free < _LOW_SPACE_BYTES:
        return Finding(State.WARNING, "log", f"{existing} has only {free >> 20} MiB free. Make room, {fix}")
    return Finding(State.OK, "log", f"{log}, with {free / 2**30:.1f} GiB free")


def examine_install() -> Finding:
    return attempt("install", _install, otherwise=State.WARNING)


def _install() -> str:
    packages = [Path(package.__path__[0]) for package in (analyzer, collector)]
    folders = {*packages, Path(sysconfig.get_path("purelib"))}
    ways = [path for start in (*folders, Path(sys.executable)) for path in _with_ancestors(start)]
    if loose := _first_not_roots(ways) or _first_not_roots(path for folder in folders for path in folder.rglob("*")):
        raise UserError(f"an agent could edit what root runs: others than root may change {loose}. {_INSTALL}")
    if not sys.flags.isolated:
        raise UserError(f"Python was started without -I, so the environment can change what root runs. {_INSTALL}")
    if not shutil.which("collector", path=_SUDO_PATH):
        raise UserError(f"sudo will not find collector, which is not in /usr/local/bin. {_INSTALL}")
    return f"loopfuse {collector.__version__} in {sys.prefix}, which only root can change"


def _is_denied(path: Path) -> bool:
    try:
        path.open("rb").close()
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def _with_ancestors(path: Path) -> Iterator[Path]:
    for way in (path.absolute(), path.resolve()):
        yield from (way, *way.parents)


def _first_not_roots(candidates: Iterable[Path]) -> Path | None:
    return next(filter(_others_can_change, candidates), None)


def _others_can_change(path: Path) -> bool:
    try:
        status = path.stat()
    except OSError:
        return False
    is_shared = status.st_mode & stat.S_IWOTH or (status.st_mode & stat.S_IWGRP and status.st_gid)
    is_sticky_folder = stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_ISVTX
    return bool(status.st_uid or (is_shared and not is_sticky_folder))
