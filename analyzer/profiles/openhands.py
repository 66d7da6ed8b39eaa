"""OpenHands."""

from analyzer.profiles.profile import BuiltInProfile, line

PROFILE = BuiltInProfile(
    programs=("openhands",),
    shell_tools=("execute_bash.command", "terminal.command"),
    idle_tools=("task_tracker",),
    housekeeping=(r"^(git|tmux)\b",),
    state_files=("*/.openhands/*",),
    result_noise=(line(r"\[Current working directory: "), line(r"\[Python interpreter: ")),
    archives=(
        "${OPENHANDS_CONVERSATIONS_DIR:-${OPENHANDS_PERSISTENCE_DIR:-.openhands}/conversations}/*/events/*.json",
        "${OPENHANDS_PERSISTENCE_DIR:-.openhands}/sessions/*/events/*.json",
    ),
)
