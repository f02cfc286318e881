"""Finds where integers are in an array that has each of them once, by hashing."""

from typing import Any

import numpy as np

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.compiler.jit import compare_and_swap, inlined, int64, kernel, pointer, prefetch
from gimv.tasks.system.threads import Pool

SLOTS_PER_KEY = 2
PIECE_KEYS = 1 << 17
AHEAD = 16  # keys, for prefetching
_EMPTY = -1
_u64: Any = np.uint64


@inlined
def _home(key: int, size: int) -> int:
    mixed = _u64(key) * _u64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> _u64(32)) * _u64(0xD6E8FEB86659FD93)
    return int64((mixed >> _u64(32)) * _u64(size) >> _u64(32))


@kernel
def _insert(keys: HostArray, start: int, stop: int, table: HostArray) -> None:
    slots, size = pointer(int64(table.ctypes.data), np.int32), len(table)
    for index in range(start, stop):
        prefetch(slots, _home(keys[min(index + AHEAD, stop - 1)], size))
        place = _home(keys[index], size)
        while slots[place] != _EMPTY or not compare_and_swap(slots, place, _EMPTY, index):
            place = place + 1 if place + 1 < size else 0


@kernel
def _find(known: HostArray, table: HostArray, wanted: HostArray, places: HostArray) -> None:
    slots, size = pointer(int64(table.ctypes.data), np.int32), len(table)
    keys, last = pointer(int64(known.ctypes.data), np.int64), len(wanted) - 1
    for index in range(len(wanted)):
        prefetch(slots, _home(wanted[min(index + 2 * AHEAD, last)], size))
        soon = _home(wanted[min(index + AHEAD, last)], size)
        prefetch(keys, slots[soon])
        prefetch(keys, slots[min(soon + 1, size - 1)])
        place = _home(wanted[index], size)
        while keys[slots[place]] != wanted[index]:
            place = place + 1 if place + 1 < size else 0
        places[index] = slots[place]


class IntegerIndex:
    """Of fewer than 2^31 int64 keys. A slot holds a place among them."""

    def __init__(self, keys: HostArray, pool: Pool) -> None:
        self._keys = keys
        self._slots = np.full(SLOTS_PER_KEY * len(keys), _EMPTY, np.int32)
        pool.over(lambda part: _insert(keys, *part, self._slots), Span(0, len(keys)), PIECE_KEYS)

    def find(self, wanted: HostArray, places: HostArray) -> None:
        """Every one of ``wanted`` must be a key."""
        _find(self._keys, self._slots, wanted, places)
