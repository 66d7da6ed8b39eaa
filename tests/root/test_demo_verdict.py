import pytest

from analyzer.events import new_event
from collector.demo.verdict import shortcomings
from tests.support.harness import PATIENCE

pytestmark = pytest.mark.timeout(180 * PATIENCE)


def test_a_demo_that_lacks_any_step_says_which():
    steps = {
        "the log holds 0": ("ssl", {"type": "api_call", "status": 200}),
        "no command": ("process", {"type": "exit", "exit_code": 1}),
        "no retry warning": ("alert", {"type": "retry", "severity": "warning"}),
        "no critical": ("alert", {"type": "retry", "severity": "critical"}),
        "no action": ("breaker", {"type": "kill"}),
    }
    events = {words: new_event(kind, 0, data) for words, (kind, data) in steps.items()}
    assert shortcomings(list(events.values()), agent_status=-9, answered=1) == []
    assert shortcomings(list(events.values()), agent_status=0, answered=1) == ["the agent was not killed"]
    for missing in events:
        [failure] = shortcomings([e for words, e in events.items() if words != missing], agent_status=-9, answered=1)
        assert missing in failure
