"""Cline's CLI."""

from analyzer.profiles.common import HOOK, beside_worktrees
from analyzer.profiles.hooks import JAVASCRIPT_PLUGIN, HookSetup
from analyzer.profiles.profile import BuiltInProfile

_PLUGIN = """\
const hooks = {
  async beforeTool({ snapshot, tool, input }) {
    const reason = await refusal(snapshot.conversationId, tool.name, input);
    if (reason) return { skip: true, reason };
  },
  async afterTool({ snapshot }) {
    const appendContext = await nudge(snapshot.conversationId);
    if (appendContext) return { appendContext };
  },
};
export default { name: "loopfuse", manifest: { capabilities: ["hooks"] }, hooks };
"""

PROFILE = BuiltInProfile(
    programs=("cline", ".cline"),
    binaries=(".cline", "../../@cline/cli-linux-*/bin/cline", "../node_modules/@cline/cli-linux-*/bin/cline"),
    servers=(r"--cline-hub-daemon\b",),
    shell_tools=("run_commands.commands",),
    housekeeping=(r"^(git|rg)\b", r"cat /var/lib/dbus/machine-id", HOOK),
    state_files=(beside_worktrees("*/.cline"),),
    reminders=(r"\[SYSTEM\] This run is not complete until[^\n]*",),
    remarks=(r"(?s)\AThe user denied this operation and provided the following feedback:\s*(?P<remark>.+)",),
    result_noise=(
        r'(?<=\{)"query":"(?:[^"\\]|\\.){0,10000}",(?="result":)',  # it repeats the call
        r',"error":"Command exited with code \d+"',  # and the result's first line
        r"\[stderr\]\\n",
    ),
    transcripts=("${CLINE_SESSION_DATA_DIR:-${CLINE_DATA_DIR:-${CLINE_DIR:-.cline}/data}/sessions}/*/*.messages.json",),
    hooks=HookSetup(
        title="Cline",
        folder="${CLINE_DIR:-~/.cline}",
        file="plugins",
        plugin={"loopfuse.js": JAVASCRIPT_PLUGIN + _PLUGIN},
    ),
)
