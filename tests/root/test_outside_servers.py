import pytest

from collector.host.programs import Program
from collector.host.tree import Tree
from collector.root.outside_servers import escape_of
from collector.root.watch.processes import Process

DAEMON = "/h/.codex/bin/codex app-server --listen unix:// --analytics-default-enabled --managed-daemon"


@pytest.mark.parametrize(
    ("server", "uid", "takes_the_work"),
    [
        (DAEMON, 1000, True),
        (DAEMON, 1001, False),
        ("codex app-server --listen=unix://", 1000, True),
        ("/h/.vscode/extensions/bin/codex app-server --analytics-default-enabled", 1000, False),
        ("codex app-server --listen unix:///h/editor.sock", 1000, False),
        ("codex app-server daemon pid-update-loop", 1000, False),
        ("codex mcp-server", 1000, False),
    ],
)
def test_only_the_users_shared_server_takes_work_out_of_the_command(server, uid, takes_the_work):
    tree = Tree()
    tree.add(Process(10, 1, 0, uid, Program(tuple(server.split()), comm="codex")))
    tree.add(terminal := Process(20, 1, 0, 1000, Program(("codex",), comm="codex"), admitted=True))
    assert ("(pid 10)" in escape_of(terminal, tree)) == takes_the_work
