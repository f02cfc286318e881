"""NetworkX's three kinds of components."""

from collections.abc import Hashable, Iterator
from itertools import islice

import numpy as np

import gimv
from gimv._networkx.numbered import Numbered, column


def connected_components(G: Numbered) -> Iterator[set[Hashable]]:
    yield from _components(G, strong=False)


def weakly_connected_components(G: Numbered) -> Iterator[set[Hashable]]:
    yield from _components(G, strong=False)


def strongly_connected_components(G: Numbered) -> Iterator[set[Hashable]]:
    yield from _components(G, strong=True)


def _components(G: Numbered, *, strong: bool) -> Iterator[set[Hashable]]:
    """A label is a component's least vertex, so they come in the order of their first nodes."""
    if not G:
        return
    labels = column(gimv.components(G.graph(), strong=strong), "component")
    members, sizes = G.named(np.argsort(labels, kind="stable")), np.bincount(labels)
    for size in sizes[sizes > 0].tolist():
        yield set(islice(members, size))
