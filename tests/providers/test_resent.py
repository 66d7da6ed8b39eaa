import json
import random
from itertools import groupby

import orjson
import pytest

from collector.providers import resent
from collector.providers.dialect import Prompt
from collector.providers.history import History
from collector.providers.resent import KEPT_MS, MAX_KEPT, Resent, Shelf
from collector.providers.values import dig, gather, obj, objects, parse

PADDING = "Some context. " * 200
TRICKY = ['},{"role":"user"}', "]}", '"role"', "\\", "é😀", "}, {", "plain"]


@pytest.fixture
def parsed_sizes(monkeypatch):
    sizes = []

    class Counting:
        JSONDecodeError = orjson.JSONDecodeError

        @staticmethod
        def loads(data):
            sizes.append(len(data))
            return orjson.loads(data)

    monkeypatch.setattr(resent, "orjson", Counting)
    return sizes


def conversation(task, turns, *, marked=False, **style):
    """Its requests. With `marked`, a cache mark moves along as in Claude Code."""
    messages = [{"role": "system", "content": PADDING}]
    for turn in range(turns):
        blocks = [{"type": "text", "text": f"{task} {turn} {part} " * 20} for part in range(3)]
        last = [*blocks[:2], blocks[2] | {"cache_control": {"type": "ephemeral"}}] if marked else blocks
        sent = [*messages, {"role": "user", "content": last}]
        yield json.dumps({"model": "m", "tools": [{"name": "a"}, {"name": "b"}], "messages": sent}, **style).encode()
        messages += [{"role": "user", "content": blocks}, {"role": "assistant", "content": f"Done with {turn}."}]


@pytest.mark.parametrize("marked", [False, True])
@pytest.mark.parametrize("style", [{}, {"separators": (",", ":")}, {"indent": 2}, {"sort_keys": True}])
def test_three_conversations_in_one_process_each_cost_what_is_new_in_them(parsed_sizes, marked, style):
    requests = Resent(Shelf())
    for bodies in zip(*(conversation(task, 100, marked=marked, **style) for task in "abc"), strict=True):
        parsed_sizes.clear()
        for body in bodies:
            assert requests.parse(body, 0) == json.loads(body)
    assert sum(parsed_sizes) < sum(map(len, bodies)) / 20


def test_a_history_wrapped_as_code_assist_does_costs_what_is_new_in_it(parsed_sizes):
    requests = Resent(Shelf())
    bodies = [b'{"project":"p","request":%s,"id":1}' % body for body in conversation("a", 100)]
    assert [requests.parse(body, 0) for body in bodies] == list(map(json.loads, bodies))
    assert sum(parsed_sizes) < sum(map(len, bodies)) / 20


def test_a_history_that_cannot_be_cut_is_seldom_tried(parsed_sizes):
    requests, bodies = Resent(Shelf()), [b'{"batch":[%s]}' % body for body in conversation("a", 50)]
    assert [requests.parse(body, 0) for body in bodies] == list(map(json.loads, bodies))
    assert sum(parsed_sizes) < 1.3 * sum(map(len, bodies))


def random_message(rng):
    blocks = [{"role": rng.choice(TRICKY), "text": rng.choice(TRICKY)} for _ in range(rng.randrange(3))]
    fields = [("role", rng.choice(["user", "assistant"])), ("content", rng.choice([blocks, *TRICKY]))]
    return dict(rng.sample(fields, 2)) if rng.random() < 0.97 else rng.choice([7, None, [], "}"])


def damaged(rng, body):
    at = rng.randrange(len(body) - 300, len(body))
    endings = [b',"messages":[{},{}]}', b',"model":1}', b',"x":NaN}', b',"x":"\\ud83d"}', b"}}", b""]
    endings += [b',"request":{"messages":[{},{}]}}', b',"request":7}']
    return rng.choice([body[:-1] + rng.choice(endings), body[:at] + rng.choice([b"", b"]", b'"']) + body[at + 1 :]])


SHAPES = {
    "flat": lambda lists: {"model": PADDING} | lists,
    "wrapped": lambda lists: {"model": PADDING, "request": lists, "user": "u"},
    "both": lambda lists: {"model": PADDING, "request": {"tools": lists["tools"]}, "messages": lists["messages"]},
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(20))
def test_whatever_a_client_does_to_its_history_the_result_is_that_of_a_whole_parse(seed, shape):
    rng, requests = random.Random(seed), Resent(Shelf())
    lists = {"tools": [], "messages": []}
    for _ in range(80):
        items = lists["messages" if rng.random() < 0.9 else "tools"]
        if rng.random() < 0.15:
            at = rng.randrange(len(items) + 1)
            del items[at : at + rng.randrange(1, 9)]
        items += [random_message(rng) for _ in range(rng.randrange(4))]
        body = json.dumps(SHAPES[shape](lists), ensure_ascii=seed % 2, sort_keys=seed % 3 == 0).encode()
        body = damaged(rng, body) if rng.random() < 0.2 else body
        document, whole = requests.parse(body, 0), parse(body)
        assert json.dumps(document) == json.dumps(whole)
        if shape == "wrapped":
            document, whole = dig(document, "request"), obj(dig(whole, "request"))
        if whole and "messages" in whole:
            assert objects(document["messages"]) == objects(whole["messages"])
            assert gather(list, document["messages"]) == whole["messages"]


def test_kept_requests_have_a_limit_and_leave_with_time_or_with_their_process():
    shelf = Shelf()
    processes = [Resent(shelf) for _ in range(80)]
    for number, process in enumerate(processes):
        process.parse(b'{"prompt":"%s"}' % (b"x" * 2**20), number)
    assert MAX_KEPT - 2**21 < shelf.weight <= MAX_KEPT
    for process in processes:
        process.tick(KEPT_MS + 78)
    assert shelf.weight // 2**20 == 1
    processes[-1].clear()
    assert shelf.weight == 0


@pytest.mark.parametrize("seed", range(20))
def test_turns_are_the_same_from_whichever_end_they_are_found(seed):
    rng = random.Random(seed)
    for _ in range(50):
        roles = rng.choices(["user", "assistant", "system"], k=rng.randrange(14))
        messages = [{"role": role, "text": str(number)} for number, role in enumerate(roles)]
        spoken = [message for message in messages if message["role"] != "system"]
        runs = [(role, [each["text"] for each in run]) for role, run in groupby(spoken, lambda each: each["role"])]
        runs = runs[: -1 if runs and runs[-1][0] == "assistant" else None]
        expected = [[]] * (not runs or runs[0][0] != "user") + [texts for _, texts in runs]
        history = History(Prompt("m", messages, lambda message, turn: turn.texts.append(message["text"])))
        assert history.length == len(expected) // 2
        for place in rng.sample(range(len(expected)), len(expected)):
            assert (history.reply if place % 2 else history.input)(place // 2).texts == expected[place]
