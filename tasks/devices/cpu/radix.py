"""Sorts integer keys, by radix where NumPy is slow.

On an AMD EPYC, NumPy's vectorized quicksort took 53 ns a key and the radix sort 10. On 16 Xeon
threads they took 18 and 74. Both give the same order, so a mistaken choice costs only time.
"""

import functools
import timeit

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.jit import kernel

DIGIT_BITS = 11  # a cache line for each digit's next key then fits in the L2 cache
SAMPLE_KEYS = 1 << 13
SLOW_SECONDS = 20e-9  # a key of the sample. That EPYC takes 38 ns, and 8 without AVX-512.


@functools.cache
def is_numpy_slow() -> bool:
    keys = (np.arange(SAMPLE_KEYS, dtype=np.int64) ** 3 * 0x9E3779B1) % (2**31 - 1)
    return min(timeit.repeat(lambda: np.sort(keys), repeat=5, number=1)) > SLOW_SECONDS * len(keys)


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
    """Keys have ``bits`` bits above the ``ignored`` ones, which ascend. They are overwritten."""
    if not is_numpy_slow():
        keys.sort()
        return keys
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
