"""The few ptrace requests that holding a process takes. All must come from one thread."""

import ctypes
import os
from collections.abc import Iterator

CONT, DETACH = 7, 17
SET_OPTIONS, _GET_EVENT_MESSAGE, SEIZE, INTERRUPT, LISTEN = 0x4200, 0x4201, 0x4206, 0x4207, 0x4208
EVENT_FORK, EVENT_VFORK, EVENT_CLONE, EVENT_EXEC, EVENT_STOP = 1, 2, 3, 4, 128
FOLLOW = 1 << EVENT_FORK | 1 << EVENT_VFORK | 1 << EVENT_CLONE | 1 << EVENT_EXEC
KILL_WITH_TRACER = 1 << 20

# __WCLONE leaves the collector's own children alone; a tracee is reported whatever the flag says.
_ONLY_TRACEES = -0x80000000
_MOST_REPORTS = 1000

_ptrace = ctypes.CDLL(None).ptrace
_ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
_ptrace.restype = ctypes.c_long


def request(what: int, thread: int, data: int = 0) -> bool:
    """Says whether it worked. A tracee can die at any moment."""
    return bool(_ptrace(what, thread, None, data) == 0)


def event_message(thread: int) -> int:
    """At a fork or clone, the new thread's id; at an exec, the id that the thread had before."""
    message = ctypes.c_ulong()
    request(_GET_EVENT_MESSAGE, thread, ctypes.addressof(message))
    return message.value


def reports() -> Iterator[tuple[int, int]]:
    """The threads that have stopped or ended, each with its status."""
    for _ in range(_MOST_REPORTS):
        try:
            thread, status = os.waitpid(-1, os.WNOHANG | _ONLY_TRACEES)
        except ChildProcessError:
            return
        if not thread:
            return
        yield thread, status
