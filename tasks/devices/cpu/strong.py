"""Strong components on the CPU: trimming and colouring, and Tarjan's method."""

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.jit import int64, kernel, lowest_bit
from gimv.tasks.devices.cpu.bitmap import WORDS, address, claim, longs_at, row_at, take, words_at
from gimv.tasks.devices.kernels import Labelling, Record
from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.graph.store import Csr

_TRIM, _SPREAD = int(Labelling.TRIM), int(Labelling.SPREAD)
_DONE = NO_VERTEX  # above every number of a visit


@kernel
def settle(tickets: int, labels: int, count: int, first: int, second: int, label: int) -> None:
    labelled = words_at(labels)
    while True:
        start, stop = take(tickets, WORDS, (count + 31) // 32)
        if start >= stop:
            return
        for index in range(start, stop):
            both = int64(words_at(first)[index] & words_at(second)[index])
            while both:
                vertex = 32 * index + lowest_bit(both)
                both &= both - 1
                if vertex < count and labelled[vertex] == NO_VERTEX:
                    labelled[vertex] = label


@kernel
def sweep(
    tickets: int, size: int, rows: Record, how: int, labels: int, colours: int, changed: int
) -> None:
    """Each thread writes only its own vertices, and may see the others' changes or not."""
    label, colour, columns = words_at(labels), words_at(colours), words_at(rows[3])
    while True:
        first, last = take(tickets, size, rows[1])
        if first >= last:
            return
        for item in range(first, last):
            vertex, start, stop = row_at(rows, item)
            if vertex < 0 or label[vertex] != NO_VERTEX:
                continue
            if how == _SPREAD:
                least = colour[vertex]
                for arc in range(start, stop):
                    if label[int64(columns[arc])] == NO_VERTEX:
                        least = min(least, colour[int64(columns[arc])])
                if least < colour[vertex]:
                    colour[vertex] = least
                    claim(words_at(changed), vertex)
                continue
            sought = NO_VERTEX if how == _TRIM else int64(colour[vertex])
            found = sought == vertex
            while start < stop and not found:
                found = columns[start] != vertex and label[int64(columns[start])] == sought
                start += 1
            if found != (how == _TRIM):
                label[vertex] = vertex if how == _TRIM else sought
                claim(words_at(changed), vertex)


@kernel
def tarjan(
    offsets: int, columns: int, labels: int, count: int, lows: int, members: int, frames: int
) -> None:
    """``lows`` is 0 before a vertex's visit, and then the least visit it is known to reach.

    A frame is a vertex with the number of its visit, and then its next arc.
    """
    starts, ends, label = longs_at(offsets), words_at(columns), words_at(labels)
    low, stack, frame = words_at(lows), words_at(members), longs_at(frames)
    for vertex in range(count):
        low[vertex] = 0 if label[vertex] == NO_VERTEX else _DONE
    visits = stacked = depth = 0
    for root in range(count):
        if low[root]:
            continue
        visits += 1
        vertex, visit, least, arc = root, visits, visits, starts[root]
        low[root] = visit
        while True:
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


def label_depth_first(csr: Csr, labels: HostArray) -> None:
    """Label every vertex that has no label, in linear time, on this thread."""
    count = len(labels)
    lows, members, frames = (
        np.empty(count, np.uint32),
        np.empty(count, np.uint32),
        np.empty((count, 2), np.int64),
    )
    graph = address(csr.offsets), address(csr.columns)
    tarjan(*graph, address(labels), count, address(lows), address(members), address(frames))
