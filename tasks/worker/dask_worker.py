"""gimv's state on a worker of a distributed cluster, as a plugin that follows its tasks."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

from distributed import Worker, WorkerPlugin, get_worker

from gimv.tasks.worker import dask_internals
from gimv.tasks.worker.memory_limit import keep_under
from gimv.tasks.worker.state import WorkerState

_installing = threading.Lock()


class DaskWorker(WorkerPlugin):
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.name, self.address = str(worker.name), worker.address
        self.spill_folder = worker.local_directory
        self.log_event = worker.log_event
        self.worker_state = WorkerState(self, use_gpu=dask_internals.is_gpu_worker(worker))
        self._closed = threading.Event()
        if limit := self.memory_limit:
            keep_under(limit, self._closed)

    @property
    def memory_limit(self) -> int | None:
        return dask_internals.memory_limit(self._worker)

    def current_task(self) -> Hashable:
        return self._worker.get_current_task()

    def is_cancelled(self, key: Hashable) -> bool:
        return dask_internals.task_state(self._worker, key) == "cancelled"

    def post(
        self,
        address: str,
        envelope: dict[str, Any],
        arrays: list[Any],
        failed: Callable[[Exception], None],
    ) -> None:
        dask_internals.post(self._worker, address, envelope, arrays, failed)

    def transition(self, key: Hashable, start: str, finish: str, **kwargs: Any) -> None:
        """``finish`` says "released" for a task that is cancelled but still running, so ask."""
        if self.is_cancelled(key):
            self.worker_state.stop(key)
        if not self._is_live(key):
            self.worker_state.forget(key, self._is_live)

    def teardown(self, worker: Worker) -> None:
        self._closed.set()
        self.worker_state.close()

    def _is_live(self, key: Hashable) -> bool:
        return dask_internals.task_state(self._worker, key) not in ("released", "forgotten")


def state_here() -> WorkerState:
    worker = get_worker()
    with _installing:
        if dask_internals.installed(worker) is None:
            plugin = DaskWorker(worker)
            dask_internals.install(worker, plugin, plugin.worker_state.deliver)
        worker_state: WorkerState = dask_internals.installed(worker).worker_state
        return worker_state
