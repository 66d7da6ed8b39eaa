"""A process's model calls, from request to api_call, whichever connection carries them.

Each call ends exactly once. One whose reply could not be read stays open instead of failing, because the client has
probably read it, and will show it in its next request. One that runs in the background stays open until the client
has fetched its result.
"""

import itertools
from collections.abc import Callable

from analyzer.fingerprints.text import digest_without_numbers
from collector.protocols.exchange import BYTES_LOST, REPLY_NOT_SEEN
from collector.protocols.messages import HttpRequest, ReplyEnd
from collector.providers.conversations.history import MessageHistory
from collector.providers.conversations.index import CallRecord
from collector.providers.conversations.tracker import ConversationTracker, Placed
from collector.providers.dialects.prompt import ChatTurn, Prompt
from collector.providers.observations import Answered, Asked, Missed, Observation, Waiting
from collector.providers.open_call import OpenCall
from collector.providers.prices import Prices
from collector.providers.requests import ModelRequest, credentials, fingerprint

WAITING_AFTER_MS = 30_000
AWAIT_HISTORY_MS = 300_000
AWAIT_FETCH_MS = 3_600_000
MAX_OPEN = 1024
_UNKNOWN_FORMAT = "the reply is in no known format"


class CallTracker:
    def __init__(self, prices: Prices, name: str, is_server: Callable[[], bool]) -> None:
        self._prices = prices
        self._conversations = ConversationTracker(name, is_server)
        self._numbers = itertools.count(1)
        self._open: dict[CallRecord, OpenCall] = {}  # oldest first
        self._reads_replies = False  # a reply has been read
        self._misses_replies = False  # the client has had a reply of which nothing was seen

    def begin(self, request: HttpRequest, asked: ModelRequest, now_ms: int) -> tuple[OpenCall, list[Observation]]:
        prompt, history = asked.prompt, MessageHistory(asked.prompt)
        placed, seen = (
            (self._conversations.place_prewarm(), []) if prompt.prewarm else self._place(history, asked, now_ms)
        )
        conversation = placed.record.conversation
        fields = {"prewarm": True} if prompt.prewarm else conversation.prefix.update(prompt)
        estimate = conversation.estimator.estimate(
            request.body, prompt, placed.context_tokens, now_ms, has_changed="prompt_changed" in fields
        )
        call = OpenCall(
            number=next(self._numbers),
            record=placed.record,
            delta=placed.delta,
            dialect=asked.dialect,
            provider=asked.provider,
            model=prompt.model,
            host=request.host,
            path=request.path,
            websocket=request.method == "WS",
            started=request.started,
            estimate=estimate,
            instructions=None if conversation.tools else history.instructions,
            background=asked.background,
            tier=asked.tier,
            fields=fields,
        )
        if conversation.is_side_call:
            call.fields["side_call"] = True
        if prompt.is_scheduled and placed.delta.prompt and not placed.delta.results:
            call.fields["machine_prompt"] = True
        is_first = conversation.calls == 1 + len(placed.recovered)
        if is_first and len(prompt.tools) <= 1 and history.system:
            call.fields["instructions"] = digest_without_numbers(history.system)
        self._open[placed.record] = call
        newest = fingerprint(history.input(history.length))
        sent = Asked(call.number, conversation.id, request.host, newest, credentials(request.headers), request.body)
        sent.session, sent.prompt, sent.model = conversation.session, placed.delta.prompt, prompt.model
        if is_first:
            sent.input_cost = call.input_cost(self._prices, now_ms, may_be_cached=history.length > 0)
        if prompt.prewarm and (call.websocket or asked.dialect.PROVIDER == "ollama"):
            call.withheld = sent  # it may only open a session, or load a model
        else:
            seen.append(sent)
        for delta, said in placed.recovered:
            seen.append(Answered(call.number, {**call.outline(delta, said), "recovered": True}))
        if len(self._open) > MAX_OPEN:
            seen += self.end(next(iter(self._open.values())), "too many calls were open at once", now_ms)
        return call, seen

    def _place(self, history: MessageHistory, asked: ModelRequest, now_ms: int) -> tuple[Placed, list[Observation]]:
        """Finds the request's conversation, and ends the calls that the request shows to be over."""
        seen = self._settle_previous(asked.prompt, now_ms)
        match = self._conversations.match(history, asked.session)
        if match and match.record in self._open:
            seen.append(self._end_from_history(self._open[match.record], history.reply(match.index), now_ms))
        placed = self._conversations.place(history, asked.session, match)
        for earlier in [call for call in self._open.values() if call.unread]:
            # All of a server's replies may be in an unknown format, and a budget cannot wait for them.
            if earlier.unread == _UNKNOWN_FORMAT or earlier.record.conversation is placed.record.conversation:
                seen += self.end(earlier, None, now_ms)
        return placed, seen

    def in_background(self, response_id: str) -> OpenCall | None:
        return next((it for it in self._open.values() if it.reply.id == response_id and it.runs_in_background), None)

    def builds_on_known_reply(self, prompt: Prompt) -> bool:
        return self._conversations.by_response(prompt.previous_response) is not None

    def is_open(self, call: OpenCall) -> bool:
        return call.record in self._open

    def is_replying(self, number: int) -> bool:
        calls = (call for call in self._open.values() if call.number == number and call.ended is None)
        return any(call.status is not None or call.parts for call in calls)

    def reply_ended(self, call: OpenCall, end: ReplyEnd, now_ms: int) -> list[Observation]:
        cut_short, call.is_whole = end.error, end.error is None
        if "prewarm" in call.fields:
            return self.end(call, cut_short, now_ms)
        if call.runs_in_background:
            call.ended = now_ms
            return []
        if call.in_unknown_format:
            call.unread, call.ended, call.record.failed = _UNKNOWN_FORMAT, now_ms, True
            return [Missed(f"the replies from {call.host + call.path or 'its model'} are in no known format", True)]
        # Where replies can be read, one that never came is a client's timeout.
        unseen = cut_short == REPLY_NOT_SEEN and (self._misses_replies or not self._reads_replies)
        if cut_short and (unseen or end.is_unread or cut_short == BYTES_LOST) and call.error(cut_short) == cut_short:
            call.unread, call.ended = cut_short, now_ms
            call.record.failed = self.is_open(call)
            return []
        return self.end(call, cut_short, now_ms)

    def end(self, call: OpenCall, cut_short: str | None, now_ms: int) -> list[Observation]:
        if not self.is_open(call):
            return []
        answered = self._finalize(call, cut_short, now_ms)
        if call.withheld:
            return [call.withheld, answered] if call.reply.usage.input else []
        return [answered]

    def tick(self, now_ms: int) -> list[Observation]:
        seen: list[Observation] = []
        for call in list(self._open.values()):
            if call.ended is not None:
                patience = WAITING_AFTER_MS if call.unread == _UNKNOWN_FORMAT else AWAIT_HISTORY_MS
                if now_ms - call.ended >= (AWAIT_FETCH_MS if call.runs_in_background else patience):
                    seen += self.end(call, None, now_ms)
            elif not call.withheld and call.is_due_for_announcing(now_ms - WAITING_AFTER_MS):
                call.announced = now_ms, call.reply.size
                if self._reads_replies or not self._misses_replies:
                    seen.append(Waiting(call.number, call.api_start()))
        return seen

    def finish(self, now_ms: int) -> list[Observation]:
        return [seen for call in list(self._open.values()) for seen in self.end(call, "the process ended", now_ms)]

    def _settle_previous(self, prompt: Prompt, now_ms: int) -> list[Observation]:
        """End the call that a request names by its reply's id. If no reply had that id, it was one that was unread."""
        if not prompt.previous_response or self.builds_on_known_reply(prompt):
            return []
        named = [each for each in self._open.values() if each.reply.id == prompt.previous_response]
        unread = [each for each in self._open.values() if each.unread and not each.reply.id]
        if not named and not unread:
            return []
        call = (named or unread)[-1]
        call.reply.id = prompt.previous_response
        return self.end(call, None, now_ms)

    def _end_from_history(self, call: OpenCall, reply: ChatTurn, now_ms: int) -> Answered:
        """The client has a reply that has not ended here: it left early, or the reply could not be read."""
        if call.reply.stop_reason:
            return self._finalize(call, None, now_ms)
        self._misses_replies |= call.status is None and not call.parts
        call.reply.take(reply)
        answered = self._finalize(call, None, now_ms)
        answered.data["recovered"] = True
        return answered

    def _finalize(self, call: OpenCall, cut_short: str | None, now_ms: int) -> Answered:
        record, error = call.record, call.error(call.unread or cut_short)
        del self._open[record]
        self._reads_replies |= call.status is not None or call.understood
        said = call.reply.turn()
        if "prewarm" not in call.fields:
            said = self._conversations.answer(record, said, None if error else call.instructions, call.reply.id)
        data = call.api_call(said, error, self._prices, now_ms if call.ended is None else call.ended)
        record.conversation.estimator.learn(call.estimate, call.reply.usage)
        record.failed = error is not None or "unread" in data
        record.tokens = data["input_tokens"] + data["output_tokens"]
        return Answered(call.number, data)
