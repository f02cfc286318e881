"""PageRank by pushing residuals (after Andersen, Chung and Lang 2006).

Each vertex has mass that waits. In a round, those with much for their degree score it, and send
``alpha`` of it along their arcs. Taking and sending are separate steps, and mass is in integers,
so none is lost to a race and every worker has the same.

What reaches a dangling vertex would restart as the first mass did, which only scales the scores.
So it is dropped, and the scores are divided by their total.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gimv.tasks.compiler.program import SparseArray
from gimv.tasks.graph.store import Manifest
from gimv.tasks.operators.advance import push
from gimv.tasks.operators.algorithm import Algorithm, Answer
from gimv.tasks.operators.context import Context
from gimv.tasks.operators.vertices import select, totals

WHOLE = 2**62  # units of mass
ACTIVE_SHARE = 0.5  # of the mean mass for each arc: those below it hold under half of all


@dataclass(frozen=True, eq=False)
class PushPageRank(Algorithm):
    """It finds a ``bound`` on the scores' total error."""

    alpha: float
    tol: float
    max_rounds: int
    restart: SparseArray | None

    name = "pagerank"
    columns = np.dtype([("score", "float64")])
    vertex_bytes = 53

    def passes(self, manifest: Manifest) -> float:
        return 20

    def run(self, graph: Context) -> Answer:
        arrived, waiting = (
            graph.field("arrived", "int64", 0, "sum"),
            graph.field("waiting", "int64", 0),
        )
        scores, share = graph.field("scores", "float64", 0), graph.field("share", "float64")
        touched, pending, frontier = map(graph.subset, ("touched", "pending", "frontier"))
        degree, out_weight = graph.degree(), graph.wrap(graph.rows.out_weights())
        alpha, least, scored, first, bound = float(self.alpha), 0.0, 0.0, 0, 2.0

        def take(v: Any) -> Any:
            """Return its mass, its load, and what it has scored."""
            mass, load = waiting[v] + arrived[v], degree[v] + 1
            if mass < least * load:
                arrived[v], waiting[v], pending[v] = 0, mass, True
                return mass, load
            arrived[v], waiting[v], pending[v], frontier[v] = 0, 0, False, True
            share[v] = alpha * mass / out_weight[v] if out_weight[v] else 0.0
            scores[v] += mass
            return mass, load, mass

        state = {"arrived": arrived, "waiting": waiting, "scores": scores}
        state |= {"touched": touched, "pending": pending}
        if resumed := graph.resume(state):
            least, scored, first = (resumed[name].item() for name in ("least", "scored", "rounds"))
        elif self.restart is None:
            graph.device.fill(arrived.array, WHOLE // graph.manifest.vertices)
            select(graph.everyone, lambda v: True, into=touched)
        else:
            touched.add(places := graph.device.upload(graph.positions(self.restart.ranks)))
            units = (self.restart.values * WHOLE).astype(np.int64)
            arrived.array[places] = graph.device.upload(units)

        rounds = first
        while bound >= self.tol and rounds < self.max_rounds:
            if rounds > first:
                graph.pause(rounds, {**state, "least": least, "scored": scored, "rounds": rounds})
            frontier.reset()
            mass, load, taken = totals(touched | pending, take)
            touched.reset()
            push(
                frontier,
                lambda u, v, weight: share[u] * weight + 0.5,
                into=arrived,
                changed=touched,
            )
            scored, rounds = scored + taken, rounds + 1
            graph.note(rounds, len(frontier))
            left = mass - (1 - alpha) * taken  # or less, if some was dropped
            to_come = left / (1 - alpha)
            bound = 2 * to_come / (scored + to_come)
            least = ACTIVE_SHARE * left / max(load, 1)
        scores.array /= scored
        return Answer([scores], rounds, {"bound": bound})
