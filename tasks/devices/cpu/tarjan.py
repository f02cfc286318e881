"""Tarjan's method on one core. It is linear on long chains, where parallel steps are quadratic."""

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.jit import int64, kernel
from gimv.tasks.devices.cpu.bitmap import address, longs_at, take, words_at
from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.graph.store import Csr
from gimv.tasks.system.threads import Pool

VISITS = 1 << 12  # for each ticket: when there are none, the run has been stopped
_DONE = NO_VERTEX  # above every number of a visit


@kernel
def tarjan(
    tickets: int,
    offsets: int,
    columns: int,
    labels: int,
    count: int,
    lows: int,
    members: int,
    frames: int,
) -> None:
    """``lows`` is 0 before a vertex's visit, and then the least visit it is known to reach.

    A frame is a vertex with the number of its visit, and then its next arc.
    """
    starts, ends, label = longs_at(offsets), words_at(columns), words_at(labels)
    low, stack, frame = words_at(lows), words_at(members), longs_at(frames)
    for vertex in range(count):
        low[vertex] = 0 if label[vertex] == NO_VERTEX else _DONE
    visits = stacked = depth = allowed = 0
    for root in range(count):
        if low[root]:
            continue
        visits += 1
        vertex, visit, least, arc = root, visits, visits, starts[root]
        low[root] = visit
        while True:
            if visits > allowed:
                first, allowed = take(tickets, VISITS, count)
                if first >= allowed:
                    return
            stop, other = starts[vertex + 1], -1
            while arc < stop:
                reached = int64(low[int64(ends[arc])])
                if not reached:
                    other = int64(ends[arc])
                    break
                least = min(least, reached)
                arc += 1
            low[vertex] = least
            if other >= 0:
                frame[2 * depth], frame[2 * depth + 1] = visit << 32 | vertex, arc
                depth, visits = depth + 1, visits + 1
                vertex, visit, least, arc = other, visits, visits, starts[other]
                low[other] = visit
                continue
            if least < visit:
                stack[stacked] = vertex
                stacked += 1
            else:
                while stacked and low[int64(stack[stacked - 1])] >= visit:
                    stacked -= 1
                    low[int64(stack[stacked])], label[int64(stack[stacked])] = _DONE, vertex
                low[vertex], label[vertex] = _DONE, vertex
            if not depth:
                break
            depth -= 1
            vertex, visit, arc = (
                frame[2 * depth] & NO_VERTEX,
                frame[2 * depth] >> 32,
                frame[2 * depth + 1],
            )
            least = int64(low[vertex])


def label_depth_first(csr: Csr, labels: HostArray, pool: Pool) -> None:
    """Label every vertex that has no label, in linear time, on this thread."""
    count = len(labels)
    lows, members, frames = (
        np.empty(count, np.uint32),
        np.empty(count, np.uint32),
        np.empty((count, 2), np.int64),
    )
    graph = address(csr.offsets), address(csr.columns)
    arguments = *graph, address(labels), count, address(lows), address(members), address(frames)
    tickets = np.zeros(1, np.int64)
    pool.spread(lambda: tarjan(address(tickets), *arguments), 1, tickets)
