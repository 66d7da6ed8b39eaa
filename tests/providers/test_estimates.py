"""What a call counts when its reply states no usage."""

import pytest

from analyzer.cache_misses import CacheTracker
from analyzer.usage import CallUsage
from tests.providers.speakers import Chat, Model, Responses, User
from tests.providers.wire import Client, whole

API = Chat()
MANUAL = User("word, " * 40_000)  # 60,000 tokens by size
HISTORY = [MANUAL, Model("Read."), User("more, " * 4000)]


def stating(tokens, cached=0):
    usage = {"prompt_tokens": tokens, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": cached}}
    return whole({**API.document(Model("Read.")), "usage": usage})


def aborted(client, request, path=API.path):
    client.ask(request, path, on=2)
    client.do("closed", 2)
    assert client.calls[-1]["estimated"]
    return client.calls[-1]


@pytest.mark.parametrize("stated", [40_000, 90_000])
def test_an_aborted_call_counts_what_was_sent_before_at_its_stated_size(stated):
    client = Client()
    client.call(API.request([MANUAL]), stating(stated))
    assert aborted(client, API.request(HISTORY))["input_tokens"] == pytest.approx(stated + 6000, abs=50)


def test_a_small_first_request_with_a_large_bill_does_not_multiply_the_next():
    client = Client()
    client.call(API.request([User("Search the web")]), stating(20_000))
    call = aborted(client, API.request([User("Search the web"), Model("Read."), MANUAL]))
    assert call["input_tokens"] == pytest.approx(80_000, abs=50)


def test_each_retry_of_a_cut_request_costs_what_a_cached_call_does():
    client = Client()
    client.call(API.request([MANUAL]), stating(60_000, cached=58_000))
    for _ in range(5):
        client.do("tick", after_ms=120_000)
        call = aborted(client, API.request(HISTORY))
        assert call["cached_tokens"] == 58_000
        assert call["cost_usd"] == pytest.approx((58_000 * 1.25 + 8000 * 2.5) / 1e6, rel=0.01)


@pytest.mark.parametrize(("pause_ms", "system"), [(301_000, "Be useful."), (0, "It is noon.")])
def test_a_cache_that_has_expired_or_was_broken_is_not_counted_on(pause_ms, system):
    client = Client()
    client.call(API.request([MANUAL]), stating(60_000, cached=58_000))
    client.do("tick", after_ms=pause_ms)
    assert aborted(client, API.request(HISTORY, system=system))["cached_tokens"] == 0
    assert client.conversations == "AA"


def test_tools_and_instructions_that_an_addition_repeats_count_once():
    client, api = Client(), Responses()
    client.call(api.request([User("Hi")], system=MANUAL.text), api.reply(Model("Hello")), api.path)
    call = aborted(client, api.request([User("Bye")], system=MANUAL.text, previous_response_id="r1"), api.path)
    assert (call["input_tokens"], call["cached_tokens"]) == (pytest.approx(1050, abs=30), 700)


def test_an_aborted_call_leaves_nothing_that_the_next_could_miss_in_the_cache():
    client, tracker = Client(), CacheTracker()
    client.call(API.request([MANUAL]), stating(60_000, cached=60_000))
    longer = API.request([MANUAL, Model("Read."), User("more, " * 20_000)])
    aborted(client, longer)
    client.call(longer, stating(90_000, cached=60_000))
    assert [tracker.miss(0, CallUsage.of(call), call) for call in client.calls] == [None] * 3
