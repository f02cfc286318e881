"""One client's view of a Dask cluster: its workers, the lease, and waits that cannot hang."""

import threading
import uuid
import warnings
import weakref
from collections.abc import Callable, Collection
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager
from typing import Any

from distributed import Client, KilledWorker

from gimv.scheduler.dashboard.feed import Feed
from gimv.scheduler.embedded import Embedded, count_gpus
from gimv.scheduler.lease import Lease
from gimv.scheduler.line import Line, deadline
from gimv.scheduler.options import Options
from gimv.scheduler.roster import Roster
from gimv.scheduler.watch import Start, Watch
from gimv.tasks import dask_internals
from gimv.tasks.arrays import HostArray
from gimv.tasks.cores import CPU_COUNT
from gimv.tasks.errors import InputError, RunError, WorkerError, WorkerLostError
from gimv.tasks.plan import PROGRESS_TOPIC
from gimv.tasks.visit import Introduction

PRIORITY = 10**6  # an epoch's tasks wait for each other, so they go before other Dask work
# As text, because a task that a worker cannot unpickle ends that worker.
INTRODUCE = "__import__('importlib').import_module('gimv.tasks.visit').introduce()"
CORES_PER_GPU = 2  # one launches kernels, and one runs that worker's event loop
# Starting a GPU worker takes about as long as one core takes to build and rank this many arcs.
GPU_WORTHY_ARCS_PER_CORE = 1 << 24

# By run. They share one topic, because the scheduler keeps each topic's events for ever.
listeners: dict[str, Callable[[dict[str, Any]], None]] = {}


class Session:
    def __init__(
        self,
        client: Client,
        options: Options,
        embedded: Embedded | None = None,
        *,
        dashboard: bool = False,
    ) -> None:
        self.client = client
        self.options = options
        self.embedded = embedded
        self.residents: weakref.WeakSet[Any] = weakref.WeakSet()  # each has a `release`
        self._line = line = Line(client)
        line.require_open()
        self.feed = Feed(line, embedded=embedded is not None) if dashboard else None
        self._lease = Lease(line)
        self._watch = Watch(line)
        self.roster = Roster(
            line,
            self._watch,
            options,
            lambda address: self.submit("gimv-meet", address, eval, INTRODUCE, {}),
            self.result,
        )
        self._sought_gpus = False
        self._growing = threading.Lock()
        client.subscribe_topic(PROGRESS_TOPIC, _on_event)

    @property
    def closed(self) -> bool:
        return self._line.closed

    def submit(self, name: str, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        self._line.require_open()
        key = (name, uuid.uuid4().hex)
        with dask_internals.in_one_span():
            return self.client.submit(
                function, *arguments, key=key, workers=[address], priority=PRIORITY
            )

    def result(
        self,
        future: Any,
        needs: Collection[str],
        patience: float | None = None,
        *,
        urgent: bool = False,
    ) -> Any:
        """Wait, watching the workers that it ``needs``: a task pinned to a dead one never ends.

        What is ``urgent`` must begin within the deadline, however long it then takes.
        """
        start = Start(self._line, future.key) if urgent else None
        try:
            # Not `future.result(timeout)`: a gather that is cancelled midway can fail the next one.
            return self._await(
                self.client.gather(future, asynchronous=True), needs, patience, start
            )
        except BaseException:
            future.release()  # which ends the gather too
            raise

    def send(self, data: HostArray, address: str) -> Any:
        """A future of ``data`` on that worker."""
        sending = self.client.scatter([data], workers=[address], hash=False, asynchronous=True)
        try:
            return self._await(sending, [address], 10 * deadline())[0]
        except OSError as error:
            raise WorkerLostError(address, f"cannot be reached: {error}") from None

    def lease(self) -> AbstractContextManager[None]:
        return self._lease.held()

    def workers(self, *, wait: bool) -> list[Introduction]:
        return self.roster.workers(wait=wait)

    def grow_for(self, arcs: int) -> None:
        """With ``devices="auto"``, start the GPU workers once a job is large enough."""
        with self._growing:
            embedded = self.embedded
            if embedded is None or embedded.has_gpus or self._sought_gpus:
                return
            if self.options.devices != "auto" or not is_gpu_worthy(arcs):
                return
            self._sought_gpus = True
            try:
                embedded.add("gpu", "gpu", count_gpus())
                embedded.wait()
            except InputError:
                pass
            except RunError as error:
                warnings.warn(f"carrying on without a GPU: {error}", stacklevel=1)

    def close(self) -> None:
        if self.feed and not self.embedded:
            self.feed.close()
        self._line.closed = True
        self._lease.close()
        for resident in list(self.residents):
            resident.release()
        self.roster.close()
        if self.embedded:
            self.embedded.close()

    def _await(
        self, work: Any, needs: Collection[str], patience: float | None, start: Start | None = None
    ) -> Any:
        def check(waited: float) -> None:
            if lost := self._watch.look(needs, self.roster.useless):
                raise lost[0]
            if start and not start.is_seen() and waited > deadline():
                raise WorkerLostError(next(iter(needs)), "stayed busy with other tasks")
            if patience and waited > patience:
                raise WorkerLostError(next(iter(needs)), f"gave no answer for {patience:.0f} s")

        try:
            return self._line.wait(self._line.start(work), check)
        except KilledWorker as error:
            raise WorkerLostError(error.last_worker.address, "died") from None
        except (InputError, WorkerError):
            raise
        except Exception as error:
            check(0)  # a worker that has gone takes others' tasks down with it, in many ways
            if isinstance(error, CancelledError):
                raise RunError(f"the cluster cancelled the work: {error}") from None
            raise


def _on_event(event: tuple[float, dict[str, Any]]) -> None:
    if listener := listeners.get(event[1]["run"]):
        listener(event[1])


def is_gpu_worthy(arcs: int) -> bool:
    return bool(arcs >= GPU_WORTHY_ARCS_PER_CORE * CPU_COUNT)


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
