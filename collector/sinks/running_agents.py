"""What a log file must be told of the agents that began in an earlier one, since it may be read alone."""

from collections import Counter
from dataclasses import dataclass, field

from cachetools import FIFOCache

from analyzer.events import Event
from analyzer.fingerprints import SHELL

_MOST_ENDED = 4096
_MOST_SHELLS = 256


@dataclass(slots=True)
class _Running:
    start: Event
    shells: set[int] = field(default_factory=set)  # those that it feeds commands to
    is_blind: bool = False

    @property
    def uid(self) -> int:
        return int(self.start["data"].get("uid", 0))


class RunningAgents:
    def __init__(self) -> None:
        self.by_user: Counter[int] = Counter()
        self._agents: dict[str, _Running] = {}
        self._ended: FIFOCache[str, int] = FIFOCache(_MOST_ENDED)  # an agent's commands may outlive it

    def names(self) -> set[str]:
        return set(self._agents)

    def owner_of(self, event: Event) -> int | None:
        if _is_start(event):
            return int(event["data"].get("uid", 0))
        agent = self._agents.get(event["agent"])
        return agent.uid if agent else self._ended.get(event["agent"])

    def introduction(self, event: Event) -> Event | None:
        """The `agent running` that goes before this event, the first of its agent in a file."""
        if _is_start(event) or not (agent := self._agents.get(event["agent"])):
            return None
        state = {"type": "running", "shells": sorted(agent.shells), "blind": agent.is_blind}
        return {**agent.start, "timestamp": event["timestamp"], "data": agent.start["data"] | state}

    def follow(self, event: Event) -> None:
        name, data = event["agent"], event["data"]
        kind, agent = (event["event_type"], data["type"]), self._agents.get(name)
        if agent and kind in (("agent", "start"), ("agent", "end")):
            self._ended[name] = self._agents.pop(name).uid
            self.by_user[agent.uid] -= 1
        if name and kind == ("agent", "start"):
            self._agents[name] = agent = _Running(event)
            self.by_user[agent.uid] += 1
        elif agent and kind == ("process", "exit"):
            agent.shells.discard(event["pid"])
        elif agent and kind == ("process", "exec") and data.get("keys", {}).get("kind") == SHELL:
            is_its_own = data["ppid"] == agent.start["pid"] or data["ppid"] in agent.shells
            if is_its_own and len(agent.shells) < _MOST_SHELLS:
                agent.shells.add(event["pid"])
        elif agent and kind == ("status", "blind"):
            agent.is_blind = True


def _is_start(event: Event) -> bool:
    return event["event_type"] == "agent" and event["data"]["type"] == "start"
