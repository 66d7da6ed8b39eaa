"""Gemini CLI."""

from analyzer.profiles.common import HOOK, beside_worktrees
from analyzer.profiles.hooks import HookSetup
from analyzer.profiles.profile import BuiltInProfile, line

OUTPUT_LABEL = r"Output: (?:\(empty\))?"

PROFILE = BuiltInProfile(
    programs=("gemini", "gemini.js"),
    wrappers=(
        r"(?s)\A(?:shopt [^;]*; )?_bgpids_file=[^\n]*\n\(\n +trap [^\n]*\n(?P<command>.*)\n\)\n__code=\$\?",
        r"(?s)\A(?:shopt [^;]*;\s*)?(?:trap [^\n]*\n)?[{(]\s(?P<command>.*)\s[})];?\s*__code=\$\?",
    ),
    shell_tools=("run_shell_command.command",),
    idle_tools=("write_todos", "update_topic"),
    housekeeping=(r"^(git|rg|ps|pgrep|which|command -v)\b", HOOK),
    state_files=(beside_worktrees("*/.gemini"), "*/gemini-shell-*", "*/shell_pgrep_*"),
    reminders=(
        r"(?s)<session_context>(?:(?!<session_context>).)*?</session_context>",
        line("System: ", "(Please continue|Potential loop).*"),
    ),
    summaries=(r"<state_snapshot>",),
    remarks=(r"(?s)\APlan rejected\. User feedback: (?P<remark>.+)",),
    result_noise=(
        rf"\A(?:<untrusted_context>\n)?{OUTPUT_LABEL}",
        r"\n</untrusted_context>\Z",
        r"Process Group PGID: [\w(), ]+",
        r"Background PIDs: [\w(), ]+",
    ),
    transcripts=("${GEMINI_CLI_HOME:-.}/.gemini/tmp/*/chats/**/*.json*",),
    session_ids=("body.request.session_id",),
    hooks=HookSetup(
        title="Gemini CLI",
        folder="${GEMINI_CLI_HOME:-~}/.gemini",
        file="settings.json",
        events=("BeforeTool", "AfterTool"),
        options={"timeout": 5000, "name": "loopfuse"},  # milliseconds; the name is shown in place of the command
    ),
)
