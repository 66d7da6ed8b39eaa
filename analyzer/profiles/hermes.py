"""Hermes Agent."""

from analyzer.profiles.common import HOOK, beside_worktrees
from analyzer.profiles.hooks import HookSetup
from analyzer.profiles.profile import BuiltInProfile

_PLUGIN = """\
# Written by `collector hooks install`, which replaces any change.
import json
import subprocess


def ask(**question):
    try:
        given = json.dumps(question, default=str).encode()
        return json.loads(subprocess.run($command, shell=True, input=given, capture_output=True, timeout=5).stdout)
    except (OSError, ValueError, subprocess.SubprocessError):
        return {}


def before(tool_name, args, session_id="", **_):
    if said := ask(hook_event_name="BeforeTool", session_id=session_id, tool_name=tool_name, tool_input=args):
        return {"action": "block", "message": said["reason"]}


def after(result, session_id="", **_):
    if isinstance(result, str) and (said := ask(hook_event_name="PostToolUse", session_id=session_id)):
        return result + "\\n\\n" + said["hookSpecificOutput"]["additionalContext"]


def register(context):
    context.register_hook("pre_tool_call", before)
    context.register_hook("transform_tool_result", after)
"""

PROFILE = BuiltInProfile(
    programs=("hermes", "hermes-agent", "hermes-acp"),
    servers=(r"hermes\S*(?: -\S+)* gateway\b",),
    wrappers=(r"(?s)\A(?=.*__hermes_ec=\$\?).*?\neval (?P<quoted>'.*')\n__hermes_ec=",),
    shell_tools=("terminal.command",),
    waiting_tools=("process",),
    housekeeping=(
        r"^(git|rg|tirith|uname|which|lsb_release|file -b)\b",
        r"^(python\S* -m )?pip --version",
        r"__hermes_fns=",
        HOOK,
    ),
    state_files=(beside_worktrees("*/.hermes"), "*/hermes-snap-*", "*/hermes-cwd-*"),
    reminders=(r"\[Tool loop (?:warning|hard stop): [^\n]*\]",),
    side_prompts=("Review the conversation above and (?:update the skill|update two things|consider saving to)",),
    reports=(r"\A\[(?:IMPORTANT: Background process|ASYNC DELEGATION) ",),
    job_outputs=(r"(?s)\[IMPORTANT: Background process .{1,2000}?\nOutput:\n(?P<output>.*)\]",),
    summaries=(r"\[CONTEXT COMPACTION",),
    # Where nobody answers, Hermes itself does: in brackets, or with a sentence about the user.
    remarks=(r'(?s)\A\{"question": .{0,5000}?, "user_response": "(?!\[|The user did not )(?P<remark>.+)',),
    # Its advice and its refusals count the tries.
    result_noise=(
        r', "_(?:hint|warning)": "(?:[^"\\]|\\.){0,2000}"',
        r" \d+ times(?= and the file has NOT | in a row\. The \w+ ha\w+ NOT )",
    ),
    transcripts=("${HERMES_HOME:-.hermes}/state.db", "${HERMES_HOME:-.hermes}/profiles/*/state.db"),
    hooks=HookSetup(
        title="Hermes",
        folder="${HERMES_HOME:-~/.hermes}",
        file="plugins/loopfuse",
        plugin={"__init__.py": _PLUGIN, "plugin.yaml": "name: loopfuse\n"},
        next_step="To switch it on, run: hermes plugins enable loopfuse",
    ),
)
