"""Install the agents, or put each through its trials and print the table. `scripts/check-agents` does both."""

import argparse
import sys
from pathlib import Path

from tests.agents import recorder, recordings, trial, unattended
from tests.agents.catalogue import AGENTS, CACHE
from tests.agents.entry import Agent
from tests.agents.verdict import verdicts
from tests.support.guest import continue_in_guest

HEADER = "| agent | version | mode | scene | calls | tokens | tool calls | result |\n|---|---|---|---|--:|--:|--:|---|"
SCENES = ("loop", "varied", "healthy", "shared", "edit", "gateway")


def scenes_of(agent: Agent, mode: str) -> list[str]:
    """Only a first run can be late or joined, and only Codex's terminals share a process."""
    if not agent.interactive:
        return recorder.scenes_of(agent) if mode == "headless" else []
    if mode in ("late", "joined"):
        return ["healthy" if mode == "late" else "varied"]
    if mode == "blind":
        return ["healthy", "varied"]  # opencode 2 would resume the killed loop beside the next scene
    is_shared = mode == "interactive" and agent.package.name == "@openai/codex"
    return ["loop", "varied", "healthy", *["shared"] * is_shared]


def check(agent: Agent, mode: str, options: argparse.Namespace) -> bool:
    folder = options.cache / "trials" / f"{agent.name}-{mode}"
    names = [name for name in scenes_of(agent, mode) if name in (options.scene or SCENES)]
    if not names:
        return True
    trouble = "" if options.again else trial.run(agent, mode, names, options.cache, folder)
    found = verdicts(agent, mode, folder)
    rows = [[each.name, *each.counts(), "; ".join([*(each.problems or ["holds"]), *each.remarks])] for each in found]
    for row in [*rows, *([["", "", "", "", trouble]] if trouble else [])]:
        print(f"| {' | '.join([agent.title, agent.package.version, mode, *row])} |", flush=True)
    return not trouble and bool(found) and not any(each.problems for each in found)


def record(agent: Agent, options: argparse.Namespace) -> bool:
    """Without a trace. Says whether all that its hooks were given reached the model."""
    kept = recorder.scenes_of(agent)
    folders = {name: options.cache / "recordings" / f"{agent.name}-{name}" for name in (*kept, "hooks")}
    for name in () if options.again else kept + ["hooks"] * bool(agent.hooks):
        recorder.run(agent, name, options.cache, folders[name])
    recordings.keep(agent.name, {name: folders[name] / "server" for name in kept})
    lost = recorder.lost_words(folders["hooks"]) if agent.hooks else []
    hooks = f"the model did not get {lost}" if lost else "nudges and refusals arrive" if agent.hooks else "no hooks"
    print(f"{agent.title} {agent.package.version}: recorded; {hooks}", flush=True)
    return not lost


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/check-agents", description=__doc__)
    parser.add_argument("action", choices=["install", "check"])
    parser.add_argument("agents", nargs="*", metavar="AGENT", help=f"default: all of {', '.join(AGENTS)}")
    parser.add_argument("--mode", action="append", choices=trial.MODES, help="default: all")
    parser.add_argument("--scene", action="append", choices=SCENES, help="default: all")
    parser.add_argument("--record", action="store_true", help="no trace: renew the replay tests' traffic, try hooks")
    parser.add_argument("--again", action="store_true", help="run nothing: judge what the last trials left")
    parser.add_argument("--cache", type=lambda text: Path(text).resolve(), default=CACHE, help="installs and trials")
    parser.add_argument("--here", action="store_true", help="load BPF on this kernel, and not in the guest")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.agents if name not in AGENTS]:
        parser.error(f"no agent is named {unknown[0]}. Choose from: {', '.join(AGENTS)}")
    agents = [AGENTS[name] for name in options.agents or AGENTS]
    if options.record:
        agents = [agent for agent in agents if agent in unattended.ALL]
    if options.action == "install":
        for agent in agents:
            agent.package.install(options.cache)
        return 0
    if options.record:
        held = [record(agent, options) for agent in agents]
        return int(not all(held))
    if not (options.here or options.again):
        continue_in_guest("scripts.agents", options.cache, {"chromium" for agent in agents if agent.browses})
    print(HEADER)
    held = [check(agent, mode, options) for agent in agents for mode in options.mode or trial.MODES]
    if not all(held):
        print(f"Logs, records and screens are in {options.cache / 'trials'}", file=sys.stderr)
    return int(not all(held))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except AssertionError as error:
        sys.exit(f"error: {error}")
