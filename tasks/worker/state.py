"""gimv's state on one worker.

Everything here is held by Dask tasks, and freed when the scheduler forgets the last of them. So
a client frees a graph or a run by dropping futures, and a client that dies frees all it had.
"""

import threading
import uuid
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, cast

from gimv.tasks.devices.cpu.device import CpuDevice
from gimv.tasks.devices.gpu.finding import open_backend
from gimv.tasks.devices.protocol import Device
from gimv.tasks.errors import (
    DeviceFailedError,
    DeviceFullError,
    GimvError,
    InputError,
    WorkerError,
    WorkerLostError,
)
from gimv.tasks.system.threads import Check
from gimv.tasks.worker.job import Holding
from gimv.tasks.worker.mailbox import Letter, Mailbox
from gimv.tasks.worker.worker_graph import WorkerGraph

T = TypeVar("T")
ERRORS = {"cuda": "a CUDA error", "rocm": "a ROCm error", "opencl": "an OpenCL error"}


class Worker(Protocol):
    """What runs gimv's tasks: a `LocalWorker` or a `DaskWorker`."""

    @property
    def name(self) -> str: ...

    @property
    def address(self) -> str: ...

    @property
    def spill_folder(self) -> str: ...

    @property
    def memory_limit(self) -> int | None: ...

    @property
    def log_event(self) -> Callable[[str, Any], None]: ...

    def current_task(self) -> Hashable: ...

    def is_cancelled(self, key: Hashable) -> bool: ...

    def post(
        self,
        address: str,
        envelope: dict[str, Any],
        arrays: list[Any],
        failed: Callable[[Exception], None],
    ) -> None:
        """Have a peer's state `deliver` this, without waiting."""


@dataclass
class _Held:
    value: Any
    close: Callable[[], None]
    keys: set[Hashable]


class WorkerState:
    def __init__(self, worker: Worker, *, use_gpu: bool, backend: str = "auto") -> None:
        self.worker = worker
        self.incarnation = uuid.uuid4().hex  # a worker may restart at the same address
        self.mailbox = Mailbox()
        self.gpu_problem: str | None = None
        self.closing = False  # then snapshots stay, for the other workers of its host
        self.device: Device = self._open_gpu(backend) if use_gpu else CpuDevice()
        self.built: weakref.WeakSet[Holding] = weakref.WeakSet()  # graphs left on its device
        self._held: dict[Hashable, _Held] = {}
        self._stopped: dict[Hashable, threading.Event] = {}
        self._working: threading.Event | None = None  # that of the task that has the device
        self._lock = threading.RLock()
        self._making = threading.RLock()  # not `_lock`, which the event loop takes
        self._one_task = threading.Lock()

    @contextmanager
    def task(self, gpu_memory: int | None = None) -> Iterator[Check]:
        """Surrounds a task's use of the device. The check raises once the task is cancelled."""
        key, stopped = self.worker.current_task(), threading.Event()
        address, self._stopped[key] = self.worker.address, stopped
        if self.worker.is_cancelled(key) or self.closing:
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
            raise failure(address, f"had {ERRORS[self.device.backend]}: {error}") from None
        finally:
            del self._stopped[key]

    def hold(self, name: Hashable, make: Callable[[ExitStack], T], anchor: Hashable = None) -> T:
        """Get or make ``name``, and keep it while the calling task or ``anchor`` is remembered.

        An anchor is a task of this worker that no other worker depends on. A task whose result has
        been copied elsewhere is no anchor: Dask may drop the original and keep the copy.
        """
        keys = {self.worker.current_task(), anchor} - {None}
        with self._making, ExitStack() as cleanup:
            with self._lock:
                if name in self._held:
                    self._held[name].keys |= keys
                    return cast(T, self._held[name].value)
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
            graphs = [
                held.value for held in self._held.values() if isinstance(held.value, WorkerGraph)
            ]
        return [
            *self.built,
            *(holding for worker_graph in graphs for holding in worker_graph.holdings.values()),
        ]

    def stop(self, key: Hashable) -> None:
        """Make that task's check raise, if it is running."""
        if stopped := self._stopped.get(key):
            with self._lock:
                stopped.set()
                if self._working is stopped:
                    self.device.pool.interrupt()

    def forget(self, key: Hashable, is_live: Callable[[Hashable], bool] = bool) -> None:
        """Free what no other task that ``is_live`` keeps."""
        with self._lock:
            for held in self._held.values():
                if key in held.keys:
                    held.keys = set(filter(is_live, held.keys - {key}))
            self._free([name for name, held in self._held.items() if not held.keys])

    def deliver(self, epoch: str, label: str, body: dict[str, Any], arrays: Any) -> None:
        self.mailbox.put(epoch, label, Letter({**body, "arrays": arrays}))

    def close(self) -> None:
        self.closing = True
        for key in list(self._stopped):
            self.stop(key)
        if self._one_task.acquire(timeout=2):  # else a kernel may still be using the memory
            try:
                with self._lock:
                    self._free(list(self._held))
            finally:
                self._one_task.release()

    def _free(self, names: list[Hashable]) -> None:
        with ExitStack() as last_first:
            for name in names:
                last_first.callback(self._held.pop(name).close)

    def _open_gpu(self, backend: str) -> Device:
        try:
            from gimv.tasks.devices.gpu.device import GpuDevice

            return GpuDevice(open_backend(backend))
        except InputError as error:
            self.gpu_problem = error.args[0].removeprefix("no GPU can be used: ")
        except Exception as error:  # each driver has its own
            self.gpu_problem = f"{type(error).__name__}: {error}"
        return CpuDevice()
