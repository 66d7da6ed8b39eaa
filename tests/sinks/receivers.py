"""Loopback servers that stand where the services would, and events to send them."""

import contextlib
import email
import email.policy
import json
import os
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from aiosmtpd.controller import Controller
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from analyzer.events import new_event

NOW = 1_790_000_000_000
HOSTILE = "<!channel> @everyone <@U123> <b>bold</b> \x1b[2J\r\nBcc: thief@example.com\nPRIORITY=7"


def event(event_type, kind, agent="bot-7", at=0, **data):
    pid = int(agent.rpartition("-")[2] or 0)
    return new_event(event_type, NOW + at, {"type": kind, **data}, pid=pid, comm="bot", agent=agent) | {"host": "h1"}


def alert(severity="critical", agent="bot-7", at=0, **data):
    data = {"summary": "`make` failed 5 times.", "iterations": 5, "incident": f"incident-of-{agent}"} | data
    return event("alert", "retry", agent, at, severity=severity, **data)


def action(kind="kill", agent="bot-7", **data):
    return event("breaker", kind, agent, **{"target": [7], "reason": "it loops", "result": "stopped"} | data)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Web(ThreadingHTTPServer):
    """Records each POST. It answers with `statuses` first, and with nothing while `open` is clear."""

    def __init__(self, port=0, tls=None, statuses=()):
        super().__init__(("127.0.0.1", port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.requests, self.statuses, self.open = [], list(statuses), threading.Event()
        self.open.set()
        self.address = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.open.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients give up on a server that keeps silent."""

    def bodies(self, path):
        return [request.body for request in self.requests if request.path == path]

    def json(self, path="/"):
        return list(map(json.loads, self.bodies(path)))

    def spans(self):
        batches = map(ExportTraceServiceRequest.FromString, self.bodies("/v1/traces"))
        groups = [(it.resource, scope) for batch in batches for it in batch.resource_spans for scope in it.scope_spans]
        return [_decoded(span, resource, scope) for resource, scope in groups for span in scope.spans]

    def logs(self):
        batches = map(ExportLogsServiceRequest.FromString, self.bodies("/v1/logs"))
        groups = [(it.resource, scope) for batch in batches for it in batch.resource_logs for scope in it.scope_logs]
        return [_decoded(record, resource, scope) for resource, scope in groups for record in scope.log_records]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body, at=time.time()))
        self.server.open.wait(120)
        host = self.headers["Host"]
        reply = b"ok" if "slack" in host else b'{"status": "success"}' if "pagerduty" in host else b""
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 202 if "pager" in host else 200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


def _decoded(message, resource, scope):
    fields = {field.name: getattr(message, field.name) for field in message.DESCRIPTOR.fields}
    more = {"attributes": _plain(message.attributes), "resource": _plain(resource.attributes)}
    return SimpleNamespace(**fields | more, schema_url=scope.schema_url)


def _plain(attributes):
    def value(any_value):
        found = getattr(any_value, kind := any_value.WhichOneof("value"))
        return list(map(value, found.values)) if kind == "array_value" else found

    return {attribute.key: value(attribute.value) for attribute in attributes}


@contextlib.contextmanager
def mail_server():
    """Gives its port, and a list of the recipients and the message of each mail."""
    mails = []

    class Handler:
        async def handle_DATA(self, _server, _session, envelope):
            mails.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default)))
            return "250 OK"

    controller = Controller(Handler(), "127.0.0.1", free_port(), server_hostname="localhost", ready_timeout=60)
    controller.start()
    try:
        yield controller.port, mails
    finally:
        controller.stop()


@contextlib.contextmanager
def log_daemon(path):
    """Gives a list of the datagrams that have come."""
    records = []

    def receive():
        while record := daemon.recv(1 << 20):
            records.append(record.decode())

    os.makedirs(os.path.dirname(path), exist_ok=True)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as daemon:
        daemon.bind(path)
        os.chmod(path, 0o666)
        (receiver := threading.Thread(target=receive, daemon=True)).start()
        yield records
        daemon.sendto(b"", path)
        receiver.join()
    os.unlink(path)
