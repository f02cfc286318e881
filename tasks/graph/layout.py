"""The sweep layout's constants and records. Both kinds of device read the same bytes.

Columns are cut into *segments*. Within a block, a segment where rows have several arcs each is a
*dense tile*, with 16-bit column numbers; the block's other arcs form a *sparse tile*, with 32-bit
numbers, for each *band* of segments. A row's arcs in a tile are cut into *subrows*. Subrows are
sorted by length and packed `LANES` at a time into *slices*, the shorter ones padded with all-ones
columns.

A slice of width ``w`` is ``LANES`` 16-bit rows, then ``LANES * w`` columns, then as many weights if
the sweep uses them. Columns come in rounds: while 16 bytes a lane are left, each lane has 16 bytes
in turn, and after that each has one column in turn. Weights are in the same order.

A subrow of full length whose columns lie close together is *tight*, and a slice of those has the
width `TIGHT`. After its rows come ``LANES`` 16-bit first columns, and then in place of each column
the 8-bit step from the one before.

A block that is streamed carries its table of `SLICE` records after its slices.
"""

from dataclasses import dataclass

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span

LANES = 32  # a CUDA warp
SEGMENT = 49_152  # 192 KB of float32: fits an H100's shared memory and a core's L2 cache
STRIPE = 65_536  # a block stays within one stripe of rows, so that rows take 16 bits
MAX_SUBROW = 256  # longer subrows mean fewer atomics, but a longer wait for a warp's last slice
TIGHT = MAX_SUBROW + 1
BAND = 64  # segments: 12 MB of float32, which stays in a GPU's L2 cache while its band is swept
SPARSE = 0xF000  # plus its band, in place of a sparse tile's segment number
ROW_BYTES = 2 * LANES
ALIGNMENT = 4096  # of a block in memory and on disk, where it is read past the page cache

# What the pieces of a sweep cost, in dense arcs. They need only be roughly right: they balance
# work that is then handed out dynamically, or whose time is then measured.
SPARSE_ARC_WORK = 4
SUBROW_WORK = 8

SUBROW = np.dtype([("start", "u4"), ("row", "u2"), ("length", "u2")])
SLICE = np.dtype([("address", "i8"), ("first_row", "u4"), ("width", "u2"), ("segment", "u2")])


@dataclass(frozen=True)
class Block:
    """The arcs that enter ``rows`` from ``columns``: the unit that is placed on a worker."""

    rows: Span
    columns: Span
    arcs: int
    work: int  # what it costs to process, in dense arcs
    nbytes: int  # on a device, without weights
    cells: int = 0  # arcs and padding: each takes one weight
    table_bytes: int = 0  # the part of `nbytes` that is its table of slices
    sparse: bool = False  # the two kinds of block have their speeds measured apart
    dense: tuple[int, ...] = ()  # the segments that get a dense tile

    def size(self, weight_bytes: int) -> int:
        return -(-(self.nbytes + self.cells * weight_bytes) // ALIGNMENT) * ALIGNMENT

    def resident_size(self, weight_bytes: int) -> int:
        """Without its table: resident blocks share one, sorted by segment."""
        return self.nbytes - self.table_bytes + self.cells * weight_bytes


@dataclass(frozen=True)
class Packed:
    """A block in the sweep layout. Its slices' addresses count from the start of ``data``."""

    rows: Span
    slices: HostArray
    data: DeviceArray


@dataclass(frozen=True)
class Loose:
    """A streamed block, which arrives ``at`` some byte of a batch, with its table further on."""

    rows: Span
    slices: HostArray
    at: int
    table_at: int


def slice_work(slices: HostArray) -> HostArray:
    per_arc = np.where(slices["segment"] >= SPARSE, SPARSE_ARC_WORK, 1)
    lengths = np.minimum(slices["width"], MAX_SUBROW)
    work: HostArray = LANES * (lengths * per_arc + SUBROW_WORK)
    return work
