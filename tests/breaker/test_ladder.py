"""When the breaker takes which rung."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analyzer.events import new_event
from collector.breaker.context import Requested
from collector.breaker.rungs.throttle import Bucket
from collector.config import parse_config
from collector.errors import UserError
from collector.host.agent_table import CallInFlight, CapturedConnection
from collector.messages import Answer, CutConnection, Hold
from tests.breaker.world import World


def test_nothing_is_done_before_the_fifth_failure_or_without_a_ladder():
    armed, unarmed = World(ladder=("kill",)), World()
    armed.run(armed.start(), times=4)
    unarmed.run(unarmed.start(), times=20)
    assert armed.actions() == unarmed.actions() == armed.signals() == unarmed.signals() == []


def test_an_agent_that_escapes_and_loops_again_starts_at_the_lowest_rung():
    world = World(ladder=("notify", "kill"))
    agent = world.start()
    world.run(agent, times=5)
    world.run(agent, code=0)
    world.wait(600)
    world.run(agent, "./other", times=5)
    assert (world.actions(), world.signals()) == (["notify", "notify"], [])


def test_the_cool_down_is_a_minute_and_doubles():
    world = World(ladder=("pause",))
    agent = world.start()
    world.run(agent, times=5)
    world.wait(59)
    assert world.actions() == ["pause"]
    for seconds in (1, 120):
        world.wait(seconds)
        world.run(agent)
    assert world.actions() == ["pause", "resume", "pause", "resume", "pause"]
    assert world.results("pause") == ["paused for 60.0 s", "paused for 2.0 min", "paused for 4.0 min"]


def test_a_pause_by_hand_is_not_ended_by_a_cool_down():
    world = World(ladder=("pause",))
    agent = world.start()
    world.run(agent, times=5)
    world.control("pause", agent.name)
    world.wait(3600)
    assert world.actions() == ["pause", "pause"]


def test_a_rung_that_cannot_work_gives_way_to_the_next():
    world = World(ladder=("block", "pause", "kill"))
    world.answers[Hold] = Answer(failed="a debugger holds it")
    world.run(world.start(), times=5)
    assert (world.actions(), world.signals()) == (["block", "pause"], ["kill"])


def test_a_throttle_ends_with_the_loop():
    world = World(ladder=("throttle",))
    agent = world.start()
    world.run(agent, times=6)
    assert world.requests(Hold)[-1].seconds > 5
    world.run(agent, code=0)
    world.wait(1)
    assert world.actions() == ["throttle", "resume"]


def test_an_agent_that_falls_silent_after_an_interrupt_lives_and_a_later_loop_is_interrupted_again():
    world = World(ladder=("interrupt", "kill"))
    agent = world.start()
    world.run(agent, times=5)
    world.wait(60)
    world.call(agent)
    world.run(agent, "./other", times=5)
    assert world.signals() == ["interrupt", "interrupt"]


def test_a_kill_follows_a_terminate_that_was_not_obeyed_within_its_grace():
    world = World(ladder=("terminate", "kill"))
    world.run(world.start(), times=5)
    world.wait(10)
    assert world.signals() == ["terminate"]
    world.wait(1)
    assert world.signals() == ["terminate", "kill"]


RULES = """
breaker:
  ladder: [kill]
  rules:
    - {loop: retry, ladder: terminate}
    - {loop: [retry], agent: 'cla*', ladder: [interrupt]}
    - {loop: cycle, ladder: notify}
    - {agent: trusted, ladder: []}
"""


@pytest.mark.parametrize(
    ("program", "expected"), [("python", ["terminate"]), ("claude", ["interrupt"]), ("trusted", [])]
)
def test_the_last_rule_for_a_loop_type_and_agent_decides(program, expected):
    world = World(RULES)
    world.run(world.start(program), times=5)
    assert world.signals() == expected


def test_break_none_turns_the_rules_off_too():
    world = World(RULES, ladder=())
    world.run(world.start(), times=9)
    assert world.actions() == world.signals() == []


def test_a_gateway_is_spared_and_that_is_said_once_unless_a_flag_names_it():
    world = World(ladder=("kill",))
    world.run(world.start(gateway=True), times=9)
    assert (world.signals(), len(world.results("kill"))) == ([], 1)
    world.run(world.start(gateway=True, named=True), times=5)
    assert world.signals() == ["kill"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("ladder: [nudge, puase]", "Did you mean 'pause'?"),
        ("ladder: [kill, pause]", "nothing can follow kill"),
        ("ladder: [interrupt, pause]", "must end with its signals"),
        ("rules: [{ladder: kill}]", "needs a loop or an agent"),
        ("rules: [{loop: retyr}]", "'retyr' is no loop type"),
        ("hold: ['git (push']", "is no regular expression"),
        ("cooldown_seconds: 0", "must be above 0"),
        ("grace_seconds: {nudge: -1}", "must be 0 or more"),
        ("budgets: {file: spending.json}", "absolute path"),
    ],
)
def test_a_bad_setting_is_refused_with_its_line(text, said):
    with pytest.raises(UserError, match=r"^config:2: ") as error:
        parse_config(f"breaker:\n  {text}", "config")
    assert said in str(error.value)


@settings(derandomize=True, max_examples=60)
@given(st.integers(1, 600), st.lists(st.integers(0, 20_000), min_size=1, max_size=80))
def test_an_agent_that_waits_as_told_never_exceeds_its_rate_by_more_than_the_burst(rate, pauses):
    bucket, now, times = Bucket(rate, 0), 0, []
    for pause in pauses:
        times.append(now)
        now += max(pause, int(1000 * bucket.take(now)) + 1)
    for first, start in enumerate(times):
        assert len(times) - first <= max(1, rate / 6) + (times[-1] - start) * rate / 60_000 + 1e-6


def loop_in_a_conversation(world, agent):
    alert = {"type": "retry", "severity": "critical", "summary": "", "evidence": [], "iterations": 5}
    world.act(
        world.breaker.on_event(agent, new_event("alert", world.time, alert | {"incident": "i", "conversation": "loop"}))
    )


def test_a_cut_waits_for_a_neighbour_on_its_connection_that_is_being_answered_or_has_no_retry_left():
    world = World(ladder=("cut",))
    agent, replying = world.start(has_called=True), []
    loop_in_a_conversation(world, agent)

    def both_ask():
        """On a new HTTP/2 connection. Says whether that was closed."""
        connection = CapturedConnection(agent.process, (40000, 443))
        agent.calls = {
            n: CallInFlight(name, connection, lambda: bool(replying)) for n, name in enumerate(("work", "loop"))
        }
        world.act(world.breaker.on_request(agent, Requested(world.time, "loop")))
        return connection.is_closed

    assert [both_ask() for _ in range(3)] == [True, True, False]
    del agent.calls[0]
    world.time += 1000
    world.emit(agent, "ssl", {"type": "api_call", "conversation": "work", "status": 200, "text": "Done."})
    assert len(world.requests(CutConnection)) == 3
    replying.append(True)
    assert not both_ask()


@pytest.mark.parametrize("unseen", [0, 1, 2])
def test_a_neighbour_keeps_its_last_retry_though_one_of_its_tries_was_not_seen_before_the_cut(unseen):
    world = World(ladder=("cut",))
    agent = world.start(has_called=True)
    loop_in_a_conversation(world, agent)

    def is_cut(*names, after_ms=500):
        world.time += after_ms
        connection = CapturedConnection(agent.process, (40000, 443))
        agent.calls = {n: CallInFlight(name, connection, lambda: False) for n, name in enumerate(names)}
        world.act(world.breaker.on_request(agent, Requested(world.time, "loop")))
        return connection.is_closed

    assert [is_cut("loop", *["work"] * (n != unseen)) for n in range(3)] == [True, True, False]
    assert [is_cut("loop", after_ms=6000), is_cut("loop"), is_cut("loop")] == [True] * 3, "the neighbour has gone"


@pytest.mark.parametrize(
    ("reply", "pause_ms", "cuts"),
    [
        ({"tool_calls": [{"name": "read"}]}, 500, 2),
        ({"tool_calls": [{"name": "read"}]}, 3000, 2),
        ({"tool_calls": [{"name": "read"}]}, 6000, 3),
        ({"text": "Done."}, 500, 3),
    ],
)
def test_a_neighbour_that_is_about_to_ask_keeps_its_last_retry_though_no_try_is_seen(reply, pause_ms, cuts):
    world = World(ladder=("cut",))
    agent = world.start(has_called=True)
    world.emit(agent, "ssl", {"type": "api_call", "conversation": "work", "status": 200} | reply)
    loop_in_a_conversation(world, agent)
    for earlier in (["work", "loop"], [], []):
        world.time += pause_ms
        connection = CapturedConnection(agent.process, (40000, 443))
        connection.conversations.extend(earlier)
        agent.calls = {0: CallInFlight("loop", connection, lambda: False)}
        world.act(world.breaker.on_request(agent, Requested(world.time, "loop")))
    assert len(world.requests(CutConnection)) == cuts
