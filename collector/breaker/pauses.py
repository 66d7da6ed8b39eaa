"""Paused agents, and what ends each pause: a hand, the cool-down, a signal to exit, or the end of the trace."""

import contextlib
import re
import signal
from dataclasses import dataclass
from pathlib import Path

from analyzer.report.words import duration
from collector.breaker.surroundings import Answer, Cause, Surroundings, Suspect, record, refusal

_TO_EXIT = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


@dataclass(slots=True)
class _Pause:
    suspect: Suspect
    cause: Cause
    target: list[int]
    until: float | None


class Pauses:
    def __init__(self, around: Surroundings) -> None:
        self._around = around
        self._paused: dict[str, _Pause] = {}

    def state(self, agent: str) -> str:
        if not (pause := self._paused.get(agent)):
            return ""
        left = f", {max(0, pause.until - self._around.now()) / 1000:.0f} s left" if pause.until else ""
        return f"paused{left}"

    def pause(self, suspect: Suspect, cause: Cause, seconds: float | None) -> Answer:
        """Without `seconds`, until it is resumed by hand. A pause that is under way is never made shorter."""
        until = seconds and self._around.now() + 1000 * seconds
        earlier = self._paused.get(suspect.name)
        if earlier and (not earlier.until or (until and until <= earlier.until)):
            return {"target": earlier.target}
        span = f"for {duration(1000 * seconds)}" if seconds else "until it is resumed"
        line = f"paused {suspect.name} {span} ({cause.brief}). In another terminal: collector resume {suspect.pid}"
        answer = self._around.ask_root("hold", pid=suspect.pid, birth=suspect.birth, kind="pause", line=line)
        if not refusal(answer):
            self._paused[suspect.name] = _Pause(suspect, cause, answer["target"], until)
            record(self._around, suspect, "pause", cause, f"paused {span}", answer["target"])
        return answer

    def resume(self, agent: str, reason: str) -> None:
        if pause := self.forget(agent):
            cause = Cause(reason, incident=pause.cause.incident)
            record(self._around, pause.suspect, "resume", cause, "resumed", pause.target)

    def forget(self, agent: str) -> _Pause | None:
        if pause := self._paused.pop(agent, None):
            self._around.ask_root("release", pid=pause.suspect.pid, kind="pause")
        return pause

    def tick(self, now: int) -> None:
        for agent, pause in list(self._paused.items()):
            if pause.until and now >= pause.until:
                self.resume(agent, "the cool-down is over")
            elif waiting := _waiting_signal(pause.suspect.pid):
                self.resume(agent, f"it was sent {waiting.name}, which it cannot handle while paused")

    def close(self) -> None:
        for agent in list(self._paused):
            self.resume(agent, "the trace ended")


def _waiting_signal(pid: int) -> signal.Signals | None:
    """Ctrl-C and `systemctl stop` must work on a paused agent."""
    with contextlib.suppress(OSError, KeyError):
        masks = dict(re.findall(rb"^(ShdPnd|SigIgn):\s*(\w+)", Path(f"/proc/{pid}/status").read_bytes(), re.MULTILINE))
        pending = int(masks[b"ShdPnd"], 16) & ~int(masks[b"SigIgn"], 16)
        return next((number for number in _TO_EXIT if pending >> (number - 1) & 1), None)
    return None
