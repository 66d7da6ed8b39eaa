"""What `collector trace` says when it cannot start, and how its log survives."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from collector.host import paths
from tests.support.harness import COLLECTOR, PATIENCE, read_events

WITHOUT_BCC = "mount -t tmpfs none /usr/lib/python3/dist-packages/bcc"
WITHOUT_BTF = "mount -t tmpfs none /sys/kernel/btf"
WITHOUT_ROOT = "import os, collector.cli.trace, collector.root.tracer; os.setuid(65534); collector.cli.main()"
LOOP = "import os\nfor n in range(300): os.system(f'/bin/true {n}')"


def refusal(stage, *argv):
    process = stage.start(*argv, stderr=subprocess.PIPE, text=True)
    said = process.communicate(timeout=60 * PATIENCE)[1]
    assert (process.returncode, said.count("\n")) == (2, 1), said
    return said


def on_a_host(change, *argv):
    return ["unshare", "--mount", "sh", "-c", f'{change} && exec "$@"', "sh", *argv]


def test_each_reason_not_to_start_gets_one_sentence_and_its_fix(stage):
    trace = [*COLLECTOR, "trace", "--duration", "1"]
    (stage.folder / "link.jsonl").symlink_to(precious := stage.write("precious", "keep me"))
    (stage.folder / "real").mkdir()
    (stage.folder / "planted").symlink_to("real")
    os.lchown(stage.folder / "planted", 4321, 4321)
    os.mkfifo(stage.folder / "fifo")

    assert "Run: sudo collector trace" in refusal(stage, sys.executable, "-c", WITHOUT_ROOT, "trace")
    assert "apt-get install python3-bpfcc" in refusal(stage, *on_a_host(WITHOUT_BCC, *trace))
    assert "CONFIG_DEBUG_INFO_BTF" in refusal(stage, *on_a_host(WITHOUT_BTF, *trace))
    assert "contians" in refusal(stage, *trace, "--process-filter", "exec.contians('x')")
    assert "no such process" in refusal(stage, *trace, "--pid", "99999")
    assert "no such program" in refusal(stage, *trace, "--", "no-such-agent")
    for log, cause in {
        "missing/run.jsonl": "folder does not exist",
        "/sys/fs/cgroup/run.jsonl": "Read-only",
        "link.jsonl": "symbolic link",
        "planted/run.jsonl": "symbolic link",
        "fifo": "not a plain file",
        "precious": "not a Loopfuse log",
    }.items():
        said = refusal(stage, *trace, "--log-file", log)
        assert cause in said
        assert "--log-file" in said
    assert precious.read_text() == "keep me"


def test_the_log_is_roots_whoever_ran_sudo_and_parsing_is_not_done_as_root(stage):
    trace = stage.trace(env={"SUDO_UID": "4321", "SUDO_GID": "4321"})

    assert (trace.log.stat().st_uid, trace.log.stat().st_mode & 0o777) == (0, 0o600)
    assert {child.uids() for child in psutil.Process(trace.process.pid).children()} == {(65534,) * 3}
    assert "another collector" in refusal(
        stage,
        *COLLECTOR,
        "trace",
        "--log-file",
        trace.log,
    )
    trace.stop()


def test_all_traces_share_the_default_log_and_a_command_beside_its_holder_gets_its_own(stage):
    def trace_as(uid):
        user = {"SUDO_UID": str(uid), "SUDO_GID": str(uid)}
        assert stage.run(*COLLECTOR, "trace", "--duration", "0.1", "--no-ssl", env=user) == 0

    def logs():
        return {path.name: (path.stat().st_uid, len(read_events(path, "status", "start"))) for path in folder.iterdir()}

    shutil.rmtree(folder := Path(paths.LOG).parent, ignore_errors=True)  # the isolation's own
    for uid in (4321, 4321, 4322):
        trace_as(uid)
    service = stage.trace("--no-ssl", log=paths.LOG)
    assert logs() == {"events.jsonl": (0, 4)}

    assert "another collector" in refusal(stage, *COLLECTOR, "trace", "--no-ssl")
    launcher = stage.start(*COLLECTOR, "trace", "--no-ssl", "--", "sh", "-c", "exit 7", stderr=subprocess.PIPE)
    said = launcher.communicate(timeout=60 * PATIENCE)[1].decode()
    (own,) = folder.glob("events-*.jsonl")
    assert (launcher.returncode, f"Logging to {own}" in said, logs()[own.name]) == (7, True, (0, 1))
    service.stop()


def test_a_full_disk_and_a_blocked_output_do_not_stop_the_breaker(stage):
    (disk := stage.folder / "disk").mkdir()
    assert stage.run("mount", "-t", "tmpfs", "-o", "size=16k", "tmpfs", disk) == 0
    reading, blocked = os.pipe2(os.O_NONBLOCK)
    while True:
        try:
            os.write(blocked, b"x" * 4096)
        except BlockingIOError:
            break
    os.set_blocking(blocked, True)
    flags = ["--comm", "python", "--break", "kill", "--log-file", disk / "run.jsonl"]
    trace = stage.start(*COLLECTOR, "trace", *flags, stdout=blocked, stderr=subprocess.PIPE, text=True)
    assert "ready" in trace.stderr.readline()
    stuck = LOOP + "\nimport time\nfor n in range(100): os.system('/bin/false'); time.sleep(0.3)"

    assert stage.run(sys.executable, "-c", stuck) == -signal.SIGKILL
    trace.terminate()
    assert "log events" in trace.communicate(timeout=60 * PATIENCE)[1]
    os.close(reading)
