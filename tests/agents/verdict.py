"""Judge what a trial left in its folder, scene by scene."""

import json
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from analyzer import Analyzer
from tests.agents.scenes import ERRAND_TURNS, HEALTHY_TURNS, LINGERING, LOOPING
from tests.clients.comparison import differences, totals

_SIGKILL = 9


@dataclass
class Verdict:
    """Of one scene."""

    name: str
    served: list
    logged: list
    problems: list = field(default_factory=list)
    remarks: list = field(default_factory=list)

    def require(self, holds, problem):
        if not holds:
            self.problems.append(problem)

    def counts(self):
        """Calls, tokens and tool calls."""
        pairs = zip(totals(self.logged), totals(self.served), strict=True)
        return [f"{want:,}" if have == want else f"{have:,} of {want:,}" for have, want in pairs]


def verdicts(agent, mode, folder):
    record, log = _lines(folder / "server/record.jsonl"), _lines(folder / "log.jsonl")
    found = []
    for note in _lines(folder / "scenes.jsonl"):
        lines, events = (
            [each for each in side if note["start"] <= each["timestamp"] <= note["end"] + 300] for side in (record, log)
        )
        calls = [event["data"] for event in _of(events, "ssl") if event["data"]["type"] == "api_call"]
        if mode in ("headless", "interactive"):  # a session that goes on brings the turns of the scene before
            calls = [call for call in calls if not call.get("recovered")]
        verdict = Verdict(note["name"], [line for line in lines if line["kind"] == "call"], calls)
        verdict.require(note.get("terminal_lives", True), "tmux or the shell died")
        is_shared = note["name"] == "shared"  # Codex falls back to HTTP when its WebSocket is cut
        routes = {call["protocol"] for call in verdict.served if not is_shared or call["script"] == "neighbour"}
        verdict.require(routes == {agent.wire}, "it took another route")
        judges = {"healthy": partial(_healthy, agent), "shared": _shared, "edit": _stopped, "gateway": _gateway}
        judges |= dict.fromkeys(agent.gives_up, _given_up)
        judges |= dict.fromkeys(("loop", "varied") * (agent.works_in_a_service and mode != "blind"), _cut)
        judges.get(note["name"], _stopped if agent.browses else _loop)(verdict, note, events, mode)
        if agent.browses:  # the log has as tool calls what the server sent as text
            verdict.served, verdict.logged = (
                [call | {"text": "", "tool_calls": []} for call in side] for side in (verdict.served, calls)
            )
        _compare(verdict, events, mode, agent.is_found_late)
        found.append(verdict)
    return found


def _compare(verdict, events, mode, is_found_late):
    if mode in ("late", "joined"):
        return _compare_late(verdict, is_whole=mode == "late")
    gaps = [event["data"] for event in _of(events, "status") if event["data"]["type"] in ("blind", "lost")]
    if mode == "blind":
        verdict.require(any(gap["type"] == "blind" for gap in gaps), "it was not reported blind")
        _judge_by_commands(verdict, events)
        verdict.served = [call for call in verdict.served if not call["side"]]  # no transcript has those
    elif is_found_late and {gap["type"] for gap in gaps} == {"blind"}:
        verdict.remarks.append("its first calls came from its transcript")
        for call in verdict.served + verdict.logged:  # a transcript adds the defaults of a tool's arguments
            call["tool_calls"] = [tool | {"arguments": {}} for tool in call["tool_calls"]]
    else:
        verdict.problems += dict.fromkeys(f"{gap['type']}: {gap['reason']}" for gap in gaps)
    if verdict.name != "healthy":
        # A kill or a cut may fall between a request and the end of its reply, or before the agent has saved the reply.
        answered = (call for call in verdict.logged if call.get("status") and not call.get("cut_off"))
        verdict.logged = [call for call in answered if call.get("error") != "closed early"]
        for last in verdict.served[-2 if gaps else -1 :]:
            if not differences(verdict.served, verdict.logged):
                break
            if len(differences([last], verdict.logged)) > len(verdict.logged):
                verdict.served.remove(last)
                verdict.remarks.append("the kill cut a call short")
    unequal = differences(verdict.served, verdict.logged)
    verdict.require(not unequal, f"the log differs from the record in {len(unequal)}, first {unequal[:1]}")


def _judge_by_commands(verdict, events):
    """As if its transcript could not be followed either."""
    analyzer = Analyzer()
    alerts = [alert["data"] for event in events if event["event_type"] != "ssl" for alert in analyzer.feed(event)]
    critical = [(alert["type"], alert["iterations"]) for alert in alerts if alert["severity"] == "critical"]
    expected = [] if verdict.name == "healthy" else [("retry", 5)]
    verdict.require(critical == expected, f"by its commands alone, the critical alerts were {critical}")


def _compare_late(verdict, is_whole):
    """A call may come from traffic, from a later request's history or from the transcript, but from one alone."""
    served, logged = (
        Counter(json.dumps(tool["arguments"], sort_keys=True) for call in side for tool in call["tool_calls"])
        for side in (verdict.served, verdict.logged)
    )
    verdict.require(logged <= served and len(verdict.logged) <= len(verdict.served), "calls are logged twice")
    verdict.require(logged == served if is_whole else logged, "calls are missing")
    for source in ("from_transcript", "recovered"):
        if count := sum(source in call for call in verdict.logged):
            verdict.remarks.append(f"{count} {source.replace('_', ' ')}")


def _healthy(agent, verdict, note, events, mode):
    turns = {script: sum(call["script"] == script for call in verdict.served) for script in ("healthy", "survey")}
    verdict.require(turns["healthy"] > HEALTHY_TURNS, f"it ended after {turns['healthy']} turns")
    verdict.require("1 passed" in str([call.get("tool_results") for call in verdict.logged]), "its edits did not land")
    if agent.delegate:
        verdict.require(turns["survey"], "no sub-agent ran")
        has_parent = any("parent_conversation" in each["data"] or "parent_agent" in each["data"] for each in events)
        verdict.require(has_parent, "the sub-agent has no parent")
    for alert in _of(events, "alert"):
        said = f"{alert['data']['severity']} {alert['data']['type']}: {alert['data']['summary']}"
        (verdict.problems if alert["data"]["severity"] == "critical" else verdict.remarks).append(said)


def _alerts(events):
    return [tuple(each["data"][name] for name in ("type", "severity", "iterations")) for each in _of(events, "alert")]


def _runs(events):
    """Some agents run it by its whole path."""
    programs = (program for each in _of(events, "process") for program in each["data"].get("argv", [])[:1])
    return sum(program.endswith(LOOPING.split()[0].removeprefix(".")) for program in programs)


def _given_up(verdict, note, events, mode):
    alerts, runs = _alerts(events), _runs(events)
    if verdict.name == "edit" and len(alerts) > 1:  # an edit needs no fifth result, so the breaker may come first
        return _stopped(verdict, note, events, mode, "it had already ended")
    expected = [("retry", "warning", 3)], 0 if verdict.name == "edit" else 4
    verdict.require((alerts, runs) == expected, f"{runs} runs, and its alerts were {alerts}")
    verdict.remarks.append("it gave up by itself after 4 tries")


def _stopped(verdict, note, events, mode, otherwise="stopped"):
    alerts, results = _alerts(events), [each["data"]["result"] for each in _of(events, "breaker")]
    verdict.require(alerts == [("retry", "warning", 3), ("retry", "critical", 5)], f"its alerts were {alerts}")
    verdict.require(results in (["stopped"], [otherwise]), "the breaker did not stop it once")


def _loop(verdict, note, events, mode):
    _stopped(verdict, note, events, mode)
    runs = _runs(events)
    asked = sum(LOOPING in str(call["tool_calls"]) for call in verdict.served)
    late = 2 if mode in ("blind", "joined") else 0  # a transcript is written after the fact
    verdict.require(4 <= runs <= 5 + late and 5 <= asked <= 6 + late, f"{asked} turns were asked for, and {runs} run")
    verdict.remarks.append(f"{runs} runs")
    actions = _of(events, "breaker")
    callers = {event["pid"] for event in _of(events, "ssl")}
    verdict.require({each["pid"] for each in actions} <= callers, "the target did not hold the connection")
    is_known = mode != "joined"  # what it detached before the trace began is nobody's
    left = [line for pid, line in note["survivors"] if pid in callers or (is_known and line.endswith(LINGERING))]
    verdict.require(not left, f"these lived on: {left}")
    exits = [each["data"] for each in _of(events, "process") if each["data"].get("command") == LINGERING]
    verdict.require(not is_known or any(each["signal"] == _SIGKILL for each in exits), "no detached command was killed")


def _shared(verdict, note, events, mode):
    verdict.require(verdict.served[-1]["timestamp"] > note["end"] - 5000, "the other terminal's work was stopped")
    _cut(verdict, note, events, mode)


def _gateway(verdict, note, events, mode):
    turns = sum(call["script"] == "errand" and not call["side"] for call in verdict.served)
    verdict.require(turns > ERRAND_TURNS, f"the other session ended after {turns} turns")
    _cut(verdict, note, events, mode)


def _cut(verdict, note, events, mode):
    actions = _of(events, "breaker")
    done = [(each["data"]["type"], each["data"]["result"]) for each in actions]
    verdict.require(done == [("cut", "its requests are cut off")], f"the breaker: {done}")
    verdict.require(_runs(events) <= 6, "the loop went on")
    verdict.remarks.append(f"{_runs(events)} runs")
    answered = {call.get("response_id") for call in verdict.logged}
    looping = [call for call in verdict.served if call["script"] not in ("errand", "neighbour")]
    cut_off = [call for call in looping if call["response_id"] not in answered]
    verdict.require(all(call["turn"] > 5 for call in cut_off), f"calls before the cut are missing: {cut_off[:1]}")
    verdict.served = [call for call in verdict.served if call not in cut_off]


def _of(events, event_type):
    return [event for event in events if event["event_type"] == event_type]


def _lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
