"""The operator that unites sets along arcs: each vertex has a sketch of a set of vertices.

It has kernels of its own because a sweep would read every arc's 128 bytes in every step. These read
only the sketches that have changed.
"""

import numpy as np

from gimv.tasks.arrays import HostArray, chunks
from gimv.tasks.devices.operator_kernels import PIECE_ITEMS, SKETCH_BYTES
from gimv.tasks.graph.store import Side
from gimv.tasks.operators.context import Context
from gimv.tasks.operators.vertices import select

TARGETS = 8 * SKETCH_BYTES  # that an exact sketch has bits for
STANDARD_ERROR = 1.04 / SKETCH_BYTES**0.5  # of an estimated size, as a fraction of it


class Sketches:
    """For each vertex with arcs, HyperLogLog's registers or, if ``exact``, a bit a target."""

    def __init__(self, graph: Context, exact: bool) -> None:
        self._graph, self._exact = graph, exact
        nbytes = SKETCH_BYTES * graph.manifest.connected
        self.old, self.new = (graph.array(name, np.uint8, nbytes) for name in ("old", "new"))
        self._sizes, self._grown = (
            graph.field("sizes", "float32"),
            graph.field("grown", "uint32", 0),
        )
        self._changed = graph.subset("changed")

    def seed_everyone(self) -> None:
        """Each vertex enters its own sketch, by a hash of its rank."""
        self._clear()
        for part in chunks(self._graph.manifest.connected, PIECE_ITEMS):
            bits = self._graph.stored.rank[part.slice].astype(np.uint64) + np.uint64(1)
            for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
                bits *= np.uint64(factor)
                bits ^= bits >> np.uint64(31)
            registers = (bits >> np.uint64(57)).astype(np.int64)
            runs = np.bitwise_count(bits ^ (bits - np.uint64(1)))  # the trailing zeros, and 1
            self._set(SKETCH_BYTES * np.arange(*part) + registers, runs)

    def seed_targets(self, targets: HostArray) -> None:
        """Each target enters its own sketch, as its own bit."""
        self._clear()
        bits = np.arange(targets.size)
        self._set(
            SKETCH_BYTES * targets.astype(np.int64) + bits // 8, (1 << bits % 8).astype(np.uint8)
        )

    def measure(self) -> tuple[HostArray, HostArray]:
        """The vertices whose sketches have grown since this was last called, and their sizes."""
        graph, grown, sizes = self._graph, self._grown, self._sizes.array
        flags = grown.array[: graph.manifest.connected]
        graph.kernels.measure_sketches(self.old, self.new, sizes, flags, self._exact)
        select(graph.everyone, lambda v: grown[v] != 0, into=self._changed)
        vertices = graph.on_host(self._changed.listed()[1]).astype(np.int64)
        return vertices, graph.on_host(sizes)[vertices]

    def unite(self, side: Side = "out") -> None:
        """Each sketch takes in those of the vertices in its row of that side, as last measured."""
        graph = self._graph
        graph.check()
        for rows in graph.rows.everything([side], graph.check):
            graph.kernels.merge_sketches(rows, self.old, self.new, self._changed.array, self._exact)
        if self._exact:
            graph.peers.fold(self.new.view(np.uint64), "bitwise_or")
        else:
            graph.peers.fold(self.new, "maximum")

    def _clear(self) -> None:
        for array in (self.old, self.new):
            self._graph.device.fill(array, 0)

    def _set(self, places: HostArray, values: HostArray) -> None:
        self.new[self._graph.device.upload(places)] = self._graph.device.upload(values)
