"""Serves the worker's requests. Each is checked against root's own table of processes."""

import pickle
import socket
from dataclasses import dataclass, field, replace

from analyzer.printable import printable
from collector import messages
from collector.dashboard.process import Dashboard
from collector.host import allowed, procfs
from collector.host.channel import MESSAGE_BYTES
from collector.messages import Answer, Request
from collector.root.bpf.kernel import Kernel
from collector.root.enforce.enforcer import Enforcer
from collector.root.logfile import LogFile
from collector.root.spending_files import SpendingFiles
from collector.root.supervisors import Supervisor
from collector.root.transcript_access import TranscriptAccess
from collector.root.watch.files import Files
from collector.root.watch.processes import Process, Processes
from collector.root.watch.sockets import listening_ports


@dataclass
class Services:
    kernel: Kernel
    processes: Processes
    files: Files | None
    log: LogFile
    dashboard: Dashboard | None
    enforcer: Enforcer
    spending: SpendingFiles
    transcripts: TranscriptAccess
    supervisor: Supervisor
    is_ready: bool = False
    failure: str = ""  # why the worker could not start
    counts: dict[str, int] | None = None  # set once the worker has finished
    _agents: set[int] = field(default_factory=set)

    def serve_one(self, channel: socket.socket) -> bool:
        """Says whether the worker is still there."""
        try:
            if not (message := channel.recv(MESSAGE_BYTES)):
                return False
            try:
                answer = self._serve(messages.decode_request(message)) or Answer()
            except (OSError, ValueError, LookupError, OverflowError, RecursionError) as error:
                answer = Answer(failed=str(error))
            files = [] if answer.file is None else [answer.file]
            socket.send_fds(channel, [pickle.dumps(replace(answer, file=None))], files)
        except OSError:
            return False
        return True

    def on_exit(self, process: Process) -> None:
        if process.pid in self._agents:
            self._agents.discard(process.pid)
            if not self._agents and self.files:
                self.files.uncover()

    def _serve(self, request: Request) -> Answer | None:
        match request:
            case messages.Ready():
                self.is_ready = True
            case messages.Failed(reason):
                self.failure = printable(reason, 1000)
            case messages.Finished(counts):
                self.counts = counts
            case messages.Alive():
                self.supervisor.alive()
            case messages.IgnoreStream(stream, requests):
                self.kernel.ignore_stream(stream, requests)
            case messages.ListPorts(pid):
                return Answer(ports=listening_ports(pid)[:1000] if self._is_watched(pid) else [])
            case messages.WatchFiles(pid):
                if self.files and self._is_watched(pid):
                    self._agents.add(pid)
                    self.files.cover(pid)
            case messages.FindFolder(pid):
                return Answer(paths=[procfs.link(pid, "cwd")] if self._is_watched(pid) else [])
            case messages.RenewLog(rotate):
                if self.log.renew(rotate=rotate):
                    if self.dashboard:
                        self.dashboard.follow(self.log.descriptor)
                    return Answer(file=self.log.descriptor)
            case messages.OpenLogCopy(uid):
                return Answer(file=self.log.open_copy(uid))
            case messages.Save(name, chunk, is_last):
                self.spending.save(name, chunk, is_last)
            case messages.ListAllowed(uid):
                return Answer(allowed=allowed.read(uid)[: allowed.MOST_OF_A_USER])
            case messages.KeepAllowed(uid) | messages.Forget(uid) if not self.enforcer.is_serving(uid):
                return Answer(failed="nobody has asked for it")
            case messages.KeepAllowed(uid, repetition, command):
                allowed.add(allowed.Allowed(uid, repetition, command))
            case messages.Forget(uid, repetition):
                allowed.remove(uid, repetition)
            case messages.ListTranscripts(pid):
                return Answer(paths=self.transcripts.held_by(pid))
            case messages.OpenTranscript(pid, path):
                return Answer(file=self.transcripts.open(pid, path))
            case _:
                return self.enforcer.serve(request)
        return None

    def _is_watched(self, pid: int) -> bool:
        process = self.processes.tree.get(pid)
        return bool(process and process.watched)
