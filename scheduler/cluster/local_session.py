"""A session whose workers live in this process. Its task graphs run on Dask's local scheduler."""

import threading
import uuid
import weakref
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import dask
from dask.task_spec import Task, TaskRef

from gimv.scheduler.cluster import gpus, proven
from gimv.scheduler.cluster.session import Session, tell_progress
from gimv.scheduler.dashboard.calls import Call
from gimv.scheduler.dashboard.events import MOST_CALLS
from gimv.scheduler.options import Options
from gimv.tasks.arrays import HostArray
from gimv.tasks.devices.gpu.finding import may_find
from gimv.tasks.devices.protocol import Kind
from gimv.tasks.errors import DeviceFailedError, InputError, RunError, WorkerError
from gimv.tasks.messages import warn
from gimv.tasks.system.os_calls import after_fork
from gimv.tasks.worker.attaching import Introduction, introduce
from gimv.tasks.worker.local_worker import (
    LocalWorker,
    address_of,
    has_other_backend,
    is_started,
    local_worker,
)
from gimv.tasks.worker.plan import PROGRESS_TOPIC

CLOSED = "the cluster was closed"
LEAST_GPU_ARCS = 1 << 20  # smaller jobs gain nothing from a GPU, however many there are
LAZY_THREADS = 4  # for a Dask DataFrame's partitions, each of which is then read on every core
_lease = threading.RLock()  # sessions share the process's workers
_wanting: list[None] = []  # a counter of the threads that hold it or wait for it


class LocalFuture:
    """A task that runs when its result, or that of one that depends on it, is asked for."""

    def __init__(
        self, name: str, worker: LocalWorker, function: Callable[..., Any], arguments: Sequence[Any]
    ) -> None:
        self.key = name, uuid.uuid4().hex
        self._worker, self._function, self._arguments = worker, function, arguments
        self._running = self._released = False
        self._forget = weakref.finalize(self, worker.forget, self.key)

    def graph(self) -> dict[Any, Task]:
        """Its task and those that it depends on."""
        inputs = [each for each in self._arguments if isinstance(each, LocalFuture)]
        tasks = {key: task for each in inputs for key, task in each.graph().items()}
        task = Task(self.key, self._run, *(TaskRef(each.key) for each in inputs))
        return tasks | {self.key: task}

    def release(self) -> None:
        self._released = True
        if self._running:
            self._worker.cancel(self.key)
        self._forget()

    def _run(self, *results: Any) -> Any:
        if self._released:
            raise RunError("the work was cancelled")
        given = iter(results)
        arguments = [
            next(given) if isinstance(each, LocalFuture) else each for each in self._arguments
        ]
        self._running, self._arguments = True, ()
        result = self._worker.start(self.key, self._function, *arguments).result()
        self._running = False
        return result


class Backlog:
    """The latest calls, for a dashboard that may yet be asked for."""

    wanted = True

    def __init__(self) -> None:
        self.calls: deque[Call] = deque(maxlen=MOST_CALLS)

    def watch(self, *calls: Call, at_once: bool = False) -> None:
        self.calls.extend(calls)


class LocalSession(Session):
    in_process = True
    address = "in this process"
    feed: Backlog | None

    def __init__(self, options: Options, *, dashboard: bool = False, lazy: bool = False) -> None:
        """If ``lazy``, even a GPU that the options require sleeps until there is work for it."""
        super().__init__(options)
        self.feed = Backlog() if dashboard else None
        self._closed = False
        self._workers: dict[str, LocalWorker] = {}  # by address, like the next
        self._meetings: dict[str, Future[Introduction]] = {}
        self._awaited: set[Kind] = {"cpu", *options.required} - ({"gpu"} if lazy else set())
        self._waiting: set[LocalFuture] = set()
        self._work = 0
        self._sought_gpu = self._has_met_gpu = self._has_run = False
        self._start("cpu")
        if "gpu" in self._awaited or (options.allows("gpu") and is_started("gpu")):
            self._start("gpu")

    @property
    def closed(self) -> bool:
        return self._closed

    def is_outgrown(self, arcs: int = 0) -> bool:
        """Whether a job of this size needs GPU workers in processes of their own."""
        gpu = self._workers.get(address_of("gpu"))
        if gpu and gpu.failure and "gpu" in self.options.required:
            return True
        backend = self.options.gpu_backend
        if self.options.allows("gpu") and has_other_backend(backend):
            return True
        is_large = self.options.devices == "auto" and gpus.is_worth_a_gpu(arcs)
        return is_large and gpus.has_several_gpus(backend)

    def submit(self, name: str, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        if self._closed:
            raise RunError(CLOSED)
        return LocalFuture(name, self._workers[address], function, arguments)

    def result(
        self,
        future: LocalFuture,
        needs: Collection[str],
        timeout: float | None = None,
        *,
        urgent: bool = False,
    ) -> Any:
        """No deadline applies: these workers cannot stall or die unless their caller does."""
        graph = future.graph()
        self._waiting.add(future)
        try:
            if len(graph) == 1:  # there is nothing to schedule
                return graph[future.key]()
            from dask.threaded import get

            return get(graph, future.key, num_workers=len(self._workers), callbacks=())
        except BaseException:
            future.release()
            if self._closed:
                raise RunError(CLOSED) from None
            raise
        finally:
            self._waiting.discard(future)

    def compute(self, delayed: Sequence[Any], needs: Sequence[str]) -> Generator[Any, None, None]:
        threads = 1 if self.options.host_memory else LAZY_THREADS
        yield from dask.compute(  # type: ignore[attr-defined, no-untyped-call]
            *delayed, scheduler="threads", num_workers=threads, optimize_graph=False
        )

    def send(self, data: HostArray, address: str) -> Any:
        return data

    @contextmanager
    def lease(self, *, brief: bool = False) -> Iterator[None]:
        wanting = _wanting
        wanting.append(None)
        try:
            with _lease:
                yield
        finally:
            wanting.pop()

    def is_lease_wanted(self) -> bool:
        return len(_wanting) > 1

    def workers(self, *, wait: bool) -> list[Introduction]:
        found = []
        for address, worker in list(self._workers.items()):
            meeting, kind = self._meetings[address], worker.name
            ready = meeting.done() or (wait and kind in self._awaited)
            if ready and self.options.allows(kind) and not worker.failure:
                met = meeting.result()
                if kind == "gpu" and not self._has_met_gpu:
                    self._meet_gpu(met)
                if met.gpu_problem:
                    self._do_without_gpu(met.gpu_problem)
                else:
                    found.append(met)
        return found

    def readers(self) -> list[Introduction]:
        """Never the GPU's worker, so that reading goes on while it wakes."""
        return [self._meetings[address_of("cpu")].result()]

    def available_workers(self, *, starting: bool) -> list[Introduction]:
        return self.workers(wait=starting)

    def dismiss(self, error: WorkerError) -> None:
        """After any other error the worker is tried again, with its state made anew."""
        if isinstance(error, DeviceFailedError):
            self._workers[error.address].failure = error.reason

    def grow_for(self, arcs: int) -> None:
        """Smaller jobs add up. The CPU does the one that wakes the GPU, unless it pays to wait."""
        self._work += arcs if arcs >= LEAST_GPU_ARCS else 0
        if arcs >= LEAST_GPU_ARCS and gpus.is_worth_a_gpu(self._work):
            self.wake_gpu(wait=gpus.is_worth_a_gpu(arcs))

    def begin_run(self, arcs: int, unrepaid: int = 0) -> None:
        """A second run shows that this is no short command, so a GPU that was asked for wakes."""
        self.grow_for(arcs)
        if self._has_run and ("gpu" in self.options.required or gpus.is_worth_a_gpu(self._work)):
            self.wake_gpu()
        self._has_run = True
        self._work += unrepaid if unrepaid >= LEAST_GPU_ARCS else 0

    @property
    def has_sleeping_gpu(self) -> bool:
        if address_of("gpu") in self._workers:
            return self.has_waking_gpu
        is_wanted = self._work > 0 or "gpu" in self.options.required
        return is_wanted and self.options.allows("gpu") and not self._sought_gpu

    @property
    def has_waking_gpu(self) -> bool:
        gpu = self._workers.get(address_of("gpu"))
        return gpu is not None and not (self._has_met_gpu or gpu.failure)

    def wake_gpu(self, *, wait: bool = False) -> None:
        if not self.options.allows("gpu"):
            return
        if wait:
            self._awaited.add("gpu")
        if not self._sought_gpu and address_of("gpu") not in self._workers:
            self._sought_gpu = True
            if "gpu" in self.options.required or may_find(self.options.gpu_backend):
                self._start("gpu")

    def close(self) -> None:
        self._closed = True
        for future in list(self._waiting):
            future.release()
        self.release_graphs()

    def _start(self, kind: Kind) -> None:
        backend = self.options.gpu_backend
        if kind == "gpu":
            if has_other_backend(backend):  # so this session is outgrown
                return
            gpus.wake(backend)
        if (worker := local_worker(kind, backend, _log_event)).address not in self._workers:
            self._meetings[worker.address] = worker.start(None, introduce)
            self._workers[worker.address] = worker

    def _meet_gpu(self, met: Introduction) -> None:
        self._has_met_gpu, backend = True, self.options.gpu_backend
        proven.record(backend, works=not (met.gpu_problem or gpus.has_several_gpus(backend)))

    def _do_without_gpu(self, problem: str) -> None:
        if "gpu" in self.options.required:
            raise InputError(f"no GPU can be used: {problem}")
        self._workers[address_of("gpu")].failure = problem
        if gpus.has_gpu(self.options.gpu_backend):
            warn(f"carrying on without a GPU: {problem}")


def _renew_lease() -> None:
    """The thread that held it does not exist in a forked process."""
    global _lease, _wanting
    _lease, _wanting = threading.RLock(), []


after_fork(_renew_lease)


def _log_event(topic: str, event: Any) -> None:
    if topic == PROGRESS_TOPIC:
        tell_progress(event)
