"""What a process runs, and what kind of program that is."""

import os
import re
from dataclasses import dataclass, field

from analyzer.programs import INTERPRETERS, LAUNCHERS, SHELLS, script_in

_BROWSER = re.compile(
    r"(firefox|librewolf|waterfox|floorp|zen|chrome|chromium|msedge|brave|opera|vivaldi)(-bin|-esr|-browser)?"
    r"|(chrome-)?headless[-_]shell|WebKitNetworkProcess"
)
_OPTIONS_WITH_A_VALUE = {"-o", "+o", "-O", "+O", "--rcfile", "--init-file", "-C", "--init-command"}
_TERMINALS = ("/dev/pts/", "/dev/tty", "/dev/console", "/dev/hvc")


@dataclass(frozen=True, slots=True)
class Program:
    """One exec. Forks share it until they exec themselves."""

    argv: tuple[str, ...] = ()
    path: str = ""
    cwd: str = ""
    comm: str = ""
    interpreter: str = ""  # of a script
    interactive: bool = False  # a shell that reads a person's typing
    environment: bytes = field(default=b"", repr=False)
    has_input: bool = False  # its parent gave it a pipe or a file to read

    @property
    def name(self) -> str:
        """The kernel's name for it, without the cut at 15 characters."""
        for word in (*self.argv[:1], self.path):
            if (whole := os.path.basename(word)).startswith(self.comm) and len(self.comm.encode()) == 15:
                return whole
        return self.comm

    def name_with(self, pid: int) -> str:
        """What agents and supervisors are called: "<program>-<pid>"."""
        return f"{self.name.removesuffix('.exe') or 'process'}-{pid}"

    @property
    def is_shell(self) -> bool:
        return self._runs_on(SHELLS)

    @property
    def is_launcher(self) -> bool:
        """It exists to start another program."""
        return self._runs_on(LAUNCHERS)

    @property
    def is_interpreter(self) -> bool:
        return self._runs_on(INTERPRETERS)

    @property
    def is_browser(self) -> bool:
        return not self.interpreter and bool(_BROWSER.fullmatch(os.path.basename(self.path)))

    def _runs_on(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.fullmatch(os.path.basename(self.interpreter) or self.comm))

    @property
    def script(self) -> str:
        """The file or module that an interpreter or a shell runs. Empty for any other program, and for `-c CODE`."""
        if self.interpreter:
            return os.path.basename(self.path)
        return script_in(self.argv, self.is_shell) if self.is_interpreter or self.is_shell else ""

    def names(self) -> set[str]:
        """Everything a user may call it: `python3 agent.py` is both python3 and agent.py."""
        words = [self.comm, self.path, self.interpreter, *self.argv[:1]]
        if not self.interpreter and (self.is_interpreter or self.is_shell) and "-c" not in self.argv[1:3]:
            words += [word for word in self.argv[1:] if not word.startswith("-")][:1]
        words += [os.path.dirname(word) for word in words if word.endswith("/cli.js")]  # its package tells more
        return {os.path.basename(word).lstrip("-") for word in words} - {""}

    def variables(self) -> dict[str, str]:
        pairs = (entry.partition("=") for entry in split_strings(self.environment))
        return {name: value for name, _, value in pairs}


def split_strings(block: bytes) -> list[str]:
    """NUL-ended strings, as the kernel keeps argv and the environment."""
    return block.removesuffix(b"\0").decode(errors="replace").split("\0") if block else []


def is_interactive_shell(pid: int, comm: str, argv: list[str]) -> bool:
    """A shell with no script and no command string, which asks to be interactive or reads from a terminal."""
    if not SHELLS.fullmatch(comm):
        return False
    flags = ""
    words = iter(argv[1:])
    for word in words:
        if word in _OPTIONS_WITH_A_VALUE:
            next(words, None)
        elif not word.startswith(("-", "+")):
            return False
        elif not word.startswith("--"):
            flags += word
    if "c" in flags:
        return False
    try:
        return "i" in flags or os.readlink(f"/proc/{pid}/fd/0").startswith(_TERMINALS)
    except OSError:
        return True
