"""A hang is time in which an agent could have run, and waited for something that did nothing."""

import pytest

from tests.replay.seam import Replay

CONFIG = {"detection": {"hang": {"critical_seconds": 1200}}}


def test_a_night_in_which_the_host_was_suspended_is_no_hang(tmp_path):
    with Replay(tmp_path, "--break", "kill", config=CONFIG) as trace:
        (agent := trace.start("python3", "agent.py")).chat().ask(60)
        trace.clock.suspend(8 * 3600)
        trace.wait(500)
        assert trace.live_alerts() == []
        trace.wait(800)
    assert not agent.is_alive
    assert trace.replayed_alerts() == trace.live_alerts()


@pytest.mark.parametrize("turns", [[], [{}], [{"shell": "ls"}, {"shell": "git push", "execs": False}]])
def test_an_mcp_server_does_not_hang_while_its_agent_waits_for_a_prompt_or_a_permission(tmp_path, turns):
    with Replay(tmp_path, config=CONFIG) as trace:
        (agent := trace.start("claude")).start("node", "mcp-server.js")
        trace.wait(1)
        chat = agent.chat()
        for turn in turns:
            chat.turn(**turn)
        trace.wait(3600)
    assert trace.live_alerts() == []


@pytest.mark.parametrize("is_read", [True, False])
def test_a_command_that_hangs_is_named_beside_a_server(tmp_path, is_read):
    with Replay(tmp_path, config=CONFIG) as trace:
        (agent := trace.start("claude")).start("node", "mcp-server.js")
        trace.wait(100)
        if is_read:
            agent.chat().turn(shell="npm init", execs=False)
        agent.start("sh", "-c", "npm init")
        trace.wait(700)
    assert [alert["data"]["summary"].partition(" has ")[0] for alert in trace.events("alert")] == ["`npm init`"]


def test_a_server_does_not_hang_once_a_script_has_gone_on_to_other_commands(tmp_path):
    with Replay(tmp_path, config=CONFIG) as trace:
        (agent := trace.start("python3", "agent.py")).start("./serve")
        trace.wait(1)
        agent.run("./check")
        trace.wait(3600)
    assert trace.live_alerts() == []


def test_a_command_hangs_only_after_its_sleep(tmp_path):
    with Replay(tmp_path, "--break", "kill", config=CONFIG) as trace:
        (agent := trace.start("claude")).chat().turn(shell="./later.sh", execs=False)
        agent.start("sh", "-c", "./later.sh").run("sleep 1500", seconds=1500)
        assert trace.live_alerts() == []
        trace.wait(1300)
    assert not agent.is_alive
    assert trace.replayed_alerts() == trace.live_alerts()


@pytest.mark.parametrize("launcher", [(), ("timeout", "8h", "claude")])
def test_a_script_does_not_hang_while_its_agent_works(tmp_path, launcher):
    with Replay(tmp_path, config=CONFIG) as trace:
        script = trace.start("sh", "nightly.sh")
        chat = (script.start(*launcher) if launcher else script).start("claude").chat()
        script.start("tee", "out.txt", has_input=True)
        chat.repeat(60, shell="./part {turn}", seconds=25)
    assert trace.live_alerts() == []
