"""A directed graph's outgoing side from its incoming one, which is faster than sorting again.

Rows are read in order, so each new row comes out sorted. Threads take ranges of columns. Their
writes are scattered, so this is only for arcs that all fit in memory.
"""

from itertools import pairwise

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.building.context import BuildContext
from gimv.tasks.building.order import Build
from gimv.tasks.building.sort import graph_bytes
from gimv.tasks.compiler.jit import int64, kernel, pointer
from gimv.tasks.graph.subrows import first_at_least

LEAST_ARCS = 1 << 19  # for a thread
ROWS_PER_CALL = 1 << 16  # between looks at whether the build has been stopped


@kernel
def _scatter(
    offsets: HostArray,
    columns: HostArray,
    rows: tuple[int, int],
    mine: tuple[int, int],
    places: HostArray,
    addresses: tuple[int, int, int],
    words: int,
) -> None:
    """With no addresses it only counts. A weight is moved as ``words`` 32-bit words."""
    targets, weights, moved = (
        pointer(addresses[0], np.uint32),
        pointer(addresses[1], np.uint32),
        pointer(addresses[2], np.uint32),
    )
    for row in range(rows[0], rows[1]):
        start = first_at_least(columns, offsets[row], offsets[row + 1], mine[0])
        for arc in range(start, first_at_least(columns, start, offsets[row + 1], mine[1])):
            column = columns[np.uint64(arc)]
            place = int64(places[column])
            places[column] = place + 1
            if addresses[0]:
                targets[place] = row
                for word in range(words):
                    moved[place * words + word] = weights[arc * words + word]


def transpose(context: BuildContext, build: Build) -> bool:
    """Return False, having done nothing, if memory is short."""
    if context.is_frugal or graph_bytes(build) > context.memory:
        return False
    folder, pool, dtype = context.folder(build.graph), context.pool, build.edges.weight_dtype
    offsets, columns = folder.open("in-offsets", np.int64), folder.open("in-columns", np.uint32)
    starts = folder.open("out-starts", np.int64)  # with repeats, but near enough to divide the work
    parts = min(pool.threads, len(columns) // LEAST_ARCS + 1)
    cuts = starts.searchsorted([int(starts[-1]) * part // parts for part in range(parts)]).tolist()
    ranges, places = list(pairwise([*cuts, len(offsets) - 1])), np.zeros(len(offsets) - 1, np.int64)

    def sweep(addresses: tuple[int, int, int], words: int) -> None:
        def one(mine: tuple[int, int]) -> None:
            for first in range(0, len(places), ROWS_PER_CALL):
                context.check()
                rows = first, min(first + ROWS_PER_CALL, len(places))
                _scatter(offsets, columns, rows, mine, places, addresses, words)

        pool.each(one, ranges)

    sweep((0, 0, 0), 0)
    ends = folder.allocate("out-offsets", len(offsets), np.int64, pool)
    np.cumsum(places, out=ends[1:])
    places[:] = ends[:-1]
    targets = folder.allocate("out-columns", len(columns), np.uint32, pool)
    if dtype is None:
        sweep((targets.ctypes.data, 0, 0), 0)
    else:
        weights = folder.open("in-weights", dtype)
        moved = folder.allocate("out-weights", len(columns), dtype, pool)
        sweep((targets.ctypes.data, weights.ctypes.data, moved.ctypes.data), weights.itemsize // 4)
    return True
