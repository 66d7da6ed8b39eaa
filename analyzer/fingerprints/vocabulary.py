"""The profiles and the user's lists, compiled once into the questions that fingerprints ask of text."""

import fnmatch
import re
from collections.abc import Iterable

from analyzer.config import DetectionConfig
from analyzer.diagnosis import Diagnoses
from analyzer.fingerprints.noise import Noise
from analyzer.fingerprints.shell import unquote
from analyzer.profiles import Profile, with_additions

CODE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|java|kt|[ch](pp)?|cc|cs|rb|php|swift|sql|s?css|vue|tf)$")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)


def _compiled(patterns: Iterable[str]) -> list[re.Pattern[str]]:
    return [re.compile(pattern) for pattern in patterns]


class Vocabulary:
    def __init__(self, config: DetectionConfig) -> None:
        self.profiles = with_additions(config.profiles)
        self.diagnoses = Diagnoses(config.diagnoses)
        every = sum(self.profiles.values(), Profile())
        self.launchers = frozenset(every.launchers)
        self.waiting_tools = frozenset(tool.lower() for tool in every.waiting_tools)
        self.idle_tools = frozenset(tool.lower() for tool in every.idle_tools)
        self.shell_arguments: dict[str, list[str]] = {}
        for tool, _, argument in (entry.rpartition(".") for entry in every.shell_tools):
            self.shell_arguments.setdefault(tool.lower(), []).append(argument)
        self._wrappers = _compiled(every.wrappers)
        self._embedded = _compiled(every.embedded_commands)
        self.without_noise = Noise(every.reminders + every.result_noise).removed_from
        self._editors = _compiled(every.editors)
        self._summaries = _compiled(every.summaries)
        self._reports = _compiled(every.reports)
        self._feedback = _compiled(every.feedback)
        self._remarks = _compiled(every.remarks)
        self._failures = _compiled(every.failures)
        self._skipped = _compiled(every.skipped)
        self._state_files = re.compile("|".join(map(fnmatch.translate, every.state_files)))
        own = [glob for name, profile in self.profiles.items() if name != "common" for glob in profile.state_files]
        self._own_files = re.compile("|".join(map(fnmatch.translate, own)))
        self._housekeeping = _compiled(set(every.housekeeping))  # profiles share some, and a line can be a long script
        self._programs = {program: name for name, profile in self.profiles.items() for program in profile.programs}
        self._probes: dict[str, list[set[str]]] = {}
        for program, *words in map(str.split, config.probes + config.extra_probes):
            self._probes.setdefault(program.rpartition("/")[2], []).append(set(words))
        self.deny, self.allow = _compiled(config.policy.deny), _compiled(config.policy.allow)
        self.overrides = _compiled(override.command for override in config.overrides if override.command)

    def profile_of(self, program: str) -> str | None:
        return self._programs.get(program)

    def unwrap(self, script: str) -> str:
        for wrapper in self._wrappers:
            if match := wrapper.search(script):
                groups = match.groupdict()
                script = groups.get("command") or unquote(groups.get("quoted") or "")
        return script

    def embedded_commands(self, code: str) -> list[str]:
        found = [match.groupdict() for pattern in self._embedded for match in pattern.finditer(code)]
        return [groups.get("command") or _string_literal(groups.get("quoted") or "") for groups in found]

    def is_summary(self, prompt: str) -> bool:
        return any(pattern.search(prompt[:500]) for pattern in self._summaries)

    def is_report(self, prompt: str) -> bool:
        return any(pattern.search(prompt[:500]) for pattern in self._reports)

    def is_feedback(self, prompt: str) -> bool:
        return any(pattern.match(prompt) for pattern in self._feedback)

    def holds_remark(self, result: str) -> bool:
        return any(pattern.match(result) for pattern in self._remarks)

    def failure_in(self, result: str) -> re.Match[str] | None:
        return next(filter(None, (pattern.match(result) for pattern in self._failures)), None)

    def was_skipped(self, result: str) -> bool:
        return any(pattern.match(result) for pattern in self._skipped)

    def is_state_file(self, path: str) -> bool:
        # Code is work wherever it lies, as in src/log/. Agents do write scripts and settings for themselves.
        return (
            not CODE.search(path) and self._state_files.match(path if path.startswith("/") else f"/{path}") is not None
        )

    def may_be_work(self, state_file: str) -> bool:
        """Only its name is that of an agent's notes. A project may have a messages.json of its own."""
        return state_file.endswith((".json", ".txt")) and not self._own_files.match(f"/{state_file.lstrip('/')}")

    def is_probe(self, program: str, arguments: list[str]) -> bool:
        return any(words.issubset(arguments) for words in self._probes.get(program, ()))

    def is_editor(self, line: str) -> bool:
        return any(pattern.search(line) for pattern in self._editors)

    def housekeepers(self, line: str) -> list[str]:
        """The profiles whose agent runs this for itself."""
        found = {pattern.pattern for pattern in self._housekeeping if pattern.search(line)}
        return [name for name, profile in self.profiles.items() if not found.isdisjoint(profile.housekeeping)]


def _string_literal(quoted: str) -> str:
    return _ESCAPE.sub(lambda match: {"n": "\n", "t": "\t"}.get(match[1], match[1]), quoted[1:-1])
