"""Habits that many agents share."""

from analyzer.profiles.profile import BuiltInProfile

_SHELL_TOOLS = (
    "bash", "sh", "shell", "terminal", "run", "exec", "execute", "run_command", "run_shell", "run_bash",
    "execute_command", "execute_shell", "shell_command", "run_terminal_cmd", "local_shell",
)  # fmt: skip
_LOGS_AND_CACHES = (
    "*.log", "*.log.[0-9]*", "*.out", "*.err", "*/log/*", "*/logs/*", "*[/_.-]log.txt", "*.jsonl", "*.ndjson",
    "*.pid", "*.lock", "*.tmp", "*.swp", "*.pyc", "*.pyc.*", "*-wal", "*-shm", "*-journal", "*_history",
    "*/__pycache__/*", "*/.cache/*", "*/.*_cache/*", "*/.git/*", "*/.npm/*", "*/.local/state/*", "*/.coverage*",
    "/dev/*", "/proc/*", "*.state", "*heartbeat", "*/.agent/*",
)  # fmt: skip
_NOTES = ("state", "history", "session", "checkpoint", "memory", "trajectory", "transcript", "messages", "heartbeat")

HOOK = r"\bcollector hooks run\b"


def beside_worktrees(folder: str) -> str:
    """A glob for the folder, less names that begin with w: an edit under "worktrees" or "worktree" is work."""
    return f"{folder}/[!w]*"


PROFILE = BuiltInProfile(
    folders=(
        ".local/bin",
        "bin",
        ".npm-global/bin",
        ".npm-packages/bin",
        ".bun/bin",
        ".yarn/bin",
        ".nix-profile/bin",
        ".nvm/versions/node/*/bin",
        ".local/share/fnm/node-versions/*/installation/bin",
        ".asdf/installs/nodejs/*/bin",
        ".local/share/mise/installs/*/*/bin",
        ".volta/tools/image/node/*/bin",
        ".volta/tools/image/packages/*/*/bin",
    ),
    shell_tools=tuple(f"{tool}.{name}" for tool in _SHELL_TOOLS for name in ("command", "cmd", "script", "input")),
    idle_tools=("think", "thought", "todo", "update_todo_list"),
    state_files=(
        *_LOGS_AND_CACHES,
        *(f"*[/_.-]{name}.{kind}" for name in _NOTES for kind in ("json", "txt", "db", "sqlite", "pkl")),
    ),
    reminders=(
        r"(?s)<environment_details>(?:(?!<environment_details>).)*?</environment_details>",
        r"(?s)\[loopfuse\](?:(?!\[loopfuse\]).)*?\[/loopfuse\]",
        r"<hook_context>\s{0,20}</hook_context>",  # what is left around it
    ),
    failures=(r"E[A-Z]{3,12}: [a-z][a-z -]{5,50}, [a-z]+\b.*\Z",),  # only a system call's error, in Node's words
    result_noise=(r"\A\(no output\)",),
    summaries=(
        r"(?i)summary of ((the |our |your |this )?(\w+ )?(conversation|session|work so far|progress|history)\b"
        r"|previous|earlier)",
        r"(?i)(conversation|context|session) (summary|(was |has been )?compacted|(was|has been) summari[sz]ed)",
        r"(?i)summary so far\b|\A\W{0,3}summary\W{0,3}[:>\n]",
    ),
)
