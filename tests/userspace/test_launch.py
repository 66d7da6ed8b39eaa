"""`collector trace -- CMD`."""

import subprocess
import sys

from tests.breaker.classic import PATH, write_classic_agent
from tests.support.harness import COLLECTOR, PATIENCE, read_events


def test_a_command_run_under_the_trace_keeps_its_output_and_status_or_gets_three(stage):
    agent = write_classic_agent(stage)

    def launch(log, *words):
        argv = [*COLLECTOR, "trace", "--break", "kill", "--break-after", "2", "--log-file", log, "--", *words]
        process = stage.start(*argv, env=PATH | {"GREETING": "hello"}, stdout=subprocess.PIPE, text=True)
        return process.communicate(timeout=90 * PATIENCE)[0], process.returncode

    bystander = stage.start(sys.executable, agent, 60, env=PATH)
    assert launch("fine.jsonl", "sh", "-c", "echo $GREETING; exit 7") == ("hello\n", 7)
    assert launch("loop.jsonl", sys.executable, agent, 40) == ("", 3)

    assert bystander.poll() is None
    events = read_events(stage.folder / "loop.jsonl")
    assert len({event["agent"] for event in events} - {""}) == 1
    assert events[-1]["data"]["type"] == "stop"
