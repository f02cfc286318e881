"""The operators that look at all of a vertex's neighbours together: to group them, or intersect."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span, cut_rows
from gimv.tasks.compiler.functions import Field
from gimv.tasks.devices.operator_kernels import LIGHT_ROW
from gimv.tasks.devices.rows import Rows
from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.operators.context import Context
from gimv.tasks.operators.far_rows import Request, far_rows

PARTS = 16  # of an intersection, between which it can pause
LEAST_PART_ARCS = 1 << 22
GPU_PART = 64  # times as many, or waiting for the end of each would show


def vote(graph: Context, labels: Field, *, into: Field, distinct: bool = False) -> None:
    """Each vertex's commonest label among its neighbours on both sides, and the least that ties.

    One with only a loop gets its own, and an isolated one `NO_VERTEX`. ``distinct`` promises that
    no vertex meets a label twice.
    """
    rows = graph.rows
    if "heavy" not in rows.notes:
        degrees = sum(np.diff(rows.offsets(side)) for side in rows.sides)
        rows.notes["heavy"] = int(np.flatnonzero(degrees > LIGHT_ROW).max(initial=-1)) + 1
    graph.check()
    graph.device.fill(into.array, NO_VERTEX)
    for sides in rows.side_by_side(graph.check):
        graph.kernels.vote(sides, rows.notes["heavy"], labels.array, into.array, distinct)
    graph.peers.gather(into.array, rows.mine)


def intersect(graph: Context) -> Field:
    """Two int64 for each vertex: the edges between its neighbours, and their total weight.

    The graph is undirected, and any weights are small int64. It pauses and resumes by itself.
    Until the workers' counts are added up, only the leader's include the earlier rows.
    """
    counts, peers = graph.array("counts", np.int64, 2 * graph.manifest.vertices), graph.peers
    graph.device.fill(counts, 0)
    resumed = graph.resume({"counts": counts})
    done = resumed["done"] if resumed else np.zeros(graph.manifest.connected, bool)
    state = {"counts": counts, "done": done}
    theirs_have_all = [has for _, has in peers.share(done[:0], graph.host_has_all)]
    count = _count_alone if graph.host_has_all and all(theirs_have_all) else _count_in_step
    while True:
        if not peers.leads:
            graph.device.fill(counts, 0)
        count(graph, counts, done, partial(graph.pauses.is_due, state))
        peers.fold(counts, "add")
        for theirs, _ in peers.share(done):
            done |= theirs
        if done.all():
            return graph.wrap(counts)
        graph.pause(0, state)


def _count_alone(
    graph: Context, counts: DeviceArray, done: HostArray, is_due: Callable[[], bool]
) -> None:
    """Until this worker's rows are done or a pause is due. Its host has every other row."""
    for rows in _parts(graph, done):
        for others in graph.rows.up_to("out", rows.rows.stop, graph.check):
            graph.kernels.intersect(rows, others, counts)
        graph.peers.to_host(counts[:1])  # waits for the device
        done[rows.rows.slice] = True
        if is_due():
            break


def _count_in_step(
    graph: Context, counts: DeviceArray, done: HostArray, is_due: Callable[[], bool]
) -> None:
    """On shards. In each round every worker takes a part of its rows, and the others' pass by."""
    own, offsets, pauses = graph.rows.own_rows, graph.stored.offsets("out"), False
    arcs = max(graph.manifest.arcs // PARTS, LEAST_PART_ARCS)
    arcs *= GPU_PART if graph.device.kind == "gpu" else 1
    while True:
        part = Span(0, 0)
        if not done[own.slice].all():
            left = Span(own.start + int(done[own.slice].argmin()), own.stop)
            part = cut_rows(offsets, left, arcs)[0]
        mine = Request(*own, part.stop, pauses)
        theirs = [Request(*note) for _, note in graph.peers.share(done[:0], list(mine))]
        if any(each.pauses for each in [mine, *theirs]):
            return
        if not any(each.wanted for each in [mine, *theirs]):
            return
        skipped = np.ones_like(done)
        skipped[part.slice] = done[part.slice]
        near = graph.rows.everything(["out"], graph.check) if part.size else ()
        for others in chain(near, far_rows(graph, mine, theirs)):
            for rows in _parts(graph, skipped) if others.rows.start < part.stop else ():
                graph.kernels.intersect(rows, others, counts)
        graph.peers.to_host(counts[:1])  # waits for the device
        done[part.slice], pauses = True, is_due()


def _parts(graph: Context, done: HostArray) -> Iterator[Rows]:
    """This worker's rows that are not done. Each part would stream the other rows again."""
    arcs = max(graph.manifest.arcs // PARTS, LEAST_PART_ARCS)
    if graph.device.kind == "gpu":
        arcs = max(arcs, GPU_PART * LEAST_PART_ARCS) if graph.rows.is_whole else graph.manifest.arcs
    for rows in graph.rows.everything(["out"], graph.check):
        first = rows.rows.start
        turns = first + np.flatnonzero(np.diff(done[rows.rows.slice], prepend=True, append=True))
        for start, stop in turns.reshape(-1, 2).tolist():
            for part in cut_rows(graph.stored.offsets("out"), Span(start, stop), arcs):
                graph.check()
                offsets = rows.offsets[part.start - first : part.stop - first + 1]
                yield rows._replace(rows=part, offsets=offsets)
