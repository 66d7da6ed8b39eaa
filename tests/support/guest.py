"""Runs tests somewhere else than in this pytest: in the guest, or in an isolation on this kernel.

They go in batches to another pytest, which writes its reports to a file. This one then gives them as its own.
"""

import itertools
import json
import os
import queue
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
REPORTS = "LOOPFUSE_TEST_REPORTS"
# Each batch costs a start of pytest, and keeps other users of the guest waiting.
BATCH = 12
_LARGE = ("installs", "node-sdks")  # targets of the Makefile that take seconds to copy
_PLUGINS = ("-p", "pytest_timeout", "-p", "no:cacheprovider")
_KEPT = (REPORTS, "LOOPFUSE_TESTS", "LOOPFUSE_DEBUG", "PYTEST_DISABLE_PLUGIN_AUTOLOAD")
IN_GUEST = "loopfuse.guest" in Path("/proc/cmdline").read_text().split()


def continue_in_guest(module, cache, packages=()):
    """For a script that traces what it has installed in `cache`: runs it again in the guest, unless this is the guest.

    Its results come back in the cache's folder `trials`.
    """
    if IN_GUEST:
        return
    (trials := cache / "trials").mkdir(parents=True, exist_ok=True)
    (cache / "bin").mkdir(exist_ok=True)
    if node := shutil.which("node"):  # Debian's is too old for some agents
        shutil.copy(node, cache / "bin")
    options = ["--share", cache, "--output", trials, "--timeout", "86400", *_guest_options()]
    options += [word for package in packages for word in ("--package", package)]
    inside = 'mount --bind /srv/output "$0/trials" && PATH=$0/bin:$PATH exec "$@"'
    command = ["sh", "-c", inside, cache, "python", "-m", module, *sys.argv[1:], "--cache", cache]
    os.execv(CHECKOUT / "scripts/guest", ["guest", *options, "--", *command])


def _guest_options():
    return shlex.split(os.environ.get("LOOPFUSE_GUEST_OPTIONS", ""))


class Reporter:
    """The plugin of the pytest that runs a batch."""

    def __init__(self, config):
        self._config = config

    def pytest_runtest_logreport(self, report):
        plain = self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
        with open(os.environ[REPORTS], "a") as file:
            print(json.dumps(plain), file=file)
        if report.failed:  # the reports are lost if the guest ends early
            print(f"\n{report.longreprtext}\n{report.capstdout[-3000:]}", flush=True)


class Dispatcher:
    """The plugin of the pytest that was asked. `command(batch, folder, slot)` runs a batch in a free slot."""

    def __init__(self, items, slots, command):
        self._command = command
        self._items, self._slots, self._running, self._results = items, queue.Queue(), set(), {}
        self._environment = dict(os.environ)  # tests that run meanwhile change it
        for slot in slots:
            self._slots.put(slot)
        for item in items:
            item.add_marker(pytest.mark.timeout(0), append=False)  # the other pytest keeps the time

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self):
        pool = ThreadPoolExecutor(self._slots.qsize())
        for batch in _batches(self._items):
            self._results |= dict.fromkeys(batch, pool.submit(self._run, batch))
        try:
            return (yield)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for process in list(self._running):
                process.terminate()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item):
        if item not in self._results:
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        written, output = self._results[item].result()
        restore = item.config.hook.pytest_report_from_serializable
        reports = [restore(config=item.config, data=dict(plain)) for plain in written if plain["nodeid"] == item.nodeid]
        if "teardown" not in [report.when for report in reports]:
            reports = [
                pytest.TestReport(item.nodeid, item.location, {}, "failed", f"It never ended.\n{output}", "call")
            ]
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def _run(self, batch):
        slot = self._slots.get()
        try:
            with tempfile.TemporaryDirectory() as folder, open(f"{folder}/output", "w+", errors="replace") as output:
                argv = self._command(batch, folder, slot)
                argv = ["setpriv", "--pdeathsig", "TERM", *argv]  # a pytest that is killed leaves no guest behind
                streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
                process = subprocess.Popen(argv, cwd=CHECKOUT, env=self._environment, **streams)
                self._running.add(process)
                process.wait()
                output.seek(0)
                reports = Path(folder, "reports")
                lines = reports.read_text().splitlines() if reports.exists() else []
                return [json.loads(line) for line in lines], output.read()[-6000:]
        finally:
            self._slots.put(slot)


def _batches(items):
    """A file stays in one piece, because its tests may share fixtures. What needs more than the others goes apart."""
    batches = {}
    for _, tests in itertools.groupby(items, lambda item: (item.path, _kind(item))):
        tests = list(tests)
        alike = batches.setdefault(_kind(tests[0]), [[]])
        if len(alike[-1]) >= BATCH:
            alike.append([])
        alike[-1] += tests
    return [batch for alike in batches.values() for batch in alike]


def _kind(item):
    return bool(item.get_closest_marker("host_wide")), bool(item.get_closest_marker("agents"))


def _marked(batch, name):
    return sorted({word for item in batch for mark in item.iter_markers(name) for word in mark.args})


def isolated_pytest(batch, python, reports, *variables):
    options = [*_PLUGINS, "-v", "--tb", batch[0].config.option.tbstyle]
    argv = [python, "-m", "pytest", *options, *(item.nodeid for item in batch)]
    if not batch[0].get_closest_marker("host_wide"):
        kept = [*_KEPT, *(variable.partition("=")[0] for variable in variables)]
        argv = [python, "-I", "-S", "collector/isolation.py", *(f"--keep={name}" for name in kept), "--", *argv]
    return ["env", f"{REPORTS}={reports}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", *variables, *argv]


def _make(batch):
    return ["make", "--silent", "--file", "tests/kernel/Makefile", "programs", *_marked(batch, "needs")]


def _install_agents(batch):
    from tests.agents.catalogue import AGENTS, CACHE

    for name in _marked(batch, "agents"):
        AGENTS[name].package.install(CACHE)
    return CACHE.parent, [AGENTS[name].package.folder(CACHE) for name in _marked(batch, "agents")]


def kernel_command(batch, folder, slot):
    """The slot is the guest's, or None for this kernel."""
    return _in_guest(batch, folder, slot) if slot else _here(batch, folder)


def _here(batch, folder):
    subprocess.run(_make(batch), cwd=CHECKOUT, check=True)
    _install_agents(batch)
    return isolated_pytest(batch, sys.executable, f"{folder}/reports")


def _in_guest(batch, folder, slot):
    cache, agents = _install_agents(batch)
    # Collecting leaves the test files compiled.
    collect = [".venv/bin/python", "-m", "pytest", *_PLUGINS, "--collect-only", *{item.location[0] for item in batch}]
    prepare = f"{shlex.join(_make(batch))} && PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {shlex.join(collect)}"
    options = ["--slot", slot, "--timeout", "3600", "--output", folder, "--prepare", prepare]
    options += [f"--share={agent}" for agent in agents] + _guest_options()
    options += [f"--without=.cache/built/{target}" for target in _LARGE if target not in _marked(batch, "needs")]
    # The guest's clock counts instructions, so a busy machine is no reason for patience.
    patience = f"LOOPFUSE_TEST_PATIENCE={os.environ.get('LOOPFUSE_TEST_PATIENCE', '1')}"
    command = isolated_pytest(
        batch, ".venv/bin/python", "/srv/output/reports", f"LOOPFUSE_TEST_CACHE={cache}", patience
    )
    return [CHECKOUT / "scripts/guest", *options, "--", *command]
