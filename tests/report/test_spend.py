"""`analyze --by`, and what a report says of costs that it cannot know."""

import csv
import io
import os
import pwd
import time

import pytest

from analyzer.events import new_event
from analyzer.report import totals
from tests.readers.logs import T0, failing_calls, report, run, save, start
from tests.readers.transcripts import gemini
from tests.report.calls import Chat

DAY = 86_400


@pytest.fixture(autouse=True)
def zone(monkeypatch):
    def move_to(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()
        totals._day.cache_clear()

    move_to("UTC")
    yield move_to
    monkeypatch.undo()
    time.tzset()
    totals._day.cache_clear()


def two_weeks():
    shop = Chat("a-1").work(2).work(1, after=6 * DAY).work(1, after=DAY, model="claude-haiku-4-5")
    return shop, Chat("b-2", at=T0 + 10_000 * DAY, cwd="/srv/=blog", uid=0, command="python3 -u jobs/nightly.py").work(
        3
    )


@pytest.mark.parametrize(
    ("dimension", "calls"),
    [
        ("day", {"2026-09-21": 2, "2026-09-27": 1, "2026-09-28": 1, "2026-10-01": 3}),
        ("week", {"2026-09-21": 3, "2026-09-28": 4}),
        ("month", {"2026-09": 4, "2026-10": 3}),
        ("model", {"claude-sonnet-4-5": 6, "claude-haiku-4-5": 1}),
        ("project", {"/srv/shop": 4, "/srv/=blog": 3}),
        ("user", {"54321": 4, "root": 3}),
        ("agent", {"a-1": 4, "b-2": 3}),
    ],
)
def test_groups_add_up_to_the_total_in_every_format(log, dimension, calls):
    chats = two_weeks()
    path, made = log(*chats), [call for chat in chats for call in chat.calls]
    groups = report(path, "--by", dimension)["groups"]
    assert {group["key"]: group["calls"] for group in groups} == calls
    for field in ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "cost_usd"):
        assert sum(group[field] for group in groups) == pytest.approx(sum(call[field] for call in made))
    rows = list(csv.DictReader(io.StringIO(run(path, "--by", dimension, "--format", "csv").stdout)))
    assert {row["key"]: int(row["calls"]) for row in rows} == calls
    total = run(path, "--by", dimension).stdout.splitlines()[len(calls) + 1].split()
    assert (total[:2], total[-1]) == (["Total", "7"], f"${sum(call['cost_usd'] for call in made):.2f}")


def test_a_day_is_the_users_own(log, zone):
    zone("Asia/Kathmandu")  # 14:13 UTC is 19:58 there, and its midnight is at 18:15 UTC
    found = report(log(Chat().work(1, after=4 * 3600).work(1, after=120)), "--by", "day")
    assert [group["key"] for group in found["groups"]] == ["2026-09-21", "2026-09-22"]


NO_USAGE = dict.fromkeys(("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens"), 0)


@pytest.mark.parametrize("call", [{"cost_usd": None}, NO_USAGE | {"cost_usd": 0}, NO_USAGE | {"cost_usd": None}])
def test_a_call_without_usage_or_price_is_never_shown_as_free(log, call):
    path = log(Chat().work(2, **call))
    found = report(path, "--by", "model")
    assert [row["cost_usd"] for row in (found["totals"], *found["groups"], *found["agents"])] == [None] * 3
    for flags in ([], ["--all"], ["--by", "day"]):
        assert "$" not in run(path, *flags).stdout
    assert run(log(Chat().work(1).work(1, **call))).stdout.count("$0.0784+") == 2


def test_a_request_that_the_provider_turned_down_is_free(log):
    found = report(log(Chat().call(status=429, error="slow down", **NO_USAGE, cost_usd=None)))
    assert (found["totals"]["cost_usd"], found["notes"]) == (0, [])


@pytest.mark.parametrize("name", ["nightly.py", "nightly", "night*", "b"])
def test_an_agent_can_be_chosen_by_its_script(log, name):
    path = log(*two_weeks())
    assert [(one["agent"], one["script"]) for one in report(path, "--agent", name)["agents"]] == [("b-2", "nightly.py")]
    assert "nightly.py in /srv/=blog" in run(path, "--agent", name).stdout


def test_a_name_that_matches_nothing_is_no_all_clear(log, tmp_path):
    path, config = log(*two_weeks()), tmp_path / "c.yaml"
    text = run(path, "--agent", "nigthly.py").stdout
    assert "No agent matches nigthly.py. There are: agent.py, nightly.py." in text
    assert "No loops found" not in text
    for override, is_matched in [("agent: nigthly.py", False), ("command: helm", False), ("agent: nightly.py", True)]:
        config.write_text(f"detection:\n  overrides:\n    - {override}\n      warn_only: true\n")
        text = run(path, "--config", config).stdout
        assert ("No loops found" in text, "matches nothing" in text) == (is_matched, not is_matched)


@pytest.mark.parametrize("bound", [("--since", "2090-01-01"), ("--until", "2001-01-01")])
def test_a_time_in_which_nothing_ran_is_no_all_clear(log, bound):
    text = run(log(*two_weeks()), *bound).stdout
    assert (text.count("No agent did anything in the time"), "No loops found" in text) == (1, False)


def test_the_time_between_two_traces_is_shown_as_unwatched(tmp_path):
    stop, later = new_event("status", T0 + 60_000, {"type": "stop"}), T0 + 11 * 60_000
    events = [start(), *failing_calls(2), stop, start(later), start(later + 1, continued=True)]
    path = save(tmp_path / "run.log", [*events, start(later + 9000, unwatched_since=later + 5000)])
    assert [(gap["start"], gap["end"]) for gap in report(path)["gaps"]] == [
        (T0 + 60_000, later),
        (later + 5000, later + 9000),
    ]
    assert "Nothing was watched for 10.0 min from 2026-09-21 14:14:20 UTC, nor in 1 shorter gap." in run(path).stdout


def test_the_text_fits_one_screen_and_says_how_each_loop_came_out(log):
    def looping(number, times):
        chat = Chat(f"bot-{number}")
        for _ in range(times):
            chat.call("Bash", {"command": "./deploy"}, "Exit code 1\nno such host", failed=True)
        return chat

    path = log(
        looping(1, 12).work(3).answer(), looping(2, 11).emit("agent", type="end", exit_code=1), looping(3, 10),
        *(looping(number, 7) for number in range(4, 60)),
    )  # fmt: skip
    assert [loop["outcome"] for loop in report(path)["incidents"][:3]] == ["recovered", "ended", "unresolved"]
    text = run(path).stdout
    assert (len(text.splitlines()) <= 30, "the agent recovered" in text, "56 more incidents" in text) == (True,) * 3
    assert run(path, "--all").stdout.count("CRITICAL") == 59


def test_a_log_of_an_older_releases_hashes_shows_what_that_release_recorded_and_no_guesses(tmp_path):
    chat = Chat().emit("alert", type="retry", severity="critical", iterations=5, summary="It failed.", incident="0ld1d")
    for _ in range(6):
        chat.call("bash", "[0a1b2c]", "[3d4e5f]", keys={"cut": True})
    found = report(save(tmp_path / "run.log", [start(content="none"), *chat.events]))
    assert [(loop["incident"], loop["outcome"]) for loop in found["incidents"]] == [("0ld1d", "unknown")]
    assert (found["totals"]["calls"], found["waste"]) == (6, [])
    assert "release 0.1.0" in found["notes"][0]


def test_a_transcript_that_names_no_folder_is_still_its_owners(tmp_path):
    (group,) = report(gemini(tmp_path), "--by", "user")["groups"]
    assert group["key"] == pwd.getpwuid(os.getuid()).pw_name


def test_the_note_on_missing_costs_names_the_model_that_needs_a_price(log):
    found = report(log(Chat().work(2).work(2, model="house-model-7", cost_usd=None)))
    assert found["notes"][0].endswith("see `prices` in the config. Without a cost: house-model-7.")


def test_a_long_loop_without_a_price_is_worse_than_a_short_cheap_one_and_their_sum_is_open(log):
    cheap, unpriced = Chat("cheap-1"), Chat("unpriced-2")
    for chat, times, usd in ((cheap, 6, 0.01), (unpriced, 60, None)):
        for _ in range(times):
            chat.call("Bash", {"command": "./deploy"}, "Exit code 1\nit went wrong", failed=True, cost_usd=usd)
    path = log(cheap, unpriced)
    found = report(path, "--by", "agent")
    for rows, name in (("incidents", "agent"), ("agents", "agent"), ("groups", "key")):
        assert [row[name] for row in found[rows]] == ["unpriced-2", "cheap-1"]
    assert " tokens, $0.0400+ (" in run(path).stdout.splitlines()[2]


def test_advice_on_one_screen_ends_with_a_whole_sentence(log):
    chat = Chat()
    for number in range(30):
        chat.call("Edit", {"file_path": "a.py", "old_string": "a", "new_string": "b" * number}, "Edited.")
        chat.call("Bash", {"command": "./deploy"}, "Exit code 1\nit went wrong", failed=True)
    (advice,) = (line for line in run(log(chat)).stdout.splitlines() if "advice:" in line)
    assert advice.endswith("the code that is being edited.")


def test_on_one_screen_a_long_command_gives_way_to_what_happened(log):
    chat = Chat()
    for _ in range(6):
        chat.call("Bash", {"command": "./deploy " + "--fast " * 30}, "Exit code 1\nthe cluster is locked", failed=True)
    (summary,) = (line for line in run(log(chat)).stdout.splitlines() if "./deploy" in line)
    assert (len(summary), summary.partition("…` ")[2]) == (
        160,
        "has failed 5 times in the same way (the cluster is locked).",
    )


def test_without_a_price_groups_and_agents_both_rank_by_all_their_tokens(log):
    reader = Chat("reader-1").work(2, cost_usd=None, output_tokens=10)
    writer = Chat("writer-2").work(1, cost_usd=None, output_tokens=900_000)
    found = report(log(reader, writer), "--by", "agent")
    assert [row["key"] for row in found["groups"]] == [row["agent"] for row in found["agents"]]
    assert found["groups"][0]["key"] == "writer-2"


def test_processes_that_got_one_pid_each_pay_for_their_own_calls(log):
    owners = [{}, {"cwd": "/srv/blog", "uid": 0}] * 2
    path = log(*(Chat("a-1", at=T0 + 10**6 * turn, **owner).work(turn + 1) for turn, owner in enumerate(owners)))
    for by, calls in (("project", {"/srv/shop": 4, "/srv/blog": 6}), ("user", {"54321": 4, "root": 6})):
        assert {group["key"]: group["calls"] for group in report(path, "--by", by)["groups"]} == calls
