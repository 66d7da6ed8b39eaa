"""The root process: it loads, attaches, drains and signals, and leaves all parsing to its children."""

import contextlib
import dataclasses
import fcntl
import os
import resource
import select
import signal
import socket
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from analyzer.report.words import plural
from collector.config.settings import Settings
from collector.dashboard.process import Dashboard
from collector.errors import UserError
from collector.host.channel import Outbox, Root
from collector.host.children import Child
from collector.host.priority import favour_own_session
from collector.messages import Attached, Reloaded, Tick
from collector.root import requirements
from collector.root.bpf.compiler import Compiler
from collector.root.bpf.kernel import Kernel
from collector.root.dashboard_token import service_token
from collector.root.enforce.control import ControlSocket
from collector.root.enforce.enforcer import Enforcer
from collector.root.logfile import open_log
from collector.root.outside_servers import escape_of
from collector.root.probes.inspector import Inspector
from collector.root.probes.installed_agents import agents_to_prepare
from collector.root.probes.scanner import Scanner
from collector.root.probes.seccomp import return_probes_are_safe
from collector.root.reload import read_again
from collector.root.services import Services
from collector.root.spending_files import SpendingFiles
from collector.root.summary import summary
from collector.root.supervisors import Supervisor
from collector.root.transcript_access import TranscriptAccess
from collector.root.watch.capture import Capture, boot_time
from collector.root.watch.files import Files
from collector.root.watch.processes import Process, Processes
from collector.root.watch.shedding import Shedding

_BETWEEN_DRAINS = 0.004  # after news; what comes meanwhile costs the traced programs no wake-up
_BETWEEN_IDLE_DRAINS = 0.064  # while the news is of no agent, as during somebody's build; half that under a breaker
_TICK_SECONDS = 1.0  # also the longest that a record waits when it sends no wake-up
_FOR_THE_WORKER = 0.25
_LAST_DRAIN_SECONDS = 2.0
_WORKER_PATIENCE_SECONDS = 60.0
_PIPE_BYTES = 1 << 20

Work = Callable[[Settings, Root, int, int], None]  # the worker's job. It also gets the pipe and the log


class Tracer:
    def __init__(self, settings: Settings, work: Work, supervisor: Supervisor) -> None:
        """Raises UserError if tracing cannot start."""
        requirements.check_all()
        self._settings = settings
        self._supervisor = supervisor
        self._command_ended_at: float | None = None
        self._is_finished = self._is_detached = False
        self._ticks = 0
        self._last_escape = ""
        self._stopping = self._reloading = self._was_hung_up = False
        self._ends_with_terminal = (
            os.isatty(2) and not settings.launched and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
        )
        self._wake, self._waker = socket.socketpair()
        self._handle_signals()
        _raise_limits()
        self._log = open_log(settings)

        # Every fork comes first, while there are no threads and little to inherit.
        self._dashboard = None
        if settings.server_port is not None:
            self._dashboard = Dashboard(settings.server_port, self._log.path, self._log.descriptor, service_token())
        compiler = Compiler(settings.config.capture)
        lost: Counter[str] = Counter()
        self._worker, pipe = _start_worker(work, settings, self._log.descriptor)
        self._outbox = Outbox(pipe, lost, self._family_of)
        self._inspectors = (Inspector(), Inspector()) if settings.ssl else None
        self._kernel = kernel = Kernel(compiler.descriptors())
        self._scanner = None
        if self._inspectors:
            self._scanner = Scanner(kernel, self._inspectors, settings.config.capture, return_probes_are_safe(kernel))
            self._scanner.prepare(agents_to_prepare(settings.profiles))

        shedding = Shedding(self._outbox.is_behind_on, self._outbox.tell, lost)
        self._processes = processes = Processes(settings.selection, self._outbox.tell, settings.launched, shedding)
        self._spending = SpendingFiles(_say)
        self._restore_spending(settings)
        self._control = _open_control()
        self._enforcer = Enforcer(kernel, processes, self._control, self._outbox.tell, settings)
        self._files = _open_files(settings, lost)
        transcripts = TranscriptAccess(processes, settings.profiles)
        self._services = Services(
            *(kernel, processes, self._files, self._log, self._dashboard),
            *(self._enforcer, self._spending, transcripts, self._supervisor),
        )
        self._capture = Capture(
            kernel, processes, self._scanner, self._files, settings.config.capture, self._outbox.tell, lost, self
        )

    def run(self) -> None:
        covered = self._capture.start()
        with contextlib.suppress(OSError):
            os.nice(-10)  # this thread alone: a late drain loses records
        if self._settings.is_automatic:
            favour_own_session()
        self._pump_until(covered.is_set, rest=_BETWEEN_DRAINS)
        if self._settings.is_service and not self._settings.dry_run:
            self._enforcer.take_over_pauses()
        self._outbox.tell(Attached(boot_time()))
        self._pump_until(lambda: self._services.is_ready)
        started = time.monotonic()
        if not self._stopping:
            if self._dashboard:
                _say(f"loopfuse: dashboard at {self._dashboard.url}")
            _say(f"loopfuse: ready. Logging to {self._log.path}")
            if self._settings.launched and self._settings.has_policy:
                self._enforcer.gate_from_birth(self._settings.launched)
            self._supervisor.ready()
        end = started + (self._settings.duration or float("inf"))
        self._pump_until(lambda: self._is_finished or time.monotonic() >= end)
        as_planned = self._command_ended_at is not None or time.monotonic() >= end
        self._supervisor.stopping(as_planned=as_planned, has_stopped_an_agent=self._enforcer.has_stopped_an_agent)
        self._finish()
        _say(summary(self._services.counts or {}, time.monotonic() - started, self._log.path))

    def _handle_signals(self) -> None:
        def stop(_number: int, _frame: object) -> None:
            self._stopping = True

        def reload(_number: int, _frame: object) -> None:
            self._reloading = self._was_hung_up = True

        self._waker.setblocking(False)
        signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        signal.signal(signal.SIGHUP, reload)
        signal.signal(signal.SIGCHLD, lambda *_: None)  # a held process that stops or ends must wake the loop
        signal.siginterrupt(signal.SIGCHLD, False)

    def _reload(self) -> None:
        self._reloading = False
        try:
            file, reason = read_again(self._settings)
            settings = dataclasses.replace(self._settings, file=file)
            self._restore_spending(settings)
        except UserError as error:
            message = Reloaded(None, f"the old settings stay: {error}")
        else:
            self._settings, message = settings, Reloaded(file, reason)
            self._enforcer.configure(settings)
        self._outbox.tell(message)
        _say(f"loopfuse: {message.reason}")

    def _restore_spending(self, settings: Settings) -> None:
        of_agents = settings.has_agent_budgets and not settings.launched
        self._spending.restore(settings.config.breaker.budgets, self._outbox.tell, of_agents=of_agents)

    def _family_of(self, pid: int) -> int:
        return self._processes.family_of(pid)

    def on_fork(self, child: Process) -> None:
        self._enforcer.on_fork(child)

    def on_exec(self, process: Process) -> None:
        if self._settings.launched and process.admitted and (escape := escape_of(process, self._processes.tree)):
            if escape != self._last_escape:  # a script gets to its program through several execs
                _say(f"loopfuse: {escape}")
            self._last_escape = escape
            self._supervisor.escaped()

    def on_traffic(self, chunk: Any) -> None:
        self._enforcer.request_gate.on_traffic(chunk)

    def is_gated(self, pid: int) -> bool:
        return self._enforcer.is_gated(pid)

    def on_exit(self, process: Process) -> None:
        self._enforcer.on_exit(process)
        self._services.on_exit(process)
        if process.pid == self._settings.launched and self._command_ended_at is None:
            self._command_ended_at = time.monotonic()
            # A wrapper is stopped before its agent, whose own signal is then yet to come.
            goes_on = self._settings.stops_command or self._enforcer.has_stopped_an_agent
            self._is_finished = not (goes_on and self._left_running())

    def _left_running(self) -> int:
        """How many of the command's processes have outlived it."""
        return sum(process.admitted for process in self._processes.tree)

    def _tick(self, now: int) -> None:
        self._capture.report_losses()
        self._ticks += 1
        wants_sign = self._supervisor.is_listening and not self._ticks % self._supervisor.seconds_between_signs
        self._outbox.tell(Tick(now, self._log.needs_care, wants_sign))
        self._enforcer.tick()
        if self._command_ended_at is not None and not self._is_finished:
            self._is_finished = not (left := self._left_running())
            if left and not self._is_detached and time.monotonic() > self._command_ended_at + _TICK_SECONDS:
                self._is_detached = True
                still = plural(left, "process", "processes")
                _say(f"loopfuse: the command left {still} running, and its limits go on holding for that")
                self._supervisor.detach(has_stopped_an_agent=self._enforcer.has_stopped_an_agent)

    def _pump_until(self, is_done: Callable[[], bool], rest: float = _TICK_SECONDS) -> None:
        next_tick = time.monotonic() + _TICK_SECONDS
        news_wakeup, turn_wakeup = self._kernel.news_wakeup, self._kernel.turn_wakeup
        news = {news_wakeup.descriptor, *(self._files.descriptors if self._files else ())}
        ready: set[int] = set()
        pause = _BETWEEN_DRAINS
        while not (self._stopping or is_done()):
            # Let the ring overflow before the outbox: only a loss in the ring can be made good from /proc.
            if self._outbox.is_full:
                self._wait([], _FOR_THE_WORKER)
                continue
            now = boot_time()
            has_news = news_wakeup.clear() or bool(ready & news)
            if turn_wakeup.descriptor in ready:
                turn_wakeup.clear()
            self._capture.pump()
            longest = _BETWEEN_IDLE_DRAINS / 2 if self._settings.is_automatic else _BETWEEN_IDLE_DRAINS
            pause = _BETWEEN_DRAINS if self._outbox.has_news else min(2 * pause, longest)
            if not self._kernel.has_more:
                self._enforcer.announce()
            # SIGHUP also says that the terminal is gone.
            self._stopping |= self._was_hung_up and self._ends_with_terminal and not os.isatty(2)
            if self._reloading and not self._stopping:
                self._reload()
            if time.monotonic() >= next_tick:
                next_tick = time.monotonic() + _TICK_SECONDS
                self._tick(now)
            turns = [turn_wakeup.descriptor] if self._settings.is_automatic else []
            if self._kernel.has_more:
                ready = self._wait([], 0)
            elif has_news:
                ready = self._wait(turns, pause)
            else:
                # A record that another CPU has not finished hides those behind it, so look once more after a wake-up.
                patience = _BETWEEN_DRAINS if turn_wakeup.descriptor in ready else rest
                patience = min(patience, next_tick - time.monotonic())
                ready = self._wait([*news, *turns, *self._enforcer.descriptors], patience)

    def _wait(self, sources: list[int], seconds: float) -> set[int]:
        """Sends what there is, and serves the worker if it asks. Returns the descriptors that were ready."""
        channel = self._worker.channel
        try:
            self._outbox.flush()
        except BrokenPipeError:
            raise self._worker_died() from None
        poller = select.poll()  # select() stops at descriptor 1023
        for source in (channel.fileno(), self._wake.fileno(), *sources):
            poller.register(source, select.POLLIN)
        if self._outbox.backlog:
            poller.register(self._outbox.pipe, select.POLLOUT)
        ready = dict(poller.poll(1000 * self._enforcer.patience(seconds)))
        if self._wake.fileno() in ready:
            self._wake.recv(1024)
        if channel.fileno() in ready and not self._services.serve_one(channel):
            raise self._worker_died()
        self._enforcer.collect()
        return set(ready)

    def _worker_died(self) -> UserError:
        if self._services.failure:
            return UserError(self._services.failure)
        return UserError(f"the collector's worker ended with status {self._worker.wait()}. Start the trace again")

    def _empty_outbox(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self._wait([], 0)
        while self._outbox.backlog and time.monotonic() < deadline:
            self._wait([], _FOR_THE_WORKER)

    def _finish(self) -> None:
        deadline = time.monotonic() + _LAST_DRAIN_SECONDS
        self._enforcer.let_go()
        if self._control:
            self._control.close()
        if self._scanner:
            self._scanner.close()
        self._kernel.detach_tracepoints()
        while self._capture.pump() and time.monotonic() < deadline:
            self._wait([], 0)
        if self._kernel.has_more:
            self._capture.give_up()
        self._empty_outbox(_WORKER_PATIENCE_SECONDS)
        self._outbox.give_up()
        self._capture.report_losses()
        self._empty_outbox(_WORKER_PATIENCE_SECONDS / 4)
        os.close(self._outbox.pipe)
        self._worker.channel.settimeout(_WORKER_PATIENCE_SECONDS)
        while self._services.counts is None and self._services.serve_one(self._worker.channel):
            self._enforcer.collect()
        self._spending.close()
        for child in (self._worker, *(self._inspectors or ())):
            child.kill()
        if self._dashboard:
            self._dashboard.close()
        self._kernel.close()


def _start_worker(work: Work, settings: Settings, log_file: int) -> tuple[Child, int]:
    """The worker, and the pipe to it."""
    reading, writing = os.pipe()
    with contextlib.suppress(OSError):
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    child = Child(lambda channel: work(settings, Root(channel), reading, log_file), keep=[reading, log_file])
    os.close(reading)
    return child, writing


def _open_files(settings: Settings, lost: Counter[str]) -> Files | None:
    if not (settings.process and settings.config.capture.files):
        return None
    try:
        return Files(settings.config.capture.whole_filesystems, requirements.is_host_wide(), lost)
    except OSError as error:
        _say(f"warning: fanotify fails here ({error.strerror}), so edits are seen only in model traffic")
        return None


def _open_control() -> ControlSocket | None:
    try:
        return ControlSocket()
    except (OSError, UserError) as error:
        _say(f"warning: there is no control socket ({error}), so top, pause, resume, approve and nudges will not work")
        return None


def _raise_limits() -> None:
    """Raises the limit on open files, because every probe takes a descriptor."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _say(line: str) -> None:
    """Writes to standard error unbuffered.

    Text that a closed terminal left in the buffer would change the exit status.
    """
    with contextlib.suppress(OSError):
        os.write(2, f"{line}\n".encode(errors="replace"))
