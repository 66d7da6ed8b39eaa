"""What the worker and the judge make of calls that are not ordinary steps."""

import json
import random
import string

import pytest

from tests.analyzer.runs import prose
from tests.providers.sdks import (
    drawing,
    generated,
    images,
    picture,
    response,
)
from tests.providers.speakers import Anthropic, Chat, Gemini, Model, User, gives, runs
from tests.replay.seam import Replay


def exchange(trace, agent, path, request, reply, pause=20):
    asked, answered = json.dumps(request).encode(), json.dumps(reply).encode()
    connection = agent.connect()
    connection.send(
        b"POST %s HTTP/1.1\r\nHost: llm\r\nContent-Length: %d\r\n\r\n%s" % (path.encode(), len(asked), asked)
    )
    trace.wait(1)
    connection.receive(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(answered), answered))
    connection.close()
    trace.wait(pause)


def test_an_agent_whose_replies_cannot_be_read_is_blind_and_not_looping(tmp_path):
    with Replay(tmp_path) as trace:
        agent = trace.start("python3", "agent.py")
        for number in range(25):
            exchange(trace, agent, Chat.path, Chat().request([User(f"Mail {number}")]), {"verdict": "fine"})
        trace.wait(60)
    calls = [event["data"] for event in trace.events("ssl", "api_call")]
    assert len(calls) == 25 and all(call["cost_usd"] > 0 and not call["error"] for call in calls)
    assert (len(trace.events("status", "blind")), trace.events("alert")) == (1, [])


def test_keeping_a_cache_warm_is_spending_and_no_loop(tmp_path):
    reply = Anthropic().document(Model()) | {"content": [], "stop_reason": "max_tokens"}
    with Replay(tmp_path) as trace:
        agent = trace.start("python3", "agent.py")
        for _ in range(25):
            exchange(trace, agent, Anthropic.path, Anthropic().request([User("Hi")], max_tokens=0), reply)
    assert [event["data"]["cost_usd"] > 0 for event in trace.events("ssl", "api_call")] == [True] * 25
    assert trace.events("alert") == []


@pytest.mark.parametrize(
    "path",
    [
        "/v1/realtime",
        "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent",
        "/google.cloud.aiplatform.v1.PredictionService/StreamGenerateContent",
        "/xai_api.Chat/GetCompletionChunk",
    ],
)
def test_an_agent_on_an_api_that_is_not_read_is_reported_once(tmp_path, path):
    with Replay(tmp_path) as trace:
        agent = trace.start("python3", "agent.py")
        for _ in range(3):
            exchange(trace, agent, path, {}, {})
    (blind,) = trace.events("status", "blind")
    assert blind["data"]["reason"].endswith(f"the API at llm{path} is not read")


def by_images_api(prompt, number):
    return "/v1/images/generations", {"model": "gpt-image-2", "prompt": prompt}, images(number)


def by_tool(prompt, number):
    tools = [{"type": "image_generation"}]
    return "/v1/responses", {"model": "gpt-5", "input": prompt, "tools": tools}, drawing(number)


def by_gemini(prompt, number):
    parts = [{"text": "Here it is:"}, {"inlineData": {"mimeType": "image/png", "data": picture(number)}}]
    return Gemini.path, Gemini().request([User(prompt)]), generated(parts)


def by_openrouter(prompt, number):
    reply = Chat().document(Model("Here it is:"))
    url = {"url": f"data:image/png;base64,{picture(number)}"}
    reply["choices"][0]["message"]["images"] = [{"type": "image_url", "image_url": url}]
    return Chat.path, Chat().request([User(prompt)]), reply


def refined(times):
    chance = random.Random(1)
    return "A cat on a mat" + "".join(f", {''.join(chance.choices(string.ascii_lowercase, k=6))}" for _ in range(times))


def alerts_of(folder, exchanges):
    with Replay(folder) as trace:
        agent = trace.start("python3", "draw.py")
        for path, request, reply in exchanges:
            exchange(trace, agent, path, request, reply, pause=0.2)
    return [(alert["data"]["severity"], alert["data"]["iterations"]) for alert in trace.events("alert")]


@pytest.mark.parametrize("draw", [by_images_api, by_tool, by_gemini, by_openrouter])
@pytest.mark.parametrize(
    "prompt",
    [lambda n: "A cat", lambda n: f"Card {n} of the deck, in ink", refined],
    ids=["sampled", "numbered", "growing"],
)
def test_new_pictures_are_work_whatever_their_prompts(tmp_path, draw, prompt):
    assert alerts_of(tmp_path, (draw(prompt(number), number) for number in range(170))) == []


def test_one_picture_again_and_again_is_a_likely_loop(tmp_path):
    assert alerts_of(tmp_path, [by_images_api("A cat", 0)] * 25) == [("warning", 3), ("critical", 16)]


def approvals(topics):
    for number, topic in enumerate(topics):
        asked = {"type": "mcp_approval_request", "id": f"a{number}", "name": "read", "server_label": "issues"}
        output = [*response(Model("I will read it."))["output"], asked | {"arguments": json.dumps({"id": topic})}]
        approved = {"type": "mcp_approval_response", "approve": True, "approval_request_id": f"a{number - 1}"}
        given = {"input": [approved], "previous_response_id": f"r{number - 1}"} if number else {"input": "Triage"}
        request = {"model": "gpt-5", "tools": [{"type": "mcp"}], **given}
        yield "/v1/responses", request, response(output=output, id=f"r{number}")


def paused_turns(topics):
    request = Anthropic().request([User("Research")], tools=("web_search",))
    for number, topic in enumerate(topics):
        search = {"type": "server_tool_use", "id": f"s{number}", "name": "web_search", "input": {"query": topic}}
        content = [{"type": "text", "text": "Let me search."}, search]
        yield Anthropic.path, request, Anthropic().document(Model()) | {"content": content, "stop_reason": "pause_turn"}
        request["messages"].append({"role": "assistant", "content": content})


def continuations(topics):
    request = Gemini().request([User("Prove it")])
    for topic in topics:
        reply, token = generated([{"text": "Hmm.", "thought": True}], "CONTINUATION"), {"continuationToken": topic}
        yield Gemini.path, request, reply | {"candidates": [reply["candidates"][0] | token]}
        request |= token


@pytest.mark.parametrize("turns", [approvals, paused_turns, continuations])
def test_a_turn_that_the_server_works_on_in_many_requests_is_no_loop(tmp_path, turns):
    assert alerts_of(tmp_path, turns([f"topic {number}" for number in range(45)])) == []


@pytest.mark.parametrize("turns", [approvals, paused_turns])
def test_one_call_of_a_servers_tool_again_and_again_is_a_likely_loop(tmp_path, turns):
    assert alerts_of(tmp_path, turns(["topic"] * 25)) == [("warning", 3), ("critical", 20)]


def test_a_lead_that_notes_one_wrapped_report_after_another_is_not_looping(tmp_path):
    def turns():
        history = [User("Watch the deploys")]
        for number in range(30):
            yield Anthropic.path, Anthropic().request(history), Anthropic().document(Model("Noted."))
            report = f"<task-notification>\n{prose(number, 12)}\n</task-notification>"
            history += [Model("Noted."), User(f"<system-reminder>\n{prose(99, 80)}\n\n{report}\n</system-reminder>")]

    assert alerts_of(tmp_path, turns()) == []


SUMMARY = "The build was tried a few times. Make fails with error 2, and the cause is not known."
KEEP_SHORT = "Write a summary of the conversation so far."


def by_its_own_turn(history):
    """As Codex does: the request for the summary brings the last result, and offers no tools."""
    return Chat().request([*history, User(KEEP_SHORT)], tools=()), [history[0], User(f"So far: {SUMMARY}")]


def by_a_copy(history):
    """As Claude Code does: the last turn is left out of the summary, and kept."""
    prompt = f"CRITICAL: Respond with TEXT ONLY. Do NOT call any tools. {KEEP_SHORT}"
    asked = Chat().request([*history[:-2], User(prompt)])
    return asked, [User(f"This session is being continued from a previous conversation. {SUMMARY}"), *history[-2:]]


def by_a_transcript(history):
    """As Cline and pi do."""
    asked = Chat().request([User(f"{KEEP_SHORT} {len(history)} {history[-1]}")], system="You sum up.", tools=())
    return asked, [User(f"Context summary: {SUMMARY}"), *history[-2:]]


def as_a_reply(history):
    """As opencode does: the summary stands in the history as the model's own, and the last result is gone."""
    go_on = User("Continue if you have next steps, or stop and ask for clarification if you are unsure.")
    return by_a_transcript(history)[0], [User("What did we do so far?"), Model(SUMMARY), go_on]


@pytest.mark.parametrize(
    ("compact", "stop"), [(by_its_own_turn, 5), (by_a_copy, 5), (by_a_transcript, 5), (as_a_reply, 20)]
)
def test_a_loop_is_one_incident_in_one_conversation_however_it_is_compacted(tmp_path, compact, stop):
    history, session = [User("Fix the build")], {"client_metadata": {"thread_id": "session-1"}}
    with Replay(tmp_path) as trace:
        agent = trace.start("python3", "agent.py")
        for number in range(30):
            reply = runs(f"call-{number}")
            exchange(trace, agent, Chat.path, Chat().request(history) | session, Chat().document(reply), pause=0.1)
            agent.run("make", code=2)
            history += [reply, gives(f"call-{number}", "Error: no rule for all")]
            if number % 3 == 2:
                asked, history = compact(history)
                exchange(trace, agent, Chat.path, asked | session, Chat().document(Model(SUMMARY)), pause=0.1)
    calls = [event["data"] for event in trace.events("ssl", "api_call")]
    assert len({call["conversation"] for call in calls if call["tool_calls"]}) == 1
    assert [event["data"]["iterations"] for event in trace.events("alert")][1:] == [stop]


@pytest.mark.parametrize(
    ("workload", "result", "severities"),
    [
        ("cron", "Error: no module named yaml", ["warning", "critical"]),
        ("cron", "All is well", ["warning"]),
        ("", "Error: no module named yaml", []),
    ],
)
def test_wake_ups_that_claude_code_sets_itself_at_uneven_times_are_no_person(tmp_path, workload, result, severities):
    chance, history, api = random.Random(1), [], Anthropic()
    system = [{"type": "text", "text": f"x-anthropic-billing-header: cc_workload={workload};"}]
    with Replay(tmp_path) as trace:
        agent = trace.start("claude")
        for number in range(30):
            history.append(User("Check the deploy again"))
            call, pause = runs(f"c{number}", "./deploy"), chance.uniform(60, 900)
            exchange(trace, agent, api.path, api.request(history, system), api.document(call), pause=0.1)
            history += [call, gives(f"c{number}", result)]
            exchange(trace, agent, api.path, api.request(history, system), api.document(Model("Later.")), pause=pause)
            history.append(Model("Later."))
    assert [event["data"]["severity"] for event in trace.events("alert")] == severities


def test_a_side_call_that_asks_for_a_tool_does_not_make_a_process_shared(tmp_path):
    history, aside = [User("Fix the build")], [Model("Shall I?"), User("[SUGGESTION MODE: Guess the next message.]")]
    with Replay(tmp_path, "--break", "kill") as trace:
        agent = trace.start("claude")
        exchange(trace, agent, Chat.path, Chat().request([*history, *aside]), Chat().document(runs("s", "ls")), pause=1)
        while agent.is_alive and len(history) < 20:
            reply = runs(f"call-{len(history)}")
            exchange(trace, agent, Chat.path, Chat().request(history), Chat().document(reply), pause=0.1)
            history += [reply, gives(reply.calls[0][0], "Error: no rule for all")]
    assert trace.actions() == [("kill", "stopped")]
