"""Whom a trace tells. Every receiver is the test's own, inside the isolation's network and mounts."""

import contextlib
import json
import os
import re
import signal
import socket
import ssl
import subprocess
import sys
import sysconfig
from pathlib import Path

import trustme

from collector.isolation import isolated
from tests.clients.errand import PROGRAMS
from tests.sinks.receivers import Web, log_daemon, mail_server
from tests.support.harness import eventually
from tests.support.modelserver import ModelServer

COMMAND = r"printf '<!channel> @everyone <b>x</b>\r\nBcc: a@example.com\nPRIORITY=7'; exit 1"
SCRIPTS = {"default": {"turns": [{"shell": COMMAND, "repeat": 30, "delay": 0.05}]}}
SLACK_PATH = "/services/T0MADEUP/B0MADEUP/madeUpSlackToken"
ROUTING_KEY = "0123456789abcdef0123456789abcdef"
HOOK = """#!/bin/sh
cat >>/run/hook/events
{ id -u; grep -E '^(SigIgn|NoNewPrivs|CapEff)' /proc/self/status; ls /proc/self/fd; env; } >/run/hook/about
"""


def mount(*words):
    subprocess.run(["mount", *words], check=True)


def stand_in_for(stage, *hosts):
    """Points host names at this isolation's own loopback. Gives a server's TLS context, and its CA's file."""
    mount(
        "--bind", stage.write("hosts", f"127.0.0.1 localhost {socket.gethostname()} {' '.join(hosts)}\n"), "/etc/hosts"
    )
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(*hosts).configure_cert(context)
    authority.cert_pem.write_to_path(stage.folder / "ca.pem")
    return context, str(stage.folder / "ca.pem")


def hide_from_others(folder):
    """In this isolation, only root can read what is in the folder."""
    os.makedirs(hidden := Path("/run/hidden", folder.strip("/").replace("/", "-")))
    mount("--rbind", folder, hidden)
    mount("-t", "tmpfs", "-o", "mode=700", "none", folder)
    for entry in hidden.iterdir():
        Path(folder, entry.name).symlink_to(entry)
    assert subprocess.run(["ls", folder], user=65534, capture_output=True).returncode


def run_looping_agent(stage, server):
    agent = [sys.executable, PROGRAMS / "openai_agent.py", "Fix the import."]
    assert stage.run(*agent, env=server.environment()) == -signal.SIGKILL


def told(trace):
    return [event for event in trace.events() if event["event_type"] in ("alert", "breaker")]


def test_a_stopped_loop_reaches_every_service_from_an_install_that_only_root_can_read(stage):
    tls, ca_file = stand_in_for(stage, "hooks.slack.com", "events.pagerduty.com", "otlp.example")
    Path("/run/hook").mkdir()
    Path("/run/hook").chmod(0o777)
    Path("/run/hook/run").write_text(HOOK)
    Path("/run/hook/run").chmod(0o755)
    (stage.folder / "slack").write_text(f"https://hooks.slack.com{SLACK_PATH}\n")
    for folder in {sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"), str(Path("collector").resolve())}:
        hide_from_others(folder)
    with contextlib.ExitStack() as opened:
        services, webhook = opened.enter_context(Web(443, tls)), opened.enter_context(Web(statuses=[503]))
        mail_port, mails = opened.enter_context(mail_server())
        journal = opened.enter_context(log_daemon("/run/systemd/journal/socket"))
        server = opened.enter_context(ModelServer(SCRIPTS))
        routes = [
            {"url_file": "slack", "severity": "warning"},
            {"url_env": "PAGER"},
            {"url": f"mailto://localhost:{mail_port}?from=fuse@example.com&to=ops@example.com", "events": "alert"},
            {"url": f"json://{webhook.address}/", "events": "alert"},
            {"command": "/run/hook/run", "severity": "warning"},
        ]
        env = {
            "CREDENTIALS_DIRECTORY": str(stage.folder),
            "PAGER": f"pagerduty://{ROUTING_KEY}@unused",
            "SSL_CERT_FILE": ca_file,
            "OTEL_EXPORTER_OTLP_ENDPOINT": "https://otlp.example",
        }
        trace = stage.trace("--break", "kill", config={"notify": routes}, env=env)
        run_looping_agent(stage, server)
        eventually(lambda: len(webhook.requests) == 2, "the webhook's second try")
        trace.stop()

    _, critical, kill = events = told(trace)
    place = f"{kill['agent']} on {socket.gethostname()}"
    titles = [f"Loopfuse {what}, {place}" for what in ("warning: retry", "critical: retry", "breaker: kill")]
    assert re.findall("warning: (.*)", trace.output) == ["notify[3]: JSON answered with status 503. Trying again"]
    assert "madeUpSlackToken" not in (shown := trace.output + trace.log.read_text()) and ROUTING_KEY not in shown
    assert {event["host"] for event in trace.events()} == {socket.gethostname()}
    assert trace.events("status", "blind") == [], "the collector's own connections are no agent's"

    slack = services.json(SLACK_PATH)
    assert [(it["attachments"][0]["title"], it["mrkdwn"]) for it in slack] == [(title, False) for title in titles]
    assert "&lt;!channel&gt; @\u2060everyone" in slack[1]["attachments"][0]["text"]
    assert not re.search("[<>]|@everyone|mrkdwn_in", json.dumps(slack))

    pages = services.json("/v2/enqueue")
    assert [(page["routing_key"], page["event_action"]) for page in pages] == [(ROUTING_KEY, "trigger")] * 2
    assert pages[0]["dedup_key"] == pages[1]["dedup_key"] and critical["data"]["incident"] in pages[0]["dedup_key"]
    payload = pages[0]["payload"]
    assert (payload["severity"], payload["source"]) == ("critical", socket.gethostname())
    assert payload["summary"].startswith(titles[1]) and len(payload["summary"]) <= 1024

    ((recipients, mail),) = mails
    assert (recipients, mail["Subject"], mail.get_content_type()) == (["ops@example.com"], titles[1], "text/plain")
    assert [(message["title"], message["type"]) for message in webhook.json()] == [(titles[1], "failure")] * 2

    assert list(map(json.loads, Path("/run/hook/events").read_text().splitlines())) == events
    uid, ignored, capabilities, is_confined, *rest = Path("/run/hook/about").read_text().splitlines()
    assert uid != "0" and is_confined == "NoNewPrivs:\t1"
    assert int(ignored.split()[1], 16) & 0x7FFFFFFF == int(capabilities.split()[1], 16) == 0
    assert sorted(line.partition("=")[0] for line in rest) == ["0", "1", "2", "3", "LANG", "PATH", "PWD"]

    records = [[line.split("=", 1) for line in record.splitlines()] for record in journal]
    assert [json.loads(dict(record)["LOOPFUSE_EVENT"]) for record in records] == events
    assert [value for record in records for name, value in record if name == "PRIORITY"] == ["4", "2", "2"]

    calls, spans = trace.events("ssl", "api_call"), services.spans()
    chats = [span.attributes for span in spans if span.name.startswith("chat")]
    assert [it.get("gen_ai.usage.input_tokens") for it in chats] == [it["data"].get("input_tokens") for it in calls]
    assert {span.name.split()[0] for span in spans} == {"invoke_agent", "chat", "execute_tool"}
    assert len({span.trace_id for span in spans}) == 1
    assert [record.event_name for record in services.logs()] == ["loopfuse.alert"] * 2 + ["loopfuse.breaker"]
    assert not any(b"printf" in body for kind in ("traces", "logs") for body in services.bodies(f"/v1/{kind}"))


def test_an_isolation_hides_the_journal_and_syslog_of_the_machine_around_it(stage):
    """This isolation plays the machine, with a /dev of its own."""
    os.mkdir("/run/dev")
    mount("--bind", "/dev", "/run/dev")
    mount("-t", "tmpfs", "-o", "mode=755", "none", "/dev")
    for name in ("null", "urandom"):
        Path("/dev", name).touch()
        mount("--bind", f"/run/dev/{name}", f"/dev/{name}")
    finds_one = "from collector.sinks.audit import *; print(bool(open_sink(Settings(), SinkHealth())))"
    argv = [sys.executable, "-c", finds_one]
    with log_daemon("/dev/log"):
        assert subprocess.check_output(argv) == b"True\n"
        with log_daemon("/run/systemd/journal/socket"):
            assert subprocess.check_output(isolated(argv)) == b"False\n"
