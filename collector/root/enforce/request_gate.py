"""Keeps an agent whose turns are quicker than a verdict from running ahead of the worker.

Root reads no traffic: a turn begins where a write of some size follows a read. While its turns are quick the agent is
traced, and the kernel stops its calling thread before each TLS request, or as it reads a plain reply. That thread goes
on once the worker has read all that came before. An agent near a limit is always gated: an SDK sends its next request
2 ms after a reply.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from collector.host import records
from collector.messages import AtGate
from collector.root.bpf.kernel import Kernel
from collector.root.enforce.holds import REQUEST_GATE, Holds
from collector.root.watch.processes import Process

# A verdict can take this long. No model answers so soon, but an error, a cache or a mock does.
_QUICK_NS = 50_000_000
_SMALLEST_REQUEST = 100  # more than the frames that only keep HTTP/2 or a WebSocket going
_GATED_SECONDS = 1.0  # after its last quick turn
_VERDICT_SECONDS = 0.1  # the longest wait in one turn, however far behind the worker is


@dataclass(slots=True)
class _Turn:
    began: int
    is_quick: bool
    is_answered: bool = False


class RequestGate:
    def __init__(self, kernel: Kernel, holds: Holds, tell: Callable[[AtGate], None]) -> None:
        self._kernel = kernel
        self._holds = holds
        self._tell = tell
        # Of every client: by the time that the worker knows one for an agent, it may be running away.
        self._turns: dict[int, _Turn] = {}
        self._allowed: dict[int, Process] = {}
        self._gated: dict[int, float] = {}  # until when
        self._waiting: dict[int, tuple[int, float]] = {}  # for which message, and until when
        self._near_limit: set[int] = set()
        self._untold: set[int] = set()
        self._serial = 0

    @property
    def next_due(self) -> float:
        return min([*self._gated.values(), *(end for _, end in self._waiting.values())], default=float("inf"))

    def allow(self, process: Process) -> None:
        self._allowed[process.pid] = process
        if (turn := self._turns.get(process.pid)) and turn.is_quick:
            self._on_quick_turn(process)

    def keep_gated(self, process: Process) -> None:
        self._near_limit.add(process.pid)
        self._on_quick_turn(process)

    def forbid(self, pid: int) -> None:
        self._allowed.pop(pid, None)
        if pid not in self._near_limit:
            self._ungate(pid)

    def on_exit(self, pid: int) -> None:
        self._turns.pop(pid, None)
        self._near_limit.discard(pid)
        self.forbid(pid)

    def let_go(self) -> None:
        self._near_limit.clear()
        for pid in [*self._allowed, *self._gated]:
            self.forbid(pid)

    def on_traffic(self, chunk: Any) -> None:
        turn = self._turns.get(chunk.pid)
        if chunk.kind == records.RECEIVED and turn:
            turn.is_answered = True
        elif chunk.kind == records.SENT and chunk.size >= _SMALLEST_REQUEST and (not turn or turn.is_answered):
            is_quick = bool(turn and chunk.time - turn.began < _QUICK_NS)
            self._turns[chunk.pid] = _Turn(chunk.time, is_quick)
            if is_quick and (process := self._allowed.get(chunk.pid)):
                self._on_quick_turn(process)

    def announce(self) -> None:
        """Tells the worker which agents have come to the gate. Call after draining the ring."""
        for pid in self._untold & self._waiting.keys():
            self._tell(AtGate(pid, self._waiting[pid][0]))
        self._untold.clear()

    def on_caught_up(self, pid: int, serial: int) -> None:
        if pid in self._waiting and self._waiting[pid][0] == serial:
            self._release(pid)

    def collect(self, now: float) -> None:
        """Notes the threads that have come to the gate, and ends waits that are over. Call after polling the holds."""
        while self._holds.at_request_gate:
            self._wait(self._holds.at_request_gate.pop())
        for pid in [pid for pid, (_, end) in self._waiting.items() if end <= now]:
            self._release(pid)
        for pid in [pid for pid, end in self._gated.items() if end <= now]:
            self._ungate(pid)

    def _on_quick_turn(self, process: Process) -> None:
        pid = process.pid
        if pid not in self._gated:
            if not self._holds.add(pid, process.birth, {(REQUEST_GATE, pid)}):
                self.forbid(pid)
                return
            self._kernel.gate(pid)
        self._gated[pid] = float("inf") if pid in self._near_limit else time.monotonic() + _GATED_SECONDS

    def _wait(self, pid: int) -> None:
        self._serial += 1
        self._waiting[pid] = (self._serial, time.monotonic() + _VERDICT_SECONDS)
        self._untold.add(pid)

    def _release(self, pid: int) -> None:
        if self._waiting.pop(pid, None):
            self._holds.open_gate(pid)

    def _ungate(self, pid: int) -> None:
        self._release(pid)
        if self._gated.pop(pid, None):
            self._kernel.ungate(pid)
            self._holds.remove((REQUEST_GATE, pid))
