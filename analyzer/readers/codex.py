"""Codex: `~/.codex/sessions/**/rollout-*.jsonl`.

A rollout lists items, and does not say which reply each came in. Usage marks the boundary: recent versions write it
after a reply's items, older ones before them, and all may write the same total more than once.

The file of a fork or a sub-agent opens with a copy of its parent's history, usage included. Ids of threads and turns
are UUIDs of version 7, which sort by time, so a copied turn is one that is older than the thread.
"""

from analyzer.events import Event
from analyzer.readers.records import Record, milliseconds
from analyzer.readers.transcript import Origin, Reader, text_of

_KINDS = ("session_meta", "turn_context", "response_item", "event_msg")
_UUID_VERSION = 14  # the place of its digit


class Codex(Reader):
    NAME = "Codex"
    RESTAMPS_COPIES = True

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self._conversation = self.conversation("codex", origin.name)
        self._thread = ""
        self._is_copy = self._was_old_turn = False
        self._model: str | None = None
        self._tier: dict[str, str] = {}
        self._total: Record = {}
        self._has_usage_records = False
        self._usage_leads: bool | None = None
        self._reply_over = True

    @staticmethod
    def recognises(record: Record) -> bool:
        return record.get("type") in _KINDS and isinstance(record.get("payload"), dict)

    def feed(self, record: Record) -> list[Event]:
        kind, payload = record["type"], record["payload"]
        if kind == "session_meta":
            self._begin(payload)
        elif kind == "turn_context" or payload.get("type") == "task_started":
            self._begin_turn(payload.get("turn_id") or "")
            self._model = payload.get("model") or self._model
        elif payload.get("type") == "thread_settings_applied":
            self._tier = {"service_tier": payload["thread_settings"].get("service_tier") or "default"}
        elif self._is_copy:
            self._total = (payload.get("info") or {}).get("total_token_usage") or self._total
        elif kind == "compacted":
            self._conversation.compacted(payload.get("message"))
        elif kind == "response_item":
            return self._item(payload, milliseconds(record["timestamp"]))
        elif kind == "token_usage_record":
            self._has_usage_records = True
            self._model = payload.get("model") or self._model
            return self._usage(payload["usage"], milliseconds(record["timestamp"]), payload.get("response_id", ""))
        elif kind == "event_msg":
            return self._notice(payload, milliseconds(record["timestamp"]))
        return []

    def _begin(self, meta: Record) -> None:
        if self._thread:
            return
        source = meta.get("source")
        helper = source.get("subagent") if isinstance(source, dict) else None
        parent = helper.get("thread_spawn", {}).get("parent_thread_id", "") if isinstance(helper, dict) else ""
        session = meta.get("session_id") or parent or meta["id"]
        self._conversation = self.conversation("codex", session, meta["id"], parent)
        self._conversation.works_in(meta.get("cwd"))
        self._thread, self._is_copy = meta["id"], bool(parent or meta.get("forked_from_id"))

    def _begin_turn(self, turn: str) -> None:
        """A turn with another kind of id goes with the one before it."""
        if self._is_copy and turn[_UUID_VERSION:].startswith("7"):
            self._was_old_turn = turn < self._thread
        self._is_copy = self._was_old_turn

    def _item(self, item: Record, timestamp: int) -> list[Event]:
        kind, conversation = item["type"], self._conversation
        if kind.endswith("_output") or kind == "agent_message" or item.get("role") == "user":
            if kind == "message":
                conversation.said(item["content"])
            elif kind == "agent_message":  # from another agent; a task is encrypted
                conversation.said([part for part in item["content"] if "text" in part], by_machine=True)
            else:
                conversation.returned(item["call_id"], item.get("output"))
            self._reply_over = True
            return []
        if not (kind == "reasoning" or kind.endswith("_call") or item.get("role") == "assistant"):
            return []
        self._usage_leads = bool(self._usage_leads)
        ended = self._open(timestamp) if self._reply_over and not self._usage_leads else []
        conversation.lasted_until(timestamp)
        if kind == "message":
            conversation.wrote(text_of(item["content"]))
        elif item.get("call_id"):
            arguments = item.get("arguments", item.get("input", item.get("action")))
            conversation.called(item["call_id"], item.get("name") or kind.removesuffix("_call"), arguments)
        return ended

    def _notice(self, notice: Record, timestamp: int) -> list[Event]:
        kind = notice["type"]
        if kind == "token_count" and notice.get("info") and not self._has_usage_records:
            before, self._total = self._total, notice["info"].get("total_token_usage") or {}
            if not self._total or self._total != before:
                grown = {name: count - before.get(name, 0) for name, count in self._total.items()}
                return self._usage(notice["info"].get("last_token_usage") or grown, timestamp, "")
        elif kind == "task_complete" and notice.get("error"):
            self._reply_over = True
            return self._conversation.failed(timestamp, None, text_of(notice["error"].get("message")))
        return []

    def _usage(self, usage: Record, timestamp: int, response_id: str) -> list[Event]:
        if not (usage.get("input_tokens") or usage.get("output_tokens")):
            return []
        if self._usage_leads is None:
            self._usage_leads = not self._has_usage_records
        call = self._conversation.call
        ended = self._open(timestamp) if not call or "input_tokens" in call else []
        self._conversation.call |= {"response_id": response_id, "model": self._model, "tier": self._tier}
        self._conversation.used(
            usage.get("input_tokens"),
            usage.get("output_tokens"),
            cached=usage.get("cached_input_tokens"),
            cache_write=usage.get("cache_write_input_tokens"),
            reasoning=usage.get("reasoning_output_tokens"),
        )
        self._reply_over = True
        return ended

    def _open(self, timestamp: int) -> list[Event]:
        ended = self._conversation.reply(timestamp)
        self._conversation.call |= {"provider": "openai", "model": self._model}
        self._reply_over = False
        return ended
