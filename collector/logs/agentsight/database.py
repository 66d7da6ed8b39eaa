"""The rows of AgentSight's SQLite sessions, as the records that it writes elsewhere as JSON."""

import heapq
from collections.abc import Iterator

from analyzer.readers.database import Query, json_cell, object_cell
from analyzer.readers.records import Record


def agentsight_records(query: Query, tables: set[str]) -> Iterator[Record]:
    streams = [_calls(query, "token_usage" in tables)]
    if "audit_events" in tables:
        streams.append(_audited(query))
    audited = "SELECT 1 FROM audit_events WHERE audit_type = 'process'"
    if "process_nodes" in tables and not ("audit_events" in tables and any(query(audited))):
        streams += [_processes(query, "EXEC", "start"), _processes(query, "EXIT", "end")]
    return heapq.merge(*streams, key=lambda record: _place(record["timestamp"]))


def _calls(query: Query, has_usage: bool) -> Iterator[Record]:
    ended = "COALESCE(end_timestamp_ms, start_timestamp_ms)"
    # Only keys are sorted, not bodies.
    sql = f"SELECT {ended} AS ended, llm_calls.rowid AS call, NULL AS usage FROM llm_calls ORDER BY 1, 2"
    if has_usage:
        sql = f"""SELECT {ended} AS ended, llm_calls.rowid AS call, MAX(token_usage.rowid) AS usage FROM llm_calls
                    LEFT JOIN token_usage ON llm_call_id = llm_calls.id GROUP BY 2 ORDER BY 1, 2"""
    for keys in query(sql):
        for call in query("SELECT * FROM llm_calls WHERE rowid = ?", [keys["call"]]):  # a damaged file may lack it
            if keys["usage"] is not None:
                call["usage"] = next(iter(query("SELECT * FROM token_usage WHERE rowid = ?", [keys["usage"]])), None)
            yield _record("llm_calls", keys["ended"], call, call)


def _audited(query: Query) -> Iterator[Record]:
    sql = "SELECT * FROM audit_events WHERE audit_type IN ('process', 'file') ORDER BY timestamp_ms, rowid"
    for row in query(sql):
        known = {"event": str(row["action"]).upper(), "filename": row["target"]}
        yield _record("process", row["timestamp_ms"], row, known | object_cell(row["details_json"]))


def _processes(query: Query, event: str, edge: str) -> Iterator[Record]:
    column = f"{edge}_timestamp_ms"
    for row in query(f"SELECT * FROM process_nodes WHERE {column} IS NOT NULL ORDER BY {column}, rowid"):
        details = {"event": event, "filename": row["command"], "argv": json_cell(row["argv_json"])}
        yield _record("process", row[column], row, row | details)


def _record(source: str, timestamp: int, row: Record, data: Record) -> Record:
    return {"timestamp": timestamp, "source": source, "pid": row["pid"], "comm": row["comm"], "data": data}


def _place(time: object) -> float:
    """SQLite lets any column hold anything. A row with no time goes first, and its reader skips it."""
    return time if isinstance(time, int | float) else 0
