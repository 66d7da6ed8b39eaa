"""Finds an agent's supervisor: the process that starts it again and again. The judge follows a loop across those runs.

That is the agent's parent, unless the parent too is new at each run, as `timeout`, `uv run`, a subshell and cron's
`sh -c` are. Then it is the nearest process that the last run also had above it. A person or a model may be behind that
one, or behind an interactive shell, so it counts only if it is a script, or restarts the agent at once or on time.
"""

from dataclasses import dataclass

from cachetools import LRUCache

from collector.host.agent_table import LiveAgent
from collector.worker.clock import Clock

_AT_ONCE_MS = 1000
_SAME_PAUSE_MS = 100
_SAME_INTERVAL = 0.01
_MOST_RUNS = 4096


@dataclass(slots=True)
class _Run:
    """The latest run of one program under one process."""

    began: int
    pause: int | None = None  # since the run before it ended
    interval: int | None = None  # since that one began
    ended: int | None = None
    is_on_time: bool = False  # it began at once, or after the same pause or interval as the one before

    def follow(self, last: "_Run") -> None:
        if last.ended is None or self.began < last.ended:
            return
        self.pause, self.interval = self.began - last.ended, self.began - last.began
        slack = _AT_ONCE_MS if last.is_on_time else _SAME_PAUSE_MS  # a busy host is late now and then
        has_same_pause = last.pause is not None and abs(self.pause - last.pause) < slack
        has_same_interval = abs(self.interval - (last.interval or 0)) < _SAME_INTERVAL * self.interval
        self.is_on_time = self.pause < _AT_ONCE_MS or has_same_pause or has_same_interval


class Supervisors:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._runs: LRUCache[tuple[object, ...], _Run] = LRUCache(_MOST_RUNS)
        self._open: dict[LiveAgent, list[_Run]] = {}

    def on_start(self, agent: LiveAgent) -> str:
        """The name of its supervisor; empty if a person started it."""
        process, self._open[agent] = agent.process, []
        if not process.ancestors:
            return ""
        parent, below = process.ancestors[0], process.birth
        supervisor, has_met_last_run = "" if parent.interactive else parent.name, False
        for above in process.ancestors:
            key = above.pid, above.birth, process.uid, process.program.name, process.program.script
            last, self._runs[key] = self._runs.get(key), (run := _Run(self._clock.at(below)))
            self._open[agent].append(run)
            if last and not has_met_last_run:
                run.follow(last)
                has_met_last_run, is_script = True, above.is_shell and not above.interactive
                supervisor = above.name if is_script or run.is_on_time else supervisor
            below = above.birth
        return supervisor

    def on_end(self, agent: LiveAgent, time: int) -> None:
        for run in self._open.pop(agent, ()):
            run.ended = time
