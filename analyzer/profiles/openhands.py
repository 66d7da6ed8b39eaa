"""OpenHands."""

from analyzer.profiles.profile import Profile

PROFILE = Profile(
    programs=("openhands",),
    shell_tools=("execute_bash.command", "terminal.command"),
    idle_tools=("task_tracker",),
    housekeeping=(r"^(git|tmux)\b",),
    state_files=("*/.openhands/*",),
)
