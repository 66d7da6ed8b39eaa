"""What a call tells of limits, of its prompt, and of a reply that cannot be read."""

import base64

import pytest

from collector.providers.observations import Asked, Missed
from collector.providers.traffic import Traffic
from tests.providers.speakers import (
    SPEAKERS,
    AiSdk,
    Anthropic,
    Chat,
    Cohere,
    Converse,
    Gemini,
    Model,
    Ollama,
    Responses,
    User,
    gives,
    name_of,
    runs,
    step,
)
from tests.providers.test_conversations import REFUSAL, TASK, loop, looped
from tests.providers.test_stored_history import create
from tests.providers.wire import PRICES, Client, events, whole

API = Chat()
UNKNOWN = {"id": "r1", "status": "completed", "result": {"words": "word " * 80}}


def answered(reply, status=200, **headers):
    client = Client()
    client.ask(API.request(TASK))
    client.answer(reply, status=status, headers={name.replace("_", "-"): value for name, value in headers.items()})
    return client.calls[0]


def test_a_subscriptions_windows_are_logged_as_shares():
    claude = {
        f"anthropic-ratelimit-unified-{it}-utilization": n for it, n in [("5h", 0.82), ("7d", 0.1), ("overage", 1)]
    }
    assert answered(API.reply(Model("Hi")), **claude)["quota"] == {"5h": 0.82, "7d": 0.1}
    codex = {"x_codex_primary_used_percent": 12.5, "x_codex_primary_window_minutes": 10080}
    codex |= {"x_codex_secondary_used_percent": 0, "x_codex_secondary_window_minutes": 0}
    assert answered(REFUSAL, 429, **codex)["quota"] == {"7d": 0.125}
    assert "quota" not in answered(API.reply(Model("Hi")), x_codex_primary_used_percent="nan")


def test_on_a_socket_the_windows_come_in_an_event_and_the_wait_in_the_error():
    client = Client()
    client.open_socket()
    windows = {"primary": {"used_percent": 40, "window_minutes": 300}, "secondary": None}
    client.send_message(create(TASK))
    client.receive_messages([{"type": "codex.rate_limits", "rate_limits": windows}, *Responses().stream(runs("a"))])
    client.send_message(create([gives("a")], "r1"))
    headers = {"Retry-After": "7", "x-codex-primary-used-percent": "100.0", "x-codex-primary-window-minutes": 300}
    client.receive_messages([{"type": "error", "status": 429, "error": {"message": "Full"}, "headers": headers}])
    assert (client.column("quota"), client.column("retry_after_ms")) == ([{"5h": 0.4}, {"5h": 1}], [None, 7000])


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"retry_after": 20}, 20_000),
        ({"retry_after": 2, "retry_after_ms": "1500.4"}, 1500),
        ({"retry_after": "Wed, 23 Dec 2026 04:27:40 GMT"}, 59_980),
        ({"retry_after": "soon"}, None),
        ({"retry_after": "-1"}, None),
    ],
)
def test_a_refusal_says_how_long_to_wait(headers, wait):
    assert answered(REFUSAL, 429, **headers).get("retry_after_ms") == wait


def test_google_says_how_long_to_wait_in_the_body():
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "34.5s"}]
    assert answered(whole({"error": {"code": 429, "details": details}}), 429)["retry_after_ms"] == 34_500


@pytest.mark.parametrize("reply", [whole(UNKNOWN), events([UNKNOWN, UNKNOWN, b"[DONE]"])], ids=["whole", "streamed"])
def test_a_reply_in_an_unknown_format_is_no_refusal_and_is_read_from_the_next_request(reply):
    client = Client()
    for turn in range(6):
        client.ask(API.request(looped(turn)))
        (missed,) = client.answer(reply)
        assert missed == Missed("the replies from localhost:8000/v1/chat/completions are in no known format", True)
    client.do("tick", after_ms=30_000)
    assert (client.conversations, client.column("error")) == ("A" * 6, [None] * 6)
    assert [len(call["tool_calls"]) for call in client.calls] == [1, 1, 1, 1, 1, 0]
    assert client.column("unread") == [None] * 5 + [True]
    assert all(call["estimated"] and call["output_tokens"] and call["cost_usd"] > 0 for call in client.calls)


@pytest.mark.parametrize(
    "reply",
    [
        whole({"result": "Fixed", "usage": {"prompt_tokens": 9, "completion_tokens": 4}}),
        whole({"output": [{"type": "message", "content": "Fixed"}], "stats": {"input_tokens": 9}}),
        whole({"id": "p", "status": "succeeded", "output": ["Fix", "ed"]}),
        whole({"choices": None, "reply": "Fixed"}),
        whole({"error": {"code": 0, "message": "success"}, "answer": "Fixed"}),
        whole({"candidates": [{"output": "Fixed"}]}),
        events([{"type": "message", "content": "Fix"}, {"type": "message", "content": "ed"}, b"[DONE]"]),
        events([{"delta": "Fixed", "done": False}, {"done": True}]),
        ("text/event-stream", b'event: metadata\ndata: {"run": 1}\n\nevent: end\ndata: {"out": "Fixed"}\n\n'),
    ],
)
def test_a_reply_that_shares_only_a_key_with_a_dialect_is_unread_and_not_empty_or_free(reply):
    client = Client()
    client.ask(API.request([User("Fix the build")]))
    (missed,) = client.answer(reply)
    client.do("finish")
    (call,) = client.calls
    assert missed.reason.endswith("are in no known format")
    assert (call["error"], call["unread"], call["cost_usd"] > 0) == (None, True, True)


def test_a_stream_that_is_cut_before_it_says_anything_is_in_no_unknown_format():
    client = Client()
    client.ask(API.request([User("Fix the build")]))
    client.answer(events([{"id": "", "model": "", "choices": [], "prompt_filter_results": []}]), ends=False)
    client.do("closed", 1)
    assert (client.column("error"), client.of(Missed)) == (["closed early"], [])


def test_one_shot_calls_with_unread_replies_are_counted_as_the_next_one_leaves():
    client = Client()
    for number in range(4):
        client.ask(API.request([User(f"Mail {number}")]))
        client.answer(whole(UNKNOWN))
    assert client.column("unread") == [True] * 3


def test_a_reply_with_no_body_is_an_error_that_is_not_free():
    call = answered(whole(b""))
    assert (call["error"], call["estimated"], call["cost_usd"] > 0) == ("the reply is empty", True, True)


def with_picture(speaker, data):
    body, data = speaker.request([User("What is this?")]), base64.b64encode(data * 100).decode()
    url = f"data:image/png;base64,{data}"
    message = (body.get("messages") or body.get("input") or body["contents"])[-1]
    text = {"type": "text", "text": "What is this?"}
    message |= {
        Chat: {"content": [text, {"type": "image_url", "image_url": {"url": url}}]},
        Responses: {"content": [text, {"type": "input_image", "image_url": url}]},
        Anthropic: {"content": [text, {"type": "image", "source": {"media_type": "image/png", "data": data}}]},
        Gemini: {"parts": [text, {"inlineData": {"mimeType": "image/png", "data": data}}]},
        Converse: {"content": [{"text": text["text"]}, {"image": {"format": "png", "source": {"bytes": data}}}]},
        Ollama: {"images": [data]},
    }[type(speaker)]
    return Client().call(body, speaker.reply(Model("A cat")), speaker.path)["prompt"]


def test_a_picture_in_a_message_has_the_same_short_digest_in_every_dialect():
    (prompt,) = {with_picture(it(), b"one") for it in (Chat, Responses, Anthropic, Gemini, Converse, Ollama)}
    assert prompt.startswith("What is this?\n[image ") and len(prompt) < 50
    assert prompt != with_picture(API, b"two")


@pytest.mark.parametrize("speaker", SPEAKERS, ids=name_of)
def test_a_call_names_the_part_of_its_prompt_that_changed(speaker):
    client = Client()
    loop(client, range(3), speaker)
    loop(client, [3], speaker, system="It is 12:01.")
    loop(client, [4], speaker, system="It is 12:01.", tools=("bash", "read"))
    history = looped(5)
    history[0] = User("Fix the tests")
    step(client, history, Model("Done"), speaker, system="It is 12:01.", tools=("bash", "read"))
    first = "message 2" if type(speaker) in (Chat, Ollama, Cohere, AiSdk) else "message 1"
    assert client.column("prompt_changed") == [None, None, None, "system", "tools", first]
    assert [sizes and list(sizes) for sizes in client.column("tools")] == [
        ["bash"],
        *[None] * 3,
        ["bash", "read"],
        None,
    ]


def test_a_text_that_was_made_a_block_to_carry_the_cache_marker_has_not_changed():
    client = Client()
    step(client, TASK, runs("a"), Anthropic())
    body = Anthropic().request([*TASK, runs("a"), gives("a")])
    body["messages"][0]["content"] = TASK[0].text
    assert "prompt_changed" not in client.call(body, Anthropic().reply(Model("Done")), Anthropic.path)


def test_a_tools_size_is_that_of_its_schema_unless_it_is_deferred():
    body = Anthropic().request(TASK)
    body["tools"] = [{"name": "big", "description": "word " * 800}, {"name": "later", "defer_loading": True}]
    assert Client().call(body, Anthropic().reply(Model("Hi")), Anthropic.path)["tools"] == {"big": 1007}


def test_tools_in_a_namespace_are_listed_by_the_names_that_their_calls_have():
    body = Responses().request(TASK)
    body["tools"] = [{"type": "namespace", "name": "functions", "tools": body["tools"]}]
    assert list(Client().call(body, Responses().reply(runs("a")), Responses.path)["tools"]) == ["bash"]


def test_a_servers_visitors_who_ask_the_same_are_no_conversation_but_a_retry_is():
    client = Client()
    client.traffic = Traffic(PRICES, "server-7", is_server=lambda: True)
    for _ in range(3):
        step(client, TASK, Model("Run make"), tools=())
    for _ in range(2):
        client.call(API.request(TASK, tools=()), REFUSAL, status=429)
    assert client.conversations == "ABCDD"


@pytest.mark.parametrize("turn", [0, 3])
def test_a_request_whose_connection_is_cut_names_the_same_conversation_at_each_try(turn):
    client = Client()
    loop(client, range(turn))
    for connection in range(2, 6):
        client.ask(API.request(looped(turn)), on=connection)
        client.do("closed", connection)
    assert {asked.conversation for asked in client.of(Asked)} == {"agent-7/1"}


def test_a_call_is_replying_from_its_replys_head_to_its_end():
    client = Client()
    (asked,) = client.ask(API.request(TASK))
    states = [client.traffic.is_replying(asked.call)]
    for ending in (lambda: client.answer(events([]), ends=False), lambda: client.do("closed", 1)):
        ending()
        states.append(client.traffic.is_replying(asked.call))
    assert states == [False, True, False]
