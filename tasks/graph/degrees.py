"""Reads degrees off a graph's offsets."""

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.jit import kernel
from gimv.tasks.graph.store import StoredGraph
from gimv.tasks.graph.subrows import first_at_least


@kernel
def _find_loops(offsets: HostArray, columns: HostArray, loops: HostArray) -> None:
    for row in range(len(offsets) - 1):
        place = first_at_least(columns, offsets[row], offsets[row + 1], row)
        loops[row] = place < offsets[row + 1] and columns[place] == row


def count_ends(graph: StoredGraph) -> tuple[HostArray, HostArray, HostArray]:
    """By rank: the arcs that enter, those that leave, and the loops."""
    entering, leaving, loops = np.zeros((3, graph.manifest.vertices), np.int64)
    entering[: graph.manifest.connected] = np.diff(graph.offsets("in"))
    leaving[: graph.manifest.connected] = np.diff(graph.offsets("out"))
    if graph.manifest.self_loops:
        _find_loops(graph.offsets("out"), graph.outgoing.columns, loops)
    return entering[graph.position], leaving[graph.position], loops[graph.position]
