"""Tells the page about one run. Without a page it does nothing."""

import time
from collections.abc import Mapping, Sequence

from gimv.scheduler.cluster.session import EventSink
from gimv.scheduler.dashboard.events import EpochEvent, Member, NewsEvent, TimedEvent
from gimv.scheduler.planning import budgets, placement
from gimv.scheduler.planning.balancer import Balancer, Decision
from gimv.scheduler.planning.costs import Worker
from gimv.scheduler.planning.workload import Workload
from gimv.tasks.epochs.progress import lap_event
from gimv.tasks.worker.job import Homes
from gimv.tasks.worker.plan import Timing
from gimv.tasks.worker.spec import Spec


class Publisher:
    def __init__(self, feed: EventSink | None, run: str, names: Mapping[str, str]) -> None:
        self._feed = feed if feed and feed.wanted else None
        self.fell_short = False
        self._run, self._names = run, names
        self._started, self._zero = time.time(), time.perf_counter()

    def now(self) -> float | None:
        """Seconds since the run began, if it is watched."""
        return self._at if self._feed else None

    @property
    def _at(self) -> float:
        return time.perf_counter() - self._zero

    def planned(
        self, spec: Spec, decision: Decision, workers: Sequence[Worker], workload: Workload
    ) -> None:
        if not self._feed:
            return
        homes = decision.placement.homes
        self._feed.send(
            EpochEvent(
                kind="epoch",
                run=self._run,
                at=self._at,
                client=self._feed.client_id,
                started=self._started,
                algorithm=str(spec.name),
                iterates=spec.iterates,
                vertices=int(workload.vertices),
                arcs=int(workload.arcs(workload.everything)),
                reason=decision.reason,
                workers=[
                    _member(each, self._names[each.address], homes.get(each.address), workload)
                    for each in sorted(workers, key=lambda each: self._names[each.address])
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
        if not self._feed:
            return
        at, homes, every = self._at, decision.placement.homes, timings.values()
        for address, timing in timings.items():
            mine = homes.get(address, Homes())
            arcs, step = balancer.workload.arcs(mine.blocks), timing.cursor.iteration
            self._feed.send(lap_event(self._run, at, address, mine, arcs, step, timing.typical))
        curve = max((each.residuals or each.frontiers for each in every), key=len)
        edges = max(each.traversed_edges or 0 for each in every)
        self._feed.send(
            TimedEvent(
                kind="timed",
                run=self._run,
                at=at,
                curve=[(int(step), float(value)) for step, value in curve],
                gpu_bytes={address: int(each.device_bytes) for address, each in timings.items()},
                gpu_only=_gpu_only(decision, workers, balancer),
                teps=float(edges / max(each.kernel_seconds for each in every)) if edges else None,
            )
        )

    def recovered(self, failure: str) -> None:
        if self._feed:
            self._feed.send(NewsEvent(kind="recovery", run=self._run, at=self._at, text=failure))

    def ended(self, error: object) -> None:
        state = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
        if self._feed:
            text = state if error else "not converged" if self.fell_short else "done"
            self._feed.send(NewsEvent(kind="end", run=self._run, at=self._at, text=text))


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
        arcs=int(workload.arcs(homes.blocks)),
        blocks=[len(homes.spilled), len(homes.streamed), len(homes.resident)],
        memory=memory,
    )


def _gpu_only(decision: Decision, workers: Sequence[Worker], balancer: Balancer) -> float | None:
    """Only from GPUs that have been timed: the prior rates are hopeful on purpose."""
    if all(each.worker.kind == "gpu" for each in decision.placement.assignments):
        return None
    gpus = [
        each for each in workers if each.kind == "gpu" and balancer.known[each.address].measured
    ]
    found = placement.best(balancer.informed(gpus), balancer.workload) if gpus else None
    return float(found.seconds) if found else None
