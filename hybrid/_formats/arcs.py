"""A built graph's edges again, in order of id: for writing it out, or building it another way."""

from collections.abc import Iterator

import numpy as np

from gimv.tasks.arrays import HostArray, Span, chunks, cut_rows
from gimv.tasks.building.shards import Batch
from gimv.tasks.store import StoredGraph

BATCH_ARCS = 1 << 17
BATCH_ROWS = 1 << 18


def out_degrees(graph: StoredGraph) -> Iterator[tuple[Span, HostArray, HostArray]]:
    """For each stretch of ranks, where each vertex's arcs start, and how many there are."""
    offsets = graph.outgoing.offsets
    for ranks in chunks(graph.manifest.vertices, BATCH_ROWS):
        positions = graph.position[ranks.slice].astype(np.int64)
        starts = offsets.take(positions, mode="clip")
        yield ranks, starts, offsets.take(positions + 1, mode="clip") - starts


def row_groups(graph: StoredGraph) -> Iterator[tuple[int, HostArray, HostArray]]:
    """Arguments for `list_arcs` that cover the graph."""
    for ranks, starts, degrees in out_degrees(graph):
        totals = np.concatenate([[0], degrees.cumsum()])
        for rows in cut_rows(totals, Span(0, ranks.size), BATCH_ARCS):
            yield ranks.start + rows.start, starts[rows.slice], degrees[rows.slice]


def list_arcs(
    graph: StoredGraph, group: tuple[int, HostArray, HostArray], *, both_ways: bool
) -> Batch:
    """Between ranks. Unless ``both_ways``, an undirected edge goes from its lesser end."""
    (first, starts, degrees), (_, columns, weights) = group, graph.outgoing
    arcs = np.repeat(starts - degrees.cumsum() + degrees, degrees) + np.arange(degrees.sum())
    src, dst = np.repeat(np.arange(first, first + len(degrees)), degrees), graph.rank[columns[arcs]]
    if not (both_ways or graph.manifest.directed):
        kept = src <= dst
        src, dst, arcs = src[kept], dst[kept], arcs[kept]
    keys = src << 32 | dst
    if weights is None:
        keys.sort()
        return Batch(src, keys & 0xFFFFFFFF)
    order = keys.argsort()
    return Batch(src, dst[order].astype(np.int64), weights[arcs[order]])
