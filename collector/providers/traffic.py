"""One process's connections in, observations out.

Each model request opens an Exchange, and each Exchange ends exactly once: at the reply's last event, when its stream or
connection closes, when a later request shows that the client has the reply, or when the process ends.
"""

import itertools
from dataclasses import dataclass, field

from collector.protocols.connection import Connection
from collector.protocols.messages import Message, ReplyEnd, ReplyHead, ReplyPart, Request, Unreadable
from collector.providers.conversations import Conversations
from collector.providers.endpoints import is_model_host, is_model_path, is_side_path
from collector.providers.exchange import Exchange
from collector.providers.history import History
from collector.providers.observations import Answered, Asked, Missed, Observation, Unrelated, Waiting
from collector.providers.points import Match
from collector.providers.prices import Prices
from collector.providers.requests import (
    ModelRequest,
    credentials,
    estimate_tokens,
    fingerprint,
    looks_like_model_call,
    read_request,
)
from collector.providers.values import Json, obj, parse, string

WAITING_AFTER_MS = 30_000
_MAX_CONNECTIONS = 4096
_MAX_OPEN_CALLS = 4096
# A connection that could carry a model call at any moment is given up only after this many other requests.
_PATIENCE = 32
_PREWARM_ENDS = ("response.completed", "response.failed", "response.incomplete", "error")


@dataclass(slots=True, eq=False)
class _Link:
    id: int
    connection: Connection = field(default_factory=Connection)
    # By stream. A WebSocket answers its requests in order.
    open: dict[int, list[Exchange]] = field(default_factory=dict)
    carries_models: bool = False
    other_requests: int = 0
    given_up: bool = False
    prewarms: int = 0  # still unanswered
    prewarmed: list[Json] = field(default_factory=list)  # input that the next request builds on without sending it


class Traffic:
    def __init__(self, prices: Prices, name: str) -> None:
        self._prices = prices
        self._conversations = Conversations(name)
        self._numbers = itertools.count(1)
        self._links: dict[int, _Link] = {}  # least recently used first
        self._open: dict[Exchange, tuple[_Link, int]] = {}  # oldest first

    def sent(self, connection: int, data: bytes, now_ms: int) -> list[Observation]:
        link = self._link(connection)
        if link.given_up and not link.connection.multiplexed and data.startswith(b"POST "):
            link.connection, link.given_up = Connection(), False  # what came between may not have been copied
        return self._read(link, link.connection.sent(data, now_ms), now_ms)

    def received(self, connection: int, data: bytes, now_ms: int) -> list[Observation]:
        link = self._link(connection)
        return self._read(link, link.connection.received(data, now_ms), now_ms)

    def lost(self, connection: int, sent: bool, size: int, now_ms: int) -> list[Observation]:
        link = self._link(connection)
        return self._read(link, link.connection.lost(sent, size, now_ms), now_ms)

    def closed(self, connection: int, now_ms: int) -> list[Observation]:
        link = self._links.pop(connection, None)
        if link is None:
            return []
        seen = self._read(link, link.connection.closed(now_ms), now_ms)
        for stream in list(link.open):
            seen += self._end_stream(link, ReplyEnd(stream, "the connection closed before the reply ended"), now_ms)
        return seen

    def tick(self, now_ms: int) -> list[Observation]:
        seen: list[Observation] = []
        for exchange in self._open:
            if not exchange.announced and now_ms - exchange.started >= WAITING_AFTER_MS:
                exchange.announced = True
                conversation = exchange.placed.point.conversation.id
                data = {"type": "api_start", "host": exchange.host, "path": exchange.path, "conversation": conversation}
                seen.append(Waiting(exchange.number, data))
        return seen

    def finish(self, now_ms: int) -> list[Observation]:
        """The process has ended."""
        return [seen for connection in list(self._links) for seen in self.closed(connection, now_ms)]

    def _link(self, connection: int) -> _Link:
        link = self._links.pop(connection) if connection in self._links else _Link(connection)
        self._links[connection] = link
        return link

    def _read(self, link: _Link, messages: list[Message], now_ms: int) -> list[Observation]:
        seen: list[Observation] = []
        for message in messages:
            match message:
                case Request():
                    seen += self._request(link, message, now_ms)
                case ReplyHead() if message.stream in link.open:
                    link.open[message.stream][0].read_head(message)
                case ReplyPart():
                    seen += self._part(link, message, now_ms)
                case ReplyEnd():
                    seen += self._end_stream(link, message, now_ms)
                case Unreadable() if link.carries_models or not link.other_requests:
                    seen.append(Missed(message.reason, message.lasting))
        if len(self._links) > _MAX_CONNECTIONS:
            idle = (connection for connection, other in self._links.items() if not other.open and other is not link)
            seen += self.closed(next(idle, next(iter(self._links))), now_ms)
        return seen

    def _request(self, link: _Link, request: Request, now_ms: int) -> list[Observation]:
        asked = read_request(request)
        if asked is None:
            return self._other_request(link, request)
        link.carries_models = True
        prompt = asked.prompt
        if prompt.prewarm:
            if request.method == "WS":
                link.prewarms += 1
                link.prewarmed = [] if prompt.partial else prompt.messages
            return []
        if link.prewarmed and prompt.partial:
            prompt.messages, prompt.partial = link.prewarmed + prompt.messages, False
        link.prewarmed = []
        return self._model_request(link, request, asked, now_ms)

    def _other_request(self, link: _Link, request: Request) -> list[Observation]:
        if looks_like_model_call(request):
            link.carries_models = True
            return [Missed(f"a request to {request.host or 'a model'}{request.path} is in no known format", False)]
        link.other_requests += 1
        shared = (
            link.connection.multiplexed
            or request.method == "CONNECT"
            or "upgrade" in request.headers
            or is_model_host(request.host)
            or is_model_path(request.path)
            or is_side_path(request.path)
        )
        if link.carries_models or link.given_up or (shared and link.other_requests < _PATIENCE):
            return []
        link.given_up = True
        return [Unrelated(link.id)]

    def _model_request(self, link: _Link, request: Request, asked: ModelRequest, now_ms: int) -> list[Observation]:
        history = History(asked.prompt)
        match = self._conversations.match(history, asked.session)
        seen = self._overtake(match, history, now_ms) if match and match.point.pending else []
        placed = self._conversations.place(history, asked.session, match)
        exchange = Exchange(
            next(self._numbers),
            placed,
            asked.dialect,
            asked.provider,
            asked.prompt.model,
            request.host,
            request.path,
            request.started,
            estimate_tokens(request.body),
            history.instructions,
            websocket=request.method == "WS",
        )
        link.open.setdefault(request.stream, []).append(exchange)
        self._open[exchange] = link, request.stream
        newest = fingerprint(history.input(history.length))
        seen.append(
            Asked(exchange.number, placed.point.conversation.id, request.host, newest, credentials(request.headers))
        )
        for news, said in placed.recovered:
            seen.append(Answered(exchange.number, {**exchange.outline(news, said), "recovered": True}))
        placed.recovered = []
        if len(self._open) > _MAX_OPEN_CALLS:
            seen.append(self._end(next(iter(self._open)), "too many calls were open at once", now_ms))
        return seen

    def _overtake(self, match: Match, history: History, now_ms: int) -> list[Observation]:
        """The client has a reply that has not ended here: it left early, or only its requests can be read."""
        exchange = next(exchange for exchange in self._open if exchange.placed.point is match.point)
        if exchange.reply.stop_reason:
            return [self._end(exchange, None, now_ms)]
        exchange.reply.take(history.reply(match.index))
        answered = self._end(exchange, None, now_ms)
        answered.data["recovered"] = True
        return [answered]

    def _part(self, link: _Link, part: ReplyPart, now_ms: int) -> list[Observation]:
        if link.prewarms:
            link.prewarms -= string(obj(parse(part.data)).get("type")) in _PREWARM_ENDS
            return []
        if part.stream not in link.open:
            return []
        exchange = link.open[part.stream][0]
        exchange.read_part(part)
        return [self._end(exchange, None, now_ms)] if exchange.reply.done else []

    def _end_stream(self, link: _Link, end: ReplyEnd, now_ms: int) -> list[Observation]:
        return [self._end(exchange, end.error, now_ms) for exchange in list(link.open.get(end.stream, []))]

    def _end(self, exchange: Exchange, cut_short: str | None, now_ms: int) -> Answered:
        link, stream = self._open.pop(exchange)
        link.open[stream].remove(exchange)
        if not link.open[stream]:
            del link.open[stream]
        point, error = exchange.placed.point, exchange.error(cut_short)
        point.failed = error is not None
        said = self._conversations.answer(
            point, exchange.reply.turn(), None if error else exchange.instructions, exchange.reply.id
        )
        data = exchange.api_call(said, error, self._prices, now_ms)
        point.tokens = data["input_tokens"] + data["output_tokens"]
        return Answered(exchange.number, data)
