"""Works out from a file's first lines how its rows are divided."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from gimv._files.head import SAMPLE_ROWS, Head, Line
from gimv._ids import PLAIN_INTEGER
from gimv.tasks.messages import warn

DELIMITERS = ("\t", ";", ",", "|")
SPACED_WITH_COMMA = re.compile(r"[^\s,;]+ +[^\s,;]+ +(-?\d+(,\d+)?|\{.*\}) *")  # a b 0,5


@dataclass(frozen=True)
class Row:
    line: Line
    fields: list[str]


def split(line: str, delimiter: str | None) -> list[str]:
    """No delimiter is any run of spaces and tabs, with no quoting."""
    if delimiter is None:
        return re.findall(r"[^ \t]+", line)
    try:
        line = with_doubled_quotes(line, delimiter)
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # a field too long for the csv module
        fields = line.split(delimiter)
    return [field.strip(" \t") for field in fields]


def with_doubled_quotes(line: str, delimiter: str) -> str:
    """R and MySQL put a backslash before a quote. A line that is sound as it is stays so."""
    if '\\"' not in line:
        return line
    doubled = line.replace('\\"', '""')
    return doubled if not _is_sound(line, delimiter) and _is_sound(doubled, delimiter) else line


def _is_sound(line: str, delimiter: str) -> bool:
    """Whether its quotes enclose whole fields."""
    mark = re.escape(delimiter)
    field = f'(?: *+"(?:[^"]|"")*+"{" *+" * (delimiter != " ")}|[^"{mark}]*+)'
    return bool(re.fullmatch(f"(?>{field})(?:{mark}(?>{field}))*+", line))


def rows_of(head: Head, delimiter: str | None) -> list[Row]:
    return [Row(line, split(line.text, delimiter)) for line in head.rows[:SAMPLE_ROWS]]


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


def find_delimiter(head: Head, given: str | None) -> str | None:
    """The one that gives the most lines the same number of fields, and more than one."""
    lines = [line.text for line in head.rows[:SAMPLE_ROWS]]

    def agreement(delimiter: str | None) -> int:
        counts = Counter(len(split(line, delimiter)) for line in lines)
        return max((rows for fields, rows in counts.items() if fields > 1), default=0)

    def mostly(test: Callable[[str], object]) -> bool:
        return 2 * sum(bool(test(line)) for line in lines) > len(lines)

    def two_integers(line: str) -> bool:
        fields = split(line, None)[:2]
        return len(fields) == 2 and all(map(PLAIN_INTEGER.fullmatch, fields))

    def suits_quotes(mark: str) -> bool:
        return all(_is_sound(with_doubled_quotes(line, mark), mark) for line in lines)

    quoted = any(re.search(r'(^| )"', line) for line in lines)
    if given:
        return None if given == " " and not quoted else given
    best = max(DELIMITERS, key=agreement)
    if any('"' in line for line in lines) and not suits_quotes(best):
        for mark in (*DELIMITERS, " "):
            if agreement(mark) == len(lines) and suits_quotes(mark):
                return mark
    if mostly(two_integers) and not quoted:  # as in "1 2 0,5", or tabs and spaces mixed
        return "\t" if agreement("\t") > agreement(None) else None
    if mostly(SPACED_WITH_COMMA.fullmatch):
        return " " if all(line[0] == '"' and "  " not in line for line in lines) else None
    if best == "|" and agreement(None) == len(lines) > 0:
        return _bar_or_spaces(head.name, lines) if agreement(best) == len(lines) else None
    if 2 * agreement(best) >= len(lines) > 0:
        return best
    return " " if quoted else None


def _bar_or_spaces(name: str, lines: list[str]) -> str | None:
    """Both divide every line alike: ``a|1 b|2`` has bars in its ids, ``Jo Doe|Al Roe`` spaces."""
    rows = [split(line, None) for line in lines]
    if all("|" in row[0] and "|" in row[1] for row in rows):
        return None
    names = all(line.istitle() for line in lines)
    if names and all(len(row) > 2 and not is_number(row[2]) and "|" in row[1] for row in rows):
        return "|"
    warn(f"{name}: the rows were divided at spaces, though bars would do; --delimiter settles it")
    return None
