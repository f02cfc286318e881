"""NetworkX's communities, modularity and cores."""

import operator
from collections.abc import Callable, Hashable, Mapping
from itertools import chain
from typing import Any

import networkx as nx
from networkx.algorithms.community.quality import NotAPartition

import gimv
from gimv._networkx.components import groups_of
from gimv._networkx.errors import handing_back
from gimv._networkx.numbered import Numbered, column

Communities = list[set[Hashable]]
Cores = Mapping[Any, int]


def louvain_communities(
    G: Numbered,
    weight: Any = "weight",
    resolution: float = 1,
    threshold: float = 1e-7,
    max_level: None = None,
    seed: Any = None,
) -> Communities:
    return _communities(G, gimv.louvain, weight, resolution, seed)


def leiden_communities(
    G: Numbered,
    weight: Any = "weight",
    resolution: float = 1,
    max_level: None = None,
    seed: Any = None,
    *,
    metric: str = "modularity",
    theta: float = 0.01,
) -> Communities:
    """NetworkX passes ``metric`` and ``theta`` from 3.7 on, and had only modularity before."""
    return _communities(G, gimv.leiden, weight, resolution, seed)


def _communities(G: Numbered, find: Any, weight: Any, resolution: float, seed: Any) -> Communities:
    if not G:
        return []
    with handing_back():
        found = find(G.graph(weight, "sum"), resolution=resolution, seed=seed.randrange(1 << 31))
    return groups_of(G, column(found, "community"))


def modularity(
    G: Numbered, communities: Any, weight: Any = "weight", resolution: float = 1
) -> float:
    if not (len(G.src) and (weight is None or G.weights(weight).any())):
        raise NotImplementedError("the graph has no weight to share")
    if weight is not None and (G.weights(weight) < 0).any():  # before a generator is used up
        raise NotImplementedError("gimv takes no negative weights")
    with handing_back():
        graph = G.graph(weight, "sum")
        groups = [[G.vertex.get(node, -1) for node in each] for each in communities]
        if sorted(chain.from_iterable(groups)) != list(range(len(G))):
            raise NotAPartition("the graph", communities)
        return gimv.modularity(graph, groups, resolution=resolution)


def core_number(G: Numbered) -> dict[Hashable, int]:
    if (G.src == G.dst).any():
        raise nx.NetworkXNotImplemented("Input graph has self loops which is not permitted")
    return G.by_node(column(gimv.core_number(G.graph()), "core_number")) if G else {}


def k_core(G: Numbered, k: int | None = None, core_number: Cores | None = None) -> Any:
    return _by_core(G, operator.ge, k, core_number)


def k_shell(G: Numbered, k: int | None = None, core_number: Cores | None = None) -> Any:
    return _by_core(G, operator.eq, k, core_number)


def k_crust(G: Numbered, k: int | None = None, core_number: Cores | None = None) -> Any:
    return _by_core(G, operator.lt if k is None else operator.le, k, core_number)


def _by_core(
    G: Numbered, keeps: Callable[[int, int], bool], k: int | None, cores: Cores | None
) -> Any:
    """By default, ``k`` is the greatest core number."""
    cores = core_number(G) if cores is None else cores
    bound = max(cores.values()) if k is None else k
    return G.whole.subgraph(node for node, core in cores.items() if keeps(core, bound)).copy()
