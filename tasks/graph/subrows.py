"""Decides where each arc of a block goes in the sweep layout. A device then moves the arcs.

Every core plans blocks at once. So the work is in a few kernels, and not in many calls of NumPy,
after each of which its thread would queue for the GIL.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.compiler.jit import inlined, int64, kernel
from gimv.tasks.graph.layout import (
    BAND,
    LANES,
    MAX_SUBROW,
    ROW_BYTES,
    SEGMENT,
    SLICE,
    SPARSE,
    STRIPE,
    SUBROW,
    TIGHT,
    Block,
)
from gimv.tasks.graph.store import Csr

SEARCH_ARCS = 8  # a search takes as long as reading this many
FEW_TILES = 4  # rows then divide alike, and the searches are well predicted
TIGHT_SPAN = 96 * MAX_SUBROW  # a subrow that reaches further all but surely has a long step


@dataclass(frozen=True)
class Subrows:
    arcs: Span  # the arcs of the block's rows; a subrow's start counts from the first of them
    subrows: HostArray  # `LANES` for each slice
    slices: HostArray
    nbytes: int


@inlined
def first_at_least(columns: HostArray, start: int, stop: int, bound: int) -> int:
    """The first place in a sorted stretch of ``columns`` that holds ``bound`` or more."""
    if start == stop or columns[stop - 1] < bound:
        return stop
    step = 1
    while start + step < stop and columns[start + step - 1] < bound:
        start += step
        step *= 2
    stop = min(stop, start + step)
    while start < stop:
        middle = (start + stop) // 2
        if columns[middle] < bound:
            start = middle + 1
        else:
            stop = middle
    return start


@kernel
def _list_pieces(
    offsets: HostArray,
    columns: HostArray,
    cuts: HostArray,
    tiles: HostArray,
    interval_of: HostArray,
    pieces: HostArray,
) -> int:
    """List (row, start, length, tile) for each row's arcs between each two cuts."""
    for interval in range(len(tiles)):
        for segment in range(cuts[interval] // SEGMENT, len(interval_of)):
            if segment * SEGMENT >= cuts[interval + 1]:
                break
            interval_of[segment] = interval
    count = 0
    for row in range(len(offsets) - 1):
        start = first_at_least(columns, offsets[row], offsets[row + 1], cuts[0])
        stop = first_at_least(columns, start, offsets[row + 1], cuts[-1])
        if len(tiles) > FEW_TILES and stop - start < SEARCH_ARCS * len(tiles):
            before, first = -1, start
            for arc in range(start, stop):  # with no branch: each arc writes its piece so far
                mine = interval_of[columns[np.uint64(arc)] // np.uint32(SEGMENT)]
                count += mine != before
                first, before = arc if mine != before else first, mine
                last = np.uint64(count - 1)
                pieces[last, 0], pieces[last, 1] = row, first - offsets[0]
                pieces[last, 2], pieces[last, 3] = arc + 1 - first, tiles[np.uint64(mine)]
            continue
        for interval in range(len(tiles)):
            if start == stop:
                break
            end = first_at_least(columns, start, stop, cuts[interval + 1])
            if end > start:
                pieces[count, 0] = row
                pieces[count, 1] = start - offsets[0]
                pieces[count, 2] = end - start
                pieces[count, 3] = tiles[interval]
                count += 1
            start = end
    return count


@inlined
def _shortness(columns: HostArray, start: int, length: int, dense: bool) -> int:
    """A subrow's place in the order: 0 if it is tight, and then by falling length."""
    if (
        not dense
        or length < MAX_SUBROW
        or columns[start + length - 1] - columns[start] > TIGHT_SPAN
    ):
        return TIGHT - length
    steps = np.uint32(0)
    for arc in range(np.uint64(start), np.uint64(start + MAX_SUBROW - 1)):
        steps |= np.uint32(columns[arc + np.uint64(1)] - columns[arc])
    return int(steps > 255)


@kernel
def _count_lengths(pieces: HostArray, columns: HostArray, dense: int, counts: HostArray) -> int:
    """Return the number of slices. A tile takes whole ones."""
    for piece in range(len(pieces)):
        start, left, tile = int64(pieces[piece, 1]), int64(pieces[piece, 2]), pieces[piece, 3]
        while left:
            length = min(left, MAX_SUBROW)
            counts[tile, _shortness(columns, start, length, tile < dense)] += 1
            start += length
            left -= length
    slices = 0
    for tile in range(len(counts)):
        subrows = 0
        for kind in range(TIGHT):
            subrows += counts[tile, kind]
        slices += (subrows + LANES - 1) // LANES
    return slices


@kernel
def _list_slices(
    counts: HostArray, segments: HostArray, first_row: int, weight_bytes: int, slices: HostArray
) -> tuple[int, int, int]:
    """Turn each count into the slot where its subrows start. Return a `Census`'s totals.

    A slice is as wide as its first subrow, and tight if its last one is.
    """
    index = nbytes = cells = sparse_cells = 0
    for tile in range(len(counts)):
        slot, sparse = index * LANES, segments[tile] >= SPARSE
        for kind in range(TIGHT):
            count, counts[tile, kind] = counts[tile, kind], slot
            slot += count
            length = min(TIGHT - kind, MAX_SUBROW)
            while index * LANES < slot:
                tight = int64(kind == 0 and (index + 1) * LANES <= slot)
                mine = slices[index]
                mine.address, mine.first_row, mine.segment = nbytes, first_row, segments[tile]
                mine.width = TIGHT if tight else length
                arc_bytes = (4 if sparse else 2 - tight) + weight_bytes
                nbytes += ROW_BYTES * (1 + tight) + LANES * length * arc_bytes
                cells += LANES * length
                sparse_cells += LANES * length * sparse
                index += 1
    return nbytes, cells, sparse_cells


@kernel
def _sort_subrows(
    pieces: HostArray,
    columns: HostArray,
    dense: int,
    slots: HostArray,
    first_row: int,
    subrows: HostArray,
) -> None:
    for piece in range(len(pieces)):
        start, left, tile = int64(pieces[piece, 1]), int64(pieces[piece, 2]), pieces[piece, 3]
        row = first_row + int64(pieces[piece, 0])
        while left:
            length = min(left, MAX_SUBROW)
            kind = _shortness(columns, start, length, tile < dense)
            subrows[slots[tile, kind]] = start | row << 32 | length << 48
            slots[tile, kind] += 1
            start += length
            left -= length
    for tile in range(len(slots)):
        end = slots[tile, TIGHT - 1]
        for slot in range(end, (end + LANES - 1) // LANES * LANES):
            subrows[slot] = first_row << 32  # an empty one, which still names a row of the block


class Census(NamedTuple):
    pieces: HostArray
    slots: HostArray  # where each tile's subrows start, by `_shortness`
    slices: HostArray
    nbytes: int
    cells: int  # arcs and padding
    sparse_cells: int


def take_census(csr: Csr, block: Block, weight_bytes: int) -> Census:
    low, high = block.columns
    bands, dense = range(high // (BAND * SEGMENT) + 1), len(block.dense)
    segments = np.array([*block.dense, *(SPARSE + band for band in bands)])
    edges = {*block.dense, *(each + 1 for each in block.dense), *(BAND * band for band in bands)}
    cuts = [low, *sorted(SEGMENT * each for each in edges if low < SEGMENT * each < high), high]
    tile_of = {segment: tile for tile, segment in enumerate(block.dense)}
    tiles = [tile_of.get(cut // SEGMENT, dense + cut // SEGMENT // BAND) for cut in cuts[:-1]]

    offsets = csr.offsets[block.rows.start : block.rows.stop + 1]
    pieces = np.empty((min(block.arcs, block.rows.size * len(tiles)), 4), np.uint32)
    interval_of = np.empty(high // SEGMENT + 1, np.int64)  # scratch, by segment
    intervals = np.array(cuts), np.array(tiles), interval_of
    pieces = pieces[: _list_pieces(offsets, csr.columns, *intervals, pieces)]

    counts = np.zeros((len(segments), TIGHT), np.int64)
    slices = np.empty(_count_lengths(pieces, csr.columns[offsets[0] :], dense, counts), SLICE)
    stripe = block.rows.start - block.rows.start % STRIPE
    totals = _list_slices(counts, segments, stripe, weight_bytes, slices)
    return Census(pieces, counts, slices, *totals)


def plan_subrows(csr: Csr, block: Block, weight_bytes: int) -> Subrows:
    """Counting-sort the block's subrows by tile, then by falling length, then by row."""
    census = take_census(csr, block, weight_bytes)
    arcs = Span(int(csr.offsets[block.rows.start]), int(csr.offsets[block.rows.stop]))
    first_row, columns = block.rows.start % STRIPE, csr.columns[arcs.start :]
    packed = np.empty(LANES * len(census.slices), np.int64)
    _sort_subrows(census.pieces, columns, len(block.dense), census.slots, first_row, packed)
    return Subrows(arcs, packed.view(SUBROW), census.slices, census.nbytes)
