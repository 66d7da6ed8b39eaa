"""People name agents by their script, or by the name of a run."""

import json

import pytest
from click.testing import CliRunner

from collector.cli import analyze
from collector.host.programs import Program
from tests.replay.seam import Replay


@pytest.mark.parametrize(
    ("line", "script"),
    [
        ("python3 -u -W ignore tools/agent.py --fast", "agent.py"),
        ("python3.11 -m crew.main run", "crew.main"),
        ("python3 -c print(1)", ""),
        ("python3", ""),
        ("node --require ./otel.js --no-warnings dist/bot.js", "bot.js"),
        ("bun run index.ts", "index.ts"),
        ("bash -eo pipefail nightly.sh", "nightly.sh"),
        ("bash -lc ls", ""),
        ("claude notes.md", ""),
    ],
)
def test_the_script_is_found_behind_the_interpreters_options(line, script):
    assert Program(tuple(line.split()), comm=line.split()[0]).script == script


def test_top_and_the_log_show_script_and_folder_and_pause_takes_a_script(tmp_path):
    with Replay(tmp_path) as trace:
        agent = trace.start("python3", "triage.py", cwd="/srv/desk")
        others = [trace.start("python3", "crawl.py") for _ in range(2)]
        trace.start("python3", "triage.py", uid=1502)
        row = trace.control("top", uid=1501)["agents"][0]
        assert (row["agent"], row["script"], row["folder"]) == (agent.name, "triage.py", "/srv/desk")
        assert ("done" in trace.control("pause", "triage.py", uid=1501), agent.is_paused) == (True, True)
        assert all(other.name in trace.control("kill", "crawl.py")["error"] for other in others)
    assert trace.events("agent", "start")[0]["data"]["script"] == "triage.py"


def test_rules_and_overrides_take_a_script(tmp_path):
    config = {"breaker": {"rules": [{"agent": "poll*.py", "ladder": "pause"}]}}
    config["detection"] = {"overrides": [{"agent": "patient.py", "break_after": 50}]}
    with Replay(tmp_path, "--break", "kill", config=config) as trace:
        agents = [trace.start("python3", script) for script in ("poller.py", "patient.py", "other.py")]
        for agent in agents:
            agent.run("./check", 1, times=9)
        assert [(agent.is_alive, agent.is_paused) for agent in agents] == [(True, True), (True, False), (False, False)]


def test_the_name_of_a_run_stands_for_its_whole_command(tmp_path):
    with Replay(tmp_path, "--name", "nightly", launched=True) as trace:
        script = trace.start("bash", "run.sh")
        script.start("python3", "agent.py").chat().turn()
        assert trace.control("kill", "nightly") == {"done": f"killed {script.name}"}
    assert [event["data"]["name"] for event in trace.events("agent", "start")] == ["nightly"] * 2


def test_a_command_says_at_its_end_which_override_or_rule_named_no_agent(tmp_path, capfd):
    config = {"breaker": {"rules": [{"agent": "agent.py", "ladder": "pause"}, {"agent": "agnet.py", "ladder": []}]}}
    config["detection"] = {"overrides": [{"agent": "nightly", "break_after": 50}]}
    with Replay(tmp_path, config=config, launched=True) as trace:
        trace.start("python3", "agent.py")
    assert "warning: no agent matched 'nightly' or 'agnet.py' in the configuration" in capfd.readouterr().err


def test_a_report_on_a_script_holds_the_agents_that_it_started(tmp_path):
    with Replay(tmp_path) as trace:
        script = trace.start("bash", "nightly.sh")
        planner = script.start("python3", "plan.py")
        planner.chat().turn()
        planner.start("python3", "write.py").chat().turn()
        trace.start("python3", "other.py").chat().turn()
    for name, calls in (("nightly.sh", 2), ("write.py", 1)):
        done = CliRunner().invoke(analyze.command, ["--format", "json", "--agent", name, str(trace.log)])
        assert json.loads(done.stdout)["totals"]["calls"] == calls
