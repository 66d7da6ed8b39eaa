"""Secrets in a table, known by the name that heads their column."""

import re
from collections.abc import Iterator

from collector.masking.names import LONGEST_NAME, Name, secrecy_of
from collector.masking.values import LINE_BREAK, LINE_START, NEAR, NEXT_LINE, REST_OF_LINE, Span, bare

_CELL = r"""[ "']{0,40}[A-Za-z][\w ()-]{0,48}[ "']{0,40}"""
_REST_OF_HEADER = re.compile(
    rf"""(?=.{{0,{NEAR}}}{LINE_BREAK})[ "']{{0,40}}(?:(?:[,;\t|]|\\t){_CELL}){{0,32}}\|?(?={LINE_BREAK})"""
)
_START_OF_HEADER = re.compile(rf"""{LINE_START}(\ufeff?\|?(?:{_CELL}(?:[,;\t|]|\\t))*[ "']*(?:[A-Za-z]+ ){{0,2}})\Z""")
_START_OF_COPY = re.compile(r'COPY \S+ \(([\w", ]*)\Z')
_REST_OF_COPY = re.compile(r'[\w", ]{0,1024}\) FROM stdin;')
_RULER = re.compile(r"[-+|: ]+")
# Names alone, set apart by spaces or by lines that are drawn.
_NAMES = r"[A-Za-z_ ()|\u2500-\u257f-]{0,200}"
_NAMES_BEFORE = re.compile(rf"{LINE_START}({_NAMES})\Z")
_NAMES_AFTER = re.compile(rf"{_NAMES}(?={LINE_BREAK})")
_BETWEEN_COLUMNS = re.compile(r"\w(?:  +| *[\u2500-\u257f] *)\w")
_UNDERLINE = re.compile(rf"{LINE_BREAK}[-+=\u2500-\u257f]{{3}}")
_WORD = re.compile(r"[^\s|\u2500-\u257f]+")


def cells_below(name: Name) -> Iterator[Span]:
    yield from _delimited(name)
    yield from _copied(name)
    yield from _aligned(name)


def _delimited(name: Name) -> Iterator[Span]:
    """CSV, or a table with a tab or a bar between its cells."""
    text = name.text
    if not (rest := _REST_OF_HEADER.match(text, name.end)) or not (start := name.follows(_START_OF_HEADER, NEAR)):
        return
    header = start[1] + name.word + rest[0]
    delimiter = max([*",;\t|", "\\t"], key=header.count)
    if header.strip(" \t|").count(delimiter):
        is_csv = delimiter == "," and ", " not in header
        yield from _column(name, rest.end(), delimiter, start[1].count(delimiter), header.count(delimiter) + 1, is_csv)


def _copied(name: Name) -> Iterator[Span]:
    """The rows of a PostgreSQL dump."""
    if (rest := _REST_OF_COPY.match(name.text, name.end)) and (start := name.follows(_START_OF_COPY, 4 * NEAR)):
        column, delimiter = start[1].count(","), "\\t" if name.text.startswith("\\", rest.end()) else "\t"
        yield from _column(name, rest.end(), delimiter, column, column + rest[0].count(",") + 1, False)


def _column(name: Name, at: int, delimiter: str, column: int, columns: int, is_csv: bool) -> Iterator[Span]:
    text = name.text
    while line := NEXT_LINE.match(text, at):
        first, at = line.end(), line.end() + len(row := text[slice(*bare(text, line.end(), REST_OF_LINE))])
        if _RULER.fullmatch(row):
            continue
        cells = row.split(delimiter)
        if len(cells) < columns and line[0].rstrip(" ").endswith(delimiter):  # a row's id has passed for a line number
            cells, first = ["", *cells], first - len(delimiter)
        if len(cells) != columns or (value := cells[column].strip(" \"'`")) == name.word:
            return
        first += sum(map(len, cells[:column])) + column * len(delimiter) + cells[column].find(value)
        yield from name.check((first, first + len(value)), name.secrecy if is_csv and ", " not in row else name.loosely)


def _aligned(name: Name) -> Iterator[Span]:
    """A table that is printed for a terminal: the words that stand below the name, down to an empty line."""
    text = name.text
    if not (after := _NAMES_AFTER.match(text, name.end)) or not (before := name.follows(_NAMES_BEFORE, NEAR)):
        return
    header, left, at = text[before.start(1) : after.end()], len(before[1]), after.end()
    if not (_BETWEEN_COLUMNS.search(header) or (_WORD.findall(header) == [name.word] and _UNDERLINE.match(text, at))):
        return
    is_followed = False  # by another header, which takes over from here
    while not is_followed and (line := NEXT_LINE.match(text, at)):
        if not (row := REST_OF_LINE.match(text, line.start(1))) or not row[0]:
            return
        start, at = row.span()
        for word in _WORD.finditer(text, start, at):
            if word.start() - start >= left + len(name.word):
                break
            if word.end() - start > left:
                yield from (found := name.check(word.span(), name.loosely))
                is_followed |= not found and secrecy_of(word[0][-LONGEST_NAME:]) is not None
