"""NetworkX's three kinds of components."""

from collections.abc import Hashable, Iterator

import numpy as np

import gimv
from gimv._networkx.numbered import Array, Numbered, column


def connected_components(G: Numbered) -> Iterator[set[Hashable]]:
    yield from _components(G, strong=False)


def weakly_connected_components(G: Numbered) -> Iterator[set[Hashable]]:
    yield from _components(G, strong=False)


def strongly_connected_components(G: Numbered) -> Iterator[set[Hashable]]:
    yield from _components(G, strong=True)


def _components(G: Numbered, *, strong: bool) -> Iterator[set[Hashable]]:
    if not G:
        return
    labels = column(gimv.components(G.graph(), strong=strong), "component")
    # A label is a component's least vertex, so this numbers them in the order of their first nodes.
    firsts, component = np.unique(labels, return_inverse=True)
    count = len(firsts)
    vertices, starts = _grouped(component, count)
    members = list(G.named(vertices))
    for each in _sinks_first(component[G.src], component[G.dst], count) if strong else range(count):
        yield set(members[starts[each] : starts[each + 1]])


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
