"""Other tools, each given the graph with its ids as the user gave them, and no weights."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.cores import CPU_COUNT
from gimv.tasks.store import StoredGraph

ALPHA = 0.85


@dataclass(frozen=True)
class Contender:
    work: str  # what one unit of its time is
    time: Callable[[int], float]  # seconds for that many units
    pagerank: Callable[[int], HostArray]  # its answer after that many iterations


def _arcs(graph: StoredGraph, xp: Any) -> tuple[Any, Any]:
    """Destinations and sources, by rank."""
    rank, (offsets, columns, _) = xp.asarray(graph.rank.view(np.int32)), graph.incoming
    rows = np.repeat(graph.rank[: len(offsets) - 1].view(np.int32), np.diff(offsets))
    return xp.asarray(rows), rank[xp.asarray(columns)]


def _sweeping(matrix: Any, xp: Any, wait: Callable[[], None]) -> Contender:
    """Only the matrix-vector product is timed, which favours the contender."""
    count = matrix.shape[0]
    degrees = xp.bincount(matrix.indices, minlength=count).astype(np.float32)
    vector = xp.asarray(np.random.default_rng(0).random(count, np.float32))

    def timed(sweeps: int) -> float:
        wait()
        started = time.perf_counter()
        for _ in range(sweeps):
            matrix @ vector
        wait()
        return time.perf_counter() - started

    def pagerank(iterations: int) -> HostArray:
        scores = xp.full(count, 1 / count, np.float32)
        for _ in range(iterations):
            restarting = 1 - ALPHA + ALPHA * float(scores[degrees == 0].sum(dtype=np.float64))
            scores = ALPHA * (matrix @ (scores / xp.maximum(degrees, 1))) + restarting / count
        result: HostArray = scores if xp is np else scores.get()
        return result

    return Contender("float32 sweep", timed, pagerank)


def scipy(graph: StoredGraph) -> Contender:
    from scipy import sparse

    rows, columns = _arcs(graph, np)
    shape = (graph.manifest.vertices,) * 2
    matrix = sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)
    return _sweeping(matrix, np, lambda: None)


def cusparse(graph: StoredGraph) -> Contender:
    import cupy
    from cupyx.scipy import sparse

    if graph.manifest.arcs >= 2**31:
        raise OverflowError("CuPy's sparse matrices hold fewer than 2^31 entries")
    rows, columns = _arcs(graph, cupy)
    keys = rows.astype(np.int64) << 32 | columns
    keys.sort()
    count = graph.manifest.vertices
    offsets = keys.searchsorted(cupy.arange(count + 1, dtype=np.int64) << 32).astype(np.int32)
    parts = cupy.ones(len(keys), np.float32), keys.astype(np.int32), offsets
    matrix = sparse.csr_matrix(parts, (count, count))
    del rows, columns, keys
    cupy.get_default_memory_pool().free_all_blocks()
    return _sweeping(matrix, cupy, cupy.cuda.Device().synchronize)


def networkit(graph: StoredGraph) -> Contender:
    import networkit as nk

    nk.setNumberOfThreads(CPU_COUNT)
    directed = graph.manifest.directed
    rows, columns = _arcs(graph, np)
    once = slice(None) if directed else columns <= rows
    ends = columns[once].astype(np.uint64), rows[once].astype(np.uint64)
    network = nk.Graph(graph.manifest.vertices, directed=directed)
    network.addEdges(ends)
    network.sortEdges()

    def run(iterations: int) -> Any:
        sinks = nk.centrality.SinkHandling.DistributeSinks
        ranking = nk.centrality.PageRank(network, ALPHA, 0.0, distributeSinks=sinks)
        ranking.maxIterations = iterations
        return ranking.run()

    def timed(iterations: int) -> float:
        started = time.perf_counter()
        run(iterations)
        return time.perf_counter() - started

    def pagerank(iterations: int) -> HostArray:
        scores: HostArray = np.array(run(iterations).scores())
        scores /= scores.sum()  # it lets isolated vertices' mass drain away
        return scores

    return Contender("float64 iteration", timed, pagerank)


CONTENDERS = {"cusparse": cusparse, "scipy": scipy, "networkit": networkit}
