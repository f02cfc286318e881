"""The classic methods that one core runs faster than any parallel step, on long chains.

A host that has the whole graph needs no exchange for them. On shards, Dijkstra's is not used, and
Tarjan's first gathers the arcs that are left.
"""

import numpy as np

from gimv.tasks.arrays import HostArray, cut_rows
from gimv.tasks.compiler.functions import Field
from gimv.tasks.devices.cpu.dijkstra import settle_in_order
from gimv.tasks.devices.cpu.tarjan import label_depth_first
from gimv.tasks.devices.operator_kernels import GREATEST
from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.graph.store import SCANNED_ARCS, Csr
from gimv.tasks.operators.context import Context, VertexSet
from gimv.tasks.system.scratch import available_memory

GATHERED_ARC_BYTES = 32  # as it is sent, received and joined, with as much again to spare


def dijkstra(
    pending: VertexSet,
    distance: Field,
    stamps: Field,
    most: int,
    cutoff: int = GREATEST,
    targets: HostArray | None = None,
) -> int:
    """From the pending vertices, until its heap has ``most`` more. Those are then pending.

    It also stops past the ``cutoff``, which is an int or a float's bits, or past all ``targets``.
    A vertex that gets nearer is stamped after its parent. Returns the greatest stamp given.
    """
    graph, arrays = pending.graph, (distance.array.view("int64"), stamps.array, pending.array)
    copies = distances, stamped, waiting = list(map(graph.on_host, arrays))
    with graph.device.phase("dijkstra on the host"):
        latest = settle_in_order(
            graph.stored.outgoing, distances, stamped, waiting, most, graph.check, cutoff, targets
        )
    for copy, array in zip(copies, arrays, strict=True):
        graph.put_back(copy, array)
    pending.was_written()
    return latest


def room_for_tarjan(graph: Context) -> int:
    """The most arcs of vertices with no label that it can be left with. All workers agree."""
    if graph.host_has_all:
        return graph.manifest.arcs
    mine = available_memory() // GATHERED_ARC_BYTES
    return min([mine, *(theirs for _, theirs in graph.peers.share(np.empty(0, np.uint8), mine))])


def tarjan(graph: Context, labels: Field) -> None:
    """On the leader, give each vertex with arcs but no label a member of its strong component."""
    if graph.host_has_all and not graph.peers.leads:
        return
    connected = labels.array[: graph.manifest.connected]
    with graph.device.phase("tarjan on the host"):
        copy = graph.on_host(connected)
        csr = graph.stored.outgoing if graph.host_has_all else _gather(graph, copy == NO_VERTEX)
        if graph.peers.leads:
            label_depth_first(csr, copy, graph.device.pool)
            graph.put_back(copy, connected)


def _gather(graph: Context, among: HostArray) -> Csr:
    """Every worker's arcs between the vertices of this mask."""
    (offsets, columns, _), mine = graph.rows.csr("out"), graph.rows.mine
    degrees, kept = np.zeros(len(among), np.int64), [columns[:0]]
    for rows in cut_rows(offsets, mine, SCANNED_ARCS):
        if among[rows.slice].any():
            starts = offsets[rows.start : rows.stop + 1]
            ends = columns[starts[0] : starts[-1]]
            stays = among[rows.slice].repeat(np.diff(starts)) & among[ends]
            degrees[rows.slice] = np.diff(np.r_[0, stays.cumsum()][starts - starts[0]])
            kept.append(ends[stays])
    for theirs, first in graph.peers.share(degrees[mine.slice], mine.start):
        degrees[first : first + len(theirs)] = theirs
    parts = [(arcs := np.concatenate(kept), mine.start), *graph.peers.share(arcs, mine.start)]
    in_order = [part for part, _ in sorted(parts, key=lambda each: each[1])]
    return Csr(np.r_[0, degrees.cumsum()], np.concatenate(in_order), None)
