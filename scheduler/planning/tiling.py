"""Whether sweeps read a graph's rows as they are, or wait for the faster tiles. Pure.

Tiles are made if the rest of a run will repay them, or if a graph's earlier runs would have.
"""

from collections.abc import Sequence

from gimv.scheduler.options import Options
from gimv.scheduler.planning import placement
from gimv.scheduler.planning.costs import Worker
from gimv.scheduler.planning.workload import Workload
from gimv.tasks.devices.protocol import Kind
from gimv.tasks.worker.plan import Stopping

REPAYING_ITERATIONS: dict[Kind, int] = {"cpu": 25, "gpu": 600}  # for a large graph
SMALL_ARCS: dict[Kind, int] = {"cpu": 1 << 23, "gpu": 1 << 24}  # here it takes twice as many


def repaying_iterations(workers: Sequence[Worker], rows: Workload, options: Options) -> int:
    """None are needed if blocks must be shared, streamed or kept on disk."""
    if hosts := rows.by_host(workers):
        return min(repaying_iterations(members, part, options) for part, members in hosts)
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


def iterations_on_rows(
    repaying: int, stopping: Stopping, *, earlier: int, done: int, left: float
) -> int:
    """How many to run before asking again, or 0 if it is time for tiles.

    Other runs have swept the rows ``earlier`` times. This one has ``done`` some iterations, and has
    about so many ``left``. That is a guess unless they are counted, and a poor one at first.
    """
    if not stopping.tolerance:
        return repaying if earlier + left < repaying else 0
    stretch = (repaying + 1) // 2
    is_repaid = earlier >= repaying or (done >= stretch and left >= repaying)
    return 0 if is_repaid else stretch
