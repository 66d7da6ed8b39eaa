"""Fingerprints of what comes back: a tool's result, a prompt, a reply."""

import re
import zlib
from collections.abc import Iterator
from itertools import islice

import orjson

from analyzer.diagnosis import BY_EXIT_CODE
from analyzer.fingerprints import LONG_ANSWER, LONG_REPLY, QUOTED, SAID, SEEMS, TALK, Action, Outcome
from analyzer.fingerprints.text import (
    FILE_NAME,
    by_pairs,
    digest,
    encoded,
    ends,
    leaves,
    loosely,
    plain,
    without_accidents,
    without_allowances,
    words,
)
from analyzer.fingerprints.vocabulary import Vocabulary

# These are searched in lower case, since ignoring case makes a search several times slower.
_EXIT_CODE = re.compile(
    r"(?:exit[ _]?(?:code|status)|return[ _]?code|exited with(?: code| status)?)[\"'>:= ]{1,4}(-?\d+)"
)
_COMPLAINT = re.compile(
    r"(?<![\w/.-])(?<!\bno )(?<!\b0 )(?:\w*error|\w*exception|err!|fail(?:ed|ure|ing)?|fatal|panic|traceback|invalid"
    r"|denied|refused|rejected|cannot|can't|could ?not|couldn't|unable to|not found|no such|does(?: not|n't) exist"
    r"|timed out|missing (?:operand|argument|required|param\w*)|not a valid|malformed|unknown (?:tool|command|option)"
    r"|not (?:permitted|allowed|recognized|applied)|nothing happens|(?<=[a-z] )errors|(?:must|should) (?:be|have)"
    r"|(?:wrong|correct|required|expected) format|exactly one|did not (?:use|call|include|provide)"
    r"|fehler|fehlgeschlagen|erreur|échec|errore|erro|falló|ошибка|не удалось)"
    r"(?![\w/(-]|\.\w|[\"']?[:=] ?(?:0\b|null|none|false|\"\"|\[\]))"  # a name or a count of nothing is no complaint
    r"|错误|失败|錯誤|失敗|エラー|오류|실패|خطأ"
)
# How a complaint declares a failure where the API has no field for one: it is all that is said, a label or a verdict.
_DECLARED = re.compile(
    r"(?m)\A.{0,20}\Z|\b[1-9]\d{0,5} fail(?:ed|ing)\b(?! [a-z]{3})|^\W{0,4}(?:FAIL(?:ED)?\b"
    r"|(?i:[\w.]{0,60}(?:error|exception)|traceback|fatal|fehler|erreur|ошибка|错误|エラー)\b[^:\n]{0,40}:)"
)
# The shell itself could not run the command, whatever words it has for that.
_SHELL_ERROR = re.compile(r"(?:[\w/]{0,20}/)?(?:bash: line|sh:) \d+: (?!warning)")
_ABSENT = re.compile(
    r"not (found|exist|installed)|n't exist|no (such|match|result|module)|\be?(404|410)\b|nicht (gefunden|vorhanden)"
    r"|introuvable|no (existe|encontrad)|não (existe|encontrad)|non trovat|не найден"
    r"|不存在|未找到|找不到|見つかりません"
)
_DETAIL = re.compile(r"err|fail|assert|expect|exception")
_SUCCESS = re.compile(r"\b(?:success(?:ful(?:ly)?)?|succeeded|has been (?:updated|edited|created))\b")
_VERDICT = re.compile(r"[\w.]*(?:error|exception)(?::|$)|failed\b|.{0,80}\b[1-9]\d* (?:failed|failing|errors?)\b")
_FAULTS = re.compile(r"\b(\d{1,6}) (?:\w+ )?(?:fail|error|problem)|(?:failures|errors|failed)[:=] ?(\d{1,6})")
_SCORES = re.compile(
    r"\b(\d{1,6})(?:/\d+)? (?:(?:test|check|case|spec)s )?pass(?:ed|ing)\b"
    r"|(?:passed|coverage|score|accuracy)[:= ]{1,3}(\d{1,6}(?:\.\d+)?)"
)
_QUANTITY = re.compile(r"(?<![\w.:])(?<!line )(\d{1,9}(?:,\d{3}){0,2}(?:\.\d+)?)(?!\d)(%?)")
_SOURCE_LINE = re.compile(rf'({FILE_NAME.pattern})(?::|\(|", line )\d')
_NUMBERS = re.compile(r"(?<![^\s,;|\[(])-?\d+(?:\.\d+)?(?![^\s,;|\])])")
_HEADINGS = 8  # words
_IMAGE = re.compile(r"\[image \w{8,64}\]")
_UNFINISHED = re.compile(
    r"running|waiting|building|processing|\bpending|queued|in.?progress|progress\W+\d|no(thing)? new|not (yet|ready)"
)
# A line that only announces what follows.
_FRAME = re.compile(r"</?\w+>|\w+( \w+)?:|Traceback.*:|[\w ]{0,40}\.\.\.|#+ \w+|\W*")
# An error first quotes what it was given, or says where it is.
_ECHO = re.compile(r"""(?<!\w)['"`‘“].*?['"`’”](?!\w)""")
_PLACES = re.compile(r"\A.*: line \d+: |(?<=\w )\[.*|(?<!\S)\S*/\S*")
_ENVELOPE = re.compile(r'^\{|\A\[(?=\{"result":)', re.MULTILINE)  # or a list of them, for several commands
_OUTPUT_FIELD = re.compile(r'"output": ?"(?!")')
_STRUCTURE = re.compile(r"(?ms)^```.*?(?:^```|\Z)|^[ \t]*(?:[|+*•-]|\d+[.)] )[^\n]*$")
_HUGE = 100_000
_READ = 4000  # characters at a result's ends in which its error is looked for
_CHANT_REPEATS = 10


def result_keys(content: str, is_error: bool | None, vocabulary: Vocabulary) -> Outcome:
    text, flagged, status = _opened(meant := vocabulary.without_noise(content))
    near = without_allowances(plain(ends(text, _READ)))
    keys: Outcome = loosely(text if len(text) > _READ else near) | {"outcome": digest(text.strip(), status)}
    stated = _EXIT_CODE.search(f"{status}\n{ends(near, 300)}".lower())
    code = int(stated[1][:9]) if stated else None
    edges = ends(near, 1200)
    if is_error or flagged or code or vocabulary.is_failure(meant):
        keys["failed"] = SAID
    elif (by_shell := _SHELL_ERROR.match(near)) or _complains(edges):
        is_declared = is_error is None and code is None and (by_shell or _DECLARED.search(edges))
        keys["failed"] = SEEMS if is_declared else QUOTED
    if "failed" in keys:
        keys["outcome"] = digest(without_accidents(near), keys["like"])
        keys |= _failure_keys(near, code, vocabulary)
    elif is_error is None and code is None:
        if len(near) < 600:  # its command's exit status may yet show that it failed
            keys["steady"] = digest(without_accidents(near))
        if keys["size"] > 1 and (not _SUCCESS.search(said := edges.lower()) or "fail" in said):
            keys["unconfirmed"] = True
    if "failed" not in keys and keys["size"] <= _HEADINGS and len(numbers := _NUMBERS.findall(near)) > LONG_ANSWER:
        keys |= by_pairs(numbers)  # in a table of numbers, they are no noise
    if len(near) < 200 and not any(_lines(near)):
        keys |= {"empty": True, "status": code} if code else {"empty": True}
    elif len(near) < 600 and _UNFINISHED.search(near.lower()):
        keys["unfinished"] = True
    if _IMAGE.search(near):
        keys["picture"] = True
    if vocabulary.holds_remark(content):
        keys["remark"] = True
    return keys


def prompt_keys(prompt: str, vocabulary: Vocabulary) -> Outcome | None:
    """None when it holds nothing but the harness's reminders."""
    text = plain(vocabulary.without_noise(prompt)).strip()
    if not text:
        return None
    keys: Outcome = loosely(text, 30_000) | {"outcome": digest(text)}
    near = without_allowances(ends(text, _READ))
    if vocabulary.is_summary(text):
        keys["summary"] = True
    elif vocabulary.is_report(text):
        keys["report"] = True
    elif _complains(edges := ends(near, 1200)):
        keys["failed"] = SEEMS if _DECLARED.search(edges) else QUOTED
        keys |= _failure_keys(near, None, vocabulary)
    return keys


def reply_keys(text: str) -> Action:
    keys: Action = loosely(text, 1500, LONG_REPLY) | {"action": digest(text.strip()), "kind": TALK, "tool": TALK}
    return keys | {"chants": True} if _chants(text) else keys


def is_bloated(text: str) -> bool:
    """Huge, and nearly all of it repetition."""
    sample = encoded(text[-_HUGE:]) if len(text) >= _HUGE else b""
    return bool(sample) and len(zlib.compress(sample, 1)) * 25 < len(sample)


def output_of(text: str) -> str:
    """A result as a person would read it, out of its envelope."""
    # Not by a JSON parser at first: the log may have cut the text.
    if field := _OUTPUT_FIELD.search(text[:400]) if _ENVELOPE.search(text, 0, 200) else None:
        text = re.split(r'(?<!\\)"', text[field.end() :])[0].replace("\\n", "\n").replace('\\"', '"')
    text = without_allowances(plain(ends(_opened(text)[0], _READ)))
    return "\n".join(_lines(text)) or text


def error_line(text: str) -> str:
    """The line of a result that says best what went wrong."""
    return _complaint(output_of(text).split("\n"))


def _opened(text: str) -> tuple[str, bool, str]:
    """Takes a result in JSON apart: its texts as lines, whether a field says that it failed, and its other fields."""
    start = _ENVELOPE.search(text, 0, 200) if len(text) < _HUGE and "{" in text[:200] else None
    try:
        fields = orjson.loads(text[start.start() :]) if start else None
        values = list(leaves(fields))
    except (ValueError, RecursionError):
        fields = None
    if not start or not fields:
        return text, False, ""
    failed = any(map(_says_failed, fields if isinstance(fields, list) else [fields]))
    texts = [f"{key}: {value}" if _is_label(key, value) else value for key, value in values if isinstance(value, str)]
    others = " ".join(f"{key}: {value}" for key, value in values if not isinstance(value, str))
    return "\n".join(filter(None, [text[: start.start()], *(texts or [others])])), failed, others


def _says_failed(fields: object) -> bool:
    if not isinstance(fields, dict):
        return False
    return any(map(fields.get, ("isError", "is_error"))) or False in map(fields.get, ("ok", "success"))


def _is_label(key: str, value: str) -> bool:
    return bool(value) and (key == "error" or key.endswith(("id", "Id", "ID")))


def _lines(text: str, step: int = 1) -> Iterator[str]:
    """The lines that are more than a heading, a tag or an exit status. With a step of -1, the last comes first."""
    lines = (line[:300] for line in map(str.strip, text.split("\n")[::step]) if line)
    return (line for line in lines if len(line) > 50 or not (_FRAME.fullmatch(line) or _EXIT_CODE.search(line.lower())))


def _complains(text: str) -> bool:
    """Tools say that they failed in their first line, programs in their last. Elsewhere the words may be data."""
    lines = list(islice(_lines(text), 5))
    first = lines[0] if lines else ""
    opening = (text if len(lines) <= 4 else text[: text.find(first) + len(first[:160])])[:400].lower()
    complaint, success = _COMPLAINT.search(opening), _SUCCESS.search(opening)
    if complaint or success:
        return complaint is not None and (success is None or complaint.start() < success.start())
    return any(_VERDICT.match(line.lower()) for line in islice(_lines(text, -1), 2))


def _complaint(lines: list[str]) -> str:
    """A first line that complains, or else the last that names an error, the first that complains, or the last."""
    lowered = [line.lower() for line in lines]
    if not lines or _COMPLAINT.search(lowered[0]):
        return lines[0] if lines else ""
    verdicts = [index for index, line in enumerate(lowered) if _VERDICT.match(line)]
    named = [index for index in verdicts if ":" in lines[index]] or verdicts
    complaints = (index for index, line in enumerate(lowered[:30]) if _COMPLAINT.search(line))
    return lines[named[-1] if named else next(complaints, -1)]


def _failure_keys(text: str, code: int | None, vocabulary: Vocabulary) -> Outcome:
    lines = list(_lines(text))
    line = _complaint(lines)
    steady = without_accidents(line)
    gist = words(_PLACES.sub("", _ECHO.sub("", steady, count=1)))
    keys: Outcome = {"gist": f"{zlib.crc32(b' '.join(gist)):x}"}
    if details := [line for line in map(str.lower, lines) if _DETAIL.search(line)]:
        keys["errors"] = loosely("\n".join([line, *details]))["like"]
        if counts := _FAULTS.findall("\n".join(details[-3:])):
            keys["faults"] = sum(int(one or other) for one, other in counts)
    if scores := _SCORES.findall("\n".join(lines[-3:]).lower()):
        keys["score"] = sum(float(one or other) for one, other in scores)
    keys |= _particulars(lines, lines.index(line), steady) if lines else {}
    if _ABSENT.search(line.lower()):
        keys["absent"] = digest(steady)
    diagnose = vocabulary.diagnoses.cause_of
    if cause := diagnose(line) or diagnose(ends(text, 600)) or BY_EXIT_CODE.get(code or 0):
        keys["cause"] = cause
    return keys


def _particulars(lines: list[str], at: int, steady: str) -> Outcome:
    """The numbers and the file that the complaint in this line is about. `steady` is it without accidents."""
    keys: Outcome = {}
    # The next line may give the detail, unless it is the last: there a harness counts down.
    for number, is_percent in _QUANTITY.findall(" ".join([steady, *map(without_accidents, lines[at + 1 : -1][:1])])):
        value = float(number.replace(",", ""))
        keys["measure"] = _roughly(keys.get("measure", 0) + value)
        if is_percent:
            keys["percent"] = _roughly(value)
    # A compiler names the file below its complaint, and a traceback above.
    near = [*lines[at : at + 2], *reversed(lines[max(0, at - 3) : at])]
    if place := _SOURCE_LINE.search("\n".join(near)):
        keys["file"] = digest(place[1])
    return keys


def _roughly(number: float) -> float:
    """Fingerprints are logged where text is not, and a number may be somebody's account."""
    return float(f"{number:.3g}")


def _chants(text: str) -> bool:
    """Prose that says one thing over and over, back to back. Tables, lists and code repeat by their nature."""
    if len(text) < 300:
        return False
    prose = " ".join(_STRUCTURE.sub("", text[-20_000:]).split())
    for start in (len(prose) // 4, len(prose) // 2, len(prose) * 3 // 4):
        period = prose.find(prose[start : start + 40], start + 1) - start
        unit = prose[start : start + period] if period > 0 else ""
        if any(map(str.isalpha, unit)) and unit * max(_CHANT_REPEATS, 250 // period) in prose:
            return True
    return False
