"""Label propagation as LDBC Graphalytics defines it.

All vertices at once take the commonest label among their neighbours, and the least of those that
tie. A neighbour in both directions votes twice. Labels are ranks.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.graph.store import Manifest
from gimv.tasks.operators.algorithm import Algorithm, Answer
from gimv.tasks.operators.context import Context
from gimv.tasks.operators.neighbourhoods import vote
from gimv.tasks.operators.vertices import count


@dataclass(frozen=True, eq=False)
class LabelPropagation(Algorithm):
    """It finds whether the labels have ``settled``."""

    iterations: int

    name = "communities"
    columns = np.dtype([("community", "uint32")])
    vertex_bytes = 9
    sides = ("in", "out")

    def passes(self, manifest: Manifest) -> float:
        return 2 * max(self.iterations, 1)  # counting a vote takes as long as reading it

    def run(self, graph: Context) -> Answer:
        label, chosen = graph.field("label", "uint32"), graph.field("chosen", "uint32")

        def adopt(v: Any) -> bool:
            if changes := bool((chosen[v] != label[v]) & (chosen[v] != NO_VERTEX)):
                label[v] = chosen[v]
            return changes

        label.array[...] = graph.rank.array
        state = {"labels": label.array[: graph.manifest.connected]}
        done = first = int(resumed["iterations"]) if (resumed := graph.resume(state)) else 0
        settled = False
        while done < self.iterations and not settled:
            if done > first:
                graph.pause(done, {"iterations": done, **state})
            vote(graph, label, into=chosen, distinct=not done and not graph.manifest.directed)
            changed = count(graph.everyone, adopt)
            done, settled = done + 1, not changed
            graph.note(done, changed)
        return Answer([label], done, {"settled": settled})
