"""Keys for what comes back: a tool's result, a prompt, a reply.

outcome  equal for the same text, whatever its ids and times
error    for a failure: equal for the same complaint, whatever it quotes
cause    the name of a known diagnosis
"""

import json
import re
import zlib

from analyzer.diagnosis import BY_EXIT_CODE
from analyzer.keys import Keys
from analyzer.keys.text import (
    digest,
    encoded,
    plain,
    sketch,
    without_accidents,
    without_allowances,
    without_numbers,
    words,
)
from analyzer.keys.vocabulary import Vocabulary

_EXIT_CODE = re.compile(
    r"(?:\bexit[ _]?(?:code|status)|\breturn[ _]?code|\bexited with(?: code| status)?)[\"'>:= ]{1,4}(-?\d{1,3})\b",
    re.IGNORECASE,
)
_COMPLAINT = re.compile(
    r"(?<![\w/.-])(?<!\bno )(?<!\b0 )(?:\w*error|\w*exception|err!|fail(?:ed|ure)?|fatal|panic|traceback|invalid|denied"
    r"|refused|rejected|cannot|can't|could ?not|couldn't|unable to|not found|no such|does(?: not|n't) exist|timed out"
    r"|missing (?:operand|argument|required|param\w*)|not a valid"
    r"|malformed|unknown (?:tool|command|option|action|function)|not (?:permitted|allowed|recognized)"
    r"|fehler|fehlgeschlagen|erreur|échec|errore|erro|falló|ошибка|не удалось)"
    r"(?![\w/(-]|\.\w|[\"']?[:=] ?(?:0\b|null|none|false|\"\"|\[\]))"  # a name or a count of nothing is no complaint
    r"|错误|失败|錯誤|失敗|エラー|오류|실패|خطأ",
    re.IGNORECASE,
)
_SUCCESS = re.compile(r"\b(?:success(?:ful(?:ly)?)?|succeeded|has been (?:updated|edited|created))\b", re.IGNORECASE)
_FINAL_COMPLAINT = re.compile(
    r"[\w.]*(?:Error|Exception)(?::|$)|FAILED\b|.{0,80}\b[1-9]\d* (?:failed|failing|errors?)\b"
)
_CORRECTION = re.compile(
    r"\b(?:your (?:last |previous )?(?:response|reply|answer|output|edit|patch|fix|change|call)s? "
    r"(?:(?:was|were|did|does|could|is) not|must|should)"
    r"|(?:wrong|incorrect|correct|required|proper|expected|specified) format|exactly one (?:action|command|tool|code)"
    r"|did not (?:use|call|include|provide)|no (?:tool|function) calls?)\b",
    re.IGNORECASE,
)
_UNFINISHED = re.compile(
    r"\b(?:still (?:running|waiting|building|in progress|processing)|no new (?:output|messages?|lines|data|events)"
    r"|nothing new|not (?:yet )?(?:ready|finished|done|complete)|in[ _]progress|pending|queued|process running"
    r"|(?:status|state|phase)\W{1,4}(?:running|building|starting|waiting|processing))\b|\A\W*running\W*\Z",
    re.IGNORECASE,
)
_FRAME = re.compile(r"</?\w+>|(?:Output|Starting .{0,40}\.\.\.):?|Traceback \(most recent call last\):")
_LEAD_IN = re.compile(r"[\w ]{1,80}(?:result|output|observation|response|returned)[\w ]{0,80}:", re.IGNORECASE)
_PLACE = re.compile(r"\A.*: line \d+: ")
_QUOTED = re.compile(r"""(?<!\w)['"`‘“].*?['"`’”](?!\w)""")
_LISTS_AND_PATHS = re.compile(r"(?<=\w )\[.*|(?<!\S)\S*/\S*")
_STRUCTURE = re.compile(r"(?ms)^```.*?(?:^```|\Z)|^[ \t]*(?:[|+*•-]|\d+[.)] )[^\n]*$")
_OUTPUT_FIELD = re.compile(r'"output": ?"(?!")')
_ENVELOPE = re.compile(r"^\{", re.MULTILINE)
_BRIEF = 30
_HUGE = 100_000
_CHANT_REPEATS = 10


def result_keys(content: str, is_error: bool, vocabulary: Vocabulary) -> Keys:
    text = _cleaned(content, vocabulary)
    keys: Keys = {"outcome": digest(without_accidents(text))}
    code = _exit_code(text)
    lines = _lines(text)
    if is_error or (code if code is not None else _complains(lines)):
        keys["failed"] = "said" if is_error or code else "seems"
    if not lines:
        keys["empty"] = True
    elif len(text) < _BRIEF:
        keys["brief"] = True
    if "failed" in keys:
        keys |= _failure_keys(text, lines, code, vocabulary)
    if len(text) < 600 and _UNFINISHED.search(text):
        keys["unfinished"] = True
    return keys


def prompt_keys(prompt: str, beside_results: bool, vocabulary: Vocabulary) -> Keys | None:
    """None when no user typed anything."""
    text = _cleaned(prompt, vocabulary)
    if not text:
        return None
    lines = _lines(text)
    corrects = _CORRECTION.search(text[:300]) is not None
    rejects = corrects or _complains(lines)
    said = without_accidents(text) if rejects or beside_results else " ".join(text.split())
    # Text that rides along with results is seldom a person's, and a counter in it is no news.
    outcome = digest(without_numbers(said) if beside_results or corrects else said)
    keys: Keys = {"outcome": outcome, "sketch": sketch(words(said))}
    if vocabulary.is_summary(text):
        keys["summary"] = True
    elif rejects:
        keys |= {"failed": "seems"} | _failure_keys(text, lines, None, vocabulary)
    if len(text) < _BRIEF:
        keys["brief"] = True
    return keys


def reply_keys(text: str) -> Keys:
    tokens = words(without_accidents(plain(text)))
    keys: Keys = {"action": digest(*tokens) if tokens else digest(text.strip()), "sketch": sketch(tokens)}
    if not text.strip():
        keys["empty"] = True
    elif len(tokens) <= 2:
        keys["brief"] = True
    elif _chants(text):
        keys["chants"] = True
    return keys


def is_bloated(text: str) -> bool:
    """Huge, and nearly all of it repetition."""
    sample = encoded(text[-_HUGE:]) if len(text) >= _HUGE else b""
    return bool(sample) and len(zlib.compress(sample, 1)) * 25 < len(sample)


def error_line(text: str) -> str:
    """The line of a result that says best what went wrong."""
    return _complaint(_lines(output_of(text)))


def output_of(text: str) -> str:
    """A result as a person would read it, out of its envelope."""
    if field := _OUTPUT_FIELD.search(text[:400]) if _ENVELOPE.search(text, 0, 200) else None:
        # Not by a JSON parser: the log may have cut the text.
        text = text[field.end() :].replace("\\n", "\n").replace('\\"', '"').removesuffix('"}')
    return without_allowances(plain(_unwrapped(text)))


def _cleaned(text: str, vocabulary: Vocabulary) -> str:
    return without_allowances(vocabulary.without_noise(plain(_unwrapped(text))))


def _unwrapped(text: str) -> str:
    """A result in a JSON envelope, as lines. A few lines may come before the envelope."""
    start = _ENVELOPE.search(text, 0, 200)
    if start is None or len(text) > _HUGE:
        return text
    try:
        fields = json.loads(text[start.start() :])
        lines = [f"{key}: {value}" for key, value in sorted(fields.items()) if value not in (None, "", [], {})]
    except (ValueError, RecursionError):
        return text
    return text[: start.start()] + "\n".join(lines)


def _exit_code(text: str) -> int | None:
    match = _EXIT_CODE.search(text[:200]) or _EXIT_CODE.search(text[-200:])
    return int(match[1]) if match else None


def _lines(text: str) -> list[str]:
    lines = (line.strip()[:400] for line in text.split("\n"))
    return [line for line in lines if line and not _FRAME.fullmatch(line) and not _is_status(line)]


def _is_status(line: str) -> bool:
    return len(line) < 50 and _EXIT_CODE.search(line) is not None


def _complains(lines: list[str]) -> bool:
    """Tools say that they failed in their first line, programs in their last. Elsewhere the words may be data."""
    if not lines:
        return False
    # A harness may announce the result in a sentence of its own.
    opening = " ".join(line[:160] for line in lines[: 2 if _LEAD_IN.fullmatch(lines[0]) else 1])
    complaint, success = _COMPLAINT.search(opening) or _CORRECTION.search(opening), _SUCCESS.search(opening)
    if complaint or success:
        return complaint is not None and (success is None or complaint.start() < success.start())
    if _FINAL_COMPLAINT.match(lines[-1]):
        return True
    return len(lines) <= 4 and any(_COMPLAINT.search(line[:160]) for line in lines[1:])


def _complaint(lines: list[str]) -> str:
    if lines and not _COMPLAINT.search(lines[0]):
        for line in reversed(lines[-30:]):
            if _FINAL_COMPLAINT.match(line):
                return line
    return next(
        (line for line in lines[:30] if _COMPLAINT.search(line) or _CORRECTION.search(line)), lines[-1] if lines else ""
    )


def _failure_keys(text: str, lines: list[str], code: int | None, vocabulary: Vocabulary) -> Keys:
    line = _complaint(lines)
    # An error first quotes what it was given. What it quotes after that is part of the complaint.
    gist = _QUOTED.sub("#", without_accidents(_PLACE.sub("", line)), count=1)
    keys: Keys = {"error": digest(without_numbers(_LISTS_AND_PATHS.sub("#", gist)))}
    diagnose = vocabulary.diagnoses.cause_of
    if cause := diagnose(line) or diagnose(text[:400]) or diagnose(text[400:][-400:]) or BY_EXIT_CODE.get(code or 0):
        keys["cause"] = cause
    return keys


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
