"""What the worker can have done to a process. Each request is checked against root's own table first."""

import contextlib
import itertools
import signal
import time
from collections.abc import Callable
from typing import get_args

import msgspec

from collector import messages
from collector.config.settings import Settings
from collector.host import kept_pauses, procfs
from collector.messages import Answer, AskedToExit, AtExec, Called, HoldKind, Message, Request
from collector.root.bpf.kernel import Kernel
from collector.root.enforce import connections, ptrace, terminal
from collector.root.enforce.control import Caller, ControlSocket
from collector.root.enforce.holds import KEPT, Holds, Reason
from collector.root.enforce.request_gate import RequestGate
from collector.root.enforce.signals import SignalSender, send_one
from collector.root.enforce.targets import Targets
from collector.root.watch.capture import boot_time
from collector.root.watch.processes import Process, Processes

_SIGNALS = {"interrupt": signal.SIGINT, "terminate": signal.SIGTERM, "kill": signal.SIGKILL}
_ASK_TO_EXIT = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_DEBUGGERS = {"gdb", "gdbserver", "lldb", "lldb-server", "strace", "ltrace", "rr", "dlv", "proot"}
_MOST_NAMED = 1000
_ASK_AGAIN_SECONDS = 5.0


class Enforcer:
    def __init__(
        self,
        kernel: Kernel,
        processes: Processes,
        control: ControlSocket | None,
        tell: Callable[[Message], None],
        settings: Settings,
    ) -> None:
        self.has_stopped_an_agent = False
        self._holds = Holds()
        self.request_gate = RequestGate(kernel, self._holds, tell)
        self._kernel = kernel
        self._processes = processes
        self._control = control
        self._tell = tell
        self._signals = SignalSender(kernel)
        self._cutter = connections.Cutter()
        self._ends: dict[Reason, float] = {}  # of every hold
        self._undecided: dict[int, float] = {}  # when to ask the worker about each
        self._callers: list[Caller] = []
        self._kept: set[int] = set()  # agents whose pause outlasts us
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Takes new settings. If none is automatic, root acts only on a control command of root or the agent's user."""
        self._targets = Targets(self._processes, settings.breaker.protect)
        self._settings = settings
        self._is_automatic = settings.is_automatic
        self._kernel.meet_plain_replies(settings.may_halt)

    def serve(self, request: Request) -> Answer | None:
        match request:
            case messages.SendSignal():
                return self._signal(request)
            case messages.Hold():
                return self._hold(request)
            case messages.KeepPause(pid, until):
                self._keep_pause(pid, until)
            case messages.CutConnection():
                return self._cut(request)
            case messages.Release(pid, kind):
                self._release(pid, kind)
            case messages.UseGate(pid, is_on):
                self._use_gate(pid, is_on)
            case messages.NearLimit(pid):
                if process := self._may_gate(pid):
                    self.request_gate.keep_gated(process)
            case messages.CaughtUp(pid, serial):
                self.request_gate.on_caught_up(pid, serial)
            case messages.Decide(pid, verdict, line, agent):
                return self._decide(pid, verdict, line, agent)
            case messages.Reply(ticket, answer) if self._control:
                self._control.reply(ticket, answer)
            case messages.ShareAction() if self._control:
                self._control.tell_others(msgspec.json.encode({"command": "log", "action": request}))
        return None

    @property
    def descriptors(self) -> list[int]:
        return self._control.descriptors if self._control else []

    def patience(self, seconds: float) -> float:
        """How much of `seconds` may pass before the next `collect`."""
        due = min([self._signals.next_due, self._cutter.next_due, self.request_gate.next_due, *self._ends.values()])
        return max(0.0, min(seconds, due - time.monotonic()))

    def collect(self) -> None:
        """Call before a drain, and `announce` after it: the worker then knows all that led up to each question."""
        self._undecided.update(dict.fromkeys(self._holds.poll(), 0.0))
        now = time.monotonic()
        self._signals.send_due(now)
        self._cutter.finish_due(now)
        self.request_gate.collect(now)
        for kind, pid in [reason for reason, end in self._ends.items() if end <= now]:
            self._release(pid, kind)
        if self._control:
            self._callers += self._control.read()

    def announce(self) -> None:
        now = time.monotonic()
        self.request_gate.announce()
        for pid in [pid for pid, due in self._undecided.items() if due <= now]:
            self._undecided[pid] = now + _ASK_AGAIN_SECONDS  # a message can be shed
            self._ask_about(pid)
        for caller in self._callers:
            peer = self._processes.tree.get(caller.pid)
            lineage = [peer, *self._processes.tree.ancestors(peer)] if peer else []
            places = tuple((process.pid, process.program.interactive) for process in lineage)
            self._tell(Called(boot_time(), caller.ticket, caller.uid, places, caller.message))
        self._callers = []

    def tick(self) -> None:
        if self._control:
            self._control.tick()
        # Ctrl-C and `systemctl stop` must work on a paused agent.
        for pid in [pid for kind, pid in self._ends if kind == "pause"]:
            with contextlib.suppress(OSError):
                pending = procfs.pending_signals(pid)
                if number := next((number for number in _ASK_TO_EXIT if number in pending), None):
                    self._tell(AskedToExit(pid, number.name))

    def take_over_pauses(self) -> None:
        """Adopts the pauses that the service kept when it last ended. The worker pauses each agent again."""
        for path, kept in kept_pauses.read_all().items():
            with contextlib.suppress(OSError):
                if kept and kept.is_unattended:
                    if (agent := self._processes.tree.get(kept.processes[0][0])) and agent.admitted:
                        self._adopt_stopped(agent, kept)
                elif not kept or kept.state != "t":
                    path.unlink()

    def _adopt_stopped(self, agent: Process, kept: kept_pauses.KeptPause) -> None:
        """Holds the processes that the pause file lists. /proc cannot show that a daemon belongs to the agent."""
        reasons = {("pause", agent.pid), (KEPT, agent.pid)}
        if [pid for pid, birth in kept.processes if self._holds.add(pid, birth, reasons)][:1] == [agent.pid]:
            self._ends["pause", agent.pid] = float("inf")
            self._kept.add(agent.pid)
            self._processes.watch(agent, boot_time())
            self._tell(messages.StillPaused(boot_time(), agent.pid, kept.until))

    def gate_from_birth(self, pid: int) -> None:
        """Puts the command of `trace -- CMD` under the policy before its exec, when it is not watched yet."""
        if not self._settings.dry_run and (process := self._processes.tree.get(pid)):
            self._holds.add(pid, process.birth, {("policy", pid)})
            self._ends["policy", pid] = float("inf")

    def is_serving(self, uid: int) -> bool:
        return bool(self._control and self._control.is_serving(uid))

    def is_gated(self, pid: int) -> bool:
        return self._holds.is_gated(pid)

    def on_fork(self, child: Process) -> None:
        self._signals.on_fork(child)
        self._holds.inherit(child.ppid, child.pid, child.birth)

    def on_exit(self, process: Process) -> None:
        self._signals.on_exit(process)
        self._undecided.pop(process.pid, None)
        self.request_gate.on_exit(process.pid)
        for kind in get_args(HoldKind) if self._ends else ():
            self._release(process.pid, kind)

    def let_go(self) -> None:
        """The trace is ending. Nothing waits for a worker that has a backlog to finish."""
        self._is_automatic = False
        self._signals.send_due(float("inf"))
        self._cutter.finish_due(float("inf"))
        self.request_gate.let_go()
        for kind, pid in list(self._ends):
            if not (kind == "pause" and pid in self._kept):
                self._release(pid, kind)
        for pid in list(self._undecided):
            self._decide(pid, "run")

    def _signal(self, request: messages.SendSignal) -> Answer:
        def send(tree: list[Process]) -> list[Process]:
            reached = self._signals.send(tree, _SIGNALS[request.action])
            self.has_stopped_an_agent |= bool(reached)
            for kind in ("pause", "throttle"):
                self._release(request.pid, kind)
            return reached

        return self._act(request.pid, request.birth, request.line, send, request.above)

    def _hold(self, request: messages.Hold) -> Answer:
        reason = (request.kind, request.pid)

        def hold(tree: list[Process]) -> list[Process]:
            if not self._holds.add(request.pid, tree[0].birth, {reason}):
                return []
            self._ends[reason] = time.monotonic() + (float("inf") if request.seconds is None else request.seconds)
            below = [] if request.kind == "throttle" else tree[1:]  # its commands call no model
            return [tree[0], *(it for it in below if self._holds.add(it.pid, it.birth, {reason}))]

        answer = self._act(request.pid, request.birth, request.line, hold, request.above)
        if answer == Answer() and procfs.is_alive(request.pid, request.birth):
            return Answer(
                failed="it cannot be traced: a debugger or another collector holds it, or ptrace is forbidden"
            )
        return answer

    def _keep_pause(self, pid: int, until: float | None) -> None:
        if not self._settings.is_service or ("pause", pid) not in self._ends:
            return
        held = sorted(self._holds.held_for(("pause", pid)), key=lambda member: member != pid)
        members = [(it.pid, it.birth) for it in map(self._processes.tree.get, held) if it]
        kept_pauses.write(kept_pauses.KeptPause(members, until))
        self._kept.add(pid)
        for member, birth in members:
            self._holds.add(member, birth, {(KEPT, pid)})

    def _cut(self, request: messages.CutConnection) -> Answer:
        def cut(tree: list[Process]) -> list[Process]:
            return tree[:1] * self._cutter.cut(request)

        answer = self._act(request.pid, request.birth, request.line, cut)
        is_missed = answer == Answer() and procfs.is_alive(request.pid, request.birth)
        return Answer(failed="its connection was not found") if is_missed else answer

    def _use_gate(self, pid: int, is_on: bool) -> None:
        if is_on and (process := self._may_gate(pid)):
            self.request_gate.allow(process)
        else:
            self.request_gate.forbid(pid)

    def _may_gate(self, pid: int) -> Process | None:
        process, may_act = self._processes.tree.get(pid), self._is_automatic and not self._settings.dry_run
        return (
            process if may_act and process and process.watched and not self._targets.reason_to_spare(process) else None
        )

    def _release(self, pid: int, kind: str) -> None:
        if self._ends.pop((kind, pid), None) is not None:
            if kind == "pause" and pid in self._kept:
                self._kept.remove(pid)
                self._holds.remove((KEPT, pid))
                with contextlib.suppress(OSError):
                    kept_pauses.path_of(pid).unlink()
            self._holds.remove((kind, pid))

    def _act(
        self, pid: int, birth: int, line: str, act: Callable[[list[Process]], list[Process]], below: int = 0
    ) -> Answer:
        """Applies `act` to the process's tree, unless it is spared. With `below`, only to that agent's wrapper."""
        process, agent = self._processes.tree.get(pid), self._processes.tree.get(below or pid)
        if not (process and agent and agent.watched):
            return Answer()
        if process not in self._processes.tree.ancestors(agent) if below else process.birth != birth:
            return Answer()
        if reason := self._targets.reason_to_spare(process) or (below and self._targets.other_work(process, agent)):
            return Answer(spared=reason)
        tree = [process] if below else self._targets.tree_of(process)
        if self._settings.dry_run:
            return Answer([member.pid for member in tree[:_MOST_NAMED]], is_dry=True)
        if not (self._is_automatic or pid in self._kept or self.is_serving(process.uid)):
            return Answer(failed="the breaker is off")
        # A daemon, such as Codex's, has no terminal: the line goes to that of the same program above it.
        above = self._processes.tree.ancestors(process)
        kin = itertools.takewhile(lambda it: (it.uid, it.program.comm) == (process.uid, process.program.comm), above)
        with terminal.terminal_of(pid, *(it.pid for it in kin)) as screen:
            if reached := act(tree):
                terminal.write_line(screen, line)
        return Answer([member.pid for member in reached[:_MOST_NAMED]])

    def _ask_about(self, pid: int) -> None:
        process = self._processes.tree.get(pid)
        with contextlib.suppress(OSError):
            if process and not self._targets.reason_to_spare(process):
                # From /proc, because the exec's own record may have been lost.
                program = procfs.program(pid, procfs.stat(pid).comm)
                self._tell(AtExec(pid, program.argv, program.cwd))
                return
        self._decide(pid, "run")

    def _decide(self, pid: int, verdict: str, line: str = "", agent: int = 0) -> Answer:
        """Carries out the verdict on a process that waits at its exec: run, end or hold."""
        self._undecided.pop(pid, None)
        if not self._holds.waits_at_exec(pid):
            return Answer()
        process = self._processes.tree.get(pid)
        if verdict == "run" or not process:
            # A process has one tracer at most, so a debugger's children are left to it.
            is_free = process and (self._targets.reason_to_spare(process) or process.program.comm in _DEBUGGERS)
            self._holds.let_run(pid, gated=not is_free)
            return Answer([pid])
        self._holds.tie_to_collector(pid)
        # A command often has no terminal, so the notice that it waits goes to its agent's.
        is_below = any(above.pid == agent and above.watched for above in self._processes.tree.ancestors(process))
        with terminal.terminal_of(agent if verdict == "hold" and is_below else pid) as screen:
            terminal.write_line(screen, line)
        if verdict == "end":
            terminal.write_error(pid, line)
            # opencode waits out its whole timeout for a command that a signal ended.
            if ptrace.make_exit(pid):
                self._holds.let_run(pid, gated=False)
            else:
                send_one(pid, process.birth, signal.SIGKILL)
        return Answer([pid])
