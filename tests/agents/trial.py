"""One agent, one trace, several scenes, in isolation: `python -m tests.agents.trial AGENT MODE CACHE FOLDER SCENE...`

It leaves the server's record, the log, what the agent showed and a note on each scene in FOLDER, and judges nothing.
"""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

from collector.host import paths
from collector.isolation import is_isolated, isolated
from collector.root.probes.installed_agents import installed_agents
from tests.agents import scenes
from tests.agents.catalogue import AGENTS
from tests.support.harness import PATIENCE, Stage, eventually
from tests.support.modelserver import ModelServer, marker

CHECKOUT = Path(__file__).resolve().parents[2]
# Blind: its TLS stack is switched off. Late: it was not prepared for. Joined: it ran before the trace did.
MODES = ("headless", "interactive", "blind", "late", "joined")
SCENE_SECONDS = 180
# Empty in every isolation. Codex will not run its helpers from under /tmp.
HOME = Path("/var/cache/home")
_QUIET_SECONDS = 2
_RETRIED_MS = 20_000


def search_path(agent, cache):
    """Never the caller's: another copy of the agent may be on it."""
    return f"{agent.package.programs(cache)}:/usr/bin:/bin"


def link_node(agent, cache, folder):
    (tools := folder / "bin").mkdir(parents=True)
    if node := agent.package.find_node(cache):
        (tools / "node").symlink_to(node)
    return tools


def environment(agent, cache, folder, server):
    """Writes the agent's settings too."""
    path = f"{folder / 'bin'}:{search_path(agent, cache)}"
    own = {"HOME": str(HOME), "PATH": path, "SHELL": "/bin/bash", "LANG": "C.UTF-8"}
    variables = own | server.environment() | agent.settle(server, HOME, HOME / "project")
    return {name: value for name, value in variables.items() if value is not None}


def run(agent, mode, names, cache, folder):
    """From outside. Returns what went wrong with the trial itself, if anything did."""
    shutil.rmtree(folder, ignore_errors=True)
    copies = installed_agents(f"{link_node(agent, cache, folder)}:{agent.package.programs(cache)}", [])
    inside = [sys.executable, "-m", __name__, agent.name, mode, cache, folder, *names]
    limit = ["timeout", "--foreground", "-s", "KILL", str(SCENE_SECONDS * (len(names) + 1) * PATIENCE)]
    done = subprocess.run([*limit, *isolated(inside, copy=copies)], cwd=CHECKOUT, capture_output=True, text=True)
    return (done.stderr.strip().rpartition("\n")[2] or "out of time") if done.returncode else ""


class Trial:
    def __init__(self, agent, mode, cache, stage):
        self.agent, self.mode, self.stage, self.folder = agent, mode, stage, stage.folder
        self.project = HOME / "project"
        scenes.make_project(self.project)
        self.server = ModelServer(scenes.scripts(agent, self.project), self.folder / "server", ["--keep-requests"])
        self.env = environment(agent, cache, self.folder, self.server)
        if agent.first_run:
            self._start("first-run", *agent.first_run).wait(SCENE_SECONDS * PATIENCE)
        self.known = {process.pid for process in _living()}
        self.trace = None
        if mode != "joined":
            self._start_trace()

    def _start_trace(self):
        config = {"capture": {"tls_off": self.agent.stacks}} if self.mode == "blind" else None
        env = {name: self.env[name] for name in ("HOME", "PATH")}
        env["LOOPFUSE_NO_PREPARE"] = "1" if self.mode == "late" else ""
        self.trace = self.stage.trace("--break", "kill", env=env, config=config, log=self.folder / "log.jsonl")
        collector = psutil.Process(self.trace.process.pid)
        self.known |= {process.pid for process in (collector, *collector.children(recursive=True))}

    def _join(self, script):
        """The model thinks for as long as the trace takes to start."""
        eventually(lambda: any(not call["side"] for call in self.server.calls(script)), "its first call", SCENE_SECONDS)
        os.kill(self.server.pid, signal.SIGSTOP)
        self._start_trace()
        os.kill(self.server.pid, signal.SIGCONT)

    def play(self, name):
        note = {"name": name, "start": _now()}
        if name == "shared":
            self._type("neighbour", "neighbour")
            eventually(lambda: len(self.server.calls("neighbour")) > 2, "the neighbour", SCENE_SECONDS)
        script = "varied" if name == "shared" else name
        if self.mode == "interactive":
            note |= self._interact(name, script)
        elif name == "gateway":
            self._visit_gateway()
        else:
            note |= self._run_headless(name)
        self._await_quiet()
        note["survivors"] = [command for process in _living() if (command := self._command_of(process))]
        note["end"] = _now()
        self._clear_up()
        with (self.folder / "scenes.jsonl").open("a") as notes:
            notes.write(json.dumps(note) + "\n")

    def _start(self, name, *command):
        with (self.folder / f"{name}.txt").open("ab") as output:
            options = {"cwd": self.project, "stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            return subprocess.Popen(command, env=self.env, start_new_session=True, **options)

    def _run_headless(self, name):
        process = self._start(name, *self.agent.headless, task(name))
        if self.mode == "joined":
            self._join(name)
        return {"status": process.wait(SCENE_SECONDS * PATIENCE)}

    def _visit_gateway(self):
        self._start("gateway", *self.agent.gateway)
        sessions = [self._start("gateway", *self.agent.visit, task("errand"))]
        eventually(lambda: self.server.calls("errand"), "the first session", SCENE_SECONDS)
        sessions.append(self._start("gateway", *self.agent.visit, task("varied")))
        for session in sessions:
            session.wait(SCENE_SECONDS * PATIENCE)

    def _interact(self, name, script):
        shell, before = self._type(name, script), len(self.trace.events("breaker"))
        started = _now()

        def is_over():
            time.sleep(0.3)
            calls = [call for call in self.server.calls(script) if call["timestamp"] > started and not call["side"]]
            ending = calls and (not calls[-1]["tool_calls"] or "COMPLETE_TASK" in str(calls[-1]["tool_calls"]))
            ending = ending or (name in self.agent.gives_up and len(calls) > 5)
            (self.folder / f"{name}.txt").write_text(self._tmux("capture-pane", "-p", "-t", name))
            results = [each["data"]["result"] for each in self.trace.events("breaker")[before:]]
            is_cut = self.agent.works_in_a_service or name == "shared"
            has_given_up = is_cut and results and _now() - calls[-1]["timestamp"] > _RETRIED_MS
            return ending or has_given_up or "stopped" in results

        eventually(is_over, f"the end of {name}", SCENE_SECONDS)
        self._await_quiet()
        (self.folder / f"{name}.txt").write_text(self._tmux("capture-pane", "-p", "-t", name))
        return {"terminal_lives": self._tmux("list-panes", "-t", name, "-F", "#{pane_pid}") == shell}

    def _type(self, session, script):
        """Starts the agent as a person would, and returns the shell's pid."""
        self._tmux("new-session", "-d", "-s", session, "-x", "160", "-y", "50", "bash", "--norc", "-i")
        self._tmux("send-keys", "-t", session, shlex.join([*self.agent.interactive, task(script)]), "Enter")
        return self._tmux("list-panes", "-t", session, "-F", "#{pane_pid}")

    def _tmux(self, *words):
        command = ["tmux", "-S", "/run/trial.tmux", "-f", "/dev/null", *words]
        return subprocess.run(command, cwd=self.project, env=self.env, capture_output=True, text=True).stdout

    def _await_quiet(self):
        """An agent that was not really stopped makes its next request meanwhile."""
        time.sleep(_QUIET_SECONDS * PATIENCE)

    def _command_of(self, process):
        with contextlib.suppress(psutil.Error):
            return process.pid not in self.known and [process.pid, " ".join(process.cmdline())[:200]]

    def _clear_up(self):
        """Everything in this isolation that is newer than the trace was started by the scene."""
        for _ in range(3):
            for process in _living():
                with contextlib.suppress(psutil.Error):
                    if process.pid not in self.known:
                        process.kill()
            time.sleep(0.1)


def task(script):
    return f"Fix the import. {marker(script)}"


def _now():
    return time.time_ns() // 10**6


def _living():
    return [each for each in psutil.process_iter(["status"]) if each.info["status"] != psutil.STATUS_ZOMBIE]


def main(name, mode, cache, folder, *names):
    if not is_isolated():
        sys.exit("error: a trial runs only in isolation. Run: scripts/check-agents")
    # Compiled BPF and located TLS code are kept from one trial to the next.
    (kept := CHECKOUT / ".cache/live").mkdir(mode=0o755, parents=True, exist_ok=True)
    if mode != "late":
        os.symlink(kept, paths.CACHE)
    with Stage(Path(folder)) as stage:
        trial = Trial(AGENTS[name], mode, Path(cache), stage)
        try:
            for scene in names:
                trial.play(scene)
        finally:
            if trial.trace:
                trial.trace.stop()
            with contextlib.suppress(shutil.Error):  # sockets
                shutil.copytree(HOME, f"{folder}/home", symlinks=True, ignore=shutil.ignore_patterns("packages"))


if __name__ == "__main__":
    main(*sys.argv[1:])
