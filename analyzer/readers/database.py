"""What the readers of agents' SQLite databases share. They open nothing: they are given a way to run queries."""

import sqlite3
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar

from analyzer.readers.records import Record, parse_line
from analyzer.readers.transcript import Reader

Query = Callable[..., Iterable[Record]]  # takes SQL and its parameters; gives rows, with cells by name


class DatabaseReader(Reader):
    """One reader takes one session: its `header`, and then its `records`."""

    TABLES: ClassVar[frozenset[str]]  # by which the database is known

    @staticmethod
    @abstractmethod
    def sessions(query: Query) -> Iterable[Record]:
        """Oldest first, each with `id`, `parent`, and `updated` in milliseconds. One with a `folder` is bound to it."""

    @staticmethod
    @abstractmethod
    def header(session: Record) -> Record:
        """The session as a record, such as the agent's export would begin with. `root` names its first ancestor."""

    @staticmethod
    @abstractmethod
    def records(query: Query, session: Record, after: Any = None) -> Iterator[tuple[Any, Any]]:
        """Each record with its position, from the first or from after a position."""

    @staticmethod
    def is_settled(record: Any) -> bool:
        """Whether a running agent is done writing this record, and those before it."""
        return True

    @classmethod
    def rooted_sessions(cls, query: Query) -> list[Record]:
        sessions: dict[str, Record] = {}
        for session in cls.sessions(query):
            parent = sessions.get(session["parent"], {"root": session["id"]})
            sessions[session["id"]] = session | {
                "root": parent["root"],
                "folder": session.get("folder") or parent.get("folder"),
            }
        return list(sessions.values())

    @classmethod
    def session_records(cls, query: Query, session: Record) -> Iterator[Any]:
        yield cls.header(session)
        yield from (record for _, record in cls.records(query, session))

    @classmethod
    def news(cls, query: Query, positions: dict[str, Any], since: int, folder: str | None) -> Iterator[Record]:
        """For a running agent's database: each session's settled records after `positions`, which this moves on."""
        for session in cls.rooted_sessions(query):
            name = session["id"]
            if (session["updated"] or 0) < since or (folder and session.get("folder") not in (None, folder)):
                continue
            found = list(cls.records(query, session, positions.get(name)))
            while found and not cls.is_settled(found[-1][1]):
                found.pop()
            if found:
                records = [cls.header(session)] * (name not in positions) + [record for _, record in found]
                positions[name] = found[-1][0]
                yield {"format": cls.NAME, "session": name, "folder": session.get("folder"), "records": records}


def rows(database: sqlite3.Connection, sql: str, parameters: Sequence[Any] = ()) -> Iterator[Record]:
    """A `Query`. Text may be broken, or stored as a blob."""
    database.text_factory = bytes
    try:
        cursor = database.execute(sql, parameters)
    except UnicodeDecodeError as error:  # SQLite's own complaint quotes the damaged bytes
        raise sqlite3.DatabaseError(error.object.decode(errors="replace")) from None
    names = [column[0] for column in cursor.description]
    for row in cursor:
        cells = (cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in row)
        yield dict(zip(names, cells, strict=True))


def table_names(query: Query) -> set[str]:
    return {row["name"] for row in query("SELECT name FROM sqlite_master WHERE type = 'table'")}


def json_cell(cell: object) -> Any:
    """SQLite lets any column hold anything."""
    return parse_line(cell) if isinstance(cell, str) else None


def object_cell(cell: object) -> Record:
    value = json_cell(cell)
    return value if isinstance(value, dict) else {}
