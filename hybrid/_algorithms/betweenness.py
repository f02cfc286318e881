"""Betweenness. `gimv.tasks.algorithms.betweenness` explains the method."""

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
from gimv.tasks.algorithms.betweenness import Betweenness
from gimv.tasks.arrays import HostArray
from gimv.tasks.errors import InputError


@recorded
def betweenness(
    graph: Any,
    *,
    k: int | None = None,
    normalized: bool = True,
    seed: int = 0,
    unweighted: bool = False,
    cluster: Cluster | None = None,
) -> Result:
    """How many of the shortest paths between other vertices pass through each, on NetworkX's scale.

    Paths follow the edges' direction, and weights are lengths. The result has the columns
    ``vertex`` and ``betweenness``.

    Parameters
    ----------
    graph
        A `Graph`, or anything that `read` takes.
    k, seed
        Estimate from this many sources, drawn with this seed. Without ``k`` every vertex is a
        source, so the time grows with the vertices times the edges.
    normalized
        Divide by the number of pairs of other vertices.
    unweighted
        Give every edge the length 1.

    Raises
    ------
    InputError
        If a weight is not finite and above 0, or floats cannot hold the lengths or the numbers of
        paths.

    Examples
    --------
    >>> import pandas as pd
    >>> path = pd.DataFrame({"src": [1, 2, 3], "dst": [2, 3, 4]})
    >>> betweenness(path, normalized=False).to_pandas()["betweenness"].tolist()
    [0.0, 2.0, 2.0, 0.0]
    """
    sample = Sample(k, seed)
    graph = as_graph(graph, cluster, Betweenness(None).needs)
    vertices, weighted = graph.vertices, graph.weighted and not unweighted
    least, _, greatest = graph._weight_extremes if weighted else (1, 1, 1)
    if not 0 < least <= greatest < np.inf:
        fault = f"greatest is {greatest:g}" if least > 0 else f"least is {least:g}"
        raise InputError(
            f"betweenness needs finite weights above 0, but the {fault}; use --unweighted to "
            "ignore the weights"
        )
    sources = sample.draw(vertices)
    options = {"sources": sources, "weighted": weighted}
    found, report = engine.run_algorithm(
        graph,
        Betweenness(sources, weighted=weighted),
        cluster,
        options,
        sources=sample.size(vertices),
    )
    if report._findings["lost"]:
        raise InputError(
            "some weights are too small or too large to add to the length of a path; rescale "
            "them, or use --unweighted"
        )
    summary = f"betweenness, {sample.describe(vertices)}"
    report = replace(report, dtype="float64")

    def build(graph: BuiltGraph, found: HostArray) -> Result:
        if not np.isfinite(found["betweenness"]).all():
            raise InputError(
                "some vertices are joined by over 10^597 shortest paths, too many to count"
            )
        scale = 1 / max(vertices - 2, 1) if normalized else (vertices - 1) / (2 - graph.directed)
        scores = found["betweenness"] * scale / others(sources, vertices)
        return Columns(graph._ids, {"betweenness": scores}, "betweenness", report, summary)

    return assemble(graph, found, build)
