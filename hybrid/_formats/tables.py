"""Reads pandas tables and SciPy sparse matrices."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gimv._formats import roles
from gimv._formats.source import Request, Source, from_columns
from gimv._formats.values import BadValueError, first_failure, first_true, parse_ids, parse_numbers
from gimv._ids import Ids
from gimv.tasks.arrays import HostArray
from gimv.tasks.edges import Listed
from gimv.tasks.errors import InputError
from gimv.tasks.store import check_vertex_count


def read_frame(frame: pd.DataFrame, request: Request) -> Source:
    names = list(frame.columns)
    chosen = roles.assign(names, len(names), request, "the table")
    if names == [0, 1, 2] and chosen == roles.Roles(0, 1, None) and not request.unweighted:
        third = frame[2]  # of a table with no header
        if pd.api.types.is_numeric_dtype(third) and not roles.are_times(third.min(), third.max()):
            chosen = roles.Roles(0, 1, 2)
    if frame.empty and request.vertices is None:
        raise InputError("the table has no edges")

    def column(
        index: int, convert: Callable[[pd.Series, str], pa.Array], role: str
    ) -> list[pa.Array]:
        try:
            return [convert(frame.iloc[:, index], role)]
        except BadValueError as error:
            place = f"row {frame.index[error.row]}, column {names[index]!r}"
            raise InputError(f"the table, {place}: {error.cause}") from None

    edges, ids = from_columns(
        column(chosen.src, to_ids, "source"),
        column(chosen.dst, to_ids, "destination"),
        None if chosen.weight is None else column(chosen.weight, _to_weights, "weight"),
        request.vertices,
    )
    origin = None if chosen.weight is None else f"column {names[chosen.weight]!r}"
    return Source(edges, ids, directed=True, weights=origin)


def to_ids(series: pd.Series, role: str) -> pa.Array:
    """Whole numbers become int64, and text stays text."""
    if (row := first_true(pa.array(series.isna().to_numpy()))) is not None:
        raise BadValueError(row, f"the {role} is missing")
    if series.dtype.kind == "c":
        raise BadValueError(0, "ids must be integers or text, not complex numbers")
    try:
        ids = pa.array(series.sparse.to_dense() if hasattr(series, "sparse") else series)
    except (pa.ArrowException, OverflowError):  # a mix, or beyond 64 bits
        ids = pa.array(series.map(str), pa.large_string())
    if pa.types.is_dictionary(ids.type):
        ids = ids.cast(ids.type.value_type)
    if pa.types.is_floating(ids.type) or pa.types.is_integer(ids.type) or not len(ids):
        try:
            return _whole(ids.cast(pa.int64()))
        except pa.ArrowInvalid:
            if pa.types.is_floating(ids.type):
                row = first_failure(ids, pa.int64())
                raise BadValueError(row, f"the {role} {ids[row]} is not a whole number") from None
    try:
        text = _whole(ids.cast(pa.large_string()))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise BadValueError(0, f"ids must be integers or text, not {ids.type}") from None
    parse_ids(text, role)  # refuses an empty id
    return text


def _whole(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _to_weights(series: pd.Series, role: str) -> pa.Array:
    if not pd.api.types.is_numeric_dtype(series):
        return parse_numbers(
            _whole(pa.array(series.astype(object).map(str), pa.large_string())), role
        )
    if series.hasnans and not isinstance(series.dtype, np.dtype):
        return pa.array(series.to_numpy(np.float64, na_value=np.nan))
    return pa.array(_as_weights(series.to_numpy()))


def _as_weights(values: HostArray) -> HostArray:
    """int64, float32 or float64."""
    if values.dtype.kind == "c":
        raise InputError("weights must be real, and these are complex; pass unweighted=True")
    if np.can_cast(values.dtype, np.int64):
        return values.astype(np.int64, copy=False)
    return values.astype(np.float32 if values.dtype.itemsize <= 4 else np.float64, copy=False)


def read_matrix(matrix: Any, request: Request) -> Source:
    """Entry (i, j) is the arc i -> j, and every row is a vertex."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        raise InputError(f"an adjacency matrix must be square and not empty, not {matrix.shape}")
    count = int(matrix.shape[0])
    check_vertex_count(count)
    entries = matrix.tocoo()
    if request.duplicates is None and not entries.has_canonical_format:
        entries = entries.tocsr().tocoo()  # in SciPy, repeated entries mean their sum
    weighted = not request.unweighted and entries.dtype != np.bool_
    weights = _as_weights(entries.data) if weighted else None
    edges = Listed(entries.row.astype(np.uint32), entries.col.astype(np.uint32), weights, count)
    return Source(edges, Ids(count), directed=True, weights="the entries" if weighted else None)
