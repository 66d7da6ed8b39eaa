"""`collector serve`: the dashboard for a log."""

import click

from analyzer.printable import printable
from collector import paths
from collector.web import DEFAULT_PORT, LOOPBACK
from collector.web.door import Door
from collector.web.logs import NamedLogs
from collector.web.server import Server


@click.command("serve")
@click.argument("log", default=paths.LOG)
@click.option(
    "--port",
    "--server-port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    metavar="PORT",
    help=f"0 takes any free port.  [default: {DEFAULT_PORT}]",
)
@click.option("--host", default=LOOPBACK, show_default=True, metavar="ADDRESS", help="The address to listen on.")
def command(log: str, port: int, host: str) -> None:
    """Serve the dashboard for LOG, following it across rotation, until Ctrl-C. Needs no root.

    Open the address that it prints: it holds a token. LOG defaults to /var/log/loopfuse/events.jsonl, and need not
    exist yet.

    \b
    Examples:
      collector serve
      collector serve run.log --port 8000
    """
    logs, door = NamedLogs(log), Door(host, port, "--port")
    server = Server(door, logs)
    if logs.waiting:
        click.echo(f"warning: {printable(log)} does not exist yet, so the dashboard waits for it", err=True)
    if not door.is_loopback:
        click.echo("warning: the token and captured text cross the network unencrypted. Prefer ssh -L", err=True)
    click.echo(f"loopfuse: dashboard at {door.url}", err=True)
    server.run()
