"""Tells an edge list's titles and header from its first edges."""

import re

from gimv._files.head import Head
from gimv._files.text import error_at
from gimv._readers.common import column_names, roles
from gimv._readers.common.source import Request
from gimv._readers.common.values import MISSING
from gimv._readers.delimited.dialect import Row, is_number, split
from gimv.tasks.messages import warn

MAX_TITLE_ROWS = 10
_DIGITS = "0123456789"


def split_header(name: str, rows: list[Row], request: Request) -> tuple[Row | None, list[Row]]:
    """The header, if there is one, and the rows of edges."""
    if not rows:
        return None, rows
    named = _named_columns(request)
    if request.header is not False and (_has_row_names(*_top(rows)) or _has_index(*_top(rows))):
        return _top(rows)
    for index, row in enumerate(rows[: MAX_TITLE_ROWS * (request.header is not False)]):
        asked_for = named and all(roles.find(row.fields, each) is not None for each in named)
        above, below = rows[:index], rows[index + 1 :]
        titled = all(_is_title(each, row) for each in above)
        if titled and not request.header and _is_paired_header(row, below):
            if all(
                re.fullmatch("[a-zA-Z]", field)
                for each in (row, *below)
                for field in each.fields[:2]
            ):
                _announce_header(name, row)
            return row, below
        if not (asked_for or is_known_header(row, below)):
            continue
        if titled:
            return row, below
        if below and all(map(_is_numeric, below)) and not any(map(_is_numeric, above)):
            _announce_titles(name, above)
            return row, below
        warn(
            f"{name}, line {row.line.number}: read as an edge, though it could be the header; if "
            f"so, pass --skip-rows {row.line.number - 1}"
        )
    if request.header or (named and request.header is None):
        return rows[0], rows[1:]
    first, *rest = rows = _without_titles(name, rows)
    if request.header is False:
        return None, rows
    if roles.find(first.fields[2:], "weight") is not None:
        return first, rest
    if is_likely_header(first, rest) or _heads_some_numbers(first, rest):
        _announce_header(name, first)
        return first, rest
    return None, rows


def commented_header(
    head: Head, delimiter: str | None, rows: list[Row], request: Request
) -> Row | None:
    """A header behind ``#``, where it changes what is read."""
    if request.header is False or not rows or is_known_header(*_top(rows)):
        return None
    first, named = rows[0], _named_columns(request)
    if named and all(roles.find(first.fields, each) is not None for each in named):
        return None
    for line in dict.fromkeys([*head.comments[-1:], *head.comments[:1]]):
        row = Row(line, split(line.text.lstrip(" \t").lstrip("#%").lstrip(" "), delimiter))
        if len(row.fields) != len(first.fields) or any(map(is_number, row.fields)):
            continue
        if named and all(roles.find(row.fields, each) is not None for each in named):
            return row
        divided = delimiter not in (None, " ") or "\t" in line.text.strip()  # as prose is not
        if not request.header:
            if divided and column_names.known_ends(row.fields) not in (None, (0, 1)):
                return row
        elif column_names.known_ends(row.fields) or column_names.pairs(row.fields):
            return row
        elif any(map(is_number, first.fields)):
            if not _are_positions(first.fields):
                return row
        elif not (is_likely_header(*_top(rows)) or _heads_some_numbers(*_top(rows))):
            taken, other = (row, first) if divided else (first, row)
            warn(
                f"{head.name}, line {taken.line.number}: taken for the header, though line "
                f"{other.line.number} could be; --skip-rows {line.number} or --no-header "
                "settles it"
            )
            return row if divided else None
    return None


def fitted_names(name: str, header: Row, rows: list[Row], request: Request) -> list[str]:
    """A name for each field of the rows."""
    names, widths = header.fields, {len(row.fields) for row in rows}
    width = min(widths)
    if len(names) in widths or any(names[width:]):
        return names  # the parser finds the rows that are too short or too long
    if _has_row_names(header, rows):
        return ["", *names]
    placed = roles.is_position(request.src) and roles.is_position(request.dst)
    if placed or not any(field for row in rows for field in row.fields[len(names) :]):
        return [*names, *[""] * width][:width]
    number = header.line.number
    raise error_at(
        name,
        number,
        f"the header has {len(names)} field{'s' * (len(names) != 1)} and the rows have {width}; if "
        f"the rows start with a label, pass --skip-rows {number} --src 2 --dst 3, and if it is "
        f"their last fields that have no name, pass --skip-rows {number}",
    )


def could_be_header(row: Row, below: list[Row]) -> bool:
    """Two words that do not come again, and are not numbered like the ids below."""
    words, others = row.fields[:2], _ends(below)
    numbered = {_pattern(each) for each in others if any(map(str.isdigit, each))}
    return (
        bool(below)
        and len(set(words) - others - set(MISSING)) == 2
        and all(re.fullmatch(r"[\W_]?[^\W\d][\w .()-]{0,60}", each) for each in words)
        and numbered.isdisjoint(map(_pattern, words))
        and any(len(each) > 1 for each in (*words, *others))
    )


def is_known_header(row: Row, below: list[Row]) -> bool:
    return bool(column_names.known_ends(row.fields)) and not _are_numbered_ids(row, below)


def is_likely_header(row: Row, below: list[Row]) -> bool:
    """Words above numeric ids."""
    return (
        bool(below)
        and set(MISSING).isdisjoint(row.fields[:2])
        and _is_wordy(row)
        and all(map(_is_numeric, below))
    )


def _without_titles(name: str, rows: list[Row]) -> list[Row]:
    """Above numeric ids, a row of words that has another shape is no edge."""
    body = next((index for index, row in enumerate(rows) if _is_numeric(row)), 0)
    if body > MAX_TITLE_ROWS or not all(map(_is_numeric, rows[body:])):
        return rows
    titles = 0
    for row in rows[:body]:
        narrower_or_wider = len(row.fields) != len(rows[body].fields)
        padded = row.fields[0] and not any(row.fields[1:2])  # as a spreadsheet saves a title
        if not (_is_title(row, rows[body]) and (narrower_or_wider or (padded and _is_wordy(row)))):
            break
        titles += 1
    if titles:
        _announce_titles(name, rows[:titles])
    return rows[titles:]


def _top(rows: list[Row]) -> tuple[Row, list[Row]]:
    return rows[0], rows[1:]


def _named_columns(request: Request) -> list[object]:
    options = request.src, request.dst, request.weight
    options += tuple(request.filters.columns if request.filters else ())
    return [each for each in options if each is not None and not roles.is_position(each)]


def _is_paired_header(row: Row, below: list[Row]) -> bool:
    """Names such as from_address and to_address, unless the rows below show that they are ids."""
    pairs = column_names.pairs(row.fields)
    if not (pairs and below) or any(each in MISSING[1:] or is_number(each) for each in row.fields):
        return False
    ends = pairs[0][:2]
    words = [row.fields[end] for end in ends]
    others = {each.fields[end] for each in below for end in ends if end < len(each.fields)}
    numbered = {_pattern(each) for each in others if any(map(str.isdigit, each))}
    return (
        others.isdisjoint(words)
        and numbered.isdisjoint(map(_pattern, words))
        and not _are_numbered_ids(row, below)
        and not any(column_names.pairs(each.fields[:100]) for each in below)
    )


def _has_row_names(row: Row, below: list[Row]) -> bool:
    """R's write.table quotes its row numbers, and gives their column no name."""
    return (
        _is_labelled(below)
        and all(re.match(r'"\d+"', each.line.text) for each in below)
        and all(len(each.fields) == len(row.fields) + 1 for each in below)
        and any(each.fields[-1] for each in below)  # or a delimiter ends each row
        and re.fullmatch(r'".*"', row.line.text.strip()) is not None
        and len(row.fields) > 1
        and not any(map(is_number, row.fields))
    )


def _has_index(row: Row, below: list[Row]) -> bool:
    """pandas and R's write.csv leave the name of their row numbers empty."""
    names = row.fields[1:]
    is_matrix = len(names) > 2 and names == [each.fields[0] for each in below[: len(names)]]
    wordy = not any(each in MISSING or is_number(each) for each in names)
    return (
        column_names.is_index(row.fields[0])
        and len(names) > 1
        and (wordy or _are_positions(names))
        and _is_labelled(below)
        and not is_matrix
    )


def _is_labelled(rows: list[Row]) -> bool:
    labels = {row.fields[0] for row in rows if row.fields[0].isdecimal()}
    return 0 < len(labels) == len(rows)


def _are_positions(names: list[str]) -> bool:
    return names == list(map(str, range(len(names))))


def _heads_some_numbers(row: Row, below: list[Row]) -> bool:
    """Only words, which do not come again, and one of them above a column of numbers."""
    columns = zip(*(each.fields for each in below), strict=False)
    return (
        (len(below) > 1 or len(row.fields) > 2)
        and all(len(each.fields) == len(row.fields) for each in below)
        and not any(each in MISSING or is_number(each) for each in row.fields)
        and _ends(below).isdisjoint(row.fields[:2])
        and any(all(map(is_number, column)) for column in columns)
    )


def _ends(rows: list[Row]) -> set[str]:
    return {field for row in rows for field in row.fields[:2]}


def _pattern(text: str) -> str:
    """user12 and user7 have the same, and so have A1 and B2."""
    return re.sub(r"[^\W\d]", "a", re.sub(r"\d+", "0", text[: column_names.LONGEST]))


def _announce_header(name: str, row: Row) -> None:
    warn(
        f"{name}, line {row.line.number}: taken for a header; pass --no-header if it is an "
        f"edge, or --skip-rows {row.line.number} if it is a title"
    )


def _announce_titles(name: str, titles: list[Row]) -> None:
    first, last = titles[0].line.number, titles[-1].line.number
    lines = first if first == last else f"{first} to {last}"
    warn(f"{name}, line {lines}: taken for a title; --skip-rows {last} says so")


def _is_numeric(row: Row) -> bool:
    ends = [field for field in row.fields[:2] if field not in MISSING]
    return len(row.fields) > 1 and all(map(is_number, ends))


def _is_wordy(row: Row) -> bool:
    return not any(map(is_number, row.fields[:2]))


def _is_title(row: Row, below: Row) -> bool:
    filled = [field for field in row.fields if field]
    return len(filled) != len([field for field in below.fields if field]) and not all(
        map(is_number, filled[:2])
    )


def _are_numbered_ids(row: Row, below: list[Row]) -> bool:
    """Whether "node1 node2" is an edge: it is when the rows below go on "node2 node3"."""
    stems = {field.rstrip(_DIGITS) for field in row.fields[:2] if field[-1:].isdigit()}
    others = [field.rstrip(_DIGITS) for each in below for field in each.fields[:2]]
    return bool(stems) and (not others or not stems.isdisjoint(others))
