"""A watcher follows one agent as a whole."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from analyzer.conversations import Conversation, Conversations
from analyzer.fingerprints import Action, Keys
from analyzer.incidents import Finding, Incidents
from analyzer.progress import History
from analyzer.steps import Step, Turn

if TYPE_CHECKING:
    from analyzer.agent import Agent


@dataclass(slots=True)
class Call:
    """One model call."""

    conversation: Conversation
    turn: Turn
    keys: Keys
    start: float
    tokens: int
    usd: float | None


@dataclass
class Predecessor:
    """What an agent leaves to the process that may replace it."""

    ended: int
    exit_code: int | None
    commands: History | None  # only after a failure
    conversations: Conversations
    incidents: Incidents
    progressed: bool  # in this life
    looped: bool
    task: str  # the `like` of its latest conversation's first prompt
    failures: list[Turn] = field(default_factory=list)  # the lives that ended like this one


@dataclass
class Handoff:
    party: tuple[str, str]  # agent and conversation
    step: Step


class Watcher:
    """Each hook may return a finding."""

    def __init__(self, agent: "Agent") -> None:
        self.agent = agent

    def started(self) -> Finding | None:
        return None

    def called(self, call: Call) -> Finding | None:
        """Gets every call while any watcher is in `agent.watching`.

        Otherwise it gets a call that is a conversation's first, fails, hands off, is huge, comes fast or misses the
        cache.
        """
        return None

    def asked(self, data: dict[str, Any]) -> Finding | None:
        """A request is still unanswered."""
        return None

    def breached(self, keys: Action, text: str, asked_for: bool) -> Finding | None:
        """Policy has something against a command, which the agent asked for or which another command started."""
        return None

    def wrote(self, file: str) -> Finding | None:
        return None

    def sampled(self, data: dict[str, Any]) -> Finding | None:
        return None

    def waited(self) -> Finding | None:
        return None

    def ended(self, ending: Predecessor) -> Finding | None:
        """A supervisor may start the agent again."""
        return None
