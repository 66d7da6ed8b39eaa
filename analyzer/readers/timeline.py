"""Put events in order of time, a batch at a time, in bounded memory."""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from operator import itemgetter

from analyzer.events import Event

Batches = Iterator[list[Event]]

_TIME = itemgetter("timestamp")
_HELD_BACK = 64
_NEW_BEGINNING_MS = 3_600_000


def in_order(batches: Iterable[list[Event]]) -> Batches:
    """Mend slight disorder. A leap back of over an hour is another log, or a clock set back, and stays in place."""
    held: list[Event] = []
    for batch in batches:
        held += batch
        times = list(map(_TIME, held))
        if times != sorted(times):
            leaps = [at for at, (a, b) in enumerate(pairwise(times), 1) if a - b > _NEW_BEGINNING_MS]
            *done, held = (sorted(held[start:end], key=_TIME) for start, end in pairwise([0, *leaps, len(held)]))
            yield from done
        if len(held) > _HELD_BACK:
            yield held[:-_HELD_BACK]
            del held[:-_HELD_BACK]
    if held:
        yield held


def merged(logs: Sequence[tuple[int, Batches]]) -> Iterator[tuple[int, list[Event]]]:
    """Interleave logs, each given with the time at which it begins, and not touched before then.

    Gives a log's index with a run of its events, and with none when it has ended. At equal times the earlier log wins.
    """
    waiting: list[tuple[int, int, list[Event], int]] = [(start, index, [], 0) for index, (start, _) in enumerate(logs)]
    heapq.heapify(waiting)
    while waiting:
        _, index, batch, done = heapq.heappop(waiting)
        if done < len(batch):
            end = len(batch)
            if waiting:
                rival_time, rival = waiting[0][:2]
                end = (bisect_right if index < rival else bisect_left)(batch, rival_time, done + 1, key=_TIME)
            yield index, batch[done:end]
            done = end
        if done == len(batch):
            batch, done = next(logs[index][1], []), 0
        if batch:
            heapq.heappush(waiting, (batch[done]["timestamp"], index, batch, done))
        else:
            yield index, []
