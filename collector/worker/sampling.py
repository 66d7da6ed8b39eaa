"""Reads the CPU time and memory of each agent's processes, and says which readings are worth an event."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import psutil

STOPPED = {"stopped": True}
_BUSY = 0.02  # of one core, as for the hang watcher
_CHANGE = 0.02  # of memory or CPU time, so that limits on them are kept this closely
_QUIET_MS = 900_000


def usage_of(pids: list[int]) -> dict[str, Any]:
    """The first pid is the agent's. A command that waits for approval, or a paused sub-agent, stops it too.

    A command that a signal has stopped does not: one that wants the terminal hangs in just that way.
    """
    cpu_seconds, rss_bytes, is_stopped = 0.0, 0, False
    for pid in pids:
        with contextlib.suppress(psutil.Error), (process := psutil.Process(pid)).oneshot():
            cpu_seconds += sum(process.cpu_times()[:4])
            rss_bytes += process.memory_info().rss
            status = process.status()
            is_stopped |= status == psutil.STATUS_TRACING_STOP or (status == psutil.STATUS_STOPPED and pid == pids[0])
    usage = {"cpu_seconds": round(cpu_seconds, 2), "rss_bytes": rss_bytes, "processes": len(pids)}
    return usage | STOPPED if is_stopped else usage


@dataclass
class SampleFilter:
    """Thins out one agent's samples: while the agent is idle, one passes every fifteen minutes."""

    _logged: tuple[int, dict[str, Any]] | None = None
    _read: tuple[int, float] = (0, 0.0)
    _watch_until: int = 0

    def is_news(self, now: int, usage: dict[str, Any]) -> bool:
        (then, cpu_before), self._read = self._read, (now, usage["cpu_seconds"])
        logged_at, logged = self._logged or (now - _QUIET_MS, usage | {"processes": 1})
        is_busy = usage["cpu_seconds"] - cpu_before > _BUSY * (now - then) / 1000
        has_new_processes = usage["processes"] != logged["processes"]
        # A command that works in bursts is told from one that hangs only if no reading is left out.
        if usage["processes"] == 1:
            self._watch_until = 0
        elif has_new_processes or (is_busy and now < self._watch_until):
            self._watch_until = now + _QUIET_MS
        is_due = now < self._watch_until or now - logged_at >= _QUIET_MS
        if is_due or is_busy or has_new_processes or any(_changes(logged, usage)):
            self._logged = now, usage
            return True
        return False


def _changes(before: dict[str, Any], after: dict[str, Any]) -> Iterable[bool]:
    yield before.get("stopped") != after.get("stopped")
    for name, least in (("cpu_seconds", 2), ("rss_bytes", 1 << 20)):
        yield abs(after[name] - before[name]) > max(least, _CHANGE * before[name])
