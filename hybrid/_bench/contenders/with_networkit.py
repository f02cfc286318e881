"""NetworKit, on all cores where it has a parallel method."""

from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import networkit as nk
import numpy as np

from gimv._bench.catalog import ALPHA, MAX_ITER, TOL
from gimv._bench.contenders.arrays import steps
from gimv._bench.contenders.protocol import Given, Run, TextFile


def start(given: Given) -> None:
    nk.setNumberOfThreads(given.threads)


def _from_edges(count: int, directed: bool, src: Any, dst: Any, weights: Any = None) -> Any:
    """Sorted edges give sorted rows."""
    graph = nk.Graph(count, weighted=weights is not None, directed=directed)
    ends = src.astype(np.uint64), dst.astype(np.uint64)
    graph.addEdges(ends if weights is None else (np.array(weights), ends))
    return graph


def _graph(given: Given) -> Any:
    return _from_edges(given.facts.vertices, given.facts.directed, *given.edges())


def _rank(graph: Any, iterations: int | None) -> Any:
    sinks = nk.centrality.SinkHandling.DistributeSinks
    ranking = nk.centrality.PageRank(graph, ALPHA, -1 if iterations else TOL, distributeSinks=sinks)
    ranking.norm = nk.centrality.Norm.L1_NORM
    ranking.maxIterations = iterations or MAX_ITER
    return ranking.run()


def _scores(ranking: Any) -> Any:
    scores = np.array(ranking.scores())
    return scores / scores.sum()


def pagerank(given: Given) -> Run:
    """Undirected, it lets isolated vertices' mass drain away: only the limit is then the same."""
    graph, facts = given.built(_graph), given.facts
    drains = not facts.directed and facts.connected < facts.vertices
    calls = {"PageRank": lambda: _rank(graph, given.iterations)}
    checked = (lambda: _rank(graph, None)) if drains else None
    return Run("float64 iteration", calls, _scores, converges=drains, checked=checked)


def from_file(file: TextFile) -> None:
    """Its own EdgeListReader is sequential, and searches a row for each edge."""
    nk.setNumberOfThreads(file.threads)
    src, dst, count = file.read()
    file.write(_scores(_rank(_from_edges(count, file.directed, src, dst), None)))


def _labels(given: Given, work: str, *methods: str) -> Run:
    graph = given.built(_graph)
    calls: dict[str, Any] = {
        name: lambda name=name: getattr(nk.components, name)(graph).run() for name in methods
    }

    def answer(found: Any) -> Any:
        return np.unique(found.getPartition().getVector(), return_inverse=True)[1]

    return Run(work, calls, answer, threads=None if len(methods) > 1 else 1)


def components(given: Given) -> Run:
    if given.facts.directed:
        return _labels(given, "components", "WeaklyConnectedComponents")
    return _labels(given, "components", "ConnectedComponents", "ParallelConnectedComponents")


def scc(given: Given) -> Run:
    return _labels(given, "scc", "StronglyConnectedComponents")


def _search(given: Given, work: str, method: str) -> Run:
    graph, search = given.built(_graph), getattr(nk.distance, method)

    def answer(found: Any) -> Any:
        distances = np.array(found.getDistances())
        return np.where(distances == np.finfo(np.float64).max, np.inf, distances)

    calls = {method: lambda: search(graph, given.facts.source, storePaths=False).run()}
    return Run(work, calls, answer, threads=1)


def bfs(given: Given) -> Run:
    return _search(given, "bfs", "BFS")


def sssp(given: Given) -> Run:
    return _search(given, "sssp", "Dijkstra")


def cores(given: Given) -> Run:
    graph = given.built(_graph)
    calls: dict[str, Any] = {
        name: lambda queue=queue: nk.centrality.CoreDecomposition(graph, False, queue).run()
        for name, queue in (("ParK", False), ("bucket queue", True))
    }
    return Run("cores", calls, lambda found: np.array(found.scores()))


def betweenness(given: Given) -> Run:
    graph, count = given.built(_graph), len(given.facts.sources)
    calls = {"Estimate": lambda: nk.centrality.EstimateBetweenness(graph, count, False, True).run()}
    return Run("betweenness", calls, lambda _: None, note="not checked: it draws its own sources")


def leiden(given: Given) -> Run:
    graph = given.built(_graph)
    calls = {"ParallelLeiden": lambda: nk.community.ParallelLeiden(graph).run()}
    return Run("leiden", calls, lambda found: np.array(found.getPartition().getVector()))


def routes(given: Given) -> Run:
    """It releases the GIL, so the pairs are shared among threads."""
    graph, pairs = given.built(_graph), given.facts.pairs.tolist()

    def find(share: list[list[int]]) -> list[tuple[float, list[int]]]:
        search, found = nk.distance.BidirectionalDijkstra(graph, 0, 0), []
        for source, target in share:
            search.setSource(source)
            search.setTarget(target)
            found.append((search.run().getDistance(), search.getPath()))
        return found

    def find_all() -> list[tuple[float, list[int]]]:
        with ThreadPoolExecutor(given.threads) as pool:
            shares = [pairs[part] for part in steps(len(pairs), 50)]
            return list(chain.from_iterable(pool.map(find, shares)))

    def answer(found: Any) -> Any:
        distances = np.array([distance for distance, _ in found])
        return np.where(distances == np.finfo(np.float64).max, np.inf, distances)

    return Run("routes", {"BidirectionalDijkstra": find_all}, answer)
