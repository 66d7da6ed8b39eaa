"""Pairs that look alike: a loop, and the honest work that differs from it in one respect."""

import json
import random
import string

import pytest

from tests.analyzer.runs import (
    Run,
    after_scrolling,
    alerts,
    critical,
    failure,
    loop,
    prose,
    success,
    told,
    verdicts,
    word,
)

GO_ON = "Go on with the next step, or call the done tool if the task is complete."


def letters(n, alphabet=string.ascii_lowercase):
    return "".join(random.Random(n).choices(alphabet, k=10))


def unevenly(n):
    """Seconds, as a person or a model takes them."""
    return 4 + 9 * random.Random(n).random()


def stops(run):
    return [verdict[0] for verdict in critical(run)]


@pytest.mark.parametrize(
    "said",
    ["Error: no such table", "Invalid action!", "ValueError: bad size", "FAILED test_a - assert 0", "错误：没有表"],
)
def test_a_result_with_no_status_that_declares_a_failure_is_certain(said):
    assert verdicts(told(lambda run, _: run.tool("apply", {}, said), 8)) == loop("retry")


@pytest.mark.parametrize(
    "said",
    [
        "Deleted 100 invalid rows",
        "Requeued 1 failed job.",
        "Error report 7 has been filed",
        'Breakpoint 1, f ("invalid")',
    ],
)
def test_a_result_with_no_status_that_only_speaks_of_failure_is_likely(said):
    assert critical(told(lambda run, _: run.tool("apply", {}, said), 22)) == [("retry", "critical", 20)]


@pytest.mark.parametrize(
    ("said", "stopped_at"),
    [
        ("/bin/bash: line {}: cd: build/: No such file or directory", 5),
        ("bash: line {}: javac: Befehl nicht gefunden", 5),
        ("/bin/bash: line {}: warning: setlocale: LC_ALL: cannot change locale\nsent", 20),
        ("./build.bash: line {}: javac: command not found", 20),
    ],
)
def test_a_long_lived_shell_declares_a_failure_though_it_counts_its_lines(said, stopped_at):
    run = told(lambda run, n: run.bash("./build", said.format(7 + 15 * n)), 22)
    assert critical(run) == [("retry", "critical", stopped_at)]


@pytest.mark.parametrize(
    "change",
    [
        lambda n: ("bash", {"command": f"export {word(n).upper()}=1"}),
        lambda n: ("bash", {"command": f"cd ../{word(n)}"}),
        lambda n: ("bash", {"command": f"sort -o {word(n)}.txt {word(n)}.txt"}),
        lambda n: ("bash", {"command": f"wget -q https://a.example/{word(n)}.csv"}),
        lambda n: ("bash", {"command": f"echo {word(n)} >> fixtures/sample.log"}),
        lambda n: ("fetch_dependency", {"name": word(n)}),
    ],
)
def test_a_silent_step_that_is_named_like_a_read_may_have_changed_something(change):
    def turn(run, n):
        run.tool(*change(n), success("")).bash("npm test", failure("1 failed"))

    assert (stops(told(turn, 19)), stops(told(turn, 21))) == ([], ["retry"])


@pytest.mark.parametrize("path", ["/srv/de.po", "/srv/prices.csv", "/srv/en/messages.json"])
@pytest.mark.parametrize(("pause", "stopped_at"), [(unevenly, 20), (lambda _: 6, 5)])
def test_an_unknown_scripts_write_may_be_an_edit_when_it_comes_after_uneven_pauses(path, pause, stopped_at):
    run = told(lambda run, n: run.wait(pause(n)).write(path).command("make test", 1), 22, Run())
    assert critical(run) == [("retry", "critical", stopped_at)]


@pytest.mark.parametrize(
    ("lookup", "answer"),
    [
        (lambda n: ("bash", {"command": f"npm view {word(n)}"}), "npm ERR! code E404"),
        (lambda n: ("bash", {"command": f"python -c 'import {word(n)}'"}), "Error: No module named '{}'"),
        (lambda n: ("bash", {"command": f"dpkg -s {word(n)}"}), "dpkg-query: package '{}' is not installed"),
        (lambda n: ("client", {"nom": word(n)}), "Client introuvable"),
        (lambda n: ("crm", {"who": prose(n, 1 + n % 3)}), "Customer not found"),
    ],
)
def test_an_unknown_tool_may_look_for_many_things_that_are_absent_but_not_be_refused_for_each(lookup, answer):
    assert stops(told(lambda run, n: run.tool(*lookup(n), failure(answer.format(word(n)))), 30)) == []
    assert stops(told(lambda run, n: run.tool(*lookup(n), failure("Session échue")), 30)) == ["argument_churn"]


@pytest.mark.parametrize(
    "receipt",
    [
        lambda n: f"Message sent, reference {letters(n)}",
        lambda n: f"Sent. Ticket {letters(n, string.ascii_uppercase)}",
        lambda n: f"Queued as {word(n)}-{word(n + 40)}",
        lambda n: f"https://paste.example/{letters(n)}",
    ],
)
def test_one_new_word_is_a_receipt_for_a_message_and_news_for_a_bare_call(receipt):
    message = {"to": "team", "text": "The report is ready."}
    assert stops(told(lambda run, n: run.tool("notify", message, success(receipt(n))), 21)) == ["repeat"]
    assert verdicts(told(lambda run, n: run.tool("claim", {"queue": "mail"}, success(receipt(n))), 45)) == []


def test_a_short_error_behind_changing_words_is_one_failure():
    def turn(run, n):
        run.bash("./sync", failure(f"{['Mon', 'Tue', 'Wed'][n // 8]} Jan {n} worker-{word(n % 4)}: cannot open db"))

    assert stops(told(turn, 21)) == ["retry"]


def test_one_check_through_a_tool_in_three_spellings_is_one_loop():
    def turn(run, n):
        run.tool("check_sync", [{"deep": True}, {"deep": "yes"}, {}][n % 3], success(f"{n * 7 % 50} behind"))

    assert stops(told(turn, 21)) == ["repeat"]


def test_one_answer_to_commands_of_which_some_come_again_warns():
    def counting(endings):
        run = Run()
        for ending in endings:
            run.bash(f"find . -exec chmod 755 {ending} | wc -l", "0")
        return [verdict[1] for verdict in verdicts(run.done())]

    assert counting(["{} ';'", "{} +", "{} ';'", "{} ';' -print"]) == ["warning"]
    assert counting(["{} ';'", "{} +", "{} + -print", "{} ';' -print"]) == []


@pytest.mark.parametrize(
    ("command", "said", "seconds"),
    [
        ("sleep 30 && ./ci-check", "not finished", 30),
        ("sleep 30; aws s3 cp s3://b/out .", "fatal error: 404 Not Found", 30),
        ("timeout 60 gh run watch 7", "build in progress", 60),
    ],
)
def test_a_check_that_fails_after_a_long_wait_is_judged_by_its_cost(command, said, seconds):
    def waiting(seconds, usd):
        return told(lambda run, _: run.bash(command, failure(said), cost_usd=usd).command(command, 8, seconds), 30)

    assert [stops(waiting(*how)) for how in ((seconds, 0.05), (seconds, 0.1), (2, 0.05))] == [
        [],
        ["polling"],
        ["retry"],
    ]


@pytest.mark.parametrize(("pause", "verdict"), [(60, []), (1, ["retry"])])
def test_a_tool_that_is_rate_limited_may_be_tried_again_after_a_pause(pause, verdict):
    assert stops(told(lambda run, _: run.tool("api", {}, failure("Rate limit exceeded")).wait(pause), 30)) == verdict


MAIL = ("exec", {"command": "mailctl ls"}, success("none"))


def heartbeat(calls, pause=300, conversation="main", prompt="Heartbeat at 9:{:02}", reply=lambda _: "HEARTBEAT_OK"):
    def beat(run, n):
        name, said = conversation.format(n), prompt.format(n)
        run.wait(pause)
        for call in calls:
            run.call(call, prompt=said, conversation=name)
            said = ""
        run.call(text=reply(n), prompt=said, conversation=name)

    return told(beat, 59, Run("node"))


@pytest.mark.parametrize("conversation", ["main", "beat{}"])
@pytest.mark.parametrize(
    "job",
    [
        {"calls": [MAIL, ("read", {"path": "HEARTBEAT.md"}, success("- mail")), MAIL]},
        {"calls": [("exec", {"command": "./new_mail.sh"}, failure("Exit code 1"))]},
        {"calls": [("jobs", {}, "No job has failed today")]},
        {"calls": [MAIL], "prompt": "Look for failed jobs. Time 9:{:02}"},
        {"calls": [MAIL], "reply": prose},
    ],
)
def test_a_quiet_heartbeat_is_a_loop_only_without_its_pause(job, conversation):
    assert stops(heartbeat(**job, conversation=conversation)) == []
    assert stops(heartbeat(**job, conversation=conversation, pause=0.2)) != []


def test_a_job_on_a_timer_whose_server_is_gone_is_not_waiting():
    probe = ("exec", {"command": "curl -f https://crm/api"}, failure("curl: (6) Could not resolve host"))
    assert stops(heartbeat([probe], conversation="job{}")) == ["retry"]


def test_one_prompt_on_the_beat_of_a_clock_is_judged_by_its_cost_and_a_persons_is_not():
    def asking(pause, usd):
        def turn(run, n):
            run.wait(pause(n)).bash("make", failure("no rule"), prompt="Try again.", cost_usd=usd).call(text="No luck.")

        return told(turn, 45)

    assert "trigger" in alerts(asking(lambda _: 60, 0.1))[-1]["data"]["advice"]
    assert stops(asking(lambda _: 60, 0.1)) == ["retry"]
    assert stops(asking(lambda _: 60, 0.01)) == verdicts(asking(lambda n: 60 + unevenly(n), 0.1)) == []


def test_a_standing_order_may_bring_chapters_but_not_excuses():
    def ordering(reply):
        order = "Good, please continue with the next chapter, in the same style and at the same length."
        return told(lambda run, n: run.call(text=reply(n), prompt=order), 45)

    assert (stops(ordering(prose)), stops(ordering(lambda n: f"{prose(0)} {prose(n, 4)}"))) == ([], ["reasoning"])


def test_a_stop_hook_that_is_answered_at_length_each_time():
    def turn(run, n):
        run.command("./stop_hook.sh", 2, seconds=8).call(text=f"{prose(0)} {prose(n, 5)}", prompt=prose(n + 50, 10))

    assert stops(told(turn, 24)) == ["reasoning"]


@pytest.mark.parametrize(("idle_replies", "is_loop"), [(1, False), (3, False), (4, True), (7, True)])
def test_idle_replies_count_across_new_steps_only_where_they_outweigh_them(idle_replies, is_loop):
    def turn(run, n):
        run.bash(f"./try {word(n)}", success(prose(n)), prompt=GO_ON)
        for reply in range(idle_replies):
            run.call(text=f"I am blocked, {word(10 * n + reply)}.", prompt=GO_ON * bool(reply))

    raised = [alert["data"] for alert in alerts(told(turn))]
    assert [alert["iterations"] for alert in raised if alert["severity"] == "critical"] == [20] * is_loop
    assert not is_loop or len({alert["incident"] for alert in raised}) == 1


def test_a_few_long_excuses_that_take_turns_are_no_chapters():
    def turn(run, n):
        run.call(text=f"{prose(n % 3, 50)} {prose(100 + n, 15)}", prompt=GO_ON * bool(n))

    assert stops(told(turn)) == ["reasoning"]


def playing(moves, rooms):
    """An agent without tools walks through a ring of rooms, and is told after each move where it stands."""
    run, room = Run(), 0
    for n, move in enumerate(moves):
        run.call(text=move, prompt=f"You are in the {word(room)} room, {n % 7} steps from a {word(50 + room)} door.")
        room = (room + {"east": 1, "west": -1}.get(move, 0)) % rooms
    return run


def test_moves_of_one_word_count_each_for_itself_unless_they_only_go_round_a_few_situations():
    there_and_back = (["east"] * 14 + ["west"] * 14) * 2
    assert critical(playing(there_and_back, rooms=30)) == []
    assert critical(playing(there_and_back, rooms=4)) == [("reasoning", "critical", 20)]
    assert critical(playing(["east"] * 14 + ["north"] * 19, rooms=30)) == []
    assert critical(playing(["east"] * 14 + ["north"] * 22, rooms=30)) == [("reasoning", "critical", 20)]


def test_a_reply_that_is_stopped_at_its_fifth_time_is_counted_as_the_fifth():
    run = Run().call(text="right", prompt="Play.")
    for _ in range(6):
        run.call(text="right", prompt="There is a wall to your right.")
    assert critical(run) == [("reasoning", "critical", 5)]


def test_an_idle_agent_with_many_stock_replies_is_stopped_at_the_ceiling():
    run = told(lambda run, n: run.call(text=prose(n % 12, 6), prompt=f"Go on. {n * 3517} tokens used."), 22, Run())
    assert critical(run) == [("reasoning", "critical", 20)]


@pytest.mark.parametrize("conversation", ["sample", "sample{}"])
def test_a_sampled_prompt_that_quotes_an_error_is_no_rejection(conversation):
    def turn(run, n):
        run.call(text=prose(n), prompt="Error: cannot open file. Explain it.", conversation=conversation.format(n))

    assert verdicts(told(turn, 45, Run())) == []


@pytest.mark.parametrize("words", [10, 50])
def test_an_action_as_text_beside_ever_new_prose_loops_only_on_a_page_that_stays(words):
    def browsing(page):
        def turn(run, n):
            prompt = after_scrolling(n, page(n))
            reply = json.dumps({"thinking": prose(n, words), "action": [{"scroll": {"down": True}}]})
            run.call(text=reply, prompt=prompt, conversation=f"c{n}").wait(1.5)

        return told(turn, 24, Run())

    assert critical(browsing(lambda _: "[1] Imprint")) == [("reasoning", "critical", 20)]
    assert verdicts(browsing(lambda n: f"[1] Lamp {word(n)}")) == []


def test_compaction_into_a_new_conversation_is_followed_in_any_language_and_order():
    def lap(run, n):
        prompt = f"これまでの経緯 {prose(n, 120)}" if n else "Fix the board."
        for file in random.Random(n).sample(range(4), 4):
            run.tool("view", {"path": f"{file}.c"}, success(prose(500 + file)), prompt=prompt, conversation=f"c{n}")
            prompt = ""
        run.call(text=prose(n, 120), prompt="要約してください", conversation=f"c{n}")

    stop = alerts(told(lap, 20, Run()))[-1]["data"]
    assert (stop["severity"], "compaction" in stop["advice"]) == ("critical", True)
