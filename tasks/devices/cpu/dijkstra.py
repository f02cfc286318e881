"""Dijkstra's method on one core, for when the rounds of an advance would be too thin to pay.

A distance is an int64, or the bits of a float64, which sort as it does.
"""

from typing import Any

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.jit import inlined, int64, kernel, pointer, prefetch, reinterpret
from gimv.tasks.devices.cpu import bitmap
from gimv.tasks.devices.cpu.bitmap import address, longs_at, set_bits, words_at
from gimv.tasks.devices.cpu.heap import remove_least, rise
from gimv.tasks.devices.operator_kernels import GREATEST
from gimv.tasks.graph.store import Csr
from gimv.tasks.system.threads import Check

TOO_FAR = GREATEST - 1  # where a sum of integer weights stops
WEIGHT_TYPES = "int64", "float32", "float64"
INT64, FLOAT32 = 0, 1
SETTLED = 1 << 22  # vertices, between looks at whether the run has been stopped


@inlined
def extended(distance: int, weights: int, kind: int, arc: int) -> Any:
    if kind == INT64:
        return distance + min(longs_at(weights)[arc], TOO_FAR - distance)
    if kind == FLOAT32:
        weight = np.float64(pointer(weights, np.float32)[arc])
    else:
        weight = pointer(weights, np.float64)[arc]
    return reinterpret(reinterpret(distance, np.float64) + weight, np.int64)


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
    goal: tuple[int, int, int],
) -> tuple[int, int, bool]:
    """Return the size of the heap, the greatest stamp given, and whether it is past the goal.

    That is a cutoff, the address of some targets, and their number.
    """
    starts, ends, heap = longs_at(offsets), words_at(columns), longs_at(entries)
    distance, stamped, latest = longs_at(distances), words_at(stamps), 0
    (cutoff, targets, count), found = goal, 0
    for _ in range(SETTLED):
        if not 0 < size <= most:
            break
        here, vertex = heap[2], heap[3]
        while found < count and distance[words_at(targets)[found]] < here:
            found += 1
        if here > cutoff or 0 < count == found:
            return size, latest, True
        remove_least(heap, size)
        size -= 1
        if here > distance[vertex]:
            continue
        stamp = int64(stamped[vertex]) + 1
        latest = max(latest, stamp)
        for arc in range(starts[vertex], starts[vertex + 1]):
            other, offer = int64(ends[arc]), extended(here, weights, kind, arc)
            if offer < distance[other]:
                distance[other], stamped[other] = offer, stamp
                size += 1
                rise(heap, size, offer, other)
                prefetch(ends, starts[other])
                prefetch(longs_at(weights), starts[other] >> (kind == FLOAT32))
    return size, latest, False


def settle_in_order(
    csr: Csr,
    distances: HostArray,
    stamps: HostArray,
    pending: HostArray,
    most: int,
    check: Check,
    cutoff: int = GREATEST,
    targets: HostArray | None = None,
) -> int:
    """Dijkstra's method from the pending vertices, until its heap has ``most`` more entries.

    Outdated ones are dropped instead, if they are most of it. What is left is pending again.
    It goes no further than the ``cutoff``, or than the furthest of the ``targets``. Returns the
    greatest stamp given.
    """
    assert csr.weights is not None
    kind = WEIGHT_TYPES.index(csr.weights.dtype.name)
    connected, waiting = len(csr.offsets) - 1, set_bits(pending)
    waiting = waiting[waiting < connected]
    waiting = waiting[distances[waiting].argsort(kind="stable")]  # what is sorted is a heap
    size, most, latest = len(waiting), most + len(waiting), 0
    heap = np.empty((most + connected + 1, 2), np.int64)  # only what it reaches takes memory
    heap[1 : size + 1] = np.column_stack([distances[waiting], waiting])
    goal, is_past = (cutoff, address(targets), 0 if targets is None else len(targets)), False
    while 0 < size <= most and not is_past:
        check()
        graph = address(csr.offsets), address(csr.columns), address(csr.weights), kind
        size, stamp, is_past = dijkstra(
            *graph, address(distances), address(stamps), address(heap), size, most, goal
        )
        latest = max(latest, stamp)
        if size > most and len(live := _live(heap[1 : size + 1], distances)) < most // 2:
            size = len(live)
            heap[1 : size + 1] = live[live[:, 0].argsort()]
    left = _live(heap[1 : size + 1], distances)[:, 1].astype(np.uint32)
    pending.fill(0)
    bitmap.mark(address(pending), address(left), len(left))
    return latest


def _live(entries: HostArray, distances: HostArray) -> HostArray:
    live: HostArray = entries[entries[:, 0] == distances[entries[:, 1]]]
    return live
