"""Install agent frameworks, or judge their traffic in scripted scenes. `scripts/check-frameworks` does both."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from collector.isolation import is_isolated, isolated
from tests.agents.catalogue import CACHE
from tests.frameworks.catalogue import FRAMEWORKS, Framework
from tests.replay.seam import Replay
from tests.support.modelserver import ModelServer, marker

PROGRAM = Path(__file__).resolve().parents[1] / "tests/frameworks/programs/agent.py"
NO_TELEMETRY = {
    "OTEL_SDK_DISABLED": "true",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "HF_HUB_OFFLINE": "1",
}


def first_criticals(framework: Framework, cache: Path, folder: Path) -> dict[str, int]:
    """The iteration at which each scene turns critical, or 0. The worker takes each scene for another process."""
    command = ["timeout", "300", framework.package.programs(cache) / "python", PROGRAM, framework.builder]
    shown, names = folder / "shown.txt", {}
    with ModelServer(framework.scripts(), folder, ["--keep-bytes"]) as server, Replay(folder, "--quiet") as trace:
        env = os.environ | server.environment() | NO_TELEMETRY | {"HOME": str(folder)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": shown.open("w")}
        with pipes["stderr"], subprocess.Popen(command, env=env, cwd=folder, text=True, **pipes) as agent:
            for scene, (steps, _) in framework.scenes.items():
                print(f"See to the matter of the billing team. {marker(scene)}", file=agent.stdin, flush=True)
                is_whole = agent.stdout.readline() and len(server.calls(scene)) == len(steps) + 1
                assert is_whole, f"{framework.builder} did not finish {scene}:\n{shown.read_text()[-500:]}"
                trace.play(server, process := trace.start("python3", "agent.py", selected=False))
                names[scene] = process.name
    assert len(trace.events("ssl", "api_call")) == len(server.calls()), f"calls of {framework.builder} were not read"
    alerts = [event for event in reversed(trace.events("alert")) if event["data"]["severity"] == "critical"]
    first = {alert["agent"]: alert["data"]["iterations"] for alert in alerts}
    return {scene: first.get(name, 0) for scene, name in names.items()}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/check-frameworks", description=__doc__)
    parser.add_argument("action", choices=["install", "check"])
    parser.add_argument("names", nargs="*", metavar="FRAMEWORK", help=f"default: all of {', '.join(FRAMEWORKS)}")
    parser.add_argument("--cache", type=lambda text: Path(text).resolve(), default=CACHE, help="of the installs")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.names if name not in FRAMEWORKS]:
        parser.error(f"no framework is named {unknown[0]}. Choose from: {', '.join(FRAMEWORKS)}")
    chosen = {name: FRAMEWORKS[name] for name in options.names or FRAMEWORKS}
    if options.action == "install":
        for framework in chosen.values():
            framework.package.install(options.cache)
        return 0
    if not is_isolated():
        return subprocess.call(isolated([sys.executable, "-m", "scripts.check_frameworks", *sys.argv[1:]]))
    print("| framework | version | scene | result |\n|---|---|---|---|")
    all_hold = True
    for name, framework in chosen.items():
        with tempfile.TemporaryDirectory() as folder:
            stops = first_criticals(framework, options.cache, Path(folder))
        for scene, stop in stops.items():
            limit = framework.scenes[scene][1]
            holds = 0 < stop <= limit if limit else not stop
            outcome = (f"critical at {stop}" if stop else "not stopped") + ("" if holds else ": WRONG")
            print(f"| {name} | {framework.package.version} | {scene} | {outcome} |", flush=True)
            all_hold &= holds
    return int(not all_hold)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except AssertionError as error:
        sys.exit(f"error: {error}")
