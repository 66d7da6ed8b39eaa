"""These tests load BPF, which can harm the kernel under them. So they run in the guest, through `scripts/test`.

`scripts/test` says in LOOPFUSE_TESTS where they are to run. pytest that is called directly leaves them out.
Wherever they run, they are in an isolation (collector/isolation.py) unless marked `host_wide`. They never skip.
"""

import os
import subprocess
from pathlib import Path

import pytest

from collector.host import paths
from collector.isolation import is_isolated
from tests.kernel.programs import HELLO
from tests.support.guest import IN_GUEST, REPORTS, Dispatcher, Reporter, kernel_command
from tests.support.harness import PATIENCE
from tests.support.modelserver import ModelServer
from tests.support.stages import shared_stage, stage  # noqa: F401

WHERE = "here" if IN_GUEST else os.environ.get("LOOPFUSE_TESTS")
SLOTS = {"here": [None], "guest": ["1"], "both-guests": ["1", "2"]}
RUNS_THEM = WHERE == "here" and REPORTS in os.environ
REFUSAL = "the tests in tests/kernel load BPF, so they run in a guest. Run: scripts/test tests/kernel"


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    ours = [item for item in items if Path(__file__).parent in item.path.parents]
    if RUNS_THEM:
        config.pluginmanager.register(Reporter(config))
        for item in ours:
            item.add_marker(pytest.mark.timeout(float(config.getini("timeout")) * PATIENCE))
        return
    if config.option.collectonly or not ours:
        return
    if WHERE not in SLOTS and ours == items:
        raise pytest.UsageError(REFUSAL)
    chosen = [item for item in ours if is_chosen(item, config)]
    config.hook.pytest_deselected(items=[item for item in ours if item not in chosen])
    items[:] = [item for item in items if item not in ours] + chosen
    if chosen:
        config.pluginmanager.register(Dispatcher(chosen, SLOTS[WHERE], kernel_command))


def is_chosen(item, config):
    if WHERE not in SLOTS or (WHERE == "here" and not IN_GUEST and item.get_closest_marker("host_wide")):
        return False
    were_named = config.args_source == config.ArgsSource.ARGS or config.option.keyword or config.option.markexpr
    return were_named or WHERE != "guest" or item.get_closest_marker("core")


def pytest_report_collectionfinish():
    return [] if WHERE in SLOTS else [f"Left out: {REFUSAL}"]


@pytest.fixture
def server():
    with ModelServer(HELLO) as server:
        yield server


@pytest.fixture(autouse=True, scope="session")
def kernel(pytestconfig):
    """Refuses any other place, and keeps the collector's cache, or each run would compile the BPF programs again."""
    assert RUNS_THEM and (IN_GUEST or is_isolated()), REFUSAL
    if is_isolated():
        (cache := pytestconfig.rootpath / ".cache/live").mkdir(mode=0o755, parents=True, exist_ok=True)
        os.mkdir(paths.CACHE)  # a link would lead through the checkout, which may not be root's
        subprocess.run(["mount", "--bind", cache, paths.CACHE], check=True)
