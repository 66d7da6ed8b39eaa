"""Root opens a transcript for the worker. The agent here is a sleeping process of another user."""

import os
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from analyzer.profiles import PROFILES
from analyzer.readers.transcript import Origin
from collector.host import procfs
from collector.host.programs import Program
from collector.host.selection import ProcessSelection
from collector.root.transcript_access import TranscriptAccess
from collector.root.watch.processes import Process, Processes
from collector.worker.transcript_sources import Database
from tests.readers import transcripts as story
from tests.support.harness import eventually

USER = 54321


class Agent:
    def __init__(self, home, pid):
        self.home, self.pid, self.folder = home, pid, home / ".claude/projects/p"
        program = Program(("claude",), comm="claude", environment=f"HOME={home}\0".encode())
        processes = Processes(ProcessSelection(), lambda notice: None)
        processes.tree.add(process := Process(pid, 1, procfs.stat(pid).birth, USER, program, watched=True))
        self.process, self.access = process, TranscriptAccess(processes, PROFILES.values())

    def read(self, path):
        return os.pread(self.access.open(self.pid, str(path)), 100, 0)


def owned(path, text="mine", owner=USER):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.chown(path, owner, owner)
    path.chmod(0o600)
    return path


@pytest.fixture
def agent():
    with tempfile.TemporaryDirectory() as folder:
        (home := Path(folder).resolve()).chmod(0o755)
        with owned(home / ".claude/projects/p/held.jsonl").open() as held:
            sleeper = subprocess.Popen(["sleep", "60"], user=USER, group=USER, stdin=held, cwd="/")
        yield Agent(home, sleeper.pid)
        sleeper.kill()
        sleeper.wait()


def test_the_agents_own_transcripts_are_opened_and_root_is_itself_again(agent):
    assert agent.access.held_by(agent.pid) == [str(agent.folder / "held.jsonl")]
    assert agent.read(owned(agent.folder / "s/subagents/a.jsonl")) == b"mine"
    assert owned(agent.home / "roots", "root's", owner=0).read_text() == "root's"


def plant(agent, kind):
    private, path = owned(agent.home / "private/notes.jsonl"), agent.folder / "s.jsonl"
    if kind == "outside its profile":
        return private
    if kind == "by way of ..":
        return f"{agent.folder}/../../../private/notes.jsonl"
    if kind == "in a linked folder":
        (agent.folder / "s").symlink_to(private.parent)
        return agent.folder / "s/notes.jsonl"
    if kind == "in a folder closed to it":
        owned(agent.folder / "s/a.jsonl").parent.chmod(0o700)
        return agent.folder / "s/a.jsonl"
    makers = {
        "a symbolic link": lambda: path.symlink_to(private),
        "a hard link": lambda: os.link(private, path),
        "another user's": lambda: owned(path, owner=0).chmod(0o644),
        "unreadable to it": lambda: owned(path).chmod(0),
        "a pipe": lambda: (os.mkfifo(path), os.chown(path, USER, USER)),
    }
    makers[kind]()
    return path


@pytest.mark.parametrize(
    "kind",
    [
        *("outside its profile", "by way of ..", "in a linked folder", "in a folder closed to it"),
        *("a symbolic link", "a hard link", "another user's", "unreadable to it", "a pipe"),
    ],
)
def test_no_other_file_is_opened(agent, kind):
    path = plant(agent, kind)
    with pytest.raises((PermissionError, NotADirectoryError)):
        agent.read(path)


def test_nothing_is_opened_for_a_process_that_is_not_watched(agent):
    agent.process.watched = False
    with pytest.raises(ProcessLookupError):
        agent.read(agent.folder / "held.jsonl")


def test_a_database_gives_the_sessions_of_the_folder_that_its_agent_has_changed_to(agent):
    agent.process.program = replace(agent.process.program, argv=("opencode", "/"), comm="opencode", cwd="/before")
    path = owned(agent.home / ".local/share/opencode/opencode.db", "")
    with story.database(path, story.OPENCODE2_SCHEMA) as writer:
        for row in story.opencode2_rows():
            writer.execute(*row)
        writer.execute("UPDATE session_v2 SET directory = '/'")
        for file in (path.parent, *path.parent.iterdir()):
            os.chown(file, USER, USER)
        source = Database(Origin("opencode", 0), agent.access.open(agent.pid, str(path)), 0)
        assert eventually(source.read)[0]["data"]["type"] == "api_call"
        source.close()
