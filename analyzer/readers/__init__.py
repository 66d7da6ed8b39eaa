"""One file for each format of log or transcript. Readers do no I/O: records in, events out."""

from analyzer.readers.claude_code import ClaudeCode
from analyzer.readers.codex import Codex
from analyzer.readers.gemini_cli import GeminiCli
from analyzer.readers.mini_swe_agent import MiniSweAgent
from analyzer.readers.opencode import Opencode
from analyzer.readers.openhands import OpenHands
from analyzer.readers.transcript import Reader

TRANSCRIPTS: dict[str, type[Reader]] = {
    "Claude Code": ClaudeCode,
    "Codex": Codex,
    "Gemini CLI": GeminiCli,
    "opencode": Opencode,
    "OpenHands": OpenHands,
    "mini-swe-agent": MiniSweAgent,
}
