"""Reads degrees off a graph's offsets."""

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.jit import kernel
from gimv.tasks.graph.shard import LOOPS
from gimv.tasks.graph.store import StoredGraph
from gimv.tasks.graph.subrows import first_at_least


@kernel
def _find_loops(offsets: HostArray, columns: HostArray, first: int, loops: HostArray) -> None:
    for row in range(first, first + len(loops)):
        place = first_at_least(columns, offsets[row], offsets[row + 1], row)
        loops[row - first] = place < offsets[row + 1] and columns[place] == row


def held_loops(graph: StoredGraph) -> HostArray:
    """For each row that this host holds, 1 if it has a loop."""
    rows, (offsets, columns, _) = graph.held_rows, graph.held_csr("out")
    _find_loops(offsets, columns, rows.start, loops := np.zeros(rows.size, np.uint8))
    return loops


def count_ends(graph: StoredGraph) -> tuple[HostArray, HostArray, HostArray]:
    """By rank: the arcs that enter, those that leave, and the loops."""
    entering, leaving, loops = np.zeros((3, graph.manifest.vertices), np.int64)
    entering[: graph.manifest.connected] = np.diff(graph.offsets("in"))
    leaving[: graph.manifest.connected] = np.diff(graph.offsets("out"))
    if graph.manifest.self_loops:
        found = graph.open(LOOPS, np.uint8) if graph.is_shard else held_loops(graph)
        loops[: len(found)] = found
    return entering[graph.position], leaving[graph.position], loops[graph.position]
