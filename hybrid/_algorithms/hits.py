"""Hubs and authorities (Kleinberg 1999), as a sweep program.

A hub's score is the total of the authorities that it points to, and an authority's that of the hubs
that point to it. With a copy of each vertex for either role, one undirected sweep does both.
"""

from typing import Any

import numpy as np

from gimv import _checks
from gimv._built_graph import BuiltGraph
from gimv._cluster import Cluster
from gimv._graphs import derived
from gimv._graphs.read import as_graph
from gimv._graphs.recording import recorded
from gimv._results.held import assemble
from gimv._results.result import Columns, ConvergenceError, Result
from gimv._running import engine
from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.program import GraphArray, SweepProgram
from gimv.tasks.errors import InputError
from gimv.tasks.operators.sweep import least_sweep_needs
from gimv.tasks.system.threads import Pool


@recorded
def hits(
    graph: Any,
    *,
    tol: float = 1e-6,
    max_iter: int = 1000,
    unweighted: bool = False,
    cluster: Cluster | None = None,
) -> Result:
    """The result has the columns ``vertex``, ``hub`` and ``authority``, and each sums to 1.

    Hubs and authorities are updated in turn, one of them in each iteration, until their total
    change is under ``tol``. A graph with no edges has only zeros. `Result.top` gives authorities.

    Examples
    --------
    >>> import pandas as pd
    >>> hits(pd.DataFrame({"src": [1, 2], "dst": [3, 3]})).to_pandas()["hub"].tolist()
    [0.5, 0.5, 0.0]
    """
    _checks.stopping(tol, max_iter, None)
    graph = as_graph(graph, cluster, least_sweep_needs)
    if weighted := graph.weighted and not unweighted:
        graph._require_nonnegative_weights("HITS")
        _, least, greatest = graph._weight_extremes
        if least < 1e-100 or greatest > 1e100:
            raise InputError("HITS needs weights that are 0 or from 1e-100 to 1e100; rescale them")
    both, program = derived.two_sided(graph, weighted, cluster), _program(graph.vertices, weighted)
    scores, report = engine.iterate(
        both, program, {"weighted": weighted}, tol=tol, max_iter=max_iter, cluster=cluster
    )

    def build(graph: BuiltGraph, scores: HostArray) -> Result:
        hub, authority = sides = scores.reshape(2, -1)
        Pool().each(lambda side: np.divide(side, side.sum() or 1, out=side), sides)
        return Columns(graph._ids, {"hub": hub, "authority": authority}, "authority", report)

    result = assemble(graph, scores, build)
    if not report.converged:
        raise ConvergenceError(result, tol)
    return result


def _program(vertices: int, weighted: bool) -> SweepProgram:
    def assign(old: Any, arriving: Any, v: Any) -> Any:
        total = v.authorities if v.rank < v.first_authority else v.hubs
        return arriving / total if total else 0

    return SweepProgram(
        name="hits",
        dtype="float64",
        weighted=weighted,
        parameters={"first_authority": vertices},
        arrays={"rank": GraphArray.RANK, "weight": GraphArray.OUT_WEIGHT},
        # The authorities start one step ahead. Otherwise two sequences would take turns.
        initial=lambda v: 1 if v.rank < v.first_authority else v.weight / v.first_authority,
        combine2=lambda weight, score: weight * score,
        combine_all="sum",
        assign=assign,
        sums={
            "hubs": lambda old, new, v: new if v.rank < v.first_authority else 0,
            "authorities": lambda old, new, v: 0 if v.rank < v.first_authority else new,
            "hub_change": lambda old, new, v: abs(new - old) if v.rank < v.first_authority else 0,
            "other_change": lambda old, new, v: 0 if v.rank < v.first_authority else abs(new - old),
        },
        residual=lambda s: s.hub_change / (s.hubs or 1) + s.other_change / (s.authorities or 1),
    )
