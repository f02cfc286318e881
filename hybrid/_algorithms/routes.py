"""Shortest paths between pairs of vertices. `gimv.tasks.algorithms.routes` explains the method."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from gimv._algorithms.paths import distance_type, refuse_too_far
from gimv._cluster import Cluster
from gimv._graphs.read import as_graph
from gimv._graphs.recording import recorded
from gimv._readers.tables.pairs import read_pairs
from gimv._results.distances import Routes
from gimv._results.result import Result
from gimv._running.on_host import run_on_host
from gimv.tasks.algorithms.routes import ShortestRoutes
from gimv.tasks.arrow import as_arrow, as_table
from gimv.tasks.devices.operator_kernels import GREATEST


@recorded
def shortest_paths(
    graph: Any, pairs: Any, *, unweighted: bool = False, cluster: Cluster | None = None
) -> Result:
    """A shortest path for each pair of vertices, following the edges' direction.

    The result has a row for each pair, in their order, with the columns ``source``, ``target``,
    ``distance`` and ``path``. A path is a list of ids with both ends, which CSV and TSV files hold
    as JSON. The last two are empty if there is no path. Distances are those of `sssp`, to rounding.
    It runs on the cores of the host that has the graph, and many pairs in one call cost less each.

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
    method = ShortestRoutes(ends, graph._weight_extremes[2] if weighted else None)
    found, report = run_on_host(graph, "shortest_paths", method, cluster)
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
