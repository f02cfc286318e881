"""Triangles and clustering. `gimv.tasks.algorithms.triangles` explains the method."""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gimv._built_graph import BuiltGraph
from gimv._cluster import Cluster
from gimv._graphs import derived
from gimv._graphs.read import as_graph
from gimv._graphs.recording import recorded
from gimv._results.held import assemble
from gimv._results.result import Columns, Result
from gimv._running import engine
from gimv.scheduler.graphs.kept import Kept
from gimv.tasks.algorithms.triangles import Triangles
from gimv.tasks.arrays import HostArray
from gimv.tasks.graph.degrees import count_ends
from gimv.tasks.graph.store import StoredGraph
from gimv.tasks.worker.attaching import graph_here

_pairs: WeakKeyDictionary[BuiltGraph, HostArray] = WeakKeyDictionary()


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
    directed, report = graph.directed, replace(report, dtype="int64")

    def build(graph: BuiltGraph, values: tuple[HostArray, HostArray]) -> Result:
        found, pairs = values
        counts, arcs = found["triangles"], found["weight"]
        clustering = (arcs if directed else counts) / pairs
        clustering *= 0.5 if directed else 1
        total, mean = int(counts.sum()) // 3, clustering.mean()
        summary = f"{total:,} triangle{'s' * (total != 1)}, with a mean clustering of {mean:.4f}"
        columns = {"triangles": counts, "clustering": clustering}
        return Columns(graph._ids, columns, "triangles", report, summary)

    if isinstance(found, Kept):
        name = plain._verify().name
        both = found.then(lambda found: (found, _pairs_of_neighbours(graph_here(name))))
        return assemble(graph, both, build)
    if plain not in _pairs:  # finding them takes longer than a GPU's count of triangles
        _pairs[plain] = plain._verify().ask(_pairs_of_neighbours)
    return assemble(graph, (found, _pairs[plain]), build)


def _pairs_of_neighbours(graph: StoredGraph) -> HostArray:
    """By rank, and at least 1."""
    _, ends, loops = count_ends(graph)
    neighbours = ends - loops
    pairs: HostArray = np.maximum(neighbours * (neighbours - 1) / 2, 1)
    return pairs
