import json
import os
import subprocess

import pytest

from tests.support.harness import COLLECTOR, PATIENCE, read_events

pytestmark = pytest.mark.timeout(180 * PATIENCE)


def test_the_demo_shows_a_loop_warned_of_and_killed_and_leaves_its_log(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path), "SUDO_UID": "4321", "SUDO_GID": "4321"}
    run = subprocess.run([*COLLECTOR, "demo"], env=environment, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, ""), run.stdout
    story = [run.stdout.index(word) for word in ("WARNING", "CRITICAL", "BREAKER", "collector analyze", "1 critical")]
    assert story == sorted(story)

    [log] = tmp_path.glob("loopfuse-demo-*.jsonl")
    assert str(log) in run.stdout
    assert (log.stat().st_uid, log.stat().st_mode & 0o777) == (4321, 0o600)
    assert [event["data"]["signal"] for event in read_events(log, "agent", "end")] == [9]
    report = json.loads(subprocess.check_output([*COLLECTOR, "analyze", log, "--format", "json"]))
    assert [(alert["loop_type"], alert["severity"], alert["iterations"]) for alert in report["alerts"]] == [
        ("retry", "warning", 3),
        ("retry", "critical", 5),
    ]
