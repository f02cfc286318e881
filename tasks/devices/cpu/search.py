"""The levels of a breadth-first search on the CPU."""

import numpy as np

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.compiler.jit import int64, kernel, lowest_bit, pointer, prefetch
from gimv.tasks.devices.cpu.bitmap import address, claim, has, longs_at, row_at, take, words_at
from gimv.tasks.devices.kernels import Record
from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.graph.store import Csr

ROWS = 1 << 12  # for each ticket, when every row is looked at
AHEAD = 8  # rows: their arcs are fetched while earlier ones are read
WALKED_VERTICES = 1 << 22  # between looks at whether the run has been stopped


@kernel
def push(tickets: int, size: int, rows: Record, visited: int, tree: int, depth: int) -> None:
    bits, entries, columns = words_at(visited), longs_at(tree), words_at(rows[3])
    while True:
        first, last = take(tickets, size, rows[1])
        if first >= last:
            return
        for item in range(first, last):
            prefetch(columns, row_at(rows, min(item + AHEAD, last - 1))[1])
            vertex, start, stop = row_at(rows, item)
            for arc in range(start, stop):
                if claim(bits, int64(columns[arc])) and tree:
                    entries[int64(columns[arc])] = depth << 32 | vertex


@kernel
def pull(
    tickets: int, rows: Record, visited: int, frontier: int, firsts: int, tree: int, depth: int
) -> None:
    """Over whole words of ``visited``, which therefore no other thread writes."""
    bits, parents, entries = words_at(visited), words_at(frontier), longs_at(tree)
    offsets, columns, base = longs_at(rows[2]), words_at(rows[3]), rows[5] & ~31
    while True:
        first, last = take(tickets, ROWS, rows[1])
        if first >= last:
            return
        words = range((base + first) >> 5, (base + last + 31) >> 5)
        for index in words:
            unvisited, found = int64(bits[index]) ^ NO_VERTEX, 0
            while unvisited:
                vertex = 32 * index + lowest_bit(unvisited)
                unvisited &= unvisited - 1
                if rows[5] <= vertex < rows[6] and has(parents, int64(words_at(firsts)[vertex])):
                    found |= 1 << (vertex & 31)
                    if tree:
                        entries[vertex] = depth << 32 | int64(words_at(firsts)[vertex])
            bits[index] |= found
        for index in words:
            ahead = int64(bits[index + 1]) ^ NO_VERTEX if 32 * index + 64 <= rows[6] else 0
            while ahead:
                prefetch(columns, offsets[32 * index + 32 + lowest_bit(ahead)])
                ahead &= ahead - 1
            word = int64(bits[index])
            unvisited = word ^ NO_VERTEX
            while unvisited:
                vertex = 32 * index + lowest_bit(unvisited)
                unvisited &= unvisited - 1
                if not rows[5] <= vertex < rows[6]:
                    continue
                for arc in range(offsets[vertex], offsets[vertex + 1]):
                    if has(parents, int64(columns[arc])):
                        word |= 1 << (vertex & 31)
                        if tree:
                            entries[vertex] = depth << 32 | int64(columns[arc])
                        break
            bits[index] = word


@kernel
def finish(tickets: int, tree: int, count: int, rank: int, degrees: int, limit: int) -> int:
    halves, ranks, degree = words_at(tree), words_at(rank), words_at(degrees)
    arcs = 0
    while True:
        first, last = take(tickets, ROWS, count)
        if first >= last:
            return arcs
        for vertex in range(first, last):
            if halves[2 * vertex] != NO_VERTEX:
                halves[2 * vertex] = ranks[int64(halves[2 * vertex])]
            arcs += int64(degree[vertex]) * (halves[2 * vertex + 1] < limit)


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
                        entries[other] = depth << 32 | vertex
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
) -> tuple[int, Span, int]:
    """On this thread, push the queue's first ``count``, and then levels of up to ``most`` load.

    What it finds is added to the queue. Returns the depth, the last level there, and the arcs read.
    """
    graph = address(csr.offsets), address(csr.columns), len(csr.offsets) - 1
    state = address(visited), address(queue), count, address(tree)
    depth, first, end, arcs = walk_levels(
        *graph, *state, depths.start, depths.stop, max(most, count)
    )
    return depth, Span(first, end), arcs
