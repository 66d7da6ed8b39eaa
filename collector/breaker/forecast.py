"""What calls will cost, before their replies say so. A request that has left is billed, whatever the breaker does.

A call costs as much as the last of its conversation. A conversation's first costs as much as other first calls to its
model of about its size. One dear call must not stop the hundred cheap ones that follow it, so until a few such calls
are known, it counts only its input. Once the first of them has been answered, a cache may hold that input.
"""

from collections import Counter
from collections.abc import Iterable
from statistics import median_low

from cachetools import FIFOCache

from analyzer.budgets import next_call
from analyzer.usage import PriceRatios
from collector.breaker.context import Requested
from collector.host.agent_table import LiveAgent

_MOST_CONVERSATIONS = 4096
_FEWEST_SAMPLES, _MOST_SAMPLES = 3, 9

_Cost = tuple[float, int]  # dollars and tokens
_Kind = tuple[str, int]  # a model, and the power of two of a request's size


class Forecast:
    def __init__(self) -> None:
        self.next_call: dict[str, float] = {"iterations": 1}  # what it adds to each limit
        self._last_calls: FIFOCache[str, _Cost] = FIFOCache(_MOST_CONVERSATIONS)
        self._unanswered: FIFOCache[str, tuple[_Kind, _Cost]] = FIFOCache(_MOST_CONVERSATIONS)  # at their first call
        self._first_calls: FIFOCache[_Kind, list[_Cost]] = FIFOCache(_MOST_CONVERSATIONS)

    def on_request(self, request: Requested) -> None:
        if request.conversation not in self._last_calls and request.conversation not in self._unanswered:
            kind, (usd, tokens) = (request.model, len(request.body).bit_length()), request.input_cost
            share = PriceRatios().cached if kind in self._first_calls else 1
            self._unanswered[request.conversation] = kind, (share * usd, tokens)

    def on_reply(self, conversation: str, usd: float, tokens: int) -> None:
        """A conversation grows, so its next call is taken to cost as much more as this one did, up to double."""
        if conversation in self._unanswered:
            kind, _ = self._unanswered.pop(conversation)
            self._first_calls[kind] = [*self._first_calls.get(kind, ()), (usd, tokens)][-_MOST_SAMPLES:]
        usd_before, tokens_before = self._last_calls.get(conversation, (usd, tokens))
        self._last_calls[conversation] = usd, tokens
        self.next_call = next_call(_grown(usd, usd_before), _grown(tokens, tokens_before))

    def in_flight(self, agents: Iterable[LiveAgent]) -> Counter[str]:
        calls = [call.conversation for agent in agents for call in agent.calls.values()]
        known = [self._cost(conversation) for conversation in calls]
        estimates = sorted(self._unanswered[name][1] for name, cost in zip(calls, known, strict=True) if cost is None)
        # One estimate alone is no burst, and an earlier run may have cached most of it.
        costs = [*filter(None, known), *estimates[:-1]]
        total = next_call(sum(usd for usd, _ in costs), sum(tokens for _, tokens in costs))
        return Counter(total | {"iterations": len(calls)})

    def _cost(self, conversation: str) -> _Cost | None:
        """None for a first call while too few of its kind are known."""
        if conversation not in self._unanswered:
            return self._last_calls.get(conversation, (0, 0))
        samples = self._first_calls.get(self._unanswered[conversation][0], [])
        return median_low(samples) if len(samples) >= _FEWEST_SAMPLES else None


def _grown(last: float, before: float) -> float:
    return last + min(max(0, last - before), before)
