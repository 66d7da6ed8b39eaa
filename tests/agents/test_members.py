from unittest.mock import Mock

import pytest

from collector.config.settings import Settings
from collector.host.agent_table import AgentTable
from collector.host.programs import Program
from collector.messages import Answer, Appeared, Executed, Exited
from collector.worker.agents import Agents
from collector.worker.clock import Clock


def started(*argv):
    """The agents of a trace whose only one, pid 10, runs this; and what they emit."""
    pipeline = Mock(settings=Settings())
    agents = Agents(AgentTable(), pipeline, Mock(), Clock(), Mock(ask=lambda _: Answer()))
    agents.on_appeared(Appeared(0, 10, 1, 0, 0, Program(argv, comm=argv[0].rpartition("/")[2]), selected=True))
    return agents, pipeline.emit


def test_a_background_child_that_execs_after_its_shell_has_ended_is_still_that_shells():
    agents, emit = started("mini")
    shell = Program(("sh", "-c", "./serve &"), comm="sh")
    agents.on_appeared(Appeared(1, 11, 10, 1, 0, Program(), is_fork=True))
    agents.on_executed(Executed(2, 11, 0, shell))
    agents.on_appeared(Appeared(3, 12, 11, 3, 0, shell, is_fork=True))
    agents.on_exited(Exited(4, 11, 0))
    agents.on_executed(Executed(5, 12, 0, Program(("./serve",), comm="serve")))
    assert [call.args[2]["ppid"] for call in emit.call_args_list if call.args[2]["type"] == "exec"] == [10, 11]


@pytest.mark.parametrize(
    ("argv", "name", "is_server"),
    [
        (("node", "--max-old-space-size=4096", "/usr/bin/gemini"), "gemini-10", False),
        (("node", "bot.js"), "node-10", False),
        (("/h/.codex/bin/codex", "app-server", "--listen", "unix://"), "codex-10", True),
        (("codex", "exec", "Fix the app-server"), "codex-10", False),
    ],
)
def test_a_profile_names_an_agent_and_knows_its_daemon(argv, name, is_server):
    agents, _ = started(*argv)
    assert agents.live[name].is_server == is_server
