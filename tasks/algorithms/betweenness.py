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
from gimv.tasks.operators.advance import push
from gimv.tasks.operators.algorithm import Algorithm, Answer
from gimv.tasks.operators.context import Context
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

    def run(self, graph: Context) -> Answer:
        paths, dependency = (graph.field(name, "float64", 0, "sum") for name in ("paths", "owed"))
        score, reached = graph.field("score", "float64", 0), graph.subset("reached")
        shortest = ShortestPaths(graph) if self.weighted else None
        distance = shortest.distance if shortest else graph.field("distance", "uint32")
        waiting = graph.field("waiting", "int32", 0, "sum") if shortest else distance
        source = lost = first = 0

        def precedes(u: Any, v: Any, weight: Any) -> Any:
            return distance[u] + weight == distance[v] and distance[u] < distance[v]

        def set_depth(v: Any, level: Any = 0) -> bool:
            distance[v] = level
            return True

        def count_off(u: Any, v: Any, weight: Any) -> Any:
            return -1 if precedes(u, v, weight) else None

        def share(w: Any, v: Any, weight: Any) -> Any:
            return paths[v] / paths[w] * (1 + dependency[w]) if precedes(v, w, weight) else None

        def add_to_score(v: Any) -> None:
            score[v] += 0 if v == source else dependency[v]
            paths[v] = dependency[v] = 0

        sources = graph.positions(slice(None) if self.sources is None else self.sources)
        sources = sources[sources < graph.manifest.connected]
        if resumed := graph.resume({"score": score}):
            first, lost = int(resumed["sources"]), int(resumed["lost"])
        for done in range(first, len(sources)):
            if done > first:
                graph.pause(done, {"score": score, "sources": done, "lost": lost})
            source, start = int(sources[done]), graph.subset("start", sources[done : done + 1])
            paths.array[source] = ONE_PATH
            reached.reset()
            if shortest:
                reachable = shortest.measure_from(sources[done : done + 1])
                push(reachable, precedes, into=waiting)
                levels = spread(start, count_off, lambda v, _: waiting[v] == 0, waiting, reached)
                levels.forward(lambda u, v, w: paths[u] if precedes(u, v, w) else None, into=paths)
                lost += len(reachable) - levels.vertices
            else:
                for_each(start, set_depth)
                levels = spread(start, lambda u, v, _: paths[u], set_depth, paths, reached)
            levels.backward(share, into=dependency)
            for_each(reached, add_to_score)
            graph.note(done + 1, levels.vertices)
        return Answer([score], max(len(sources), 1), {"lost": lost})
