"""Replays the log into a view model as it grows, and answers the page's queries in between.

One thread does all of it, in the order asked: the view model needs no lock, and a long log cannot starve a query.
What loops now is at the log's end, so while a long log is read from its beginning, a view of its end stands in.
"""

import gc
import secrets
from concurrent.futures import ThreadPoolExecutor

from analyzer import DetectionConfig
from analyzer.events import Event, continued_start
from analyzer.report.replay import is_start
from analyzer.report.replays import Replays
from analyzer.report.selection import Selection
from analyzer.report.tally import Tally
from analyzer.report.words import plural
from collector.dashboard.events import Query, encoded
from collector.dashboard.logs import Logs
from collector.dashboard.search import Cursor, EventStore
from collector.dashboard.snapshot import find_agent, snapshot
from collector.dashboard.view_model import ViewModel
from collector.logs.lookups import ListedRatios, user_name

_LONG_BYTES = 16 << 20
_END_BYTES = 4 << 20


class _LiveReplay:
    def __init__(self, ratios: ListedRatios) -> None:
        self.model, self.store = ViewModel(is_live=True), EventStore()
        self.tally = Tally(Selection(), self.model, ratios, user_name)
        self._replays = Replays(self.tally, None, DetectionConfig())

    def add(self, events: list[Event]) -> None:
        self.store.add(events)
        self._replays.feed("", events, is_ours=True)
        self.tally.forget(but=self.model.agents)


class Feed:
    def __init__(self, logs: Logs) -> None:
        self.ratios = ListedRatios({})
        self._logs = logs
        self._whole = _LiveReplay(self.ratios)
        self._end: _LiveReplay | None = None
        self._backlog = 0  # the bytes that were unread when `_end` was made
        self._thread = ThreadPoolExecutor(1)
        self._run = secrets.token_hex(4)
        gc.set_threshold(20_000, 5, 5)  # each batch of events would set off the cycle collector

    def advance(self) -> bool:
        """Takes in a batch of events. False when there was none."""
        return self._thread.submit(self._advance).result()

    def snapshot(self, agent: str, seen: str, has_story: bool = False) -> bytes | None:
        """JSON; None if nothing has changed since the version `seen`."""
        return self._thread.submit(self._snapshot, agent, seen, has_story).result()

    def events(self, query: Query, cursor: Cursor | None) -> bytes:
        return self._thread.submit(lambda: encoded((self._end or self._whole).store.search(query, cursor))).result()

    def _advance(self) -> bool:
        is_first, events = not self._whole.model.events, self._logs.poll()
        if events:
            self._whole.add(events)
        unread = self._logs.unread_bytes()
        if is_first and unread > _LONG_BYTES:
            self._end, self._backlog = _LiveReplay(self.ratios), unread
            self._end.add(_with_start(self._logs.latest(_END_BYTES), events))
        elif not events or unread < _END_BYTES // 4:
            self._end = None
        return bool(events)

    def _snapshot(self, name: str, seen: str, has_story: bool) -> bytes | None:
        logs, whole, live = self._logs, self._whole, self._end or self._whole
        skipped = logs.skipped_lines + whole.tally.report.skipped_lines
        agent = find_agent(live.model, name) if name else None
        # A story is large, so it is sent again only when its own agent has done something.
        progress = (agent.version, live.model.watched_since) if agent and has_story else whole.model.events
        version = f"{self._run}.{progress}.{skipped}.{logs.waiting}.{bool(self._end)}.{has_story}.{name}"
        if version == seen:
            return None
        report = live.tally.finish()
        older = f"Leaves out {plural(logs.unread_rotations, 'older rotated file')}: collector analyze reads any number."
        limits = {
            older: logs.unread_rotations,
            "The search no longer holds the oldest events.": not live.store.is_whole,
        }
        source = {
            "name": logs.name,
            "waiting": logs.waiting,
            "progress": min(max(1 - logs.unread_bytes() / self._backlog, 0), 0.99) if self._end else 1,
            "skipped_lines": skipped,
            "notes": report.notes + [note for note, holds in limits.items() if holds],
        }
        shown = snapshot(live.model, report, agent, has_story) if agent or not name else None
        return encoded({"version": version, "source": source, "snapshot": shown})


def _with_start(latest: list[Event], first: list[Event]) -> list[Event]:
    """The log's end as a rotated file would hold it, so that it is judged by the log's settings."""
    if not (latest and first and is_start(first[0])):
        return latest
    return [continued_start(first[0], latest[0]["timestamp"]), *latest]
