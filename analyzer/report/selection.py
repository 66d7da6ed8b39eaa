"""What --since, --until and --agent leave in a report. They narrow what is shown, never what is detected."""

from dataclasses import dataclass
from fnmatch import fnmatchcase


@dataclass(frozen=True, slots=True)
class Selection:
    since: int = -(2**64)
    until: int = 2**64
    agents: tuple[str, ...] = ()

    def has_agent(self, agent: str, host: str | None) -> bool:
        """A pattern is a name, the name's beginning up to a dash, or a glob; `@HOST` may follow."""
        return not self.agents or any(_matches(pattern, agent, host) for pattern in self.agents)

    def has(self, timestamp: int, agent: str, host: str | None) -> bool:
        return self.since <= timestamp <= self.until and self.has_agent(agent, host)


def _matches(pattern: str, agent: str, host: str | None) -> bool:
    name, at, where = pattern.rpartition("@")
    if at and host is not None:
        return fnmatchcase(host, where) and _matches(name or "*", agent, None)
    return agent == pattern or agent.startswith(f"{pattern}-") or fnmatchcase(agent, pattern)
