"""Cuts a stored graph into blocks, the units that are placed on workers."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gimv.tasks.arrays import HostArray, Span, chunks, cut_rows
from gimv.tasks.cpu.jit import inlined, kernel
from gimv.tasks.layout import MAX_STRAND, SEGMENT, SPARSE_ARC_WORK, STRAND_WORK, STRIPE
from gimv.tasks.store import Csr, StoredGraph
from gimv.tasks.threads import Pool

MAX_BLOCK_ARCS = 1 << 23  # about 20 MB: fine enough to balance, coarse enough to copy at full rate
MIN_BLOCKS = 32  # smaller graphs get smaller blocks, so that there is still something to divide
HUB_ARCS = 0.75  # the hub columns are the first ones that hold this share of the arcs
SAMPLED_ROWS = 256  # rows of one block have like degrees, so a few tell how the rest are spread

# A dense tile pays when its strands are long enough to repay their extra atomics, and when it has
# enough arcs to fill its slices and to repay loading its segment.
MIN_DENSE_LENGTH = 2.0
MIN_DENSE_ARCS = 4096


@dataclass(frozen=True)
class Block:
    """The arcs that enter ``rows`` from ``columns``."""

    rows: Span
    columns: Span
    arcs: int
    work: int  # an estimate of its cost, in dense arcs
    strands: int = 0  # estimated, like the next
    sparse_arcs: int = 0
    dense: tuple[int, ...] = ()  # the segments that get a dense tile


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
def _measure(
    offsets: HostArray, columns: HostArray, low: int, high: int, arcs: HostArray, rows: HostArray
) -> tuple[int, int, int, int]:
    """Count the arcs and rows in columns ``[low, high)``, and find the least and greatest column.

    For a sample of the rows, ``arcs`` and ``rows`` receive the same counts by segment.
    """
    total, filled, least, greatest = 0, 0, high, low
    stride = max(1, (len(offsets) - 1) // SAMPLED_ROWS)
    for row in range(len(offsets) - 1):
        start = first_at_least(columns, offsets[row], offsets[row + 1], low)
        stop = first_at_least(columns, start, offsets[row + 1], high)
        if start == stop:
            continue
        total += stop - start
        filled += 1
        least = min(least, np.int64(columns[start]))
        greatest = max(greatest, np.int64(columns[stop - 1]))
        while row % stride == 0 and start < stop:
            segment = np.int64(columns[start]) // SEGMENT
            end = first_at_least(columns, start, stop, (segment + 1) * SEGMENT)
            arcs[segment] += end - start
            rows[segment] += 1
            start = end
    return total, filled, least, greatest


def _survey(csr: Csr, rows: Span, columns: Span) -> Block | None:
    arcs, pieces = np.zeros((2, columns.stop // SEGMENT + 1), np.int64)
    offsets = csr.offsets[rows.start : rows.stop + 1]
    total, filled, least, greatest = _measure(offsets, csr.columns, *columns, arcs, pieces)
    if not total:
        return None
    scale = total / max(arcs.sum(), 1)
    alone = np.count_nonzero(arcs) == 1  # then a dense tile has no more strands than a sparse one
    dense = (arcs > 0) & (
        alone | ((arcs >= MIN_DENSE_LENGTH * pieces) & (arcs * scale >= MIN_DENSE_ARCS))
    )
    sparse = total - round(arcs[dense].sum() * scale)
    strands = round(pieces[dense].sum() * scale) + min(filled, sparse) + total // MAX_STRAND
    return Block(
        rows=rows,
        columns=Span(least, greatest + 1),
        arcs=total,
        work=total + (SPARSE_ARC_WORK - 1) * sparse + STRAND_WORK * strands,
        strands=strands,
        sparse_arcs=sparse,
        dense=tuple(np.flatnonzero(dense).tolist()),
    )


def _hub_columns(graph: StoredGraph) -> int | None:
    """How many leading columns are hubs, or None if the degrees are too even for any to be."""
    leaving = graph.outgoing.offsets[::SEGMENT]
    hubs = SEGMENT * int(leaving.searchsorted(HUB_ARCS * graph.manifest.arcs))
    return hubs if 0 < hubs <= graph.manifest.connected // 4 else None


def sweep_blocks(graph: StoredGraph, pool: Pool) -> tuple[Block, ...]:
    """The blocks of a sweep, in row order. Every arc is in exactly one."""
    csr, connected = graph.incoming, graph.manifest.connected
    cap = min(max(graph.manifest.arcs // MIN_BLOCKS, 1), MAX_BLOCK_ARCS)
    hubs = _hub_columns(graph)

    def cut_columns(rows: Span) -> list[Block]:
        first, last = csr.offsets[rows.start], csr.offsets[rows.stop]
        if last - first > cap:  # one row
            cuts = csr.columns[first + cap : last : cap].tolist()
        else:  # hub columns are cheapest on a CPU, so large blocks offer them apart
            cuts = [hubs] if hubs and last - first > cap // 2 else []
        spans = (Span(*pair) for pair in pairwise([0, *cuts, connected]))
        return [block for columns in spans if (block := _survey(csr, rows, columns))]

    bands = (rows for part in chunks(connected, STRIPE) for rows in cut_rows(csr.offsets, part, cap))
    return tuple(block for blocks in pool.map(cut_columns, bands) for block in blocks)


def row_blocks(graph: StoredGraph) -> tuple[Block, ...]:
    """Blocks of whole rows, for algorithms that read the CSR arrays and skip most arcs."""
    connected, offsets = graph.manifest.connected, graph.incoming.offsets
    return tuple(
        Block(rows, Span(0, connected), int(offsets[rows.stop] - offsets[rows.start]), rows.size)
        for rows in chunks(connected, connected // MIN_BLOCKS + 1)
    )
