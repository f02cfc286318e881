"""Works out from a file's first lines how its rows are written."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

from gimv._formats.text import Piece
from gimv._ids import PLAIN_INTEGER

SAMPLE_ROWS = 200
DELIMITERS = ("\t", ";", ",", "|")
BLANK = re.compile(r"[ \t,;]*")
SPACED_WITH_COMMA = re.compile(r"[^\s,;]+ +[^\s,;]+ +(-?\d+(,\d+)?|\{.*\}) *")  # a b 0,5
COMMENT = re.compile(r"[ \t]*[#%]")


@dataclass(frozen=True)
class Row:
    line: int
    fields: list[str]


@dataclass(frozen=True)
class Sample:
    comments: list[str]  # those above the first row
    delimiter: str | None  # None is any run of spaces and tabs, with no quoting
    rows: list[Row]
    has_tabs: bool
    first_line: int  # that can be a row


def split(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return re.findall(r"[^ \t]+", line)
    try:
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # a field too long for the csv module
        fields = line.split(delimiter)
    return [field.strip(" \t") for field in fields]


def is_number(text: str) -> bool:
    try:
        float(text.replace(",", "."))
    except ValueError:
        return False
    return True


def uses_decimal_comma(rows: list[Row], column: int) -> bool:
    """Only if some number, unlike 1,234, cannot be a whole one in groups of three."""
    return any(
        re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", text)
        and not re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text)
        for row in rows
        for text in row.fields[column : column + 1]
    )


def sample(pieces: Iterator[Piece]) -> tuple[Sample, Iterator[Piece]]:
    """The first rows, and the pieces from the start again."""
    seen: list[Piece] = []
    comments: list[str] = []
    lines: dict[int, str] = {}
    first_line = 1
    for piece in pieces:
        seen.append(piece)
        for number, match in enumerate(re.finditer(rb"(.*)\n", piece.data), piece.first_line):
            line = match[1].decode()
            if number == 1 and re.fullmatch("sep=.", line):  # a hint to Excel
                first_line = 2
            elif COMMENT.match(line):
                comments += [] if lines else [line.strip()]
            elif not BLANK.fullmatch(line):
                lines[number] = line
            if len(lines) == SAMPLE_ROWS:
                break
        if len(lines) == SAMPLE_ROWS:
            break
    delimiter = _delimiter(list(lines.values()))
    rows = [Row(number, split(line, delimiter)) for number, line in lines.items()]
    has_tabs = any("\t" in line for line in lines.values())
    return Sample(comments, delimiter, rows, has_tabs, first_line), chain(seen, pieces)


def _delimiter(lines: list[str]) -> str | None:
    """The one that gives the most lines the same number of fields, and more than one."""

    def agreement(delimiter: str | None) -> int:
        counts = Counter(len(split(line, delimiter)) for line in lines)
        return max((rows for fields, rows in counts.items() if fields > 1), default=0)

    def mostly(test: Callable[[str], object]) -> bool:
        return 2 * sum(bool(test(line)) for line in lines) > len(lines)

    def two_integers(line: str) -> bool:
        fields = split(line, None)[:2]
        return len(fields) == 2 and all(map(PLAIN_INTEGER.fullmatch, fields))

    best = max(DELIMITERS, key=agreement)
    quoted = any(re.search(r'(^| )"', line) for line in lines)
    if mostly(two_integers) and not quoted:  # as in "1 2 0,5", or tabs and spaces mixed
        return "\t" if agreement("\t") > agreement(None) else None
    spaced = agreement(None) == len(lines)
    if mostly(SPACED_WITH_COMMA.fullmatch) or (spaced and best == "|"):
        return None
    if 2 * agreement(best) >= len(lines) > 0:
        return best
    return " " if quoted else None
