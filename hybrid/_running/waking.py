"""Wakes a sleeping GPU for a run that will repay it: at once, or while the CPU gets on."""

import math
import time
from dataclasses import replace

from gimv._results.report import Report
from gimv.scheduler.cluster.session import Session
from gimv.scheduler.running.report import WorkerReport
from gimv.tasks.graph.store import Manifest
from gimv.tasks.worker.plan import Stopping
from gimv.tasks.worker.spec import MOST_RUNS, SWEEPS, Spec

WAKING_SECONDS = 1.0  # of the CPU's work: starting a GPU, giving it the graph, and stopping it
# A GPU can stream only tiles, from pinned memory. However large the graph, the cores sweep its rows
# about this often in the time that it takes to make those, pin them and stream them as often.
STREAMING_SWEEPS = 25
ARC_BYTES = 4
FORESIGHT = 4  # times the steps so far: a run is not taken to have more left than that
ASLEEP = "The run was too short to wait for the GPU to wake."


class Waking:
    """For one run on one session."""

    def __init__(
        self, session: Session, spec: Spec, manifest: Manifest, work: int, stopping: Stopping
    ) -> None:
        needs, budget = spec.needs(manifest), session.options.gpu_memory or math.inf
        self._session, self._may_move = session, needs.by_range or needs.pauses
        streams = needs.by_range and ARC_BYTES * manifest.arcs > budget
        self._least_steps = STREAMING_SWEEPS if streams else 0
        self._first: tuple[float, int] | None = None  # a time, and the steps by then
        is_counted = needs.by_range and not stopping.tolerance
        sweeps = min(stopping.limit, MOST_RUNS * SWEEPS) if is_counted else SWEEPS
        work = work * sweeps // SWEEPS
        session.begin_run(*((work, 0) if sweeps > self._least_steps else (0, work)))

    def note(self, steps: int, left: float) -> None:
        """The run has taken ``steps``, and seems to have so many ``left``."""
        if not (self._may_move and self._session.has_sleeping_gpu):
            return
        now = time.perf_counter()
        then, before = self._first = self._first or (now, steps)
        if steps > before:
            left = min(left, FORESIGHT * steps)
            seconds = left * (now - then) / (steps - before)
            if seconds >= WAKING_SECONDS and left > self._least_steps:
                self._session.wake_gpu()

    def account(self, report: Report) -> Report:
        """A GPU that was asked for is among the workers, even if it slept throughout."""
        is_listed = any(worker.kind == "gpu" for worker in report.workers)
        is_asleep = self._session.has_sleeping_gpu and "gpu" in self._session.options.required
        if is_listed or not is_asleep:
            return report
        return replace(
            report,
            workers=(*report.workers, WorkerReport("gpu", "gpu", 0, 0, 0)),
            epochs=tuple(
                replace(each, shares=each.shares | {"gpu": 0.0}) for each in report.epochs
            ),
            _notes=(*report._notes, ASLEEP),
        )
