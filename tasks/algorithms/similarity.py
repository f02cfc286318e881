"""How alike two vertices of an undirected graph are, by the neighbours that they share.

A pair's two rows are intersected. A source's best matches are among the vertices two steps away,
which a thread tallies for one source at a time, so memory does not grow with their number.
"""

import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.devices.cpu import similarity as kernels
from gimv.tasks.devices.cpu.bitmap import address
from gimv.tasks.operators.host import Host

PIECE_ITEMS = 1 << 12
PIECES_PER_THREAD = 16
LEAST_ROOM = 1 << 16  # rows, of what a thread writes in one step
ROW_BYTES = 48  # of the result, with its copies on the way to a table


class Matches(NamedTuple):
    counts: HostArray  # of each source's rows
    ranks: HostArray
    scores: HostArray


@dataclass(frozen=True)
class Similarity:
    measure: str

    def of_pairs(self, pairs: HostArray, host: Host) -> tuple[HostArray, HostArray]:
        """For rows of two ranks: their scores, and whether they are adjacent."""
        graph, ends = _Neighbours(host, self.measure), host.stored.position[pairs]
        live = (ends < host.manifest.connected).all(axis=1)
        ends = np.ascontiguousarray(ends[live])
        found = np.empty(len(ends)), np.empty(len(ends), np.bool_)

        def score(part: Span) -> None:
            host.note("pairs", part.start / len(ends))
            kernels.score_pairs(*graph.arguments, address(ends), part, *map(address, found))

        host.pool.over(score, Span(0, len(ends)), PIECE_ITEMS)
        scores, adjacent = np.zeros(len(pairs)), np.zeros(len(pairs), np.bool_)
        scores[live], adjacent[live] = found
        return scores, adjacent

    def best(
        self, sources: HostArray | None, top: int | None, exclude_adjacent: bool, host: Host
    ) -> Matches:
        """Of these ranks, or of every vertex. Ties go to the lower rank."""
        graph, connected, pool = _Neighbours(host, self.measure), host.manifest.connected, host.pool
        starts = host.stored.position if sources is None else host.stored.position[sources]
        starts, counts = starts[live := starts < connected], np.zeros(len(live), np.int64)
        top, found, threads = min(top or connected, connected), counts[live], threading.local()
        room, given = top + LEAST_ROOM, (*graph.arguments, exclude_adjacent, address(starts))
        host.reserve(12 * (connected + room) * min(pool.threads, len(starts)), "similarity")

        def match(part: Span) -> list[tuple[HostArray, HostArray]]:
            if not hasattr(threads, "arrays"):
                scratch = np.zeros(connected), np.empty(connected + 1, np.uint32)
                threads.arrays = *scratch, np.empty(room, np.uint32), np.empty(room)
            sums, touched, ranks, scores = threads.arrays
            places = address(host.stored.rank), (address(sums), address(touched))
            into = address(found), address(ranks), address(scores)
            (index, stop), written = part, []
            while index < stop:
                host.note(f"{index:,} of {len(starts):,} sources", index / len(starts))
                index, rows = kernels.best_matches(*given, (index, stop), top, *places, into, room)
                host.reserve(ROW_BYTES * rows, "the result so far")
                written.append((ranks[:rows].copy(), scores[:rows].copy()))
            return written

        piece = min(len(starts) // (PIECES_PER_THREAD * pool.threads) + 1, PIECE_ITEMS)
        parts = [each for part in pool.over(match, Span(0, len(starts)), piece) for each in part]
        counts[live], nothing = found, (np.empty(0, np.uint32), np.empty(0))
        return Matches(counts, *map(np.concatenate, zip(nothing, *parts, strict=True)))


class _Neighbours:
    def __init__(self, host: Host, measure: str) -> None:
        connected, (offsets, columns, _) = host.manifest.connected, host.stored.outgoing
        host.reserve(16 * connected, "similarity")
        self._degrees, self._worth = np.empty(connected), np.ones(connected)
        graph = address(offsets), address(columns), address(self._degrees), address(self._worth)
        host.pool.over(
            lambda part: kernels.count_neighbours(graph, part), Span(0, connected), 1 << 16
        )
        if measure == "adamic-adar":
            self._worth /= np.log(np.maximum(self._degrees, 2))
        self.arguments = graph, kernels.MEASURES.index(measure)
