"""Codex."""

from analyzer.profiles.client import ServerClient
from analyzer.profiles.common import HOOK, beside_worktrees
from analyzer.profiles.hooks import HookSetup
from analyzer.profiles.profile import BuiltInProfile, line

_VARYING_FIELDS = ("chunk_id", "wall_time_seconds", "duration_seconds", "original_token_count")
_VALUE = r'(?:"[\w.-]*"|[\w.-]+)'
# A field takes one comma with it, so that JSON stays JSON. JavaScript prints names without quotes.
_FIELD_FORMS = (rf',\s*"{{}}": ?{_VALUE}', rf'"{{}}": ?{_VALUE},?', rf"{{}}: {_VALUE}")
_OTHER_COMMANDS = "app-server archive debug doctor e exec features login logout mcp mcp-server plugin review sandbox"

PROFILE = BuiltInProfile(
    programs=("codex", "codex.js"),
    binaries=tuple(
        f"{package}/vendor/*/*/codex" for package in ("..", "../../codex-linux-*", "../node_modules/@openai/codex-*")
    ),
    servers=(r"^\S*codex\S* (app|mcp)-server\b",),
    client=ServerClient(("", "resume", "fork"), "--no-daemon", tuple(_OTHER_COMMANDS.split()), "unix://"),
    wrappers=(r"(?s)\n[ \t]{0,8}exec '?[\w/.-]*sh'? '?-l?c'? (?P<quoted>'.*)",),
    launchers=("codex-linux-sandbox", "exe"),  # each command begins as /proc/self/exe
    shell_tools=("exec_command.cmd", "shell.command", "shell_command.command"),
    embedded_commands=(
        r"""tools\.exec_command\(\s*\{[^{}]{0,500}?\bcmd["']?\s*:\s*"""
        r"""(?P<quoted>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`)""",
    ),
    waiting_tools=("write_stdin", "wait"),
    idle_tools=("update_plan",),
    housekeeping=(
        r"^(git|lsb_release|getconf|uname)\b",
        r"# Snapshot file",
        r'set -e; \. "\S*/shell_snapshots/',
        r"^codex-code-mode-host\b",
        HOOK,
    ),
    editors=(r"--codex-run-as-(fs-helper|apply-patch)\b",),
    state_files=(beside_worktrees("*/.codex"), "*/codex-bwrap-*", "*/codex-daemon-*"),
    reminders=(r"(?s)<environment_context>(?:(?!<environment_context>).)*?</environment_context>",),
    summaries=(r"Another language model started to solve this problem",),
    reports=("<subagent_notification>", r"\AMessage Type: (MESSAGE|FINAL_ANSWER)\n"),
    feedback=("<hook_prompt[ >]",),
    remarks=(r'(?s)\A\{"answers": ?(?P<remark>\{".+)',),
    failures=(r"\w+ failed for `", "unsupported call: ", "failed to parse function arguments: "),
    result_noise=(
        r"(?s)\ACommand: .*?\nChunk ID: \w+",
        *(line(label, ":? .*") for label in ("Chunk ID", "Wall time", "Original token count")),
        line("Script completed", ""),
        *(form.format(name) for name in _VARYING_FIELDS for form in _FIELD_FORMS),
    ),
    transcripts=("${CODEX_HOME:-.codex}/sessions/**/rollout-*.jsonl",),
    archives=(
        "${CODEX_HOME:-.codex}/sessions/**/rollout-*.jsonl.*",
        "${CODEX_HOME:-.codex}/archived_sessions/**/rollout-*.jsonl*",
    ),
    # A WebSocket has one set of headers, so each of its messages repeats the ids.
    session_ids=("body.client_metadata.thread_id", "headers.thread-id"),
    session_hints=(("body.prompt_cache_key", r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"),),
    parent_session_ids=("body.client_metadata.x-codex-parent-thread-id", "headers.x-codex-parent-thread-id"),
    hooks=HookSetup(
        title="Codex",
        folder="${CODEX_HOME:-~/.codex}",
        file="hooks.json",
        events=("PreToolUse", "PostToolUse"),  # after an edit that fails, the nudge waits for the next PreToolUse
        next_step="Codex runs no hook before you trust it: type /hooks in Codex.",
    ),
)
