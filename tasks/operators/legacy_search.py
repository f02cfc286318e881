"""Harish and Narayanan 2007, as Rodinia has it: every level looks at every vertex, twice.

It is the baseline of the benchmarks, so it keeps that method's own kernels.
"""

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.functions import Field
from gimv.tasks.devices.operator_kernels import Masks
from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.operators.context import Context


def legacy_search(graph: Context, tree: Field, sources: HostArray, limit: int) -> int:
    """Fill the tree as a `Search` does, and return its depth."""
    vertices, roots = graph.manifest.vertices, graph.device.upload(sources)
    frontier, updating, visited = (
        graph.array(name, "uint8", vertices) for name in Masks._fields[:3]
    )
    masks = Masks(frontier, updating, visited, graph.device.empty(1, np.uint8))
    for mask in masks:
        mask.fill(0)
    frontier[roots] = visited[roots] = 1
    tree.array[roots] = NO_VERTEX
    for depth in range(1, limit + 1):
        graph.check()
        if graph.is_watched:
            graph.note(depth - 1, int(graph.device.xp.count_nonzero(frontier)))
        masks.more.fill(0)
        for rows in graph.rows.everything(["out"], graph.check):
            graph.kernels.legacy_expand(masks, tree.array, rows, depth)
        graph.peers.fold(updating, "maximum")
        graph.kernels.legacy_update(masks)
        if not graph.peers.to_host(masks.more)[0]:
            return depth - 1
    return limit
