"""From what the user named to sources of events: walk folders, and tell each file's format."""

import contextlib
import functools
import os
import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from analyzer.readers import TRANSCRIPTS, database_readers_for, loopfuse, reader_for
from analyzer.readers.database import rows, table_names
from analyzer.readers.records import is_blank, parse_line, parse_values
from analyzer.readers.transcript import Origin, Reader, SplitSession
from collector.errors import UserError
from collector.host.log_copies import original_of, readable_log
from collector.logs.agentsight import AgentSight
from collector.logs.agentsight.database import agentsight_records
from collector.logs.files import SQLITE_MAGIC, STDIN, File, open_database, regular_file

LOOPFUSE, AGENTSIGHT = "Loopfuse", "AgentSight"
_LINES_TRIED = 5000
_DOCUMENT = re.compile(rb"\s*(\[\s*(\{|\]|$)|\{\s*\n)")
_SPLITS = [reader.SPLIT for reader in TRANSCRIPTS.values() if reader.SPLIT]
_COMPANIONS = ("-wal", "-shm", *(f"/{split.head}" for split in _SPLITS))
_ENDINGS = re.compile(r"(\.(traj|jsonl?|gz|bz2|xz|zst))+$", re.IGNORECASE)
_OWN_AGENTS = "Only your own agents are shown. Root and the group loopfuse-readers can read everyone's."


@dataclass
class LogSource:
    """One log, or one session. `records` starts a new reading; without it, this is a Loopfuse log of plain lines."""

    format: str
    file: File
    origin: Origin
    records: Callable[[], Iterable[Any]] | None = None

    @property
    def reader(self) -> type[Reader] | None:
        """The reader of a transcript; None for a log."""
        return TRANSCRIPTS.get(self.format)


@dataclass
class Found:
    sources: list[LogSource] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)  # why, for each file that was not named itself
    notes: list[str] = field(default_factory=list)


def find_sources(named: Iterable[str], discovered: Iterable[str], scratch: contextlib.ExitStack) -> Found:
    """A named file must be a log. In folders, and among the `discovered`, other files are passed over."""
    found, files = Found(), dict.fromkeys(discovered, False)
    folders = []
    for name in named:
        if name != STDIN and os.path.isdir(name):
            folders.append(name)
            for path in _walk(name, found):
                files.setdefault(path, False)
        else:
            files[name] = True
    for name, is_named in _without_repeats(_within_rights(files, found)).items():
        try:
            found.sources += _sources(regular_file(name, scratch), is_named, scratch)
        except UserError as error:
            if is_named:
                raise
            found.passed_over.append(str(error))
    if folders and not (found.sources or found.notes or any(files.values())):
        reason = f" ({found.passed_over[0]})" if found.passed_over else ""
        raise UserError(f"found no logs or transcripts in {', '.join(folders)}{reason}")
    _number_namesakes(found.sources)
    return found


def _within_rights(files: dict[str, bool], found: Found) -> dict[str, bool]:
    """Of a host's log, each user reads their own copy. Whoever can read the log itself needs none of the copies."""
    kept = {}
    for name, is_named in files.items():
        original = original_of(name)
        if original != name and original in files and (os.access(original, os.R_OK) or not os.access(name, os.R_OK)):
            continue
        if (readable := readable_log(name)) != name:
            found.notes[:] = [_OWN_AGENTS]
        if readable == name or os.path.exists(readable):
            kept[readable] = is_named
    return kept


def _number_namesakes(sources: list[LogSource]) -> None:
    """Where a format has no session id the file's name serves, and two folders may hold the same name."""
    seen: Counter[str] = Counter()
    for source in sources:
        name = source.origin.name
        seen[name] += 1
        source.origin = replace(source.origin, name=f"{name}-{seen[name]}" if seen[name] > 1 else name, others=seen)


def _walk(folder: str, found: Found) -> Iterator[str]:
    def note(error: OSError) -> None:
        found.passed_over.append(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=note):
        folders[:] = sorted(name for name in folders if name not in (".git", "node_modules"))
        paths = (os.path.join(parent, name) for name in sorted(names))
        yield from (path for path in paths if os.path.isfile(path) and not path.endswith(_COMPANIONS))


def _without_repeats(files: dict[str, bool]) -> dict[str, bool]:
    """One name for each file, and one for each session that has a file for every record."""
    first: dict[str, str] = {}
    kept: dict[str, bool] = {}
    for name, is_named in files.items():
        real = name if name == STDIN else os.path.realpath(name)
        is_part = any(_is_part_of(split, real) for split in _SPLITS)
        name = first.setdefault(os.path.dirname(real) if is_part else real, name)
        kept[name] = kept.get(name, False) or is_named
    return kept


def _is_part_of(split: SplitSession, name: str) -> bool:
    return Path(os.path.abspath(name)).parent.name == split.folder and bool(split.numbered.fullmatch(Path(name).name))


def _sources(file: File, is_named: bool, scratch: contextlib.ExitStack) -> list[LogSource]:
    path = Path(os.path.abspath(file.name))
    folders = tuple(path.parent.parts[:0:-1])
    origin = Origin(_ENDINGS.sub("", path.name).replace(" ", "-"), file.modified, folders)
    head = next(file.text(), b"")
    if head.startswith(SQLITE_MAGIC):
        return _database(file, origin, scratch)
    layouts: list[Callable[[File], Iterator[Any]]] = [_document, _lines] if _DOCUMENT.match(head) else [_lines]
    if layouts == [_lines] and head.lstrip().startswith(b"{"):
        layouts.append(_document)
    kind, layout = next(((kind, one) for one in layouts if (kind := _format(one(file), origin))), (None, _lines))
    if kind in TRANSCRIPTS and (split := TRANSCRIPTS[kind].SPLIT) and _is_part_of(split, file.name):
        folder = Path(file.path).resolve().parent
        return [LogSource(kind, file, Origin(folder.parent.name, file.modified), lambda: _parts(split, folder))]
    if kind is None and not (is_named and _is_unwritten(file)):
        raise UserError(f"{file.name} is not a log or transcript in a known format: {_why_not(file, layouts)}")
    is_plain = kind in (LOOPFUSE, None) and layout is _lines
    return [LogSource(kind or LOOPFUSE, file, origin, None if is_plain else lambda: layout(file))]


def _why_not(file: File, layouts: list[Callable[[File], Iterator[Any]]]) -> str:
    if file.damage:
        return f"it is damaged or too large ({file.damage})"
    if layouts[0] is _document and None in _document(file):
        return "its JSON breaks off or has a mistake"
    return f"those are {', '.join([LOOPFUSE, AGENTSIGHT, *TRANSCRIPTS])}"


def _format(records: Iterable[Any], origin: Origin) -> str | None:
    for record in islice(records, _LINES_TRIED):
        if not isinstance(record, dict):
            continue
        if loopfuse.recognises(record):
            return LOOPFUSE
        if AgentSight.recognises(record):
            return AGENTSIGHT
        if reader := reader_for(record, origin):
            return reader.NAME
    return None


def _is_unwritten(file: File) -> bool:
    """Empty, or cut within its first event."""
    lines = list(islice(_filled_lines(file), 2))
    is_cut = len(lines) == 1 and lines[0].startswith((b'{"v"', b'{"timestamp"')) and parse_line(lines[0]) is None
    return is_cut or not (lines or file.damage)


def _filled_lines(file: File) -> Iterator[bytes]:
    return (line for line in file.lines() if not is_blank(line))


def _lines(file: File) -> Iterator[Any]:
    return map(parse_line, _filled_lines(file))


def _document(file: File) -> Iterator[Any]:
    """JSON that is not one value a line has to be read whole. The items of an array are its records."""
    content = file.document()
    try:
        values: Iterable[Any] = [orjson.loads(content)]
    except orjson.JSONDecodeError:
        values = parse_values(content.decode(errors="replace"))
    for value in values:
        yield from value if isinstance(value, list) else [value]


def _parts(split: SplitSession, folder: Path) -> Iterator[Any]:
    numbered = [(int(match[1]), path) for path in folder.iterdir() if (match := split.numbered.fullmatch(path.name))]
    state = [path for path in [folder.parent / split.head] if path.exists()]
    for path in state + [path for _, path in sorted(numbered)]:
        try:
            yield parse_line(path.read_bytes())
        except OSError:
            yield None


def _database(file: File, origin: Origin, scratch: contextlib.ExitStack) -> list[LogSource]:
    try:
        query = functools.partial(rows, open_database(file, scratch))
        tables = table_names(query)
        if "llm_calls" in tables:
            return [LogSource(AGENTSIGHT, file, origin, lambda: agentsight_records(query, tables))]
        if readers := database_readers_for(tables):
            return [
                LogSource(reader.NAME, file, origin, functools.partial(reader.session_records, query, session))
                for reader in readers
                for session in reader.rooted_sessions(query)
            ]
    except sqlite3.Error as error:
        raise UserError(f"cannot read the database {file.name}: {error}") from None
    raise UserError(f"{file.name} is an SQLite database, but not one with a known agent's sessions")
