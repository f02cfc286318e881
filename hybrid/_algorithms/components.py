"""Components, by `operators.union_find` or `algorithms.strong_components` of `gimv.tasks`."""

from dataclasses import replace
from typing import Any

from gimv._built_graph import BuiltGraph
from gimv._cluster import Cluster
from gimv._graphs.read import as_graph
from gimv._graphs.recording import recorded
from gimv._results.held import assemble
from gimv._results.result import Labels
from gimv._running import engine
from gimv.tasks.algorithms.strong_components import StrongComponents
from gimv.tasks.arrays import HostArray
from gimv.tasks.operators.union_find import ITERATIONS, ForestSpec
from gimv.tasks.worker.plan import Stopping
from gimv.tasks.worker.spec import Spec


@recorded
def components(graph: Any, *, strong: bool = False, cluster: Cluster | None = None) -> Labels:
    """Label each vertex with the smallest id in its component.

    ``graph`` is a `Graph`, or anything that `read` takes. Direction is ignored, unless ``strong``
    asks for the components in which every vertex reaches every other. The result has the columns
    ``vertex`` and ``component``, and its ``largest()`` is a mask for `Graph.subgraph`.
    In a bipartite graph the label is the first of its vertices in the result, as ``"SIDE:ID"``.

    Examples
    --------
    >>> import pandas as pd
    >>> edges = pd.DataFrame({"src": [5, 9, 2], "dst": [7, 7, 3]})
    >>> components(edges).to_pandas()["component"].tolist()
    [2, 2, 5, 5, 5]
    """
    graph = as_graph(graph, cluster, ForestSpec().needs)
    spec: Spec = StrongComponents() if strong and graph.directed else ForestSpec()
    ranks, report = engine.run(graph, spec, Stopping(ITERATIONS), cluster)
    report = replace(report, residual=None)

    def build(graph: BuiltGraph, ranks: HostArray) -> Labels:
        return Labels(graph._ids, "component", ranks[:, 0], report)

    return assemble(graph, ranks, build)
