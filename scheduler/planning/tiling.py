"""Whether sweeps read a graph's rows as they are, or wait for the faster tiles. Pure.

Tiles are made once the iterations so far, with those that are certain to follow, would have repaid
them. So no run takes much more than twice as long as it would with hindsight.
"""

from collections.abc import Sequence

from gimv.scheduler.options import Options
from gimv.scheduler.planning import placement
from gimv.scheduler.planning.costs import Worker
from gimv.scheduler.planning.workload import Workload
from gimv.tasks.devices.protocol import Kind

REPAYING_ITERATIONS: dict[Kind, int] = {"cpu": 25, "gpu": 600}  # for a large graph
SMALL_ARCS: dict[Kind, int] = {"cpu": 1 << 23, "gpu": 1 << 24}  # here it takes twice as many


def iterations_on_rows(workers: Sequence[Worker], rows: Workload, options: Options) -> int:
    """How many to run before tiling: none if blocks must be shared, streamed or kept on disk."""
    if hosts := rows.by_host(workers):
        return min(iterations_on_rows(members, part, options) for part, members in hosts)
    candidates = [worker for worker in workers if worker.kind == "gpu"] or list(workers)
    shared = len(workers) > 1 and (options.cpu_share is not None or candidates[0].kind == "cpu")
    if shared or options.host_memory or not (solo := placement.alone(candidates[0], rows)):
        return 0
    homes, kind = solo.assignments[0].homes, candidates[0].kind
    if homes.resident != homes.blocks:
        return 0
    return int(
        REPAYING_ITERATIONS[kind] * (1 + SMALL_ARCS[kind] / max(rows.arcs(rows.everything), 1))
    )
