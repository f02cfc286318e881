"""Turns a placement into each worker's instructions. Pure."""

from collections.abc import Sequence
from itertools import pairwise

from gimv.scheduler.planning import budgets
from gimv.scheduler.planning.costs import Worker
from gimv.scheduler.planning.placement import Assignment, Placement, copies_directly
from gimv.scheduler.planning.workload import Workload
from gimv.tasks.arrays import Span, union
from gimv.tasks.worker.job import Homes
from gimv.tasks.worker.plan import Share


def make_shares(
    placement: Placement, owners: Sequence[Worker], workload: Workload, gpu_memory: int | None
) -> tuple[Share, ...]:
    """An owner with no blocks still takes part, to update its range.

    The ranges are even, though a skewed graph's shards are not. A host that owned its shard would
    have most of the vector to send to every other, where this way it sends its results once.
    """
    assignments = list(placement.assignments)
    assignments += [
        Assignment(owner, Homes(), owner.host_bytes)
        for owner in owners
        if owner.address not in placement.homes
    ]
    team = [each.worker for each in assignments]
    cuts = [workload.connected * index // len(owners) for index in range(len(owners))]
    if firsts := {shard.host: shard.rows for shard in workload.shards}:
        owners = sorted(owners, key=lambda owner: firsts[owner.host])
    ranges = pairwise([*cuts, workload.vertices])
    owned = {owner.address: Span(*ends) for owner, ends in zip(owners, ranges, strict=True)}

    def share(each: Assignment) -> Share:
        worker, homes = each.worker, each.homes
        reads, writes = workload.ranges(homes.blocks)
        spare_host = each.host_bytes - budgets.host_use(worker, workload, homes)
        spare_device = spare_host
        if worker.kind == "gpu":
            room = budgets.gpu_room(worker, workload, direct=copies_directly(worker, team))
            spare_device = room - budgets.gpu_block_use(workload, homes)
        return Share(
            address=worker.address,
            kind=worker.kind,
            host=worker.host,
            signal_socket=worker.signal_socket,
            threads=worker.threads,
            homes=homes,
            reads=union(reads),
            writes=union(writes),
            owns=owned.get(worker.address),
            gpu_memory=gpu_memory,
            device_bytes=budgets.kept_bytes(workload, homes),
            spare_device=spare_device,
            spare_host=spare_host,
        )

    return tuple(map(share, assignments))
