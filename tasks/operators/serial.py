"""The classic methods that one core runs faster than any parallel step, on long chains.

Every worker's host has the whole graph, so they need no exchange.
"""

from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.functions import Field
from gimv.tasks.devices.cpu.dijkstra import settle_in_order
from gimv.tasks.devices.cpu.tarjan import label_depth_first
from gimv.tasks.devices.operator_kernels import GREATEST
from gimv.tasks.operators.context import Context, VertexSet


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


def tarjan(graph: Context, labels: Field) -> None:
    """Give each vertex that has arcs but no label a member of its strong component."""
    connected = labels.array[: graph.manifest.connected]
    with graph.device.phase("tarjan on the host"):
        copy = graph.on_host(connected)
        label_depth_first(graph.stored.outgoing, copy, graph.device.pool)
        graph.put_back(copy, connected)
