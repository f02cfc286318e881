"""Bitmaps and lists of vertices on the CPU, and how kernels read rows.

Arrays come as addresses, 0 for none. Threads that run a kernel together take their work from
``tickets``, a counter that they share.
"""

from typing import Any

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.jit import (
    count_bits,
    fetch_add,
    fetch_or,
    inlined,
    int64,
    kernel,
    lowest_bit,
    pointer,
)
from gimv.tasks.devices.rows import Record

WORDS = 512  # of a bitmap, for each ticket


def address(array: HostArray | None) -> int:
    return 0 if array is None else int(array.ctypes.data)


def set_bits(words: HostArray) -> HostArray:
    """Ascending."""
    filled = np.flatnonzero(words)
    bits = np.flatnonzero(np.unpackbits(words[filled].view(np.uint8), bitorder="little"))
    found: HostArray = filled[bits >> 5] << 5 | bits & 31
    return found


@inlined
def words_at(place: int) -> Any:
    return pointer(place, np.uint32)


@inlined
def longs_at(place: int) -> Any:
    return pointer(place, np.int64)


@inlined
def take(tickets: int, size: int, count: int) -> tuple[int, int]:
    """The next ``size`` of ``count`` items. The range is empty when there are none left."""
    start = fetch_add(longs_at(tickets), 0, size)
    return start, min(start + size, count)


@inlined
def has(bits: Any, vertex: int) -> bool:
    return bool(int64(bits[vertex >> 5]) >> (vertex & 31) & 1)


@inlined
def claim(bits: Any, vertex: int) -> bool:
    """Set the bit, and say whether this thread was the one that did."""
    bit = 1 << (vertex & 31)
    return not has(bits, vertex) and not int64(fetch_or(bits, vertex >> 5, np.uint32(bit))) & bit


@inlined
def put_bit(bits: Any, vertex: int, value: bool) -> None:
    """For a thread that has the vertex's word to itself."""
    bits[vertex >> 5] = int64(bits[vertex >> 5]) & ~(1 << (vertex & 31)) | int64(value) << (
        vertex & 31
    )


@inlined
def row_at(rows: Record, item: int) -> tuple[int, int, int]:
    """The vertex, and where its arcs start and stop. One that is not among the rows is -1."""
    vertex = int64(words_at(rows[0])[item]) if rows[0] else (rows[5] & ~31) + item
    if not rows[5] <= vertex < rows[6]:
        return -1, 0, 0
    offsets, place = longs_at(rows[2]), item if rows[7] else vertex
    return vertex, offsets[place], offsets[place + 1]


@kernel
def mark(bits: int, vertices: int, count: int) -> None:
    words, listed = words_at(bits), words_at(vertices)
    for item in range(count):
        vertex = int64(listed[item])
        words[vertex >> 5] |= 1 << (vertex & 31)


@kernel
def collect(
    tickets: int, words: int, bits: int, known: int, frontier: int, degrees: int, queue: int
) -> tuple[int, int, int]:
    """With ``known``, list only what it lacks, which then goes into it and ``frontier``."""
    source, old, fresh = words_at(bits), words_at(known), words_at(frontier if known else bits)
    degree, listed = words_at(degrees), words_at(queue)
    total = arcs = widest = 0
    while True:
        start, stop = take(tickets, WORDS, words)
        if start >= stop:
            return total, arcs, widest
        count = 0
        for index in range(start, stop):
            if known:
                fresh[index] = source[index] & ~old[index]
                old[index] = source[index]
            count += count_bits(int64(fresh[index]))
        if not count:
            continue
        total, place = total + count, fetch_add(longs_at(tickets), 1, count)
        for index in range(start, stop):
            word = int64(fresh[index])
            while word:
                vertex = 32 * index + lowest_bit(word)
                word &= word - 1
                listed[place] = vertex
                place += 1
                arcs += int64(degree[vertex])
                widest = max(widest, int64(degree[vertex]))
