"""The CPU's kernels that compare vertices by their common neighbours."""

import threading
from typing import Any

import numpy as np

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.compiler.jit import inlined, int64, kernel, pointer
from gimv.tasks.devices.cpu.bitmap import address, longs_at, take, words_at
from gimv.tasks.devices.cpu.operators import instantiate
from gimv.tasks.devices.matching import Best, Matcher, Slab, Tally
from gimv.tasks.devices.rows import Record, Rows
from gimv.tasks.graph.store import Csr
from gimv.tasks.system.threads import Pool

TEMPLATE = "gimv.tasks.devices.cpu.match_template"
TICKET_PAIRS = 1 << 9
TICKETS_PER_THREAD = 256
THREAD_ROWS = 1 << 14


@inlined
def first_from(columns: Any, start: int, stop: int, vertex: int) -> int:
    """The first place whose column is at least ``vertex``. Its cost follows how far that is."""
    step = 1
    while start + step < stop and columns[start + step] < vertex:
        start, step = start + step, 2 * step
    stop = min(start + step, stop)
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = (middle + 1, stop) if columns[middle] < vertex else (start, middle)
    return start


@kernel
def _count_neighbours(offsets: int, columns: int, span: tuple[int, int], counts: int) -> None:
    for vertex in range(span[0], span[1]):
        start, stop = longs_at(offsets)[vertex], longs_at(offsets)[vertex + 1]
        place = first_from(words_at(columns), start, stop, vertex)
        words_at(counts)[vertex] = (
            stop - start - (place < stop and words_at(columns)[place] == vertex)
        )


def count_neighbours(pool: Pool, csr: Csr) -> HostArray:
    """Of each row, but for the vertex itself."""
    counts, graph = np.empty(len(csr.offsets) - 1, np.uint32), tuple(map(address, csr[:2]))
    pool.over(
        lambda part: _count_neighbours(graph[0], graph[1], part, address(counts)),
        Span(0, len(counts)),
        THREAD_ROWS,
    )
    return counts


@kernel
def _count_two_steps(
    offsets: int, columns: int, sources: int, span: tuple[int, int], counts: int
) -> None:
    starts = longs_at(offsets)
    for item in range(span[0], span[1]):
        source, count = int64(words_at(sources)[item]), 0
        for arc in range(starts[source], starts[source + 1]):
            middle = int64(words_at(columns)[arc])
            count += starts[middle + 1] - starts[middle]
        longs_at(counts)[item] = count


def count_two_steps(pool: Pool, csr: Csr, sources: HostArray) -> HostArray:
    """The walks of two arcs from each source."""
    counts = np.empty(len(sources), np.int64)
    given = address(csr.offsets), address(csr.columns), address(sources)
    pool.over(
        lambda part: _count_two_steps(*given, part, address(counts)),
        Span(0, len(counts)),
        THREAD_ROWS,
    )
    return counts


@kernel
def intersect(
    tickets: int, rows: Record, worth: int, pairs: int, count: int, into: tuple[int, int]
) -> None:
    offsets, columns = longs_at(rows[2]), words_at(rows[3])
    while True:
        first, last = take(tickets, TICKET_PAIRS, count)
        if first >= last:
            return
        for pair in range(first, last):
            ends = int64(words_at(pairs)[2 * pair]), int64(words_at(pairs)[2 * pair + 1])
            larger, smaller = min(ends[0], ends[1]), max(ends[0], ends[1])  # by degree
            place, stop, shared = offsets[larger], offsets[larger + 1], 0
            for arc in range(offsets[smaller], offsets[smaller + 1]):
                other = int64(columns[arc])
                place = first_from(columns, place, stop, other)
                if other == larger:
                    pointer(into[1], np.uint8)[pair] = 1
                elif place < stop and columns[place] == other and other != smaller:
                    shared += longs_at(worth)[other] if worth else 1
            longs_at(into[0])[pair] += shared


class CpuMatching:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    @property
    def lanes(self) -> int:
        return self._pool.threads

    def intersect(
        self,
        slab: Slab,
        worth: HostArray | None,
        pairs: HostArray,
        shared: HostArray,
        adjacent: HostArray,
    ) -> None:
        tickets, count = np.zeros(1, np.int64), len(shared)
        given = slab.rows.record(address), address(worth), address(pairs), count
        into, threads = (address(shared), address(adjacent)), count // (8 * TICKET_PAIRS) + 1
        self._pool.spread(lambda: intersect(address(tickets), *given, into), threads, tickets)

    def lane_bytes(self, top: int, sum_bytes: int, width: int) -> int:
        return (sum_bytes + 4) * (width + 1)

    def matcher(self, tally: Tally, width: int, lanes: int) -> Matcher:
        best_matches = instantiate(tally.score.traced, "sum", template=TEMPLATE).best_matches
        choice = address(tally.worth), address(tally.rank), tally.top, int(tally.exclude_adjacent)
        idle, lock = list[tuple[HostArray, HostArray]](), threading.Lock()

        def match(slab: Slab, sources: Rows, best: Best) -> None:
            tickets = np.zeros(1, np.int64)
            size = sources.items // (TICKETS_PER_THREAD * lanes) + 1
            given = slab.rows.record(address), slab.columns, sources.record(address)

            def work() -> None:
                with lock:
                    mine = idle.pop() if idle else _scratch(tally, width)
                arrays = tuple(map(address, mine)), tuple(map(address, best))
                best_matches(address(tickets), size, *given, tally.score.words(), choice, *arrays)
                idle.append(mine)

            self._pool.spread(work, min(lanes, sources.items), tickets)

        return match


def _scratch(tally: Tally, width: int) -> tuple[HostArray, HostArray]:
    return np.zeros(width, f"u{tally.sum_bytes}"), np.empty(width + 1, np.uint32)
