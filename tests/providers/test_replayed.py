"""What the worker and the judge make of calls that are not ordinary steps."""

import json

import pytest

from tests.providers.speakers import Anthropic, Chat, Model, User
from tests.replay.seam import Replay


def exchange(trace, agent, path, request, reply, pause=20):
    asked, answered = json.dumps(request).encode(), json.dumps(reply).encode()
    connection = agent.connect()
    connection.send(
        b"POST %s HTTP/1.1\r\nHost: llm\r\nContent-Length: %d\r\n\r\n%s" % (path.encode(), len(asked), asked)
    )
    trace.wait(1)
    connection.receive(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(answered), answered))
    connection.close()
    trace.wait(pause)


def test_an_agent_whose_replies_cannot_be_read_is_blind_and_not_looping(tmp_path):
    with Replay(tmp_path) as trace:
        agent = trace.start("python3", "agent.py")
        for number in range(25):
            exchange(trace, agent, Chat.path, Chat().request([User(f"Mail {number}")]), {"verdict": "fine"})
        trace.wait(60)
    calls = [event["data"] for event in trace.events("ssl", "api_call")]
    assert len(calls) == 25 and all(call["cost_usd"] > 0 and not call["error"] for call in calls)
    assert (len(trace.events("status", "blind")), trace.events("alert")) == (1, [])


def test_keeping_a_cache_warm_is_spending_and_no_loop(tmp_path):
    reply = Anthropic().document(Model()) | {"content": [], "stop_reason": "max_tokens"}
    with Replay(tmp_path) as trace:
        agent = trace.start("python3", "agent.py")
        for _ in range(25):
            exchange(trace, agent, Anthropic.path, Anthropic().request([User("Hi")], max_tokens=0), reply)
    assert [event["data"]["cost_usd"] > 0 for event in trace.events("ssl", "api_call")] == [True] * 25
    assert trace.events("alert") == []


@pytest.mark.parametrize(
    "path",
    [
        "/v1/realtime",
        "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent",
        "/google.cloud.aiplatform.v1.PredictionService/StreamGenerateContent",
        "/xai_api.Chat/GetCompletionChunk",
    ],
)
def test_an_agent_on_an_api_that_is_not_read_is_reported_once(tmp_path, path):
    with Replay(tmp_path) as trace:
        agent = trace.start("python3", "agent.py")
        for _ in range(3):
            exchange(trace, agent, path, {}, {})
    (blind,) = trace.events("status", "blind")
    assert blind["data"]["reason"].endswith(f"the API at llm{path} is not read")
