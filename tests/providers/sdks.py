"""Real SDKs for an SdkServer, replies built from their types, and prices as genai-prices reads them."""

import base64
import datetime
import random

import anthropic
import genai_prices
import openai
import pydantic
import pytest
from anthropic.types import beta
from google import genai
from google.genai import types as gemini
from openai import types
from openai.types import responses

from tests.providers.speakers import Anthropic, Model, Responses
from tests.providers.wire import START, events, whole

ASK = [{"role": "user", "content": "Fix the build"}]
WHEN = datetime.datetime.fromtimestamp(START / 1000, datetime.timezone.utc)
either_way = pytest.mark.parametrize("streamed", [False, True])
DRAWN = {
    "input_tokens": 1550,
    "input_tokens_details": {"image_tokens": 1500, "text_tokens": 50},
    "output_tokens": 4160,
    "total_tokens": 5710,
}


def built(kind, document):
    """The document as the SDK's own type writes it."""
    value = pydantic.TypeAdapter(kind).validate_python(document)
    return value.model_dump(mode="json", by_alias=True, exclude_none=True)


def listed(provider, model, tier=None, **tokens):
    usage = genai_prices.Usage(**tokens)
    price = genai_prices.calc_price(
        usage, model, provider_id=provider, genai_request_timestamp=WHEN, price_context=tier
    )
    return float(price.total_price)


def their_cost(document, provider, model, flavor="default", tier=None):
    sellers = genai_prices.data_snapshot.get_snapshot().providers
    _, usage = next(it for it in sellers if it.id == provider).extract_usage(document, api_flavor=flavor)
    return pytest.approx(listed(provider, model, tier, **vars(usage)))


def claude(server, usage, streamed=False, **options):
    message = Anthropic().document(Model("Hi")) | {"usage": Anthropic().usage() | usage}
    message = built(beta.BetaMessage, message)
    stream = Anthropic().stream(Model("Hi"))
    stream[-2] = built(beta.BetaRawMessageDeltaEvent, stream[-2] | {"usage": message["usage"]})
    server.replies = [events(stream) if streamed else whole(message)]
    sdk = anthropic.Anthropic(api_key="made-up", base_url=server.url)
    reply = sdk.beta.messages.create(model="claude-x", messages=ASK, stream=streamed, **{"max_tokens": 9} | options)
    list(reply)
    return message, server.client.calls[-1]


def response(turn=None, **changes):
    frame = {"created_at": 1, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    document = Responses().document(turn or Model()) | frame | changes
    return built(responses.Response, document)


def openai_sdk(server, path="/v1"):
    return openai.OpenAI(api_key="made-up", base_url=server.url + path, max_retries=1)


def google_sdk(server):
    return genai.Client(api_key="made-up", vertexai=False, http_options={"base_url": server.url})


def generated(parts, finish="STOP", **usage):
    counts = {"promptTokenCount": 1000, "candidatesTokenCount": 1300, **usage}
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": finish}
    return built(gemini.GenerateContentResponse, {"candidates": [candidate], "usageMetadata": counts})


def picture(number, size=300):
    return base64.b64encode(random.Random(number).randbytes(size)).decode()


def images(number=0, **changes):
    return built(
        types.ImagesResponse, {"created": 1, "data": [{"b64_json": picture(number)}], "usage": DRAWN} | changes
    )


def drawing(number, **changes):
    item = {"type": "image_generation_call", "id": f"ig{number}", "status": "completed", "result": picture(number)}
    used = {"image_gen": DRAWN, "web_search": {"num_requests": 0}}
    return response(output=[item], id=f"r{number}", tool_usage=used, **changes)
