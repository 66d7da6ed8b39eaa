"""What the kernel side sees, and what it must not."""

import os
import shutil
import signal
import sys

import pytest

from tests.kernel.faults import HASH_MAPS, descriptors, has_breakpoints
from tests.kernel.programs import BUILT, CHAT, HELLO
from tests.support.harness import COLLECTOR, PATIENCE, eventually, read_events
from tests.support.modelserver import ModelServer, certificates


@pytest.fixture(scope="module")
def server():
    with ModelServer(HELLO) as server:
        yield server


def client(stage, server, body, *prefix, env=None):
    """Starts a Python program that has CHAT's functions."""
    program = stage.write(f"client{len(list(stage.folder.glob('client*.py')))}.py", CHAT + body)
    return stage.start(*prefix, sys.executable, program, env=server.environment() | (env or {}))


def prompts(trace):
    return [event["data"]["prompt"] for event in trace.events("ssl", "api_call")]


def libssl():
    import ssl  # noqa: F401

    with open("/proc/self/maps") as maps:
        return next(line.split()[-1] for line in maps if "/libssl.so" in line)


@pytest.mark.core
def test_a_command_is_logged_with_its_whole_argv_folder_and_ending(stage):
    stage.write("a_script_with_a_very_long_name.sh", "#!/bin/sh\nsleep 0.3\nexit 42\n")
    (stage.folder / "deep/er").mkdir(parents=True)
    stage.write(
        "agent.py",
        """
        import subprocess
        subprocess.run(["../../a_script_with_a_very_long_name.sh", "two words", "", "é"], cwd="deep/er")
        subprocess.run(["/bin/true", *(f"{n:0100000}" for n in range(15)), b"\\xff"], cwd="/run")
        subprocess.run(["/bin/sh", "-c", "kill -SEGV $$"])
        """,
    )
    trace = stage.trace("--comm", "python", "--content", "full")
    agent = stage.start(sys.executable, "agent.py")
    agent.wait()
    trace.stop(signal.SIGINT)

    script, large, crash = (e for e in trace.events("process", "exec") if e["data"]["ppid"] == agent.pid)
    ends = {event["pid"]: event["data"] for event in trace.events("process", "exit")}
    assert script["data"]["argv"] == ["../../a_script_with_a_very_long_name.sh", "two words", "", "é"]
    assert script["data"]["path"] == str(stage.folder / "a_script_with_a_very_long_name.sh")
    assert (script["data"]["cwd"], script["data"]["uid"]) == (str(stage.folder / "deep/er"), 0)
    assert (ends[script["pid"]]["exit_code"], ends[script["pid"]]["signal"]) == (42, None)
    assert ends[script["pid"]]["duration_ms"] >= 300
    assert large["data"]["argv"] == ["/bin/true", *(f"{n:0100000}" for n in range(15)), "\ufffd"]
    assert large["data"]["cwd"] == "/run"
    assert (ends[crash["pid"]]["exit_code"], ends[crash["pid"]]["signal"]) == (None, signal.SIGSEGV)
    assert trace.events("status", "stop")
    assert "Nothing was lost" in trace.output
    assert trace.log.stat().st_mode & 0o777 == 0o600


@pytest.mark.core
def test_a_command_that_is_given_input_is_told_from_one_that_inherits_it(stage):
    given = "echo x | cat -; cat - <lines; cat - <<<x; x=$(echo x | cat -)"
    inherited = "cat -u; cat -u </dev/null; echo x | while read x; do cat -u; done"
    stage.write("lines", "x\n")
    stage.write("feeder", f"#!/bin/bash\n{given}\n{inherited}\ntrue\n")
    trace = stage.trace("--comm", "feeder")
    with open(stage.folder / "lines") as lines:
        assert stage.run("./feeder", stdin=lines) == 0
    trace.stop()
    cats = [(it["data"]["exec"], it["data"].get("input_from")) for it in trace.events("process", "exec")][1:]
    assert cats == [("cat -", "shell")] * 4 + [("cat -u", None)] * 3


@pytest.mark.core
def test_flags_select_by_long_name_and_by_user(stage):
    shutil.copy("/bin/sleep", stage.folder / "a_program_with_a_long_name")
    shutil.copy("/bin/sleep", stage.folder / "a_program_with_another_name")
    by_name = stage.trace("--comm", "a_program_with_a_long_name", "--no-ssl")
    by_user = stage.trace("--uid", "4321", "--no-ssl")
    wanted = stage.start("./a_program_with_a_long_name", "0.1")
    other = stage.start("./a_program_with_another_name", "0.1")
    users = stage.start("/bin/sleep", "0.1", user=4321, cwd="/")
    for process in (wanted, other, users):
        process.wait()

    assert [e["agent"] for e in by_name.stop().events("agent", "start")] == [f"a_program_with_a_long_name-{wanted.pid}"]
    assert [e["agent"] for e in by_user.stop().events("agent", "start")] == [f"sleep-{users.pid}"]


def test_one_write_of_nearly_32_megabytes_arrives_whole(stage, server):
    trace = stage.trace("--content", "full")
    body = 'chat(connect(), "".join(f"{n:07} " * 100 for n in range(41_900)))'
    assert client(stage, server, body).wait() == 0
    trace.wait_for("ssl", "api_call")
    trace.stop()

    assert [prompt.strip() for prompt in prompts(trace)] == ["".join(f"{n:07} " * 100 for n in range(41_900)).strip()]
    assert "Nothing was lost" in trace.output


@pytest.mark.core
def test_agents_that_were_already_running_are_picked_up(stage, server):
    body = """
both = connect(), connect(os.environ["MODEL_PLAIN_URL"])
for connection in both:
    chat(connection, "before")
open("connected", "w").close()
wait_for("go")
for connection, text in zip(both, ("over TLS", "in plain")):
    chat(connection, text)
os.system("/bin/true")
"""
    agent = client(stage, server, body, env={"MODEL_PLAIN_URL": server.plain_url})
    eventually((stage.folder / "connected").exists)
    trace = stage.trace()
    (stage.folder / "go").touch()
    assert agent.wait() == 0
    trace.stop()

    assert prompts(trace) == ["over TLS", "in plain"]
    assert [event["pid"] for event in trace.events("agent", "start")] == [agent.pid]
    assert ["/bin/true"] in [event["data"]["argv"] for event in trace.events("process", "exec")]


def test_what_does_not_fit_in_the_ring_is_counted_and_the_next_call_is_right(stage, server):
    trace = stage.trace(config={"capture": {"ring_megabytes": 1}})
    body = """
connection = connect()
chat(connection, "x" * 8_000_000)
open("sent", "w").close()
wait_for("go")
chat(connection, "small")
"""
    trace.process.send_signal(signal.SIGSTOP)
    agent = client(stage, server, body)
    eventually((stage.folder / "sent").exists)
    trace.process.send_signal(signal.SIGCONT)
    trace.wait_for("status", "lost")
    (stage.folder / "go").touch()
    assert agent.wait() == 0
    trace.stop()

    lost = sum(event["data"]["counts"].get("content_bytes", 0) for event in trace.events("status", "lost"))
    assert 7_000_000 < lost < 8_010_000
    assert prompts(trace)[-1] == "small"
    assert "content bytes" in trace.output


def test_a_library_under_any_path_is_read_even_when_deleted_and_is_let_go_afterwards(stage, server):
    for folder in ("upgraded", "new"):
        (stage.folder / folder).mkdir()
        shutil.copy(libssl(), stage.folder / folder)
    body = 'import ssl\nopen("loaded", "w").close()\nwait_for("go")\nchat(connect(), os.environ["LD_LIBRARY_PATH"])'
    old = client(stage, server, body, env={"LD_LIBRARY_PATH": "upgraded"})
    eventually((stage.folder / "loaded").exists)
    shutil.rmtree(stage.folder / "upgraded")
    trace = stage.trace()

    def held():
        links = (f"/proc/{trace.process.pid}/fd/{name}" for name in os.listdir(f"/proc/{trace.process.pid}/fd"))
        return " ".join(map(os.path.realpath, links))

    new = client(stage, server, body, env={"LD_LIBRARY_PATH": "new"})
    eventually(lambda: "/new/libssl" in held(), "the new library to be found")
    assert "/upgraded/libssl" in held()
    assert client(stage, server, "time.sleep(0.5)").wait() == 0
    (stage.folder / "go").touch()
    assert (old.wait(), new.wait()) == (0, 0)
    eventually(lambda: "/upgraded/libssl" not in held(), "the deleted library to be let go")

    assert sorted(prompts(trace.stop())) == ["new", "upgraded"]


def test_traffic_that_cannot_be_read_is_reported_with_its_process_and_reason(stage, server):
    trace = stage.trace(config={"capture": {"tls_off": ["openssl"]}})
    agent = client(stage, server, 'chat(connect(), "unread"); time.sleep(0.5)')
    assert agent.wait() == 0
    (blind,) = trace.wait_for("status", "blind")
    trace.stop()

    assert blind["pid"] == agent.pid
    assert "capture.tls_off" in blind["data"]["reason"]
    assert blind["data"]["peer"].endswith(server.url[server.url.rindex(":") :])
    assert f"pid {agent.pid}" in trace.output
    assert prompts(trace) == []


def test_calls_on_a_containers_own_loopback_are_seen(stage):
    inside = f"""
import sys; sys.path.insert(0, {os.getcwd()!r})
from tests.support.modelserver import ModelServer, certificates
os.system("ip link set lo up")
with ModelServer({HELLO!r}) as server:
    os.environ.update(server.environment())
    chat(connect(server.plain_url), "in plain")
    chat(connect(server.url), "over TLS")
"""
    trace = stage.trace()
    assert stage.run("unshare", "--net", "--pid", "--fork", sys.executable, stage.write("in.py", CHAT + inside)) == 0

    assert prompts(trace.stop()) == ["in plain", "over TLS"]


def test_more_processes_than_any_map_has_slots_blind_nothing(stage, server):
    """Each of them leaves a connection behind that is never freed. A stand-in library spares them the handshake."""
    trace = stage.trace(config={"capture": {"prepare": [str(BUILT / "libssl.so")], "map_entries": 1024}})
    maps = [facts for facts in descriptors(trace.process.pid).values() if facts.get("map_type") in HASH_MAPS]
    assert stage.run(BUILT / "forks", max(int(facts["max_entries"]) for facts in maps) + 200) == 0
    assert client(stage, server, 'chat(connect(), "still seen")').wait() == 0

    assert prompts(trace.stop()) == ["still seen"]


def test_an_agents_writes_renames_and_deletes_and_its_use_of_the_host_are_logged(stage):
    (folder := stage.folder / "own").mkdir()
    assert stage.run("mount", "-t", "tmpfs", "tmpfs", folder) == 0
    stage.write(
        "agent.py",
        """
        import os, time
        held = b"x" * 50_000_000
        time.sleep(1)
        open("own/a", "w").close()
        time.sleep(0.7)
        os.rename("own/a", "own/b")
        time.sleep(0.7)
        os.remove("own/b")
        """,
    )
    trace = stage.trace(
        "--comm", "python", config={"capture": {"whole_filesystems": [str(folder)], "sample_seconds": 1}}
    )
    agent = stage.start(sys.executable, "agent.py")
    trace.wait_for("agent", "start")
    assert stage.run("touch", "own/not-an-agents") == 0
    assert agent.wait() == 0
    trace.stop()

    changes = [(event["data"]["type"], event["data"]["path"]) for event in trace.events("file")]
    assert changes == [("write", f"{folder}/a"), ("rename", f"{folder}/b"), ("delete", f"{folder}/b")]
    assert trace.events("file", "rename")[0]["data"]["old_path"] == f"{folder}/a"
    assert max(event["data"]["rss_bytes"] for event in trace.events("agent", "sample")) > 50_000_000


@pytest.mark.core
def test_a_process_outside_the_collectors_namespace_is_neither_logged_nor_signalled(stage, server):
    """The canary loops just as the agent inside does, under the same name and on the same probed library."""
    body = """
for attempt in range(int(os.environ["ATTEMPTS"])):
    chat(connect(), os.environ["WHO"])
    os.system("/bin/false " + os.environ["WHO"])
    time.sleep(0.2)
"""
    program = stage.write("looper.py", CHAT + body)
    inner = f"""
        {" ".join(COLLECTOR)} trace --comm python --break kill --log-file inner.jsonl 2>inner.out & collector=$!
        until grep -q ready inner.out; do kill -0 $collector || exit 1; sleep 0.1; done
        touch traced; WHO=insider ATTEMPTS=50 {sys.executable} {program}; echo $? >status
        until [ -e done ]; do sleep 0.1; done; kill $collector; wait $collector
    """
    env = server.environment()
    namespace = stage.start("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", inner, env=env)
    eventually((stage.folder / "traced").exists)
    assert stage.run(sys.executable, program, env=env | {"WHO": "canary", "ATTEMPTS": "15"}) == 0
    eventually((stage.folder / "status").exists)
    (stage.folder / "done").touch()
    assert namespace.wait(60 * PATIENCE) == 0

    log = (stage.folder / "inner.jsonl").read_text()
    assert (stage.folder / "status").read_text() == "137\n"
    assert "insider" in log
    assert "canary" not in log
    assert len(read_events(stage.folder / "inner.jsonl", "agent", "start")) == 1


def test_a_busy_server_loses_its_probes_while_agents_on_the_same_library_keep_theirs(stage, server):
    source = f"""
import socket, ssl
listener = socket.create_server(("127.0.0.1", 0))
serving, asking = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context()
serving.load_cert_chain("{certificates.BUILT}/server.pem")
up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
ends = asking.wrap_bio(down, up, server_hostname="localhost"), serving.wrap_bio(up, down, server_side=True)
for end in ends * 2:
    try:
        end.do_handshake()
    except ssl.SSLWantReadError:
        pass
for _ in range(3000):
    for _ in range(100):
        ends[1].write(b"a page")
    down.read()
    time.sleep(0.03)
"""
    trace = stage.trace()
    busy = client(stage, server, source)
    agent = client(stage, server, 'connection = connect()\nwait_for("go")\nchat(connection, "still seen")')

    eventually(lambda: has_breakpoints(busy) is False, "the server to be spared")
    eventually(lambda: has_breakpoints(agent), "the agent to have probes of its own")
    assert has_breakpoints(busy) is False
    (stage.folder / "go").touch()
    assert agent.wait() == 0

    crowd = [
        client(stage, server, 'connection = connect()\nwait_for("all")\nchat(connection, "one")') for _ in range(9)
    ]
    eventually(lambda: has_breakpoints(busy), "a crowd to bring the probes for all back")
    (stage.folder / "all").touch()
    assert [member.wait() for member in crowd] == [0] * 9
    assert prompts(trace.stop()) == ["still seen"] + ["one"] * 9


def test_a_noisy_process_cannot_crowd_another_out_of_the_ring(stage, server):
    trace = stage.trace(config={"capture": {"ring_megabytes": 4}})
    trace.process.send_signal(signal.SIGSTOP)
    noisy = client(stage, server, "c = connect()\nfor n in range(40): chat(c, str(n) * 200_000)")
    assert noisy.wait() == 0
    quiet = client(stage, server, 'chat(connect(), "quiet " * 30_000)')
    assert quiet.wait() == 0
    trace.process.send_signal(signal.SIGCONT)
    trace.stop()

    (call,) = (event["data"] for event in trace.events("ssl", "api_call") if event["pid"] == quiet.pid)
    assert (call["text"], call["status"]) == ("Hello.", 200)
    assert "content bytes" in trace.output


def test_a_reply_that_another_thread_reads_before_the_write_returns_still_follows_its_request(stage):
    """The stand-in library's write returns only when the reader is done, as a preempted one does by chance."""
    shutil.copy(BUILT / "slow/libssl.so", stage.folder)
    program = r"""
        import ctypes, json, threading, time
        ssl = ctypes.CDLL("./libssl.so")
        def exchange(asked, answered):
            writer = threading.Thread(target=ssl.SSL_write, args=(1, asked, len(asked)))
            writer.start()
            time.sleep(0.1)
            ssl.SSL_read(1, answered, 0)
            writer.join()
        def frame(message, mask):
            return bytes([0x81, len(text := json.dumps(message).encode()) | len(mask) * 32]) + mask + text
        upgrade = b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
        exchange(b"GET /v1/responses HTTP/1.1\r\nHost: x\r\n" + upgrade, b"HTTP/1.1 101 OK\r\n" + upgrade)
        exchange(
            frame({"type": "response.create", "model": "gpt-4o", "input": "hello"}, bytes(4)),
            frame({"type": "response.completed", "response": {"usage": {"input_tokens": 7, "output_tokens": 3}}}, b""),
        )
    """
    trace = stage.trace(config={"capture": {"prepare": [str(stage.folder / "libssl.so")]}})
    assert stage.run(sys.executable, stage.write("agent.py", program)) == 0

    (call,) = (event["data"] for event in trace.stop().events("ssl", "api_call"))
    assert (call["prompt"], call["input_tokens"], call["output_tokens"]) == ("hello", 7, 3)


def test_a_request_that_a_kill_cuts_off_is_no_loss_and_one_left_unfinished_is(stage, server):
    body = """
chat(connection := connect(), "whole")
connection.send(b"POST /v1/chat/completions HTTP/1.1\\r\\nHost: localhost\\r\\nContent-Length: 500\\r\\n\\r\\n")
"""
    trace = stage.trace()
    killed, leaving = (client(stage, server, body + end) for end in ("os.kill(os.getpid(), 9)", "os._exit(0)"))
    assert (killed.wait(), leaving.wait()) == (-signal.SIGKILL, 0)
    assert prompts(trace.stop()) == ["whole"] * 2
    assert [event["pid"] for event in trace.events("status", "lost")] == [leaving.pid]
