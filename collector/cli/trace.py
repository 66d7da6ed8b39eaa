"""`collector trace`."""

import dataclasses
import gc
import sys
from typing import Any, get_args

import click

from collector.cli import launch
from collector.cli.trace_flags import COST, COUNT, DURATION, PERCENT, RATE, SIZE, settings_from
from collector.config.breaker import RungName
from collector.dashboard import DEFAULT_PORT
from collector.errors import UserError
from collector.host import paths
from collector.host.selection import ProcessSelection
from collector.root.supervisors import Systemd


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
    "ladder",
    metavar="ACTION",
    help=f"What to do at a critical alert: none, {', '.join(get_args(RungName))}. "
    "Several, with commas, are a ladder.  [default: none]",
)
@click.option(
    "--break-after", type=click.IntRange(2, 1000), metavar="N", help="Iterations until critical. [default: 5]"
)
@click.option(
    "--max-cost",
    type=COST,
    help="Dollars that each agent may spend. With CMD: the whole command, which is stopped there.",
)
@click.option("--max-tokens", type=COUNT, help="The same for tokens: 500k, 2M.")
@click.option("--max-calls", type=COUNT, help="The same for model calls.")
@click.option("--max-time", type=DURATION, help="The same for run time: seconds, or 15m, 8h.")
@click.option("--max-quota", type=PERCENT, help="The same for how full a window of its subscription is: 80%.")
@click.option("--max-rate", type=RATE, help="Hold each agent, or CMD, to this many calls a minute, by delaying it.")
@click.option("--name", default="", help="Name the run of CMD, for reports, overrides, rules, pause and kill.")
@click.option("--dry-run", is_flag=True, help="Log what the breaker would do, and signal nothing.")
@click.option("--server", is_flag=True, help="Serve the dashboard on loopback, and print its address.")
@click.option(
    "--server-port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help=f"Implies --server; 0 takes any free port.  [default: {DEFAULT_PORT}]",
)
@click.option("--metrics-port", type=click.IntRange(1, 65535), metavar="PORT", help="Serve Prometheus metrics.")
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
      sudo collector trace --break nudge,pause,kill
      collector trace --max-cost 5 -- python agent.py
    """
    if cmd and any(flags[name] for name in ("comm", "pid", "uid", "cgroup")):
        raise UserError("with a command, only that command is watched. Leave out --comm, --pid, --uid and --cgroup")
    if flags["name"] and not (cmd or launched):
        raise UserError("--name names the run of a command. Give one: collector trace --name nightly -- ./nightly.sh")
    settings = settings_from(flags)
    if cmd:
        given = sys.argv[sys.argv.index("trace") + 1 : -len(cmd)]
        sys.exit(launch.launch(cmd, given[:-1] if given[-1:] == ["--"] else given))

    from collector.root.tracer import Tracer

    if launched:
        settings = dataclasses.replace(settings, selection=ProcessSelection(pids=launched[:1]), launched=launched[0])
        is_guarding = settings.is_automatic and not settings.dry_run
        Tracer(settings, _work, launch.call_back(launched[1], is_guarding=is_guarding)).run()
    else:
        systemd = Systemd()
        Tracer(dataclasses.replace(settings, is_service=systemd.is_listening), _work, systemd).run()


def _work(*arguments: Any) -> None:
    """Runs in the worker's fork, so that root imports no parser and no judge."""
    gc.disable()  # until it has started: imports and the price table make many objects, and no garbage
    from collector.worker.main import work

    work(*arguments)
