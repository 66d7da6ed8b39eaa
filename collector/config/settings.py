"""All that one trace obeys: the configuration file, with the flags of `collector trace` laid over it."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from analyzer.config import Budget, DetectionConfig, SpendingLimits
from analyzer.profiles import Profile, with_additions
from collector.config import Config
from collector.config.breaker import HALTING, BreakerConfig, RungName
from collector.host import paths
from collector.host.selection import ProcessSelection

LIMIT_FLAGS = {"usd": "--max-cost", "tokens": "--max-tokens", "iterations": "--max-calls", "seconds": "--max-time"}


@dataclass(frozen=True)
class Settings:
    file: Config = field(default_factory=Config)  # as it was read. Use `config`, which has the flags too
    config_file: str | None = None
    selection: ProcessSelection = field(default_factory=ProcessSelection)
    ssl: bool = True
    process: bool = True
    filters: dict[str, str] = field(default_factory=dict)  # by event type
    log_file: str = paths.LOG
    max_log_bytes: int | None = None  # None: only retention rotates the log
    content: str = "preview"
    ladder: tuple[RungName, ...] | None = None  # empty for `--break none`
    break_after: int | None = None
    budget: dict[str, Any] = field(default_factory=dict)  # by the name of each limit
    calls_per_minute: float | None = None
    quota_percent: float | None = None
    name: str = ""  # of the run under `trace -- CMD`
    metrics_port: int | None = None
    dry_run: bool = False
    duration: float | None = None
    server_port: int | None = None  # None: no dashboard
    quiet: bool = False
    is_service: bool = False  # systemd started it, and will start it again
    launched: int = 0  # the pid of `trace -- CMD`'s command

    @cached_property
    def config(self) -> Config:
        detection, breaker = self.file.detection, self.file.breaker
        budget = detection.budget if self.launched else replace(detection.budget, **self.budget)
        detection = replace(detection, break_after=self.break_after or detection.break_after, budget=budget)
        ladder = breaker.ladder if self.ladder is None else self.ladder
        if self.dry_run and not ladder and not any(rule.ladder for rule in breaker.rules):
            ladder = ("kill",)
        breaker = replace(breaker, ladder=ladder, calls_per_minute=self.calls_per_minute or breaker.calls_per_minute)
        breaker = replace(breaker, quota_percent=self.quota_percent or breaker.quota_percent)
        return replace(self.file, detection=detection, breaker=breaker)

    @property
    def breaker(self) -> BreakerConfig:
        return self.config.breaker

    @property
    def detection(self) -> DetectionConfig:
        return self.config.detection

    @cached_property
    def profiles(self) -> list[Profile]:
        return list(with_additions(self.detection.profiles).values())

    @property
    def has_default_log(self) -> bool:
        return os.path.abspath(self.log_file) == paths.LOG

    @property
    def only_alerts(self) -> bool:
        """`--break none` was given: nothing is done to a process but by hand."""
        return self.ladder == ()

    @cached_property
    def command_budget(self) -> SpendingLimits | None:
        """Under `trace -- CMD` the flags limit the command as a whole, not each of its agents."""
        return SpendingLimits(**self.budget) if self.launched and (self.budget or self.quota_percent) else None

    @property
    def stops_command(self) -> bool:
        return bool(self.command_budget) and not self.only_alerts

    @cached_property
    def has_policy(self) -> bool:
        policy = self.detection.policy
        is_set = policy.deny or policy.allow or policy.deny_destructive or self.breaker.hold
        return bool(is_set) and not self.only_alerts

    @cached_property
    def is_automatic(self) -> bool:
        """Whether anything may be done to a process that nobody asked for by hand."""
        has_rate = self.breaker.calls_per_minute or any(rule.calls_per_minute for rule in self.breaker.rules)
        return self.has_policy or (bool(self._rungs or has_rate) and not self.only_alerts)

    @cached_property
    def may_halt(self) -> bool:
        """Whether a verdict can keep an agent from its next request."""
        return not (self.only_alerts or self.dry_run or self._rungs.isdisjoint(HALTING))

    @cached_property
    def has_agent_budgets(self) -> bool:
        return any(budget != Budget() for budget in self._agent_budgets)

    @cached_property
    def has_dollar_limit(self) -> bool:
        own, shared = self._agent_budgets, self.breaker.budgets
        budgets = [*own, *(it.conversation for it in own), self.command_budget, shared.host, shared.user]
        return any(budget and (budget.usd or budget.usd_per_hour) for budget in (*budgets, *shared.users.values()))

    @property
    def _agent_budgets(self) -> list[Budget]:
        return [self.detection.budget, *filter(None, (override.budget for override in self.detection.overrides))]

    @property
    def _rungs(self) -> set[str]:
        """Every rung that can be taken. A command's limit implies kill, and a conversation's limit cut.

        Any other limit takes a pause in place of a cut.
        """
        rungs: set[str] = {*self.breaker.ladder, *(rung for rule in self.breaker.rules for rung in rule.ladder or ())}
        implied = {"kill": self.stops_command, "cut": any(budget.conversation for budget in self._agent_budgets)}
        has_limit = self.has_agent_budgets or self.breaker.budgets.are_set or self.breaker.quota_percent is not None
        implied["pause"] = "cut" in rungs and has_limit
        return rungs | {rung for rung, is_implied in implied.items() if is_implied}
