"""opencode."""

from analyzer.profiles.profile import Profile

PROFILE = Profile(
    programs=("opencode", ".opencode", "opencode.exe"),
    shell_tools=("bash.command",),
    idle_tools=("todowrite", "todoread"),
    housekeeping=(r"^(git|rg)\b",),
    state_files=("*/.local/share/opencode/*", "*/.config/opencode/*", "*/.opencode/*"),
    summaries=(r"\AWhat did we do so far\?",),
)
