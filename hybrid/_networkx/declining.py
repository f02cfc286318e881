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
    "bfs_layers",
    "connected_components",
    "single_source_shortest_path_length",
    "strongly_connected_components",
    "weakly_connected_components",
}


def unsupported(name: str, given: Mapping[str, Any]) -> str | None:
    """Judges the arguments alone. Weights are judged when they are read, once for each graph."""
    graph = given["G"]
    if callable(given.get("weight")):
        return "weight is a function"
    if "tol" in given and not (_is_finite(given["tol"]) and given["tol"] > 0):
        return "tol is not a number above 0"
    if not isinstance(given.get("max_iter", 0), Integral):
        return "max_iter is not a whole number"
    if not _is_finite(given.get("alpha", 0)):
        return "alpha is not a finite number"
    if (cutoff := given.get("cutoff")) is not None and not isinstance(cutoff, Real):
        return "cutoff is not a real number"
    match name:
        case "hits" if given["nstart"] is not None:
            return "nstart is not supported"
        case "hits" if given["method"] not in ("power_iteration", "svd"):
            return "the method is unknown"
        case "pagerank" if not 0 <= given["alpha"] <= 1:
            return "alpha is not from 0 to 1"
        case "hits" if len(graph) and not any(near for _, near in graph.adjacency()):
            return "the graph has no edges"
        case "katz_centrality" if given["nstart"] is not None:
            return None if set(given["nstart"]) == set(graph) else "nstart is not for every node"
        case "clustering" if graph.is_directed():
            return "directed clustering is not supported"
        case "clustering" if given["weight"] is not None:
            return "weighted clustering is not supported"
    return None


def unprofitable(name: str, given: Mapping[str, Any]) -> str | None:
    graph = given["G"]
    if given.get("cutoff") is not None:
        return "with a cutoff, NetworkX may read only a little of the graph"
    if (nodes := given.get("nodes")) is not None and (
        nodes in graph or not isinstance(nodes, Sized) or len(nodes) < LEAST_SHARE * len(graph)
    ):
        return "few nodes are asked for"
    if name in _ONE_PASS and not _is_converted(graph):
        return "converting the graph would take longer than NetworkX does"
    least = LEAST_EDGES * (ONE_PASS_FACTOR if name in _ONE_PASS else 1)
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
