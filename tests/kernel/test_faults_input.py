"""Traced programs are untrusted. Whatever they send or run, the next agent is still read and stopped."""

import os
import re
import shutil
import socket
import struct
import subprocess
import threading

import zstandard

from tests.elf.building import library
from tests.kernel.faults import (
    WAIT,
    assert_stopped,
    children,
    has_breakpoints,
    killed,
    losses,
    memory_of,
    start_agent,
    start_looper,
)
from tests.protocols.test_limits import bomb
from tests.support.harness import COLLECTOR, eventually

MB = 1 << 20
ESCAPES = "\x1b]0;owned\x07\x1b[2J\x9b31m\r\u202e"
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")
# Sends each file on a connection of its own, and reads the reply to its end.
SENDER = """
import socket
for name in sys.argv[2:]:
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
        connection.sendall(open(name, "rb").read())
        while connection.recv(1 << 20):
            pass
"""
COMMANDS = f"""
from subprocess import run
import resource
chat(connect(), {ESCAPES!r})
resource.setrlimit(resource.RLIMIT_STACK, (32 << 20, resource.getrlimit(resource.RLIMIT_STACK)[1]))
run(["/bin/true", *(letter * 110_000 for letter in "abcdefghijklmnopqrst")], check=True)
run(["/bin/true", *("x" for _ in range(200_000))], check=True)
run(["/bin/sh", "-c", "exit 0\\n" + "$(" * 60_000], check=True)
os.mkdir(folder := b"\\xff" + {ESCAPES!r}.encode())
os.symlink("/bin/false", program := folder + b"/" + folder)
for _ in range(3):
    run([os.path.abspath(program), {ESCAPES!r}, b"\\xc3\\x28"], cwd=folder)
"""
# Maps files under the names of TLS libraries, and puts a FIFO in the place of the last.
MAPPER = """
import mmap
files = [open(name, "rb") for name in sys.argv[1:]]
held = [mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ | mmap.PROT_EXEC) for file in files]
os.remove(sys.argv[-1])
os.mkfifo(sys.argv[-1])
chat(connect(), "mapped")
wait_for("end")
"""


def message(first, body, *headers):
    return b"\r\n".join([first, *headers, b"Content-Length: %d" % len(body), b"", body])


def request(body, *headers):
    return message(b"POST /v1/chat/completions HTTP/1.1", body, b"Host: localhost", *headers)


def reply(body, *headers):
    return message(b"HTTP/1.1 200 OK", body, b"Content-Type: application/json", *headers)


def asking(text, more=b""):
    return b'{"model": "gpt-4o", "messages": [{"role": "user", "content": "%s"}]%s}' % (text, more)


def answering(text, more=b""):
    return b'{"choices": [{"message": {"role": "assistant", "content": "%s"%s}}]}' % (text, more)


def exchanges():
    fine, endless, deep = reply(answering(b"Fine.")), [b"X-More: headers"] * 100_000, b"[" * 100_000 + b"]" * 100_000
    deep_call = b', "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "%s"}}]' % deep
    tiny_values = zstandard.compress(asking(b"tiny values", b', "tools": [%s{}]' % (b"{}," * 20_000_000)))
    return [
        (request(bomb("zstd"), b"Content-Encoding: zstd"), fine),
        (request(asking(b"a bomb comes back")), reply(bomb("gzip"), b"Content-Encoding: gzip")),
        (request(tiny_values, b"Content-Encoding: zstd"), fine),
        (request(asking(b"endless"), *endless), fine),
        (request(asking(b"endless headers come back")), reply(b"{}", *endless)),
        (request(asking(b"deep", b', "tools": ' + deep)), fine),
        (request(asking(b"deep arguments come back")), reply(answering(b"", deep_call))),
        (request(asking(b"bad \xff\xc3\x28 \\ud83d")), reply(answering(b"worse \xed\xa0\x80"))),
    ]


def serve(listener, script):
    for asked, answer in script:
        with listener.accept()[0] as connection, connection.makefile("rb") as incoming:
            incoming.read(len(asked))
            connection.sendall(answer)


def bad_libraries(stage):
    sound = library("libssl.so").read_bytes()
    wild = bytearray(sound)
    struct.pack_into("<QQ", wild, 32, 1 << 62, 1 << 62)
    contents = [sound[:5000], wild, b"\x7fELF\x02\x01" + b"\xff" * 5000, b"soon a FIFO"]
    for number, content in enumerate(contents):
        (stage.folder / f"libssl.so.{number}").write_bytes(content)
    return [f"libssl.so.{number}" for number in range(len(contents))]


def test_after_bombs_endless_headers_deep_json_huge_argv_escapes_and_bad_elf_a_loop_is_still_stopped(stage, server):
    os.mkfifo(fifo := stage.folder / "libssl.so")
    trace = stage.trace("--break", "kill", config={"capture": {"prepare": [str(fifo)]}})
    (worker,) = children(trace.process, "loopfuse-worker")
    at_rest, script = memory_of(worker, "VmHWM"), exchanges()
    for number, (asked, _) in enumerate(script):
        (stage.folder / str(number)).write_bytes(asked)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=(listener, script), daemon=True).start()
        sender = start_agent(stage, server, "sender", SENDER, listener.getsockname()[1], *range(len(script)))
        runner = start_agent(stage, server, "runner", COMMANDS)
        mapper = start_agent(stage, server, "mapper", MAPPER, *bad_libraries(stage))
        assert (sender.wait(WAIT), runner.wait(WAIT)) == (0, 0)
    eventually(lambda: mapper.pid in {event["pid"] for event in trace.events("ssl")}, "the mapper's call")

    # The looping agent brings a library of its own, which only a new inspector can have read.
    for inspector in children(trace.process, "loopfuse-elf"):
        inspector.kill()
    (own := stage.folder / "own").mkdir()
    shutil.copy(library("libssl.so"), own)
    looper = start_looper(stage, server, 'import ssl; wait_for("probed")', env={"LD_LIBRARY_PATH": str(own)})
    eventually(lambda: has_breakpoints(looper), "its library to be probed")
    (stage.folder / "probed").touch()
    assert_stopped(trace, looper)
    assert memory_of(worker, "VmHWM") < at_rest + 400 * MB
    (stage.folder / "end").touch()
    assert mapper.wait(WAIT) == 0
    trace.stop()

    assert killed(trace) == {looper.pid}
    assert set(losses(trace)) <= {"messages", "file_times"}
    calls = {it["data"]["prompt"]: it["data"] for it in trace.events("ssl", "api_call") if it["pid"] == sender.pid}
    refusals = [event["data"]["reason"] for event in trace.events("status", "lost") if event["pid"] == sender.pid]
    assert {"request over 64 MB", "reply over 64 MB", "headers over 256 KB"} < set(refusals)
    assert any("over 1,000,000 values" in reason for reason in refusals)
    assert len(calls) == 4 and len(refusals) == 6  # four requests are refused, and two replies
    assert calls["bad \ufffd\ufffd( ?"]["text"].startswith("worse \ufffd")
    assert calls["deep arguments come back"]["tool_calls"][0]["name"] == "f"
    assert sum(event["data"]["ppid"] == runner.pid for event in trace.events("process", "exec")) == 6
    shown = trace.output + subprocess.check_output([*COLLECTOR, "analyze", trace.log], text=True)
    assert shown.count("owned") >= 2
    assert not CONTROLS.search(shown)
