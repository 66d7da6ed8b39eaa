"""One file for each format of log or transcript. Readers do no I/O: records in, events out."""

from analyzer.readers import (
    atif,
    claude_code,
    claude_stream,
    cline,
    codex,
    codex_exec,
    copilot_cli,
    cursor,
    gemini_cli,
    hermes,
    mini_swe_agent,
    openclaw,
    opencode,
    opencode2,
    openhands,
    pi,
    qwen_code,
)
from analyzer.readers.database import DatabaseReader
from analyzer.readers.records import Record
from analyzer.readers.transcript import Origin, Reader

# The first that recognises a record reads its file.
_READERS: tuple[type[Reader], ...] = (
    claude_stream.ClaudeStream,
    claude_code.ClaudeCode,
    codex.Codex,
    cline.Cline,
    gemini_cli.GeminiCli,
    opencode2.Opencode2,
    opencode.Opencode,
    openhands.OpenHands,
    mini_swe_agent.MiniSweAgent,
    atif.Atif,
    openclaw.OpenClaw,
    pi.Pi,
    hermes.Hermes,
    copilot_cli.CopilotCli,
    qwen_code.QwenCode,
    cursor.Cursor,
    codex_exec.CodexExec,
)
TRANSCRIPTS = {reader.NAME: reader for reader in _READERS}


def reader_for(record: Record, origin: Origin) -> type[Reader] | None:
    """The reader of the file that holds this record, if the record tells."""
    reader = next((each for each in _READERS if each.recognises(record)), None)
    kin = (each for each in _READERS if reader and issubclass(each, reader) and each.FOLDER in origin.folders)
    return next(kin, reader)


def database_readers_for(tables: set[str]) -> list[type[DatabaseReader]]:
    """Two versions of an agent may keep their sessions in one database."""
    return [each for each in _READERS if issubclass(each, DatabaseReader) and tables >= each.TABLES]
