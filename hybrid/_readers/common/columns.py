"""Turns the typed columns of a table into ids and weights."""

import sys
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from gimv._ids import is_text
from gimv._readers.common.values import (
    BadValueError,
    first_failure,
    first_true,
    missing_end,
    one_array,
    parse_numbers,
    refuse_empty,
)
from gimv.tasks.arrays import HostArray
from gimv.tasks.arrow import as_numpy, pc
from gimv.tasks.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def to_array(column: Any) -> pa.Array:
    """Of a pandas or Arrow column: in one piece, and with no dictionary."""
    return _plain(_from_pandas(column) if _is_series(column) else column)


def are_missing(column: Any) -> HostArray:
    ids = to_array(column)
    missing = ids.is_null(nan_is_null=True)
    return np.asarray(pc.or_kleene(missing, pc.equal(ids, "")) if is_text(ids) else missing)


def take(column: Any, rows: HostArray) -> Any:
    return column.iloc[rows] if _is_series(column) else _plain(column).take(rows)


def to_ends(column: Any, role: str) -> HostArray | pa.Array:
    """As `to_ids`, but integers stay where they are, as a NumPy view in their own type."""
    view = None
    if _is_series(column) and _holds_integers(column.dtype):
        view = column.to_numpy()
    else:
        column = to_array(column)
        if pa.types.is_integer(column.type) and not column.null_count:
            view = as_numpy(column)
    if view is None or (view.dtype == np.uint64 and view.max(initial=0) >= 2**63):
        return to_ids(column, role)
    return view


def to_ids(column: Any, role: str) -> pa.Array:
    """Of a pandas or Arrow column. Whole numbers become int64, and text stays text."""
    ids = to_array(column)
    if (row := first_true(ids.is_null(nan_is_null=True))) is not None:
        raise missing_end(row, role)
    fractional = pa.types.is_floating(ids.type) or pa.types.is_decimal(ids.type)
    if fractional or pa.types.is_integer(ids.type) or not len(ids):
        try:
            return ids.cast(pa.int64())
        except pa.ArrowInvalid:
            if pa.types.is_floating(ids.type):
                row = first_failure(ids, lambda part: part.cast(pa.int64()))
                raise BadValueError(row, f"the {role} {ids[row]} is not a whole number") from None
    try:
        text = ids if is_text(ids) else ids.cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise BadValueError(0, f"ids must be integers or text, not {ids.type}") from None
    refuse_empty(text, role)
    return text


def to_weights(column: Any, role: str) -> HostArray:
    """Of a pandas or Arrow column. pandas writes a missing number as NaN, and it stays one."""
    if _is_series(column):
        import pandas as pd

        if not pd.api.types.is_numeric_dtype(column):
            column = pa.array(column.astype(object).map(str), pa.large_string())
        elif column.hasnans and not isinstance(column.dtype, np.dtype):
            return column.to_numpy(np.float64, na_value=np.nan)  # type: ignore[no-any-return]
        else:
            return as_weights(column.to_numpy())
    column = _plain(column)
    if (row := first_true(column.is_null())) is not None:
        raise BadValueError(row, f"the {role} is missing")
    if is_text(column):
        column = parse_numbers(column, role)
    elif pa.types.is_decimal(column.type):
        column = column.cast(pa.float64())
    elif pa.types.is_boolean(column.type):
        column = column.cast(pa.int64())
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        raise BadValueError(0, f"weights must be numbers, not {column.type}")
    return as_weights(as_numpy(column))


def as_weights(values: HostArray) -> HostArray:
    """int64, float32 or float64."""
    if values.dtype.kind == "c":
        raise InputError("weights must be real, and these are complex; pass unweighted=True")
    if np.can_cast(values.dtype, np.int64):
        return values.astype(np.int64, copy=False)
    return values.astype(np.float32 if values.dtype.itemsize <= 4 else np.float64, copy=False)


def _is_series(column: Any) -> bool:
    """Whoever has one has imported pandas."""
    return isinstance(column, getattr(sys.modules.get("pandas"), "Series", ()))


def _holds_integers(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iu" and dtype.isnative


def _from_pandas(series: "pd.Series") -> pa.Array:
    if series.dtype.kind == "c":
        raise BadValueError(0, "ids must be integers or text, not complex numbers")
    try:
        return pa.array(series.sparse.to_dense() if hasattr(series, "sparse") else series)
    except (pa.ArrowException, OverflowError):  # a mix, or beyond 64 bits
        return pa.array(series.map(str, na_action="ignore").astype("string"), pa.large_string())


def _plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        if isinstance(column, pa.ChunkedArray):
            column = column.unify_dictionaries().combine_chunks()
        values = _plain(column.dictionary)
        return (values.cast(pa.large_string()) if is_text(values) else values).take(column.indices)
    several = isinstance(column, pa.ChunkedArray) and column.num_chunks > 1
    if pa.types.is_string_view(column.type) or (several and is_text(column)):
        column = column.cast(pa.large_string())
    return one_array(column)
