"""The real worker, without BPF: it gets the messages that root would send, and a fake root records its requests.

    with Replay(tmp_path, "--break", "kill", config={"detection": {"break_after": 4}}) as trace:
        agent = trace.start("python3", "agent.py")
        agent.chat("Fix the import.").repeat(20, shell="./fail", result="Error: no data.json", code=1)
    assert [request.action for request in trace.requests(SendSignal)] == ["kill"]

The flags are those of `collector trace`. Everything happens within the call that causes it, and time passes only in
`wait`. `play` takes the bytes that a real client exchanged with `ModelServer(..., options=["--keep-bytes"])`.
"""

import base64
import dataclasses
import itertools
import json
import os
import shlex
import signal
from pathlib import Path

import msgspec

from collector import messages
from collector.cli import trace as trace_command
from collector.cli import trace_flags
from collector.config import load_config
from collector.config.secrets import with_secrets
from collector.host import records, spending
from collector.host.allowed import REPETITION, Allowed
from collector.host.programs import Program
from collector.messages import Answer
from collector.root.logfile import open_log
from collector.worker.main import Worker
from tests.support.harness import Trace

NOON = 1_790_000_000_000
_MS = 1_000_000
_NO_REAL_PID = 5_000_000  # above the kernel's limit, so /proc knows none of these
_TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]


class FakeClock:
    def __init__(self, epoch_ms):
        self.since_boot, self._epoch_ms, self._has_slept = 0, epoch_ms, False

    def set(self):
        pass

    def suspend(self, seconds):
        self.since_boot, self._has_slept = self.since_boot + seconds * 10**9, True

    def was_suspended(self):
        has_slept, self._has_slept = self._has_slept, False
        return has_slept

    def at(self, since_boot):
        return self._epoch_ms + since_boot // _MS

    def now(self):
        return self.at(self.since_boot)


class Replay(Trace):
    """It has a `Trace`'s `events`, `live_alerts` and `replayed_alerts`. What the worker prints goes to `capfd`.

    With `launched`, the first process that is started is the command of `trace -- CMD`. `saved` is that of an earlier
    Replay. Put an `Answer` in `answers`, under a kind of request, to have root refuse it.
    """

    def __init__(self, folder, *flags, config=None, launched=False, time=NOON, saved=None, service=False):
        self.log = Path(folder, "events.jsonl")
        # By default the audit would go to this machine's own journal.
        (file := Path(folder, "config.yaml")).write_text(json.dumps({"audit": {"to": "none"}} | (config or {})))
        given = ["--log-file", self.log, "--config", file, *flags]
        parsed = trace_command.command.make_context("trace", [str(word) for word in given]).params
        self.settings = dataclasses.replace(
            trace_flags.settings_from(parsed), launched=_NO_REAL_PID * launched, is_service=service
        )
        self.asked, self.answers, self.saved = [], {}, dict(saved or {})
        self.clock, self.processes, self.pids = FakeClock(time), {}, itertools.count(_NO_REAL_PID)
        self.connections, self._played = [], {}
        self._unsaved, self._doomed, self._is_stopped = "", [], False
        self._file = open_log(self.settings)
        self._worker = Worker(self.settings, self, os.dup(self._file.descriptor), self.clock)
        self._worker.start()
        books = [spending.AGENTS, *[spending.SHARED] * self.settings.breaker.budgets.are_set]
        self.tell(*(messages.Restored(name, spending.parse(self.saved.get(name, ""))) for name in books))
        self.tell(messages.Attached(0))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        if not self._is_stopped:
            self._is_stopped = True
            self._worker.finish()
            log, writers = self._file, self._worker._log._files()
            for descriptor in filter(None, [log._folder, log._last_copy, *(it.descriptor for it in [log, *writers])]):
                os.close(descriptor)  # as the collector's exit does
            assert not self.requests(messages.Finished)[0].counts.get("lost_to_faults"), "the worker had a fault"
        return self

    @property
    def time(self):
        return self.clock.since_boot

    def tell(self, *batch):
        """Hands root's messages to the worker. Processes that it has had killed then end."""
        self._worker.handle(batch)
        while self._doomed:
            self._doomed.pop().exit(killed_by=signal.SIGKILL)

    def wait(self, seconds):
        """Time passes, with root's tick at every full second; over a long wait, less often."""
        end, step = self.time + int(seconds * 1e9), 10**9 * max(1, int(seconds) // 100)
        for tick in range((self.time // 10**9 + 1) * 10**9, end + 1, step):
            self.clock.since_boot = tick
            self.tell(messages.Tick(tick, self._file.needs_care))
        self.clock.since_boot = end

    def start(self, *argv, uid=1501, selected=True, **traits):
        """A process that a flag selects. One that is not selected becomes an agent at its first model request."""
        return FakeProcess(self, None, argv, uid, selected, **traits)

    def control(self, command, name="", *, uid=0, inside=None, **more):
        """The answer on the control socket, for a person at a shell or for something `inside` a process."""
        lineage = ((9, False), *((it.pid, False) for it in inside.lineage)) if inside else ((9, False), (8, True))
        request = json.dumps({"command": command, "name": str(name), **more}).encode()
        self.tell(messages.Called(self.time, len(self.asked), uid, lineage, request))
        return self.requests(messages.Reply)[-1].answer

    def play(self, server, process):
        """The traffic that the model server has recorded since the last play, at its own pace, as that of `process`."""
        lines = [json.loads(line) for line in (server.folder / "bytes.jsonl").read_text().splitlines()]
        lines, self._played[server] = lines[self._played.get(server, 0) :], len(lines)
        connections, began = {}, self.time
        for line in lines:
            self.wait((began + line["time"] - lines[0]["time"] - self.time) / 1e9)
            connection = connections.setdefault(line["connection"], process.connect())
            if not line["data"]:
                connection.close()
            else:
                (connection.send if line["from_client"] else connection.receive)(base64.b64decode(line["data"]))

    def reload(self):
        """As at SIGHUP: the configuration and its secrets are read again."""
        file = load_config(self.settings.config_file)
        self.tell(messages.Reloaded(dataclasses.replace(file, notify=with_secrets(file.notify)), "reloaded"))

    def requests(self, kind):
        return [request for request in self.asked if isinstance(request, kind)]

    def actions(self, process=None):
        """The type and the result of each breaker event."""
        events = [event for event in self.events("breaker") if not process or event["pid"] == process.pid]
        return [(event["data"]["type"], event["data"]["result"]) for event in events]

    def ask(self, request):
        """Root's part. The request takes the same way through JSON as on the socket."""
        self.asked.append(request := messages.decode_request(msgspec.json.encode(request)))
        if type(request) in self.answers:
            return self.answers[type(request)]
        process = self.processes.get(getattr(request, "pid", 0))
        match request:
            case messages.RenewLog(rotate) if self._file.renew(rotate=rotate):
                return Answer(file=os.dup(self._file.descriptor))
            case messages.OpenLogCopy(uid) if copy := self._file.open_copy(uid):
                return Answer(file=os.dup(copy))
            case messages.Save(name, chunk, is_last):
                self._unsaved += chunk
                if is_last:
                    self.saved[name], self._unsaved = self._unsaved, ""
            case messages.ListPorts() if process:
                return Answer(ports=process.ports)
            case messages.SendSignal() | messages.Hold() if process:
                return self._act(request, process)
            case messages.Release(kind="pause") if process:
                for member in process.tree:
                    member.is_paused = False
            case messages.CutConnection() if process:
                for connection in self.connections:
                    connection.is_cut |= connection.process is process and connection.ports == request.ports
                return Answer([process.pid])
            case messages.ListAllowed(uid):
                return Answer(allowed=[it for it in self.saved.get("allowed", []) if uid in (None, it.uid)])
            case messages.KeepAllowed(uid, repetition, command) if REPETITION.fullmatch(repetition):
                self.saved["allowed"] = [*self.saved.get("allowed", []), Allowed(uid, repetition, command)]
            case messages.Forget(uid, repetition):
                self.saved["allowed"] = [it for it in self.saved["allowed"] if it[:2] != (uid, repetition)]
            case messages.Decide(pid):
                return Answer([pid])
        return Answer()

    def _act(self, request, process):
        if process.program.interactive:
            return Answer(spared="it is an interactive shell")
        tree = [process] if request.above else process.tree
        for member in () if self.settings.dry_run else tree:
            if isinstance(request, messages.Hold):
                member.is_paused |= request.kind == "pause"
            else:
                member.is_paused = False
                member.signals.append(request.action)
                self._doomed += [member] * (request.action == "kill")
        return Answer([member.pid for member in tree], is_dry=self.settings.dry_run)


class FakeProcess:
    """It catches SIGINT and SIGTERM. Paused or killed, it does nothing more."""

    def __init__(self, trace, parent, argv, uid, selected, cwd="/work", env=None, ports=(), **traits):
        self.trace, self.parent, self.uid, self.ports = trace, parent, uid, list(ports)
        self.pid, self.is_paused, self.signals = next(trace.pids), False, []
        environment = "".join(f"{name}={value}\0" for name, value in (env or {}).items()).encode()
        self.program = Program(argv, argv[0], cwd, os.path.basename(argv[0])[:15], environment=environment, **traits)
        trace.processes[self.pid] = self
        ppid, before = (parent.pid, parent.program) if parent else (1, Program())
        trace.tell(
            messages.Appeared(trace.time, self.pid, ppid, trace.time, uid, before, is_fork=True),
            messages.Executed(trace.time, self.pid, uid, self.program, selected, selected),
        )

    @property
    def name(self):
        return f"{self.program.name}-{self.pid}"

    @property
    def is_alive(self):
        return self.pid in self.trace.processes

    @property
    def is_running(self):
        return self.is_alive and not self.is_paused

    @property
    def lineage(self):
        return [self, *(self.parent.lineage if self.parent else ())]

    @property
    def tree(self):
        return [other for other in self.trace.processes.values() if self in other.lineage]

    def start(self, *argv, named=False, **traits):
        return FakeProcess(self.trace, self, argv, self.uid, named, **{"cwd": self.program.cwd} | traits)

    def run(self, command, code=0, *, times=1, seconds=0.1, **traits):
        """Runs a command to its end."""
        for _ in range(times):
            if self.is_running:
                child = self.start(*shlex.split(command), **traits)
                self.trace.wait(seconds)
                child.exit(code)

    def write(self, path):
        self.trace.tell(messages.Changed(self.trace.time, self.pid, "write", path))

    def exit(self, code=0, killed_by=0):
        if self.trace.processes.pop(self.pid, None):
            self.trace.tell(messages.Exited(self.trace.time, self.pid, killed_by or code << 8))

    def connect(self):
        return FakeConnection(self)

    def chat(self, prompt="Fix it.", **options):
        return FakeChat(self, prompt, **options)


class FakeConnection:
    """The plain text of one TLS connection. Its socket is reported behind its first write."""

    def __init__(self, process):
        self.process, self.handle, self._sent, self._received = process, next(process.trace.pids), 0, 0
        self.ports, self.is_cut = (self.handle, 443), False
        process.trace.connections.append(self)

    def send(self, data):
        self.process.trace.clock.since_boot = self.process.trace.time + 1
        self._tell(records.SENT, data, self._sent, self._received)
        if not self._sent:
            self._tell(records.SOCKET, b"", *self.ports)
        self._sent += len(data)

    def receive(self, data):
        self._tell(records.RECEIVED, data, self._sent, self._received)
        self._received += len(data)

    def close(self):
        self._tell(records.CLOSED, b"", self._sent, self._received)

    def _tell(self, kind, data, sent, received):
        trace, where = self.process.trace, {"sent": sent, "received": received, "size": len(data)}
        chunk = records.Chunk(kind, self.process.pid, trace.time, self.handle, self.handle, requests=1, **where)
        trace.tell(bytes(chunk) + data)


class FakeChat:
    """One conversation in Chat Completions, on a connection of its own. `calls` counts the requests that left.

    Like an SDK it tries a request three times, and then `has_failed`.
    """

    def __init__(
        self,
        process,
        prompt,
        model="gpt-4o",
        input_tokens=1000,
        output_tokens=0,
        key="",
        headers=None,
        session="",
        tools=_TOOLS,
    ):
        self.process, self.connection, self.calls = process, process.connect(), 0
        self.messages, self.headers = [{"role": "user", "content": prompt}], headers or {}
        self.has_failed, self.session, self.host = False, session, "api.openai.com"
        self._model, self._key, self._tools = model, key or "sk-made-up", tools
        self.usage = {"prompt_tokens": input_tokens, "completion_tokens": output_tokens}

    def say(self, prompt):
        self.messages.append({"role": "user", "content": prompt})
        self.has_failed = False
        return self

    def repeat(self, times, **turn):
        """`{turn}` in a text stands for the turn's number. Returns the count of calls so far."""
        for number in range(1, times + 1):
            self.turn(**json.loads(json.dumps(turn).replace("{turn}", str(number))))
        return self.calls

    def turn(self, shell="", result="", code=0, text="Done.", seconds=0.5, execs=True):
        """A request, a reply that takes `seconds`, and the command that the reply asks for."""
        if self.has_failed or not self.process.is_running or not any(self.ask(seconds) for _ in range(3)):
            return
        self.answer(shell, result, code, text, execs)

    def answer(self, shell="", result="", code=0, text="Done.", execs=True):
        name = f"call_{self.connection.handle}_{self.calls}"
        call = {"id": name, "type": "function", "function": {"name": "bash"}}
        call["function"]["arguments"] = json.dumps({"command": shell})
        reply = {"role": "assistant", **({"content": None, "tool_calls": [call]} if shell else {"content": text})}
        choice = {"index": 0, "message": reply, "finish_reason": "tool_calls" if shell else "stop"}
        answer = {"id": f"chatcmpl-{name}", "model": self._model, "choices": [choice], "usage": self.usage}
        head = "".join(["HTTP/1.1 200 OK", *(f"\r\n{header}: {value}" for header, value in self.headers.items())])
        self.connection.receive(_http(head, json.dumps(answer)))
        self.messages.append(reply)
        if shell:
            self.process.run(shlex.join(["sh", "-c", shell]), code, times=execs)
            self.messages.append({"role": "tool", "tool_call_id": name, "content": f"{result}\nExit code {code}"})

    def refuse(self, status, message):
        """A request, and the provider's refusal."""
        if self.ask(0.2):
            self.connection.receive(_http(f"HTTP/1.1 {status} Refused", json.dumps({"error": {"message": message}})))

    def ask(self, seconds):
        """Says whether the reply can come."""
        if not self.process.is_alive:
            return False
        self.calls += 1
        body = json.dumps({"model": self._model, "messages": self.messages, "tools": self._tools})
        head = f"POST /v1/chat/completions HTTP/1.1\r\nhost: {self.host}\r\nauthorization: Bearer {self._key}"
        self.connection.send(_http(head + f"\r\nx-session-id: {self.session}" * bool(self.session), body))
        self.has_failed = self.connection.is_cut
        if self.has_failed:
            self.connection.close()
            self.connection = self.process.connect()
        self.process.trace.wait(seconds)
        return self.process.is_alive and not self.has_failed


def _http(head, body):
    return f"{head}\r\ncontent-type: application/json\r\ncontent-length: {len(body.encode())}\r\n\r\n{body}".encode()
