"""Generating, counting and sorting arcs on the GPU."""

import functools
from collections.abc import Iterator
from typing import get_args

import cupy
import numpy as np

from gimv.tasks.arrays import DeviceArray, Span, cut_rows
from gimv.tasks.cuda.module import Module
from gimv.tasks.cuda.sources import build_source
from gimv.tasks.device import Chunks, SortedRows, Sorting
from gimv.tasks.edges import GENERATORS, Chunk, Duplicates, Generated

PASS_BYTES_PER_ARC = 64  # keys, weights, the sort's own copies, and a margin
MAX_PASS_ARCS = 1 << 28


@functools.cache
def _module(weight_dtype: str | None) -> Module:
    return Module(build_source(weight_dtype))


class CudaBuild:
    chunk_edges = 1 << 22

    def generate(self, rule: Generated, edges: Span) -> Chunk:
        src, dst = cupy.empty(edges.size, np.uint32), cupy.empty(edges.size, np.uint32)
        chosen = np.int32(GENERATORS.index(rule.kind)), np.int32(rule.size), np.uint64(rule.seed)
        _module(None).launch("generate", edges.size, *chosen, edges.start, edges.size, src, dst)
        return Chunk(src, dst)

    def count(self, chunks: Chunks, vertices: int, memory: int) -> tuple[DeviceArray, DeviceArray]:
        leaving, entering = cupy.zeros(vertices, np.int64), cupy.zeros(vertices, np.int64)
        for load in chunks:
            src, dst, _ = load()
            _module(None).launch("count_ends", len(src), src, dst, len(src), leaving, entering)
        return leaving, entering

    def sort(
        self, chunks: Chunks, rows: Span, sorting: Sorting, memory: int
    ) -> Iterator[SortedRows]:
        arcs = min(max(memory // PASS_BYTES_PER_ARC, 1), MAX_PASS_ARCS)
        for part in cut_rows(sorting.offsets, rows, arcs):
            yield self._pass(chunks, part, sorting)

    def _pass(self, chunks: Chunks, rows: Span, sorting: Sorting) -> SortedRows:
        module = _module(sorting.weight_dtype)
        keys, weights = _select(chunks, rows, sorting)
        count = len(keys)
        if weights is None:
            keys.sort()
        else:
            order = keys.argsort()
            keys, weights = keys[order], weights[order]
            del order

        firsts = cupy.empty(count, np.int64)
        module.launch("mark_firsts", count, keys, count, firsts)
        kept = firsts.cumsum()
        del firsts
        arcs = int(kept[-1]) if count else 0
        ends, facts = cupy.zeros(rows.size, np.int64), cupy.zeros(2, np.uint64)
        columns = cupy.empty(arcs, np.uint32)
        merged = None if weights is None else cupy.empty(arcs, weights.dtype)
        how = np.uint32(rows.start), np.int32(get_args(Duplicates).index(sorting.duplicates))
        module.launch(
            "collapse", count, keys, weights, kept, count, *how, ends, columns, merged, facts
        )
        del keys, weights, kept
        loops, differed = facts.get().tolist()
        return SortedRows(rows, ends, columns, merged, loops, bool(differed))


def _select(chunks: Chunks, rows: Span, sorting: Sorting) -> tuple[DeviceArray, DeviceArray | None]:
    most = int(sorting.offsets[rows.stop] - sorting.offsets[rows.start])
    keys, selected = cupy.empty(most, np.uint64), cupy.zeros(1, np.uint64)
    weights = cupy.empty(most, sorting.weight_dtype) if sorting.weight_dtype else None
    wanted = *map(np.uint32, rows), np.int32(sorting.incoming), np.int32(sorting.outgoing)
    for load in chunks:
        chunk = load()
        size = len(chunk.src)
        _module(sorting.weight_dtype).launch(
            "select_arcs", size, *chunk, size, sorting.position, *wanted, selected, keys, weights
        )
    count = int(selected.get()[0])
    return keys[:count], None if weights is None else weights[:count]
