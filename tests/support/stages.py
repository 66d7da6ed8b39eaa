"""The fixtures of tests that run a whole collector, one after another in the same isolation."""

import contextlib
import os
import shutil
import subprocess

import psutil
import pytest

from collector.host import paths
from collector.isolation import is_isolated
from tests.support.harness import Stage


@contextlib.contextmanager
def leaving_nothing():
    """Tests share an isolation, and must not meet each other's files, mounts and orphans."""
    if not is_isolated():  # host_wide: PID 1 is systemd
        yield
        return
    mounted, running = mounts(), psutil.Process(1).children()
    absent = [
        folder for folder in map(os.path.dirname, (paths.CONTROL_SOCKET, paths.LOG)) if not os.path.exists(folder)
    ]
    yield
    for orphan in set(psutil.Process(1).children()) - set(running):
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in (orphan, *orphan.children(recursive=True)):
                process.kill()
    for _, folder in reversed([mount for mount in mounts() if mount not in mounted]):
        subprocess.run(["umount", "--lazy", "--no-canonicalize", folder], capture_output=True)
    for folder in absent:
        shutil.rmtree(folder, ignore_errors=True)


def mounts():
    """The id and the place of each."""
    with open("/proc/self/mountinfo") as table:
        return [(row[0], row[4]) for row in map(str.split, table)]


@pytest.fixture
def stage(tmp_path):
    with leaving_nothing(), Stage(tmp_path) as stage:
        yield stage


@pytest.fixture(scope="class")
def shared_stage(tmp_path_factory):
    """For a collector that the tests of a class share: starting one is half the cost of a short test."""
    with leaving_nothing(), Stage(tmp_path_factory.mktemp("shared")) as stage:
        yield stage
