"""GitHub Copilot CLI: `~/.copilot/session-state/SESSION/events.jsonl`.

Recent versions write each call's usage just before its reply. Earlier ones give a reply's output tokens at most, and
the totals of each model when the session shuts down.
"""

from analyzer.events import Event
from analyzer.readers.records import Record, milliseconds
from analyzer.readers.totals import TotalsReader
from analyzer.readers.transcript import CallBuilder, Origin, text_of

_COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cached_tokens": "cacheReadTokens",
    "cache_write_tokens": "cacheWriteTokens",
    "reasoning_tokens": "reasoningTokens",
}


class CopilotCli(TotalsReader):
    NAME = "Copilot CLI"

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self._session = origin.name
        self._model: str | None = None
        self._folder = None
        self._has_usage = False
        self._totals: dict[str, Record] = {}  # by model: those of a resumed session include its earlier runs

    @staticmethod
    def recognises(record: Record) -> bool:
        kinds = ("session.start", "user.message", "assistant.message")
        return record.get("type") in kinds and isinstance(record.get("data"), dict) and "timestamp" in record

    def feed(self, record: Record) -> list[Event]:
        kind, data = record["type"], record["data"]
        if kind == "session.start":
            self._session, self._folder = data["sessionId"], (data.get("context") or {}).get("cwd")
        if kind == "session.shutdown":
            return self._shut_down(data.get("modelMetrics") or {})
        self._model = data.get("newModel") or data.get("selectedModel") or self._model
        helper = record.get("agentId") or data.get("usage", data).get("parentToolCallId") or ""
        conversation = self.conversation("copilot", self._session, helper, helper and self._session)
        conversation.works_in(self._folder)
        self.held += self._event(conversation, kind, data, milliseconds(record["timestamp"]))
        return self.settle({}) if self._has_usage else []

    def _event(self, conversation: CallBuilder, kind: str, data: Record, timestamp: int) -> list[Event]:
        if kind == "assistant.message":
            return self._reply(conversation, data, timestamp)
        if kind == "session.usage_record":
            self._has_usage = True
            return self._usage(conversation, data["usage"], timestamp)
        if kind == "session.error":
            return conversation.failed(timestamp, data.get("statusCode"), text_of(data.get("message") or "API error"))
        if kind in ("user.message", "system.notification"):
            by_machine = kind != "user.message" or data.get("isAutopilotContinuation") or data.get("source")
            conversation.said(data.get("content"), by_machine=by_machine not in (None, False, "", "user"))
        elif kind == "tool.execution_complete":
            content = (data.get("result") or {}).get("content") or (data.get("error") or {}).get("message")
            exit_code = (data.get("shellExecution") or {}).get("exitCode")
            conversation.returned(data["toolCallId"], content, not data.get("success", True) or bool(exit_code))
        elif kind == "session.compaction_complete" and data.get("success"):
            self.compacted(conversation, data.get("summaryContent"))
        return []

    def _reply(self, conversation: CallBuilder, data: Record, timestamp: int) -> list[Event]:
        ended = conversation.reply(timestamp, data.get("apiCallId") or "")
        conversation.call.setdefault("model", data.get("model") or self._model)
        conversation.wrote(text_of(data.get("content")))
        for call in data.get("toolRequests") or ():
            conversation.called(call["toolCallId"], call["name"], call.get("arguments"))
        if "input_tokens" in conversation.call:
            return ended
        if not self._has_usage:
            self.estimate(conversation, data.get("outputTokens"))
        elif not data.get("apiCallId"):  # the program has made this reply up, to fetch a finished job's output
            conversation.call["recovered"] = True
        return ended

    def _usage(self, conversation: CallBuilder, usage: Record, timestamp: int) -> list[Event]:
        name = usage.get("apiCallId") or ""
        # Titles and summaries are paid for, and are no turns of the conversation.
        if is_aside := str(usage.get("interactionType")).endswith(("background", "compaction", "sampling")):
            conversation = CallBuilder("copilot", self._session, f"aside-{timestamp}")
        ended = conversation.reply(timestamp, name)
        read, written, cached, cache_write, reasoning = map(usage.get, _COUNTS.values())
        conversation.used(read, written, cached=cached, cache_write=cache_write, reasoning=reasoning)
        conversation.call |= {"model": usage.get("model"), "duration_ms": round(usage.get("duration") or 0)}
        return conversation.finish() if is_aside else ended

    def _shut_down(self, metrics: Record) -> list[Event]:
        ended = []
        for model, spent in metrics.items():
            totals = {name: spent["usage"].get(theirs) or 0 for name, theirs in _COUNTS.items()}
            before, self._totals[model] = self._totals.get(model, {}), totals
            if all(totals[name] >= count for name, count in before.items()):
                totals = {name: count - before.get(name, 0) for name, count in totals.items()}
            ended += self.settle(totals, model if len(metrics) > 1 else None)
        return ended
