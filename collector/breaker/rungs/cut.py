"""Ends one conversation and leaves its process alone: each request of it has its connection closed, until the client
gives up.

HTTP/2 can carry other conversations on the same connection. Their SDK retries a request twice, but not a reply that has
begun. So the connection stays open while a neighbour is being answered, or may have had both retries. A request that is
just leaving is not seen before the cut, so every cut since a neighbour's last answer counts as a try that it lost.
For the same reason a conversation whose tools have just been called counts as a neighbour, with no request in sight.

A job, such as a cron entry or a heartbeat, opens a conversation for each iteration of its loop. It is known by its
first prompt, and each further conversation that opens with that prompt is cut off too.
"""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cachetools import LRUCache

from analyzer.events import Event
from analyzer.fingerprints import Keys
from analyzer.fingerprints.fingerprinter import fingerprinter_for
from collector.breaker.context import DRY_RUN, Cause, Context, Effects, Requested, record, refusal
from collector.breaker.rungs import Rung, Trip
from collector.host.agent_table import CallInFlight, CapturedConnection, LiveAgent
from collector.messages import Answer, CutConnection

_RETRIES = 2  # the default of the OpenAI and the Anthropic SDK
_RETRIED_WITHIN_MS = 5000
_MOST_CONVERSATIONS = 4096


@dataclass(slots=True)
class _Ended:
    cause: Cause
    line: str  # for the terminal, once
    outlasts_prompts: bool
    escapes: int = 0  # replies that have reached it all the same, since the last cut
    connection: CapturedConnection | None = None  # the one that was last cut
    has_failed: bool = False
    cut_at: deque[int] = field(default_factory=lambda: deque(maxlen=_RETRIES))
    neighbours: dict[str, int] = field(default_factory=dict)  # conversations that may have lost a request, and when


class _Opening(NamedTuple):
    """A conversation's first request."""

    time: int
    prompt: str  # its loose fingerprint


class _Reply(NamedTuple):
    time: int
    calls_tools: bool


@dataclass(slots=True)
class _Cuts:
    """What this rung remembers of one agent, by conversation."""

    ended: LRUCache[str, _Ended] = field(default_factory=lambda: LRUCache(_MOST_CONVERSATIONS))
    retries: Counter[str] = field(default_factory=Counter)  # what cuts have cost another's current request
    replies: LRUCache[str, _Reply] = field(default_factory=lambda: LRUCache(_MOST_CONVERSATIONS))
    openings: LRUCache[str, _Opening] = field(default_factory=lambda: LRUCache(_MOST_CONVERSATIONS))
    jobs: dict[str, _Ended] = field(default_factory=dict)  # by the fingerprint of their first prompt

    def last_reply(self, conversation: str) -> _Reply:
        return self.replies.get(conversation, _Reply(0, calls_tools=False))


class Cut(Rung):
    hits_process = False

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._agents: defaultdict[LiveAgent, _Cuts] = defaultdict(_Cuts)

    def take(self, trip: Trip) -> Effects[Answer]:
        agent, conversation = trip.agent, trip.alert.get("conversation")
        if not agent.has_called:
            return Answer(failed="its requests to a model cannot be seen")
        if not conversation:
            return Answer(failed="none of its conversations is part of this")
        cuts, is_for_budget = self._agents[agent], trip.alert["type"] == "budget"
        if conversation not in cuts.ended:
            line = trip.cause.line(f"cut off a conversation of {agent.name}")
            cuts.ended[conversation] = _Ended(trip.cause, line, is_for_budget)
            result = "its requests are cut off"
            opening = cuts.openings.get(conversation)
            if opening and opening.prompt and opening.time > trip.alert["first_timestamp"] and not is_for_budget:
                cuts.jobs[opening.prompt] = _Ended(trip.cause, "", outlasts_prompts=True)
                result += ", and those of each conversation that opens with the same prompt"
            result = DRY_RUN if self._context.settings.dry_run else result
            yield record(agent, "cut", trip.cause, result, [agent.pid], conversation=conversation)
            yield from self.cut_calls(agent)
        return Answer(target=[agent.pid])

    def is_cut_off(self, agent: LiveAgent, conversation: str) -> bool:
        """Whether the conversation was cut for good. It was not if replies keep arriving before each cut."""
        ended = self._agents[agent].ended.get(conversation)
        return bool(ended and (ended.escapes <= _RETRIES or self._context.settings.dry_run))

    def state(self, agent: LiveAgent) -> str:
        cuts = self._agents[agent]
        count = len(cuts.ended) or len(cuts.jobs)
        return f"{count} cut off" if count else ""

    def lift(self, agent: LiveAgent, cause: Cause) -> Effects[bool]:
        cuts = self._agents[agent]
        was_in_force = bool(cuts.ended or cuts.jobs)
        for conversation in {it.cause.incident: name for name, it in cuts.ended.items()}.values():
            yield from self._restore(agent, conversation, cause)
        cuts.ended.clear()
        cuts.jobs.clear()
        return was_in_force

    def on_request(self, agent: LiveAgent, request: Requested) -> Effects[None]:
        cuts = self._agents[agent]
        if cuts.jobs and request.conversation not in cuts.openings and request.conversation not in cuts.ended:
            fingerprinter = fingerprinter_for(self._context.settings.detection)
            if job := cuts.jobs.get(_prompt_of(fingerprinter.derive({"type": "api_call", "prompt": request.prompt}))):
                cuts.ended[request.conversation] = _Ended(job.cause, job.line, job.outlasts_prompts)
        return self.cut_calls(agent)

    def on_event(self, agent: LiveAgent, event: Event) -> Effects[None]:
        data = event["data"]
        if data["type"] != "api_call" or "status" not in data:
            return
        conversation, cuts = data.get("conversation", ""), self._agents[agent]
        if conversation not in cuts.openings:
            began = event["timestamp"] - (data.get("duration_ms") or 0)
            cuts.openings[conversation] = _Opening(began, _prompt_of(data.get("keys")))
        ended = cuts.ended.get(conversation)
        if ended and ended.connection and data["status"] and not data.get("cut_off"):
            ended.connection.is_shut_down = False  # it is answered, so the cut has hit another socket
        if not data.get("error"):
            cuts.retries.pop(conversation, None)
            cuts.replies[conversation] = _Reply(self._context.now(), bool(data.get("tool_calls")))
            if ended:
                ended.escapes += 1
        if ended and data.get("prompt") and not ended.outlasts_prompts:
            going_on = {loop.alert["data"]["incident"] for loop in self._context.ongoing(agent.name)}
            if ended.cause.incident not in going_on:
                yield from self._restore(agent, conversation, Cause("it has a new prompt"))
        yield from self.cut_calls(agent)

    def on_end(self, agent: LiveAgent) -> Effects[None]:
        self._agents.pop(agent, None)
        yield from ()

    def cut_calls(self, agent: LiveAgent) -> Effects[None]:
        cuts = self._agents.get(agent)
        if not cuts or not cuts.ended or self._context.settings.dry_run:
            return
        for call in list(agent.calls.values()):
            if call.conversation in cuts.ended and not call.connection.is_closed:
                yield from self._cut(agent, cuts, call)

    def _cut(self, agent: LiveAgent, cuts: _Cuts, call: CallInFlight) -> Effects[None]:
        it, ended = call.connection, cuts.ended[call.conversation]
        if not it.ports:
            return
        others = [
            other for other in agent.calls.values() if other.connection is it and other.conversation not in cuts.ended
        ]
        now, neighbours = self._context.now(), {other.conversation for other in others}
        lately = now - _RETRIED_WITHIN_MS
        replies = {name: cuts.last_reply(name) for name in it.conversations if name not in cuts.ended}
        at_risk = neighbours.union(
            (name for name, at in ended.neighbours.items() if at >= max(lately, cuts.last_reply(name).time)),
            (name for name, reply in replies.items() if reply.calls_tools and reply.time > lately),
        )
        has_no_retry = any(_may_have_no_retry(cuts, ended, name) for name in at_risk)
        if has_no_retry or any(other.is_replying() for other in others):
            return
        answer = yield CutConnection(it.process.pid, it.process.birth, it.ports, ended.line)
        it.is_closed = True
        ended.neighbours = dict.fromkeys(at_risk, now)
        if not (result := refusal(answer)):
            it.is_shut_down, ended.connection = True, it
            ended.line, ended.escapes = "", 0
            ended.cut_at.append(now)
            cuts.retries.update(neighbours)
        elif not ended.has_failed:
            ended.has_failed = True
            yield record(agent, "cut", ended.cause, result, conversation=call.conversation)

    def _restore(self, agent: LiveAgent, conversation: str, cause: Cause) -> Effects[None]:
        cause = replace(cause, incident=self._agents[agent].ended.pop(conversation).cause.incident)
        yield record(agent, "resume", cause, "no longer cut off", [agent.pid], conversation=conversation)


def _may_have_no_retry(cuts: _Cuts, ended: _Ended, neighbour: str) -> bool:
    since_answer = sum(time >= cuts.last_reply(neighbour).time for time in ended.cut_at)
    return max(cuts.retries[neighbour], since_answer) >= _RETRIES


def _prompt_of(keys: Keys | None) -> str:
    return keys["prompt"]["like"] if keys and "prompt" in keys else ""


RUNG = Cut
