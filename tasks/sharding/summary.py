"""Gives every host the few facts about all the arcs that it cannot read from its own."""

import numpy as np

from gimv.tasks.arrays import Span
from gimv.tasks.building.context import BuildContext
from gimv.tasks.exchange.hosts import Hosts
from gimv.tasks.graph import shard
from gimv.tasks.graph.degrees import held_loops
from gimv.tasks.graph.store import (
    SAMPLED_WEIGHTS,
    SCANNED_ARCS,
    StoredGraph,
    row_totals,
    weight_extremes,
)


def summarize(context: BuildContext, hosts: Hosts, graph: StoredGraph) -> None:
    folder, rows, (offsets, _, weights) = graph.folder, graph.held_rows, graph.held_csr("out")
    if graph.manifest.self_loops:
        folder.write(shard.LOOPS, (each for (each,) in hosts.share(held_loops(graph))))
    if weights is None:
        return
    totals = row_totals(offsets[rows.start : rows.stop + 1], weights)
    folder.write(shard.OUT_TOTALS, (each for (each,) in hosts.share(totals)))

    arcs = Span(int(offsets[rows.start]), int(offsets[rows.stop]))
    mine, stride = weights[arcs.slice], len(weights) // SAMPLED_WEIGHTS + 1
    folder.write(
        shard.SAMPLE, (each for (each,) in hosts.share(mine[-arcs.start % stride :: stride]))
    )
    told = hosts.tell(weight_extremes(mine, SCANNED_ARCS) if arcs.size else None)
    least, positive, greatest = np.array(list(filter(None, told)) or [(1.0, 1.0, 1.0)]).T
    folder.write(shard.EXTREMES, [np.array([least.min(), positive.min(), greatest.max()])])
