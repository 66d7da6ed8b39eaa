import json

import pytest

from tests.providers.speakers import SPEAKERS, Model, User, name_of, runs, step
from tests.providers.wire import Client, whole

SHELL_AGENT = "You can interact with a computer. Reply with exactly one bash code block."
LS = ("bash", {"command": "ls /data"})
FENCED = "Let me look.\n```bash\nls /data\n```"


def exchange(system, reply, answer, tools=()):
    client = Client()
    first = step(client, [User("Find the data")], Model(reply), system=system, tools=tools)
    second = step(client, [User("Find the data"), Model(reply), User(answer)], Model("OK"), system=system, tools=tools)
    assert client.conversations == "AA"
    return first, second


@pytest.mark.parametrize(
    ("system", "action", "call"),
    [
        (SHELL_AGENT, "```bash\nls /data\n```", LS),
        (SHELL_AGENT, "```mswea_bash_command\r\nls /data\r\n```\r\n", LS),
        ("Help.", "```sh\nls /data\n```", LS),
        ("Only give a *SINGLE* command:\n```\nls\n```", "```\nls /data\n```", ("command", {"command": "ls /data"})),
        ("Put SQL in ```sql. It will be executed.", "```sql\nSELECT 1\n```", ("sql", {"command": "SELECT 1"})),
        ("", "Action: search\nAction Input: data", ("search", {"input": "data"})),
        ("", 'Action: search\nAction Input: {"q": 1}\nObservation: invented', ("search", {"q": 1})),
        ("", "Action 2: Search[data [raw]]", ("Search", {"input": "data [raw]"})),
        ("", 'Action:\n```json\n{"action": "search", "action_input": "x"}\n```', ("search", {"input": "x"})),
        (
            "",
            "<execute_command>\n<command>ls <a</command>\n</execute_command>",
            ("execute_command", {"command": "ls <a"}),
        ),
        ("Tools: <browser_action>", "<browser_action><url>u</url></browser_action>", ("browser_action", {"url": "u"})),
        ("", "<execute_bash>ls /data</execute_bash>", ("execute_bash", {"command": "ls /data"})),
        ("", '<tool_call>\n{"name": "bash", "arguments": {"command": "ls /data"}}\n</tool_call>', LS),
        ("", "<function=bash>\n<parameter=command>ls /data</parameter>\n", LS),
        ("", "<execute_bash>\nls /data\n", ("execute_bash", {"command": "ls /data"})),
        ("Write <code>, and get an Observation.", "<code>\nprint(1)\n", ("python", {"code": "print(1)"})),
        (
            "",
            '<function_calls><invoke name="bash">'
            '<parameter name="command">ls /data</parameter></invoke></function_calls>',
            LS,
        ),
    ],
)
def test_an_action_in_text_is_a_tool_call_and_the_next_message_its_result(system, action, call):
    first, second = exchange(system, f"Let me look.\n{action}", "ls: cannot access '/data': No such file")
    (lifted,) = first["tool_calls"]
    assert (first["text"], lifted["name"], lifted["arguments"]) == ("Let me look.", *call)
    assert second["tool_results"] == [{"id": lifted["id"], "content": "ls: cannot access '/data': No such file"}]
    assert second["prompt"] == ""


@pytest.mark.parametrize(
    "answer",
    [
        "Thanks!",
        "and on Windows?",
        "I get an error:\nls: cannot access",
        "sort them by size instead",
        "Gracias, ¿y ahora qué hago?",
    ],
)
def test_code_shown_to_a_person_does_not_swallow_their_next_message(answer):
    _, second = exchange("You are a helpful assistant.", FENCED, answer)
    assert (second["prompt"], second["tool_results"]) == (answer, [])


@pytest.mark.parametrize(
    ("system", "reply", "tools"),
    [
        ("Help.", f"{FENCED}\nThis lists the folder.", ()),
        ("Help.", "```python\nprint(1)\n```", ()),
        (SHELL_AGENT, FENCED, ("bash",)),
        ("Answer in <final_score>.", "<final_score><value>3</value></final_score>", ()),
        ("", "Action: Finish[Minnesota]", ()),
        ("Write <code>, and get an Observation.", "Put it in a <code> element.", ()),
        ("Reply in JSON.", '{"command": {"name": "bash", "args": {"command": "ls"}}}', ()),
        ("", "[[ ## reasoning ## ]]\nIt is short.\n\n[[ ## name ## ]]\nAnn\n\n[[ ## completed ## ]]", ()),
        ("", "Action: call the customer back today", ()),
    ],
)
def test_text_that_nobody_will_run_is_no_tool_call(system, reply, tools):
    first, second = exchange(system, reply, "a.txt", tools)
    assert (first["tool_calls"], first["text"], second["prompt"]) == ([], reply, "a.txt")


@pytest.mark.parametrize("reply", ["I would list the folder.", f"{FENCED}\n{FENCED}"])
def test_a_reply_rejected_for_its_format_has_no_call_and_the_rejection_is_the_prompt(reply):
    rejection = "Please always provide EXACTLY ONE action in triple backticks."
    first, second = exchange(SHELL_AGENT, reply, rejection)
    assert (first["tool_calls"], second["prompt"], second["tool_results"]) == ([], rejection, [])


@pytest.mark.parametrize("output", ["What is this?", "", "Observation: cannot execute binary file: Exec format error"])
def test_an_agents_output_is_a_result_whatever_it_says(output):
    _, second = exchange(SHELL_AGENT, FENCED, output)
    assert [result["content"] for result in second["tool_results"]] == [output.removeprefix("Observation: ")]


def test_a_react_agent_that_grows_one_prompt_is_one_conversation():
    client, prompt = Client(), "Answer with tools.\nQuestion: where is the data?\nThought:"
    reply = " Look again.\nAction: search\nAction Input: data"
    for _ in range(4):
        client.call({"model": "m", "prompt": prompt}, whole({"choices": [{"text": reply}]}), "/v1/completions")
        prompt += f"{reply}\nObservation: No results\nThought: "
    assert (client.conversations, client.results) == ("AAAA", [[], *[["No results"]] * 3])
    assert client.column("prompt")[1:] == [""] * 3


@pytest.mark.parametrize(
    "reply",
    [
        '{"thought": "Look", "tool_name": "bash", "tool_args": {"command": "ls /data"}}',
        '{"step": "action", "function": "bash", "params": {"command": "ls /data"}}',
        '{"thoughts": {"text": "Look"}, "command": {"name": "bash", "args": {"command": "ls /data"}}}',
        '{"tool_calls": [{"function": {"name": "bash", "arguments": "{\\"command\\": \\"ls /data\\"}"}}]}',
        '[[ ## note ## ]]\nLook\n[[ ## tool_calls ## ]]\n{"name": "bash", "args": {"command": "ls /data"}}',
        '[[ ## note ## ]]\nLook\n[[ ## next_tool_name ## ]]\nbash\n[[ ## next_tool_args ## ]]\n{"command": "ls /data"}',
    ],
)
def test_a_reply_of_fields_that_names_a_tool_and_its_arguments_is_a_tool_call(reply):
    first, second = exchange("Your tools: bash.", reply, "a.txt")
    assert [(call["name"], call["arguments"]) for call in first["tool_calls"]] == [LS]
    assert [result["content"] for result in second["tool_results"]] == ["a.txt"]


REACT = "Thought: go on.\nAction: next_ticket\nAction Input: {}"


@pytest.mark.parametrize("speaker", SPEAKERS, ids=name_of)
@pytest.mark.parametrize("reminders", [(), (1,), (0, 1, 2, 3)], ids=["never", "once", "always"])
def test_an_observation_that_the_client_adds_to_the_reply_is_its_result(speaker, reminders):
    client, history = Client(), [User("Work through the tickets")]
    for turn in range(4):
        step(client, history, Model(REACT), speaker, tools=())
        history += [Model(f"{REACT}\nObservation: ticket {turn}"), *[User("Go on.")] * (turn in reminders)]
    assert (client.conversations, client.results) == ("AAAA", [[], ["ticket 0"], ["ticket 1"], ["ticket 2"]])
    assert client.column("prompt")[1:] == ["Go on." * (turn in reminders) for turn in range(3)]


def test_a_hundred_tasks_that_begin_alike_each_get_their_own_observation():
    client = Client()
    for observed in (False, True):
        for task in range(100):
            history = [User(f"Current task: work through the tickets of team {task}.")]
            step(client, history + [Model(f"{REACT}\nObservation: ticket {task}")] * observed, Model(REACT), tools=())
    assert client.results[100:] == [[f"ticket {task}"] for task in range(100)]


def test_a_client_that_keeps_calls_as_text_and_leaves_out_those_that_failed_is_one_conversation():
    client, history = Client(), [User("New task:\nFix the build of the nightly release")]
    outputs = ["Error:\nno rule", "Error:\nno rule", "Observation:\nbuilt", "Error:\nno disk", "Error:\nno disk"]
    for turn, output in enumerate([*outputs, ""]):
        step(client, history, runs(f"c{turn}"))
        if output.startswith("Error"):
            history[-1] = User(f"{history[-1].text}\n{output}")
        else:
            history += [Model(f"Calling tools: c{turn}"), User(output)]
    assert (client.conversations, client.column("prompt")[1:]) == ("A" * 6, [""] * 5)
    assert client.results[1:] == [[output.removeprefix("Observation:\n")] for output in outputs]


def test_what_a_person_adds_to_their_message_after_a_dropped_call_is_no_result():
    client = Client()
    step(client, [User("Fix the build")], runs("c0"))
    call = step(client, [User("Fix the build"), User("Results first, please")], Model("OK"))
    assert (call["prompt"], call["tool_results"]) == ("Results first, please", [])


LISTS_ACTIONS = 'Reply in JSON, with "goal" and a list in "action".'


def browse(client, task, steps, action):
    """A client that sends no replies back: it builds one prompt from the model's notes and the page."""
    notes = "".join(f"<step>\n{task}: page {number}\nScrolled\n" for number in range(steps))
    reply = json.dumps({"goal": f"{task}: page {steps}", "action": [action]})
    prompt = f"<request>Look through the whole catalogue for {task}</request>\n{notes}<page>{steps}</page>"
    return step(client, [User(prompt)], Model(reply), system=LISTS_ACTIONS, tools=())


def test_two_agents_that_build_their_prompts_anew_are_two_conversations_with_their_own_results():
    client = Client()
    for steps in range(3):
        for task in ("hats", "boots"):
            call = browse(client, task, steps, {"click": None, "scroll": {"down": True}})
    assert client.conversations == "ABABAB"
    assert client.results[2::2] == [["Scrolled\n<page>1</page>"], ["Scrolled\n<page>2</page>"]]
    assert [(it["name"], it["arguments"]) for it in call["tool_calls"]] == [("scroll", {"down": True})]


@pytest.mark.parametrize("action", [{"done": {"text": "Found."}}, {"owner": "Ann"}, "call Ann", {"a": {}, "b": {}}])
def test_a_final_answer_or_a_list_of_plain_data_is_no_tool_call(action):
    assert browse(Client(), "hats", 0, action)["tool_calls"] == []


def test_an_agent_that_is_shown_anothers_reply_does_not_carry_its_conversation_on():
    client, task = Client(), User("Write the handbook for the billing team")
    step(client, [task], Model("I lack the data."), system="You write.", tools=())
    step(client, [task, User("I lack the data.")], Model("writer"), system="You choose who is next.", tools=())
    assert client.conversations == "AB"
