"""Reads pairs of vertices. Unlike a graph's edges, they keep their order and their repeats."""

import os
import re
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa

from gimv._files.head import Head, read_head
from gimv._files.locations import locate
from gimv._files.urls import shown
from gimv._ids import Ids
from gimv._readers.common import roles
from gimv._readers.common.columns import to_array, to_ids
from gimv._readers.common.source import Request
from gimv._readers.common.values import BadValueError
from gimv._readers.delimited.dialect import split
from gimv._readers.delimited.edge_layout import TAG, find_layout
from gimv._readers.delimited.scanning import Body, scan_here
from gimv._readers.tables.scores import result_table
from gimv.tasks.arrays import HostArray
from gimv.tasks.arrow import as_arrow
from gimv.tasks.errors import InputError
from gimv.tasks.messages import warn

_REQUEST = Request(unweighted=True)
_ADVICE = re.compile(r"; [^;]*--[a-z].*")  # to use an option that applies only to the graph


def read_pairs(given: Any, ids: Ids) -> HostArray:
    """Their ranks, a row each. A table's or a file's columns are chosen as for edges."""
    try:
        return _ranks(given, ids)
    except InputError as error:
        raise InputError(_ADVICE.sub("", error.args[0])) from None


def _ranks(given: Any, ids: Ids) -> HostArray:
    role = "pairs"
    if isinstance(given, str | os.PathLike):
        role = shown(name := os.fspath(given))
        with ExitStack() as pipes:
            heads = [read_head(each, None, 0, pipes) for each in locate(name)]
            parts = [part for head in heads for part in _of_file(head, ids)]
    elif hasattr(given, "columns"):
        parts = [_of_table(given.compute() if hasattr(given, "dask") else given, role)]
    else:
        parts = [_of_rows(given)]
    ranks = [np.column_stack([ids.ranks(column, role) for column in part]) for part in parts]
    return np.concatenate([np.empty((0, 2), np.int64), *ranks])


def _of_file(head: Head, ids: Ids) -> list[list[Any]]:
    if head.kind == "parquet":
        from gimv._readers.tables.parquet import whole_table

        return [_of_table(whole_table([head]), head.name)]
    if head.kind != "text":
        raise InputError(f"{head.name} must be a text or Parquet file with a pair in each row")
    if (
        head.lines
        and head.lines[0].text.startswith("source")
        and (table := result_table(head)) is not None
    ):
        return [_of_table(table, head.name)]
    request = Request(unweighted=True, id_type="text" if ids.are_text or ids.sides else None)
    if (layout := find_layout(head, request)) is None:
        raise InputError(f"{head.name} has no pairs")
    splitter = layout.parser.splitter
    for line in () if splitter.ids_may_look_like_comments else head.lines:
        if (
            line.number >= layout.start.number
            and TAG.match(line.text)
            and len(split(line.text, splitter.delimiter)) == splitter.fields
        ):
            warn(
                f"{head.name}, line {line.number}: skipped as a comment, though it could be a pair"
            )
            break
    return [
        [as_arrow(each) if isinstance(each, np.ndarray) else each for each in batch[:2]]
        for batch in scan_here(Body(head, layout.start, layout.parser))
    ]


def _of_table(table: Any, role: str) -> list[Any]:
    is_arrow = isinstance(table, pa.Table | pa.RecordBatch)
    names = list(table.column_names if is_arrow else table.columns)
    if names[:2] == ["source", "vertex"]:  # as `similarity` and `rwr` give them
        chosen = roles.Roles(0, 1, None, {})
    else:
        chosen = roles.assign(names, len(names), _REQUEST, role)
    if chosen.doubt:
        warn(f"{role}: the pairs are taken from {names[chosen.src]!r} and {names[chosen.dst]!r}")
    if not hasattr(table, "iloc"):
        table = pa.table(table)
    try:
        sources, targets = (
            to_ids(table.iloc[:, index] if hasattr(table, "iloc") else table[index], end)
            for index, end in ((chosen.src, "source"), (chosen.dst, "target"))
        )
    except BadValueError as error:
        raise InputError(f"{role}, row {error.row}: {error.cause}") from None
    if names[:3] == ["source", "vertex", "side"]:
        targets = list(zip(to_array(table["side"]).to_pylist(), targets.to_pylist(), strict=True))
    return [sources, targets]


def _of_rows(given: Any) -> list[Any]:
    if not isinstance(given, Iterable):
        raise InputError(f"pairs must be a list of pairs, a table or a file, not {given!r}")
    if isinstance(given, np.ndarray) and given.dtype.kind == "i" and given.shape[1:] == (2,):
        return [as_arrow(given[:, end].astype(np.int64)) for end in (0, 1)]
    rows = given.tolist() if isinstance(given, np.ndarray) else list(given)
    for index, row in enumerate(rows):
        if not (isinstance(row, tuple | list | np.ndarray) and len(row) == 2):
            raise InputError(f"pairs, item {index}: expected two vertices, found {row!r}")
    return [[row[end] for row in rows] for end in (0, 1)]
