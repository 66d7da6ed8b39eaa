"""Hands each event and message to the parts of the breaker that it concerns."""

from analyzer.events import Event
from collector.breaker.allowances import Allowances
from collector.breaker.budgets import SavedBudgets
from collector.breaker.context import Cause, Context, Effects, Requested
from collector.breaker.control_commands import ControlCommands
from collector.breaker.ladder import Ladder
from collector.breaker.policy import CommandPolicy
from collector.breaker.rungs import Rungs
from collector.breaker.rungs.block import Block
from collector.breaker.rungs.cut import Cut
from collector.breaker.rungs.pause import Pause
from collector.breaker.rungs.throttle import Throttle
from collector.breaker.shared_process import SharedProcesses
from collector.host.agent_table import LiveAgent
from collector.messages import AskedToExit


class Breaker:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._rungs = rungs = Rungs(context)
        self._shared = SharedProcesses(context, rungs[Cut])
        self._allowances = Allowances(context)
        self._ladder = Ladder(context, rungs, self._shared, self._allowances)
        self.budgets = SavedBudgets(context, self._ladder)
        self.policy = CommandPolicy(context, rungs[Block])
        self.control = ControlCommands(context, rungs, self.policy, self.budgets, self._allowances)

    def on_event(self, agent: LiveAgent, event: Event) -> Effects[None]:
        kind, data = event["event_type"], event["data"]
        if kind == "alert":
            self._allowances.on_alert(agent, data)
            self.budgets.resumed.on_alert(agent, data)
            if data["severity"] == "critical":
                yield from self._ladder.on_loop(agent, data, data["iterations"], event["timestamp"])
            else:
                yield from self._ladder.on_warning(agent, data)
        elif (kind, data["type"]) == ("agent", "end"):
            if data.get("exit_code") == 0:
                self._ladder.on_success(agent)
            yield from self._on_end(agent)
        elif kind != "breaker":
            for rung in self._rungs:
                yield from rung.on_event(agent, event)
            if data["type"] == "api_call":
                self._shared.on_call(agent, event)
                yield from self.budgets.on_call(agent, event)
            elif (kind, data["type"]) == ("agent", "start"):
                yield from self._allowances.on_start(agent)
                yield from self.policy.on_start(agent, data.get("keys", {}).get("profile"))
                yield from self.budgets.check_command(event["timestamp"])
            yield from self._review(agent)

    def on_request(self, agent: LiveAgent, request: Requested) -> Effects[None]:
        for rung in self._rungs:
            yield from rung.on_request(agent, request)
        yield from self.budgets.on_request(agent, request)

    def on_socket_found(self, agent: LiveAgent) -> Effects[None]:
        return self._rungs[Cut].cut_calls(agent)

    def on_asked_to_exit(self, message: AskedToExit) -> Effects[None]:
        if agent := self._context.table.agent_at(message.pid):
            reason = f"it was sent {message.signal}, which it cannot handle while paused"
            yield from self._rungs[Pause].lift(agent, Cause(reason))

    def on_still_paused(self, agent: LiveAgent, until: float | None) -> Effects[None]:
        seconds = until and max(1.0, (until - self._context.now()) / 1000)
        yield from self._rungs[Pause].pause(
            agent, Cause("it was paused when the last collector ended"), seconds, keeps=True
        )

    def on_reload(self, *, judges_afresh: bool) -> Effects[None]:
        if judges_afresh:
            self.budgets.carry_over()
        for agent in self._context.table.live.values():
            yield from self.policy.gate(agent)

    def tick(self, now: int) -> Effects[None]:
        yield from self._ladder.tick(now)  # before a pause ends that waits for its signal
        for rung in self._rungs:
            yield from rung.tick(now)
        yield from self.policy.tick(now)
        yield from self.budgets.tick(now)
        for agent in self._context.table.live.values():
            going_on = (yield from self._review(agent)) | self.budgets.exceeded(agent)
            if (incident := self._rungs[Throttle].incident(agent)) and incident not in going_on:
                yield from self._rungs[Throttle].lift(agent, Cause("the loop has ended"))

    def close(self) -> Effects[None]:
        for rung in self._rungs:
            yield from rung.close()
        yield from self.policy.close()
        yield from self.budgets.save()

    def _on_end(self, agent: LiveAgent) -> Effects[None]:
        yield from self.policy.on_end(agent)
        for rung in self._rungs:
            yield from rung.on_end(agent)
        self._shared.on_end(agent)
        self._allowances.on_end(agent)
        self.budgets.on_end(agent)

    def _review(self, agent: LiveAgent) -> Effects[set[str]]:
        """Returns the agent's critical incidents that go on."""
        loops = self._context.ongoing(agent.name)
        for loop in loops:
            alert = loop.alert["data"] | {"conversation": loop.conversation}  # a loop can move on to another
            yield from self._ladder.on_loop(agent, alert, loop.iterations, loop.last_timestamp)
        return {loop.alert["data"]["incident"] for loop in loops}
