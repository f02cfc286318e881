"""Shortest paths on the CPU: the near-far method's rounds, and Dijkstra's method."""

from typing import Any

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.jit import (
    fetch_min,
    inlined,
    int64,
    kernel,
    lowest_bit,
    prefetch,
    reinterpret,
)
from gimv.tasks.devices.cpu import bitmap
from gimv.tasks.devices.cpu.bitmap import (
    WORDS,
    address,
    claim,
    longs_at,
    row_at,
    set_bits,
    take,
    words_at,
)
from gimv.tasks.devices.cpu.weights import FLOAT32, INT64, float_weight
from gimv.tasks.devices.kernels import TOO_FAR, UNREACHED, Record, Weights
from gimv.tasks.graph.store import Csr
from gimv.tasks.system.threads import Check

SETTLED = 1 << 22  # vertices, between looks at whether the run has been stopped


@inlined
def _extended(distance: int, weights: int, kind: int, arc: int) -> Any:
    if kind == INT64:
        return distance + min(longs_at(weights)[arc], TOO_FAR - distance)
    weight = float_weight(weights, kind, arc)
    return reinterpret(reinterpret(distance, np.float64) + weight, np.int64)


@kernel
def select(
    tickets: int,
    words: int,
    distances: int,
    frozen: int,
    stamps: int,
    improved: int,
    pending: int,
    frontier: int,
    stamp: int,
    bound: int,
) -> int:
    distance, copy, stamped = longs_at(distances), longs_at(frozen), words_at(stamps)
    better, waiting, near = words_at(improved), words_at(pending), words_at(frontier)
    least = UNREACHED
    while True:
        start, stop = take(tickets, WORDS, words)
        if start >= stop:
            return least
        for index in range(start, stop):
            fresh, chosen = int64(better[index]), 0
            left = word = fresh | int64(waiting[index])
            while left:
                bit = lowest_bit(left)
                left &= left - 1
                vertex = 32 * index + bit
                if fresh >> bit & 1:
                    stamped[vertex] = stamp
                if distance[vertex] < bound:
                    copy[vertex] = distance[vertex]
                    chosen |= 1 << bit
                else:
                    least = min(least, distance[vertex])
            better[index], waiting[index], near[index] = 0, word ^ chosen, chosen


@kernel
def relax(
    tickets: int, size: int, rows: Record, kind: int, distances: int, frozen: int, improved: int
) -> None:
    distance, columns = longs_at(distances), words_at(rows[3])
    while True:
        first, last = take(tickets, size, rows[1])
        if first >= last:
            return
        for item in range(first, last):
            vertex, start, stop = row_at(rows, item)
            here = longs_at(frozen)[max(vertex, 0)]
            for arc in range(start, stop):
                other, offer = int64(columns[arc]), _extended(here, rows[4], kind, arc)
                if offer < distance[other] and offer < fetch_min(distance, other, offer):
                    claim(words_at(improved), other)


@kernel
def adopt(
    tickets: int,
    size: int,
    rows: Record,
    kind: int,
    distances: int,
    stamps: int,
    rank: int,
    parents: int,
) -> None:
    distance, stamped, columns = longs_at(distances), words_at(stamps), words_at(rows[3])
    while True:
        first, last = take(tickets, size, rows[1])
        if first >= last:
            return
        for item in range(first, last):
            vertex, start, stop = row_at(rows, item)
            here = distance[max(vertex, 0)]
            for arc in range(start, stop):
                other = int64(columns[arc])
                tight = _extended(here, rows[4], kind, arc) == distance[other]
                if tight and (here < distance[other] or stamped[vertex] < stamped[other]):
                    words_at(parents)[other] = words_at(rank)[vertex]


@inlined
def _rise(heap: Any, place: int, key: int, vertex: int) -> None:
    """The heap is binary, from entry 1, and each entry is a key and then a vertex."""
    while place > 1 and key < heap[place & ~1]:
        heap[2 * place], heap[2 * place + 1] = heap[place & ~1], heap[place | 1]
        place >>= 1
    heap[2 * place], heap[2 * place + 1] = key, vertex


@inlined
def _remove_least(heap: Any, size: int) -> None:
    """The hole sinks to the bottom without a branch to mispredict, and the last entry fills it."""
    hole = 1
    while 2 * hole < size:
        child = 2 * hole + (heap[4 * hole + 2] < heap[4 * hole])
        heap[2 * hole], heap[2 * hole + 1] = heap[2 * child], heap[2 * child + 1]
        hole = child
    _rise(heap, hole, heap[2 * size], heap[2 * size + 1])


@kernel
def dijkstra(
    offsets: int,
    columns: int,
    weights: int,
    kind: int,
    distances: int,
    stamps: int,
    entries: int,
    size: int,
    most: int,
) -> tuple[int, int]:
    """Return the size of the heap, and the greatest stamp given."""
    starts, ends, heap = longs_at(offsets), words_at(columns), longs_at(entries)
    distance, stamped, latest = longs_at(distances), words_at(stamps), 0
    for _ in range(SETTLED):
        if not 0 < size <= most:
            break
        here, vertex = heap[2], heap[3]
        _remove_least(heap, size)
        size -= 1
        if here > distance[vertex]:
            continue
        stamp = int64(stamped[vertex]) + 1
        latest = max(latest, stamp)
        for arc in range(starts[vertex], starts[vertex + 1]):
            other, offer = int64(ends[arc]), _extended(here, weights, kind, arc)
            if offer < distance[other]:
                distance[other], stamped[other] = offer, stamp
                size += 1
                _rise(heap, size, offer, other)
                prefetch(ends, starts[other])
                prefetch(longs_at(weights), starts[other] >> (kind == FLOAT32))
    return size, latest


def settle_in_order(
    csr: Csr,
    kind: Weights,
    distances: HostArray,
    stamps: HostArray,
    pending: HostArray,
    most: int,
    check: Check,
) -> int:
    """Dijkstra's method from the pending vertices, until its heap has ``most`` more entries.

    What is left is pending again. Returns the greatest stamp given.
    """
    connected, waiting = len(csr.offsets) - 1, set_bits(pending)
    waiting = waiting[waiting < connected]
    waiting = waiting[distances[waiting].argsort(kind="stable")]  # what is sorted is a heap
    size, most, latest = len(waiting), most + len(waiting), 0
    heap = np.empty((most + connected + 1, 2), np.int64)  # only what it reaches takes memory
    heap[1 : size + 1] = np.column_stack([distances[waiting], waiting])
    while 0 < size <= most:
        check()
        graph = address(csr.offsets), address(csr.columns), address(csr.weights), int(kind)
        size, stamp = dijkstra(
            *graph, address(distances), address(stamps), address(heap), size, most
        )
        latest = max(latest, stamp)
    keys, vertices = heap[1 : size + 1].T
    left = vertices[keys == distances[vertices]].astype(np.uint32)
    pending.fill(0)
    bitmap.mark(address(pending), address(left), len(left))
    return latest
