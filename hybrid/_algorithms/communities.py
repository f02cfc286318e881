"""Communities. `gimv.tasks.algorithms.communities` explains the method."""

from dataclasses import replace
from typing import Any

from gimv import _checks
from gimv._built_graph import BuiltGraph
from gimv._cluster import Cluster
from gimv._graphs.read import as_graph
from gimv._graphs.recording import recorded
from gimv._results.held import assemble
from gimv._results.result import Labels
from gimv._running import engine
from gimv.tasks.algorithms.communities import LabelPropagation
from gimv.tasks.arrays import HostArray
from gimv.tasks.messages import warn


@recorded
def communities(graph: Any, *, iterations: int = 10, cluster: Cluster | None = None) -> Labels:
    """Label propagation as LDBC Graphalytics defines it, which always gives the same answer.

    Each vertex starts with its id. In each of ``iterations``, all take the commonest label among
    their neighbours in either direction, and the least of those that tie. Weights and loops are
    ignored. Labels may swap for ever, so not converging is only a warning. The result has the
    columns ``vertex`` and ``community``. For a study of communities, `leiden` finds better ones.

    Examples
    --------
    >>> import pandas as pd
    >>> cycle = pd.DataFrame({"src": [4, 5, 6], "dst": [5, 6, 4]})
    >>> communities(cycle).to_pandas()["community"].tolist()
    [4, 4, 4]
    """
    _checks.count("iterations", iterations, 0)
    graph = as_graph(graph, cluster, LabelPropagation(iterations).needs)
    spec = LabelPropagation(int(iterations))
    found, report = engine.run_algorithm(graph, spec, cluster, {"iterations": iterations})
    report = replace(report, converged=report._findings["settled"])
    if iterations and not report.converged:
        warn(
            f"labels were still changing after {iterations} iteration{'s' * (iterations > 1)}, and "
            "may swap for ever; leiden finds communities that settle"
        )

    def build(graph: BuiltGraph, found: HostArray) -> Labels:
        return Labels(graph._ids, "community", found["community"], report)

    return assemble(graph, found, build)
