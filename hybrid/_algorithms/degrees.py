"""Degrees, which the stored graph's offsets already hold."""

import time
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from gimv._built_graph import BuiltGraph
from gimv._cluster import Cluster
from gimv._display import pictures, plots
from gimv._graphs.read import as_graph
from gimv._graphs.recording import recorded
from gimv._results.held import assemble
from gimv._results.report import Report
from gimv._results.result import Columns, Listing, Result
from gimv.scheduler.running.report import Seconds
from gimv.tasks.arrays import HostArray
from gimv.tasks.graph.degrees import count_ends


class Degrees(Columns):
    def _pictures(self) -> dict[str, plots.Picture]:
        return {
            name: partial(pictures.frequencies, self._columns[name], name, "vertices")
            for name in ("degree", "in_degree", "out_degree")
        }


@recorded
def degrees(graph: Any, *, distribution: bool = False, cluster: Cluster | None = None) -> Result:
    """The result has the columns ``vertex``, ``in_degree``, ``out_degree`` and ``degree``.

    Weights are ignored. A loop adds two to the degree, and in an undirected graph all three are the
    same. With ``distribution``, there is instead a row for each ``degree`` that occurs, with how
    many vertices have it as their ``in_degree``, their ``out_degree`` and in all: the columns
    ``in_vertices``, ``out_vertices`` and ``vertices``.

    Examples
    --------
    >>> degrees("grid:3", distribution=True).to_pandas()["vertices"].tolist()
    [4, 4, 1]
    """
    graph = as_graph(graph, cluster)
    graph._load()
    return assemble(graph, distribution, partial(_count, graph._load_seconds))


def _count(load: float, graph: BuiltGraph, distribution: bool) -> Result:
    started = time.perf_counter()
    entering, leaving, loops = ends_of(graph)
    if not graph.directed:
        entering = leaving = leaving + loops
    total = entering + leaving if graph.directed else leaving
    compute = time.perf_counter() - started
    report = Report(
        "degrees", "int64", 0, True, None, Seconds(load, 0, compute, 0, load + compute), (), (), 0
    )
    summary = f"degrees from {total.min():,} to {total.max():,}, with a mean of {total.mean():.4g}"
    if not distribution:
        columns = {"in_degree": entering, "out_degree": leaving, "degree": total}
        return Degrees(graph._ids, columns, "degree", report, summary)
    counts = np.array(
        [np.bincount(each, minlength=total.max() + 1) for each in (entering, leaving, total)]
    )
    found = np.flatnonzero(counts.any(axis=0))
    table = pa.table(
        [found, *counts[:, found]], ["degree", "in_vertices", "out_vertices", "vertices"]
    )
    return Listing(table, "vertices", report, summary, pictures.degree_table, graph._ids)


def ends_of(graph: BuiltGraph) -> tuple[HostArray, HostArray, HostArray]:
    """By rank: the arcs that enter, those that leave, and the loops."""
    return graph._verify().ask(count_ends)
