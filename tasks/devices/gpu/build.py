"""Generating, counting and sorting arcs on the GPU."""

from collections.abc import Iterator
from itertools import pairwise
from typing import get_args

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span, cut_rows
from gimv.tasks.devices.gpu import transfer
from gimv.tasks.devices.gpu.backend import Backend
from gimv.tasks.devices.gpu.module import Module, shared_module
from gimv.tasks.devices.gpu.sources import build_source
from gimv.tasks.devices.protocol import Chunks, SortedRows, Sorting, pass_arcs
from gimv.tasks.graph.edges import GENERATORS, Chunk, Duplicates, Generated
from gimv.tasks.graph.layout import LANES
from gimv.tasks.system.threads import one_behind

Copy = tuple[DeviceArray, list[HostArray]]  # a source, and the stretches that it fills


def build_module(gpu: Backend, weight_dtype: str | None) -> Module:
    return shared_module(gpu, build_source, weight_dtype)


class _Keys:
    """Arcs as ``row << 32 | column``, with any weights."""

    def __init__(self, gpu: Backend, most: int, sorting: Sorting) -> None:
        if most >= 2**31:  # the kernels count them in 32 bits
            raise MemoryError(f"one vertex's {most:,} arcs cannot be sorted together")
        self._gpu, self._sorting = gpu, sorting
        self._module = build_module(gpu, sorting.weight_dtype)
        self.keys = self._gpu.xp.empty(most, np.uint64)
        self.weights = (
            self._gpu.xp.empty(most, sorting.weight_dtype) if sorting.weight_dtype else None
        )

    def select(self, chunks: Chunks, rows: Span) -> None:
        """Take the arcs of ``rows`` from these edges."""
        sorting, selected = self._sorting, self._gpu.xp.zeros(1, np.uint64)
        wanted = *map(np.uint32, rows), np.int32(sorting.incoming), np.int32(sorting.outgoing)
        for load in chunks:
            chunk = load()
            given = *chunk, len(chunk.src), sorting.position, *wanted
            self._module.launch(
                "select_arcs", len(chunk.src), *given, selected, self.keys, self.weights
            )
            del chunk, given
        count = int(selected.get()[0])
        self.keys = self.keys[:count]
        self.weights = None if self.weights is None else self.weights[:count]

    def sort(self) -> None:
        if self.weights is None:
            self.keys.sort()
        else:
            order = self.keys.argsort()
            self.keys, self.weights = self.keys[order], self.weights[order]

    def collapse(self, rows: Span) -> SortedRows:
        """Sort them into CSR rows, and merge the repeats."""
        self.sort()
        keys, weights, count, launch = self.keys, self.weights, len(self.keys), self._module.launch
        kept = self._gpu.xp.empty(count, np.int32)
        launch("mark_firsts", count, keys, count, kept)
        kept = kept.cumsum(dtype=np.int32)
        arcs = int(kept[-1]) if count else 0
        ends, facts = self._gpu.xp.empty(rows.size, np.int64), self._gpu.xp.zeros(2, np.uint64)
        columns = self._gpu.xp.empty(arcs, np.uint32)
        merged = None if weights is None else self._gpu.xp.empty(arcs, weights.dtype)
        how = np.int32(get_args(Duplicates).index(self._sorting.duplicates))
        launch("end_rows", rows.size, keys, kept, count, rows.start, rows.size, ends)
        launch("collapse", count, keys, weights, kept, count, how, columns, merged, facts)
        loops, differed = facts.get().tolist()
        return SortedRows(rows, ends, columns, merged, loops, bool(differed))


def _grouped(gpu: Backend, chunks: Chunks, most: int, sorting: Sorting) -> list[Copy]:
    """Sort these edges' arcs, and claim their places in the buckets."""
    buckets, launch = sorting.buckets, build_module(gpu, sorting.weight_dtype).launch
    assert buckets is not None
    arcs, bounds = _Keys(gpu, most, sorting), transfer.upload(gpu, buckets.bounds)
    arcs.select(chunks, Span(0, int(buckets.bounds[-1])))
    arcs.sort()
    count, places = len(arcs.keys), gpu.xp.empty_like(bounds)
    columns, rows = gpu.xp.empty(count, np.uint32), gpu.xp.empty(count, np.uint16)
    launch("find_rows", len(bounds), arcs.keys, count, bounds, len(bounds), places)
    launch("split_keys", count, arcs.keys, count, rows, columns)
    starts = buckets.filled[:-1].tolist()
    buckets.filled[:-1] += np.diff(places.get())
    spans = [slice(*pair) for pair in zip(starts, buckets.filled.tolist(), strict=False)]
    pairs = (columns, buckets.columns), (rows, buckets.rows), (arcs.weights, buckets.weights)
    return [(mine, [whole[span] for span in spans]) for mine, whole in pairs if whole is not None]


def _copy_out(gpu: Backend, copies: list[Copy]) -> None:
    while copies:
        transfer.receive(gpu, *copies.pop(0))


class GpuBuild:
    chunk_edges = 1 << 22

    def __init__(self, gpu: Backend) -> None:
        self._gpu = gpu

    def generate(self, rule: Generated, edges: Span) -> Chunk:
        src, dst = (
            self._gpu.xp.empty(edges.size, np.uint32),
            self._gpu.xp.empty(edges.size, np.uint32),
        )
        chosen = np.int32(GENERATORS.index(rule.kind)), np.int32(rule.size), np.uint64(rule.seed)
        launch = build_module(self._gpu, None).launch
        launch("generate", edges.size, *chosen, edges.start, edges.size, src, dst)
        return Chunk(src, dst)

    def count(
        self, chunks: Chunks, edges: int, vertices: int, memory: int
    ) -> tuple[DeviceArray, DeviceArray]:
        wide = edges >= 2**32
        counts = [self._gpu.xp.zeros(vertices, np.int64 if wide else np.uint32) for _ in range(2)]
        for load in chunks:
            src, dst, _ = load()
            build_module(self._gpu, None).launch(
                "count_ends", len(src), src, dst, len(src), int(wide), *counts
            )
            del src, dst, _
        return counts[0], counts[1]

    def deal(
        self, chunks: Chunks, chunk_edges: int, sorting: Sorting, memory: int
    ) -> Iterator[None]:
        """Sort as many chunks as fit, so that each bucket gets one stretch of them."""
        most = chunk_edges * (sorting.incoming + sorting.outgoing)
        together = max(pass_arcs(memory, sorting.weight_dtype) // most, 1)
        with one_behind() as behind:
            for first in range(0, len(chunks), together):
                group = chunks[first : first + together]
                behind(_copy_out, self._gpu, _grouped(self._gpu, group, most * len(group), sorting))
                yield

    def sort(
        self, chunks: Chunks, rows: Span, sorting: Sorting, memory: int
    ) -> Iterator[SortedRows]:
        most, offsets = pass_arcs(memory, sorting.weight_dtype), sorting.offsets
        if (buckets := sorting.buckets) is None:
            for part in cut_rows(offsets, rows, most):
                arcs = int(offsets[part.stop] - offsets[part.start])
                yield self.sort_rows(chunks, part, arcs, sorting)
        else:
            mine = Span(*buckets.bounds.searchsorted(rows).tolist())
            for part in cut_rows(offsets[buckets.bounds] + buckets.bounds, mine, most):
                yield self._sort_buckets(part, sorting)

    def sort_rows(self, chunks: Chunks, rows: Span, most: int, sorting: Sorting) -> SortedRows:
        """In one pass over the edges. The rows have at most ``most`` arcs, repeats included."""
        arcs = _Keys(self._gpu, most, sorting)
        arcs.select(chunks, rows)
        return arcs.collapse(rows)

    def total_rows(self, offsets: DeviceArray, weights: DeviceArray) -> DeviceArray:
        totals = self._gpu.xp.empty(len(offsets) - 1)
        launch = build_module(self._gpu, weights.dtype.name).launch
        launch("total_rows", LANES * len(totals), offsets, weights, len(totals), totals)
        return totals

    def _sort_buckets(self, which: Span, sorting: Sorting) -> SortedRows:
        buckets, launch = sorting.buckets, build_module(self._gpu, sorting.weight_dtype).launch
        assert buckets is not None
        bounds = buckets.bounds[which.start : which.stop + 1].tolist()
        starts, ends = sorting.offsets[bounds[:-1]], buckets.filled[which.slice]
        spans = [slice(*pair) for pair in zip(starts.tolist(), ends.tolist(), strict=True)]
        places = [0, *(ends - starts).cumsum().tolist()]
        arcs = _Keys(self._gpu, places[-1], sorting)
        rows, columns = (
            self._gpu.xp.empty(places[-1], np.uint16),
            self._gpu.xp.empty(places[-1], np.uint32),
        )
        for source, target in zip(buckets[2:], (rows, columns, arcs.weights), strict=True):
            if source is not None:
                transfer.send_joined(self._gpu, [source[span] for span in spans], target)
        for first_row, (start, stop) in zip(bounds, pairwise(places), strict=False):
            given = rows[start:], columns[start:], stop - start, first_row, arcs.keys[start:]
            launch("join_keys", stop - start, *given)
        del rows, columns, given, target
        return arcs.collapse(Span(bounds[0], bounds[-1]))
