"""In a process that others share, only the conversation that loops is ended."""

import pytest

from collector.messages import Answer, CutConnection
from tests.replay.seam import Replay

FAILURE = {"shell": "./fail", "result": "Error: cannot open data.json", "code": 1, "execs": False}


def work(chat, turn):
    chat.turn(f"cat part{turn}.txt", f"This is part {turn} of {chat.messages[0]['content']}.", execs=False)


@pytest.mark.parametrize("ladder", ["kill", "pause", "throttle,terminate", "cut", "cut,kill"])
def test_of_three_agents_in_threads_only_the_one_that_loops_is_ended(tmp_path, ladder):
    with Replay(tmp_path, "--break", ladder) as trace:
        process = trace.start("python3", "threads.py")
        looping, *healthy = (process.chat(f"task {name}") for name in "abc")
        for turn in range(20):
            looping.turn(**FAILURE)
            for chat in healthy:
                work(chat, turn)
        trace.wait(600)
        assert "1 cut off" in trace.control("top")["agents"][0]["state"]
    assert (looping.has_failed, process.is_running, process.signals) == (True, True, [])
    assert [(chat.calls, chat.has_failed) for chat in healthy] == [(20, False)] * 2
    assert trace.actions() == [("cut", "its requests are cut off")]
    assert len(trace.requests(CutConnection)) == 3
    failed = [event["data"] for event in trace.events("ssl", "api_call") if event["data"]["error"]]
    assert [(call["error"], call["cut_off"]) for call in failed] == [("cut off by the breaker", True)] * 3


@pytest.mark.parametrize("server", [{"ports": [8000]}, {"argv": ("codex", "app-server")}])
def test_a_server_whose_other_users_are_idle_outlives_one_users_loop(tmp_path, server):
    with Replay(tmp_path, "--break", "kill") as trace:
        process = trace.start(*server.get("argv", ("python3", "chat.py")), ports=server.get("ports", ()))
        (idle := process.chat("Hello")).turn(text="Hello!")
        trace.wait(1800)
        (looping := process.chat()).repeat(20, **FAILURE)
        idle.say("Are you there?").turn(text="Yes.")
    assert (looping.has_failed, idle.has_failed, process.is_running) == (True, False, True)
    assert "in place of kill, because it is a server" in trace.events("breaker", "cut")[0]["data"]["reason"]


def test_stop_shared_stops_the_whole_process(tmp_path):
    with Replay(tmp_path, "--break", "kill", config={"breaker": {"stop_shared": True}}) as trace:
        process = trace.start("python3", "chat.py", ports=[8000])
        process.chat().repeat(20, **FAILURE)
    assert (process.is_alive, trace.requests(CutConnection)) == (False, [])


def test_a_script_whose_earlier_conversations_are_finished_is_not_shared(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        process = trace.start("python3", "batch.py")
        work(finished := process.chat("task a"), 1)
        finished.turn(text="Done.")
        process.chat("task b").repeat(20, **FAILURE)
    assert not process.is_alive


@pytest.mark.parametrize(("has_neighbour", "action"), [(False, "pause"), (True, "cut")])
def test_a_team_that_loops_is_paused_as_one_agent(tmp_path, has_neighbour, action):
    draft, remark = "The refunds are booked each night.", "Please add the sources."
    with Replay(tmp_path, "--break", "pause") as trace:
        process = trace.start("python3", "team.py")
        writer, critic, neighbour = process.chat("Write."), process.chat(draft), process.chat("task b")
        for turn in range(6):
            writer.turn(text=draft)
            critic.turn(text=remark)
            writer.say(remark)
            critic.say(draft)
            if has_neighbour:
                neighbour.turn(text=f"Answer {turn}")
                neighbour.say(f"Question {'abcdef'[turn]}")
    assert trace.actions()[0][0] == action


@pytest.mark.parametrize(
    ("turn", "pause", "action"),
    [
        ({"text": "Offer it the shell."}, 0, "pause"),
        ({"shell": "hand-over sales", "result": "Sales has it now."}, 0, "pause"),
        ({"shell": "next-ticket", "result": "Ticket {turn}"}, 0, "cut"),
        ({"shell": "sleep 30; ls out", "result": "No file yet."}, 0, "cut"),
        ({"shell": "press down", "result": "Pressed."}, 2, "cut"),
    ],
)
def test_a_partner_that_goes_round_in_step_with_a_loop_is_paused_with_it(tmp_path, turn, pause, action):
    with Replay(tmp_path, "--break", "pause") as trace:
        process = trace.start("python3", "team.py")
        partner, looping = process.chat("Choose who goes on."), process.chat()
        for lap in range(6):
            partner.turn(**{name: text.format(turn=lap) for name, text in turn.items()}, execs=False)
            if "text" in turn:
                partner.say("Choose again.")
            trace.wait(pause)
            looping.turn(**FAILURE)
    assert trace.actions()[0][0] == action
    assert trace.events("breaker")[0]["data"]["reason"].count("./fail") == 1


def test_a_loop_that_opens_a_conversation_for_each_iteration_does_not_share_its_process_with_itself(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        process = trace.start("python3", "bot.py")
        for _ in range(30):
            process.chat("Fix the import.").turn(**FAILURE)
    assert (process.is_alive, trace.actions()) == (False, [("kill", "stopped")])


def test_a_conversation_goes_on_after_a_new_prompt_or_a_resume(tmp_path):
    with Replay(tmp_path, "--break", "cut") as trace:
        process = trace.start("python3", "chat.py")
        prompted, resumed = process.chat("task a"), process.chat("task b")
        prompted.repeat(20, **FAILURE)
        resumed.repeat(20, **FAILURE)
        work(prompted.say("Forget that. Read the manual, please."), 1)
        assert (prompted.has_failed, resumed.has_failed) == (False, True)
        assert "done" in trace.control("resume", process.name)
        resumed.has_failed = False
        work(resumed, 1)
    assert not resumed.has_failed


def test_a_dry_run_cuts_nothing(tmp_path):
    with Replay(tmp_path, "--break", "cut", "--dry-run") as trace:
        assert trace.start("python3", "chat.py").chat().repeat(12, **FAILURE) == 12
    assert (trace.actions(), trace.requests(CutConnection)) == ([("cut", "dry run: nothing was signalled")], [])


def test_cut_gives_way_for_an_agent_whose_requests_are_not_seen(tmp_path):
    with Replay(tmp_path, "--break", "cut,kill") as trace:
        trace.start("python3", "agent.py").run("./fail", 1, times=9)
    assert trace.actions() == [("cut", "failed: its requests to a model cannot be seen"), ("kill", "stopped")]


@pytest.mark.parametrize(("flags", "calls"), [((), 3 + 3), (("--break", "kill"), 3 + 3), (("--break", "none"), 9)])
def test_a_conversations_own_budget_is_enforced_by_cut_and_no_new_prompt_lifts_that(tmp_path, flags, calls):
    with Replay(tmp_path, *flags, config={"detection": {"budget": {"conversation": {"tokens": 3000}}}}) as trace:
        process = trace.start("python3", "chat.py")
        spender, other = process.chat("task a"), process.chat("task b")
        for turn in range(9):
            work(spender, turn)
        assert spender.calls == calls
        work(spender.say("Please go on."), 9)
        work(other, 1)
    assert (spender.has_failed, other.has_failed, process.is_running) == (calls < 9, False, True)


@pytest.mark.parametrize("answer", [Answer([1]), Answer(failed="its connection was not found")])
def test_a_cut_that_closed_the_wrong_socket_or_none_is_tried_again_at_the_next_request(tmp_path, answer):
    with Replay(tmp_path, "--break", "cut") as trace:
        trace.answers[CutConnection] = answer
        (chat := trace.start("python3", "chat.py").chat()).repeat(7, **FAILURE)
        assert (chat.has_failed, bool(trace.requests(CutConnection))) == (False, True)
        trace.answers.clear()
        chat.turn(**FAILURE)
    assert chat.has_failed


def test_a_request_that_is_read_after_its_connection_was_cut_brings_no_second_cut(tmp_path):
    with Replay(tmp_path, "--break", "cut") as trace:
        first = (chat := trace.start("python3", "chat.py").chat()).connection
        first.close = lambda: None  # httpx keeps a broken HTTP/2 connection until its pool is tidied
        chat.repeat(20, **FAILURE)
        chat.connection = first
        chat.ask(0.1)
    assert [request.ports for request in trace.requests(CutConnection)].count(first.ports) == 1


def test_a_servers_job_that_opens_a_conversation_for_each_iteration_gets_no_more_replies(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        process = trace.start("python3", "gateway.py", ports=[8000])
        runs, visitors = [], []
        for number in range(30):
            runs.append(job := process.chat(f"[cron 12:{number:02}] Import the orders."))
            job.turn(**FAILURE)
            job.turn(text="The import failed.")
            visitors.append(visitor := process.chat(f"Tell me about {chr(97 + number % 26) * 3}."))
            visitor.turn(text=f"It is {chr(97 + number % 26) * 4}.")
            trace.wait(30)
        assert [len(job.messages) for job in runs[-5:]] == [1] * 5
        assert "done" in trace.control("resume", process.name)
        (job := process.chat("[cron 13:00] Import the orders.")).turn(text="Imported.")
    assert not any(chat.has_failed for chat in (*visitors, job))
    assert (process.is_running, process.signals) == (True, [])
    assert {alert["data"]["type"] for alert in trace.events("alert")} == {"retry"}, (
        "the cuts are not the client's fault"
    )
    assert trace.replayed_alerts() == trace.live_alerts()


def test_a_loop_within_one_conversation_does_not_cut_off_others_who_open_with_the_same_words(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        process = trace.start("python3", "chat.py", ports=[8000])
        (looping := process.chat("Hello", session="a")).repeat(20, **FAILURE)
        (visitor := process.chat("Hello", session="b")).turn(text="Hello!")
    assert (looping.has_failed, visitor.has_failed) == (True, False)


def test_a_gateways_own_prompt_after_a_failed_request_lifts_no_cut(tmp_path):
    with Replay(tmp_path, "--break", "kill") as trace:
        (chat := trace.start("openclaw", "gateway", "run").chat()).repeat(20, **FAILURE)
        for _ in range(3):
            trace.wait(8)
            chat.say("[Mon 2026-03-02 09:00 UTC] Continue the current task from the existing transcript.")
            chat.turn(**FAILURE)
            assert chat.has_failed
    assert trace.actions() == [("cut", "its requests are cut off")]


@pytest.mark.parametrize("ports", [[8000], []])
def test_a_server_outlives_a_helper_that_keeps_failing(tmp_path, ports):
    with Replay(tmp_path, "--break", "kill") as trace:
        (server := trace.start("python3", "app.py", ports=ports)).chat("Hello.").turn()
        server.run("nvidia-smi", 9, times=10)
    spared = "spared: it is a server, and none of its conversations is part of this"
    assert trace.actions() == [("kill", spared if ports else "stopped")]


@pytest.mark.parametrize("tries_a_reply", [1, 3])
def test_a_servers_conversation_is_cut_for_the_command_that_its_replies_keep_asking_for(tmp_path, tries_a_reply):
    with Replay(tmp_path, "--break", "kill") as trace:
        chat = (server := trace.start("python3", "app.py", ports=[8000])).chat("Build it.")
        for _ in range(20):
            chat.turn(text="Run make.")
            if chat.has_failed:
                break
            server.run("make", 2, times=tries_a_reply)
            chat.say("Error: no rule to make target")
    assert (server.is_alive, chat.has_failed) == (True, True)
    assert len({alert["data"]["incident"] for alert in trace.events("alert")}) == 1


def test_once_a_cut_job_is_resumed_its_own_failed_requests_count_again(tmp_path):
    with Replay(tmp_path, "--break", "cut") as trace:
        process = trace.start("python3", "gateway.py", ports=[8000])
        for _ in range(30):
            (job := process.chat("Import the orders.")).turn(**FAILURE)
            job.turn(text="The import failed.")
            trace.wait(30)
        assert job.has_failed
        trace.control("resume", process.name)
        job = process.chat("Import the orders.")
        for _ in range(3):
            job.connection.is_cut = True  # by the network
            job.ask(0.1)
    assert [alert["data"]["type"] for alert in trace.events("alert")] == ["retry", "retry", "api_errors"]


def test_a_connection_that_is_in_use_can_be_cut_however_many_idle_ones_came_after_it(tmp_path, monkeypatch):
    monkeypatch.setattr("collector.worker.calls._MOST_STREAMS", 8)
    with Replay(tmp_path, "--break", "kill") as trace:
        looping = (process := trace.start("python3", "gateway.py", ports=[8000])).chat()
        for turn in range(20):
            looping.turn(**FAILURE)
            for visitor in range(3):
                process.chat(f"Question {turn} {visitor}").turn()
    assert (looping.has_failed, looping.calls) == (True, 8)
