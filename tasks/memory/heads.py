"""Makes the `Heads` of rows that do not fit on a GPU, as wide as the room allows."""

import numpy as np

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.compiler.jit import int64, kernel
from gimv.tasks.devices.protocol import Device
from gimv.tasks.devices.rows import HEAD_WIDTH, LONGER, Heads
from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.graph.store import Csr

FILLED_ROWS = 1 << 14  # for each call of a thread


@kernel
def _measure(offsets: HostArray, lengths: HostArray) -> None:
    """Each column reaches to the last row that has an arc for it."""
    width, row = 0, len(offsets) - 1
    while row and width < len(lengths):
        if offsets[row] - offsets[row - 1] > width:
            lengths[width] = row
            width += 1
        else:
            row -= 1


@kernel
def _fill(
    offsets: HostArray,
    columns: HostArray,
    starts: HostArray,
    cells: HostArray,
    first: int,
    end: int,
) -> None:
    width = len(starts) - 1
    for place in range(width):
        for row in range(first, min(end, starts[place + 1] - starts[place])):
            arc, stop = offsets[row] + place, offsets[row + 1]
            cell = int64(columns[arc]) if arc < stop else NO_VERTEX
            cells[starts[place] + row] = cell | LONGER * (place + 1 == width and arc + 1 < stop)


def make_heads(device: Device, csr: Csr, rows: Span, room: int, vertices: int) -> Heads:
    """Their cells take at most ``room`` bytes."""
    offsets, lengths = csr.offsets[rows.start : rows.stop + 1], np.zeros(HEAD_WIDTH, np.int64)
    if room:
        _measure(offsets, lengths)
    starts = np.r_[0, lengths[lengths > 0].cumsum()]
    starts = starts[4 * starts <= room]
    cells = np.empty(starts[-1], np.uint32)
    if len(cells):
        device.pool.over(
            lambda part: _fill(offsets, csr.columns, starts, cells, *part),
            Span(0, rows.size),
            FILLED_ROWS,
        )
    left = device.xp.zeros(-(-vertices // 32), np.uint32)
    return Heads(rows, device.upload(starts), device.upload(cells), left)
