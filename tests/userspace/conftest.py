"""These tests run the whole collector, with real processes, users and signals, but load no BPF.

They run in an isolation (collector/isolation.py), which takes root. There `bpf/` is mounted over the collector's own,
and preload.c makes the kernel's records. BCC's libraries are hidden, and no process may raise its priority.
"""

import ctypes
import glob
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from collector.isolation import LIBRARY_FOLDERS, is_isolated
from tests.support.guest import CHECKOUT, REPORTS, Dispatcher, Reporter, isolated_pytest
from tests.support.stages import stage  # noqa: F401
from tests.userspace.bpf.kernel import FOLDER

HERE = Path(__file__).parent
RUNS_THEM = REPORTS in os.environ
LIBRARIES = [path for folder in LIBRARY_FOLDERS for path in glob.glob(f"{folder}/libb[cp][cf]*.so*")]  # libbcc, libbpf
AT_NORMAL_PRIORITY = ["prlimit", "--nice=0", "setpriv", "--bounding-set=-sys_nice", "--inh-caps=-sys_nice"]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    ours = [item for item in items if HERE in item.path.parents]
    if RUNS_THEM:
        config.pluginmanager.register(Reporter(config))
    elif ours and not config.option.collectonly:
        items[:] = [item for item in items if item not in ours] + ours
        config.pluginmanager.register(Dispatcher(ours, [None], command))


def command(batch, folder, _slot):
    os.chmod(folder, 0o755)  # processes of other users load the library too
    library = f"{folder}/preload.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-I", CHECKOUT / "bpf", "-o", library, HERE / "preload.c"], check=True)
    return [*AT_NORMAL_PRIORITY, *isolated_pytest(batch, sys.executable, f"{folder}/reports", f"LD_PRELOAD={library}")]


@pytest.fixture(autouse=True, scope="session")
def without_bpf():
    assert RUNS_THEM and is_isolated()
    (real,) = importlib.util.find_spec("collector.root.bpf").submodule_search_locations
    subprocess.run(["mount", "--bind", HERE / "bpf", real], check=True)
    for library in {os.path.realpath(path) for path in LIBRARIES}:
        subprocess.run(["mount", "--bind", os.devnull, library], check=True)
    with pytest.raises(OSError):
        ctypes.CDLL("libbcc_bpf.so.0")
    FOLDER.mkdir(mode=0o755)
    (FOLDER / "ring").touch()
    (FOLDER / "ring").chmod(0o666)
