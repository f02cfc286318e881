"""What a breadth-first search needs on the CPU beside advance and find.

Its thin levels have a kernel of their own, because a vertex joins the queue as soon as it is met.
The general `walk` merges a whole level first, and is slower for that.
"""

import numpy as np

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.compiler.jit import int64, kernel, pointer, prefetch
from gimv.tasks.devices.cpu.bitmap import address, has, longs_at, row_at, take, words_at
from gimv.tasks.devices.rows import Record
from gimv.tasks.graph.store import Csr

ROWS = 1 << 12  # for each ticket, when every row is looked at
WALKED_VERTICES = 1 << 22  # between looks at whether the run has been stopped


@kernel
def legacy_expand(
    tickets: int, rows: Record, frontier: int, updating: int, visited: int, tree: int, depth: int
) -> None:
    masked, marked = pointer(frontier, np.uint8), pointer(updating, np.uint8)
    seen, entries, columns = pointer(visited, np.uint8), longs_at(tree), words_at(rows[3])
    while True:
        first, last = take(tickets, ROWS, rows[1])
        if first >= last:
            return
        for item in range(first, last):
            if masked[(rows[5] & ~31) + item]:
                vertex, start, stop = row_at(rows, item)
                for arc in range(start, stop):
                    if not seen[int64(columns[arc])]:
                        entries[int64(columns[arc])] = depth << 32 | vertex
                        marked[int64(columns[arc])] = 1


@kernel
def walk_levels(
    offsets: int,
    columns: int,
    connected: int,
    visited: int,
    queue: int,
    end: int,
    tree: int,
    is_listed: bool,
    depth: int,
    limit: int,
    most: int,
) -> tuple[int, int, int, int]:
    starts, ends, bits = longs_at(offsets), words_at(columns), words_at(visited)
    listed, entries = words_at(queue), longs_at(tree)
    first = explored = 0
    while first < end < first + most + 1 and depth < limit and first < WALKED_VERTICES:
        arcs, last = 0, end
        for item in range(first, last):
            vertex = min(int64(listed[item]), connected)
            arcs += starts[min(vertex + 1, connected)] - starts[vertex]
            prefetch(ends, starts[vertex])
        if first and arcs + last - first > most:
            break
        depth, explored = depth + 1, explored + arcs
        for item in range(first, last):
            vertex = min(int64(listed[item]), connected)
            for arc in range(starts[vertex], starts[min(vertex + 1, connected)]):
                other = int64(ends[arc])
                if not has(bits, other):
                    bits[other >> 5] |= 1 << (other & 31)
                    listed[end] = other
                    end += 1
                    prefetch(starts, other)
                    if tree:
                        entries[end - 1 if is_listed else other] = depth << 32 | vertex
        first = last
    return depth, first, end, explored


def walk(
    csr: Csr,
    visited: HostArray,
    queue: HostArray,
    count: int,
    tree: HostArray | None,
    depths: range,
    most: int,
    *,
    is_listed: bool = False,
) -> tuple[int, Span, int]:
    """On this thread, push the queue's first ``count``, and then levels of up to ``most`` load.

    What it finds is added to the queue. Returns the depth, the last level there, and the arcs read.
    A tree that ``is_listed`` is in the order of the queue, so a short walk touches few pages.
    """
    graph = address(csr.offsets), address(csr.columns), len(csr.offsets) - 1
    state = address(visited), address(queue), count, address(tree)
    depth, first, end, arcs = walk_levels(
        *graph, *state, is_listed, depths.start, depths.stop, max(most, count)
    )
    return depth, Span(first, end), arcs
