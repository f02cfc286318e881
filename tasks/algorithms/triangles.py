"""Counts the triangles at each vertex of an undirected graph, and the weight of their far sides.

Each is found once, from its corner of least degree: that vertex's earlier neighbours are looked up
among each other's earlier neighbours. Rows are in order of degree, so those lists are short even
for hubs.
"""

import numpy as np

from gimv.tasks.graph.store import Manifest
from gimv.tasks.operators.algorithm import Algorithm, Answer
from gimv.tasks.operators.context import Context
from gimv.tasks.operators.neighbourhoods import intersect


class Triangles(Algorithm):
    name = "triangles"
    columns = np.dtype([("triangles", "int64"), ("weight", "int64")])
    vertex_bytes = 16
    core_slowness = 6.0

    def passes(self, manifest: Manifest) -> float:
        """A row is read once for each of its vertex's later neighbours."""
        return max(manifest.arcs / max(2 * manifest.connected, 1), 1)

    def run(self, graph: Context) -> Answer:
        return Answer([intersect(graph)], 1)
