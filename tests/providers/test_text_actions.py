import pytest

from tests.providers.speakers import Model, User, step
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
