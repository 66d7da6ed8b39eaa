"""Cursor's agent."""

from analyzer.profiles.common import beside_worktrees
from analyzer.profiles.profile import BuiltInProfile

PROFILE = BuiltInProfile(
    programs=("cursor-agent",),
    shell_tools=("Shell.command",),
    idle_tools=("TodoWrite",),
    housekeeping=(r"^(git|rg)\b",),
    state_files=(beside_worktrees("*/.cursor"),),
    # They hold no results and no usage, so a trace learns more from the agent's commands.
    archives=(".cursor/projects/*/agent-transcripts/**/*.jsonl",),
)
