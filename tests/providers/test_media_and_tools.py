"""What is billed beside text: pictures, sound, the server's own tools, long caches and regions."""

import json
import random

import pytest
from openai import types
from openai.types import chat

from collector.providers.observations import Asked, Missed
from tests.providers.sdks import (
    ASK,
    DRAWN,
    built,
    claude,
    drawing,
    either_way,
    generated,
    google_sdk,
    images,
    listed,
    openai_sdk,
    picture,
    response,
    their_cost,
)
from tests.providers.speakers import AiSdk, Anthropic, Chat, Model, User
from tests.providers.wire import Client, events, whole

DRAWN_USD = (50 * 5 + 1500 * 8 + 4160 * 30) / 1e6  # by gpt-image-2


@either_way
@pytest.mark.parametrize("model", ["gpt-image-2", "gpt-image-2.6-flare"])
def test_a_picture_is_a_call_with_its_price(server, streamed, model):
    frame = {"background": "auto", "created_at": 1, "output_format": "png", "quality": "high", "size": "auto"}
    partial = frame | {"type": "image_generation.partial_image", "b64_json": picture(1), "partial_image_index": 0}
    done = frame | {"type": "image_generation.completed", "b64_json": picture(0), "usage": DRAWN}
    stream = [built(types.ImageGenStreamEvent, event) for event in (partial, done)]
    server.replies = [events(stream) if streamed else whole(images())]
    list(openai_sdk(server).images.generate(model=model, prompt="A cat", stream=streamed))
    (call,) = server.client.calls
    assert (call["prompt"], call["error"], call["estimated"]) == ("A cat", None, False)
    assert (call["text"].count("[image "), call["cost_usd"]) == (1, pytest.approx(DRAWN_USD))


def test_an_edits_upload_stands_as_a_digest_and_is_not_counted_as_text(server):
    server.replies = [whole(images())] * 3
    for number in (1, 2, 1):
        upload = ("photo.png", random.Random(number).randbytes(2_000_000), "image/png")
        openai_sdk(server).images.edit(model="gpt-image-2", prompt="Ohne Hintergrund, grün", image=upload)
    first, second, third = (asked.fingerprint for asked in server.client.of(Asked))
    assert first == third != second
    assert server.client.calls[0]["prompt"].startswith("Ohne Hintergrund, grün\n[image ")
    assert server.client.column("cost_usd") == [pytest.approx(DRAWN_USD)] * 3
    assert server.client.of(Asked)[0].input_cost[0] < 0.01


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"--x\r\n\r\nno headers",
        b"--x\r\n\r\n" * 100_000,
        b"--x\r\n" + b"Content-Type: message/rfc822\r\n\r\n" * 5000,
    ],
    ids=len,
)
def test_a_form_that_cannot_be_read_is_reported(body):
    seen = Client().ask(body, "/v1/images/edits", headers={"Content-Type": "multipart/form-data; boundary=x"})
    assert seen == [Missed("a request to localhost:8000/v1/images/edits is in no known format", False)]


def test_a_picture_without_usage_is_estimated_and_xai_says_what_it_charged(server):
    data = {"data": [{"url": "https://files.example/1"}, {"url": "https://files.example/2"}]}
    server.replies = [whole(data), whole(data | {"usage": {"cost_in_usd_ticks": 400_000_000}})]
    for _ in range(2):
        openai_sdk(server).images.generate(model="grok-imagine-image", prompt="A cat", n=2)
    assert (server.client.column("output_tokens"), server.client.column("cost_usd")) == ([2000] * 2, [None, 0.04])


def test_a_picture_as_svg_also_costs_the_model_that_wrote_it(server):
    svg = {"model": "gpt-5", "input_tokens": 900, "output_tokens": 8000, "reasoning_tokens": 0, "total_tokens": 8900}
    server.replies = [whole(images(svg_usage=svg))]
    openai_sdk(server).images.generate(model="gpt-image-2", prompt="A cat")
    written = listed("openai", "gpt-5", input_tokens=900, output_tokens=8000)
    assert server.client.column("cost_usd") == [pytest.approx(DRAWN_USD + written)]


@pytest.mark.parametrize(("tool", "usd"), [({}, DRAWN_USD), ({"model": "gpt-image-1"}, 0.18165)])
def test_a_picture_from_the_servers_own_tool_is_billed_on_top(server, tool, usd):
    tools = [{"type": "image_generation", **tool}]
    server.replies = [whole(done := drawing(1, tools=tools)), whole(response(Model("Glad"), id="r2"))]
    sdk = openai_sdk(server)
    sdk.responses.create(model="gpt-5", input=ASK, tools=tools)
    history = [*ASK, {"type": "image_generation_call", "id": "ig1"}, {"role": "user", "content": "Thanks"}]
    sdk.responses.create(model="gpt-5", input=history, tools=tools)
    assert server.client.calls[0]["cost_usd"] - usd == their_cost(done, "openai", "gpt-5", "responses")
    assert (server.client.conversations, server.client.calls[0]["text"][:7]) == ("AA", "[image ")


def test_openais_count_of_billed_searches_and_its_file_searches_are_priced(server):
    search = {"type": "web_search_call", "id": "w", "status": "completed", "action": {"type": "search", "query": "a"}}
    lookup = {"type": "file_search_call", "id": "f", "status": "completed", "queries": ["a"]}
    nothing = DRAWN | {"input_tokens": 0, "output_tokens": 0}
    used = {"image_gen": nothing, "web_search": {"num_requests": 3}}
    server.replies = [whole(response(output=[search, lookup, lookup], tool_usage=used))]
    openai_sdk(server).responses.create(model="gpt-5", input="Hi")
    on_top = listed("openai", "gpt-5", web_searches=3, storage_searches=2)
    assert server.client.calls[0]["cost_usd"] - on_top == their_cost(response(), "openai", "gpt-5", "responses")


def test_openais_twelve_hour_cache_costs_twice_the_input(server):
    written = {"ttl_12h_tokens": 100_000, "ttl_30m_tokens": 0}
    details = {"cached_tokens": 0, "cache_write_tokens": 100_000, "cache_write_tokens_details": written}
    usage = response()["usage"] | {"input_tokens": 100_000, "input_tokens_details": details}
    server.replies = [whole(response(usage=usage))]
    openai_sdk(server).responses.create(model="gpt-5", input="Hi")
    assert server.client.column("cost_usd") == [listed("openai", "gpt-5", input_tokens=200_000, output_tokens=50)]


def test_speech_in_a_chat_has_its_own_price(server):
    usage = {"prompt_tokens": 900, "completion_tokens": 500, "total_tokens": 1400}
    usage |= {"prompt_tokens_details": {"audio_tokens": 800}, "completion_tokens_details": {"audio_tokens": 400}}
    document = Chat().document(Model("Hi")) | {"model": "gpt-audio", "usage": usage, "created": 1}
    server.replies = [whole(document := built(chat.ChatCompletion, document | {"object": "chat.completion"}))]
    openai_sdk(server).chat.completions.create(model="gpt-audio", messages=ASK)
    assert server.client.column("cost_usd") == [their_cost(document, "openai", "gpt-audio", "chat")]
    assert server.client.calls[0]["cost_usd"] == pytest.approx((100 * 2.5 + 800 * 32 + 100 * 10 + 400 * 64) / 1e6)


def test_sound_that_gemini_hears_has_its_own_price_also_from_the_cache(server):
    model = "gemini-3-flash-preview"
    given, cached = ([{"modality": "AUDIO", "tokenCount": tokens}] for tokens in (900, 300))
    usage = {"promptTokensDetails": given, "cacheTokensDetails": cached, "cachedContentTokenCount": 350}
    server.replies, sdk = [whole(document := generated([{"text": "Hi"}], **usage))], google_sdk(server)
    sdk.models.generate_content(model=model, contents="Hi")
    assert server.client.column("cost_usd") == [their_cost(document, "google", model)]
    as_text = listed("google", model, input_tokens=1000, cache_read_tokens=350, output_tokens=1300)
    assert server.client.calls[0]["cost_usd"] > as_text


@pytest.mark.parametrize(("model", "searches"), [("gemini-2.5-pro", 1), ("gemini-3-flash-preview", 2)])
def test_geminis_searches_are_billed(server, model, searches):
    grounded = generated([{"text": "Hi"}]) | {"modelVersion": model}
    grounded["candidates"][0]["groundingMetadata"] = {"webSearchQueries": ["make", "", "ninja"]}
    server.replies, sdk = [events([grounded, generated([])])], google_sdk(server)
    list(sdk.models.generate_content_stream(model=model, contents="Hi"))
    cost = listed("google", model, input_tokens=1000, output_tokens=1300, web_searches=searches)
    assert server.client.column("cost_usd") == [pytest.approx(cost)]


@pytest.mark.parametrize(("region", "factor"), [("us", 1.1), ("global", 1), ("not_available", 1)])
def test_claude_in_the_us_only_costs_a_tenth_more(server, region, factor):
    message, call = claude(server, {"inference_geo": region})
    assert call["cost_usd"] / factor == their_cost(message, "anthropic", Anthropic.model)


def test_vercels_gateway_says_what_a_call_or_a_picture_costs_also_to_ai_sdk_5():
    client, stated = Client(), {"providerMetadata": {"gateway": {"cost": "0", "marketCost": "0.25"}}}
    usage = {"inputTokens": 900, "outputTokens": 70, "cachedInputTokens": 500}
    reply = AiSdk().document(Model("Hi")) | {"finishReason": "length", "usage": usage, "response": {}} | stated
    client.call(AiSdk().request([User("Hi")]), whole(reply), AiSdk.path, headers={"ai-language-model-id": "zai/glm"})
    drawn = whole({"images": [picture(0)]} | stated)
    client.call({"prompt": "A cat", "n": 1}, drawn, "/v4/ai/image-model", headers={"ai-model-id": "bfl/flux"})
    assert (client.column("model"), client.column("cost_usd")) == (["zai/glm", "bfl/flux"], [0.25, 0.25])
    text, drawing = client.calls
    assert (text["stop_reason"], text["input_tokens"], text["cached_tokens"]) == ("length", 900, 500)
    assert (drawing["text"][:7], drawing["error"]) == ("[image ", None)


def test_a_streamed_call_of_a_servers_tool_is_told_by_its_arguments_and_leaves_an_answer_as_it_is():
    client = Client()
    for query, stop in (("a", "pause_turn"), ("b", "pause_turn"), ("a", "pause_turn"), ("a", "end_turn")):
        stream = json.dumps(Anthropic().stream(Model("So", (("s", "web_search", {"query": query}),))))
        stream = stream.replace('"tool_use"', '"server_tool_use"').replace("end_turn", stop)
        client.call(Anthropic().request([User("Research")]), events(json.loads(stream)), Anthropic.path)
    first, second, third, answer = client.column("text")
    assert (first == third != second, answer, client.column("tool_calls")) == (True, "So", [[]] * 4)
