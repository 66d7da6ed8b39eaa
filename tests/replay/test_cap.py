"""Limits hold: for a whole command, for every process that they were set for, and for models without a price."""

import json
import random

import msgspec
import pytest
from click.testing import CliRunner

from collector.cli import show
from collector.messages import Hold, KeepPause, NearLimit, ShareAction, StillPaused
from tests.replay.seam import NOON, Replay

FORTY_CENTS_A_CALL = {"prices": {"gpt-4o": {"input": 400, "output": 0, "cached": 400}}}
TEN_CALLS = {"iterations": 10}
WORK = {"shell": "echo part {turn}", "result": "part {turn}"}


def nightly(trace, runs=4, calls=4):
    """A script that starts an agent several times. Returns it, and how many requests left in all."""
    script, total = trace.start("bash", "nightly.sh"), 0
    for run in range(runs):
        if script.is_running:
            agent = script.start("python3", "agent.py")
            total += agent.chat(f"Task {run}").repeat(calls, **WORK)
            if agent.is_running:
                agent.exit()
    return script, total


@pytest.mark.parametrize("ladder", [(), ("--break", "kill"), ("--break", "nudge,throttle"), ("--break", "notify,kill")])
@pytest.mark.parametrize("limit", [("--max-cost", 2), ("--max-tokens", 5000), ("--max-calls", 5)])
def test_a_limit_is_for_the_whole_command_and_stops_it_under_any_ladder(tmp_path, limit, ladder):
    with Replay(tmp_path, *limit, *ladder, config=FORTY_CENTS_A_CALL, launched=True) as trace:
        script, calls = nightly(trace)
    assert (calls, trace.processes) == (5, {})
    alerts = [(event["agent"], event["data"]["severity"], event["data"]["scope"]) for event in trace.events("alert")]
    assert alerts == [(script.name, "warning", "command"), (script.name, "critical", "command")]
    assert limit[0] in trace.events("alert")[-1]["data"]["advice"]
    assert trace.replayed_alerts() == trace.live_alerts()


@pytest.mark.parametrize("flags", [("--break", "none"), ("--dry-run",)])
def test_break_none_and_a_dry_run_only_alert(tmp_path, flags):
    with Replay(tmp_path, "--max-cost", 2, *flags, config=FORTY_CENTS_A_CALL, launched=True) as trace:
        script, calls = nightly(trace)
    assert (calls, script.is_running) == (16, True)
    assert [event["data"]["severity"] for event in trace.events("alert", "budget")] == ["warning", "critical"]


@pytest.mark.parametrize("limit", [9000, 12_000, 14_500, 20_000])
def test_a_command_whose_calls_grow_is_ended_before_its_limit_and_within_a_call_of_it(tmp_path, limit):
    with Replay(tmp_path, "--max-tokens", limit, launched=True) as trace:
        chat = trace.start("python3", "agent.py").chat()
        for turn in range(1, 12):
            chat.usage["prompt_tokens"] = 1000 * turn
            chat.turn(f"cat part{turn}")
    spent = 1000 * sum(range(chat.calls + 1))
    assert spent <= limit < spent + 1000 * (chat.calls + 1)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (("--max-calls", 10), {"launched": True}),
        (("--max-calls", 10, "--break", "pause"), {}),
        (("--break", "kill"), {"config": {"breaker": {"budgets": {"user": TEN_CALLS}}}}),
    ],
)
def test_an_agent_waits_for_each_verdict_only_once_it_is_near_a_limit(tmp_path, flags, options):
    with Replay(tmp_path, *flags, **options) as trace:
        chat = trace.start("python3", "agent.py").chat()
        assert (chat.repeat(8, **WORK), trace.requests(NearLimit)) == (8, [])
        assert (chat.repeat(1, **WORK), trace.requests(NearLimit)) == (9, [NearLimit(chat.process.pid)])


@pytest.mark.parametrize("limit", [{"detection": {"budget": TEN_CALLS}}, {"breaker": {"budgets": {"host": TEN_CALLS}}}])
def test_new_conversations_do_not_escape_a_budget_under_a_ladder_of_cut(tmp_path, limit):
    with Replay(tmp_path, "--break", "cut", config=limit) as trace:
        server = trace.start("python3", "server.py", ports=[8000])
        calls = sum(server.chat(f"Task {task}").repeat(2, **WORK) for task in range(20))
        assert (calls, server.is_paused) == (10, True)


def test_no_agent_waits_for_a_limit_that_only_alerts(tmp_path):
    with Replay(tmp_path, "--max-calls", 10, "--break", "notify") as trace:
        assert (trace.start("python3", "agent.py").chat().repeat(12, **WORK), trace.requests(NearLimit)) == (12, [])


def test_a_ladder_of_pause_holds_the_whole_command_at_its_limit(tmp_path):
    with Replay(tmp_path, "--max-calls", 5, "--break", "pause", launched=True) as trace:
        script, calls = nightly(trace)
        trace.wait(3600)
        assert (calls, [process.is_paused for process in script.tree]) == (5, [True, True])
        assert trace.actions() == [("pause", "paused until it is resumed")]


def test_an_agent_that_catches_the_sigterm_of_its_command_is_killed_at_its_next_request(tmp_path):
    with Replay(tmp_path, "--max-calls", 3, "--break", "terminate", launched=True) as trace:
        script, calls = nightly(trace, runs=1, calls=20)
    assert (script.signals, trace.processes) == (["terminate", "kill"], {})
    assert calls <= 5


def test_an_agent_that_was_killed_with_its_command_does_not_trip_again_while_it_is_dying(tmp_path):
    with Replay(tmp_path, "--max-calls", 3, launched=True) as trace:
        script = trace.start("bash", "nightly.sh")
        agent = script.start("python3", "agent.py")
        agent.exit = lambda killed_by: None
        agent.chat().repeat(3, **WORK)
        assert not script.is_alive
        trace.wait(1)
        del agent.exit
        agent.exit(killed_by=9)
    assert trace.actions() == [("kill", "stopped")]
    assert {event["agent"] for event in trace.events("alert")} == {script.name}


def test_the_time_limit_is_the_commands_own_however_many_agents_run_in_it(tmp_path):
    with Replay(tmp_path, "--max-time", "1m", launched=True) as trace:
        script = trace.start("bash", "nightly.sh")
        for number in range(3):
            script.start("python3", "agent.py").chat(f"Task {number}").turn()
        trace.wait(57)
        assert script.is_running
        trace.wait(5)
        assert trace.processes == {}


def test_what_the_command_left_running_is_held_to_its_limit(tmp_path):
    with Replay(tmp_path, "--max-calls", 6, launched=True) as trace:
        script = trace.start("bash", "nightly.sh")
        agents = [script.start("python3", "agent.py") for _ in range(2)]
        script.exit()
        assert [agent.chat(f"Task {agent.pid}").repeat(4, **WORK) for agent in agents] == [4, 2]
    assert trace.processes == {}


def test_the_rate_is_the_commands_own_too(tmp_path):
    with Replay(tmp_path, "--max-rate", 12, launched=True) as trace:
        nightly(trace, runs=6, calls=1)
    assert len([hold for hold in trace.requests(Hold) if hold.kind == "throttle"]) == 5


@pytest.mark.parametrize("traits", [{"ports": [8000]}, {}])
def test_a_budget_stops_a_process_that_serves_other_conversations(tmp_path, traits):
    with Replay(tmp_path, "--max-cost", 2, "--break", "kill", config=FORTY_CENTS_A_CALL) as trace:
        server = trace.start("python3", "server.py", **traits)
        chats = [server.chat(f"Task {number}") for number in range(3)]
        for turn in range(5):
            for chat in chats:
                chat.turn(f"echo part {turn}", f"part {turn}")
    assert (sum(chat.calls for chat in chats), server.is_alive) == (5, False)


def test_a_model_without_a_price_counts_at_a_high_one_under_a_limit_in_dollars(tmp_path):
    def run(name, *flags, **options):
        (folder := tmp_path / name).mkdir()
        with Replay(folder, *flags, launched=True, **options) as trace:
            calls = (
                trace.start("python3", "agent.py").chat(model="our-model-7", input_tokens=300_000).repeat(20, **WORK)
            )
        first = trace.events("ssl", "api_call")[0]["data"]
        warnings = [it for it in trace.events("alert") if "no known price" in it["data"]["summary"]]
        return calls, first.get("price_estimated", False), len(warnings)

    assert run("limited", "--max-cost", 0.05) == (1, True, 1)
    assert run("priced", "--max-cost", 0.05, config={"prices": {"our-model-7": {"input": 0, "output": 0}}}) == (
        20,
        False,
        0,
    )
    assert run("free", "--max-calls", 100) == (20, False, 0)


@pytest.mark.parametrize("service", [True, False])
def test_only_the_service_keeps_pauses_and_only_those_by_hand_or_for_a_budget(tmp_path, service):
    with Replay(tmp_path, "--break", "pause", "--max-calls", 9, service=service) as trace:
        by_hand, spender, looper = (trace.start(name) for name in ("by-hand", "spender", "looper"))
        trace.control("pause", by_hand.pid)
        spender.chat().repeat(20, **WORK)
        looper.run("./fail", 1, times=20)
        assert [process.is_paused for process in (by_hand, spender, looper)] == [True] * 3
    assert [request.pid for request in trace.requests(KeepPause)] == [by_hand.pid, spender.pid] * service
    assert [process.is_paused for process in (by_hand, spender, looper)] == [service, service, False]


def test_the_next_collector_shows_a_kept_pause_and_logs_the_gap(tmp_path):
    with Replay(tmp_path, service=True) as trace:
        trace.wait(10)
    with Replay(tmp_path, service=True, time=NOON + 70_000) as trace:
        agent = trace.start("claude", selected=False)
        trace.tell(StillPaused(0, agent.pid, None))
        assert trace.control("top")["agents"][0]["state"] == "paused"
        assert trace.control("resume", agent.name) == {"done": f"resumed {agent.name}"}
    assert [event["data"].get("unwatched_since") for event in trace.events("status", "start")] == [None, NOON + 10_000]


def fill_the_window(process, header, step):
    chat = process.chat()
    for turn in range(1, 20):
        chat.headers = {header: f"{turn * step:g}"}
        chat.turn(f"echo part {turn}", f"part {turn}")
    return chat.calls


@pytest.mark.parametrize("launched", [True, False])
@pytest.mark.parametrize(
    ("header", "step"), [("anthropic-ratelimit-unified-7d-utilization", 0.1), ("x-codex-primary-used-percent", 10)]
)
def test_max_quota_stops_an_agent_when_a_window_of_its_subscription_is_that_full(tmp_path, header, step, launched):
    with Replay(tmp_path, "--max-quota", "80%", *["--break", "kill"] * (not launched), launched=launched) as trace:
        assert fill_the_window(agent := trace.start("claude"), header, step) == 8
    warning, critical = (event["data"] for event in trace.events("alert"))
    assert (agent.is_alive, warning["severity"], critical["limit"]) == (False, "warning", "quota")
    assert "has used 80% of its subscription's" in critical["summary"]


def test_top_shows_the_quota_without_a_limit(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        assert fill_the_window(trace.start("claude"), "anthropic-ratelimit-unified-5h-utilization", 0.05) == 19
        assert trace.control("top")["agents"][0]["quota"] == {"5h": 0.95}


@pytest.mark.parametrize(("uid", "calls", "is_logged"), [(0, 1, True), (1501, 1, False), (0, 0, False)])
def test_the_services_log_shows_what_a_fused_run_did_to_an_agent_that_it_knows(tmp_path, uid, calls, is_logged):
    for name in ("fuse", "service"):
        (tmp_path / name).mkdir()
    with Replay(tmp_path / "fuse", "--max-calls", 2, launched=True) as fuse:
        nightly(fuse)
    with Replay(tmp_path / "service", service=True) as service:
        agent = service.start("bash", "nightly.sh", selected=False).start("python3", "agent.py")
        agent.chat().repeat(calls, **WORK)
        agent.exit()
        for action in fuse.requests(ShareAction):
            service.control("log", uid=uid, action=msgspec.to_builtins(action))
    assert fuse.actions()
    assert service.actions(agent) == fuse.actions() * is_logged


def test_the_morning_after_a_capped_run_has_one_incident_and_one_story_that_says_who_stopped_it(tmp_path):
    with Replay(tmp_path, "--max-cost", "5", "--name", "nightly", launched=True) as trace:
        agent = trace.start("sh", "nightly.sh").start("python3", "agent.py")
        calls = agent.chat(input_tokens=200_000).repeat(20, shell="echo part {turn}", result="part {turn}")

    def told(name):
        return json.loads(CliRunner().invoke(show.command, [name, str(trace.log), "--format", "json"]).stdout)[
            "sessions"
        ]

    alerts = [event["data"] for event in trace.events("alert", "budget")]
    assert [(it["severity"], it["incident"]) for it in alerts] == [
        (it, alerts[0]["incident"]) for it in ("warning", "critical")
    ]
    assert [(story["calls"], story["cost_usd"]) for story in told("nightly")] == [(calls, 5.0)]
    assert told(agent.name)[0]["ending"] == "The breaker stopped it with kill (signal SIGKILL)."


def test_a_live_warning_prices_lost_caches_as_the_report_does(tmp_path):
    with Replay(tmp_path) as trace:
        chat = trace.start("python3", "agent.py").chat(input_tokens=100_000)
        chat.usage["prompt_tokens_details"] = {"cached_tokens": 1024}
        chat.repeat(11, shell="echo part {turn}", result="part {turn}")
    (alert,) = (event["data"] for event in trace.events("alert", "cache_miss"))
    assert alert["wasted_usd"] == pytest.approx(9 * (100_000 - 1024) * (2.50 - 1.25) / 1e6)  # gpt-4o's list prices


def scoped(scope, limit, ladder="kill"):
    """The flags and options of a Replay with a limit of ten calls, or of their tokens or price, for a whole scope."""
    setting, flag, most = {
        "usd": ("usd", "--max-cost", 0.025),
        "tokens": ("tokens", "--max-tokens", 10_000),
        "calls": ("iterations", "--max-calls", 10),
    }[limit]
    if scope in ("user", "host"):
        return ["--break", ladder], {"config": {"breaker": {"budgets": {scope: {setting: most}}}}}
    return ["--break", ladder, flag, most], {"launched": scope == "command"}


@pytest.mark.parametrize("limit", ["usd", "tokens", "calls"])
@pytest.mark.parametrize(
    ("scope", "processes"), [("command", 1), ("command", 4), ("agent", 1), ("user", 1), ("user", 4), ("host", 4)]
)
def test_every_budget_counts_the_calls_that_are_in_flight(tmp_path, scope, processes, limit):
    flags, options = scoped(scope, limit)
    with Replay(tmp_path, *flags, **options) as trace:
        script = trace.start("bash", "nightly.sh", selected=scope == "command")
        agents = [script.start("python3", f"job{number}.py") for number in range(processes)]
        chats = [agents[number % processes].chat(task) for number, task in enumerate("wxyz")]
        for chat in chats:
            chat.ask(0)
        for turn, chat in enumerate(chats * 10):
            if chat.process.is_alive:
                chat.answer(f"./part {turn}", execs=False)
                chat.ask(0.1)
    assert sum(chat.calls for chat in chats) == 10
    alert = next(event["data"] for event in trace.events("alert") if event["data"]["severity"] == "critical")
    assert alert["summary"].endswith("and with 3 in flight, the next call would cross the limit.")
    incidents = {event["data"]["incident"] for event in trace.events("alert")}
    assert len(incidents) == (1 if scope == "command" else processes)


@pytest.mark.parametrize("limit", ["usd", "calls"])
@pytest.mark.parametrize("scope", ["command", "agent", "user", "host"])
def test_a_burst_of_requests_is_stopped_at_the_first_one_past_the_limit(tmp_path, scope, limit):
    flags, options = scoped(scope, limit)
    with Replay(tmp_path, *flags, **options) as trace:
        script = trace.start("python3", "batch.py")
        chats = [script.chat(f"Label the item {number}.") for number in range(50)]
        for chat in chats[:3]:
            chat.turn()
        for chat in chats[3:]:
            chat.ask(0.01)
    assert (sum(chat.calls for chat in chats), script.signals) == (11, ["kill"])


def burst_of_documents(script, count, word="sum ", **options):
    """Requests of about a thousand tokens each, which all leave before any reply."""
    chats = [script.chat(f"{number} {word * (4000 // len(word.encode()))}", **options) for number in range(count)]
    for chat in chats:
        chat.ask(0.01)
    return chats


@pytest.mark.parametrize("limit", ["usd", "tokens"])
@pytest.mark.parametrize("scope", ["command", "agent", "user", "host"])
@pytest.mark.parametrize("word", ["sum ", "сумма "])
def test_a_first_burst_is_stopped_once_its_input_alone_is_past_the_limit(tmp_path, scope, limit, word):
    flags, options = scoped(scope, limit)
    with Replay(tmp_path, *flags, **options) as trace:
        chats = burst_of_documents(script := trace.start("python3", "batch.py"), 50, word)
    assert (sum(chat.calls for chat in chats), script.signals) == (11, ["kill"])


def test_a_burst_that_follows_one_call_to_fill_the_cache_is_not_priced_as_uncached(tmp_path):
    with Replay(tmp_path, "--max-cost", 0.025, launched=True) as trace:
        burst_of_documents(script := trace.start("python3", "batch.py"), 1)[0].answer()
        chats = burst_of_documents(script, 50)
        assert (sum(chat.calls for chat in chats), script.signals) == (50, [])


def test_one_large_first_request_beside_a_small_one_gets_its_reply(tmp_path):
    with Replay(tmp_path, "--max-cost", 0.025, launched=True) as trace:
        agent = trace.start("claude", "-p", "hi")
        chats = [agent.chat("Find a title."), agent.chat("rules " * 20_000)]
        assert [chat.ask(0.1) for chat in chats] == [True, True]


@pytest.mark.parametrize("model", ["free", "unlisted"])
def test_a_first_burst_to_a_model_that_may_be_free_is_not_stopped(tmp_path, model):
    config = {"prices": {"free": {"input": 0, "output": 0}}}
    with Replay(tmp_path, "--max-cost", 0.025, launched=True, config=config) as trace:
        burst_of_documents(script := trace.start("python3", "batch.py"), 50, model=model)
        assert script.signals == []


@pytest.mark.parametrize(
    ("plans", "planner"), [(1, {}), (4, {"model": "gpt-4.1"}), (4, {"prompt": "Sum up this report. " * 200})]
)
def test_dear_calls_do_not_stop_the_many_cheap_ones_that_follow_them(tmp_path, plans, planner):
    with Replay(tmp_path, "--max-cost", 1, launched=True) as trace:
        script = trace.start("python3", "batch.py")
        for number in range(plans):
            script.chat(**{"prompt": f"Plan the part {number}.", "output_tokens": 8000} | planner).turn()
        chats = [script.chat(f"Label the item {number}.") for number in range(50)]
        for chat in chats:
            chat.ask(0.01)
        for chat in chats:
            chat.answer()
    assert (len(trace.events("ssl", "api_call")), script.signals) == (plans + 50, [])


@pytest.mark.parametrize("limit", ["usd", "calls"])
@pytest.mark.parametrize("scope", ["command", "agent", "user"])
def test_parallel_calls_within_the_limit_all_get_their_replies(tmp_path, scope, limit):
    flags, options = scoped(scope, limit)
    with Replay(tmp_path, *flags, **options) as trace:
        script = trace.start("python3", "batch.py")
        chats = [script.chat(f"Label the item {number}.") for number in range(9)]
        for chat in chats:
            chat.ask(0.01)
        for chat in chats:
            chat.answer()
    assert (len(trace.events("ssl", "api_call")), script.signals) == (9, [])


def test_one_users_calls_in_flight_do_not_count_for_another(tmp_path):
    flags, options = scoped("user", "calls")
    with Replay(tmp_path, *flags, **options) as trace:
        busy = trace.start("python3", "batch.py", uid=1502)
        for number in range(8):
            busy.chat(f"Label the item {number}.").ask(0.01)
        assert trace.start("python3", "job.py").chat().repeat(20, shell="./part {turn}", result="{turn}") == 10


def test_under_a_ladder_of_cut_a_new_agent_is_paused_at_its_first_request_past_a_shared_limit(tmp_path):
    with Replay(tmp_path, "--break", "cut", config={"breaker": {"budgets": {"host": {"iterations": 3}}}}) as trace:
        trace.start("python3", "job.py").chat().repeat(5, shell="./part {turn}", result="{turn}")
        (late := trace.start("python3", "once.py")).chat().ask(0.1)
        assert late.is_paused


@pytest.mark.parametrize("seed", range(40))
def test_in_any_order_of_requests_and_replies_a_limit_stops_only_what_reaches_it(tmp_path, seed):
    chance = random.Random(seed)
    scope, planned = chance.choice(["command", "agent", "user", "host"]), chance.choice([9, 60])
    flags, options = scoped(scope, "calls", chance.choice(["kill", "pause", "cut", "pause,kill"]))
    with Replay(tmp_path, *flags, **options) as trace:
        script = trace.start("bash", "nightly.sh", selected=scope == "command")
        agents = [script.start("python3", f"job{n}.py") for n in range(1 if scope == "agent" else chance.randint(1, 4))]
        chats = [agent.chat(f"Task {chance.random()}") for agent in agents for _ in range(chance.randint(1, 4))]
        waiting = set()
        for turn, chat in enumerate(chance.choices(chats, k=300)):
            if chat.process.is_running and chat in waiting:
                waiting.remove(chat)
                chat.answer(f"./part {turn}", execs=False)
            elif chat.process.is_running and sum(chat.calls for chat in chats) < planned:
                waiting.add(chat)
                chat.ask(0.02)
        running = [agent.is_running for agent in agents]
    assert running == [planned < 10] * len(agents)
    assert min(planned, 10) <= sum(chat.calls for chat in chats) <= 10 + len(agents)  # a request leaves first


def test_three_calls_from_a_limit_an_agent_waits_also_in_a_new_conversation(tmp_path):
    with Replay(tmp_path, "--max-tokens", 3500, launched=True) as trace:
        (agent := trace.start("python3", "batch.py")).chat("Label the first item.").turn()
        assert trace.requests(NearLimit) == []
        agent.chat("Label the second item.").ask(0.1)
        assert trace.requests(NearLimit) == [NearLimit(agent.pid)]
