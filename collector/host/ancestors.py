"""The processes above a process, as far as the worker needs to know them."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from collector.host.programs import Program

_MOST = 16


class Ancestor(NamedTuple):
    pid: int
    birth: int
    name: str  # "<program>-<pid>"
    is_shell: bool
    interactive: bool

    @classmethod
    def of(cls, pid: int, birth: int, program: Program) -> "Ancestor":
        return cls(pid, birth, program.name_with(pid), program.is_shell, program.interactive)


def nearest(ancestors: Iterable[Ancestor]) -> tuple[Ancestor, ...]:
    """Up to an interactive shell, which its subshells resemble. Above that is only a person's terminal."""
    found: list[Ancestor] = []
    for ancestor in islice(ancestors, _MOST):
        if found and found[-1].interactive and not ancestor.interactive:
            break
        found.append(ancestor)
    return tuple(found)
