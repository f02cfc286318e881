"""Notices a worker that is still listed, but has stalled or been cut off.

Its heartbeats show that it reaches the scheduler, and pings that the scheduler reaches it. Both
pass through its event loop, so this holds whatever its task is doing, and however long that takes.
"""

import math
import threading
import time
from collections.abc import Collection
from concurrent.futures import Future as Pending
from dataclasses import dataclass
from typing import Any

from gimv.scheduler.cluster.connection import POLL_SECONDS, Connection
from gimv.scheduler.cluster.session import deadline
from gimv.tasks.errors import WorkerLostError
from gimv.tasks.worker import dask_internals

LEAST_SECONDS = 2.0  # four heartbeats
LEAST_SHARE = 1 / 12  # of the deadline
MARGIN = 2  # times the longest silence that a worker has come back from in time
MEMORY_SECONDS = 60  # in which that silence is mostly forgotten
PING_SECONDS = 1.0


@dataclass
class _Pulse:
    looked: float
    heartbeat: float = 0.0  # on the scheduler's clock
    unheard: float = 0.0
    unanswered: float = 0.0
    longest: float = 0.0
    pinged: float = 0.0
    ping: Pending[bool] | None = None
    silent: bool = False

    @property
    def silence(self) -> float:
        return max(self.unheard, self.unanswered)

    @property
    def limit(self) -> float:
        return min(max(LEAST_SECONDS, LEAST_SHARE * deadline(), MARGIN * self.longest), deadline())

    def take(self, heartbeat: dask_internals.Heartbeat) -> None:
        now, before = time.monotonic(), self.silence
        tick = min(now - self.looked, 2 * POLL_SECONDS)  # this process may be the one that stalled
        self.longest *= math.exp((self.looked - now) / MEMORY_SECONDS)
        beat = heartbeat.time != self.heartbeat and heartbeat.status == "running"
        ping = self.ping
        answered = not ping or (ping.done() and not ping.exception() and ping.result())
        self.looked, self.heartbeat = now, heartbeat.time
        self.unheard = 0.0 if beat else self.unheard + tick
        self.unanswered = 0.0 if answered else self.unanswered + tick
        if self.silence < before and not self.silent:
            self.longest = max(self.longest, before)
        self.silent &= self.silence >= LEAST_SECONDS / 2


class Liveness:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._pulses: dict[str, _Pulse] = {}
        self._lock = threading.Lock()

    @property
    def silent(self) -> set[str]:
        """Those that were given up, and have not been heard from since."""
        return {address for address, pulse in list(self._pulses.items()) if pulse.silent}

    def look(
        self, addresses: Collection[str], useless: Collection[str] = ()
    ) -> list[WorkerLostError]:
        """Call this often while waiting. The last one not ``useless`` gets the whole deadline."""
        listed = self._connection.ask(dask_internals.heartbeats(self._connection.client))
        gone = [each for each in addresses if each not in listed]
        lost = [WorkerLostError(each, "has left the cluster") for each in gone]
        with self._lock:
            self._pulses = {each: pulse for each, pulse in self._pulses.items() if each in listed}
            for address in (set(addresses) | self.silent) & listed.keys():
                pulse = self._pulses.setdefault(address, _Pulse(time.monotonic()))
                pulse.take(listed[address])
                self._ping(address, pulse)
            for address in set(addresses) & listed.keys():
                pulse = self._pulses[address]
                others = listed.keys() - {address, *useless} - self.silent
                if pulse.silence > (pulse.limit if others else deadline()):
                    pulse.silent = True
                    reason = f"gave no answer for {pulse.silence:.0f} s"
                    if listed[address].status == "paused":
                        reason = "was paused by Dask, for being near its memory limit"
                    lost.append(WorkerLostError(address, reason))
        return lost

    def _ping(self, address: str, pulse: _Pulse) -> None:
        """One at a time, or a stalled worker would collect connections."""
        if (not pulse.ping or pulse.ping.done()) and pulse.looked - pulse.pinged >= PING_SECONDS:
            asked = dask_internals.ping(self._connection.client, address)
            pulse.ping, pulse.pinged = self._connection.start(asked), pulse.looked


class Start:
    """Finds out whether a task, or one that it waits for, has been given a thread."""

    def __init__(self, connection: Connection, key: Any) -> None:
        self._connection, self._key = connection, key
        self._asked: Pending[bool] | None = None

    def is_seen(self) -> bool:
        if (asked := self._asked) and not asked.done():
            return False
        if asked and not asked.exception() and asked.result():
            return True
        connection = self._connection
        self._asked = connection.start(dask_internals.has_thread(connection.client, self._key))
        return False
