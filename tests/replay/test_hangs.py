"""A hang is time in which an agent could have run."""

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
