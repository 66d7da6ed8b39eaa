"""A fork opens with a copy of its parent's history. Only what it has spent itself counts."""

import json

import pytest

from tests.readers import transcripts as write
from tests.readers.logs import T0, report, save
from tests.readers.test_records import calls

CALLS = write.TURNS + 1
PARENT, OLD_TURN, CHILD, OWN_TURN = (f"019f512{order}-0000-7000-8000-000000000000" for order in range(4))


def codex_thread(turn, order="text call output count"):
    _, context, *rest = write.codex_records(order)
    return [context | {"payload": context["payload"] | {"turn_id": turn}}, *rest]


def codex_meta(**payload):
    return {"timestamp": write.iso(0), "type": "session_meta", "payload": payload}


@pytest.mark.parametrize(
    "origin", [{"forked_from_id": PARENT}, {"source": {"subagent": {"thread_spawn": {"parent_thread_id": PARENT}}}}]
)
@pytest.mark.parametrize("copied", ["text call output count", "count"])
@pytest.mark.parametrize("kept_from", [0, 3], ids=["whole", "from within a turn"])
def test_a_codex_fork_or_sub_agent_counts_its_own_calls(home, origin, copied, kept_from):
    """A sub-agent's copy has no tool calls. The last count comes once more before the first own reply."""
    copy, (context, _, *own) = codex_thread(OLD_TURN, copied)[kept_from:], codex_thread(OWN_TURN, "text count")[:5]
    copy[-2:-2] = [] if kept_from else codex_thread("review-1")[:1]
    records = [codex_meta(id=CHILD, **origin), codex_meta(id=PARENT), *copy, context, copy[-1], *own]
    found = report(save(home / "child.jsonl", records))
    assert (found["totals"]["calls"], found["totals"]["input_tokens"], found["alerts"]) == (1, write.READ, [])


@pytest.mark.parametrize("turn", ["", "0", "00000000-0000-4000-8000-000000000000"])
def test_a_codex_fork_whose_turns_have_no_time_in_their_ids_loses_no_call(home, turn):
    records = [codex_meta(id=CHILD, forked_from_id=PARENT), *codex_thread(turn)]
    assert report(save(home / "child.jsonl", records))["totals"]["calls"] == CALLS


def test_a_codex_sub_agent_has_the_message_that_started_it(home):
    context, _, *own = codex_thread(OWN_TURN, "text count")[:5]
    parts = [
        {"type": "input_text", "text": "Task name: survey"},
        {"type": "encrypted_content", "encrypted_content": "x"},
    ]
    task = context | {"type": "response_item", "payload": {"type": "agent_message", "content": parts}}
    [call] = calls("Codex", [codex_meta(id=CHILD, forked_from_id=PARENT), context, task, *own])
    assert (call["prompt"], call["machine_prompt"]) == ("Task name: survey", True)


@pytest.mark.parametrize("writer", [write.opencode_export, write.opencode2_export])
def test_an_opencode_fork_counts_its_own_calls(home, writer):
    session = json.loads(writer(home).read_text())
    session["info"]["time"] = {"created": T0 + 10_000 * write.TURNS - 1}
    found = report(write.save_json(home / "export.json", session))
    assert (found["totals"]["calls"], found["totals"]["cost_usd"], found["alerts"]) == (1, 0.02, [])
