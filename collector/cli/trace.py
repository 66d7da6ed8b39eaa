"""`collector trace`."""

import contextlib
import dataclasses
import os
import pwd
import re
import stat
import sys
from typing import Any

import click

from collector import paths
from collector.capture import procfs
from collector.capture.selection import Selection
from collector.config import Config, load_config
from collector.errors import UserError
from collector.filters import parse_filter
from collector.trace import launch
from collector.trace.options import Options

_DEFAULT_LOG_BYTES = 100 << 20
_CGROUP_ROOT = "/sys/fs/cgroup"


class Quantity(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """A positive number with an optional unit; the first unit is the default."""

    def __init__(self, name: str, units: dict[str, float], example: str) -> None:
        self.name = name
        self._units = units
        self._example = example

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*", str(value).lower())
        if not match or (match[2] and match[2] not in self._units) or not float(match[1]):
            self.fail(f"{value!r} is not a {self.name} above zero. Write it like {self._example}", param, ctx)
        return float(match[1]) * self._units[match[2] or next(iter(self._units))]


_SCALES = {"m": 1 << 20, "k": 1 << 10, "g": 1 << 30}
SIZE = Quantity("size", {f"{p}{end}": n for p, n in _SCALES.items() for end in ("", "b", "ib")} | {"b": 1}, "50MB")
DURATION = Quantity("duration", {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}, "90, 15m or 8h")


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--comm", "-c", multiple=True, metavar="NAME", help="Watch programs of this name. Repeatable.")
@click.option("--pid", "-p", multiple=True, type=click.IntRange(1), metavar="PID", help="Watch this one. Repeatable.")
@click.option("--uid", multiple=True, metavar="USER", help="Watch only this user, by number or name. Repeatable.")
@click.option("--cgroup", multiple=True, metavar="PATH", help="Watch only this cgroup and those below. Repeatable.")
@click.option("--ssl/--no-ssl", default=True, help="Read model traffic. On by default.")
@click.option("--process/--no-process", default=True, help="Log and judge commands and files. On by default.")
@click.option("--process-filter", metavar="FILTER", help="Log only the process events that match.")
@click.option("--ssl-filter", metavar="FILTER", help="Log only the ssl events that match.")
@click.option("--log-file", default=paths.LOG, show_default=True, metavar="FILE", help="Where the log goes.")
@click.option("--rotate-logs", is_flag=True, help="Start a new log at --max-log-size.")
@click.option("--max-log-size", type=SIZE, help="In MB, or with a unit. Implies --rotate-logs.  [default: 100]")
@click.option(
    "--content",
    type=click.Choice(["none", "preview", "full"]),
    default="preview",
    show_default=True,
    help="How much captured text the log keeps.",
)
@click.option(
    "--break",
    "action",
    type=click.Choice(["none", "interrupt", "terminate", "kill"]),
    default="none",
    show_default=True,
    help="What to do to an agent at a critical alert.",
)
@click.option(
    "--break-after", type=click.IntRange(2, 1000), metavar="N", help="Iterations until critical. [default: 5]"
)
@click.option("--dry-run", is_flag=True, help="Log what the breaker would do, and signal nothing.")
@click.option("--duration", type=DURATION, help="Stop after this long: seconds, or 15m, 8h.")
@click.option("--config", "config_file", metavar="FILE", help=f"Settings.  [default: {paths.CONFIG}]")
@click.option("--quiet", "-q", is_flag=True, help="Print no alerts, only the ready line and the summary.")
@click.option("--launched", type=(int, str), hidden=True)
@click.argument("cmd", nargs=-1, type=click.UNPROCESSED, metavar="[-- CMD...]")
def command(cmd: tuple[str, ...], launched: tuple[int, str] | None, **flags: Any) -> None:
    """Watch agents, write the log, alert and break. With CMD: run it, and watch only it.

    With no flags, agents are found by their model traffic. Filters narrow what is logged, never what is detected.

    \b
    Examples:
      sudo collector trace
      sudo collector trace --comm python --break kill
      sudo collector trace --break terminate --dry-run --log-file run.log
      collector trace --break kill -- python agent.py
    """
    if cmd and any(flags[name] for name in ("comm", "pid", "uid", "cgroup")):
        raise UserError("with a command, only that command is watched. Leave out --comm, --pid, --uid and --cgroup")
    options = _options(**flags)
    if cmd:
        given = sys.argv[sys.argv.index("trace") + 1 : -len(cmd)]
        sys.exit(launch.launch(cmd, given[:-1] if given[-1:] == ["--"] else given))

    from collector.trace.root import Tracer

    if not launched:
        Tracer(options).run()
        return
    launcher = launch.call_back(launched[1])
    options = dataclasses.replace(options, selection=Selection(pids=launched[:1]), launched=launched[0])
    tracer = Tracer(options, on_ready=lambda: launcher.sendall(launch.READY))
    tracer.run()
    if tracer.has_stopped_an_agent:
        with contextlib.suppress(OSError):
            launcher.sendall(launch.STOPPED)


def _options(**flags: Any) -> Options:
    if not (flags["ssl"] or flags["process"]):
        raise UserError("--no-ssl and --no-process leave nothing to watch. Drop one of them")
    filters = {kind: flags[f"{kind}_filter"] for kind in ("process", "ssl") if flags[f"{kind}_filter"] is not None}
    for text in filters.values():
        parse_filter(text)
    rotates = flags["rotate_logs"] or flags["max_log_size"]
    return Options(
        config=_config(flags["config_file"], flags["break_after"]),
        selection=Selection(
            comms=tuple(_names(flags["comm"])),
            pids=tuple(map(_running, flags["pid"])),
            uids=tuple(map(_uid, flags["uid"])),
            cgroups=tuple(map(_cgroup, flags["cgroup"])),
        ),
        filters=filters,
        max_log_bytes=int(flags["max_log_size"] or _DEFAULT_LOG_BYTES) if rotates else None,
        action="kill" if flags["dry_run"] and flags["action"] == "none" else flags["action"],
        **{name: flags[name] for name in ("ssl", "process", "log_file", "content", "dry_run", "duration", "quiet")},
    )


def _config(path: str | None, break_after: int | None) -> Config:
    if path is None and os.path.exists(paths.CONFIG):
        for place in (paths.CONFIG, os.path.dirname(paths.CONFIG)):
            status = os.stat(place)
            if status.st_uid != 0 or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                fix = f"sudo chown root: {place} && sudo chmod go-w {place}"
                raise UserError(f"{place} is not root's alone, so an agent could edit it. Run: {fix}")
    config = load_config(path)
    if break_after is None:
        return config
    return dataclasses.replace(config, detection=dataclasses.replace(config.detection, break_after=break_after))


def _names(given: tuple[str, ...]) -> list[str]:
    names = [os.path.basename(name.strip()) for value in given for name in value.split(",")]
    if "" in names:
        raise UserError("--comm got an empty name. Give a program's name, such as python")
    return names


def _running(pid: int) -> int:
    try:
        return procfs.status_field(pid, "Tgid")
    except OSError:
        raise UserError(f"--pid {pid}: there is no such process. Find its id with ps, or use --comm") from None


def _uid(user: str) -> int:
    try:
        return int(user) if user.isdecimal() else pwd.getpwnam(user).pw_uid
    except KeyError:
        raise UserError(f"--uid {user}: there is no such user. Give a name from /etc/passwd, or a number") from None


def _cgroup(path: str) -> str:
    return "/" + path.removeprefix(_CGROUP_ROOT).strip("/")
