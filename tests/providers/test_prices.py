import datetime
import json
import random
import subprocess
import sys

import genai_prices
import pytest

from collector.config import parse_config
from collector.config.prices import Price
from collector.errors import UserError
from collector.providers.prices import Prices, Usage, table_edition
from collector.providers.transcript_costs import add_cost
from tests.providers.speakers import Anthropic, Chat, Model, Ollama, Responses, User
from tests.providers.wire import PRICES, START, Client, whole

TASK = [User("Fix the build")]
API = Chat()


def cost(speaker, model, prices=None, **changes):
    client = Client(Prices(prices or {}))
    reply = whole({**speaker.document(Model("Hi")), "model": model, **changes})
    return client.call({**speaker.request(TASK), "model": model}, reply, speaker.path)["cost_usd"]


def test_cache_reads_and_writes_have_their_own_prices():
    assert cost(Anthropic(), "claude-sonnet-4-5") == pytest.approx((300 * 3 + 600 * 0.3 + 100 * 3.75 + 50 * 15) / 1e6)
    hour = {**Anthropic().usage(), "cache_creation": {"ephemeral_1h_input_tokens": 100}}
    assert cost(Anthropic(), "claude-sonnet-4-5", usage=hour) == pytest.approx((900 + 180 + 100 * 6 + 750) / 1e6)


def test_a_gateways_name_for_a_model_and_a_service_tier_are_priced():
    assert cost(API, "openai/gpt-4o") == cost(API, "gpt-4o") == pytest.approx((400 * 2.5 + 600 * 1.25 + 500) / 1e6)
    assert cost(API, "gpt-5", service_tier="priority") == pytest.approx(cost(API, "gpt-5") * 2)


def test_an_unknown_model_has_no_cost_until_the_config_gives_one():
    assert cost(API, "house-model") is None
    own = {"House-Model": Price(1, 2, cached=0)}
    assert cost(API, "house-model", own) == pytest.approx((400 * 1 + 50 * 2) / 1e6)
    assert cost(API, "gpt-4o", {"gpt-4o": Price(0, 0)}) == 0


@pytest.mark.parametrize("wrong", ["-1", "$3", "true", "null", ".nan", "inf"])
def test_a_price_must_be_a_number_of_dollars(wrong):
    with pytest.raises(UserError, match=r"output must be (a number|dollars per million tokens)"):
        parse_config(f"prices: {{m: {{input: 1, output: {wrong}}}}}", "config.yaml")


def test_the_price_table_loads_when_it_is_built_and_nothing_loads_later():
    script = """
import sys
from collector.providers.prices import Prices
assert "genai_prices" not in sys.modules
from tests.providers.speakers import *
from tests.providers.wire import Client
before = set(sys.modules)
for speaker in SPEAKERS:
    step(Client(), [User("Hi")], runs("a"), speaker)
Client().ask(b'{"\\xff": 1}')
form = {"Content-Type": "multipart/form-data; boundary=x"}
Client().ask(b'--x\\r\\nContent-Disposition: form-data; name="prompt"\\r\\n\\r\\nHi', "/v1/images/edits", headers=form)
print(sorted(set(sys.modules) - before))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_claude_codes_default_model_costs_what_claude_code_says_it_does():
    usage = Usage(201_396 + 297_640 + 124_741, 4130, cached=297_640, cache_write=124_741)
    cost = Prices({}).cost(usage, ["claude-opus-5-6"], provider="anthropic", url="", now_ms=1_798_204_907_196, tier={})
    assert cost == pytest.approx(1.571417)


def test_every_model_in_the_table_costs_what_genai_prices_says():
    chance, compared = random.Random(1), 0
    for seller in genai_prices.data_snapshot.get_snapshot().providers:
        for model in seller.models:
            variants = [variant.when for variant in model.price_variants or ()]
            tier, given = chance.choice([{}, *variants]), chance.choice([5000, 300_000])
            now_ms = START + chance.randrange(86_400_000)
            when = datetime.datetime.fromtimestamp(now_ms / 1000, datetime.timezone.utc)
            kept_long = 100 if getattr(model.get_prices(when, tier), "cache_write_1h_mtok", None) else 0
            usage = Usage(given, 900, 600, 300, kept_long, reasoning=50, web_searches=2, file_searches=3)
            usage.parts = {"output_audio": 10, "output_image": 20, "output_video": 30}
            theirs = genai_prices.Usage(
                input_tokens=given,
                output_tokens=900,
                cache_read_tokens=600,
                cache_write_tokens=300,
                cache_write_1h_tokens=kept_long,
                output_reasoning_tokens=50,
                web_searches=2,
                storage_searches=3,
                **{f"{unit}_tokens": tokens for unit, tokens in usage.parts.items()},
            )
            if PRICES._find((model.id.lower(),), seller.id, "") == (model, True):
                listed = model.calc_price(theirs, seller, genai_request_timestamp=when, price_context=tier)
                ours = PRICES.cost(usage, [model.id], provider=seller.id, url="", now_ms=now_ms, tier=tier)
                assert ours == pytest.approx(float(listed.total_price), abs=1e-11), (seller.id, model.id)
                compared += 1
    assert compared > 500


def test_under_a_limit_in_dollars_an_unknown_model_counts_at_a_high_price_until_the_config_gives_one():
    prices = Prices({}, assume_unknown=True)
    client, reply = Client(prices), whole(API.document(Model("Hi")) | {"model": "house-model"})
    assumed = client.call(API.request(TASK, model="house-model"), reply)
    assert assumed["cost_usd"] == pytest.approx((300 * 15 + 600 * 1.5 + 100 * 18.75 + 50 * 75) / 1e6)
    assert assumed["estimated"] and assumed["price_estimated"]
    prices.update({"house-model": Price(1, 2)}, assume_unknown=True)
    stated = client.call(API.request(TASK, model="house-model"), reply)
    assert (stated["cost_usd"], stated["estimated"], stated.get("price_estimated")) == (0.0011, False, None)


@pytest.mark.parametrize(
    ("speaker", "host", "model", "more", "provider", "free"),
    [
        (Ollama(), "gpu-box:8080", "mistral-small-latest", {}, "ollama", True),
        (Chat(), "gpu-box:8080", "gpt-4o", {"system_fingerprint": "fp_ollama"}, "ollama", True),
        (Anthropic(), "localhost:11434", "deepseek-r1", {}, "ollama", True),
        (Responses(), "localhost:1234", "openai/gpt-oss-20b", {}, "lmstudio", True),
        (Chat(), "localhost:1234", "gpt-4o", {}, "openai", False),
        (Ollama(), "localhost:11434", "gpt-oss:120b-cloud", {}, "ollama-cloud", False),
        (Ollama(), "ollama.com", "deepseek-r1", {}, "ollama-cloud", False),
    ],
)
def test_a_model_on_the_users_own_machine_costs_nothing(speaker, host, model, more, provider, free):
    reply = whole(speaker.document(Model("Hi")) | {"model": model} | more)
    call = Client(Prices({}, True)).call(speaker.request(TASK, model=model), reply, speaker.path, host=host)
    assert (call["provider"], call["cost_usd"] == 0) == (provider, free)


@pytest.mark.parametrize(
    ("asked", "answered", "free"),
    [
        ("deepseek/deepseek-r1:free", "deepseek/deepseek-r1:free", True),
        ("some/new-model:free", "some/new-model:free", True),
        ("deepseek/deepseek-r1:free", "openai/gpt-4o", False),
    ],
)
def test_a_free_variant_costs_nothing_unless_a_paid_model_answered(asked, answered, free):
    reply = whole(API.document(Model("Hi")) | {"model": answered})
    call = Client(Prices({}, True)).call(API.request(TASK, model=asked), reply, API.path)
    assert (call["cost_usd"] == 0) == free


def test_an_advisors_turn_in_a_transcript_costs_what_it_does_on_the_wire(tmp_path):
    advisor = {"type": "advisor_message", "model": "claude-opus-4-5", "input_tokens": 100_000, "output_tokens": 20_000}
    usage = Anthropic().usage() | {"iterations": [{"type": "message", **Anthropic().usage()}, advisor]}
    message = Anthropic().document(Model("Hi")) | {"usage": usage}
    record = {
        "type": "assistant",
        "sessionId": "s",
        "uuid": "u",
        "timestamp": "2026-12-23T04:26:40Z",
        "message": message,
    }
    (tmp_path / "session.jsonl").write_text(json.dumps(record) + "\n")
    command = [sys.executable, "-m", "collector", "analyze", "--format", "json", tmp_path / "session.jsonl"]
    call = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["totals"]
    assert call["cost_usd"] == cost(Anthropic(), Anthropic.model, usage=usage)
    assert call["cost_usd"] == pytest.approx(cost(Anthropic(), Anthropic.model) + 1)
    assert call["input_tokens"] == 101_000


@pytest.mark.parametrize(("recorded", "expected"), [({"cost_usd": 0.5}, 0.5), ({}, None)])
def test_a_transcripts_own_figure_stands_where_the_model_has_no_price(recorded, expected):
    call = {"model": "house-model", "input_tokens": 1000, "output_tokens": 50, **recorded}
    add_cost(call, PRICES, START, prefer_recorded=False)
    assert call["cost_usd"] == expected


def test_the_table_knows_its_age():
    release, checked = table_edition()
    assert release == genai_prices.__version__
    assert datetime.date(2026, 10, 14) <= checked <= datetime.date.today() + datetime.timedelta(days=1)
