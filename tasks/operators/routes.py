"""Dijkstra's search on one core, whose cost follows what it touches and not the graph's size."""

import mmap
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gimv.tasks.arrays import DType, HostArray
from gimv.tasks.devices.cpu import routes as kernels
from gimv.tasks.devices.cpu.bitmap import address
from gimv.tasks.devices.cpu.dijkstra import WEIGHT_TYPES
from gimv.tasks.devices.operator_kernels import GREATEST
from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.graph.store import Csr

VERTEX_BYTES = 40  # of a search that reaches everything, with a typical heap
FIRST_CAPACITY = 1 << 12
NOWHERE = np.empty(0, np.uint32)


class Route(NamedTuple):
    distance: int  # or a float's bits; `GREATEST` if there is no path
    path: HostArray
    load: int  # the vertices and arcs that were visited to find it


class Search:
    """It can be used again and again. Vertices are positions, and arrays of them are uint32."""

    def __init__(self, rows: Csr, vertices: int, weighted: bool) -> None:
        self._rows, weights = rows, rows.weights if weighted else None
        self._labels = _untouched(2 * vertices, np.int64).reshape(-1, 2)
        self._touched, self._path = (_untouched(vertices, np.uint32) for _ in range(2))
        self._heap = np.empty((1, 2), np.int64)
        self._words = np.zeros(kernels.WORDS, np.int64)
        self._words[: kernels.COUNT] = (
            *map(address, (rows.offsets, rows.columns, weights)),
            WEIGHT_TYPES.index("int64" if weights is None else weights.dtype.name),
            len(rows.offsets) - 1,
            *map(address, (self._labels, self._touched)),
        )
        self._table = address(self._words)

    @property
    def load(self) -> int:
        return int(self._words[kernels.LOAD])

    def spread(
        self,
        sources: HostArray,
        targets: HostArray = NOWHERE,
        *,
        cutoff: int = GREATEST,
        ties: bool = False,
        landmarks: kernels.Landmarks = (0, 0.0),
        gives_up: Callable[[int], bool] = lambda load: False,
    ) -> bool:
        """Until the cutoff, or until the targets are settled and any ``ties`` with the furthest.

        Returns whether it finished: it ``gives_up`` between steps, by its load.
        """
        self._begin(sources, cutoff)
        while room := kernels.settle(self._table, address(targets), len(targets), ties, landmarks):
            if gives_up(self.load):
                return False
            self._make_room(room)
        return True

    def settled(self) -> tuple[HostArray, HostArray, HostArray]:
        """Those vertices, their distances and their parents."""
        touched = self._touched[: self._words[kernels.COUNT]]
        vertices = touched[self._labels[touched, 1] >= kernels.SETTLED]
        nearness, parents = self._labels[vertices].T
        return vertices, GREATEST - nearness, (parents & NO_VERTEX).astype(np.uint32)

    def route_to(self, target: int) -> Route:
        """After `spread` has been given that target."""
        if not (nearness := int(self._labels[target, 0])):
            return Route(GREATEST, NOWHERE, self.load)
        return Route(GREATEST - nearness, self._ancestors(target)[::-1].copy(), self.load)

    def meet(self, backward: "Search", ends: HostArray) -> Route:
        """Between two vertices that differ. ``backward`` has the arcs that enter."""
        self._begin(ends[:1], GREATEST)
        backward._begin(ends[1:], GREATEST)
        while room := kernels.meet(self._table, backward._table):
            self._make_room(room)
            backward._make_room(room)
        distance, meeting = self._words[[kernels.BEST, kernels.MEETING]].tolist()
        path = NOWHERE
        if meeting >= 0:
            path = np.concatenate([self._ancestors(meeting)[:0:-1], backward._ancestors(meeting)])
        return Route(distance, path, self.load + backward.load)

    def _begin(self, sources: HostArray, cutoff: int) -> None:
        self._make_room(len(sources))
        kernels.begin(self._table, address(sources), len(sources), cutoff)

    def _make_room(self, entries: int) -> None:
        if entries >= len(self._heap):
            held, self._heap = self._heap, np.empty((2 * entries + FIRST_CAPACITY, 2), np.int64)
            self._heap[: len(held)] = held
            self._words[[kernels.HEAP, kernels.CAPACITY]] = address(self._heap), len(self._heap) - 1

    def _ancestors(self, vertex: int) -> HostArray:
        return self._path[: kernels.trace(self._table, vertex, address(self._path))]


def _untouched(count: int, dtype: DType) -> HostArray:
    """Zeros that cost nothing until they are used. NumPy's would come in huge pages."""
    memory = mmap.mmap(-1, count * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY)
    return np.frombuffer(memory, dtype)
