"""A script that asks a model about item after item, with no tools. Each request stands alone."""

import random

import pytest

from tests.analyzer.runs import prose
from tests.replay.seam import Replay

EXAMPLES = [("Amount 1. Fraud?", "yes"), ("Amount 12. Fraud?", "no")]


def alerts(folder, prompts, examples=(), pause=0, seconds=1.5, system=lambda n: "Be brief.", tokens=10):
    shown = [
        {"role": role, "content": text}
        for pair in examples
        for role, text in zip(("user", "assistant"), pair, strict=True)
    ]
    with Replay(folder) as trace:
        chat = trace.start("python3", "label.py").chat(input_tokens=tokens, tools=[])
        for number, prompt in enumerate(prompts):
            chat.messages = [{"role": "system", "content": system(number)}, *shown]
            chat.say(prompt).turn(text="no", seconds=seconds)
            trace.wait(pause)
    assert trace.live_alerts() == trace.replayed_alerts()
    return [event["data"] for event in trace.events("alert")]


def critical(*given, **named):
    return [alert["iterations"] for alert in alerts(*given, **named) if alert["severity"] == "critical"]


@pytest.mark.parametrize("examples", [(), EXAMPLES], ids=["alone", "after examples"])
def test_a_row_that_comes_again_and_again_among_others_is_no_loop(tmp_path, examples):
    chance = random.Random(1)
    assert critical(tmp_path, [chance.choice(["Thanks!", prose(n, 8)]) for n in range(150)], examples) == []


@pytest.mark.parametrize("examples", [EXAMPLES[:1], EXAMPLES], ids=["another answer", "its own answer"])
def test_rows_of_numbers_after_the_same_examples_are_no_dialogue(tmp_path, examples):
    assert critical(tmp_path, [f"Amount {100 + n}. Fraud?" for n in range(50)], examples) == []


@pytest.mark.parametrize("examples", [(), EXAMPLES], ids=["alone", "after examples"])
@pytest.mark.parametrize(("pause", "stops"), [(0, [20]), (3, [20]), (60, [])])
def test_one_request_over_and_over_is_stopped_unless_a_timer_sends_it(tmp_path, examples, pause, stops):
    assert critical(tmp_path, ["Is it up?"] * 40, examples, pause) == stops


def test_a_request_that_a_timer_sends_is_judged_by_its_cost(tmp_path):
    assert alerts(tmp_path, ["Is it up?"] * 200, pause=15) == []
    (dear := tmp_path / "dear").mkdir()
    assert critical(dear, ["Is it up?"] * 40, pause=15, tokens=30_000) == [28]  # $2 at 7.5 cents a try


def test_a_quick_evaluation_that_goes_through_its_prompts_three_times_is_no_chain_of_repeats(tmp_path):
    assert critical(tmp_path, [prose(n, 8) for n in range(80)] * 3, seconds=0.4) == []


def test_a_vote_on_each_prompt_warns_once_and_a_loop_after_it_is_still_stopped(tmp_path):
    raised = alerts(tmp_path, [prose(n, 8) for n in range(10) for _ in range(7)] + ["Is it up?"] * 25)
    assert [(alert["severity"], alert["iterations"]) for alert in raised] == [("warning", 3), ("critical", 20)]


@pytest.mark.parametrize("examples", [(), EXAMPLES], ids=["alone", "after examples"])
@pytest.mark.parametrize(
    ("system", "stops"), [(prose, []), ("Request {0:x} at 12:{0:02}.".format, [20])], ids=["items", "a clock"]
)
def test_a_batch_may_put_its_items_into_the_system_prompt(tmp_path, examples, system, stops):
    assert critical(tmp_path, ["Is it about refunds?"] * 80, examples, seconds=0.4, system=system)[:1] == stops
