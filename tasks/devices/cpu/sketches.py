"""Merging and measuring sketches of sets of vertices on the CPU."""

import math

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.jit import (
    count_bits,
    inlined,
    int64,
    kernel,
    lowest_bit,
    pointer,
    prefetch,
)
from gimv.tasks.devices.cpu.bitmap import has, longs_at, row_at, take, words_at
from gimv.tasks.devices.operator_kernels import SKETCH_BYTES
from gimv.tasks.devices.rows import Record

ROWS = 256  # for each ticket
AHEAD = 8  # arcs
_LONGS = SKETCH_BYTES // 8
_ONE = 1 << 55  # so that a sum over all registers fits
_SCALE = 0.7213 / (1 + 1.079 / SKETCH_BYTES) * SKETCH_BYTES**2  # Flajolet et al. 2007


@inlined
def merge(mine: int, theirs: int, exact: int) -> None:
    into, other = pointer(mine, np.uint8), pointer(theirs, np.uint8)
    if exact:
        for byte in range(SKETCH_BYTES):
            into[byte] |= other[byte]
    else:
        for byte in range(SKETCH_BYTES):
            into[byte] = max(into[byte], other[byte])


@inlined
def measure(vertex: int, old: int, new: int, sizes: int, exact: int) -> bool:
    """Whether its sketch has grown. If so, the old one catches up."""
    before, after = longs_at(old + SKETCH_BYTES * vertex), longs_at(new + SKETCH_BYTES * vertex)
    differences = 0
    for index in range(_LONGS):
        differences |= before[index] ^ after[index]
    if not differences:
        return False
    for index in range(_LONGS):
        before[index] = after[index]
    if exact:
        bits = 0
        for index in range(_LONGS):
            bits += count_bits(after[index])
        pointer(sizes, np.float32)[vertex] = bits
        return True
    zeros = total = 0  # a sum of integers can be vectorized
    for index in range(SKETCH_BYTES):
        register = int64(pointer(new + SKETCH_BYTES * vertex, np.uint8)[index])
        zeros += register == 0
        total += _ONE >> min(register, 63)
    size = _SCALE * _ONE / total
    if zeros and size <= 2.5 * SKETCH_BYTES:  # few members: count the empty registers
        size = SKETCH_BYTES * math.log(SKETCH_BYTES / zeros)
    pointer(sizes, np.float32)[vertex] = size
    return True


@kernel
def merge_sketches(
    tickets: int, rows: Record, old: int, new: int, changed: int, exact: int
) -> None:
    columns, end = words_at(rows[3]), longs_at(rows[2])[rows[6]]
    while True:
        first, last = take(tickets, ROWS // 8, rows[1])
        if first >= last:
            return
        for item in range(first, last):
            vertex, start, stop = row_at(rows, item)
            for arc in range(start, stop):
                ahead, other = int64(columns[min(arc + AHEAD, end - 1)]), int64(columns[arc])
                if has(words_at(changed), ahead):
                    prefetch(longs_at(old), _LONGS * ahead)
                    prefetch(longs_at(old), _LONGS * ahead + 8)
                if has(words_at(changed), other):
                    merge(new + SKETCH_BYTES * vertex, old + SKETCH_BYTES * other, exact)


@kernel
def measure_sketches(
    tickets: int, count: int, old: int, new: int, sizes: int, grown: int, exact: int
) -> None:
    while True:
        first, last = take(tickets, ROWS, count)
        if first >= last:
            return
        for vertex in range(first, last):
            words_at(grown)[vertex] = measure(vertex, old, new, sizes, exact)


@kernel
def push_sketches(
    senders: HostArray,
    offsets: HostArray,
    columns: HostArray,
    old: int,
    new: int,
    touched: int,
    exact: int,
) -> None:
    """Merges each sender's sketch into those of its row, and sets their bits in ``touched``."""
    for sender in senders:
        for arc in range(offsets[sender], offsets[sender + 1]):
            vertex = int64(columns[arc])
            merge(new + SKETCH_BYTES * vertex, old + SKETCH_BYTES * sender, exact)
            words_at(touched)[vertex >> 5] |= 1 << (vertex & 31)


@kernel
def measure_touched(
    touched: HostArray, old: int, new: int, sizes: int, grown: HostArray, exact: int
) -> int:
    """Empties the bitmap, and lists those that have grown. Returns how many."""
    count = 0
    for index in range(len(touched)):
        word, touched[index] = int64(touched[index]), 0
        while word:
            vertex = 32 * index + lowest_bit(word)
            word &= word - 1
            if measure(vertex, old, new, sizes, exact):
                grown[count] = vertex
                count += 1
    return count
