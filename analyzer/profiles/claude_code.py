"""Claude Code."""

from analyzer.profiles.client import ServerClient
from analyzer.profiles.common import HOOK, beside_worktrees
from analyzer.profiles.hooks import HookSetup
from analyzer.profiles.profile import BuiltInProfile, line

PROFILE = BuiltInProfile(
    programs=("claude", "claude.exe"),
    folders=(".claude/local/node_modules/.bin",),
    binaries=("../../claude-code-linux-*/claude", "../node_modules/@anthropic-ai/claude-code-linux-*/claude"),
    servers=(r"\A\S*claude\S* daemon run\b",),
    client=ServerClient(("--bg", "--background"), "--print"),
    wrappers=(
        r"(?s)\A(?=.*&& pwd -P >\| \S+\s*\Z)"
        r"(?:source|\.|shopt|setopt|export|\{) .*?&& eval "
        r"(?P<quoted>.+?)(?: \\?< /dev/null)? && pwd -P >\| \S+\s*\Z",
    ),
    shell_tools=("Bash.command",),
    waiting_tools=("BashOutput", "TaskOutput", "Monitor"),
    idle_tools=("TodoWrite", "TaskCreate", "TaskUpdate", "TaskList"),
    housekeeping=(
        r"^(git|rg|gh|which|uname|ps|id|getconf|locale|npm (root|config|view))\b",
        r"SNAPSHOT_FILE=",
        r"__cc_lib_drop;; esac.{0,40}&& env\Z",
        HOOK,
    ),
    state_files=(beside_worktrees("*/.claude"), "*/.claude.json*", "*/claude-*-cwd", "/tmp/claude-[0-9]*/*"),
    reminders=(r"(?s)<system-reminder>(?:(?!<system-reminder>).)*?</system-reminder>",),
    wrapped_prompts=(
        r"(?sm)^(?P<prompt>(?:<task-notification>|<teammate-message |\w+ hook feedback:).*)</system-reminder>",
        r"(?s)\A<system-reminder>(?P<prompt>.*)</system-reminder>",
    ),
    side_prompts=(
        r"\[SUGGESTION MODE: ",  # Qwen Code's too
        r"CRITICAL: Respond with TEXT ONLY\. Do NOT call any tools\.",  # it asks for a summary
        "The user stepped away and is coming back",
        "<system-reminder>This is a side question from the user",
        "Based on the conversation transcript above, has the following stopping condition",
    ),
    summaries=(r"This session is being continued from a previous conversation",),
    reports=("<task-notification>", "<agent-notification>", "<teammate-message "),
    feedback=(r"\w+ hook feedback:",),
    remarks=(
        r"(?s)\A(?:The user doesn't want to|Permission for this tool use).{0,300}?the user said:\s*(?P<remark>.+)",
        r"(?s)\A(?:(?:User has|The user) answered(?: your questions)?|Your questions have been answered)"
        r": (?P<remark>.+)",
    ),
    failures=("<tool_use_error>",),  # a gateway to another API drops is_error
    skipped=("<tool_use_error>(?:Sibling tool call errored|Cancelled: parallel tool call )",),
    result_noise=(
        r"\A\(\w+ completed with no output\)",
        line("Shell cwd was reset to "),
        *(line(rf"\[{label}: ", r"\w+\]") for label in ("rerun", "result-id")),
    ),
    transcripts=tuple(
        f"${{CLAUDE_CONFIG_DIR:-{top}}}/projects/**/*.jsonl"
        for top in (".claude", "${XDG_CONFIG_HOME:-.config}/claude")
    ),
    session_ids=("headers.x-claude-code-session-id",),
    session_hints=(("body.metadata.user_id", "session"),),  # for a gateway that drops headers
    sub_agent_ids=("headers.x-claude-code-agent-id",),
    parent_agent_ids=("headers.x-claude-code-parent-agent-id",),
    hooks=HookSetup(
        title="Claude Code",
        folder="${CLAUDE_CONFIG_DIR:-~/.claude}",
        file="settings.json",
        events=("PreToolUse", "PostToolBatch"),  # no other hook runs after an edit that fails
    ),
)
