"""Claude Code: `~/.claude/projects/*/SESSION.jsonl`, and `SESSION/subagents/*.jsonl` beside it.

A reply takes one record for each content block, and each of them repeats the reply's usage.
"""

from analyzer.events import Event
from analyzer.readers.records import Record, milliseconds
from analyzer.readers.transcript import Conversation, Origin, text_of

_BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation")


class ClaudeCode:
    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._conversations: dict[tuple[str, str], Conversation] = {}

    @staticmethod
    def recognises(record: Record) -> bool:
        kind = record.get("type")
        if kind in ("user", "assistant"):
            return isinstance(record.get("message"), dict) and "timestamp" in record
        return kind in _BOOKKEEPING and any(key in record for key in ("leafUuid", "messageId", "sessionId"))

    def feed(self, record: Record) -> list[Event]:
        kind = record["type"]
        if kind == "assistant":
            return self._assistant(record)
        if kind == "user":
            self._user(record)
        elif kind == "attachment" and record["attachment"].get("type") == "queued_command":
            self._conversation(record).said(record["attachment"].get("prompt"))
        elif kind == "system" and record.get("subtype") == "api_error":
            error = record.get("error") or {}
            text = text_of(error.get("message") or error.get("error") or "API error")
            return self._conversation(record).failed(milliseconds(record["timestamp"]), error.get("status"), text)
        return []

    def release(self) -> list[Event]:
        return [event for conversation in self._conversations.values() for event in conversation.release()]

    def finish(self) -> list[Event]:
        return [event for conversation in self._conversations.values() for event in conversation.finish()]

    def _conversation(self, record: Record) -> Conversation:
        session = str(record.get("sessionId") or self._origin.name)
        helper = str(record.get("agentId") or "sidechain") if record.get("isSidechain") else ""
        if (session, helper) not in self._conversations:
            self._conversations[session, helper] = Conversation("claude", session, helper, helper and session)
        return self._conversations[session, helper]

    def _user(self, record: Record) -> None:
        conversation = self._conversation(record)
        typed = not (record.get("isMeta") or record.get("isCompactSummary"))
        for block in _blocks(record["message"]):
            if block["type"] == "tool_result":
                conversation.returned(block["tool_use_id"], block.get("content"), bool(block.get("is_error")))
            elif typed and block["type"] == "text":
                conversation.said(block)

    def _assistant(self, record: Record) -> list[Event]:
        conversation, message = self._conversation(record), record["message"]
        timestamp, blocks = milliseconds(record["timestamp"]), _blocks(message)
        if record.get("isApiErrorMessage"):
            return conversation.failed(timestamp, record.get("apiErrorStatus"), text_of(blocks))
        if message.get("model") == "<synthetic>":
            return []
        ended = conversation.reply(timestamp, message.get("id") or record.get("requestId") or "")
        conversation.call |= {"provider": "anthropic", "model": message.get("model")}
        conversation.call["stop_reason"] = message.get("stop_reason") or conversation.call.get("stop_reason")
        for block in blocks:
            if block["type"] == "text":
                conversation.wrote(text_of(block))
            elif block["type"] == "tool_use":
                conversation.called(block["id"], block["name"], block.get("input"))
        if usage := message.get("usage"):
            cached = usage.get("cache_read_input_tokens") or 0
            cache_write = usage.get("cache_creation_input_tokens") or 0
            conversation.used(
                (usage.get("input_tokens") or 0) + cached + cache_write,
                max(usage.get("output_tokens") or 0, conversation.call.get("output_tokens", 0)),
                cached=cached,
                cache_write=cache_write,
                reasoning=(usage.get("output_tokens_details") or {}).get("thinking_tokens"),
            )
            # Dearer than other cache writes, and the usual kind on a subscription.
            kept_long = (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens")
            conversation.call["cache_write_1h_tokens"] = int(kept_long or 0)
            conversation.call["tier"] = {key: str(usage[key]) for key in ("service_tier", "speed") if usage.get(key)}
        conversation.cost(record.get("costUSD"))
        return ended


class RecordedCosts:
    """What Claude Code itself says a session cost, shared out among its calls, for models too new to have a price."""

    MARK = b'"cost-state"'

    def __init__(self) -> None:
        self._rates: dict[tuple[str, str], float] = {}  # dollars a weighted token, by agent and model

    def learn(self, record: Record) -> None:
        if record["type"] != "cost-state" or record.get("hasUnknownModelCost"):
            return
        for name, use in record["modelUsage"].items():
            counts = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
            if weight := _weight(*(use[count] for count in counts)):
                model = name.partition("[")[0]
                self._rates[f"claude-{record['sessionId']}", model] = self._rates["", model] = use["costUSD"] / weight

    def cost(self, agent: str, call: Record) -> float | None:
        """A session that was killed recorded nothing, and takes the rate of another."""
        model, cached, cache_write = str(call.get("model")), call["cached_tokens"], call["cache_write_tokens"]
        rate = self._rates.get((agent, model), self._rates.get(("", model)))
        weight = _weight(call["input_tokens"] - cached - cache_write, call["output_tokens"], cached, cache_write)
        return None if rate is None else rate * weight


def _weight(fresh: int, written: int, cached: int, cache_write: int) -> float:
    """The usual proportions of Anthropic's prices."""
    return fresh + 5 * written + 0.1 * cached + 1.25 * cache_write


def _blocks(message: Record) -> list[Record]:
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
