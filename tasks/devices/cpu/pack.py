"""Moves a block's arcs into the sweep layout, on the CPU."""

from typing import Any

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.jit import inlined, int64, kernel, pointer, prefetch
from gimv.tasks.graph.layout import LANES, MAX_SUBROW, ROW_BYTES, SEGMENT, SPARSE, TIGHT
from gimv.tasks.graph.subrows import Subrows


@inlined
def _interleave(
    source: Any, subrows: HostArray, width: int, group: int, base: Any, padding: Any, target: Any
) -> None:
    """Write one slice's columns less ``base``, or its weights."""
    grouped = width // group * group
    for step in range(grouped, width):
        for lane in range(LANES):
            inside = step < subrows[lane].length
            value = source[int64(subrows[lane].start) + step * inside] - base
            target[step * LANES + lane] = value if inside else padding
    for lane in range(LANES if grouped else 0):
        start, length = int64(subrows[lane].start), int64(subrows[lane].length)
        whole = length // group * group
        for step in range(0, whole, group):
            for k in range(group):
                target[step * LANES + lane * group + k] = source[start + step + k] - base
        for step in range(whole, grouped):
            within = step % group
            place = (step - within) * LANES + lane * group + within
            target[place] = source[start + step] - base if step < length else padding


@kernel
def _pack(
    columns: int, weights: int, weight_bytes: int, subrows: HostArray, slices: HostArray, data: int
) -> None:
    """Weights are moved as plain bits, so that one kernel serves every type."""
    source, zero, ones = pointer(columns, np.uint32), np.uint32(0), np.uint32(0xFFFFFFFF)
    for index in range(len(slices)):
        address, width = data + slices[index].address, int64(slices[index].width)
        mine, start = subrows[index * LANES : (index + 1) * LANES], address + ROW_BYTES
        for lane in range(LANES):
            pointer(address, np.uint16)[lane] = mine[lane].row
            following = subrows[min((index + 1) * LANES + lane, len(subrows) - 1)]
            prefetch(source, int64(following.start))
        if width == TIGHT:
            width, group, start = MAX_SUBROW, 16, start + ROW_BYTES
            for lane in range(LANES):
                first = int64(mine[lane].start)
                base = np.uint32(slices[index].segment * SEGMENT)
                pointer(address + ROW_BYTES, np.uint16)[lane] = source[first] - base
                for step in range(MAX_SUBROW):
                    place = step // 16 * 16 * LANES + lane * 16 + step % 16
                    before = source[first + max(step - 1, 0)]
                    pointer(start, np.uint8)[place] = source[first + step] - before
        elif slices[index].segment >= SPARSE:
            group = 4
            _interleave(source, mine, width, 4, zero, ones, pointer(start, np.uint32))
        else:
            group, base = 8, np.uint32(slices[index].segment * SEGMENT)
            _interleave(source, mine, width, 8, base, ones, pointer(start, np.uint16))
        start += LANES * width * (16 // group)
        if weight_bytes == 4:
            narrow = pointer(weights, np.uint32)
            _interleave(narrow, mine, width, group, zero, zero, pointer(start, np.uint32))
        elif weight_bytes == 8:
            wide = pointer(weights, np.uint64)
            _interleave(wide, mine, width, group, zero, zero, pointer(start, np.uint64))


def pack(columns: HostArray, weights: HostArray | None, plan: Subrows, data: HostArray) -> None:
    weighing = (0, 0) if weights is None else (weights.ctypes.data, weights.itemsize)
    _pack(columns.ctypes.data, *weighing, plan.subrows, plan.slices, data.ctypes.data)
