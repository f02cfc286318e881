"""SciPy, and cuSPARSE through CuPy. One PageRank serves both."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gimv._bench.catalog import ALPHA, Tool
from gimv._bench.contenders.arrays import both_ways, by_rank, padded, steps
from gimv._bench.contenders.protocol import Given, Run, TextFile, iterate


@dataclass(frozen=True)
class Library:
    xp: Any
    sparse: Any
    wait: Callable[[], None] = lambda: None
    to_host: Callable[[Any], Any] = np.asarray
    trim: Callable[[], None] = lambda: None


def _library(tool: Tool) -> Library:
    if not tool.gpu:
        from scipy import sparse

        return Library(np, sparse)
    import cupy
    from cupyx.scipy import sparse

    free = cupy.get_default_memory_pool().free_all_blocks
    return Library(cupy, sparse, cupy.cuda.Device().synchronize, cupy.asnumpy, free)


def start(given: Given) -> None:
    """Loading the library and making a CUDA context are not preparation."""
    library = _library(given.tool)
    if given.tool.gpu:
        offsets, columns = np.arange(3), np.arange(2, dtype=np.uint32)
        tiny = by_rank(offsets, columns, columns, library.xp)
        _rank(library, _transitions(library, tiny[0], tiny[1], np.ones(2)), 1)
    else:
        import scipy.sparse.csgraph  # noqa: F401


def _transitions(library: Library, offsets: Any, columns: Any, degrees: Any) -> Any:
    """The product reads the values in any case, so they carry alpha and the degrees."""
    xp, count = library.xp, len(degrees)
    shares = (ALPHA / xp.maximum(xp.asarray(degrees), 1)).astype(np.float32)
    values = xp.empty(len(columns), np.float32)
    for part in steps(len(columns)):
        values[part] = shares[columns[part]]
    offsets = offsets.astype(np.int32 if len(columns) < 2**31 else np.int64)
    return library.sparse.csr_matrix((values, columns, offsets), (count, count))


def _matrix(given: Given) -> Any:
    library, arrays, count = _library(given.tool), given.arrays, given.facts.vertices
    xp = library.xp
    if given.tool.gpu and given.facts.arcs >= 2**31:
        raise OverflowError("CuPy's sparse matrices hold fewer than 2^31 entries")
    if given.tool.by_degree:
        degrees = np.diff(padded(arrays["stored-out-offsets"], count))
        offsets = xp.asarray(padded(arrays["stored-offsets"], count))
        columns = xp.empty(given.facts.arcs, np.int32)
        for part in steps(len(columns)):
            columns[part] = xp.asarray(arrays["stored-columns"][part].view(np.int32))
    elif given.tool.gpu:
        degrees = np.diff(padded(arrays["stored-out-offsets"], count))[arrays["position"]]
        stored = arrays["stored-offsets"], arrays["stored-columns"], arrays["rank"]
        offsets, columns, _ = by_rank(*stored, xp)
        library.trim()
    else:
        degrees = np.diff(given.csr()[0])
        offsets, columns = map(np.array, given.csr("in"))
    matrix = _transitions(library, offsets, columns, degrees)
    library.wait()
    library.trim()
    return matrix


def _rank(library: Library, matrix: Any, iterations: int | None) -> Any:
    """What the product loses of the total is what restarts. Fixed iterations wait for nothing."""
    xp, count = library.xp, matrix.shape[0]

    def step(scores: Any) -> Any:
        scores = matrix @ scores
        scores += (1 - scores.sum()) / count
        return scores

    uniform = xp.full(count, 1 / count, np.float32)
    scores = iterate(step, lambda old, new: float(xp.abs(new - old).sum()), uniform, iterations)
    library.wait()
    return scores


def pagerank(given: Given) -> Run:
    library, matrix = _library(given.tool), given.built(_matrix)
    order = given.arrays["position"] if given.tool.by_degree else slice(None)
    return Run(
        "float32 iteration",
        {"CSR product": lambda: _rank(library, matrix, given.iterations)},
        lambda scores: library.to_host(scores)[order],
    )


def sweep(given: Given) -> Run:
    library, matrix = _library(given.tool), given.built(_matrix)
    vector = library.xp.asarray(np.random.default_rng(0).random(matrix.shape[0], np.float32))
    library.wait()

    def call() -> None:
        for _ in range(given.iterations):
            matrix @ vector
        library.wait()

    note = "only the matrix-vector product"
    return Run("float32 sweep", {"CSR product": call}, note=note, equal_work=False)


def from_file(file: TextFile) -> None:
    library = _library(file.tool)
    xp, (src, dst, count) = library.xp, file.read()
    src, dst = xp.asarray(src), xp.asarray(dst)
    if not file.directed:
        src, dst = both_ways(src, dst, xp)  # in this order, each row comes out sorted
    degrees = xp.bincount(src, minlength=count)
    if file.tool.gpu:
        keys = dst.astype(np.int64) << 32 | src
        keys.sort()
        offsets = keys.searchsorted(xp.arange(count + 1, dtype=np.int64) << 32)
        matrix = _transitions(library, offsets, keys.astype(np.int32), degrees)
    else:
        shares = (ALPHA / np.maximum(degrees, 1)).astype(np.float32)
        matrix = library.sparse.csr_matrix((shares[src], (dst, src)), (count, count))
    file.write(library.to_host(_rank(library, matrix, None)))


def _adjacency(given: Given) -> Any:
    """With the types that csgraph would otherwise convert to in every call."""
    from scipy import sparse

    offsets, columns = given.csr()
    weights = given.arrays.get("weights")
    values = np.ones(len(columns)) if weights is None else np.array(weights)
    shape = (given.facts.vertices,) * 2
    return sparse.csr_matrix((values, np.array(columns), np.array(offsets)), shape)


def _labels(given: Given, work: str, *connections: str) -> Run:
    from scipy.sparse.csgraph import connected_components

    matrix = given.built(_adjacency)
    calls = {each: partial(connected_components, matrix, connection=each) for each in connections}
    return Run(work, calls, lambda found: found[1])


def components(given: Given) -> Run:
    """Strong components need no transpose, and are the same in an undirected graph."""
    return _labels(given, "components", "weak", *["strong"] * (not given.facts.directed))


def scc(given: Given) -> Run:
    return _labels(given, "scc", "strong")


def bfs(given: Given) -> Run:
    from scipy.sparse.csgraph import breadth_first_order

    matrix, source = given.built(_adjacency), given.facts.source

    def depths(found: Any) -> Any:
        reached = found[1] >= 0
        above, depth = np.where(reached, found[1], source), reached.astype(np.float64)
        while (above != source).any():
            above, depth = above[above], depth + depth[above]
        reached[source] = True
        return np.where(reached, depth, np.inf)

    calls = {"breadth_first_order": lambda: breadth_first_order(matrix, source)}
    return Run("bfs", calls, depths, note="predecessors only")


def sssp(given: Given) -> Run:
    from scipy.sparse.csgraph import dijkstra

    matrix = given.built(_adjacency)
    return Run("sssp", {"dijkstra": lambda: dijkstra(matrix, indices=given.facts.source)})
