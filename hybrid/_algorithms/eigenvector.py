"""Eigenvector centrality (Bonacich 1987) by power iteration, as a sweep program.

The scores sum to 1, so the total that they send along the edges estimates the largest eigenvalue,
and is known before the sweep. Dividing by it keeps their sum at 1, whatever the weights' scale.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from gimv import _checks
from gimv._algorithms.pagerank import needs_float64
from gimv._built_graph import BuiltGraph
from gimv._cluster import Cluster
from gimv._graphs.read import as_graph
from gimv._graphs.recording import recorded
from gimv._results.held import assemble
from gimv._results.result import ConvergenceError, Result
from gimv._running import engine
from gimv._running.warm_start import starting_shares
from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.program import GraphArray, SparseArray, SweepProgram
from gimv.tasks.operators.sweep import least_sweep_needs

# The share of its score that a vertex keeps. With none, a bipartite graph's sides would swap their
# scores for ever. With this, the swapping falls by 0.6 an iteration, and the rest takes 25% longer.
KEPT = 0.2


@recorded
def eigenvector(
    graph: Any,
    *,
    tol: float = 1e-6,
    max_iter: int = 1000,
    nstart: Any = None,
    unweighted: bool = False,
    cluster: Cluster | None = None,
) -> Result:
    """Each vertex's score is proportional to the total of those of the vertices that point to it.

    The result has the columns ``vertex`` and ``eigenvector``. As in NetworkX, it is the adjacency
    matrix's leading left eigenvector, with a Euclidean length of 1. Unless the graph is strongly
    connected, the scores gather in the part with the largest eigenvalue and in what that reaches;
    with no cycle, at the ends of the longest paths. `katz` gives every vertex a score.

    Parameters
    ----------
    graph
        A `Graph`, or anything that `read` takes. Weights must be finite, and 0 or more.
    tol, max_iter
        Stop when the scores change by less than ``tol`` in total, however many vertices there are.
    nstart
        Scores to start from, as for `pagerank`. By default all are equal.
    unweighted
        Ignore the graph's weights, as NetworkX does by default.

    Raises
    ------
    ConvergenceError
        After ``max_iter`` iterations. Its ``result`` has the last scores.

    Examples
    --------
    >>> eigenvector("grid:3").top(2).round(4).to_dict("list")["eigenvector"]
    [0.5, 0.3536]
    """
    _checks.stopping(tol, max_iter, None)
    graph = as_graph(graph, cluster, partial(least_sweep_needs, dtype="float64", arrays=1))
    if weighted := graph.weighted and not unweighted:
        needs_float64(graph, "eigenvector centrality")
    start = starting_shares(graph, nstart)
    values, report = engine.iterate(
        graph,
        _program(graph.vertices, start, weighted),
        {"weighted": weighted, "nstart": start},
        tol=tol,
        max_iter=max_iter,
        cluster=cluster,
    )

    def build(graph: BuiltGraph, values: HostArray) -> Result:
        scores = values[:, 0]
        return Result(graph._ids, "eigenvector", scores / np.linalg.norm(scores), report)

    result = assemble(graph, values, build)
    if not report.converged:
        raise ConvergenceError(result, tol)
    return result


def _program(vertices: int, start: SparseArray | None, weighted: bool) -> SweepProgram:
    def assign(old: Any, arriving: Any, v: Any) -> Any:
        return KEPT * old + (1 - KEPT) * arriving / v.eigenvalue if v.eigenvalue else old

    return SweepProgram(
        name="eigenvector",
        dtype="float64",
        weighted=weighted,
        parameters={"uniform": 1 / vertices},
        arrays={"out_weight": GraphArray.OUT_WEIGHT, **({"start": start} if start else {})},
        initial=lambda v: v.start if start else v.uniform,
        combine2=lambda weight, score: weight * score,
        combine_all="sum",
        assign=assign,
        sums={
            "change": lambda old, new, v: abs(new - old),
            "eigenvalue": lambda old, new, v: new * v.out_weight,
            "squares": lambda old, new, v: new**2,
        },
        residual=lambda sums: sums.change / math.sqrt(sums.squares),  # on the result's scale
        residual_floor="change",
    )
