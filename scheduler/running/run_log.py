"""Collects a run's epochs into its report."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gimv.scheduler.planning.balancer import Decision
from gimv.scheduler.planning.costs import Worker
from gimv.scheduler.planning.workload import Workload
from gimv.scheduler.running.report import EpochReport, Report, Seconds, WorkerReport, finite
from gimv.tasks.worker.plan import Cursor, Timing


class RunLog:
    def __init__(self, algorithm: str, started: float, load_seconds: float) -> None:
        self.names: dict[str, str] = {}  # by address
        self.notes: list[str] = []
        self.recoveries = 0
        self.resumed: int | None = None
        self.residuals: dict[int, float] = {}  # by iteration
        self._algorithm = algorithm
        self._started = started
        self._load = load_seconds
        self._prepare: float | None = None
        self._kernel = 0.0
        self._findings: Mapping[str, Any] = {}
        self._traversed: int | None = None
        self._workers: dict[str, WorkerReport] = {}
        self._epochs: list[EpochReport] = []

    def record(
        self,
        decision: Decision,
        workers: Sequence[Worker],
        workload: Workload,
        timings: Mapping[str, Timing],
        iterations: int,
        began: float,
    ) -> None:
        if self._epochs and not iterations and workload.needs.by_range:  # it only took a snapshot
            return
        homes, seconds = decision.placement.homes, time.perf_counter() - began
        if self._prepare is None:
            placing = max(timing.ready_seconds for timing in timings.values())
            self._prepare = began - self._started + placing
            seconds -= placing
        self._kernel += max(timing.kernel_seconds for timing in timings.values())
        arcs, shares = max(workload.arcs(workload.everything), 1), {}
        team = (each.worker for each in decision.placement.assignments)
        threads = {worker.address: worker.threads for worker in team}
        for worker in workers:
            address, name = worker.address, self.names[worker.address]
            mine, timing = homes.get(address), timings.get(address)
            shares[name] = workload.arcs(mine.blocks) / arcs if mine else 0.0
            before = self._workers.get(address, WorkerReport(name, worker.kind, 0, 0, 0))
            self._workers[address] = replace(
                before,
                threads=threads.get(address, worker.threads),
                block_bytes=workload.nbytes(mine.resident) if mine else 0,
                gpu_bytes=max(before.gpu_bytes, timing.device_bytes if timing else 0),
            )
        on_gpus = [
            each.homes for each in decision.placement.assignments if each.worker.kind == "gpu"
        ]
        streamed = sum(
            workload.nbytes(each.blocks) - workload.nbytes(each.resident) for each in on_gpus
        )
        if moved := [
            each.streamed_bytes for each in timings.values() if each.streamed_bytes is not None
        ]:
            streamed = sum(moved) // max(iterations, 1)
        self._traversed = next(
            (each.traversed_edges for each in timings.values() if each.traversed_edges is not None),
            None,
        )
        self.residuals.update(next(iter(timings.values())).residuals)
        self._findings = next(iter(timings.values())).findings
        self._epochs.append(
            EpochReport(
                iterations=iterations,
                seconds=seconds,
                shares=shares,
                reason=decision.reason,
                iteration_seconds=max(timing.typical.total for timing in timings.values()),
                predicted_seconds=decision.placement.seconds,
                streamed_bytes=streamed,
                disk_bytes=sum(workload.nbytes(each.spilled) for each in homes.values()),
            )
        )

    def report(self, dtype: str, cursor: Cursor, *, converged: bool) -> Report:
        prepare = self._prepare or 0.0
        compute = time.perf_counter() - self._started - prepare
        return Report(
            algorithm=self._algorithm,
            dtype=dtype,
            iterations=cursor.iteration,
            converged=converged,
            residual=finite(cursor.residual),
            seconds=Seconds(
                self._load, prepare, compute, self._kernel, self._load + prepare + compute
            ),
            workers=tuple(self._workers.values()),
            epochs=tuple(self._epochs),
            recoveries=self.recoveries,
            resumed_from=self.resumed,
            _notes=tuple(self.notes),
            _residuals=tuple(sorted(self.residuals.items())),
            _findings=self._findings,
            traversed_edges=self._traversed,
            teps=None if self._traversed is None else self._traversed / self._kernel,
        )
