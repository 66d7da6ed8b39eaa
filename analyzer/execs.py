"""An agent's execs, exits and writes become steps. A command is a process that it started, with all under it."""

import signal
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from analyzer.callers import caller_of
from analyzer.events import exit_code_of
from analyzer.fingerprints import EDIT, READ, RUN, SHELL, WAIT, Keys
from analyzer.pacing import may_have_thought
from analyzer.progress import History
from analyzer.steps import Turn, exit_outcome, new_step
from analyzer.wording import command_text

if TYPE_CHECKING:
    from analyzer.agent import Agent

_MOST_PROCESSES = 8192
_MOST_DEPARTED = _MOST_TRIES = 64


class Execution(Struct):
    """One run of a command."""

    pid: int
    start: int
    keys: Keys
    data: dict[str, Any]
    is_housekeeping: bool
    exit_code: int = 0

    @property
    def has_input(self) -> bool:
        """Unseen input may make it another command each time. An agent may give its shells a pipe and send nothing."""
        return "input_from" in self.data and "shell" not in self.keys

    @property
    def is_filter(self) -> bool:
        """It only reads what a shell feeds it, so it is part of another command. Java gives every child a pipe."""
        return self.has_input and self.data["input_from"] == "shell" and self.keys["kind"] not in (RUN, EDIT)


class Execs:
    def __init__(self, agent: "Agent") -> None:
        self._agent, self._fingerprinter = agent, agent.host.fingerprinter
        self.history = History(agent.host.history_length)
        self.roots = {agent.pid}  # the agent, and shells that it feeds commands to
        self.owners: dict[int, Execution] = {}  # by the pid of each process under it
        self.idle_since = self.last_start = agent.now
        self._may_be_silent: set[int] = set()
        self._tries: dict[str, tuple[Turn, int]] = {}  # the latest of each command, and when its first copy ended
        # A command's background children outlive it, and stay its own business.
        self._departed: dict[int, Execution] = {}
        # The commands that are known to run already, if its events begin after its end or in mid-trace.
        self.leftovers: set[int] | None = None
        self._slept = False
        self._wrote_script = False  # since the last command
        self._script: Keys | None = None  # of the last command that followed such a write
        self._edited = ""  # the source file that was written since the last command, after a pause like a model's
        # The pause before the first write since the last command, and the one before that.
        self._write_pause: int | None = None
        self._last_write_pause = 0

    def should_be_active(self) -> list[Execution]:
        """The running commands, less the agent's housekeeping and those that wait on purpose or for a pipe."""
        silent = {self.owners[pid].pid for pid in self._may_be_silent if pid in self.owners}
        running = (command for pid, command in self.owners.items() if pid == command.pid and pid not in silent)
        return [one for one in running if not (one.keys["kind"] == WAIT or one.is_housekeeping or one.has_input)]

    def excuse_silence(self, pid: int) -> None:
        """The process is a sleep, or an agent that is judged by itself. Its exec may be yet to come."""
        self._may_be_silent = self._may_be_silent & self.owners.keys() | {pid}

    def promote(self, pid: int) -> None:
        """The process turns out to be the agent itself, or its shell: its children are commands."""
        self.owners.pop(pid, None)
        if len(self.roots) < _MOST_PROCESSES:
            self.roots.add(pid)

    def on_exec(self, pid: int, now: int, data: dict[str, Any]) -> None:
        owners, parent = self.owners, data.get("ppid", 0)
        owner = owners.get(parent) or owners.get(pid)
        if owner is None and parent not in self.roots:
            owner = self._departed.get(parent)
        if owner is not None:
            owners[pid] = owner
        if owner is not None or self._is_under_leftover(pid, parent):
            if self._fingerprinter.may_breach(data):
                self._check_policy(self._fingerprinter.current(data), data, asked_for=False)
        elif pid != self._agent.pid:
            self._begin(pid, now, data)
        if len(owners) > _MOST_PROCESSES:  # exits can be lost or filtered out
            for old in list(owners)[: _MOST_PROCESSES // 2]:
                del owners[old]

    def on_exit(self, command: Execution, now: int, data: dict[str, Any]) -> None:
        agent = self._agent
        self._departed[command.pid] = command
        if len(self._departed) > _MOST_DEPARTED:
            self._departed = dict(list(self._departed.items())[_MOST_DEPARTED // 2 :])
        caller = caller_of(command, agent.traffic.awaiting)
        if command.keys["kind"] != WAIT:
            agent.last_busy = now
            if not caller:
                agent.possible_hooks.append((command.start, now))
        code = exit_code_of(data)
        if code is None or command.is_housekeeping:
            return
        command.exit_code = 0 if code == -signal.SIGPIPE else code  # its reader had all that it wanted
        if agent.uses_tools and not agent.blind:
            agent.traffic.lend_status(command, caller)
        elif command.keys["kind"] == WAIT:
            self._slept = True
        elif not command.is_filter:
            self._take_as_step(command, now)

    def on_write(self, pid: int, data: dict[str, Any]) -> None:
        """Where tool calls are seen they tell of the edits. Elsewhere, a write by the agent itself may be one."""
        agent = self._agent
        may_be_an_edit = (agent.blind or not agent.uses_tools) and pid not in self.owners
        if not (may_be_an_edit or agent.limits.resources.files):
            return
        keys = self._fingerprinter.current(data)
        self._wrote_script |= may_be_an_edit and "script" in keys
        if keys["role"] == "state":
            return
        if keys["role"] != "notes" or agent.profile:  # a known agent's notes lie elsewhere
            agent.report(watcher.wrote(keys["file"]) for watcher in agent.watchers)
            # A script that asks no model has no edits to make, so of its files only code is more than its own state.
            if may_be_an_edit and (keys["role"] == "source" or agent.blind or agent.profile or agent.has_called):
                self.history.doubt()
        if may_be_an_edit and self._write_pause is None:
            self._write_pause = int(agent.backdated(agent.now)) - self.idle_since
            if may_have_thought(self._write_pause, self._last_write_pause):
                self.history.doubt()
                self._edited = keys["file"] if keys["role"] == "source" else ""

    def _is_under_leftover(self, pid: int, parent: int) -> bool:
        """Of the processes that ran already, only the agent, its forks and the shells that it feeds start commands."""
        return self.leftovers is not None and (pid in self.leftovers or parent not in self.roots)

    def _begin(self, pid: int, now: int, data: dict[str, Any]) -> None:
        keys, agent, host = self._fingerprinter.current(data), self._agent, self._agent.host
        if keys["kind"] == SHELL:
            self.promote(pid)
            return
        if "earlier" in data:  # nobody saw it begin, so it is no try, and policy could not be asked
            self.owners[pid] = Execution(pid, now, keys, data, is_housekeeping=True)
            return
        is_housekeeping = "editor" in keys or agent.profile in keys.get("housekeeping", ())
        if "editor" in keys:
            self.history.doubt()
        self.owners[pid] = command = Execution(pid, int(agent.backdated(now)), keys, data, is_housekeeping)
        self.last_start = self.last_start if is_housekeeping or command.has_input else command.start
        self.roots.discard(pid)
        host.timed[agent.name] = None
        if host.on_command and (agent.blind or not agent.uses_tools) and not is_housekeeping:
            host.on_command(agent.name, command_text(keys, data))
        self._check_policy(keys, data, asked_for=not is_housekeeping)

    def _check_policy(self, keys: Keys, data: dict[str, Any], asked_for: bool) -> None:
        if "policy" in keys:
            text = command_text(keys, data)
            self._agent.report(watcher.breached(keys, text, asked_for) for watcher in self._agent.watchers)

    def _without_script_number(self, keys: Keys) -> Keys:
        """An agent may write each command into a script file with a new number. Those files are one program."""
        wrote_script, self._wrote_script = self._wrote_script, False
        if not wrote_script or "unnumbered" not in keys:
            return keys
        last = self._script
        if last and last["unnumbered"] == keys["unnumbered"] and last["programs"] != keys["programs"]:
            self.history.doubted = True
            return keys | {"like": last["like"], "programs": last["programs"], "tool": last["tool"]}
        self._script = keys
        return keys

    def _try_of(self, command: Execution, now: int) -> tuple[Turn, int]:
        """Its turn, and its index there. Copies that run side by side, as a pool's workers do, are one try."""
        agent, history, action = self._agent, self.history, command.keys.get("unnumbered", command.keys["action"])
        if (latest := self._tries.get(action)) and command.start < latest[1]:
            return latest[0], 1
        turn = Turn(command.start, history.calls + agent.calls, history.tokens + agent.tokens, agent.usd, command.data)
        turn.paused = history.paused
        if len(self._tries) >= _MOST_TRIES:
            self._tries.clear()
        self._tries[action] = turn, now
        return turn, 0

    def _take_as_step(self, command: Execution, now: int) -> None:
        agent, history, code = self._agent, self.history, command.exit_code
        history.paused += max(0, command.start - self.idle_since)
        history.doubted |= self.idle_since <= agent.gaps_until or command.has_input
        self.idle_since = now
        if self._write_pause is not None:
            self._last_write_pause, self._write_pause = self._write_pause, None
        step = new_step(self._without_script_number(command.keys), *self._try_of(command, now))
        step.is_command, step.exit_code, step.slept, self._slept = True, code, self._slept, False
        step.action += command.keys.get("place", "")  # the same command in another folder is other work
        step.finish(exit_outcome(code))
        step.edited, self._edited = self._edited, ""
        if step.edited and step.kind == READ and code == 1:  # an edit may be meant to leave nothing to find
            step.failed = step.proven = False
        world_moved = bool(step.edited) or agent.is_meant_to_repeat(step)
        # Beside calls for text alone, a command that succeeds may be anyone's routine: only failures can loop.
        if history.add(step, world_moved) and (code or agent.blind or not (agent.has_called or agent.child_has_called)):
            agent.judge(step, history, None)
        agent.has_progressed |= step.progress
