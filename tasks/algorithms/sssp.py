"""Shortest paths by the near-far method (Davidson, Baxter, Garland and Owens 2014).

Each round relaxes the arcs of the pending vertices that are within a bound. When none is, the
bound moves on by a step that adapts to keep the rounds full. While rounds stay thin, Dijkstra's
method on one core of the host takes over, until its heap has work for the device again. A host
with only a shard cannot do that.

With a cutoff or targets, no bound passes the cutoff or the furthest target's distance so far, and
the search ends once all that is pending lies beyond that.

Parents are found at the end. A vertex's parent is nearer, or as near and stamped earlier, so edges
of weight 0 cannot close a cycle.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.expression import select as where
from gimv.tasks.devices.cpu.dijkstra import TOO_FAR
from gimv.tasks.devices.operator_kernels import GREATEST
from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.operators.advance import push
from gimv.tasks.operators.algorithm import Algorithm, Answer
from gimv.tasks.operators.context import Context, VertexSet
from gimv.tasks.operators.serial import dijkstra
from gimv.tasks.operators.vertices import least, select

UNREACHED = GREATEST  # as a float's bits, it is a NaN
THIN_LOAD = 1 << 12  # one core does this much in the time that a round takes to start
FULL_LOAD = 1 << 17  # the step grows until the rounds under one bound have this much
REPEATS = 2  # of the whole graph's work under one bound: then the step was far too long
FIRST_PATIENCE = 64  # thin rounds before the host takes over. Doing so copies every distance.
MOST_IN_HEAP = 1 << 15


@dataclass(frozen=True, eq=False)
class Sssp(Algorithm):
    sources: HostArray  # distinct ranks
    dtype: str  # of the distances: int64 for integer weights, and otherwise float64
    targets: HostArray | None = None  # ranks. Distances beyond all of theirs may be too great.
    cutoff: int = UNREACHED  # and so may those beyond this, which is an int or a float's bits
    weighted: bool = field(default=True, init=False)

    name = "sssp"
    vertex_bytes = 37

    @property
    def columns(self) -> np.dtype[np.void]:
        return np.dtype([("distance", self.dtype), ("parent", "uint32")])  # a rank

    def run(self, graph: Context) -> Answer:
        paths = ShortestPaths(graph)
        targets = None if self.targets is None else graph.positions(self.targets)
        reached = paths.measure_from(graph.positions(self.sources), self.cutoff, targets)
        distance, stamps, extend, rank = paths.distance, paths.stamps, paths.extend, graph.rank

        def as_parent(u: Any, v: Any, weight: Any) -> Any:
            if extend(distance[u], weight) != distance[v]:
                return None
            return rank[u] if distance[u] < distance[v] or stamps[u] < stamps[v] else None

        parent = graph.field("frozen", "uint32", NO_VERTEX, "min")  # which is free by now
        push(reached, as_parent, into=parent)
        edges = graph.edges_of(reached.size.arcs)
        return Answer([distance, parent], max(paths.rounds, 1), traversed_edges=edges)


class ShortestPaths:
    def __init__(self, graph: Context) -> None:
        self._graph, self._is_exact = graph, graph.manifest.weight_dtype == "int64"
        dtype = "int64" if self._is_exact else "float64"
        self.extend = _add_integers if self._is_exact else _add_floats
        self.distance = graph.field("distance", dtype, merge="min")
        self.stamps = graph.field("stamps", "uint32")  # grow with when a distance fell; 0 if never
        self._frozen = graph.field("frozen", dtype)  # the frontier's distances when its round began
        self._sets = [graph.subset(name) for name in ("improved", "pending", "frontier")]
        self._first_step = _typical_step(graph)
        self.rounds = 0

    def measure_from(
        self, sources: HostArray, cutoff: int = UNREACHED, targets: HostArray | None = None
    ) -> VertexSet:
        """Return those that are reached, and no further than the cutoff or the furthest target."""
        graph, stamps, (improved, pending, reached) = self._graph, self.stamps, self._sets
        graph.device.fill(self.distance.array.view(np.int64), UNREACHED)
        graph.device.fill(self.stamps.array, 0)
        self.distance.array[graph.device.upload(sources)] = 0
        improved.reset(sources)
        self._cutoff, self._targets = (
            cutoff,
            None if targets is None else graph.device.upload(targets),
        )
        self._stamp, self._step, self._longest_step = 0, self._first_step, 1e300
        patience = 0 if graph.is_on_cores else FIRST_PATIENCE
        while self._relax_in_rounds(patience if graph.host_has_all else math.inf):
            most = min(MOST_IN_HEAP, graph.manifest.vertices // 16 + 16)
            latest = dijkstra(pending, self.distance, self.stamps, most, cutoff, targets)
            self._stamp = max(self._stamp, latest)
            patience = max(2 * patience, FIRST_PATIENCE)
        distance, reach = self.distance, self._reach()
        select(graph.everyone, lambda v: stamps[v] != 0 and distance[v] <= reach, into=reached)
        return reached

    def _relax_in_rounds(self, patience: float) -> bool:
        """Return whether work is left, which is when ``patience`` rounds have been thin."""
        graph, (improved, pending, frontier) = self._graph, self._sets
        distance, stamps, frozen, extend = self.distance, self.stamps, self._frozen, self.extend
        nothing = bound = -1 if self._is_exact else -1.0
        stamp = under_bound = thin = 0

        def take_if_near(v: Any) -> Any:
            if improved[v]:
                stamps[v], improved[v] = stamp, False
            if is_near := bool(distance[v] <= bound):
                frozen[v] = distance[v]
            pending[v] = not is_near
            return is_near

        while True:
            stamp = self._stamp = self._stamp + 1
            bound = bound if thin < patience else nothing
            select(improved | pending, take_if_near, into=frontier)
            if not (size := frontier.size).vertices:
                nearest, reach = least(pending, distance), self._reach()
                if nearest is None or nearest > reach:
                    return False
                if thin >= patience:
                    return True
                bound, under_bound = min(self._next_bound(nearest, under_bound), reach), 0
                continue
            push(frontier, lambda u, v, w: extend(frozen[u], w), into=distance, changed=improved)
            self.rounds += 1
            graph.note(self.rounds, size.vertices)
            under_bound += size.load
            if under_bound > REPEATS * (graph.manifest.arcs + graph.manifest.vertices):
                self._step = self._longest_step = self._step / 8
                bound, under_bound = nothing, 0
            thin = thin + 1 if size.load < THIN_LOAD else max(thin - size.load // THIN_LOAD, 0)

    def _reach(self) -> float:
        """The greatest distance that may yet be wanted."""
        bits = self._cutoff
        if self._targets is not None:
            bits = min(bits, int(self.distance.array.view(np.int64)[self._targets].max()))
        if self._is_exact:
            return bits
        return math.inf if bits == UNREACHED else float(np.int64(bits).view(np.float64))

    def _next_bound(self, nearest: float, load: int) -> float:
        """``load`` was under the last bound. Too short a step starves; too long repeats work."""
        if load < FULL_LOAD:
            self._step = min(2 * self._step, self._longest_step)
        elif load > max(self._graph.manifest.arcs // 8, 4 * FULL_LOAD):
            self._step /= 2
        return min(nearest + int(self._step), TOO_FAR) if self._is_exact else nearest + self._step


def _add_integers(distance: Any, weight: Any) -> Any:
    return where(weight < TOO_FAR - distance, distance + weight, TOO_FAR)


def _add_floats(distance: Any, weight: Any) -> Any:
    return distance + weight


def _typical_step(graph: Context) -> float:
    """About the distance in which a vertex finds one neighbour."""
    sample = np.sort(graph.on_host(graph.rows.sampled_weights()))
    typical = float(sample[sample > 0][np.count_nonzero(sample) // 2]) if sample.any() else 1.0
    return typical * graph.manifest.connected / max(graph.manifest.arcs, 1)
