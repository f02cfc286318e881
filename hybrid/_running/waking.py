"""Wakes a sleeping GPU for a run that will repay it: at once, or while the CPU gets on."""

import time
from dataclasses import replace

from gimv._results.report import Report
from gimv.scheduler.cluster import gpus
from gimv.scheduler.cluster.session import Session
from gimv.scheduler.running.report import WorkerReport
from gimv.tasks.graph.store import Manifest
from gimv.tasks.worker.plan import Stopping
from gimv.tasks.worker.spec import MOST_RUNS, SWEEPS, Spec

WAKING_SECONDS = 2.0  # of the CPU's work: starting a GPU, giving it the graph, and stopping it
TILING_SWEEPS = 15  # on rows take the cores as long as making the tiles that a GPU streams
FORESIGHT = 4  # times the steps so far: a run is not taken to have more left than that
ASLEEP = "The run was too short to wait for the GPU to wake."


class Waking:
    """For one run on one session."""

    def __init__(
        self, session: Session, spec: Spec, manifest: Manifest, stopping: Stopping
    ) -> None:
        needs = spec.needs(manifest)
        self._session, self._may_move = session, needs.by_range or needs.pauses
        self._streams = needs.by_range and gpus.streams(manifest.arcs, session.options.gpu_memory)
        self._first: tuple[float, int] | None = None  # a time, and the steps by then
        work: float = spec.work(manifest)
        if needs.by_range and not stopping.tolerance:
            work *= min(stopping.limit / SWEEPS, MOST_RUNS)
        session.begin_run(int(work / gpus.STREAMING_WORK if self._streams else work))

    def note(self, steps: int, fraction: float | None) -> None:
        """The run has taken ``steps``: about that ``fraction`` of all, or else say half."""
        if not (self._may_move and self._session.has_sleeping_gpu):
            return
        now = time.perf_counter()
        then, before = self._first = self._first or (now, steps)
        if steps > before:
            left = steps * min(1 / (fraction or 0.5) - 1, FORESIGHT) - TILING_SWEEPS * self._streams
            if left * (now - then) / (steps - before) >= WAKING_SECONDS:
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
