import anthropic.types
import openai.types.chat
import openai.types.responses
import pydantic
import pytest

from collector.providers.observations import Asked
from tests.providers.speakers import (
    SPEAKERS,
    Anthropic,
    Chat,
    Converse,
    Gemini,
    Model,
    Responses,
    Tools,
    User,
    gives,
    name_of,
    runs,
    step,
)
from tests.providers.wire import Client, aws_events, events, lines, whole

TASK = [User("Fix the build")]
BOTH = Model("Looking — 看看.", (("a", "bash", {"command": "make"}), ("b", "read", {"path": "Makefile"})))
every_dialect = pytest.mark.parametrize("speaker", SPEAKERS, ids=name_of)


@every_dialect
@pytest.mark.parametrize("streamed", [False, True])
def test_parallel_tool_calls_their_results_and_the_tokens_read_the_same_in_every_dialect(speaker, streamed):
    client = Client()
    first = client.call(speaker.request(TASK), speaker.reply(BOTH, streamed), speaker.path)
    results = Tools((("b", "read", "all: x"), ("a", "bash", "Error 2")))
    second = step(client, [*TASK, BOTH, results], Model("Done"), speaker)

    assert (first["provider"], first["model"], first["status"]) == (speaker.provider, speaker.model, 200)
    assert (first["prompt"], first["text"], first["error"]) == ("Fix the build", BOTH.text, None)
    assert [(call["name"], call["arguments"]) for call in first["tool_calls"]] == [call[1:] for call in BOTH.calls]
    assert (first["input_tokens"], first["output_tokens"], first["estimated"]) == (1000, 50, False)
    assert (first["cached_tokens"], first["cache_write_tokens"], first["reasoning_tokens"]) == speaker.details
    make, read = (call["id"] for call in first["tool_calls"])
    assert second["tool_results"] == [{"id": read, "content": "all: x"}, {"id": make, "content": "Error 2"}]
    assert (second["prompt"], client.conversations) == ("", "AA")


@every_dialect
def test_a_gateway_on_a_path_of_its_own_is_known_by_the_shape_of_the_request(speaker):
    client = Client()
    client.call(speaker.request(TASK), speaker.reply(runs("a"), True), "/llm/ask")
    client.call(speaker.request([*TASK, runs("a"), gives("a")]), speaker.reply(Model("Done")), "/llm/ask")
    assert (client.column("input_tokens"), client.results) == ([1000, 1000], [[], ["Error 2"]])


def test_both_sides_of_a_translating_gateway_have_one_fingerprint():
    def fingerprint(speaker, content):
        asked, *_ = Client().ask(speaker.request([*TASK, runs("a"), gives("a", content)]), speaker.path)
        return asked.fingerprint

    assert len({fingerprint(speaker, "Error 2") for speaker in SPEAKERS}) == 1
    assert fingerprint(Chat(), "Error 2") != fingerprint(Chat(), "Error 3")


def test_the_replies_in_these_tests_are_valid_for_the_real_sdks():
    def check(kind, documents):
        return all(pydantic.TypeAdapter(kind).validate_python(document) for document in documents)

    assert check(openai.types.chat.ChatCompletion, [Chat().document(BOTH)])
    assert check(openai.types.chat.ChatCompletionChunk, Chat().stream(BOTH))
    assert check(anthropic.types.Message, [Anthropic().document(BOTH)])
    assert check(anthropic.types.RawMessageStreamEvent, Anthropic().stream(BOTH))
    assert check(openai.types.responses.ResponseOutputItem, Responses().document(BOTH)["output"])
    assert check(openai.types.responses.ResponseUsage, [Responses().document(BOTH)["usage"]])


def test_keys_are_handed_over_for_masking_and_stay_out_of_the_event():
    client = Client()
    headers = {"Authorization": "Bearer made-up-1", "X-Api-Key": "made-up-2"}
    call = client.call(Chat().request(TASK), Chat().reply(BOTH), "/v1/chat/completions?key=made-up-3", headers=headers)
    assert client.of(Asked)[0].credentials == ["made-up-1", "made-up-2"]
    assert "made-up" not in str(call)


def test_a_signature_that_changes_with_each_request_is_not_remembered_as_a_key():
    client = Client()
    signed = "AWS4-HMAC-SHA256 Credential=made-up/20260101, SignedHeaders=host, Signature=0123456789abcdef"
    headers = {"Authorization": signed, "X-Amz-Security-Token": "made-up-token"}
    client.call(Chat().request(TASK), Chat().reply(BOTH), "/v1/chat/completions", headers=headers)
    assert client.of(Asked)[0].credentials == ["made-up-token"]


def test_azure_names_its_deployment_in_the_path():
    client = Client()
    path, host = "/openai/deployments/prod/chat/completions", "acme.openai.azure.com"
    body = {"messages": Chat().messages(TASK)}
    assert client.call(body, whole({}), path, host=host, status=500)["model"] == "prod"
    call = client.call(body, Chat().reply(BOTH, True), path, host=host)
    assert (call["provider"], call["model"], call["cost_usd"] > 0) == ("azure", "gpt-4o", True)


def test_claude_on_vertex_has_its_model_in_the_path():
    body = {"anthropic_version": "vertex-2023-10-16", "messages": Anthropic().messages(TASK)}
    path = "/v1/projects/p/locations/l/publishers/anthropic/models/claude-sonnet-4-5@20250929:rawPredict"
    call = Client().call(body, whole({}), path, host="us-east5-aiplatform.googleapis.com", status=500)
    assert (call["provider"], call["model"]) == ("google", "claude-sonnet-4-5@20250929")


def test_gemini_streams_an_array_when_not_asked_for_events():
    call = Client().call(Gemini().request(TASK), whole(Gemini().stream(BOTH)), Gemini.path)
    assert (call["text"], call["output_tokens"]) == (BOTH.text, 50)


def test_ids_that_gemini_cli_makes_up_are_mapped_to_the_logged_calls():
    client = Client()
    first = step(client, TASK, runs(""), Gemini())
    body = Gemini().request([*TASK, runs(""), gives("")])
    body["contents"][-1]["parts"][0]["functionResponse"] |= {"id": "bash-17", "response": {"error": "No such file"}}
    second = client.call(body, Gemini().reply(Model("Done")), Gemini.path)
    assert second["tool_results"] == [{"id": first["tool_calls"][0]["id"], "content": "No such file", "is_error": True}]


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        ("/v1/completions", whole({"choices": [{"text": "4"}], "usage": {"prompt_tokens": 9, "completion_tokens": 1}})),
        (
            "/api/generate",
            lines([{"response": "4", "done": False}, {"done": True, "prompt_eval_count": 9, "eval_count": 1}]),
        ),
        ("/completion", whole({"content": "4", "stop": True, "tokens_evaluated": 9, "tokens_predicted": 1})),
        (
            "/model/meta.llama3/invoke",
            whole({"generation": "4", "stop_reason": "stop", "prompt_token_count": 9, "generation_token_count": 1}),
        ),
    ],
)
def test_apis_that_take_plain_text(path, reply):
    call = Client().call({"model": "m", "prompt": "2 + 2 ="}, reply, path)
    assert (call["prompt"], call["text"], call["input_tokens"], call["output_tokens"]) == ("2 + 2 =", "4", 9, 1)


def test_bedrock_counts_tokens_in_headers_for_models_that_do_not():
    client = Client()
    client.ask({"prompt": "2 + 2 ="}, "/model/mistral.mistral-7b/invoke")
    counts = {"X-Amzn-Bedrock-Input-Token-Count": 9, "X-Amzn-Bedrock-Output-Token-Count": 1}
    client.answer(whole({"outputs": [{"text": "4", "stop_reason": "stop"}]}), headers=counts)
    assert [client.calls[0][key] for key in ("text", "input_tokens", "estimated")] == ["4", 9, False]


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_servers_that_do_not_number_parallel_calls(index):
    def delta(**call):
        return {"choices": [{"delta": {"tool_calls": [index | call]}}]}

    parts = []
    for name in "ab":
        parts += [delta(id=name, function={"name": name}), delta(function={"arguments": f'{{"n": "{name}"}}'})]
    call = Client().call(Chat().request(TASK), Chat().framed(parts))
    assert call["tool_calls"] == [{"id": name, "name": name, "arguments": {"n": name}} for name in "ab"]


def test_arguments_cut_off_by_the_output_limit_are_kept_as_text():
    cut = {"id": "a", "function": {"name": "write", "arguments": '{"path": "a.py", "content": "def'}}
    reply = whole({"choices": [{"message": {"tool_calls": [cut]}, "finish_reason": "length"}]})
    call = Client().call(Chat().request(TASK), reply)
    assert (call["tool_calls"][0]["arguments"], call["stop_reason"]) == (cut["function"]["arguments"], "length")


def test_two_screenshots_are_two_results_and_neither_is_stored():
    def result(data):
        body = Anthropic().request([*TASK, runs("a"), gives("a")])
        body["messages"][-1]["content"][0]["content"] = [{"type": "image", "source": {"data": data * 5000}}]
        return Client().call(body, Anthropic().reply(BOTH), Anthropic.path)["tool_results"][0]["content"]

    assert result("A") == result("A") != result("B")
    assert len(result("A")) < 40


@pytest.mark.parametrize(
    ("speaker", "reply", "error"),
    [
        (Chat(), events([{"error": {"code": "server_error", "message": "Oops"}}]), "server_error: Oops"),
        (Chat(), events([{"choices": [{"error": {"message": "Oops"}, "finish_reason": "error"}]}]), "Oops"),
        (
            Anthropic(),
            events(
                [
                    Anthropic().stream(BOTH)[0],
                    {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}},
                ]
            ),
            "overloaded_error: Busy",
        ),
        (Responses(), events([{"type": "error", "code": "server_error", "message": "Oops"}]), "server_error: Oops"),
        (
            Responses(),
            events([{"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}]),
            "context_length_exceeded",
        ),
        (Gemini(), events([{"error": {"code": 503, "status": "UNAVAILABLE", "message": "Busy"}}]), "UNAVAILABLE: Busy"),
        (Converse(), aws_events([("throttlingException", {"message": "Slow down"})]), "throttlingException: Slow down"),
        (SPEAKERS[-1], lines([{"error": "out of memory"}]), "out of memory"),
    ],
)
def test_an_error_inside_a_200_stream_is_an_error_and_costs_nothing(speaker, reply, error):
    call = Client().call(speaker.request(TASK), reply, speaker.path)
    assert (call["status"], call["error"], call["input_tokens"], call["cost_usd"]) == (200, error, 0, 0)


@pytest.mark.parametrize(
    ("status", "reply", "error"),
    [
        (429, whole({"error": {"type": "rate_limit_error", "message": "Slow down"}}), "rate_limit_error: Slow down"),
        (400, whole({"message": "Input is too long"}), "Input is too long"),
        (502, whole(b"<h1>Bad\n Gateway</h1>", "text/html"), "<h1>Bad Gateway</h1>"),
        (503, whole(b""), "HTTP 503"),
    ],
)
def test_an_http_error_says_why_and_costs_nothing(status, reply, error):
    call = Client().call(Chat().request(TASK), reply, status=status)
    assert (call["status"], call["error"], call["cost_usd"], call["estimated"]) == (status, error, 0, False)


def test_missing_usage_is_estimated_and_marked_and_a_picture_is_not_counted_as_text():
    body = Chat().request([User("word " * 800)])
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 400_000}}
    body["messages"].append({"role": "user", "content": [picture]})
    call = Client().call(body, Chat().framed(Chat().stream(Model("word " * 80))[:-1]))
    assert call["estimated"] and call["cost_usd"] > 0
    assert (call["input_tokens"], call["output_tokens"]) == pytest.approx((2000, 100), rel=0.25)
