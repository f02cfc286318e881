"""Tells an edge list's titles and header from its first edges."""

import re
import warnings

from gimv._formats import roles
from gimv._formats.dialect import Row, is_number
from gimv._formats.source import Request

MAX_TITLE_ROWS = 10


def split_header(name: str, rows: list[Row], request: Request) -> tuple[Row | None, list[Row]]:
    """The header, if there is one, and the rows of edges."""
    if not rows:
        return None, rows
    options = (request.src, request.dst, request.weight)
    named = [each for each in options if each is not None and not roles.is_position(each)]
    for index, row in enumerate(rows[: MAX_TITLE_ROWS * (request.header is not False)]):
        asked_for = named and all(roles.find(row.fields, each) is not None for each in named)
        above, below = rows[:index], rows[index + 1 :]
        if not (asked_for or is_known_header(row, below)):
            continue
        if all(_is_title(each, row) for each in above):
            return row, below
        if below and all(map(_is_numeric, below)) and not any(map(_is_numeric, above)):
            _announce_titles(name, above)
            return row, below
        warnings.warn(
            f"{name}, line {row.line.number}: read as an edge, though it could be the header; if "
            f"so, pass --skip-rows {row.line.number - 1}",
            stacklevel=1,
        )
    if request.header or (named and request.header is None):
        return rows[0], rows[1:]
    first, *rest = rows = _without_titles(name, rows)
    if request.header is False:
        return None, rows
    if roles.find(first.fields[2:], "weight") is not None:
        return first, rest
    if is_likely_header(first, rest):
        warnings.warn(
            f"{name}, line {first.line.number}: taken for a header; pass --no-header if it is an "
            f"edge, or --skip-rows {first.line.number} if it is a title",
            stacklevel=1,
        )
        return first, rest
    return None, rows


def is_known_header(row: Row, below: list[Row]) -> bool:
    return bool(roles.known_ends(row.fields)) and not _are_numbered_ids(row, below)


def is_likely_header(row: Row, below: list[Row]) -> bool:
    """Words above numeric ids."""
    return bool(below) and all(row.fields[:2]) and _is_wordy(row) and all(map(_is_numeric, below))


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


def _announce_titles(name: str, titles: list[Row]) -> None:
    first, last = titles[0].line.number, titles[-1].line.number
    lines = first if first == last else f"{first} to {last}"
    warnings.warn(
        f"{name}, line {lines}: taken for a title; --skip-rows {last} says so", stacklevel=1
    )


def _is_numeric(row: Row) -> bool:
    return len(row.fields) > 1 and all(map(is_number, row.fields[:2]))


def _is_wordy(row: Row) -> bool:
    return not any(map(is_number, row.fields[:2]))


def _is_title(row: Row, below: Row) -> bool:
    filled = [field for field in row.fields if field]
    return len(filled) != len([field for field in below.fields if field]) and not all(
        map(is_number, filled[:2])
    )


def _are_numbered_ids(row: Row, below: list[Row]) -> bool:
    """Whether "node1 node2" is an edge: it is when the rows below go on "node2 node3"."""
    stems = {re.sub(r"\d+$", "", field) for field in row.fields[:2] if field[-1:].isdigit()}
    others = [re.sub(r"\d+$", "", field) for each in below for field in each.fields[:2]]
    return bool(stems) and (not others or not stems.isdisjoint(others))
