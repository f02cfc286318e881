"""Counting and sorting arcs on the CPU."""

from collections.abc import Callable, Iterator

import numpy as np

from gimv.tasks.arrays import HostArray, Span, chunks
from gimv.tasks.cpu.generate import generate
from gimv.tasks.cpu.jit import fetch_add, int64, kernel, pointer
from gimv.tasks.device import Buckets, Chunks, SortedRows, Sorting
from gimv.tasks.edges import NO_VERTEX, Chunk
from gimv.tasks.threads import Pool

BUCKET_ARCS = 1 << 19  # 4 MB of keys: sorted within the cache
SORT_BYTES_PER_ARC = 64  # keys, weights, their order, and the copies that apply it
COUNT_BYTES = 1 << 30  # for the threads' private degree counts
_MERGE = {"min": np.minimum, "max": np.maximum, "sum": np.add}


@kernel
def _count(src: HostArray, dst: HostArray, counts: HostArray) -> None:
    for edge in range(len(src)):
        if src[edge] != NO_VERTEX:
            counts[src[edge], 0] += 1
            counts[dst[edge], 1] += 1


@kernel
def _list_keys(
    src: HostArray,
    dst: HostArray,
    position: HostArray,
    sides: tuple[bool, bool],
    keys: HostArray,
    edges: HostArray,
) -> int:
    """List each arc as ``row << 32 | column``, and the edge that it comes from."""
    count = 0
    for edge in range(len(src)):
        if src[edge] == NO_VERTEX:
            continue
        u, v = int64(position[src[edge]]), int64(position[dst[edge]])
        keys[count], edges[count] = v << 32 | u, edge
        count += sides[0]
        keys[count], edges[count] = u << 32 | v, edge
        count += sides[1] & ((u != v) | (not sides[0]))
    return count


@kernel
def _place(
    keys: HostArray, bucket_of: HostArray, filled: HostArray, target: HostArray, places: HostArray
) -> None:
    """Claim room in each bucket, against other threads and processes, and put the keys there."""
    slots, shared = np.zeros(len(filled), np.int64), pointer(int64(filled.ctypes.data), np.int64)
    for arc in range(len(keys)):
        places[arc] = bucket_of[keys[arc] >> 32]
    for arc in range(len(keys)):
        slots[places[arc]] += 1
    for bucket in range(len(slots)):
        if slots[bucket]:
            slots[bucket] = fetch_add(shared, bucket, slots[bucket])
    for arc in range(len(keys)):
        bucket = places[arc]
        places[arc] = slots[bucket]
        target[slots[bucket]] = keys[arc]
        slots[bucket] += 1


@kernel
def _split_keys(keys: HostArray, first_row: int, ends: HostArray, columns: HostArray) -> int:
    """Return the number of loops."""
    loops = 0
    for arc in range(len(keys)):
        row, column = keys[arc] >> 32, keys[arc] & 0xFFFFFFFF
        columns[arc], ends[row - first_row] = column, arc + 1
        loops += row == column
    return loops


def deal(parts: Chunks, sorting: Sorting, pool: Pool) -> Iterator[None]:
    """Put the arcs of each chunk into their buckets."""
    buckets, sides = sorting.buckets, (sorting.incoming, sorting.outgoing)
    assert buckets is not None
    sizes = np.diff(buckets.bounds)
    bucket_of = np.arange(len(sizes), dtype=np.uint32).repeat(sizes)

    def one(load: Callable[[], Chunk]) -> None:
        src, dst, weights = load()
        keys = np.empty(sum(sides) * len(src) + 1, np.int64)
        edges = np.empty(len(keys), np.uint32)
        count = _list_keys(src, dst, sorting.position, sides, keys, edges)
        places = np.empty(count, np.int64)
        _place(keys[:count], bucket_of, buckets.filled, buckets.keys, places)
        if weights is not None and buckets.weights is not None:
            buckets.weights[places] = weights[edges[:count]]

    return pool.map(one, parts)


class CpuBuild:
    chunk_edges = 1 << 19
    generate = staticmethod(generate)

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def count(self, chunks: Chunks, vertices: int, memory: int) -> tuple[HostArray, HostArray]:
        waiting = iter(chunks)

        def drain() -> HostArray:
            counts = np.zeros((vertices, 2), np.int64)
            for load in waiting:
                chunk = load()
                _count(chunk.src, chunk.dst, counts)
            return counts

        copies = min(COUNT_BYTES, memory // 2) // (16 * vertices + 1)
        total, *others = self._pool.spread(drain, min(len(chunks), copies))
        for counts in others:
            total += counts
        return total[:, 0], total[:, 1]

    def sort(
        self, chunks: Chunks, rows: Span, sorting: Sorting, memory: int
    ) -> Iterator[SortedRows]:
        buckets = sorting.buckets
        assert buckets is not None
        most = max(memory // (SORT_BYTES_PER_ARC * (self._pool.threads + 1)), 1)
        mine = range(*buckets.bounds.searchsorted(rows))
        return self._pool.map(lambda index: _sort_bucket(buckets, index, sorting, most), mine)


def _sort_bucket(buckets: Buckets, index: int, sorting: Sorting, most: int) -> SortedRows:
    """One row's repeats may outgrow memory, so it merges ``most`` arcs at a time."""
    rows = Span(*buckets.bounds[index : index + 2].tolist())
    listed = Span(int(sorting.offsets[rows.start]), int(buckets.filled[index]))
    keys, differed = np.empty(0, np.int64), False
    weights = None if buckets.weights is None else buckets.weights[:0]
    for part in chunks(listed.size, max(most, len(sorting.position))):
        keys = np.concatenate([keys, buckets.keys[listed.slice][part.slice]])
        if weights is None or buckets.weights is None:
            keys.sort()
        else:
            order = keys.argsort()
            weights = np.concatenate([weights, buckets.weights[listed.slice][part.slice]])[order]
            keys = keys[order]
        first = np.ones(len(keys), np.bool_)
        np.not_equal(keys[1:], keys[:-1], out=first[1:])
        if first.all():
            continue
        keys = keys[first]
        if weights is not None:
            differed |= bool(np.any(~first[1:] & (weights[1:] != weights[:-1])))
            with np.errstate(invalid="ignore", over="ignore"):
                weights = _MERGE[sorting.duplicates].reduceat(weights, np.flatnonzero(first))
    ends, columns = np.zeros(rows.size, np.int64), np.empty(len(keys), np.uint32)
    loops = _split_keys(keys, rows.start, ends, columns)
    return SortedRows(rows, ends, columns, weights, loops, differed)
