"""Who sent a prompt: a person, whose message is progress, or a machine.

A machine's prompt comes faster than anyone types, is an earlier one but for numbers, or follows a hook at once. A
person may type the very same sentence again, but not on the beat of a clock.
"""

from collections import deque
from collections.abc import Iterable
from itertools import pairwise

from cachetools import FIFOCache

from analyzer.fingerprints import Outcome

UNTIMED_MS = 30_000  # without durations, a shorter gap between two calls may all be the model's
HAND_OVER_MS = 1000  # between a reply and the hook or request that it sets off
_TYPING_MS, _WORD_MS, _LONGEST_TYPING_MS = 2000, 100, 15_000
_REMEMBERED = 1024
_BEATS = 10
_EVEN = 1.05  # the longest of a timer's gaps, over the shortest


def time_in_hooks(replied: int, start: float, spans: Iterable[tuple[float, int]]) -> float:
    """The milliseconds that hooks took between a reply and the next request.

    A hook is a command or a model's turn that begins right after the reply, or ends right before the request.
    """
    until: float = replied
    spent = 0.0
    for began, ended in spans:
        if replied <= began and ended <= start + 1 and ended > until:
            if began <= until + HAND_OVER_MS:
                spent, until = ended - replied, ended
            elif ended >= start - HAND_OVER_MS:
                return spent + ended - began
    return spent


class Prompts:
    """The prompts that one history has had."""

    def __init__(self) -> None:
        self.opening = ""  # the first one's `like`
        self._opening_gist: str | None = None
        self._seen: FIFOCache[str, None] = FIFOCache(_REMEMBERED)
        self._repeated = ""
        self._beats: deque[tuple[float, float]] = deque(maxlen=_BEATS)  # when it came, and after what pause

    def open_with(self, task: Outcome) -> None:
        self.opening, self._opening_gist = task["like"], task.get("gist")

    def as_answer(self, prompt: Outcome) -> Outcome:
        """The prompt as the outcome of the last reply. A task or template may speak of errors, but rejects nothing."""
        if "failed" in prompt and (self.opening in ("", prompt["like"]) or prompt["gist"] == self._opening_gist):
            prompt = prompt.copy()
            del prompt["failed"]
        return prompt

    def is_new(self, prompt: Outcome) -> bool:
        return prompt["like"] not in self._seen and "summary" not in prompt

    def hear(self, prompt: Outcome, pause: float, timed: bool, beside_results: bool) -> tuple[bool, bool]:
        """Whether a prompt that came after this pause is new, and whether a person may have typed it."""
        seen, is_new = self._seen, self.is_new(prompt)
        is_typed_again = prompt["outcome"] in seen and not beside_results
        is_known_complaint = prompt.get("gist") in seen
        if not self.opening:
            self.open_with(prompt)
        seen[prompt["like"]] = seen[prompt["outcome"]] = seen[prompt.get("gist", "")] = None
        if "summary" in prompt or not (is_new or is_typed_again):
            return is_new, False
        if timed:
            return is_new, pause >= min(_TYPING_MS + _WORD_MS * prompt["size"], _LONGEST_TYPING_MS)
        return is_new, pause >= UNTIMED_MS or (is_new and not is_known_complaint)

    def hear_remark(self, result: Outcome, pause: float) -> bool:
        """Whether a person may have made the remark in this result. A hook that answers for one repeats it at once."""
        is_new = result["like"] not in self._seen
        self._seen[result["like"]] = None
        return is_new or pause >= HAND_OVER_MS

    def keeps_time(self, prompt: Outcome, start: float, pause: float) -> bool:
        """Whether a prompt that reads like a person's comes again and again at one interval, or after one pause."""
        if prompt["outcome"] != self._repeated:
            self._repeated = prompt["outcome"]
            self._beats.clear()
        self._beats.append((start, pause))
        if len(self._beats) < _BEATS:
            return False
        starts, pauses = zip(*self._beats, strict=True)
        intervals = [later - earlier for earlier, later in pairwise(starts)]
        return any(max(gaps) <= _EVEN * min(gaps) for gaps in (intervals, pauses))
