"""NetworkX's three kinds of components."""

from collections.abc import Hashable, Iterator
from itertools import pairwise
from typing import Any

import networkx as nx
import numpy as np

import gimv
from gimv._networkx.numbered import Array, Numbered, column


def connected_components(G: Numbered) -> Iterator[set[Hashable]]:
    yield from _components(G, strong=False)


def weakly_connected_components(G: Numbered) -> Iterator[set[Hashable]]:
    yield from _components(G, strong=False)


def strongly_connected_components(G: Numbered) -> Iterator[set[Hashable]]:
    yield from _components(G, strong=True)


def number_connected_components(G: Numbered) -> int:
    return _count(G, strong=False)


def number_weakly_connected_components(G: Numbered) -> int:
    return _count(G, strong=False)


def number_strongly_connected_components(G: Numbered) -> int:
    return _count(G, strong=True)


def is_connected(G: Numbered) -> bool:
    return _is_one(G, strong=False)


def is_weakly_connected(G: Numbered) -> bool:
    return _is_one(G, strong=False)


def is_strongly_connected(G: Numbered) -> bool:
    return _is_one(G, strong=True)


def node_connected_component(G: Numbered, n: Any) -> set[Hashable]:
    vertex, labels = G.vertex[n], _labels(G, strong=False)
    return set(G.named(np.flatnonzero(labels == labels[vertex])))


def groups_of(G: Numbered, labels: Array) -> list[set[Hashable]]:
    """A label is a group's least vertex, so they come in the order of their first nodes."""
    firsts, group = np.unique(labels, return_inverse=True)
    vertices, starts = _grouped(group, len(firsts))
    members = list(G.named(vertices))
    return [set(members[start:stop]) for start, stop in pairwise(starts)]


def _labels(G: Numbered, *, strong: bool) -> Array:
    return column(gimv.components(G.graph(), strong=strong), "component") if G else np.empty(0, int)


def _count(G: Numbered, *, strong: bool) -> int:
    return int(np.count_nonzero(_labels(G, strong=strong) == np.arange(len(G))))


def _is_one(G: Numbered, *, strong: bool) -> bool:
    if not G:
        raise nx.NetworkXPointlessConcept("Connectivity is undefined for the null graph.")
    return _count(G, strong=strong) == 1


def _components(G: Numbered, *, strong: bool) -> list[set[Hashable]]:
    groups = groups_of(G, labels := _labels(G, strong=strong))
    if not strong:
        return groups
    number = np.unique(labels, return_inverse=True)[1]
    return [groups[each] for each in _sinks_first(number[G.src], number[G.dst], len(groups))]


def _sinks_first(src: Array, dst: Array, count: int) -> Iterator[int]:
    """Each component after all that it leads to. `nx.condensation` numbers them by this order."""
    between = src != dst
    arcs, starts = _grouped(src[between], count)
    heads = dst[between][arcs].tolist()
    seen = [False] * count
    path = [(-1, iter(range(count)))]  # from a root that leads to every component
    while path:
        for head in path[-1][1]:
            if not seen[head]:
                seen[head] = True
                path.append((head, iter(heads[starts[head] : starts[head + 1]])))
                break
        else:
            finished, _ = path.pop()
            if path:
                yield finished


def _grouped(keys: Array, count: int) -> tuple[Array, list[int]]:
    """The positions in order of key, and where each key's run of them starts and ends."""
    ends = np.bincount(keys, minlength=count).cumsum()
    return np.argsort(keys, kind="stable"), [0, *ends.tolist()]
