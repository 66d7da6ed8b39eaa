"""What the view model remembers of one agent. Every part is bounded, and shrinks again when the agent ends."""

from collections import deque
from collections.abc import Sized
from dataclasses import dataclass
from typing import Any

from analyzer.config import Budget
from analyzer.events import exit_code_of
from analyzer.report.model import SIGNALS, ActionRow
from analyzer.report.totals import AgentTotals, Spend
from analyzer.usage import CallUsage
from collector.dashboard.series import COMMANDS, USD, Activity, Recent, Series

_LONGEST_TEXT = 300
_MOST_RUNNING = 200
_MOST_EXITED = 60
_MOST_COMMANDS = 256
_COMMANDS_AFTER_END = 12
_STEPS_TO_MOVE_ON = 5
_RESTRAINTS = {"pause": "paused", "block": "blocked", "throttle": "throttled", "hold": "held"}


@dataclass(slots=True)
class ProcessRow:
    pid: int
    ppid: int | None
    command: str
    start: int
    end: int | None = None
    status: int | None = None  # negative for a signal


@dataclass(slots=True)
class CommandRuns:
    first: int
    count: int = 1
    times: Series | None = None  # made at the second run: most commands have none


class AgentHistory:
    def __init__(self, totals: AgentTotals, hosts: Sized, now: int) -> None:
        """`hosts` are all those in the view model, now and later."""
        self.totals, self.budget = totals, Budget()
        self.version = 0  # grows with each batch of its events
        self._hosts = hosts
        self.first = self.last = now
        self.activity = Activity(most=200)
        self.about: dict[str, Any] = {}  # from its start and its latest sample
        self.has_ended = self.was_signalled = False
        self.restraint = self.blind = ""
        self.commands: dict[str, CommandRuns] = {}
        self.running: dict[int, ProcessRow] = {}
        self.exited: deque[ProcessRow] = deque(maxlen=_MOST_EXITED)
        self._call_times: deque[int] = deque(maxlen=_STEPS_TO_MOVE_ON)
        self._command_times: deque[int] = deque(maxlen=_STEPS_TO_MOVE_ON)

    @property
    def id(self) -> str:
        name, host = self.totals.name, self.totals.host
        return f"{name}@{host}" if host and len(self._hosts) > 1 else name

    def names(self) -> tuple[str, str]:
        return self.id, f"{self.totals.name}@{self.totals.host}"

    def spend(self) -> Spend:
        return Spend.sum(self.totals.spend.values())

    def on_call(self, now: int, usage: CallUsage) -> None:
        self.activity.add_call(now, usage)
        self._call_times.append(now)

    def on_command(self, now: int, text: str) -> None:
        self.activity.add_command(now)
        self._command_times.append(now)
        known = self.commands.get(text := text[:_LONGEST_TEXT])
        if known is None:
            if len(self.commands) >= _MOST_COMMANDS:
                self._keep_commands(_MOST_COMMANDS // 4)
            self.commands[text] = CommandRuns(now)
            return
        if known.times is None:
            known.times = Series(most=100)
            known.times.at(known.first)[COMMANDS] += 1
        known.count += 1
        known.times.at(now)[COMMANDS] += 1

    def on_exec(self, pid: int, now: int, data: dict[str, Any]) -> None:
        command = str(data.get("exec") or data.get("path") or "")[:_LONGEST_TEXT]
        if pid in self.running:
            self.running[pid].command = command
            return
        if len(self.running) >= _MOST_RUNNING:  # exits can be lost or filtered out
            self.exited.append(self.running.pop(next(iter(self.running))))
        parent = data.get("ppid")
        self.running[pid] = ProcessRow(pid, parent if type(parent) is int else None, command, now)

    def on_exit(self, pid: int, now: int, data: dict[str, Any]) -> None:
        if process := self.running.pop(pid, None):
            process.end, process.status = now, exit_code_of(data)
            self.exited.append(process)

    def on_lifecycle(self, pid: int, data: dict[str, Any]) -> None:
        if data["type"] == "end":
            self._end(data)
            return
        if data["type"] == "start":
            self.has_ended = self.was_signalled = False
            self.about = {"pid": pid}
        elif data["type"] == "running":
            self.about["pid"] = pid
            self.blind = self.blind or ("an earlier file of the log has the reason" if data.get("blind") else "")
        for name in ("command", "container", "parent_agent"):
            if data.get(name):
                self.about[name] = str(data[name])[:_LONGEST_TEXT]
        self.about |= {
            name: data[name] for name in ("cpu_seconds", "rss_bytes") if type(data.get(name)) in (int, float)
        }

    def on_action(self, done: ActionRow) -> None:
        action, result = done.action, done.result
        if not done.had_effect():
            return
        if action in _RESTRAINTS and result != "delayed":  # one request that waited its turn
            self.restraint = _RESTRAINTS[action]
        elif action in ("resume", "allow") or (action in ("approve", "deny") and self.restraint == "held"):
            self.restraint = ""
        elif action in SIGNALS:
            self.restraint, self.was_signalled = "", True
            self.has_ended |= result == "stopped"

    def has_moved_on(self, since: int) -> bool:
        """Whether the agent has made several calls, or run several commands, since that time."""
        steps = (self._call_times, self._command_times)
        return any(len(times) == _STEPS_TO_MOVE_ON and times[0] > since for times in steps)

    def budgets(self, now: int) -> list[dict[str, Any]]:
        """Each limit that is set, and how much of it is used."""
        spend = self.spend()
        used = {
            "usd": spend.figures()["cost_usd"],
            "usd_per_hour": self.activity.recent.last_hour(USD, now) if self.budget.usd_per_hour else 0,
            "tokens": spend.input_tokens + spend.output_tokens,
            "iterations": spend.calls,
            "seconds": (self.last - self.first) / 1000,
        }
        limits = {name: getattr(self.budget, name) for name in used}
        return [{"name": name, "used": used[name], "limit": limit} for name, limit in limits.items() if limit]

    def _end(self, data: dict[str, Any]) -> None:
        self.has_ended, self.restraint = True, ""
        self.about["status"] = exit_code_of(data)
        self._keep_commands(_COMMANDS_AFTER_END)
        if not self.budget.usd_per_hour:
            self.activity.recent = Recent()

    def _keep_commands(self, most: int) -> None:
        repeated = [entry for entry in self.commands.items() if entry[1].times]
        self.commands = dict(sorted(repeated, key=lambda entry: -entry[1].count)[:most])
