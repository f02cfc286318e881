"""A NetworkX graph as arrays, and the gimv graphs that are built from them."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import chain, compress
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import gimv

Array = NDArray[Any]
Merge = Literal["min", "sum"]


class Numbered:
    """A snapshot in which vertex ``i`` is ``nodes[i]``. An undirected edge is held once.

    ``attributes`` maps each edge attribute to keep to its default. NetworkX keeps the snapshot in
    the graph's cache until the graph changes. One that must keep all attributes holds the ``whole``
    graph instead.
    """

    def __init__(self, graph: Any, attributes: Mapping[Any, Any], *, whole: bool = False) -> None:
        self.whole: Any = graph if whole else None
        self.nodes: list[Hashable] = list(graph)
        self.vertex = {node: vertex for vertex, node in enumerate(self.nodes)}
        self.directed: bool = graph.is_directed()
        self.multigraph: bool = graph.is_multigraph()
        self._built: dict[tuple[Any, Merge, bool], gimv.Graph] = {}

        rows = dict(graph.adjacency())
        src = np.repeat(self.vertices(rows), [len(row) for row in rows.values()])
        dst = self.vertices(chain.from_iterable(rows.values()))
        kept = np.full(len(src), True) if self.directed else src <= dst
        self.src, self.dst = src[kept], dst[kept]
        data: list[Any] = []
        if attributes or self.multigraph:
            every = chain.from_iterable(row.values() for row in rows.values())
            data = list(compress(every, kept.tolist()))
        if self.multigraph:
            repeats = np.fromiter(map(len, data), np.intp)
            self.src, self.dst = self.src.repeat(repeats), self.dst.repeat(repeats)
            data = [edge for parallel in data for edge in parallel.values()]
        self._weights = {
            name: _weights([edge.get(name, default) for edge in data])
            for name, default in attributes.items()
        }

    def __len__(self) -> int:
        return len(self.nodes)

    def __contains__(self, node: Any) -> bool:
        try:
            return node in self.vertex
        except TypeError:
            return False

    def __getstate__(self) -> dict[str, Any]:
        """Pickling or deep-copying a NetworkX graph takes its cache along, but not the workers."""
        return {**vars(self), "_built": {}}

    def vertices(self, nodes: Iterable[Hashable]) -> Array:
        return np.fromiter(map(self.vertex.__getitem__, nodes), np.int32)

    def named(self, vertices: Array) -> Iterator[Hashable]:
        return map(self.nodes.__getitem__, vertices.tolist())

    def by_node(self, values: Array) -> dict[Hashable, Any]:
        return dict(zip(self.nodes, values.tolist(), strict=True))

    def weights(self, name: Any) -> Array:
        if name not in self._weights:
            self._weights[name] = Numbered(self.whole, {name: 1}).weights(name)
        return self._weights[name]

    def graph(
        self, weight: Any = None, merge: Merge = "min", *, backward: bool = False
    ) -> "gimv.Graph":
        """With parallel edges merged. Without ``weight``, each of them weighs 1."""
        if weight is not None and (self.weights(weight) == 1).all():
            weight = None
        key = (weight, merge if self.multigraph else "min", backward and self.directed)
        if key not in self._built:
            self._built[key] = self._build(*key)
        return self._built[key]

    def _build(self, weight: Any, merge: Merge, backward: bool) -> "gimv.Graph":
        import pandas as pd  # slow to load, and most calls that NetworkX offers are declined

        edges = (
            {"src": self.dst, "dst": self.src} if backward else {"src": self.src, "dst": self.dst}
        )
        if weight is not None:
            weights = self.weights(weight)
            edges["weight"] = weights.astype(np.float64) if merge == "sum" else weights
        return gimv.read(
            pd.DataFrame(edges, copy=False),
            directed=self.directed,
            vertices=range(len(self)),
            duplicates=merge,
        )


def column(result: "gimv.Result", name: str) -> Array:
    values: Array = result.to_arrow()[name].to_numpy()
    return values


def _weights(values: list[Any]) -> Array:
    """NotImplementedError is how a backend hands a call back to NetworkX."""
    inexact = [kind for kind in set(map(type, values)) if not issubclass(kind, Integral)]
    for kind in inexact:
        if not issubclass(kind, float | np.floating):
            raise NotImplementedError(f"gimv takes no weights of type {kind.__name__}")
    try:
        weights = np.array(values, np.float64 if inexact else np.int64)
    except OverflowError:
        raise NotImplementedError("gimv takes no weights beyond 64 bits") from None
    if not np.isfinite(weights).all():
        raise NotImplementedError("gimv takes no infinite or NaN weights")
    return weights
