"""Counting and sorting arcs on the CPU."""

from collections.abc import Callable, Iterator

import numpy as np

from gimv.tasks.arrays import HostArray, Span, chunks
from gimv.tasks.compiler.jit import fetch_add, int64, kernel, pointer
from gimv.tasks.devices.cpu import radix
from gimv.tasks.devices.cpu.generate import generate
from gimv.tasks.devices.protocol import Buckets, Chunks, SortedRows, Sorting
from gimv.tasks.graph.edges import NO_VERTEX, Chunk
from gimv.tasks.system.threads import Pool

BUCKET_ARCS = 1 << 18  # sorted within the cache
BUCKET_ROWS = 1 << 16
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
def _find_buckets(
    src: HostArray,
    dst: HostArray,
    position: HostArray,
    sides: tuple[bool, bool],
    bucket_of: HostArray,
    ends: HostArray,
) -> None:
    """For each edge: the rows of its incoming and its outgoing arc, and then their buckets."""
    none = np.uint32(NO_VERTEX)
    for edge in range(len(src)):
        if src[edge] == NO_VERTEX:
            ends[edge, 2] = ends[edge, 3] = none
            continue
        u, v = position[src[edge]], position[dst[edge]]
        ends[edge, 0], ends[edge, 1] = v, u
        ends[edge, 2] = bucket_of[v] if sides[0] else none
        ends[edge, 3] = bucket_of[u] if sides[1] & ((u != v) | (not sides[0])) else none


@kernel
def _place(
    ends: HostArray,
    filled: HostArray,
    rows: HostArray,
    columns: HostArray,
    places: HostArray,
    slots: HostArray,
) -> None:
    """Claim room in each bucket, against other threads and processes, and put the arcs there.

    If ``places`` has a row for each edge, it gets where the edge's arcs went. ``slots`` is
    scratch: a zero for each bucket.
    """
    shared = pointer(int64(filled.ctypes.data), np.int64)
    one = np.uint64(1)
    for edge in range(len(ends)):
        for side in range(2):
            if ends[edge, 2 + side] != NO_VERTEX:
                slots[ends[edge, 2 + side]] += one
    for index in range(len(slots)):
        if slots[index]:
            slots[index] = fetch_add(shared, index, int64(slots[index]))
    for edge in range(len(ends)):
        for side in range(2):
            bucket = ends[edge, 2 + side]
            if bucket != NO_VERTEX:
                place = slots[bucket]
                slots[bucket] = place + one
                rows[place] = ends[edge, side]
                columns[place] = ends[edge, 1 - side]
                if len(places):
                    places[edge, side] = place


@kernel
def _join_keys(
    rows: HostArray, first: int, columns: HostArray, shift: int, keys: HostArray
) -> None:
    for arc in range(len(rows)):
        keys[arc] = (int64(rows[arc]) - first) << shift | int64(columns[arc])


@kernel
def _split_keys(
    keys: HostArray, shift: int, first_row: int, ends: HostArray, columns: HostArray
) -> tuple[int, int]:
    """Of sorted keys. Return the number of distinct arcs, and of loops."""
    arcs, loops, before = 0, 0, -1
    for index in range(len(keys)):
        key = int64(keys[index])
        row, column, is_new = key >> shift, key & (1 << shift) - 1, key != before
        columns[np.uint64(arcs)], before = column, key
        arcs += is_new
        ends[np.uint64(row)] = arcs
        loops += is_new & (first_row + row == column)
    return arcs, loops


@kernel
def _count_buckets(ends: HostArray, lengths: HostArray) -> None:
    for edge in range(len(ends)):
        for side in range(2):
            if ends[edge, 2 + side] != NO_VERTEX:
                lengths[ends[edge, 2 + side]] += 1


def _ends(chunk: Chunk, sorting: Sorting, bucket_of: HostArray) -> HostArray:
    ends, sides = np.empty((len(chunk.src), 4), np.uint32), (sorting.incoming, sorting.outgoing)
    _find_buckets(chunk.src, chunk.dst, sorting.position, sides, bucket_of, ends)
    return ends


def _put(ends: HostArray, weights: HostArray | None, buckets: Buckets) -> None:
    places = np.full((len(ends) * (weights is not None), 2), -1, np.int64)
    slots = np.zeros(len(buckets.filled), np.uint64)
    _place(ends, buckets.filled, buckets.rows, buckets.columns, places, slots)
    if weights is not None and buckets.weights is not None:
        for side in places.T:
            buckets.weights[side[side >= 0]] = weights[side >= 0]


def deal(parts: Chunks, sorting: Sorting, pool: Pool) -> Iterator[None]:
    """Put the arcs of each chunk into their buckets."""
    buckets = sorting.buckets
    assert buckets is not None
    sizes = np.diff(buckets.bounds)
    bucket_of = np.arange(len(sizes), dtype=np.uint32).repeat(sizes)

    def one(load: Callable[[], Chunk]) -> None:
        chunk = load()
        _put(_ends(chunk, sorting, bucket_of), chunk.weights, buckets)

    return pool.map(one, parts)


def group_by_bucket(
    chunk: Chunk, sorting: Sorting, bucket_of: HostArray, count: int
) -> list[HostArray]:
    """Where each of ``count`` buckets starts, and the rows, columns and any weights of them all.

    A row whose bucket is `NO_VERTEX` is left out.
    """
    ends, starts = _ends(chunk, sorting, bucket_of), np.zeros(count + 1, np.int64)
    _count_buckets(ends, starts[1:])
    starts.cumsum(out=starts)
    rows, columns = np.empty(starts[-1], np.uint16), np.empty(starts[-1], np.uint32)
    weights = None if chunk.weights is None else np.empty(starts[-1], chunk.weights.dtype)
    _put(ends, chunk.weights, Buckets(starts, starts.copy(), rows, columns, weights))
    return [starts, rows, columns, *([] if weights is None else [weights])]


class CpuBuild:
    chunk_edges = 1 << 19
    generate = staticmethod(generate)

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def deal(
        self, chunks: Chunks, chunk_edges: int, sorting: Sorting, memory: int
    ) -> Iterator[None]:
        return deal(chunks, sorting, self._pool)

    def count(
        self, chunks: Chunks, edges: int, vertices: int, memory: int
    ) -> tuple[HostArray, HostArray]:
        waiting = iter(chunks)
        dtype = np.dtype(np.uint32 if edges < 2**32 else np.int64)

        def drain() -> HostArray:
            counts = np.zeros((vertices, 2), dtype)
            for load in waiting:
                chunk = load()
                _count(chunk.src, chunk.dst, counts)
            return counts

        copies = min(COUNT_BYTES, memory // 2) // (2 * dtype.itemsize * vertices + 1)
        first, *others = self._pool.spread(drain, min(len(chunks), copies))

        def add_up(part: Span) -> None:
            for counts in others:
                first[part.slice] += counts[part.slice]

        self._pool.over(add_up, Span(0, vertices), BUCKET_ROWS)
        return first[:, 0], first[:, 1]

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
    shift = (len(sorting.offsets) - 2).bit_length()  # of a key: the row goes above the column
    bits = shift + (rows.size - 1).bit_length()
    dtype = np.uint32 if bits <= 32 and buckets.weights is None else np.int64
    keys, differed = np.empty(0, dtype), False
    weights = None if buckets.weights is None else buckets.weights[:0]
    for part in chunks(listed.size, max(most, len(sorting.position))):
        merged, keys = keys, np.empty(len(keys) + part.size, dtype)
        keys[: len(merged)] = merged
        arcs = slice(listed.start + part.start, listed.start + part.stop)
        _join_keys(
            buckets.rows[arcs],
            rows.start % BUCKET_ROWS,
            buckets.columns[arcs],
            shift,
            keys[len(merged) :],
        )
        del merged
        if weights is None or buckets.weights is None:
            keys = radix.sort(keys, bits)
            if part.stop == listed.size:  # `_split_keys` drops the repeats
                break
        else:
            order = radix.argsort(keys, bits)
            weights = np.concatenate([weights, buckets.weights[arcs]])[order]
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
    count, loops = _split_keys(keys, shift, rows.start, ends, columns)
    np.maximum.accumulate(ends, out=ends)  # for the empty rows
    return SortedRows(rows, ends, columns[:count], weights, loops, differed)
