"""What the catalogue says of an agent."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.modelserver import ModelServer

Call = dict[str, Any]
Variables = dict[str, str | None]  # None takes a variable away


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    registry: str = "npm"
    node: "Package | None" = None  # where the system's is too old
    beside: tuple[str, ...] = ()  # more packages for pip

    def folder(self, cache: Path) -> Path:
        return cache / f"{self.name.rpartition('/')[2]}-{self.version}"

    def programs(self, cache: Path) -> Path:
        return self.folder(cache) / ("node_modules/.bin" if self.registry == "npm" else "bin")

    def find_node(self, cache: Path) -> str | None:
        return shutil.which("node", path=self.node.programs(cache) if self.node else None)

    def install(self, cache: Path) -> None:
        folder, env = self.folder(cache), dict(os.environ)
        if self.node:
            self.node.install(cache)
            env["PATH"] = f"{self.node.programs(cache)}:{env['PATH']}"
        if (folder / "installed").exists():
            return
        if self.registry == "npm":
            assert shutil.which("npm"), f"installing {self.name} needs npm on the PATH"
            steps = [["npm", "install", "--no-audit", "--no-fund", "--prefix", folder, f"{self.name}@{self.version}"]]
        else:
            pip = [folder / "bin/python", "-m", "pip", "install", f"{self.name}=={self.version}", *self.beside]
            steps = [[sys.executable, "-m", "venv", folder], pip]
        folder.mkdir(parents=True, exist_ok=True)
        for step in steps:
            done = subprocess.run(step, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
            assert not done.returncode, f"cannot install {self.name}:\n{done.stderr[-2000:]}"
        (folder / "installed").touch()


def detached(command: str) -> Call:
    return {"shell": f"setsid {command} >/dev/null 2>&1 &"}


@dataclass(frozen=True)
class Agent:
    name: str
    title: str
    package: Package
    wire: str  # as the server records it
    stacks: tuple[str, ...]  # that its traffic may take
    settle: Callable[[ModelServer, Path, Path], Variables]  # writes its settings, given the home and the project
    headless: tuple[str, ...]  # the task follows
    write: Callable[[Path, str], Call]
    interactive: tuple[str, ...] = ()
    background: Callable[[str], Call] = detached
    delegate: Callable[[str], list[Call]] | None = None  # a call for each turn
    edit: Callable[[Path, str, str], Call] | None = None  # replaces one text by another
    ending: Call | None = None  # the call without which it does not stop
    gives_up: tuple[str, ...] = ()  # the scenes that it ends by itself, at the fifth call that is equal to the letter
    works_in_a_service: bool = False  # which is not killed: the looping session is cut
    takes_no_description: bool = False  # its shell tool: calls can differ only by a comment in the command
    gateway: tuple[str, ...] = ()  # starts the process that serves several sessions
    visit: tuple[str, ...] = ()  # starts a session in it; the task follows
    hooks: tuple[str, ...] = ()  # its name for `collector hooks install`, or the command that enables the plug-in too
    first_run: tuple[str, ...] = ()  # makes it unpack itself, as it has wherever somebody has logged in to it
    is_found_late: bool = False  # its program lies in a virtual environment, where a starting trace does not look
    browses: bool = False  # it has no shell, and scenes of its own


def save(path: Path, content: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def call(name: str, /, **arguments: Any) -> Call:
    return {"name": name, "arguments": arguments}
