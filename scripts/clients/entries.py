"""What an entry of the catalogue may say.

Commands are for `sh`, and see $CACHE, $PROGRAMS (the small agents), $SCRIPTS (this folder) and $PYTHON. Those that run
in isolation also see the model server's variables (its URLs, CA and made-up keys), $RECORD and the client's own `env`.
"""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tests.clients.errand import ERRAND, PROGRAMS


@dataclass(frozen=True)
class Install:
    name: str  # its folder in the cache, where the command runs
    command: str
    needs: tuple[str, ...] = ()  # programs that the host must have


@dataclass(frozen=True)
class Service:
    """A program that starts before the trace, and listens on loopback."""

    command: str
    port: int


@dataclass(frozen=True)
class Client:
    name: str
    title: str
    installs: tuple[Install, ...]
    version: str  # a command that prints it
    command: str  # run once for each mode, with $MODE and $TASK
    modes: tuple[str, ...] = ("",)
    env: dict[str, str] = field(default_factory=dict)
    prepare: str = ""  # run before the trace, in the folder where the client will work
    service: Service | None = None
    script: dict[str, Any] | None = field(default_factory=lambda: ERRAND)  # None: the client writes $RECORD itself


def variables(cache: Path) -> dict[str, str]:
    here = Path(__file__).resolve().parent
    return {"CACHE": str(cache), "PROGRAMS": str(PROGRAMS), "SCRIPTS": str(here), "PYTHON": sys.executable}
