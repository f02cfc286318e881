"""Betweenness by Brandes' method (2001).

From each source, count the shortest paths to every vertex, level by level. Then go back through the
levels: a vertex's dependency is its share of the paths to each successor w, times 1 + w's own.
With weights the distances come first, and a vertex joins a level once all its predecessors have.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gimv.tasks.algorithms.sssp import ShortestPaths
from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.functions import Field
from gimv.tasks.graph.store import Manifest
from gimv.tasks.operators.advance import push
from gimv.tasks.operators.algorithm import Algorithm, Answer
from gimv.tasks.operators.context import Context
from gimv.tasks.operators.lanes import Lanes, Search
from gimv.tasks.operators.levels import spread
from gimv.tasks.operators.vertices import for_each

ONE_PATH = 2.0**-960  # only ratios matter, and counting from here allows 10^597 paths


@dataclass(frozen=True, eq=False)
class Betweenness(Algorithm):
    """It finds how many vertices were ``lost``, because a weight changed no distance."""

    sources: HostArray | None  # distinct ranks, or every vertex

    name = "betweenness"
    columns = np.dtype([("betweenness", "float64")])

    @property
    def vertex_bytes(self) -> int:
        return 61 if self.weighted else 41

    def steps(self, manifest: Manifest) -> int:
        return max(manifest.vertices if self.sources is None else len(self.sources), 1)

    def run(self, graph: Context) -> Answer:
        state = {"score": graph.field("score", "float64", 0)}
        sources = graph.positions(slice(None) if self.sources is None else self.sources)
        sources, first, lost = sources[sources < graph.manifest.connected], 0, 0
        if resumed := graph.resume(state):
            first, lost = int(resumed["sources"]), int(resumed["lost"])
        lanes, done = Lanes(graph, self._brandes, state, self.vertex_bytes, in_copies=True), first
        while done < len(sources):
            if done > first:
                graph.pause(done, {**state, "sources": done, "lost": lost})
            losses = lanes.search(sources, done)
            done, lost = done + len(losses), lost + sum(losses)
        return Answer([state["score"]], max(len(sources), 1), {"lost": lost})

    def _brandes(self, graph: Context, score: Field) -> Search:
        paths, dependency = (graph.field(name, "float64", 0, "sum") for name in ("paths", "owed"))
        reached = graph.subset("reached")
        shortest = ShortestPaths(graph) if self.weighted else None
        distance = shortest.distance if shortest else graph.field("distance", "uint32")
        waiting = graph.field("waiting", "int32", 0, "sum") if shortest else distance

        def precedes(u: Any, v: Any, weight: Any) -> Any:
            return distance[u] + weight == distance[v] and distance[u] < distance[v]

        def begin(v: Any) -> None:
            distance[v], paths[v] = 0, ONE_PATH

        def set_depth(v: Any, level: Any) -> bool:
            distance[v] = level
            return True

        def count_off(u: Any, v: Any, weight: Any) -> Any:
            return -1 if precedes(u, v, weight) else None

        def share(w: Any, v: Any, weight: Any) -> Any:
            return paths[v] / paths[w] * (1 + dependency[w]) if precedes(v, w, weight) else None

        def add_to_score(v: Any) -> None:
            score[v] += 0 if distance[v] == 0 else dependency[v]
            paths[v] = dependency[v] = 0

        def search(one: HostArray) -> int:
            for_each(start := graph.subset("start", one), begin)
            reached.reset()
            if shortest:
                push(reachable := shortest.measure_from(one), precedes, into=waiting)
                levels = spread(start, count_off, lambda v, _: waiting[v] == 0, waiting, reached)
                levels.forward(lambda u, v, w: paths[u] if precedes(u, v, w) else None, into=paths)
            else:
                levels = spread(start, lambda u, v, _: paths[u], set_depth, paths, reached)
            levels.backward(share, into=dependency)
            for_each(reached, add_to_score)
            return len(reachable) - levels.vertices if shortest else 0

        return search
