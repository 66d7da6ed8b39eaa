"""Merges sources by time, and gives each trace and each session an analyzer of its own.

A trace may span rotated files, and a session its sub-agents' files, so sources belong to families. A family goes on
with its own replay; a log of ours that lacks its beginning joins the latest trace of its host.
"""

import contextlib
import gc
import os
import re
import resource
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from analyzer import DetectionConfig
from analyzer.events import Event
from analyzer.readers.timeline import merged
from analyzer.report.model import Report
from analyzer.report.replay import Replay, is_start
from analyzer.report.selection import Selection
from analyzer.report.tally import Tally
from analyzer.report.words import plural
from collector.config import Config
from collector.follow import rotated_files
from collector.offline.reading import Reading
from collector.offline.sources import AGENTSIGHT, LOOPFUSE, Found, Source, find_sources

Progress = Callable[[int, int], None]  # bytes done, and in all

_EPOCH_SECONDS = range(1_500_000_000, 2_500_000_000)
_ROTATION = re.compile(r"(.*?)(?:[.-](\d+))?(?:\.(?:gz|bz2|xz|zst))?", re.DOTALL)


def analyze(
    named: Sequence[str],
    config: Config,
    *,
    discovered: Sequence[str] = (),
    detection: DetectionConfig | None = None,
    selection: Selection | None = None,
    progress: Progress = lambda done, total: None,
) -> Report:
    """`detection` overrules the settings that a log records. What records none is judged by `config`."""
    tally = Tally(selection or Selection())
    with contextlib.ExitStack() as scratch:
        scratch.enter_context(_bulk_work())
        found = find_sources(named, discovered, scratch)
        reading = Reading(found.sources, config, tally)
        sources, starts, families = _in_sequence(found.sources, reading)
        _note_oddities(sources, starts, tally)
        replays = _Replays(tally, detection, config.detection)
        unfinished = Counter(families)
        meter = _Meter(sources, progress)
        for index, events in merged(list(zip(starts, map(reading.events, sources), strict=True))):
            family = families[index]
            replays.feed(family, events, sources[index].format == LOOPFUSE)
            tally.report.events += len(events)
            meter.advance(index, has_ended=not events)
            unfinished[family] -= not events
            if not unfinished[family]:
                replays.release(family)
        replays.finish()
    tally.report.formats = dict(Counter(source.format for source in sources))
    _note_omissions(found, tally)
    return tally.finish()


@contextlib.contextmanager
def _bulk_work() -> Iterator[None]:
    """Every log that overlaps in time is open at once, and each batch of events would set off the cycle collector."""
    limits, thresholds = resource.getrlimit(resource.RLIMIT_NOFILE), gc.get_threshold()
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    # Seldom, but thoroughly: agents that have ended are cycles, and old ones.
    gc.freeze()
    gc.set_threshold(5000, 0, 0)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def _in_sequence(sources: list[Source], reading: Reading) -> tuple[list[Source], list[int], list[str]]:
    """By their first events; of rotations that begin in the same millisecond, the higher number is the older."""
    rows = []
    for source in sources:
        first, name = reading.first_event(source), _ROTATION.fullmatch(os.path.abspath(source.file.path))
        assert name
        family = first["agent"] if first and source.format not in (LOOPFUSE, AGENTSIGHT) else name[1]
        rows.append((first["timestamp"] if first else 0, -int(name[2] or 0), family, source))
    rows.sort(key=lambda row: row[:2])
    return [row[3] for row in rows], [row[0] for row in rows], [row[2] for row in rows]


class _Replays:
    def __init__(self, tally: Tally, given: DetectionConfig | None, default: DetectionConfig) -> None:
        self._tally = tally
        self._given = given
        self._default = default
        self._families: dict[str, dict[str | None, Replay]] = {}
        self._latest: dict[str | None, Replay] = {}
        self._users: Counter[Replay] = Counter()

    def feed(self, family: str, events: list[Event], is_ours: bool) -> None:
        index = 0
        while index < len(events):
            event = events[index]
            host = _host(event)
            replay = self._families.setdefault(family, {}).get(host)
            start = event if is_start(event) else None
            if replay is None and is_ours and start is None:
                replay = self._latest.get(host)
            if replay is None or (start and not start["data"].get("continued")):
                has_settings = start is not None and "detection" in start["data"]
                replay = Replay(self._tally, host, self._given or (None if has_settings else self._default), start)
                if is_ours:
                    self._hold(self._latest, host, replay)
            self._hold(self._families[family], host, replay)
            index = replay.feed(events, index + (start is not None))

    def release(self, family: str) -> None:
        for replay in self._families.pop(family, {}).values():
            self._drop(replay)

    def finish(self) -> None:
        for replay in self._users:
            replay.finish()

    def _hold(self, holder: dict[str | None, Replay], host: str | None, replay: Replay) -> None:
        if (before := holder.get(host)) is not replay:
            holder[host] = replay
            self._users[replay] += 1
            if before:
                self._drop(before)

    def _drop(self, replay: Replay) -> None:
        self._users[replay] -= 1
        if not self._users[replay]:
            del self._users[replay]
            replay.finish()


def _host(event: Event) -> str | None:
    fields = cast(dict[str, Any], event)
    if not isinstance(fields.get("host"), str | None):
        fields["host"] = str(fields["host"])
    return cast(str | None, fields.get("host"))


class _Meter:
    """The sessions of one database share its size."""

    def __init__(self, sources: list[Source], progress: Progress) -> None:
        sharers = Counter(source.file.path for source in sources)
        self._sources = sources
        self._sizes = [source.file.size // sharers[source.file.path] for source in sources]
        self._counted = [0] * len(sources)
        self._done, self._total = 0, sum(self._sizes)
        self._progress = progress

    def advance(self, index: int, has_ended: bool) -> None:
        size = self._sizes[index]
        position = size if has_ended else min(self._sources[index].file.position, size)
        if position != self._counted[index]:
            self._done += position - self._counted[index]
            self._counted[index] = position
            self._progress(self._done, self._total)


def _note_oddities(sources: list[Source], starts: list[int], tally: Tally) -> None:
    for source, start in zip(sources, starts, strict=True):
        if source.format == LOOPFUSE and start in _EPOCH_SECONDS:
            tally.note(f"The timestamps of {source.file.name} seem to be seconds, but are read as milliseconds.")


def _note_omissions(found: Found, tally: Tally) -> None:
    if found.passed_over:
        tally.note(f"Passed over {plural(len(found.passed_over), 'file')}. The first: {found.passed_over[0]}.")
    logs = {
        os.path.abspath(source.file.path): source.file.name for source in found.sources if source.format == LOOPFUSE
    }
    for path, name in logs.items():
        if any(older not in logs for older in rotated_files(path)):
            tally.note(f"{name} has rotated files that were not read. To include them: collector analyze {name}*")
