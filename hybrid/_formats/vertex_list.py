"""Reads files that list vertices, alone or with a number each."""

import pyarrow as pa

from gimv._formats.delimited import Splitter
from gimv._formats.dialect import is_number, sample, uses_decimal_comma
from gimv._formats.text import error_at, read_pieces
from gimv._formats.values import BadValueError, parse_ids, parse_numbers

_HEADERS = ("vertex", "node", "id")


def read_vertices(path: str) -> pa.ChunkedArray:
    """The first column."""
    chunks = [ids for (ids,) in _read(path, numbers=False)]
    if len({chunk.type for chunk in chunks}) > 1:
        chunks = [chunk.cast(pa.string()) for chunk in chunks]
    return pa.chunked_array(chunks, None if chunks else pa.int64())


def read_vertex_numbers(path: str) -> list[tuple[object, float]]:
    """The first two columns."""
    return [
        pair
        for ids, numbers in _read(path, numbers=True)
        for pair in zip(ids.to_pylist(), numbers.to_pylist(), strict=True)
    ]


def _read(path: str, *, numbers: bool) -> list[list[pa.Array]]:
    seen, pieces = sample(read_pieces(path))
    if not seen.rows:
        return []
    first = seen.rows[0]
    delimiter, fields = seen.delimiter, len(first.fields)
    if (
        not numbers
        and delimiter in (None, " ")
        and not all(is_number(row.fields[0]) for row in seen.rows[1:] or [first])
    ):
        delimiter, fields = "\t", 1  # a text id to a line, spaces and all
    if numbers and fields < 2:
        raise error_at(path, first.line, "expected a vertex and a number, found 1 field")
    names = [name.lower() for name in first.fields]
    wanted, has_header = [0], names[0] in _HEADERS
    if numbers:
        wanted = [1, 0] if names[1] in _HEADERS else [0, 1]
        has_header = len(seen.rows) > 1 and not is_number(first.fields[wanted[1]])
    splitter = Splitter(
        path, delimiter, seen.has_tabs, fields, wanted, first.line + has_header, False
    )
    comma = uses_decimal_comma(seen.rows, wanted[-1])
    parsed = []
    for split in map(splitter, pieces):
        try:
            values = [
                parse_numbers(column, "weight", decimal_comma=comma) for column in split.columns[1:]
            ]
            parsed.append([parse_ids(split.columns[0], "vertex"), *values])
        except BadValueError as error:
            raise error_at(path, split.lines[error.row], error.cause) from None
    return parsed
