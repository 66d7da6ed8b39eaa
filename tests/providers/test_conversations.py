import pytest

from collector.providers.conversations.index import LOOK_BACK
from tests.providers.speakers import SPEAKERS, Anthropic, Chat, Gemini, Model, User, gives, name_of, runs, step
from tests.providers.wire import Client, whole

TASK = [User("Fix the build")]
API = Chat()
SESSION = {"x-claude-code-session-id": "s1"}
REFUSAL = whole({"error": {"message": "Slow down"}})


def looped(turns, prefix="c"):
    return [*TASK, *(part for n in range(turns) for part in (runs(f"{prefix}{n}"), gives(f"{prefix}{n}")))]


def loop(client, turns, speaker=API, prefix="c", **options):
    for turn in turns:
        step(client, looped(turn, prefix), runs(f"{prefix}{turn}"), speaker, **options)


@pytest.mark.parametrize("speaker", SPEAKERS, ids=name_of)
@pytest.mark.parametrize("turn", [0, 2])
def test_a_retried_request_reports_what_is_new_in_it_once(speaker, turn):
    client = Client()
    loop(client, range(turn), speaker)
    for _ in range(3):
        client.call(speaker.request(looped(turn)), REFUSAL, speaker.path, status=429)
    loop(client, range(turn, 4), speaker)
    assert client.conversations == "A" * 7
    assert ("".join(client.column("prompt")), sum(map(len, client.results))) == ("Fix the build", 3)


def test_what_the_user_types_after_a_failed_request_is_new_and_the_result_is_not():
    client = Client()
    loop(client, [0])
    client.call(API.request(looped(1)), REFUSAL, status=500)
    call = step(client, [*looped(1), User("Try again")], Model("OK"))
    assert (call["prompt"], call["tool_results"], client.conversations) == ("Try again", [], "AAA")


@pytest.mark.parametrize("start", [0, 2])
def test_each_rejection_of_a_reply_that_the_client_drops_is_the_next_prompt(start):
    client = Client()
    loop(client, range(start))
    for rejections in range(4):
        step(client, [*looped(start), *[User("No tool call found")] * rejections], Model(f"Wording {rejections}"))
    assert (client.column("prompt")[-3:], set(client.conversations)) == (["No tool call found"] * 3, {"A"})


def test_a_stateless_agent_that_repeats_its_prompt_is_one_conversation_with_no_news():
    client = Client()
    for _ in range(4):
        step(client, TASK, Model("Run make"), tools=())
    assert (client.conversations, client.column("prompt")) == ("AAAA", ["Fix the build", "", "", ""])


def test_a_stateless_agent_with_tools_is_seen_from_its_third_call():
    client = Client()
    for turn in range(6):
        step(client, TASK, runs(f"c{turn}"))
    assert client.conversations == "ABBBBB"


def test_one_shot_calls_with_equal_replies_are_separate_conversations():
    client = Client()
    for number in range(4):
        step(client, [User(f"Is this spam? Mail {number}")], Model("No"), tools=(), headers=SESSION)
    assert client.conversations == "ABCD"


def test_examples_in_a_few_shot_prompt_are_not_reported_with_every_call():
    client = Client()
    for number in range(4):
        step(client, [User("Mail x"), Model("Spam"), User(f"Mail {number}")], Model("Spam"), tools=())
    assert client.column("prompt") == ["Mail x", *(f"Mail {number}" for number in range(4))]


def test_parallel_conversations_with_an_equal_opening_stay_apart():
    client = Client()
    for turn in range(3):
        for number in range(3):
            client.ask(API.request(looped(turn, f"p{number}-")), on=number)
        for number in range(3):
            client.answer(API.reply(runs(f"p{number}-{turn}")), on=number)
    assert client.conversations == "ABC" * 3


def test_equal_openings_taken_for_a_repeat_part_when_both_go_on():
    client = Client()
    for name in "xy":
        step(client, [User("Hi")], Model(f"Hello {name}"), tools=())
    for name in "xy":
        step(client, [User("Hi"), Model(f"Hello {name}"), User(f"I am {name}")], Model("OK"), tools=())
    assert client.conversations == "AAAB"


def test_running_the_same_task_again_is_a_new_conversation():
    client = Client()
    for _ in range(3):
        loop(client, range(2), SPEAKERS[-1])
    assert client.conversations == "AABBCC"


def test_a_title_call_that_shares_the_session_id_is_its_own_conversation():
    client = Client()
    step(client, TASK, Model("Build fix"), system="Write a title", tools=(), headers=SESSION)
    loop(client, range(2), headers=SESSION)
    step(client, TASK, Model("Build fix"), system="Is this a new topic?", tools=(), headers=SESSION)
    loop(client, [2], headers=SESSION)
    assert client.conversations == "ABBCB"


def test_equal_histories_under_two_session_ids_are_two_conversations():
    client = Client()
    for turn in range(3):
        for session in "xy":
            loop(client, [turn], headers={"x-session-id": session})
    assert client.conversations == "AB" * 3


def test_old_results_that_the_agent_clears_are_not_new():
    client = Client()
    loop(client, range(3), Anthropic())
    cleared = [gives(f"c{n // 2 - 1}", "[cleared]") if n in (2, 4) else turn for n, turn in enumerate(looped(3))]
    step(client, cleared, Model("Done"), Anthropic())
    assert (client.conversations, client.results[-1]) == ("AAAA", ["Error 2"])


def test_a_reply_that_the_agent_rewrites_is_still_known():
    client = Client()
    step(client, TASK, Model("Let me think. The answer is 4."))
    step(client, [*TASK, Model("4"), User("Sure?")], Model("Yes"))
    assert (client.conversations, client.column("prompt")) == ("AA", ["Fix the build", "Sure?"])


def test_a_reply_in_json_is_known_in_another_order_and_with_defaults_though_its_request_is_gone():
    client, history = Client(), [*TASK]
    for n in range(4):
        said = f'```json\n{{"goal": "page {n}", "click": {{"id": "L{n}"}}}}\n```'
        step(client, [*history, User(f"This is shown only once: page {n}")], Model(said), tools=())
        history += [Model(f'{{"click":{{"id":"L{n}","wait":true,"text":null}},"goal":"page {n}"}}'), User("Clicked")]
    assert (client.conversations, client.column("recovered")) == ("AAAA", [None] * 4)


def test_a_reply_that_the_agent_cuts_short_is_known_by_its_place_though_its_request_is_gone():
    client, history = Client(), [*TASK]
    for n in range(5):
        step(client, [*history, User(f"Shown only once: page {n}")], Model(f"click {n}" + ", then type" * (n > 1)))
        history += [Model(f"click {n}"), User("Clicked")]
    assert (client.conversations, client.column("recovered")) == ("AAAAA", [None] * 5)


def test_injected_reminders_are_not_the_users_words():
    client = Client()
    loop(client, [0], Anthropic())
    assert step(client, [*looped(1), reminder("It is 12:01")], Model("Done"), Anthropic())["prompt"] == ""


def reminder(text):
    return User(f"<system-reminder>\n{text}\n</system-reminder>")


@pytest.mark.parametrize(
    ("preamble", "prompt"),
    [
        ("[SYSTEM NOTIFICATION]\nNo person wrote this.\n\n", "<task-notification>\nBuilt\n</task-notification>"),
        ("A hook wrote this.\n", "Stop hook feedback:\nTests still fail"),
        ("", "A message has come from the chat: is it deployed?"),
    ],
)
def test_a_reminder_that_begins_a_turn_holds_its_prompt(preamble, prompt):
    client, others = Client(), [reminder("It is 12:01")] * bool(preamble)
    step(client, TASK, Model("It runs"), Anthropic())
    for _ in range(2):
        step(client, [*TASK, Model("It runs"), *others, reminder(preamble + prompt)], Model("Noted"), Anthropic())
    assert (client.column("prompt")[1:], client.conversations) == ([prompt, ""], "AAA")


@pytest.mark.parametrize(
    "asked",
    [
        [User("[SUGGESTION MODE: Guess the next message.]")],
        [User("<system-reminder>This is a side question from the user.</system-reminder>"), User("Why?")],
    ],
)
def test_a_question_to_a_copy_of_the_history_is_a_conversation_of_its_own(asked):
    client = Client()
    loop(client, range(3), headers=SESSION)
    step(client, [*looped(2), *asked], Model("Because"), headers=SESSION)
    loop(client, [3], headers=SESSION)
    step(client, [*looped(3), *asked], Model("Because"), headers=SESSION)
    step(client, [User("The work so far: make fails")], runs("z"), headers=SESSION)
    assert (client.conversations, list(map(len, client.results))) == ("AAABACA", [0, 1, 1, 0, 1, 0, 0])
    assert (client.calls[3]["prompt"], client.calls[3]["side_call"]) == (asked[-1].text, True)


@pytest.mark.parametrize("headers", [None, SESSION], ids=["by its summary", "by its id"])
def test_compaction_keeps_the_conversation_and_its_summary_is_no_new_request(headers):
    client = Client()
    loop(client, range(3), headers=headers)
    summary = "We ran make three times, and it failed with error 2."
    step(client, [*looped(3), User("Sum up")], Model(summary), headers=headers)
    compacted = [*TASK, User(f"What happened so far: {summary}")]
    resumed = step(client, compacted, runs("d"), headers=headers)
    step(client, [*compacted, runs("d"), gives("d")], Model("Done"), headers=headers)
    assert (client.conversations, resumed["prompt"]) == ("A" * 6, "")


def test_compaction_that_keeps_the_last_turns_reports_none_of_them_again():
    client = Client()
    loop(client, range(5))
    step(client, [*looped(2), User("Sum up")], Model("<state_snapshot>…"), system="You compress histories", tools=())
    step(client, [User("<state_snapshot>…"), Model("Got it"), *looped(5)[5:]], Model("Done"))
    assert (client.conversations, client.results[-1]) == ("AAAAABA", ["Error 2"])


def test_a_new_task_after_a_finished_one_is_not_a_compaction():
    client = Client()
    loop(client, range(3))
    step(client, [User("Write a summary of README.md")], Model("Done"))
    assert client.conversations == "AAAB"


def test_sub_agents_name_their_parents_by_header():
    client = Client()
    loop(client, [0], headers=SESSION)
    step(client, TASK, Model("Title"), system="Write a title", tools=(), headers=SESSION)
    loop(client, [0], prefix="x", headers={**SESSION, "x-claude-code-agent-id": "x"})
    nested = {**SESSION, "x-claude-code-agent-id": "y", "x-claude-code-parent-agent-id": "x"}
    loop(client, [0, 1], prefix="y", headers=nested)
    main, _, child, *_ = client.column("conversation")
    assert (client.conversations, client.column("parent_conversation")) == ("ABCDD", [None, None, main, child, child])


def test_a_sub_agent_is_known_by_the_tool_call_that_holds_its_prompt():
    client = Client()
    errands = ["Find every use of the old logger", "Find every use of the old parser"]
    step(client, TASK, Model("", tuple((f"t{n}", "Task", {"prompt": text}) for n, text in enumerate(errands))))
    step(client, [User(errands[0])], Model("None"))
    step(client, [User(f"You are a helper. {errands[1]}. Be brief.")], Model("None"))
    step(client, [User("Something else")], Model("OK"))
    main = client.calls[0]["conversation"]
    assert (client.conversations, client.column("parent_conversation")) == ("ABCD", [None, main, main, None])


def test_a_sub_agent_that_inherits_its_parents_history_repeats_none_of_it():
    client = Client()
    loop(client, range(3), headers=SESSION)
    step(client, [*looped(3), User("You are a fork")], Model("OK"), headers={**SESSION, "x-claude-code-agent-id": "x"})
    loop(client, [3], headers=SESSION)
    assert (client.conversations, client.results[-1]) == ("AAABA", ["Error 2"])


@pytest.mark.parametrize("speaker", SPEAKERS, ids=name_of)
@pytest.mark.parametrize("seen", [[3], [0, 3]], ids=["late start", "gap"])
def test_missed_turns_are_recovered_without_invented_spending(speaker, seen):
    client = Client()
    loop(client, [*seen, 4], speaker)
    assert client.column("recovered") == [None if turn in seen else True for turn in range(4)] + [None]
    assert (client.conversations, client.column("prompt")) == ("A" * 5, ["Fix the build", "", "", "", ""])
    ids = [call["tool_calls"][0]["id"] for call in client.calls]
    assert [call["tool_results"][0]["id"] for call in client.calls[1:]] == ids[:-1]
    assert not {"input_tokens", "cost_usd", "status"} & client.calls[1].keys()


def test_only_the_end_of_a_long_resumed_session_is_recovered():
    client = Client()
    loop(client, [500, 501])
    assert client.conversations == "A" * (LOOK_BACK + 2)


def test_a_pipeline_that_hands_a_reply_to_its_next_task_has_a_new_prompt():
    client = Client()
    loop(client, range(2))
    step(client, looped(2), Model("The build fails because libfoo is missing."))
    task = "Write a ticket about this: The build fails because libfoo is missing."
    assert (step(client, [User(task)], Model("Done"))["prompt"], client.conversations) == (task, "AAAB")


def test_turns_that_a_side_call_shows_to_another_model_are_not_logged_again():
    """Gemini CLI asks, every so many turns, whether its last twenty messages look like a loop."""
    client, history = Client(), list(TASK)
    for turn in range(6):
        reply = Model("", [(f"c{turn}", "bash", {"command": f"make {turn}"})])
        step(client, history, reply, Gemini())
        history += [reply, gives(f"c{turn}", f"Error {turn}")]
    excerpt = [User("The request was: fix the build"), *history[5:-2], User("Is this a loop?")]
    step(client, excerpt, Model("No"), Gemini(), system="Diagnose.", tools=())
    step(client, history, Model("Done"), Gemini())
    assert client.conversations == "AAAAAABA"
    assert client.results[6:] == [[], ["Error 5"]]


def test_a_sub_agent_whose_parent_was_not_heard_names_it_by_its_own_id():
    client = Client()
    step(client, TASK, runs("a"), headers={"thread-id": "t2", "x-codex-parent-thread-id": "t1"})
    assert client.column("parent_conversation") == ["t1"]
