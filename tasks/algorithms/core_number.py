"""Core numbers of an undirected graph, by peeling (Matula and Beck 1983).

Let k be the least degree that is left. Remove every vertex of degree k or less, which lowers its
neighbours' degrees, until none is. Those are the vertices with core number k. Loops do not count.
"""

from typing import Any

import numpy as np

from gimv.tasks.operators.advance import push
from gimv.tasks.operators.algorithm import Algorithm, Answer
from gimv.tasks.operators.context import Context
from gimv.tasks.operators.levels import spread
from gimv.tasks.operators.vertices import least, select


class CoreNumber(Algorithm):
    name = "core_number"
    columns = np.dtype([("core_number", "int32")])
    vertex_bytes = 21

    def run(self, graph: Context) -> Answer:
        degree, core = graph.field("degree", "int32", merge="sum"), graph.field("core", "int32")
        left, removed, frontier = map(graph.subset, ("left", "removed", "frontier"))
        arcs, k = graph.degree(), 0

        def begin(v: Any) -> bool:
            degree[v] = arcs[v]
            return True

        def peel(v: Any, level: Any = 0) -> Any:
            if is_peeled := bool(degree[v] <= k):
                core[v] = k
            return is_peeled

        state = {"degree": degree, "core": core, "removed": removed}
        if resumed := graph.resume(state):
            steps = first = int(resumed["steps"])
            left.become_complement(removed)
        else:
            steps = first = 0
            select(graph.everyone, begin, into=left)
            if graph.manifest.self_loops:
                push(left, lambda u, v, _: -1 if u == v else None, into=degree)

        while (lowest := least(left, degree)) is not None:
            if steps > first:
                graph.pause(steps, {**state, "steps": steps})
            k = lowest
            select(left, peel, into=frontier)
            levels = spread(frontier, lambda u, v, _: -1, peel, degree, removed)
            left.become_complement(removed)
            steps += levels.count
            graph.note(steps, levels.vertices)
        return Answer([core], steps)
