"""What the dashboard makes of a log, without a browser."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analyzer.events import new_event
from collector.dashboard import feed, incidents, view_model
from collector.dashboard.logs import NamedLogs
from collector.dashboard.series import TOKENS, Series
from tests.dashboard.agents import Agent, busy_hour, logged, start
from tests.readers.logs import T0, failing_calls, jsonl, report, save


def snapshot_of(log):
    logs = NamedLogs(str(log))
    fed = feed.Feed(logs)
    while fed.advance():
        pass
    answer = json.loads(fed.snapshot("", ""))
    logs.close()
    return answer["snapshot"] | answer["source"]


@pytest.fixture
def seen(tmp_path):
    return lambda events: snapshot_of(save(tmp_path / "run.log", events))


def states(snapshot):
    return [agent["state"] for agent in snapshot["agents"]]


def looping():
    return Agent("bot-100", T0).loop(6)


def test_its_figures_are_those_of_the_report(tmp_path, seen):
    snapshot, expected = seen(busy_hour(T0)), report(tmp_path / "run.log")
    assert {a["id"]: (a["calls"], a["commands"], a["input_tokens"], a["cost_usd"]) for a in snapshot["agents"]} == {
        a["agent"]: (a["calls"], a["commands"], a["input_tokens"], pytest.approx(a["cost_usd"]))
        for a in expected["agents"]
    }
    compared = ("incident", "severity", "iterations", "wasted_usd", "summary")
    assert sorted([loop[name] for name in compared] for loop in snapshot["incidents"]) == sorted(
        [loop[name] for name in compared] for loop in expected["incidents"]
    )
    assert (
        sum(row[3] for row in snapshot["series"]["rows"])
        == expected["totals"]["input_tokens"] + expected["totals"]["output_tokens"]
    )
    assert {agent["first"] for agent in snapshot["agents"]} == {
        event["timestamp"] for event in busy_hour(T0) if event["data"]["type"] == "start" and event["agent"]
    }


@pytest.mark.parametrize(
    ("actions", "state"),
    [
        ([("notify", "the agent goes on")], "looping"),
        ([("pause", "paused for 60 s")], "paused"),
        ([("pause", "paused for 60 s"), ("resume", "resumed")], "looping"),
        ([("pause", "paused for 60 s"), ("deny", "ended at its exec")], "paused"),
        ([("pause", "dry run: nothing was signalled")], "looping"),
        ([("throttle", "delayed")], "looping"),
        ([("hold", "held")], "held"),
        ([("hold", "held"), ("approve", "approved")], "looping"),
        ([("kill", "spared: it is a gateway")], "looping"),
        ([("interrupt", "ignored: it made another request")], "looping"),
        ([("kill", "stopped")], "stopped"),
    ],
)
def test_an_agent_is_looping_until_an_action_takes_effect(seen, actions, state):
    agent = looping()
    for action in actions:
        agent.acted_on(*action)
    assert states(seen(logged(agent))) == [state]


@pytest.mark.parametrize(("times", "state"), [(3, "warning"), (6, "looping")])
def test_an_agent_that_gets_out_of_its_loop_is_running_again(seen, times, state):
    agent = Agent("bot-100", T0).loop(times)
    assert states(seen(logged(agent))) == [state]
    snapshot = seen(logged(agent.work(3)))
    assert (states(snapshot), snapshot["totals"]["loops"]) == (["running"], 1)


def test_nothing_is_said_to_loop_once_its_trace_is_over(seen):
    agent = looping()
    for ending in (new_event("status", agent.now, {"type": "stop"}), start(agent.now + 1)):
        snapshot = seen([*logged(agent), ending])
        assert (states(snapshot), snapshot["incidents"][0]["is_going"]) == (["unwatched"], False)


def test_a_loop_counts_once_when_the_log_lacks_its_beginning_or_its_steps(seen):
    whole = logged(Agent("bot-100", T0).loop(12))
    alerts = [event for event in whole if event["event_type"] == "alert"]
    for events in (whole[8:], alerts, [start(T0, filters={"ssl_filter": "x"}), *alerts]):
        snapshot = seen(events)
        assert (states(snapshot), [loop["severity"] for loop in snapshot["incidents"]]) == (["looping"], ["critical"])


def test_rotated_files_and_a_windows_editor_change_nothing(tmp_path, seen):
    events, log = logged(looping()), tmp_path / "run.log"
    expected = seen(events)
    save(tmp_path / "run.log.2", events[:10])
    save(tmp_path / "run.log.1", events[10:20])
    log.write_bytes(jsonl(events[20:]).replace("\n", "\r\n").encode("utf-8-sig"))
    assert snapshot_of(log) == expected


@pytest.mark.parametrize("ignored", [None, [], ["retry"]])  # None: the log has no start
def test_the_end_of_a_long_log_is_judged_by_its_settings_before_all_of_it_is_read(tmp_path, monkeypatch, ignored):
    monkeypatch.setattr(feed, "_LONG_BYTES", 1 << 18)
    monkeypatch.setattr(feed, "_END_BYTES", 1 << 16)
    filler = [new_event("file", T0 - 1, {"type": "write", "path": "x" * 5000}, agent="old-1")] * 400
    about = {"type": "start", "detection": {"ignore": ignored}, "unwatched_since": T0 - 5000}
    began = [] if ignored is None else [new_event("status", T0 - 1, about)]
    loop = [event for event in logged(looping()) if event["event_type"] not in ("status", "alert")]
    logs = NamedLogs(str(save(tmp_path / "run.log", began + filler + loop)))
    fed = feed.Feed(logs)
    fed.advance()
    early = json.loads(fed.snapshot("", ""))
    assert "looping" not in states(early["snapshot"]) if ignored else states(early["snapshot"])[0] == "looping"
    assert (early["snapshot"]["gaps"], early["source"]["progress"] < 1) == ([], True)
    while fed.advance():
        pass
    late = json.loads(fed.snapshot("", early["version"]))
    assert (late["snapshot"]["totals"]["events"], late["source"]["progress"]) == (len(began) + 400 + len(loop), 1)
    assert fed.snapshot("", late["version"]) is None
    logs.close()


def test_agents_of_one_name_on_two_hosts_are_two(seen):
    snapshot = seen([{**event, "host": host} for event in failing_calls(6) for host in ("a", "b")])
    assert sorted(loop["agent"] for loop in snapshot["incidents"]) == ["bot-200@a", "bot-200@b"]
    assert seen([{**event, "host": "a"} for event in failing_calls(6)])["incidents"][0]["agent"] == "bot-200"


def test_totals_stay_whole_when_old_agents_and_loops_are_forgotten(seen, monkeypatch):
    monkeypatch.setattr(view_model, "_MOST_AGENTS", 8)
    monkeypatch.setattr(incidents, "_MOST", 8)
    snapshot = seen([event for n in range(30) for event in failing_calls(6, f"bot-{n + 1}", T0 + 100_000 * n)])
    assert max(len(snapshot["agents"]), len(snapshot["incidents"])) <= 8
    assert [snapshot["totals"][name] for name in ("agents", "loops", "calls")] == [30, 30, 180]
    assert "bot-30" in [loop["agent"] for loop in snapshot["incidents"]]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(1, 10**14), max_size=200))
def test_a_series_stays_small_and_loses_nothing(times):
    series = Series(most=16)
    for time in times:
        series.at(time)[TOKENS] += 1
    assert len(series.buckets) <= 16
    for begin, sums in series.buckets.items():
        assert sums[TOKENS] == sum(begin <= time < begin + series.width for time in times)
    assert sum(sums[TOKENS] for sums in series.buckets.values()) == len(times)
