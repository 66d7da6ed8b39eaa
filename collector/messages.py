"""Every message between the root process and its worker.

Root tells the worker what happened, in order, through a pipe. Times are nanoseconds since boot. Traffic is passed on as
the kernel's own record, a `bytes`. Only watched processes are spoken of: those that a flag selects or that sent
something like a request, and their descendants.

The worker makes requests on a socket, and waits for the `Answer` to each. It parses hostile bytes, so root does not
trust it: requests travel as JSON, and their types are checked.
"""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import msgspec

from collector.config import Config
from collector.host.allowed import Allowed
from collector.host.ancestors import Ancestor
from collector.host.programs import Program
from collector.host.spending import SpendingFile

# From root to the worker.


class Appeared(NamedTuple):
    """A process was forked by a watched one, or has come under watch."""

    time: int
    pid: int
    ppid: int
    birth: int
    uid: int
    program: Program
    is_fork: bool = False  # it still runs its parent's program
    selected: bool = False  # the flags make it an agent
    named: bool = False  # by --comm or --pid
    container: str = ""
    pod: str = ""
    ancestors: tuple[Ancestor, ...] = ()  # nearest first; not told of a watched process's fork


class Executed(NamedTuple):
    time: int
    pid: int
    uid: int
    program: Program
    selected: bool = False
    named: bool = False


class Exited(NamedTuple):
    time: int
    pid: int
    status: int | None  # as wait() gives it; None when its exit record was lost
    oom: bool = False  # the OOM killer chose it


class Changed(NamedTuple):
    time: int
    pid: int
    change: str  # write, rename or delete
    path: str
    old_path: str = ""  # of a rename


class Unseen(NamedTuple):
    """A process sent TLS data that no probe saw."""

    time: int
    pid: int
    comm: str
    path: str
    peer: str  # address and port
    hello: bytes  # its ClientHello, if that was seen
    reason: str


class Lost(NamedTuple):
    time: int
    counts: dict[str, int]
    until: int = 0  # if more than traffic was lost: records up to this time may have gaps between them
    pid: int = 0  # if the gaps are only in the agent of this process


class Tick(NamedTuple):
    """Each request of the worker's wakes both processes once more, so root says which are worth making."""

    time: int
    log_needs_care: bool = False
    wants_sign_of_life: bool = False


class Attached(NamedTuple):
    """Every probe is on, and all that was running has been announced."""

    time: int


class AtExec(NamedTuple):
    """A process waits before the first instruction of this command, until the worker sends `Decide`."""

    pid: int
    argv: tuple[str, ...]
    cwd: str


class AtGate(NamedTuple):
    """An agent waits at the request gate, until the worker has read this far and sends `CaughtUp`."""

    pid: int
    serial: int


class AskedToExit(NamedTuple):
    """A paused agent was sent a signal that asks it to exit."""

    pid: int
    signal: str


class StillPaused(NamedTuple):
    """An earlier collector paused this agent, and nobody has resumed it."""

    time: int
    pid: int
    until: float | None


class Called(NamedTuple):
    """A message on the control socket. The worker sends `Reply`."""

    time: int
    ticket: int
    uid: int
    lineage: tuple[tuple[int, bool], ...]  # the caller and its ancestors, and whether each is an interactive shell
    message: bytes


class Restored(NamedTuple):
    """Spending that an earlier trace saved."""

    name: str
    spending: SpendingFile


class Reloaded(NamedTuple):
    """The configuration file was read again. Without `file`, that failed."""

    file: Config | None
    reason: str


Message = (Attached | Appeared | Executed | Exited | Changed | Unseen | Lost | Tick | bytes) | (
    AtExec | AtGate | AskedToExit | StillPaused | Called | Restored | Reloaded
)

# From the worker to root.

HoldKind = Literal["pause", "throttle", "policy", "circuit"]
Verdict = Literal["run", "end", "hold"]


class Request(msgspec.Struct, tag=True):
    """A new kind is a subclass, and a case in root/services.py or root/enforce/enforcer.py."""


class Ready(Request):
    """All that came before `Attached` is in the log."""


class Failed(Request):
    reason: str  # why the worker cannot start


class Finished(Request):
    counts: dict[str, int]


class Alive(Request):
    """The answer to a tick that wants a sign of life."""


class IgnoreStream(Request):
    """Stop copying this connection until its next request: it carries no model traffic."""

    stream: int
    requests: int


class ListPorts(Request):
    pid: int


class WatchFiles(Request):
    pid: int


class FindFolder(Request):
    """Answered with the folder that the process works in now, as the one path."""

    pid: int


class RenewLog(Request):
    """Answered with a new file: always if `rotate`, otherwise if one is due or the old one was taken away."""

    rotate: bool


class OpenLogCopy(Request):
    """Answered with the file for this user's own events, if the user needs one."""

    uid: int


class Save(Request):
    """A part of the new text of a spending file."""

    name: str
    chunk: str
    is_last: bool


class ListAllowed(Request):
    uid: int | None  # None: those of every user


class KeepAllowed(Request):
    """Served, like `Forget`, only while this user or root waits on the control socket."""

    uid: int
    repetition: str
    command: str


class Forget(Request):
    uid: int
    repetition: str


class ListTranscripts(Request):
    """Asks for the transcripts that the agent holds open."""

    pid: int


class OpenTranscript(Request):
    pid: int
    path: str


class SendSignal(Request):
    """To a process and its descendants. `line` is for its terminal."""

    pid: int
    birth: int
    action: str  # interrupt, terminate or kill
    line: str = ""
    above: int = 0  # for a wrapper, which need not be watched: the agent below it. Only the wrapper itself is meant


class Hold(Request):
    """A pause holds a tree still, and a throttle one process. Under the other kinds each exec in the tree waits."""

    pid: int
    birth: int
    kind: HoldKind
    seconds: float | None = None  # None: until `Release`
    line: str = ""
    above: int = 0  # as in `SendSignal`


class KeepPause(Request):
    """Makes a pause outlast the collector."""

    pid: int
    until: float | None


class CutConnection(Request):
    pid: int
    birth: int
    ports: tuple[int, int]  # the local and the remote one
    line: str = ""


class Release(Request):
    pid: int
    kind: HoldKind


class UseGate(Request):
    """Whether this agent may be kept at the request gate."""

    pid: int
    is_on: bool


class NearLimit(Request):
    """Keep this agent at the request gate from now on, however slow its turns are."""

    pid: int


class CaughtUp(Request):
    pid: int
    serial: int


class Decide(Request):
    pid: int
    verdict: Verdict
    line: str = ""
    agent: int = 0  # on whose terminal to say that a command is held


class ShareAction(Request):
    """Tell the other collectors on this host what the breaker did, for their logs."""

    action: str
    target: list[int]
    reason: str
    result: str


class Reply(Request):
    ticket: int
    answer: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Answer:
    target: list[int] = field(default_factory=list)  # the pids that were acted on
    spared: str = ""  # why root never touches this process
    failed: str = ""
    is_dry: bool = False  # `target` would have been acted on
    ports: list[int] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    allowed: list[Allowed] = field(default_factory=list)
    file: int | None = None  # a descriptor


_KINDS: Any = functools.reduce(operator.or_, Request.__subclasses__())
# Raises ValueError for anything but a well-formed request.
decode_request: Callable[[bytes], Request] = msgspec.json.Decoder(_KINDS).decode
