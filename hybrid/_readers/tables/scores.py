"""Reads a score for each vertex: the table that a result wrote, or any text file of pairs."""

import re
from contextlib import ExitStack

import numpy as np
import pyarrow as pa

from gimv._files.head import Head, read_head
from gimv._files.locations import locate
from gimv._files.output import FORMULA
from gimv._files.streams import DamageError, damaged, open_stream
from gimv._readers.common.values import BadValueError, one_array, parse_ids, parse_numbers
from gimv._readers.delimited.scanning import scan_here
from gimv._readers.delimited.vertex_list import vertex_body
from gimv.tasks.arrow import as_arrow, as_table, pc
from gimv.tasks.errors import InputError

_HEADER = re.compile(r"(?:source[,\t])?vertex([,\t])\w+(?:\1\w+)*")  # that a result writes
_DEFUSED = FORMULA.replace("^", "^'", 1)


def read_scores(name: str, *, labels: bool = False) -> pa.Table:
    """With a result's columns, if it has them, or else with ``vertex`` and ``score``.

    A result's ``labels`` may be text.
    """
    if len(locations := locate(name)) > 1:
        raise InputError(f"the scores must be in one file, and {locations[1].name} is a second")
    with ExitStack() as pipes:
        head = read_head(locations[0], None, 0, pipes)
        try:
            if head.kind == "parquet":
                from pyarrow import parquet

                return parquet.ParquetFile(pa.BufferReader(_content(head))).read()
            if head.lines and not head.encoding and _HEADER.fullmatch(head.lines[0].text):
                return _result(head, labels)
        except (pa.ArrowException, DamageError, OSError) as error:
            raise damaged(head.location, error) from None
        if head.kind != "text":
            raise InputError(f"{head.name} must be a text or Parquet file of vertices and scores")
        return _pairs(head)


def _content(head: Head) -> bytes:
    if head.pieces:
        return b"".join(head.pieces)
    if head.pipe:
        return head.pipe.readall()
    with open_stream(head.location) as stream:
        return stream.readall()


def _result(head: Head, labels: bool) -> pa.Table:
    """Every line is a row, even one whose id starts as a comment does."""
    from pyarrow import csv

    delimiter = "\t" if "\t" in head.lines[0].text else ","
    *keys, score = names = head.lines[0].text.split(delimiter)
    table = csv.read_csv(
        pa.BufferReader(_content(head)),
        csv.ReadOptions(use_threads=False),  # so that an error has the row's number
        csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    columns = dict(zip(names, map(one_array, table.columns), strict=True))
    try:
        if keys in (["vertex"], ["vertex", "side"]):
            ids = pc.replace_substring_regex(columns["vertex"], _DEFUSED, r"\1")
            columns["vertex"] = parse_ids(ids, "vertex")
            parse = parse_ids if labels else parse_numbers
            columns[score] = parse(columns[score], "label" if labels else "score")
    except BadValueError as error:
        raise InputError(f"{head.name}, row {error.row + 1}: {error.cause}") from None
    return as_table(columns)


def _pairs(head: Head) -> pa.Table:
    body = vertex_body(head, numbers=True)
    if not (batches := [each for each in (scan_here(body) if body else ()) if len(each.src)]):
        raise InputError(f"{head.name} has no scores")
    ids = [batch.src for batch in batches]
    if len({each.type for each in ids}) > 1:
        ids = [each.cast(pa.large_string()) for each in ids]
    scores = np.concatenate([batch.weights for batch in batches])
    return as_table({"vertex": pa.concat_arrays(ids), "score": as_arrow(scores)})
