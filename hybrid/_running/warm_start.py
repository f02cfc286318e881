"""The scores that a run starts from, which may be those of an earlier state of the graph."""

import os
from typing import Any

import numpy as np
import pyarrow as pa

from gimv._files.urls import shown
from gimv._graphs.graph import Graph
from gimv._graphs.vertex_rows import ranks_of_rows
from gimv._ids import Ids
from gimv._readers.common.values import one_array
from gimv._readers.tables.scores import read_scores
from gimv._results.result import Result
from gimv._running.vertex_arrays import vertex_array
from gimv.tasks.arrays import HostArray
from gimv.tasks.arrow import as_numpy
from gimv.tasks.compiler.program import SparseArray
from gimv.tasks.errors import InputError


def starting_shares(graph: Graph, nstart: Any) -> SparseArray | None:
    """`starting_values`, scaled to sum to 1."""
    if (start := starting_values(graph, nstart, least=0)) is None:
        return None
    if not start.values.any():
        raise InputError(f"{_role(nstart)} must give some vertex of the graph a score above 0")
    shares = start.values / start.values.max()
    return SparseArray(slice(None), shares / shares.sum())


def starting_values(graph: Graph, nstart: Any, least: float = -np.inf) -> SparseArray | None:
    """One for each vertex. Ids that the graph lacks are ignored, and the others' mean fills in."""
    if nstart is None:
        return None
    role = _role(nstart)
    ranks, given = _ranks_and_scores(graph, nstart, role)
    if not (present := ranks >= 0).any():
        raise InputError(f"{role} names no vertex of the graph")
    ranks, given = ranks[present], given[present]

    def vertex(row: Any) -> Any:
        return graph._ids.names(ranks[[row]])[0]

    if (wrong := ~(np.isfinite(given) & (given >= least))).any():
        raise InputError(
            f"{role} gives the vertex {vertex(wrong.argmax())} the score {given[wrong.argmax()]}; "
            f"it must be finite{f' and {least} or more' if least > -np.inf else ''}"
        )
    if (repeated := np.bincount(ranks)[ranks] > 1).any():
        raise InputError(f"{role} gives the vertex {vertex(repeated.argmax())} several scores")
    values = np.full(graph.vertices, (given / len(given)).sum())
    values[ranks] = given
    return SparseArray(slice(None), values)


def _role(nstart: Any) -> str:
    return shown(os.fspath(nstart)) if isinstance(nstart, str | os.PathLike) else "nstart"


def _ranks_and_scores(graph: Graph, nstart: Any, role: str) -> tuple[HostArray, HostArray]:
    """The rank of an id that is not in the graph is -1."""
    if isinstance(nstart, str | os.PathLike):
        return _of_table(graph._ids, read_scores(os.fspath(nstart)), role)
    if isinstance(nstart, Result):
        return _of_table(graph._ids, nstart.to_arrow(), role)
    if hasattr(nstart, "items") and getattr(nstart, "ndim", 1) == 1:
        pairs = graph._ids.pairs(nstart)
        scores = np.array([_score(role, *pair) for pair in pairs])
        return graph._ids.locate([vertex for vertex, _ in pairs], role), scores
    if isinstance(nstart, np.ndarray) and nstart.ndim == 1:
        return np.arange(graph.vertices), vertex_array(graph, nstart, "float64", role).values
    raise InputError(
        "nstart must be a result, a mapping or Series from id to score, or a file, "
        f"not this {type(nstart).__name__}"
    )


def _score(role: str, vertex: Any, score: Any) -> float:
    try:
        return float(score)
    except (TypeError, ValueError):
        raise InputError(
            f"{role} gives the vertex {vertex} the score {score!r}, which is not a number"
        ) from None


def _of_table(ids: Ids, table: pa.Table, role: str) -> tuple[HostArray, HostArray]:
    ranks, column = ranks_of_rows(ids, table, role, "score"), one_array(table.columns[-1])
    if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
        last = table.column_names[-1]
        raise InputError(f"{role} must hold numbers, and its column {last} has {column.type}")
    scores = column.to_numpy(zero_copy_only=False) if column.null_count else as_numpy(column)
    return ranks, scores.astype(np.float64)
