"""A complaint that a shell prints whatever it runs, such as one about a line in `.bashrc`, is no step's failure.

It is known by this: most of the programs that have run brought it, each beside other output of its own, and no status
said that they had failed.
"""

from dataclasses import dataclass, field

from analyzer.fingerprints import SAID, Outcome
from analyzer.fingerprints.text import similarity
from analyzer.steps import Step

_FEWEST_OUTPUTS, _MOST_PROGRAMS = 3, 256
_ALIKE = 0.5


@dataclass(slots=True)
class _Complaint:
    programs: int = 0
    outputs: list[str] = field(default_factory=list)  # sketches, unlike each other
    reads_as_a_verdict: bool = True

    def add(self, result: Outcome) -> None:
        self.programs += 1
        self.reads_as_a_verdict &= "verdict" in result
        if all(similarity(result["sketch"], other) < _ALIKE for other in self.outputs):
            self.outputs.append(result["sketch"])


class ShellNoise:
    def __init__(self) -> None:
        self._programs: set[str] = set()
        self._complaints: dict[str, _Complaint] = {}

    def discount(self, step: Step) -> None:
        """For a tool call that ran a command. If that has failed all the same, its error is all that it printed."""
        result, gist = step.result, step.result.get("gist", "")
        has_failed = bool(step.exit_code) or result.get("failed") == SAID
        if not has_failed and step.family not in self._programs and len(self._programs) < _MOST_PROGRAMS:
            self._programs.add(step.family)
            if gist:
                self._complaints.setdefault(gist, _Complaint()).add(result)
        known = self._complaints.get(gist)
        if known and len(known.outputs) >= _FEWEST_OUTPUTS and 2 * known.programs > len(self._programs):
            step.result = result | {"gist": result["like"], "cause": ""}
            if not (has_failed or ("verdict" in result and not known.reads_as_a_verdict)):
                step.failed, step.proven, step.action = False, False, step.keys["action"]
