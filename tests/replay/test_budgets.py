"""Budgets across restarts and reloads, and limits on resources."""

import itertools
import json
import subprocess
import sys

import pytest

from collector.host import spending
from collector.messages import Reloaded
from tests.replay.seam import NOON, Replay

A_DOLLAR_A_CALL = {"gpt-4o": {"input": 1000, "output": 0, "cached": 1000}}
PART = {"shell": "echo part {turn}", "result": "part {turn}"}


def test_spending_survives_a_restart_and_a_reload_raises_the_limit(tmp_path):
    budgets = {"user": {"usd": 10}, "host": {"iterations": 100}}
    detection = {"overrides": [{"agent": "steady", "budget": {"usd": 5}}], "resources": {"processes": 6}}
    config = {"prices": A_DOLLAR_A_CALL, "detection": detection, "capture": {"sample_seconds": 1}}
    config["breaker"] = {"budgets": budgets, "ladder": "kill", "rules": [{"agent": "late", "ladder": "pause"}]}
    with Replay(tmp_path, config=config) as first:
        first.start("steady", uid=0).chat().repeat(3, **PART)
        (breeder := first.start("breeder", uid=0)).chat().turn()
        for _ in range(8):
            breeder.start("sleep", "50")
        first.wait(2)
    assert (breeder.signals, [event["data"]["type"] for event in first.events("alert")]) == (["kill"], ["resource"])

    first.log.unlink()
    with Replay(tmp_path, config=config, saved=first.saved, time=NOON + 60_000) as second:
        steady, late = (second.start(name, uid=0) for name in ("steady", "late"))
        assert (steady.chat().repeat(20, **PART), steady.signals) == (2, ["kill"])
        assert (chat := late.chat()).repeat(8, **PART) == 4
        assert second.actions(late) == [("pause", "paused until it is resumed")]

        budgets["user"]["usd"], detection["break_after"] = 50, 9
        second.tell(Reloaded(None, "the old settings stay"))
        (tmp_path / "config.yaml").write_text(json.dumps(config))
        second.reload()
        assert late.is_paused
        second.control("resume", late.pid)
        assert (chat.repeat(4, shell="ls part{turn}", result="found {turn}"), late.is_running) == (8, True)

    alerts = [event["data"] for event in second.events("alert")]
    assert [(alert["severity"], alert["summary"].partition(" in 20")[0]) for alert in alerts] == [
        ("warning", "The agent has used $4.00 of $5.00."),
        ("critical", "The agent has used $5.00 of $5.00, and the next call would cross the limit."),
        ("warning", "The agents of root have used $8.00 of $10.00"),
        ("critical", "The agents of root have used $10.00 of $10.00"),
    ]
    assert [event["data"]["reason"] for event in second.events("status", "reload")] == [
        "the old settings stay",
        "reloaded",
    ]
    assert [event["data"]["detection"]["break_after"] for event in second.events("status", "start")] == [5, 9]
    assert second.replayed_alerts() == second.live_alerts()
    assert json.loads(second.saved[spending.SHARED])["accounts"]["host"]["usd"] == 14


@pytest.mark.parametrize(
    ("doing", "detection", "loop_type"),
    [
        ("held = b'x' * 200_000_000", {"resources": {"memory_mb": 100}}, "resource"),
        ("while time.process_time() < 1.2: pass", {"resources": {"cpu_seconds": 1}}, "resource"),
        ("", {"resources": {"memory_mb": 100, "cpu_seconds": 1}, "budget": {"seconds": 2}}, "budget"),
    ],
)
def test_limits_on_memory_cpu_and_time_trip_the_ladder(tmp_path, doing, detection, loop_type):
    """The worker reads a real process's use from /proc."""
    program = [sys.executable, "-S", "-c", f"import time\n{doing}\nprint(flush=True)\ninput()"]
    config = {"detection": detection, "capture": {"sample_seconds": 1}}
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as real:
        real.stdout.readline()
        with Replay(tmp_path, "--break", "kill", config=config) as trace:
            trace.pids = itertools.chain([real.pid], trace.pids)
            agent = trace.start("agent")
            trace.wait(10)
        real.kill()
    critical = [event["data"]["type"] for event in trace.events("alert") if event["data"]["severity"] == "critical"]
    assert (agent.signals, critical) == (["kill"], [loop_type])
