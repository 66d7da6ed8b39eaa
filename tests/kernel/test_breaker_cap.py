"""The cap holds over a whole command."""

import pytest

from tests.breaker.spender import launch, work
from tests.support.harness import PATIENCE, read_events
from tests.support.modelserver import ModelServer

WAIT = 60 * PATIENCE


@pytest.mark.core
def test_max_cost_ends_a_script_that_starts_an_agent_four_times(stage):
    with ModelServer(work(2)) as server:
        launcher = launch(stage, server, "for run in 1 2 3 4; do ./spender work $run; done", "--max-cost", "$5")
        said = launcher.communicate(timeout=WAIT)[1]

    assert (launcher.returncode, len(server.calls())) == (3, 5), said
    alerts = [event["data"] for event in read_events(stage.folder / "log", "alert")]
    assert [(alert["severity"], alert["iterations"]) for alert in alerts] == [("warning", 4), ("critical", 5)]
