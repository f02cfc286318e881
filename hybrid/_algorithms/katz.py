"""Katz centrality (Katz 1953), as a sweep program: x = M x + beta, where M is alpha times A'.

It converges if M's eigenvalues are all under 1 in size. Growing scores do not prove the opposite,
for a graph with no cycle converges at any alpha. So each iteration looks for a vector that M
stretches, which does.
"""

import math
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from gimv import _checks
from gimv._built_graph import BuiltGraph
from gimv._cluster import Cluster
from gimv._graphs.graph import Graph
from gimv._graphs.read import as_graph
from gimv._graphs.recording import recorded
from gimv._results.held import assemble
from gimv._results.report import Report
from gimv._results.result import ConvergenceError, Result
from gimv._running import engine
from gimv._running.vertex_arrays import vertex_array
from gimv._running.warm_start import starting_values
from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.program import Function, GraphArray, SparseArray, SweepProgram
from gimv.tasks.errors import InputError
from gimv.tasks.operators.sweep import least_sweep_needs

STRETCH = 1 + 1e-9  # more than rounding can explain
STEADY = 0.05  # two iterations whose growth differs by less than this estimate the eigenvalue


@recorded
def katz(
    graph: Any,
    *,
    alpha: float = 0.1,
    beta: Any = 1.0,
    tol: float = 1e-6,
    max_iter: int = 1000,
    nstart: Any = None,
    normalized: bool = True,
    unweighted: bool = False,
    cluster: Cluster | None = None,
) -> Result:
    """Each vertex's score is ``beta``, plus ``alpha`` times the scores of those that point to it.

    The result has the columns ``vertex`` and ``katz``, on NetworkX's scale.

    Parameters
    ----------
    graph
        A `Graph`, or anything that `read` takes. Weights must be finite, and may be negative.
    alpha
        What each step of a walk multiplies its worth by. It must be under 1 over the adjacency
        matrix's largest eigenvalue, which 1 over the greatest weighted degree never exceeds.
    beta
        A number for all; a number for each vertex in the order of a result; or a mapping or pandas
        Series from id to number, with 0 for the others.
    tol, max_iter
        Stop when the scores change by less than ``tol`` in total, before they are normalized.
    nstart
        Scores to start from, given as for `pagerank` but not rescaled, so an earlier result saves
        iterations only if it was not normalized. By default all are 0.
    normalized
        Scale the scores to a Euclidean length of 1.
    unweighted
        Ignore the graph's weights, as NetworkX does by default.

    Raises
    ------
    ConvergenceError
        Once ``alpha`` has proved too large, or after ``max_iter`` iterations. Its ``result`` has
        the last scores, not normalized.

    Examples
    --------
    >>> import pandas as pd
    >>> path = pd.DataFrame({"src": [1, 2], "dst": [2, 3]})
    >>> katz(path, alpha=0.5, normalized=False).to_pandas()["katz"].tolist()
    [1.0, 1.5, 1.75]
    """
    _checks.stopping(tol, max_iter, None)
    if not (isinstance(alpha, Real) and math.isfinite(alpha)):
        raise InputError(f"--alpha must be a finite number, not {alpha!r}")
    graph = as_graph(graph, cluster, partial(least_sweep_needs, dtype="float64"))
    weighted = graph.weighted and not unweighted
    betas, start = _betas(graph, beta), starting_values(graph, nstart)
    values, report = engine.iterate(
        graph,
        _program(graph, float(alpha), betas, start, weighted),
        {"alpha": float(alpha), "beta": betas, "weighted": weighted, "nstart": start},
        tol=tol,
        max_iter=max_iter,
        cluster=cluster,
    )

    def build(graph: BuiltGraph, values: HostArray) -> Result:
        scores = values[:, 0]
        if report.converged and normalized and scores.any():
            scores = scores / np.abs(scores).max()  # or their squares might overflow
            scores /= np.linalg.norm(scores)
        return Result(graph._ids, "katz", scores, report)

    result = assemble(graph, values, build)
    if not report.converged:
        raise ConvergenceError(result, tol, _too_large(float(alpha), report))
    return result


def _program(
    graph: Graph, alpha: float, beta: float | SparseArray, start: SparseArray | None, weighted: bool
) -> SweepProgram:
    least, _, greatest = graph._weight_extremes if weighted else (1.0, 1.0, 1.0)
    if not (math.isfinite(least) and math.isfinite(greatest)):
        raise InputError("Katz centrality needs finite weights; use --unweighted to ignore them")
    arrays: dict[str, GraphArray | SparseArray] = {"start": start} if start else {}
    betas = beta.values if isinstance(beta, SparseArray) else np.array([beta])
    parameters = {"alpha": alpha, "gain": alpha * greatest, "unit": betas.max(initial=0)}
    if isinstance(beta, SparseArray):
        arrays["beta"] = beta
    else:
        parameters["beta"] = beta

    evidence: dict[str, Function] = {}
    if not graph.directed:
        evidence = {"stretched": _lengthening}
    elif min(alpha, least, betas.min(initial=0), start.values.min() if start else 0) >= 0:
        evidence = {"stretched": _is_large, "lagging": _lags}
        arrays["in_degree"] = GraphArray.IN_DEGREE

    def residual(sums: Any) -> float:
        diverges = getattr(sums, "stretched", 0) > 0 and not getattr(sums, "lagging", 0)
        return math.nan if diverges else float(sums.change)

    return SweepProgram(
        name="katz",
        dtype="float64",
        weighted=weighted,
        parameters=parameters,
        arrays=arrays,
        initial=lambda v: v.start if start else 0,
        combine2=lambda weight, score: weight * score,
        combine_all="sum",
        assign=lambda old, arriving, v: v.alpha * arriving + v.beta,
        sums={"change": lambda old, new, v: abs(new - old), **evidence},
        residual=residual,
        residual_floor="change",
    )


def _lengthening(old: Any, new: Any, v: Any) -> Any:
    """A symmetric M makes no vector longer unless an eigenvalue is over 1 in size."""
    return (new - v.beta) ** 2 - STRETCH * old**2


def _level(v: Any) -> Any:
    """Any would do. This one outgrows the scores that converge, and is outgrown by the others."""
    return np.sqrt(v.change * v.unit)


def _is_large(old: Any, new: Any, v: Any) -> Any:
    return old > _level(v)


def _lags(old: Any, new: Any, v: Any) -> Any:
    """Let z be what the old scores have above the level, and let nothing be negative.

    If M z is over z wherever z is not 0, M has an eigenvalue over 1 (Collatz 1942, Wielandt 1950).
    M z is at least M old, less what the level would bring along each arc.
    """
    least = new - v.beta - _level(v) * v.gain * v.in_degree
    return _is_large(old, new, v) & (least < STRETCH * old - _level(v))


def _betas(graph: Graph, beta: Any) -> float | SparseArray:
    betas = float(beta) if isinstance(beta, Real) else vertex_array(graph, beta, "float64", "beta")
    values = betas.values if isinstance(betas, SparseArray) else np.array([betas])
    if (wrong := ~np.isfinite(values)).any():
        raise InputError(f"--beta must be finite, not {values[wrong.argmax()]}")
    return betas


def _too_large(alpha: float, report: Report) -> str:
    """In the end the change grows by alpha times the largest eigenvalue in each iteration."""
    text = f"--alpha {alpha:g} is too large: it must be under 1 over the graph's largest eigenvalue"
    known = [(step, change) for step, change in report._residuals if 0 < change < math.inf]
    if len(known) < 3:
        return text
    steps, changes = np.array(known[-3:]).T
    before, last = np.diff(np.log(changes)) / np.diff(steps)
    steady = last > 0 and abs(last - before) < STEADY
    return f"{text}, so under about {alpha * math.exp(-last):.2g}" if steady else text
