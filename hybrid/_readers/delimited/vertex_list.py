"""Reads files that list vertices, alone or with a number each."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from gimv._files import text
from gimv._files.head import Head, read_head
from gimv._files.locations import locate
from gimv._files.text import LineError, error_at
from gimv._ids import is_text
from gimv._readers.common import column_names
from gimv._readers.common.source import Facts, Shape, Source, Suspect
from gimv._readers.common.values import BadValueError, parse_ids, parse_numbers
from gimv._readers.delimited import scanning
from gimv._readers.delimited.dialect import (
    Row,
    find_delimiter,
    is_number,
    rows_of,
    uses_decimal_comma,
)
from gimv._readers.delimited.fields import Splitter
from gimv._readers.delimited.headers import MAX_TITLE_ROWS
from gimv._readers.delimited.scanning import Add, Body, Parser, scan_here
from gimv.tasks.building.batches import Batch, on_side
from gimv.tasks.errors import InputError
from gimv.tasks.graph.edges import Generated
from gimv.tasks.messages import warn

_HEADERS = ("vertex", "node", "id")
_LIKELY_HEADER = re.compile(r"name|label|key|user(name)?|account|person|address|.*[ _]id", re.I)


@dataclass(frozen=True)
class _VertexRows(Parser):
    splitter: Splitter
    decimal_comma: bool

    def parse(self, data: bytes, add: Add) -> Facts:
        data, marks = text.decode(data)
        split = self.splitter(data)
        try:
            ids = parse_ids(split.columns[0], "vertex")
            numbers = [
                parse_numbers(column, "weight", decimal_comma=self.decimal_comma).to_numpy()
                for column in split.columns[1:]
            ]
        except BadValueError as error:
            raise LineError(split.lines[error.row], error.cause) from None
        add(Batch(ids, None, *numbers))
        marks |= {"text": 1} if len(ids) and is_text(ids) else {}
        marks |= {"doubtful": split.doubtful} if split.doubtful else {}
        return Facts(data.count(b"\n"), len(ids), marks=marks)


def vertex_body(head: Head, *, numbers: bool = False, header: bool = False) -> Body | None:
    """Of the first column, or with ``numbers`` the first two. None if there are no rows.

    ``header`` says that the edges have one, so this file may have too.
    """
    if head.kind != "text":
        raise InputError(f"{head.name} must be a text file with a vertex to a line")
    delimiter = find_delimiter(head, None)
    if not (rows := rows_of(head, delimiter)):
        return None
    rows = _without_titles(rows)
    first, fields = rows[0], len(rows[0].fields)
    if (
        not numbers
        and delimiter in (None, " ")
        and not all(is_number(row.fields[0]) for row in rows[1:] or rows)
    ):
        delimiter, fields = "\t", 1  # a text id to a line, spaces and all
    if numbers and fields < 2:
        raise error_at(
            head.name, first.line.number, "expected a vertex and a number, found 1 field"
        )
    names = first.fields
    wanted, has_header = [0], _is_header(first.fields[0])
    named = [index for index, name in enumerate(names[:fields]) if column_names.is_id(name)]
    if named and not (numbers or has_header or is_number(names[0])):
        wanted, has_header = named[:1], True
        warn(f"{head.name}: the vertices are taken from column {first.fields[named[0]]!r}")
    if not has_header and fields > 1 and column_names.is_index(names[0]):
        wanted, has_header = [1], True
    if header and not (has_header or is_number(names[0])) and len(rows) > 1:
        above_numbers = all(is_number(row.fields[0]) for row in rows[1:])
        has_header = above_numbers or bool(_LIKELY_HEADER.fullmatch(names[0]))
    if numbers:
        wanted = [1, 0] if names[1].lower() in _HEADERS else [0, 1]
        has_header = len(rows) > 1 and not is_number(first.fields[wanted[1]])
    has_tabs = any("\t" in row.line.text for row in rows)
    parser = _VertexRows(
        Splitter(delimiter, has_tabs, fields, wanted, False), uses_decimal_comma(rows, wanted[-1])
    )
    return Body(head, first.line.following if has_header else first.line, parser)


def _is_header(name: str) -> bool:
    return name.lower() in _HEADERS or column_names.is_id(name)


def _without_titles(rows: list[Row]) -> list[Row]:
    """Only where a header parts words from numbers: among text ids, any line may be a vertex."""
    numeric = [is_number(row.fields[0]) for row in rows]
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if _is_header(row.fields[0]) and any(numeric) and not any(numeric[:index]):
            return rows[index:] if all(numeric[index + 1 :]) else rows
    return rows


def with_vertices(
    source: Source, heads: Sequence[Head], *, header: bool = False, side: str | None = None
) -> Source:
    """Add the vertices that these files list."""
    assert not isinstance(source.parts, Generated)
    bodies = [body for head in heads if (body := vertex_body(head, header=header))]
    more = scanning.visible(heads)

    def conclude(facts: dict[str, Facts]) -> Shape:
        if not bodies:
            warn(f"{heads[0].name} lists no vertices")
        for body in bodies:
            _check_vertex_list(body, facts[body.head.name])
        shape = source.conclude(facts)
        suspects = [each for body in bodies[:1] for each in _suspects(body)]
        return replace(shape, suspects=(*shape.suspects, *suspects))

    return replace(
        source,
        parts=[*source.parts, *(on_side(side, part) for part in scanning.parts_of(bodies))],
        conclude=conclude,
        files=None if source.files is None or more is None else [*source.files, *more],
        open_ended=source.open_ended or any(head.location.size is None for head in heads),
    )


def _first_ids(body: Body) -> list[str]:
    assert isinstance(body.parser, _VertexRows)
    splitter = body.parser.splitter
    column, rows = splitter.wanted[0], rows_of(body.head, splitter.delimiter)
    return [field for row in rows for field in row.fields[column : column + 1]]


def _suspects(body: Body) -> list[Suspect]:
    first, (word, *below) = body.head.rows[0], _first_ids(body)
    if (
        body.start != first
        or not below
        or not re.fullmatch(r"[^\W\d]{1,30}( [^\W\d]{1,30})?", word)
    ):
        return []
    remedy = "pass --header" if _LIKELY_HEADER.fullmatch(word) else "write id in its place"
    warning = (
        f"{body.head.name}, line {first.number}: {word!r} is read as a vertex, though no edge "
        f"names it; if it is a header, {remedy}"
    )
    return [Suspect((word,), 0, warning)]


def _check_vertex_list(body: Body, facts: Facts) -> None:
    head, ids = body.head, _first_ids(body)
    if line := facts.marks.get("doubtful"):
        warn(f"{head.name}, line {line}: skipped as a comment, though it could be a vertex")
    numbers = sum(bool(re.match(r"\d+(\.0+)?(\s|$)", each)) for each in ids)
    if "text" in facts.marks and 2 * numbers > len(ids):
        warn(f"{head.name}: some line is no plain integer, though most are, so every id is text")


def read_vertex_numbers(name: str) -> list[tuple[object, float]]:
    with ExitStack() as pipes:
        bodies = [
            vertex_body(read_head(each, None, 0, pipes), numbers=True) for each in locate(name)
        ]
        return [
            pair
            for body in bodies
            for ids, _, numbers in (scan_here(body) if body else ())
            if numbers is not None
            for pair in zip(ids.to_pylist(), numbers.tolist(), strict=True)
        ]
