"""One model call in flight: its reply is gathered part by part, then written up as an api_call."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from analyzer.cache_misses import FEWEST_MISSED
from analyzer.usage import PriceRatios
from collector.protocols.messages import ReplyHead, ReplyPart
from collector.providers.conversations.delta import Delta
from collector.providers.conversations.index import CallRecord
from collector.providers.dialects import DIALECTS, Dialect, bedrock
from collector.providers.dialects.prompt import ChatTurn, ToolOutput
from collector.providers.dialects.reply import ModelReply
from collector.providers.estimates import TOKENS_PER_PICTURE, Estimate
from collector.providers.observations import Asked
from collector.providers.prices import Prices, Usage
from collector.providers.rate_limits import quota_in_headers, retry_after_ms, retry_delay_ms
from collector.providers.values import CHARS_PER_TOKEN, Json, count, label, obj, objects

_OPENING_BYTES = 500
_KEEP_ALIVES = ("ping", "keepalive")
_STREAMED_BYTES_PER_TOKEN = 40  # most of a stream is framing


@dataclass(slots=True, eq=False)
class OpenCall:
    number: int
    record: CallRecord
    delta: Delta
    dialect: Dialect
    provider: str
    model: str
    host: str
    path: str
    started: int
    estimate: Estimate
    instructions: str | None
    websocket: bool
    background: bool
    tier: dict[str, str]  # as asked for
    fields: dict[str, Any]  # of the api_call, as they become known
    withheld: Asked | None = None  # of a prewarm that is reported only if it proves to be billed
    status: int | None = None
    reply: ModelReply = field(default_factory=ModelReply)
    understood: bool = False  # a dialect could read some of the reply
    parts: int = 0
    reply_bytes: int = 0
    unread: str | None = None  # why the reply could not be read here, though the client may have it
    ended: int | None = None  # when its stream ended, if the call stays open: it is unread, or in the background
    announced: tuple[int, int] | None = None  # when it was last reported as unanswered, and the reply's size then
    is_whole: bool = False  # nothing cut the reply short
    opening: str = ""  # the reply's first text, which is all that is kept of a proxy's error page
    seller: str = ""  # whom Hugging Face's router passed the call to

    @property
    def in_unknown_format(self) -> bool:
        """Whether no dialect could read the reply. One that recognised a key but found nothing has not read it."""
        was_read = self.understood and not (self.is_whole and self.reply.is_blank)
        return bool(self.opening) and not (was_read or self.reply.error or self._refused())

    @property
    def runs_in_background(self) -> bool:
        """Whether the reply can still be fetched after its stream has ended."""
        reply = self.reply
        return (reply.queued or self.background) and bool(reply.id) and not (reply.stop_reason or reply.error)

    def read_head(self, head: ReplyHead, now_ms: int) -> None:
        self.status = head.status if head.status >= 200 else None
        self.seller = label(head.headers.get("x-inference-provider"))
        bedrock.read_headers(self.reply, head.headers)
        self._read_limits(head.headers, now_ms)

    def read_part(self, part: ReplyPart, parsed: Any, now_ms: int) -> None:
        self.parts += 1
        self.reply_bytes += len(part.data)
        if part.data[:16].strip() == b"[DONE]":
            self.reply.done = self.understood and not self.reply.is_blank
            return
        # Gemini streams one JSON array unless it is asked for events.
        for document in objects(parsed):
            self._read_document(part.name, bedrock.unwrap(document), now_ms)
        if not (self.opening or obj(parsed).get("type") in _KEEP_ALIVES):
            self.opening = " ".join(part.data[:_OPENING_BYTES].decode(errors="replace").split())

    def _read_document(self, name: str, document: Json, now_ms: int) -> None:
        if self.dialect.read_reply(self.reply, name, document) or self._change_dialect(name, document):
            self.understood = True
            self.reply.read_billing(document)
        if _is_error(document.get("error")) or "error" in (name, document.get("type")) or self._refused():
            self.reply.fail(document.get("error") or document.get("detail") or document)
            self.status = self.status or count(document.get("status") or document.get("status_code"))
            # On a WebSocket an error brings its headers along.
            self._read_limits({key.lower(): value for key, value in obj(document.get("headers")).items()}, now_ms)
            if (delay := retry_delay_ms(document.get("error"))) is not None:
                self.fields.setdefault("retry_after_ms", delay)

    def _read_limits(self, headers: Mapping[str, Any], now_ms: int) -> None:
        if quota := quota_in_headers(headers):
            self.fields["quota"] = quota
        if (self._refused() or self.reply.error) and (delay := retry_after_ms(headers, now_ms)) is not None:
            self.fields["retry_after_ms"] = delay

    def _change_dialect(self, name: str, document: Json) -> bool:
        for dialect in DIALECTS:
            if dialect.read_reply(self.reply, name, document):
                self.dialect = dialect
                return True
        return False

    def _refused(self) -> bool:
        return self.status is not None and self.status >= 300

    def error(self, cut_short: str | None) -> str | None:
        """`cut_short` says why the reply stopped early, if it did. That is no error once the model has finished."""
        if self.reply.error:
            return self.reply.error
        if self._refused():
            return self.opening or f"HTTP {self.status}"
        if self.reply.done or self.reply.stop_reason or self.in_unknown_format or self.runs_in_background:
            return None
        if not cut_short and (self.websocket or self.parts > 1):
            return "the stream ended before the reply did"
        return cut_short or (None if self.understood else "the reply is empty")

    def is_due_for_announcing(self, before: int) -> bool:
        """A slow call is announced once, and again while its reply grows: that is a sign of life."""
        since, size = self.announced or (self.started, -1)
        return since <= before and self.reply.size > size

    def api_start(self) -> dict[str, Any]:
        start = {"type": "api_start", "host": self.host, "path": self.path, "conversation": self.record.conversation.id}
        return start | {"streaming": True} if self.reply.size else start

    def api_call(self, said: ChatTurn, error: str | None, prices: Prices, now_ms: int) -> dict[str, Any]:
        reply = self.reply
        usage, estimated = self._usage()
        is_unread = (self.unread or self.runs_in_background) and not (reply.done or reply.stop_reason)
        return {
            **self.outline(self.delta, said),
            "text": "\n".join(filter(None, [said.text, *reply.placeholders()])),
            "model": reply.model or self.model,
            "status": self.status or (200 if self.websocket and self.understood else None),
            "error": error,
            "duration_ms": max(now_ms - self.started, 0),
            "response_id": reply.id,
            **usage.fields(),
            "estimated": estimated,
            **(self._cost(usage, prices, now_ms) if usage.input or usage.output else {"cost_usd": 0.0}),
            "stop_reason": reply.stop_reason,
            **({"unread": True} if is_unread else {}),
            **self.fields,
        }

    def input_cost(self, prices: Prices, now_ms: int, *, may_be_cached: bool) -> tuple[float, int]:
        """A model without a known price counts nothing yet: its reply may state the cost, or that it runs locally."""
        tokens = self.estimate.input
        cost = self._cost(Usage(tokens, 0, cached=tokens * may_be_cached), prices, now_ms)
        return 0.0 if "price_estimated" in cost else cost["cost_usd"] or 0.0, tokens

    def _provider(self) -> str:
        provider = self.provider or ("ollama" if self.reply.local else self.dialect.PROVIDER)
        return "ollama-cloud" if provider == "ollama" and self.model.endswith(("-cloud", ":cloud")) else provider

    def _cost(self, usage: Usage, prices: Prices, now_ms: int) -> dict[str, Any]:
        reply, provider, path = self.reply, self._provider(), self.path[:256]
        names = [self.model, reply.model] if provider == "bedrock" else [reply.model, self.model]
        if provider == "huggingface" and path.startswith("/v1/"):  # the router chooses, unless told: MODEL:SELLER
            model, _, seller = self.model.partition(":")
            names, path = [*names, model], f"/{self.seller or seller}"
        # Codex's server answers "default" in fast mode too. Elsewhere that means that the tier was not granted.
        tier = reply.tier | self.tier if "/codex/" in path else self.tier | reply.tier
        url = f"https://{self.host.removesuffix(':443')}{path}"
        call: dict[str, Any] = {"provider": provider, "url": url, "now_ms": now_ms, "tier": tier}
        fields = prices.cost_fields(usage, names, **call)
        if (usage.input or 0) >= FEWEST_MISSED:
            cached = prices.ratios(names, **call).cached
            if cached != PriceRatios().cached:
                fields["cached_price"] = cached
        return fields

    def outline(self, delta: Delta, said: ChatTurn) -> dict[str, Any]:
        """The fields that a recovered turn has too."""
        conversation = self.record.conversation
        return {
            "type": "api_call",
            "provider": self._provider(),
            "model": self.model,
            "host": self.host,
            "path": self.path,
            "conversation": conversation.id,
            **({"parent_conversation": conversation.parent} if conversation.parent else {}),
            "prompt": delta.prompt,
            "tool_results": [_result(result) for result in delta.results],
            "text": said.text,
            "tool_calls": [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in said.calls],
        }

    def _usage(self) -> tuple[Usage, bool]:
        usage = self.reply.usage
        if (self.reply.error or self._refused()) and not self.reply.size and not usage.output:
            return Usage(0, 0), False  # nothing was generated, so nothing is billed
        given, made = usage.input or self.estimate.input, usage.output
        cached = usage.cached if usage.input or usage.cached or usage.cache_write else self.estimate.cached
        if made is None and self.in_unknown_format:
            made = self.reply_bytes // (CHARS_PER_TOKEN if self.parts == 1 else _STREAMED_BYTES_PER_TOKEN)
        elif made is None:
            made = -(-self.reply.size // CHARS_PER_TOKEN) + TOKENS_PER_PICTURE * len(self.reply.pictures)
        given = max(given, usage.cached + usage.cache_write)
        return replace(usage, input=given, cached=cached, output=made), not usage.input or usage.output is None


def _is_error(field: Any) -> bool:
    """Whether a reply's `error` field holds one. Some servers always fill it, with code 0 or 200 for success."""
    return bool(field) and obj(field).get("code") not in (0, "0", 200, "200")


def _result(result: ToolOutput) -> dict[str, Any]:
    flag = {} if result.is_error is None else {"is_error": result.is_error}
    return {"id": result.id, "content": result.content, **flag}
