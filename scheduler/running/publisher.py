"""Tells the call that started a run what the dashboard is to show of it."""

import zlib
from collections.abc import Mapping, Sequence

from gimv.scheduler.dashboard.calls import Call
from gimv.scheduler.dashboard.events import EpochEvent, Member, ShardFacts, TimedEvent
from gimv.scheduler.planning import budgets, placement
from gimv.scheduler.planning.balancer import Balancer, Decision
from gimv.scheduler.planning.costs import Worker
from gimv.scheduler.planning.workload import Workload
from gimv.tasks.epochs.progress import lap_event
from gimv.tasks.worker.job import Homes
from gimv.tasks.worker.plan import Timing, Watch
from gimv.tasks.worker.spec import Spec


class Publisher:
    """It does nothing unless the call is watched."""

    def __init__(self, call: Call, names: Mapping[str, str]) -> None:
        call.runs += 1
        self._call, self._run, self._names = call, call.runs, names

    def now(self) -> Watch | None:
        call = self._call
        return Watch(call.id, self._run, call.at) if call.watcher else None

    def planned(
        self, spec: Spec, decision: Decision, workers: Sequence[Worker], workload: Workload
    ) -> None:
        if not (now := self.now()):
            return
        homes = decision.placement.homes
        self._call.send(
            EpochEvent(
                kind="epoch",
                call=now.call,
                at=now.at,
                iterates=spec.iterates,
                arcs=int(workload.arcs(workload.everything)),
                reason=decision.reason,
                workers=[
                    _member(each, self._names[each.address], homes.get(each.address), workload)
                    for each in sorted(workers, key=lambda each: self._names[each.address])
                ],
                shards=[
                    ShardFacts(
                        host=_number(each.host),
                        rows=int(each.rows.size),
                        arcs=int(workload.arcs(each.blocks)),
                    )
                    for each in workload.shards
                ],
            )
        )

    def timed(
        self,
        decision: Decision,
        workers: Sequence[Worker],
        balancer: Balancer,
        timings: Mapping[str, Timing],
    ) -> None:
        if not (now := self.now()):
            return
        homes, every = decision.placement.homes, timings.values()
        for address, timing in timings.items():
            mine = homes.get(address, Homes())
            arcs, step = balancer.workload.arcs(mine.blocks), timing.cursor.iteration
            self._call.send(lap_event(now, address, mine, arcs, step, timing.typical))
        curve = max((each.residuals or each.frontiers for each in every), key=len)
        edges = max(each.traversed_edges or 0 for each in every)
        self._call.send(
            TimedEvent(
                kind="timed",
                call=now.call,
                run=now.run,
                at=now.at,
                curve=[(int(step), float(value)) for step, value in curve],
                gpu_bytes={address: int(each.device_bytes) for address, each in timings.items()},
                gpu_only=_gpu_only(decision, workers, balancer),
                teps=float(edges / max(each.kernel_seconds for each in every)) if edges else None,
            )
        )


def _member(worker: Worker, name: str, homes: Homes | None, workload: Workload) -> Member:
    memory = {}
    if homes and worker.kind == "gpu":
        use = budgets.gpu_overhead(workload, direct=False) + budgets.gpu_block_use(workload, homes)
        memory["GPU"] = (int(use), int(worker.gpu_bytes))
    if homes:
        use = budgets.host_use(worker, workload, homes)
        memory["host"] = (int(use), int(min(worker.host_bytes, worker.own_bytes)))
    homes = homes or Homes()
    return Member(
        address=worker.address,
        name=name,
        kind=worker.kind,
        host=_number(worker.host),
        arcs=int(workload.arcs(homes.blocks)),
        blocks=[len(homes.spilled), len(homes.streamed), len(homes.resident)],
        memory=memory,
    )


def _number(host: str) -> int:
    """A host's name has a path in it."""
    return zlib.crc32(host.encode())


def _gpu_only(decision: Decision, workers: Sequence[Worker], balancer: Balancer) -> float | None:
    """Only from GPUs that have been timed: the prior rates are hopeful on purpose."""
    if all(each.worker.kind == "gpu" for each in decision.placement.assignments):
        return None
    gpus = [
        each for each in workers if each.kind == "gpu" and balancer.known[each.address].measured
    ]
    found = placement.best(balancer.informed(gpus), balancer.workload) if gpus else None
    return float(found.seconds) if found else None
