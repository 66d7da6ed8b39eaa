"""The unprivileged process: it makes events of root's messages, and runs the judge, the breaker and the sinks."""

import contextlib
import dataclasses
import functools
import gc
import itertools
import os
import pwd
import re
import signal
import sys
import traceback
from collections.abc import Callable, Iterable
from typing import Any

from analyzer import fingerprints
from analyzer.content import for_log
from analyzer.events import AgentState, new_event
from analyzer.wording import brief, command_text
from collector import __version__, messages
from collector.breaker.breaker import Breaker
from collector.breaker.context import Context, Effects, Emit, LogShared, Requested, SocketFound, WaitingCommand
from collector.config.settings import Settings
from collector.errors import UserError
from collector.host.agent_table import AgentTable
from collector.host.channel import Root, batches
from collector.host.children import drop_privileges
from collector.host.priority import favour_worker
from collector.sinks.health import SinkHealth, say
from collector.sinks.log import Log
from collector.sinks.registry import open_sinks
from collector.worker.agents import Agents
from collector.worker.blind import Blind
from collector.worker.calls import CallReader
from collector.worker.clock import Clock
from collector.worker.pipeline import Pipeline
from collector.worker.transcripts import Transcripts

_TICK_EVENT_MS = 5000
_TAIL_BYTES = 1 << 20


class Worker:
    def __init__(self, settings: Settings, root: Root, log_file: int, clock: Clock) -> None:
        """Everything that reads the install happens here, before privileges are dropped."""
        self._root = root
        self._clock = clock
        self._time = 0  # the latest that root has told of; ahead of the log's while nothing happens
        self._last_watched = 0 if settings.launched else _last_timestamp(log_file)
        self._log = Log(log_file, settings.max_log_bytes, self._renew_log, self._open_log_copy, self._state_of)
        self._sinks = open_sinks(settings, SinkHealth())
        table = AgentTable()
        self._pipeline = pipeline = Pipeline(settings, table, self._log, [self._sinks])
        transcripts = Transcripts(pipeline, clock, root)
        self._agents = Agents(table, pipeline, transcripts, clock, root)
        blind = Blind(self._agents, pipeline, transcripts, clock)
        self._calls = CallReader(self._agents, blind, transcripts, pipeline, clock, root)
        self._context = Context(settings, table, clock.now, lambda agent: pipeline.analyzer.ongoing(agent), _user_name)
        self._breaker = breaker = Breaker(self._context)
        self._next_tick_event = self._next_sample = 0
        self._handlers: dict[type, Callable[[Any], object]] = {
            bytes: self._calls.on_chunk,
            messages.Appeared: self._agents.on_appeared,
            messages.Executed: self._on_executed,
            messages.Exited: self._on_exited,
            messages.Changed: self._agents.on_changed,
            messages.Unseen: blind.on_unseen,
            messages.Lost: self._on_lost,
            messages.Tick: self._on_tick,
            messages.Attached: self._on_attached,
            messages.Reloaded: self._on_reloaded,
            messages.Called: self._on_called,
            messages.AtExec: self._on_at_exec,
            messages.AtGate: lambda message: root.ask(messages.CaughtUp(*message)),
            messages.AskedToExit: lambda message: self._act(breaker.on_asked_to_exit(message)),
            messages.StillPaused: self._on_still_paused,
            messages.Restored: breaker.budgets.restore,
        }

    def start(self) -> None:
        settings = self._pipeline.settings
        data = {
            "type": "start",
            **({"expires": True} if settings.has_default_log else {}),  # root looks for it here, before all else
            "version": __version__,
            "filters": {f"{event_type}_filter": text for event_type, text in settings.filters.items()},
            "content": settings.content,
            "fingerprints": fingerprints.VERSION,
            "detection": settings.detection.as_dict(),
        }
        gap = {"unwatched_since": self._last_watched} if self._last_watched else {}
        self._last_watched = 0
        self._pipeline.emit("status", self._clock.now(), data | gap)

    def handle(self, batch: Iterable[messages.Message]) -> None:
        for message in batch:
            try:
                if self._clock.was_suspended():  # the judge must know before it sees the time leap
                    self._agents.sample(self._time, are_stopped=True)
                self._handlers[type(message)](message)
                self._feed_breaker()
            except Exception:  # one odd message must not end the watch over every other agent
                self._on_fault()
        self._log.flush()

    def finish(self) -> None:
        now = self._clock.now()
        self._calls.finish_all(now)
        self._time = now
        self._feed_breaker()
        self._act(self._breaker.close())
        self._report_unwritten(now)
        if self._agents.unmatched and self._pipeline.settings.config_file:  # the host's file is for other runs too
            say(f"no agent matched {' or '.join(map(repr, self._agents.unmatched))} in the configuration")
        counts = dict(self._pipeline.counts)
        self._pipeline.emit("status", now, {"type": "stop", "counts": counts})
        self._pipeline.close()
        self._root.ask(messages.Finished(counts))

    def _feed_breaker(self) -> None:
        """The events that the breaker makes join the end of the same queue, so nothing is entered twice."""
        while self._pipeline.for_breaker:
            agent, news = self._pipeline.for_breaker.popleft()
            if isinstance(news, Requested):
                self._act(self._breaker.on_request(agent, news))
            elif isinstance(news, SocketFound):
                self._act(self._breaker.on_socket_found(agent))
            else:
                self._act(self._breaker.on_event(agent, news))

    def _act(self, effects: Effects[None]) -> None:
        """Carries out what the breaker asks for."""
        answer: Any = None
        with contextlib.suppress(StopIteration):
            while True:
                effect = effects.send(answer)
                if isinstance(effect, Emit):
                    agent, event_type, data = effect
                    comm = agent.process.program.comm
                    self._pipeline.emit(event_type, self._time, data, pid=agent.pid, comm=comm, agent=agent)
                    if event_type == "breaker" and self._context.settings.launched:
                        self._share(data)
                elif isinstance(effect, LogShared):
                    self._pipeline.log_shared(self._time, *effect)
                else:
                    answer = self._root.ask(effect)

    def _share(self, action: dict[str, Any]) -> None:
        """Tells the other collectors of an action. The texts are cut to fit the control socket's 4,096 bytes."""
        masked = self._pipeline.masker.mask(action)
        reason, result = masked["reason"][:300], masked["result"][:300]
        self._root.ask(messages.ShareAction(action["type"], action["target"][:100], reason, result))

    def _on_attached(self, _: messages.Attached) -> None:
        self._log.flush()
        self._root.ask(messages.Ready())

    def _on_executed(self, message: messages.Executed) -> None:
        self._calls.finish(message.pid, self._clock.at(message.time))
        self._agents.on_executed(message)
        if self._context.settings.dry_run and self._context.settings.has_policy:
            self._feed_breaker()
            self._on_at_exec(messages.AtExec(message.pid, message.program.argv, message.program.cwd))

    def _on_at_exec(self, message: messages.AtExec) -> None:
        is_judged = False
        try:
            if command := self._describe(message):
                self._act(self._breaker.policy.on_exec(command))
                is_judged = True
        finally:  # a fault of ours must not leave the command waiting
            if not is_judged:
                self._root.ask(messages.Decide(message.pid, "run"))

    def _describe(self, message: messages.AtExec) -> WaitingCommand | None:
        process, settings = self._agents.tree.get(message.pid), self._pipeline.settings
        if not process or not (agent := process.belongs_to or process.own):
            return None
        family = (process, *self._agents.tree.ancestors(process))
        lineage = tuple(it.pid for it in itertools.takewhile(lambda it: it is not agent.process, family))
        masked = self._pipeline.masker.mask({"type": "exec", "argv": list(message.argv), "cwd": message.cwd})
        whole = for_log(new_event("process", 0, masked), "full", settings.detection)
        data, kept = whole["data"], for_log(whole, settings.content)["data"]
        text, logged = command_text(data["keys"], data), brief(command_text(kept["keys"], kept))
        return WaitingCommand(message.pid, agent, lineage, tuple(data["argv"]), data["keys"], text, logged)

    def _on_exited(self, message: messages.Exited) -> None:
        self._calls.finish(message.pid, self._clock.at(message.time), was_killed=message.status == signal.SIGKILL)
        self._agents.on_exited(message)
        self._act(self._breaker.policy.on_exit(message.pid))

    def _on_still_paused(self, message: messages.StillPaused) -> None:
        if process := self._agents.tree.get(message.pid):
            self._time = self._clock.at(message.time)
            self._act(self._breaker.on_still_paused(self._agents.promote(process, self._time), message.until))

    def _on_called(self, message: messages.Called) -> None:
        self._time = self._clock.at(message.time)
        self._act(self._breaker.control.serve(message))

    def _on_reloaded(self, message: messages.Reloaded) -> None:
        if message.file:
            before = self._pipeline.settings
            self._context.settings = settings = dataclasses.replace(before, file=message.file)
            judges_afresh = settings.detection != before.detection
            introductions = self._log.introductions(self._pipeline.now)  # while the old analyzer can still be asked
            self._pipeline.reconfigure(settings)
            self._sinks.reroute(settings.config.notify)
            for agent in self._agents.live.values():
                self._pipeline.masker.learn_environment(agent.process.program.variables())
            if judges_afresh:
                self.start()
                for agent_running in introductions:
                    self._pipeline.introduce(agent_running)
            self._act(self._breaker.on_reload(judges_afresh=judges_afresh))
        self._pipeline.emit("status", self._clock.now(), {"type": "reload", "reason": message.reason})

    def _on_lost(self, message: messages.Lost) -> None:
        gaps = {"until": self._clock.at(message.until)} if message.until else {}
        now, process = self._clock.at(message.time), self._agents.tree.get(message.pid)
        if process and process.agent:
            self._count_lost(message.counts)
            reason = "it starts processes faster than they can be logged"
            if "file_times" in message.counts:
                reason = "its file changes were read too late to be put in order"
            self._pipeline.emit_for(
                process, "status", now, {"type": "lost", "counts": message.counts, "reason": reason} | gaps
            )
        elif message.pid:
            self._count_lost(message.counts)
        elif message.counts.keys() == {"unwatched_mounts"}:
            self._lost(now, message.counts, "an agent works in a filesystem where some file changes cannot be watched")
        else:
            self._lost(now, message.counts, "records were dropped before they could be read", **gaps)

    def _on_tick(self, message: messages.Tick) -> None:
        if not self._agents.live:
            self._clock.set()
        now = self._clock.at(message.time)
        self._calls.tick(now)
        self._sinks.tick(now, lag_ms=self._clock.now() - now)
        if message.wants_sign_of_life:
            self._root.ask(messages.Alive())
        self._time = now
        self._feed_breaker()
        self._act(self._breaker.tick(now))
        if self._agents.live and now >= self._next_tick_event:
            self._next_tick_event = now + _TICK_EVENT_MS
            self._pipeline.emit("status", now, {"type": "tick"})
        if now >= self._next_sample:
            self._next_sample = now + int(self._pipeline.settings.config.capture.sample_seconds * 1000)
            self._agents.sample(now)
        self._log.check(max(now, self._pipeline.now), may_be_stale=message.log_needs_care)
        self._report_unwritten(now)

    def _state_of(self, agent: str) -> AgentState:
        return self._pipeline.analyzer.state_of(agent)

    def _renew_log(self, rotate: bool) -> int | None:
        return self._root.ask(messages.RenewLog(rotate)).file

    def _open_log_copy(self, uid: int) -> int | None:
        if (answer := self._root.ask(messages.OpenLogCopy(uid))).failed:
            say(f"uid {uid} gets no copy of the log: {answer.failed}")
        return answer.file

    def _report_unwritten(self, now: int) -> None:
        unwritten, trouble = self._log.take_unwritten()
        if unwritten:
            self._lost(now, {"log_events": unwritten}, f"the log could not be written: {trouble}")

    def _on_fault(self) -> None:
        if not self._pipeline.counts["lost_to_faults"]:
            traceback.print_exc()
        self._lost(self._pipeline.now, {"to_faults": 1}, f"an internal error: {type(sys.exc_info()[1]).__name__}")

    def _lost(self, now: int, counts: dict[str, int], reason: str, **more: int) -> None:
        self._count_lost(counts)
        self._pipeline.emit("status", now, {"type": "lost", "counts": counts, "reason": reason, **more})

    def _count_lost(self, counts: dict[str, int]) -> None:
        self._pipeline.counts.update({f"lost_{name}": count for name, count in counts.items()})


def work(settings: Settings, root: Root, pipe: int, log_file: int) -> None:
    try:
        worker = Worker(settings, root, log_file, Clock())
    except UserError as error:
        root.ask(messages.Failed(str(error)))
        return
    if settings.is_automatic:
        favour_worker()
    drop_privileges("loopfuse-worker")
    # Every request is parsed into a heap of objects that hold no cycles, and die at once.
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    worker.start()
    for batch in batches(pipe):
        worker.handle(batch)
    worker.finish()


def _last_timestamp(log_file: int) -> int:
    """That of the last event which an earlier trace wrote to this log, or 0."""
    tail = os.pread(log_file, _TAIL_BYTES, max(0, os.fstat(log_file).st_size - _TAIL_BYTES))
    return int([b"0", *re.findall(rb'^{"v":\d+,"timestamp":(\d{1,15}),', tail, re.MULTILINE)][-1])


@functools.lru_cache(maxsize=1024)
def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
