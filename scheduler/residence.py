"""One graph on one cluster: getting it to every host, and what has been learned about it there."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from gimv.scheduler import costs, profiles
from gimv.scheduler.balancer import Balancer
from gimv.scheduler.costs import Worker
from gimv.scheduler.session import Session, deadline, threads_for
from gimv.scheduler.workload import Workload
from gimv.tasks import visit
from gimv.tasks.arrays import HostArray, chunks
from gimv.tasks.errors import SnapshotLostError, WorkerLostError
from gimv.tasks.job import Spec
from gimv.tasks.layout import Block
from gimv.tasks.store import StoredGraph
from gimv.tasks.threads import Pool
from gimv.tasks.visit import Introduction, Room

COPY_BYTES = 64 << 20  # of a graph, on their way to another host at once
SHRINK = 0.75  # of what a worker was using when its memory ran out


class Residence:
    """The workers keep the graph for as long as this object keeps their futures."""

    def __init__(self, graph: StoredGraph, session: Session) -> None:
        self.graph = graph
        self.session = session
        self.host = graph.folder.host
        self.lock = threading.Lock()  # for one epoch: planning it, running it and learning from it
        self.direct = True
        self.has_blocks: set[tuple[str, str]] = set()  # (address, layout)
        self._pool = Pool()
        self._anchors: dict[str, Any] = {}
        self._rooms: dict[str, Room] = {}
        self._blocks: dict[Callable[..., Any], tuple[Block, ...]] = {}
        self._balancers: dict[Any, Balancer] = {}
        self._mapped: dict[str, HostArray] = {}
        self._runs: list[None] = []  # a counter that threads can share
        self._released = False
        session.residents.add(self)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Surrounds a run. A release that comes meanwhile waits for the last run to end."""
        self._runs.append(None)
        try:
            yield
        finally:
            self._runs.pop()
            if self._released:
                self.release()

    def release(self) -> None:
        self._released = True
        if self._runs:
            return
        self.has_blocks = set()
        while self._anchors:
            self._anchors.popitem()[1].release()
        self._rooms.clear()
        self._mapped.clear()

    def balancer(self, spec: Spec) -> Balancer:
        manifest = self.graph.manifest
        needs = spec.needs(manifest)
        if spec.cut not in self._blocks:
            self._blocks[spec.cut] = spec.cut(self.graph, self._pool)
        if (spec.layout, needs) not in self._balancers:
            workload = Workload(
                self._blocks[spec.cut], needs, manifest.vertices, manifest.connected
            )
            self._balancers[spec.layout, needs] = Balancer(workload, self.session.options.cpu_share)
        return self._balancers[spec.layout, needs]

    def workers(self, present: Sequence[Introduction], balancer: Balancer) -> list[Worker]:
        """Give the graph to those that lack it, and describe them all for the planner."""
        self._attach([worker.address for worker in present if worker.address not in self._rooms])
        options, workers = self.session.options, []
        for worker in present:
            room, threads = self._rooms[worker.address], threads_for(worker, present)
            hosts = (
                other.machine_bytes for other in self._rooms.values() if other.host == room.host
            )
            workers.append(
                Worker(
                    address=worker.address,
                    kind=worker.kind,
                    host=room.host,
                    bell=room.bell,
                    threads=threads,
                    rates=costs.prior(worker.kind, threads, balancer.workload),
                    gpu_bytes=min(room.gpu_bytes, options.gpu_memory or room.gpu_bytes),
                    host_bytes=options.host_memory or min(hosts),
                    own_bytes=room.worker_bytes or Worker.own_bytes,
                )
            )
            if worker.address not in balancer.known and (
                known := profiles.recall(_device(worker, present), balancer.workload)
            ):
                balancer.known[worker.address] = known
        return workers

    def remember(self, present: Sequence[Introduction], balancer: Balancer) -> None:
        for worker in present:
            if (known := balancer.known.get(worker.address)) and known.measured:
                profiles.remember(_device(worker, present), balancer.workload, known)

    def shrink(self, worker: Worker, used: int, run: str) -> None:
        """Its memory ran out with ``used`` bytes planned: measure again, and plan for less."""
        self._attach([worker.address], run)
        room, most = self._rooms[worker.address], int(SHRINK * used)
        if worker.kind == "gpu":
            self._rooms[worker.address] = replace(room, gpu_bytes=min(room.gpu_bytes, most))
        else:
            self._rooms[worker.address] = replace(room, worker_bytes=most)

    def forget(self, address: str) -> None:
        self._anchors.pop(address, None)
        self._rooms.pop(address, None)
        self.has_blocks = {pair for pair in self.has_blocks if pair[0] != address}

    def fetch(self, buffers: dict[str, str], holders: dict[str, str]) -> HostArray:
        """The bytes of a snapshot, from this host's buffer if there is one. Both are by host."""
        if self.host not in buffers:
            host, buffer = next(iter(buffers.items()))
            return self._call("gimv-fetch", holders[host], visit.read_buffer, buffer)  # type: ignore[no-any-return]
        name = buffers[self.host]
        if name not in self._mapped:
            try:
                self._mapped[name] = self.graph.folder.open(name, np.uint8)
            except FileNotFoundError:
                raise SnapshotLostError(holders[self.host], "closed too soon") from None
        copy = np.empty_like(self._mapped[name])
        self._pool.copy(self._mapped[name], copy)
        return copy

    def _call(self, name: str, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        future = self.session.submit(name, address, function, self.graph.folder.name, *arguments)
        return self.session.result(future, [address], 10 * deadline())

    def _attach(self, addresses: list[str], shed_run: str | None = None) -> None:
        session, name = self.session, self.graph.folder.name
        copies: list[tuple[str, Any]] = []
        while addresses:
            asked = {
                address: session.submit("gimv-attach", address, visit.attach, name, shed_run)
                for address in addresses
            }
            for address, future in asked.items():
                if room := session.result(future, [address], deadline()):
                    self._anchors[address], self._rooms[address] = future, room
                    addresses.remove(address)
            if copies and copies[-1][0] in addresses:
                raise WorkerLostError(copies[-1][0], "lost its copy of the graph")
            if addresses:  # the others on its host will then find the copy
                copies.append((addresses[0], self._copy_to(addresses[0])))

    def _copy_to(self, address: str) -> Any:
        """Return the future that keeps the copy until a worker has attached to it."""
        session, folder = self.session, self.graph.folder
        files = {name: folder.open(name, np.uint8) for name in self.graph.files}
        sizes = {name: len(data) for name, data in files.items()}
        on_disk = session.options.host_memory is not None
        opened = session.submit("gimv-copy", address, visit.open_copy, folder.name, sizes, on_disk)
        session.result(opened, [address], deadline())
        for name, data in files.items():
            for part in chunks(len(data), COPY_BYTES):
                [sent] = session.client.scatter([data[part.slice]], workers=[address], hash=False)
                self._call("gimv-copy", address, visit.write_copy, name, part.start, sent)
        self._call("gimv-copy", address, visit.finish_copy, self.graph.manifest)
        return opened


def _device(worker: Introduction, present: Sequence[Introduction]) -> str:
    """Workers that would have the same rates share a profile."""
    return f"{worker.kind} {worker.model} {threads_for(worker, present)}"
