"""A circuit breaker for one command: while its circuit is open it is ended at its exec, and the agent lives on.

The alert names the loop's commands. In which folder one failed, and how, comes from the agent's execs and exits. After
the cool-down the circuit is half open: the command runs, and if it fails as before it is blocked for twice as long.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from cachetools import FIFOCache

from analyzer.events import Event, exit_code_of
from analyzer.report.words import duration
from analyzer.wording import brief, command_text
from collector.breaker.context import Cause, Context, Effects, WaitingCommand, doubled, record, refusal
from collector.breaker.rungs import Rung, Trip
from collector.breaker.tool_blocks import ToolBlocks
from collector.host.agent_table import LiveAgent
from collector.messages import Answer, Hold, Release

_MOST_RUNNING = 1024
_MOST_FAILURES = 64
_HALF_OPEN_MS = 600_000
_BLOCKED_ALREADY = "the command is blocked already, and the agent goes on trying it"

_Key = tuple[str, str | None]  # the fingerprints of a command and of its folder


@dataclass(slots=True)
class _Failure:
    text: str
    code: int
    time: int


@dataclass(slots=True)
class _Circuit:
    failure: _Failure
    cause: Cause
    seconds: float
    trips: int = 0
    until: float = 0


@dataclass(slots=True)
class _Commands:
    """What this rung remembers of one agent's commands."""

    running: FIFOCache[int, Event] = field(default_factory=lambda: FIFOCache(_MOST_RUNNING))  # the exec of each pid
    failures: FIFOCache[_Key, _Failure] = field(default_factory=lambda: FIFOCache(_MOST_FAILURES))
    circuits: dict[_Key, _Circuit] = field(default_factory=dict)
    refused: set[int] = field(default_factory=set)


class Block(Rung):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._agents: defaultdict[LiveAgent, _Commands] = defaultdict(_Commands)
        self.tools = ToolBlocks(context)

    def take(self, trip: Trip) -> Effects[Answer]:
        agent, alert, known = trip.agent, trip.alert, self._agents[trip.agent]
        if not self._context.settings.dry_run and (is_blocked := (yield from self.tools.block(trip))) is not None:
            return Answer([agent.pid]) if is_blocked else Answer(failed=_BLOCKED_ALREADY)
        looping = [
            key
            for key, failure in known.failures.items()
            if key[0] in alert.get("actions", ()) and failure.time >= alert["first_timestamp"]
        ]
        if not looping:
            return Answer(failed="the loop has no failing command")
        key = max(looping, key=lambda key: known.failures[key].time)
        if key in known.circuits:
            return Answer(failed=_BLOCKED_ALREADY)
        answer = yield Hold(agent.pid, agent.process.birth, "circuit")
        if not refusal(answer):
            known.circuits[key] = _Circuit(known.failures[key], trip.cause, trip.config.cooldown_seconds)
            yield from self._open(agent, known.circuits[key])
        return answer

    def state(self, agent: LiveAgent) -> str:
        is_open = any(circuit.until > self._context.now() for circuit in self._agents[agent].circuits.values())
        return "a command is blocked" if is_open or self.tools.is_blocking(agent) else ""

    def objection(self, command: WaitingCommand) -> str:
        """Why the command may not run; empty if it may."""
        known = self._agents.get(command.agent)
        circuit = known.circuits.get(_key(command.keys)) if known else None
        if not known or not circuit or circuit.until <= self._context.now():
            return ""
        known.refused.add(command.pid)
        return "this command was not run: it keeps failing in the same way, so it is blocked for now. Try another way"

    def lift(self, agent: LiveAgent, cause: Cause) -> Effects[bool]:
        circuits = dict(self._agents[agent].circuits)
        for key, circuit in circuits.items():
            yield from self._close(agent, key)
            result = f"`{circuit.failure.text}` is no longer blocked"
            yield record(agent, "resume", replace(cause, incident=circuit.cause.incident), result)
        return (yield from self.tools.lift(agent, cause)) or bool(circuits)

    def on_event(self, agent: LiveAgent, event: Event) -> Effects[None]:
        if event["event_type"] != "process" or not self._context.settings.is_automatic:
            return
        pid, known = event["pid"], self._agents[agent]
        if event["data"]["type"] == "exec":
            known.running.setdefault(pid, event)  # a process's first exec is what the agent asked for
        elif (start := known.running.pop(pid, None)) and pid not in known.refused:
            yield from self._on_exit(agent, start, exit_code_of(event["data"]) or 0, event["timestamp"])
        else:
            known.refused.discard(pid)

    def on_end(self, agent: LiveAgent) -> Effects[None]:
        self.tools.on_end(agent)
        if (known := self._agents.pop(agent, None)) and known.circuits:
            yield Release(agent.pid, "circuit")

    def tick(self, now: int) -> Effects[None]:
        for agent, known in self._agents.items():
            for key in [key for key, circuit in known.circuits.items() if now > circuit.until + _HALF_OPEN_MS]:
                yield from self._close(agent, key)

    def _on_exit(self, agent: LiveAgent, start: Event, code: int, now: int) -> Effects[None]:
        data, known = start["data"], self._agents[agent]
        if circuit := known.circuits.get(key := _key(data["keys"])):
            if start["timestamp"] >= circuit.until:
                yield from self._open(agent, circuit) if code == circuit.failure.code else self._close(agent, key)
        elif code:
            known.failures[key] = _Failure(brief(command_text(data["keys"], data)), code, now)
        else:
            known.failures.pop(key, None)

    def _open(self, agent: LiveAgent, circuit: _Circuit) -> Effects[None]:
        milliseconds = 1000 * doubled(circuit.seconds, circuit.trips)
        circuit.trips += 1
        circuit.until = self._context.now() + milliseconds
        result = f"`{circuit.failure.text}` is blocked for {duration(milliseconds)}"
        yield record(agent, "block", circuit.cause, result, [agent.pid])

    def _close(self, agent: LiveAgent, key: _Key) -> Effects[None]:
        known = self._agents[agent]
        del known.circuits[key]
        known.failures.pop(key, None)
        if not known.circuits:
            known.refused.clear()
            yield Release(agent.pid, "circuit")


def _key(keys: dict[str, Any]) -> _Key:
    return keys["action"], keys.get("place")


RUNG = Block
