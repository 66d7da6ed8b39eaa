"""What is special to one agent, as data."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields

from analyzer.profiles.client import ServerClient
from analyzer.profiles.hooks import HookSetup
from analyzer.validation import require_patterns

_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::-([^${}]*))?\}")
_FOLDER_AND_GLOB = re.compile(r"(/[^*?[]*)(?<=/)(.+)", re.DOTALL)


def expand(pattern: str, variables: Mapping[str, str]) -> str:
    """Fills in $NAME and ${NAME:-default}. A variable with neither a value nor a default becomes a NUL."""
    for _ in range(pattern.count("$")):  # from the inside: a default may hold a variable
        pattern = _VARIABLE.sub(lambda match: variables.get(match[1] or match[2]) or match[3] or "\0", pattern)
    return pattern


def places(patterns: Iterable[str], variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """For each pattern whose variables are set: a folder, with its closing slash, and the glob under it."""
    for pattern in filter(None, patterns):
        path = os.path.join(variables.get("HOME", ""), expand(pattern, variables).removeprefix("~/"))
        if "\0" not in path and (found := _FOLDER_AND_GLOB.fullmatch(os.path.normpath(path))):
            yield found[1], found[2]


def line(start: str, rest: str = ".*") -> str:
    """A pattern for a whole line. One that begins with plain text is ten times quicker than one with ^ or (a|b)."""
    return f"(?m){start}(?<=^{start}){rest}$"


@dataclass(frozen=True)
class Profile:
    """`programs`, `binaries`, `housekeeping` and `transcripts` speak of this agent alone.

    The other fields describe text that is unmistakable wherever it turns up, so they hold for every agent: a
    renamed or embedded copy is still understood.
    """

    programs: tuple[str, ...] = ()  # names of the program or of its script
    folders: tuple[str, ...] = ()  # globs under a home folder for where programs are installed, off the PATH
    binaries: tuple[str, ...] = ()  # globs for the native program that its script starts, from that script's folder
    add_ons: tuple[str, ...] = ()  # globs under a home folder for files with TLS code that it unpacks there and loads
    servers: tuple[str, ...] = ()  # patterns for the command line of a process that works for several terminals
    wrappers: tuple[str, ...] = ()  # patterns for a shell script, with a group `command`, or `quoted` for a shell word
    launchers: tuple[str, ...] = ()  # programs that only start the real command
    shell_tools: tuple[str, ...] = ()  # "tool.argument": where a tool call holds its command
    embedded_commands: tuple[str, ...] = ()  # patterns for code that runs commands; group `quoted` is a string literal
    waiting_tools: tuple[str, ...] = ()  # tools that ask after something which is still running
    idle_tools: tuple[str, ...] = ()  # tools that only keep the agent's own notes
    housekeeping: tuple[str, ...] = ()  # patterns for commands that the agent runs for itself
    editors: tuple[str, ...] = ()  # patterns for its helpers that change files where no write can be seen
    state_files: tuple[str, ...] = ()  # globs for files that it writes for itself
    reminders: tuple[str, ...] = ()  # patterns for text that it injects and no user typed
    summaries: tuple[str, ...] = ()  # patterns for the prompt that carries a compacted conversation on
    reports: tuple[str, ...] = ()  # patterns for a prompt that brings the result of a sub-agent or a background task
    feedback: tuple[str, ...] = ()  # patterns for the start of a prompt by which a hook sends the agent back to work
    remarks: tuple[str, ...] = ()  # patterns for a result that holds what a person typed, as the group `remark`
    failures: tuple[str, ...] = ()  # patterns for the start of a failed result that does not read like an error
    skipped: tuple[str, ...] = ()  # patterns for the start of the result of a call that it did not run
    result_noise: tuple[str, ...] = ()  # patterns for what the agent adds to a result, or differs by accident
    transcripts: tuple[str, ...] = ()  # globs for its sessions, under the home folder or a ${VARIABLE:-default}
    archives: tuple[str, ...] = ()  # the same, for those that `analyze --local` reads and a trace does not follow

    def __post_init__(self) -> None:
        require_patterns(self, "servers", "editors", "wrappers", "embedded_commands", "housekeeping", "skipped")
        require_patterns(self, "reminders", "summaries", "reports", "feedback", "remarks", "failures", "result_noise")
        for pattern in self.wrappers + self.embedded_commands:
            if not {"command", "quoted"} & set(re.compile(pattern).groupindex):
                raise ValueError(f"{pattern!r} needs a group (?P<command>...) or (?P<quoted>...)")
        for pattern in self.remarks:
            if "remark" not in re.compile(pattern).groupindex:
                raise ValueError(f"{pattern!r} needs a group (?P<remark>...)")
        for tool in self.shell_tools:
            if "." not in tool:
                raise ValueError(f"shell_tools: write {tool!r} as tool.argument")

    def is_server(self, argv: Sequence[str]) -> bool:
        return any(re.search(pattern, " ".join(argv)) for pattern in self.servers)

    def __add__(self, other: "Profile") -> "Profile":
        return Profile(**{it.name: getattr(self, it.name) + getattr(other, it.name) for it in fields(Profile)})


@dataclass(frozen=True)
class BuiltInProfile(Profile):
    """With what a config cannot set. A place in a request is written as "headers.NAME" or "body.KEY.KEY"."""

    session_ids: tuple[str, ...] = ()  # places of its own id for a conversation
    session_hints: tuple[tuple[str, str], ...] = ()  # places that others use too, each with a pattern for its ids
    parent_session_ids: tuple[str, ...] = ()  # places of the id of the session that started this one
    sub_agent_ids: tuple[str, ...] = ()  # places of a sub-agent's id within its session
    parent_agent_ids: tuple[str, ...] = ()  # and of the sub-agent that started it
    wrapped_prompts: tuple[str, ...] = ()  # patterns for a `prompt` inside a reminder; the first that fits counts
    side_prompts: tuple[str, ...] = ()  # patterns for the start of a question that it asks of a copy of the history
    job_outputs: tuple[str, ...] = ()  # patterns for the `output` of a background job inside its report
    shell_fences: tuple[str, ...] = ()  # languages of the fenced blocks that it runs as commands
    client: ServerClient | None = None
    hooks: HookSetup | None = None
