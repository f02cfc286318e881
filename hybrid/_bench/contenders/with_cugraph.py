"""cuGraph. This has never been run: it was on no machine that gimv was developed on."""

from collections.abc import Callable
from typing import Any

import cudf
import cugraph
import numpy as np

from gimv._bench.catalog import ALPHA, MAX_ITER, TOL
from gimv._bench.contenders.protocol import Given, Run, TextFile

NOTE = "this contender's code has never been tested"


def _graph(given: Given, *, directed: bool, transposed: bool = False) -> Any:
    src, dst, weights = given.edges()
    edges = cudf.DataFrame({"src": src, "dst": dst} | ({} if weights is None else {"w": weights}))
    graph = cugraph.Graph(directed=directed)
    graph.from_cudf_edgelist(
        edges,
        source="src",
        destination="dst",
        weight=None if weights is None else "w",
        store_transposed=transposed,
        vertices=cudf.Series(np.arange(given.facts.vertices, dtype=np.int32)),
    )
    return graph


def _column(table: Any, name: str) -> Any:
    return table.sort_values("vertex")[name].to_numpy()


def pagerank(given: Given) -> Run:
    graph = _graph(given, directed=given.facts.directed, transposed=True)
    options = {"max_iter": given.iterations, "tol": 1e-30, "fail_on_nonconvergence": False}
    calls = {"pagerank": lambda: cugraph.pagerank(graph, ALPHA, **options)[0]}
    return Run("float32 iteration", calls, lambda table: _column(table, "pagerank"), note=NOTE)


def from_file(file: TextFile) -> None:
    edges = cudf.read_csv(file.path, sep="\t", names=["src", "dst"], dtype="int32")
    graph = cugraph.Graph(directed=file.directed)
    graph.from_cudf_edgelist(edges, source="src", destination="dst", store_transposed=True)
    ranks = cugraph.pagerank(graph, ALPHA, max_iter=MAX_ITER, tol=TOL)
    ranks.sort_values("vertex")[["vertex", "pagerank"]].to_csv(file.out, index=False)


def _labels(work: str, call: Callable[[], Any]) -> Run:
    def answer(table: Any) -> Any:
        return np.unique(_column(table, "labels"), return_inverse=True)[1]

    return Run(work, {work: call}, answer, note=NOTE)


def components(given: Given) -> Run:
    graph = _graph(given, directed=False)
    return _labels("components", lambda: cugraph.weakly_connected_components(graph))


def scc(given: Given) -> Run:
    graph = _graph(given, directed=True)
    return _labels("scc", lambda: cugraph.strongly_connected_components(graph))


def _search(given: Given, work: str, unreached: float) -> Run:
    graph = _graph(given, directed=given.facts.directed)

    def answer(table: Any) -> Any:
        distances = _column(table, "distance")
        return np.where(distances >= unreached, np.inf, distances)

    calls = {work: lambda: getattr(cugraph, work)(graph, given.facts.source)}
    return Run(work, calls, answer, note=NOTE)


def bfs(given: Given) -> Run:
    return _search(given, "bfs", np.iinfo(np.int32).max)


def sssp(given: Given) -> Run:
    return _search(given, "sssp", float(np.finfo(np.float64).max))
