"""How an agent's command hands its work to a server of the same agent, if one is running."""

from collections.abc import Sequence
from dataclasses import dataclass

_ONLY_PRINT = ("--help", "-h", "--version", "-V")


@dataclass(frozen=True)
class ServerClient:
    commands: tuple[str, ...]  # the subcommands or flags that do so; "" stands for no subcommand
    standalone: str  # the flag with which they do the work themselves
    other_commands: tuple[str, ...] = ()
    address: str = ""  # the argument of the one server that they look for, if editors run private ones beside it

    def hands_over(self, arguments: Sequence[str]) -> bool:
        command = next((word for word in arguments if word in self.commands + self.other_commands), "")
        return command in self.commands and {self.standalone, *_ONLY_PRINT}.isdisjoint(arguments)

    def connects_to(self, server: Sequence[str]) -> bool:
        return any(word.endswith(self.address) for word in server)
