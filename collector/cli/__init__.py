"""The `collector` command. Each subcommand is the `command` of one file here, imported only when it is run."""

import gc
import importlib
import sys

import click

from collector import __version__
from collector.errors import UserError

COMMANDS = {
    "trace": "Watch agents, write the log, alert and break.",
    "tail": "Follow alerts live.",
    "analyze": "Report on logs and transcripts, offline.",
    "show": "Tell what an agent did, turn by turn.",
    "top": "Show a live table of agents.",
    "serve": "Serve the dashboard for a log.",
    "pause": "Pause an agent.",
    "resume": "Let a paused agent go on.",
    "allow": "Say that an agent's repetition is no loop.",
    "kill": "Kill an agent and all that it started.",
    "approve": "Let a held command run.",
    "deny": "End a held command.",
    "hooks": "Set up the hooks that carry nudges to the model.",
    "doctor": "Say what works on this host, and how to fix what does not.",
    "demo": "Watch a looping agent get traced, detected and stopped.",
}
_CONTROL_COMMANDS = ("pause", "resume", "allow", "kill", "approve", "deny")  # these share control.py


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        file, name = ("control", cmd_name) if cmd_name in _CONTROL_COMMANDS else (cmd_name, "command")
        gc.disable()  # imports make many objects, and no garbage
        command: click.Command = getattr(importlib.import_module(f"collector.cli.{file}"), name)
        gc.freeze()
        gc.enable()
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[:2] == ["hooks", "run"]:  # the other hooks commands load every profile
            return "hooks run", importlib.import_module("collector.cli.hook_run").command, args[2:]
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="loopfuse")
def cli() -> None:
    """Loopfuse watches AI agents through eBPF, tells a loop from honest repetition, and stops it.

    \b
    Examples:
      sudo collector demo
      sudo collector trace --break kill
      collector trace --break kill -- python agent.py
      collector analyze /var/log/loopfuse/events.jsonl
    """


def main() -> None:
    try:
        cli(prog_name="collector")
    except UserError as error:
        click.echo(f"error: {error}", err=True)
        sys.exit(2)
