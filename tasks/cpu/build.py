"""Counting and sorting arcs on the CPU."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gimv.tasks.arrays import HostArray, Span, cut_rows
from gimv.tasks.cpu.generate import generate
from gimv.tasks.cpu.jit import int64, kernel
from gimv.tasks.device import Chunks, SortedRows, Sorting
from gimv.tasks.edges import NO_VERTEX, Chunk
from gimv.tasks.threads import Pool

BUCKET_ARCS = 1 << 19  # 4 MB of keys: sorted within the cache
COUNT_BYTES = 1 << 30  # for the threads' private degree counts
_MERGE = {"min": np.minimum, "max": np.maximum, "sum": np.add}


class _Bucketed(NamedTuple):
    """One chunk's arcs as ``row << 32 | column``, grouped by bucket of rows."""

    keys: HostArray
    weights: HostArray | None
    bounds: HostArray


@kernel
def _count(src: HostArray, dst: HostArray, counts: HostArray) -> None:
    for edge in range(len(src)):
        if src[edge] != NO_VERTEX:
            counts[src[edge], 0] += 1
            counts[dst[edge], 1] += 1


@kernel
def _select(
    src: HostArray,
    dst: HostArray,
    position: HostArray,
    rows: tuple[int, int],
    sides: tuple[bool, bool],
    keys: HostArray,
    edges: HostArray,
) -> int:
    """List the keys of the arcs in ``rows``, and the edge that each comes from."""
    count = 0
    for edge in range(len(src)):
        if src[edge] == NO_VERTEX:
            continue
        u, v = int64(position[src[edge]]), int64(position[dst[edge]])
        keys[count], edges[count] = v << 32 | u, edge
        count += sides[0] & (rows[0] <= v) & (v < rows[1])
        keys[count], edges[count] = u << 32 | v, edge
        count += sides[1] & (rows[0] <= u) & (u < rows[1]) & ((u != v) | (not sides[0]))
    return count


@kernel
def _group(
    keys: HostArray, edges: HostArray, bucket_of: HostArray, bounds: HostArray
) -> tuple[HostArray, HostArray]:
    buckets = np.empty(len(keys), np.uint32)
    for arc in range(len(keys)):
        buckets[arc] = bucket_of[keys[arc] >> 32]
        bounds[buckets[arc] + 1] += 1
    for bucket in range(1, len(bounds)):
        bounds[bucket] += bounds[bucket - 1]
    slots = bounds.copy()
    grouped_keys, grouped_edges = np.empty(len(keys), np.int64), np.empty(len(edges), np.uint32)
    for arc in range(len(keys)):
        slot = slots[buckets[arc]]
        slots[buckets[arc]] += 1
        grouped_keys[slot] = keys[arc]
        if len(edges):
            grouped_edges[slot] = edges[arc]
    return grouped_keys, grouped_edges


@kernel
def _collapse(
    keys: HostArray, first_row: int, ends: HostArray, columns: HostArray, firsts: HostArray
) -> tuple[int, int]:
    """Keep the first of each group of equal sorted keys. Return the arcs kept, and the loops."""
    count, loops = 0, 0
    for arc in range(len(keys)):
        if arc == 0 or keys[arc] != keys[arc - 1]:
            row, column = keys[arc] >> 32, keys[arc] & 0xFFFFFFFF
            columns[count], firsts[count] = column, arc
            count += 1
            ends[row - first_row] = count
            loops += row == column
    return count, loops


class CpuBuild:
    chunk_edges = 1 << 20
    generate = staticmethod(generate)

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def count(self, chunks: Chunks, vertices: int) -> tuple[HostArray, HostArray, int]:
        waiting = iter(chunks)

        def drain() -> HostArray:
            counts = np.zeros((vertices, 2), np.int64)
            for load in waiting:
                chunk = load()
                _count(chunk.src, chunk.dst, counts)
            return counts

        total, *others = self._pool.spread(
            drain, min(len(chunks), COUNT_BYTES // (16 * vertices + 1))
        )
        for counts in others:
            total += counts
        return total[:, 0], total[:, 1], int(total[:, 0].sum())

    def sort(self, chunks: Chunks, rows: Span, sorting: Sorting) -> Iterator[SortedRows]:
        buckets = cut_rows(sorting.offsets, rows, BUCKET_ARCS)
        bucket_of = np.zeros(rows.stop, np.uint32)
        for index, bucket in enumerate(buckets):
            bucket_of[bucket.slice] = index

        def split(load: Callable[[], Chunk]) -> _Bucketed:
            src, dst, weights = load()
            keys = np.empty(2 * len(src) + 1, np.int64)
            edges = np.empty(len(keys), np.uint32)
            sides = (sorting.incoming, sorting.outgoing)
            count = _select(src, dst, sorting.position, (rows.start, rows.stop), sides, keys, edges)
            bounds = np.zeros(len(buckets) + 1, np.int64)
            keys, edges = _group(
                keys[:count], edges[: 0 if weights is None else count], bucket_of, bounds
            )
            return _Bucketed(keys, None if weights is None else weights[edges], bounds)

        parts = list(self._pool.map(split, chunks))

        def finish(index: int) -> SortedRows:
            places = [(part, slice(*part.bounds[index : index + 2])) for part in parts]
            keys = np.concatenate([part.keys[place] for part, place in places])
            weights = [part.weights[place] for part, place in places if part.weights is not None]
            return _sort_bucket(buckets[index], keys, weights, sorting)

        return self._pool.map(finish, range(len(buckets)))


def _sort_bucket(
    rows: Span, keys: HostArray, weight_parts: list[HostArray], sorting: Sorting
) -> SortedRows:
    weights, differed = None, False
    if weight_parts:
        order = keys.argsort()
        keys, weights = keys[order], np.concatenate(weight_parts)[order]
    else:
        keys.sort()
    ends = np.zeros(rows.size, np.int64)
    columns, firsts = np.empty(len(keys), np.uint32), np.empty(len(keys), np.int64)
    count, loops = _collapse(keys, rows.start, ends, columns, firsts)
    if weights is not None and count < len(keys):
        differed = bool(np.any((keys[1:] == keys[:-1]) & (weights[1:] != weights[:-1])))
        with np.errstate(invalid="ignore", over="ignore"):
            weights = _MERGE[sorting.duplicates].reduceat(weights, firsts[:count])
    return SortedRows(rows, ends, columns[:count], weights, loops, differed)
