"""One connection's messages: pair replies with model requests, and notice when it carries none."""

from collections import deque
from dataclasses import dataclass, field, replace

from collector.protocols.connection import ClientConnection
from collector.protocols.exchange import REPLY_NOT_SEEN
from collector.protocols.limits import MAX_VALUES, has_too_many_values
from collector.protocols.messages import HttpRequest, Message, ReplyEnd, ReplyHead, ReplyPart, Unreadable
from collector.protocols.output import MemoryBudget
from collector.providers.calls import MAX_OPEN, CallTracker
from collector.providers.dialects.images import with_form_as_json
from collector.providers.dialects.prompt import Prompt
from collector.providers.endpoints import fetched_id, is_model_host, is_model_path, is_side_path, is_unread_path
from collector.providers.observations import Missed, Observation, Unrelated
from collector.providers.open_call import OpenCall
from collector.providers.rate_limits import quota_in_event
from collector.providers.requests import (
    ModelRequest,
    is_in_unknown_dialect,
    looks_like_model_call,
    read_request,
    read_steering,
)
from collector.providers.values import Json, dig, label, obj, parse

# A connection that could carry a model call at any moment is given up only after this many other requests.
MAX_OTHER_REQUESTS = 32
_MAX_STEERS = 64


@dataclass(slots=True)
class _Lanes:
    """An HTTP request's stream holds one call. A WebSocket has named lanes, each answered in order."""

    lanes: dict[str, deque[OpenCall]] = field(default_factory=dict)
    heard: bool = False
    fetches: bool = False  # it asks after a call that runs in the background
    quota: dict[str, float] = field(default_factory=dict)  # as last told in an event
    steers: deque[tuple[HttpRequest, ModelRequest]] = field(default_factory=lambda: deque(maxlen=_MAX_STEERS))


class Pairing:
    def __init__(self, number: int, calls: CallTracker, budget: MemoryBudget | None = None) -> None:
        self.connection = ClientConnection(budget)
        self._budget = budget
        self._number = number
        self._calls = calls
        self._streams: dict[int, _Lanes] = {}
        self._carries_models = False
        self._other_requests = 0
        self._given_up = False
        self._prewarmed: Prompt | None = None

    @property
    def busy(self) -> bool:
        return any(stream.lanes for stream in self._streams.values())

    def sent(self, data: bytes, now_ms: int) -> list[Observation]:
        if self._given_up and not self.connection.multiplexed and data.startswith(b"POST "):
            self.connection, self._given_up = ClientConnection(self._budget), False  # what came between was not copied
        return self.read(self.connection.sent(data, now_ms), now_ms)

    def read(self, messages: list[Message], now_ms: int) -> list[Observation]:
        seen: list[Observation] = []
        for message in messages:
            match message:
                case ReplyPart() if message.stream in self._streams:
                    seen += self._part(self._streams[message.stream], message, now_ms)
                case HttpRequest():
                    asked = read_request(request := with_form_as_json(message))
                    seen += self._model_request(request, asked, now_ms) if asked else self._other_request(request)
                case ReplyHead() if message.stream in self._streams:
                    self._head(self._streams[message.stream], message, now_ms)
                case ReplyEnd() if message.stream in self._streams:
                    seen += self._end(self._streams.pop(message.stream), message, now_ms)
                case Unreadable() if self._carries_models or not self._other_requests:
                    missed = Missed(message.reason, message.lasting)
                    seen += [] if missed in seen else [missed]
        return seen

    def _model_request(self, request: HttpRequest, asked: ModelRequest, now_ms: int) -> list[Observation]:
        self._carries_models = True
        prompt = asked.prompt
        stream, seen = self._streams.setdefault(request.stream, _Lanes()), []
        if stream.steers and prompt.previous_response:  # the server puts their input in front
            steered = [
                steer for steer in stream.steers if steer[1].prompt.previous_response == prompt.previous_response
            ]
            prompt.messages = [message for _, steer in steered for message in steer.prompt.messages] + prompt.messages
            for steer in steered:
                stream.steers.remove(steer)
        self._add_prewarmed(prompt)
        if prompt.previous_response and not stream.heard:
            # The client has a reply's id, and we saw no reply.
            seen += self._end(stream, ReplyEnd(request.stream, REPLY_NOT_SEEN), now_ms)
        if prompt.prewarm:
            self._prewarmed = prompt
        call, begun = self._calls.begin(request, asked, now_ms)
        stream.lanes.setdefault(prompt.lane, deque(maxlen=MAX_OPEN)).append(call)
        if len(stream.lanes) > MAX_OPEN:
            del stream.lanes[next(iter(stream.lanes))]
        return seen + begun

    def _add_prewarmed(self, prompt: Prompt) -> None:
        """A request may name a prewarm as its previous response, and leave out the input that was sent with it."""
        earlier, self._prewarmed = self._prewarmed, None
        if earlier and prompt.previous_response and not self._calls.builds_on_known_reply(prompt):
            prompt.messages = (earlier.messages + prompt.messages)[-100_000:]
            prompt.tools = prompt.tools or earlier.tools
            prompt.previous_response, prompt.partial = earlier.previous_response, earlier.partial

    def _other_request(self, request: HttpRequest) -> list[Observation]:
        if (response_id := fetched_id(request.path)) and (call := self._calls.in_background(response_id)):
            self._carries_models = True
            self._streams[request.stream] = _Lanes({"": deque([call])}, fetches=True)
            return []
        if request.stream in self._streams and (steer := read_steering(request)):
            self._streams[request.stream].steers.append((request, steer))
            return []
        if (is_unknown := is_in_unknown_dialect(request)) or looks_like_model_call(request):
            self._carries_models = True
            fault = f"has over {MAX_VALUES:,} values" if has_too_many_values(request.body) else "is in no known format"
            return [Missed(f"a request to {request.host + request.path or 'a model'} {fault}", is_unknown)]
        self._other_requests += 1
        shared = (
            self.connection.multiplexed
            or request.method == "CONNECT"
            or "upgrade" in request.headers
            or is_model_host(request.host)
            or is_model_path(request.path)
            or is_side_path(request.path)
        )
        seen: list[Observation] = []
        if is_unread_path(request.path):
            seen.append(Missed(f"the API at {request.host + request.path} is not read", True))
        if self._carries_models or self._given_up or (shared and self._other_requests < MAX_OTHER_REQUESTS):
            return seen
        self._given_up = True
        return [*seen, Unrelated(self._number)]

    def _head(self, stream: _Lanes, head: ReplyHead, now_ms: int) -> None:
        if stream.fetches and head.status >= 300:
            del self._streams[head.stream]  # the fetch has failed, and not the call
        elif not stream.fetches:
            for call in self._waiting(stream):
                call.read_head(head, now_ms)

    def _part(self, stream: _Lanes, part: ReplyPart, now_ms: int) -> list[Observation]:
        stream.heard = True
        document = None if part.data == b"[DONE]" else parse(part.data)  # a failed parse is slow
        event, seen = obj(document), []
        kind, name = label(event.get("type")), label(event.get("stream_id"))
        if kind == "codex.rate_limits":
            stream.quota = quota_in_event(event)
            return []
        if kind.startswith("response.steer."):
            if kind == "response.steer.failed":
                self._drop_steer(stream, obj(event.get("steer")))
            return []
        if kind == "response.created" and stream.steers and name not in stream.lanes:
            seen = self._begin_steered(stream, name, event, now_ms)
        if name not in stream.lanes:
            name = ""
        if (lane := stream.lanes.get(name)) is None:
            return []
        call = lane[0]
        if stream.quota:
            call.fields["quota"] = stream.quota
        if stream.fetches:
            call.ended = None
        call.read_part(part, document, now_ms)
        if not call.reply.done:
            return seen
        lane.popleft()
        if not lane:
            del stream.lanes[name]
        return seen + self._calls.end(call, None, now_ms)

    def _begin_steered(self, stream: _Lanes, lane: str, created: Json, now_ms: int) -> list[Observation]:
        """The server has started a response of its own accord, on the input that steered the one before."""
        previous = dig(created, "response", "previous_response_id")
        request, asked = next(
            (it for it in stream.steers if it[1].prompt.previous_response == previous), stream.steers[0]
        )
        prompt = replace(asked.prompt, messages=[], lane=lane)
        return self._model_request(replace(request, started=now_ms), replace(asked, prompt=prompt), now_ms)

    def _drop_steer(self, stream: _Lanes, failed: Json) -> None:
        steered = [it for it in stream.steers if it[1].prompt.previous_response == failed.get("previous_response_id")]
        if steered:
            same = (it for it in steered if obj(parse(it[0].body)).get("input") == failed.get("input"))
            stream.steers.remove(next(same, steered[-1]))

    def _end(self, stream: _Lanes, end: ReplyEnd, now_ms: int) -> list[Observation]:
        waiting, stream.lanes = self._waiting(stream), {}
        return [seen for call in waiting for seen in self._calls.reply_ended(call, end, now_ms)]

    def _waiting(self, stream: _Lanes) -> list[OpenCall]:
        return [each for lane in stream.lanes.values() for each in lane if self._calls.is_open(each)]
