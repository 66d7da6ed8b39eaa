"""Merges sources by time, and sorts them into the families that share a replay."""

import contextlib
import gc
import os
import re
import resource
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from analyzer import DetectionConfig
from analyzer.events import Event
from analyzer.readers.timeline import merged
from analyzer.report.model import Report
from analyzer.report.replays import Replays
from analyzer.report.selection import Selection
from analyzer.report.tally import Observer, Tally
from analyzer.report.words import plural
from collector.config import Config
from collector.logs.duplicates import LogDuplicates, TranscriptDuplicates
from collector.logs.lookups import ListedRatios, user_name
from collector.logs.preparing import Preparing
from collector.logs.reading import Reading
from collector.logs.sources import AGENTSIGHT, LOOPFUSE, Found, LogSource, find_sources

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
    observer: Observer | None = None,
) -> Report:
    """`detection` overrules the settings that a log records. What records none is judged by `config`."""
    tally = Tally(selection or Selection(), observer, ListedRatios(config.prices), user_name)
    with contextlib.ExitStack() as scratch:
        scratch.enter_context(_bulk_work())
        found = find_sources(named, discovered, scratch)
        reading = Reading(config, tally)
        sources, starts, families = _in_sequence(found.sources, reading)
        _note_oddities(sources, starts, tally)
        in_transcripts, in_logs = TranscriptDuplicates(sources), LogDuplicates(sources, starts, families)
        streams = [
            reading.events(each) if each.format == LOOPFUSE else in_transcripts.without(reading.events(each), each)
            for each in sources
        ]
        runs = in_logs.runs(_metered(merged(list(zip(starts, streams, strict=True))), sources, progress))
        replays = Replays(tally, detection, config.detection)
        shows_events = observer is not None or not tally.selection.has_text
        for run in Preparing(sources, config, detection or config.detection, scratch, shows_events).prepared(runs):
            tally.report.events += len(run.events)
            if run.events:
                replays.feed(run.family, run.events, run.source.format == LOOPFUSE)
            else:
                replays.release(run.family)
        replays.finish()
    files = {source.file.path: source.format for index, source in enumerate(sources) if index not in in_logs.copies}
    tally.report.formats = dict(Counter(files.values()))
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
    gc.set_threshold(50_000, 0, 0)
    try:
        yield
    finally:
        gc.freeze()  # so that what is left counts as old, and sets off no collection
        gc.set_threshold(*thresholds)
        gc.unfreeze()
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def _in_sequence(sources: list[LogSource], reading: Reading) -> tuple[list[LogSource], list[int], list[str]]:
    """By their first events; of rotations that begin in the same millisecond, the higher number is the older.

    Of a file and its copy, the larger goes first.
    """
    rows = []
    for source in sources:
        first, name = reading.first_event(source), _ROTATION.fullmatch(os.path.abspath(source.file.path))
        assert name
        family = first["agent"] if first and source.format not in (LOOPFUSE, AGENTSIGHT) else name[1]
        rows.append((first["timestamp"] if first else 0, -int(name[2] or 0), family, source))
    rows.sort(key=lambda row: (*row[:2], -row[3].file.size))
    return [row[3] for row in rows], [row[0] for row in rows], [row[2] for row in rows]


def _metered(
    runs: Iterator[tuple[int, list[Event]]], sources: list[LogSource], progress: Progress
) -> Iterator[tuple[int, list[Event]]]:
    sharers = Counter(source.file.path for source in sources)  # the sessions of one database share its size
    sizes = [source.file.size // sharers[source.file.path] for source in sources]
    counted, done, total = [0] * len(sources), 0, sum(sizes)
    for index, events in runs:
        position = min(sources[index].file.position, sizes[index]) if events else sizes[index]
        if position != counted[index]:
            done, counted[index] = done + position - counted[index], position
            progress(done, total)
        yield index, events


def _note_oddities(sources: list[LogSource], starts: list[int], tally: Tally) -> None:
    for source, start in zip(sources, starts, strict=True):
        if source.format == LOOPFUSE and start in _EPOCH_SECONDS:
            tally.note(f"The timestamps of {source.file.name} seem to be seconds, but are read as milliseconds.")


def _note_omissions(found: Found, tally: Tally) -> None:
    for note in found.notes:
        tally.note(note)
    if found.passed_over:
        tally.note(f"Passed over {plural(len(found.passed_over), 'file')}. The first: {found.passed_over[0]}.")
    logs = {
        os.path.abspath(source.file.path): source.file.name for source in found.sources if source.format == LOOPFUSE
    }
    folders = {os.path.dirname(path) for path in logs}
    unread = {str(path) for folder in folders for path in Path(folder).glob("*.[0-9]*")} - logs.keys()
    for path in sorted({rotated[1] for path in unread if (rotated := re.fullmatch(r"(.*)\.\d+", path))} & logs.keys()):
        name = logs[path]
        tally.note(f"{name} has rotated files that were not read. To include them: collector analyze {name}*")
