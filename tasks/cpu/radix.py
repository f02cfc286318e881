"""A radix sort. NumPy's vectorized quicksort takes 50 ns a key on some AMD processors."""

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.cpu.jit import kernel

DIGIT_BITS = 11  # a cache line for each digit's next key then fits in the L2 cache


@kernel
def _sort_by_digit(keys: HostArray, shift: int, places: HostArray, target: HostArray) -> None:
    low, mask, total = np.uint64(shift), np.uint64(len(places) - 1), np.uint64(0)
    for key in keys:
        places[np.uint64(key) >> low & mask] += np.uint64(1)
    for digit in range(len(places)):
        places[digit], total = total, total + places[digit]
    for key in keys:
        mine = np.uint64(key) >> low & mask
        target[places[mine]] = key
        places[mine] += np.uint64(1)


def sort(keys: HostArray, bits: int, ignored: int = 0) -> HostArray:
    """Stably, by ``bits`` bits above the ``ignored`` ones. ``keys`` (int64) are overwritten."""
    passes, spare = max(-(-bits // DIGIT_BITS), 1), np.empty_like(keys)
    width = -(-bits // passes)
    for digit in range(passes):
        _sort_by_digit(keys, ignored + digit * width, np.zeros(1 << width, np.uint64), spare)
        keys, spare = spare, keys
    return keys


def argsort(keys: HostArray, bits: int) -> HostArray:
    """Of int64 keys from 0 to below ``2 ** bits``."""
    index_bits = len(keys).bit_length()
    if bits + index_bits > 63:
        return keys.argsort()
    order = sort(keys << index_bits | np.arange(len(keys)), bits, index_bits)
    order &= (1 << index_bits) - 1
    return order
