"""Triangles and clustering. `gimv.tasks.algorithms.triangles` explains the method."""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gimv._algorithms.degrees import ends_of
from gimv._cluster import Cluster
from gimv._graphs import derived
from gimv._graphs.graph import Graph
from gimv._graphs.read import as_graph
from gimv._graphs.recording import recorded
from gimv._results.result import Columns, Result
from gimv._running import engine
from gimv.tasks.algorithms.triangles import Triangles
from gimv.tasks.arrays import HostArray

_pairs: WeakKeyDictionary[Graph, HostArray] = WeakKeyDictionary()


@recorded
def triangles(graph: Any, *, cluster: Cluster | None = None) -> Result:
    """The result has the columns ``vertex``, ``triangles`` and ``clustering``.

    Triangles ignore direction, weights and loops. Clustering is LDBC Graphalytics': of the edges
    that could join a vertex's neighbours, the fraction that do. In a directed graph a pair of
    neighbours could have two.

    Examples
    --------
    >>> import pandas as pd
    >>> cycle = pd.DataFrame({"src": [1, 2, 3], "dst": [2, 3, 1]})
    >>> triangles(cycle).to_pandas().iloc[0].tolist()
    [1.0, 1.0, 0.5]
    """
    graph = as_graph(graph, cluster, Triangles().needs)
    plain = derived.without_direction(graph, cluster) if graph.directed else graph
    spec = Triangles(weighted=graph.directed)
    found, report = engine.run_algorithm(plain, spec, cluster, {"directed": graph.directed})
    counts, arcs = found["triangles"], found["weight"]
    clustering = (arcs if graph.directed else counts) / _pairs_of_neighbours(plain)
    clustering *= 0.5 if graph.directed else 1
    total = int(counts.sum()) // 3
    summary = (
        f"{total:,} triangle{'s' * (total != 1)}, with a mean clustering of {clustering.mean():.4f}"
    )
    columns = {"triangles": counts, "clustering": clustering}
    return Columns(graph._ids, columns, "triangles", replace(report, dtype="int64"), summary)


def _pairs_of_neighbours(graph: Graph) -> HostArray:
    """At least 1. They are kept, as finding them takes longer than a GPU's count of triangles."""
    if graph not in _pairs:
        _, ends, loops = ends_of(graph)
        neighbours = ends - loops
        _pairs[graph] = np.maximum(neighbours * (neighbours - 1) / 2, 1)
    return _pairs[graph]
