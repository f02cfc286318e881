"""Closeness. `gimv.tasks.algorithms.closeness` explains the method."""

from dataclasses import replace
from typing import Any

import numpy as np

from gimv._built_graph import BuiltGraph
from gimv._cluster import Cluster
from gimv._graphs.read import as_graph
from gimv._graphs.recording import recorded
from gimv._results.held import assemble
from gimv._results.result import Columns, Result
from gimv._running import engine
from gimv._running.sampling import Sample, others
from gimv.tasks.algorithms.closeness import Closeness
from gimv.tasks.arrays import HostArray
from gimv.tasks.devices.cpu.dijkstra import TOO_FAR
from gimv.tasks.errors import InputError


@recorded
def closeness(
    graph: Any,
    *,
    k: int | None = None,
    harmonic: bool = False,
    seed: int = 0,
    unweighted: bool = False,
    cluster: Cluster | None = None,
) -> Result:
    """How near each vertex is to the others, by the shortest paths that end at it.

    The result has the columns ``vertex`` and ``closeness``. As in NetworkX, that is 1 over the mean
    distance from the vertices that reach it, times their share of all the others. For the paths
    that start at each vertex, pass ``graph.reverse()``.

    Parameters
    ----------
    graph
        A `Graph`, or anything that `read` takes. Weights are lengths: finite, and 0 or more.
    k, seed
        Estimate from this many sources, drawn with this seed. Without ``k`` every vertex is a
        source, so the time grows with the vertices times the edges.
    harmonic
        Give the total of 1 / distance instead, as NetworkX's ``harmonic_centrality`` does. A
        distance of 0 adds nothing.
    unweighted
        Give every edge the length 1.

    Examples
    --------
    >>> closeness("grid:3").top(1).round(3).to_dict("list")
    {'vertex': [4], 'closeness': [0.667]}
    """
    sample = Sample(k, seed)
    graph = as_graph(graph, cluster, Closeness(np.empty(0)).needs)
    if weighted := graph.weighted and not unweighted:
        graph._require_nonnegative_weights("closeness")
        limit = TOO_FAR if graph._manifest.weight_dtype == "int64" else 1e308 / graph.vertices
        if graph._weight_extremes[2] * graph.vertices > limit:
            raise InputError("the weights are too large to add up; rescale them")
    sources = sample.draw(graph.vertices)
    options = {"sources": sources, "weighted": weighted, "harmonic": bool(harmonic)}
    spec = Closeness(sources, bool(harmonic), weighted=weighted)
    found, report = engine.run_algorithm(
        graph, spec, cluster, options, sources=sample.size(graph.vertices)
    )
    summary = f"{'harmonic ' * bool(harmonic)}closeness, {sample.describe(graph.vertices)}"
    report = replace(report, dtype="float64")

    def build(graph: BuiltGraph, found: HostArray) -> Result:
        total, reached, counted = found["total"], found["reached"], others(sources, graph.vertices)
        if harmonic:
            scores = total * ((graph.vertices - 1) / counted)
        else:
            scores = np.divide(
                reached**2 / counted, total, out=np.zeros(len(total)), where=total > 0
            )
        return Columns(graph._ids, {"closeness": scores}, "closeness", report, summary)

    return assemble(graph, found, build)
