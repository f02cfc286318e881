"""Drives one run: plan an epoch, run it, learn from it, and recover when a worker fails."""

import math
import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from gimv.scheduler.cluster.session import deadline, listeners
from gimv.scheduler.dashboard.calls import current_call
from gimv.scheduler.graphs.kept import Values
from gimv.scheduler.graphs.placed_graph import PlacedGraph
from gimv.scheduler.planning import advice, budgets, placement, sharding, tiling
from gimv.scheduler.planning.balancer import Balancer, Decision
from gimv.scheduler.planning.costs import Worker
from gimv.scheduler.planning.forecast import iterations_left
from gimv.scheduler.planning.shares import make_shares
from gimv.scheduler.running import epochs
from gimv.scheduler.running.publisher import Publisher
from gimv.scheduler.running.run_log import RunLog
from gimv.scheduler.running.snapshots import Checkpoint, Saved, Snapshots
from gimv.tasks.errors import (
    AmnesiaError,
    DeviceFullError,
    DirectCopyError,
    RunError,
    SnapshotLostError,
    WorkerError,
)
from gimv.tasks.messages import warn
from gimv.tasks.worker.plan import FINAL, Cursor, EpochPlan, Outcome, Pace, Snapshot, Stopping
from gimv.tasks.worker.spec import Spec

PAUSE_SECONDS = 4.0  # at least, between the pauses of a traversal that can make them
PAUSED_DTYPE = "uint8"  # of the snapshot that a pause leaves; no answer has this type
JOINING_SECONDS = 0.25  # an epoch of sweeps lasts no longer while a GPU may wake
MAX_FRUITLESS_RECOVERIES = 12  # in a row, without getting further
TYPICAL_ITERATIONS = 100  # a placement outlives its run, so the first is chosen for this many

Progress = Callable[[int, float], None]  # the iteration and its residual
Ending = tuple[Outcome, Values]


class Run:
    """A context manager: leaving it frees the run's state on the workers."""

    def __init__(
        self,
        placed: PlacedGraph,
        run_log: RunLog,
        progress: Progress,
        checkpoint: Checkpoint,
        *,
        fetches: bool = True,
    ) -> None:
        """Unless it ``fetches`` the values, it leaves them on a worker."""
        self._fetches = fetches
        self.cursor = Cursor()
        self.justification: list[str] = []
        self._placed = placed
        self._session = placed.session
        self._run_log = run_log
        self._progress = progress
        self._id = uuid.uuid4().hex
        self._call = current_call()
        self._publisher = Publisher(self._call, run_log.names)
        self._generation = self._number = self._edition = 0
        self._wanted_a_move = False
        self._owners: list[Worker] = []  # none when a new generation must start
        self._anchors: list[Any] = []
        self._snapshots = Snapshots(placed, checkpoint)
        self._failures = self._furthest = 0  # since it last got further, and to which iteration
        self._workers: list[Worker] = []
        self._plan: EpochPlan | None = None
        self._last_failure = ""
        self._has_learned = False

    def __enter__(self) -> "Run":
        self._call.enter("starting")
        self._present = self._session.available_workers(starting=True)
        self._call.enter("placing")
        listeners[self._id] = self._hear
        return self

    def __exit__(self, *_: object) -> None:
        del listeners[self._id]
        saved = self._snapshots.saved
        for future in [*self._anchors, *(saved.anchors if saved else ())]:
            future.release()

    @property
    def dtype(self) -> str:
        """Of the values that `iterate` last returned."""
        assert self._snapshots.saved is not None
        return self._snapshots.saved.snapshot.dtype

    def iterate(self, spec: Spec, stopping: Stopping) -> Ending:
        """Run to the end, and return the values in id order.

        A second call, with another spec, carries on from where the first ended.
        """
        self._owners, first = [], self.cursor.iteration
        if on_rows := spec.on_rows():
            ending = None
            while not ending and (most := self._iterations_on_rows(spec, on_rows, stopping)):
                ending = self._advance(on_rows, stopping, most)
            self._placed.row_iterations[spec.layout] += self.cursor.iteration - first
            if ending:
                return ending
            if self._owners:  # they leave a snapshot for the owners on tiles
                self._run_out(on_rows, replace(stopping, limit=self.cursor.iteration))
                self._owners = []
        return self._run_out(spec, stopping)

    def _hear(self, event: dict[str, Any]) -> None:
        """From the leading worker, while an epoch runs."""
        if "ready" not in event:
            self._progress(event["iteration"], event["residual"])
        elif self._call.phases.current == "placing":
            self._call.phases.placed(event["ready"])

    def _iterations_on_rows(self, spec: Spec, on_rows: Spec, stopping: Stopping) -> int:
        """Before asking again. 0 if the run is to go on with tiles."""
        placed = self._placed
        if not self._present or placed.has_tiles(spec) or placed.graph_source.tiles_at_once:
            return 0
        with placed.lock:
            balancer = placed.balancer(on_rows, self._present)
            try:
                workers = placed.workers(self._present, balancer)
            except WorkerError:  # the first epoch meets it again, and recovers
                return 0
        repaying = tiling.repaying_iterations(workers, balancer.workload, self._session.options)
        if self._session.has_waking_gpu:  # it would take most of the CPU's tiles, or need none
            return repaying
        done = self.cursor.iteration
        return tiling.iterations_on_rows(
            repaying,
            stopping,
            earlier=placed.row_iterations[spec.layout],
            done=done,
            left=iterations_left(done, self._run_log.residuals, stopping, otherwise=done),
        )

    def _run_out(self, spec: Spec, stopping: Stopping) -> Ending:
        while True:
            if ending := self._advance(spec, stopping):
                return ending

    def _advance(self, spec: Spec, stopping: Stopping, most: float = math.inf) -> Ending | None:
        """By one epoch of at ``most`` that many iterations, or by recovering from its failure."""
        with self._placed.lock:
            balancer = self._placed.balancer(spec, self._present)
            try:
                outcome = self._epoch(spec, stopping, balancer, most)
                if outcome in FINAL:
                    return outcome, self._finish(balancer)
                if self.cursor.iteration > self._furthest or outcome == "paused":
                    self._failures, self._furthest = 0, self.cursor.iteration
                self._snapshots.offer_to_checkpoint(balancer.workload)
                self._consider_moving_rows(stopping, balancer)
            except WorkerError as error:
                self._failures += 1
                if self._failures > MAX_FRUITLESS_RECOVERIES:
                    raise RunError(f"the run cannot make progress: {error}") from None
                self._recover(error, balancer)
        self._present = self._session.available_workers(starting=False)
        return None

    def _epoch(self, spec: Spec, stopping: Stopping, balancer: Balancer, most: float) -> Outcome:
        placed, workload = self._placed, balancer.workload
        if not self._present:
            raise advice.desertion(self._last_failure, self._workers, workload)
        if self._edition != placed.edition:
            self._edition, self._owners = placed.edition, []
        self._run_log.names.update({worker.address: worker.name for worker in self._present})
        self._workers = workers = placed.workers(self._present, balancer)
        began = time.perf_counter()
        if not self._number:
            balancer.begin()
        decision = balancer.decide(workers, self._remaining(stopping))
        if decision is None:
            raise advice.refusal(workers, workload, self._session.options)
        if not workload.needs.by_range:  # a forest cannot be handed on
            pace = Pace(PAUSE_SECONDS if workload.needs.pauses else math.inf)
        else:
            pace = Pace(JOINING_SECONDS) if self._session.has_sleeping_gpu else decision.pace
        decision = replace(decision, pace=replace(pace, most_iterations=most))

        fresh = self._choose_owners(spec, stopping, decision, balancer)
        self._decision, before = decision, self.cursor
        due = self._snapshots.is_due(min(pace.seconds, most * decision.placement.seconds))
        self._publisher.planned(spec, decision, workers, workload)
        finished, outcome = self._execute(
            spec, stopping, decision, balancer, fresh=fresh, publish=due
        )

        done = self.cursor.iteration - before.iteration
        self._has_learned = all(timing.is_typical for timing in finished.timings.values())
        if self._has_learned:
            balancer.learn(finished.timings, time.perf_counter() - began)
        if outcome == "paused":
            self._owners = []  # all its state is in the snapshot
        self._run_log.record(decision, workers, workload, finished.timings, done, began)
        self._publisher.timed(decision, workers, balancer, finished.timings)
        self._progress(self.cursor.iteration, self.cursor.residual)
        return outcome

    def _choose_owners(
        self, spec: Spec, stopping: Stopping, decision: Decision, balancer: Balancer
    ) -> bool:
        """Return whether the owners start afresh. Only a host with the snapshot can have one."""
        team = [each.worker for each in decision.placement.assignments]
        present = {worker.address: worker for worker in self._workers}
        if not self._owners or any(owner.address not in present for owner in self._owners):
            self._go_back(team[0])
            if balancer.workload.shards and balancer.workload.needs.by_range:
                self._snapshots.spread(self._workers)
        saved = self._snapshots.saved
        hosts = {owner.host for owner in self._owners} or set(saved.holders if saved else ())
        eligible = [worker for worker in team if worker.host in hosts or not hosts]
        if not eligible and self._owners:
            return False
        eligible = eligible or [worker for worker in self._workers if worker.host in hosts][:1]
        wanted = placement.owners(eligible, balancer.workload)
        if [each.address for each in wanted] == [each.address for each in self._owners]:
            return False
        if self._owners and (not saved or saved.snapshot.cursor != self.cursor):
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
        placed, workload, session = self._placed, balancer.workload, self._session
        shares = make_shares(decision.placement, self._owners, workload, session.options.gpu_memory)
        informed = {(share.address, spec.layout) for share in shares}
        saved = self._snapshots.saved
        self._number += 1
        self._plan = plan = EpochPlan(
            graph=placed.graph_source.name,
            run=self._id,
            generation=self._generation,
            number=self._number,
            spec=spec if fresh else spec.for_later_epochs(),
            blocks=None if informed <= placed.has_blocks else workload.blocks,
            shares=shares,
            cursor=self.cursor,
            stopping=stopping,
            pace=decision.pace,
            fresh=fresh,
            snapshot=saved.snapshot if saved and fresh else None,
            publish=publish,
            direct=placed.may_copy_directly,
            deadline=max(deadline(), 10 * decision.placement.seconds),
            watch=self._publisher.now(),
            edition=placed.edition,
        )
        self._call.enter("computing" if plan.blocks is None else "placing")
        finished = epochs.execute(session, plan, placed.manifest.arcs)
        self._call.phases.placed(max(each.ready_seconds for each in finished.timings.values()))
        for address, each in finished.timings.items():
            self._call.phases.compiled(address, each.compile_seconds)
        placed.has_blocks |= informed
        timing = finished.timings[self._owners[0].address]
        self.cursor, self._anchors = timing.cursor, finished.anchors
        if timing.snapshot:
            buffers = {o.host: finished.timings[o.address].snapshot or "" for o in self._owners}
            holders = {owner.host: owner.address for owner in self._owners}
            dtype = PAUSED_DTYPE if timing.outcome == "paused" else workload.needs.dtype
            snapshot = Snapshot(self.cursor, dtype, buffers)
            self._snapshots.keep(Saved(snapshot, holders, finished.anchors))
        return finished, timing.outcome

    def _consider_moving_rows(self, stopping: Stopping, balancer: Balancer) -> None:
        """Between hosts, once two epochs running have asked for it, and from a fresh snapshot."""
        sharded, saved = self._placed.sharded, self._snapshots.saved
        if not (sharded and balancer.workload.needs.by_range and sharded.edition == self._edition):
            return
        chosen, remaining = balancer.measured_placement(self._workers), self._remaining(stopping)
        parts = chosen and sharding.better_parts(
            chosen, balancer.workload, sharded.parts, remaining
        )
        is_fresh = saved is not None and saved.snapshot.cursor == self.cursor
        if parts and self._wanted_a_move and is_fresh and sharded.move(parts):
            self._run_log.notes.append(
                f"Rows moved to the faster hosts at iteration {self.cursor.iteration}."
            )
            parts = None
        self._wanted_a_move = bool(parts)

    def _remaining(self, stopping: Stopping) -> float:
        if not (done := self.cursor.iteration):
            return TYPICAL_ITERATIONS
        return iterations_left(done, self._run_log.residuals, stopping, TYPICAL_ITERATIONS)

    def _go_back(self, preferred: Worker) -> None:
        """To the latest state that is left, for new owners to start from."""
        self._owners, before = [], self.cursor.iteration
        self._snapshots.bring_within_reach(self._workers, preferred)
        self.cursor = self._snapshots.cursor.forget_least()
        if self.cursor.iteration < before:
            self._run_log.notes.append(f"The run went back to iteration {self.cursor.iteration}.")
        elif self._snapshots.saved and not self._number:
            self._run_log.resumed = self.cursor.iteration

    def _recover(self, error: WorkerError, balancer: Balancer) -> None:
        self._run_log.recoveries += 1
        name = self._run_log.names.get(error.address)
        named = f"{name} " if name and name != error.address else ""
        self._last_failure = f"the worker {named}at {error.address} {error.reason}".rstrip(".")
        self._run_log.notes.append(f"The run recovered when {self._last_failure}.")
        self._call.note_failure(self._last_failure)
        self._call.enter("recovering")
        if self._placed.sharded:
            self._placed.sharded.doubt()
        if isinstance(error, DeviceFullError) and self._shrink(error.address, balancer):
            pass
        elif isinstance(error, AmnesiaError):
            self._placed.forget(error.address)
        elif isinstance(error, DirectCopyError):
            self._placed.direct = False
        elif isinstance(error, SnapshotLostError):
            self._snapshots.keep(None)
        else:
            warn(self._last_failure)
            self._session.dismiss(error)
            self._placed.forget(error.address)
        saved = self._snapshots.saved
        if saved and not balancer.workload.needs.by_range and saved.snapshot.dtype != PAUSED_DTYPE:
            self._snapshots.keep(None)  # an answer that could not be fetched is no state
        self._owners = []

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
            self._placed.shrink(worker, used, self._id)
        except WorkerError:
            return False
        return True

    def _finish(self, balancer: Balancer) -> Values:
        needs, session = balancer.workload.needs, self._session
        snapshots, width = self._snapshots, needs.width
        values = snapshots.fetch().reshape(-1, width) if self._fetches else snapshots.leave(width)
        if self._has_learned:
            self._placed.remember(self._present, balancer)
        workers = balancer.informed(self._workers)
        self.justification = advice.justify(
            self._decision.placement,
            workers,
            balancer.workload,
            self._run_log.names,
            session.options,
        )
        return values
