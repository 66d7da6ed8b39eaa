import os
import signal
import subprocess
import sys

import psutil
import pytest

from collector.isolation import isolated

COUNT_INTERRUPTS = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
print("waiting", flush=True)
signal.sigwait({signal.SIGINT})
count = 1
while signal.sigtimedwait({signal.SIGINT}, 0.5):
    count += 1
raise SystemExit(40 + count)
"""
LIBSSL = "import ssl; print(next(line.split()[3:5] for line in open('/proc/self/maps') if '/libssl' in line))"
ASK = [sys.executable, "-c", "from collector.isolation import is_isolated; print(is_isolated())"]


def output(argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout.strip()


def test_an_isolated_command_sees_nothing_of_its_caller():
    script = """
        echo /proc/[0-9]*
        find "$HOME" /var/log /var/cache /sys/fs/cgroup -mindepth 1
        cat /proc/*/environ | tr '\\0' '\\n' | grep -E 'SECRET|WANTED' | sort -u
    """
    environment = {**os.environ, "SECRET": "1", "WANTED": "2"}
    processes, *rest = output(isolated(["sh", "-c", script], keep=["WANTED"]), env=environment).splitlines()
    assert len(processes.split()) == 2
    assert rest == ["WANTED=2"]


def test_the_only_network_is_a_working_loopback():
    script = """
import socket, psutil
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname())
print([name for name, state in psutil.net_if_stats().items() if state.isup])
"""
    assert output(isolated([sys.executable, "-c", script])) == "['lo']"


def test_tls_code_inside_is_another_inode_than_outside(tmp_path):
    assert output(isolated([sys.executable, "-c", LIBSSL])) != output([sys.executable, "-c", LIBSSL])
    program = tmp_path / "agent"
    program.write_text("TLS inside")
    look = ["sh", "-c", f"stat -c %d:%i {program}; cat {program}"]
    (inode, text), (outer_inode, _) = output(isolated(look, copy=[str(program)])).split("\n"), output(look).split("\n")
    assert (inode != outer_inode, text) == (True, "TLS inside")


def test_the_mark_holds_only_in_the_namespaces_that_were_made_for_it():
    assert output(isolated(ASK)) == "True"
    assert output(isolated(["unshare", "--net", *ASK])) == "False"
    assert output(isolated(["sh", "-c", 'umount -l /usr/lib/*/libssl.so.3 && exec "$@"', "sh", *ASK])) == "False"


@pytest.mark.parametrize(("script", "status"), [("exit 7", 7), ("kill -9 $$", 137), ("(sleep 500 &); exit 0", 0)])
def test_the_commands_status_comes_out_and_nothing_stays_behind(script, status):
    # A process left behind would hold the pipe open.
    assert subprocess.run(isolated(["sh", "-c", script]), stdout=subprocess.PIPE, timeout=120).returncode == status


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_ctrl_c_reaches_the_command_once(send):
    argv = isolated([sys.executable, "-c", COUNT_INTERRUPTS])
    with subprocess.Popen(argv, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        send(process.pid, signal.SIGINT)
        assert process.wait() == 41


def test_killing_the_isolation_ends_everything_inside():
    with subprocess.Popen(isolated(["sh", "-c", "echo; exec sleep 500"]), stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert len(psutil.Process(process.pid).children(recursive=True)) == 2
        process.kill()
        assert process.communicate(timeout=60)[0] == b""


def test_a_file_that_cannot_be_copied_stops_the_command():
    result = subprocess.run(isolated(["echo", "ran"], copy=["/no/such/file"]), capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert "/no/such/file" in result.stderr
