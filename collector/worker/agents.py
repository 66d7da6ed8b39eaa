"""Which agent each watched process belongs to, and the process, file and agent events that follow from that.

A process can be both a command of one agent and an agent itself. Its exec and exit then go to the outer agent, whose
step it is, and all that it does to its own.
"""

import os
import shlex
from fnmatch import fnmatchcase
from typing import Any

from collector.host.agent_table import AgentTable, LiveAgent, WatchedProcess
from collector.host.ancestors import Ancestor, nearest
from collector.host.channel import Root
from collector.messages import Appeared, Changed, Executed, Exited, FindFolder, WatchFiles
from collector.worker.clock import Clock
from collector.worker.pipeline import Pipeline
from collector.worker.sampling import STOPPED, SampleFilter, usage_of
from collector.worker.supervisors import Supervisors
from collector.worker.transcripts import Transcripts


class Agents:
    def __init__(
        self, table: AgentTable, pipeline: Pipeline, transcripts: Transcripts, clock: Clock, root: Root
    ) -> None:
        self._last_ended = table.last_ended
        self.tree, self.live = table.tree, table.live
        self._sample_filters: dict[LiveAgent, SampleFilter] = {}
        self._supervisors = Supervisors(clock)
        self._pipeline = pipeline
        self._transcripts = transcripts
        self._clock = clock
        self._root = root
        settings, profiles = pipeline.settings, pipeline.settings.profiles
        globs = [*(it.agent for it in settings.detection.overrides), *(it.agent for it in settings.breaker.rules)]
        self.unmatched = list(dict.fromkeys(filter(None, globs)))  # they have named no agent so far
        self._programs = {program for profile in profiles for program in profile.programs}
        self._profiles = profiles

    def on_appeared(self, message: Appeared) -> None:
        parent = self.tree.get(message.ppid)
        process = WatchedProcess(
            *(message.pid, message.ppid, message.birth, message.uid, message.program, message.is_fork, message.named),
            container=message.container or (parent.container if parent else ""),
            pod=message.pod or (parent.pod if parent else ""),
            ancestors=message.ancestors,
            belongs_to=parent.agent if parent and not parent.program.interactive else None,
        )
        if parent and not process.ancestors:
            process.ancestors = nearest((Ancestor.of(parent.pid, parent.birth, parent.program), *parent.ancestors))
        if parent:
            process.origin = parent.pid if parent.logged_under or parent.own else parent.origin
        self.tree.add(process)
        if message.selected and not process.belongs_to:
            self.promote(process, self._clock.at(message.time))

    def on_executed(self, message: Executed) -> None:
        if not (process := self.tree.get(message.pid)):
            return
        now, before = self._clock.at(message.time), process.program
        process.program, process.uid, process.named, process.is_fork = (
            message.program,
            message.uid,
            message.named,
            False,
        )
        # `#!/usr/bin/env python3` makes a second exec of the same script.
        is_replaced = (
            process.own and before.name != process.program.name and before.argv[:1] != process.program.argv[1:2]
        )
        if process.own and (is_replaced or process.program.interactive):
            self._transcripts.on_end(process.own, now)
            self._end(process.own, now, {})
        if process.belongs_to and process.belongs_to.has_ended and message.selected:
            process.belongs_to = None
        if not process.program.interactive and not process.agent and (message.selected or is_replaced):
            self.promote(process, now)
        elif process.belongs_to and (worker := self._wrapped_worker(process) or self._daemon_above(process)):
            self.promote(worker, now)
        if agent := process.belongs_to or process.own:
            self._transcripts.on_command(agent, now)
            self._log_exec(process, agent, now)

    def on_exited(self, message: Exited) -> None:
        if not (process := self.tree.get(message.pid)):
            return
        now, ending = self._clock.at(message.time), _ending(message.status) | ({"oom": True} if message.oom else {})
        if process.own:
            self._transcripts.on_end(process.own, now)
        if agent := process.logged_under or process.own:
            lived = max(message.time - process.birth, 0) // 1_000_000
            data = {"type": "exit", **ending, "duration_ms": lived, "command": shlex.join(process.program.argv)}
            self._pipeline.emit("process", now, data, pid=process.pid, comm=process.program.comm, agent=agent)
        if process.belongs_to:
            self._transcripts.on_command(process.belongs_to, now)
        if process.own:
            self._end(process.own, now, ending)
        self.tree.remove(process.pid)

    def on_changed(self, message: Changed) -> None:
        if (process := self.tree.get(message.pid)) and process.agent and not process.program.interactive:
            now = self._clock.at(message.time)
            old = {"old_path": message.old_path} if message.old_path else {}
            self._pipeline.emit_for(process, "file", now, {"type": message.change, "path": message.path, **old})
            if message.change == "write":
                self._transcripts.on_write(process, message.path, now)

    def promote(self, process: WatchedProcess, now: int, *, gateway: bool = False) -> LiveAgent:
        """Makes the process an agent, if it is not one yet."""
        if process.own:
            return process.own
        outer = process.belongs_to
        # Gemini CLI starts itself again as `node gemini`.
        scripts = sorted(self._programs & process.program.names()) if process.program.is_interpreter else []
        name = f"{scripts[0]}-{process.pid}" if scripts else process.program.name_with(process.pid)
        process.own = agent = self.live[name] = LiveAgent(name, process, gateway, born=self._clock.at(process.birth))
        agent.script, agent.run_name = process.program.script, self._pipeline.settings.name
        self.unmatched = [glob for glob in self.unmatched if not any(fnmatchcase(it, glob) for it in agent.names)]
        agent.is_server, agent.supervisor = self.is_server(process), self._supervisors.on_start(agent)
        for below in self.tree.descendants(process, stop_at=lambda it: it.program.interactive):
            if below.belongs_to is outer:
                below.belongs_to = agent
        self._root.ask(WatchFiles(process.pid))
        # A process may be started ahead of its task, and change to that task's folder later.
        agent.folder = next(iter(self._root.ask(FindFolder(process.pid)).paths), process.program.cwd)
        self._pipeline.masker.learn_environment(process.program.variables())
        data = {"type": "start", "command": shlex.join(process.program.argv), "uid": process.uid, "ppid": process.ppid}
        optional = {
            "cwd": agent.folder,
            "script": agent.script,
            "name": agent.run_name,
            "container": process.container,
            "parent_agent": outer and outer.name,
            "supervisor": agent.supervisor,
            "gateway": gateway,
        }
        self._pipeline.emit_for(
            process, "agent", now, data | {name: value for name, value in optional.items() if value}
        )
        return agent

    def sample(self, now: int, *, are_stopped: bool = False) -> None:
        for agent in list(self.live.values()):
            processes = [agent.process, *self.tree.descendants(agent.process, lambda it: it.program.interactive)]
            use = usage_of([process.pid for process in processes]) | (STOPPED if are_stopped else {})
            if not self._sample_filters.setdefault(agent, SampleFilter()).is_news(now, use):
                continue
            container = {"container": agent.process.container} if agent.process.container else {}
            self._pipeline.emit_for(agent.process, "agent", now, {"type": "sample", **use, **container})

    def is_server(self, process: WatchedProcess) -> bool:
        return any(profile.is_server(process.program.argv) for profile in self._profiles)

    def _wrapped_worker(self, process: WatchedProcess) -> WatchedProcess | None:
        """When the agent is only a shell or a launcher, the program under it that turns out to run commands."""
        assert process.belongs_to
        wrapper = process.belongs_to.process
        if process.belongs_to.has_ended or not (wrapper.program.is_shell or wrapper.program.is_launcher):
            return None
        topmost = None
        for above in self.tree.ancestors(process):
            if above is wrapper:
                break
            if not (above.is_fork or above.program.is_shell or above.program.is_launcher):
                topmost = above
        # Where a script's agent is known by its calls, its other interpreters are tools, such as a test runner.
        may_be_the_agent = topmost and topmost.program.is_interpreter and not process.belongs_to.child_has_called
        return topmost if topmost and (topmost.named or may_be_the_agent) else None

    def _daemon_above(self, process: WatchedProcess) -> WatchedProcess | None:
        """A fork that carries on an ended agent's program, as a daemon does. Only a live agent can be stopped.

        Where the program's calls can be read, the fork is found by its own.
        """
        if not (ended := process.belongs_to) or not ended.has_ended or ended.has_called:
            return None
        forks = [above for above in self.tree.ancestors(process) if above.is_fork and above.belongs_to is ended]
        return forks[-1] if forks and forks[-1].origin == ended.pid == process.origin else None

    def _log_exec(self, process: WatchedProcess, agent: LiveAgent, now: int, *, is_earlier: bool = False) -> None:
        program = process.program
        starter = next((it for it in self.tree.ancestors(process) if it.logged_under or it.own or not it.is_fork), None)
        if starter and starter.belongs_to is agent and not (starter.logged_under or starter.own):
            self._log_exec(starter, agent, now, is_earlier=True)  # or what it starts would pass for new commands
        known = (above.pid for above in self.tree.ancestors(process) if above.logged_under or above.own)
        # `sh -c 'server &'` may end before the server's exec. That is still its child, and no new command.
        is_orphan = process.origin and process.belongs_to and not self.tree.get(process.origin)
        data = {
            "type": "exec",
            "exec": shlex.join(program.argv),
            "argv": list(program.argv),
            "path": program.path,
            "ppid": process.origin if is_orphan else next(known, process.ppid),
            "uid": process.uid,
            "cwd": program.cwd,
            **({"earlier": True} if is_earlier else {}),
        }
        if program.has_input:
            parent = self.tree.get(process.ppid)
            data["input_from"] = "shell" if parent and parent.program.is_shell else "program"
        process.logged_under = agent
        if not program.argv:  # without their arguments, different commands would look like one
            self._pipeline.counts["lost_arguments"] += 1
            lost = {"type": "lost", "counts": {"arguments": 1}, "reason": "a command's arguments were dropped"}
            self._pipeline.emit("status", now, lost, pid=process.pid, comm=program.comm, agent=agent)
        self._pipeline.emit("process", now, data, pid=process.pid, comm=program.comm, agent=agent)

    def _end(self, agent: LiveAgent, now: int, ending: dict[str, Any]) -> None:
        self._pipeline.emit_for(agent.process, "agent", now, {"type": "end", **ending})
        agent.process.own, agent.has_ended = None, True
        self._last_ended.append(self.live.pop(agent.name))
        self._sample_filters.pop(agent, None)
        self._supervisors.on_end(agent, now)


def _ending(status: int | None) -> dict[str, Any]:
    if status is None:
        return {"exit_code": None, "signal": None}
    if os.WIFSIGNALED(status):
        return {"exit_code": None, "signal": os.WTERMSIG(status)}
    return {"exit_code": os.WEXITSTATUS(status), "signal": None}
