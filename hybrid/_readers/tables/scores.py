"""Reads a score or a label for each vertex: a result's table, or any text file of pairs."""

import re
from contextlib import ExitStack
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa

from gimv._files import text
from gimv._files.head import BLANK, Head, read_head
from gimv._files.locations import locate
from gimv._files.output import FORMULA
from gimv._files.streams import DamageError, damaged, open_stream
from gimv._ids import Ids
from gimv._readers.common.source import Facts
from gimv._readers.common.values import MISSING, BadValueError, one_array, parse_ids, parse_numbers
from gimv._readers.delimited.dialect import split
from gimv._readers.delimited.fields import Splitter
from gimv._readers.delimited.scanning import Add, Body, Parser, scan_here
from gimv._readers.delimited.vertex_list import vertex_body
from gimv.tasks.arrow import as_arrow, as_table, as_texts, pc
from gimv.tasks.building.batches import Batch
from gimv.tasks.errors import InputError

_HEADER = re.compile(r"(?:source[,\t])?vertex([,\t])\w+(?:\1\w+)*")  # that a result writes
_DEFUSED = FORMULA.replace("^", "^'", 1)


def read_scores(name: str, *, labels_of: Ids | None = None) -> pa.Table:
    """With a result's columns, if it has them, or else with ``vertex`` and ``score``.

    If they are the ``labels_of`` a graph's ids, they are left as text, or null if there is none.
    """
    if len(locations := locate(name)) > 1:
        raise InputError(f"the scores must be in one file, and {locations[1].name} is a second")
    with ExitStack() as pipes:
        head = read_head(locations[0], None, 0, pipes)
        if head.kind == "parquet":
            from pyarrow import parquet

            try:
                return parquet.ParquetFile(pa.BufferReader(_content(head))).read()
            except (pa.ArrowException, DamageError, OSError) as error:
                raise damaged(head.location, error) from None
        if head.kind != "text":
            raise InputError(f"{head.name} must be a text or Parquet file of vertices and scores")
        if (table := result_table(head)) is None:
            return _scores(head) if labels_of is None else _labels(head, labels_of)
    *keys, last = table.column_names
    if keys not in (["vertex"], ["vertex", "side"]):
        return table
    columns = dict(zip(table.column_names, map(one_array, table.columns), strict=True))
    try:
        columns["vertex"] = parse_ids(columns["vertex"], "vertex")
        values = columns[last]
        columns[last] = parse_numbers(values, "score") if labels_of is None else _with_gaps(values)
    except BadValueError as error:
        raise InputError(f"{head.name}, row {error.row + 1}: {error.cause}") from None
    return as_table(columns)


def result_table(head: Head) -> pa.Table | None:
    """As text, if a result wrote it. Then an id that starts as a comment does is still an id."""
    first = head.lines[0] if head.lines and not head.encoding else None
    if not (first and first.number == 1 and _HEADER.fullmatch(first.text)):
        return None
    from pyarrow import csv

    names = first.text.split(delimiter := "\t" if "\t" in first.text else ",")
    try:
        table = csv.read_csv(
            pa.BufferReader(_content(head)),
            csv.ReadOptions(use_threads=False),  # so that an error has the row's number
            csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "skip" if BLANK.fullmatch(row.text) else "error",
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except (pa.ArrowException, DamageError, OSError) as error:
        raise damaged(head.location, error) from None
    filled = reduce(pc.or_, (pc.match_substring_regex(each, "(?s).") for each in table.columns))
    columns = (pc.replace_substring_regex(each, _DEFUSED, r"\1") for each in table.columns)
    return pa.table([each.filter(filled) for each in columns], names)


def _content(head: Head) -> bytes:
    if head.pieces:
        return b"".join(head.pieces)
    if head.pipe:
        return head.pipe.readall()
    with open_stream(head.location) as stream:
        return stream.readall()


def _scores(head: Head) -> pa.Table:
    body = vertex_body(head, numbers=True)
    if not (batches := [each for each in (scan_here(body) if body else ()) if len(each.src)]):
        raise InputError(f"{head.name} has no scores")
    ids = [batch.src for batch in batches]
    if len({each.type for each in ids}) > 1:
        ids = [each.cast(pa.large_string()) for each in ids]
    scores = np.concatenate([batch.weights for batch in batches])
    return as_table({"vertex": pa.concat_arrays(ids), "score": as_arrow(scores)})


@dataclass(frozen=True)
class _TextRows(Parser):
    splitter: Splitter

    def parse(self, data: bytes, add: Add) -> Facts:
        add(Batch(*self.splitter(data := text.decode(data)[0]).columns))
        return Facts(data.count(b"\n"))


def _labels(head: Head, ids: Ids) -> pa.Table:
    """A label may be a word, so a first row of words is a header only if it names no vertex."""
    if (body := vertex_body(head, numbers=True)) is None:
        raise InputError(f"{head.name} has no labels")
    splitter, start = body.parser.splitter, body.start  # type: ignore[attr-defined]
    for line in [line for line in head.rows if line.number < start.number][-1:]:
        vertex = split(line.text, splitter.delimiter)[splitter.wanted[0]]
        start = line if ids.locate([vertex], head.name)[0] >= 0 else start
    batches = scan_here(Body(head, start, _TextRows(splitter)))
    vertices, labels = (pa.concat_arrays([batch[end] for batch in batches]) for end in (0, 1))
    return as_table({"vertex": vertices, "label": _with_gaps(labels)})


def _with_gaps(labels: pa.Array) -> pa.Array:
    """Among words, NA is a label too."""
    missing = pc.is_in(labels, as_texts(MISSING))
    if not pc.all(pc.or_(missing, pc.ascii_is_decimal(labels))).as_py():
        missing = pc.is_in(labels, as_texts([""]))
    return pc.if_else(missing, pa.nulls(len(labels), labels.type), labels)
