"""Interrupt, terminate and kill: whom they reach, and whom never."""

import os
import signal
import sys
from pathlib import Path

from tests.breaker.cast import (
    AGENT,
    LOOP,
    Terminal,
    actions,
    comms,
    start_agent,
    wait_for_actions,
    write_looper,
    write_tools,
)
from tests.support.harness import PATIENCE
from tests.support.modelserver import ModelServer

WAIT = 60 * PATIENCE


def test_an_agent_that_catches_its_signal_and_goes_on_is_killed(stage):
    write_tools(stage)
    ladders = {"polite*": ["interrupt"], "meek": ["terminate"], "deaf": ["terminate"], "stubborn": ["interrupt"]}
    ladders |= {"climber": ["interrupt", "terminate", "kill"], "service": ["kill"]}
    config = {"breaker": {"rules": [{"agent": agent, "ladder": ladder} for agent, ladder in ladders.items()]}}
    with ModelServer(dict.fromkeys(ladders, LOOP) | {"polite": LOOP}) as server:
        trace = stage.trace(*comms("polite", "meek", "deaf", "stubborn", "climber", "service"), config=config)
        agents = {name: start_agent(stage, server, name, name) for name in ("polite", "meek")}
        agents |= {name: start_agent(stage, server, name, name, "stubborn") for name in ("stubborn", "climber")}
        agents["deaf"] = stage.start(write_looper(stage, "deaf", "trap : TERM"))
        write_looper(stage, "service")
        keeper = stage.start(stage.write("keeper", "#!/bin/sh\nfor life in 1 2 3; do ./service; done; exit 0\n"))
        statuses = {name: -agent.wait(WAIT) for name, agent in agents.items()}
        assert keeper.wait(WAIT) == 0
        trace.stop()

    assert statuses == {"polite": signal.SIGINT, "meek": signal.SIGTERM} | dict.fromkeys(
        ("stubborn", "climber", "deaf"), signal.SIGKILL
    )
    taken = {
        name: [(kind, result.split(":")[0]) for kind, result in actions(trace, it.pid)] for name, it in agents.items()
    }
    assert taken == {
        "polite": [("interrupt", "stopped")],
        "meek": [("terminate", "stopped")],
        "stubborn": [("interrupt", "ignored"), ("kill", "stopped")],
        "climber": [("interrupt", "ignored"), ("terminate", "ignored"), ("kill", "stopped")],
        "deaf": [("terminate", "ignored"), ("kill", "stopped")],
    }
    assert len(server.calls("stubborn")) <= 8

    lives = [e["pid"] for e in trace.events("agent", "start") if e["comm"] == "service"]
    tries = [e["agent"] for e in trace.events("process", "exec") if e["data"]["argv"] == ["./fail"]]
    assert [tries.count(f"service-{pid}") for pid in lives] == [5, 1, 1]
    for pid in lives[1:]:
        slowed, kill = wait_for_actions(trace, pid, 2)
        assert (slowed["data"]["type"], slowed["data"]["target"]) == ("throttle", [keeper.pid])
        assert f"keeper-{keeper.pid}" in kill["data"]["reason"]
        assert any(f"keeper-{keeper.pid}" in e["data"]["summary"] for e in trace.events("alert") if e["pid"] == pid)
    assert trace.replayed_alerts() == trace.live_alerts()


def test_a_dry_run_says_what_it_would_do_and_touches_nothing(stage):
    write_tools(stage)
    script = (
        "#!/bin/sh\nfor i in 1 2 3 4 5 6 7; do ./fail; done; touch forbidden; grep TracerPid /proc/$$/status >seen\n"
    )
    trace = stage.trace(*comms("looper"), "--no-ssl", "--dry-run", config={"detection": {"policy": {"deny": "touch"}}})
    agent = stage.start(stage.write("looper", script))
    assert agent.wait(WAIT) == 0
    trace.stop()

    assert (stage.folder / "forbidden").exists()
    assert (stage.folder / "seen").read_text().split() == ["TracerPid:", "0"]
    assert "deny" in dict(actions(trace))
    assert {result for _, result in actions(trace)} <= {"dry run: nothing was signalled", "it had already ended"}
    assert "kill" in dict(actions(trace))


def test_a_pid_that_changed_hands_before_the_verdict_is_not_signalled(stage):
    write_tools(stage)
    trace = stage.trace(*comms("looper"), "--no-ssl", "--break", "kill")
    children = Path(f"/proc/{trace.process.pid}/task/{trace.process.pid}/children")
    (worker,) = map(int, children.read_text().split())
    os.kill(worker, signal.SIGSTOP)
    looper = stage.start(stage.write("looper", "#!/bin/sh\n./fail; ./fail; ./fail; ./fail; ./fail; ./fail; exit 0\n"))
    assert looper.wait(WAIT) == 0
    stage.write("looper", "#!/bin/sh\nread line\n")
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(looper.pid - 1))  # of this test's own PID namespace
    heir = stage.start("./looper", stdin=-1)
    assert heir.pid == looper.pid
    os.kill(worker, signal.SIGCONT)

    wait_for_actions(trace, looper.pid, 1)
    trace.stop()
    assert actions(trace) == [("kill", "it had already ended")]
    assert heir.poll() is None


INTERFACE = """
    import subprocess, sys, agent
    if sys.argv[1:]:
        agent.converse("loop")
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.call([sys.executable, __file__, "serve"], start_new_session=True, **quiet)
    input()
"""


def test_a_daemon_that_is_stopped_says_why_on_the_terminal_of_its_interface(stage):
    write_tools(stage)
    stage.write("agent.py", AGENT.read_text())
    with ModelServer({"loop": LOOP | {"delay": 0}}) as server:
        stage.trace("--break", "kill")
        terminal = Terminal(stage, sys.executable, stage.write("interface.py", INTERFACE), env=server.environment())
        terminal.wait_for("loopfuse: killed python")
        assert terminal.process.poll() is None
