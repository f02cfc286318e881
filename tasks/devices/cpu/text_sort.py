"""Sorts distinct texts by their bytes, on many threads.

Texts from a sample divide them into buckets of about one size, however alike they are. A thread
sorts a bucket by radix, most significant byte first. It works on *keys*, so as to read the texts
seldom: the seven bytes after all that a range has in common, and then how many bytes are left, up
to eight. So a text comes before any that it starts, even if zero bytes follow.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from gimv.tasks.arrays import HostArray, chunks
from gimv.tasks.arrow import as_arrow, as_numpy, pc
from gimv.tasks.compiler.jit import inlined, int64, kernel, pointer, prefetch
from gimv.tasks.devices.cpu.text import WORD, Addresses, Texts, locate, shared_bytes, word_at
from gimv.tasks.system.threads import Check, Pool

BYTES_PER_TEXT = 32  # of a bucket that is being sorted
BUCKETS_PER_THREAD = 4
MOST_BUCKETS = 256
LEAST_BUCKET = 1 << 14
SAMPLES_PER_BUCKET = 32
FEW = 24  # texts, which are sorted by insertion
AHEAD = 16  # texts, for prefetching
_u64: Any = np.uint64


@inlined
def _is_before(texts: Addresses, one: int, other: int) -> bool:
    mine, my_length = locate(texts, one)
    theirs, their_length = locate(texts, other)
    most = min(my_length, their_length)
    same = shared_bytes(mine, texts[2], theirs, texts[2], most)
    if same == most:
        return my_length < their_length
    return bool(pointer(mine, np.uint8)[same] < pointer(theirs, np.uint8)[same])


@kernel
def _classify(
    texts: Addresses, first: int, bounds: HostArray, buckets: HostArray, sizes: HostArray
) -> None:
    """There is a power of two of ``bounds``, each the least of its bucket. The first is unused."""
    for index in range(len(buckets)):
        bucket, step = 0, len(bounds) >> 1
        while step:
            bucket += step * (not _is_before(texts, first + index, bounds[bucket + step]))
            step >>= 1
        buckets[index] = bucket
        sizes[bucket] += 1


@kernel
def _deal(first: int, buckets: HostArray, places: HostArray, order: HostArray) -> None:
    for index in range(len(buckets)):
        order[places[buckets[index]]] = first + index
        places[buckets[index]] += 1


@inlined
def _load_keys(texts: Addresses, order: Any, keys: Any, start: int, stop: int) -> None:
    leader, common = locate(texts, int64(order[start]))
    for index in range(start + 1, stop):
        ahead = locate(texts, int64(order[min(index + AHEAD, stop - 1)]))[0]
        prefetch(pointer(ahead, np.uint8), 0)
        address, length = locate(texts, int64(order[index]))
        common = shared_bytes(leader, texts[2], address, texts[2], min(common, length))
    for index in range(start, stop):
        ahead = locate(texts, int64(order[min(index + AHEAD, stop - 1)]))[0]
        prefetch(pointer(ahead, np.uint8), common)
        address, length = locate(texts, int64(order[index]))
        word, key = word_at(address + common, length - common, texts[2]), 0
        for place in range(WORD - 1):
            key = (key | word >> 8 * place & 255) << 8
        keys[index] = key | min(length - common, WORD)


@inlined
def _differing_bits(keys: Any, start: int, stop: int) -> Any:
    bits = _u64(0)
    for index in range(start, stop):
        bits |= keys[index] ^ keys[start]
    return bits


@inlined
def _sort_few(texts: Addresses, order: Any, keys: Any, start: int, stop: int) -> None:
    for index in range(start + 1, stop):
        key, text, place = keys[index], int64(order[index]), index
        while place > start and (
            key < keys[place - 1]
            or (key == keys[place - 1] and _is_before(texts, text, int64(order[place - 1])))
        ):
            keys[place], order[place] = keys[place - 1], order[place - 1]
            place -= 1
        keys[place], order[place] = key, text


@kernel
def _sort(
    texts: Addresses,
    members: HostArray,
    two_keys: HostArray,
    spare: HostArray,
    ends: HostArray,
    stack: HostArray,
) -> None:
    """``stack`` holds the ranges still to be sorted, which are apart and longer than `FEW`."""
    order, base = pointer(int64(members.ctypes.data), np.uint32), int64(two_keys.ctypes.data)
    keys, spare_keys = pointer(base, np.uint64), pointer(base + WORD * len(members), np.uint64)
    spare_order = pointer(int64(spare.ctypes.data), np.uint32)
    stack[0, 0], stack[0, 1], height = 0, len(members), 1
    while height:
        height -= 1
        start, stop = stack[height, 0], stack[height, 1]
        if not _differing_bits(keys, start, stop):  # at first all are zero
            _load_keys(texts, order, keys, start, stop)
        differing = _differing_bits(keys, start, stop)
        shift = _u64(0)
        while differing >> shift > _u64(255):
            shift += _u64(1)

        for digit in range(256):
            ends[digit] = 0
        for index in range(start, stop):
            ends[keys[index] >> shift & _u64(255)] += 1
        total = start
        for digit in range(256):
            ends[digit], total = total, total + ends[digit]
        for index in range(start, stop):
            mine = keys[index] >> shift & _u64(255)
            spare_keys[ends[mine]], spare_order[ends[mine]] = keys[index], order[index]
            ends[mine] += 1
        for index in range(start, stop):
            keys[index], order[index] = spare_keys[index], spare_order[index]

        for end in ends:
            if end - start > FEW:
                stack[height, 0], stack[height, 1] = start, end
                height += 1
            else:
                _sort_few(texts, order, keys, start, end)
            start = end


def argsort(column: pa.Array, pool: Pool, most_in_hand: int, check: Check) -> HostArray:
    """As uint32. A thread takes about ``most_in_hand`` texts at a time, or fewer."""
    texts, count = Texts.of(column), len(column)
    if count < LEAST_BUCKET:
        return _argsort_by_arrow(column)
    wanted = max(
        min(BUCKETS_PER_THREAD * pool.threads, count // LEAST_BUCKET), -(-count // most_in_hand)
    )
    bounds = _bounds(column, min(1 << (wanted - 1).bit_length(), MOST_BUCKETS))
    parts = chunks(count, -(-count // len(bounds)))
    buckets, order = np.empty(count, np.uint8), np.empty(count, np.uint32)
    places = np.zeros((len(parts), len(bounds)), np.int64)  # of each part's share of each bucket

    def classify(index: int) -> None:
        part = parts[index]
        _classify(texts.addresses, part.start, bounds, buckets[part.slice], places[index])

    def deal(index: int) -> None:
        _deal(parts[index].start, buckets[parts[index].slice], places[index], order)

    def sort(members: HostArray) -> None:
        check()
        if (size := len(members)) > 1:
            keys, spare = np.zeros((2, size), np.uint64), np.empty(size, np.uint32)
            ends, stack = np.empty(256, np.int64), np.empty((size // FEW + 1, 2), np.int64)
            _sort(texts.addresses, members, keys, spare, ends, stack)

    pool.each(classify, range(len(parts)))
    places[:] = places.T.cumsum().reshape(places.T.shape).T - places
    starts = places[0, 1:].tolist()
    pool.each(deal, range(len(parts)))
    pool.each(sort, np.split(order, starts))
    return order


def _bounds(column: pa.Array, buckets: int) -> HostArray:
    sample = np.linspace(0, len(column) - 1, SAMPLES_PER_BUCKET * buckets).astype(np.int64)
    order = _argsort_by_arrow(column.take(as_arrow(sample)))
    bounds: HostArray = sample[order[::SAMPLES_PER_BUCKET]]
    return bounds


def _argsort_by_arrow(column: pa.Array) -> HostArray:
    """On one thread and by comparisons, but with no kernel to compile or load."""
    return as_numpy(pc.sort_indices(column)).astype(np.uint32)
