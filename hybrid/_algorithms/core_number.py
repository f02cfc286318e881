"""Core numbers. `gimv.tasks.algorithms.core_number` explains the method."""

from dataclasses import replace
from typing import Any

from gimv._built_graph import BuiltGraph
from gimv._cluster import Cluster
from gimv._graphs import derived
from gimv._graphs.read import as_graph
from gimv._graphs.recording import recorded
from gimv._results.held import assemble
from gimv._results.result import Columns, Result
from gimv._running import engine
from gimv.tasks.algorithms.core_number import CoreNumber
from gimv.tasks.arrays import HostArray


@recorded
def core_number(graph: Any, *, cluster: Cluster | None = None) -> Result:
    """The greatest k for which each vertex is in a subgraph where all have k neighbours or more.

    Direction, weights and loops are ignored. The result has the columns ``vertex`` and
    ``core_number``.

    Examples
    --------
    >>> import pandas as pd
    >>> kite = pd.DataFrame({"src": [1, 2, 3, 3], "dst": [2, 3, 1, 4]})
    >>> core_number(kite).to_pandas()["core_number"].tolist()
    [2, 2, 2, 1]
    """
    graph = as_graph(graph, cluster, CoreNumber().needs)
    plain = derived.without_direction(graph, cluster) if graph.directed else graph
    found, report = engine.run_algorithm(plain, CoreNumber(), cluster, {})
    report = replace(report, dtype="int64")

    def build(graph: BuiltGraph, found: HostArray) -> Result:
        cores = found["core_number"].astype("int64")
        deepest = int(cores.max())
        summary = (
            f"the deepest core is {deepest:,}, with {(cores == deepest).sum():,} of the vertices"
        )
        return Columns(graph._ids, {"core_number": cores}, "core_number", report, summary)

    return assemble(graph, found, build)
