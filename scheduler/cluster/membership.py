"""Which of a cluster's workers gimv can use: meeting newcomers, and dismissing those that fail."""

import math
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import dask
from dask.utils import parse_timedelta

from gimv.scheduler.cluster.connection import POLL_SECONDS, Connection
from gimv.scheduler.cluster.liveness import Liveness
from gimv.scheduler.cluster.session import deadline
from gimv.scheduler.cluster.versions import check_scheduler
from gimv.scheduler.options import Options
from gimv.tasks import VERSION
from gimv.tasks.errors import DeviceFailedError, InputError, RunError, WorkerError
from gimv.tasks.messages import warn
from gimv.tasks.worker import dask_internals
from gimv.tasks.worker.attaching import Introduction

SHUNNED_SECONDS = 60  # for a worker that answers the scheduler, but failed its peers
LATE_SHARE = 0.5  # of the deadline: the wait for a busy newcomer, when there are others to use
RESTART_SHARE = 0.25  # of the deadline, for a nanny to restart a worker that cannot be spared
MAX_RESTARTS = 3  # of one worker: a card that keeps failing is left out
MEETING_POLL_SECONDS = 0.002


class Membership:
    def __init__(
        self,
        connection: Connection,
        liveness: Liveness,
        options: Options,
        introduce: Callable[[str], Any],
        result: Callable[[Any, Collection[str], float], Introduction | str],
        *,
        may_grow: bool,
    ) -> None:
        """``introduce`` submits a meeting to an address, and ``result`` collects it."""
        self._connection, self._liveness, self._options = connection, liveness, options
        self._introduce, self._result = introduce, result
        self._may_grow = may_grow
        self._meetings: dict[str, Any] = {}
        self._late: set[str] = set()
        self._met: dict[str, Introduction | None] = {}
        self._shunned: dict[str, float] = {}
        self._problems: dict[str, str] = {}
        self._restarts: Counter[str] = Counter()
        self._had_enough = self._checked = False
        self._lock = threading.RLock()

    @property
    def useless(self) -> set[str]:
        met = self._met.copy().items()
        return {each for each, worker in met if not (worker and self._options.allows(worker.kind))}

    def workers(self, *, wait: bool) -> list[Introduction]:
        """Those that the options allow. Without ``wait``, a newcomer is left until it is ready."""
        with self._lock:
            listed, now = self._connection.addresses(), time.monotonic()
            if not self._checked:
                check_scheduler(self._connection.client)
                self._checked = True
            if self._liveness.silent:
                self._liveness.look(())
            self._shunned = {each: end for each, end in self._shunned.items() if end > now}
            for known in (self._met, self._meetings, self._problems):
                for address in known.keys() - listed:
                    del known[address]
            absent = self._shunned.keys() | self._liveness.silent
            for address in listed - absent - self._met.keys() - self._meetings.keys():
                self._meetings[address] = self._introduce(address)
            self._conclude_meetings()
            if wait:
                self._await_meetings()
            return self._usable()

    def available_workers(self, *, starting: bool) -> list[Introduction]:
        """Like `workers`. Once a run has started, any worker will do, and a restart is awaited."""
        workers = self.workers(wait=starting)
        if starting and not workers and self.await_workers():
            workers = self.workers(wait=True)
        if self._had_enough and not workers:
            workers = self._await_restart()
        if starting and not (self._had_enough and workers):
            self._require(workers)
            self._had_enough = True
        elif starting and not self._are_enough(workers):
            warn(f"only {workers[0].kind.upper()} workers are left")
        return workers

    def await_workers(self) -> bool:
        """Return whether there was none. An adaptive cluster starts none until it has a task."""
        if not self._may_grow or self._connection.addresses():
            return False
        self.workers(wait=False)  # a scheduler that will not do is refused first
        limit = dask.config.get("gimv.worker-wait", None)
        end = time.monotonic() + (math.inf if limit is None else parse_timedelta(limit))
        warn("the cluster has no workers yet; waiting for one to start")
        with self._demand():
            while not self._connection.addresses():
                if time.monotonic() >= end:
                    raise RunError(f"no worker started within gimv.worker-wait, which is {limit}")
                time.sleep(POLL_SECONDS)
        return True

    def dismiss(self, error: WorkerError) -> None:
        """Leave that worker alone for now, and meet any successor afresh."""
        address = error.address
        with self._lock:
            worker = self._met.pop(address, None)
            if isinstance(error, DeviceFailedError) and worker:
                self._met[address], self._problems[address] = None, str(error)
                self._restarts[worker.name] += 1
                if self._restarts[worker.name] <= MAX_RESTARTS:
                    threading.Thread(target=self._restart, args=[address], daemon=True).start()
            elif address not in self._liveness.silent and address in self._connection.addresses():
                self._shunned[address] = time.monotonic() + SHUNNED_SECONDS

    def close(self) -> None:
        self._meetings.clear()

    @contextmanager
    def _demand(self) -> Iterator[None]:
        """A task that any worker may run, for Dask to see."""
        with dask_internals.in_one_span():
            future = self._connection.client.submit(int, key=("gimv-wait", uuid.uuid4().hex))
        try:
            yield
        finally:
            future.release()

    def _await_restart(self) -> list[Introduction]:
        end = time.monotonic() + RESTART_SHARE * deadline()
        with self._demand():
            while time.monotonic() < end:
                time.sleep(POLL_SECONDS)
                self._shunned.clear()  # any is better than none
                if workers := self.workers(wait=True):
                    return workers
        return []

    def _usable(self) -> list[Introduction]:
        silent = self._liveness.silent
        return [
            worker
            for address, worker in sorted(self._met.copy().items())
            if worker and self._options.allows(worker.kind) and address not in silent
        ]

    def _are_enough(self, workers: Collection[Introduction]) -> bool:
        return bool(workers) and self._options.required <= {worker.kind for worker in workers}

    def _require(self, workers: Collection[Introduction]) -> None:
        """Refuse to start without the kinds of worker that were asked for."""
        missing = sorted(self._options.required - {worker.kind for worker in workers})
        silent = [f"the worker at {address} gives no answer" for address in self._liveness.silent]
        late = [f"the worker at {each} is busy" for each in self._late & self._meetings.keys()]
        why = "".join(f"; {problem}" for problem in [*self._problems.values(), *silent, *late])
        if missing and not (silent or late):
            command = "dask cuda worker" if missing[-1] == "gpu" else "dask worker"
            raise InputError(
                f"the cluster has no {missing[-1].upper()} worker{why}. "
                f"Start one with `{command}`, or use devices auto with no fixed CPU share."
            )
        if missing or not workers:
            kind = f"{missing[-1].upper()} " if missing else ""
            raise RunError(f"the cluster has no {kind}worker that gimv can use{why}")

    def _await_meetings(self) -> None:
        started = looked = time.monotonic()
        while True:
            enough = self._are_enough(self._usable())
            if not (awaited := self._meetings.keys() - (self._late if enough else set())):
                return
            if time.monotonic() - started > deadline() * (LATE_SHARE if enough else 1):
                self._late = set(self._meetings)
                return
            time.sleep(MEETING_POLL_SECONDS)
            if time.monotonic() - looked > POLL_SECONDS:
                looked = time.monotonic()
                for error in self._liveness.look(awaited, self.useless):
                    del self._meetings[error.address]
            self._conclude_meetings()

    def _conclude_meetings(self) -> None:
        for address in [each for each, meeting in self._meetings.items() if meeting.done()]:
            with suppress(WorkerError):
                self._met[address] = self._meet(address)

    def _meet(self, address: str) -> Introduction | None:
        worker: Introduction | str | None
        problem = None
        try:
            worker = self._result(self._meetings.pop(address), [address], deadline())
        except RunError:
            raise
        except Exception as error:  # whatever importing gimv raised there
            worker, problem = None, f"cannot run gimv ({type(error).__name__}: {error})"
        if isinstance(worker, str):
            problem, worker = f"has gimv {worker}, not {VERSION}", None
        elif worker and worker.gpu_problem:
            problem = f"cannot use its GPU ({worker.gpu_problem})"
        if problem:
            self._problems[address] = f"the worker at {address} {problem}"
            warn(self._problems[address])
        return worker

    def _restart(self, address: str) -> None:
        """Only a new process can use the GPU again. A worker with no nanny stays out."""
        with suppress(ValueError, OSError, RuntimeError):
            self._connection.client.restart_workers([address], deadline())
            self._met.pop(address, None)
