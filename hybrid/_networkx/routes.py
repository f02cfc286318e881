"""NetworkX's paths and reachability. Of several shortest paths, any may be given."""

from collections.abc import Hashable
from typing import Any

import networkx as nx
import numpy as np

import gimv
from gimv._networkx.errors import handing_back
from gimv._networkx.numbered import Numbered
from gimv._networkx.paths import nearest_first, paths_of


def shortest_path(
    G: Numbered,
    source: Any = None,
    target: Any = None,
    weight: Any = None,
    method: str = "dijkstra",
) -> Any:
    if source is not None and target is not None:
        return _route(G, source, target, weight)[1]
    found = _search(G, target if source is None else source, weight, backward=source is None)
    paths = paths_of(G, found)
    return {node: path[::-1] for node, path in paths.items()} if source is None else paths


def shortest_path_length(
    G: Numbered,
    source: Any = None,
    target: Any = None,
    weight: Any = None,
    method: str = "dijkstra",
) -> Any:
    if source is not None and target is not None:
        if weight is None:
            return _route(G, source, target, None)[0]
        return dijkstra_path_length(G, source, target, weight)
    start = target if source is None else source
    vertices, distances = nearest_first(_search(G, start, weight, backward=source is None))
    lengths = distances if weight is None else distances.astype(G.weights(weight).dtype)
    return {start: 0} | dict(zip(G.named(vertices), lengths.tolist(), strict=True)) | {start: 0}


def dijkstra_path(G: Numbered, source: Any, target: Any, weight: Any = "weight") -> list[Hashable]:
    if source in G and target not in G:
        raise nx.NetworkXNoPath(f"No path to {target}.")
    return _route(G, source, target, weight)[1]


def dijkstra_path_length(G: Numbered, source: Any, target: Any, weight: Any = "weight") -> Any:
    if source in G and target not in G:
        raise nx.NetworkXNoPath(f"Node {target} not reachable from {source}")
    return _route(G, source, target, weight)[0]


def has_path(G: Numbered, source: Any, target: Any) -> bool:
    try:
        _route(G, source, target, None)
    except nx.NetworkXNoPath:
        return False
    return True


def descendants(G: Numbered, source: Any) -> set[Hashable]:
    return _reached(G, source, backward=False)


def ancestors(G: Numbered, source: Any) -> set[Hashable]:
    return _reached(G, source, backward=True)


def _reached(G: Numbered, source: Any, *, backward: bool) -> set[Hashable]:
    if source not in G:
        raise nx.NetworkXError(f"The node {source} is not in the {'di' * G.directed}graph.")
    return set(G.named(nearest_first(_search(G, source, None, backward=backward))[0][1:]))


def _search(G: Numbered, start: Any, weight: Any, *, backward: bool) -> "gimv.Result":
    if start not in G:
        raise nx.NodeNotFound(f"Node {start} is not in G")
    with handing_back():
        return gimv.sssp(G.graph(weight, backward=backward), source=G.vertex[start])


def _route(G: Numbered, source: Any, target: Any, weight: Any) -> tuple[Any, list[Hashable]]:
    for role, node in (("Source", source), ("Target", target)):
        if node not in G:
            raise nx.NodeNotFound(f"{role} {node} is not in G")
    with handing_back():
        found = gimv.shortest_paths(G.graph(weight), [(G.vertex[source], G.vertex[target])])
    [row] = found.to_arrow().to_pylist()
    if row["path"] is None:
        raise nx.NetworkXNoPath(f"No path between {source} and {target}.")
    is_float = weight is not None and G.weights(weight).dtype.kind == "f" and source != target
    return (float if is_float else int)(row["distance"]), list(G.named(np.array(row["path"])))
