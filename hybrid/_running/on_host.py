"""Runs a method with no plan and no epochs: on a host that has the graph, or on all its shards."""

import time
import uuid
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import TypeVar

from dask.utils import format_bytes

from gimv._built_graph import BuiltGraph
from gimv._cluster import Cluster, for_running
from gimv._display.progress import Progress
from gimv._results.report import Report
from gimv.scheduler.cluster import gpus
from gimv.scheduler.cluster.session import Session, listeners
from gimv.scheduler.dashboard.calls import warn_of_failure
from gimv.scheduler.graphs.kept import Kept
from gimv.scheduler.graphs.placed_graph import PlacedGraph
from gimv.scheduler.graphs.sharded_source import ShardedSource
from gimv.scheduler.running.report import Seconds, WorkerReport
from gimv.tasks.epochs.method import Done, run_with_gpu
from gimv.tasks.errors import AmnesiaError, DeviceFullError, WorkerError
from gimv.tasks.graph.store import needs_one_host
from gimv.tasks.operators import host
from gimv.tasks.worker.attaching import Introduction

T = TypeVar("T")
LEAST_GPU_WORK = 1 << 24  # for a GPU that is awake to gain anything
ON_CORES = "It ran on the cores of the host that has the graph."


def shards_of(graph: BuiltGraph, cluster: Cluster | None) -> ShardedSource | None:
    """Unless one host has all of the graph."""
    if not graph._is_sharded:
        return None
    source = graph._on(for_running(cluster)).graph_source  # another cluster builds it again
    return source if isinstance(source, ShardedSource) and source.is_divided else None


def require_one_host(graph: BuiltGraph, name: str, cluster: Cluster | None) -> None:
    if shards_of(graph, cluster):
        raise needs_one_host(name, graph._manifest)


def run_on_shards(
    graph: BuiltGraph, source: ShardedSource, name: str, method: Callable[[host.Host], T]
) -> tuple[Kept[T], Report]:
    """For a method that knows what to do with a `ShardHost`. Its answer stays on a worker."""
    started = time.perf_counter()
    with Progress(name) as progress:
        progress.show(f"{name}: on {len(source.shards)} shards", None)
        found = source.together_kept(host.run_on_shard, method)
    note = f"It ran on the cores of the {len(source.shards)} hosts that have the graph's shards."
    return found, _report(graph, name, started, (), 0, [note])


def run_on_host(
    graph: BuiltGraph,
    name: str,
    method: Callable[[host.Host], T],
    cluster: Cluster | None,
    gpu_work: int | None = None,
) -> tuple[T, Report]:
    """With ``gpu_work``, the method can use a GPU, and is lent one if that should be faster.

    Work is counted in the arcs of a PageRank that takes the cores as long. The choice rests on that
    and on the cluster's options, and not on which device is awake, so a repeated call repeats it.
    """
    started, notes, done = time.perf_counter(), [ON_CORES], None
    session = for_running(cluster, gpu_work or 0)
    with Progress(name) as progress:

        def show(text: str, fraction: float | None) -> None:
            progress.show(f"{name}: {text}", fraction)

        if gpu_work is not None and (worker := _gpu_for(session, gpu_work)):
            try:
                done = _on_gpu(graph._on(session), worker, name, method, show)
            except WorkerError as error:
                failure = f"the worker at {error.address} {error.reason}".rstrip(".")
                notes.append(f"It started again there when {failure}.")
                warn_of_failure(failure)
        found = done.found if done else _on_cores(graph, session, method, show)
    workers: tuple[WorkerReport, ...] = ()
    if done and worker and done.gpu_bytes is not None:
        workers = (WorkerReport(worker.name, "gpu", worker.cores, 0, done.gpu_bytes),)
        notes = [f"It ran on the GPU of the worker {worker.name}."]
        if done.streamed_bytes:
            crossed = format_bytes(done.streamed_bytes)
            notes.append(f"The arcs do not fit in GPU memory, so {crossed} crossed the link.")
    elif done:
        notes.append("The GPU had too little to do, or too little memory for the vertices.")
    return found, _report(graph, name, started, workers, int(not done and len(notes) > 1), notes)


def _report(
    graph: BuiltGraph,
    name: str,
    started: float,
    workers: tuple[WorkerReport, ...],
    recoveries: int,
    notes: list[str],
) -> Report:
    load, compute = graph._load_seconds, time.perf_counter() - started
    seconds = Seconds(load, 0, compute, compute, load + compute)
    return Report(name, "float64", 1, True, None, seconds, workers, (), recoveries, tuple(notes))


def _gpu_for(session: Session, work: int) -> Introduction | None:
    options = session.options
    is_worth = gpus.is_worth_a_gpu(work) if options.devices == "auto" else work >= LEAST_GPU_WORK
    if not (options.devices == "gpu" or (options.allows("gpu") and is_worth)):
        return None
    session.grow_for(work)
    session.wake_gpu(wait=True)
    workers = session.available_workers(starting=True)
    return next((worker for worker in workers if worker.kind == "gpu"), None)


def _on_gpu(
    placed: PlacedGraph,
    worker: Introduction,
    name: str,
    method: Callable[[host.Host], T],
    show: host.Note,
) -> Done[T]:
    session, options, address = placed.session, placed.session.options, worker.address
    given = method, options.host_memory, options.gpu_memory, (run := uuid.uuid4().hex)
    with placed.in_use(), placed.lock:
        listeners[run] = lambda event: show(event["text"], event["fraction"])
        try:
            placed.give_to(address)
            with session.lease():
                graph = placed.graph_source.name
                task = session.submit(f"{name}-gpu", address, run_with_gpu, graph, *given)
                try:
                    done: Done[T] = session.result(task, [address], urgent=True)
                finally:
                    task.release()  # which stops it, if the wait was interrupted
                return done
        except WorkerError as error:
            if not isinstance(error, AmnesiaError | DeviceFullError):
                session.dismiss(error)
            placed.forget(address)
            raise
        finally:
            del listeners[run]


def _on_cores(
    graph: BuiltGraph, session: Session, method: Callable[[host.Host], T], show: host.Note
) -> T:
    source = graph._verify()
    keeper = None if source.local else source.keeper
    # A keeper's thread is taken for the whole run, and another client's epoch would wait for it.
    with keeper.session.lease() if keeper and not keeper.session.closed else nullcontext():
        note = show if source.local else None
        return source.ask(partial(host.run, method, session.options.host_memory, note))
