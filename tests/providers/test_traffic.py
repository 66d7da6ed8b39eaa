import pytest

from collector.providers import is_model_host, is_model_path
from collector.providers.calls import AWAIT_HISTORY_MS
from collector.providers.observations import Answered, Missed, Unrelated, Waiting
from collector.providers.pairing import MAX_OTHER_REQUESTS
from tests.protocols.wire import Http2
from tests.providers.speakers import Anthropic, Chat, Gemini, Model, User, gives, runs, step
from tests.providers.wire import Client, encoded, events, whole

TASK = [User("Fix the build")]
API = Chat()


def test_a_client_that_leaves_at_done_has_one_whole_call():
    client = Client()
    client.ask(API.request(TASK))
    assert client.of(Answered, client.answer(API.reply(Model("x" * 40_000), True), ends=False))
    assert client.do("closed", 1) + client.do("finish") == []
    assert (client.column("error"), client.column("input_tokens")) == ([None], [1000])


@pytest.mark.parametrize("ending", [("closed", 1), ("finish",)])
def test_a_client_that_leaves_after_the_finish_reason_has_no_error(ending):
    client = Client()
    client.ask(Gemini().request(TASK), Gemini.path)
    client.answer(Gemini().reply(Model("Hi"), True), ends=False)
    client.do(*ending)
    client.do("finish")
    assert (client.column("error"), client.column("text")) == ([None], ["Hi"])


@pytest.mark.parametrize("ends", [False, True])
def test_an_aborted_stream_keeps_what_was_said_and_billed(ends):
    client = Client()
    client.ask(Anthropic().request(TASK), Anthropic.path)
    client.answer(events(Anthropic().stream(Model("abcdefgh"))[:7]), ends=ends)
    client.do("closed", 1)
    (call,) = client.calls
    assert call["error"] and call["estimated"]
    assert (call["text"], call["input_tokens"], call["output_tokens"]) == ("abcd", 1000, 2)


def test_a_request_unanswered_for_30_seconds_is_announced_once():
    client = Client()
    (asked,) = client.ask(API.request(TASK))
    assert client.do("tick", after_ms=29_000) == []
    start = {"type": "api_start", "host": "localhost:8000", "path": API.path, "conversation": asked.conversation}
    assert client.do("tick", after_ms=1000) == [Waiting(asked.call, start)]
    assert client.do("tick", after_ms=60_000) == []
    client.answer(API.reply(Model("Hi")))
    assert client.column("duration_ms") == [90_010]


def test_a_slow_stream_is_announced_again_while_it_grows_and_not_for_a_ping():
    client = Client()
    client.ask(Anthropic().request(TASK), Anthropic.path)
    client.answer(events(Anthropic().stream(Model("abcdefgh"))[:7]), ends=False)
    announced = []
    for event in [{"type": "ping"}, *[{"type": "content_block_delta", "index": 0, "delta": {"text": "x"}}] * 2]:
        announced += [seen.data["streaming"] for seen in client.do("tick", after_ms=30_000)] or [False]
        _, body = events([event])
        client.do("received", 1, b"%x\r\n%s\r\n" % (len(body), body))
    assert announced == [True, False, True]


def test_a_timeout_is_reported_when_the_client_gives_up():
    client = Client()
    step(client, TASK, runs("a"))
    client.ask(API.request([*TASK, runs("a"), gives("a")]), on=2)
    (answered,) = client.do("closed", 2)
    assert (answered.data["status"], answered.data["error"]) == (None, "reply not seen")
    assert answered.data["estimated"] and answered.data["input_tokens"] > 0 == answered.data["output_tokens"]


@pytest.mark.parametrize("reconnects", [False, True])
def test_when_only_requests_can_be_read_each_reply_comes_from_the_next_one(reconnects):
    client, history = Client(), list(TASK)
    for turn in range(4):
        client.ask(API.request(history))
        if reconnects:
            client.do("closed", 1)
        history += [runs(f"c{turn}"), gives(f"c{turn}")]
    assert client.do("tick", after_ms=40_000) == []
    assert [call["tool_calls"][0]["id"] for call in client.calls] == ["c0", "c1", "c2"]
    assert all(call["recovered"] and call["estimated"] and not call["error"] for call in client.calls)
    client.do("finish")
    assert (client.conversations, client.results) == ("AAAA", [[], *[["Error 2"]] * 3])
    assert all(client.column("input_tokens"))


def lose_a_reply(client):
    client.ask(API.request(TASK))
    client.answer(events(API.stream(runs("a"))[:2]), ends=False)
    return client.do("lost", 1, False, 5000)


def test_a_reply_lost_by_the_kernel_is_a_counted_gap_and_still_one_call():
    client = Client()
    assert lose_a_reply(client) == [Missed("bytes lost", False)]
    step(client, [*TASK, runs("a"), gives("a")], Model("Done"), on=2)
    assert [len(call["tool_calls"]) for call in client.calls] == [1, 0]
    assert (client.column("error"), client.column("recovered")) == ([None, None], [True, None])


def test_a_reply_that_could_not_be_unpacked_here_is_still_one_call():
    client = Client()
    client.ask(API.request(TASK))
    assert client.of(Missed, client.answer(whole(b"\x1f\x8b" + bytes(40)), headers={"Content-Encoding": "gzip"}))
    step(client, [*TASK, runs("a"), gives("a")], Model("Done"), on=2)
    assert (client.column("error"), client.column("recovered")) == ([None, None], [True, None])


def test_a_reply_taken_by_a_read_that_began_before_the_probe_is_still_one_call():
    """As in Go, whose HTTP/2 client waits in a read all the time, and resets a stream whose body is closed early."""
    client, peers = Client(), Http2()
    peers.script.clear()
    peers.client.reset_stream(peers.request(encoded(Anthropic().request(TASK))))
    peers.request(encoded(Anthropic().request([*TASK, runs("a"), gives("a")])))
    for data in [data for is_sent, data in peers.script if is_sent]:
        client.do("sent", 1, data)
    assert client.of(Missed) == [Missed("reply not seen", False)]
    assert [(call["error"], call["recovered"], len(call["tool_calls"])) for call in client.calls] == [(None, True, 1)]


def test_a_lost_reply_is_not_waited_for_without_end():
    client = Client()
    lose_a_reply(client)
    client.do("tick", after_ms=AWAIT_HISTORY_MS)
    assert (client.column("error"), client.column("duration_ms")) == (["bytes lost"], [20])
    step(client, [*TASK, runs("a"), gives("a")], Model("Done"), on=2)
    assert [len(call["tool_calls"]) for call in client.calls] == [0, 1, 0]
    assert (client.column("prompt"), client.conversations) == (["Fix the build", "", ""], "AAA")


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/messages/count_tokens", Anthropic().request(TASK)),
        ("/v1beta/models/gemini-2.5-pro:countTokens", Gemini().request(TASK)),
        ("/v1/responses/input_tokens", {"model": "gpt-5", "input": "Hi", "instructions": "x"}),
        ("/v1/embeddings", {"model": "text-embedding-3-small", "input": ["Hi"]}),
        ("/vectors", {"model": "text-embedding-3-small", "input": ["Hi"]}),
        ("/v1/decisions", {"model": "gpt-6-luna", "input": [{"role": "user", "content": "Hi"}], "questions": []}),
        ("/api/generate", {"model": "llama3", "keep_alive": 0}),
        ("/api/event_logging/batch", {"events": [API.request(TASK)]}),
        ("/queue", {"messages": [{"id": 1, "body": "Hi"}]}),
    ],
)
def test_counting_embedding_loading_and_telemetry_are_no_calls(path, body):
    client = Client()
    client.ask(body, path)
    client.answer(whole({"input_tokens": 5}))
    client.do("finish")
    assert client.seen == client.of(Unrelated)


def test_a_download_is_given_up_at_once_and_a_later_model_call_is_still_read():
    client = Client()
    assert client.ask(b"", "/big.iso", method="GET") == [Unrelated(1)]
    client.answer(whole(b"the start of it"), ends=False)
    assert step(client, TASK, Model("Hi"))["text"] == "Hi"
    assert client.ask(b"", "/big.iso", method="GET") + client.of(Missed) == []


def test_a_connection_to_a_model_server_is_given_up_only_after_many_other_requests():
    client, given_up = Client(), []
    for _ in range(MAX_OTHER_REQUESTS):
        given_up.append(client.ask({"model": "e", "input": "Hi"}, "/v1/embeddings"))
        client.answer(whole({}))
    assert given_up == [[]] * (MAX_OTHER_REQUESTS - 1) + [[Unrelated(1)]]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (API.path, b"\x08\x01 protobuf"),
        ("/llm", b'{"model": "m", "messages": ' + b"[" * 100_000 + b"]" * 100_000 + b"}"),
    ],
    ids=["binary", "deep"],
)
def test_a_model_request_that_cannot_be_read_is_reported(path, body):
    assert Client().ask(body, path) == [Missed(f"a request to localhost:8000{path} is in no known format", False)]


@pytest.mark.parametrize("turns", [{"input": {"messages": API.messages(TASK)}}, {"inputs": API.messages(TASK)}])
def test_an_api_that_is_not_read_is_a_blind_spot_and_a_log_of_a_call_is_none(turns):
    body = {"model": "qwen-max", **turns}
    assert Client().ask(body, "/ask") == [Missed("a request to localhost:8000/ask is in no known format", True)]
    assert Client().ask(body | {"output": "Hi"}, "/log") == Client().ask({"batch": [body]}, "/log") == [Unrelated(1)]


def test_paths_and_hosts_that_suggest_a_model():
    assert all(map(is_model_path, [API.path, "/v1/messages?beta=true", Gemini.path, "/model/a%3A0/converse-stream"]))
    assert not any(map(is_model_path, ["/", "/v1/messages/count_tokens", "/inbox/messages", "/forms/7/responses"]))
    assert all(map(is_model_host, ["api.openai.com:443", "bedrock-runtime.eu-west-1.amazonaws.com"]))
    assert not any(map(is_model_host, ["api.openai.com.example.org", "storage.googleapis.com", "localhost"]))
