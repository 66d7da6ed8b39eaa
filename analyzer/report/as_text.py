"""The report for a terminal: on one screen, or with everything, or as a table of spend."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from analyzer.printable import printable
from analyzer.report.model import RAPID_INTERVAL_SECONDS, ActionRow, AgentRow, AlertRow, IncidentRow, Report, WasteShare
from analyzer.report.words import alert_details, amount, clock, cost, duration, plural, waste

_WORST = 3
_SCREEN_WIDTH, _LONGEST_LINE, _SHORTEST_COMMAND = 160, 2000, 40
_MOMENT = "%Y-%m-%d %H:%M:%S %Z"
_OUTCOMES = {
    "stopped": "stopped by the breaker",
    "recovered": "the agent recovered",
    "continued": "the agent went on",
    "ended": "the agent ended there",
    "unknown": "the log does not say how it came out",
    "unresolved": "not recovered when the log ends",
}


def render(report: Report, *, is_whole: bool = False) -> Iterator[str]:
    most = None if is_whole else _WORST
    sections = [
        _summary(report),
        _incidents(report, most),
        _waste(report, is_whole),
        _actions(report.actions, is_whole),
        _agents(report.agents[:most], is_whole),
        _notes(report, most),
    ]
    return _joined(sections, _LONGEST_LINE if is_whole else _SCREEN_WIDTH)


def render_groups(report: Report, dimension: str) -> Iterator[str]:
    rows = [[dimension.capitalize(), "calls", "tokens in", "cached", "cache writes", "tokens out", "cost"]]
    for group in (*report.groups, dataclasses.replace(report.totals, key="Total")):
        counts = group.calls, group.input_tokens, group.cached_tokens, group.cache_write_tokens, group.output_tokens
        rows.append([printable(group.key, 200), *map(amount, counts), cost(group.cost_usd, group.unpriced_calls)])
    return _joined([_table(rows), _waste(report, False), (f"Note: {note}" for note in report.notes)], _LONGEST_LINE)


def _joined(sections: list[Iterator[str]], width: int) -> Iterator[str]:
    """Notes are never cut: their end says what to do."""
    for number, lines in enumerate(filter(None, map(list, sections))):
        yield "\n" if number else ""
        for line in lines:
            yield printable(line, _LONGEST_LINE if line.startswith(("Note", "No ")) else width).rstrip() + "\n"


def _table(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)


def _summary(report: Report) -> Iterator[str]:
    formats = ", ".join(f"{name}: {count:,}" for name, count in report.formats.items())
    skipped = f"; skipped {plural(report.skipped_lines, 'line')}" if report.skipped_lines else ""
    yield f"Read {plural(report.events, 'event')}{f' ({formats})' if formats else ''}{skipped}."
    totals, loops = report.totals, report.incidents
    if report.agents:
        spent = waste(totals.calls, totals.input_tokens + totals.output_tokens, None) or "no model calls"
        if totals.calls:
            spent += ", " + cost(totals.cost_usd, totals.unpriced_calls).replace("unknown", "cost unknown")
        commands = sum(agent.commands for agent in report.agents)
        yield f"{plural(len(report.agents), 'agent')}: {plural(commands, 'command')}, {spent}."
    if not loops:
        yield from report.unmatched or ["No loops found."]
        return
    looped, usd = report.looped, report.looped.cost_usd
    wasted = waste(looped.calls, looped.input_tokens + looped.output_tokens, usd, looped.unpriced_calls)
    critical = sum(loop.severity == "critical" for loop in loops)
    counted = (
        f"{plural(len(loops), 'loop' if all(loop.is_loop() for loop in loops) else 'incident')}, {critical:,} critical"
    )
    yield f"{counted}, wasted {wasted}{_share(usd, report, ' ({} of the cost)')}." if wasted else f"{counted}."


def _share(usd: float | None, report: Report, pattern: str = "{}") -> str:
    total = report.totals.cost_usd or 0
    return pattern.format(f"{usd / total:.0%}") if usd and 0 < total / 100 <= usd <= total + 1e-6 else ""


def _incidents(report: Report, most: int | None) -> Iterator[str]:
    loops, agents = report.incidents, {(agent.host, agent.agent): agent for agent in report.agents}
    for rank, loop in enumerate(loops[:most], 1):
        grade = f"{loop.severity.upper()} {loop.loop_type}" + (f" ({loop.confidence})" if loop.confidence else "")
        yield from [""] if rank > 1 and not most else []
        yield f"{rank:>2}. {grade}  {_name(loop)}{_place(agents.get((loop.host, loop.agent)))}"
        yield f"    {_with_short_command(loop) if most else loop.summary}"
        if most:
            wasted = waste(loop.wasted_calls, 0 if loop.wasted_usd else loop.wasted_tokens, loop.wasted_usd)
            yield f"    {f'wasted {wasted}; ' if wasted else ''}{_outcome(loop, report.actions)}"
            yield from [_whole_sentences(f"    advice: {loop.advice}")] if loop.advice and rank == 1 else []
        else:
            span = f"{clock(loop.first_timestamp, _MOMENT)}, for {duration(loop.timestamp - loop.first_timestamp)}"
            yield f"    {plural(loop.iterations, 'iteration')} from {span}; {_outcome(loop, report.actions)}"
            yield from (f"    {line}" for line in alert_details(dataclasses.asdict(loop) | {"confidence": None}))
    if len(loops) > 1:
        yield f"Causes: {_counted((loop.cause or loop.loop_type).replace('_', ' ') for loop in loops)}."
        yield f"Outcomes: {_counted(loop.outcome for loop in loops)}."


def _with_short_command(loop: IncidentRow) -> str:
    """On one line, the command gives way to what happened."""
    command = loop.command or ""
    room = _SCREEN_WIDTH - 4 - len(loop.summary) + len(command)
    return loop.summary.replace(command, printable(command, max(room, _SHORTEST_COMMAND)), 1)


def _whole_sentences(line: str) -> str:
    """The first sentences, as many as fit on a line of the screen."""
    return line if len(line) <= _SCREEN_WIDTH else line[: line.rfind(". ", 0, _SCREEN_WIDTH) + 1] or line


def _counted(words: Iterable[str]) -> str:
    return ", ".join(f"{word} {count:,}" for word, count in Counter(words).most_common(6))


def _outcome(loop: IncidentRow, actions: list[ActionRow]) -> str:
    said = _OUTCOMES[loop.outcome]
    if loop.outcome == "stopped":
        own = (one for one in reversed(actions) if (one.agent, one.incident) == (loop.agent, loop.incident))
        said += next((f" ({one.action})" for one in own if one.has_stopped()), "")
    if loop.loop_type == "budget" and loop.agent_cost_usd:
        said += f", and has now spent {cost(loop.agent_cost_usd)}"
    return f"{said}. collector show {loop.incident or loop.agent}"


def _waste(report: Report, is_whole: bool) -> Iterator[str]:
    if not report.waste:
        return
    rows = [[one.kind, plural(one.calls, "call"), cost(one.usd), _share(one.usd, report)] for one in report.waste]
    heading, *lines = _table([["Avoidable", "", "", ""], *rows])
    yield heading
    for one, line in zip(report.waste, lines, strict=True):
        yield f"{line}  {one.advice}"
        for session in one.sessions if is_whole else ():
            yield f"    {cost(session.usd):>10}  {_name(session)}"


def _actions(actions: list[ActionRow], is_whole: bool) -> Iterator[str]:
    lines = [f"{clock(one.timestamp, _MOMENT)}  {one.action} {_name(one)}: {one.result}" for one in actions]
    if lines and is_whole:
        yield from ("Breaker", *(f"  {line}" for line in lines))
    elif lines:
        yield f"Breaker: {plural(len(lines), 'action')}. The latest: {lines[-1]}"


def _agents(agents: Sequence[AgentRow], is_whole: bool) -> Iterator[str]:
    if not agents:
        return
    heading = ["Agent", "calls", "commands", "tokens in", "tokens out", "cost", "mean interval"]
    heading_line, *lines = _table([heading, *map(_row, agents)])
    yield heading_line
    for agent, line in zip(agents, lines, strict=True):
        yield line + (f"  (under {RAPID_INTERVAL_SECONDS:.0f} s)" if agent.rapid_calls else "") + _place(agent)
        for repeated in agent.repeated_commands[:_WORST] if is_whole else ():
            yield f"  {repeated.count:>5,} × {printable(repeated.command, 110)}"


def _row(agent: AgentRow) -> list[str]:
    interval = agent.mean_call_interval_seconds
    return [
        printable(_name(agent), 70),
        *map(amount, (agent.calls, agent.commands, agent.input_tokens, agent.output_tokens)),
        cost(agent.cost_usd, agent.unpriced_calls),
        "-" if interval is None else duration(interval * 1000),
    ]


def _notes(report: Report, most: int | None) -> Iterator[str]:
    gaps = sorted(report.gaps, key=lambda gap: gap.start - gap.end)[:1] if most else report.gaps
    for gap in gaps:
        rest = f", nor in {plural(len(report.gaps) - 1, 'shorter gap')}" if len(gaps) < len(report.gaps) else ""
        where, length = f" on {gap.host}" if gap.host else "", duration(gap.end - gap.start)
        yield f"Note: Nothing was watched{where} for {length} from {clock(gap.start, _MOMENT)}{rest}."
    notes = [note for note in report.notes if report.incidents or note not in report.unmatched]
    notes.sort(key=lambda note: note not in report.unmatched)
    yield from (f"Note: {note}" for note in notes[:most])
    counts = {"incident": len(report.incidents), "agent": len(report.agents), "note": len(notes)}
    hidden = [plural(count - most, f"more {name}") for name, count in counts.items() if most and count > most]
    if most and (hidden or report.incidents or report.actions):
        yield f"Add --all for {', '.join([*hidden, 'evidence and breaker actions'])}."


def _name(item: AgentRow | AlertRow | ActionRow | WasteShare) -> str:
    return f"{item.agent}@{item.host}" if item.host else item.agent


def _place(agent: AgentRow | None) -> str:
    place = " ".join(filter(None, (agent.script, agent.cwd and f"in {agent.cwd}"))) if agent else ""
    return place and f"  {place}"
