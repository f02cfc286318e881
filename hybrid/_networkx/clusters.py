"""NetworkX's triangle counts and clustering coefficients, on undirected graphs."""

from collections.abc import Hashable
from typing import Any

import networkx as nx
import numpy as np

import gimv
from gimv._networkx.numbered import Numbered, column


def triangles(G: Numbered, nodes: Any = None) -> Any:
    if nodes is not None:
        _refuse_multigraph(G)
    return _measure(G, "triangles", nodes)


def clustering(G: Numbered, nodes: Any = None, weight: None = None) -> Any:
    _refuse_multigraph(G)
    return _measure(G, "clustering", nodes)


def average_clustering(
    G: Numbered, nodes: Any = None, weight: None = None, count_zeros: bool = True
) -> float:
    values = [each for each in clustering(G, nodes).values() if each or count_zeros]
    return float(sum(values) / len(values))


def transitivity(G: Numbered) -> float:
    _refuse_multigraph(G)
    closed = 2 * int(column(gimv.triangles(G.graph()), "triangles").sum()) if G else 0
    degrees = np.bincount(np.concatenate([ends[G.src != G.dst] for ends in (G.src, G.dst)]))
    return closed and closed / int((degrees * (degrees - 1)).sum())


def _refuse_multigraph(G: Numbered) -> None:
    if G.multigraph:
        raise nx.NetworkXNotImplemented("not implemented for multigraph type")


def _measure(G: Numbered, name: str, nodes: Any) -> Any:
    """A number for one node, or a dict for several or all. NetworkX's zero is always an int."""
    chosen = G.nodes if nodes is None else [nodes] if nodes in G else _present(G, nodes)
    if not chosen:
        return {}
    values = column(gimv.triangles(G.graph()), name)[G.vertices(chosen)].tolist()
    found = {node: value or 0 for node, value in zip(chosen, values, strict=True)}
    return found[nodes] if nodes in G else found


def _present(G: Numbered, nodes: Any) -> list[Hashable]:
    try:
        return [node for node in nodes if node in G.vertex]
    except TypeError as error:
        raise nx.NetworkXError(
            f"{nodes} is not a node in the graph, or a sequence of nodes."
        ) from error
