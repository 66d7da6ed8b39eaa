"""Feeds each process's connections to the providers, and turns what they observe into events."""

import functools
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from collector.breaker.context import Requested, SocketFound
from collector.host import records
from collector.host.agent_table import CallInFlight, CapturedConnection, WatchedProcess
from collector.host.channel import Root
from collector.host.curl_parent import sender_of
from collector.messages import IgnoreStream, ListPorts, UseGate
from collector.protocols.exchange import REQUEST_CUT
from collector.protocols.output import MemoryBudget
from collector.providers.observations import Answered, Asked, Missed, Observation, Unrelated, Waiting
from collector.providers.traffic import Traffic
from collector.worker.agents import Agents
from collector.worker.blind import Blind
from collector.worker.clock import Clock
from collector.worker.gateways import Gateways
from collector.worker.pipeline import Pipeline
from collector.worker.reassembly import Data, Hole, Reassembly
from collector.worker.transcripts import Transcripts

_MOST_STREAMS = 1024  # of one process
_FORWARDED_WITHIN_MS = 10_000


@dataclass(slots=True)
class _Stream:
    identity: int
    order: Reassembly
    connection: CapturedConnection
    requests: int = 0


@dataclass(slots=True)
class _Client:
    process: WatchedProcess
    traffic: Traffic
    streams: dict[tuple[int, int], _Stream] = field(default_factory=dict)  # by pid and handle; the idlest first
    open_calls: dict[int, str] = field(default_factory=dict)  # the fingerprint of each
    forwarded: set[int] = field(default_factory=set)  # calls that are already logged under the agent that made them
    uses_gate: bool = False


class CallReader:
    def __init__(
        self, agents: Agents, blind: Blind, transcripts: Transcripts, pipeline: Pipeline, clock: Clock, root: Root
    ) -> None:
        self._agents = agents
        self._blind = blind
        self._pipeline = pipeline
        self._clock = clock
        self._root = root
        self._gateways = Gateways(root)
        self._transcripts = transcripts
        self._memory = MemoryBudget()
        self._clients: dict[int, _Client] = {}
        self._curl_parents: dict[int, _Client] = {}  # by the pid of a curl: the script that ran it
        self._in_flight: Counter[str] = Counter()
        self._abandoned: deque[tuple[str, int]] = deque(maxlen=256)  # fingerprint and end of calls that got no reply

    def on_chunk(self, record: bytes) -> None:
        chunk = records.Chunk.from_buffer_copy(record)
        if chunk.kind == records.INBOUND:
            self._gateways.on_inbound(chunk, records.payload(chunk, record))
            return
        client = self._clients.get(chunk.pid) or self._curl_parents.get(chunk.pid) or self._new_client(chunk.pid)
        if not client:
            return
        now = self._clock.at(chunk.time)
        stream = client.streams.get((chunk.pid, chunk.handle))
        if chunk.kind == records.JOINED:
            self._blind.on_joined(client.process, now)
        elif chunk.kind == records.SOCKET:
            if stream and stream.identity == chunk.stream:
                stream.connection.ports = chunk.sent, chunk.received
                if client.process.own:
                    self._pipeline.for_breaker.append((client.process.own, SocketFound()))
        elif chunk.kind == records.CLOSED:
            if stream and stream.identity == chunk.stream:
                self._feed(client, stream, stream.order.close(chunk.sent, chunk.received), now)
                self._close(client, (chunk.pid, chunk.handle), now)
        else:
            if not stream or stream.identity != chunk.stream:
                stream = self._open(client, chunk, now)
            client.streams[chunk.pid, chunk.handle] = client.streams.pop((chunk.pid, chunk.handle))
            stream.requests = chunk.requests
            content = records.payload(chunk, record)
            if chunk.early:
                parts = stream.order.add_early(chunk.received, content)
            else:
                parts = stream.order.add(chunk.kind == records.SENT, chunk.sent, chunk.received, content)
            self._feed(client, stream, parts, now)

    def tick(self, now: int) -> None:
        for client in list(self._clients.values()):
            self._observe(client, client.traffic.tick(now), now)
        self._transcripts.tick(now)

    def finish(self, pid: int, now: int, *, was_killed: bool = False) -> None:
        """The process has ended, or runs another program. A request that a kill kept from leaving is no loss."""
        if client := self._clients.pop(pid, None):
            unsent = Missed(REQUEST_CUT, False) if was_killed else None
            self._observe(client, [seen for seen in client.traffic.finish(now) if seen != unsent], now)
            self._curl_parents = {curl: other for curl, other in self._curl_parents.items() if other is not client}
        elif client := self._curl_parents.pop(pid, None):
            for key in [key for key in client.streams if key[0] == pid]:
                self._close(client, key, now)
        self._gateways.forget(pid)

    def finish_all(self, now: int) -> None:
        for pid in list(self._clients):
            self.finish(pid, now)
        self._transcripts.finish_all(now)

    def _new_client(self, pid: int) -> _Client | None:
        if not (process := self._agents.tree.get(pid)):
            return None
        sender = sender_of(process, self._agents.tree)
        if sender.pid not in self._clients:
            is_server = functools.partial(self._listens, sender.pid)
            traffic = Traffic(self._pipeline.prices, f"{sender.program.name}-{sender.pid}", self._memory, is_server)
            self._clients[sender.pid] = _Client(sender, traffic)
        if sender is not process:
            self._curl_parents[pid] = self._clients[sender.pid]
        return self._clients[sender.pid]

    def _listens(self, pid: int) -> bool:
        return bool(self._root.ask(ListPorts(pid)).ports)

    def _open(self, client: _Client, chunk: Any, now: int) -> _Stream:
        key = (chunk.pid, chunk.handle)
        if key in client.streams:
            self._close(client, key, now)
        elif len(client.streams) >= _MOST_STREAMS:
            self._close(client, next(iter(client.streams)), now)
        ports = (chunk.handle & 0xFFFF, chunk.handle >> 16 & 0xFFFF) if chunk.on_wire else None
        connection = CapturedConnection(self._agents.tree.get(chunk.pid) or client.process, ports)
        stream = _Stream(chunk.stream, Reassembly(chunk.sent, chunk.received, bool(chunk.on_wire)), connection)
        client.streams[key] = stream
        return stream

    def _close(self, client: _Client, key: tuple[int, int], now: int) -> None:
        stream = client.streams.pop(key)
        stream.connection.is_closed = True
        self._observe(client, client.traffic.closed(stream.identity, now), now)

    def _feed(self, client: _Client, stream: _Stream, parts: Iterable[Data | Hole], now: int) -> None:
        traffic = client.traffic
        for part in parts:
            if isinstance(part, Hole):
                observed = traffic.lost(stream.identity, part.sent, part.size, now)
            else:
                observed = (traffic.sent if part.sent else traffic.received)(stream.identity, part.content, now)
            if observed:
                self._observe(client, observed, now, stream)
                if any(isinstance(observation, Unrelated) for observation in observed):
                    self._root.ask(IgnoreStream(stream.identity, stream.requests))

    def _observe(self, client: _Client, observed: list[Observation], now: int, stream: _Stream | None = None) -> None:
        for observation in observed:
            if isinstance(observation, Asked):
                self._on_asked(client, observation, now, stream)
            elif isinstance(observation, Missed):
                self._blind.on_missed(client.process, observation, now)
            elif isinstance(observation, Waiting | Answered):
                _mark_if_cut(client, observation)
                host, is_forwarded = observation.data.get("host") or "", observation.call in client.forwarded
                if not (is_forwarded or self._gateways.is_an_agents_address(host, self._agents.live.values())):
                    agent = self._agents.promote(client.process, now)
                    if isinstance(observation, Waiting) or self._transcripts.is_news(agent, observation.data, now):
                        self._pipeline.emit_for(client.process, "ssl", now, observation.data)
                if isinstance(observation, Answered) and observation.final:
                    self._on_answered(client, observation, now)

    def _on_asked(self, client: _Client, asked: Asked, now: int, stream: _Stream | None) -> None:
        forwards = client.forwarded or (client.process.own and client.process.own.gateway)
        # Root may hold the agent's next request until the verdict, if that delays no other call.
        may_wait = self._pipeline.settings.may_halt and not (client.open_calls or forwards)
        if may_wait != client.uses_gate:
            client.uses_gate = may_wait
            self._root.ask(UseGate(client.process.pid, may_wait))
        for credential in asked.credentials:
            self._pipeline.masker.learn(credential)
        is_gateway = self._gateways.is_gateway(client.process.pid) and not self._agents.is_server(client.process)
        alike = list(client.open_calls.values()).count(asked.fingerprint) if is_gateway else 0
        if is_gateway and (self._in_flight[asked.fingerprint] > alike or self._take_abandoned(asked.fingerprint, now)):
            client.forwarded.add(asked.call)
            return
        client.open_calls[asked.call] = asked.fingerprint
        self._in_flight[asked.fingerprint] += 1
        agent = self._agents.promote(client.process, now, gateway=is_gateway)
        agent.gateway |= is_gateway
        agent.has_called = True
        outer = agent.outer
        while outer:
            outer.child_has_called, outer = True, outer.outer
        if asked.session:
            agent.sessions[asked.conversation] = asked.session
        if stream:
            # After a cut that failed, it is still open. One that worked leaves requests which were yet to be read.
            stream.connection.is_closed = stream.connection.is_shut_down
            if client.traffic.is_multiplexed(stream.identity):
                stream.connection.conversations.append(asked.conversation)
            is_replying = functools.partial(client.traffic.is_replying, asked.call)
            agent.calls[asked.call] = CallInFlight(asked.conversation, stream.connection, is_replying)
        self._blind.on_heard(agent, asked.host)
        request = Requested(now, asked.conversation, asked.body, asked.prompt, asked.model, asked.input_cost)
        self._pipeline.for_breaker.append((agent, request))

    def _take_abandoned(self, fingerprint: str, now: int) -> bool:
        """A gateway forwards a request even if its client has hung up, or was killed, in the meantime."""
        for entry in self._abandoned:
            if entry[0] == fingerprint and now - entry[1] < _FORWARDED_WITHIN_MS:
                self._abandoned.remove(entry)
                return True
        return False

    def _on_answered(self, client: _Client, answered: Answered, now: int) -> None:
        client.forwarded.discard(answered.call)
        if client.process.own:
            client.process.own.calls.pop(answered.call, None)
        if (fingerprint := client.open_calls.pop(answered.call, None)) is not None:
            if answered.data.get("status") is None and not self._gateways.is_gateway(client.process.pid):
                self._abandoned.append((fingerprint, now))
            self._in_flight[fingerprint] -= 1
            if not self._in_flight[fingerprint]:
                del self._in_flight[fingerprint]


def _mark_if_cut(client: _Client, seen: Waiting | Answered) -> None:
    """A call that the breaker ended is not the provider's failure, nor the client's."""
    call = client.process.own and client.process.own.calls.get(seen.call)
    if call and call.connection.is_shut_down and seen.data.get("error") and (seen.data["status"] or 0) < 300:
        seen.data |= {"error": "cut off by the breaker", "cut_off": True}
