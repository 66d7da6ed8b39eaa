"""The agents: how each is installed, pointed at the model server with telemetry off, and asked for its tools."""

import json
import os
from pathlib import Path
from typing import Any

from tests.agents import unattended
from tests.agents.entry import Agent, Call, Package, Variables, call, save
from tests.support.modelserver import API_KEY, ModelServer

CACHE = Path(os.environ.get("LOOPFUSE_TEST_CACHE") or Path(__file__).resolve().parents[2] / ".cache") / "agents"


def _claude(server: ModelServer, home: Path, project: Path) -> Variables:
    state = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [API_KEY[-20:]], "rejected": []},
        "projects": {str(project): {"hasTrustDialogAccepted": True}},
    }
    save(home / ".claude.json", state)
    save(
        home / ".claude/settings.json", {"permissions": {"allow": ["Bash", "Edit", "Write"], "defaultMode": "default"}}
    )
    return {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}


_CODEX_CONFIG = """\
approval_policy = "never"
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = {{ exporter = "none", metrics_exporter = "none" }}
features = {{ plugins = false, apps = false }}
projects."{project}".trust_level = "trusted"
"""
_CODEX_PROVIDER = """\
model = "gpt-5.2"
model_provider = "loopback"

[model_providers.loopback]
name = "loopback"
base_url = "{url}/v1"
env_key = "CODEX_API_KEY"
wire_api = "responses"
"""


def _codex(name: str, title: str, wire: str, stack: str) -> Agent:
    """With its own provider, Codex has the model write JavaScript that calls its tools. With another, it does not."""
    is_own = wire == "websocket"

    def settle(server: ModelServer, home: Path, project: Path) -> Variables:
        config = _CODEX_CONFIG + ('openai_base_url = "{url}/v1"' if is_own else _CODEX_PROVIDER)
        save(home / ".codex/config.toml", config.format(url=server.url, project=project))
        save(home / ".codex/auth.json", {"auth_mode": "apikey", "OPENAI_API_KEY": API_KEY})
        # A CA that is given as a file makes Codex choose rustls.
        by_folder: Variables = {"SSL_CERT_FILE": None, "SSL_CERT_DIR": str(server.ca_dir)}
        return {"OPENAI_BASE_URL": None} | (by_folder if stack == "openssl" else {})

    def use(tool: str, argument: Any) -> Call:
        code = f"text(await tools.{tool}({json.dumps(argument)}));"
        return {"name": "exec", "arguments": code} if is_own else {"name": tool, "arguments": argument}

    def write(path: Path, line: str) -> Call:
        patch = f"*** Begin Patch\n*** Add File: {path.name}\n+{line}\n*** End Patch"
        return use("apply_patch", patch) if is_own else {"shell": f"apply_patch <<'EOF'\n{patch}\nEOF"}

    def delegate(task: str) -> list[Call]:
        if is_own:
            return [call("spawn_agent", task_name="survey", message=task, fork_turns="none"), call("wait_agent")]
        return [call("spawn_agent", message=task), {"shell": "sleep 4"}]

    return Agent(
        *(name, title, Package("@openai/codex", "0.177.3"), wire, ("openssl", "rustls"), settle),
        headless=("codex", "exec"),
        interactive=("codex",),
        write=write,
        background=lambda command: use("exec_command", {"cmd": command, "yield_time_ms": 1000}),
        delegate=delegate,
    )


def _gemini(server: ModelServer, home: Path, project: Path) -> Variables:
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
    }
    save(home / ".gemini/settings.json", settings)
    return {"GEMINI_CLI_TRUST_WORKSPACE": "true"}


def _opencode(server: ModelServer, home: Path, project: Path) -> Variables:
    provider = {"anthropic": {"options": {"baseURL": f"{server.url}/v1", "apiKey": API_KEY}}}
    config = {"model": "anthropic/claude-sonnet-4-5", "provider": provider, "enabled_providers": ["anthropic"]}
    off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE")
    return {"OPENCODE_CONFIG_CONTENT": json.dumps(config)} | {f"OPENCODE_DISABLE_{name}": "1" for name in off}


def _mini(server: ModelServer, home: Path, project: Path) -> Variables:
    return {"MSWEA_CONFIGURED": "true", "MSWEA_COST_TRACKING": "ignore_errors", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}


_MINI = ("mini", "-m", "openai/gpt-4o", "-y", "-l", "0")
_GEMINI = ("gemini", "--yolo", "-m", "gemini-2.5-pro")
_ALL = (
    Agent(
        *(
            "claude",
            "Claude Code",
            Package("@anthropic-ai/claude-code", "2.1.358"),
            "http/1.1",
            ("boringssl",),
            _claude,
        ),
        headless=("claude", "-p"),
        interactive=("claude",),
        write=lambda path, line: call("Write", file_path=str(path), content=line),
        background=lambda command: call("Bash", command=command, run_in_background=True),
        delegate=lambda task: [
            call("Agent", description="Survey", prompt=task, subagent_type="general-purpose", run_in_background=False)
        ],
    ),
    _codex("codex", "Codex, WebSocket", "websocket", "rustls"),
    _codex("codex-rustls", "Codex, HTTP on rustls", "h2", "rustls"),
    _codex("codex-openssl", "Codex, HTTP on OpenSSL", "http/1.1", "openssl"),
    Agent(
        *("gemini", "Gemini CLI", Package("@google/gemini-cli", "0.72.0"), "http/1.1", ("openssl",), _gemini),
        headless=(*_GEMINI, "-p"),
        interactive=(*_GEMINI, "-i"),
        write=lambda path, line: call("write_file", file_path=str(path), content=line),
        background=lambda command: call("run_shell_command", command=command, is_background=True),
        delegate=lambda task: [call("invoke_agent", agent_name="generalist", prompt=task)],
        gives_up=("loop",),
    ),
    Agent(
        *("opencode", "opencode", Package("opencode-ai", "1.19.5"), "http/1.1", ("boringssl",), _opencode),
        headless=("opencode", "run"),
        interactive=("opencode", "--prompt"),
        write=lambda path, line: call("write", filePath=str(path), content=line),
        delegate=lambda task: [call("task", description="Survey", prompt=task, subagent_type="general")],
    ),
    Agent(
        *("opencode2", "opencode 2", Package("@opencode/cli", "2.2.5"), "http/1.1", ("boringssl",), _opencode),
        headless=("opencode", "run"),
        interactive=("opencode", "--prompt"),
        write=lambda path, line: call("write", path=str(path), content=line),
        background=lambda command: call("shell", command=command, background=True),
        delegate=lambda task: [call("subagent", description="Survey", prompt=task, agent="general")],
        works_in_a_service=True,
    ),
    Agent(
        *("mini", "mini-swe-agent", Package("mini-swe-agent", "2.4.6", "pypi"), "http/1.1", ("openssl",), _mini),
        headless=(*_MINI, "--exit-immediately", "-t"),
        interactive=(*_MINI, "-t"),
        write=lambda path, line: {"shell": f"echo '{line}' > {path.name}"},
        # It has no sub-agents of its own, so it starts a second copy.
        delegate=lambda task: [
            {"shell": f"{' '.join(_MINI)} --exit-immediately -o sub.traj.json -t '{task}' >sub.log"}
        ],
        ending={"shell": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"},
    ),
)
AGENTS = {agent.name: agent for agent in (*_ALL, *unattended.ALL)}
