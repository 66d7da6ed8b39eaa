"""Secrets that have no name, and are known by their place in an address, a statement or a command."""

import re
from collections.abc import Iterator

from collector.masking.keywords import Hit
from collector.masking.names import secrecy_of
from collector.masking.values import (
    GAP,
    LINE_BREAK,
    LINE_START,
    QUOTE,
    SPACE,
    UUID,
    Secrecy,
    Span,
    argument,
    arguments,
    bare,
    is_secret,
    looks_random,
    quoted,
)

_URL_USER = re.compile(
    # With a slash in it, a password is told from a port and a path by what follows the colon.
    r"""://([^\s\0/:@"'<>]{0,256})(?::([^\s\0/"<>]{1,4096}|(?!(?:\d+|[$%{<*][\w{}>]*)?/)[^\s\0"'<>@,]{1,256}))?@"""
)
_BEFORE_AT = re.compile(r"""(?:(?<![\w.:/-])(?!jdbc:)[\w.-]{1,64}:|:thin:\w+/)([^\s\0"'`/][^\s\0"'`]{0,128})\Z""")
_SERVER = re.compile(r"@(?:(tcp|unix)6?\(|/\w|(?://|\()?[A-Za-z\d][\w.-]{0,128}:\d{2,5}\b)")
_PGPASS = re.compile(
    r""":(?:\d{4,5}|\*):(?:[A-Za-z_][\w-]{0,62}|\*):(?:[A-Za-z_][\w.@-]{0,62}|\*):"""
    r"""((?:[^\s\0:"'\\]|\\[:\\]){1,256})(?![^\s\0"'\\])"""
)
_PARAMETERS = ("key", "code", "sig", "signature", "x-amz-signature", "x-goog-signature", "jwt", "sessionid", "appid")
_QUERY = re.compile(rf"""(?i)[?&]({"|".join(_PARAMETERS)})=([^\s\0&#"'<>\\]{{8,}})""")
_BEARER = re.compile(r"(?i)bearer(?: {1,8}|%20)([a-z0-9._~+/=-]{8,})")
_IDENTIFIED = re.compile(r"(?i)identified\s{1,32}(?:(?:with|via) \w{1,40} )?(?:by|as|using)\s{1,32}(?:password )?")
_SQL_ACCOUNT = re.compile(r"(?i)(?:create|alter) user |'@")
_INSERT = re.compile(r"(?i)insert into [^\s(]{1,80} ?\(([^()]{1,512})\)\s{0,32}values\s{0,32}\(")
_SQL_VALUE = re.compile(rf"\s*({QUOTE}[^']*{QUOTE}|[^,()']*(?:\([^()]*\))?)\s*[,)]")
# A literal after the user, as in auth=("ann", "x"), smtp.login("ann", "x") and connect("db1", "ann", "x").
_ARGUMENT = rf"(?:{QUOTE}[^\s'\"\\]{{1,256}}{QUOTE}|[\w.$]{{1,32}}), ?"
_LOGIN = re.compile(
    rf"(?i)(?:auth|login|credentials?)(?: ?[=:] ?)?[(\[]{_ARGUMENT}"
    rf"|(?:connect|connection|pdo)\((?:{_ARGUMENT}){{2}}"
)
# A user and a password side by side, as in `login: ann / x`, `proxy-user = "ann:x"` and `user ann pass x`.
_PAIR = re.compile(
    r"(?i)(?:login|creds|credentials)(?::| are| is) {1,4}[\w.@-]{1,64}(?::| ?/ ?)"
    rf"|(?:user ?=|auth ?[=:]|auth) {{0,4}}{QUOTE}?[a-z][\w.@-]{{0,63}}:"
)
_USER_AND_PASS = re.compile(rf"\buser{GAP}[\w.@-]{{1,64}}{GAP}pass{GAP}\Z")
# A text protocol's command, typed or sent: Redis, SMTP, IMAP, IRC.
_ITEM, _LAST_ITEM = r"""[^\s\0"'\\]{1,64}""", r"""([^\s\0"'\\]{1,256})(?![^\r\n\0"'\\])"""
_SIGNS_IN = re.compile(rf"(?:(?<![\w-])|(?<=\\n))(?:AUTH|LOGIN|IDENTIFY)(?: {_ITEM})? {_LAST_ITEM}")
# FTP, POP3 and NNTP ask for the user first. Alone, PASS is a test's verdict.
_PASS = re.compile(rf"PASS {_LAST_ITEM}")
_AFTER_ITS_USER = re.compile(r"USER \S.{0,80}(?:\n.{0,80}){0,2}\Z")
# expect and pexpect: a prompt, and what is sent to it.
_IN_A_DIALOGUE = re.compile(
    rf"assword[^\n]{{0,16}}?{SPACE}{{0,32}}[\w.]{{0,32}}send(?:line)?(?: --)?[ (]{QUOTE}({_ITEM})"
)
# As curl and wget store it, and as browsers export it.
_COOKIE = re.compile(
    rf"(?:\t|\\t)(?:TRUE|FALSE)(?:\t|\\t)\d{{1,20}}(?:\t|\\t){_ITEM}(?:\t|\\t)([^\s\0\\]{{8,4096}})"
    rf"|value{QUOTE}: ?{QUOTE}([^\s\0\"'\\]{{8,4096}}){QUOTE},{SPACE}{{0,32}}{QUOTE}domain{QUOTE}"
)
# Any program: a long random word after -t, -k or a subcommand that signs in is a token or a key.
_TAKES_A_TOKEN = ("-t", "-k", "-encrypt", "login", "unseal")
_TOKEN = re.compile(
    rf"(?<={GAP})(?:{'|'.join(_TAKES_A_TOKEN)}){GAP}{QUOTE}?"
    r"(?![a-z]{0,32}(?:[A-Z]{1,2}[a-z]{2,32}\d{0,3}){2,16}\b)"  # a name in code
    rf"""([A-Za-z0-9+/]{{24,4096}}=?=?|{UUID.pattern})(?![^\s\0"'\\;])"""
)
# Whoever knows a webhook's address can call it.
_WEBHOOK = re.compile(r"(?i)hooks?/(?:[\w-]{1,15}/){0,3}([\w-]{16,256})(?![\w-]|\.\w)")
# And whoever knows a live stream's can broadcast on it.
_STREAM = re.compile(r"rtmps?://[^\s\0/]{1,256}/[\w-]{1,64}/([\w-]{8,256})")
# A network device's settings: a line of bare words, where a number or a word for its encoding may precede the secret.
_DEVICE_KEYS = ("key ", "key-string ", "secret ", "password ", "psk ")
_DEVICE_KEY = re.compile(
    rf"(?:{'|'.join(_DEVICE_KEYS)})((?:(?:\d\d?|md5|sha\d*|ascii(?:-text)?|hex|cipher|simple) ){{0,3}})"
    rf"({_ITEM})(?: [a-z-]+ [\d./:]+)?(?:{LINE_BREAK}|\Z)"
)
_BARE_WORDS = re.compile(rf"{LINE_START} *(?:[a-z\d][\w./-]* ){{0,8}}(?:[a-z]+-){{0,3}}\Z")
STATEMENTS = (
    *("auth ", "login ", "identify ", "pass ", "pass\0", "assword", 'value"', "value'", 'value\\"'),
    *("\ttrue", "\tfalse", "\\ttrue", "\\tfalse"),
    *("bearer", "identified", "insert into", "login:", "login is", "credentials:", "credentials are"),
    *("creds:", "creds are", "user=", "user =", "auth:"),
    *("auth=", "auth =", "auth(", "auth: [", "login(", "credential(", "credentials("),
    *("connect(", "connection(", "pdo("),
    *(f"{mark}{name}=" for mark in "?&" for name in _PARAMETERS),
    *(word + gap for word in _TAKES_A_TOKEN for gap in " \0"),
    *("hook/", "hooks/", "rtmp", *_DEVICE_KEYS),
)

# Programs whose option for a password has no telling name. After mysql's -p and a space comes the database.
_USER = r"""[ =\0]?["']?[^\s\0:,%"']{0,256}"""
_OPTIONS = {
    "mysql mariadb 7z rar": r"'?-p(?=[^\s\0])(?!rint|rune)",
    "sshpass": rf"(?:(?<=sshpass.)|(?<=sshpass.-v.))-p{GAP}?",
    "login mongo useradd usermod cqlsh": rf"-p{GAP}",
    "sqlcmd bcp ipmitool zip mosquitto_pub mosquitto_sub": rf"-P{GAP}",
    "ssh-keygen": rf"-[NP]{GAP}",
    "redis-cli valkey-cli": rf"(?:-a|AUTH|auth){GAP}",
    "snmp": rf"-[AXc]{GAP}",
    "ldap": rf"-w{GAP}",
    "openssl": rf"(?:-k{GAP}|'?pass:)",
    "curl": rf"(?:-[a-zA-Z]{{0,4}}[uU]|--(?:proxy-)?user){_USER}:|-[a-zA-Z]{{0,4}}b{GAP}?[\"']?(?=[\w.-]{{1,64}}=)",
    "smbclient rpcclient": rf"(?:-U|--user){_USER}%",
    "sqlplus expdp impdp": r"\w{1,64}/(?=[^\s\0@]+(?:@|[\s\0]|\Z))",
    "secret": r"--from-literal[ =\0][\"']?[\w.-]{1,253}=",
    "lftp": rf"-u{_USER},",
}
_OPTION_OF = {name: re.compile(f"{GAP}(?:{option})") for names, option in _OPTIONS.items() for name in names.split()}
# Any other program: -p is a password when it stands beside a user, as in -u ann -p x.
_AFTER_USER = re.compile(rf"-[uU]{GAP}[^\s\0]{{1,64}}({GAP})-[pP]{GAP}|-(?:a|-auth){GAP}[\w.@-]{{1,64}}():")
# Commands whose last argument is a password, and how many arguments that are no options they then have at least.
_LAST_ARGUMENT = {
    rf"(?:htpasswd|mosquitto_passwd)(?=(?:{GAP}-?\w+){{0,4}}{GAP}-[a-zA-Z]*b)": 2,
    rf"rabbitmqctl{GAP}(?:add_user|change_password|authenticate_user)|wpa_passphrase": 2,
    rf"openssl{GAP}passwd|mkpasswd|mysqladmin[^\n|;&]{{0,120}}{GAP}password|vault{GAP}login(?!{GAP}-method)": 1,
    rf"mc{GAP}alias{GAP}set": 4,
}
_TAKES_LAST = {re.compile(command): least for command, least in _LAST_ARGUMENT.items()}
_READS_SECRET = re.compile(
    r"(?! ?(?:[ef]?grep|rg|sed|awk|jq)\b).*?(?:\bsudo(?: -[\w-]+(?: [^\s-]\S*)?)*? (?:-[A-Za-z]*S|--stdin)"
    r"|(?<![\w/.-])(?:(?:/usr)?/s?bin/)?(?:\w*passwd|su|kinit|cryptsetup|login|secrets? (?:put|set|create))(?![\w./-])"
    r"|-(?:pass|token|secret|key)\w*[- ](?:stdin|fd)|--with-\w*-?(?:token|key))"
)
_PIPE_OR_FILE = re.compile(
    rf"{QUOTE}?(?:(?:; ?echo [^\s;)]{{1,256}})?\))? ?"
    r"(?:\|(?!\|)|>>? ?(?:[\w.~$/-]{0,256}/)?\.?([\w-]+)(?:\.txt)?(?![\w./-]))"
)
_HERE = re.compile(rf"<<(?:<(?!<) ?|-? ?{QUOTE}?(\w+){QUOTE}?( ?\|[^\n\\]{{1,256}})?(?={LINE_BREAK}))")
_HERE_LINE = re.compile(rf"{LINE_BREAK}\t*([^\s\0\\]{{1,256}})(?={LINE_BREAK})")
_ACCOUNT = re.compile(r"[\w.$-]{1,32}:(?=.)")
_WORD = re.compile(rf"[a-z]{{0,10}}(?={GAP})")
_WRITERS = ("echo", "printf", "yes ", "<<")
COMMANDS = (
    *(*_OPTION_OF, *_WRITERS, "-u ", "-u\0", "-a ", "-a\0", "mc alias", "mc\0alias"),
    *("htpasswd", "mosquitto_passwd", "rabbitmqctl", "wpa_passphrase", "mkpasswd", "mysqladmin", "vault"),
)
_PORTS_OR_FLAG = re.compile(r"[\d.]+:[\d:]+|--?[a-z-]+")
_END_OF_COMMAND = re.compile(r"(?<!\\)\n|; | && | \||\Z")
_LONGEST_COMMAND = 2048


def in_statements(text: str, hits: list[Hit]) -> Iterator[Span]:
    return _checked(text, _statement_values(text, hits))


def in_commands(text: str, hits: list[Hit]) -> Iterator[Span]:
    return _checked(text, _command_values(text, hits))


def _checked(text: str, values: Iterator[tuple[Span, Secrecy]]) -> Iterator[Span]:
    return (span for span, secrecy in values if is_secret(secrecy, text[slice(*span)]))


def in_addresses(text: str) -> Iterator[Span]:
    if "@" in text:
        yield from url_passwords(text)
    yield from (line.span(1) for line in _PGPASS.finditer(text) if is_secret(Secrecy.PASSWORD, line[1]))


def url_passwords(text: str) -> Iterator[Span]:
    """In scheme://user:x@host, and in addresses without a scheme, such as user:x@tcp(host)."""
    for match in _URL_USER.finditer(text):
        if match[2] and is_secret(Secrecy.PASSWORD, match[2]):
            yield match.span(2)
        if looks_random(match[1]):  # a token in the user's place
            yield match.span(1)
    for server in _SERVER.finditer(text):
        user = _BEFORE_AT.search(text, max(0, server.start() - 200), server.start())
        if (
            user
            and not server[0].startswith("@sha")
            and is_secret(Secrecy.PASSWORD if server[1] else Secrecy.LIKELY, user[1])
        ):
            yield user.span(1)


def _statement_values(text: str, hits: list[Hit]) -> Iterator[tuple[Span, Secrecy]]:
    match = None
    for at, _ in hits:
        if match and at < match.end():
            continue
        if match := _QUERY.match(text, at):
            is_vague = match[1].lower() in ("key", "code", "appid")
            if not is_vague or looks_random(text[slice(*match.span(2))].replace("%", "")):
                yield match.span(2), Secrecy.TOKEN
        elif match := _TOKEN.match(text, at) or _WEBHOOK.match(text, at):
            yield match.span(1), Secrecy.DOUBTFUL
        elif match := _STREAM.match(text, at):
            yield match.span(1), Secrecy.LIKELY
        elif (match := _DEVICE_KEY.match(text, at)) and _BARE_WORDS.search(text, max(0, at - 128), at):
            yield match.span(2), Secrecy.TOKEN if match[1] and not match[2].isalpha() else Secrecy.LIKELY
        elif match := _BEARER.match(text, at):
            token = text[slice(*match.span(1))].rstrip(".")
            if not (token[1:].islower() and token.replace("-", "").isalpha() and len(token) < 20):  # prose
                yield (match.start(1), match.start(1) + len(token)), Secrecy.TOKEN
        elif match := _IDENTIFIED.match(text, at):
            span = quoted(text, match.end())
            is_sql = text.startswith("IDENTIFIED", at) or _SQL_ACCOUNT.search(text, max(0, at - 80), at)
            if is_sql or match[0].split()[1] == "by":
                yield (
                    span or bare(text, match.end()),
                    Secrecy.PASSWORD if is_sql and (span or text[at] == "I") else Secrecy.LIKELY,
                )
        elif (match := _LOGIN.match(text, at)) and (span := quoted(text, match.end())):
            yield span, Secrecy.TOKEN if "(" in match[0] else Secrecy.LIKELY
        elif match := _PAIR.match(text, at) or _pass_after_user(text, at):
            yield bare(text, match.end()), Secrecy.LIKELY
        elif match := _SIGNS_IN.match(text, at):
            yield match.span(1), Secrecy.TOKEN if match[0].startswith("AUTH PLAIN ") else Secrecy.LIKELY
        elif (match := _PASS.match(text, at)) and _AFTER_ITS_USER.search(text, max(0, at - 256), at):
            yield match.span(1), Secrecy.PASSWORD
        elif match := _IN_A_DIALOGUE.match(text, at) or _COOKIE.match(text, at):
            yield match.span(match.lastindex or 0), Secrecy.PASSWORD
        elif match := _INSERT.match(text, at):
            at = match.end()
            for column in match[1].split(","):
                if not (value := _SQL_VALUE.match(text, at, at + _LONGEST_COMMAND)):
                    break
                if (secrecy := secrecy_of(column.strip())) and (span := quoted(text, value.start(1))):
                    yield span, secrecy
                at = value.end()


def _pass_after_user(text: str, at: int) -> re.Match[str] | None:
    end = at + len("pass ")
    return _USER_AND_PASS.search(text, max(0, at - 70), end) if text.startswith("pass", at) else None


def _command_values(text: str, hits: list[Hit]) -> Iterator[tuple[Span, Secrecy]]:
    searched: dict[str, int] = {}  # how far, for each program: no stretch is searched twice
    for at, word in hits:
        if word in _WRITERS:
            yield from ((span, Secrecy.PASSWORD) for span in _standard_input(text, at, word))
        elif word.startswith("-"):
            if match := _AFTER_USER.match(text, at):
                yield argument(text, match.start(1) if match[1] else at + 2, match.end()), Secrecy.LIKELY
        elif at >= searched.get(word, 0) and (name := _WORD.match(text, at + len(word))):
            searched[word] = end = _end_of_command(text, name.end())
            for option in _OPTION_OF[word].finditer(text, name.end(), end) if word in _OPTION_OF else ():
                span = argument(text, option.start(), option.end())
                # Such a program's name may be another's argument: docker run --name mysql -p3306:3306
                if not _PORTS_OR_FLAG.fullmatch(text, *span):
                    yield span, Secrecy.PASSWORD
            for command, least in _TAKES_LAST.items():
                if match := command.match(text, at):
                    spans = [span for span in arguments(text, match.end()) if not text.startswith("-", span[0])]
                    yield from ((span, Secrecy.PASSWORD) for span in spans[least - 1 :][-1:])


def _standard_input(text: str, at: int, word: str) -> Iterator[Span]:
    """What is echoed, or written as a here-document, to a command that reads a secret; or to a file named as one."""
    spans: list[Span] = []
    if word != "<<":
        spans = list(arguments(text, at + len(word.strip()), most=8))
        if not spans or not (target := _PIPE_OR_FILE.match(text, spans[-1][1])):
            return
        reader = text[target.end() : _end_of_command(text, target.end())]
        if not (
            secrecy_of(target[1]) in (Secrecy.PASSWORD, Secrecy.TOKEN) if target[1] else _READS_SECRET.match(reader)
        ):
            return
    elif here := _HERE.match(text, at):
        reader = re.split(r"\n|\\n|; |&&|\|", text[max(0, at - 256) : at])[-1] + (here[2] or "")
        if not _READS_SECRET.match(reader):
            return
        spans, at = [] if here[1] else [quoted(text, here.end()) or bare(text, here.end())], here.end()
        while here[1] and (line := _HERE_LINE.match(text, at)) and line[1] != here[1]:
            spans.append(line.span(1))
            at = line.end()
    for start, end in spans:
        account = _ACCOUNT.match(text, start, end) if "chpasswd" in reader else None
        if not text.startswith(("-n", "-e", "%s"), start):
            yield account.end() if account else start, end


def _end_of_command(text: str, at: int) -> int:
    stop = _END_OF_COMMAND.search(text, at, at + _LONGEST_COMMAND)
    return stop.start() if stop else at
