"""OpenClaw."""

import json

from analyzer.profiles.client import ServerClient
from analyzer.profiles.common import HOOK, beside_worktrees
from analyzer.profiles.hooks import JAVASCRIPT_PLUGIN, HookSetup
from analyzer.profiles.profile import BuiltInProfile, line

_AGENTS = "${OPENCLAW_STATE_DIR:-${OPENCLAW_HOME:-.}/.openclaw}/agents"

_PLUGIN = """\
function register(api) {
  api.on("before_tool_call", async ({ toolName, params }, { sessionId }) => {
    const blockReason = await refusal(sessionId, toolName, params);
    if (blockReason) return { block: true, blockReason };
  });
  const after = async ({ result }, { sessionId }) => {
    const text = await nudge(sessionId);
    if (text) return { result: { ...result, content: [...result.content, { type: "text", text }] } };
  };
  api.registerAgentToolResultMiddleware(after, { runtimes: ["openclaw"] });
}
export default { id: "loopfuse", name: "Loopfuse", register };
"""
_PACKAGE = {"name": "loopfuse", "type": "module", "openclaw": {"extensions": ["./index.js"]}}
_MANIFEST = {
    "id": "loopfuse",
    "activation": {"onStartup": True},
    "contracts": {"agentToolResultMiddleware": ["openclaw"]},
    "configSchema": {"type": "object"},
}

PROFILE = BuiltInProfile(
    programs=("openclaw", "openclaw.mjs", "openclaw-gateway", "openclaw-agent"),
    servers=(r"openclaw\S*[ -]gateway\b",),
    client=ServerClient(("agent",), "--local"),
    wrappers=(
        r"(?s)\Aif \[ -r '[^\n]*/shell-snapshots/[^\n]*; fi\n(?:(?:export|unset) [^\n]*\n)*eval (?P<quoted>'.*')\Z",
        r"(?s)\Aexport PATH=\S*OPENCLAW_PREPEND_PATH\S*; unset OPENCLAW_PREPEND_PATH; (?P<command>.*)",
    ),
    shell_tools=("exec.command",),
    waiting_tools=("process", "sessions_yield"),
    housekeeping=(r"^(git|rg|ps|lsof|which|npm (root|config|view))\b", "__OPENCLAW_SHELL_SNAPSHOT_", HOOK),
    state_files=(beside_worktrees("*/.openclaw"), "/tmp/openclaw*/*"),  # its default workspace begins with a w too
    reminders=(
        r"(?s)<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>(?:(?!<<<BEGIN_).)*?<<<END_OPENCLAW_INTERNAL_CONTEXT>>>",
        line("Runtime: agent="),
        r"(?m)^(?:\[[^\]\n]{1,40}\] )?Continue the current task from the existing transcript.*",  # after a failed call
    ),
    transcripts=(f"{_AGENTS}/*/agent/openclaw-agent.sqlite", f"{_AGENTS}/*/sessions/*.jsonl"),
    archives=(f"{_AGENTS}/*/sessions/*.jsonl.*",),
    hooks=HookSetup(
        title="OpenClaw",
        folder="${OPENCLAW_STATE_DIR:-~/.openclaw}",
        file="extensions/loopfuse",
        plugin={
            "index.js": JAVASCRIPT_PLUGIN + _PLUGIN,
            "package.json": json.dumps(_PACKAGE),
            "openclaw.plugin.json": json.dumps(_MANIFEST),
        },
        next_step="To switch it on, run: openclaw plugins enable loopfuse",
    ),
)
