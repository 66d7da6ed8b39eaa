"""Real users, and what each of them can read of a host-wide log."""

import os
import tempfile
from pathlib import Path

import pytest

from tests.sinks.users import ANN, BOB, CAROL, WATCHED, readable_by, run_agents


@pytest.mark.parametrize("file_system", ["tmpfs", "ramfs"])  # with access control lists, and without
def test_whoever_ran_sudo_reads_no_other_users_events_even_in_a_log_that_was_theirs(stage, file_system):
    folder = Path(tempfile.mkdtemp(dir="/run"))
    assert stage.run("mount", "-t", file_system, "-o", "mode=755", "none", folder) == 0
    (log := folder / "run.log").write_text('{"v":1}\n')
    os.chown(log, ANN, ANN)
    trace = stage.trace(*WATCHED, log=log, env={"SUDO_UID": str(ANN), "SUDO_GID": str(ANN)})
    run_agents(log)
    trace.stop()

    assert [readable_by(uid, folder) for uid in (ANN, BOB, CAROL)] == [{ANN}, {BOB}, set()]
    assert (folder / "run.log.1").read_text() == '{"v":1}\n'
    assert stage.run("umount", folder) == 0
