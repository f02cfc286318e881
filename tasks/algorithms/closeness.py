"""Closeness: how many of the sources reach each vertex, and from how far.

Each source is one search. Without weights, 1,024 can instead go at once, as bits that each vertex
takes from those that point to it. That passes over the graph at every level, so it pays only if
the first few searches prove shallow.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gimv.tasks.algorithms.sssp import ShortestPaths
from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.functions import Field
from gimv.tasks.devices.operator_kernels import SKETCH_BYTES
from gimv.tasks.graph.store import MAX_VERTICES, Manifest, Side
from gimv.tasks.operators.algorithm import SKIPPING_PASSES, Algorithm, Answer
from gimv.tasks.operators.context import Context
from gimv.tasks.operators.lanes import Lanes, Search
from gimv.tasks.operators.search import search
from gimv.tasks.operators.sketches import TARGETS, Sketches
from gimv.tasks.operators.vertices import for_each

SEARCH_BYTES = 65  # for each vertex
PROBES = 8  # single searches, before any go together
LEVEL_SEARCHES = 4  # take about as long as one level of bits
LEAST_TOGETHER = 64  # sources, to be worth the bits' memory


@dataclass(frozen=True, eq=False)
class Closeness(Algorithm):
    """A vertex's ``total`` is of its distances or, if ``harmonic``, of their reciprocals."""

    sources: HostArray | None  # distinct ranks, or every vertex
    harmonic: bool = False

    name = "closeness"
    columns = np.dtype([("total", "float64"), ("reached", "float64")])

    @property
    def _may_share(self) -> bool:
        return not self.weighted and (self.sources is None or len(self.sources) >= LEAST_TOGETHER)

    @property
    def vertex_bytes(self) -> int:
        return SEARCH_BYTES + self._may_share * (2 * SKETCH_BYTES + 13)

    @property
    def sides(self) -> tuple[Side, ...]:
        return ("out",) if self.weighted else ("in", "out")

    def steps(self, manifest: Manifest) -> int:
        return max(manifest.vertices if self.sources is None else len(self.sources), 1)

    def passes(self, manifest: Manifest) -> float:
        return super().passes(manifest) if self.weighted else SKIPPING_PASSES

    def run(self, graph: Context) -> Answer:
        tallies = {name: graph.field(name, "float64", 0) for name in ("total", "reached")}
        sources = graph.positions(slice(None) if self.sources is None else self.sources)
        sources, done, deepest = sources[sources < graph.manifest.connected], 0, 0
        if resumed := graph.resume(tallies):
            done, deepest = int(resumed["sources"]), int(resumed["deepest"])
        lanes, first = Lanes(graph, self._from_one, tallies, SEARCH_BYTES), done
        while batch := len(sources[done : done + TARGETS]):
            if done > first:
                graph.pause(done, {**tallies, "sources": done, "deepest": deepest})
            if self._may_share and done >= PROBES and batch > LEVEL_SEARCHES * deepest:
                self._from_many(graph, sources[done : done + batch], **tallies)
                graph.note(done := done + batch, 0)
            else:
                is_probing = self._may_share and done < PROBES
                depths = lanes.search(sources[: PROBES if is_probing else None], done)
                done, deepest = done + len(depths), max(deepest, *depths)
        return Answer(list(tallies.values()), max(len(sources), 1))

    def _from_one(self, graph: Context, total: Field, reached: Field) -> Search:
        """Without weights, the search returns its depth."""
        shortest, harmonic = ShortestPaths(graph) if self.weighted else None, self.harmonic

        def add_all(one: HostArray) -> int:
            start = int(one[0])

            def add(v: Any, distance: Any) -> None:
                if v != start:
                    reached[v] += 1
                    if distance > 0:
                        total[v] += 1 / distance if harmonic else distance

            if shortest:
                distance = shortest.distance
                for_each(shortest.measure_from(one), lambda v: add(v, distance[v]))
                return 0
            tree = graph.field("tree", "int64", -1)
            deepest = search(graph, tree, one, MAX_VERTICES, None)
            graph.peers.fold_least(tree.array.view("uint64"))  # only the finder has the depth
            for_each(graph.everyone, lambda v: add(v, tree[v] >> 32) if tree[v] >= 0 else None)
            return deepest

        return add_all

    def _from_many(self, graph: Context, sources: HostArray, total: Field, reached: Field) -> None:
        sketches, known = Sketches(graph, exact=True), np.zeros(graph.manifest.connected)
        totals, distance = graph.on_host(total.array), 0
        sketches.seed_targets(sources)
        while len((grown := sketches.measure())[0]):
            vertices, sizes = grown
            if distance:
                worth = 1 / distance if self.harmonic else distance
                totals[vertices] += worth * (sizes - known[vertices])
            known[vertices], distance = sizes, distance + 1
            sketches.unite("in")
        graph.put_back(totals, total.array)
        known[sources] -= 1
        counts = graph.on_host(reached.array)
        counts[: len(known)] += known
        graph.put_back(counts, reached.array)
