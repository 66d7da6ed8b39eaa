"""Claude Code: `~/.claude/projects/*/SESSION.jsonl`, and `SESSION/subagents/*.jsonl` beside it.

A reply takes one record for each content block, and each of them repeats the reply's usage. A record that was written
while the reply still streamed has no stop reason, and often a placeholder for its output tokens. Some versions copy a
sub-agent's tool calls and results into `progress` records of the session. A file may hold its history twice.
"""

import re

import orjson

from analyzer.events import Event
from analyzer.profiles.claude_code import PROFILE
from analyzer.readers.records import Record, milliseconds, token_count
from analyzer.readers.transcript import CallBuilder, Origin, Reader, RecordedCosts, blocks_of, estimated_tokens, text_of

_BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation")
_REMARKS = [re.compile(pattern) for pattern in PROFILE.remarks]
_HOOK_FEEDBACK = re.compile("|".join(PROFILE.feedback))


class SessionCosts(RecordedCosts):
    """A session's cost is shared out among its calls."""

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


class ClaudeCode(Reader):
    NAME = "Claude Code"
    COSTS = SessionCosts

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self._output: dict[CallBuilder, tuple[int, int]] = {}  # of the open reply: tokens recorded, and characters
        self._helpers: dict[str, CallBuilder] = {}  # those in progress records, by the tool call that started each
        self._read: set[int] = set()

    @staticmethod
    def recognises(record: Record) -> bool:
        kind = record.get("type")
        if kind in ("user", "assistant"):
            return (
                isinstance(record.get("message"), dict) and "timestamp" in record and "parts" not in record["message"]
            )
        return kind in _BOOKKEEPING and any(key in record for key in ("leafUuid", "messageId", "sessionId"))

    def feed(self, record: Record) -> list[Event]:
        kind = record["type"]
        if kind != "progress" and "uuid" in record:
            if (identity := hash((record["uuid"], record.get("timestamp")))) in self._read:
                return []
            self._read.add(identity)
        if kind == "assistant":
            return self._assistant(record)
        if kind == "user":
            return self._user(record)
        if kind == "progress" and record["data"].get("type") == "agent_progress":
            return self._progress(record)
        if kind == "attachment" and record["attachment"].get("type") == "queued_command":
            self._conversation(record).said(record["attachment"].get("prompt"))
        elif kind == "system" and record.get("subtype") == "api_error":
            error, timestamp = record.get("error") or {}, milliseconds(record["timestamp"])
            text = text_of(error.get("message") or error.get("error") or error.get("cause") or "API error")
            return self._conversation(record).failed(timestamp, error.get("status"), text, record.get("retryInMs"))
        return []

    def _conversation(self, record: Record) -> CallBuilder:
        session = str(record.get("sessionId") or self.origin.name)
        helper = str(record.get("agentId") or "sidechain") if record.get("isSidechain") else ""
        conversation = self.conversation("claude", session, helper, helper and session)
        conversation.works_in(record.get("cwd"))
        return conversation

    def _progress(self, record: Record) -> list[Event]:
        task, message = record.get("parentToolUseID"), record["data"]["message"]
        helper = record["data"].get("agentId") or task
        if f"agent-{helper}" in self.origin.others:  # its own file holds more
            return []
        inner = record | message | {"isSidechain": True, "agentId": helper}
        self._helpers[str(task)] = self._conversation(inner)
        return self.feed(inner) if message["type"] in ("user", "assistant") else []

    def _user(self, record: Record) -> list[Event]:
        conversation, ended = self._conversation(record), []
        by_machine = bool(record.get("isMeta")) or (record.get("origin") or {}).get("kind", "human") != "human"
        for block in blocks_of(record["message"].get("content")):
            if block["type"] == "tool_result":
                text = text_of(block.get("content"))
                conversation.returned(block["tool_use_id"], text, bool(block.get("is_error")))
                conversation.said([found["remark"] for pattern in _REMARKS if (found := pattern.match(text))])
                if helper := self._helpers.pop(block["tool_use_id"], None):
                    ended += helper.finish()
            elif record.get("isCompactSummary"):
                conversation.compacted(block)
            elif block["type"] in ("text", "image"):
                conversation.said(block, by_machine=by_machine or bool(_HOOK_FEEDBACK.match(block.get("text", ""))))
        return ended

    def _assistant(self, record: Record) -> list[Event]:
        conversation, message = self._conversation(record), record["message"]
        timestamp, blocks = milliseconds(record["timestamp"]), blocks_of(message.get("content"))
        if record.get("isApiErrorMessage"):
            return conversation.failed(timestamp, record.get("apiErrorStatus"), text_of(blocks))
        if message.get("model") == "<synthetic>":
            return []
        response_id = message.get("id") or record.get("requestId") or ""
        recorded, characters = self._output.get(conversation, (0, 0)) if conversation.is_open(response_id) else (0, 0)
        ended, call = conversation.reply(timestamp, response_id), conversation.call
        call |= {"provider": "anthropic", "model": message.get("model")}
        call["stop_reason"] = message.get("stop_reason") or call.get("stop_reason")
        for block in blocks:
            characters += len(block.get("text") or block.get("thinking") or "")
            if block["type"] == "text":
                conversation.wrote(text_of(block))
            elif block["type"] == "tool_use":
                conversation.called(block["id"], block["name"], block.get("input"))
                characters += len(orjson.dumps(block.get("input")))
        if usage := message.get("usage"):
            recorded = max(recorded, token_count(usage.get("output_tokens")))
            # No true count was found below two thirds of its estimate.
            estimate = estimated_tokens(characters, len(call["tool_calls"]))
            call["estimated"] = not call["stop_reason"] and recorded < estimate / 2
            _usage(conversation, usage, estimate if call["estimated"] else recorded)
        self._output[conversation] = recorded, characters
        conversation.cost(record.get("costUSD"))
        return ended


def _usage(conversation: CallBuilder, usage: Record, written: int) -> None:
    cached, cache_write = (token_count(usage.get(f"cache_{kind}_input_tokens")) for kind in ("read", "creation"))
    conversation.used(
        token_count(usage.get("input_tokens")) + cached + cache_write,
        written,
        cached=cached,
        cache_write=cache_write,
        reasoning=(usage.get("output_tokens_details") or {}).get("thinking_tokens"),
    )
    # Dearer than other cache writes, and the usual kind on a subscription.
    if kept_long := (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens"):
        conversation.call["cache_write_1h_tokens"] = token_count(kept_long)
    if len(usage.get("iterations") or ()) > 1 or any((usage.get("server_tool_use") or {}).values()):
        conversation.call["anthropic_usage"] = usage  # more is billed than its totals say
    tier = ("service_tier", "speed", "inference_geo")
    conversation.call["tier"] = {key: str(usage[key]) for key in tier if usage.get(key)}


def _weight(fresh: int, written: int, cached: int, cache_write: int) -> float:
    """A call's tokens, weighted by the usual proportions of Anthropic's prices."""
    return fresh + 5 * written + 0.1 * cached + 1.25 * cache_write
