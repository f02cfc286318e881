"""PageRank as a sweep program."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from gimv import _checks
from gimv._algorithms import momentum
from gimv._built_graph import BuiltGraph
from gimv._cluster import Cluster
from gimv._display import pictures, plots
from gimv._graphs.graph import Graph
from gimv._graphs.read import as_graph
from gimv._graphs.recording import recorded
from gimv._results.held import assemble
from gimv._results.in_degrees import InDegrees
from gimv._results.report import Report
from gimv._results.result import ConvergenceError, Result
from gimv._running import engine
from gimv._running.personalization import restart_distribution
from gimv._running.warm_start import starting_shares
from gimv.scheduler.dashboard.calls import current_call
from gimv.scheduler.graphs.kept import changed
from gimv.tasks.algorithms.push_pagerank import PushPageRank
from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.program import GraphArray, SparseArray, SweepProgram
from gimv.tasks.errors import InputError
from gimv.tasks.operators.sweep import least_sweep_needs

FLOAT32_TOL = 1e-6  # the least tolerance that float32's rounding usually lets a run reach
# Beyond these and their inverses, a score over a total weight can leave the range of the type.
FLOAT32_WEIGHTS, FLOAT64_WEIGHTS = 1e18, 1e290


class Ranks(Result):
    def __init__(self, graph: BuiltGraph, scores: HostArray, report: Report) -> None:
        super().__init__(graph._ids, "pagerank", scores, report)
        self._degrees = InDegrees(graph)

    def _pictures(self) -> dict[str, plots.Picture]:
        against = partial(pictures.against_degree, self._values, self._degrees)
        return {**super()._pictures(), "degree": against}


@recorded
def pagerank(
    graph: Any,
    *,
    alpha: float = 0.85,
    tol: float = 1e-6,
    max_iter: int = 1000,
    iterations: int | None = None,
    personalization: Mapping[Any, float] | str | os.PathLike[str] | None = None,
    restart_at: int | str | Iterable[Any] | None = None,
    nstart: Any = None,
    method: str = "pull",
    dtype: Any = None,
    unweighted: bool = False,
    cluster: Cluster | None = None,
) -> Result:
    """PageRank as NetworkX defines it. The result has the columns ``vertex`` and ``pagerank``.

    Parameters
    ----------
    graph
        A `Graph`, or anything that `read` takes.
    alpha
        The chance of following an edge instead of restarting.
    tol, max_iter
        Stop when a power iteration changes the scores by less than ``tol`` in total, however many
        vertices there are. On a large graph, momentum gets there in fewer iterations.
    iterations
        Run exactly this many plain power iterations instead. Not converging is then no error.
    personalization
        Where walks restart, and where those at a vertex with no way out go: a mapping or a pandas
        Series from id to weight, or a file of such pairs. By default, anywhere.
    restart_at
        An id, or several, to restart at with equal chance.
    nstart
        Scores to start from: a result, a file that one wrote, a mapping or a pandas Series from id
        to score, a file of such pairs, or a NumPy array in the order of a result. Ids that are not
        in the graph are ignored, vertices with no score get the mean of the others, and all are
        scaled to sum to 1. So the result for an earlier state of the graph saves iterations, and
        the answer is the same within ``tol``. The push method takes none.
    method
        ``"pull"`` sweeps every edge in each iteration. ``"push"`` passes on what is left,
        from only the vertices that have much of it, until the scores are within ``tol`` in total.
    dtype
        ``"float32"`` or ``"float64"``. By default float32, unless ``tol``, the range of the
        weights or a stalled residual needs float64.
    unweighted
        Ignore the graph's weights.

    Raises
    ------
    ConvergenceError
        After ``max_iter`` iterations. Its ``result`` has the last scores.

    Examples
    --------
    >>> import pandas as pd
    >>> ranks = pagerank(pd.DataFrame({"src": [0], "dst": [5]}), tol=1e-9)
    >>> ranks.to_pandas().round(6).to_dict("list")
    {'vertex': [0, 5], 'pagerank': [0.350877, 0.649123]}
    >>> pagerank(pd.DataFrame({"src": [0], "dst": [5]}), nstart=ranks).report.iterations
    1
    """
    _checks.fraction("alpha", alpha)
    _checks.stopping(tol, max_iter, iterations)
    chosen = _checks.float_type(dtype)
    _checks.choice("method", method, ("pull", "push"))
    if method == "push" and (iterations is not None or alpha == 1):
        raise InputError("--method push needs --alpha to be under 1, and takes no --iterations")
    if method == "push" and nstart is not None:
        raise InputError("the push method cannot start from --nstart; use the pull method")
    graph = as_graph(graph, cluster, partial(least_sweep_needs, arrays=1))
    weighted = graph.weighted and not unweighted
    extreme = weighted and needs_float64(graph, "PageRank")
    if extreme and chosen == "float32":
        raise InputError("the weights are too large or too small for float32; use --dtype float64")
    precise = extreme or tol < FLOAT32_TOL
    restart = restart_distribution(graph, personalization, restart_at)
    start = starting_shares(graph, nstart)
    options = {
        "method": method,
        "alpha": alpha,
        "personalization": restart,
        "weighted": weighted,
        "dtype": chosen,
        "nstart": start,
    }
    if method == "push":
        options["tol"] = tol
        current_call().tolerance = float(tol)
        spec = PushPageRank(alpha, tol, max_iter, restart, weighted=weighted)
        found, report = engine.run_algorithm(graph, spec, cluster, options)
        dtype = chosen or "float64"
        scores = changed(found, lambda found: found["score"].astype(dtype, copy=False)[:, None])
        bound = report._findings["bound"]
        report = replace(report, dtype=dtype, converged=bound < tol, residual=bound)
    else:
        dtype = chosen or ("float64" if precise else "float32")
        program = _program(graph.vertices, alpha, restart, dtype, weighted, start)
        manifest, reachable = graph._manifest, dtype == "float64" or tol >= FLOAT32_TOL
        if iterations is None and reachable and momentum.is_worthwhile(manifest.arcs, alpha):
            program = momentum.with_momentum(
                program, graph.vertices, manifest.connected, directed=graph.directed
            )
        scores, report = engine.iterate(
            graph,
            program,
            options,
            tol=tol,
            max_iter=max_iter,
            iterations=iterations,
            may_widen=not chosen,
            cluster=cluster,
        )
    result = assemble(graph, scores, lambda graph, scores: Ranks(graph, scores[:, 0], report))
    if iterations is None and not report.converged:
        raise ConvergenceError(result, tol)
    return result


def _program(
    vertices: int,
    alpha: float,
    restart: SparseArray | None,
    dtype: str,
    weighted: bool,
    start: SparseArray | None = None,
) -> SweepProgram:
    def assign(old: Any, arriving: Any, v: Any) -> Any:
        restarting = v.restart_chance + v.alpha * v.dangling
        return v.alpha * arriving + restarting * (v.restart if restart else v.uniform)

    given = {name: each for name, each in (("restart", restart), ("start", start)) if each}
    return SweepProgram(
        name="pagerank",
        dtype=dtype,
        weighted=weighted,
        parameters={"alpha": alpha, "restart_chance": 1 - alpha, "uniform": 1 / vertices},
        arrays={"out_weight": GraphArray.OUT_WEIGHT, **given},
        initial=lambda v: v.start if start else v.uniform,
        # What a dangling vertex sends reaches no one. Dividing it by 1 keeps the division fast.
        send=lambda score, v: score / (v.out_weight + (v.out_weight == 0)),
        combine2=lambda weight, sent: weight * sent,
        combine_all="sum",
        assign=assign,
        sums={
            "change": lambda old, new, v: abs(new - old),
            "dangling": lambda old, new, v: new if v.out_weight == 0 else 0,
            "total": lambda old, new, v: new,
        },
        # The second term is 0 in exact arithmetic. It is the mass that rounding adds or loses in
        # each iteration, and keeps a float32 run from settling on a biased answer.
        residual=lambda sums: max(sums.change, (1 - alpha) * abs(sums.total - 1)),
        residual_floor="change",
    )


def needs_float64(graph: Graph, algorithm: str) -> bool:
    """For the range of its weights. Raises an error if a walk cannot use them at all."""
    graph._require_nonnegative_weights(algorithm)
    if not _weights_within(graph, FLOAT64_WEIGHTS):
        raise InputError(
            f"{algorithm} needs weights that are 0 or from 1e-290 to 1e290; rescale them"
        )
    return not _weights_within(graph, FLOAT32_WEIGHTS)


def _weights_within(graph: Graph, limit: float) -> bool:
    _, least_positive, greatest = graph._weight_extremes
    return 1 / limit <= least_positive and greatest <= limit
