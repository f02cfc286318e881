"""Reads Arrow's text in kernels, eight bytes at a time."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.jit import inlined, int64, lowest_bit, pointer

WORD = 8
Addresses = tuple[int, int, int]  # of the offsets, of the bytes, and of the end of the bytes


class Texts(NamedTuple):
    """Text ``i`` is ``data[offsets[i] : offsets[i + 1]]``."""

    offsets: HostArray  # int64
    data: HostArray

    @classmethod
    def of(cls, column: pa.Array) -> "Texts":
        """Of a string or large_string array. The bytes are not copied."""
        return cls(
            offsets_of(column).astype(np.int64, copy=False),
            np.frombuffer(column.buffers()[2] or b"", np.uint8),
        )

    @property
    def addresses(self) -> Addresses:
        start = self.data.ctypes.data
        return self.offsets.ctypes.data, start, start + len(self.data)


def offsets_of(column: pa.Array) -> HostArray:
    dtype = np.int64 if pa.types.is_large_string(column.type) else np.int32
    if not len(column):  # which need have no buffer
        return np.zeros(1, dtype)
    offsets: HostArray = np.frombuffer(column.buffers()[1], dtype, column.offset + len(column) + 1)
    return offsets[column.offset :]


@inlined
def locate(texts: Addresses, index: int) -> tuple[int, int]:
    """The address and the length of one text."""
    offsets = pointer(texts[0], np.int64)
    return texts[1] + offsets[index], offsets[index + 1] - offsets[index]


@inlined
def whole_word(address: int) -> int:
    return int64(pointer(address, np.int64)[0])


@inlined
def word_at(address: int, length: int, end: int) -> int:
    """The first ``length`` bytes or eight, the first one lowest. Nothing from ``end`` is read."""
    if address + WORD <= end:
        word = whole_word(address)
        return int64(word if length >= WORD else word & ((1 << 8 * length) - 1))
    word = 0
    while length:
        length -= 1
        word = word << 8 | int64(pointer(address, np.uint8)[length])
    return int64(word)


@inlined
def shared_bytes(one: int, one_end: int, other: int, other_end: int, most: int) -> int:
    """For how many bytes the texts at two addresses agree, up to ``most``."""
    if most < WORD:
        place, differing = 0, word_at(one, most, one_end) ^ word_at(other, most, other_end)
    else:
        place, last = 0, most - WORD
        while place < last and whole_word(one + place) == whole_word(other + place):
            place += WORD
        place = min(place, last)  # the last word overlaps the one before
        differing = whole_word(one + place) ^ whole_word(other + place)
    return int64(min(place + (lowest_bit(differing) >> 3), most))
