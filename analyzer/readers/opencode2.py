"""opencode 2: the tables that it adds to opencode's database, or a session as `opencode session export` prints it.

It copies the sessions of opencode 1 into those tables, under the same ids. A message holds its own parts.
"""

from collections.abc import Iterator
from typing import Any

from analyzer.events import Event
from analyzer.readers.database import Query, object_cell
from analyzer.readers.opencode import Opencode, read_usage
from analyzer.readers.records import Record, milliseconds
from analyzer.readers.transcript import CallBuilder, text_of


class Opencode2(Opencode):
    NAME = "opencode 2"
    TABLES = frozenset({"session_v2", "session_message"})
    SESSIONS, MESSAGES = "session_v2", "session_message"

    @staticmethod
    def recognises(record: Record) -> bool:
        return Opencode.recognises(record) and "location" in record["info"]

    @staticmethod
    def records(query: Query, session: Record, after: Any = None) -> Iterator[tuple[Any, Any]]:
        sql = "SELECT id, type, seq, data FROM session_message WHERE session_id = ? AND seq > ? ORDER BY seq"
        for row in query(sql, [session["id"], -1 if after is None else after]):
            yield row["seq"], {"id": row["id"], "type": row["type"]} | object_cell(row["data"])

    @staticmethod
    def is_settled(record: Any) -> bool:
        if record["type"] == "assistant":
            return isinstance(time := record.get("time"), dict) and "completed" in time
        return bool(record.get("status") != "running")

    def _message(self, message: Record) -> list[Event]:
        conversation, kind, time = self._conversation, message["type"], message["time"]
        if self._is_copy(time):
            return []
        if kind == "assistant":
            return _reply(conversation, message)
        if kind in ("user", "synthetic"):
            conversation.said(message["text"], by_machine=kind == "synthetic")
        elif kind == "compaction" and "tokens" in message:
            model = message.get("model") or {"id": conversation.call.get("model")}
            ended = _reply(conversation, message | {"model": model, "content": []})
            conversation.wrote(text_of(message.get("summary")))
            conversation.compacted(message.get("summary"))
            return ended
        return []


def _reply(conversation: CallBuilder, message: Record) -> list[Event]:
    time, model, error = message["time"], message["model"], message.get("error") or {}
    timestamp = milliseconds(time.get("streamed") or time.get("completed") or time["created"])
    if not (message["content"] or "tokens" in message):
        is_refused = error.get("type") not in (None, "aborted")
        return conversation.failed(timestamp, error.get("status"), text_of(error["message"])) if is_refused else []
    ended = conversation.reply(timestamp)
    conversation.call |= {"provider": model.get("providerID"), "model": model["id"]}
    conversation.call |= {"response_id": message["id"], "stop_reason": message.get("finish") or message.get("status")}
    read_usage(conversation, message)
    for part in message["content"]:
        if part["type"] == "text":
            conversation.wrote(text_of(part))
        elif part["type"] == "tool":
            state = part["state"]
            conversation.called(part["id"], part["name"], state.get("input"))
            if state["status"] == "error":
                conversation.returned(part["id"], state["error"].get("message"), is_error=True)
            elif state["status"] == "completed":
                conversation.returned(part["id"], state["content"], bool((state.get("metadata") or {}).get("exit")))
    return ended
