"""How many vertices each vertex reaches in h steps, for every h (HyperANF, Boldi et al. 2011).

What a vertex reaches in h steps is the union of what its neighbours reach in h - 1. A HyperLogLog
sketch of 128 registers stands for each such set. For exact answers the sketch is instead a bit for
each of 1,024 targets, so that a pass is 1,024 searches at once, in memory that stays bounded.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.devices.operator_kernels import SKETCH_BYTES
from gimv.tasks.graph.store import Manifest
from gimv.tasks.operators.algorithm import Algorithm, Answer
from gimv.tasks.operators.context import Context
from gimv.tasks.operators.sketches import TARGETS, Sketches

EFFECTIVE = 0.9
TALLIES = ("totals", "radii", "pairs", "lacking", "effective")  # the last two in the second growth
Growth = Iterator[tuple[int, HostArray, HostArray]]  # a distance, some vertices, and their gains


@dataclass(frozen=True, eq=False)
class Radius(Algorithm):
    """It finds the ``neighbourhood`` function: how many pairs are within each distance."""

    exact: bool

    name = "radius"
    columns = np.dtype([("radius", "uint32"), ("effective_radius", "float32")])
    vertex_bytes = 2 * SKETCH_BYTES + 21

    def passes(self, manifest: Manifest) -> float:
        return 40  # some ten steps, in which each arc carries a whole sketch

    def run(self, graph: Context) -> Answer:
        """Finding 90% needs the total first. Growing twice takes less memory than a history."""
        resumed, vertices = graph.pauses.resumed, graph.manifest.vertices
        tallies: dict[str, HostArray] = {
            "totals": np.ones(vertices),
            "radii": np.zeros(vertices, np.uint32),
            "pairs": np.zeros(1),
        }
        tallies |= {name: resumed[name] for name in TALLIES if name in resumed}
        balls = _Balls(graph, self.exact, tallies)
        growth = balls.exact_growth() if self.exact else balls.estimated_growth
        if "lacking" not in tallies:
            for distance, grown, gains in growth():
                tallies["totals"][grown] += gains
                tallies["radii"][grown] = distance
                tallies["pairs"] = np.append(tallies["pairs"], gains.sum())
            tallies["lacking"] = EFFECTIVE * tallies["totals"] - 1
            tallies["effective"] = np.zeros(vertices, np.float32)
        lacking, effective = tallies["lacking"], tallies["effective"]
        for distance, grown, gains in growth():
            before = lacking[grown]
            crossing = (before > 0) & (before <= gains)
            effective[grown[crossing]] = distance - 1 + before[crossing] / gains[crossing]
            lacking[grown] -= gains
        columns = [graph.field("grown", "uint32"), graph.field("sizes", "float32")]  # now free
        for values, column in zip((tallies["radii"], effective), columns, strict=True):
            graph.device.write(values, column.array)
        pairs = (vertices + np.cumsum(tallies["pairs"])).tolist()
        return Answer(columns, max(balls.steps, 1), {"neighbourhood": pairs})


class _Balls:
    """The set that each vertex reaches, as the distance grows."""

    def __init__(self, graph: Context, exact: bool, tallies: dict[str, HostArray]) -> None:
        self._graph, self._tallies, self._sketches = graph, tallies, Sketches(graph, exact)
        self.steps = int(graph.pauses.resumed.pop("steps", 0))

    def estimated_growth(self) -> Growth:
        graph, sketches = self._graph, {"old": self._sketches.old, "new": self._sketches.new}
        known = np.zeros(graph.manifest.connected)
        if first := int(graph.pauses.resumed.pop("distance", 0)):
            known = graph.pauses.resumed["known"]
            graph.resume(sketches)
        else:
            self._sketches.seed_everyone()

        def pause(distance: int) -> None:
            place = {"steps": self.steps, "distance": distance, "known": known}
            graph.pause(self.steps, {**self._tallies, **sketches, **place})

        return self._grow(known, first, pause)

    def exact_growth(self) -> Callable[[], Growth]:
        resumed, connected = self._graph.pauses.resumed, self._graph.manifest.connected
        history = [resumed[f"gains-{h}"] for h in range(int(resumed.get("distances", 0)))]
        first = int(resumed.get("targets", 0))
        for start in range(first, connected, TARGETS):
            if start > first:
                state = {f"gains-{h}": each for h, each in enumerate(history)}
                place = {"steps": self.steps, "targets": start, "distances": len(history)}
                self._graph.pause(self.steps, {**state, **place})
            self._sketches.seed_targets(np.arange(start, min(start + TARGETS, connected)))
            for distance, vertices, gains in self._grow(np.zeros(connected), 0, lambda _: None):
                if distance > len(history):
                    history.append(np.zeros(connected, np.uint32))
                history[distance - 1][vertices] += gains.astype(np.uint32)
        return lambda: (
            (h, np.flatnonzero(each), each[each > 0]) for h, each in enumerate(history, 1)
        )

    def _grow(self, known: HostArray, distance: int, between: Callable[[int], None]) -> Growth:
        """``known`` has the sizes before ``distance``, for which the new sketches stand."""
        while True:
            vertices, sizes = self._sketches.measure()
            if not len(vertices):
                return
            gains = np.maximum(sizes - known[vertices], 0)
            known[vertices] += gains
            if distance:
                yield distance, vertices, gains
            distance, self.steps = distance + 1, self.steps + 1
            self._graph.note(self.steps, len(vertices))
            self._sketches.unite()
            between(distance)
