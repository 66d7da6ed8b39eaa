"""Shapes that the real agents were seen to use."""

import shlex

import pytest

from analyzer.fingerprints import SHELL
from analyzer.fingerprints.fingerprinter import fingerprinter_for
from analyzer.profiles import PROFILES

COMMAND = "./tool.py --input data.json"
CODEX_SETUP = ["/proc/self/exe", "--codex-run-as-process-setup", "58", "28", "pipe", "", "/srv"]
CODEX_SCRIPT = f"export A=1\n\nexec '/bin/bash' -c '{COMMAND}'"
GEMINI_SCRIPT = (
    "shopt -u promptvars dotglob; _bgpids_file=/tmp/gemini-shell-Ab3/bgpids.tmp\n"
    f"(\n  trap 'jobs -p > \"$_bgpids_file\"' EXIT\n{COMMAND}\n)\n__code=$?\nexit $__code"
)
OPENCLAW_SCRIPT = (
    "if [ -r '/h/shell-snapshots/5b.sh' ]; then . '/h/shell-snapshots/5b.sh'; fi\nexport PATH='/bin'\n"
    f"eval 'export PATH=\"${{OPENCLAW_PREPEND_PATH}}${{PATH:+:$PATH}}\"; unset OPENCLAW_PREPEND_PATH; {COMMAND}'"
)
SETS_ITS_SCORE = ["/bin/sh", "-c", 'echo 1000 > /proc/self/oom_score_adj 2>/dev/null; exec "$0" "$@"']


def keys_of(**data):
    return fingerprinter_for(None).derive(data)


@pytest.mark.parametrize(
    "argv",
    [
        ["bash", "-c", GEMINI_SCRIPT],
        [*SETS_ITS_SCORE, "/bin/bash", "--noprofile", "--norc", "-c", OPENCLAW_SCRIPT],
        [*CODEX_SETUP, "/h/codex-linux-sandbox", "--command-cwd", "/srv", "--", "/bin/bash", "-c", CODEX_SCRIPT],
    ],
)
def test_a_wrapped_command_is_the_one_that_the_model_asked_for(argv):
    (asked,) = keys_of(type="api_call", tool_calls=[{"name": "bash", "arguments": {"command": COMMAND}}])["calls"]
    assert keys_of(type="exec", argv=argv)["action"] == asked["action"]


def test_without_its_sandbox_codexs_launcher_is_no_command():
    assert keys_of(type="exec", argv=[*CODEX_SETUP, "/bin/bash", "/bin/bash", "-c", CODEX_SCRIPT])["kind"] == SHELL


@pytest.mark.parametrize("folder", [".claude/worktrees", ".codex/worktrees", ".local/share/opencode/worktree"])
def test_an_edit_in_an_agents_worktree_is_work_and_its_other_files_are_not(folder):
    assert keys_of(type="write", path=f"/home/u/{folder}/fix/README.md")["role"] != "state"
    assert keys_of(type="write", path=f"/home/u/{folder.rpartition('/')[0]}/plans/a.md")["role"] == "state"


@pytest.mark.parametrize(
    ("line", "hands_over"),
    [
        ("opencode", True),
        ("opencode --log-level debug run update the docs", True),
        ("opencode run --standalone go", False),
        ("opencode service stop", False),
        ("codex -a never 'run exec now'", True),
        ("codex resume --last", True),
        ("codex -m gpt-5 exec resume --last", False),
        ("codex --version", False),
        ("openclaw agent --message go", True),
        ("openclaw status", False),
        ("claude-code --model opus --bg go", True),
        ("claude-code go", False),
    ],
)
def test_which_commands_hand_their_work_to_a_running_server(line, hands_over):
    program, *arguments = shlex.split(line)
    assert PROFILES[program].client.hands_over(arguments) == hands_over
