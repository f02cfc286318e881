"""Decides where each arc of a block goes in the sweep layout. A device then moves the arcs."""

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
    slice_lengths,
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
def _count_lengths(pieces: HostArray, columns: HostArray, dense: int, counts: HostArray) -> None:
    for piece in range(len(pieces)):
        start, left, tile = int64(pieces[piece, 1]), int64(pieces[piece, 2]), pieces[piece, 3]
        while left:
            length = min(left, MAX_SUBROW)
            counts[tile, _shortness(columns, start, length, tile < dense)] += 1
            start += length
            left -= length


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


class _Census(NamedTuple):
    pieces: HostArray
    counts: HostArray  # of each tile's subrows, by `_shortness`
    segments: HostArray  # of each tile

    @property
    def slots(self) -> HostArray:
        """Where each count's subrows start. A tile takes whole slices."""
        sizes = -(-self.counts.sum(axis=1) // LANES) * LANES
        slots: HostArray = (sizes.cumsum() - sizes)[:, None] + self.counts.cumsum(axis=1)
        return slots - self.counts


def _take_census(csr: Csr, block: Block) -> _Census:
    bands = range(block.columns.stop // (BAND * SEGMENT) + 1)
    segments = np.array([*block.dense, *(SPARSE + band for band in bands)])
    edges = [*block.dense, *(each + 1 for each in block.dense), *(BAND * band for band in bands)]
    cuts = np.unique(np.clip([*block.columns, *(SEGMENT * each for each in edges)], *block.columns))
    tile_of, dense = {segment: tile for tile, segment in enumerate(block.dense)}, len(block.dense)
    tiles = np.array(
        [tile_of.get(each, dense + each // BAND) for each in (cuts[:-1] // SEGMENT).tolist()]
    )

    offsets = csr.offsets[block.rows.start : block.rows.stop + 1]
    pieces = np.empty((min(block.arcs, block.rows.size * len(tiles)), 4), np.uint32)
    interval_of = np.empty(cuts[-1] // SEGMENT + 1, np.int64)  # scratch, by segment
    pieces = pieces[: _list_pieces(offsets, csr.columns, cuts, tiles, interval_of, pieces)]

    counts = np.zeros((len(segments), TIGHT), np.int64)
    _count_lengths(pieces, csr.columns[offsets[0] :], dense, counts)
    return _Census(pieces, counts, segments)


def _slices(census: _Census, block: Block, weight_bytes: int) -> tuple[HostArray, int]:
    """A slice is as wide as its first subrow, and tight if its last one is."""
    ends = (census.slots + census.counts).ravel()
    firsts = np.arange(0, ends[-1], LANES)
    tiles, shortness = np.divmod(ends.searchsorted(firsts, side="right"), TIGHT)
    tight = firsts + LANES <= ends[::TIGHT][tiles]
    slices = np.empty(len(firsts), SLICE)
    slices["first_row"] = block.rows.start - block.rows.start % STRIPE
    slices["width"] = np.where(tight, TIGHT, np.minimum(TIGHT - shortness, MAX_SUBROW))
    slices["segment"] = census.segments[tiles]
    arc_bytes = np.where(slices["segment"] >= SPARSE, 4, 2 - tight) + weight_bytes
    sizes = ROW_BYTES * (1 + tight) + LANES * arc_bytes * slice_lengths(slices)
    slices["address"] = sizes.cumsum() - sizes
    return slices, int(sizes.sum())


def plan_slices(csr: Csr, block: Block) -> tuple[HostArray, int]:
    """The slices of the block without weights, and their bytes."""
    return _slices(_take_census(csr, block), block, 0)


def plan_subrows(csr: Csr, block: Block, weight_bytes: int) -> Subrows:
    """Counting-sort the block's subrows by tile, then by falling length, then by row."""
    census = _take_census(csr, block)
    slices, nbytes = _slices(census, block, weight_bytes)
    arcs = Span(int(csr.offsets[block.rows.start]), int(csr.offsets[block.rows.stop]))
    first_row, columns = block.rows.start % STRIPE, csr.columns[arcs.start :]
    unused = first_row << 32  # an empty subrow, which still names a row of the block
    packed = np.full(LANES * len(slices), unused, np.int64)
    _sort_subrows(census.pieces, columns, len(block.dense), census.slots, first_row, packed)
    return Subrows(arcs, packed.view(SUBROW), slices, nbytes)
