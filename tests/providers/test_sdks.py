"""Requests that the providers' SDKs write, replies built from their types, and costs from genai-prices' own reading."""

import botocore.session
import cohere
import genai_prices
import pytest
from google.genai import interactions
from openai.types import responses

from tests.providers.sdks import (
    ASK,
    built,
    claude,
    either_way,
    generated,
    google_sdk,
    listed,
    openai_sdk,
    response,
    their_cost,
)
from tests.providers.speakers import Anthropic, Chat, Converse, Model, Responses, User, gives, runs
from tests.providers.test_stored_history import create
from tests.providers.wire import Client, events, whole


def actions(client):
    return [[(it["name"], it["arguments"]) for it in call["tool_calls"]] for call in client.calls]


def iteration(kind, given, made, **model):
    counts = {"input_tokens": given, "output_tokens": made}
    return {"type": kind, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0, **counts, **model}


@either_way
def test_an_advisor_a_compaction_and_web_searches_are_billed_on_top(server, streamed):
    iterations = [
        iteration("compaction", 150_000, 3000),
        iteration("advisor_message", 100_000, 2000, model="claude-opus-4-5"),
        iteration("message", 300, 50),
    ]
    searches = {"web_search_requests": 3, "web_fetch_requests": 1}
    message, call = claude(server, {"iterations": iterations, "server_tool_use": searches}, streamed)
    compaction = listed("anthropic", Anthropic.model, input_tokens=150_000, output_tokens=3000)
    advisor = listed("anthropic", "claude-opus-4-5", input_tokens=100_000, output_tokens=2000)
    assert call["cost_usd"] - compaction - advisor == their_cost(message, "anthropic", Anthropic.model)
    assert (call["input_tokens"], call["output_tokens"]) == (251_000, 5050)


@pytest.mark.parametrize("made", [0, 40])
def test_a_model_that_declines_is_billed_if_it_wrote_something(server, made):
    declined = iteration("message", 1000, made, model="claude-opus-4-5")
    message, call = claude(
        server, {"iterations": [declined, iteration("fallback_message", 300, 50, model=Anthropic.model)]}
    )
    attempt = listed("anthropic", "claude-opus-4-5", input_tokens=1000, output_tokens=40) if made else 0
    assert call["cost_usd"] - attempt == their_cost(message, "anthropic", Anthropic.model)


def test_prewarming_a_cache_is_billed_and_is_no_step_of_the_conversation(server):
    message, warming = claude(server, {"output_tokens": 0, "output_tokens_details": None}, max_tokens=0)
    _, call = claude(server, {})
    assert warming["cost_usd"] == their_cost(message, "anthropic", Anthropic.model)
    assert (warming["prewarm"], warming["prompt"], call["prompt"]) == (True, "", "Fix the build")
    assert server.client.conversations == "AB"


def test_a_background_response_is_one_call_that_ends_when_it_is_fetched(server):
    sdk, done = openai_sdk(server), response(runs("a"))
    waiting = [whole(response(status=status, output=[], usage=None)) for status in ("queued", "in_progress")]
    busy = (whole({"error": {"message": "Busy"}}), 503, {"retry-after-ms": "1"})
    server.replies = [*waiting, busy, whole(done), whole(done)]
    started = sdk.responses.create(model="gpt-5", input="Fix the build", background=True)
    assert sdk.responses.retrieve(started.id).status == "in_progress"
    assert server.client.do("tick", after_ms=600_000) + server.client.calls == []
    assert [sdk.responses.retrieve(started.id).status for _ in range(2)] == ["completed"] * 2
    (call,) = server.client.calls
    assert (call["status"], call["error"], actions(server.client)) == (200, None, [[("bash", {"command": "make"})]])
    assert call["cost_usd"] == their_cost(done, "openai", "gpt-5", "responses")


@pytest.mark.parametrize(("first", "position"), [(5, {"starting_after": 4}), (0, {})])
def test_a_background_stream_that_drops_is_resumed_as_the_same_call(server, first, position):
    sdk, stream = openai_sdk(server), Responses().stream(Model("Hello"))
    server.replies = [events(stream[:5]), events(stream[first:])]
    list(sdk.responses.create(model="gpt-5", input="Hi", background=True, stream=True))
    list(sdk.responses.retrieve("r1", stream=True, **position))
    assert [(it["text"], it["error"], it["input_tokens"]) for it in server.client.calls] == [("Hello", None, 1000)]


def test_a_background_response_that_is_never_fetched_is_an_unread_call(server):
    server.replies = [whole(response(status="queued", output=[], usage=None))]
    openai_sdk(server).responses.create(model="gpt-5", input="Fix the build", background=True)
    server.client.do("finish")
    (call,) = server.client.calls
    assert (call["error"], call["unread"], call["estimated"], call["cost_usd"] > 0) == (None, True, True, True)


@pytest.mark.parametrize(("path", "tier"), [("/backend-api/codex", {"service_tier": "priority"}), ("/v1", None)])
def test_a_reply_that_says_default_denies_the_fast_tier_except_at_codex(server, path, tier):
    done = response(Model("Hi"), model="gpt-5.5", service_tier="default")
    server.replies = [whole(done)]
    openai_sdk(server, path).responses.create(model="gpt-5.5", input="Hi", service_tier="priority")
    assert server.client.calls[0]["cost_usd"] == their_cost(done, "openai", "gpt-5.5", "responses", tier)


def test_openais_web_searches_and_prewarming_are_billed(server):
    search = {"type": "web_search_call", "id": "w", "status": "completed"}
    found = [search | {"action": {"type": "search", "query": "make"}}, search | {"action": {"type": "open_page"}}]
    server.replies = [whole(response(output=[])), whole(response(output=found, id="r2"))]
    for options in ({"prompt_cache_options": {"prewarm": True}}, {}):
        openai_sdk(server).responses.create(model="gpt-5", input="Hi", **options)
    warming, searching = server.client.column("cost_usd")
    assert warming == their_cost(response(), "openai", "gpt-5", "responses")
    assert searching - warming == pytest.approx(listed("openai", "gpt-5", web_searches=1))


def steer(client, text, outcome="accepted"):
    client.send_message(
        built(responses.ResponseSteerEvent, {"type": "response.steer", "previous_response_id": "r1", "input": text})
    )
    event = {"type": f"response.steer.{outcome}", "sequence_number": 1}
    event |= {"steer": {"id": "s", "previous_response_id": "r1", "input": text}}
    error = {"error": {"code": "invalid_input", "message": "No", "type": "invalid_request_error"}}
    kind = responses.ResponseSteerAcceptedEvent if outcome == "accepted" else responses.ResponseSteerFailedEvent
    client.receive_messages([built(kind, event | (error if outcome == "failed" else {}))])


@pytest.mark.parametrize("lane", [{}, {"stream_id": "x"}])
@pytest.mark.parametrize("waits_for_a_tool", [False, True])
def test_steering_is_the_prompt_of_the_response_that_follows(lane, waits_for_a_tool):
    client, first = Client(), Responses().stream(runs("a") if waits_for_a_tool else Model("Using make"))
    client.open_socket()
    client.send_message(create([User("Fix the build")], **lane))
    client.receive_messages([first[0] | lane])
    steer(client, "Use ninja")
    steer(client, "Use bazel", "failed")
    client.receive_messages(event | lane for event in first[1:])
    if waits_for_a_tool:
        client.send_message(create([gives("a")], "r1", **lane))
    client.receive_messages(event | lane for event in Responses().stream(Model("Using ninja"), "r2"))
    assert (client.column("prompt"), client.column("error")) == (["Fix the build", "Use ninja"], [None, None])
    assert (client.conversations, client.column("model"), client.column("output_tokens")) == (
        "AA",
        ["gpt-5"] * 2,
        [50] * 2,
    )


@pytest.mark.parametrize(
    ("usage", "dollars"),
    [
        ({"cost": 0.25, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.25}}, 0.25),
        ({"cost": 0.05, "is_byok": True, "cost_details": {"upstream_inference_cost": 1}}, 1.05),
        ({"cost": 0, "is_byok": False}, 0),
    ],
)
@either_way
def test_openrouter_says_what_it_charged(server, streamed, usage, dollars):
    usage = {"usage": Chat().usage() | usage}
    stream = Chat().stream(Model("Hi"))
    server.replies = [
        Chat().framed([*stream[:-1], stream[-1] | usage]) if streamed else whole(Chat().document(Model("Hi")) | usage)
    ]
    list(openai_sdk(server, "/api/v1").chat.completions.create(model="openai/gpt-4o", messages=ASK, stream=streamed))
    assert server.client.column("cost_usd") == [dollars]


@pytest.mark.parametrize(
    ("path", "suffix", "headers"),
    [("/together/v1", "", {}), ("/v1", ":together", {}), ("/v1", ":cheapest", {"x-inference-provider": "together"})],
)
def test_hugging_faces_router_is_priced_as_the_seller_that_it_chose(server, path, suffix, headers):
    model, server.host = "openai/gpt-oss-120b", "router.huggingface.co"
    document = Chat().document(Model("Hi")) | {"model": "gpt-oss-120b"}
    server.replies = [(whole(document), 200, headers)]
    openai_sdk(server, path).chat.completions.create(model=model + suffix, messages=ASK)
    assert server.client.calls[0]["cost_usd"] == their_cost(document, "huggingface_together", model, "chat")


def test_perplexitys_reasoning_citations_and_searches_are_billed_on_top(server):
    model, server.host = "sonar-deep-research", "api.perplexity.ai"
    usage = {"prompt_tokens": 30, "completion_tokens": 700, "total_tokens": 730}
    usage |= {"reasoning_tokens": 70_000, "citation_tokens": 19_000, "num_search_queries": 21}
    server.replies = [whole(document := Chat().document(Model("Hi")) | {"model": model, "usage": usage})]
    openai_sdk(server, "").chat.completions.create(model=model, messages=ASK)
    (call,) = server.client.calls
    assert (call["cost_usd"], call["output_tokens"]) == (their_cost(document, "perplexity", model), 89_700)


@pytest.mark.parametrize("plan", ["", "individual.", "business."])
def test_each_of_copilots_hosts_has_copilots_prices(server, plan):
    model, server.host = "claude-opus-4.8-fast", f"api.{plan}githubcopilot.com"
    usage = {"prompt_tokens": 900, "completion_tokens": 70}
    server.replies = [whole(Chat().document(Model("Hi")) | {"model": model, "usage": usage})]
    openai_sdk(server, "").chat.completions.create(model=model, messages=ASK)
    cost = listed("github-copilot", model, input_tokens=900, output_tokens=70)
    assert server.client.column("cost_usd") == [pytest.approx(cost)]


def test_bedrocks_one_hour_cache_has_its_own_price(server):
    model = "global.anthropic.claude-sonnet-4-5-20250929-v1:0"
    details = [{"ttl": "1h", "inputTokens": 70}, {"ttl": "5m", "inputTokens": 30}]
    document = Converse().document(Model("Hi"))
    document["usage"]["cacheDetails"] = details
    server.replies = [whole(document)]
    keys = {"aws_access_key_id": "made-up", "aws_secret_access_key": "made-up"}
    sdk = botocore.session.Session().create_client("bedrock-runtime", "us-east-1", endpoint_url=server.url, **keys)
    content = [{"text": "Hi"}, {"cachePoint": {"type": "default", "ttl": "1h"}}]
    assert (
        sdk.converse(modelId=model, messages=[{"role": "user", "content": content}])["usage"]["cacheDetails"] == details
    )
    (call,) = server.client.calls
    assert (call["cost_usd"], call["cache_write_1h_tokens"]) == (their_cost(document, "aws", model), 70)


@pytest.mark.parametrize(
    ("asked", "usage", "tier"),
    [
        ("flex", {}, "flex"),
        ("priority", {"serviceTier": "standard"}, "standard"),
        (None, {"serviceTier": "priority"}, "priority"),
        (None, {"trafficType": "ON_DEMAND_FLEX"}, "flex"),
    ],
)
def test_gemini_is_priced_by_the_tier_that_served_it(server, monkeypatch, asked, usage, tier):
    # The oldest table that is allowed lists no tiers for Gemini, so the model is given those of another.
    sellers, model = {it.id: it for it in genai_prices.data_snapshot.get_snapshot().providers}, "gemini-2.5-pro"
    tiers = sellers["openai"].find_model("gpt-5").price_variants
    monkeypatch.setattr(sellers["google"].find_model(model), "price_variants", tiers)
    document, sdk = generated([{"text": "Hi"}], **usage), google_sdk(server)
    server.replies = [whole(document)]
    sdk.models.generate_content(model=model, contents="Hi", config={"service_tier": asked})
    assert server.client.calls[0]["cost_usd"] == their_cost(document, "google", model, tier={"service_tier": tier})
    assert tier == "standard" or server.client.calls[0]["cost_usd"] != their_cost(document, "google", model)


def test_a_picture_that_gemini_draws_has_its_own_price_and_is_no_empty_reply(server):
    picture, model = {"inlineData": {"mimeType": "image/png", "data": b"picture" * 9}}, "gemini-2.5-flash-image"
    document = generated([picture], candidatesTokensDetails=[{"modality": "IMAGE", "tokenCount": 1290}])
    server.replies, sdk = [whole(document)], google_sdk(server)
    sdk.models.generate_content(model=model, contents="A cat")
    (call,) = server.client.calls
    assert (call["cost_usd"], call["text"][:7]) == (their_cost(document, "google", model), "[image ")


def test_arguments_that_vertex_streams_are_put_together(server):
    def edit(name):
        leaves = [
            {"jsonPath": "$.path", "stringValue": name[:2], "willContinue": True},
            {"jsonPath": "$.path", "stringValue": name[2:]},
            {"jsonPath": "$.edits[0].line", "numberValue": 3},
            {"jsonPath": "$.edits[1]['new text']", "nullValue": "NULL_VALUE"},
            {"jsonPath": "$.force", "boolValue": False},
        ]
        calls = [
            {"name": "edit", "willContinue": True},
            *({"partialArgs": [it], "willContinue": True} for it in leaves),
            {},
        ]
        return [generated([{"functionCall": call}], None) for call in calls]

    server.replies = [events([*edit("a.py"), *edit("b.py"), generated([])]), whole(generated([{"text": "Done"}]))]
    sdk = google_sdk(server)
    chat = sdk.chats.create(model="gemini-2.5-pro")
    list(chat.send_message_stream("Fix the build"))
    first, second = actions(server.client)[0]
    assert first == ("edit", {"path": "a.py", "edits": [{"line": 3}, {"new text": None}], "force": False})
    assert second[1]["path"] == "b.py"


def interaction(number, steps, status="completed"):
    counts = {"input": 1000, "cached": 600, "output": 30, "thought": 20}
    usage = {f"total_{kind}_tokens": tokens for kind, tokens in counts.items()}
    frame = {"id": f"i{number}", "model": "gemini-2.5-pro", "status": status}
    return built(interactions.Interaction, frame | ({} if status == "queued" else {"steps": steps, "usage": usage}))


def interaction_events(document):
    found = [{"event_type": "interaction.created", "interaction": {"id": document["id"], "status": "in_progress"}}]
    for index, step in enumerate(document["steps"]):
        is_call = step["type"] == "function_call"
        pieces = [{"type": "arguments_delta", "arguments": it} for it in ('{"command": ', f'"make {document["id"]}"}}')]
        found.append(
            {
                "event_type": "step.start",
                "index": index,
                "step": step | ({"arguments": {}} if is_call else {"content": []}),
            }
        )
        found += [
            {"event_type": "step.delta", "index": index, "delta": it} for it in (pieces if is_call else step["content"])
        ]
        found.append({"event_type": "step.stop", "index": index})
    found.append({"event_type": "interaction.completed", "interaction": document | {"steps": None}})
    return events(built(interactions.InteractionSSEEvent, event) for event in found)


@either_way
@pytest.mark.parametrize("stored", [True, False])
def test_an_agent_on_geminis_interactions_api(server, streamed, stored):
    sdk, given, previous = (
        google_sdk(server),
        [{"type": "user_input", "content": [{"type": "text", "text": "Fix it"}]}],
        {},
    )
    for number in range(3):
        steps = [
            {"type": "model_output", "content": [{"type": "text", "text": "Trying"}]},
            {"type": "function_call", "id": f"c{number}", "name": "bash", "arguments": {"command": f"make i{number}"}},
        ]
        document = interaction(number, steps, "requires_action")
        server.replies = [interaction_events(document) if streamed else whole(document)]
        tools = [{"type": "function", "name": "bash"}]
        list(sdk.interactions.create(model="gemini-2.5-pro", input=given, tools=tools, stream=streamed, **previous))
        result = {"type": "function_result", "call_id": f"c{number}", "result": f"Error {number}", "is_error": True}
        given, previous = (
            ([result], {"previous_interaction_id": f"i{number}"}) if stored else ([*given, *steps, result], {})
        )
    client = server.client
    assert actions(client) == [[("bash", {"command": f"make i{number}"})] for number in range(3)]
    assert (client.conversations, client.column("prompt"), client.column("text")) == (
        "AAA",
        ["Fix it", "", ""],
        ["Trying"] * 3,
    )
    assert client.calls[2]["tool_results"] == [{"id": "c1", "content": "Error 1", "is_error": True}]
    cost = listed("google", "gemini-2.5-pro", input_tokens=1000, cache_read_tokens=600, output_tokens=50)
    assert (client.column("cost_usd"), client.column("error")) == ([pytest.approx(cost)] * 3, [None] * 3)


def test_a_background_interaction_is_one_call_that_ends_when_it_is_fetched(server):
    steps = [{"type": kind, "content": [{"type": "text", "text": kind}]} for kind in ("user_input", "model_output")]
    server.replies, sdk = [whole(interaction(0, [], "queued")), whole(interaction(0, steps))], google_sdk(server)
    sdk.interactions.get(sdk.interactions.create(model="gemini-2.5-pro", input="Research", background=True).id)
    assert [(it["prompt"], it["text"], it["output_tokens"]) for it in server.client.calls] == [
        ("Research", "model_output", 50)
    ]


def test_a_background_interaction_that_is_streamed_again_says_its_text_once(server):
    steps = [{"type": "model_output", "content": [{"type": "text", "text": "Hello"}]}]
    (kind, stream), sdk = interaction_events(interaction(0, steps)), google_sdk(server)
    server.replies = [(kind, stream[: stream.rindex(b"data:")]), (kind, stream)]
    list(sdk.interactions.create(model="gemini-2.5-pro", input="Research", background=True, stream=True))
    list(sdk.interactions.get("i0", stream=True))
    assert server.client.column("text") == ["Hello"]


@either_way
def test_an_agent_on_coheres_chat(server, streamed):
    sdk, history = cohere.ClientV2("made-up", base_url=server.url), list(ASK)
    usage = {
        "billed_units": {"input_tokens": 900, "output_tokens": 40},
        "tokens": {"input_tokens": 1000, "output_tokens": 50},
    }
    for number in range(3):
        text = f'{{"command": "make {number}"}}'
        use = {"id": f"c{number}", "type": "function", "function": {"name": "bash", "arguments": text}}
        message = {"role": "assistant", "tool_plan": "Trying", "tool_calls": [use]}
        document = built(
            cohere.V2ChatResponse, {"id": "r", "finish_reason": "TOOL_CALL", "message": message, "usage": usage}
        )
        stream = [
            {"type": "message-start", "id": "r", "delta": {"message": {"role": "assistant"}}},
            {"type": "tool-plan-delta", "delta": {"message": {"tool_plan": "Trying"}}},
            {
                "type": "tool-call-start",
                "index": 0,
                "delta": {"message": {"tool_calls": use | {"function": {"name": "bash"}}}},
            },
            {
                "type": "tool-call-delta",
                "index": 0,
                "delta": {"message": {"tool_calls": {"function": {"arguments": text}}}},
            },
            {"type": "tool-call-end", "index": 0},
            {"type": "message-end", "delta": {"finish_reason": "TOOL_CALL", "usage": usage}},
        ]
        server.replies = [
            events(built(cohere.V2ChatStreamResponse, it) for it in stream) if streamed else whole(document)
        ]
        list((sdk.chat_stream if streamed else sdk.chat)(model="command-a-03-2025", messages=history))
        result = [{"type": "document", "document": {"data": {"error": number}}}]
        history += [message, {"role": "tool", "tool_call_id": f"c{number}", "content": result}]
    client = server.client
    assert actions(client) == [[("bash", {"command": f"make {number}"})] for number in range(3)]
    assert (client.conversations, client.results) == ("AAA", [[], ['{"error":0}'], ['{"error":1}']])
    assert client.column("cost_usd") == [their_cost(document | {"model": ""}, "cohere", "command-a-03-2025")] * 3
