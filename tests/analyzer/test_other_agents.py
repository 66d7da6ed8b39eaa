"""Loops and honest repetition of the kinds that other agents' public runs and bug reports show, in our own words.

Each story is one turn, given its number. The agents have no profile, and every run opens with some ordinary work.
"""

import json
import random

import pytest

from tests.analyzer.runs import critical, told, verdicts, word

THINGS = [word(number) for number in range(50)]
GOALS = [f"Find out whether the {thing} section has what we need" for thing in THINGS]
LISTING = "\n".join(f"{number}: total += price[{number}]" for number in range(40))
HITS = "1. Tax rates by country, a survey\n2. Where firms pay least\n3. A guide to moving a company abroad"


def act(run, text, result):
    return run.tool("act", {"input": text}, result)


def page(run, number, action, state):
    """A browser agent sends the page as a message beside each result."""
    thoughts = {"memory": f"So far I have made {number} moves on this site", "next_goal": GOALS[number]}
    prompt = f"Step {number + 1} of 100\nAddress: https://shop.example/list\n{state}"
    return run.tool("AgentOutput", {"state": thoughts, "action": [action]}, "Done.", prompt=prompt)


def refused_edit(run, n):
    window = f"Your edit would bring in syntax errors.\n- E999 unexpected indent\n{LISTING}\nx = {THINGS[n]}"
    run.bash(f"edit 12:12\n  x = {THINGS[n]}\nend_of_edit", f"{window}\n(Open file: /repo/cart.py)\nbash-$")


def mismatched_block(run, n):
    run.tool(
        "replace_in_file",
        {"path": "a.ts", "diff": f"<<<<\n{THINGS[n]}\n====\nb\n>>>>"},
        f"[a.ts] Result:\nThe tool failed:\n<error>\nNo match for:\n{THINGS[n]}\n</error>",
    )
    run.tool("read_file", {"path": "a.ts"}, LISTING)


def unparsed_code(run, n):
    said = f"I believe that the answer is {THINGS[n]}."
    run.call(text=said, prompt=f"Error in code parsing: no code block in your reply.\nYou wrote:\n{said}\nTry again.")


def there_and_back(run, n):
    run.tool("browser_click", {"ref": "e7", "why": GOALS[n]}, "Page: Sign in\n- textbox Email\n- button Next")
    run.tool("browser_back", {"why": GOALS[-n]}, "Page: Home\n- link Account\n- link Basket")


def wandering(run, n):
    act(run, "go to counter 1", "On the counter 1 you see a mug 2.")
    act(run, "rinse knife 1 in sink 1", "Nothing happens.")
    act(run, "go to counter 2", "On the counter 2 you see a cup 1.")


def peeking(run, n):
    run.tool(
        "cargo", {"args": "test"}, "running 4 tests\ntest parse ... FAILED\ntest result: FAILED. 3 passed; 1 failed"
    )
    run.tool("open_file", {"path": f"src/{THINGS[n]}.rs"}, f"pub fn {THINGS[n]}() {{}}")


def useless_moves(run, n):
    act(run, f"put {THINGS[n]} 1 in shelf 2", "Nothing happens.").tool("think", {"input": GOALS[n]}, "OK.")


def refused_blocks(run, n):
    block = "a.py\n<<<<\nx = {}\n====\ny\n>>>>".format
    run.call(text=block(THINGS[n]), prompt=f"# 1 block failed to match!\n{block(THINGS[n - 1])}\nIt must be exact.")


LOOPS = {
    "one web search, slowly": lambda run, n: run.tool("google", {"input": "low tax countries"}, HITS, seconds=25),
    "a search reworded": lambda run, n: run.tool("google", {"input": f"countries with low tax {THINGS[n]}"}, HITS),
    "doing nothing": lambda run, n: run.tool("do_nothing", {}, "No action performed."),
    "a made-up command": lambda run, n: run.tool(THINGS[n], {}, f"Unknown command '{THINGS[n]}'. See the list."),
    "edits that the linter refuses": refused_edit,
    "scrolling at the end of a file": lambda run, n: run.bash("scroll_down", f"[File: cart.py]\n{LISTING}"),
    "a block that never matches": mismatched_block,
    "a reread with a tally": lambda run, n: run.tool("read_file", {"path": "a.py"}, f"{LISTING}\n(read {n + 1} times)"),
    "one file written again": lambda run, n: run.tool("write_to_file", {"path": "a.md", "content": "# A"}, "Saved."),
    "replies without code, quoted back": unparsed_code,
    "an import that is not allowed": lambda run, n: run.tool(
        "python_interpreter",
        {"code": f"import os\nprint(os.listdir('{THINGS[n]}'))"},
        "Execution failed at line 'import os': InterpreterError: os is not among the allowed imports",
    ),
    "scrolling a page that stays": lambda run, n: page(run, n, {"scroll_down": {}}, "[1] Accept cookies"),
    "a button that does nothing": lambda run, n: page(run, n, {"click": {"index": 58}}, "[58] Send"),
    "there and back between two pages": there_and_back,
    "a move that has no effect": lambda run, n: act(run, "go to cabinet 13", "Nothing happens."),
    "wandering between two places": wandering,
    "a failing test and a peek": peeking,
    "an error in a nested envelope": lambda run, n: run.tool(
        "crm",
        {"customer": THINGS[n]},
        json.dumps({"content": [{"type": "text", "text": "The session has lapsed."}], "isError": True}),
    ),
    "a refusal in a field": lambda run, n: run.tool(
        "book", {"seat": THINGS[n]}, json.dumps({"success": False, "message": "Choose a flight first."})
    ),
    "a terminal under another name": lambda run, n: run.tool(
        "computer", {"keys": "ls -la build/", "intent": GOALS[n]}, "total 0"
    ),
    "a query that finds no rows": lambda run, n: run.tool("db", {"sql": "SELECT * FROM t WHERE a = 1" + " " * n}, "[]"),
    "agents that thank each other": lambda run, n: run.call(
        text=f"You are welcome, and good luck with the {THINGS[n % 2]} work!", prompt=f"Thanks{'!' * (n % 2)} Goodbye."
    ),
    "the harness says that it is a repeat": lambda run, n: run.tool(
        "Search the web", {"q": "editors"}, f"You have used this input {n + 1} times. Try something else."
    ),
    "useless moves, with thoughts between": useless_moves,
    "edit blocks sent as text, and refused": refused_blocks,
    "a click that times out": lambda run, n: run.tool(
        "browser_click",
        {"element": GOALS[n], "ref": "e4"},
        f"### Result\nTimeoutError: click\nLog:\n- wait\n- {n} tries",
    ),
    "arguments that never validate": lambda run, n: run.tool(
        "submit", {"q": {"d": THINGS[n]}}, f"1 validation error for Lookup\nq\n  Not a string: {THINGS[n]}"
    ),
    "a refusal with no word of failure": lambda run, n: run.tool(
        "amend", {"line": THINGS[n]}, {"content": "That will have to wait.", "is_error": True}
    ),
    "equal search results in a new order": lambda run, n: run.tool(
        "google", {"input": "low tax"}, "\n".join(random.Random(n).sample(HITS.split("\n"), 3))
    ),
    "one batch of calls again": lambda run, n: run.call(("ls", {"p": "."}, "a b"), ("cat", {"p": "a"}, LISTING)),
}


def next_and_extract(run, n):
    run.tool("browser_click", {"ref": "next"}, "Clicked.")
    run.tool("browser_extract", {"selector": "h2"}, f"{THINGS[n]} lamp, {THINGS[n]} chair")


def stage(run, n):
    run.tool("put_script", {"name": "stage.py", "body": f"import kit\nkit.render('{THINGS[n]}')"}, "Stored.")
    run.tool("launch", {"name": "stage.py"}, "Finished with warnings.")


def opening_drawers(run, n):
    act(run, f"go to drawer {n}", f"The drawer {n} is closed.")
    act(run, f"open drawer {n}", "It is empty.")


def batches(run, n):
    table = THINGS[n // 7]
    run.tool("migrate", {"table": table}, f"Moved a batch of {table}.\nRows to go: {700 - 100 * (n % 7)}")


RECEIPT = "That is done.\nIt can be undone for a week.\nThank you for using our service."
HONEST = {
    "rows inserted": lambda run, n: run.tool("db", {"sql": f"INSERT INTO t VALUES ('{THINGS[n]}')"}, RECEIPT),
    "invitations with a long receipt": lambda run, n: run.tool("invite", {"who": THINGS[n], "team": "blue"}, RECEIPT),
    "goals given one by one": lambda run, n: run.tool("assign", {"worker": "w1", "goal": GOALS[n]}, "Assigned."),
    "a job that counts its rounds": lambda run, n: run.tool("train", {}, f"Ran the loop {n + 1} times, going on"),
    "records of jobs that failed": lambda run, n: run.tool(
        "get_job", {"id": THINGS[n]}, json.dumps({"name": THINGS[n], "status": "error", "failed": 2})
    ),
    "attempts in code": lambda run, n: run.tool(
        "python", {"code": f"x = solve('{THINGS[n]}')\nprint(check(x))"}, "Logs:\nFalse\nLast value: None"
    ),
    "scrolling a page that moves": lambda run, n: page(run, n, {"scroll_down": {}}, f"[1] The {THINGS[n]} lamp"),
    "paging where only numbers change": lambda run, n: page(run, n, {"click": {"index": 9}}, f"Order {n}: {n * 7} kg"),
    "next page, then one extraction": next_and_extract,
    "write a script and run it": stage,
    "opening every drawer": opening_drawers,
    "batches, table by table": batches,
    "filling in a form": lambda run, n: run.tool(
        "browser_type", {"ref": f"e{n}", "text": THINGS[n]}, "Typed the text."
    ),
    "messages to one channel": lambda run, n: run.tool(
        "post", {"channel": "team", "text": GOALS[n]}, "Posted to team."
    ),
    "notes kept one by one": lambda run, n: run.tool(
        "remember", {"fact": GOALS[n]}, "The fact has been stored, and can be recalled in any later conversation."
    ),
    "one command annotated again and again": lambda run, n: run.tool(
        "annotate_step", {"command": "make -j4 all", "text": GOALS[n]}, "Noted."
    ),
    "notes on one command, through a tool that does not run it": lambda run, n: run.tool(
        "ledger", {"command": "make -j4 all", "text": GOALS[n]}, "Noted."
    ),
    "edits with one acknowledgement": lambda run, n: run.tool(
        "amend", {"file": "a.py", "line": n, "text": f"x = {THINGS[n]}"}, "The file a.py now holds your change."
    ),
    "a board that others change": lambda run, n: run.tool("task_list", {"owner": "peer"}, f"#{n} {THINGS[n]}: open"),
    "a build read while it runs": lambda run, n: run.tool("read_output", {"handle": 3}, "").bash("sleep 5", ""),
    "a key pressed while the screen is unseen": lambda run, n: run.tool(
        "computer", {"action": "key", "text": "Down"}, "ok"
    ).tool("computer", {"action": "screenshot"}, f"[image {THINGS[n]}]"),
    "names looked up, and none is known": lambda run, n: run.tool("get_user", {"name": THINGS[n]}, "[]"),
    "log lines that speak of errors": lambda run, n: run.tool(
        "read_file", {"path": f"{THINGS[n]}.txt"}, f"ERROR the {THINGS[n]} service stopped\nINFO it started again"
    ),
    "a counter in an envelope": lambda run, n: run.tool("drain", {}, json.dumps({"state": "ok", "left": 90 - n})),
    "a game move that scores": lambda run, n: act(run, "east", f"You walk along the road.\nScore: {n * 5}"),
    "a text translated part by part": lambda run, n: run.call(text=f"{THINGS[n]} " * 3 + GOALS[n], prompt="Next part."),
}


TYPES = dict.fromkeys(LOOPS, "repeat") | {
    story: loop_type
    for loop_type, stories in {
        "argument_churn": (
            "edits that the linter refuses", "a block that never matches", "an import that is not allowed",
            "an error in a nested envelope", "a refusal in a field", "useless moves, with thoughts between",
            "a click that times out", "arguments that never validate", "a refusal with no word of failure",
            "a made-up command",
        ),
        "reasoning": (
            "replies without code, quoted back", "agents that thank each other",
            "edit blocks sent as text, and refused",
        ),
        "retry": ("a move that has no effect", "a failing test and a peek"),
        "cycle": ("there and back between two pages", "wandering between two places", "one batch of calls again"),
    }.items()
    for story in stories
}  # fmt: skip
# These look like a counter on a loop, so they are stopped at the ceiling unless someone allows them.
ONLY_NUMBERS_CHANGE = (
    "a job that counts its rounds", "paging where only numbers change", "a counter in an envelope",
    "a game move that scores",
)  # fmt: skip


@pytest.mark.parametrize("story", LOOPS)
def test_another_agents_loop_is_flagged_by_its_fifth_turn_and_stopped_by_its_twentieth(story):
    assert verdicts(told(LOOPS[story], 5)) != []
    assert [verdict[0] for verdict in critical(told(LOOPS[story], 21))] == [TYPES[story]]


@pytest.mark.parametrize("story", HONEST)
def test_another_agents_honest_repetition_is_left_alone(story):
    assert critical(told(HONEST[story], 19 if story in ONLY_NUMBERS_CHANGE else len(THINGS))) == []
