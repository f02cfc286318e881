"""gimv's state on one Dask worker.

Everything here is held by Dask tasks, and freed when the scheduler forgets the last of them. So
a client frees a graph or a run by dropping futures, and a client that dies frees all it had.
"""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from distributed import Worker, WorkerPlugin, get_worker

from gimv.tasks import dask_internals
from gimv.tasks.cpu.device import CpuDevice
from gimv.tasks.device import Device
from gimv.tasks.errors import (
    DeviceFailedError,
    DeviceFullError,
    GimvError,
    WorkerError,
    WorkerLostError,
)
from gimv.tasks.job import Check, Holding
from gimv.tasks.mailbox import Letter, Mailbox
from gimv.tasks.site import Site

T = TypeVar("T")
_installing = threading.Lock()


@dataclass
class _Held:
    value: Any
    close: Callable[[], None]
    keys: set[Hashable]


class Node(WorkerPlugin):
    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.mailbox = Mailbox()
        self.gpu_problem: str | None = None
        self.closing = False  # then snapshots stay, for the other workers of its host
        self.device: Device = self._open_device()
        self._held: dict[Hashable, _Held] = {}
        self._stopped: dict[Hashable, threading.Event] = {}
        self._working: threading.Event | None = None  # that of the task that has the device
        self._lock = threading.RLock()
        self._one_task = threading.Lock()

    @classmethod
    def here(cls) -> "Node":
        """The node of the worker that runs the calling task."""
        worker = get_worker()
        with _installing:
            if dask_internals.installed(worker) is None:
                node = cls(worker)
                dask_internals.install(worker, node, node._deliver)
            return cast(Node, dask_internals.installed(worker))

    @contextmanager
    def task(self, gpu_memory: int | None = None) -> Iterator[Check]:
        """Surrounds a task's use of the device. The check raises once the task is cancelled."""
        key, stopped = self.worker.get_current_task(), threading.Event()
        address, self._stopped[key] = self.worker.address, stopped
        if dask_internals.task_state(self.worker, key) == "cancelled" or self.closing:
            stopped.set()

        def check() -> None:
            if stopped.is_set():
                raise WorkerLostError(address, "has closed" if self.closing else "was stopped")

        try:
            # A stopped task may linger.
            with self._one_task, self.device.budget(gpu_memory), self.device.pool.obeying(check):
                with self._lock:  # so that an interrupt for the last task cannot reach this one
                    self._working = stopped
                yield check
        except MemoryError as error:
            raise DeviceFullError(address, f"ran out of memory: {error}") from None
        except Exception as error:
            if isinstance(error, GimvError) or not (fault := self.device.fault(error)):
                raise
            failure = DeviceFailedError if fault == "lasting" else WorkerError
            raise failure(address, f"had a CUDA error: {error}") from None
        finally:
            del self._stopped[key]

    def hold(self, name: Hashable, make: Callable[[ExitStack], T], anchor: Hashable = None) -> T:
        """Get or make ``name``, and keep it while the calling task or ``anchor`` is remembered.

        An anchor is a task of this worker that no other worker depends on. A task whose result has
        been copied elsewhere is no anchor: Dask may drop the original and keep the copy.
        """
        keys = {self.worker.get_current_task(), anchor} - {None}
        with self._lock:
            if name in self._held:
                self._held[name].keys |= keys
                return cast(T, self._held[name].value)
        with ExitStack() as cleanup:
            value = make(cleanup)
            with self._lock:
                self._held[name] = _Held(value, cleanup.pop_all().close, keys)
        return value

    def peek(self, name: Hashable) -> Any:
        """``name`` if it is held, without keeping it any longer."""
        held = self._held.get(name)
        return held and held.value

    def holdings(self) -> list[Holding]:
        """Of every graph, oldest first."""
        with self._lock:
            sites = [held.value for held in self._held.values() if isinstance(held.value, Site)]
        return [holding for site in sites for holding in site.holdings.values()]

    def transition(self, key: Hashable, start: str, finish: str, **kwargs: Any) -> None:
        """``finish`` says "released" for a task that is cancelled but still running, so ask."""
        state = dask_internals.task_state(self.worker, key)
        if state == "cancelled" and (stopped := self._stopped.get(key)):
            self._stop(stopped)
        if not self._is_live(key):
            with self._lock:
                for held in self._held.values():
                    if key in held.keys:
                        held.keys = {other for other in held.keys - {key} if self._is_live(other)}
                self._free([name for name, held in self._held.items() if not held.keys])

    def teardown(self, worker: Worker) -> None:
        self.closing = True
        for stopped in list(self._stopped.values()):
            self._stop(stopped)
        if self._one_task.acquire(timeout=2):  # else a kernel may still be using the memory
            try:
                with self._lock:
                    self._free(list(self._held))
            finally:
                self._one_task.release()

    def _stop(self, stopped: threading.Event) -> None:
        with self._lock:
            stopped.set()
            if self._working is stopped:
                self.device.pool.interrupt()

    def _is_live(self, key: Hashable) -> bool:
        return dask_internals.task_state(self.worker, key) not in ("released", "forgotten")

    def _free(self, names: list[Hashable]) -> None:
        with ExitStack() as last_first:
            for name in names:
                last_first.callback(self._held.pop(name).close)

    def _deliver(self, epoch: str, label: str, body: dict[str, Any], arrays: Any) -> None:
        self.mailbox.put(epoch, label, Letter({**body, "arrays": arrays}))

    def _open_device(self) -> Device:
        if dask_internals.is_cuda_worker(self.worker):
            try:
                from gimv.tasks.cuda.device import CudaDevice

                return CudaDevice()
            except (ImportError, RuntimeError) as error:
                self.gpu_problem = f"{type(error).__name__}: {error}"
        return CpuDevice()
