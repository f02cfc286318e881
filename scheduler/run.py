"""Drives one run: plan an epoch, run it, learn from it, and recover when a worker fails."""

import math
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import TracebackType
from typing import Any

from gimv.scheduler import advice, budgets, epochs, placement
from gimv.scheduler.balancer import Balancer, Decision
from gimv.scheduler.costs import Worker
from gimv.scheduler.ledger import Ledger
from gimv.scheduler.residence import Residence
from gimv.scheduler.session import POLL_SECONDS, deadline
from gimv.scheduler.shares import make_shares
from gimv.tasks.arrays import HostArray
from gimv.tasks.errors import (
    AmnesiaError,
    DeviceFullError,
    DirectCopyError,
    RunError,
    SnapshotLostError,
    WorkerError,
)
from gimv.tasks.job import Spec
from gimv.tasks.plan import FINAL, Cursor, EpochPlan, Outcome, Pace, Snapshot, Stopping
from gimv.tasks.sweep_job import SweepSpec

SNAPSHOT_SECONDS = 2.0  # of work, at least, between snapshots
MAX_FRUITLESS_RECOVERIES = 12  # in a row, with no epoch finished between them
RESTART_WAIT = 0.25  # of the deadline, for a nanny to restart the last worker
TYPICAL_ITERATIONS = 100  # a placement outlives its run, so the first is chosen for this many

Progress = Callable[[int, float], None]  # the iteration and its residual


@dataclass(frozen=True)
class _Saved:
    snapshot: Snapshot
    holders: dict[str, str]  # a worker on each host that has it
    anchors: list[Any]


class Run:
    """A context manager: leaving it frees the run's state on the workers."""

    def __init__(self, residence: Residence, ledger: Ledger, progress: Progress) -> None:
        self.cursor = Cursor()
        self.justification: list[str] = []
        self._residence = residence
        self._session = residence.session
        self._ledger = ledger
        self._progress = progress
        self._id = uuid.uuid4().hex
        self._generation = self._number = 0
        self._owners: list[Worker] = []  # none when a new generation must start
        self._anchors: list[Any] = []
        self._saved: _Saved | None = None
        self._saved_at = time.monotonic()
        self._decay = 0.0  # of the residual in one iteration, once known
        self._workers: list[Worker] = []
        self._plan: EpochPlan | None = None

    def __enter__(self) -> "Run":
        self._session.listeners[self._id] = lambda event: self._progress(
            event["iteration"], event["residual"]
        )
        self._session.require(self._session.workers(wait=True))
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        del self._session.listeners[self._id]
        for future in [*self._anchors, *(self._saved.anchors if self._saved else ())]:
            future.release()

    def iterate(self, spec: Spec, stopping: Stopping) -> tuple[Outcome, HostArray]:
        """Run to the end, and return the values in id order.

        A second call, with another spec, carries on from where the first ended.
        """
        self._restart()
        failures = 0
        while True:
            with self._residence.lock:
                balancer = self._residence.balancer(spec)
                try:
                    outcome = self._epoch(spec, stopping, balancer)
                    failures = 0
                    if outcome in FINAL:
                        return outcome, self._finish(balancer)
                except WorkerError as error:
                    if (failures := failures + 1) > MAX_FRUITLESS_RECOVERIES:
                        raise RunError(f"the run cannot make progress: {error}") from None
                    self._recover(error, balancer)

    def _epoch(self, spec: Spec, stopping: Stopping, balancer: Balancer) -> Outcome:
        residence, workload = self._residence, balancer.workload
        self._present = self._session.workers(wait=not self._owners)
        patience = time.monotonic() + RESTART_WAIT * deadline()
        while not self._present and time.monotonic() < patience:
            time.sleep(POLL_SECONDS)
            self._present = self._session.workers(wait=True)
        if not self._present:
            raise RunError(f"no worker is left. {' '.join(self._ledger.notes[-1:])}")
        self._ledger.names.update({worker.address: worker.name for worker in self._present})
        self._workers = workers = residence.workers(self._present, balancer)
        began = time.perf_counter()
        decision = balancer.decide(workers, self._remaining(stopping))
        if decision is None:
            raise advice.refusal(workers, workload, self._session.options)
        if not workload.needs.by_range:  # a forest or a search cannot be handed on
            decision = replace(decision, pace=Pace(math.inf))

        fresh = self._choose_owners(spec, stopping, decision, balancer)
        self._decision, before = decision, self.cursor
        due = time.monotonic() - self._saved_at + decision.pace.seconds >= SNAPSHOT_SECONDS
        finished, outcome = self._execute(
            spec, stopping, decision, balancer, fresh=fresh, publish=due
        )

        done = self.cursor.iteration - before.iteration
        if spec.iterates:  # a traversal's time says more about its source than about the worker
            balancer.learn(finished.timings, time.perf_counter() - began)
        self._ledger.record(decision, workers, workload, finished.timings, done, began)
        if done and 0 < self.cursor.residual < before.residual < math.inf:
            self._decay = (self.cursor.residual / before.residual) ** (1 / done)
        self._progress(self.cursor.iteration, self.cursor.residual)
        return outcome

    def _choose_owners(
        self, spec: Spec, stopping: Stopping, decision: Decision, balancer: Balancer
    ) -> bool:
        """Return whether the owners start afresh. Only a host with the snapshot can have one."""
        team = [each.worker for each in decision.placement.assignments]
        present = {worker.address: worker for worker in self._workers}
        if any(owner.address not in present for owner in self._owners):
            self._restart()
        hosts = {owner.host for owner in self._owners}
        if not self._owners and self._saved:
            hosts = set(self._saved.holders)
        eligible = [worker for worker in team if worker.host in hosts or not hosts]
        if not eligible and self._owners:
            return False
        eligible = eligible or [worker for worker in self._workers if worker.host in hosts][:1]
        if not eligible:  # every host that had it is gone
            self._saved, self.cursor, eligible = None, Cursor(), team
        wanted = placement.owners(eligible, balancer.workload)
        if [each.address for each in wanted] == [each.address for each in self._owners]:
            return False
        if self._owners and (not self._saved or self._saved.snapshot.cursor != self.cursor):
            nothing = replace(decision.placement, assignments=())
            idle = replace(decision, placement=nothing, pace=Pace(0, least_iterations=0))
            self._execute(spec, stopping, idle, balancer, fresh=False, publish=True)
        self._owners = wanted
        self._generation += 1
        return True

    def _execute(
        self,
        spec: Spec,
        stopping: Stopping,
        decision: Decision,
        balancer: Balancer,
        *,
        fresh: bool,
        publish: bool,
    ) -> tuple[epochs.Finished, Outcome]:
        residence, workload, session = self._residence, balancer.workload, self._session
        shares = make_shares(decision.placement, self._owners, workload, session.options.gpu_memory)
        informed = {(share.address, spec.layout) for share in shares}
        self._number += 1
        self._plan = plan = EpochPlan(
            graph=residence.origin.name,
            run=self._id,
            generation=self._generation,
            number=self._number,
            spec=spec.for_later_epochs() if isinstance(spec, SweepSpec) and not fresh else spec,
            blocks=None if informed <= residence.has_blocks else workload.blocks,
            shares=shares,
            cursor=self.cursor,
            stopping=stopping,
            pace=decision.pace,
            fresh=fresh,
            snapshot=self._saved.snapshot if self._saved and fresh else None,
            publish=publish,
            direct=residence.direct,
            deadline=max(deadline(), 10 * decision.placement.seconds),
            topic=session.topic,
        )
        finished = epochs.execute(session, plan, residence.manifest.arcs)
        residence.has_blocks |= informed
        timing = finished.timings[self._owners[0].address]
        self.cursor, self._anchors = timing.cursor, finished.anchors
        if timing.snapshot:
            buffers = {o.host: finished.timings[o.address].snapshot or "" for o in self._owners}
            holders = {owner.host: owner.address for owner in self._owners}
            snapshot = Snapshot(self.cursor, workload.needs.dtype, buffers)
            self._saved, self._saved_at = (
                _Saved(snapshot, holders, finished.anchors),
                time.monotonic(),
            )
        return finished, timing.outcome

    def _remaining(self, stopping: Stopping) -> float:
        left: float = stopping.limit - self.cursor.iteration
        if not self.cursor.iteration:
            return TYPICAL_ITERATIONS
        if not stopping.tolerance:
            return left
        if not self._decay or not self.cursor.residual:
            return min(left, TYPICAL_ITERATIONS)
        return min(left, math.log(stopping.tolerance / self.cursor.residual, self._decay))

    def _restart(self) -> None:
        """Go back to the last snapshot, if its buffers are still there."""
        self._owners = []
        if self._saved:
            self.cursor = self._saved.snapshot.cursor.forget_least()
        else:
            self.cursor = Cursor()

    def _recover(self, error: WorkerError, balancer: Balancer) -> None:
        self._ledger.recoveries += 1
        if isinstance(error, DeviceFullError) and self._shrink(error.address, balancer):
            pass
        elif isinstance(error, AmnesiaError):
            self._residence.forget(error.address)
        elif isinstance(error, DirectCopyError):
            self._residence.direct = False
        elif isinstance(error, SnapshotLostError):
            self._saved = None
        else:
            self._session.shun(error.address)
            self._residence.forget(error.address)
        if not balancer.workload.needs.by_range:
            self._saved = None
        self._restart()
        self._ledger.notes.append(
            f"The run went back to iteration {self.cursor.iteration}: {error}".rstrip(".") + "."
        )

    def _shrink(self, address: str, balancer: Balancer) -> bool:
        """Plan for less memory on that worker. Return False if it is past helping."""
        shares = {share.address: share for share in (self._plan.shares if self._plan else ())}
        worker = next((worker for worker in self._workers if worker.address == address), None)
        if worker is None or address not in shares:
            return False
        used = budgets.host_use(worker, balancer.workload, shares[address].homes)
        if worker.kind == "gpu":
            used = worker.gpu_bytes - shares[address].spare_device
        try:
            self._residence.shrink(worker, used, self._id)
        except WorkerError:
            return False
        return True

    def _finish(self, balancer: Balancer) -> HostArray:
        assert self._saved is not None
        needs, session = balancer.workload.needs, self._session
        data = self._residence.fetch(self._saved.snapshot.buffers, self._saved.holders)
        if self._plan and self._plan.spec.iterates:
            self._residence.remember(self._present, balancer)
        workers: Sequence[Worker] = balancer.informed(self._workers)
        self.justification = advice.justify(
            self._decision.placement,
            workers,
            balancer.workload,
            self._ledger.names,
            session.options,
        )
        return data.view(needs.dtype).reshape(-1, needs.width)
