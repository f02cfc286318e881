"""Breadth-first search and shortest paths. `gimv.tasks.algorithms` explains the methods."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, TypeVar, get_args

import numpy as np

from gimv import _checks
from gimv._built_graph import BuiltGraph
from gimv._cluster import Cluster
from gimv._graphs.graph import Graph
from gimv._graphs.read import as_graph
from gimv._graphs.recording import recorded
from gimv._results.distances import Distances, is_unreached
from gimv._results.held import assemble
from gimv._results.report import Report
from gimv._running import engine
from gimv._running.on_host import run_on_host
from gimv.scheduler.graphs.kept import Values, asked
from gimv.tasks.algorithms.bfs import Bfs
from gimv.tasks.algorithms.routes import search_near
from gimv.tasks.algorithms.sssp import Sssp
from gimv.tasks.arrays import HostArray
from gimv.tasks.devices.cpu.dijkstra import TOO_FAR
from gimv.tasks.devices.operator_kernels import Balance
from gimv.tasks.errors import InputError
from gimv.tasks.graph.store import MAX_VERTICES
from gimv.tasks.messages import warn

T = TypeVar("T")


@recorded
def bfs(
    graph: Any,
    *,
    source: int | str | Iterable[Any] | None = None,
    target: int | str | Iterable[Any] | None = None,
    depth_limit: int | None = None,
    method: str = "frontier",
    balance: Balance | None = None,
    cluster: Cluster | None = None,
) -> Distances:
    """Count the edges from the source to each vertex, following their direction.

    The result has the columns ``vertex``, ``distance`` and ``predecessor``. Both are empty for a
    vertex that is not reached, and a source has no predecessor. Any valid parent may be given.
    Its ``path(vertex)`` follows them, and gives the ids from a source to that vertex.

    Parameters
    ----------
    graph
        A `Graph`, or anything that `read` takes.
    source
        An id, or several: then distances are to the nearest. A Rodinia file has its own.
        In a bipartite graph, each is ``(side, id)`` or ``"SIDE:ID"``, as a predecessor is.
    target
        An id, or several. Vertices that are further than all of them are left unreached, and a
        search that ends near its source costs little, however large the graph is.
    depth_limit
        Leave vertices that are further than this unreached.
    method
        ``"frontier"``, or ``"legacy"``: Rodinia's method, as a baseline.
    balance
        How a GPU divides a frontier's edges among its threads: ``"local"``, ``"even"`` or
        ``"strided"``. By default it is chosen for each level.

    Examples
    --------
    >>> bfs("grid:2", source=0).to_pandas()["distance"].tolist()
    [0, 1, 1, 2]
    >>> bfs("grid:3", source=0, target=2).path(2)
    [0, 1, 2]
    """
    if depth_limit is not None:
        _checks.count("depth_limit", depth_limit, 0)
    _checks.choice("method", method, ("frontier", "legacy"))
    if balance is not None:
        _checks.choice("balance", balance, get_args(Balance))
    if balance and method == "legacy":
        raise InputError("--method legacy has a thread for each vertex, and no balance to choose")
    graph = as_graph(graph, cluster, Bfs(np.empty(0)).needs)
    limit = MAX_VERTICES if depth_limit is None else min(int(depth_limit), MAX_VERTICES)
    spec = Bfs(graph._source_ranks(source), limit, method == "legacy", balance)
    if target is None:
        return _search_all(graph, spec, cluster)
    return _search_until(graph, spec, target, limit, cluster)


@recorded
def sssp(
    graph: Any,
    *,
    source: int | str | Iterable[Any] | None = None,
    target: int | str | Iterable[Any] | None = None,
    cutoff: float | None = None,
    unweighted: bool = False,
    cluster: Cluster | None = None,
) -> Distances:
    """The least total weight of a path from the source to each vertex.

    ``source``, ``target`` and the result are as for `bfs`, which this is when there are no weights
    or ``unweighted`` is set. Vertices that are further than ``cutoff`` are left unreached. Integer
    weights give exact distances, and others are added in float64.

    Raises
    ------
    InputError
        Naming an edge whose weight is negative, infinite or NaN, or a vertex whose distance is
        beyond its type.

    Examples
    --------
    >>> import pandas as pd
    >>> roads = pd.DataFrame({"src": [1, 1, 2], "dst": [2, 3, 3], "weight": [4, 9, 2]})
    >>> sssp(roads, source=1).to_pandas()["distance"].tolist()
    [0, 4, 6]
    """
    if not (cutoff is None or (isinstance(cutoff, Real) and float(cutoff) >= 0)):
        raise InputError(f"--cutoff must be a number of 0 or more, not {cutoff!r}")
    graph = as_graph(graph, cluster, Bfs(np.empty(0)).needs)
    sources = graph._source_ranks(source)
    if not (unweighted or graph.weighted) and (spare := graph._reading.spare):
        choices = " or ".join(f"--weight {name!r}" for name in spare[:3])
        warn(
            f"the graph has no weights, so every edge has length 1; to use a column of numbers, "
            f"read it with {choices}, and otherwise pass --unweighted"
        )
    reach = math.inf if cutoff is None else cutoff
    spec: Bfs | Sssp = Bfs(sources, math.floor(min(reach, MAX_VERTICES)), name="sssp")
    if graph.weighted and not unweighted:
        graph._require_nonnegative_weights("SSSP")
        spec = Sssp(sources, distance_type(graph, weighted=True))
    if target is not None or cutoff is not None:
        return _search_until(graph, spec, target, reach, cluster)
    return _search_all(graph, spec, cluster)


def distance_type(graph: Graph, weighted: bool) -> str:
    return "float64" if weighted and graph._manifest.weight_dtype != "int64" else "int64"


def refuse_too_far(graph: BuiltGraph, distances: HostArray, ranks: HostArray | None = None) -> None:
    """``ranks`` are those of the distances, unless every vertex has one."""
    if distances.itemsize < 8:  # a count of edges
        return
    if (beyond := distances == (TOO_FAR if distances.dtype.kind == "i" else np.inf)).any():
        rows = np.flatnonzero(beyond)[:1]
        [vertex] = graph._ids.names(rows if ranks is None else ranks[rows]).to_pylist()
        raise InputError(
            f"the distance to {vertex} is too large for {distances.dtype}; rescale the weights"
        )


def search_on_workers(
    graph: Graph,
    spec: Bfs | Sssp,
    question: Callable[[HostArray, HostArray], T],
    cluster: Cluster | None,
) -> tuple[T, Report]:
    """The ``question`` is given each vertex's distance and parent, wherever those are."""
    found, report = _search(graph, spec, cluster)
    return asked(found, lambda found: question(*_columns(found))), report


def _search(graph: Graph, spec: Bfs | Sssp, cluster: Cluster | None) -> tuple[Values, Report]:
    found, report = engine.run_algorithm(graph, spec, cluster)
    if isinstance(spec, Sssp):
        return found, replace(report, dtype=spec.dtype)
    return found, replace(report, dtype="int64", levels=report.iterations)


def _columns(found: HostArray) -> tuple[HostArray, HostArray]:
    if "depth" in (found.dtype.names or ()):
        return found["depth"], found["parent"]
    return np.ascontiguousarray(found["distance"]), found["parent"]


def _search_all(graph: Graph, spec: Bfs | Sssp, cluster: Cluster | None) -> Distances:
    found, report = _search(graph, spec, cluster)

    def build(graph: BuiltGraph, found: HostArray) -> Distances:
        distances, parents = _columns(found)
        refuse_too_far(graph, distances)
        return Distances(graph._ids, distances, parents, report)

    return assemble(graph, found, build)


def _search_until(
    graph: Graph, spec: Bfs | Sssp, target: Any, cutoff: float, cluster: Cluster | None
) -> Distances:
    """One core starts. If that goes far, the workers search, and what they overshoot is dropped."""
    targets = None if target is None else graph._vertex_ranks(target, "target")
    dtype, weighted = distance_type(graph, spec.weighted), spec.weighted
    bound = np.array(math.floor(min(cutoff, TOO_FAR)) if dtype == "int64" else abs(cutoff), dtype)
    only = int(targets[0]) if targets is not None and len(targets) == 1 else None

    def reached(
        graph: BuiltGraph, among: HostArray, distances: HostArray, parents: HostArray
    ) -> Distances:
        refuse_too_far(graph, distances, among)
        levels = None if weighted else int(distances.max()) + 1
        account = replace(report, dtype=dtype, levels=levels)
        return Distances(graph._ids, distances, parents, account, among, only)

    def build(graph: BuiltGraph, found: HostArray) -> Distances:
        distances, parents = _columns(found)
        within = ~is_unreached(distances) & (distances <= bound)
        if targets is not None and within[targets].all():
            within &= distances <= distances[targets].max()
        among = np.flatnonzero(within).astype(np.uint32)
        return reached(graph, among, distances[among], parents[among])

    if not graph._is_sharded:  # else no core has all the arcs
        search = partial(search_near, spec.sources, targets, int(bound.view(np.int64)), weighted)
        near, report = run_on_host(graph, spec.name, search, cluster)
        if near:
            return reached(graph, near.ranks, near.distances.view(dtype), near.parents)
    if isinstance(spec := replace(spec, targets=targets), Sssp):
        spec = replace(spec, cutoff=int(bound.view(np.int64)))
    found, report = _search(graph, spec, cluster)
    return assemble(graph, found, build)
