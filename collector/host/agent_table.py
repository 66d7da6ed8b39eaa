"""The watched processes, and the agents among them. The worker keeps this table, and the breaker reads it."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from cachetools import LRUCache

from collector.host.ancestors import Ancestor
from collector.host.programs import Program
from collector.host.tree import Tree


@dataclass(slots=True, eq=False)
class WatchedProcess:
    pid: int
    ppid: int
    birth: int
    uid: int
    program: Program
    is_fork: bool = False
    named: bool = False  # by --comm or --pid
    container: str = ""
    pod: str = ""
    ancestors: tuple[Ancestor, ...] = ()  # when it appeared, nearest first
    belongs_to: "LiveAgent | None" = None  # the agent whose command it is
    own: "LiveAgent | None" = None  # the agent that it is
    origin: int = 0  # its nearest logged ancestor when it was forked
    logged_under: "LiveAgent | None" = None  # the agent of its exec event, if it has one

    @property
    def agent(self) -> "LiveAgent | None":
        return self.own or self.belongs_to


@dataclass(slots=True, eq=False)
class CapturedConnection:
    process: WatchedProcess
    ports: tuple[int, int] | None  # the local and the remote one; of TLS, unknown until its first bytes have left
    is_closed: bool = False
    is_shut_down: bool = False  # root has found the socket with these ports, and cut it
    # Under HTTP/2, the conversations of its latest requests.
    conversations: deque[str] = field(default_factory=lambda: deque(maxlen=128))


class CallInFlight(NamedTuple):
    conversation: str
    connection: CapturedConnection
    is_replying: Callable[[], bool]


@dataclass(slots=True, eq=False)
class LiveAgent:
    name: str
    process: WatchedProcess
    gateway: bool = False
    is_server: bool = False  # its profile says that it works for several terminals, though it listens on no port
    has_ended: bool = False
    born: int = 0  # when its process began, in the log's time
    calls: dict[int, CallInFlight] = field(default_factory=dict)
    has_called: bool = False  # a request of its own to a model has been read
    child_has_called: bool = False  # or one of an agent that it started
    script: str = ""  # the script or module that it runs, if it is an interpreter
    folder: str = ""  # where it worked when root was last asked
    supervisor: str = ""  # "<program>-<pid>" of what started it, unless a person did
    run_name: str = ""  # from --name
    quota: dict[str, float] = field(default_factory=dict)  # how full each window of its subscription is, from 0 to 1
    has_hook: bool = False  # one has called
    sessions: LRUCache[str, str] = field(default_factory=lambda: LRUCache(1024))  # its own id for each conversation
    was_heard: bool = False  # since it was last reported blind

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def uid(self) -> int:
        return self.process.uid

    @property
    def aliases(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.script, self.run_name)))

    @property
    def names(self) -> tuple[str, ...]:
        """All that a glob in the configuration is matched against."""
        return self.name, self.name.rpartition("-")[0], *self.aliases

    @property
    def outer(self) -> "LiveAgent | None":
        """The live agent that started this one, if any."""
        outer = self.process.belongs_to
        return outer if outer and not outer.has_ended else None

    @property
    def is_unnamed_gateway(self) -> bool:
        """It forwards other programs' calls, and no flag says that it is meant."""
        return self.gateway and not self.process.named


@dataclass(slots=True)
class AgentTable:
    tree: Tree[WatchedProcess] = field(default_factory=Tree)
    live: dict[str, LiveAgent] = field(default_factory=dict)  # by name
    last_ended: deque[LiveAgent] = field(default_factory=lambda: deque(maxlen=64))

    def agent_at(self, pid: int) -> LiveAgent | None:
        """The agent that is this very process."""
        process = self.tree.get(pid)
        return process.own if process else None
