"""The operators that score two vertices of an undirected graph by the neighbours that they share.

What two vertices share is a sum over their common neighbours, and each of a source's matches is one
column. So a graph that does not fit on the device goes there in slabs of columns, and all the pairs
or sources pass each slab in pieces. Sums are of integers, so every device gives the same answer.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gimv.tasks.arrays import HostArray, Span, chunks, cut_rows, running_totals
from gimv.tasks.compiler.functions import Field, Signature, bind
from gimv.tasks.devices.cpu.matching import count_neighbours, count_two_steps
from gimv.tasks.devices.matching import MATCH_BYTES, PAIR_BYTES, Best, Slab, Tally
from gimv.tasks.devices.protocol import Device
from gimv.tasks.memory.slabs import Piece, copy_runs
from gimv.tasks.operators.host import Host
from gimv.tasks.operators.slab_layout import Demand, Layout, brought, lay_out
from gimv.tasks.system.threads import Pool

Score = Callable[[Any, Any, Any], Any]  # of what two share, and of their numbers of neighbours
Worth = Callable[[HostArray], HostArray]  # of each common neighbour, by its number of neighbours

LANE_LOAD = 1 << 26  # of a piece, for each lane: arcs between looks at whether the run is stopped
SOURCE_BYTES = 24  # itself, the start of its row, and the start and count of its matches
RESULT_BYTES = 48  # of a row, with its copies on the way to a table


class Matches(NamedTuple):
    counts: HostArray  # of each source's rows
    ranks: HostArray
    scores: HostArray


class CommonNeighbours:
    """Vertices are positions. Loops are passed over, and each neighbour is worth 1 by default."""

    def __init__(self, host: Host, score: Score, worth: Worth | None = None) -> None:
        self._host, self._score, self._connected = host, score, host.manifest.connected
        host.reserve(48 * self._connected, "comparing neighbours")
        self._csr = csr = host.stored.outgoing
        self._arcs = np.diff(csr.offsets)
        loops = host.manifest.self_loops
        self._degrees = count_neighbours(host.pool, csr) if loops else self._arcs.astype(np.uint32)
        self._worth: HostArray | None = None
        self._unit = 1.0
        if worth:  # in the finest units in which no sum passes 2^63
            values = worth(self._degrees)
            most = float(values.max(initial=1)) * int(self._arcs.max(initial=1))
            self._unit = 2.0 ** (int(most).bit_length() - 63)
            self._worth = np.rint(values / self._unit).astype(np.uint64)

    def of_pairs(self, pairs: HostArray) -> tuple[HostArray, HostArray]:
        """For rows of two vertices: their scores, and whether they are adjacent."""
        live = np.flatnonzero(np.maximum(pairs[:, 0], pairs[:, 1]) < self._connected)
        ends = pairs if len(live) == len(pairs) else pairs[live]
        scores, adjacent = np.zeros(len(pairs)), np.zeros(len(pairs), np.bool_)
        if len(ends):
            shared, adjacent[live] = self._intersect(np.ascontiguousarray(ends))

            def score(part: Span) -> None:
                degrees = np.maximum(self._degrees[ends[part.slice]], 1.0).T
                scores[live[part.slice]] = self._score(shared[part.slice] * self._unit, *degrees)

            self._host.pool.over(score, Span(0, len(ends)), 1 << 16)
        return scores, adjacent

    def best(self, sources: HostArray, top: int | None, exclude_adjacent: bool) -> Matches:
        """For each of these distinct vertices in turn, its highest scores above 0, by rank."""
        which = np.full(self._host.manifest.vertices, -1, np.int32)
        which[sources] = np.arange(len(sources), dtype=np.int32)
        ordered = np.flatnonzero(which[: self._connected] >= 0).astype(np.uint32)  # hubs first
        pieces = self._tally(ordered, top, exclude_adjacent) if len(ordered) else {}
        counts = np.zeros(len(sources), np.int64)
        for part, found in pieces.items():
            counts[which[ordered[part.slice]]] = found.counts
        places = running_totals(counts)
        whole = Matches(counts, np.empty(places[-1], np.uint32), np.empty(places[-1]))
        for part, found in pieces.items():
            starts, targets = running_totals(found.counts), places[which[ordered[part.slice]]]
            for source, target in zip(found[1:], whole[1:], strict=True):
                copy_runs(self._host.pool, found.counts, source, starts, target, targets)
        return whole

    def _intersect(self, ends: HostArray) -> tuple[HostArray, HostArray]:
        found: tuple[HostArray, HostArray] = (
            np.zeros(len(ends), np.uint64),
            np.zeros(len(ends), np.uint8),
        )
        load = int(self._arcs[np.maximum(ends[:, 0], ends[:, 1])].sum()) + len(ends)
        layout = lay_out(self._host, Demand(_nbytes(self._worth), PAIR_BYTES, 1, lambda *_: 0))
        device = layout.device
        worth = None if self._worth is None else device.upload(self._worth)
        most = LANE_LOAD * device.matching.lanes * len(ends) // load + 1
        parts = chunks(len(ends), min(layout.piece_bytes // PAIR_BYTES, most))
        piece = Piece(device, PAIR_BYTES * parts[0].size)

        def intersect(slab: Slab, part: Span) -> None:
            piece.clear()
            totals = [piece.lend(each[part.slice]) for each in found]
            device.matching.intersect(slab, worth, piece.lend(ends[part.slice].ravel()), *totals)
            for total, each in zip(totals, found, strict=True):
                piece.take_back(total, each[part.slice])

        self._cross(layout, parts, np.array([0, *(p.stop for p in parts)]), intersect, "pairs")
        return found

    def _tally(
        self, sources: HostArray, top: int | None, exclude_adjacent: bool
    ) -> dict[Span, Matches]:
        host, connected = self._host, self._connected
        loads = count_two_steps(host.pool, self._csr, sources)
        rooms = np.minimum(loads, min(top or connected, connected))
        most = int(rooms.max())
        sizes = SOURCE_BYTES + 4 * self._arcs[sources] + MATCH_BYTES * rooms
        sum_bytes = 4 if self._worth is None else 8
        demand = Demand(
            8 * connected + _nbytes(self._worth),
            int(sizes.max()),
            len(sources),
            lambda device, width: device.matching.lane_bytes(most, sum_bytes, width),
        )
        device = (layout := lay_out(host, demand)).device
        tally = self._describe(device, most, exclude_adjacent)
        match = device.matching.matcher(
            tally, max(span.size for span in layout.spans), layout.lanes
        )
        work = np.minimum(loads / len(layout.spans), LANE_LOAD / 2) / (LANE_LOAD * layout.lanes)
        weights = np.maximum(sizes, np.ceil(work * layout.piece_bytes).astype(np.int64))
        parts = cut_rows(running_totals(weights), Span(0, len(sources)), layout.piece_bytes)
        found: dict[Span, Matches] = {}
        piece = Piece(device, min(layout.piece_bytes, int(sizes.sum())))

        def improve(slab: Slab, part: Span) -> None:
            piece.clear()
            if len(layout.spans) == 1:
                listed = slab.rows._replace(vertices=piece.lend(sources[part.slice]))
            else:
                listed = piece.lend_rows(self._csr, sources[part.slice])
            earlier, step = found.get(part), partial(match, slab, listed)
            found[part] = _improved(host.pool, piece, step, rooms[part.slice], earlier)
            gained = len(found[part].ranks) - (len(earlier.ranks) if earlier else 0)
            host.reserve(RESULT_BYTES * gained, "the result so far")

        done = running_totals(loads)[[0, *(part.stop for part in parts)]]
        self._cross(layout, parts, done, improve, "sources")
        return found

    def _describe(self, device: Device, top: int, exclude_adjacent: bool) -> Tally:
        array, score, unit = device.upload(self._degrees), self._score, self._unit
        degree = Field(array, device.operators.address(array), "uint32", None)
        signature = Signature(3, "float64", weight="uint32" if self._worth is None else "uint64")
        call = bind(
            lambda u, v, total: score(total * unit, degree[u] * 1.0, degree[v] * 1.0), signature
        )
        worth = None if self._worth is None else device.upload(self._worth)
        rank = device.upload(self._host.stored.rank[: self._connected])
        return Tally(call, worth, rank, top, exclude_adjacent)

    def _cross(
        self,
        layout: Layout,
        parts: list[Span],
        done: HostArray,
        work: Callable[[Slab, Span], None],
        items: str,
    ) -> None:
        """Take each part past each slab. ``done`` is the work before each part, and then all."""
        count, gpu = len(layout.spans), self._host.gpu
        for number, slab in enumerate(brought(self._host, layout)):
            where = f"slab {number + 1} of {count}, " * (count > 1)
            for index, part in enumerate(parts):
                fraction = (number + done[index] / done[-1]) / count
                self._host.note(f"{where}{part.start:,} of {parts[-1].stop:,} {items}", fraction)
                if gpu:
                    gpu.check()
                work(slab, part)


def _improved(
    pool: Pool,
    piece: Piece,
    match: Callable[[Best], None],
    rooms: HostArray,
    earlier: Matches | None,
) -> Matches:
    """The matches are spread out to give each source its room, and then packed again."""
    places = running_totals(rooms)
    counts = earlier.counts if earlier else np.zeros(len(rooms), np.uint32)
    spread = np.empty(places[-1], np.uint32), np.empty(places[-1])
    if earlier:
        for source, target in zip(earlier[1:], spread, strict=True):
            copy_runs(pool, counts, source, running_totals(counts), target, places)
    arrays = piece.lend(counts), *(piece.lend(each, is_filled=bool(earlier)) for each in spread)
    match(Best(piece.lend(places), *arrays))
    for array, target in zip(arrays, (counts, *spread), strict=True):
        piece.take_back(array, target)
    if (starts := running_totals(counts))[-1] == places[-1]:
        return Matches(counts, *spread)
    packed = [np.empty(starts[-1], each.dtype) for each in spread]
    for source, target in zip(spread, packed, strict=True):
        copy_runs(pool, counts, source, places, target, starts)
    return Matches(counts, *packed)


def _nbytes(array: HostArray | None) -> int:
    return 0 if array is None else array.nbytes
