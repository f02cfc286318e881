"""Merging and measuring sketches of sets of vertices on the CPU."""

import math

import numpy as np

from gimv.tasks.compiler.jit import count_bits, int64, kernel, pointer, prefetch, reinterpret
from gimv.tasks.devices.cpu.bitmap import has, longs_at, row_at, take, words_at
from gimv.tasks.devices.operator_kernels import SKETCH_BYTES
from gimv.tasks.devices.rows import Record

ROWS = 256  # for each ticket
AHEAD = 8  # arcs
_LONGS = SKETCH_BYTES // 8
_SCALE = 0.7213 / (1 + 1.079 / SKETCH_BYTES) * SKETCH_BYTES**2  # Flajolet et al. 2007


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
            mine = pointer(new + SKETCH_BYTES * vertex, np.uint8)
            for arc in range(start, stop):
                ahead = int64(columns[min(arc + AHEAD, end - 1)])
                if has(words_at(changed), ahead):
                    prefetch(longs_at(old), _LONGS * ahead)
                    prefetch(longs_at(old), _LONGS * ahead + 8)
                if not has(words_at(changed), int64(columns[arc])):
                    continue
                theirs = pointer(old + SKETCH_BYTES * int64(columns[arc]), np.uint8)
                if exact:
                    for byte in range(SKETCH_BYTES):
                        mine[byte] |= theirs[byte]
                else:
                    for byte in range(SKETCH_BYTES):
                        mine[byte] = max(mine[byte], theirs[byte])


@kernel
def measure_sketches(
    tickets: int, count: int, old: int, new: int, sizes: int, grown: int, exact: int
) -> None:
    while True:
        first, last = take(tickets, ROWS, count)
        if first >= last:
            return
        for vertex in range(first, last):
            before, after = (
                longs_at(old + SKETCH_BYTES * vertex),
                longs_at(new + SKETCH_BYTES * vertex),
            )
            differences = 0
            for index in range(_LONGS):
                differences |= before[index] ^ after[index]
            words_at(grown)[vertex] = differences != 0
            if not differences:
                continue
            bits, zeros, total = 0, 0, 0.0
            for index in range(_LONGS):
                before[index] = after[index]
                bits += count_bits(after[index])
            for index in range(0 if exact else SKETCH_BYTES):
                register = int64(pointer(new + SKETCH_BYTES * vertex, np.uint8)[index])
                zeros += register == 0
                total += reinterpret((1023 - register) << 52, np.float64)  # 2 to the minus that
            size = np.float64(bits) if exact else _SCALE / total
            if zeros and size <= 2.5 * SKETCH_BYTES:  # few members: count the empty registers
                size = SKETCH_BYTES * math.log(SKETCH_BYTES / zeros)
            pointer(sizes, np.float32)[vertex] = size
