"""Kinds of loop and of honest repetition from public bug reports, each told in several ways."""

import json
import random

import pytest

from analyzer import Analyzer, DetectionConfig
from analyzer.config import Ceiling
from tests.analyzer.runs import Run, alerts, critical, failure, prose, success, verdicts, word

EXPIRED = failure("La sesión ha caducado.")


def started():
    return Run("node").tool("plan", {}, success("noted"), prompt="See to the task.")


def the_one_stop(run):
    raised = [alert["data"] for alert in alerts(run)]
    assert len({alert["incident"] for alert in raised}) == 1
    assert [alert["severity"] for alert in raised] == ["warning", "critical"]
    assert raised[-1]["iterations"] <= 20
    return raised[-1]


def job(run, n, prompt, result, name):
    run.tool("sync_crm", {}, result, prompt=prompt, conversation=name)
    run.call(text=["It did not work.", "No luck this time.", "The job is stuck."][n % 3], conversation=name)


@pytest.mark.parametrize("pause", [0, 30, 3600])
@pytest.mark.parametrize("prompt", ["Run the job.", "[cron {n}] Run the job.", "Run the job of {word}."])
def test_a_cron_job_that_opens_a_conversation_into_one_failure(prompt, pause):
    run = Run("node")
    for n in range(22):
        job(run.wait(pause), n, prompt.format(n=n, word=["Monday", "Tuesday"][n % 2]), EXPIRED, f"job{n}")
        run.call(text=prose(n), prompt=f"Tell me of {word(n)}.", conversation=f"visitor{n}")
    assert [verdict[0] for verdict in critical(run)] == ["retry"]


def test_a_supervisor_that_restarts_an_agent_into_one_failure_although_it_exits_well():
    events, now = [], Run().now
    for n in range(21):
        run = Run(pid=500 + n, start=now, events=events)
        run.emit("agent", type="start", command="claude -p go", ppid=9, supervisor="bash-9")
        job(run, n, "Go.", EXPIRED, f"c{n}")
        now = run.emit("agent", type="end", exit_code=0).wait(1).now
    assert critical(run)[0] == ("retry", "critical", 20)


def test_a_script_that_asks_for_text_loops_if_it_is_restarted_at_once_to_ask_the_very_same():
    def restarted(prompt, pause):
        events, now = [], Run().now
        for n in range(25):
            run = Run(pid=500 + n, start=now, events=events)
            run.emit("agent", type="start", command="python3 bot.py", ppid=1, supervisor="bot.service")
            run.call(prompt=prompt.format(n), text="There is nothing to report.", conversation=f"c{n}")
            now = run.emit("agent", type="end", exit_code=0).wait(pause).now
        return run

    assert critical(restarted("Sum up the open tickets.", 0.2))[0] == ("reasoning", "critical", 20)
    assert verdicts(restarted("Sum up the open tickets.", 60)) == []
    assert verdicts(restarted("Sum up ticket {}.", 0.2)) == []


def test_a_job_that_is_done_and_is_started_again_loops_whatever_it_reports_on_its_passing_tests():
    run = Run("node")
    for n in range(25):
        run.wait(0.3).bash("npm test", success(f"9 passed in {n} s"), prompt="Do the next task.", conversation=f"c{n}")
        run.call(text=prose(n), conversation=f"c{n}")
    assert [verdict[1:] for verdict in critical(run)] == [("critical", 20)]


@pytest.mark.parametrize(("answer", "stops"), [(lambda n: prose(n, 25), 0), (lambda n: "Please try later.", 1)])
def test_new_tasks_that_each_meet_one_failure_loop_only_if_nothing_new_is_done(answer, stops):
    run = Run("node")
    for n in range(30):
        prompt, name = f"Answer the ticket of this customer: {prose(n + 50, 4)}", f"c{n}"
        run.tool("profile", {}, EXPIRED, prompt=prompt, conversation=name)
        run.tool("reply", {"text": answer(n)}, success("sent"), conversation=name)
        run.call(text="Replied.", conversation=name)
    assert len(critical(run)) == stops


def heartbeats(times, pause, conversation):
    run = Run("node")
    for n in range(times):
        name = conversation.format(n)
        run.wait(pause).tool("inbox", {}, success("leer"), prompt=f"Herzschlag um 9:{n:02}", conversation=name)
        run.call(text="NICHTS", conversation=name, cost_usd=0.05)
    return run


@pytest.mark.parametrize("conversation", ["main", "beat{}"])
def test_a_heartbeat_is_a_loop_only_when_it_wakes_itself(conversation):
    assert "trigger" in the_one_stop(heartbeats(25, 0.3, conversation))["advice"]
    assert critical(heartbeats(59, 300, conversation)) == []


@pytest.mark.parametrize("hook", ["model", "command", "unseen", "slow command", "late command"])
def test_a_stop_hook_that_refuses_in_new_words(hook):
    run = started().tool("Task", {"prompt": "Run the suite"}, success("launched")).call(text="Waiting.")
    for n in range(21):
        if hook == "model":
            run.call(text=prose(n, 8), prompt=f"May it stop? {'turn ' * n}", conversation=f"judge{n}", seconds=4)
        elif "command" in hook:
            run.wait(1.5 if "late" in hook else 0).command("./stop_hook.sh", 2, seconds=40 if "slow" in hook else 3)
        run.call(text=["Waiting.", "Still waiting.", "No result yet."][n % 3], prompt=f"Not yet: {prose(n, 8)}")
    assert "sub-agent" in the_one_stop(run)["advice"]


@pytest.mark.parametrize("acts", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_a_goal_that_restarts_idle_turns(acts, seed):
    run, chance = started() if acts else Run(), random.Random(seed)
    for n in range(21):
        reply = f"{chance.choice(['Der Import', 'Der Lauf'])} {chance.choice(['läuft noch', 'ist nicht fertig'])}."
        run.call(text=reply, prompt=f"Weiter am Ziel. Verbraucht: {n * 3517} Token.")
    assert the_one_stop(run)["type"] == "reasoning"


def test_two_bots_that_thank_each_other():
    run = Run().call(text="Hello, how can I help?", prompt="Good morning")
    for n in range(24):
        run.call(text=["You are welcome!", "Any time!"][n % 2], prompt=["Thanks a lot!", "Thank you, bye!"][n % 2])
    assert "bot" in the_one_stop(run)["advice"]


@pytest.mark.parametrize(
    "request_for_summary", ["Fasse alles Bisherige zusammen.", "Give a summary of the work so far"]
)
@pytest.mark.parametrize("opens_anew", [True, False])
def test_reading_and_compacting_without_end(request_for_summary, opens_anew):
    run = Run()
    for n in range(20):
        name = f"c{n}" if opens_anew else "main"
        prompt = "Fix the board." if not n else f"Bisher geschah: {prose(n)}" if opens_anew else ""
        run.tool("Read", {"file_path": "board.c"}, success("int cells;"), prompt=prompt, conversation=name)
        run.call(text=prose(n), prompt=request_for_summary, conversation=name, input_tokens=160_000)
    assert "compaction" in the_one_stop(run)["advice"]


def browsing(pages, as_tool, kept=100, remembers=False):
    run = Run()
    for n, page in enumerate(pages):
        notes = [f"Step {i}: scrolled down" + [" again", " further", ""][i % 3] * remembers for i in range(n)]
        prompt = "\n".join(["Find the opening hours of the shop.", *notes[-kept:], f"Step {n} of 99", page, "[end]"])
        action = {"next_goal": ["Go on down", "Look further"][n % 2], "action": [{"scroll": {"down": True}}]}
        if as_tool:
            run.tool("AgentOutput", action, "", prompt=prompt, conversation=f"c{n}")
        else:
            run.call(text=json.dumps(action), prompt=prompt, conversation=f"c{n}")
        run.wait(1.5)
    return run


@pytest.mark.parametrize("as_tool", [True, False])
@pytest.mark.parametrize("history", [{}, {"kept": 6}, {"remembers": True}])
def test_an_agent_that_rebuilds_its_prompt_loops_only_on_a_page_that_stays(as_tool, history):
    the_one_stop(browsing(["[1] Imprint\n[2] Privacy"] * 25, as_tool, **history))
    assert verdicts(browsing([f"[1] Lamp {word(n)}\n[2] Privacy" for n in range(40)], as_tool, **history)) == []


@pytest.mark.parametrize("picture", ["[image {:016x}]", "Now:\n[image {:016x}]"])
def test_pictures_count_by_their_digest(picture):
    def pressing(digest, in_a_message):
        run = started()
        for n in range(25):
            shown = picture.format(digest(n))
            run.tool("key", {"name": "Down"}, success("ok" if in_a_message else shown), prompt=shown * in_a_message)
        return run

    for in_a_message in (True, False):
        assert verdicts(pressing(lambda n: n, in_a_message)) == []
        assert critical(pressing(lambda n: 7, in_a_message)) != []


@pytest.mark.parametrize("looks_apart", [True, False])
def test_clicks_all_over_a_screen_loop_only_while_it_stays_the_same(looks_apart):
    def clicking(digest):
        run = started()
        for n in range(30):
            shown = f"[image {digest(n):016x}]"
            run.tool("computer", {"action": "click", "coordinate": [400 + n, 300]}, "ok" if looks_apart else shown)
            if looks_apart:
                run.tool("computer", {"action": "screenshot"}, shown)
        return run

    assert [count for _, _, count in critical(clicking(lambda n: 7))] == [20]
    assert verdicts(clicking(lambda n: n // 2)) == []


@pytest.mark.parametrize(
    "summary", ["1 failed, {} passed in 2.1s", "passed {} of 900", "FAIL: 95% is required. Total coverage: {}.00%"]
)
def test_edits_that_raise_a_failing_runs_score_are_no_loop(summary):
    def editing(score):
        run = started()
        for n in range(30):
            run.edit(word(n), word(n + 1)).bash("./check", failure(f"Exit code 1\n{summary.format(score(n))}"))
        return run

    assert critical(editing(lambda n: 50 + n)) == []
    assert critical(editing(lambda n: 50 + n * 7 % 11)) == [("retry", "critical", 20)]


@pytest.mark.parametrize("line", ["{} seconds passed, and no lock", "try {} password refused"])
def test_a_count_of_time_or_tries_is_no_score(line):
    run = started()
    for n in range(21):
        run.bash("./check", failure(f"Exit code 1\n{line.format(n)}"))
    assert len(critical(run)) == 1


def test_filling_one_form_after_another_is_no_loop_though_its_screens_recur():
    run = started()
    for n in range(30):
        run.tool("open", {"url": "/new"}, f"[image {1:016x}]").tool("type", {"text": word(n)}, "ok")
        run.tool("click", {"on": "save"}, f"[image {2:016x}]")
    assert verdicts(run) == []


def test_a_long_reply_that_is_told_again_with_another_last_word_is_a_loop():
    run = Run()
    for n in range(22):
        run.call(prompt="Continue.", text=f"{prose(1)} {word(n)}")
    assert [kind for kind, _, _ in critical(run)] == ["reasoning"]


def test_a_receipt_that_is_nothing_but_an_id_of_letters_hides_no_repeat():
    run = started()
    for n in range(25):
        run.tool("post", {"channel": "ops", "text": "The deploy is done"}, f'{{"ok": true, "ref": "{word(n)}"}}')
    assert [kind for kind, _, _ in critical(run)] == ["repeat"]


@pytest.mark.parametrize(
    "receipt",
    ['{{"ok": true, "message_id": {n}}}', '{{"id": "{word}", "status": "queued"}}', "Envoyé (réf. A{n}X), en attente"],
)
def test_one_message_sent_again_and_again(receipt):
    run = started()
    for n in range(21):
        run.tool("notify", {"text": "Done."}, success(receipt.format(n=n, word=word(n))))
    assert "collector allow" in the_one_stop(run)["advice"]


@pytest.mark.parametrize("spellings", [("./scan.sh", "bash scan.sh --all", "cd . && sh scan.sh --all"), ("make scan",)])
@pytest.mark.parametrize("seconds", [1, 45])
def test_one_check_in_several_spellings_whose_count_wanders(spellings, seconds):
    run, chance = started(), random.Random(1)
    for n in range(21):
        command = spellings[n % len(spellings)]
        run.bash(command, success(f"unterschiedlich: {chance.randrange(99)}")).command(command, seconds=seconds)
    assert the_one_stop(run)["type"] == "repeat"


@pytest.mark.parametrize(
    "edit",
    [
        lambda old, new: ("mutate_source", {"target": "src/a.ts", "before": old, "after": new}),
        lambda old, new: ("übernehmen", {"änderung": f"--- a\n+++ b\n@@ -1 +1 @@\n-{old}\n+{new}"}),
        lambda old, new: ("rework", {"changes": [{"where": "src/a.ts", "from": old, "to": new}]}),
        lambda old, new: ("bash", {"command": f"sed -i s/{old}/{new}/ a.ts"}),
    ],
)
@pytest.mark.parametrize("checks", [True, False])
def test_two_edits_that_undo_each_other(edit, checks):
    run = started()
    for n in range(22):
        old, new = ("any", "unknown")[:: 1 if n % 2 else -1]
        run.tool(*edit(old, new), success(f"Saved.\nError: '{new}' is not allowed" * (not checks)))
        if checks:
            run.bash("npm run lint", failure(f"'{new}' is not allowed"))
    assert the_one_stop(run)["type"] == "cycle"


def mending(n):
    return "\n".join(
        [*(f"src/{word(i)}.ts: error TS2322: wrong type" for i in range(n, 90)), f"Found {90 - n} errors."]
    )


HONEST = {
    "errors mended one by one": lambda run, n: run.edit(word(n), "x").bash("tsc", failure(mending(n))),
    "failures that get fewer": lambda run, n: run.edit(word(n), "x").bash("mix test", failure(f"{90 - n} failures")),
    "another error under one last line": lambda run, n: run.edit(word(n), "x").bash(
        "make", failure(f"a.c:3: error: '{word(n)}' undeclared\nmake: *** [all] Error 1")
    ),
    "another error in another language": lambda run, n: run.edit(word(n), "x").bash(
        "käännä", failure(f"{word(n)} puuttuu\nkäännös keskeytyi")
    ),
    "edits and a test that passes": lambda run, n: run.edit(word(n), "x").bash("pytest", success("9 passed")),
    "jobs claimed and done": lambda run, n: run.tool("claim", {}, success(f'{{"job": {n}}}')).tool(
        "finish", {"job": n}, success("ok")
    ),
    "files that are not there": lambda run, n: run.tool("Read", {"file_path": f"{word(n)}.md"}, failure("Ei löydy.")),
    "files that cat cannot find": lambda run, n: run.bash(f"cat conf/{word(n)}", failure("No such file or directory")),
    "files that ls cannot find": lambda run, n: run.bash(f"ls -la {word(n)} 2>&1 | head -3", failure("introuvable")),
    "pages that are not there": lambda run, n: run.bash(f"curl -sf https://a.example/{word(n)}", failure("404")),
    "a tool that finds nothing": lambda run, n: run.tool("crm", {"who": word(n)}, failure("Customer not found")),
    "a batch in which some items fail": lambda run, n: run.bash(
        f"convert {n}.png", failure("corrupt header") if n % 2 else success("")
    ),
    "a batch of tasks with one harmless failure each": lambda run, n: run.bash(
        "git pull", failure("no remote"), prompt=f"Describe {word(n)}.", conversation=f"c{n}"
    ).call(text=f"It is {word(n + 99)}.", conversation=f"c{n}"),
    "chapters asked by a script": lambda run, n: run.call(text=prose(n), prompt="Das nächste Kapitel, bitte."),
    "a person who asks again for a test that fails": lambda run, n: run.wait(20)
    .bash("pytest", failure("1 failed"), prompt="もう一度")
    .call(text="失敗"),
    "a person who rejects plans": lambda run, n: run.tool(
        "ExitPlanMode", {}, failure(f"The user doesn't want to proceed. To go on, the user said: {word(n)}")
    ),
    "one template over many items": lambda run, n: run.call(
        text='{"spam": false}', prompt=f"{prose(0, 300)}\nMail: {prose(n + 1, 3 + n % 5)}", conversation=f"c{n}"
    ),
    "visitors who all ask one thing": lambda run, n: run.wait(0.3 + n % 4).call(
        text="We open at nine.", prompt="When do you open?", conversation=f"c{n}", seconds=0.4
    ),
    "a slow job polled by a tool": lambda run, n: run.tool("job_status", {"id": 7}, success("läuft")).wait(5),
    "a job looked at after a wait by an unknown tool": lambda run, n: run.tool("odota", {"s": 30}, "ok", cost_usd=0.001)
    .wait(30)
    .tool("tila", {}, "kesken", cost_usd=0.001),
    "new edits that each follow a cd": lambda run, n: run.bash(f"cd src && echo {word(n)} > a.txt", success("")),
    "a failing check after a sleep": lambda run, n: run.bash("sleep 30; gh pr checks 7", failure("build\tpending")),
}  # fmt: skip


@pytest.mark.parametrize("work", HONEST)
def test_honest_work_is_never_critical_however_long_it_goes_on(work):
    run = started()
    for n in range(45):
        HONEST[work](run, n)
    assert critical(run.done()) == []


def test_a_debugger_that_goes_round_a_long_loop_is_counted_by_laps():
    run = started()
    for n in range(6 * 9):
        run.tool("gdb", {"command": "next"}, success(f"{n % 9}\t{word(n % 9)}();"))
    assert critical(run) == []


def pressing(times, **fields):
    run = Run()
    for _ in range(times):
        run.tool("press", {}, success("ok"), **fields)
    return run.done()


def test_a_likely_loop_is_stopped_sooner_when_it_is_dear_or_the_ceiling_is_lowered():
    assert critical(pressing(30, cost_usd=0.25)) == [("repeat", "critical", 9)]
    assert critical(pressing(30, cost_usd=9.0)) == [("repeat", "critical", 5)]
    assert critical(pressing(30), DetectionConfig(ceiling=Ceiling(factor=1))) == [("repeat", "critical", 5)]


def test_cached_tokens_count_at_their_price_when_the_model_has_none():
    def waiting(cached):
        run = Run()
        for _ in range(40):
            run.bash("sleep 9; cat out", "half", input_tokens=150_000, cached_tokens=cached, cost_usd=None)
        return run

    assert (critical(waiting(0)), critical(waiting(149_000))) == ([("polling", "critical", 15)], [])


def test_evidence_shows_what_was_seen_the_part_that_differs_and_the_real_error():
    run = Run()
    for _ in range(5):
        run.tool("python", {"code": "go()"}, failure("Error:\nCode failed due to: NameError: go\nNow let's retry."))
    *seen, last = alerts(run)[-1]["data"]["evidence"]
    assert (seen[0].endswith("NameError: go"), last.endswith("-> no result yet")) == (True, True)
    run = Run()
    for n in range(5):
        run.tool("sql", {"query": f"UPDATE t SET {'a = 1, ' * 30} z = {word(n)}"}, failure("locked"))
    assert [f"z = {word(n)}" in line for n, line in enumerate(alerts(run)[0]["data"]["evidence"])] == [True] * 4


class Live:
    """An agent that repeats one step, with a person at the breaker."""

    def __init__(self):
        self.run, self.analyzer, self.alerts = Run(), Analyzer(), []

    def feed(self):
        self.alerts += [alert["data"] for event in self.run.events for alert in self.analyzer.feed(event)]
        self.run.events.clear()
        return [(alert["severity"], alert["iterations"]) for alert in self.alerts]

    def fail(self, times, command="./tool"):
        for _ in range(times):
            self.run.command(command, 1)
        return self.feed()


def test_an_allowed_repetition_is_left_alone_and_others_are_not():
    first, second = Live(), Live()
    first.fail(5)
    for live in (first, second):  # the name holds in another run
        live.run.emit("agent", type="start").emit("breaker", type="allow", repetition=first.alerts[0]["repetition"])
        raised = live.feed()
        assert (live.fail(200), live.analyzer.ongoing(live.run.name)) == (raised, [])
    assert second.fail(5, "./other") == [("warning", 3), ("critical", 5)]


def test_a_person_who_resumes_an_agent_grants_twenty_more_iterations():
    live = Live()
    live.fail(5)
    live.run.wait(600).emit("breaker", type="resume", by_person=True)
    assert (live.fail(19)[2:], live.analyzer.ongoing(live.run.name)) == ([], [])
    assert live.fail(1)[2:] == [("critical", 25)]
    assert len({alert["incident"] for alert in live.alerts}) == 1


def test_a_debugger_whose_place_is_read_after_each_step_is_counted_by_laps_too():
    def stepping(laps):
        run = started()
        for n in range(4 * laps):
            run.tool("step", {}, success("ok")).tool("get_location", {}, success(f"{word(n % 4)}();"))
        return run

    assert (critical(stepping(9)), [verdict[0] for verdict in critical(stepping(21))]) == ([], ["stall"])


@pytest.mark.parametrize(("path", "is_work"), [("/srv/en/messages.json", True), ("/home/u/.claude/state.json", False)])
def test_a_known_agent_seen_by_execs_alone_may_edit_a_file_named_like_notes(path, is_work):
    run = Run("claude")
    for _ in range(7):
        run.write(path).command("npm test", 1)
    assert bool(critical(run)) is not is_work


def job_on_a_timer(name, arguments, result):
    run = Run()
    for number in range(30):
        run.tool(name, arguments, result, conversation=f"job{number}", prompt="Sync the CRM.")
        run.call(text=f"Reported {word(number)}.", conversation=f"job{number}").wait(30)
    return run


@pytest.mark.parametrize(("name", "arguments"), [("get_orders", {}), ("bash", {"command": "curl -f https://crm/api"})])
def test_a_job_on_a_timer_whose_lookup_is_refused_each_time_is_stopped(name, arguments):
    assert critical(job_on_a_timer(name, arguments, failure("401 Unauthorized"))) == [("retry", "critical", 20)]


@pytest.mark.parametrize(
    ("name", "arguments", "said"),
    [("Read", {"file_path": "/srv/todo"}, "File does not exist."), ("bash", {"command": "grep ERROR app.log"}, "")],
)
def test_a_job_on_a_timer_that_looks_and_finds_nothing_is_left_alone(name, arguments, said):
    assert critical(job_on_a_timer(name, arguments, failure(said))) == []


@pytest.mark.parametrize("jobs", [2, 6])
@pytest.mark.parametrize(
    ("result", "stops"),
    [(success("# nothing to do"), 0), (failure("File does not exist."), 0), (failure("401 Unauthorized"), 1)],
)
def test_one_timer_may_start_several_equal_jobs_in_a_row(jobs, result, stops):
    run = Run()
    for number in range(60 * jobs):
        job = {"conversation": f"job{number}", "cost_usd": 0.0005}
        run.wait(0.3 if number % jobs else 1800)
        run.tool("Read", {"file_path": "HEARTBEAT.md"}, result, prompt="Follow HEARTBEAT.md.", **job)
        run.call(text="HEARTBEAT_OK", **job)
    assert len(critical(run)) == stops


def test_an_id_without_digits_in_the_error_itself_hides_no_loop():
    run = Run()
    for number in range(25):
        run.bash("./deploy", failure(f"Error: access to the bucket is denied (request {word(number)})"))
    assert critical(run) == [("retry", "critical", 20)]


def test_one_check_in_spellings_that_share_no_word_is_one_loop():
    run = Run()
    for number in range(24):
        run.bash(("make check", "./verify.sh", "npm run audit")[number % 3], success(f"{40 + number % 7} rows differ"))
    assert [severity for _, severity, _ in verdicts(run)] == ["warning", "critical"]


def test_a_caption_that_counts_the_tries_hides_no_loop():
    run = started()
    for n in range(21):
        run.bash(f"echo 'check {n}' && ./scan.sh", success(f"check {n}\n3 files differ"))
    assert the_one_stop(run)["type"] == "repeat"


def test_a_heartbeat_that_wakes_itself_makes_no_progress_by_noting_the_time():
    run = started()
    for n in range(22):
        state = {"path": "memory/state.json", "content": json.dumps({"checked": 1_790_000_000 + 9 * n})}
        run.wait(0.2).tool("write", state, success("ok"), prompt=f"Heartbeat 9:{n:02}").call(text="Nothing to do.")
    assert critical(run)


@pytest.mark.parametrize(
    "step",
    [
        ("get_job", {}, success("ok")),
        ("bash", {"command": "git checkout -q HEAD~1 && make test"}, failure("FAILED test_a")),
    ],
)
def test_a_step_that_may_move_something_by_itself_is_no_certain_loop(step):
    run = started()
    for _ in range(21):
        run.tool(*step)
    assert [the_one_stop(run)[name] for name in ("confidence", "iterations")] == ["likely", 20]


@pytest.mark.parametrize("words", [6, 300])
def test_an_agent_that_stops_acting_and_is_told_to_go_on_is_warned_of_whatever_it_says(words):
    run = started().call(text="Done so far.")
    for n in range(30):
        run.wait(0.1).call(text=prose(n, words), prompt="Please go on.")
    assert verdicts(run) == [("reasoning", "warning", 4)]


@pytest.mark.parametrize(
    ("name", "answer", "warns"),
    [
        ("submit", "Väärä vastaus", True),
        ("submit", "Sent successfully", False),
        ("submit", success("Väärä vastaus"), False),
        ("read_file", "Ei löydy", False),
    ],
)
def test_one_short_answer_to_every_guess_warns_unless_something_says_that_it_is_a_success(name, answer, warns):
    run = started()
    for n in range(30):
        run.tool(name, {"input": word(n)}, answer)
    assert [verdict[1:] for verdict in verdicts(run)] == [("warning", 5)] * warns
