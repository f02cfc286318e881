"""A worker in the calling process: a thread that runs one device's tasks in turn."""

import atexit
import logging
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

import dask

from gimv.tasks.devices.gpu.finding import find
from gimv.tasks.devices.protocol import Kind
from gimv.tasks.errors import InputError, RunError
from gimv.tasks.system.os_calls import after_fork
from gimv.tasks.system.scratch import temporary_root
from gimv.tasks.worker.current import serve_on_this_thread
from gimv.tasks.worker.state import WorkerState

T = TypeVar("T")
CLOSE_SECONDS = 5
_workers: dict[str, "LocalWorker"] = {}  # by address
_inherited: list[WorkerState | None] = []  # never freed
_starting = threading.Lock()


class LocalWorker:
    """The caller only waits, so an interrupt reaches it at once, and never strikes in a task."""

    memory_limit = None
    worker_state: WorkerState | None  # once its device is open
    _task: Hashable
    _thread: threading.Thread

    def __init__(self, kind: Kind, backend: str, log_event: Callable[[str, Any], None]) -> None:
        self.name, self.address = kind, address_of(kind)
        self.backend, self.log_event = backend, log_event
        self.failure: str | None = None  # after which this process cannot use the device
        self._is_closed = False
        self._begin()
        atexit.register(self._close)
        after_fork(self._after_fork)

    @property
    def spill_folder(self) -> str:
        return str(dask.config.get("temporary-directory", None) or temporary_root())

    def current_task(self) -> Hashable:
        return self._task

    def is_cancelled(self, key: Hashable) -> bool:
        return key in self._cancelled

    def post(self, address: str, envelope: dict[str, Any], arrays: list[Any], failed: Any) -> None:
        if worker_state := _workers[address].worker_state:
            worker_state.deliver(**envelope, arrays=arrays)

    def start(self, key: Hashable, function: Callable[..., T], *arguments: Any) -> Future[T]:
        if self._is_closed:
            raise RunError("the program is ending, and gimv's workers have stopped")
        outcome: Future[T] = Future()

        def run() -> None:
            self._task = key
            try:
                self.worker_state = self.worker_state or serve_on_this_thread(
                    WorkerState(self, use_gpu=self.name == "gpu", backend=self.backend)
                )
                outcome.set_result(function(*arguments))
            except BaseException as error:
                outcome.set_exception(error)

        with _starting:
            if self._thread.ident is None:
                self._thread.start()
        self._jobs.put(run)
        return outcome

    def cancel(self, key: Hashable) -> None:
        """Stop a task that has been started. `forget` must follow."""
        self._cancelled.add(key)
        if self.worker_state:
            self.worker_state.stop(key)

    def forget(self, key: Hashable) -> None:
        """Free what only that task was keeping, once the tasks so far have ended."""
        self._jobs.put(partial(self._forget, key))

    def _begin(self) -> None:
        self.worker_state = self._task = None
        self._cancelled: set[Hashable] = set()
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()  # a finalizer may put
        self._thread = threading.Thread(target=self._serve, name=f"gimv-{self.name}", daemon=True)

    def _after_fork(self) -> None:
        """The child has none of the threads, and must leave the parent's files and GPU alone."""
        _inherited.append(self.worker_state)
        self._begin()
        if self.name == "gpu":
            self.failure = "cannot be used in a forked process"

    def _forget(self, key: Hashable) -> None:
        self._cancelled.discard(key)
        if self.worker_state:
            self.worker_state.forget(key)

    def _serve(self) -> None:
        while job := self._jobs.get():
            try:
                job()
            except Exception:  # a failed GPU refuses to free things
                if not self.failure:
                    logging.getLogger("gimv").exception("could not free a task's state")
            del job

    def _close(self) -> None:
        """A kernel must not run on while Python frees its arrays."""
        self._is_closed = True
        if self._thread.is_alive():
            self.cancel(self._task)
            self._jobs.put(None)
            self._thread.join(CLOSE_SECONDS)


def address_of(kind: Kind) -> str:
    return f"local://{kind}"


def local_worker(kind: Kind, backend: str, log_event: Callable[[str, Any], None]) -> LocalWorker:
    """This process's one worker of that kind, which all its sessions share."""
    with _starting:
        if address_of(kind) not in _workers:
            _workers[address_of(kind)] = LocalWorker(kind, backend, log_event)
        return _workers[address_of(kind)]


def has_other_backend(wanted: str) -> bool:
    """Whether this process already drives its GPU in another way."""
    if wanted == "auto" or (worker := _workers.get(address_of("gpu"))) is None:
        return False
    try:
        return find(worker.backend).backend != wanted
    except InputError:
        return True


def is_started(kind: Kind) -> bool:
    return address_of(kind) in _workers
