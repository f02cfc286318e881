"""NetworkX's searches from a source. Nodes come nearest first, with ties in the graph's order."""

import math
from bisect import bisect_right
from collections.abc import Hashable, Iterator
from itertools import islice
from typing import Any

import networkx as nx
import numpy as np

import gimv
from gimv._networkx.errors import handing_back
from gimv._networkx.numbered import Array, Numbered

Paths = dict[Hashable, list[Hashable]]


def single_source_shortest_path_length(
    G: Numbered, source: Any, cutoff: float | None = None
) -> dict[Hashable, int]:
    return _depths(G, _levels(G, source, cutoff, backward=False))


def single_target_shortest_path_length(
    G: Numbered, target: Any, cutoff: float | None = None
) -> dict[Hashable, int]:
    return _depths(G, _levels(G, target, cutoff, backward=True))


def single_source_shortest_path(G: Numbered, source: Any, cutoff: float | None = None) -> Paths:
    return paths_of(G, _levels(G, source, cutoff, backward=False))


def _levels(G: Numbered, start: Any, cutoff: float | None, *, backward: bool) -> "gimv.Result":
    if start not in G:
        raise nx.NodeNotFound(f"{'Target' if backward else 'Source'} {start} is not in G")
    # NetworkX expands each level that is under the cutoff, so a fraction rounds up.
    limit = None if cutoff is None or cutoff >= len(G) else math.ceil(max(0, cutoff))
    return gimv.bfs(G.graph(backward=backward), source=G.vertex[start], depth_limit=limit)


def _depths(G: Numbered, found: "gimv.Result") -> dict[Hashable, int]:
    vertices, depths = nearest_first(found)
    return dict(zip(G.named(vertices), depths.tolist(), strict=True))


def bfs_layers(G: Numbered, sources: Any) -> Iterator[list[Hashable]]:
    first = list({sources} if sources in G else set(sources))
    for source in first:
        if source not in G:
            raise nx.NetworkXError(f"The node {source} is not in the graph.")
    if not first:
        return
    vertices, depths = nearest_first(gimv.bfs(G.graph(), source=G.vertices(first).tolist()))
    further = G.named(vertices[len(first) :])
    yield first
    for size in np.bincount(depths)[1:].tolist():
        yield list(islice(further, size))


def single_source_dijkstra_path_length(
    G: Numbered, source: Any, cutoff: float | None = None, weight: Any = "weight"
) -> dict[Hashable, float]:
    return multi_source_dijkstra_path_length(G, [source], cutoff, weight)


def multi_source_dijkstra_path_length(
    G: Numbered, sources: Any, cutoff: float | None = None, weight: Any = "weight"
) -> dict[Hashable, float]:
    return _lengths(G, _dijkstra(G, sources, cutoff, weight), sources, cutoff, weight)


def single_source_dijkstra_path(
    G: Numbered, source: Any, cutoff: float | None = None, weight: Any = "weight"
) -> Paths:
    paths: Paths = single_source_dijkstra(G, source, None, cutoff, weight)[1]
    return paths


def single_source_dijkstra(
    G: Numbered,
    source: Any,
    target: Any = None,
    cutoff: float | None = None,
    weight: Any = "weight",
) -> tuple[Any, Any]:
    found = _dijkstra(G, [source], cutoff, weight, G.vertex.get(target))
    lengths = _lengths(G, found, [source], cutoff, weight)
    if target is None:
        paths = paths_of(G, found)
        return lengths, {node: paths[node] for node in lengths}
    if target not in lengths:
        raise nx.NetworkXNoPath(f"No path to {target}.")
    return lengths[target], list(G.named(np.array(found.path(G.vertex[target]))))


def _dijkstra(
    G: Numbered, sources: Any, cutoff: float | None, weight: Any, target: int | None = None
) -> Any:
    if not sources:
        raise ValueError("sources must not be empty")
    for source in sources:
        if source not in G:
            raise nx.NodeNotFound(f"Node {source} not found in graph")
    reach = None if cutoff is None else max(0, cutoff)
    with handing_back():
        starts = G.vertices(sources).tolist()
        return gimv.sssp(G.graph(weight), source=starts, target=target, cutoff=reach)


def _lengths(
    G: Numbered, found: "gimv.Result", sources: Any, cutoff: float | None, weight: Any
) -> dict[Hashable, float]:
    vertices, distances = nearest_first(found)
    if weight is not None:
        distances = distances.astype(G.weights(weight).dtype)  # weights of 1.0 are counted as hops
    lengths = distances.tolist()
    within = len(lengths) if cutoff is None else bisect_right(lengths, cutoff)
    # The sources are first and within any cutoff, even beside nodes that are also at 0.
    starts: dict[Hashable, float] = dict.fromkeys(sources, 0)
    return starts | dict(zip(G.named(vertices[:within]), lengths, strict=False)) | starts


def paths_of(G: Numbered, found: "gimv.Result") -> Paths:
    """From the source to each node that was reached, nearest first."""
    parents = found.to_arrow()["predecessor"].fill_null(-1).to_pylist()
    paths: dict[int, list[Hashable]] = {-1: []}
    for vertex in (order := nearest_first(found)[0].tolist()):
        lacking = [vertex]  # along edges of weight 0, a parent may come later in the order
        while parents[lacking[-1]] not in paths:
            lacking.append(parents[lacking[-1]])
        for each in reversed(lacking):
            paths[each] = [*paths[parents[each]], G.nodes[each]]
    return {G.nodes[each]: paths[each] for each in order}


def nearest_first(found: "gimv.Result") -> tuple[Array, Array]:
    """The vertices that were reached, and their distances."""
    reached = found.to_arrow().select(["vertex", "distance"]).drop_null().sort_by("distance")
    return reached["vertex"].to_numpy(), reached["distance"].to_numpy()
