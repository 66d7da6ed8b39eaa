"""Interrupt, terminate and kill, each checked afterwards.

Agents catch SIGINT and SIGTERM and carry on, so such a signal is followed by the next one at the agent's next request,
or when its loop comes round again. The last is always a kill.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from collector.breaker.context import Cause, Context, Effects, Requested, record, refusal
from collector.breaker.rungs import Rung, Trip
from collector.config.breaker import Grace
from collector.host.agent_table import LiveAgent
from collector.messages import Answer, SendSignal

# A request that leaves this soon after the signal was under way before the agent could handle it.
_IN_FLIGHT_MS = 100
_DONE = {"interrupt": "interrupted", "terminate": "terminated", "kill": "killed"}


@dataclass(slots=True)
class _Sent:
    agent: LiveAgent
    actions: Sequence[str]  # the one that was taken, and those that may follow
    cause: Cause
    grace: Grace
    target: list[int]
    time: int
    is_logged: bool = False


class Signals(Rung):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._sent: dict[LiveAgent, _Sent] = {}
        self._dying: dict[int, LiveAgent] = {}  # agents that were killed with another, whose exit was seen first

    def take(self, trip: Trip) -> Effects[Answer]:
        return self.send(trip.agent, trip.actions, trip.cause, trip.config.grace_seconds)

    def send(self, agent: LiveAgent, actions: Sequence[str], cause: Cause, grace: Grace) -> Effects[Answer]:
        line = cause.line(f"{_DONE[actions[0]]} {agent.name}", "To go on, start it again.")
        answer = yield SendSignal(agent.pid, agent.process.birth, actions[0], line)
        if not refusal(answer):
            if earlier := self._sent.get(agent):
                yield from self._log(earlier, f"followed by {actions[0]}")
            self._sent[agent] = _Sent(agent, actions, cause, grace, answer.target, self._context.now())
        return answer

    def state(self, agent: LiveAgent) -> str:
        sent = self._sent.get(agent)
        return _DONE[sent.actions[0]] if sent and not sent.is_logged else ""

    def halted_by(self, pid: int) -> LiveAgent | None:
        signalled = (agent for agent, sent in self._sent.items() if not sent.is_logged and pid in sent.target)
        return next(signalled, self._dying.get(pid))

    def on_request(self, agent: LiveAgent, request: Requested) -> Effects[None]:
        if (signalled := self.halted_by(agent.pid)) in self._sent:
            yield from self._escalate(self._sent[signalled], request.time, "it made another request")

    def on_iteration(self, agent: LiveAgent, incident: str, time: int) -> Effects[bool]:
        """Says whether a signal has already dealt with this loop, or is still at work."""
        sent = self._sent.get(agent)
        if not sent or (sent.is_logged and sent.cause.incident != incident):
            return False
        yield from self._escalate(sent, time, "it went on looping")
        return True

    def on_end(self, agent: LiveAgent) -> Effects[None]:
        if sent := self._sent.pop(agent, None):
            if sent.actions[0] == "kill":
                self._dying |= {it.pid: agent for it in self._context.table.live.values() if it.pid in sent.target}
            yield from self._log(sent, "stopped")
        self._dying.pop(agent.pid, None)

    def tick(self, now: int) -> Effects[None]:
        for sent in [sent for sent in self._sent.values() if not sent.is_logged]:
            action, *rest = sent.actions
            if now - sent.time > max(_IN_FLIGHT_MS, 1000 * getattr(sent.grace, action, Grace.terminate)):
                if action == "terminate" and rest:
                    yield from self._escalate(sent, now, "it did not exit")
                yield from self._log(sent, "still running, with no request since")

    def close(self) -> Effects[None]:
        for sent in list(self._sent.values()):
            yield from self._log(sent, "signalled; the trace ended before the agent did")

    def _escalate(self, sent: _Sent, time: int, why: str) -> Effects[None]:
        action, *rest = sent.actions
        if action != "kill" and time > sent.time + _IN_FLIGHT_MS:
            yield from self._log(sent, f"ignored: {why}")
            cause = replace(sent.cause, reason=f"after {action}, {why}. {sent.cause.reason}")
            yield from self.send(sent.agent, rest or ["kill"], cause, sent.grace)

    def _log(self, sent: _Sent, result: str) -> Effects[None]:
        if not sent.is_logged:
            sent.is_logged = True
            yield record(sent.agent, sent.actions[0], sent.cause, result, sent.target)


RUNG = Signals
