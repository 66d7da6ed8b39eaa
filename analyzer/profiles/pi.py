"""pi."""

from analyzer.profiles.common import beside_worktrees
from analyzer.profiles.hooks import JAVASCRIPT_PLUGIN, HookSetup
from analyzer.profiles.profile import BuiltInProfile

_PLUGIN = """\
export default function (pi) {
  pi.on("tool_call", async ({ toolName, input }, { sessionManager }) => {
    const reason = await refusal(sessionManager.getSessionId(), toolName, input);
    if (reason) return { block: true, reason };
  });
  pi.on("tool_result", async ({ content }, { sessionManager }) => {
    const text = await nudge(sessionManager.getSessionId());
    if (text) return { content: [...content, { type: "text", text }] };
  });
}
"""

PROFILE = BuiltInProfile(
    programs=("pi",),
    shell_tools=("bash.command",),
    housekeeping=(r"^(git|rg|fd|fdfind|which|npm root)\b",),
    state_files=(beside_worktrees("*/.pi"), "*/pi-bash-*"),
    summaries=(r"The conversation history before this point was compacted",),
    failures=(
        r"Could not (?:edit file:|find (?:the exact text|edits\[\d+\]) in) ",
        r"Found \d+ occurrences of (?:the text|edits\[\d+\]) in |No changes made to \S+\. The replacement",
        r'Validation failed for tool "|\S*oldText must not be empty|Offset \d+ is beyond end of file',
    ),
    transcripts=("${PI_CODING_AGENT_SESSION_DIR:-${PI_CODING_AGENT_DIR:-.pi/agent}/sessions}/**/*.jsonl",),
    hooks=HookSetup(
        title="pi",
        folder="${PI_CODING_AGENT_DIR:-~/.pi/agent}",
        file="extensions",
        plugin={"loopfuse.js": JAVASCRIPT_PLUGIN + _PLUGIN},
    ),
)
