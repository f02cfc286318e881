"""igraph, through the calls that wrap their results in the least Python."""

from typing import Any

import igraph
import numpy as np

from gimv._bench.catalog import ALPHA
from gimv._bench.contenders.arrays import both_ways
from gimv._bench.contenders.protocol import Given, Run, TextFile


def _from_edges(count: int, directed: bool, src: Any, dst: Any) -> Any:
    return igraph.Graph(count, np.stack([src, dst], 1, dtype=np.int64), directed)


def _graph(given: Given) -> Any:
    """igraph would count an undirected loop as two arcs, so such a graph is given as arcs."""
    directed = given.facts.directed or given.facts.self_loops > 0
    src, dst, weights = given.edges(both_ways=directed)
    graph = _from_edges(given.facts.vertices, directed, src, dst)
    return graph, None if weights is None else weights.tolist()


def pagerank(given: Given) -> Run:
    graph, _ = given.built(_graph)
    calls = {"PRPACK": lambda: graph.pagerank(damping=ALPHA)}
    note = "PRPACK takes no iteration count, and solves to 1e-10"
    return Run("float64 solution", calls, note=note, equal_work=False, converges=True)


def from_file(file: TextFile) -> None:
    if file.has_loops and not file.directed:
        src, dst, count = file.read()
        graph = _from_edges(count, True, *both_ways(src, dst))
    else:
        graph = igraph.Graph.Read_Edgelist(file.path, file.directed)
    file.write(np.array(graph.pagerank(damping=ALPHA)))


def _labels(given: Given, work: str, mode: str) -> Run:
    graph, _ = given.built(_graph)
    calls = {mode: lambda: igraph.GraphBase.connected_components(graph, mode)}

    def forget() -> None:
        """Once igraph has found a graph to be connected, it answers without looking."""
        graph.add_vertices(1)
        graph.delete_vertices([given.facts.vertices])

    return Run(work, calls, threads=1, forget=forget)


def components(given: Given) -> Run:
    return _labels(given, "components", "weak")


def scc(given: Given) -> Run:
    return _labels(given, "scc", "strong")


def bfs(given: Given) -> Run:
    graph, _ = given.built(_graph)
    calls = {"distances": lambda: graph.distances(given.facts.source)[0]}
    return Run("bfs", calls, threads=1)


def sssp(given: Given) -> Run:
    graph, weights = given.built(_graph)
    source = given.facts.source
    calls = {"dijkstra": lambda: graph.distances(source, weights=weights, algorithm="dijkstra")[0]}
    return Run("sssp", calls, threads=1)


def cores(given: Given) -> Run:
    return Run("cores", {"coreness": given.built(_graph)[0].coreness}, threads=1)


def betweenness(given: Given) -> Run:
    (graph, _), sources = given.built(_graph), given.facts.sources
    return Run("betweenness", {"Brandes": lambda: graph.betweenness(sources=sources)}, threads=1)


def leiden(given: Given) -> Run:
    graph, _ = given.built(_graph)
    calls = {"2 iterations": lambda: graph.community_leiden("modularity").membership}
    return Run("leiden", calls, threads=1)
