"""Shortest paths by the near-far method (Davidson, Baxter, Garland and Owens 2014).

Each round relaxes the arcs of the pending vertices that are nearer than a bound. When none is, the
bound moves on by a step that adapts to keep the rounds full. While rounds stay thin, Dijkstra's
method on one core of the host takes over, until its heap has work for the device again.

Parents are found at the end. A vertex's parent is nearer, or as near and stamped earlier, so edges
of weight 0 cannot close a cycle. A vertex's value is its distance, in two words, and that rank.
"""

from dataclasses import dataclass, field

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.devices.cpu.paths import settle_in_order
from gimv.tasks.devices.kernels import UNREACHED, FrontierSize, Paths, Weights
from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.graph.layout import Block
from gimv.tasks.graph.store import Manifest
from gimv.tasks.memory.row_cache import RowCache
from gimv.tasks.operators.traversal import RowSpec, Traversal, needs
from gimv.tasks.worker.job import Needs
from gimv.tasks.worker.worker_graph import WorkerGraph

VERTEX_BYTES = 37  # two distances, a stamp, a queue, three bitmaps and the result
SAMPLED_WEIGHTS = 4096
THIN_LOAD = 1 << 12  # one core does this much in the time that a round takes to start
FULL_LOAD = 1 << 17  # the step grows until the rounds under one bound have this much
REPEATS = 2  # of the whole graph's work under one bound: then the step was far too long
FIRST_PATIENCE = 64  # thin rounds before the host takes over. Doing so copies every distance.
MOST_IN_HEAP = 1 << 15


@dataclass(frozen=True, eq=False)
class SsspSpec(RowSpec):
    sources: HostArray  # distinct ranks
    weighted: bool = field(default=True, init=False)

    name = "sssp"

    def needs(self, manifest: Manifest) -> Needs:
        return needs(manifest, 3, VERTEX_BYTES, np.dtype(manifest.weight_dtype).itemsize)

    def open(self, worker_graph: WorkerGraph, blocks: tuple[Block, ...]) -> Traversal:
        return _NearFar(self, worker_graph, self.cache(worker_graph, blocks))


class _NearFar(Traversal):
    sides = ("out",)

    def __init__(self, spec: SsspSpec, worker_graph: WorkerGraph, cache: RowCache) -> None:
        super().__init__(worker_graph, cache, spec.name)
        self._sources = self.graph.position[spec.sources]
        self._degrees = cache.degrees("out")
        self._queue = self.array("queue", "uint32")
        self._paths = Paths(
            distances=self.array("distances", "int64"),
            frozen=self.array("frozen", "int64"),
            stamps=self.array("stamps", "uint32"),
            improved=self.bitmap("improved"),
            pending=self.bitmap("pending"),
            frontier=self.bitmap("frontier"),
            least=self.device.empty(1, np.int64),
            weights=Weights.of(self.manifest.weight_dtype),
        )
        self.values = cache.scratch("values", 3 * self.manifest.vertices, np.uint32).reshape(-1, 3)
        self._parents = self._paths.frozen.view(np.uint32)[: self.manifest.vertices]  # free by then
        self._stamp = self._rounds = 0

    def traverse(self) -> int:
        paths, sources = self._paths, self.device.upload(self._sources)
        self.device.fill(paths.distances, UNREACHED)
        for array in (paths.stamps, paths.improved, paths.pending):
            self.device.fill(array, 0)
        paths.distances[sources] = 0
        self.kernels.mark(paths.improved, sources)
        patience = 0 if self.team.alone and self.device.kind == "cpu" else FIRST_PATIENCE
        self._step, self._longest_step = self._first_step(), 1e300
        while self._relax_in_rounds(patience) and self._settle_on_host():
            patience = max(2 * patience, FIRST_PATIENCE)
        self._reached = self._find_parents()
        return max(self._rounds, 1)

    def conclude(self) -> int:
        halves = self._paths.distances.view(np.uint32)
        for index, column in enumerate((halves[::2], halves[1::2], self._parents)):
            self.values[:, index] = column
        return self.edges_of(self._reached.arcs)

    def _relax_in_rounds(self, patience: int) -> bool:
        """Return whether work is left, which is when ``patience`` rounds have been thin."""
        paths, bound, under_bound, thin = self._paths, 0, 0, 0
        while True:
            self.check()
            wave = self._select(bound if thin < patience else 0)
            if not wave.vertices:
                least = int(self.team.to_host(paths.least)[0])
                if least == UNREACHED or thin >= patience:
                    return least != UNREACHED
                bound, under_bound = self._next_bound(least, under_bound), 0
                continue
            with self.device.phase("relax"):
                for rows in self.holding.active(
                    "out", paths.frontier, self._queue[: wave.vertices], self.check
                ):
                    self.kernels.relax(paths, rows, wave)
            if not self.team.alone:
                mine = self.kernels.collect(paths.improved, self._degrees, self._queue)
                self.team.lower(paths.distances, paths.improved, self._queue[: mine.vertices])
            self._rounds += 1
            self.note(self._rounds, wave.vertices)
            under_bound += wave.load
            if under_bound > REPEATS * (self.manifest.arcs + self.manifest.vertices):
                self._step = self._longest_step = self._step / 8
                bound, under_bound = 0, 0
            thin = thin + 1 if wave.load < THIN_LOAD else max(thin - wave.load // THIN_LOAD, 0)

    def _select(self, bound: int) -> FrontierSize:
        self._stamp += 1
        self._paths.least.fill(UNREACHED)
        self.kernels.select(self._paths, self._stamp, bound)
        return self.kernels.collect(self._paths.frontier, self._degrees, self._queue)

    def _first_step(self) -> float:
        """About the distance in which a vertex finds one neighbour."""
        weights, manifest = self.holding.nearest_weights("out"), self.manifest
        sample = np.sort(self.on_host(weights[:: len(weights) // SAMPLED_WEIGHTS + 1].copy()))
        typical = float(sample[sample > 0][np.count_nonzero(sample) // 2]) if sample.any() else 1.0
        return typical * manifest.connected / max(manifest.arcs, 1)

    def _next_bound(self, least: int, load: int) -> int:
        """``load`` was under the last bound. Too short a step starves; too long repeats work."""
        if load < FULL_LOAD:
            self._step = min(2 * self._step, self._longest_step)
        elif load > max(self.manifest.arcs // 8, 4 * FULL_LOAD):
            self._step /= 2
        if self._paths.weights is Weights.INT64_WEIGHTS:
            return min(least + 1 + int(self._step), UNREACHED)
        with np.errstate(over="ignore"):
            return int((np.int64(least).view(np.float64) + self._step).view(np.int64)) + 1

    def _settle_on_host(self) -> bool:
        """Every worker does the same, so they need no exchange. Return whether work is left."""
        paths, most = self._paths, min(MOST_IN_HEAP, self.manifest.vertices // 16 + 16)
        arrays = paths.distances, paths.stamps, paths.pending
        distances, stamps, pending = copies = list(map(self.on_host, arrays))
        with self.device.phase("dijkstra on the host"):
            latest = settle_in_order(
                self.graph.outgoing, paths.weights, distances, stamps, pending, most, self.check
            )
        self._stamp = max(self._stamp, latest)
        for copy, array in zip(copies, arrays, strict=True):
            self.put_back(copy, array)
        return bool(pending.any())

    def _find_parents(self) -> FrontierSize:
        paths, parents = self._paths, self._parents
        self.device.fill(parents, NO_VERTEX)
        self.kernels.match(paths.frontier, paths.stamps, 0, equal=False)
        wave = self.kernels.collect(paths.frontier, self._degrees, self._queue)
        with self.device.phase("parents"):
            for rows in self.holding.active(
                "out", paths.frontier, self._queue[: wave.vertices], self.check
            ):
                self.kernels.adopt(paths, rows, wave, self.rank, parents)
        self.team.fold(parents, "minimum")
        return wave
