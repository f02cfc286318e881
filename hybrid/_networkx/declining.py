"""Which calls are left to NetworkX, and why. Each function gives a reason, or None."""

import math
from collections.abc import Mapping, Sized
from numbers import Integral, Real
from typing import Any

from gimv._networkx.numbered import Numbered

# Below this, NetworkX finishes before gimv has built the graph and spent its time in Dask.
LEAST_EDGES = 50_000
# Counting every vertex's triangles pays only if at least this share of them is asked for.
LEAST_SHARE = 0.1
# NetworkX reads each edge at most once for these, which is quicker than converting the graph.
# Even a converted graph must be this many times larger to gain.
ONE_PASS_FACTOR = 4
_ONE_PASS = {
    "ancestors",
    "descendants",
    "dijkstra_path",
    "dijkstra_path_length",
    "has_path",
    "is_connected",
    "is_strongly_connected",
    "is_weakly_connected",
    "modularity",
    "node_connected_component",
    "number_connected_components",
    "number_strongly_connected_components",
    "number_weakly_connected_components",
    "shortest_path",
    "shortest_path_length",
    "bfs_layers",
    "connected_components",
    "single_source_shortest_path",
    "single_source_shortest_path_length",
    "single_target_shortest_path_length",
    "strongly_connected_components",
    "weakly_connected_components",
}
_UNDIRECTED = {
    "average_clustering",
    "clustering",
    "core_number",
    "k_core",
    "k_crust",
    "k_shell",
    "transitivity",
}
# Arguments that must have these values.
_ONLY: dict[str, dict[str, Any]] = {
    "betweenness_centrality": {"endpoints": False},
    "closeness_centrality": {"u": None, "wf_improved": True, "sp": None},
    "harmonic_centrality": {"nbunch": None, "sources": None},
    "hits": {"nstart": None},
    "leiden_communities": {"max_level": None},
    "louvain_communities": {"max_level": None},
}
# These search from every node, so NetworkX is slow on far smaller graphs.
_EVERY_SOURCE = {"betweenness_centrality", "closeness_centrality", "harmonic_centrality"}


def unsupported(name: str, given: Mapping[str, Any]) -> str | None:
    """Judges the arguments alone. Weights are judged when they are read, once for each graph."""
    graph = given["G"]
    if callable(given.get("weight", given.get("distance"))):
        return "weight is a function"
    for argument, usual in _ONLY.get(name, {}).items():
        if given[argument] is not usual:
            return f"{argument} is not supported"
    if "tol" in given and not (_is_finite(given["tol"]) and given["tol"] > 0):
        return "tol is not a number above 0"
    if not isinstance(given.get("max_iter", 0), Integral):
        return "max_iter is not a whole number"
    if not _is_finite(given.get("alpha", 0)):
        return "alpha is not a finite number"
    if not (_is_finite(resolution := given.get("resolution", 0)) and resolution >= 0):
        return "resolution is not a finite number of 0 or more"
    if (cutoff := given.get("cutoff")) is not None and not isinstance(cutoff, Real):
        return "cutoff is not a real number"
    match name:
        case "hits" if given["method"] not in ("power_iteration", "svd"):
            return "the method is unknown"
        case "leiden_communities" if given["metric"] != "modularity":
            return "the only metric is modularity"
        case "pagerank" if not 0 <= given["alpha"] <= 1:
            return "alpha is not from 0 to 1"
        case "hits" if len(graph) and not any(near for _, near in graph.adjacency()):
            return "the graph has no edges"
        case "katz_centrality" if given["nstart"] is not None:
            return None if set(given["nstart"]) == set(graph) else "nstart is not for every node"
        case _ if name in _UNDIRECTED and graph.is_directed():
            return "directed graphs are not supported"
        case "clustering" | "average_clustering" if given["weight"] is not None:
            return "weighted clustering is not supported"
        case "betweenness_centrality" if given["k"] is not None:
            is_usual = isinstance(given["k"], Integral) and 2 <= int(given["k"]) <= len(graph)
            return None if is_usual else "k is not from 2 to the number of nodes"
        case "shortest_path" | "shortest_path_length":
            if given["source"] is None and given["target"] is None:
                return "paths between all pairs are not supported"
            return None if given["method"] in ("dijkstra", "bellman-ford") else "unknown method"
        case "multi_source_dijkstra_path_length" if not isinstance(given["sources"], Sized):
            return "sources is not a collection"
        case "jaccard_coefficient" | "adamic_adar_index" if not isinstance(given["ebunch"], Sized):
            return "ebunch is not a collection of pairs"
    return None


def unprofitable(name: str, given: Mapping[str, Any]) -> str | None:
    graph = given["G"]
    if given.get("cutoff") is not None:
        return "with a cutoff, NetworkX may read only a little of the graph"
    if (nodes := given.get("nodes")) is not None and (
        nodes in graph or not isinstance(nodes, Sized) or len(nodes) < LEAST_SHARE * len(graph)
    ):
        return "few nodes are asked for"
    if name == "leiden_communities":  # NetworkX has none of its own before 3.7
        return None
    if "ebunch" in given and len(given["ebunch"]) < LEAST_EDGES:
        return "few pairs are asked for"
    is_one_pass = name in _ONE_PASS or given.get("target") is not None
    if is_one_pass and not _is_converted(graph):
        return "converting the graph would take longer than NetworkX does"
    least = LEAST_EDGES * (ONE_PASS_FACTOR if is_one_pass else 1)
    if name in _EVERY_SOURCE:
        least //= max(given.get("k") or len(graph), 1)
    return None if _has_edges(graph, least) else f"the graph has fewer than {least:,} edges"


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _is_converted(graph: Any) -> bool:
    cache = getattr(graph, "__networkx_cache__", None) or {}
    converted = cache.get("backends", {}).get("gimv", {})
    return any(isinstance(each, Numbered) for each in converted.values())


def _has_edges(graph: Any, least: int) -> bool:
    """Stops counting when it knows. Parallel edges count once."""
    missing = least if graph.is_directed() else 2 * least
    return any((missing := missing - len(near)) <= 0 for _, near in graph.adjacency())
