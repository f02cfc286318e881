"""NetworkX's centralities that follow shortest paths."""

from collections.abc import Hashable
from typing import Any

import gimv
from gimv._networkx.errors import handing_back
from gimv._networkx.numbered import Numbered, column


def betweenness_centrality(
    G: Numbered,
    k: int | None = None,
    normalized: bool = True,
    weight: Any = None,
    endpoints: bool = False,
    seed: Any = None,
) -> dict[Hashable, float]:
    """NetworkX has made a generator of the ``seed``, so both draw the same sources."""
    if not G:
        return {}
    with handing_back():
        scores = gimv.betweenness(G.graph(weight), k=k, normalized=normalized, seed=seed or 0)
    return G.by_node(column(scores, "betweenness"))


def closeness_centrality(
    G: Numbered, u: None = None, distance: Any = None, wf_improved: bool = True, *, sp: None = None
) -> dict[Hashable, float]:
    return _closeness(G, distance, harmonic=False)


def harmonic_centrality(
    G: Numbered, nbunch: None = None, distance: Any = None, sources: None = None
) -> dict[Hashable, float]:
    return _closeness(G, distance, harmonic=True)


def _closeness(G: Numbered, distance: Any, *, harmonic: bool) -> dict[Hashable, float]:
    if not G:
        return {}
    with handing_back():
        scores = gimv.closeness(G.graph(distance), harmonic=harmonic)
    return G.by_node(column(scores, "closeness"))
