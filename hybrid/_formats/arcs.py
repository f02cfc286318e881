"""A built graph's edges again, in order of id: for writing it out, or building it another way."""

from collections.abc import Callable, Iterator

import numpy as np

from gimv._formats.source import Scanned, Shape, Source, add_batches
from gimv._ids import Ids
from gimv.tasks.arrays import HostArray, Span, chunks, cut_rows
from gimv.tasks.building.shards import Batch, Intake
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


def relisted(
    graph: StoredGraph,
    shape: Shape,
    change: Callable[[Batch], Batch] = lambda batch: batch,
    *,
    both_ways: bool,
    ids: Ids | None = None,
    among: HostArray | None = None,
) -> Source:
    """The input of another graph: the edges between the vertices of the mask ``among``, or all.

    ``change`` gets them by rank. With ``ids`` they are then named, and isolated vertices are kept.
    """

    def add(intake: Intake, group: tuple[int, HostArray, HostArray]) -> None:
        first, starts, degrees = group
        if among is not None:
            degrees = degrees * among[first : first + len(degrees)]
        batch = list_arcs(graph, (first, starts, degrees), both_ways=both_ways)
        if among is not None:
            kept = among[batch.dst]
            batch = Batch(*(None if column is None else column[kept] for column in batch))
        src, dst, weights = change(batch)
        if ids is not None:
            src, dst = ids.take(src), ids.take(dst)
        intake.add(Batch(src, dst, weights if shape.reading.weights else None))

    def part(intake: Intake) -> list[Scanned]:
        intake.bench.pool.each(lambda group: add(intake, group), row_groups(graph))
        if ids is None:
            return []
        vertices = ids.all() if among is None else ids.take(np.flatnonzero(among))
        return add_batches([Batch(vertices)], intake)

    count = graph.manifest.arcs
    if among is not None:
        count = sum(int(degrees @ among[ranks.slice]) for ranks, _, degrees in out_degrees(graph))
    return Source([part], lambda _: shape, count)
