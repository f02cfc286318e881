"""A hash table that numbers distinct texts, for any number of threads at once.

The texts are kept end to end in order of their *codes*, as Arrow would keep them. A slot holds the
top half of a text's hash, its *tag*, above its code plus one. Tags only save comparisons: texts are
the same when their bytes are. Probing is linear from the tag's top bits, so slots are in nearly the
same order in a table of any size, and growing it is one pass that reads no text.

A thread takes a group of texts through each stage together, so that their cache misses overlap. It
claims empty slots by compare-and-swap, takes codes for all its claims at once, and publishes them.
Only then does it wait for other threads' claims, so no two wait for each other.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gimv.tasks.arrays import DType, HostArray, Span, chunks
from gimv.tasks.compiler.jit import (
    compare_and_swap,
    fetch_add,
    inlined,
    int64,
    kernel,
    lowest_bit,
    pointer,
    prefetch,
)
from gimv.tasks.devices.cpu.text import (
    WORD,
    Addresses,
    Texts,
    locate,
    shared_bytes,
    whole_word,
    word_at,
)
from gimv.tasks.system.scratch import page_aligned

CALL_TEXTS = 1 << 16  # about a millisecond's work, which is what growing must wait for
GROUP = 256  # their slots, offsets and bytes stay in the L2 cache from one stage to the next
FULLEST = 0.75
_CODE = _CLAIMED = 0xFFFFFFFF  # a slot's low half, and what is there until its text can be read
_TAG = ~_CODE
_LOCK, _COUNT, _BYTES = range(3)  # the counters
_u64: Any = np.uint64


@inlined
def _mix(state: int, word: int) -> int:
    mixed = _u64(state ^ word) * _u64(0x9E3779B97F4A7C15)
    return int64(mixed ^ mixed >> _u64(32))


@inlined
def _tag(address: int, length: int, end: int) -> int:
    state, place, last = _mix(0, length), 0, length - WORD
    while place < last:
        state = _mix(state, whole_word(address + place))
        place += WORD
    word = whole_word(address + last) if last >= 0 else word_at(address, length, end)
    return _mix(_mix(state, word), 0) & _TAG


@inlined
def _home(slot: int, size: int) -> int:
    return int64(_u64(slot & _TAG) >> _u64(64 - lowest_bit(size)))


@inlined
def _take_room(counters: Any, count: int, nbytes: int) -> tuple[int, int]:
    """The first code and the first byte."""
    while not compare_and_swap(counters, _LOCK, 0, 1):
        pass
    first = counters[_COUNT], counters[_BYTES]
    counters[_COUNT] += count
    counters[_BYTES] += nbytes
    fetch_add(counters, _LOCK, -1)
    return first


@inlined
def _copy(source: int, target: int, length: int) -> None:
    """Writes nothing past the end, which may be another thread's."""
    place, last = 0, length - WORD
    while place < length:
        if last < 0:
            pointer(target, np.uint8)[place] = pointer(source, np.uint8)[place]
            place += 1
        else:
            pointer(target + min(place, last), np.int64)[0] = whole_word(source + min(place, last))
            place += WORD


@kernel
def _encode(
    given: Addresses,
    codes: HostArray,
    held: Addresses,
    table: HostArray,
    counters: HostArray,
    scratch: HostArray,
) -> None:
    slots, size = pointer(int64(table.ctypes.data), np.int64), len(table)
    offsets, base = pointer(held[0], np.int64), int64(scratch.ctypes.data)
    tags, places = pointer(base, np.int64), pointer(base + WORD * GROUP, np.int64)
    pending = pointer(base + 2 * WORD * GROUP, np.int64)
    claims = pointer(base + 3 * WORD * GROUP, np.int64)
    for first in range(0, len(codes), GROUP):
        waiting = min(GROUP, len(codes) - first)
        for each in range(waiting):
            address, length = locate(given, first + each)
            tags[each] = _tag(address, length, given[2])
            places[each], pending[each] = _home(tags[each], size), each
            prefetch(slots, places[each])

        while waiting:
            matched = claimed = nbytes = 0
            for index in range(waiting):  # probe for the tag, or claim an empty slot
                each = pending[index]
                tag, place = tags[each], places[each]
                while True:
                    slot = slots[place]
                    if not slot:
                        if compare_and_swap(slots, place, 0, tag | _CLAIMED):
                            claims[claimed] = each
                            claimed += 1
                            nbytes += locate(given, first + each)[1]
                            break
                    elif slot & _TAG == tag:
                        prefetch(offsets, slot & _CODE)
                        pending[matched] = each
                        matched += 1
                        break
                    else:
                        place = (place + 1) & (size - 1)
                places[each] = place

            if claimed:
                code, start = _take_room(
                    pointer(int64(counters.ctypes.data), np.int64), claimed, nbytes
                )
                offsets[code] = start  # the thread before may not have written it yet
                for index in range(claimed):
                    address, length = locate(given, first + claims[index])
                    _copy(address, held[1] + start, length)
                    start += length
                    offsets[code + index + 1] = start
                    codes[first + claims[index]] = code + index
                for index in range(claimed):
                    fetch_add(slots, places[claims[index]], code + index + 1 - _CLAIMED)

            for index in range(matched):
                low = slots[places[pending[index]]] & _CODE
                if low != _CLAIMED:
                    address, length = locate(held, low - 1)
                    prefetch(pointer(address, np.uint8), 0)
                    prefetch(pointer(address, np.uint8), length - 1)

            waiting = 0
            for index in range(matched):  # compare the bytes
                each = pending[index]
                low = slots[places[each]] & _CODE
                if low != _CLAIMED:
                    address, length = locate(given, first + each)
                    known, known_length = locate(held, low - 1)
                    if (
                        length == known_length
                        and shared_bytes(address, given[2], known, held[2], length) == length
                    ):
                        codes[first + each] = low - 1
                        continue
                    places[each] = (places[each] + 1) & (size - 1)
                pending[waiting] = each
                waiting += 1


@kernel
def _move_slots(old: HostArray, new: HostArray) -> None:
    for slot in old:
        if slot:
            place = _home(slot, len(new))
            while new[place]:
                place = (place + 1) & (len(new) - 1)
            new[place] = slot


class _Call(NamedTuple):
    """A kernel that is running: the least code that it can give out, and the most it can add."""

    first: int
    texts: int
    nbytes: int


class TextTable:
    def __init__(self) -> None:
        self._held = Texts(np.zeros(1, np.int64), np.empty(0, np.uint8))
        self._slots = np.zeros(2, np.int64)
        self._counters = np.zeros(3, np.int64)
        self._calls: list[_Call] = []
        self._entry = threading.Lock()  # held while waiting to grow, so that no more calls start
        self._call_ended = threading.Condition()
        self._reported = 0

    def __len__(self) -> int:
        return int(self._counters[_COUNT])

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes + WORD * len(self) + int(self._counters[_BYTES])

    def encode(self, column: pa.Array, codes: HostArray) -> None:
        """Write the code of each of ``column``'s texts into the uint32 array ``codes``."""
        scratch = np.empty(4 * GROUP, np.int64)
        for start, stop in chunks(len(column), CALL_TEXTS):
            given = Texts.of(column[start:stop])
            with self._room(stop - start, int(given.offsets[-1] - given.offsets[0])):
                table = self._held.addresses, self._slots, self._counters
                _encode(given.addresses, codes[start:stop], *table, scratch)

    def take_new(self) -> tuple[Span, pa.Array]:
        """Codes that this has not returned before, and their texts.

        Those that a running `encode` may still be writing are left for a later call.
        """
        with self._call_ended:
            stop = min((call.first for call in self._calls), default=len(self))
            codes, self._reported = Span(self._reported, stop), stop
            buffers = [None, *map(pa.py_buffer, self._held)]
        return codes, pa.Array.from_buffers(pa.large_string(), codes.size, buffers, 0, codes.start)

    @contextmanager
    def _room(self, texts: int, nbytes: int) -> Iterator[None]:
        """Meanwhile the arrays stay where they are, with room for all of these to be new."""
        with self._entry, self._call_ended:
            count = len(self) + texts + sum(call.texts for call in self._calls)
            size = int(self._counters[_BYTES]) + nbytes + sum(call.nbytes for call in self._calls)
            if count >= len(self._held.offsets) or size > len(self._held.data):
                self._call_ended.wait_for(lambda: not self._calls)
                self._grow(count, size)
            self._calls.append(call := _Call(len(self), texts, nbytes))
        try:
            yield
        finally:
            with self._call_ended:
                self._calls.remove(call)
                self._call_ended.notify()

    def _grow(self, count: int, nbytes: int) -> None:
        offsets, data = self._held
        if count >= len(offsets):
            slots = _zeros(1 << int(count / FULLEST).bit_length(), np.int64)
            _move_slots(self._slots, slots)
            self._slots = slots
            offsets = _enlarged(offsets[: len(self) + 1], int(FULLEST * len(slots)) + 1)
        if nbytes > len(data):
            data = _enlarged(data[: self._counters[_BYTES]], 2 * nbytes)
        self._held = Texts(offsets, data)


def _zeros(size: int, dtype: DType) -> HostArray:
    """They take no memory until written, and give it back when they go, as the heap's might not."""
    return page_aligned(size * np.dtype(dtype).itemsize).view(dtype)


def _enlarged(used: HostArray, size: int) -> HostArray:
    array = _zeros(size, used.dtype)
    array[: len(used)] = used
    return array
