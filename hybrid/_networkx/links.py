"""NetworkX's link prediction, for given pairs in an undirected graph without loops."""

from collections.abc import Collection, Hashable, Iterator

import networkx as nx
import numpy as np

import gimv
from gimv._networkx.numbered import Numbered, column

Pairs = Collection[tuple[Hashable, Hashable]]
Scores = Iterator[tuple[Hashable, Hashable, float]]


def jaccard_coefficient(G: Numbered, ebunch: Pairs | None = None) -> Scores:
    return _scores(G, ebunch, "jaccard")


def adamic_adar_index(G: Numbered, ebunch: Pairs | None = None) -> Scores:
    return _scores(G, ebunch, "adamic-adar")


def _scores(G: Numbered, pairs: Pairs | None, measure: str) -> Scores:
    assert pairs is not None  # or the call was declined
    if absent := [node for pair in pairs for node in pair if node not in G]:
        raise nx.NodeNotFound(f"Node {absent[0]} not in G.")
    ends = G.vertices(node for u, v in pairs for node in (u, v)).reshape(-1, 2)
    if (G.src == G.dst).any() or (ends[:, 0] == ends[:, 1]).any():
        raise NotImplementedError("gimv ignores loops, and pairs no node with itself")
    found = (
        column(gimv.similarity(G.graph(), measure=measure, pairs=ends), "score")
        if len(ends)
        else np.empty(0)
    )
    return ((u, v, score) for (u, v), score in zip(pairs, found.tolist(), strict=True))
