"""What a trace logs and whom it tells, where the kernel only supplies the events."""

import copy
import json
import os
import re
import time

import pytest

from collector.errors import UserError
from collector.host import records
from collector.host.programs import Program
from collector.messages import Answer, Appeared, Executed, FindFolder, Finished, SendSignal
from tests.readers.logs import report
from tests.replay.seam import Replay
from tests.sinks.receivers import Web, log_daemon
from tests.support.harness import read_events

TOOL = "./failing_tool.py --input data.json"
COMMAND = r"printf '<!channel> @everyone <b>x</b>\r\nBcc: a@example.com\nPRIORITY=7'; exit 1"


def test_the_third_attempt_raises_one_warning_that_counts_three(tmp_path):
    with Replay(tmp_path) as trace:
        (agent := trace.start("python3", "agent.py")).run(f"sh -c '{TOOL}'", 1, times=3, seconds=1.5)
    (alert,) = trace.events("alert")
    assert (alert["data"]["type"], alert["data"]["severity"], alert["data"]["iterations"]) == ("retry", "warning", 3)
    assert alert["agent"].endswith(f"-{agent.pid}")
    assert TOOL in alert["data"]["summary"]
    assert trace.replayed_alerts() == trace.live_alerts()
    assert trace.requests(Finished)[0].counts["alerts"] == 1


def test_filters_narrow_the_log_and_not_the_detection(tmp_path):
    filters = ("--process-filter", "exec.contains('failing_tool')", "--ssl-filter", "data.type=api_call")
    with Replay(tmp_path, "--ssl", "--process", "--comm", "python", "--comm", "bash", *filters) as trace:
        shell = trace.start("bash", "-c", "python3 agent.py 3; /bin/true")
        (agent := shell.start("python3", "agent.py", "3")).run(TOOL, 1, times=3, seconds=1.5)
        agent.exit()
        shell.run("/bin/true")
    assert [(e["data"]["type"], e["data"]["iterations"]) for e in trace.events("alert")] == [("retry", 3)]
    assert all("failing_tool" in e["data"]["exec"] for e in trace.events("process", "exec"))
    assert trace.events("process", "exec")
    assert "failing_tool" in trace.events("status", "start")[0]["data"]["filters"]["process_filter"]


def test_rotation_keeps_every_event_and_a_deleted_log_comes_back(tmp_path):
    (old := tmp_path / "events.jsonl.40").write_text('{"v":1}\n')
    os.utime(old, (0, 0))
    retention = {"log": {"keep": 50, "max_age_days": 30}}
    with Replay(tmp_path, "--max-log-size", "100KB", config=retention, time=int(time.time() * 1000)) as trace:
        agent = trace.start("python3", "agent.py", uid=0)
        for number in range(300):
            agent.run(f"sh -c '/bin/true {number}'", seconds=0.01)
            agent.run(f"/bin/true {number}", seconds=0.01)
        agent.exit()
        files = sorted(tmp_path.glob("events.jsonl*"), key=lambda path: -int(f"0{path.suffix[1:].strip('jsonl')}"))
        argvs = [event["data"]["argv"] for file in files for event in read_events(file, "process", "exec")]

        assert [argv[1] for argv in argvs if argv[0] == "/bin/true"] == [str(n) for n in range(300)]
        assert len(files) > 2
        assert min(file.stat().st_mtime for file in files) > 0  # the file that was past its age is gone
        assert all(file.stat().st_size <= 100 * 1024 for file in files)
        assert all(read_events(file)[0]["data"]["type"] == "start" for file in files)
        trace.log.unlink()
        trace.wait(2)
    assert [event["data"]["type"] for event in trace.events("status")] == ["start", "stop"]


def test_the_hosts_budget_and_an_agents_dollars_an_hour_trip_the_ladder(tmp_path):
    config = {"prices": {"gpt-4o": {"input": 1000, "output": 0, "cached": 1000}}}
    config["breaker"] = {"ladder": "kill", "budgets": {"host": {"usd": 7}}}
    config["detection"] = {"overrides": [{"agent": "hasty", "budget": {"usd_per_hour": 3}}]}
    with Replay(tmp_path, config=config) as trace:
        calls = [trace.start(name).chat().repeat(20, shell="echo part {turn}") for name in ("hasty", "second")]
    assert (calls, trace.processes) == ([3, 4], {})
    alerts = [event["data"] for event in trace.events("alert", "budget")]
    assert [alert["summary"].partition(" of ")[0] for alert in alerts if alert["severity"] == "critical"] == [
        "The agent has used $3.00 in an hour",
        "This host's agents have used $7.00",
    ]


def test_dead_services_cost_the_log_and_syslog_nothing_and_a_reload_takes_a_new_secret(tmp_path, monkeypatch, capfd):
    with Web() as silent, Web() as sound, log_daemon(socket := str(tmp_path / "syslog")) as syslog:
        silent.open.clear()
        (secret := tmp_path / "url").write_text(f"json://{sound.address}/old")
        routes = [{"url_file": str(secret)}, {"url": f"json://{silent.address}/", "timeout_seconds": 1}]
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://{silent.address}")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1")
        config = {"notify": routes, "audit": {"to": "syslog", "socket": socket}}
        with Replay(tmp_path, "--break", "kill", config=config) as trace:
            secret.write_text(f"json://{sound.address}/new")
            trace.reload()
            calls = trace.start("python3", "agent.py").chat().repeat(30, shell=COMMAND, code=1)
    assert (len(trace.events("ssl", "api_call")), trace.processes) == (calls, {})

    said = capfd.readouterr().err
    assert [request.path for request in sound.requests] == ["/new", "/new"]
    assert "notify[1]: 2 messages not delivered" in said and re.search("otlp: .* not delivered", said)
    assert trace.events("status", "lost") == []
    shape = r"<(\d+)>\w{3} [ \d]\d \d\d:\d\d:\d\d loopfuse\[\d+\]: [^{\n]+: (\{.*\})"
    records = [re.fullmatch(shape, record).groups() for record in syslog]
    told = [event for event in trace.events() if event["event_type"] in ("alert", "breaker")]
    assert [(priority, json.loads(text)) for priority, text in records] == [*zip(("84", "82", "82"), told, strict=True)]


def test_a_route_that_cannot_work_stops_the_start_with_one_line(tmp_path):
    with pytest.raises(UserError, match=r"^notify\[0\]: apprise cannot use this URL [^\n]*$"):
        Replay(tmp_path, config={"notify": [{"url": "slack://s3cr3t"}]})


@pytest.mark.parametrize(
    ("server", "counted"), [(("hermes", "gateway", "run"), ["hermes"] * 3), (("litellm",), ["litellm"] * 2 + ["curl"])]
)
def test_a_task_for_an_agents_gateway_is_no_call_though_a_request_to_a_proxy_is(tmp_path, server, counted):
    with Replay(tmp_path) as trace:
        gateway = trace.start(*server, selected=False, ports=[18789])
        visitor = trace.start("curl", selected=False).chat("Fix it.")
        visitor.host, start = "127.0.0.1:18789", b"POST /v1/chat/completions"
        visitor.ask(0)
        trace.tell(bytes(records.Chunk(kind=records.INBOUND, handle=18789, size=len(start))) + start)
        gateway.chat("Fix it.").repeat(3, shell="echo part {turn}", result="part {turn}")
        visitor.answer()
    assert [event["comm"] for event in trace.events("ssl", "api_call")] == counted


def test_an_agent_is_shown_in_the_folder_that_it_has_changed_to(tmp_path):
    with Replay(tmp_path) as trace:
        trace.answers[FindFolder] = Answer(paths=["/srv/project"])
        trace.start("claude", "bg-spare", cwd="/tmp/spare", selected=False).chat().turn()
    assert trace.events("agent", "start")[0]["data"]["cwd"] == "/srv/project"


def commands_in(trace):
    return [agent["commands"] for agent in report(trace.log)["agents"]]


@pytest.mark.parametrize("has_ended", [False, True])
def test_what_a_background_job_runs_is_its_own_business_even_after_its_agent_has_ended(tmp_path, has_ended):
    with Replay(tmp_path) as trace:
        agent = trace.start("python3", "agent.py")
        job = agent.start("sh", "-c", "./watch.sh")
        if has_ended:
            agent.exit()
        job.run("make", 2, times=30)
    assert trace.events("alert") == []
    assert commands_in(trace) == [1]


def test_a_kill_that_falls_before_a_commands_last_exec_adds_no_command(tmp_path):
    with Replay(tmp_path) as trace:
        agent = trace.start("python3", "agent.py")
        forking, replacing = agent.start("sh", "-c", "./a"), agent.start("bash", "-c", "./b")
        trace.tell(Appeared(trace.time, 99, forking.pid, trace.time, agent.uid, forking.program, is_fork=True))
        agent.exit(killed_by=9)
        forking.exit(killed_by=9)
        trace.tell(Executed(trace.time, 99, agent.uid, Program(("./a",), comm="a")))
        trace.tell(Executed(trace.time, replacing.pid, agent.uid, Program(("./b",), comm="b")))
    assert commands_in(trace) == [2]


def test_an_agent_that_forks_into_the_background_is_still_stopped(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        agent = trace.start("python3", "agent.py")
        trace.tell(Appeared(trace.time, 99, agent.pid, trace.time, agent.uid, agent.program, is_fork=True))
        agent.exit()
        agent.pid, trace.processes[99] = 99, agent
        agent.run(TOOL, 1, times=9, seconds=1.5)
    assert [alert["data"]["iterations"] for alert in trace.events("alert")] == [3, 5]
    assert [(request.pid, request.action) for request in trace.requests(SendSignal)] == [(99, "kill")]


@pytest.mark.parametrize(("argv", "is_stopped"), [(("sh", "./watch.sh"), False), (("bash",), True)])
def test_of_what_ran_before_the_trace_only_a_shell_that_is_fed_starts_commands(tmp_path, argv, is_stopped):
    with Replay(tmp_path, "--break", "kill", config={"detection": {"policy": {"allow": ["make"]}}}) as trace:
        agent = trace.start("python3", "agent.py")
        trace.tell(Appeared(trace.time, 99, agent.pid, 0, agent.uid, Program(argv, comm=argv[0])))
        earlier = copy.copy(agent)
        earlier.pid, earlier.parent, trace.processes[99] = 99, agent, earlier
        earlier.run("make", 2, times=8)
    assert agent.is_alive != is_stopped
    assert trace.replayed_alerts() == trace.live_alerts()


def test_a_failing_hook_of_a_known_agent_that_has_only_talked_is_no_loop(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        (agent := trace.start("claude")).chat("What is a monad?").turn(text="A monoid.")
        agent.run("sh -c ./footer.sh", 1, times=30)
    assert trace.live_alerts() == []


@pytest.mark.parametrize("dropped", [2, 0])
def test_an_agent_may_drop_old_messages_until_its_request_fits(tmp_path, dropped):
    with Replay(tmp_path, "--break", "kill") as trace:
        chat = (agent := trace.start("codex")).chat(session="one")
        chat.repeat(40, shell="./part {turn}", seconds=2)
        for _ in range(30):
            chat.refuse(400, "Your input exceeds the context window of this model.")
            del chat.messages[1 : 1 + dropped]
    assert (agent.is_alive, len(trace.live_alerts())) == ((True, 0) if dropped else (False, 2))


def test_an_agent_may_shorten_old_results_until_its_request_fits(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        chat = (agent := trace.start("codex")).chat(session="one")
        chat.repeat(40, shell="./part {turn}", seconds=2, result="a long page " * 50)
        for message in chat.messages[2:42:2]:
            chat.refuse(400, "Your input exceeds the context window of this model.")
            message["content"] = "[cleared]"
    assert (agent.is_alive, trace.live_alerts()) == (True, [])


@pytest.mark.parametrize("dropped", [4, 0])
def test_a_request_for_a_summary_may_leave_out_the_latest_turns_until_it_fits(tmp_path, dropped):
    question = {"role": "user", "content": "CRITICAL: Respond with TEXT ONLY. Do NOT call any tools. Sum it up."}
    with Replay(tmp_path, "--break", "kill") as trace:
        chat = (agent := trace.start("claude")).chat(session="one")
        chat.repeat(40, shell="./part {turn}", seconds=2)
        chat.refuse(400, "prompt is too long")
        history = chat.messages
        for number in range(12):
            chat.messages = [*history[: len(history) - dropped * number], question]
            chat.refuse(400, "prompt is too long")
    assert (agent.is_alive, len(trace.live_alerts())) == ((True, 0) if dropped else (False, 2))
