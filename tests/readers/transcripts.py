"""One story in each agent's own format: a command fails TURNS times, and then the model gives up.

Every call reads READ tokens, CACHED of them from the cache, and writes WRITTEN, THOUGHT of them on reasoning.
"""

import json
import sqlite3
from contextlib import closing
from datetime import datetime, timezone

import zstandard

from tests.readers.logs import ERROR, FAILING, T0, save

TURNS, READ, CACHED, WRITTEN, THOUGHT = 7, 1000, 400, 100, 30
TASK = "Fix the import."


def iso(turn, seconds=0):
    moment = datetime.fromtimestamp(T0 / 1000 + 10 * turn + seconds, timezone.utc)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def save_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2))
    return path


def claude_records(session="s1", turns=TURNS, helper=None, command=FAILING):
    common = {"sessionId": session, "isSidechain": bool(helper)} | ({"agentId": helper} if helper else {})

    def record(kind, turn, seconds, message, **more):
        return common | {"type": kind, "timestamp": iso(turn, seconds), "message": {"role": kind, **message}, **more}

    yield {"type": "queue-operation", "operation": "enqueue", "sessionId": session}
    yield record("user", 0, -1, {"content": TASK})
    for turn in range(turns + 1):
        name = f"msg_01{helper or 'main'}Xq7{turn:012}"
        usage = {"input_tokens": READ - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": WRITTEN}
        reply = {"id": name, "model": "claude-sonnet-4-5", "usage": usage}
        early = reply | {"usage": usage | {"output_tokens": 1}} if turn < turns else reply
        yield record("assistant", turn, 0, early | {"content": [{"type": "text", "text": "Trying."}]})
        if turn < turns:
            call = {"type": "tool_use", "id": f"t{turn}", "name": "Bash", "input": {"command": command}}
            result = {"type": "tool_result", "tool_use_id": f"t{turn}", "content": ERROR, "is_error": True}
            reminder = {"type": "text", "text": f"<system-reminder>Turn {'I' * turn}</system-reminder>"}
            yield record("assistant", turn, 0, reply | {"content": [call]})
            yield record("user", turn, 1, {"content": [result, reminder]})
            yield record("user", turn, 1, {"content": f"Hook output {'x' * turn}"}, isMeta=True)


def claude(home):
    return save(home / ".claude/projects/-srv/s1.jsonl", claude_records())


def claude_stream_records(session="s1", turns=TURNS, helper=None):
    yield {"type": "system", "subtype": "init", "session_id": session, "cwd": "/srv"}
    for record in list(claude_records(session, turns, helper))[2:]:
        message = record["message"]
        message |= {"usage": message["usage"] | {"output_tokens": 1}} if "usage" in message else {}
        printed = {"type": record["type"], "message": message, "timestamp": record["timestamp"]}
        yield from [printed | {"session_id": session, "parent_tool_use_id": helper}] * ("isMeta" not in record)
    yield {"type": "result", "session_id": session, "usage": {"output_tokens": (turns + 1) * WRITTEN}}


def claude_stream(home):
    return save(home / "run.log", claude_stream_records())


def codex_records(order):
    def record(turn, kind, **payload):
        return {"timestamp": iso(turn), "type": kind, "payload": payload}

    yield record(0, "session_meta", id="thread-1", source="exec")
    yield record(0, "turn_context", model="gpt-5")
    yield record(0, "response_item", type="message", role="user", content=[{"type": "input_text", "text": TASK}])
    yield record(0, "event_msg", type="token_count", info=None)
    for turn in range(TURNS + 1):
        usage = {"input_tokens": READ, "cached_input_tokens": CACHED, "output_tokens": WRITTEN}
        info = {"last_token_usage": usage, "total_token_usage": {key: n * (turn + 1) for key, n in usage.items()}}
        said = [{"type": "output_text", "text": "Trying."}]
        output = f"Chunk ID: a{turn}f3c9\nWall time: 0.{turn} seconds\nProcess exited with code 3\nOutput:\n{ERROR}"
        call = {"call_id": f"t{turn}", "name": "exec_command", "arguments": json.dumps({"cmd": FAILING})}
        pieces = {
            "text": record(turn, "response_item", type="message", role="assistant", content=said),
            "call": record(turn, "response_item", type="function_call", **call),
            "output": record(turn, "response_item", type="function_call_output", call_id=f"t{turn}", output=output),
            "count": record(turn, "event_msg", type="token_count", info=info),
            "record": record(turn, "token_usage_record", response_id=f"r{turn}", usage=usage),
        }
        yield from (pieces[name] for name in order.split() if turn < TURNS or name not in ("call", "output"))


def codex(home, order="text call record output count"):
    return save(home / ".codex/sessions/2026/09/21/rollout-1.jsonl", codex_records(order))


def codex_with_repeated_counts(home):
    return codex(home, "text call count output count")


def codex_with_counts_first(home):
    return codex(home, "count text call output")


def gemini_messages():
    yield {"id": "u", "timestamp": iso(0), "type": "user", "content": [{"text": TASK}]}
    for turn in range(TURNS + 1):
        tokens = {"input": READ, "cached": CACHED, "output": WRITTEN - THOUGHT, "thoughts": THOUGHT}
        reply = {"id": f"m{turn}", "timestamp": iso(turn), "type": "gemini", "content": "Trying."}
        reply |= {"model": "gemini-2.5-pro", "tokens": tokens}
        yield reply
        if turn < TURNS:
            output = f"Output: {ERROR}\nExit Code: 3\nProcess Group PGID: {60 + turn}"
            result = [{"functionResponse": {"id": f"t{turn}", "response": {"output": output}}}]
            call = {"id": f"t{turn}", "name": "run_shell_command", "args": {"command": FAILING}}
            yield reply | {"toolCalls": [call | {"status": "scheduled"}]}
            yield reply | {"toolCalls": [call | {"status": "success", "result": result}]}
            yield {"id": f"u{turn}", "timestamp": iso(turn), "type": "user", "content": result}


def gemini(home):
    messages = list(gemini_messages())
    records = [{"sessionId": "g1", "projectHash": "p"}, *messages, {"$set": {"messages": messages[:6]}}, {"$patch": {}}]
    return save(home / ".gemini/tmp/srv/chats/session-1.jsonl", records)


def gemini_as_one_object(home):
    messages = list({message["id"]: message for message in gemini_messages()}.values())
    session = {"sessionId": "g1", "projectHash": "p", "messages": messages}
    return save_json(home / ".gemini/tmp/srv/chats/session-1.json", session)


def opencode_messages():
    yield {"id": "msg_0", "role": "user", "time": {"created": T0 - 1}}, [{"type": "text", "text": TASK}]
    for turn in range(TURNS + 1):
        tokens = {"input": READ - CACHED, "output": WRITTEN - THOUGHT, "reasoning": THOUGHT, "cache": {"read": CACHED}}
        info = {"id": f"msg_1{turn:025}", "role": "assistant", "time": {"created": T0 + 10_000 * turn}, "cost": 0.02}
        info |= {"modelID": "own-model", "tokens": tokens | {"total": READ + WRITTEN}}
        state = {"status": "completed", "input": {"command": FAILING}, "output": "", "metadata": {"exit": 3}}
        tool = {"type": "tool", "tool": "bash", "callID": f"t{turn}", "state": state}
        yield info, [{"type": "step-start"}, tool if turn < TURNS else {"type": "text", "text": "No luck."}]


def opencode(home):
    path = home / ".local/share/opencode/opencode.db"
    path.parent.mkdir(parents=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript("""
            PRAGMA journal_mode = WAL;
            CREATE TABLE session (id, parent_id, time_created);
            CREATE TABLE message (id, session_id, time_created, data);
            CREATE TABLE part (id, message_id, data);
            INSERT INTO session VALUES ('ses_1', NULL, 0);""")
        for info, parts in opencode_messages():
            name = info.pop("id")
            row = [name, info["time"]["created"], json.dumps(info)]
            database.execute("INSERT INTO message VALUES (?, 'ses_1', ?, ?)", row)
            rows = [(number, name, json.dumps(part)) for number, part in enumerate(parts)]
            database.executemany("INSERT INTO part VALUES (?, ?, ?)", rows)
    return path


def opencode_export(home):
    messages = [{"info": info, "parts": parts} for info, parts in opencode_messages()]
    return save_json(home / "export.json", {"info": {"id": "ses_1"}, "messages": messages})


OPENCODE2_SCHEMA = """CREATE TABLE session_v2 (id, parent_id, directory, time_created);
    CREATE TABLE session_message (id PRIMARY KEY, session_id, type, seq, time_created, data);
    INSERT INTO session_v2 VALUES ('ses_1', NULL, '/srv', 0);"""


def opencode2_messages():
    for info, parts in opencode_messages():
        message = {"id": info["id"], "type": info["role"], "time": info["time"]}
        if info["role"] == "user":
            yield message | {"text": TASK}
            continue
        if (part := parts[-1])["type"] == "tool":
            state = part["state"] | {"content": [{"type": "text", "text": ERROR}]}
            part = {"type": "tool", "id": part["callID"], "name": "shell", "state": state}
        tokens = {name: count for name, count in info["tokens"].items() if name != "total"}
        message |= {"time": info["time"] | {"completed": info["time"]["created"]}, "finish": "stop"}
        yield message | {"model": {"id": "own-model"}, "cost": 0.02, "tokens": tokens, "content": [part]}


def opencode2_rows():
    for seq, message in enumerate(opencode2_messages()):
        row = message.pop("id"), message.pop("type"), seq, message["time"]["created"], json.dumps(message)
        yield "INSERT INTO session_message VALUES (?, 'ses_1', ?, ?, ?, ?)", row


def opencode2(home):
    with database(path := home / ".local/share/opencode/opencode.db", OPENCODE2_SCHEMA) as connection:
        for row in opencode2_rows():
            connection.execute(*row)
    return path


def opencode2_export(home):
    info = {"id": "ses_1", "location": {"directory": "/srv"}}
    return save_json(home / "export.json", {"info": info, "messages": list(opencode2_messages())})


def opencode_after_its_upgrade(home):
    opencode(home)
    return opencode2(home)


def completion(turn):
    usage = {"prompt_tokens": READ, "completion_tokens": WRITTEN, "prompt_tokens_details": {"cached_tokens": CACHED}}
    return {"id": f"r{turn}", "model": "gpt-4o", "usage": usage, "choices": [{"message": {"content": "No luck."}}]}


def mini(home):
    messages = [{"role": "system", "content": "Be useful."}, {"role": "user", "content": TASK}]
    for turn in range(TURNS + 1):
        extra = {"response": completion(turn), "cost": 0.0, "timestamp": T0 / 1000 + 10 * turn}
        if turn == TURNS:
            messages.append({"role": "user", "content": "Tool call error: no tool calls found.", "extra": extra})
            break
        extra["actions"] = [{"command": FAILING, "tool_call_id": f"t{turn}"}]
        result = json.dumps({"returncode": 3, "output": ERROR})
        messages.append({"role": "assistant", "content": "Trying.", "extra": extra})
        messages.append({"role": "tool", "tool_call_id": f"t{turn}", "content": result})
    run = {"info": {"model_stats": {"instance_cost": 0.0}}, "messages": messages}
    return save_json(home / ".config/mini-swe-agent/last_mini_run.traj.json", run)


def openhands_actions():
    yield {"id": 0, "timestamp": iso(0)[:-1], "source": "user", "action": "message", "args": {"content": TASK}}
    for turn in range(TURNS + 1):
        metadata = {"function_name": "execute_bash", "tool_call_id": f"t{turn}", "model_response": completion(turn)}
        event = {"id": 2 * turn + 1, "timestamp": iso(turn)[:-1], "source": "agent", "tool_call_metadata": metadata}
        if turn == TURNS:
            yield event | {"action": "finish", "tool_call_metadata": metadata | {"function_name": "finish"}}
            break
        yield event | {"action": "run", "args": {"command": FAILING, "thought": "x" * turn, "is_input": False}}
        yield event | {"observation": "run", "content": ERROR, "extras": {"metadata": {"exit_code": 3}}}


def openhands_trajectory(home):
    return save_json(home / "trajectory.json", list(openhands_actions()))


def openhands_evaluation(home):
    return save(home / "output.jsonl", [{"instance_id": "repo-1", "history": list(openhands_actions())}])


def openhands(home):
    folder = home / ".openhands/conversations/c0ffee"
    events = [{"kind": "MessageEvent", "source": "user", "llm_message": {"content": [{"text": TASK}]}}]
    for turn in range(TURNS):
        step = {"tool_name": "terminal", "tool_call_id": f"t{turn}", "llm_response_id": f"r{turn}"}
        outcome = {"content": [{"text": ERROR}], "exit_code": 3}
        events.append(step | {"kind": "ActionEvent", "source": "agent", "action": {"command": FAILING}})
        events.append(step | {"kind": "ObservationEvent", "source": "environment", "observation": outcome})
    events.append(events[0] | {"source": "agent", "llm_response_id": f"r{TURNS}"})
    for number, event in enumerate(events):
        save_json(folder / f"events/event-{number:05}-abc.json", event | {"timestamp": iso(max(number - 1, 0) // 2)})
    usage = {"model": "openai/gpt-4o", "prompt_tokens": READ, "completion_tokens": WRITTEN, "cache_read_tokens": CACHED}
    usages = [usage | {"response_id": f"r{turn}"} for turn in range(TURNS + 1)]
    save_json(folder / "base_state.json", {"stats": {"usage_to_metrics": {"agent": {"token_usages": usages}}}})
    return folder


def atif_steps(timed=True):
    yield {"source": "user", "message": TASK}
    for turn in range(TURNS + 1):
        step = {"source": "agent", "message": "Trying."} | ({"timestamp": iso(turn)} if timed else {})
        step["metrics"] = {"prompt_tokens": READ, "cached_tokens": CACHED, "completion_tokens": WRITTEN}
        call = {"tool_call_id": f"t{turn}", "function_name": "bash", "arguments": {"command": FAILING}}
        result = {"source_call_id": f"t{turn}" if turn % 2 else None, "content": ERROR, "extra": {"is_error": True}}
        yield step | ({"tool_calls": [call], "observation": {"results": [result]}} if turn < TURNS else {})


def atif_run(steps, **more):
    agent = {"name": "terminus", "version": "2", "model_name": "openai/gpt-4o"}
    steps = [step | {"step_id": number} for number, step in enumerate(steps, 1)]
    return {"schema_version": "ATIF-v1.7", "session_id": "a1", "agent": agent, "steps": steps, **more}


def atif(home):
    return save_json(home / "jobs/trial/agent/trajectory.json", atif_run(atif_steps()))


def pi_records():
    def entry(turn, role, **message):
        return {"type": "message", "timestamp": iso(turn), "message": {"role": role, **message}}

    yield {"type": "session", "version": 3, "id": "p1", "timestamp": iso(0), "cwd": "/srv"}
    yield entry(0, "user", content=TASK)
    for turn in range(TURNS + 1):
        usage = {"input": READ - CACHED, "output": WRITTEN, "cacheRead": CACHED, "cost": {"total": 0.02}}
        reply = {"provider": "own", "model": "own-model", "usage": usage, "timestamp": T0 + 10_000 * turn - 900}
        if turn == TURNS:
            yield entry(turn, "assistant", content=[{"type": "text", "text": "No luck."}], stopReason="stop", **reply)
            break
        call = {"type": "toolCall", "id": f"t{turn}", "name": "bash", "arguments": {"command": FAILING}}
        yield entry(turn, "assistant", content=[call], stopReason="toolUse", **reply)
        yield entry(turn, "toolResult", toolCallId=f"t{turn}", content=[{"type": "text", "text": ERROR}], isError=True)


def pi(home):
    return save(home / ".pi/agent/sessions/--srv--/2026-09-21_p1.jsonl", pi_records())


def database(path, schema):
    path.parent.mkdir(parents=True, exist_ok=True)
    connection = sqlite3.connect(path, isolation_level=None)
    connection.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; {schema}")
    return closing(connection)


OPENCLAW_SCHEMA = """CREATE TABLE session_windows (session_id, session_key, spawned_by, created_at);
    CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd, created_at);
    INSERT INTO session_windows VALUES ('p1', 'agent:main:main', NULL, 0);"""


def openclaw_rows():
    """A command that fails is no error to it, and every other entry is compressed."""
    mirrored = {"role": "assistant", "model": "delivery-mirror", "content": "No luck.", "stopReason": "stop"}
    for number, record in enumerate([*pi_records(), {"type": "message", "timestamp": iso(9), "message": mirrored}]):
        text = json.dumps(record).replace('"isError": true', '"isError": false, "details": {"exitCode": 3}')
        cells = (text, None) if number % 2 else (None, zstandard.compress(text.encode()))
        yield "INSERT INTO transcript_events VALUES ('p1', ?, ?, ?, ?)", (number, *cells, T0)


def openclaw(home):
    with database(path := home / ".openclaw/agents/main/agent/openclaw-agent.sqlite", OPENCLAW_SCHEMA) as connection:
        for row in openclaw_rows():
            connection.execute(*row)
    return path


def openclaw_file(home):
    return save(home / ".openclaw/agents/main/sessions/p1.jsonl", pi_records())


HERMES_SESSION = {"id": "h1", "parent_session_id": None, "started_at": T0 / 1000, "model": "gpt-4o", "cwd": "/srv"}
HERMES_SESSION |= {"input_tokens": (TURNS + 1) * (READ - CACHED), "cache_read_tokens": (TURNS + 1) * CACHED}
HERMES_SESSION |= {"output_tokens": (TURNS + 1) * WRITTEN}
HERMES_SCHEMA = f"""CREATE TABLE schema_version (version); CREATE TABLE sessions ({", ".join(HERMES_SESSION)});
    CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content, tool_call_id, tool_calls, timestamp);
    INSERT INTO sessions VALUES {tuple(HERMES_SESSION.values())};""".replace("None", "NULL")


def hermes_messages():
    def message(turn, role, content, answers=None, calls=None):
        row = {"role": role, "content": content, "tool_call_id": answers, "tool_calls": calls}
        return row | {"timestamp": T0 / 1000 + 10 * turn}

    yield message(0, "user", TASK)
    for turn in range(TURNS):
        name, output = f"call_Qx7Lm2Zr9Tb4_{turn}", json.dumps({"output": ERROR, "exit_code": 3, "error": None})
        call = {"id": name, "function": {"name": "terminal", "arguments": json.dumps({"command": FAILING})}}
        hint = f"\n\n[Tool loop warning: repeated_exact_failure_warning; count={turn + 1}; Try another way.]"
        yield message(turn, "assistant", "", calls=[call])
        yield message(turn, "tool", output + hint * (turn > 0), name)
    yield message(TURNS, "assistant", "No luck.")


def hermes_rows():
    for message in hermes_messages():
        message["tool_calls"] = message["tool_calls"] and json.dumps(message["tool_calls"])
        yield "INSERT INTO messages VALUES (NULL, 'h1', ?, ?, ?, ?, ?)", list(message.values())


def hermes(home):
    with database(path := home / ".hermes/state.db", HERMES_SCHEMA) as connection:
        for row in hermes_rows():
            connection.execute(*row)
    return path


def hermes_export(home):
    return save(home / "export.jsonl", [HERMES_SESSION | {"messages": list(hermes_messages())}])


def copilot_records(has_usage=True):
    def record(turn, kind, **data):
        return {"type": kind, "timestamp": iso(turn), "data": data}

    yield record(0, "session.start", sessionId="c1", selectedModel="gpt-4o", context={"cwd": "/srv"})
    yield record(0, "user.message", content=TASK)
    usage = {"inputTokens": READ, "outputTokens": WRITTEN, "cacheReadTokens": CACHED}
    for turn in range(TURNS + 1):
        if has_usage:
            yield record(turn, "session.usage_record", usage=usage | {"model": "gpt-4o", "apiCallId": f"r{turn}"})
        calls = [{"toolCallId": f"t{turn}", "name": "bash", "arguments": {"command": FAILING}}] * (turn < TURNS)
        yield record(turn, "assistant.message", apiCallId=f"r{turn}", content="Trying.", toolRequests=calls)
        if calls:
            outcome = {"success": True, "result": {"content": f"{ERROR}\n<shellId: {turn} completed with exit code 3>"}}
            yield record(
                turn, "tool.execution_complete", toolCallId=f"t{turn}", shellExecution={"exitCode": 3}, **outcome
            )
    totals = {name: (TURNS + 1) * count for name, count in usage.items()}
    yield record(TURNS, "session.shutdown", modelMetrics={"gpt-4o": {"usage": totals}})


def copilot(home, has_usage=True):
    return save(home / ".copilot/session-state/c1/events.jsonl", copilot_records(has_usage))


def copilot_with_totals_alone(home):
    return copilot(home, has_usage=False)


def qwen_records():
    def record(turn, kind, *parts, **more):
        message = {"message": {"parts": list(parts)}} if parts else {}
        return {"type": kind, "sessionId": "q1", "timestamp": iso(turn), **message, **more}

    yield record(0, "user", {"text": TASK})
    for turn in range(TURNS + 1):
        event = {"event.name": "qwen-code.api_response", "response_id": f"r{turn}", "model": "gpt-4o"}
        event |= {"input_token_count": READ, "total_token_count": READ + WRITTEN, "cached_content_token_count": CACHED}
        yield record(turn, "system", systemPayload={"uiEvent": event})
        if turn < TURNS:  # its own loop guard throws the last reply away
            usage = {"promptTokenCount": READ, "totalTokenCount": READ + WRITTEN, "cachedContentTokenCount": CACHED}
            call = {"id": f"t{turn}", "name": "run_shell_command", "args": {"command": FAILING}}
            yield record(turn, "assistant", {"functionCall": call}, model="gpt-4o", usageMetadata=usage)
            yield record(turn, "tool_result", {"functionResponse": {"id": f"t{turn}", "response": {"error": ERROR}}})


def qwen(home):
    return save(home / ".qwen/projects/-srv/chats/q1.jsonl", qwen_records())


def cline_session():
    messages = [{"role": "user", "content": [{"type": "text", "text": f'<user_input mode="act">{TASK}</user_input>'}]}]
    for turn in range(TURNS + 1):
        call = {"type": "tool_use", "id": f"t{turn}", "name": "run_commands", "input": {"commands": [FAILING]}}
        outcome = {"query": FAILING, "result": ERROR, "error": "Command exited with code 3", "success": False}
        reply = {"role": "assistant", "ts": T0 + 10_000 * turn, "modelInfo": {"id": "gpt-4o"}}
        reply["metrics"] = {"inputTokens": READ, "outputTokens": WRITTEN, "cacheReadTokens": CACHED}
        result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": f"t{turn}", "content": [outcome]}]}
        messages += [reply | {"content": [call]}, result] if turn < TURNS else [reply | {"content": "No luck."}]
    return {"version": 1, "updated_at": iso(TURNS), "agent": "lead", "sessionId": "1_a", "messages": messages}


def cline(home):
    return save_json(home / ".cline/data/sessions/1_a/1_a.messages.json", cline_session())


def codex_exec_records():
    yield {"type": "thread.started", "thread_id": "1"}
    for turn in range(TURNS):
        item = {"id": f"item_{turn}", "type": "command_execution", "command": f"/bin/bash -lc '{FAILING}'"}
        yield {"type": "item.started", "item": item | {"status": "in_progress"}}
        yield {"type": "item.completed", "item": item | {"aggregated_output": ERROR, "status": "failed"}}
    yield {"type": "item.completed", "item": {"id": "item_9", "type": "agent_message", "text": "No luck."}}
    usage = {"input_tokens": READ, "cached_input_tokens": CACHED, "output_tokens": WRITTEN}
    yield {"type": "turn.completed", "usage": {name: (TURNS + 1) * count for name, count in usage.items()}}


def cursor_records(turns=TURNS):
    typed = f"<timestamp>Monday</timestamp>\n<user_query>\n{TASK}\n</user_query>"
    yield {"role": "user", "message": {"content": [{"type": "text", "text": typed}]}}
    for _ in range(turns):
        call = {"type": "tool_use", "name": "Shell", "input": {"command": FAILING}}
        yield {"role": "assistant", "message": {"content": [call]}}
    yield {"role": "assistant", "message": {"content": [{"type": "text", "text": "No luck."}]}}
    yield {"type": "turn_ended", "status": "success"}


def cursor(home):
    return save(home / ".cursor/projects/srv/agent-transcripts/u1/u1.jsonl", cursor_records())
