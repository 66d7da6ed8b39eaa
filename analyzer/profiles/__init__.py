"""One profile for each known agent. A new agent is one file and one line here."""

from collections.abc import Mapping

from analyzer.profiles import (
    aider,
    browser_use,
    claude_code,
    cline,
    codex,
    common,
    copilot_cli,
    cursor,
    frameworks,
    gemini_cli,
    hermes,
    mini_swe_agent,
    openclaw,
    opencode,
    openhands,
    pi,
    qwen_code,
)
from analyzer.profiles.profile import Profile

__all__ = ["HOOKS", "PROFILES", "Profile", "with_additions"]

PROFILES = {
    "common": common.PROFILE,
    "claude-code": claude_code.PROFILE,
    "codex": codex.PROFILE,
    "gemini-cli": gemini_cli.PROFILE,
    "opencode": opencode.PROFILE,
    "mini-swe-agent": mini_swe_agent.PROFILE,
    "openhands": openhands.PROFILE,
    "pi": pi.PROFILE,
    "browser-use": browser_use.PROFILE,
    "cline": cline.PROFILE,
    "copilot-cli": copilot_cli.PROFILE,
    "cursor": cursor.PROFILE,
    "hermes": hermes.PROFILE,
    "openclaw": openclaw.PROFILE,
    "qwen-code": qwen_code.PROFILE,
    "aider": aider.PROFILE,
    "frameworks": frameworks.PROFILE,
}
HOOKS = {profile.programs[0]: profile.hooks for profile in PROFILES.values() if profile.hooks}


def with_additions(additions: Mapping[str, Profile]) -> dict[str, Profile]:
    """A user's profile adds to the built-in one of the same name."""
    return PROFILES | {name: PROFILES.get(name, Profile()) + profile for name, profile in additions.items()}
