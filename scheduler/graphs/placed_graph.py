"""One graph on one cluster: getting it to every host, and what has been learned about it there."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np

from gimv.scheduler.cluster.session import Session, deadline, threads_for
from gimv.scheduler.graphs import profiles
from gimv.scheduler.graphs.copying import copy_to
from gimv.scheduler.graphs.graph_source import GraphSource
from gimv.scheduler.graphs.sharded_source import Shard, ShardedSource
from gimv.scheduler.planning import costs
from gimv.scheduler.planning.balancer import Balancer, Knowledge
from gimv.scheduler.planning.chooser import Chooser
from gimv.scheduler.planning.costs import Worker
from gimv.scheduler.planning.workload import HostBlocks, Workload
from gimv.tasks.arrays import HostArray
from gimv.tasks.errors import AmnesiaError, SnapshotLostError, WorkerLostError
from gimv.tasks.graph.layout import Block
from gimv.tasks.graph.store import StoredGraph
from gimv.tasks.system.threads import Pool
from gimv.tasks.worker import attaching
from gimv.tasks.worker.attaching import Introduction, Room
from gimv.tasks.worker.spec import Spec

T = TypeVar("T")
REMEMBER_SECONDS = 1.0  # between writes of a profile, which would be felt in a short call
MOST_CHOOSERS = 32  # there is one for each traversal with its options
SHRINK = 0.75  # of what a worker was using when its memory ran out


class PlacedGraph:
    """The workers keep the graph for as long as this object keeps their futures."""

    def __init__(self, graph_source: GraphSource, session: Session) -> None:
        self.graph_source = graph_source
        self.manifest = graph_source.manifest
        self.session = session
        self.lock = threading.Lock()  # for one epoch: planning it, running it and learning from it
        self.direct = True  # until two GPUs fail to map each other's memory
        self.has_blocks: set[tuple[str, str]] = set()  # (address, layout)
        self.row_iterations: Counter[str] = Counter()  # by the layout that would replace rows
        self.sharded = graph_source if isinstance(graph_source, ShardedSource) else None
        self.edition = 0  # of the shards, that the blocks were cut from
        self._shards: list[Shard] = []
        self._known: dict[Any, dict[str, Knowledge]] = {}  # by the balancers of an earlier edition
        self._outsiders: set[str] = set()  # workers whose hosts have no shard
        self._pool = Pool()
        self._anchors: dict[str, Any] = {}
        self._forgotten: list[Any] = []
        self._rooms: dict[str, Room] = {}
        self._blocks: dict[Callable[..., Any], list[tuple[Block, ...]]] = {}  # by cut and shard
        self._balancers: dict[Any, Balancer] = {}
        self._remembered: dict[Balancer, float] = {}  # until when
        self._mapped: dict[str, HostArray] = {}
        self._runs: list[None] = []  # a counter that threads can share
        self._released = False
        session.residents.add(self)

    @property
    def host(self) -> str | None:
        """The client's, if it has the graph."""
        return self.graph_source.local.folder.host if self.graph_source.local else None

    @property
    def may_copy_directly(self) -> bool:
        backends = {room.backend for room in list(self._rooms.values()) if room.backend != "cpu"}
        return self.direct and len(backends) <= 1 and "opencl" not in backends

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Surrounds a run. A release that comes meanwhile waits for the last run to end."""
        self._runs.append(None)
        try:
            yield
        finally:
            self._runs.pop()
            if not self._runs:
                self._forgotten.clear()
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

    def has_tiles(self, spec: Spec) -> bool:
        return any(layout == spec.layout for layout, _ in self._balancers)

    def balancer(self, spec: Spec, present: Sequence[Introduction] = ()) -> Balancer:
        """Rows whose host is no longer ``present`` are first given to others."""
        manifest, sharded = self.manifest, self.sharded
        needs = spec.needs(manifest)
        if sharded:
            sharded.mend(present)
        while spec.cut not in self._blocks or (sharded and sharded.edition != self.edition):
            self._follow_shards()
            self._blocks[spec.cut] = self.graph_source.ask_each(partial(_cut, spec.cut))
        if (spec.layout, needs) not in self._balancers:
            by_shard = self._blocks[spec.cut]
            ends = pairwise(accumulate(map(len, by_shard), initial=0))
            shards = [
                HostBlocks(shard.host, shard.rows, range(*each))
                for shard, each in zip(self._shards, ends, strict=False)
            ]
            blocks = [block for each in by_shard for block in each]
            workload = Workload(blocks, needs, manifest.vertices, manifest.connected, shards)
            kind = Balancer if needs.by_range else Chooser
            choosers = [key for key in self._balancers if not key[1].by_range]
            for key in choosers[:-MOST_CHOOSERS]:
                self._remembered.pop(self._balancers.pop(key), None)
            balancer = kind(workload, self.session.options.cpu_share)
            balancer.known = self._known.pop((spec.layout, needs), {})
            self._balancers[spec.layout, needs] = balancer
        return self._balancers[spec.layout, needs]

    def workers(self, present: Sequence[Introduction], balancer: Balancer) -> list[Worker]:
        """Give the graph to those that lack it, and describe them all for the planner."""
        addresses, met = [worker.address for worker in present], {*self._rooms, *self._outsiders}
        self._attach([each for each in addresses if each not in met], among=addresses)
        if self.sharded:
            present = self._with_shards(present)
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
                    signal_socket=room.signal_socket,
                    threads=threads,
                    rates=costs.prior(worker.kind, threads, balancer.workload),
                    gpu_bytes=min(room.gpu_bytes, options.gpu_memory or room.gpu_bytes),
                    host_bytes=options.host_memory or min(hosts),
                    own_bytes=room.worker_bytes or Worker.own_bytes,
                    cores=worker.cores,
                )
            )
            is_new = balancer.workload.needs.by_range and worker.address not in balancer.known
            if is_new and (known := profiles.recall(_device(worker, present), balancer.workload)):
                balancer.known[worker.address] = known
        return workers

    def give_to(self, address: str) -> None:
        """For work that has no plan."""
        if address not in self._rooms:
            self._attach([address])

    def remember(self, present: Sequence[Introduction], balancer: Balancer) -> None:
        if time.monotonic() < self._remembered.get(balancer, 0):
            return
        self._remembered[balancer] = time.monotonic() + REMEMBER_SECONDS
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
        if address in self._anchors and self._runs:  # the run's snapshot goes with that anchor
            self._forgotten.append(self._anchors[address])
        self._anchors.pop(address, None)
        self._rooms.pop(address, None)
        self.has_blocks = {pair for pair in self.has_blocks if pair[0] != address}

    def fetch(self, buffers: dict[str, str], holders: dict[str, str]) -> HostArray:
        """The bytes of a snapshot, from this host's buffer if there is one. Both are by host."""
        folder = self.graph_source.local and self.graph_source.local.folder
        if not folder or folder.host not in buffers:
            host, buffer = next(iter(buffers.items()))
            return self._call("gimv-fetch", holders[host], attaching.read_buffer, buffer)  # type: ignore[no-any-return]
        name = buffers[folder.host]
        try:
            mapped = self._mapped[name] if name in self._mapped else folder.open(name, np.uint8)
        except FileNotFoundError:
            raise SnapshotLostError(holders[folder.host], "closed too soon") from None
        if name.startswith("buffer") and name not in self._mapped:  # reused, and slow to map
            self._mapped = {each: kept for each, kept in self._mapped.items() if folder.has(each)}
            self._mapped[name] = mapped
        copy = np.empty_like(mapped)
        self._pool.copy(mapped, copy)
        return copy

    def put(self, values: HostArray, address: str) -> tuple[str, Any]:
        """Make a snapshot on that worker's host. Return its name, and the future that keeps it."""
        return self._keep_snapshot(self.session.send(values, address), [address])

    def pass_on(self, buffer: str, holder: str, address: str) -> tuple[str, Any]:
        """As `put`, with a snapshot that the worker ``holder`` has."""
        task = attaching.read_buffer, self.graph_source.name, buffer
        return self._keep_snapshot(
            self.session.submit("gimv-fetch", holder, *task), [address, holder]
        )

    def _keep_snapshot(self, data: Any, needs: Sequence[str]) -> tuple[str, Any]:
        task = attaching.keep_snapshot, self.graph_source.name, data
        kept = self.session.submit("gimv-resume", needs[0], *task)
        return self.session.result(kept, needs, 10 * deadline()), kept

    def _follow_shards(self) -> None:
        """Once rows have moved, only the workers' rates still hold."""
        if self.sharded and self.sharded.edition != self.edition:
            with self.sharded.lock:
                self.edition, self._shards = self.sharded.edition, self.sharded.shards
            self._known |= {key: each.known for key, each in self._balancers.items()}
            self._blocks, self._balancers, self._remembered = {}, {}, {}
            self.has_blocks, self._outsiders, self._rooms = set(), set(), {}

    def _with_shards(self, present: Sequence[Introduction]) -> list[Introduction]:
        hosts = {
            each.address: self._rooms[each.address].host
            for each in present
            if each.address in self._rooms
        }
        for shard in self._shards:
            if shard.host not in hosts.values():
                raise AmnesiaError(shard.address, "has lost its shard of the graph")
        holding = {shard.host for shard in self._shards}
        return [worker for worker in present if hosts.get(worker.address) in holding]

    def _call(self, name: str, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        future = self.session.submit(name, address, function, self.graph_source.name, *arguments)
        return self.session.result(future, [address], 10 * deadline())

    def _attach(
        self, addresses: list[str], shed_run: str | None = None, among: Sequence[str] = ()
    ) -> None:
        """A copy comes from ``among`` the workers present: others may have left between calls."""
        session = self.session
        copies: list[tuple[str, Any]] = []
        while addresses:
            name = self.graph_source.name
            arguments = attaching.attach, name, shed_run
            asked = {each: session.submit("gimv-attach", each, *arguments) for each in addresses}
            for address, future in asked.items():
                if room := session.result(future, [address], deadline()):
                    self._anchors[address], self._rooms[address] = future, room
                    addresses.remove(address)
            if self.sharded:
                self._outsiders.update(addresses)
                return
            if copies and copies[-1][0] in addresses:
                raise WorkerLostError(copies[-1][0], "lost its copy of the graph")
            if not addresses:
                break
            holders = (each for each in among if each in self._rooms)
            holder = None if self.graph_source.local else next(holders, None)
            if not (self.graph_source.local or holder):
                holder = self.graph_source.holder()
            if self.graph_source.name == name:  # else it was lost, and has been built again
                # The others on its host will then find the copy.
                copies.append(
                    (addresses[0], copy_to(session, self.graph_source, holder, addresses[0]))
                )


def _cut(cut: Callable[[StoredGraph, Pool], T], graph: StoredGraph) -> T:
    return cut(graph, Pool())


def _device(worker: Introduction, present: Sequence[Introduction]) -> str:
    """Workers that would have the same rates share a profile."""
    return f"{worker.kind} {worker.model} {threads_for(worker, present)}"
