"""Real users, and what each of them can read of a host-wide log."""

import grp
import json
import os
import re
import subprocess
import urllib.request

import pytest

from collector.host import paths
from tests.kernel.test_service import service, systemctl
from tests.sinks.users import ANN, BOB, CAROL, WATCHED, as_user, output, plans_in, readable_by, run_agents
from tests.support.harness import PATIENCE, eventually


def addresses():
    journal = output(["journalctl", "--output=cat", "--unit=loopfuse"]).stdout
    return re.findall(r"dashboard at (\S+)", journal)


def events_on(address):
    with urllib.request.urlopen(address.replace("/?", "/events?"), timeout=60 * PATIENCE) as answer:
        return answer.read().decode()


@pytest.mark.host_wide
def test_under_the_service_users_read_their_own_events_a_group_all_and_the_dashboard_keeps_its_address(stage):
    subprocess.run(["groupadd", "--force", "loopfuse-readers"], check=True)
    readers, folder = [grp.getgrnam("loopfuse-readers").gr_gid], os.path.dirname(paths.LOG)
    with service(f"Environment='LOOPFUSE_FLAGS={' '.join(WATCHED)} --server'") as has_started:
        assert has_started
        with (said := stage.folder / "said").open("w") as file:
            for command in (["tail", "--all"], ["serve", "--port", "0"]):  # before Ann has any event
                stage.start(*as_user(ANN, "collector", *command), cwd="/", stdout=file, stderr=file)
        eventually(lambda: "dashboard at" in said.read_text() and "Ctrl-C" in said.read_text(), "tail and serve")
        run_agents(paths.LOG)

        assert [readable_by(uid, folder) for uid in (ANN, BOB, CAROL)] == [{ANN}, {BOB}, set()]
        assert readable_by(CAROL, folder, readers) == {ANN, BOB}
        assert output(as_user(ANN, "truncate", "-s0", f"{folder}/uid-{ANN}.events.jsonl")).returncode == 1
        assert eventually(lambda: plans_in(said.read_text()), "tail to show it") == {ANN}
        served = re.search(r"dashboard at (\S+)", said.read_text())[1]
        assert eventually(lambda: plans_in(events_on(served)), "serve to show it") == {ANN}
        for uid, what, agents in ((ANN, paths.LOG, 1), (BOB, folder, 1), (CAROL, paths.LOG, 0), (0, folder, 2)):
            report = output(as_user(uid, "collector", "analyze", what, "--format", "json"))
            assert (report.returncode, report.stderr) == (0, "")
            assert len(json.loads(report.stdout)["agents"]) == agents

        before = len(addresses())
        systemctl("restart", "loopfuse")
        *_, first, second = eventually(lambda: len(addresses()) > before and addresses(), "the second address")
        assert first == second
        assert eventually(lambda: plans_in(events_on(first)), "the dashboard") == {ANN, BOB}
