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


def single_source_shortest_path_length(
    G: Numbered, source: Any, cutoff: float | None = None
) -> dict[Hashable, int]:
    if source not in G:
        raise nx.NodeNotFound(f"Source {source} is not in G")
    # NetworkX expands each level that is under the cutoff, so a fraction rounds up.
    limit = None if cutoff is None or cutoff >= len(G) else math.ceil(max(0, cutoff))
    found = gimv.bfs(G.graph(), source=G.vertex[source], depth_limit=limit)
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
    if source not in G.vertex:
        raise nx.NodeNotFound(f"Node {source} not found in graph")
    with handing_back():
        found = gimv.sssp(G.graph(weight), source=G.vertex[source])
    vertices, distances = nearest_first(found)
    if weight is not None:
        distances = distances.astype(G.weights(weight).dtype)  # weights of 1.0 are counted as hops
    lengths = distances.tolist()
    within = len(lengths) if cutoff is None else bisect_right(lengths, cutoff)
    # The source is first and within any cutoff, even beside nodes that are also at 0.
    result: dict[Hashable, float] = {source: 0}
    result.update(zip(G.named(vertices[:within]), lengths, strict=False))
    result[source] = 0
    return result


def nearest_first(found: "gimv.Result") -> tuple[Array, Array]:
    """The vertices that were reached, and their distances."""
    reached = found.to_arrow().select(["vertex", "distance"]).drop_null().sort_by("distance")
    return reached["vertex"].to_numpy(), reached["distance"].to_numpy()
