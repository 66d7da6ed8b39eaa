"""Follows the transcript of a known agent whose traffic cannot be read, for its tokens and its results.

A transcript is the agent's if the agent's own process writes it or holds it open. Until a call comes from it, and
again if it fails, the agent is judged by its commands.
"""

import time
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from analyzer.events import Event
from analyzer.readers.transcript import Origin
from collector.host import database_reader
from collector.host.agent_table import LiveAgent, WatchedProcess
from collector.host.channel import Root
from collector.host.transcript_places import TranscriptPlaces
from collector.messages import FindFolder, ListTranscripts, OpenTranscript
from collector.providers.transcript_costs import add_cost
from collector.worker.call_dedup import CallDedup
from collector.worker.clock import Clock
from collector.worker.pipeline import Pipeline
from collector.worker.transcript_sources import Database, Document, Lines, Source

_MOST_FILES = 256  # of one agent: each of its sub-agents has one
_REST_FOR_WORK = 10  # reading takes at most a tenth of the worker's time


@dataclass(eq=False)
class _Known:
    agent: LiveAgent
    places: TranscriptPlaces
    dedup: CallDedup
    is_blind: bool = False
    sources: dict[str, Source | None] = field(default_factory=dict)  # None: given up
    names: set[str] = field(default_factory=set)  # of those files: some repeat what another holds
    held: list[tuple[int, Event]] = field(default_factory=list)  # with the time at which each was read
    rests_until: float = 0


class Transcripts:
    def __init__(self, pipeline: Pipeline, clock: Clock, root: Root) -> None:
        self._pipeline = pipeline
        self._profiles = pipeline.settings.profiles
        self._clock = clock
        self._root = root
        self._began = clock.now()
        self._known: dict[LiveAgent, _Known] = {}

    def on_blind(self, agent: LiveAgent, now: int) -> None:
        known = self._of(agent)
        if known.places and not known.is_blind:
            known.is_blind = True
            self._look_for_held(known, now)

    def is_news(self, agent: LiveAgent, call: dict[str, Any], now: int) -> bool:
        """Whether a call from the agent's traffic is not yet in the log."""
        known = self._of(agent)
        return not known.places or known.dedup.admits_heard(call, now)

    def tick(self, now: int) -> None:
        for known in list(self._known.values()):
            if known.is_blind:
                self._look_for_held(known, now)
                self._poll(known, now)

    def finish_all(self, now: int) -> None:
        for agent in list(self._known):
            self.on_end(agent, now)

    def _of(self, agent: LiveAgent) -> _Known:
        if agent not in self._known:
            since = max(self._began, self._clock.at(agent.process.birth))
            self._known[agent] = _Known(
                agent, TranscriptPlaces(agent.process.program, self._profiles), CallDedup(since)
            )
        return self._known[agent]

    def on_write(self, writer: WatchedProcess, path: str, now: int) -> None:
        for known in self._known.values():
            if known.agent.process is not writer and isinstance(known.sources.get(path), Document):
                self._give_up(known, path, "another process writes it too", now)
        if writer.own and (own := self._known.get(writer.own)) and own.is_blind and path in own.places:
            self._follow(own, path, now)
            self._poll(own, now)

    def on_command(self, agent: LiveAgent, now: int) -> None:
        if (known := self._known.get(agent)) and known.is_blind:
            if not known.sources:
                self._look_for_held(known, now)
            self._poll(known, now)

    def on_end(self, agent: LiveAgent, now: int) -> None:
        if known := self._known.get(agent):
            known.rests_until = 0
            self._poll(known, now)
            last = [event for source in known.sources.values() if source for event in source.close()]
            for event in [event for _, event in known.held] + last:
                self._log(known, event, now)
            del self._known[agent]

    def _look_for_held(self, known: _Known, now: int) -> None:
        for path in self._root.ask(ListTranscripts(known.agent.pid)).paths:
            self._follow(known, path, now)

    def _follow(self, known: _Known, path: str, now: int) -> None:
        if path in known.sources or len(known.sources) > _MOST_FILES:
            return
        if len(known.sources) == _MOST_FILES:
            self._give_up(known, path, f"only its first {_MOST_FILES} are", now)
            return
        process, place = known.agent.process, PurePosixPath(path)
        origin = Origin(place.name.partition(".")[0], now, place.parent.parts[:0:-1], known.names)
        known.names.add(origin.name)
        answer = self._root.ask(OpenTranscript(process.pid, path))
        if answer.file is None:
            self._give_up(known, path, answer.failed, now)
        elif path.endswith(database_reader.SUFFIXES):
            known.sources[path] = Database(origin, answer.file, known.dedup.since)
            for user in (other.agent for other in self._known.values() if path in other.places):
                user.folder = next(iter(self._root.ask(FindFolder(user.pid)).paths), user.folder)
        else:
            known.sources[path] = (Document if path.endswith(".json") else Lines)(origin, answer.file)

    def _poll(self, known: _Known, now: int) -> None:
        if time.monotonic() >= known.rests_until:
            started = time.process_time()
            events = [event for path in list(known.sources) for event in self._read(known, path, now)]
            known.held += [(self._clock.now(), event) for event in sorted(events, key=lambda it: it["timestamp"])]
            known.rests_until = time.monotonic() + (time.process_time() - started) * _REST_FOR_WORK
        # A file is read as it is now, and root's messages may be older. Calls seen in traffic come first.
        while known.held and (not known.dedup.has_traffic or known.held[0][0] <= now):
            self._log(known, known.held.pop(0)[1], now)

    def _read(self, known: _Known, path: str, now: int) -> list[Event]:
        source = known.sources[path]
        try:
            if isinstance(source, Database):
                others = [other.agent for other in self._known.values() if other is not known and path in other.places]
                if any(other.folder == known.agent.folder for other in others):
                    raise OSError("another agent works in the same folder, and their sessions cannot be told apart")
                source.is_sole_user = not others
            return source.read() if source else []
        except OSError as error:
            self._give_up(known, path, str(error), now)
            return []

    def _give_up(self, known: _Known, path: str, why: str, now: int) -> None:
        if source := known.sources.get(path):
            source.close()
        known.sources[path], process = None, known.agent.process
        reason = f"{process.program.name} (pid {process.pid}): its transcript {path} cannot be followed: {why}"
        self._pipeline.emit_for(process, "status", now, {"type": "blind", "reason": reason})

    def _log(self, known: _Known, event: Event, now: int) -> None:
        call = dict(event["data"])
        if call.get("unsent") or not known.dedup.admits_read(call, event["timestamp"]):
            return
        if "input_tokens" in call:
            add_cost(call, self._pipeline.prices, now, prefer_recorded=False)
        call = {name: value for name, value in call.items() if name not in ("untimed", "cwd")}
        self._pipeline.emit_for(known.agent.process, "ssl", now, call | {"from_transcript": True})
