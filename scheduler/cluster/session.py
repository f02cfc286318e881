"""One client's use of some workers: what a build or a run may ask of either Dask scheduler.

`local_session` implements it for workers in this process, and `distributed_session` for a cluster.
"""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import dask
from dask.utils import parse_timedelta

from gimv.scheduler.dashboard.calls import Watcher
from gimv.scheduler.options import Options
from gimv.tasks.arrays import HostArray
from gimv.tasks.errors import WorkerError
from gimv.tasks.worker.attaching import Introduction

CORES_PER_GPU = 2  # one launches kernels, and one runs that worker's event loop
KEEPING = "gimv-keep"

# By run. They share one topic, because the scheduler keeps each topic's events for ever.
listeners: dict[str, Callable[[dict[str, Any]], None]] = {}


class Session(ABC):
    """A future keeps what its task left on the worker, until it is released or dropped."""

    in_process: bool
    feed: Watcher | None

    def __init__(self, options: Options) -> None:
        self.options = options
        self.had_enough_hosts = False  # for the shards that the options ask for
        self.residents: weakref.WeakSet[Any] = weakref.WeakSet()  # each has a `release`
        # Whoever asks for shards knows that results go with the workers. Others may outlive them.
        self.keeps_results = options.shards is not None

    @property
    @abstractmethod
    def address(self) -> str: ...

    @property
    @abstractmethod
    def closed(self) -> bool: ...

    @abstractmethod
    def submit(self, name: str, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """The future of a task on that worker. Futures among the arguments become their results."""

    @abstractmethod
    def result(
        self,
        future: Any,
        needs: Collection[str],
        timeout: float | None = None,
        *,
        urgent: bool = False,
    ) -> Any:
        """Wait, watching the workers that it ``needs``: a task pinned to a dead one never ends.

        What is ``urgent`` must begin within the deadline, however long it then takes.
        """

    @abstractmethod
    def compute(self, delayed: Sequence[Any], needs: Sequence[str]) -> Generator[Any, None, None]:
        """The results of Dask's delayed values, in order. They go in one task graph."""

    @abstractmethod
    def send(self, data: HostArray, address: str) -> Any:
        """An argument that gives a task on that worker ``data``."""

    @abstractmethod
    def lease(self, *, brief: bool = False) -> AbstractContextManager[None]:
        """Surrounds tasks that wait for each other. A ``brief`` one is a single short task."""

    @abstractmethod
    def is_lease_wanted(self) -> bool:
        """Whether another client or thread is waiting for it."""

    @abstractmethod
    def workers(self, *, wait: bool) -> list[Introduction]:
        """Those that the options allow. Without ``wait``, a newcomer is left until it is ready."""

    @abstractmethod
    def readers(self) -> list[Introduction]:
        """Those whose cores may read the input."""

    @abstractmethod
    def available_workers(self, *, starting: bool) -> list[Introduction]:
        """The workers for a run's next epoch. It does not start without the kinds asked for."""

    @abstractmethod
    def dismiss(self, error: WorkerError) -> None:
        """Do without that worker."""

    @abstractmethod
    def grow_for(self, arcs: int) -> None:
        """Start on any GPUs that sleep, if that much work repays it."""

    @abstractmethod
    def close(self) -> None: ...

    def begin_run(self, arcs: int, unrepaid: int = 0) -> None:
        """As `grow_for`, once for each run. Only later runs can repay ``unrepaid`` work."""
        self.grow_for(arcs + unrepaid)

    @property
    def has_sleeping_gpu(self) -> bool:
        """Whether one may yet wake, and join a run between two epochs."""
        return False

    @property
    def has_waking_gpu(self) -> bool:
        """Whether one is about to."""
        return False

    def wake_gpu(self, *, wait: bool = False) -> None:  # noqa: B027
        """Start on a sleeping GPU. With ``wait``, nothing more begins without it."""

    def await_workers(self) -> None:  # noqa: B027
        """If the cluster has none yet, ask for one and wait."""

    def keep(self, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Like `submit`. An adaptive cluster does not retire that worker while the future lives."""
        return self.submit(KEEPING, address, function, *arguments)

    @property
    def is_cut_off(self) -> bool:
        """Whether the workers are out of reach for good."""
        return self.closed

    @property
    def is_default(self) -> bool:
        """Whether Dask computes a collection on these workers, unless it is told otherwise."""
        return False

    def release_graphs(self) -> None:
        for resident in list(self.residents):
            resident.release()


def deadline() -> float:
    """The longest wait, in seconds, for a worker or a scheduler that should answer at once."""
    return float(parse_timedelta(dask.config.get("gimv.deadline", "60s")))


def tell_progress(event: dict[str, Any]) -> None:
    if listener := listeners.get(event["run"]):
        listener(event)


def threads_for(worker: Introduction, workers: Collection[Introduction]) -> int:
    """CPU workers that may run on the same cores divide them, less those that feed the GPUs."""
    if worker.kind == "gpu":
        return worker.cores  # it needs them only to prepare blocks
    kinds = [
        other.kind
        for other in workers
        if other.machine == worker.machine and other.affinity & worker.affinity
    ]
    spare = len(worker.affinity) - CORES_PER_GPU * kinds.count("gpu")
    return max(min(worker.cores, spare // kinds.count("cpu")), 1)
