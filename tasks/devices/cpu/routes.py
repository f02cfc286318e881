"""Searches on one core that stop when they have their answer, and touch nothing else.

A search is the address of a table of words, which these constants index. It has two words for each
vertex, both 0 until that is reached: `GREATEST` less its distance, and its parent. Distances are
as in `dijkstra`. A kernel returns 0 when it has finished, and otherwise asks to be called again.
"""

from typing import Any

import numpy as np

from gimv.tasks.compiler.jit import inlined, int64, kernel, pointer, prefetch, reinterpret
from gimv.tasks.devices.cpu.bitmap import longs_at, words_at
from gimv.tasks.devices.cpu.dijkstra import INT64, TOO_FAR, extended
from gimv.tasks.devices.cpu.heap import remove_least, rise
from gimv.tasks.devices.operator_kernels import GREATEST
from gimv.tasks.graph.edges import NO_VERTEX

OFFSETS, COLUMNS, WEIGHTS, KIND, CONNECTED = range(5)  # its rows; without weights, each is 1
LABELS, TOUCHED, COUNT = range(5, 8)  # the vertices' words, and a list of those that are reached
HEAP, SIZE, CAPACITY = range(8, 11)
LOAD = 11  # the vertices and arcs that it has visited
CUTOFF, FOUND = 12, 13  # the greatest distance that is wanted, and how many targets are found
BEST, MEETING = (
    14,
    15,
)  # of two searches, in the forward one: the shortest path that they have met on
WORDS = 16
SETTLED = 1 << 32  # in the word of the parent
LANDMARK_LANES = 16  # of float32 for each vertex, which make a cache line
STEP_LOAD = 1 << 20  # between looks at whether the run has been stopped

# The address of the lanes, or 0, and the most by which rounding can have raised a difference.
Landmarks = tuple[int, float]


@inlined
def _distance(search: Any, vertex: int) -> int:
    return int64(GREATEST - longs_at(search[LABELS])[2 * vertex])


@inlined
def _is_settled(search: Any, vertex: int) -> bool:
    return bool(longs_at(search[LABELS])[2 * vertex + 1] >= SETTLED)


@inlined
def _row(search: Any, vertex: int) -> tuple[int, int]:
    offsets, last = longs_at(search[OFFSETS]), search[CONNECTED]
    return offsets[min(vertex, last)], offsets[min(vertex + 1, last)]


@inlined
def _sum(search: Any, first: int, second: int) -> int:
    if search[KIND] == INT64:
        return first + min(second, TOO_FAR - first)
    total = reinterpret(first, np.float64) + reinterpret(second, np.float64)
    return int64(reinterpret(total, np.int64))


@inlined
def _offer(search: Any, distance: int, arc: int) -> int:
    if not search[WEIGHTS]:
        return distance + 1
    return int64(extended(distance, search[WEIGHTS], search[KIND], arc))


@inlined
def _reach(search: Any, vertex: int, distance: int, parent: int, key: int) -> None:
    label = longs_at(search[LABELS] + 16 * vertex)
    if not label[0]:
        words_at(search[TOUCHED])[search[COUNT]] = vertex
        search[COUNT] += 1
    label[0], label[1] = GREATEST - distance, parent
    search[SIZE] += 1
    rise(longs_at(search[HEAP]), search[SIZE], key, vertex)
    prefetch(words_at(search[COLUMNS]), _row(search, vertex)[0])


@inlined
def _nearest(search: Any) -> int:
    return int64(longs_at(search[HEAP])[3])


@inlined
def _drop_settled(search: Any) -> bool:
    """From the top of the heap. Returns whether any vertex is left."""
    heap = longs_at(search[HEAP])
    while search[SIZE] and _is_settled(search, heap[3]):
        remove_least(heap, search[SIZE])
        search[SIZE] -= 1
    return bool(search[SIZE])


@inlined
def _degree(search: Any, vertex: int) -> int:
    start, stop = _row(search, vertex)
    return stop - start


@inlined
def _settle(search: Any, vertex: int) -> None:
    remove_least(longs_at(search[HEAP]), search[SIZE])
    search[SIZE] -= 1
    longs_at(search[LABELS])[2 * vertex + 1] |= SETTLED


@inlined
def _are_found(search: Any, targets: Any, count: int, is_breadth_first: bool) -> bool:
    """Breadth first, a vertex has its last distance as soon as it has any."""
    while search[FOUND] < count:
        target = int64(targets[search[FOUND]])
        if _distance(search, target) == GREATEST or not (
            is_breadth_first or _is_settled(search, target)
        ):
            return False
        search[FOUND] += 1
    return True


@inlined
def _key(search: Any, distance: int, vertex: int, target: int, landmarks: Landmarks) -> int:
    """With landmarks, the bits of a float: no path through the vertex to the target is shorter."""
    if not landmarks[0]:
        return distance
    here = pointer(landmarks[0] + 4 * LANDMARK_LANES * vertex, np.float32)
    there = pointer(landmarks[0] + 4 * LANDMARK_LANES * target, np.float32)
    most = 0  # the bits of floats that are not negative sort as they do
    for lane in range(LANDMARK_LANES):
        most = max(most, reinterpret(there[lane] - here[lane], np.int32))
    left = max(np.float64(reinterpret(np.int32(most), np.float32)) - landmarks[1], 0.0)
    length = np.float64(distance) if search[KIND] == INT64 else reinterpret(distance, np.float64)
    return int64(reinterpret(length + left, np.int64))


@kernel
def begin(table: int, sources: int, count: int, cutoff: int) -> None:
    """Forget the last search. The heap must have room for the ``sources``."""
    search = longs_at(table)
    labels, touched = longs_at(search[LABELS]), words_at(search[TOUCHED])
    for index in range(search[COUNT]):
        labels[2 * int64(touched[index])] = labels[2 * int64(touched[index]) + 1] = 0
    search[COUNT] = search[SIZE] = search[LOAD] = search[FOUND] = 0
    search[CUTOFF], search[BEST], search[MEETING] = cutoff, GREATEST, -1
    for index in range(count):
        _reach(search, int64(words_at(sources)[index]), 0, NO_VERTEX, 0)


@kernel
def settle(table: int, targets: int, count: int, ties: bool, landmarks: Landmarks) -> int:
    """Settle vertices up to the cutoff, or until ``count`` targets are, with any that tie.

    ``landmarks`` guide it to one target, as A* does. To go on, it needs as much room in the heap
    as it returns.
    """
    search, wanted = longs_at(table), words_at(targets)
    columns, enough = words_at(search[COLUMNS]), search[LOAD] + STEP_LOAD
    target = int64(wanted[0]) if count else 0
    is_breadth_first = not search[WEIGHTS] and not landmarks[0]
    while _drop_settled(search):
        vertex = _nearest(search)
        here, (start, stop) = _distance(search, vertex), _row(search, vertex)
        if here > search[CUTOFF]:
            break
        if search[LOAD] > enough or search[SIZE] + stop - start > search[CAPACITY]:
            return int64(search[SIZE] + stop - start)
        _settle(search, vertex)
        if search[FOUND] < count and _are_found(search, wanted, count, is_breadth_first):
            search[CUTOFF] = -1
            for index in range(count if ties else 0):
                search[CUTOFF] = max(search[CUTOFF], _distance(search, int64(wanted[index])))
        if here + (not search[WEIGHTS]) > search[CUTOFF]:  # then every arc leads too far
            stop = start
        search[LOAD] += 1 + stop - start
        for arc in range(start, stop):
            other, offer = int64(columns[arc]), _offer(search, here, arc)
            if offer < _distance(search, other) and offer <= search[CUTOFF]:
                _reach(search, other, offer, vertex, _key(search, offer, other, target, landmarks))
    return 0


@kernel
def meet(forward: int, backward: int) -> int:
    """Settle from both ends, each time where that leaves the lesser load, until `BEST` is best.

    The ends must differ. To go on, both need as much room in their heaps as it returns.
    """
    ahead, behind = longs_at(forward), longs_at(backward)
    enough = ahead[LOAD] + behind[LOAD] + STEP_LOAD
    while _drop_settled(ahead) and _drop_settled(behind):
        first, last = _nearest(ahead), _nearest(behind)
        # Any path that they have not met on has an arc between two vertices that are not settled.
        least = _sum(ahead, _distance(ahead, first), _distance(behind, last))
        if least + (not ahead[WEIGHTS]) >= ahead[BEST]:
            break
        turn = behind[LOAD] + _degree(behind, last) < ahead[LOAD] + _degree(ahead, first)
        search, opposite = (
            longs_at(backward if turn else forward),
            longs_at(forward if turn else backward),
        )
        vertex = last if turn else first
        here, (start, stop) = _distance(search, vertex), _row(search, vertex)
        if ahead[LOAD] + behind[LOAD] > enough or search[SIZE] + stop - start > search[CAPACITY]:
            return int64(search[SIZE] + stop - start)
        _settle(search, vertex)
        search[LOAD] += 1 + stop - start
        for arc in range(start, stop):
            other, offer = int64(words_at(search[COLUMNS])[arc]), _offer(search, here, arc)
            if offer < _distance(search, other):
                _reach(search, other, offer, vertex, offer)
                rest = _distance(opposite, other)
                if rest != GREATEST and _sum(search, offer, rest) < ahead[BEST]:
                    ahead[BEST], ahead[MEETING] = _sum(search, offer, rest), other
    return 0


@kernel
def trace(table: int, vertex: int, path: int) -> int:
    """List the vertex and its ancestors. Returns how many they are."""
    labels, count = longs_at(longs_at(table)[LABELS]), 0
    while vertex != NO_VERTEX:
        words_at(path)[count] = vertex
        vertex, count = labels[2 * vertex + 1] & NO_VERTEX, count + 1
    return count
