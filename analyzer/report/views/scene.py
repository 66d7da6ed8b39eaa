"""A board as plain data, for all agents or for one. Lists are cut to what a person can use, and the totals say so.

Any string in a scene may be captured text.
"""

import heapq
from dataclasses import astuple
from typing import Any

from analyzer.report.views.board import Board
from analyzer.report.views.history import History
from analyzer.report.views.loops import Loop
from analyzer.report.views.series import MINUTE

_AGENTS = 200
_SPENDERS = 12
_INCIDENTS = 200
_ACTIONS = 200
_LANES = 24
_TREES = 8
_HEAT_ROWS = 30
_QUIET_MS = 10 * MINUTE
_STATES = ("looping", "paused", "held", "blocked", "throttled", "warning", "running")  # the most pressing first

Data = dict[str, Any]


def find_agent(board: Board, agent_id: str) -> History | None:
    return next((agent for agent in (*board.agents.values(), *board.loops.by_agent) if agent.id == agent_id), None)


def scene(board: Board, only: History | None = None) -> Data:
    agents = [only] if only else _ranked(board)
    activity = only.activity if only else board.activity
    loops = board.loops.by_agent.get(only, []) if only else board.loops.all()
    loops = sorted(loops, key=lambda loop: (board.is_live and _is_going(board, loop), board.loops.rank(loop)))[::-1]
    actions = [action | {"agent": agent.id} for agent, action in reversed(board.actions) if only in (None, agent)]
    counts = {
        "events": board.events,
        "hosts": len(board.hosts),
        "agents": 1 if only else board.agents_seen,
        "active": sum(_state(board, agent) in _STATES for agent in agents),
        "actions": len(actions) if only else board.actions_seen,
    }
    return {
        "first": (only or board).first,
        "last": (only or board).last,
        "log_first": board.first,
        "log_last": board.last,
        "totals": activity.totals() | board.loops.totals(only) | counts,
        "series": activity.whole.as_data(),
        "recent": activity.recent.as_data(),
        "agents": [_agent(board, agent) for agent in _listed(agents)],
        "lanes": {agent.id: agent.activity.whole.as_data() for agent in agents[:_LANES]},
        "incidents": [loop.as_data() | {"is_going": _is_going(board, loop)} for loop in loops[:_INCIDENTS]],
        "actions": actions[:_ACTIONS],
        "heat": _heat(agents),
        "trees": [
            _tree(board, agent) for agent in [agent for agent in agents if agent.running or agent.exited][:_TREES]
        ],
    }


def _ranked(board: Board) -> list[History]:
    def urgency(agent: History) -> tuple[float, ...]:
        if not board.is_live:
            return agent in board.loops.by_agent, agent.activity.usd, agent.activity.tokens, agent.activity.commands
        state = _state(board, agent)
        return (len(_STATES) - _STATES.index(state), agent.first) if state in _STATES else (0, agent.last)

    return sorted(board.agents.values(), key=urgency, reverse=True)


def _listed(ranked: list[History]) -> list[History]:
    """The most costly are listed however low they rank."""
    costly = set(heapq.nlargest(_SPENDERS, ranked, key=lambda agent: (agent.activity.usd, agent.activity.tokens)))
    return [agent for rank, agent in enumerate(ranked) if rank < _AGENTS or agent in costly]


def _is_watched(board: Board, agent: History) -> bool:
    return agent.last >= board.watched_since.get(agent.host, board.last - _QUIET_MS)


def _is_going(board: Board, loop: Loop) -> bool:
    return loop.is_current and _is_watched(board, loop.agent)


def _state(board: Board, agent: History) -> str:
    if agent.has_ended:
        return "stopped" if agent.was_signalled else "ended"
    if not _is_watched(board, agent):
        return "unwatched"
    severities = {loop.alert.severity for loop in board.loops.by_agent.get(agent, ()) if loop.is_current}
    return agent.restraint or ("looping" if "critical" in severities else "warning" if severities else "running")


def _agent(board: Board, agent: History) -> Data:
    return {
        **agent.about,
        **agent.activity.totals(),
        "id": agent.id,
        "state": _state(board, agent),
        "first": agent.first,
        "last": agent.last,
        "blind": agent.blind,
        "loops": len(board.loops.by_agent.get(agent, ())),
        "budgets": agent.budgets(agent.last if agent.has_ended else board.last),
    }


def _heat(agents: list[History]) -> list[Data]:
    """The most repeated commands, and when they ran."""
    rows = [
        (repeats.count, agent.id, command, repeats.times)
        for agent in agents
        for command, repeats in agent.commands.items()
        if repeats.times
    ]
    rows.sort(key=lambda row: -row[0])
    return [
        {"agent": agent, "command": command, "count": count, "series": times.as_data()}
        for count, agent, command, times in rows[:_HEAT_ROWS]
    ]


def _tree(board: Board, agent: History) -> Data:
    processes = sorted((*agent.exited, *agent.running.values()), key=lambda process: process.start)
    return {"agent": _agent(board, agent), "processes": list(map(astuple, processes))}
