"""These tests trace the whole machine, so they run only in the guest that scripts/guest boots."""

from pathlib import Path

import pytest

IN_GUEST = "loopfuse.guest" in Path("/proc/cmdline").read_text().split()

collect_ignore_glob = [] if IN_GUEST else ["test_*.py"]


@pytest.fixture(autouse=True, scope="session")
def only_in_the_guest():
    if not IN_GUEST:
        pytest.fail("this test traces the whole machine. Run: scripts/guest -- scripts/test tests/guest")
