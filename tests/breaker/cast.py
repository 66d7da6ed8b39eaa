"""What the breaker's live tests share: agents under names of their own, terminals, and the control commands."""

import contextlib
import fcntl
import json
import os
import pty
import subprocess
import sys
import termios
from pathlib import Path

from tests.support.harness import COLLECTOR, PATIENCE, eventually

AGENT = Path(__file__).with_name("agent.py")
LOOP = {"turns": [{"shell": "./fail", "repeat": 60}], "delay": 0.15}
# Everything is imported first: the checkout may be closed to other users.
_AS_USER = (
    "import os, sys, collector.cli; collector.cli.cli.get_command(None, sys.argv[2]);"
    "import rich._emoji_codes; os.setuid(int(sys.argv.pop(1))); collector.cli.main()"
)


def comms(*names):
    return ("--comm", ",".join(names))


def write_tools(stage):
    stage.write("fail", "#!/bin/sh\necho 'Error: cannot open data.json'; exit 1\n")


def write_agent(stage, name):
    """The agent will be called NAME-PID."""
    path = stage.folder / name
    return path if path.exists() else stage.write(name, f"#!{sys.executable} -S\n{AGENT.read_text()}")


def start_agent(stage, server, name, script, *modes, env=None, **options):
    return stage.start(write_agent(stage, name), script, *modes, env=server.environment() | (env or {}), **options)


def write_looper(stage, name, before="", pause=0.15):
    """An agent that is a shell script, and calls no model."""
    return stage.write(name, f"#!/bin/sh\n{before}\nfor i in {'x ' * 100}; do ./fail >/dev/null; sleep {pause}; done\n")


def results(stage, script):
    """The exit status and output of each command that the agent ran."""
    path = stage.folder / f"{script}.results"
    return [tuple(json.loads(line)) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def actions(trace, pid=None):
    return [(e["data"]["type"], e["data"]["result"]) for e in trace.events("breaker") if pid in (None, e["pid"])]


def wait_for_actions(trace, pid, count):
    eventually(lambda: len(actions(trace, pid)) >= count, f"{count} actions on {pid}")
    return [event for event in trace.events("breaker") if event["pid"] == pid]


def collector(*words, uid=None):
    """Its exit status, and all that it printed."""
    argv = COLLECTOR if uid is None else [sys.executable, "-c", _AS_USER, uid]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 60 * PATIENCE}
    done = subprocess.run([str(word) for word in (*argv, *words)], **options)
    return done.returncode, done.stdout


def state(pid):
    """The letter that ps shows; empty once the process has ended."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0].strip("ZX")
    return ""


def pid_in(stage, name):
    path = stage.folder / name
    return int(eventually(lambda: path.exists() and path.read_text().strip(), f"a pid in {name}"))


class Terminal:
    """A program on a terminal of its own; by default, an interactive bash."""

    def __init__(self, stage, *argv, env=None):
        self._keys, inner = pty.openpty()
        self._screen = b""
        os.set_blocking(self._keys, False)
        self.process = stage.start(
            *(argv or ("bash", "--norc")),
            env={"TERM": "xterm", "HISTFILE": "/dev/null"} | (env or {}),
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **dict.fromkeys(("stdin", "stdout", "stderr"), inner),
        )
        os.close(inner)

    def type(self, text):
        os.write(self._keys, text.encode())

    @property
    def screen(self):
        with contextlib.suppress(OSError):
            while more := os.read(self._keys, 65536):
                self._screen += more
        return self._screen.decode(errors="replace")

    def wait_for(self, text):
        eventually(lambda: text in self.screen, f"{text!r} on the terminal")

    def hang_up(self):
        os.close(self._keys)
