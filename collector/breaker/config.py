"""The `breaker` section of the configuration."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BreakerConfig:
    protect: tuple[str, ...] = ()  # names of programs that are never signalled, beside the built-in ones
    stop_shared: bool = False  # also stop a process that serves other active conversations
    grace_seconds: float = 10  # how long an interrupted agent gets to exit before its result is logged

    def __post_init__(self) -> None:
        if self.grace_seconds <= 0:
            raise ValueError("grace_seconds must be above 0")
        if "" in self.protect:
            raise ValueError("protect holds an empty name")
