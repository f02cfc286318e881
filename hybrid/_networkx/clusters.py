"""NetworkX's triangle counts and clustering coefficients, on undirected graphs."""

from collections.abc import Hashable
from typing import Any

import networkx as nx

import gimv
from gimv._networkx.numbered import Numbered, column


def triangles(G: Numbered, nodes: Any = None) -> Any:
    if nodes is not None:
        _refuse_multigraph(G)
    return _measure(G, "triangles", nodes)


def clustering(G: Numbered, nodes: Any = None, weight: None = None) -> Any:
    _refuse_multigraph(G)
    return _measure(G, "clustering", nodes)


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
