"""Transcripts that are read while they grow, and calls that turn up in the traffic too."""

import json
import os
import sqlite3
from contextlib import closing

import pytest

from analyzer.readers.transcript import Origin
from collector.host import database_reader
from collector.host.children import Spawned
from collector.worker.call_dedup import CallDedup
from collector.worker.transcript_sources import Database, Document, Lines
from tests.readers import transcripts as story
from tests.support.harness import eventually

ORIGIN = Origin("s", 0)


def opened(path):
    return os.open(path, os.O_RDONLY | os.O_CREAT)


def spent(events):
    calls = [event["data"] for event in events if not event["data"].get("unsent")]
    return [(call["input_tokens"], call["output_tokens"], len(call["tool_calls"])) for call in calls]


WHOLE = [(story.READ, story.WRITTEN, 1)] * story.TURNS + [(story.READ, story.WRITTEN, 0)]


@pytest.mark.parametrize("step", [37, 1000])
@pytest.mark.parametrize(
    "write", [story.claude, story.codex, story.codex_with_counts_first, story.gemini, story.pi, story.copilot]
)
def test_lines_give_each_call_once_however_the_writes_fall(tmp_path, write, step):
    content, path, events = write(tmp_path).read_bytes(), tmp_path / "growing.jsonl", []
    source = Lines(ORIGIN, opened(path))
    with path.open("ab", buffering=0) as file:
        for start in range(0, len(content), step):
            file.write(content[start : start + step])
            events += json.loads(json.dumps(source.read()))
    assert spent(events + source.close()) == WHOLE


def test_a_call_comes_with_its_commands_result_and_not_a_reply_later(tmp_path):
    path = story.save(tmp_path / "s.jsonl", list(story.codex_records("text call record output"))[:8])
    source = Lines(ORIGIN, opened(path))
    assert spent(source.read()) == WHOLE[:1]
    assert spent(source.close()) == []


def test_a_document_that_is_rewritten_at_every_turn_gives_each_call_once(tmp_path):
    run, path, events = json.loads(story.mini(tmp_path).read_text()), tmp_path / "run.traj.json", []
    source = Document(ORIGIN, opened(path))
    for length in (*range(4, len(run["messages"]), 2), len(run["messages"])):
        text = json.dumps(run | {"messages": run["messages"][:length]})
        for written in (text[:100], text):
            path.write_text(written)
            events += source.read()
    assert spent(events + source.close()) == WHOLE


@pytest.fixture
def database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db", isolation_level=None)) as writer:
        writer.executescript("""
            PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 20; PRAGMA cache_size = 2;
            CREATE TABLE session (id, parent_id, directory, time_created);
            CREATE TABLE message (id PRIMARY KEY, session_id, time_created, data);
            CREATE TABLE part (id, message_id, data);
            INSERT INTO session VALUES ('ses_1', NULL, '/srv', 0), ('ses_2', NULL, '/elsewhere', 0);""")
        yield writer


def read_through_a_child(path):
    reader = Spawned(database_reader.serve)
    reader.channel.send(json.dumps([os.getpid(), os.getuid(), os.getgid(), str(path), "/srv"]).encode())
    return reader, Database(ORIGIN, reader.channel.detach(), 0)


def test_a_file_that_is_no_database_is_given_up_with_the_reason(tmp_path):
    (tmp_path / "a.db").write_text("These are my notes. " * 50)
    _, source = read_through_a_child(tmp_path / "a.db")
    with pytest.raises(OSError, match="not a database"):
        eventually(source.read)


def test_a_database_gives_the_finished_calls_of_the_agents_folder_once(database, tmp_path):
    writer, events = database, []
    reader, source = read_through_a_child(tmp_path / "a.db")
    for info, parts in story.opencode_messages():
        created = info["time"]["created"]
        for time in ({"created": created}, {"created": created, "completed": created + 1}):
            rows = [(info["id"] + end, f"ses_{end}", created, json.dumps(info | {"time": time})) for end in "12"]
            writer.execute("BEGIN")
            writer.executemany("INSERT OR REPLACE INTO message VALUES (?, ?, ?, ?)", rows)
            if "completed" in time:
                rows = [(number, info["id"] + "1", json.dumps(part)) for number, part in enumerate(parts)]
                writer.executemany("INSERT INTO part VALUES (?, ?, ?)", rows)
            writer.execute("COMMIT")
            events += source.read()
    eventually(lambda: events.extend(source.read()) or len(spent(events)) >= len(WHOLE) - 1)
    assert spent(events + source.read() + source.close()) == WHOLE
    eventually(lambda: not reader.is_running, "the reader to end with its channel")


@pytest.mark.parametrize(
    ("schema", "rows"),
    [
        (story.HERMES_SCHEMA, story.hermes_rows),
        (story.OPENCLAW_SCHEMA, story.openclaw_rows),
        (story.OPENCODE2_SCHEMA, story.opencode2_rows),
    ],
)
def test_other_agents_databases_give_each_call_once_while_they_grow(tmp_path, schema, rows):
    with story.database(tmp_path / "a.db", schema) as writer:
        (_, source), events = read_through_a_child(tmp_path / "a.db"), []
        for row in rows():
            writer.execute(*row)
            events += source.read()
        eventually(lambda: events.extend(source.read()) or len(events) >= len(WHOLE))
        assert [tools for *_, tools in spent(events + source.close())] == [tools for *_, tools in WHOLE]


def call(turn, **fields):
    return {"input_tokens": 1000 + turn, "output_tokens": 50, "tool_calls": [{"id": "", "name": "bash"}]} | fields


def test_a_call_is_logged_by_whichever_side_has_it_first():
    ledger = CallDedup(since=0)
    assert [ledger.admits_read(call(1), 1), ledger.admits_heard(call(1), 2)] == [True, False]
    assert [ledger.admits_heard(call(2), 3), ledger.admits_read(call(2), 3)] == [True, False]
    assert ledger.admits_read(call(3), 4)


def test_equal_calls_of_a_loop_cancel_one_for_one():
    ledger = CallDedup(since=0)
    assert all(ledger.admits_heard(call(0, input_tokens=900, estimated=True), now) for now in range(2))
    assert [ledger.admits_read(call(turn), 5) for turn in range(4)] == [False, False, True, True]


def test_turns_out_of_a_requests_history_are_not_logged_beside_the_transcripts():
    recovered = {"recovered": True, "tool_calls": []}
    transcript_first, history_first = CallDedup(since=0), CallDedup(since=0)
    assert [transcript_first.admits_read(call(1), 10), transcript_first.admits_heard(recovered, 20)] == [True, False]
    assert [history_first.admits_heard(recovered, 20), history_first.admits_read(call(1), 10)] == [True, False]


def test_a_resumed_sessions_old_calls_are_not_this_runs():
    assert not CallDedup(since=100).admits_read(call(1), 99)
