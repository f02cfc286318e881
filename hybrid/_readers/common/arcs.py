"""A built graph's edges again, in order of id: for writing it out, or building it another way."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import TypeVar

import numpy as np

from gimv._ids import Ids
from gimv._readers.common.source import Scanned, Shape, Source, add_batches
from gimv.tasks.arrays import HostArray, Span, chunks, cut_rows
from gimv.tasks.building.batches import Batch, Intake
from gimv.tasks.graph.store import StoredGraph, needs_one_host
from gimv.tasks.system.threads import Pool

T = TypeVar("T")
BATCH_ARCS = 1 << 17
BATCH_ROWS = 1 << 18
Group = tuple[int, HostArray, HostArray]  # the first rank; where each row starts, and its length


def out_degrees(
    graph: StoredGraph, within: Span | None = None
) -> Iterator[tuple[Span, HostArray, HostArray]]:
    """For each stretch of ranks, where each vertex's arcs start, and how many there are."""
    offsets, (first, end) = graph.offsets("out"), within or (0, graph.manifest.vertices)
    for start, stop in chunks(end - first, BATCH_ROWS):
        ranks = Span(first + start, first + stop)
        positions = graph.position[ranks.slice].astype(np.int64)
        starts = offsets.take(positions, mode="clip")
        yield ranks, starts, offsets.take(positions + 1, mode="clip") - starts


def ranked_offsets(graph: StoredGraph) -> HostArray:
    """Where each vertex's arcs would start if they were stored by rank, and where they end."""
    return np.concatenate([[0], *(degrees for _, _, degrees in out_degrees(graph))]).cumsum()


def even_spans(count: int, graph: StoredGraph) -> list[Span]:
    """Ranks in that many stretches, with about as many arcs in each."""
    offsets = ranked_offsets(graph)
    cuts = offsets.searchsorted([int(offsets[-1]) * each // count for each in range(count)])
    return [Span(*pair) for pair in pairwise([*cuts.tolist(), graph.manifest.vertices])]


def row_groups(graph: StoredGraph, within: Span | None = None) -> Iterator[Group]:
    """Arguments for `list_arcs` that cover these ranks, or the graph."""
    if not graph.is_whole:
        raise needs_one_host("listing the edges", graph.manifest)
    return held_groups(graph, within)


def held_groups(graph: StoredGraph, within: Span | None = None) -> Iterator[Group]:
    """The rows that this host does not hold are empty."""
    first, end = graph.offsets("out")[list(graph.held_rows)]
    for ranks, starts, degrees in out_degrees(graph, within):
        if graph.is_shard:
            degrees[(starts < first) | (starts >= end)] = 0
        totals = np.concatenate([[0], degrees.cumsum()])
        for rows in cut_rows(totals, Span(0, ranks.size), BATCH_ARCS):
            yield ranks.start + rows.start, starts[rows.slice], degrees[rows.slice]


def list_arcs(graph: StoredGraph, group: Group, *, both_ways: bool) -> Batch:
    """Between ranks. Unless ``both_ways``, an undirected edge goes from its lesser end."""
    (first, starts, degrees), (_, columns, weights) = group, graph.held_csr("out")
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


def each(
    graph: StoredGraph,
    make: Callable[[Batch], T],
    *,
    both_ways: bool = False,
    ranks: Span | None = None,
) -> Iterator[T]:
    """What ``make`` gives for each batch of `list_arcs`, in order. Several threads call it."""
    listed = partial(list_arcs, graph, both_ways=both_ways)
    return Pool().map(lambda group: make(listed(group)), row_groups(graph, ranks))


def source_side(graph: StoredGraph) -> int | None:
    """Of a bipartite graph, the side that every listed edge leaves. None if some leave each."""
    manifest, leaving = graph.manifest, 0
    assert manifest.first_side is not None
    if not manifest.directed:
        return 0
    for ranks, _, degrees in out_degrees(graph):
        leaving += int(degrees[: max(manifest.first_side - ranks.start, 0)].sum())
    return {0: 1, manifest.arcs: 0}.get(leaving)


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

    ``change`` gets them by rank. With ``ids`` they are then named, and isolated vertices and
    sides are kept. Of a shard, it gives the edges of the rows that it holds.
    """

    def add(takers: list[tuple[Intake, slice]], group: Group) -> None:
        first, starts, degrees = group
        if among is not None:
            degrees = degrees * among[first : first + len(degrees)]
        batch = list_arcs(graph, (first, starts, degrees), both_ways=both_ways)
        if among is not None:
            batch = _only(batch, among[batch.dst])
        batch = change(batch)
        for intake, ranks in takers:
            src, dst, weights = batch if len(takers) == 1 else _only(batch, _in(ranks, batch.src))
            if ids is not None:
                src, dst = ids.take(src), ids.take(dst)
            intake.add(Batch(src, dst, weights if shape.reading.weights else None))

    def part(intake: Intake) -> list[Scanned]:
        takers = [(intake, slice(0, graph.manifest.vertices))]
        if ids is not None and ids.sides:
            takers = [(intake.on_side(i), ids.of_side(name)) for i, name in enumerate(ids.sides)]
        intake.context.pool.each(lambda group: add(takers, group), held_groups(graph))
        if ids is not None:
            for taker, ranks in takers:
                if among is None:
                    listed = ids.all()[ranks]
                else:
                    listed = ids.take(np.flatnonzero(among[ranks]) + ranks.start)
                add_batches([Batch(listed)], taker)
        return []

    count = graph.manifest.arcs
    if among is not None:
        count = sum(int(degrees @ among[ranks.slice]) for ranks, _, degrees in out_degrees(graph))
    return Source([part], lambda _: shape, count)


def _only(batch: Batch, kept: HostArray) -> Batch:
    return Batch(*(None if column is None else column[kept] for column in batch))


def _in(ranks: slice, ends: HostArray) -> HostArray:
    inside: HostArray = (ranks.start <= ends) & (ends < ranks.stop)
    return inside
