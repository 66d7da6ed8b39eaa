"""Answers the control socket. Root may act on any agent and a user on their own; no agent may resume, allow or approve.

An answer has "done", a sentence; or "error", with "unknown" if another collector may know the name.
"""

import json
from dataclasses import replace
from typing import Any

import msgspec

from analyzer.printable import printable
from collector.breaker.allowances import Allowances
from collector.breaker.budgets import SavedBudgets
from collector.breaker.context import LIMITS, Cause, Context, Effects, HookCall, LogShared, record, refusal
from collector.breaker.policy import CommandPolicy
from collector.breaker.rungs import Rungs
from collector.breaker.rungs.block import Block
from collector.breaker.rungs.nudge import Nudge
from collector.breaker.rungs.pause import Pause
from collector.breaker.rungs.signals import Signals
from collector.config.breaker import Grace
from collector.host.agent_table import LiveAgent
from collector.messages import Answer, Called, ListAllowed, Reply, ShareAction

_MOST_AGENTS = 200
_MOST_HELD = 30
_FREEING = ("resume", "approve", "allow")


class _Refused(Exception):
    def __init__(self, message: str, *, unknown: bool = False) -> None:
        super().__init__(message)
        self.answer: dict[str, Any] = {"error": message, "unknown": unknown}


class ControlCommands:
    def __init__(
        self, context: Context, rungs: Rungs, policy: CommandPolicy, budgets: SavedBudgets, allowances: Allowances
    ) -> None:
        self._context = context
        self._rungs = rungs
        self._policy = policy
        self._budgets = budgets
        self._allowances = allowances

    def serve(self, caller: Called) -> Effects[None]:
        try:
            answer = yield from self._carry_out(caller)
        except _Refused as refused:
            answer = refused.answer
        sentences = {said: printable(answer[said]) for said in ("done", "error") if said in answer}
        yield Reply(caller.ticket, answer | sentences)

    def _carry_out(self, caller: Called) -> Effects[dict[str, Any]]:
        try:
            request = json.loads(caller.message)
            command, name = request["command"], printable(str(request.get("name", "")), 100)
        except (ValueError, LookupError, TypeError, RecursionError):
            command = name = ""
        match command:
            case "top":
                return self._top(caller)
            case "nudge":
                return (yield from self._on_hook(caller, request))
            case "pause" | "resume" | "kill":
                agent = self._find(caller, name)
                yield from self._require_right(caller, agent, command)
                act = {"pause": self._pause, "resume": self._resume, "kill": self._kill}[command]
                return {"done": (yield from act(agent, self._by_hand(caller)))}
            case "allow" | "allow always":
                return {"done": (yield from self._allow(caller, name, always=command != "allow"))}
            case "allowed":
                kept = (yield ListAllowed(caller.uid or None)).allowed
                return {"allowed": [(self._context.user_name(it.uid), *map(printable, it[1:])) for it in kept]}
            case "forget":
                return {"done": (yield from self._forget(caller, name))}
            case "approve" | "deny":
                return {"done": (yield from self._answer_hold(caller, name, command))}
            case "log" if caller.uid == 0:
                yield from self._log_shared(msgspec.convert(request["action"], ShareAction))
                return {}
        raise _Refused("the running collector does not know this request. Restart it, if it is an older release")

    def _on_hook(self, caller: Called, request: dict[str, Any]) -> Effects[dict[str, Any]]:
        """Answers a hook: with "refusal" if the tool may not run, and otherwise with any "text" for the model."""
        agents = (self._context.table.agent_at(pid) for pid, _ in caller.lineage[1:])
        if not (agent := next(filter(None, agents), None)):
            return {"text": ""}
        agent.has_hook = True
        session, inner = (str(request.get(name) or "") for name in ("session", "sub_agent"))
        sessions = (f"{session}/{inner}", inner) if inner else (session,)
        hook = HookCall(self._context.now(), sessions, str(request.get("call") or ""))
        if hook.call and (why := (yield from self._rungs[Block].tools.on_hook(agent, hook))):
            return {"refusal": why}
        return {"text": (yield from self._rungs[Nudge].fetch(agent, hook)) if request.get("takes_text", True) else ""}

    def _log_shared(self, shared: ShareAction) -> Effects[None]:
        """Logs another collector's action under the first agent that it hit.

        The action may have been aimed at a script above the agents, which only that collector counts as an agent.
        """
        table = self._context.table
        agents = {agent.pid: agent for agent in (*table.last_ended, *table.live.values())}
        if agent := next(filter(None, map(agents.get, shared.target)), None):
            event = record(agent, shared.action, Cause(shared.reason), shared.result, shared.target)
            yield LogShared(agent, event.data)

    def _top(self, caller: Called) -> dict[str, Any]:
        rows = [self._row(agent) for agent in self._context.table.live.values() if caller.uid in (0, agent.uid)]
        rows.sort(key=lambda row: (row["state"] == "running", -row["cost_usd"], -row["calls"]))
        held = [
            {"pid": pid, "agent": printable(it.command.agent.name), "command": printable(it.command.text, 300)}
            for pid, it in self._policy.held.items()
            if caller.uid in (0, it.command.agent.uid)
        ]
        return {"agents": rows[:_MOST_AGENTS], "more": max(0, len(rows) - _MOST_AGENTS), "held": held[:_MOST_HELD]}

    def _row(self, agent: LiveAgent) -> dict[str, Any]:
        spending, states = self._budgets.spending_of(agent), [rung.state(agent) for rung in self._rungs][::-1]
        if any(held.command.agent is agent for held in self._policy.held.values()):
            states.append("waits for approval")
        states += sorted({loop.alert["data"]["type"] for loop in self._context.ongoing(agent.name)})
        return {
            "agent": printable(agent.name, 100),
            "script": printable(" ".join(reversed(agent.aliases)), 100),
            "folder": printable(agent.folder, 200),
            "quota": {printable(window, 20): share for window, share in list(agent.quota.items())[:4]},
            "user": self._context.user_name(agent.uid),
            "calls": spending.iterations,
            "tokens": spending.tokens,
            "cost_usd": round(spending.usd, 6),
            "state": "; ".join(filter(None, states)) or "running",
        }

    def _pause(self, agent: LiveAgent, cause: Cause) -> Effects[str]:
        answer = yield from self._rungs[Pause].pause(agent, cause, None, keeps=True)
        yield from _require_done(answer, agent, "pause", cause)
        return f"paused {agent.name}. To let it go on: collector resume {agent.pid}"

    def _kill(self, agent: LiveAgent, cause: Cause) -> Effects[str]:
        answer = yield from self._rungs[Signals].send(agent, ["kill"], cause, Grace())
        yield from _require_done(answer, agent, "kill", cause)
        return f"killed {agent.name}"

    def _resume(self, agent: LiveAgent, cause: Cause) -> Effects[str]:
        was_restrained = False
        for rung in self._rungs:
            was_restrained |= yield from rung.lift(agent, replace(cause, by_person=True))
        if not was_restrained:
            raise _Refused(f"{agent.name} is not paused. To see the state of each agent: collector top")
        return f"resumed {agent.name}"

    def _allow(self, caller: Called, name: str, *, always: bool) -> Effects[str]:
        if not (found := self._allowances.find(name) or self._allowances.find(self._find(caller, name).name)):
            raise _Refused(f"{name} has had no alert, so there is nothing to allow")
        loop = [*found, *(it for it in found if it.agent.uid == caller.uid)][-1]
        agent, cause = loop.agent, self._by_hand(caller)
        yield from self._require_right(caller, agent, "allow")
        if loop.alert["type"] in LIMITS:
            raise _Refused(f"that is a {loop.alert['type']} alert, and no loop. Only the configuration can change it")
        if always and "repetition" not in loop.alert:
            raise _Refused(f"{loop.what} can be allowed for one run only. Add it to detection.ignore instead")
        if agent.has_ended and not always:
            raise _Refused(f"{agent.name} has ended. For later runs: collector allow --always {name}")
        if failed := (yield from self._allowances.allow(loop, cause, always=always)).failed:
            raise _Refused(f"cannot keep that: {failed}")
        done = f"allowed {loop.what} for " + (
            f"every agent of {self._context.user_name(agent.uid)}" if always else agent.name
        )
        limits = (it for it in self._context.ongoing(agent.name) if it.alert["data"]["type"] in LIMITS)
        if self._budgets.exceeded(agent) or any(limits):
            return f"{done}. It is not resumed, because it is also over a limit"
        for rung in () if agent.has_ended else self._rungs:
            yield from rung.lift(agent, cause)
        return done

    def _forget(self, caller: Called, repetition: str) -> Effects[str]:
        kept = [it for it in (yield ListAllowed(caller.uid or None)).allowed if it.repetition == repetition]
        if not kept:
            raise _Refused(f"'{repetition}' is not allowed. To see what is: collector allow --list")
        for it in kept:
            yield from self._allowances.forget(it.uid, repetition, self._by_hand(caller))
        return f"forgot {repetition}"

    def _answer_hold(self, caller: Called, name: str, action: str) -> Effects[str]:
        commands = [held.command for held in self._policy.held.values()]
        found = [command for command in commands if name in (str(command.pid), command.agent.name)]
        if not found:
            raise _Refused(f"no command waits under '{name}'. To see those that do: collector {action}", unknown=True)
        yield from self._require_right(caller, found[0].agent, action)
        if len(found) > 1:
            raise _Refused(
                f"{name} has {len(found)} commands waiting. Give the pid of one: collector {action} lists them"
            )
        yield from self._policy.answer(found[0].pid, action == "approve", self._by_hand(caller).reason)
        return f"{'approved' if action == 'approve' else 'denied'} `{printable(found[0].text, 300)}`"

    def _find(self, caller: Called, name: str) -> LiveAgent:
        """The agent with this name or pid, or the caller's own agent with this script or run name."""
        table = self._context.table
        if agent := table.agent_at(int(name)) if name.isdecimal() else table.live.get(name):
            return agent
        named = [agent for agent in table.live.values() if name in agent.aliases and caller.uid in (0, agent.uid)]
        found = [agent for agent in named if agent.outer not in named]
        if not found:
            raise _Refused(f"no agent is called '{name}'. To see their names: collector top", unknown=True)
        if len(found) > 1:
            names = ", ".join(agent.name for agent in found[:10])
            raise _Refused(f"{len(found)} agents are called '{name}'. Name one of them: {names}")
        return found[0]

    def _require_right(self, caller: Called, agent: LiveAgent, action: str) -> Effects[None]:
        if caller.uid not in (0, agent.uid):
            why, fix = f"{agent.name} belongs to another user", "Run this with sudo"
        elif action in _FREEING and self._is_inside_an_agent(caller, agent):
            why, fix = f"nothing inside an agent's tree may {action}", "Use another terminal"
        else:
            return
        yield record(agent, action, self._by_hand(caller), f"refused: {why}")
        raise _Refused(f"{why}. {fix}")

    def _is_inside_an_agent(self, caller: Called, target: LiveAgent) -> bool:
        """Whether an agent sent this control command.

        --uid also selects terminals, sudo and `collector` itself. Those do not count, or a person would be locked out.
        """
        is_typed = False
        for pid, is_interactive in caller.lineage:
            is_typed |= is_interactive
            if not (process := self._context.table.tree.get(pid)):
                continue
            if agent := process.own:
                is_harmless = is_typed or process.program.is_launcher or "collector" in process.program.names()
                if agent is target or agent.has_called or not is_harmless:
                    return True
            elif not is_typed and process.belongs_to and process.belongs_to.has_ended:
                return True
        return not caller.lineage

    def _by_hand(self, caller: Called) -> Cause:
        pid = f", pid {caller.lineage[0][0]}" if caller.lineage else ""
        return Cause(f"asked for by {self._context.user_name(caller.uid)}, uid {caller.uid}{pid}")


def _require_done(answer: Answer, agent: LiveAgent, action: str, cause: Cause) -> Effects[None]:
    if result := refusal(answer):
        yield record(agent, action, cause, result, answer.target)
        raise _Refused(f"cannot {action} {agent.name}: {result}")
