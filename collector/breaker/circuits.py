"""A circuit breaker for one command: while its circuit is open it is ended at its exec, and the agent lives on.

The analyzer says when failures are a loop. Which command failed is told here, from the agent's execs and exits. After
the cool-down the circuit is half open: the command runs, and if it fails as before it is blocked for twice as long.
"""

from dataclasses import dataclass, field
from typing import Any

from analyzer.events import Event
from analyzer.processes import exit_code_of
from analyzer.report.words import duration
from analyzer.wording import brief, command_text
from collector.breaker.surroundings import Answer, Cause, Command, Surroundings, Suspect, doubled, record, refusal

_MOST_RUNNING = 1024
_MOST_FAILURES = 64
_HALF_OPEN_MS = 600_000


@dataclass(slots=True)
class _Failure:
    text: str
    is_housekeeping: bool
    code: int = 0
    times: int = 0
    last: int = 0


@dataclass(slots=True)
class _Circuit:
    suspect: Suspect
    failure: _Failure
    cause: Cause
    seconds: float
    trips: int = 0
    until: float = 0


@dataclass(slots=True)
class _Commands:
    """Those of one agent, by key."""

    running: dict[int, tuple[str, int, dict[str, Any]]] = field(default_factory=dict)  # key, start and data
    failures: dict[str, _Failure] = field(default_factory=dict)
    circuits: dict[str, _Circuit] = field(default_factory=dict)
    ended: set[int] = field(default_factory=set)  # by us


class Circuits:
    def __init__(self, around: Surroundings) -> None:
        self._around = around
        self._agents: dict[str, _Commands] = {}

    def state(self, agent: str) -> str:
        now, known = self._around.now(), self._agents.get(agent, _Commands())
        return "a command is blocked" if any(circuit.until > now for circuit in known.circuits.values()) else ""

    def on_process(self, event: Event) -> None:
        data, known = event["data"], self._agents.setdefault(event["agent"], _Commands())
        if data["type"] == "exec":
            # The first exec of a process is what was asked for; what it turns into is its own business.
            known.running.setdefault(event["pid"], (_key(data["keys"]), event["timestamp"], data))
            _trim(known.running, _MOST_RUNNING)
        elif event["pid"] in known.ended:
            known.ended.discard(event["pid"])
            known.running.pop(event["pid"], None)
        elif started := known.running.pop(event["pid"], None):
            self._on_outcome(known, *started, exit_code_of(data) or 0, event["timestamp"])

    def open(self, suspect: Suspect, cause: Cause, since: int, seconds: float) -> Answer:
        known = self._agents.setdefault(suspect.name, _Commands())
        recent = {key: failure for key, failure in known.failures.items() if failure.last >= since}
        key = max(recent, key=lambda key: _likelihood(recent[key], cause), default=None)
        if key is None or not any(_likelihood(recent[key], cause)[:2]):
            return {"failed": "the loop has no failing command"}
        if key in known.circuits:
            return {"failed": "the command is blocked already, and the agent goes on trying it"}
        answer = self._around.ask_root("hold", pid=suspect.pid, birth=suspect.birth, kind="circuit")
        if not refusal(answer):
            known.circuits[key] = circuit = _Circuit(suspect, recent[key], cause, seconds)
            self._trip(circuit)
        return answer

    def objection(self, command: Command) -> str:
        """Why the command may not run; empty if it may."""
        known, now = self._agents.get(command.suspect.name), self._around.now()
        circuit = known.circuits.get(_key(command.keys)) if known else None
        if not known or not circuit or circuit.until <= now:
            return ""
        known.ended.add(command.pid)
        return "this command was not run: it keeps failing in the same way, so it is blocked for now. Try another way"

    def reset(self, suspect: Suspect, reason: str) -> bool:
        """Closes the agent's circuits, and says whether it had any."""
        known = self._agents.get(suspect.name, _Commands())
        circuits = dict(known.circuits)
        for key, circuit in circuits.items():
            self._close(known, key)
            result = f"`{circuit.failure.text}` is no longer blocked"
            record(self._around, suspect, "resume", Cause(reason, incident=circuit.cause.incident), result)
        return bool(circuits)

    def tick(self, now: int) -> None:
        for known in self._agents.values():
            for key in [key for key, circuit in known.circuits.items() if now > circuit.until + _HALF_OPEN_MS]:
                self._close(known, key)

    def on_end(self, agent: str) -> None:
        known = self._agents.pop(agent, _Commands())
        for key in list(known.circuits):
            self._close(known, key)

    def _on_outcome(self, known: _Commands, key: str, start: int, data: dict[str, Any], code: int, now: int) -> None:
        if circuit := known.circuits.get(key):
            if start >= circuit.until and code == circuit.failure.code:
                self._trip(circuit)
            elif start >= circuit.until:
                self._close(known, key)
            return
        failure = known.failures.pop(key, None)
        if code:
            if not failure or failure.code != code:
                failure = _Failure(brief(command_text(data["keys"], data)), "housekeeping" in data["keys"], code)
            failure.times += 1
            failure.last = now
            known.failures[key] = failure
            _trim(known.failures, _MOST_FAILURES)

    def _trip(self, circuit: _Circuit) -> None:
        milliseconds = 1000 * doubled(circuit.seconds, circuit.trips)
        circuit.trips += 1
        circuit.until = self._around.now() + milliseconds
        result = f"`{circuit.failure.text}` is blocked for {duration(milliseconds)}"
        record(self._around, circuit.suspect, "block", circuit.cause, result, [circuit.suspect.pid])

    def _close(self, known: _Commands, key: str) -> None:
        pid = known.circuits.pop(key).suspect.pid
        known.failures.pop(key, None)
        if not known.circuits:
            known.ended.clear()
            self._around.ask_root("release", pid=pid, kind="circuit")


def _key(keys: dict[str, Any]) -> str:
    return f"{keys['action']} {keys.get('place')}"


def _likelihood(failure: _Failure, cause: Cause) -> tuple[bool, bool, int]:
    """Of a command and those that it starts, which fail as often, the command ends last."""
    is_named = any(line.startswith(f"{failure.text} -> ") for line in cause.evidence)
    # A log without text names a tool call and its command by different hashes.
    may_be_named = failure.text.startswith("[") and failure.times > 1 and not failure.is_housekeeping
    return is_named, may_be_named, failure.last


def _trim(table: dict[Any, Any], most: int) -> None:
    if len(table) > most:
        del table[next(iter(table))]
