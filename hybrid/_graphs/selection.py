"""The ways in which a user may choose some of a graph's vertices."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gimv._ids import Ids
from gimv._readers.common.columns import to_ids
from gimv._readers.common.values import BadValueError
from gimv._results.result import Result
from gimv._sides import SidedIds
from gimv.tasks.arrays import HostArray
from gimv.tasks.errors import InputError


def mask_of(given: Any, ids: Ids) -> HostArray:
    """By rank, whether each vertex is chosen."""
    if hasattr(given, "__dask_graph__"):
        given = given.compute()
    if isinstance(given, tuple) and ids.sides:
        given = ids.listed(given)
    series, mask = _series(given), np.zeros(len(ids), np.bool_)
    if pd.api.types.infer_dtype(series) != "boolean":
        sided = ids.sides and "side" in (_column_names(given) or ())
        mask[_ranks(series, ids, given["side"] if sided else None)] = True
    else:
        flags = series.astype("boolean").to_numpy(np.bool_, na_value=False)
        if _holds_ids(series.index, ids):
            mask[_index_ranks(series.index, ids)[flags]] = True
        elif len(flags) == len(ids):
            mask[series.index[flags]] = True
        else:
            raise InputError(
                f"a mask needs a value for each of the {len(ids):,} vertices, and has "
                f"{len(flags):,}; or give ids, or a Series whose index is named vertex"
            )
    if not mask.any():
        raise InputError("no vertex is chosen, and a graph needs at least one")
    return mask


def _series(given: Any) -> pd.Series:
    if isinstance(given, Result):
        raise InputError(
            "vertices cannot be a whole result; give its top(k), or largest() of components"
        )
    given = _vertex_column(given)
    if isinstance(given, pd.Series):
        return given
    if isinstance(given, np.ma.MaskedArray) and given.ndim == 1:
        return pd.Series(given.filled(False) if given.dtype == np.bool_ else given.compressed())
    if isinstance(given, pa.Array | pa.ChunkedArray):
        return given.to_pandas()
    listing = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
    if not listing or getattr(given, "ndim", 1) != 1:
        raise InputError(
            "vertices must be a list of ids, a mask, a pandas Series or a table with a vertex "
            f"column, not this {type(given).__name__}"
        )
    return pd.Series(given if isinstance(given, np.ndarray | pd.Index | range) else list(given))


def _column_names(given: Any) -> list[Any] | None:
    """Of a pandas, Arrow, Polars or NumPy table."""
    if isinstance(given, pa.Table | pa.RecordBatch):
        names = given.column_names
    elif isinstance(given, np.ndarray):
        names = given.dtype.names
    else:
        names = getattr(given, "columns", None)
    is_table = names is not None and not isinstance(given, pd.Series)  # whose labels are attributes
    return list(names) if is_table else None


def _vertex_column(given: Any) -> Any:
    """What is no table is returned as it is."""
    if (names := _column_names(given)) is None:
        return given
    if "vertex" in names:
        return given["vertex"]
    hint = "; to keep the largest groups, give largest(k)" if "size" in names else ""
    if isinstance(given, pd.DataFrame) and given.index.name == "vertex":
        hint = "; give its index, or one column of booleans"
    listed = ", ".join(map(str, names)) or "no column"
    raise InputError(f"a table of vertices needs a vertex column, and this has {listed}{hint}")


def _holds_ids(index: pd.Index, ids: Ids) -> bool:
    """Or else row numbers, as in a frame from `Result.to_pandas`, however it has been sorted."""
    if index.name is not None or not pd.api.types.is_integer_dtype(index):
        return True
    if isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1):
        return False
    return not (index.is_unique and index.min() >= 0 and index.max() < len(ids))


def _index_ranks(index: pd.Index, ids: Ids) -> HostArray:
    if ids.sides and set(index.names) == {"vertex", "side"}:
        levels = index.to_frame(index=False)
        return _ranks(levels["vertex"], ids, levels["side"])
    return _ranks(index.to_series(), ids)


def _ranks(series: pd.Series, ids: Ids, sides: Any = None) -> HostArray:
    role = "the subgraph"
    try:
        if not isinstance(ids, SidedIds):
            return ids.ranks(to_ids(series, "vertex"), role)
        if sides is None and series.name not in ids.sides:
            return ids.ranks(series.tolist(), role)
        named = np.full(len(series), series.name) if sides is None else np.asarray(sides, str)
        return ids.ranks_on(named, to_ids(series, "vertex"), role)
    except BadValueError as error:
        raise InputError(f"vertices, item {error.row}: {error.cause}") from None
