"""What an algorithm calls to be run on the cluster."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from gimv import _cluster
from gimv._display.progress import Progress, fraction_done
from gimv._graphs.graph import Graph
from gimv._results.report import Report
from gimv._running.checkpoint import Checkpoint
from gimv._running.waking import Waking
from gimv.scheduler.cluster.local_session import LocalSession
from gimv.scheduler.dashboard.calls import current_call
from gimv.scheduler.graphs.kept import Kept, Values, changed
from gimv.scheduler.planning.forecast import iterations_left
from gimv.scheduler.running.run import Run
from gimv.scheduler.running.run_log import RunLog
from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.program import SweepProgram
from gimv.tasks.errors import RunError
from gimv.tasks.operators.algorithm import Algorithm
from gimv.tasks.operators.sweep import SweepSpec
from gimv.tasks.worker.plan import Stopping
from gimv.tasks.worker.spec import Spec


def checkpoint(
    graph: Graph, name: str, options: Mapping[str, Any] | None, cluster: "_cluster.Cluster | None"
) -> Checkpoint:
    """``options`` are all that the answer depends on, or None if the run cannot be resumed.

    Checkpoints store them, so their names and meanings must not change.
    """
    folder = _cluster.checkpoint_folder(cluster)
    path = folder / f"{name}.npz" if folder and options is not None else None
    return Checkpoint(path, graph, options or {})


def iterate(
    graph: Graph,
    program: SweepProgram,
    options: Mapping[str, Any],
    *,
    tol: float,
    max_iter: int,
    iterations: int | None = None,
    may_widen: bool = False,
    name: str | None = None,
    cluster: "_cluster.Cluster | None" = None,
) -> tuple[Values, Report]:
    """Run until the residual is under ``tol``, or for exactly ``iterations``.

    With ``may_widen``, a float32 program whose residual stops falling carries on in float64.
    ``name`` is that of its checkpoint, if not the program's.
    """
    current_call().tolerance = float(tol)
    stopping = Stopping(max_iter, tol, on_stall=may_widen and program.dtype == "float32")
    if iterations is not None:
        stopping = Stopping(iterations)
    values, report = run(
        graph,
        SweepSpec.of(program),
        stopping,
        cluster,
        {**options, "tol": tol, "iterations": iterations},
        name=name,
        widened=lambda: SweepSpec.of(replace(program, dtype="float64")),
    )
    return values, replace(report, converged=report.residual is not None and report.residual < tol)


def run(
    graph: Graph,
    spec: Spec,
    stopping: Stopping,
    cluster: "_cluster.Cluster | None",
    options: Mapping[str, Any] | None = None,
    *,
    name: str | None = None,
    widened: Callable[[], Spec] | None = None,
    sources: int | None = None,
) -> tuple[Values, Report]:
    """The values in id order, a row for each vertex, and the report.

    For a graph in shards they stay on a worker, for `assemble`. Indexing them fetches that part.
    """

    def again(graph: Graph) -> Kept[HostArray] | None:
        if _cluster.for_running(cluster) is not session:
            return None
        values = run(graph, spec, stopping, cluster, widened=widened, sources=sources)[0]
        return values if isinstance(values, Kept) else None

    graph._load()
    run_log = RunLog(spec.name, time.perf_counter(), graph._load_seconds)
    kept = checkpoint(graph, name or spec.name, options, cluster)
    with kept, Progress(f"{spec.name}: placing blocks") as progress:

        def show(iteration: int, residual: float) -> None:
            text, fraction, left = f"step {iteration}", None, float(iteration)
            if sources:
                text, fraction = f"{iteration:,} of {sources:,} sources", iteration / sources
                left = sources - iteration
            elif spec.iterates:
                text = f"iteration {iteration}, residual {residual:.1e}"
                fraction = fraction_done(iteration, stopping.limit, residual, stopping.tolerance)
                left = iterations_left(iteration, run_log.residuals, stopping, otherwise=left)
            progress.show(f"{spec.name}: {text}", fraction)
            waking.note(iteration, left)

        stored = kept.load()  # one that does not fit is refused before any work
        if widened and stopping.on_stall and stored and stored["values"].dtype == "float64":
            spec, stopping = widened(), replace(stopping, on_stall=False)
        del stored
        while True:
            session = _cluster.for_running(cluster, work := spec.work(graph._manifest))
            current_call().enter("starting")
            waking = Waking(session, spec, graph._manifest, work, stopping)
            current_call().enter("placing")
            placed = graph._on(session)
            try:
                running = Run(placed, run_log, show, kept, fetches=not graph._is_held)
                with placed.in_use(), running:
                    values, report = _run_to_end(running, run_log, spec, stopping, widened)
                if isinstance(values, Kept):
                    values.remade_by(graph, again)
                return values, waking.account(report)
            except RunError:  # only another process can use a GPU that has failed in this one
                if not (isinstance(session, LocalSession) and session.is_outgrown()):
                    raise
                run_log.notes.append("It started again, with the GPU in a process of its own.")


def run_algorithm(
    graph: Graph,
    algorithm: Algorithm,
    cluster: "_cluster.Cluster | None",
    options: Mapping[str, Any] | None = None,
    *,
    sources: int | None = None,
) -> tuple[Values, Report]:
    """A record of the algorithm's columns for each vertex, in id order, and the report.

    If its steps are searches from so many ``sources``, the progress bar counts them.
    """
    words, report = run(graph, algorithm, Stopping(1), cluster, options, sources=sources)
    columns = algorithm.columns
    return changed(words, lambda words: words.view(columns)[:, 0]), report


def _run_to_end(
    running: Run,
    run_log: RunLog,
    spec: Spec,
    stopping: Stopping,
    widened: Callable[[], Spec] | None,
) -> tuple[Values, Report]:
    outcome, values = running.iterate(spec, stopping)
    if outcome == "stalled" and widened:
        run_log.notes.append(
            f"The residual stopped falling at iteration {running.cursor.iteration}, "
            "so the run went on in float64."
        )
        _, values = running.iterate(widened(), replace(stopping, on_stall=False))
    run_log.notes += running.justification
    return values, Report._of(run_log.report(running.dtype, running.cursor, converged=True))
