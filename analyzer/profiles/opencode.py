"""opencode."""

from analyzer.profiles.client import ServerClient
from analyzer.profiles.common import beside_worktrees
from analyzer.profiles.profile import BuiltInProfile

_OTHER_COMMANDS = "api auth mcp models pair plugin reload serve service session stats uninstall update upgrade"

PROFILE = BuiltInProfile(
    programs=("opencode", ".opencode", "opencode.exe", "opencode2"),
    folders=(".opencode/bin",),
    binaries=(".opencode", "../../opencode-linux-*/bin/opencode", "../node_modules/opencode-linux-*/bin/opencode"),
    servers=(r"\A\S*opencode\S* serve --service\b",),
    client=ServerClient(("", "run", "mini"), "--standalone", tuple(_OTHER_COMMANDS.split())),
    shell_tools=("bash.command",),
    idle_tools=("todowrite", "todoread"),
    housekeeping=(r"^(git|rg)\b",),
    state_files=(beside_worktrees("*/.local/share/opencode"), "*/.config/opencode/*", "*/.opencode/*"),
    reminders=(r"\AContinue if you have next steps, or stop and ask for clarification[^\n]*",),  # after a compaction
    summaries=(r"\AWhat did we do so far\?", r"\A<conversation-checkpoint>"),
    reports=(r'\A<(subagent sessionID|shell id)="',),
    job_outputs=(r'(?s)<shell id=".{1,2000}?">\n(?P<output>.*)</shell>',),
    remarks=(r"(?s)\A(?:Error: )?The user rejected permission.{0,80}? following feedback: (?P<remark>.+)",),
    failures=(r"(?s).*<shell_metadata>\n\w+ tool terminated command after exceeding timeout[^<]*</shell_metadata>\Z",),
    result_noise=(r"If this command is expected to take longer and is not waiting[^\n]*",),
    transcripts=("${XDG_DATA_HOME:-.local/share}/opencode/opencode*.db",),
    session_ids=("headers.x-opencode-session-id", "headers.x-session-id", "headers.x-opencode-session"),
    parent_session_ids=("headers.x-parent-session-id",),
)
