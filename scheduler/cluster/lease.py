"""One epoch at a time in a cluster: two could each hold a worker that the other needs.

The lease is a Dask semaphore. Its holder keeps renewing a note on the scheduler, so that those who
wait can take the lease from a client that was killed or suspended. The keys of the tasks
submitted under a lease begin with its id, and nobody goes ahead until those have ended.
"""

import asyncio
import secrets
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future as Pending
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from typing import Any

from gimv.scheduler.cluster.connection import CLOSED, POLL_SECONDS, Connection
from gimv.tasks.errors import RunError
from gimv.tasks.worker import dask_internals

NAME = "gimv-epoch"
WANTED = "gimv-epoch-wanted"
RENEW_SECONDS = 0.5
ABANDONED_SECONDS = 4.0
EXPIRY_SECONDS = 30.0  # Dask's own, for a holder that died before it left a note
CLOSE_SECONDS = 2.0


def _new_id() -> str:
    return secrets.token_hex(8)


def _end(done: Pending[None] | None) -> None:
    if done and not done.done():
        done.set_result(None)


class Lease:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._client = connection.client
        self._semaphore = dask_internals.Semaphore(connection.client, NAME)
        self._registered = False
        self._released = ""  # the last that this client gave back
        self._mine = threading.local()
        self._requests: set[Pending[None]] = set()

    @contextmanager
    def held(self, *, brief: bool = False) -> Iterator[None]:
        """A ``brief`` use, one task that waits for no other, asks only if it turns out to last."""
        _end(getattr(self._mine, "done", None))  # in case an interrupt struck as it was ending
        me, granted, done = _new_id(), Pending[None](), Pending[None]()
        vars(self._mine).update(id=me, granted=granted, done=done)
        try:
            request = self._connection.start(self._hold(me, granted, done, brief))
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

    def is_wanted(self) -> bool:
        """Whether anyone has waited for it since this was last asked."""
        if wanted := self._connection.ask(dask_internals.get_metadata(self._client, WANTED)):
            self._connection.ask(dask_internals.set_metadata(self._client, WANTED, False))
        return bool(wanted)

    def task_token(self) -> str:
        """For the key of a task that this thread submits."""
        mine = vars(self._mine)
        return (mine["id"] if mine and not mine["done"].done() else _new_id()) + _new_id()

    def close(self) -> None:
        """Give other threads time to notice the closing, and every release time to arrive."""
        wait(list(self._requests), CLOSE_SECONDS)

    async def _hold(
        self, me: str, granted: Pending[None], done: Pending[None], brief: bool
    ) -> None:
        ended = asyncio.wrap_future(done)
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
            await dask_internals.set_metadata(self._client, NAME, (me, 0))
            while not (await asyncio.wait([ended], timeout=RENEW_SECONDS))[0]:
                if self._connection.closed:
                    break
                await dask_internals.set_metadata(self._client, NAME, (me, time.time()))
                await self._semaphore.refresh(me)
            self._released = me
            await self._semaphore.release(me)

    async def _acquire(self, me: str, done: Pending[None]) -> bool:
        if not self._registered:
            await self._semaphore.register(EXPIRY_SECONDS)
            self._registered = True
        before, unchanged = None, 0.0
        while True:
            acquired, note = await asyncio.gather(
                self._semaphore.acquire(me, POLL_SECONDS),
                dask_internals.get_metadata(self._client, NAME),
            )
            if acquired:
                if not await self._is_working(note):
                    return True
                await self._semaphore.release(me)  # Dask has expired that of a stalled client
                await asyncio.sleep(POLL_SECONDS)
            if done.done():
                return False
            await dask_internals.set_metadata(self._client, WANTED, True)
            before, unchanged = note, unchanged + POLL_SECONDS if note == before else 0.0
            if note and unchanged >= ABANDONED_SECONDS and not await self._is_working(note):
                await self._semaphore.release(note[0])
                unchanged = 0.0

    async def _is_working(self, note: Any) -> bool:
        """Whether workers still have tasks of the lease that left this note."""
        if not note or note[0] == self._released:
            return False
        keys = await dask_internals.processing(self._client)
        return any(isinstance(key, tuple) and str(key[-1]).startswith(note[0]) for key in keys)
