"""Decides when to stop an agent, and checks that it did stop. Root alone signals, and may refuse.

Agents catch SIGINT and SIGTERM and carry on, so a gentle action is followed by a kill at the next request, or when the
loop comes round again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from analyzer import Ongoing
from analyzer.events import Event
from collector.breaker.config import BreakerConfig
from collector.breaker.sharing import Conversations

# A request that leaves this soon after the signal was under way before the agent could handle it.
_IN_FLIGHT_MS = 100


@dataclass(frozen=True, slots=True)
class Suspect:
    """An agent, as far as the breaker needs to know it."""

    name: str
    pid: int
    birth: int
    comm: str
    is_gateway: bool
    is_named: bool


class Surroundings(Protocol):
    def suspect(self, agent: str) -> Suspect | None: ...

    def ongoing(self, agent: str) -> list[Ongoing]: ...

    def ask_root(self, request: str, **arguments: Any) -> dict[str, Any]: ...

    def log(self, suspect: Suspect, data: dict[str, Any]) -> None: ...


@dataclass(slots=True)
class _Attempt:
    suspect: Suspect
    alert: Event
    action: str
    reason: str
    target: list[int]
    time: int
    is_logged: bool = False


class Breaker:
    def __init__(
        self, action: str, dry_run: bool, config: BreakerConfig, around: Surroundings, now: Callable[[], int]
    ) -> None:
        self._action = action
        self._dry_run = dry_run
        self._config = config
        self._around = around
        self._now = now
        self._attempts: dict[str, _Attempt] = {}
        self._conversations: dict[str, Conversations] = {}
        self._spared: dict[str, set[tuple[str, str]]] = {}

    def on_event(self, event: Event) -> None:
        kind, data, agent = event["event_type"], event["data"], event["agent"]
        if kind == "ssl" and data["type"] == "api_call":
            self._conversations.setdefault(agent, Conversations()).on_call(event)
        if kind == "alert" and data["severity"] == "critical":
            self._trip(agent, event)
        elif kind in ("ssl", "process") and agent:
            for loop in self._around.ongoing(agent):
                if loop.last_timestamp == event["timestamp"] > loop.alert["timestamp"]:
                    self._trip(agent, loop.alert)

    def on_request(self, agent: str, time: int) -> None:
        attempt = self._attempts.get(agent)
        if attempt and not attempt.is_logged:
            self._escalate(attempt, time, "it made another request")

    def on_end(self, agent: str) -> None:
        if attempt := self._attempts.pop(agent, None):
            self._log_result(attempt, "stopped")
        self._conversations.pop(agent, None)
        self._spared.pop(agent, None)

    def tick(self, now: int) -> None:
        for attempt in list(self._attempts.values()):
            if now - attempt.time > self._config.grace_seconds * 1000:
                self._log_result(attempt, "still running, with no request since")

    def close(self) -> None:
        for attempt in list(self._attempts.values()):
            self._log_result(attempt, "signalled; the trace ended before the agent did")

    def _trip(self, agent: str, alert: Event) -> None:
        if attempt := self._attempts.get(agent):
            latest = max((loop.last_timestamp for loop in self._around.ongoing(agent)), default=alert["timestamp"])
            self._escalate(attempt, latest, "it went on looping")
        elif suspect := self._around.suspect(agent):
            self._act(suspect, alert, self._action, f"{alert['data']['type']}: {alert['data']['summary']}")

    def _escalate(self, attempt: _Attempt, time: int, why: str) -> None:
        if attempt.action != "kill" and time > attempt.time + _IN_FLIGHT_MS:
            self._log_result(attempt, f"ignored: {why}")
            self._act(attempt.suspect, attempt.alert, "kill", f"after {attempt.action}, {why}. {attempt.reason}")

    def _act(self, suspect: Suspect, alert: Event, action: str, reason: str) -> None:
        why = self._reason_to_spare(suspect, alert)
        answer: dict[str, Any] = {"spared": why} if why else self._signal(suspect, action)
        attempt = _Attempt(suspect, alert, action, reason, answer.get("target", []), self._now())
        if "spared" in answer:
            self._log_once(attempt, "spared", f"spared: {answer['spared']}")
        elif not attempt.target:
            self._log_once(attempt, "gone", "it had already ended")
        elif self._dry_run:
            self._log_once(attempt, "dry", "dry run: nothing was signalled")
        else:
            self._attempts[suspect.name] = attempt

    def _signal(self, suspect: Suspect, action: str) -> dict[str, Any]:
        return self._around.ask_root("signal", pid=suspect.pid, birth=suspect.birth, action=action)

    def _reason_to_spare(self, suspect: Suspect, alert: Event) -> str:
        if suspect.is_gateway and not suspect.is_named:
            return "it is a gateway. Name it with --pid or --comm to have it stopped"
        conversations = self._conversations.get(suspect.name)
        if self._config.stop_shared or not conversations or "conversation" not in alert["data"]:
            return ""
        looping, now = alert["data"]["conversation"], self._now()
        if not conversations.strangers(looping, now, is_server=True):
            return ""
        is_server = bool(self._around.ask_root("listening", pid=suspect.pid).get("ports"))
        if strangers := conversations.strangers(looping, now, is_server=is_server):
            return f"it serves other active conversations ({strangers}). Set breaker.stop_shared to have it stopped"
        return ""

    def _log_once(self, attempt: _Attempt, kind: str, result: str) -> None:
        said = self._spared.setdefault(attempt.suspect.name, set())
        if (key := (attempt.alert["data"].get("incident", ""), kind)) not in said:
            said.add(key)
            self._log_result(attempt, result)

    def _log_result(self, attempt: _Attempt, result: str) -> None:
        if attempt.is_logged:
            return
        attempt.is_logged = True
        about = {name: attempt.alert["data"].get(name) for name in ("evidence", "incident")}
        data = {"type": attempt.action, "target": attempt.target, "reason": attempt.reason, "result": result, **about}
        self._around.log(attempt.suspect, data)
