"""Qwen Code."""

from analyzer.profiles.common import HOOK, beside_worktrees
from analyzer.profiles.gemini_cli import OUTPUT_LABEL
from analyzer.profiles.hooks import HookSetup
from analyzer.profiles.profile import BuiltInProfile, line

PROFILE = BuiltInProfile(
    programs=("qwen", "qwen-code"),  # the first starts .../qwen-code/cli.js
    shell_tools=("run_shell_command.command",),
    idle_tools=("todo_write",),
    housekeeping=(r"^(git|rg|ps|pgrep|which|command -v|systemd-inhibit)\b", HOOK),
    state_files=(beside_worktrees("*/.qwen"),),
    job_outputs=(r"(?s)<task-notification>.{1,4000}?<output-tail[^>]{0,40}>(?P<output>.*)</output-tail>",),
    remarks=(r"(?s)\AUser has provided the following answers:\s*(?P<remark>\*\*.+)",),
    failures=(
        r"(?:File|Notebook) .{1,1000}? has (?:not been (?:fully )?read in this session|been modified since)",
        r"Failed to edit[.,] |No changes to apply\. |File already exists, cannot create: |params\S* must ",
        r"Path is a directory, not a file: |/.{1,1000}? is a directory\. The Edit ",
    ),
    result_noise=(
        rf"\ACommand: (?s:.{{1,10000}}?)\nDirectory: .*\n(?:{OUTPUT_LABEL})?",
        line(r"Error: \(none\)"),
        line(r"Signal: \(none\)"),
    ),
    transcripts=tuple(
        f"${{QWEN_RUNTIME_DIR:-${{QWEN_HOME:-.qwen}}}}/projects/*/{folder}/*.jsonl"
        for folder in ("chats", "subagents/*")
    ),
    hooks=HookSetup(
        title="Qwen Code",
        folder="${QWEN_HOME:-~/.qwen}",
        file="settings.json",
        events=("PreToolUse", "PostToolBatch"),
        drops_text_at="PreToolUse",
    ),
)
