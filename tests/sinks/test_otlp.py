import gc
import json
import os
import socket
import ssl
import tracemalloc

import pytest
import requests
import trustme

from collector.sinks.health import SinkHealth
from tests.sinks.receivers import NOW, Web, alert, event
from tests.support.harness import eventually

CLIENT, INTERNAL, ERROR = 3, 1, 2
CALL = {"provider": "bedrock", "model": "m", "host": "llm.example:8443", "conversation": "c", "duration_ms": 100}
TOOL = {"id": "t1", "name": "bash", "arguments": {"command": "private make"}}
RESULT = {"id": "t1", "content": "private failure", "is_error": True}
RUN = [
    event("agent", "start", command="private") | {"container": "abc", "pod": "uid"},
    event("ssl", "api_call", at=200, **CALL, prompt="private task", tool_calls=[TOOL], input_tokens=9, cached_tokens=4),
    event("ssl", "api_call", at=900, **CALL, tool_results=[RESULT], status=429, cost_usd=0.0, error="private \ud800"),
    alert(at=950, summary="private", evidence=["private"], confidence="likely"),
    event("agent", "end", at=1000, signal=9),
]


def export(sinks, events, **variables):
    with Web() as web:
        os.environ.update(OTEL_EXPORTER_OTLP_ENDPOINT=f"http://{web.address}", **variables)
        opened = sinks()
        for each in events:
            opened.emit(each)
        opened.close()
    return web


def times(span):
    return span.start_time_unix_nano // 10**6 - NOW, span.end_time_unix_nano // 10**6 - NOW


def test_a_run_is_one_trace_with_its_alert_and_none_of_its_text(sinks):
    web = export(sinks, RUN, OTEL_EXPORTER_OTLP_HEADERS="x-team=a%20b", OTEL_RESOURCE_ATTRIBUTES="host.name=mine")
    first, second, tool, agent = spans = web.spans()
    assert [(span.name, span.kind, times(span), span.attributes.get("error.type")) for span in spans] == [
        ("chat m", CLIENT, (100, 200), None),
        ("chat m", CLIENT, (800, 900), "429"),
        ("execute_tool bash", INTERNAL, (200, 800), "tool_error"),
        ("invoke_agent bot", INTERNAL, (0, 1000), "signal_9"),
    ]
    assert {(it.trace_id, it.parent_span_id) for it in (first, second, tool)} == {(agent.trace_id, agent.span_id)}
    assert first.attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.agent.id": "bot-7",
        "gen_ai.provider.name": "aws.bedrock",
        "gen_ai.request.model": "m",
        "gen_ai.conversation.id": "c",
        "gen_ai.usage.input_tokens": 9,
        "gen_ai.usage.cache_read.input_tokens": 4,
        "server.address": "llm.example",
        "server.port": 8443,
    }
    assert (agent.attributes["container.id"], agent.attributes["k8s.pod.uid"], agent.status.code) == (
        "abc",
        "uid",
        ERROR,
    )
    assert (agent.resource["service.name"], agent.resource["host.name"]) == ("loopfuse", "mine")
    assert agent.schema_url == "https://opentelemetry.io/schemas/1.41.0"
    (record,) = web.logs()
    assert (record.event_name, record.severity_text, record.span_id) == ("loopfuse.alert", "critical", agent.span_id)
    assert record.attributes["loopfuse.loop_type"] == "retry"
    assert record.attributes["loopfuse.confidence"] == "likely"
    assert [(it.name, "likely" in str(it.attributes)) for it in agent.events] == [("loopfuse.alert", True)]
    assert "loopfuse.cost_usd" not in second.attributes
    assert {request.headers["x-team"] for request in web.requests} == {"a b"}
    assert not any(b"private" in request.body for request in web.requests)


def test_content_is_exported_on_request_and_odd_values_cost_no_span(sinks):
    odd = event("ssl", "api_call", model="\ud800", text="x" * 10**6, input_tokens=10**30)
    web = export(sinks, [*RUN, odd], OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="true")
    first, _, tool, _, last = (span.attributes for span in web.spans())
    asked = [{"role": "user", "parts": [{"type": "text", "content": "private task"}]}]
    assert json.loads(first["gen_ai.input.messages"]) == asked
    assert json.loads(first["gen_ai.output.messages"])[0]["parts"] == [{"type": "tool_call", **TOOL}]
    assert tool["gen_ai.tool.call.result"] == "private failure"
    assert len(json.loads(last["gen_ai.output.messages"])[0]["parts"][0]["content"]) == 8000
    assert web.logs()[0].attributes["loopfuse.evidence"] == ["private"]


def test_agents_that_outlive_the_trace_are_exported_under_their_parents(sinks):
    events = [RUN[0], event("agent", "start", "sub-8", parent_agent="bot-7"), event("status", "stop", "", at=5)]
    inner, outer = export(sinks, events).spans()
    assert (inner.parent_span_id, inner.attributes["loopfuse.unfinished"]) == (outer.span_id, True)


@pytest.mark.parametrize(
    ("variables", "paths"),
    [
        ({"OTEL_SDK_DISABLED": "true"}, set()),
        ({"OTEL_TRACES_EXPORTER": "none"}, {"/v1/logs"}),
        ({"OTEL_EXPORTER_OTLP_LOGS_PROTOCOL": "grpc"}, {"/v1/traces"}),
    ],
)
def test_the_standard_variables_turn_signals_off(sinks, variables, paths):
    assert {request.path for request in export(sinks, RUN, **variables).requests} == paths


def test_certificates_for_mutual_tls_are_read_at_the_start(sinks, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode, client = ssl.CERT_REQUIRED, authority.issue_cert("client.example")
    pems = {"CERTIFICATE": authority.cert_pem, "CLIENT_CERTIFICATE": client.cert_chain_pems[0]}
    for name, pem in (pems | {"CLIENT_KEY": client.private_key_pem}).items():
        pem.write_to_path(tmp_path / name)
        os.environ[f"OTEL_EXPORTER_OTLP_{name}"] = str(tmp_path / name)
    with Web(tls=context) as web:
        os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"https://{web.address}"
        opened = sinks()
        for file in tmp_path.iterdir():
            file.unlink()
        opened.emit(alert())
        opened.close()
    assert len(web.logs()) == 1


def test_a_silent_endpoint_costs_bounded_memory_and_what_it_missed_is_counted(sinks):
    with Web() as web:
        web.open.clear()
        os.environ.update(OTEL_EXPORTER_OTLP_ENDPOINT=f"http://{web.address}", OTEL_EXPORTER_OTLP_TIMEOUT="100")
        os.environ.update(OTEL_BSP_MAX_QUEUE_SIZE="50", OTEL_BSP_MAX_EXPORT_BATCH_SIZE="10")
        opened, held = sinks(health=(health := SinkHealth())), []
        for _ in range(10):
            opened.emit(RUN[2])
        eventually(lambda: web.requests)  # the threads of the exporter and of this server now allocate nothing more
        tracemalloc.start()
        for _ in range(2):
            for _ in range(500):
                opened.emit(RUN[2])
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
        web.open.set()
        opened.close()
    assert held[1] < 1.5 * held[0]
    assert len(web.spans()) <= 60
    # A batch that leaves the queue is counted a moment later.
    assert health.dropped["otlp"] + len(web.spans()) == pytest.approx(1010, abs=10)


def test_batches_that_fail_are_freed_without_waiting_for_the_garbage_collector(sinks):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        os.environ.update(OTEL_EXPORTER_OTLP_TIMEOUT="0.05", OTEL_BSP_MAX_EXPORT_BATCH_SIZE="1")
        opened = sinks(health=(health := SinkHealth()))
        gc.collect()
        gc.disable()
        try:
            for _ in range(5):
                opened.emit(RUN[2])
            opened.close()
            held = [it for it in gc.get_objects() if type(it) is requests.PreparedRequest]
        finally:
            gc.enable()
    assert (health.dropped["otlp"], held) == (5, [])
