"""What the breaker's parts can read, and what they give back.

A method that acts is a generator. It yields a request, and gets root's answer back; or it yields an event for the log:

    answer = yield Hold(agent.pid, agent.process.birth, "pause")
    yield record(agent, "pause", cause, refusal(answer) or "paused")
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from analyzer import Ongoing
from collector.config.settings import Settings
from collector.host.agent_table import AgentTable, LiveAgent
from collector.messages import Answer, Request

DRY_RUN = "dry run: nothing was signalled"
GONE = "it had already ended"
LIMITS = ("budget", "resource", "policy")  # the alerts that come of a setting, and are no loops
_LONGEST_COOLDOWN_SECONDS = 86_400


class Emit(NamedTuple):
    """An event about an agent."""

    agent: LiveAgent
    event_type: str
    data: dict[str, Any]


class LogShared(NamedTuple):
    """An action of another collector, for the log alone."""

    agent: LiveAgent
    data: dict[str, Any]


_Result = TypeVar("_Result")
Effects = Generator[Request | Emit | LogShared, Answer, _Result]


@dataclass(slots=True)
class Context:
    settings: Settings
    table: AgentTable
    now: Callable[[], int]
    ongoing: Callable[[str], list[Ongoing]]  # an agent's critical incidents that no progress has ended
    user_name: Callable[[int], str]


class Requested(NamedTuple):
    """A model request has left an agent."""

    time: int
    conversation: str = ""
    body: bytes = b""
    prompt: str = ""
    model: str = ""
    input_cost: tuple[float, int] = (0, 0)  # estimated dollars and tokens, for the first request of a conversation


class SocketFound(NamedTuple):
    """The ports of one of an agent's TLS connections have become known."""


class HookCall(NamedTuple):
    """A hook of an agent has run."""

    time: int
    sessions: tuple[str, ...]  # the ids that its conversation's requests may carry
    call: str  # before a tool: a hash of the tool and its arguments

    def may_be_of(self, agent: LiveAgent, conversation: str) -> bool:
        """Whether this hook call may belong to the conversation. It may, unless its session is another's."""
        own = agent.sessions.get(conversation)
        return not own or own in self.sessions or set(self.sessions).isdisjoint(agent.sessions.values())


@dataclass(frozen=True, slots=True)
class Cause:
    reason: str
    evidence: Sequence[str] = ()
    incident: str = ""
    way_out: str = ""  # a sentence that names the command with which a person can object
    by_person: bool = False

    def line(self, done: str, then: str = "") -> str:
        """The line to print on the agent's terminal."""
        return " ".join(filter(None, (f"{done} ({self.reason.rstrip('.')[:400]}).", then, self.way_out)))


@dataclass(frozen=True, slots=True)
class WaitingCommand:
    """A command that is stopped at its exec until it is judged."""

    pid: int
    agent: LiveAgent
    lineage: tuple[int, ...]  # its pid, and those between it and the agent
    argv: tuple[str, ...]  # masked
    keys: dict[str, Any]
    text: str  # masked, for its owner's eyes
    logged: str  # as much of that as the log may keep


def record(agent: LiveAgent, action: str, cause: Cause, result: str, target: Sequence[int] = (), **more: Any) -> Emit:
    data = {
        "type": action,
        "target": list(target),
        "reason": f"{cause.reason} {cause.way_out}".strip(),
        "result": result,
    }
    about = {"evidence": list(cause.evidence), "incident": cause.incident, "by_person": cause.by_person, **more}
    return Emit(agent, "breaker", data | {name: value for name, value in about.items() if value})


def refusal(answer: Answer) -> str:
    """Why root did nothing; empty if it acted."""
    if answer.spared or answer.failed:
        return f"spared: {answer.spared}" if answer.spared else f"failed: {answer.failed}"
    return GONE if not answer.target else DRY_RUN if answer.is_dry else ""


def is_of_shared_limit(alert: dict[str, Any]) -> bool:
    """Whether the alert's limit stays spent when its agent has ended."""
    return alert.get("scope") in ("user", "host", "session") or alert.get("limit") == "quota"


def is_newcomer(alert: dict[str, Any]) -> bool:
    """Whether the alert's agent started when a shared limit was already spent."""
    return is_of_shared_limit(alert) and bool(alert["iterations"] <= 1)


def doubled(seconds: float, times: int) -> float:
    return min(seconds * 2.0 ** min(times, 32), max(seconds, _LONGEST_COOLDOWN_SECONDS))
