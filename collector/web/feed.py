"""Replays the log onto a board as it grows, and answers the page's questions in between.

One thread does all of it, in the order asked: the board needs no lock, and a long log cannot starve a question.
"""

import gc
import secrets
from concurrent.futures import ThreadPoolExecutor

from analyzer import DetectionConfig
from analyzer.report.replays import Replays
from analyzer.report.selection import Selection
from analyzer.report.tally import Tally
from analyzer.report.views.board import Board
from analyzer.report.views.events import Query, encoded
from analyzer.report.views.scene import find_agent, scene
from analyzer.report.words import plural
from collector.web.logs import Logs
from collector.web.search import Cursor, search


class Feed:
    def __init__(self, logs: Logs) -> None:
        self._logs = logs
        self._board = Board(is_live=True)
        self._tally = Tally(Selection(), self._board)
        self._replays = Replays(self._tally, None, DetectionConfig())
        self._thread = ThreadPoolExecutor(1)
        self._run = secrets.token_hex(4)
        self._backlog = 0  # the most bytes that were unread since there last were none
        gc.set_threshold(20_000, 5, 5)  # each batch of events would set off the cycle collector

    def advance(self) -> bool:
        """Takes in a batch of events. False when there was none."""
        return self._thread.submit(self._advance).result()

    def scene(self, agent: str, seen: str) -> bytes | None:
        """JSON; None if nothing has changed since the version `seen`."""
        return self._thread.submit(self._scene, agent, seen).result()

    def events(self, query: Query, cursor: Cursor | None) -> bytes:
        return self._thread.submit(lambda: encoded(search(self._logs.kept, query, cursor))).result()

    def _advance(self) -> bool:
        unread = self._logs.unread_bytes()
        events = self._logs.poll()
        self._backlog = max(self._backlog, unread) if events else 0
        self._replays.feed("", events, is_ours=True)
        self._tally.forget_figures()
        self._logs.tidy()
        return bool(events)

    def _scene(self, name: str, seen: str) -> bytes | None:
        logs, board = self._logs, self._board
        skipped = logs.skipped_lines + self._tally.report.skipped_lines
        version = f"{self._run}.{board.events}.{skipped}.{logs.waiting}.{name}"
        if version == seen:
            return None
        agent = find_agent(board, name) if name else None
        source = {
            "name": logs.name,
            "waiting": logs.waiting,
            "progress": max(1 - logs.unread_bytes() / self._backlog, 0) if self._backlog > 1 << 22 else 1,
            "skipped_lines": skipped,
            "notes": self._notes(),
        }
        return encoded(
            {"version": version, "source": source, "scene": scene(board, agent) if agent or not name else None}
        )

    def _notes(self) -> list[str]:
        unread = self._logs.unread_rotations
        older = f"Leaves out {plural(unread, 'older rotated file')}: collector analyze reads any number."
        return self._tally.caveats() + [older] * bool(unread)
