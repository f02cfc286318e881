"""Counts the triangles at each vertex of an undirected graph.

Each is found once, from its corner of least degree: that vertex's earlier neighbours are looked up
among each other's earlier neighbours. Rows are in order of degree, so those lists are short even
for hubs. A vertex's value is two int64: its triangles, and the weight of their far sides.
"""

from collections.abc import Iterator

import numpy as np

from gimv.tasks.arrays import HostArray, Span, cut_rows
from gimv.tasks.devices.protocol import Rows
from gimv.tasks.graph.layout import Block
from gimv.tasks.graph.store import Manifest
from gimv.tasks.memory.row_cache import RowCache
from gimv.tasks.operators.traversal import RowSpec, Traversal, needs
from gimv.tasks.worker.job import Needs
from gimv.tasks.worker.worker_graph import WorkerGraph

PARTS = 16  # between which it can pause
LEAST_PART_ARCS = 1 << 22
GPU_PART = 64  # times as many, or waiting for the end of each would show


class TriangleSpec(RowSpec):
    """Any weights are small int64."""

    name = "triangles"

    def needs(self, manifest: Manifest) -> Needs:
        return needs(manifest, 4, 16, 8 * self.weighted)

    def open(self, worker_graph: WorkerGraph, blocks: tuple[Block, ...]) -> Traversal:
        return _Triangles(worker_graph, self.cache(worker_graph, blocks))


class _Triangles(Traversal):
    sides = ("out",)

    def __init__(self, worker_graph: WorkerGraph, cache: RowCache) -> None:
        super().__init__(worker_graph, cache, "triangles")
        self._counts = cache.scratch("counts", 2 * self.manifest.vertices, np.int64)
        self.values = self._counts.view(np.uint32).reshape(-1, 4)

    def traverse(self) -> int:
        """Until the workers' counts are added up, only the leader's include the earlier rows."""
        counts, resumed = self._counts, self.pauses.resumed
        done = resumed["done"] if resumed else np.zeros(self.manifest.connected, bool)
        self.restore({"counts": counts}) if resumed else self.device.fill(counts, 0)
        while True:
            if not self.team.leads:
                self.device.fill(counts, 0)
            state = {"counts": counts, "done": done}
            for rows in self._parts(done):
                for others in self.holding.up_to("out", rows.rows.stop, self.check):
                    self.mining.count_triangles(rows, others, counts)
                self.team.to_host(counts[:1])  # waits for the device
                done[rows.rows.slice] = True
                if self.pauses.is_due(state):
                    break
            self.team.fold(counts, "add")
            for theirs, _ in self.team.share(done):
                done |= theirs
            if done.all():
                return 1
            self.pauses.offer(0, state)

    def _parts(self, done: HostArray) -> Iterator[Rows]:
        """This worker's rows that are not done. Each part would stream the other rows again."""
        arcs = max(self.manifest.arcs // PARTS, LEAST_PART_ARCS)
        if self.device.kind == "gpu":
            arcs = (
                max(arcs, GPU_PART * LEAST_PART_ARCS)
                if self.holding.is_whole
                else self.manifest.arcs
            )
        for rows in self.holding.everything(self.sides, self.check):
            first = rows.rows.start
            turns = first + np.flatnonzero(
                np.diff(done[rows.rows.slice], prepend=True, append=True)
            )
            for start, stop in turns.reshape(-1, 2).tolist():
                for part in cut_rows(self.graph.offsets("out"), Span(start, stop), arcs):
                    self.check()
                    offsets = rows.offsets[part.start - first : part.stop - first + 1]
                    yield rows._replace(rows=part, offsets=offsets)
