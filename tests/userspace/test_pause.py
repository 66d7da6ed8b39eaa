"""Pauses, and the commands that act by hand."""

import os
import shlex
import signal
import subprocess
import time

from tests.breaker.cast import (
    LOOP,
    Terminal,
    actions,
    collector,
    pid_in,
    state,
    write_agent,
    write_tools,
)
from tests.support.harness import COLLECTOR, PATIENCE, eventually
from tests.support.modelserver import ModelServer

WAIT = 60 * PATIENCE


def is_still(path):
    before = path.stat().st_size
    time.sleep(0.3)
    return path.stat().st_size == before


def test_a_pause_leaves_the_terminal_whole_and_ends_with_the_collector(stage):
    write_tools(stage)
    write_agent(stage, "typist")
    stage.write("reader", '#!/bin/sh\necho $$ >reader.pid; read line; echo "got $line"; sleep 100\n')
    with ModelServer({"loop": LOOP}) as server:
        trace = stage.trace("--break", "pause", "--comm", "typist,reader")
        terminal = Terminal(stage, env=server.environment())
        terminal.type("./typist loop threads; echo next-$?\n")
        terminal.wait_for("collector resume")
        (pause,) = trace.wait_for("breaker", "pause")
        assert f"paused {pause['agent']} for 60.0 s (retry: `./fail`" in terminal.screen
        eventually(lambda: is_still(stage.folder / "ticks"), "every thread to stand still", seconds=5)
        assert "paused" in next(row for row in collector("top")[1].splitlines() if pause["agent"] in row)
        assert "Stopped" not in terminal.screen
        assert "next-1" not in terminal.screen

        assert collector("resume", pause["agent"]) == (0, f"resumed {pause['agent']}\n")
        terminal.wait_for("for 2.0 min")
        terminal.type("\x03")
        eventually(lambda: not state(pause["pid"]), "Ctrl-C to end the paused agent")

    terminal.type("./reader\n")
    reader = pid_in(stage, "reader.pid")
    assert collector("pause", reader)[0] == 0
    terminal.type("echo typed >leak\n")
    assert state(reader) in ("t", "D")
    trace.process.kill()
    terminal.wait_for("got echo typed >leak")
    assert not (stage.folder / "leak").exists()
    trace.process.wait()
    assert collector("top") == (2, "error: no collector is running. Start one: sudo collector trace\n")


def test_only_its_owner_acts_on_an_agent_and_no_agent_resumes(stage):
    trace = stage.trace("--no-ssl", "--comm", "tail,meddler")
    alice, bob = (stage.start("tail", "-f", "/dev/null", user=uid, cwd="/") for uid in (1501, 1502))
    trace.wait_for("agent", "start", 2)

    status, table = collector("top", uid=1501)
    assert (status, f"tail-{alice.pid}" in table, f"tail-{bob.pid}" in table) == (0, True, False)
    for action in ("pause", "kill"):
        assert collector(action, bob.pid, uid=1501) == (
            2,
            f"error: tail-{bob.pid} belongs to another user. Run this with sudo\n",
        )
    assert "no agent is called '1'" in collector("kill", 1)[1]
    assert collector("pause", alice.pid, uid=1501)[0] == 0

    top = Terminal(stage, *COLLECTOR, "top", env={"COLUMNS": "100", "LINES": "20"})
    top.wait_for("paused")
    top.type("\x03")
    assert top.process.wait(WAIT) == 0

    resume = f"{shlex.join(COLLECTOR)} resume {alice.pid} 2>>said"
    script = (
        f"#!/bin/sh\n{resume}\n(setsid sh -c '{resume}; echo 1 >done' &)\nwhile [ ! -e done ]; do sleep 0.1; done\n"
    )
    assert stage.run(stage.write("meddler", script)) == 0
    assert (stage.folder / "said").read_text().count("nothing inside an agent's tree may resume") == 2
    assert state(alice.pid) in ("t", "D")

    # A job that somebody had stopped stays stopped.
    os.kill(bob.pid, signal.SIGSTOP)
    assert [collector(action, bob.pid)[0] for action in ("pause", "resume")] == [0, 0]
    eventually(lambda: state(bob.pid) == "T", "the job to be stopped as before", seconds=5)

    second = Terminal(stage, *COLLECTOR, "trace", "--no-ssl", "--comm", "cat", "--log-file", "second.jsonl")
    second.wait_for("loopfuse: ready")
    cat = stage.start("cat", stdin=-1)
    second.wait_for(f"cat-{cat.pid}")
    assert collector("kill", cat.pid) == (0, f"killed cat-{cat.pid}\n")
    assert cat.wait(WAIT) == -signal.SIGKILL
    second.hang_up()
    assert second.process.wait(WAIT) == 0
    assert os.path.exists("/run/loopfuse/control.sock")
    assert collector("resume", alice.pid, uid=1501)[0] == 0
    eventually(lambda: state(alice.pid) == "S", "the agent to go on", seconds=5)
    trace.stop()

    assert os.listdir("/run/loopfuse") == ["control.lock"]
    assert [(kind, result.split(":")[0]) for kind, result in actions(trace, alice.pid)] == [
        ("pause", "paused until it is resumed"),
        *[("resume", "refused")] * 2,
        ("resume", "resumed"),
    ]
    assert "uid 1501" in trace.events("breaker")[-1]["data"]["reason"]


def test_an_agent_that_is_paused_stopped_or_waits_for_approval_does_not_hang(stage):
    names = ("paused", "stopped", "held", "stuck")
    for name in names:
        then = "cat /dev/null" if name == "held" else "wait"
        stage.write(name, f"#!/bin/sh\nread go\ntail -f /dev/null & echo $! >{name}.pid\n{then}\n")
    hang = {"hang": {"warn_seconds": 3, "critical_seconds": 6}}
    config = {"capture": {"sample_seconds": 1}, "detection": hang, "breaker": {"hold": ["cat"]}}
    trace = stage.trace("--break", "kill", "--comm", ",".join(names), config=config)
    agents = {}
    for name in names:
        agents[name] = agent = stage.start(f"./{name}", stdin=subprocess.PIPE)
        eventually(lambda: len(trace.events("agent", "start")) == len(agents), "the agent to be found")
        agent.stdin.write(b"\n")
        agent.stdin.close()
        command = pid_in(stage, f"{name}.pid")
        eventually(lambda pid=command: pid in [it["pid"] for it in trace.events("process", "exec")], "its command")
        if name == "paused":
            assert collector("pause", agent.pid)[0] == 0
        elif name == "stopped":
            os.killpg(agent.pid, signal.SIGSTOP)
    assert agents["stuck"].wait(WAIT) == -signal.SIGKILL
    assert {alert["pid"] for alert in trace.events("alert")} == {agents["stuck"].pid}
    assert collector("resume", agents["paused"].pid)[0] == 0
    assert agents["paused"].wait(WAIT) == -signal.SIGKILL  # its command does hang
