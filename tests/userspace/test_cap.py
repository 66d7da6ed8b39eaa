"""The cap holds: beside the service, when the collector fails, across restarts, and against a wrapper."""

import json
import signal
import socket
import subprocess

import psutil
import pytest

from tests.breaker.cast import LOOP, Terminal, actions, collector, pid_in, start_agent, state, write_agent, write_tools
from tests.breaker.spender import launch, work
from tests.support.harness import COLLECTOR, PATIENCE, eventually, read_events
from tests.support.modelserver import ModelServer

WAIT = 60 * PATIENCE


def test_a_fused_run_that_the_service_also_saw_counts_once_and_is_in_the_services_log(stage):
    with ModelServer(work(30)) as server:
        service = stage.trace()
        launcher = launch(stage, server, "./spender work", "--max-calls", 6)
        said = launcher.communicate(timeout=WAIT)[1]
        service.wait_for("breaker")
        service.stop()

    assert (launcher.returncode, len(server.calls())) == (3, 6), said
    analyze = [*COLLECTOR, "analyze", service.log, stage.folder / "log", "--by", "model", "--format", "json"]
    assert [group["calls"] for group in json.loads(subprocess.run(analyze, capture_output=True).stdout)["groups"]] == [
        6
    ]
    assert len(service.events("ssl", "api_call")) == 6
    assert actions(service)[-1][1] == read_events(stage.folder / "log", "breaker")[-1]["data"]["result"] == "stopped"


def test_the_limit_holds_for_an_agent_that_the_command_leaves_running(stage):
    with ModelServer(work(30)) as server:
        script = "(while [ ! -e go ]; do sleep 1; done; exec ./spender work) >/dev/null 2>&1 & echo $! >agent.pid"
        launcher = launch(stage, server, script, "--max-calls", 4)
        assert "its limits go on holding" in launcher.communicate(timeout=WAIT)[1]
        (stage.folder / "go").touch()
        eventually(lambda: read_events(stage.folder / "log", "status", "stop"), "the trace to end")
    assert (launcher.returncode, len(server.calls()), state(pid_in(stage, "agent.pid"))) == (0, 4, "")


def test_once_the_breaker_has_stopped_part_of_a_command_it_guards_what_outlives_it(stage):
    write_tools(stage)
    with ModelServer({"loop": LOOP}) as server:
        later = "(while [ ! -e go ]; do sleep 1; done; exec ./spender loop) >/dev/null 2>&1 & echo $! >agent.pid"
        launcher = launch(stage, server, f"{later}; ./spender loop", "--break", "kill")
        launcher.communicate(timeout=WAIT)
        (stage.folder / "go").touch()
        eventually(lambda: not state(pid_in(stage, "agent.pid")), "the second agent to end")
        eventually(lambda: read_events(stage.folder / "log", "status", "stop"), "the trace to end")
    assert launcher.returncode == 3
    assert [event["data"]["result"] for event in read_events(stage.folder / "log", "breaker")] == ["stopped"] * 2


def test_a_command_is_held_while_the_worker_hangs_and_ended_when_it_dies(stage):
    with ModelServer(work(150)) as server:
        launcher = launch(stage, server, "./spender work & echo $! >agent.pid; wait", "--max-cost", 1000)
        agent = pid_in(stage, "agent.pid")
        (worker,) = [process for process in psutil.process_iter(["name"]) if process.info["name"] == "loopfuse-worker"]
        worker.suspend()
        eventually(lambda: state(agent) == "T", "the command to be held")
        worker.resume()
        eventually(lambda: state(agent) != "T", "the command to go on")
        worker.kill()
        said = launcher.communicate(timeout=WAIT)[1]
    assert (launcher.returncode, "so the command was ended" in said) == (2, True), said
    eventually(lambda: not state(agent) and not state(pid_in(stage, "script.pid")))


def test_under_the_service_a_pause_outlasts_a_restart_and_kill_9(stage):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd, ModelServer(work(150)) as server:
        systemd.bind(address := str(stage.folder / "notify"))

        def service():
            return stage.trace(
                "--max-calls", 3, "--break", "pause", log=stage.folder / "log", env={"NOTIFY_SOCKET": address}
            )

        trace = service()
        agent = start_agent(stage, server, "spender", "work")
        trace.wait_for("breaker", "pause")
        calls = len(server.calls())
        trace.stop()
        assert state(agent.pid) == "T"

        trace = service()
        assert "paused" in next(row for row in collector("top")[1].splitlines() if f"spender-{agent.pid}" in row)
        trace.process.kill()
        eventually(lambda: state(agent.pid) == "T")
        assert len(server.calls()) == calls
        assert collector("resume", f"spender-{agent.pid}") == (0, f"resumed spender-{agent.pid}\n")
        eventually(lambda: len(server.calls()) > calls, "the agent to go on")

    assert [kind for kind, _ in actions(trace)] == ["pause", "pause"]
    assert (
        trace.events("status", "start")[1]["data"]["unwatched_since"] == trace.events("status", "stop")[0]["timestamp"]
    )


def test_a_wrapper_that_restarts_a_loop_is_slowed_and_then_killed(stage):
    write_tools(stage)
    write_agent(stage, "looper")
    with ModelServer({"loop": LOOP}) as server:
        trace = stage.trace("--break", "kill")
        script = stage.write("forever.sh", "#!/bin/sh\nfor run in 1 2 3 4 5 6 7 8; do ./looper loop; done\n")
        assert stage.start(script, env=server.environment()).wait(2 * WAIT) == -signal.SIGKILL
        trace.stop()
    starts = [event["timestamp"] for event in trace.events("agent", "start")]
    assert [action for action in actions(trace) if "wrapper" in action[1]] == [
        *(("throttle", f"its wrapper is held for {seconds}.0 s") for seconds in (2, 4, 8)),
        ("kill", "sent to its wrapper"),
    ]
    assert (len(starts), starts[4] - starts[3] > 8000) == (5, True)


@pytest.mark.parametrize("turns", [0, 3])
def test_a_spent_budget_holds_against_a_loop_in_an_interactive_shell(stage, turns):
    write_agent(stage, "spender")
    budgets = {"host": {"iterations": 2}, "file": str(stage.folder / "spending.json")}
    with ModelServer(work(turns) if turns else {"work": {"turns": [{"text": "Done."}], "delay": 0.3}}) as server:
        trace = stage.trace("--break", "kill", config={"breaker": {"budgets": budgets}})
        shell = Terminal(stage, env=server.environment())
        shell.type("for run in $(seq 30); do ./spender work; done\n")
        eventually(lambda: ("pause", "paused for 4.0 s") in actions(trace) or len(server.calls()) > 8, "two waits")
        calls = len(server.calls())
        trace.stop()
    assert (calls, shell.process.poll()) == (4, None)
    assert actions(trace)[:3] == [("kill", "stopped"), ("pause", "paused for 2.0 s"), ("kill", "stopped")]


def test_a_loop_is_followed_through_a_launcher_and_a_subshell_that_are_new_at_each_run(stage):
    write_tools(stage)
    write_agent(stage, "looper")
    with ModelServer({"twice": {"turns": [{"shell": "./fail", "repeat": 2}, {"text": "I give up."}]}}) as server:
        trace = stage.trace("--break", "kill")
        shell = Terminal(stage, env=server.environment())
        shell.type("for run in $(seq 16); do said=$(timeout 100 ./looper twice | cat); done\n")
        trace.wait_for("breaker", "kill")
        trace.stop()
    supervisors = [event["data"]["supervisor"] for event in trace.events("agent", "start")]
    assert (supervisors[0].startswith("timeout-"), set(supervisors[1:])) == (True, {f"bash-{shell.process.pid}"})


@pytest.mark.parametrize(
    ("arguments", "flags", "status", "is_told"),
    [
        ("run fix it", ["--max-cost", 5], 2, True),
        ("run fix it", [], 0, True),
        ("run --standalone fix it", ["--max-cost", 5], 0, False),
        ("session list", ["--max-cost", 5], 0, False),
    ],
)
def test_a_limited_command_may_not_hand_its_work_to_a_server_outside(stage, arguments, flags, status, is_told):
    serve = '[ "$1" = serve ] && exec -a "opencode serve --service" sleep 600'
    stage.write("opencode", f"#!/usr/bin/env bash\n{serve}\nsleep 3\n")
    service = stage.start("./opencode", "serve")
    eventually(lambda: "--service" in " ".join(psutil.Process(service.pid).cmdline()))
    with ModelServer(work(1)) as server:
        launcher = launch(stage, server, f"./opencode {arguments} && touch done", *flags)
        said = launcher.communicate(timeout=WAIT)[1]
    assert (launcher.returncode, (stage.folder / "done").exists()) == (status, not status), said
    assert said.count(f"(pid {service.pid}), which runs outside the command. Run it with --standalone") == is_told
    assert service.poll() is None
