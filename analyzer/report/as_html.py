"""The report as one HTML file: the dashboard's page, with every scene that it can ask for inside."""

import json
import re
from collections.abc import Iterator

from analyzer.report.model import Report
from analyzer.report.views import page
from analyzer.report.views.board import Board
from analyzer.report.views.events import encoded
from analyzer.report.views.scene import find_agent, scene

# All but printable ASCII, and the one character that could end the script element.
_UNSAFE = re.compile("[^ -;=-~]+")


def render(report: Report, board: Board) -> Iterator[str]:
    whole = scene(board)
    named = {agent["id"] for agent in whole["agents"]} | {row["agent"] for row in whole["incidents"] + whole["heat"]}
    contents = {
        "whole": whole,
        "agents": [[name, scene(board, find_agent(board, name))] for name in sorted(named)],
        "events": board.excerpt.newest_first(),
        "source": {"name": ", ".join(report.formats), "notes": report.notes, "skipped_lines": report.skipped_lines},
    }
    yield page.build(_UNSAFE.sub(_escaped, encoded(contents).decode())).html


def _escaped(run: re.Match[str]) -> str:
    return json.dumps(run[0])[1:-1].replace("<", "\\u003c")
