"""Counts the triangles at each vertex of an undirected graph.

Each is found once, from its corner of least degree: that vertex's earlier neighbours are looked up
among each other's earlier neighbours. Rows are in order of degree, so those lists are short even
for hubs. A vertex's value is two int64: its triangles, and the weight of their far sides.
"""

import numpy as np

from gimv.tasks.job import Needs
from gimv.tasks.layout import Block
from gimv.tasks.rows import RowShelf
from gimv.tasks.site import Site
from gimv.tasks.store import Manifest
from gimv.tasks.traversal.job import MaybeWeighted, Traversal, needs


class TriangleSpec(MaybeWeighted):
    """Any weights are small int64."""

    name = "triangles"

    def needs(self, manifest: Manifest) -> Needs:
        return needs(manifest, 4, 16, 8 * self.weighted)

    def open(self, site: Site, blocks: tuple[Block, ...]) -> Traversal:
        return _Triangles(site, self.shelf(site, blocks))


class _Triangles(Traversal):
    sides = ("out",)

    def __init__(self, site: Site, shelf: RowShelf) -> None:
        super().__init__(site, shelf, "triangles")
        self._counts = shelf.scratch("counts", 2 * self.manifest.vertices, np.int64)
        self.values = self._counts.view(np.uint32).reshape(-1, 4)

    def traverse(self) -> int:
        self.device.fill(self._counts, 0)
        for rows in self.holding.everything(self.sides, self.check):
            for others in self.holding.up_to("out", rows.rows.stop, self.check):
                self.mining.count_triangles(rows, others, self._counts)
        self.team.fold(self._counts, "add")
        return 1
