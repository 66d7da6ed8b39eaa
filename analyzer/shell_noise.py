"""A complaint that a shell prints whatever it runs, such as one about a line in `.bashrc`, is no step's failure.

It is known by this: most of the programs that have run brought it, and some have worked all the same. They printed
something of their own, and either read or ended with a status of success.
"""

from dataclasses import dataclass, field

from analyzer.fingerprints import READ, SAID, Outcome
from analyzer.fingerprints.text import similarity
from analyzer.steps import Step

_FEWEST_OUTPUTS, _MOST_PROGRAMS = 3, 256
_ALIKE = 0.5


@dataclass(slots=True)
class _Complaint:
    signs: set[str]  # those that have come with it every time
    programs: int = 0
    outputs: list[str] = field(default_factory=list)  # of programs that worked: sketches, unlike each other


class ShellNoise:
    def __init__(self) -> None:
        self._programs: set[str] = set()
        self._complaints: dict[str, _Complaint] = {}

    def discount(self, step: Step) -> None:
        """For a tool call that ran a command. If another sign says that it failed, its error is all that it printed."""
        result = step.result
        if step.family not in self._programs and len(self._programs) < _MOST_PROGRAMS:
            self._programs.add(step.family)
            if "gist" in result:
                self._learn(step, result)
        known = self._complaints.get(result.get("gist", ""))
        if known and len(known.outputs) >= _FEWEST_OUTPUTS and 2 * known.programs > len(self._programs):
            step.result = result | {"gist": result["like"], "cause": ""}
            if _signs_of_failure(step) <= known.signs:
                step.failed, step.proven, step.action = False, False, step.keys["action"]

    def _learn(self, step: Step, result: Outcome) -> None:
        signs = _signs_of_failure(step)
        complaint = self._complaints.setdefault(result["gist"], _Complaint(signs))
        complaint.programs += 1
        complaint.signs &= signs
        has_worked = step.kind == READ or "status" not in signs
        if has_worked and all(similarity(result["sketch"], other) < _ALIKE for other in complaint.outputs):
            complaint.outputs.append(result["sketch"])


def _signs_of_failure(step: Step) -> set[str]:
    has_status = step.exit_code or step.result.get("failed") == SAID
    return ({"status"} if has_status else set()) | (step.result.keys() & {"verdict"})
