"""Reads the vertices that a list or a table in memory names."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gimv._readers.common import column_names
from gimv._readers.common.columns import to_ids
from gimv._readers.common.values import BadValueError
from gimv.tasks.errors import InputError
from gimv.tasks.messages import warn


def listed_ids(given: Any) -> pa.Array:
    try:
        return to_ids(_column(given), "vertex")
    except BadValueError as error:
        raise InputError(f"vertices, item {error.row}: {error.cause}") from None


def _column(given: Any) -> Any:
    for finish in ("compute", "collect", "to_arrow"):  # Dask's, Polars' and a result's
        if not isinstance(given, pd.DataFrame | pd.Series) and hasattr(given, finish):
            given = getattr(given, finish)()
    if isinstance(given, pa.Array | pa.ChunkedArray | pd.Series):
        return given
    if isinstance(given, np.ndarray) and (given.dtype.names or given.ndim == 2):
        given = pd.DataFrame(given)
    if isinstance(given, pd.DataFrame):
        if _is_named_id(given.index.name) and not any(map(_is_named_id, given.columns)):
            return given.index.to_series()
        return given.iloc[:, _id_column(list(given.columns))]
    if hasattr(given, "__arrow_c_stream__"):
        table = pa.table(given)
        return table.column(_id_column(table.column_names))
    if (
        not isinstance(given, Iterable)
        or isinstance(given, bytes)
        or getattr(given, "ndim", 1) != 1
    ):
        raise InputError(f"vertices must be ids, or a table or a file of them, not {given!r}")
    return pd.Series(given if isinstance(given, np.ndarray | range) else list(given))


def _is_named_id(name: Any) -> bool:
    return str(name).lower() in ("vertex", "node") or column_names.is_id(name)


def _id_column(names: list[Any]) -> int:
    """The one that is named so, or else the first."""
    if named := [index for index, name in enumerate(names) if _is_named_id(name)]:
        return named[0]
    if not (free := [index for index, name in enumerate(names) if not column_names.is_index(name)]):
        raise InputError("the table of vertices has no column")
    if len(free) > 1:
        warn(f"the vertices are taken from column {names[free[0]]!r}; give one column to choose")
    return free[0]
