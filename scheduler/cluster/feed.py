"""A client's connection to the page: it asks the scheduler to serve it, and reports calls."""

import asyncio
from collections import deque
from concurrent.futures import wait
from contextlib import suppress

from gimv.scheduler.cluster.connection import Connection
from gimv.scheduler.cluster.session import deadline
from gimv.scheduler.dashboard.calls import MOST_WAITING, Call
from gimv.scheduler.dashboard.events import Event
from gimv.tasks.errors import RunError
from gimv.tasks.worker import dask_internals
from gimv.tasks.worker.plan import DASHBOARD_TOPIC

BATCH_SECONDS = 0.5  # short calls share a message, and a long one is reported this often
CLOSE_SECONDS = 2.0
# As text, because the scheduler may have no gimv, an older one, or another Python.
INSTALL = """lambda dask_scheduler, load=__import__("importlib").import_module: (
    load("gimv.scheduler.dashboard.plugin").install(dask_scheduler, embedded={})
    if all(map(load("importlib.util").find_spec, ["gimv", "gimv.scheduler.dashboard"])) else None
)"""


class Feed:
    def __init__(self, connection: Connection, *, embedded: bool) -> None:
        self._connection = connection
        self._waiting: deque[Call] = deque(maxlen=MOST_WAITING)
        self._due = self._closing = False
        self._sending = asyncio.Lock()
        self._path = connection.start(self._install(embedded))

    @property
    def wanted(self) -> bool:
        """No run waits to learn whether there is a page."""
        return not self._path.done() or self._found() is not None

    def link(self) -> str | None:
        if not wait([self._path], deadline()).done or (path := self._found()) is None:
            return None
        # Dask's link lacks the scheduler's prefix, unless the user has configured one that has it.
        root = self._connection.client.dashboard_link.removesuffix("/").removesuffix("/status")
        return str(root.removesuffix(path.rpartition("/")[0]) + path)

    def watch(self, *calls: Call, at_once: bool = False) -> None:
        """Report them until they have ended."""
        self._waiting.extend(calls)
        if at_once or not self._due:
            self._due = True
            with suppress(RunError):
                self._connection.start(self._flush(0 if at_once else BATCH_SECONDS))

    def close(self) -> None:
        self._closing = True
        if self._waiting or self._sending.locked():
            with suppress(RunError):
                wait([self._connection.start(self._flush(0))], CLOSE_SECONDS)

    def _found(self) -> str | None:
        return None if self._path.cancelled() else self._path.result()

    async def _install(self, embedded: bool) -> str | None:
        with suppress(Exception):  # whatever the scheduler lacks, runs go on without the page
            path = await dask_internals.evaluate(self._connection.client, INSTALL.format(embedded))
            return path if isinstance(path, str) else None
        return None

    async def _flush(self, delay: float) -> None:
        await asyncio.sleep(delay)
        async with self._sending:
            self._due = False
            calls = dict.fromkeys(self._waiting.popleft() for _ in range(len(self._waiting)))
            for call in calls:
                if call.describe:
                    with suppress(RuntimeError):  # at exit, no thread can start
                        await asyncio.to_thread(call.settle_outcome)
            if events := [event for call in calls for event in self._collect(call)]:
                with suppress(OSError, RuntimeError):
                    await dask_internals.log_event(self._connection.client, DASHBOARD_TOPIC, events)

    def _collect(self, call: Call) -> list[Event]:
        latest, events = call.collect(self._connection.client.id)
        if latest["state"] == "running" and self._closing:
            latest["state"] = "abandoned"
        elif latest["state"] == "running":
            self.watch(call)
        return [latest, *events]
