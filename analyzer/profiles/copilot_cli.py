"""GitHub Copilot CLI."""

from analyzer.profiles.common import HOOK, beside_worktrees
from analyzer.profiles.hooks import HookSetup
from analyzer.profiles.profile import BuiltInProfile

PROFILE = BuiltInProfile(
    programs=("copilot", "copilot-linux-x64", "copilot-linux-arm64"),
    binaries=("../copilot-linux-*/copilot", "node_modules/@github/copilot-linux-*/copilot"),
    add_ons=(".cache/copilot/pkg/*/*/prebuilds/*/runtime.node",),
    shell_tools=("bash.command",),
    waiting_tools=("read_bash", "read_agent"),
    idle_tools=("report_intent", "update_todo"),
    housekeeping=(r"^(git|gh|rg|ps|which)\b", HOOK),
    state_files=(beside_worktrees("*/.copilot"), "*/.cache/copilot/*"),
    reminders=(r"<current_datetime>[^<]{0,60}</current_datetime>",),
    reports=(r"\A<system_notification>",),
    remarks=(
        r"(?s)\A(?:The user rejected this tool call\. User feedback|User selected|User responded): (?P<remark>.+)",
    ),
    failures=(
        r"(?:No match found:|Ambiguous match for) old_str |No changes made[:;] .{0,40}old_str",
        r"Path .{1,1000}? already exists as a file\.|Failed to execute with arguments: |No agent found with agent_id: ",
        r"The arguments for the tool call '\S+' were not valid JSON",
    ),
    result_noise=(r"shellId: \w+",),
    transcripts=("${COPILOT_HOME:-.copilot}/session-state/*/events.jsonl",),
    archives=("${COPILOT_HOME:-.copilot}/session-state/*.jsonl",),
    hooks=HookSetup(
        title="Copilot CLI",
        folder="${COPILOT_HOME:-~/.copilot}",
        file="hooks/loopfuse.json",
        events=("PreToolUse",),  # after a failed tool, it drops what a hook says
    ),
)
