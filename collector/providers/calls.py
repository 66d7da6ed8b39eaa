"""A process's model calls, from request to api_call, whichever connection carries them.

Each call ends exactly once. One whose reply could not be read is set aside instead of failed, because the client has
probably read it, and will show it in its next request.
"""

import itertools

from collector.protocols.exchange import BYTES_LOST, REPLY_NOT_SEEN
from collector.protocols.messages import ReplyEnd, Request
from collector.providers.conversations import Conversations
from collector.providers.dialect import Prompt, Turn
from collector.providers.exchange import Exchange
from collector.providers.history import History
from collector.providers.observations import Answered, Asked, Observation, Waiting
from collector.providers.points import Point
from collector.providers.prices import Prices
from collector.providers.requests import ModelRequest, credentials, estimate_tokens, fingerprint

WAITING_AFTER_MS = 30_000
SET_ASIDE_MS = 300_000
MAX_OPEN = 1024


class Calls:
    def __init__(self, prices: Prices, name: str) -> None:
        self._prices = prices
        self._conversations = Conversations(name)
        self._numbers = itertools.count(1)
        self._open: dict[Point, Exchange] = {}  # oldest first
        self._hears = False  # a reply has been read
        self._deaf = False  # the client has had a reply of which nothing was seen

    def begin(self, request: Request, asked: ModelRequest, now_ms: int) -> tuple[Exchange, list[Observation]]:
        history = History(asked.prompt)
        seen = self._settle_previous(asked.prompt, now_ms)
        match = self._conversations.match(history, asked.session)
        if match and match.point in self._open:
            seen.append(self._overtake(self._open[match.point], history.reply(match.index), now_ms))
        placed = self._conversations.place(history, asked.session, match)
        conversation = placed.point.conversation
        for earlier in [each for point, each in self._open.items() if point.conversation is conversation]:
            if earlier.unread:
                seen += self.end(earlier, None, now_ms)

        exchange = Exchange(
            number=next(self._numbers),
            point=placed.point,
            news=placed.news,
            dialect=asked.dialect,
            provider=asked.provider,
            model=asked.prompt.model,
            host=request.host,
            path=request.path,
            websocket=request.method == "WS",
            started=request.started,
            input_estimate=estimate_tokens(request.body) + placed.context_tokens,
            instructions=None if conversation.tools else history.instructions,
        )
        self._open[placed.point] = exchange
        newest = fingerprint(history.input(history.length))
        seen.append(Asked(exchange.number, conversation.id, request.host, newest, credentials(request.headers)))
        for news, said in placed.recovered:
            seen.append(Answered(exchange.number, {**exchange.outline(news, said), "recovered": True}))
        if len(self._open) > MAX_OPEN:
            seen += self.end(next(iter(self._open.values())), "too many calls were open at once", now_ms)
        return exchange, seen

    def builds_on_known_reply(self, prompt: Prompt) -> bool:
        return self._conversations.by_response(prompt.previous_response) is not None

    def is_open(self, exchange: Exchange) -> bool:
        return exchange.point in self._open

    def reply_ended(self, exchange: Exchange, end: ReplyEnd, now_ms: int) -> list[Observation]:
        cut_short = end.error
        # Where replies can be read, one that never came is a client's timeout.
        unseen = cut_short == REPLY_NOT_SEEN and (self._deaf or not self._hears)
        if (
            cut_short
            and (unseen or end.is_unread or cut_short == BYTES_LOST)
            and exchange.error(cut_short) == cut_short
        ):
            exchange.unread, exchange.ended = cut_short, now_ms
            exchange.point.failed = self.is_open(exchange)
            return []
        return self.end(exchange, cut_short, now_ms)

    def end(self, exchange: Exchange, cut_short: str | None, now_ms: int) -> list[Observation]:
        return [self._write_up(exchange, cut_short, now_ms)] if self.is_open(exchange) else []

    def tick(self, now_ms: int) -> list[Observation]:
        seen: list[Observation] = []
        for exchange in list(self._open.values()):
            if exchange.ended is not None:
                if now_ms - exchange.ended >= SET_ASIDE_MS:
                    seen += self.end(exchange, None, now_ms)
            elif not exchange.announced and now_ms - exchange.started >= WAITING_AFTER_MS:
                exchange.announced = True
                if self._hears or not self._deaf:
                    seen.append(Waiting(exchange.number, exchange.api_start()))
        return seen

    def finish(self, now_ms: int) -> list[Observation]:
        return [self._write_up(exchange, "the process ended", now_ms) for exchange in list(self._open.values())]

    def _settle_previous(self, prompt: Prompt, now_ms: int) -> list[Observation]:
        """End the call that a request names by its reply's id. If no reply had that id, it was one that was unread."""
        if not prompt.previous_response or self.builds_on_known_reply(prompt):
            return []
        named = [each for each in self._open.values() if each.reply.id == prompt.previous_response]
        unread = [each for each in self._open.values() if each.unread and not each.reply.id]
        if not named and not unread:
            return []
        exchange = (named or unread)[-1]
        exchange.reply.id = prompt.previous_response
        return self.end(exchange, None, now_ms)

    def _overtake(self, exchange: Exchange, reply: Turn, now_ms: int) -> Answered:
        """The client has a reply that has not ended here: it left early, or the reply could not be read."""
        if exchange.reply.stop_reason:
            return self._write_up(exchange, None, now_ms)
        self._deaf |= exchange.status is None and not exchange.parts
        exchange.reply.take(reply)
        answered = self._write_up(exchange, None, now_ms)
        answered.data["recovered"] = True
        return answered

    def _write_up(self, exchange: Exchange, cut_short: str | None, now_ms: int) -> Answered:
        point, error = exchange.point, exchange.error(exchange.unread or cut_short)
        del self._open[point]
        self._hears |= exchange.status is not None or exchange.understood
        point.failed = error is not None
        instructions = None if error else exchange.instructions
        said = self._conversations.answer(point, exchange.reply.turn(), instructions, exchange.reply.id)
        data = exchange.api_call(said, error, self._prices, now_ms if exchange.ended is None else exchange.ended)
        point.tokens = data["input_tokens"] + data["output_tokens"]
        return Answered(exchange.number, data)
