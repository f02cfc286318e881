"""Breadth-first search and shortest paths. `gimv.tasks.algorithms` explains the methods."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from gimv import _checks
from gimv._cluster import Cluster
from gimv._graphs.graph import Graph
from gimv._graphs.read import as_graph
from gimv._results.result import Distances, Result
from gimv._running import engine
from gimv.tasks.algorithms.bfs import Bfs
from gimv.tasks.algorithms.sssp import Sssp
from gimv.tasks.devices.cpu.dijkstra import TOO_FAR
from gimv.tasks.devices.operator_kernels import Balance
from gimv.tasks.errors import InputError
from gimv.tasks.graph.store import MAX_VERTICES
from gimv.tasks.messages import warn


def bfs(
    graph: Any,
    *,
    source: int | str | Iterable[Any] | None = None,
    depth_limit: int | None = None,
    method: str = "frontier",
    balance: Balance | None = None,
    cluster: Cluster | None = None,
) -> Result:
    """Count the edges from the source to each vertex, following their direction.

    The result has the columns ``vertex``, ``distance`` and ``predecessor``. Both are empty for a
    vertex that is not reached, and a source has no predecessor. Any valid parent may be given.

    Parameters
    ----------
    graph
        A `Graph`, or anything that `read` takes.
    source
        An id, or several: then distances are to the nearest. A Rodinia file has its own.
        In a bipartite graph, each is ``(side, id)`` or ``"SIDE:ID"``, as a predecessor is.
    depth_limit
        Leave vertices that are further than this unreached.
    method
        ``"frontier"``, or ``"legacy"``: Rodinia's method, as a baseline.
    balance
        How a GPU divides a frontier's edges among its threads: ``"local"``, ``"even"`` or
        ``"strided"``. By default it is chosen for each level.

    Examples
    --------
    >>> bfs("grid:2", source=0).to_pandas()["distance"].tolist()
    [0, 1, 1, 2]
    """
    if depth_limit is not None:
        _checks.count("depth_limit", depth_limit, 0)
    _checks.choice("method", method, ("frontier", "legacy"))
    if balance is not None:
        _checks.choice("balance", balance, get_args(Balance))
    if balance and method == "legacy":
        raise InputError("the legacy method has a thread for each vertex, and no balance to choose")
    graph = as_graph(graph, cluster, Bfs(np.empty(0)).needs)
    limit = MAX_VERTICES if depth_limit is None else min(int(depth_limit), MAX_VERTICES)
    return _search(
        graph, Bfs(graph._source_ranks(source), limit, method == "legacy", balance), cluster
    )


def sssp(
    graph: Any,
    *,
    source: int | str | Iterable[Any] | None = None,
    unweighted: bool = False,
    cluster: Cluster | None = None,
) -> Result:
    """The least total weight of a path from the source to each vertex.

    ``source`` and the result are as for `bfs`, which this is when there are no weights or
    ``unweighted`` is set. Integer weights give exact distances, and others are added in float64.

    Raises
    ------
    InputError
        Naming an edge whose weight is negative, infinite or NaN, or a vertex whose distance is
        beyond its type.

    Examples
    --------
    >>> import pandas as pd
    >>> roads = pd.DataFrame({"src": [1, 1, 2], "dst": [2, 3, 3], "weight": [4, 9, 2]})
    >>> sssp(roads, source=1).to_pandas()["distance"].tolist()
    [0, 4, 6]
    """
    graph = as_graph(graph, cluster, Bfs(np.empty(0)).needs)
    sources = graph._source_ranks(source)
    if not (unweighted or graph.weighted) and (spare := graph._reading.spare):
        choices = " or ".join(f"--weight {name!r}" for name in spare[:3])
        warn(
            f"the graph has no weights, so every edge has length 1; to use a column of numbers, "
            f"read it with {choices}, and otherwise pass --unweighted"
        )
    if unweighted or not graph.weighted:
        return _search(graph, Bfs(sources, name="sssp"), cluster)
    graph._require_nonnegative_weights("SSSP")
    dtype = "int64" if graph._manifest.weight_dtype == "int64" else "float64"
    found, report = engine.run_algorithm(graph, Sssp(sources, dtype), cluster)
    distances = np.ascontiguousarray(found["distance"])
    if (beyond := distances == (TOO_FAR if distances.dtype.kind == "i" else np.inf)).any():
        [vertex] = graph._ids.names(np.array([beyond.argmax()])).to_pylist()
        raise InputError(
            f"the distance to {vertex} is too large for {distances.dtype}; rescale the weights"
        )
    return Distances(graph._ids, distances, found["parent"], replace(report, dtype=dtype))


def _search(graph: Graph, spec: Bfs, cluster: Cluster | None) -> Result:
    found, report = engine.run_algorithm(graph, spec, cluster)
    report = replace(report, dtype="int64", levels=report.iterations)
    return Distances(graph._ids, found["depth"], found["parent"], report)
