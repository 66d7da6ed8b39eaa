"""What a command is: unwrapped from shells and launchers, put in one form, and classed by what it does."""

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

from analyzer.config import PROBES
from analyzer.fingerprints import EDIT, IDLE, PROBE, READ, RUN, SHELL, WAIT, shell
from analyzer.fingerprints.text import DIGIT, MASK
from analyzer.fingerprints.vocabulary import Vocabulary
from analyzer.programs import INTERPRETERS, PREFIXES, PRIVILEGED, SHELLS, without_version

_PREFIX_WORD = re.compile(r"-.*|\w+=.*|[\d.]+[smh]?", re.DOTALL)
_SCRIPT_FLAG = re.compile(r"-[a-z]*c[a-z]*")
# A script that only sets a property of its process, and then becomes the command in its arguments.
_HANDS_ON = re.compile(r'(?:echo -?\d+ > ?/proc/self/\w+(?: 2>/dev/null)?; )?exec "\$0" "\$@"')
_IDLE = {
    "echo", "printf", "date", "true", "false", ":", "cd", "pwd", "clear", "whoami", "uptime", "seq", "expr", "mktemp",
    "exit", "return", "break", "continue", "set", "unset", "export", "shift", "local", "read", "trap", "wait", "let",
}  # fmt: skip
_READS = {
    "cat", "head", "tail", "less", "more", "ls", "tree", "find", "fd", "grep", "egrep", "rg", "wc", "nl", "sed", "awk",
    "sort", "uniq", "cut", "tr", "jq", "diff", "cmp", "file", "which", "type", "du", "df", "free", "id", "uname", "env",
    "paste", "column", "bc",
    "printenv", "hostname", "basename", "dirname", "realpath", "readlink", "md5sum", "sha256sum", "od", "xxd",
    "git status", "git log", "git diff", "git show", "git grep", "git blame", "git rev-parse", "git ls-files",
    "pip list", "pip show", "pip freeze", "npm ls",
}  # fmt: skip
_EDITS = {
    "cp", "mv", "rm", "ln", "tee", "touch", "mkdir", "patch", "apply_patch", "chmod", "chown", "truncate",
    "git apply", "git checkout", "git restore", "git revert", "git reset", "git stash",
}  # fmt: skip
_UNDOES = {"git reset", "git revert", "git stash"}
_CHECKS_OUT = {"checkout", "switch", "bisect", "rebase", "cherry-pick", "merge"}
_NEW_BRANCH = {"-b", "-B", "-c"}
_HOW_MANY_LINES = re.compile(r" (?:-[ABCm]? ?\d+|\d+,\d+p)(?!\S)|(?:(?<=^head)|(?<=^tail)|(?<= log)) -n ?\+?\d+(?!\S)")
_REMOTE = {"ssh", "scp", "rsync", "ping", "nc", "dig", "nslookup", "ansible"}
_HOST = re.compile(r"(?<=://)[^/\s]+|\b\d{1,3}(?:\.\d{1,3}){3}\b|(?<=--host[ =])\S+")
_ASKS_AFTER = re.compile(r"(?<![a-z])(status|poll|wait|health|ready|alive)", re.IGNORECASE)
_REMOTE_NO_OP = re.compile(r"(?:ssh|\w+ exec) [^;&|]* (?:true|:|exit(?: 0)?|echo(?: \w+)?)")  # asks whether it is up
_IN_PLACE = re.compile(r"-[nrsuzEpl\d]*i|--in-place")
# Programs that pass for reads or probes, and can change something: by an option, through a server, or unknown to us.
_MAY_ACT = re.compile(
    r"(?s)(?:curl|wget|nc|ncat|netcat) |awk .*(?:inplace|> ?\"|system\()|(?:sort|tree|git) .*-(?:o |-output)"
    rf"|fd .* -(?:[xX] |-exec)|find .* -fprint|xxd -r|\S*(?i:{_ASKS_AFTER.pattern})"
)
_SENDS = re.compile(r"-d|--data.*|-F|--form|-T|--json|(-X)?(POST|PUT|PATCH|DELETE)")
_REPLACES, _WRITES = re.compile(r"\.(?:replace|sub)\("), re.compile(r"\.write(?:_text|File\w*)?\(")
_SHELL_SYNTAX = re.compile(r" --?[a-zA-Z]| \| | && | > | [~.]?/|\w/|\w\.\w+$")
_TOOLCHAINS = {
    "git", "make", "npm", "npx", "yarn", "pip", "pytest", "cargo", "go", "docker", "kubectl", "curl", "wget", "tar",
    "sleep", "xargs", "apt", "apt-get",
}  # fmt: skip
_PROGRAMS = _TOOLCHAINS | PREFIXES | _READS | _EDITS | _REMOTE | {"cd", "echo"}
_STANDARD = _IDLE | _READS | _EDITS | set(PROBES)
_LOGS = (".log", ".out")
_DEEPEST = 4
_FURTHEST_SUBCOMMAND = 12


@dataclass(slots=True)
class ParsedCommand:
    parts: list[list[str]] = field(default_factory=list)  # simple commands, each starting with its bare program
    typed: list[list[str]] = field(default_factory=list)  # the same, with their interpreters and folders
    captions: list[list[str]] = field(default_factory=list)
    sleeps: list[str] = field(default_factory=list)  # these are no parts, as their length may vary
    written: list[str] = field(default_factory=list)
    rest: list[str] = field(default_factory=list)
    text: str = ""  # as it was asked for
    through_shell: bool = False
    privileged: bool = False
    only_launches: bool = False

    def lines(self) -> list[str]:
        return [" ".join([_name(words[0]), *words[1:]]) for words in self.parts]

    def work(self) -> list[list[str]]:
        """Its parts without captions, which may count the tries: `echo "check 7"; ./scan`."""
        work = [words for words in self.parts if words not in self.captions]
        return work or [[DIGIT.sub("", word) for word in words] for words in self.parts]

    def programs(self) -> list[str]:
        return [_name(words[0]) for words in self.parts]


def from_text(text: str, vocabulary: Vocabulary) -> ParsedCommand:
    command = ParsedCommand()
    _add_script(command, text, vocabulary, 0)
    return command


def from_argv(argv: list[str], vocabulary: Vocabulary) -> ParsedCommand:
    command = ParsedCommand()
    _add_words(command, argv, vocabulary, 0)
    command.text = command.text or shlex.join(argv)
    return command


def looks_like_one(text: str) -> bool:
    """Whether an unknown tool's argument is a shell command. "find the file" is none."""
    line = text.lstrip()[:400].partition("\n")[0]
    program = line.partition(" ")[0]
    return bool((program in _PROGRAMS or INTERPRETERS.fullmatch(program)) and _SHELL_SYNTAX.search(line))


def _name(program: str) -> str:
    return program.rpartition("/")[2]


def _add_script(command: ParsedCommand, text: str, vocabulary: Vocabulary, depth: int) -> None:
    text = vocabulary.unwrap(text)
    command.text = command.text or text.strip()
    command.through_shell = True
    script = shell.parse(text)
    command.written += script.written
    command.rest += script.rest
    command.captions += script.captions
    for words in script.commands:
        _add_words(command, words, vocabulary, depth)


def _add_words(command: ParsedCommand, words: list[str], vocabulary: Vocabulary, depth: int) -> None:
    words = _without_prefixes(command, words, vocabulary)
    name = _name(words[0]).lstrip("-") if words else ""
    if SHELLS.fullmatch(name) or name in PRIVILEGED:
        script = _script_of(words)
        if script is not None and depth < _DEEPEST:
            if _HANDS_ON.fullmatch(script) and script != words[-1]:
                _add_words(command, words[words.index(script) + 1 :], vocabulary, depth + 1)
            else:
                _add_script(command, script, vocabulary, depth + 1)
            return
    if name in vocabulary.launchers or (SHELLS.fullmatch(name) and all(word.startswith("-") for word in words[1:])):
        command.only_launches = True
    elif name == "sleep":
        command.sleeps.append(" ".join([name, *words[1:]]))
    elif words:
        command.typed.append(words)
        command.parts.append([word.removeprefix("./") or word for word in _without_interpreter(name, words)])


def _without_prefixes(command: ParsedCommand, words: list[str], vocabulary: Vocabulary) -> list[str]:
    for _ in range(2 * _DEEPEST):
        name = _name(words[0]) if words else ""
        if name not in PREFIXES and name not in vocabulary.launchers:
            break
        command.privileged |= name in PRIVILEGED
        start = 1
        if (name == "bwrap" or name in vocabulary.launchers) and "--" in words:
            start = words.index("--") + 1
        elif name in ("su", "runuser") or name in vocabulary.launchers:
            break
        while start < len(words) and _PREFIX_WORD.fullmatch(words[start]):
            start += 2 if words[start] in ("-u", "-g", "-s", "-k") and name in ("sudo", "env", "timeout") else 1
        if start >= len(words):
            break
        command.rest += [word for word in words[1:start] if name == "env" and "=" in word]
        words = words[start:]
    return words


def _script_of(words: list[str]) -> str | None:
    for index, word in enumerate(words[1:5], 1):
        if _SCRIPT_FLAG.fullmatch(word):
            return next((later for later in words[index + 1 :] if not later.startswith("-")), None)
        if "." in word or "/" in word:
            break
    return None


def _without_interpreter(name: str, words: list[str]) -> list[str]:
    if not (INTERPRETERS.fullmatch(name) or SHELLS.fullmatch(name)):
        return words
    rest = words[2:] if words[1:2] in (["-u"], ["-m"]) else words[1:]
    return rest if rest and not rest[0].startswith("-") else [without_version(name), *words[1:]]


def subcommand_places(words: list[str]) -> Iterator[int]:
    """Where the subcommand may stand. Any option before it may take the next word: `git -C app push`."""
    for place, (before, word) in enumerate(pairwise(words[:_FURTHEST_SUBCOMMAND]), 1):
        if not word.startswith("-"):
            yield place
            if not before.startswith("-") or "=" in before:
                return


def _with_subcommand(words: list[str]) -> list[str]:
    """Such as "git push", for each place where its subcommand may stand."""
    return [f"{_name(words[0])} {words[place]}" for place in subcommand_places(words)]


def main_programs(command: ParsedCommand) -> list[str]:
    """Its programs, less those that only prepare or filter: `cd app && make | tail` is `make`."""
    names = [name for name in command.programs() if name not in _IDLE]
    return [name for name in names if name not in _READS] or names or command.programs()


def ending(command: ParsedCommand) -> ParsedCommand | None:
    """What is left without the programs that prepare for the last: `make | tail` of `make clean && make | tail`."""
    places = [place for place, name in enumerate(command.programs()) if name not in _IDLE and name not in _READS]
    if len(places) < 2 or "||" in command.text:
        return None
    kept = [place for place, words in enumerate(command.parts) if place >= places[-1] or words[0] == "cd"]
    return replace(command, parts=[command.parts[at] for at in kept], typed=[command.typed[at] for at in kept])


def canonical(command: ParsedCommand) -> str:
    """Equal for commands that differ only in quoting, spacing and the order of their flags."""
    return _joined(command, map(_in_order, command.work()))


def _joined(command: ParsedCommand, lines: Iterable[str]) -> str:
    return "\n".join([*lines, *command.written, *command.rest]) or ("sleep" if command.sleeps else "")


def subjects(command: ParsedCommand) -> list[str]:
    """The command's secrets, and its operands outside /tmp: an id there may name another target at each run."""
    operands = (word for words in command.work() for word in _operands_and_flags(words)[0] if "/tmp/" not in word)
    return [*MASK.findall(command.text), *operands]


def _in_order(words: list[str]) -> str:
    operands, flags = _operands_and_flags(words)
    return " ".join([_name(words[0]), *operands, *sorted(flags)])


def _operands_and_flags(words: list[str]) -> tuple[list[str], list[str]]:
    flags: list[str] = []
    operands = []
    takes_value = False
    for word in words[1:]:
        if word.startswith("-") and len(word) > 1:
            flags.append(word.replace("=", " ", 1))
            takes_value = "=" not in word
        elif takes_value:
            flags[-1] += f" {word}"
            takes_value = False
        else:
            operands.append(word)
    return operands, flags


def loose(command: ParsedCommand) -> str:
    """Like `canonical`, but also equal when a flag is spelled short or long, or its value has moved."""
    lines = []
    for words in command.work():
        tokens = []
        for word in words[1:]:
            if word.startswith("--"):
                tokens += [word[1:3], word.partition("=")[2].rstrip("/")]
            elif word.startswith("-") and word[1:].isalpha() and len(word) <= 4:
                tokens += [f"-{letter}" for letter in word[1:]]
            else:
                tokens.append(word.rstrip("/") or word)
        program = words[0] if "/tmp/" in words[0] else _name(words[0])  # a temporary name is noise
        lines.append(" ".join([program, *sorted(filter(None, tokens))]))
    return _joined(command, lines)


def host(command: ParsedCommand) -> str:
    """The machine that the command is aimed at: the same command for another host is other work."""
    for words in command.parts:
        if _name(words[0]) in _REMOTE:
            return " ".join(word for word in words[1:] if not word.startswith("-"))
    return " ".join(_HOST.findall(command.text[:2000]))


def moves(command: ParsedCommand) -> bool:
    """Whether it steps through a repository's history, as `git checkout HEAD~1 && make` does."""
    return any(_checks_out(words) or _UNDOES.intersection(_with_subcommand(words)) for words in command.parts[:-1])


def checks_out(command: ParsedCommand) -> bool:
    return any(map(_checks_out, command.parts))


def _checks_out(words: list[str]) -> bool:
    """Whether it may go to another commit. A new branch begins at the same one."""
    places = (*range(1, min(len(words), 4)), *subcommand_places(words))
    return any(words[place] in _CHECKS_OUT and _NEW_BRANCH.isdisjoint(words[place:]) for place in places)


def may_act(command: ParsedCommand) -> bool:
    return command.text.startswith(("export ", "unset ")) or any(map(_MAY_ACT.match, command.lines()))


def without_line_range(command: ParsedCommand) -> str | None:
    """The command without the lines that its last program picks, if it picks any. An earlier range is searched."""
    *earlier, last = map(" ".join, command.work())
    whole, count = _HOW_MANY_LINES.subn("", last)
    return _joined(command, [*earlier, whole]) if count else None


def kinds(command: ParsedCommand, vocabulary: Vocabulary) -> set[str]:
    parts = zip(command.parts, command.typed, strict=True)
    rewrites = bool(_WRITES.search(command.text) and _REPLACES.search(command.text))
    each = [kind for words, typed in parts if (kind := _kind_of(words, typed[0], rewrites, vocabulary)) != IDLE]
    if command.sleeps and each[:1] == [PROBE] and EDIT not in each:
        return {PROBE}  # whatever then reads the answer
    found = set(each)
    if any(not path.endswith(_LOGS) for path in command.written):
        found.add(EDIT)
    if not found and command.sleeps:
        return {WAIT}
    return found or {SHELL if command.only_launches else IDLE}


def _only_reads_with(name: str, arguments: list[str]) -> bool:
    """find and xargs are as harmless as the programs that they run."""
    if name == "xargs":
        programs = [word for word in arguments if not word.startswith(("-", "{")) and not word.isdigit()][:1]
    else:
        programs = [program for flag, program in pairwise(arguments) if flag in ("-exec", "-execdir", "-ok")]
    return "-delete" not in arguments and all(program in _READS - {"sed", "env"} for program in programs)


def _is_standard_program(name: str, typed: str) -> bool:
    """Whether it is the well-known program of this name. `./test` and `bun test` are not the shell's `test`."""
    return typed == name or (typed.startswith("/") and typed.endswith(f"bin/{name}"))


def _kind_of(words: list[str], typed: str, rewrites: bool, vocabulary: Vocabulary) -> str:
    name, arguments = _name(words[0]), words[1:]
    if name in _STANDARD and not _is_standard_program(name, typed):
        return RUN
    if vocabulary.is_probe(name, arguments) and (name != "grep" or "-q" in arguments):
        return RUN if name == "curl" and any(map(_SENDS.fullmatch, arguments)) else PROBE
    if name in _IDLE:
        return IDLE
    if _REMOTE_NO_OP.fullmatch(" ".join([name, *arguments])):
        return PROBE
    if name in ("sed", "perl") and any(map(_IN_PLACE.match, arguments)):
        return EDIT
    if rewrites and INTERPRETERS.fullmatch(name):
        return EDIT  # inline code, in place of an editing tool
    if name == "tee" and all(word[:1] == "-" or word.endswith(_LOGS) for word in arguments):
        return IDLE
    with_verb = next(filter(_STANDARD.__contains__, _with_subcommand(words)), None)
    if name in _EDITS or with_verb in _EDITS:
        return EDIT
    if name in ("find", "xargs"):
        return READ if _only_reads_with(name, arguments) else RUN
    if name in _READS or with_verb in _READS:
        follows_log = name in ("tail", "cat") and any(word.endswith(_LOGS) for word in arguments)
        return PROBE if follows_log else READ
    verbs = [word for word in arguments[:2] if word.replace("-", "").isalpha()]
    return PROBE if _ASKS_AFTER.search(" ".join([name, *verbs])) else RUN
