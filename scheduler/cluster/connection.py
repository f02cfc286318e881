"""A client's connection to Dask's scheduler, on which no wait is endless."""

from collections.abc import Callable, Coroutine
from concurrent.futures import Future as Pending
from concurrent.futures import wait
from typing import Any, TypeVar

from distributed import Client

from gimv.scheduler.cluster.session import deadline
from gimv.tasks.errors import RunError
from gimv.tasks.worker import dask_internals

T = TypeVar("T")
POLL_SECONDS = 0.25
CLOSED = "the connection to the Dask scheduler is closed"


class Connection:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.closed = False

    def start(self, work: Coroutine[Any, Any, T]) -> Pending[T]:
        """Once begun in the client's loop, it ends whatever happens to this thread."""
        try:
            self.require_open()
            return dask_internals.in_loop(self.client, work)
        except RunError:
            work.close()
            raise

    def ask(self, question: Coroutine[Any, Any, T]) -> T:
        asked = self.start(question)

        def check(waited: float) -> None:
            if waited > deadline():
                raise RunError(f"the Dask scheduler gave no answer for {waited:.0f} s")

        try:
            return self.wait(asked, check)
        except OSError:
            raise RunError(CLOSED) from None

    def wait(self, pending: Pending[T], check: Callable[[float], object]) -> T:
        """``check`` is given the seconds waited, less any that this process spent suspended."""
        waited = 0.0
        while not wait([pending], POLL_SECONDS).done:
            self.require_open()
            check(waited := waited + POLL_SECONDS)
        return pending.result()

    def addresses(self) -> set[str]:
        return self.ask(dask_internals.addresses(self.client))

    def require_open(self) -> None:
        if self.closed:
            raise RunError("the cluster was closed")
        if self.client.status != "running":
            raise RunError(CLOSED)
