"""One client's view of a Dask cluster: its workers, the lease, and waits that cannot hang."""

import asyncio
import threading
import time
import uuid
import warnings
import weakref
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError, wait
from concurrent.futures import Future as Pending
from contextlib import contextmanager
from typing import Any, cast

import dask
from dask.system import CPU_COUNT
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, Lock

from gimv.scheduler.embedded import Embedded, count_gpus
from gimv.scheduler.options import Options
from gimv.tasks import VERSION
from gimv.tasks.errors import GimvError, InputError, RunError, WorkerLostError
from gimv.tasks.visit import Introduction, introduce

POLL_SECONDS = 0.25
LEASE_POLL_SECONDS = 0.005  # about the gap between one run's epochs
PRIORITY = 10**6  # an epoch's tasks wait for each other, so they go before other Dask work
CORES_PER_GPU = 2  # one launches kernels, and one runs that worker's event loop
CLOSE_SECONDS = 5
SHUNNED_SECONDS = 60  # how long a worker that stopped answering is left alone
# Starting a GPU worker takes about as long as one core takes to build and rank this many arcs.
GPU_WORTHY_ARCS_PER_CORE = 1 << 24


def deadline() -> float:
    """Seconds to wait for a worker that should answer at once."""
    return float(parse_timedelta(dask.config.get("gimv.deadline", "60s")))


class Session:
    def __init__(self, client: Client, options: Options, embedded: Embedded | None = None) -> None:
        self.client = client
        self.options = options
        self.embedded = embedded
        self.topic = f"gimv-{uuid.uuid4().hex}"
        self.listeners: dict[str, Callable[[dict[str, Any]], None]] = {}  # by run
        self._meetings: dict[str, Future[Introduction]] = {}
        self._met: dict[str, Introduction | None] = {}
        self._shunned: dict[str, float] = {}
        self._problems: list[str] = []
        self._sought_gpus = False
        self.closed = False
        self.residents: weakref.WeakSet[Any] = weakref.WeakSet()  # each has a `release`
        self._meeting = threading.RLock()
        self._turn = threading.Lock()
        self._loop = cast(Any, client.loop).asyncio_loop
        self._lease = Lock("gimv-epoch", scheduler_rpc=client.scheduler, loop=client.loop)
        client.subscribe_topic(self.topic, self._on_event)

    def submit(self, name: str, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        key = (name, uuid.uuid4().hex)
        return self.client.submit(
            function, *arguments, key=key, workers=[address], priority=PRIORITY
        )

    def result(self, future: Any, needs: Collection[str], patience: float | None = None) -> Any:
        """Wait, watching the workers that it ``needs``: a task pinned to a dead one never ends."""
        started = time.monotonic()
        # Not `future.result(timeout)`: a gather that is cancelled midway can fail the next one.
        gathering = self.client.gather(future, asynchronous=True)
        outcome = asyncio.run_coroutine_threadsafe(gathering, self._loop)
        try:
            while not wait([outcome], POLL_SECONDS).done:
                if gone := set(needs) - self._addresses():
                    raise WorkerLostError(gone.pop(), "has left the cluster")
                if patience and time.monotonic() - started > patience:
                    raise WorkerLostError(next(iter(needs)), f"gave no answer for {patience:.0f} s")
            return outcome.result()
        except KilledWorker as error:
            raise WorkerLostError(error.last_worker.address, "died") from None
        except CancelledError as error:
            raise RunError(f"the cluster cancelled the work: {error}") from None
        finally:
            if not outcome.done():
                future.release()  # which ends the gather too

    @contextmanager
    def lease(self) -> Iterator[None]:
        """One epoch at a time in the cluster: two could each hold a worker the other needs."""
        with self._turn:
            asked: Pending[bool] | None = None
            try:
                # A blocking request could not be given up when the cluster closes.
                while not (asked := self._in_loop(self._lease.acquire, blocking=False)).result():
                    self._require_open()
                    time.sleep(LEASE_POLL_SECONDS)
                yield
            finally:
                if asked:  # a request that was interrupted may still be granted
                    self._in_loop(self._give_back, asked).result()

    async def _give_back(self, asked: Pending[bool]) -> None:
        if await asyncio.wrap_future(asked):
            await self._lease.release()

    def _in_loop(
        self, function: Callable[..., Any], *arguments: Any, **options: Any
    ) -> Pending[Any]:
        """Once begun there, it ends whatever happens to this thread."""

        async def call() -> Any:
            return await function(*arguments, **options)

        return asyncio.run_coroutine_threadsafe(call(), self._loop)

    def shun(self, address: str) -> None:
        """Leave alone a worker that is listed but does not answer. Meet any successor afresh."""
        self._met.pop(address, None)
        if address in self._addresses():
            self._shunned[address] = time.monotonic() + SHUNNED_SECONDS

    def grow_for(self, arcs: int) -> None:
        """With ``devices="auto"``, start the GPU workers once a job is large enough."""
        with self._meeting:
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

    def workers(self, *, wait: bool) -> list[Introduction]:
        """Those that the options allow. Without ``wait``, a newcomer is left until it is ready."""
        with self._meeting:
            now = time.monotonic()
            present = {each for each in self._addresses() if self._shunned.get(each, 0) < now}
            for address in present - self._met.keys() - self._meetings.keys():
                self._meetings[address] = self.submit("gimv-meet", address, introduce)
            for address, meeting in list(self._meetings.items()):
                if address not in present or wait or meeting.done():
                    self._meet(address)
            return [
                worker
                for address in sorted(present)
                if (worker := self._met.get(address))
                if self.options.allows(worker.kind)
            ]

    def require(self, workers: Collection[Introduction]) -> None:
        """Refuse to start without the kinds of worker that were asked for."""
        missing = sorted(self.options.required - {worker.kind for worker in workers})
        why = "".join(f"; {problem}" for problem in self._problems)
        if missing:
            command = "dask cuda worker" if missing[-1] == "gpu" else "dask worker"
            raise InputError(
                f"the cluster has no {missing[-1].upper()} worker{why}. "
                f"Start one with `{command}`, or use devices auto with no fixed CPU share."
            )
        if not workers:
            raise RunError(f"the cluster has no worker that gimv can use{why}")

    def close(self) -> None:
        self.closed = True
        if self._turn.acquire(timeout=CLOSE_SECONDS):  # another thread's epoch gives up the lease
            self._turn.release()
        if self.client.status == "running" and hasattr(self._lease, "refresh_callback"):
            self._loop.call_soon_threadsafe(self._lease.refresh_callback.stop)
        for resident in list(self.residents):
            resident.release()
        self._meetings.clear()
        if self.embedded:
            self.embedded.close()
        elif self.client.status == "running":
            self.client.unsubscribe_topic(self.topic)

    def _require_open(self) -> None:
        if self.closed:
            raise RunError("the cluster was closed")

    def _addresses(self) -> set[str]:
        self._require_open()
        try:
            if self.client.status == "running":
                return set(self.client.nthreads())
        except OSError:
            pass
        raise RunError("the connection to the Dask scheduler is closed")

    def _meet(self, address: str) -> None:
        worker: Introduction | None
        meeting, problem = self._meetings.pop(address), None
        try:
            worker = self.result(meeting, [address], deadline())
        except WorkerLostError:
            self.shun(address)
            return
        except GimvError:
            raise
        except Exception as error:  # whatever importing gimv raised there
            worker, problem = None, f"cannot run gimv ({type(error).__name__}: {error})"
        if worker and worker.version != VERSION:
            problem, worker = f"has gimv {worker.version}, not {VERSION}", None
        elif worker and worker.gpu_problem:
            problem = f"cannot use its GPU ({worker.gpu_problem})"
        if problem:
            self._problems.append(f"the worker at {address} {problem}")
            warnings.warn(self._problems[-1], stacklevel=1)
        self._met[address] = worker

    def _on_event(self, event: tuple[float, dict[str, Any]]) -> None:
        if listener := self.listeners.get(event[1]["run"]):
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
