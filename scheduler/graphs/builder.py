"""Who runs the steps of one build: the workers of one host, or failing those, this process.

One host builds, because its cores parse and sort edges faster than Dask could send them to another.
"""

import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import cycle
from typing import Any, Self, TypeVar

import dask

from gimv.scheduler.cluster.session import Session, deadline, threads_for
from gimv.scheduler.dashboard.calls import current_call, warn_of_failure
from gimv.tasks.building.context import Access, Allowance, look, make_folder, run_here, run_step
from gimv.tasks.devices.protocol import Kind
from gimv.tasks.errors import DeviceFullError, GimvError, RunError, WorkerError
from gimv.tasks.system.cores import CPU_COUNT
from gimv.tasks.system.memory_scratch import MemoryScratch
from gimv.tasks.system.scratch import Scratch, new_name
from gimv.tasks.worker.attaching import Introduction
from gimv.tasks.worker.compile_time import with_compile_time

T = TypeVar("T")
QUEUED = 2  # tasks for each worker, so that none waits for the client
TURN_SECONDS = 1.0  # with the lease, before a step of many tasks gives way to those who wait
HANDOVER_SECONDS = 0.05  # in which one of them takes it


def always() -> bool:
    return True


class Builder:
    """Its folders go when it is left, unless someone else has opened them."""

    def __init__(self, session: Session | None) -> None:
        self.session = session
        self.budget = session.options.host_memory if session else None
        self.keeper: str | None = None  # the worker that holds the folders, on another host
        self.kind: Kind = "cpu"
        self.gpu_bytes = 0  # free on each, if it is of GPUs
        self._workers: list[Introduction] = []
        self._spare: list[Introduction] = []  # for when no GPU is left
        self._held: dict[str, Any] = {}  # by name: a folder, or the future that keeps one

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name in list(self._held):
            self.drop(name)

    @property
    def size(self) -> int:
        return max(len(self._workers), 1)

    def folder(self, nbytes: int, *, guessed: bool = False) -> str:
        """Under a host budget it is on disk, where the system can page it out."""
        name, on_disk = new_name(), self.budget is not None
        if self.session and self.keeper:
            arguments = name, nbytes, on_disk, guessed
            self._held[name] = self.session.keep(self.keeper, make_folder, *arguments)
            self.session.result(self._held[name], [self.keeper])
        else:
            self._held[name] = Scratch.create(name, nbytes, on_disk=on_disk, guessed=guessed)
        return name

    def may_keep_private(self, nbytes: int) -> bool:
        """Whether so much can be in this process's own memory, which is the fastest."""
        in_process = self.session is not None and self.session.in_process
        return in_process and not self.budget and MemoryScratch.suits(nbytes)

    def scratch(self, nbytes: int, *, guessed: bool = False) -> str:
        """A folder that only the steps will read."""
        if not self.may_keep_private(nbytes):
            return self.folder(nbytes, guessed=guessed)
        name = new_name()
        self._held[name] = MemoryScratch(name, with_arena=True)
        return name

    def drop(self, name: str) -> None:
        held = self._held.pop(name)
        held.close() if isinstance(held, Scratch) else held.release()

    def take(self, name: str) -> Any:
        """The future that keeps a folder on another host."""
        return self._held.pop(name)

    def settle(self, nbytes: int, can_read: Callable[[], bool] | None) -> str:
        """Choose the host, and return its first folder.

        That is this one, if a worker here ``can_read`` the input, or no worker anywhere can.
        """
        name = self.scratch(nbytes, guessed=True)
        if can_read is None:
            return name
        able = {worker: access for worker, access in self._look(name, can_read) if access.can_read}
        if able and not any(access.shares_folder for access in able.values()):
            self.drop(name)
            self.keeper = max(able, key=lambda worker: (worker.kind == "gpu", worker.cores)).address
            name = self.folder(nbytes, guessed=True)
            able = {
                worker: access for worker, access in self._look(name, can_read) if access.can_read
            }
        self._employ([worker for worker, access in able.items() if access.shares_folder])
        return name

    def recruit(self, name: str, gpu_bytes: int) -> None:
        """Turn to the GPUs of the host that have ``gpu_bytes`` free, if there are any."""
        seen = self._look(name, always, readers=False)
        near = {worker: access for worker, access in seen if access.shares_folder}
        self._employ(list(near))
        roomy = [
            w for w, access in near.items() if w.kind == "gpu" and access.free_bytes >= gpu_bytes
        ]
        if roomy:
            self.kind, self._workers = "gpu", roomy
            self.gpu_bytes = min(near[worker].free_bytes for worker in roomy)

    def keep_one(self) -> None:
        """For a step that GPUs cannot share."""
        del self._workers[1:]

    def do_without(self, error: WorkerError) -> None:
        """Go on with the other workers of the host. Raises ``error`` again if that cannot be."""
        assert self.session is not None
        is_full = isinstance(error, DeviceFullError)
        if not is_full:
            self.session.dismiss(error)
        if not (is_full and self.kind == "gpu"):
            self._spare = [each for each in self._spare if each.address != error.address]
            if error.address == self.keeper or (self.keeper and not self._spare):
                raise error
            warn_of_failure(str(error))
        others = [each for each in self._workers if each.address != error.address]
        if self.kind == "gpu" and others:
            self._workers = others
        else:
            self._employ(self._spare)

    def run(self, step: Callable[..., T], *arguments: Any) -> T:
        [result] = self.map(step, [arguments])
        return result

    def map(
        self, step: Callable[..., T], calls: Iterable[Sequence[Any]]
    ) -> Generator[T, None, None]:
        """The results in order. After a failure a task may still write, so use new folders."""
        if not (session := self.session) or not self._workers:
            yield from (run_here(self._allowance(None), step, *call) for call in calls)
            return
        tasks = zip(cycle(self._workers), calls, strict=False)
        while (yield from self._take_turn(session, step, tasks)):
            time.sleep(HANDOVER_SECONDS)

    def map_lazy(
        self, step: Callable[..., T], calls: Iterable[Sequence[Any]]
    ) -> Generator[T, None, None]:
        """For calls with Dask's delayed values among their arguments, which go in one graph."""
        session, addresses = self.session, [worker.address for worker in self._workers]
        if not session or not addresses:
            raise RunError("the cluster has no worker that gimv can use")
        runner = run_here if session.in_process else run_step  # there, on Dask's own threads
        task = dask.delayed(runner, name=task_name(step))  # type: ignore[attr-defined]
        with dask.annotate(workers=addresses):  # type: ignore[attr-defined]
            allowance = self._allowance(self._workers[0])
            delayed = [task(allowance, step, *call) for call in calls]
        # In this process they occupy no worker, and a partition may itself call gimv.
        with nullcontext() if session.in_process else session.lease(), as_run_errors():
            yield from session.compute(delayed, [*addresses, *filter(None, [self.keeper])])

    def _take_turn(
        self,
        session: Session,
        step: Callable[..., T],
        tasks: Iterator[tuple[Introduction, Sequence[Any]]],
    ) -> Generator[T, None, bool]:
        """Run tasks until none is left or the lease is wanted. Return whether it gave way."""
        waiting: deque[tuple[Any, str]] = deque()
        gives_way = False
        with session.lease():  # or an epoch would wait at its barrier for a busy worker
            asked = time.monotonic()
            try:
                for worker, call in tasks:
                    name, task = task_name(step), (run_step, self._allowance(worker), step, *call)
                    future = session.submit(name, worker.address, with_compile_time, *task)
                    waiting.append((future, worker.address))
                    if len(waiting) < QUEUED * self.size:
                        continue
                    yield self._result(*waiting.popleft())
                    if time.monotonic() - asked >= TURN_SECONDS:
                        if gives_way := session.is_lease_wanted():
                            break
                        asked = time.monotonic()
                while waiting:
                    yield self._result(*waiting.popleft())
            finally:
                for future, _ in waiting:
                    future.release()
        return gives_way

    def _result(self, future: Any, address: str) -> Any:
        assert self.session is not None
        try:
            with as_run_errors():
                needs = [address, *filter(None, [self.keeper])]
                result, compile_seconds = self.session.result(future, needs)
        finally:
            future.release()
        current_call().phases.compiled(address, compile_seconds)
        return result

    def _employ(self, workers: list[Introduction]) -> None:
        """For work on cores. A GPU worker's serve if there is no CPU worker."""
        self.kind, self._spare = "cpu", workers
        self._workers = [worker for worker in workers if worker.kind == "cpu"] or workers[:1]

    def _allowance(self, worker: Introduction | None) -> Allowance:
        if worker is None or self.session is None:
            return Allowance("cpu", CPU_COUNT, self.budget)
        share = self.budget and max(self.budget // self.size, 1)
        threads = threads_for(worker, self._workers)
        return Allowance(self.kind, threads, share, self.session.options.gpu_memory)

    def _look(
        self, name: str, can_read: Callable[[], bool], *, readers: bool = True
    ) -> list[tuple[Introduction, Access]]:
        if not (session := self.session) or in_a_task():  # its worker could not answer
            return []
        arguments, seen = (name, can_read, session.options.gpu_memory), []
        with session.lease():
            asked = {
                worker: session.submit("gimv-meet", worker.address, look, *arguments)
                for worker in (session.readers() if readers else session.workers(wait=True))
            }
            for worker, future in asked.items():
                try:
                    seen.append((worker, session.result(future, [worker.address], deadline())))
                except WorkerError as error:
                    warn_of_failure(str(error))
        return seen


@contextmanager
def as_run_errors() -> Iterator[None]:
    try:
        yield
    except GimvError:
        raise
    except Exception as error:
        raise RunError(f"a worker failed: {type(error).__name__}: {error}") from error


def in_a_task() -> bool:
    try:
        return sys.modules["distributed"].get_worker().get_current_task() is not None
    except (KeyError, ValueError, AttributeError):
        return False


def task_name(step: Callable[..., Any]) -> str:
    return f"gimv-{step.__name__.replace('_', '-')}"
