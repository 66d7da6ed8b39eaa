"""What each reader makes of the less usual records of its format."""

import json

import pytest

from analyzer.readers import TRANSCRIPTS
from analyzer.readers.transcript import Origin
from tests.readers import transcripts as write
from tests.readers.logs import RETRY, T0, report, save, verdicts

CALLS = write.TURNS + 1


def calls(name, records):
    reader = TRANSCRIPTS[name](Origin("file", T0))
    return [event["data"] for event in [event for record in records for event in reader.feed(record)] + reader.finish()]


def reply(number, *blocks, tokens=90, **more):
    message = {"id": f"m{number}", "model": "claude-sonnet-4-5", "content": list(blocks), **more}
    message["usage"] = {"input_tokens": 1000, "output_tokens": tokens}
    return {"type": "assistant", "sessionId": "s1", "timestamp": write.iso(number), "message": message}


def user(content, **more):
    return {"type": "user", "sessionId": "s1", "timestamp": write.iso(0), "message": {"content": content}, **more}


def text(words):
    return {"type": "text", "text": words}


def tool(name, **arguments):
    return {"type": "tool_use", "id": "t", "name": name, "input": arguments}


def result(content, **more):
    return user([{"type": "tool_result", "tool_use_id": "t", "content": content, **more}])


def test_a_placeholder_for_output_tokens_is_replaced_by_an_estimate_and_a_true_count_is_kept():
    long = tool("Write", content="one line of a file\n" * 300)
    records = [reply(0, long, tokens=8), reply(1, text("Now"), tokens=2), reply(1, long, tokens=1700)]
    records.append(reply(2, long, tokens=8, stop_reason="tool_use"))
    guessed, counted, final = calls("Claude Code", records)
    assert guessed["estimated"]
    assert 1500 < guessed["output_tokens"] < 2500
    assert [(call["output_tokens"], call["estimated"]) for call in (counted, final)] == [(1700, False), (8, False)]


def test_a_reply_that_errors_split_is_one_call_and_each_error_says_how_long_the_client_waits():
    error = {"type": "system", "subtype": "api_error", "sessionId": "s1", "timestamp": write.iso(1), "retryInMs": 550.4}
    error["error"] = {"status": 529}
    found = calls("Claude Code", [reply(0, text("One.")), error, error, reply(0, text("Two.")), reply(2, text("End"))])
    assert [call.get("text") for call in found] == ["One.\nTwo.", None, None, "End"]
    assert [(call["status"], call["retry_after_ms"]) for call in found[1:3]] == [(529, 550)] * 2


def test_a_back_off_that_is_written_after_the_message_that_ended_it_is_no_loop(tmp_path):
    error = {"type": "system", "subtype": "api_error", "sessionId": "s1", "error": {"cause": "ConnectionRefused"}}
    retries = [error | {"timestamp": write.iso(1, 2**n), "retryInMs": 1000 * 2**n} for n in range(8)]
    gave_up = reply(60, text("API Error: Unable to connect")) | {"isApiErrorMessage": True}
    found = report(save(tmp_path / "s1.jsonl", [reply(0, text("One.")), gave_up, *retries, reply(70, text("Two."))]))
    assert (verdicts(found), found["agents"][0]["calls"]) == ([], 11)


def test_a_history_that_one_file_holds_twice_counts_once(tmp_path):
    records = [record | {"uuid": f"u{n}"} for n, record in enumerate(write.claude_records(turns=2))]
    once, twice = (report(save(tmp_path / f"{times}/s1.jsonl", records * times)) for times in (1, 2))
    assert (twice["totals"], verdicts(twice)) == (once["totals"], [])


def test_a_sub_agent_in_progress_records_is_judged_and_counts_once_beside_its_own_file(tmp_path):
    own = [record for record in write.claude_records(helper="a7") if "message" in record]
    progress = {"type": "progress", "sessionId": "s1", "parentToolUseID": "t"}
    copied = [progress | {"data": {"type": "agent_progress", "agentId": "a7", "message": each}} for each in own[:-1]]
    save(tmp_path / "s1.jsonl", [reply(-1, tool("Task")), *copied, result("No luck."), reply(9, text("Done."))])
    found = report(tmp_path)
    assert (verdicts(found), found["alerts"][0]["conversation"]) == (RETRY, "a7")
    assert found["agents"][0]["calls"] == 2 + write.TURNS
    save(tmp_path / "s1/subagents/agent-a7.jsonl", own)
    found = report(tmp_path)
    assert (verdicts(found), found["agents"][0]["calls"]) == (RETRY, 2 + CALLS)


def test_what_a_person_typed_is_told_from_what_a_hook_or_a_notification_said():
    rejection = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\nUse B"
    said = [
        [user("Plan it."), user("The skill's text", isMeta=True)],
        [result(rejection, is_error=True)],
        [user("Stop hook feedback:\nKeep going")],
        [user("<task-notification>Built</task-notification>")],
        [result("fine"), user("A reminder", isMeta=True)],
    ]
    found = calls("Claude Code", [record for n, some in enumerate(said) for record in [*some, reply(n, text("."))]])
    assert [(call["prompt"][:9], "machine_prompt" in call) for call in found] == [
        ("Plan it.", False),
        ("Use B", False),
        ("Stop hook", True),
        ("<task-not", True),
        ("", False),
    ]


def test_a_result_is_marked_as_a_success_only_where_the_format_marks_failures():
    assert calls("Claude Code", [reply(0, tool("Read")), result("x")])[1]["tool_results"][0]["is_error"] is False
    assert "is_error" not in calls("Codex", write.codex_records("call output count"))[1]["tool_results"][0]


def test_a_picture_is_known_by_its_digest():
    pictures = [{"type": "image", "source": {"data": letter * 9999}} for letter in "ABA"]
    found = calls("Claude Code", [record for n, one in enumerate(pictures) for record in (user([one]), reply(n))])
    first, second, third = (call["prompt"] for call in found)
    assert first == third != second
    assert first.startswith("[image ")
    assert len(first) < 30


def test_an_atif_run_without_times_has_its_sub_agent_but_not_its_copied_context(tmp_path):
    steps = list(write.atif_steps(timed=False))
    child = write.atif_run(steps, trajectory_id="child")
    parent = write.atif_run(
        [steps[0], steps[1] | {"is_copied_context": True}, steps[-1]], subagent_trajectories=[child]
    )
    found = report(write.save_json(tmp_path / "trajectory.json", parent))
    assert (verdicts(found), found["alerts"][0]["conversation"]) == (RETRY, "child")
    assert [(agent["calls"], agent["mean_call_interval_seconds"]) for agent in found["agents"]] == [(1 + CALLS, None)]


def test_pi_pays_for_compaction_and_not_for_refused_or_cancelled_requests():
    def broken(**message):
        return {"type": "message", "timestamp": write.iso(9), "message": {"role": "assistant", "content": []} | message}

    compaction = {"type": "compaction", "timestamp": write.iso(9), "summary": "So far", "usage": {"input": 77}}
    records = [*write.pi_records(), broken(stopReason="aborted"), broken(stopReason="error", errorMessage="429 Slow")]
    found = calls("pi", [*records, compaction])
    assert sorted(call["status"] for call in found) == [200] * (CALLS + 1) + [429]
    assert sum(call.get("input_tokens", 0) for call in found) == CALLS * write.READ + 77
    assert (found[0]["duration_ms"], found[0]["cwd"]) == (900, "/srv")


def test_codex_exec_shares_out_its_usage_and_gives_way_to_the_threads_rollout(home):
    found = report(save(home / "out.jsonl", write.codex_exec_records()))
    [row] = found["agents"]
    assert (row["calls"], row["input_tokens"], row["cost_usd"]) == (CALLS, CALLS * write.READ, None)
    assert (verdicts(found), row["repeated_commands"][0]["command"]) == (RETRY, write.FAILING)
    write.codex(home)
    assert [(row["agent"], row["calls"]) for row in report(home)["agents"]] == [("codex-thread-1", CALLS)]


def test_cursor_has_what_was_typed_and_called_but_no_results_and_no_price(home):
    first, second, *_ = calls("Cursor", write.cursor_records())
    assert (first["prompt"], second["tool_results"]) == (write.TASK, [{"id": first["tool_calls"][0]["id"]}])
    save(write.cursor(home).parent / "subagents/u2.jsonl", write.cursor_records(1))
    rows = report("--local")["agents"]
    assert [(row["agent"], row["calls"], row["cost_usd"]) for row in rows] == [("cursor-u1", CALLS + 2, None)]


def test_the_messages_that_hermes_saves_again_or_writes_itself_are_no_new_calls():
    messages = list(write.hermes_messages())
    summary = {"role": "user", "content": "[CONTEXT COMPACTION] So far", "timestamp": T0}
    kept = [message | {"compacted": 1} for message in messages[:7]] + [messages[0], summary, *messages[5:]]
    kept.append(summary | {"role": "assistant", "content": "Operation interrupted."})
    found = calls("Hermes", [write.HERMES_SESSION | {"messages": kept}])
    assert [call["prompt"][:8] for call in found] == ["Fix the ", "", "", "[CONTEXT", "", "", "", ""]
    assert all(call["estimated"] for call in found)
    assert sum(call["output_tokens"] for call in found) == CALLS * write.WRITTEN


def test_a_copilot_session_that_was_killed_has_estimates_that_grow_with_its_context():
    found = calls("Copilot CLI", list(write.copilot_records(has_usage=False))[:-1])
    tokens = [call["input_tokens"] for call in found if call["estimated"]]
    assert (len(tokens), tokens) == (CALLS, sorted(set(tokens)))


def test_a_reply_that_copilot_makes_up_to_read_a_finished_job_is_no_call(tmp_path):
    *records, last = write.copilot_records()
    read = {"content": "", "toolRequests": [{"toolCallId": "job", "name": "read_bash", "arguments": {"shellId": "8"}}]}
    made_up = last | {"type": "assistant.message", "data": read}
    whole, plain = (report(save(tmp_path / f"{n}.jsonl", [*records, *[made_up] * n, last]))["totals"] for n in (3, 0))
    assert (whole, whole["calls"]) == (plain, CALLS)


def test_an_openclaw_sub_agent_is_charged_to_the_session_that_spawned_it(home):
    with write.database(
        write.openclaw(home), "INSERT INTO session_windows VALUES ('p2', 'k', 'agent:main:main', 1)"
    ) as db:
        for number, record in enumerate(write.pi_records()):
            entry = json.dumps(record).replace("p1", "p2")
            db.execute("INSERT INTO transcript_events VALUES ('p2', ?, ?, NULL, 0)", [number, entry])
    found = report("--local")
    assert [(row["agent"], row["calls"]) for row in found["agents"]] == [("openclaw-p1", 2 * CALLS)]
    assert {alert["conversation"] for alert in found["alerts"]} == {"p1", "p2"}


def test_an_atif_run_with_totals_alone_shares_them_out_and_one_screen_answers_all_of_a_replys_commands():
    tools = [{"tool_call_id": name, "function_name": "keys", "arguments": {}} for name in "ab"]
    step = {"source": "agent", "message": "", "tool_calls": tools, "observation": {"results": [{"content": "$"}]}}
    totals = {"total_prompt_tokens": 5001, "total_completion_tokens": 77}
    first, second, _ = calls("ATIF", [write.atif_run([step, step], final_metrics=totals)])
    assert [first[name] + second[name] for name in ("input_tokens", "output_tokens")] == [5001, 77]
    assert second["tool_results"] == [{"id": name, "content": "$"} for name in "ab"]


def test_claude_codes_web_searches_and_compactions_are_paid_for(tmp_path):
    def cost(**usage):
        record = reply(0, text("Done."), stop_reason="end_turn")
        record["message"]["usage"] |= usage
        return report(save(tmp_path / "s.jsonl", [record]))["agents"][0]["cost_usd"]

    turn = {"type": "message", "input_tokens": 1000, "output_tokens": 90}
    compaction = {"type": "compaction", "input_tokens": 100_000, "output_tokens": 2000}
    assert cost(server_tool_use={"web_search_requests": 3}) - cost() == pytest.approx(0.03)
    assert cost(iterations=[compaction, turn]) - cost() == pytest.approx(0.33)


@pytest.mark.parametrize(
    ("writer", "parts"),
    [
        (write.atif, "steps"),
        (write.cline, "messages"),
        (write.opencode_export, "messages"),
        (write.hermes_export, "messages"),
    ],
)
def test_one_message_of_the_wrong_shape_does_not_cost_a_whole_document(home, writer, parts):
    path = writer(home)
    document = json.loads(path.read_text())
    document[parts].insert(3, {"source": "nobody"})
    found = report(write.save_json(path, document))
    assert (verdicts(found), found["agents"][0]["calls"], found["skipped_lines"]) == (RETRY, CALLS, 1)


def test_a_qwen_sub_agent_is_priced_as_its_sessions_model_and_its_tool_calls_join_their_reply(home):
    own = [record for record in write.qwen_records() if record["type"] != "system"][:5]
    records = []
    for record in own:
        record |= {"isSidechain": True, "agentId": "a", "timestamp": write.iso(1, len(records)), "model": None}
        usage = record.pop("usageMetadata", None)
        records += [record | {"message": {"parts": []}, "usageMetadata": usage}] * bool(usage) + [record]
    save(write.qwen(home).parent.parent / "subagents/q1/agent-a.jsonl", records)
    [row] = report("--local")["agents"]
    assert (row["calls"], row["commands"], row["unpriced_calls"]) == (CALLS + 2, write.TURNS + 2, 0)


def test_codex_in_its_fast_mode_has_the_price_of_that_tier(home):
    records = [record | {"timestamp": "2026-11-01T00:00:00Z"} for record in write.codex_records("text count")]
    usual = report(save(home / "usual.jsonl", records))["totals"]["cost_usd"]
    settings = {"type": "thread_settings_applied", "thread_settings": {"service_tier": "priority"}}
    records.insert(1, {"type": "event_msg", "payload": settings})
    assert report(save(home / "fast.jsonl", records))["totals"]["cost_usd"] == pytest.approx(2 * usual)


def test_opencode_2_has_its_refusals_compactions_and_own_prompts():
    task, first, second, *_ = write.opencode2_messages()
    error = {"type": "provider", "message": "Overloaded", "status": 529}
    refused = {"id": "r", "type": "assistant", "time": first["time"], "model": first["model"], "content": []}
    summary = {"id": "c", "type": "compaction", "time": first["time"], "summary": "So far.", "tokens": first["tokens"]}
    notice = {"id": "n", "type": "synthetic", "time": first["time"], "text": "The server restarted."}
    messages = [
        task,
        refused | {"error": error},
        refused | {"error": {"type": "aborted"}},
        first,
        summary,
        notice,
        second,
    ]
    found = calls("opencode 2", [{"info": {"id": "s", "location": {}}, "messages": messages}])
    assert [(call["status"], call.get("prompt"), call.get("model")) for call in found[:4]] == [
        (529, None, None),
        (200, write.TASK, "own-model"),
        (200, "", "own-model"),
        (200, "So far.\nThe server restarted.", "own-model"),
    ]


def test_each_run_in_claudes_printed_stream_is_an_agent_in_its_folder(home):
    records = [*write.claude_stream_records("one", 2), *write.claude_stream_records("two", 2, "task")]
    found = report(save(home / "night.log", records))
    rows = sorted((row["agent"], row["calls"], row["cwd"]) for row in found["agents"])
    assert (rows, found["alerts"]) == ([("claude-one", 3, "/srv"), ("claude-two", 3, "/srv")], [])


def test_a_sub_agent_in_claudes_printed_stream_has_its_own_conversation_and_no_share_of_the_sum():
    *own, end = write.claude_stream_records(turns=1)
    found = calls(
        "claude -p", [*own[:3], *list(write.claude_stream_records(turns=1, helper="task"))[:-1], *own[3:], end]
    )
    assert sorted(call["conversation"] for call in found) == ["s1", "s1", "task", "task"]
    assert sum(call["output_tokens"] for call in found if call["conversation"] == "s1") == 2 * write.WRITTEN


def test_claudes_printed_stream_gives_way_to_the_sessions_transcript(home):
    assert report(write.claude_stream(home), write.claude(home))["totals"] == report(write.claude(home))["totals"]


def test_claudes_printed_stream_of_a_run_that_was_killed_keeps_its_calls(home):
    found = report(save(home / "run.log", list(write.claude_stream_records())[:-1]))
    assert (found["totals"]["calls"], verdicts(found)) == (CALLS, RETRY)


def test_claudes_printed_stream_is_read_without_its_times(home):
    records = [
        {key: it for key, it in record.items() if key != "timestamp"} for record in write.claude_stream_records()
    ]
    [row] = (found := report(save(home / "run.log", records)))["agents"]
    assert (row["calls"], row["mean_call_interval_seconds"], verdicts(found)) == (CALLS, None, RETRY)
