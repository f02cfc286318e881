"""The operator that unites sets along arcs: each vertex has a sketch of a set of vertices.

It has kernels of its own because a sweep would read every arc's 128 bytes in every step. These read
only the sketches that have changed. When few have, one core pushes them, and reads no other row.
"""

import numpy as np

from gimv.tasks.arrays import HostArray, Span, chunks
from gimv.tasks.devices.cpu.bitmap import address
from gimv.tasks.devices.cpu.sketches import measure_touched, push_sketches
from gimv.tasks.devices.operator_kernels import PIECE_ITEMS, SKETCH_BYTES
from gimv.tasks.graph.store import Side
from gimv.tasks.operators.context import Context
from gimv.tasks.operators.vertices import select

TARGETS = 8 * SKETCH_BYTES  # that an exact sketch has bits for
THIN = 3  # one core pushes along an arc in the time that each thread scans so many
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
        self._listed = np.empty(0, np.int64)  # those that changed
        self._pushed: int | None = None  # arcs, if the last step was thin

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
        if self._pushed is None:
            flags = grown.array[: graph.manifest.connected]
            graph.kernels.measure_sketches(self.old, self.new, sizes, flags, self._exact)
            select(graph.everyone, lambda v: grown[v] != 0, into=self._changed)
            self._listed = graph.on_host(self._changed.listed()[1]).astype(np.int64)
        else:
            listed = np.empty(min(self._pushed, graph.manifest.connected), np.int64)
            arrays = address(self.old), address(self.new), address(sizes)
            count = measure_touched(self._changed.array, *arrays, listed, int(self._exact))
            self._listed = listed[:count]
        return self._listed, graph.on_host(sizes)[self._listed]

    def unite(self, side: Side = "out") -> None:
        """Each sketch takes in those of the vertices in its row of that side, as last measured."""
        graph = self._graph
        graph.check()
        if graph.is_on_cores and self._push_if_thin(side):
            return
        if self._pushed is not None:
            self._pushed = None
            self._changed.add(self._listed.astype(np.uint32))
        for rows in graph.rows.everything([side], graph.check):
            graph.kernels.merge_sketches(rows, self.old, self.new, self._changed.array, self._exact)
        graph.peers.gather(self.new, Span(*(SKETCH_BYTES * row for row in graph.rows.mine)))

    def _push_if_thin(self, side: Side) -> bool:
        """Between this and `measure`, the bitmap of changes has the vertices that were sent to."""
        graph, senders = self._graph, self._listed
        most = graph.manifest.connected + graph.manifest.arcs
        most //= THIN * graph.device.pool.threads
        if 2 * len(senders) > most:
            return False
        offsets, columns, _ = graph.stored.incoming if side == "out" else graph.stored.outgoing
        if len(senders) + (arcs := int((offsets[senders + 1] - offsets[senders]).sum())) > most:
            return False
        if self._pushed is None:
            self._changed.reset()
        arrays = address(self.old), address(self.new), address(self._changed.array)
        push_sketches(senders, offsets, columns, *arrays, int(self._exact))
        self._pushed = arcs
        return True

    def _clear(self) -> None:
        self._pushed = None
        for array in (self.old, self.new):
            self._graph.device.fill(array, 0)

    def _set(self, places: HostArray, values: HostArray) -> None:
        self.new[self._graph.device.upload(places)] = self._graph.device.upload(values)
