"""Shortest paths between pairs of vertices. `gimv.tasks.algorithms.routes` explains the method."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from gimv._algorithms.paths import distance_type, refuse_too_far, search_on_workers
from gimv._cluster import Cluster
from gimv._display.progress import Progress
from gimv._graphs.graph import Graph
from gimv._graphs.read import as_graph
from gimv._graphs.recording import recorded
from gimv._readers.tables.pairs import read_pairs
from gimv._results.distances import Routes, is_unreached
from gimv._results.report import Report
from gimv._results.result import Result
from gimv._running.on_host import run_on_host, shards_of
from gimv.scheduler.running.report import joined
from gimv.tasks.algorithms import routes
from gimv.tasks.algorithms.bfs import Bfs
from gimv.tasks.algorithms.routes import ShortestRoutes
from gimv.tasks.algorithms.sssp import Sssp
from gimv.tasks.arrays import HostArray
from gimv.tasks.arrow import as_arrow, as_table
from gimv.tasks.devices.operator_kernels import GREATEST

NAME = "shortest_paths"
LEAST_TRIED = 2  # large searches on the workers, whose first may be slow for being the first


@recorded
def shortest_paths(
    graph: Any, pairs: Any, *, unweighted: bool = False, cluster: Cluster | None = None
) -> Result:
    """A shortest path for each pair of vertices, following the edges' direction.

    The result has a row for each pair, in their order, with the columns ``source``, ``target``,
    ``distance`` and ``path``. A path is a list of ids with both ends, which CSV and TSV files hold
    as JSON. The last two are empty if there is no path. Distances are those of `sssp`, to rounding.
    Many pairs in one call cost less each. Each is searched on one core of the host that has the
    graph, unless the pairs of one source would visit much of it: the workers search for those, on
    any device, as long as that proves quicker. On a graph in shards, they search for every source.

    Parameters
    ----------
    graph
        A `Graph`, or anything that `read` takes. Weights must be finite, and 0 or more.
    pairs
        Pairs of ids; or a table, a text file or a Parquet file, whose columns are chosen as
        `read` chooses those of edges. In a bipartite graph, each id is ``"SIDE:ID"``.
    unweighted
        Give every edge the length 1.

    Examples
    --------
    >>> import pandas as pd
    >>> roads = pd.DataFrame({"src": [1, 1, 2], "dst": [2, 3, 3], "weight": [4, 9, 2]})
    >>> shortest_paths(roads, [(1, 3)]).to_arrow().to_pylist()
    [{'source': 1, 'target': 3, 'distance': 6, 'path': [1, 2, 3]}]
    """
    graph = as_graph(graph, cluster)
    ends, ids = read_pairs(pairs, graph._ids), graph._ids
    if weighted := graph.weighted and not unweighted:
        graph._require_nonnegative_weights("finding routes")
    method = ShortestRoutes(ends, graph._weight_extremes[2] if weighted else None, True)
    if len(ends) and shards_of(graph, cluster):
        found, report = _on_shards(graph, method, cluster)
    else:
        found, report = run_on_host(graph, NAME, method, cluster)
    if found.left:
        found, report = _with_large_searches(graph, method, found, report, cluster)
    dtype, missing = distance_type(graph, weighted), found.distances == GREATEST
    refuse_too_far(graph, distances := found.distances.view(dtype), ends[:, 1])
    starts = as_arrow(np.cumsum([0, *found.lengths], dtype=np.int64))
    columns = {
        "source": ids.names(ends[:, 0]),
        "target": ids.names(ends[:, 1]),
        "distance": as_arrow(distances, missing),
        "path": pa.LargeListArray.from_arrays(
            starts, ids.names(found.paths), mask=as_arrow(missing)
        ),
    }
    notes = (*report._notes, *["Landmarks guided the searches."] * found.guided)
    return Routes(as_table(columns), replace(report, dtype=dtype, _notes=notes), ids)


def _on_shards(
    graph: Graph, method: ShortestRoutes, cluster: Cluster | None
) -> tuple[routes.Routes, Report]:
    """No core has every row, so the workers search from each source until it has its targets."""
    order = method.pairs[:, 0].argsort(kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(method.pairs[order, 0])) + 1)
    parts, reports = list[tuple[HostArray, routes.Routes]](), list[Report]()
    with Progress(NAME, covering=True) as progress:
        for done, rows in enumerate(groups):
            progress.show(f"{NAME}: {done:,} of {len(groups):,} sources", done / len(groups))
            paths, last = _from_one_source(
                graph, replace(method, pairs=method.pairs[rows]), cluster
            )
            parts.append((rows, paths))
            reports.append(last)
    zeros = np.zeros(len(order), np.int64)
    found = routes.with_rows(routes.Routes(zeros, zeros, np.empty(0, np.uint32)), parts)
    return found, _as_one(
        reports, "The graph is in shards, so the workers searched for each source."
    )


def _as_one(reports: list[Report], note: str) -> Report:
    whole = replace(joined(reports), algorithm=NAME, levels=None, traversed_edges=None, teps=None)
    return Report._of(replace(whole, _notes=(note,)))


def _with_large_searches(
    graph: Graph,
    method: ShortestRoutes,
    found: routes.Routes,
    report: Report,
    cluster: Cluster | None,
) -> tuple[routes.Routes, Report]:
    """The workers take them in turn, until one takes longer than the cores would for each."""
    parts, searched, left = list[tuple[HostArray, routes.Routes]](), list[Report](), found.left
    with Progress(NAME, covering=True) as progress:
        for done, search in enumerate(left, 1):
            progress.show(
                f"{NAME}: {done - 1:,} of {len(left):,} large searches", (done - 1) / len(left)
            )
            paths, last = _from_one_source(
                graph, replace(method, pairs=method.pairs[search.rows]), cluster
            )
            parts.append((search.rows, paths))
            searched.append(last)
            on_cores = search.seconds / max(min(found.threads, len(left) - done), 1)
            if done >= LEAST_TRIED and last.seconds.compute > on_cores:
                break
    reports = [*searched, report]
    if rest := left[len(searched) :]:
        rows = np.concatenate([search.rows for search in rest])
        on_host = replace(method, pairs=method.pairs[rows], leaves_large=False)
        paths, last = run_on_host(graph, NAME, on_host, cluster)
        parts.append((rows, paths))
        reports.append(last)
    last, count = searched[-1], len(searched)
    kinds = {each.kind.upper() for each in last.workers if last.epochs[-1].shares.get(each.name)}
    note = (
        f"The workers searched for the pairs of {count:,} source{'s' * (count > 1)}, on the "
        f"{' and the '.join(sorted(kinds))}. Each other search took one core of the graph's host."
    )
    return routes.with_rows(found, parts), _as_one(reports, note)


def _from_one_source(
    graph: Graph, method: ShortestRoutes, cluster: Cluster | None
) -> tuple[routes.Routes, Report]:
    source, targets = method.pairs[:1, 0], method.pairs[:, 1]
    dtype = distance_type(graph, weighted := method.greatest_weight is not None)
    spec = Sssp(source, dtype) if weighted else Bfs(source)

    def trace(distances: HostArray, parents: HostArray) -> routes.Routes:
        distances = distances[targets]
        bits = np.where(is_unreached(distances), GREATEST, distances.astype(dtype).view(np.int64))
        return routes.along_parents(bits, parents, targets)

    return search_on_workers(graph, replace(spec, targets=np.unique(targets)), trace, cluster)
