"""opencode: `~/.local/share/opencode/opencode.db`, or a session as `opencode export` prints it.

The export is one record: the session's `info`, and its messages, each with its own `info` and its `parts`. A
fork holds its parent's messages under new ids, with their old times.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from analyzer.events import Event
from analyzer.readers.database import DatabaseReader, Query, json_cell, object_cell
from analyzer.readers.records import Record, milliseconds
from analyzer.readers.transcript import CallBuilder, Origin, text_of


class Opencode(DatabaseReader):
    NAME = "opencode"
    TABLES = frozenset({"session", "message", "part"})
    SESSIONS, MESSAGES = "session", "message"

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self._conversation = self.conversation("opencode", origin.name)
        self._began = 0

    @staticmethod
    def recognises(record: Record) -> bool:
        info = record.get("info")
        return isinstance(info, dict) and "id" in info and "messages" in record

    @classmethod
    def sessions(cls, query: Query) -> Iterable[Record]:
        latest = f"SELECT MAX(time_created) FROM {cls.MESSAGES} WHERE session_id = it.id"
        for row in query(f"SELECT *, ({latest}) AS updated FROM {cls.SESSIONS} AS it ORDER BY time_created, rowid"):
            times = {"created": row["time_created"], "updated": row["updated"]}
            yield {"id": row["id"], "parent": row["parent_id"], "folder": row.get("directory"), **times}

    @staticmethod
    def header(session: Record) -> Record:
        info = {"id": session["id"], "parentID": session["parent"], "directory": session["folder"]}
        info["time"] = {"created": session["created"]}
        return {"info": info, "root": session["root"], "messages": []}

    @staticmethod
    def records(query: Query, session: Record, after: Any = None) -> Iterator[tuple[Any, Any]]:
        later = "AND (time_created, id) > (?, ?)" if after else ""
        sql = f"SELECT id, time_created, data FROM message WHERE session_id = ? {later} ORDER BY time_created, id"
        for row in query(sql, [session["id"], *(after or ())]):
            parts = query("SELECT data FROM part WHERE message_id = ? ORDER BY id", [row["id"]])
            info = {"id": row["id"], "time": {"created": row["time_created"]}} | object_cell(row["data"])
            yield (row["time_created"], row["id"]), {"info": info, "parts": [json_cell(each["data"]) for each in parts]}

    @staticmethod
    def is_settled(record: Any) -> bool:
        return isinstance(time := record["info"]["time"], dict) and "completed" in time

    def feed(self, record: Record) -> list[Event]:
        if "messages" not in record:
            return self._message(record)
        info = record["info"]
        session, parent = info["id"], info.get("parentID") or ""
        self._conversation = self.conversation("opencode", record.get("root") or parent or session, session, parent)
        self._conversation.works_in(info.get("location", info).get("directory"))
        self._began = info.get("time", {}).get("created") or 0
        return self.each(self.feed, record["messages"])

    def _is_copy(self, time: Record) -> bool:
        return bool(time["created"] < self._began)

    def _message(self, message: Record) -> list[Event]:
        conversation, info, parts = self._conversation, message["info"], message["parts"]
        if self._is_copy(info["time"]):
            return []
        if info["role"] == "user":
            conversation.said([part for part in parts if part["type"] == "text" and not part.get("synthetic")])
            return []
        return _reply(conversation, info, parts)


def _reply(conversation: CallBuilder, info: Record, parts: list[Record]) -> list[Event]:
    timestamp = milliseconds(info["time"].get("completed") or info["time"]["created"])
    error = info.get("error") or {}
    if not parts and error.get("name") == "MessageAbortedError":
        return []
    if not parts and error:
        details = error.get("data") or {}
        return conversation.failed(timestamp, details.get("statusCode"), text_of(details.get("message") or error))
    ended = []
    for step in _steps(parts):
        ended += conversation.reply(timestamp)
        conversation.call |= {"provider": info.get("providerID"), "model": info.get("modelID")}
        conversation.call |= {"response_id": info.get("id"), "stop_reason": info.get("finish")}
        finishes = (part for part in step if part["type"] == "step-finish" and "tokens" in part)
        read_usage(conversation, next(finishes, info))
        for part in step:
            _part(conversation, part)
    return ended


def _steps(parts: list[Record]) -> list[list[Record]]:
    """Older versions keep all the calls of a turn in one message."""
    steps: list[list[Record]] = [[]]
    for part in parts:
        if part["type"] == "step-start" and any(earlier["type"] == "step-finish" for earlier in steps[-1]):
            steps.append([])
        steps[-1].append(part)
    return steps


def read_usage(conversation: CallBuilder, holder: Record) -> None:
    tokens = holder.get("tokens") or {}
    cache = tokens.get("cache") or {}
    cached, cache_write, reasoning = cache.get("read", 0), cache.get("write", 0), tokens.get("reasoning", 0)
    read, written = tokens.get("input", 0) + cached + cache_write, tokens.get("output", 0)
    # Whether `output` holds the reasoning depends on the version; the total tells.
    if tokens.get("total") != read + written:
        written += reasoning
    conversation.used(read, written, cached=cached, cache_write=cache_write, reasoning=reasoning)
    conversation.cost(holder.get("cost"))


def _part(conversation: CallBuilder, part: Record) -> None:
    if part["type"] == "text":
        conversation.wrote(text_of(part))
    elif part["type"] == "tool":
        state = part["state"]
        conversation.called(part["callID"], part["tool"], state.get("input"))
        if state["status"] == "error":
            conversation.returned(part["callID"], state.get("error"), is_error=True)
        elif state["status"] == "completed":
            conversation.returned(part["callID"], state.get("output"), bool((state.get("metadata") or {}).get("exit")))
