"""Which tool call a command belongs to, so that the call can take the command's exit status."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from cachetools import FIFOCache

from analyzer.conversations import Conversation
from analyzer.fingerprints import RUN, Action
from analyzer.steps import Step

if TYPE_CHECKING:
    from analyzer.execs import Execution

_MOST_UNCLAIMED = 32


class OpenToolCall(NamedTuple):
    conversation: Conversation
    step: Step


class UnclaimedCommands:
    """The commands that no open call spells out."""

    def __init__(self) -> None:
        self._commands: list[Execution] = []
        self._run_beside: FIFOCache[str, str | None] = FIFOCache(_MOST_UNCLAIMED)  # None for a hook

    def guess(
        self, command: "Execution", awaiting: Iterable[Conversation], latest: Conversation | None
    ) -> OpenToolCall | None:
        """The one open call that may have run it. The command is kept, since its own call may yet come."""
        if len(self._commands) < _MOST_UNCLAIMED:
            self._commands.append(command)
        guesses = [OpenToolCall(one, one.pending[0]) for one in awaiting if _may_have_run(one.pending, command.keys)]
        if self._is_a_hook(command, latest) or len(guesses) != 1 or command.start < guesses[0].step.turn.time:
            return None
        return guesses[0]

    def claim(self, pending: list[Step]) -> Iterator[Step]:
        """An agent that acts while the reply streams may finish a command before we see its call."""
        while self._commands:
            command = self._commands.pop()
            if step := _spelling_out(pending, command.keys):
                step.exit_code = command.exit_code
                yield step

    def _is_a_hook(self, command: "Execution", latest: Conversation | None) -> bool:
        """It is a hook's once it has run beside two different tools or programs."""
        action, pending = command.keys["action"], latest.pending if latest else ()
        if pending and self._run_beside.setdefault(action, pending[0].family) != pending[0].family:
            self._run_beside[action] = None
        return self._run_beside.get(action, "") is None


def caller_of(command: "Execution", awaiting: Iterable[Conversation]) -> OpenToolCall | None:
    """The open tool call whose text is this command."""
    for conversation in awaiting:
        if step := _spelling_out(conversation.pending, command.keys):
            return OpenToolCall(conversation, step)
    return None


def _spelling_out(pending: list[Step], command: Action) -> Step | None:
    for step in pending:
        is_open = step.exit_code is None or step.is_guessed
        if is_open and step.keys.get("command", step.keys["action"]) == command["action"]:
            return step
    return None


def _may_have_run(pending: list[Step], command: Action) -> bool:
    """A lone call may run a command that its arguments do not spell out, as run_tests() runs pytest."""
    if len(pending) != 1 or command["kind"] != RUN or (step := pending[0]).kind != RUN:
        return False
    is_open = step.exit_code is None or (step.is_guessed and not step.exit_code)
    return is_open and ("shell" not in step.keys or "shell" in command)
