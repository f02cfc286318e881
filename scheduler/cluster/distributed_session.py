"""A session on a distributed cluster: its workers, the lease, and waits that cannot hang."""

import threading
import uuid
from collections.abc import Callable, Collection, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, suppress
from typing import Any

from distributed import Client, KilledWorker, default_client

from gimv.scheduler.cluster.connection import Connection
from gimv.scheduler.cluster.deadlines import in_time
from gimv.scheduler.cluster.embedded import Embedded
from gimv.scheduler.cluster.feed import Feed
from gimv.scheduler.cluster.gpus import is_worth_a_gpu
from gimv.scheduler.cluster.lease import Lease
from gimv.scheduler.cluster.liveness import Liveness, Start
from gimv.scheduler.cluster.membership import Membership
from gimv.scheduler.cluster.session import KEEPING, Session, deadline, tell_progress
from gimv.scheduler.cluster.versions import INTRODUCE
from gimv.scheduler.options import Options
from gimv.tasks.arrays import HostArray
from gimv.tasks.errors import InputError, RunError, WorkerError, WorkerLostError
from gimv.tasks.messages import warn
from gimv.tasks.worker import dask_internals
from gimv.tasks.worker.attaching import Introduction
from gimv.tasks.worker.plan import PROGRESS_TOPIC

PRIORITY = 10**6  # an epoch's tasks wait for each other, so they go before other Dask work


class DistributedSession(Session):
    in_process = False
    feed: Feed | None

    def __init__(
        self,
        client: Client,
        options: Options,
        embedded: Embedded | None = None,
        *,
        dashboard: bool = False,
        owns_client: bool = False,
    ) -> None:
        super().__init__(options)
        self.client = client
        self.embedded = embedded
        self._owns_client = owns_client
        self._connection = connection = Connection(client)
        connection.require_open()
        self.feed = Feed(connection, embedded=embedded is not None) if dashboard else None
        self._lease = Lease(connection)
        self._liveness = Liveness(connection)
        self.membership = Membership(
            connection,
            self._liveness,
            options,
            self._introduce,
            self.result,
            may_grow=embedded is None,
        )
        self._sought_gpus = False
        self._growing = threading.Lock()
        client.subscribe_topic(PROGRESS_TOPIC, _on_event)

    @property
    def address(self) -> str:
        return str(getattr(self.client.scheduler, "address", "not connected"))

    @property
    def closed(self) -> bool:
        return self._connection.closed

    @property
    def is_cut_off(self) -> bool:
        return self.closed or self.client.status != "running"

    @property
    def is_default(self) -> bool:
        try:
            return not self.closed and default_client() is self.client
        except ValueError:
            return False

    def submit(self, name: str, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._submit((name, self._lease.task_token()), address, function, *arguments)

    def result(
        self,
        future: Any,
        needs: Collection[str],
        timeout: float | None = None,
        *,
        urgent: bool = False,
    ) -> Any:
        dask_internals.send_now(self.client)
        start = Start(self._connection, future.key) if urgent else None
        try:
            # Not `future.result(timeout)`: a gather that is cancelled midway can fail the next one.
            return self._await(self.client.gather(future, asynchronous=True), needs, timeout, start)
        except BaseException:
            future.release()  # which ends the gather too
            raise

    def compute(self, delayed: Sequence[Any], needs: Sequence[str]) -> Generator[Any, None, None]:
        with dask_internals.in_one_span():
            futures = self.client.compute(delayed, optimize_graph=False)
        try:
            yield from (self.result(future, needs) for future in futures)
        finally:
            for future in futures:
                future.release()

    def hand_over(self, futures: Sequence[Any], address: str) -> None:
        """Wait for that worker's tasks, and unpin them: if it dies, nobody must wait for it."""
        self._await(dask_internals.finish_and_unpin(self.client, futures), [address], None)

    def send(self, data: HostArray, address: str) -> Any:
        sending = self.client.scatter([data], workers=[address], hash=False, asynchronous=True)
        try:
            return self._await(sending, [address], 10 * deadline())[0]
        except OSError as error:
            raise WorkerLostError(address, f"cannot be reached: {error}") from None

    def lease(self, *, brief: bool = False) -> AbstractContextManager[None]:
        return self._lease.held(brief=brief)

    def is_lease_wanted(self) -> bool:
        return self._lease.is_wanted()

    def workers(self, *, wait: bool) -> list[Introduction]:
        return self.membership.workers(wait=wait)

    def readers(self) -> list[Introduction]:
        return self.workers(wait=True)

    def available_workers(self, *, starting: bool) -> list[Introduction]:
        return self.membership.available_workers(starting=starting)

    def await_workers(self) -> None:
        self.membership.await_workers()

    def keep(self, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        self._connection.ask(dask_internals.spare_holders(self.client, KEEPING))
        return super().keep(address, function, *arguments)

    def dismiss(self, error: WorkerError) -> None:
        self.membership.dismiss(error)

    def grow_for(self, arcs: int) -> None:
        with self._growing:
            embedded = self.embedded
            if embedded is None or embedded.has_gpus or self._sought_gpus:
                return
            if self.options.devices != "auto" or not is_worth_a_gpu(arcs):
                return
            self._sought_gpus = True
            try:
                embedded.add_gpus(backend=self.options.gpu_backend)
                embedded.wait()
            except InputError:
                pass
            except RunError as error:
                warn(f"carrying on without a GPU: {error}")

    def close(self) -> None:
        if self.feed and not self.embedded:
            self.feed.close()
        self._connection.closed = True
        self._lease.close()
        self.release_graphs()
        self.membership.close()
        if self.embedded:
            self.embedded.close()
        if self._owns_client:
            with suppress(OSError):  # the scheduler has stopped answering
                in_time(self.client.close)

    def _introduce(self, address: str) -> Any:
        """No part of a lease: on a busy worker it may wait for long after one has ended."""
        return self._submit(("gimv-meet", uuid.uuid4().hex), address, eval, INTRODUCE, {})

    def _submit(self, key: Any, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        self._connection.require_open()
        with dask_internals.in_one_span():
            return self.client.submit(
                function, *arguments, key=key, workers=[address], priority=PRIORITY
            )

    def _await(
        self, work: Any, needs: Collection[str], timeout: float | None, start: Start | None = None
    ) -> Any:
        queued = 0.0  # behind another client's epoch, which is not the worker's fault

        def check(waited: float) -> None:
            nonlocal queued
            queued = waited if self._lease.is_awaited else queued
            waited -= queued
            if lost := self._liveness.look(needs, self.membership.useless):
                raise lost[0]
            if start and not start.is_seen() and waited > deadline():
                raise WorkerLostError(next(iter(needs)), "stayed busy with other tasks")
            if timeout and waited > timeout:
                raise WorkerLostError(next(iter(needs)), f"gave no answer for {timeout:.0f} s")

        try:
            return self._connection.wait(self._connection.start(work), check)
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
    tell_progress(event[1])
