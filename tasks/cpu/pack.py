"""Moves a block's arcs into the sweep layout, on the CPU."""

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.cpu.jit import kernel, pointer
from gimv.tasks.layout import LANES, ROW_BYTES, SEGMENT, SPARSE
from gimv.tasks.strands import Strands

_NO_WEIGHTS = np.empty(0, np.uint32)
_NO_WEIGHTS.flags.writeable = False


@kernel
def _pack(
    columns: HostArray, words: HostArray, strands: HostArray, slices: HostArray, data: int
) -> None:
    """``words`` holds the weights as 32-bit words, so that one kernel serves every type."""
    weight_words = len(words) // len(columns)
    for index in range(len(slices)):
        address, width = data + slices[index].address, np.int64(slices[index].width)
        sparse = slices[index].segment == SPARSE
        base = 0 if sparse else np.int64(slices[index].segment) * SEGMENT
        shift = 2 if sparse else 3  # 16 bytes hold 1 << shift columns
        grouped = width >> shift << shift
        wide, narrow = pointer(address + ROW_BYTES, np.uint32), pointer(address + ROW_BYTES, np.uint16)
        weights = pointer(address + ROW_BYTES + LANES * width * (16 >> shift), np.uint32)
        for lane in range(LANES):
            strand = strands[index * LANES + lane]
            pointer(address, np.uint16)[lane] = strand.row
            for step in range(width):
                if step < grouped:
                    first = step >> shift << shift
                    place = first * LANES + (lane << shift) + step - first
                else:
                    place = step * LANES + lane
                arc, real = np.int64(strand.start) + step, step < strand.length
                column = np.int64(columns[arc]) - base if real else -1
                if sparse:
                    wide[place] = np.uint32(column)
                else:
                    narrow[place] = np.uint16(column)
                for word in range(weight_words):
                    value = words[arc * weight_words + word] if real else np.uint32(0)
                    weights[place * weight_words + word] = value


def pack(columns: HostArray, weights: HostArray | None, plan: Strands, data: HostArray) -> None:
    words = _NO_WEIGHTS if weights is None else weights.view(np.uint32)
    words.flags.writeable = False  # one signature, so one compilation
    _pack(columns, words, plan.strands, plan.slices, data.ctypes.data)
