"""Turns the typed columns of a table into ids and weights."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gimv._formats.values import (
    BadValueError,
    first_failure,
    first_true,
    is_text,
    parse_ids,
    parse_numbers,
)
from gimv.tasks.arrays import HostArray
from gimv.tasks.errors import InputError


def to_ids(column: Any, role: str) -> pa.Array:
    """Of a pandas or Arrow column. Whole numbers become int64, and text stays text."""
    ids = _plain(_from_pandas(column) if isinstance(column, pd.Series) else column)
    if (row := first_true(ids.is_null(nan_is_null=True))) is not None:
        raise BadValueError(row, f"the {role} is missing")
    fractional = pa.types.is_floating(ids.type) or pa.types.is_decimal(ids.type)
    if fractional or pa.types.is_integer(ids.type) or not len(ids):
        try:
            return ids.cast(pa.int64())
        except pa.ArrowInvalid:
            if pa.types.is_floating(ids.type):
                row = first_failure(ids, pa.int64())
                raise BadValueError(row, f"the {role} {ids[row]} is not a whole number") from None
    try:
        text = ids.cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise BadValueError(0, f"ids must be integers or text, not {ids.type}") from None
    parse_ids(text, role)  # refuses an empty id
    return text


def to_weights(column: Any, role: str) -> HostArray:
    """Of a pandas or Arrow column. pandas writes a missing number as NaN, and it stays one."""
    if isinstance(column, pd.Series):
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
    values: HostArray = column.to_numpy(zero_copy_only=False)
    if values.dtype.kind not in "biuf":
        raise BadValueError(0, f"weights must be numbers, not {column.type}")
    return as_weights(values)


def as_weights(values: HostArray) -> HostArray:
    """int64, float32 or float64."""
    if values.dtype.kind == "c":
        raise InputError("weights must be real, and these are complex; pass unweighted=True")
    if np.can_cast(values.dtype, np.int64):
        return values.astype(np.int64, copy=False)
    return values.astype(np.float32 if values.dtype.itemsize <= 4 else np.float64, copy=False)


def _from_pandas(series: pd.Series) -> pa.Array:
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
        return _plain(column.dictionary).take(column.indices)
    if is_text(column) or pa.types.is_string_view(column.type):
        column = column.cast(pa.large_string())
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
