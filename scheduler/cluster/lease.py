"""One epoch at a time in a cluster: two could each hold a worker that the other needs.

The lease is a Dask semaphore. Its holder keeps renewing a note on the scheduler, so that those who
wait can take the lease from a client that was killed or suspended.
"""

import asyncio
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import Future as Pending
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from typing import Any

from gimv.scheduler.cluster.connection import CLOSED, POLL_SECONDS, Connection
from gimv.tasks.errors import RunError

NAME = "gimv-epoch"
RENEW_SECONDS = 0.5
ABANDONED_SECONDS = 4.0
EXPIRY_SECONDS = 30.0  # Dask's own, for a holder that died before it left a note
CLOSE_SECONDS = 2.0


def _end(done: Pending[None] | None) -> None:
    if done and not done.done():
        done.set_result(None)


class Lease:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._registered = False
        self._mine = threading.local()
        self._requests: set[Pending[None]] = set()

    @contextmanager
    def held(self, *, brief: bool = False) -> Iterator[None]:
        """A ``brief`` use, one task that waits for no other, asks only if it turns out to last."""
        _end(getattr(self._mine, "done", None))  # in case an interrupt struck as it was ending
        granted, done = Pending[None](), Pending[None]()
        self._mine.done, self._mine.granted = done, granted
        try:
            request = self._connection.start(self._hold(granted, done, brief))
            self._requests.add(request)
            request.add_done_callback(self._requests.discard)
            if not brief:
                self._connection.wait(granted, lambda _: self._connection.addresses())
            yield
        finally:
            _end(done)

    @property
    def is_awaited(self) -> bool:
        """Whether this thread has gone ahead without it, and so may be queued behind its holder."""
        mine = vars(self._mine)
        return bool(mine) and not (mine["granted"].done() or mine["done"].done())

    def close(self) -> None:
        """Give other threads time to notice the closing, and every release time to arrive."""
        wait(list(self._requests), CLOSE_SECONDS)

    async def _hold(self, granted: Pending[None], done: Pending[None], brief: bool) -> None:
        call, me, ended = self._connection.call, uuid.uuid4().hex, asyncio.wrap_future(done)
        if brief and (await asyncio.wait([ended], timeout=POLL_SECONDS))[0]:
            return
        with suppress(OSError):
            try:
                if not await self._acquire(me, done):
                    return
                granted.set_result(None)
            finally:
                if not granted.done():
                    granted.set_exception(RunError(CLOSED))
            await call("set_metadata", keys=[NAME], value=(me, 0))
            while not (await asyncio.wait([ended], timeout=RENEW_SECONDS))[0]:
                if self._connection.closed:
                    break
                await call("set_metadata", keys=[NAME], value=(me, time.time()))
                await call("semaphore_refresh_leases", name=NAME, lease_ids=[me])
            await call("semaphore_release", name=NAME, lease_id=me)

    async def _acquire(self, me: str, done: Pending[None]) -> bool:
        call = self._connection.call
        if not self._registered:
            await call("semaphore_register", name=NAME, max_leases=1, lease_timeout=EXPIRY_SECONDS)
            self._registered = True
        note: Any = None
        unchanged = 0.0
        while not await call("semaphore_acquire", name=NAME, timeout=POLL_SECONDS, lease_id=me):
            if done.done():
                return False
            before, note = note, await call("get_metadata", keys=[NAME], default=())
            unchanged = unchanged + POLL_SECONDS if note == before else 0.0
            if note and unchanged >= ABANDONED_SECONDS:
                await call("semaphore_release", name=NAME, lease_id=note[0])
                unchanged = 0.0
        return True
