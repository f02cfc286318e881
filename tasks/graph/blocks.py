"""Cuts the rows that a host holds into blocks, the units that are placed on workers."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from gimv.tasks.arrays import HostArray, Span, chunks, clip, cut_rows
from gimv.tasks.compiler.jit import int64, kernel
from gimv.tasks.graph.layout import (
    LANES,
    SEGMENT,
    SPARSE_ARC_WORK,
    STRIPE,
    SUBROW_WORK,
    Block,
)
from gimv.tasks.graph.store import Csr, Side, StoredGraph
from gimv.tasks.graph.subrows import first_at_least, take_census
from gimv.tasks.system.threads import Pool

MAX_BLOCK_ARCS = 1 << 23  # about 20 MB: fine enough to balance, coarse enough to copy at full rate
MIN_BLOCKS = 32  # smaller graphs get smaller blocks, so that there is still something to divide
HUB_ARCS = 0.75  # the hub columns are the first ones that hold this share of the arcs
ROW_WORK = 32  # a few random reads, in dense arcs
SAMPLED_ROWS = 256  # rows of one block have like degrees, so a few tell how the rest are spread

# A dense tile pays when its subrows are long enough to repay their extra atomics, and when it has
# enough arcs to fill its slices and to repay loading its segment.
MIN_DENSE_LENGTH = 1.4
MIN_DENSE_ARCS = 4096
SPARSE_BLOCK = 0.25  # a block is of the sparse kind when its sparse tile has this share of its arcs


@kernel
def _measure(
    offsets: HostArray, columns: HostArray, low: int, high: int, arcs: HostArray, rows: HostArray
) -> tuple[int, int, int]:
    """Count the arcs in columns ``[low, high)``, and find the least and greatest column.

    For a sample of the rows, ``arcs`` and ``rows`` receive how many of each a segment has.
    """
    total, least, greatest = 0, high, low
    stride = max(1, (len(offsets) - 1) // SAMPLED_ROWS)
    for row in range(len(offsets) - 1):
        start = first_at_least(columns, offsets[row], offsets[row + 1], low)
        stop = first_at_least(columns, start, offsets[row + 1], high)
        if start == stop:
            continue
        total += stop - start
        least = min(least, int64(columns[start]))
        greatest = max(greatest, int64(columns[stop - 1]))
        while row % stride == 0 and start < stop:
            segment = int64(columns[start]) // SEGMENT
            end = first_at_least(columns, start, stop, (segment + 1) * SEGMENT)
            arcs[segment] += end - start
            rows[segment] += 1
            start = end
    return total, least, greatest


@kernel
def _list_dense(total: int, arcs: HostArray, rows: HostArray, dense: HostArray) -> int:
    """The segments that get a dense tile, by what `_measure` found."""
    sampled = used = count = 0
    for each in arcs:
        sampled += each
        used += each > 0
    for segment in range(len(arcs)):
        found = arcs[segment]
        is_long = found >= MIN_DENSE_LENGTH * rows[segment]
        pays = is_long and found * total >= MIN_DENSE_ARCS * sampled
        if found and (pays or used == 1):  # alone, it has no more subrows than a sparse tile
            dense[count] = segment
            count += 1
    return count


def _survey(csr: Csr, rows: Span, columns: Span) -> Block | None:
    arcs, pieces, dense = np.zeros((3, columns.stop // SEGMENT + 1), np.int64)
    offsets = csr.offsets[rows.start : rows.stop + 1]
    total, least, greatest = _measure(offsets, csr.columns, *columns, arcs, pieces)
    if not total:
        return None
    segments = tuple(dense[: _list_dense(total, arcs, pieces, dense)].tolist())
    block = Block(rows, Span(least, greatest + 1), total, work=0, nbytes=0, dense=segments)
    _, _, slices, nbytes, cells, sparse_cells = take_census(csr, block, 0)
    return replace(
        block,
        work=cells + (SPARSE_ARC_WORK - 1) * sparse_cells + SUBROW_WORK * LANES * len(slices),
        nbytes=nbytes + slices.nbytes,
        table_bytes=slices.nbytes,
        cells=cells,
        sparse=sparse_cells > SPARSE_BLOCK * cells,
    )


def _arc_cap(graph: StoredGraph) -> int:
    """A shard's are by its larger side, so that there are few of them if it has only the other."""
    rows = list(graph.held_rows)
    arcs = max(int(np.diff(graph.offsets(side)[rows])[0]) for side in graph.manifest.sides)
    return min(max(arcs // MIN_BLOCKS, 1), MAX_BLOCK_ARCS)


def _hub_columns(graph: StoredGraph) -> int | None:
    """How many leading columns are hubs, or None if the degrees are too even for any to be."""
    leaving = graph.offsets("out")[::SEGMENT]
    hubs = SEGMENT * int(leaving.searchsorted(HUB_ARCS * graph.manifest.arcs))
    return hubs if 0 < hubs <= graph.manifest.connected // 4 else None


def sweep_blocks(graph: StoredGraph, pool: Pool) -> tuple[Block, ...]:
    """The blocks of a sweep. Every arc is in exactly one.

    Blocks of hub columns come first: a CPU is fastest on them, and they need the least exchange.
    Among them, those lead that spare a GPU's link the most bytes for the CPU's work. Otherwise the
    order is by row, so that neighbours in the order read and write like ranges.
    """
    csr, connected = graph.held_csr("in"), graph.manifest.connected
    cap, hubs = _arc_cap(graph), _hub_columns(graph)

    def cut_columns(rows: Span) -> list[Block]:
        first, last = csr.offsets[rows.start], csr.offsets[rows.stop]
        if last - first > cap:  # one row
            cuts = csr.columns[first + cap : last : cap].tolist()
        else:  # hub columns are cheapest on a CPU, so large blocks offer them apart
            cuts = [hubs] if hubs and last - first > cap // 2 else []
        spans = (Span(*pair) for pair in pairwise([0, *cuts, connected]))
        return [block for columns in spans if (block := _survey(csr, rows, columns))]

    stripes = clip(chunks(connected, STRIPE), graph.held_rows)
    stretches = (rows for part in stripes for rows in cut_rows(csr.offsets, part, cap))
    blocks = [block for found in pool.map(cut_columns, stretches) for block in found]

    def advantage(block: Block) -> float:
        """Rounded, so that like blocks stay in order, and a CPU returns few ranges of rows."""
        return round(block.nbytes / block.work, 1) if block.columns.stop <= (hubs or 0) else -1

    return tuple(sorted(blocks, key=advantage, reverse=True))


def weighted_row_blocks(graph: StoredGraph, pool: Pool) -> tuple[Block, ...]:
    return _whole_rows(graph, "out")


def swept_row_blocks(graph: StoredGraph, pool: Pool) -> tuple[Block, ...]:
    return _whole_rows(graph, "in")


def _whole_rows(graph: StoredGraph, side: Side) -> tuple[Block, ...]:
    """Blocks of one side's rows, all of whose arcs are read. Each cell takes a weight."""
    everything, offsets = Span(0, graph.manifest.connected), graph.offsets(side)

    def block(rows: Span) -> Block:
        arcs = int(offsets[rows.stop] - offsets[rows.start])
        work = ROW_WORK * rows.size + SPARSE_ARC_WORK * arcs
        return Block(rows, everything, arcs, work, 4 * arcs + 8 * (rows.size + 1), cells=arcs)

    return tuple(map(block, cut_rows(offsets, graph.held_rows, _arc_cap(graph))))


def row_blocks(graph: StoredGraph, pool: Pool) -> tuple[Block, ...]:
    """Blocks of whole CSR rows, for algorithms that skip most arcs. Both directions count."""
    everything = Span(0, graph.manifest.connected)
    entering, sides = graph.offsets("in"), 1 + graph.manifest.directed
    offsets = entering + graph.offsets("out") if graph.manifest.directed else entering
    return tuple(
        Block(
            rows,
            everything,
            arcs=int(entering[rows.stop] - entering[rows.start]),
            work=ROW_WORK * rows.size,
            nbytes=4 * int(offsets[rows.stop] - offsets[rows.start]) + 8 * sides * (rows.size + 1),
        )
        for rows in cut_rows(offsets, graph.held_rows, _arc_cap(graph))
    )
