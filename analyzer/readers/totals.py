"""For formats that save a session's total usage, and none for each call.

Each call gets an estimate from the size of its conversation. When the totals come, the estimates are scaled to add up
to them. A transcript that is followed while it grows cannot wait for that, and keeps the estimates.
"""

from collections import Counter
from itertools import accumulate, pairwise

from analyzer.events import Event
from analyzer.readers.records import Record, token_count
from analyzer.readers.transcript import CallBuilder, Origin, Reader, estimated_tokens, text_of

_SYSTEM_TOKENS = 15_000  # the prompt and tools of these agents took from 12,000 to 22,000


class TotalsReader(Reader):
    is_followed = False

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self.held: list[Event] = []  # calls that wait for the totals
        self._estimates: list[Record] = []
        self._context: Counter[CallBuilder] = Counter()

    def estimate(self, conversation: CallBuilder, written: int | None = None) -> None:
        """Estimates the tokens of the open reply, which must be whole."""
        call, known = conversation.call, self._context[conversation]
        made = estimated_tokens(len(call["text"]) + len(text_of(call["tool_calls"])), len(call["tool_calls"]))
        added = estimated_tokens(len(call["prompt"]) + sum(len(each["content"]) for each in call["tool_results"]))
        read = (known or _SYSTEM_TOKENS) + added
        conversation.used(read, written or made, cached=known)
        call["estimated"] = True
        self._context[conversation] = read + made
        self._estimates.append(call)

    def compacted(self, conversation: CallBuilder, summary: object) -> None:
        conversation.compacted(summary)
        del self._context[conversation]

    def settle(self, totals: Record, model: str | None = None) -> list[Event]:
        """Shares out `totals`, named as a call's fields are, among the estimated calls of this model, or among all."""
        calls = [call for call in self._estimates if model in (None, call.get("model"))]
        self._estimates = [call for call in self._estimates if model not in (None, call.get("model"))]
        if totals.get("input_tokens"):
            share_out(calls, totals)
        return [] if self._estimates else self._let_go()

    def release(self) -> list[Event]:
        self._estimates, self.is_followed = [], True
        return self._let_go() + super().release()

    def finish(self) -> list[Event]:
        return self._let_go() + super().finish()

    def _let_go(self) -> list[Event]:
        held, self.held = self.held, []
        return held


def share_out(calls: list[Record], totals: Record) -> None:
    """Makes the calls' counts add up to the totals, in proportion to what each has read or written."""
    read, written = ([call[f"{kind}_tokens"] + 1 for call in calls] for kind in ("input", "output"))
    for name, total in totals.items() if calls else ():
        weights = written if name in ("output_tokens", "reasoning_tokens") else read
        whole = sum(weights)
        sums = [token_count(total) * part // whole for part in accumulate(weights, initial=0)]
        for call, (before, after) in zip(calls, pairwise(sums), strict=True):
            call[name] = after - before
