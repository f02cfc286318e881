"""The Dask task that lends a worker's GPU to a method of one host."""

import time
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from gimv.tasks.epochs.progress import PROGRESS_SECONDS
from gimv.tasks.errors import AmnesiaError, GimvError
from gimv.tasks.operators.host import Gpu, Host, Note
from gimv.tasks.system.cores import CPU_COUNT
from gimv.tasks.worker.attaching import worker_graph_of
from gimv.tasks.worker.current import current_state
from gimv.tasks.worker.plan import PROGRESS_TOPIC
from gimv.tasks.worker.state import Worker

T = TypeVar("T")


class Done(NamedTuple, Generic[T]):
    found: T
    gpu_bytes: int | None  # held at its end, or None if it stayed on the cores
    streamed_bytes: int


def run_with_gpu(
    graph: str,
    method: Callable[[Host], T],
    host_memory: int | None,
    gpu_memory: int | None,
    run: str,
) -> Done[T]:
    state = current_state()
    with state.task(gpu_memory) as check:
        try:
            worker_graph = worker_graph_of(state, graph)
        except FileNotFoundError:
            raise AmnesiaError(state.worker.address, "has lost its copy of the graph") from None
        state.device.pool.threads = CPU_COUNT
        gpu = Gpu(worker_graph, state.holdings(), check)
        try:
            found = method(Host(worker_graph.graph, host_memory, _telling(state.worker, run), gpu))
        except (GimvError, MemoryError) as error:
            error.__traceback__ = None  # whose frames would keep the method's arrays on the GPU
            raise
        return Done(found, state.device.held_bytes() if gpu.is_used else None, gpu.streamed_bytes)


def _telling(worker: Worker, run: str) -> Note:
    """A note without a fraction begins a stage, which may be long, so it is always sent."""
    due = 0.0

    def note(text: str, fraction: float | None) -> None:
        nonlocal due
        if fraction is None or time.monotonic() >= due:
            due = time.monotonic() + PROGRESS_SECONDS
            done = None if fraction is None else float(fraction)
            worker.log_event(PROGRESS_TOPIC, {"run": run, "text": text, "fraction": done})

    return note
