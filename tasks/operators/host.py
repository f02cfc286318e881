"""What a method is given that runs on one host, with no plan: its cores, and perhaps a GPU."""

import gc
import tempfile
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np
from dask.utils import format_bytes

from gimv.tasks.arrays import DType, HostArray
from gimv.tasks.building.context import BuildContext
from gimv.tasks.errors import InputError
from gimv.tasks.exchange.hosts import Hosts
from gimv.tasks.graph.store import StoredGraph
from gimv.tasks.system.scratch import available_memory, temporary_root
from gimv.tasks.system.threads import Check, Pool
from gimv.tasks.worker.job import Holding
from gimv.tasks.worker.worker_graph import WorkerGraph

if TYPE_CHECKING:
    from gimv.tasks.devices.gpu.device import GpuDevice

T = TypeVar("T")
Note = Callable[[str, float | None], None]  # for the progress bar: a text, and the fraction done
UNCOUNTED_BYTES = 16 << 20  # less is not worth asking the system what is free
USABLE = 0.95  # of a GPU's free memory: its allocator rounds, and leaves gaps


class Gpu:
    """A worker's GPU, lent to a method, which sets `is_used` unless it stays on the cores."""

    def __init__(
        self, worker_graph: WorkerGraph, holdings: Sequence[Holding], check: Check
    ) -> None:
        self.worker_graph, self.check = worker_graph, check
        self.device = cast("GpuDevice", worker_graph.device)
        self.is_used = False
        self.streamed_bytes = 0  # for the report, if the arcs did not all fit
        private = worker_graph.graph.private
        self._holdings = sorted(holdings, key=lambda holding: holding is private)

    def make_room(self, nbytes: int) -> int:
        """Clear what earlier calls left until so much is free, if it can be. Returns what is.

        The arcs that this GPU built go last, so ask `WorkerGraph.built` for them afterwards.
        """
        counted = sum(holding.device_bytes for holding in self._holdings)
        if USABLE * self.device.free_bytes() < nbytes:
            self.device.trim()
            if self.device.held_bytes() > counted:
                gc.collect()  # a cycle of frames may hold an earlier method's arrays
        while (free := int(USABLE * self.device.free_bytes())) < nbytes and self._holdings:
            self._holdings.pop(0).clear()
            self.device.trim()
        return free


class Host:
    """Vertices are numbered by position, as in a `Context`."""

    def __init__(
        self,
        stored: StoredGraph,
        budget: int | None,
        note: Note | None = None,
        gpu: Gpu | None = None,
    ) -> None:
        self.stored, self.manifest, self.gpu = stored, stored.manifest, gpu
        self.pool = gpu.device.pool if gpu else Pool()
        self.note: Note = note or (lambda text, fraction: None)
        self._budget, self._reserved = budget, 0

    def has_room(self, nbytes: int) -> bool:
        if self._budget is not None:
            return self._reserved + nbytes <= self._budget
        return nbytes < UNCOUNTED_BYTES or self._reserved + nbytes <= available_memory()

    def reserve(self, nbytes: int, purpose: str) -> None:
        if not self.has_room(nbytes):
            limit = "this host has free" if self._budget is None else "--host-memory allows"
            raise InputError(
                f"{purpose} needs {format_bytes(self._reserved + nbytes)} of host memory, which is "
                f"more than {limit}"
            )
        self._reserved += nbytes

    def reserve_for_threads(self, nbytes: int, purpose: str) -> None:
        """So much for each, of as many as there is room for."""
        while self.pool.threads > 1 and not self.has_room(nbytes * self.pool.threads):
            self.pool.threads -= 1
        self.reserve(nbytes * self.pool.threads, purpose)

    def empty(self, count: int, dtype: DType, *, on_disk: bool) -> HostArray:
        if not (on_disk and count):
            return np.empty(count, dtype)
        with tempfile.TemporaryFile(dir=temporary_root()) as file:
            for _ in range(0, count * np.dtype(dtype).itemsize, UNCOUNTED_BYTES):
                file.write(bytes(UNCOUNTED_BYTES))  # a full disk fails here, and not in a kernel
            return np.memmap(file, dtype, "r+", shape=count)


class ShardHost(Host):
    """One of the hosts of a sharded graph, which all run the method at once."""

    def __init__(self, context: BuildContext, hosts: Hosts, stored: StoredGraph) -> None:
        super().__init__(stored, context.memory if context.is_frugal else None)
        self.hosts, self.pool, self.check = hosts, context.pool, context.check


def run_on_shard(
    context: BuildContext, hosts: Hosts, graph: StoredGraph, method: Callable[[Host], T]
) -> T:
    """Every host finds the same."""
    return method(ShardHost(context, hosts, graph))


def run(
    method: Callable[[Host], T], budget: int | None, note: Note | None, graph: StoredGraph
) -> T:
    return method(Host(graph, budget, note))
