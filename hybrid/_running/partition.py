"""The ways in which a user may give each vertex a community."""

import os
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from gimv._built_graph import BuiltGraph
from gimv._files.urls import shown
from gimv._graphs.vertex_rows import ranks_of_rows
from gimv._ids import Ids
from gimv._readers.common.values import one_array
from gimv._readers.tables.scores import read_scores
from gimv._results.result import Labels, Result
from gimv.tasks.arrays import HostArray
from gimv.tasks.errors import InputError


def labels_of(graph: BuiltGraph, given: Any) -> HostArray:
    """By rank: numbers below the number of vertices, equal within a community."""
    if isinstance(given, Labels) and given._ids is graph._ids:
        return given._values
    import pandas as pd

    role = shown(os.fspath(given)) if isinstance(given, str | os.PathLike) else "communities"
    ranks, labels = _ranks_and_labels(graph, given, role)
    try:
        numbers = pd.factorize(pd.Series(labels))[0]
    except TypeError as error:
        raise InputError(f"{role} must have a number or a text as each label: {error}") from None
    times = np.bincount(ranks[numbers >= 0], minlength=graph.vertices)
    if len(wrong := np.flatnonzero(times != 1)):
        where = "more than once" if times[wrong[0]] else "in no community"
        raise InputError(f"{role} has the vertex {graph._ids.names(wrong[:1])[0]} {where}")
    by_rank = np.empty(graph.vertices, np.uint32)
    by_rank[ranks[numbers >= 0]] = numbers[numbers >= 0]
    return by_rank


def _ranks_and_labels(graph: BuiltGraph, given: Any, role: str) -> tuple[HostArray, Any]:
    ids = graph._ids
    if (table := _as_table(given, ids)) is not None:
        ranks = ranks_of_rows(ids, table, role, "label")
        if (missing := ranks < 0).any():
            vertex = table["vertex"][int(missing.argmax())]
            raise InputError(f"{role} names the vertex {vertex}, which is not in the graph")
        return ranks, one_array(table.columns[-1]).to_pandas()
    if hasattr(given, "items"):
        pairs = ids.pairs(given)
        return ids.ranks([vertex for vertex, _ in pairs], role), [label for _, label in pairs]
    if not isinstance(given, Iterable) or getattr(given, "ndim", 1) != 1:
        raise InputError(
            "communities must be a result, a label for each vertex, or a set of ids for each "
            f"community, not this {type(given).__name__}"
        )
    listed = given if isinstance(given, np.ndarray) else list(given)
    if all(isinstance(each, Collection) and not isinstance(each, str) for each in listed):
        ranks = ids.ranks([vertex for members in listed for vertex in members], role)
        return ranks, np.repeat(np.arange(len(listed)), list(map(len, listed)))
    if len(listed) != graph.vertices:
        raise InputError(
            f"communities needs a label for each of the {graph.vertices:,} vertices, and has "
            f"{len(listed):,}"
        )
    return np.arange(graph.vertices), listed


def _as_table(given: Any, ids: Ids) -> pa.Table | None:
    if isinstance(given, str | os.PathLike):
        return read_scores(os.fspath(given), labels_of=ids)
    if isinstance(given, Result):
        return given.to_arrow()
    if isinstance(given, np.ndarray) and given.dtype.names:
        return pa.table({name: given[name] for name in given.dtype.names})
    if getattr(given, "ndim", 2) == 2 and hasattr(given, "columns"):
        given = given.compute() if hasattr(given, "dask") else given
        try:
            return pa.table(given).select([str(name) for name in _names(given)])
        except pa.ArrowException as error:
            raise InputError(f"cannot read communities as a table: {error}") from None
    return None


def _names(table: Any) -> Any:
    """Without the index, which Arrow would make a column of."""
    return table.column_names if isinstance(table, pa.Table) else table.columns
