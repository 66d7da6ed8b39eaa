"""Secrets known by a name near them.

Each name of a secret is found once. Every rule in `_RULES` is one way in which texts tie a value to a name, and the
first that finds a secret wins. The looser the tie, the more the value itself must look like a secret.
"""

import re
import string
from collections.abc import Callable, Iterator

from collector.masking.keywords import Hit
from collector.masking.names import LONGEST_NAME, Name, is_plural, secrecy_of
from collector.masking.tables import cells_below
from collector.masking.values import (
    GAP,
    LINE_BREAK,
    LINE_START,
    NEAR,
    NEXT_LINE,
    QUOTE,
    REST_OF_LINE,
    SPACE,
    Secrecy,
    Span,
    argument,
    bare,
    is_secret,
    quoted,
    word_set,
)

_NAME_LETTERS = string.ascii_letters + string.digits + "_-"
_WORD_BEFORE = re.compile(r"(?<!\\)[A-Za-z]{2,16}[ .]\Z")


def named_secrets(text: str, hits: list[Hit]) -> Iterator[Span]:
    at = 0
    for hint, word in hits:
        if hint < at:
            continue
        start = max(at, hint - LONGEST_NAME)
        start += len(text[start:hint].rstrip(_NAME_LETTERS))
        start += text[start - 1 : start + 1] in ("\\n", "\\t")
        at = hint + word.rfind(" ") + 1
        rest = text[at : at + LONGEST_NAME]
        at += len(rest) - len(rest.lstrip(_NAME_LETTERS))
        secrecy = secrecy_of(text[start:at])
        is_key = not secrecy and at - start == 3 and text[start - 1] in " ."
        if is_key and (before := _WORD_BEFORE.search(text, max(0, start - 17), start)):
            start = before.start()  # API Key, api.key
            secrecy = secrecy_of(text[start:at])
        if secrecy:
            name = Name(text, start, at, secrecy)
            yield from cells_below(name)
            if is_plural(name.word) and (items := list(_items(name))):
                yield from items
                at = items[-1][1]
            if spans := _first(_RULES, name):
                yield from spans
                if spans[0][0] - at < 16:  # further away, other names may stand between
                    at = max(at, spans[-1][1])


def _first(rules: tuple[Callable[[Name], list[Span]], ...], name: Name) -> list[Span]:
    for rule in rules:
        if spans := rule(name):
            return spans
    return []


_ASSIGNS = re.compile(
    rf"(?:{QUOTE}?\]?|\*\*|`| #?\d\d?(?=: ))[ \t]{{0,32}}"
    r"(?::=|=>|(?:\?\??|\|\|)=|<-(?= )|=(?!=)|:(?!:)|：)(?:\*\*(?= ))?[ \t]{0,32}"
)
_SETS_VARIABLE = re.compile(r"(?:-e|--env|env|--build-arg)(?:\0| ')\Z")
_SCHEME = re.compile(r"(?i:bearer|basic|token|digest|negotiate|apikey|api-key|key|bot) +")
_COOKIES = re.compile(r"""[^\s\0"'\\=]{1,256}=[^\r\n\0"'\\]{0,4096}""")
_CODE_WORD = re.compile(r"""[^\s\0"'`;&,)}\]<\\]{0,4096}""")
_REST_OF_SETTING = re.compile(r"""[^\s\0"'`\\=]{1,256}(?<![;,)}\]>])(?=\r?\n|\Z)""")
_EXPRESSION = re.compile(r"[!&*]?[A-Za-z_][\w.]*(?:[(\[].*|(?:\.|::|->|\?\.)[A-Za-z_]{1,30}\d?!?)|[(\[{|>].*")
_MAY_BE_A_NUMBER = (Secrecy.PASSWORD, Secrecy.DIGITS, Secrecy.CODE)
_IDENTIFIER = re.compile(r"[A-Za-z_]+\d?[.:?]?")


def _assigned(name: Name) -> list[Span]:
    """DB_PASSWORD=x, password: x, "secret" => "x", Authorization: Basic x, ${DB_PASSWORD:-x}"""
    text, secrecy = name.text, name.secrecy
    if not (operator := _ASSIGNS.match(text, name.end)):
        return []
    at, word, before = operator.end(), name.word, text[name.start - 1 : name.start]
    is_tight, is_flag = operator[0] == "=", word.startswith("-")
    if word in ("PASS", "PW", "Pwd") and "=" in operator[0]:
        secrecy = Secrecy.PASSWORD
    # '--password=two words' fills its argument; in sh -c 'PASSWORD=word make' the value is one word.
    if is_tight and (before in ("\0", "'", '"') if is_flag else name.follows(_SETS_VARIABLE, 16)):
        return name.check(argument(text, name.start - 1, at), secrecy)
    if text.endswith("${", 0, name.start):  # after :? comes an error message
        default = bare(text, at + text.startswith("-", at), _CODE_WORD)
        return [] if text.startswith("?", at) else name.check(default, secrecy)
    span = quoted(text, at)
    if secrecy is Secrecy.HEADER and (scheme := _SCHEME.match(text, span[0] if span else at)):
        return name.check((scheme.end(), span[1]) if span else bare(text, scheme.end(), _CODE_WORD), secrecy)
    if span:
        return name.check(span, secrecy)
    if text.startswith("`", at) and not is_tight:
        return name.check(bare(text, at + 1), name.loosely)
    if word.lower().endswith("cookie") and ":" in operator[0]:
        return name.check(bare(text, at, _COOKIES), secrecy)
    if is_tight and (is_flag or word.isupper()) and before not in ("?", "&"):
        span = bare(text, at)
        is_call = text[span[1] - 1] in "([)]" and _EXPRESSION.fullmatch(text, *span)
        return [] if is_call else name.check(span, secrecy)
    span = bare(text, at, _CODE_WORD)
    if not (is_tight and before in ("?", "&", ";")) and _is_code(name, operator[0], span):
        return []
    return name.check(span, secrecy) and [max(span, bare(text, at, _REST_OF_SETTING))]


def _is_code(name: Name, operator: str, span: Span) -> bool:
    value, following = name.text[slice(*span)], name.text[span[1] : span[1] + 1]
    if _EXPRESSION.fullmatch(value):
        return True
    if not _IDENTIFIER.fullmatch(value) or (value[-1].isdigit() and "_" not in value):
        return name.secrecy not in _MAY_BE_A_NUMBER and value.isdigit() and len(value) <= 12
    # A plain word is a password in a settings file, and a variable or a type in a program.
    ends_setting = following in ("", "\n", "\r", "\0", "\\", '"', "'") or operator + following == "= "
    if name.text[name.start - 1 : name.start] == "(" or not ends_setting or "_" in value or secrecy_of(value):
        return True
    if name.text[name.start - 1 : name.start] == "." and operator != "=":
        return True
    return len(value) < (6 if name.secrecy is Secrecy.PASSWORD else 20) or value.endswith("Str")


_BLOCK = re.compile(rf"{QUOTE}?:(?: {{1,8}}([|>][-+\d]{{0,2}}))? {{0,8}}{LINE_BREAK}( {{0,80}})")


def _block(name: Name) -> list[Span]:
    """password: |, and the indented lines below; or one word alone on the line after the colon."""
    if not (block := _BLOCK.match(name.text, name.end)):
        return []
    lines = [bare(name.text, block.end(), REST_OF_LINE)]
    if not block[1]:
        return [] if name.text.endswith((":", ",", ";"), *lines[0]) else name.check(lines[0], name.loosely)
    while block[2] and (line := NEXT_LINE.match(name.text, lines[-1][1])) and len(line[1]) >= len(block[2]):
        lines.append(bare(name.text, line.end(), REST_OF_LINE))
    return lines if name.secrecy is Secrecy.TOKEN or name.check(lines[0], name.secrecy) else []


_OPENS_LIST = re.compile(rf"{QUOTE}? ?[:=] ?[\[(]?")
_ITEM = re.compile(
    rf",? ?(?:{LINE_BREAK}[ \t]{{0,80}}){{0,2}}(?:[-*] |\d\d?[.)] )?{QUOTE}?([\w+/=!@#$%^*.~-]{{1,256}})"
    rf"(?:{QUOTE}|(?![^\s\0\\,\])]))"
)


def _items(name: Name) -> Iterator[Span]:
    """api_keys = ["x", "y"], API_KEYS=x,y, or one on each line below. The list ends at what looks like no secret."""
    item = _OPENS_LIST.match(name.text, name.end)
    secrecy = name.secrecy if name.secrecy is Secrecy.LIKELY else name.loosely
    while item and (item := _ITEM.match(name.text, item.end())) and is_secret(secrecy, item[1]):
        yield item.span(1)


_TYPE = r"(?:\??: ?[\w.&|?' ]{1,32}(?:[\[<][^\n=]{1,48}[\]>])?(?: \| \w+)?| string|\[\w{0,16}\])"
_LITERAL = re.compile(
    rf"(?:(?P<tight>{_TYPE} ?= ?|{QUOTE}?[\])]? ?(?:\|\||\?\?|\?:| or) ?"
    rf"|{QUOTE}\)(?: {{ |\.\w{{0,9}}or\w{{0,5}}\((?:\|_\| )?))"
    rf"|(?P<second>{QUOTE}, ?{SPACE}{{0,32}}(?:default(?:_?[vV]alue)? ?[=:] ?)?)"
    rf"|(?P<call>\()|{QUOTE}?\]? ?[!=]==? ?"
    rf"|{_TYPE}? ?:?= ?(?:new )?[\w.:\[\]-]{{1,32}}\((?:default=)?)(?=[bru]?{QUOTE})",
    re.IGNORECASE,
)
_SETTER = re.compile(rf"(?i:(?:env|define|set|put|fetch|default|config)[\w.]{{0,16}})\({SPACE}{{0,32}}{QUOTE}\Z")
_IN_A_LIST = re.compile(rf"[,\[]{SPACE}*{QUOTE}\Z")
_ENDS_A_LIST = re.compile(rf"{QUOTE} ?]")
_CONSTANT = re.compile(r"[A-Z][A-Z\d]*(?:_[A-Z\d]+)+")


def _literal_in_code(name: Name) -> list[Span]:
    """password: str = "x", getenv("DB_PASSWORD", "x"), env.PASSWORD || "x", setPassword("x"), password == "x" """
    if not (link := _LITERAL.match(name.text, name.end)) or not (span := quoted(name.text, link.end())):
        return []
    value = name.text[slice(*span)]
    if link["tight"] or (link["call"] and name.word.startswith(("set", "with", "PASSWORD"))):
        return name.check(span, name.secrecy)
    if link["second"] and name.word.startswith("-"):
        return [] if value.startswith("-") else name.check(span, name.secrecy)
    if link["second"] and (opening := name.follows(_IN_A_LIST)):
        is_pair = opening[0][0] == "[" and _ENDS_A_LIST.match(name.text, span[1])
        return name.check(span, name.loosely if is_pair else Secrecy.DOUBTFUL)
    is_set = link["second"] and name.follows(_SETTER, 64) and not _CONSTANT.fullmatch(value)
    return name.check(span, name.secrecy if is_set else name.loosely)


_LABEL = r"(?:name|key|variable|id|secret.set)"
_IS_LABELLED = re.compile(rf"(?i){_LABEL}{QUOTE}?(?: {{0,16}}[:=] {{0,4}}|[> \0]){QUOTE}?[\w./-]*\Z")
_ENDS_A_VALUE = re.compile(r"""["'\\\r\n\0<,]| +[-#}]|\Z""")
_VALUE_FIELD = re.compile(
    rf"(?i)(?:value|default|<string|--body)(?={QUOTE}? {{0,16}}[:=>]|(?<=--value){GAP}|(?<=body){GAP})"
)
_OTHER_RECORD = re.compile(rf"(?i)[}}]|/>|{LINE_BREAK} *(?:- (?! )|\r?\n)|(?<![/a-z-])(?:name|key){QUOTE}? *[:=>]")
_OPENS_RECORD = re.compile(rf"{QUOTE}? ?[:=] ?(?:{{|(?={LINE_BREAK} ))")


def _value_field_after(text: str, at: int) -> re.Match[str] | None:
    """The next one, unless it belongs to another record."""
    field = _VALUE_FIELD.search(text, at, at + NEAR)
    return None if not field or _OTHER_RECORD.search(text, at, field.start()) else field


def _own_record(name: Name) -> list[Span]:
    """The name is the key of a record with a field for the value: "db_password": {"type": "string", "value": "x"}"""
    opening = _OPENS_RECORD.match(name.text, name.end)
    field = opening and _value_field_after(name.text, opening.end())
    return _assigned(Name(name.text, *field.span(), name.loosely)) if field else []


def _value_field(name: Name) -> list[Span]:
    """A record with one field for the name and one for the value: name: DB_PASSWORD, value: x, in any syntax."""
    text = name.text
    if not _ENDS_A_VALUE.match(text, name.end) or not (label := name.follows(_IS_LABELLED, LONGEST_NAME)):
        return []
    if not (field := _value_field_after(text, name.end)):
        field = next(reversed(list(_VALUE_FIELD.finditer(text, max(0, name.start - NEAR), label.start()))), None)
        if not field or _OTHER_RECORD.search(text, field.end(), label.start()):
            return []
    start = field.start() + field[0].startswith("<") - 2 * text.endswith("--", 0, field.start())
    return _first((_assigned, _block, _element, _next_word), name._replace(start=start, end=field.end()))


_IN_TAG = re.compile(rf"<(?:(?:\w+:|[\w.]+\.)?|[\w:-]+ (?:[^<>]* )?(?:name|key)={QUOTE}[\w.]*)\Z")
_CONTENT = re.compile(
    rf"(?:{QUOTE}?(?: [^<>]{{0,{NEAR}}})?(?<!/))>{SPACE}{{0,80}}"
    rf"(?:<!\[CDATA\[(.{{1,{NEAR}}}?)\]\]>|([^<\n]{{1,4096}}?){SPACE}{{0,80}}</)"
)


def _element(name: Name) -> list[Span]:
    """<password>x</password>, <entry key="db.password">x</entry>"""
    content = name.follows(_IN_TAG, 120) and _CONTENT.match(name.text, name.end)
    return name.check(content.span(content.lastindex or 0), name.secrecy) if content else []


_SEPARATOR = re.compile(r"\0|`? {0,32}[|│] {1,32}`?|,(?! )|(?:[ \t]|\\t){1,64}`?")
_AFTER_A_FLAG_IN_PROSE = word_set("flag option argument or and is to for with instead")
# What comes before `NAME VALUE` in a Dockerfile, a shell, a command that changes a setting, and .netrc.
_DIRECTIVE = re.compile(
    rf"(?:(?:\b(?:ENV|ARG|[sS]et[eE]nv|setx|SET|set(?: -\w+)?)|#define|\bconfig(?:{GAP}--\w+)?){GAP}+(?:\S*[.:])?"
    r"|\b(?:machine\s+\S+|default)\s+(?:login\s+\S+\s+)?|\n[ \t]*(?:login|user|username)[ \t]+\S+\s+)\Z"
)
_LINE_START = re.compile(rf"{LINE_START}[ \t#]*\Z")
_LINE_END = re.compile(rf"{QUOTE}?[ \t;]*(?:\Z|# |\0|&&|{LINE_BREAK}|login |account |machine )")
_COMMIT = re.compile(r"[0-9a-f]{40}")


def _next_word(name: Name) -> list[Span]:
    """--password x, ENV DB_PASSWORD x, requirepass x, WITH PASSWORD 'x', | DB_PASSWORD | x |"""
    text, word = name.text, name.word
    if not (gap := _SEPARATOR.match(text, name.end)) or text.startswith(("-", "|", "<", ">", "="), gap.end()):
        return []
    in_quotes = quoted(text, gap.end())
    if gap[0] == "\0":
        span = argument(text, name.end, gap.end())
    else:
        span = in_quotes or (bare(text, gap.end(), _CODE_WORD) if gap[0] == "," else bare(text, gap.end()))
    value, is_blank = text[slice(*span)], not gap[0].strip("\0 \t\\t")
    if not is_secret(name.secrecy, value):
        return []
    if word.startswith("-") and is_blank:
        is_metavariable = value.isupper() and value.replace("_", "").isalpha()
        return [] if is_metavariable or value in _AFTER_A_FLAG_IN_PROSE else [span]
    if (
        is_blank
        and name.secrecy is Secrecy.PASSWORD
        and in_quotes
        and word.lower() != "secret"
        and (word.isupper() or " " not in value)
    ):
        return [span]
    # In prose, these two words are mostly followed by the name of a token or a secret.
    is_vague = word in ("token", "secret", "Token", "Secret") and not text.endswith(".", 0, name.start)
    if is_blank and not is_vague and _LINE_END.match(text, span[1]) and name.secrecy is not Secrecy.HEADER:
        is_setting = name.secrecy is Secrecy.PASSWORD and word.islower() and word != "password"
        if name.follows(_DIRECTIVE, 120) or (is_setting and value.islower() and name.follows(_LINE_START)):
            return [span]
    secrecy = Secrecy.DOUBTFUL if is_vague else name.loosely
    return [] if _COMMIT.fullmatch(value) else name.check(_in_prose(text, span), secrecy)


_VERB = re.compile(
    r"(?: (?:for|of|on|to|in)(?: [^\s=]{1,64}){1,4}?)?"
    r"(?:(?P<is> is| was|'s| (?:will|should) be| has been)(?: now| still| just)?(?: (?:set|reset|changed) to)?"
    r"|(?: (?:set|reset|changed))? to| ?[=:](?= )| \([^()\n]{1,32}\):):?[ \t]{1,8}(?:\*\*|`)?",
    re.IGNORECASE,
)
_ADJECTIVE = re.compile(r".*(?:ed|ing|ble|ive|ent|al|ry|ly|ure|less)|.{0,5}|strong|secret|unique|public|private")
_SENTENCE_END = re.compile(r"[.,!]?(?:\Z|\n)|[.,] ")


def _sentence(name: Name) -> list[Span]:
    """my password is x, the API key for staging is x, set the password to "x", SET PASSWORD FOR app = 'x'"""
    text = name.text
    if not (verb := _VERB.match(text, name.end)):
        return []
    if in_quotes := quoted(text, verb.end()):
        is_sure = name.secrecy is Secrecy.PASSWORD and (verb["is"] or verb[0].endswith(("to ", "= ")))
        return name.check(in_quotes, Secrecy.PASSWORD if is_sure and name.word != "secret" else name.loosely)
    span = _in_prose(text, bare(text, verb.end()))
    if _EXPRESSION.fullmatch(text, *span):
        return []
    is_last_word = verb["is"] and name.word.lower().startswith("pass") and _SENTENCE_END.match(text, span[1])
    is_sure = is_last_word and not _ADJECTIVE.fullmatch(text, *span)
    return name.check(span, name.secrecy if is_sure else name.loosely)


def _in_prose(text: str, span: Span) -> Span:
    return span[0], span[0] + len(text[slice(*span)].rstrip(".:?*"))


_RULES = (_assigned, _block, _literal_in_code, _value_field, _own_record, _element, _next_word, _sentence)
