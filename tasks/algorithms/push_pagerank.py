"""PageRank by pushing residuals (after Andersen, Chung and Lang 2006).

Each vertex has mass that waits. In a round, those with much for their degree score it, and send
``alpha`` of it along their arcs. Taking and sending are separate steps, and mass is in integers
that are added atomically, so none is lost to a race and every worker has the same.

What reaches a dangling vertex would restart as the first mass did, which only scales the scores.
So it is dropped, and the scores are divided by their total.
"""

from dataclasses import dataclass

import numpy as np

from gimv.tasks.compiler.program import SparseArray
from gimv.tasks.devices.kernels import Weights
from gimv.tasks.devices.mining_kernels import Residuals
from gimv.tasks.graph.layout import Block
from gimv.tasks.graph.store import Manifest
from gimv.tasks.memory.row_cache import RowCache
from gimv.tasks.operators.traversal import RowSpec, Traversal, needs
from gimv.tasks.worker.job import Needs
from gimv.tasks.worker.worker_graph import WorkerGraph

WHOLE = 2**62  # units of mass
VERTEX_BYTES = 45  # five numbers, a queue and three bitmaps
LASTING = ("arrived", "waiting", "scores", "touched", "pending")  # from round to round
ACTIVE_SHARE = 0.5  # of the mean mass for each arc: those below it hold under half of all


@dataclass(frozen=True, eq=False)
class PushSpec(RowSpec):
    alpha: float
    tol: float
    max_rounds: int
    restart: SparseArray | None

    name = "pagerank"

    def needs(self, manifest: Manifest) -> Needs:
        return needs(
            manifest, 2, VERTEX_BYTES, self.weighted * np.dtype(manifest.weight_dtype).itemsize
        )

    def open(self, worker_graph: WorkerGraph, blocks: tuple[Block, ...]) -> Traversal:
        return _Push(self, worker_graph, self.cache(worker_graph, blocks))


class _Push(Traversal):
    """Its one finding is a bound on the scores' total error."""

    sides = ("out",)

    def __init__(self, spec: PushSpec, worker_graph: WorkerGraph, cache: RowCache) -> None:
        super().__init__(worker_graph, cache, "push")
        self._spec = spec
        self._queue = self.array("queue", "uint32")
        numbers = [self.array(name, "int64") for name in Residuals._fields[:2]]
        numbers += [self.array(name, "float64") for name in Residuals._fields[2:4]]
        bitmaps = map(self.bitmap, Residuals._fields[6:])
        self._state = state = Residuals._make(
            [*numbers, cache.out_weights(), cache.degrees("out"), *bitmaps]
        )
        self.values = state.scores.view(np.uint32).reshape(-1, 2)

    def traverse(self) -> int:
        spec, state, weights = self._spec, self._state, Weights.of(self.manifest.weight_dtype)
        arrays = {name: getattr(state, name) for name in LASTING}
        least, scored, first, bound = 0.0, 0.0, 0, 2.0
        if resumed := self.pauses.resumed:
            self.restore(arrays)
            least, scored, first = (resumed[name].item() for name in ("least", "scored", "rounds"))
        else:
            self._seed()
        rounds = first
        while bound >= spec.tol and rounds < spec.max_rounds:
            if rounds > first:
                numbers = {"least": least, "scored": scored, "rounds": rounds}
                self.pauses.offer(rounds, arrays | numbers)
            self.check()
            mass = self.mining.take_residuals(state, spec.alpha, least)
            wave = self.kernels.collect(state.frontier, state.degrees, self._queue)
            for rows in self.holding.active(
                "out", state.frontier, self._queue[: wave.vertices], self.check
            ):
                self.mining.push_residuals(state, rows, wave, weights)
            self.team.fold(state.arrived, "add")
            self.team.fold(state.touched, "bitwise_or")
            scored, rounds = scored + mass.taken, rounds + 1
            self.note(rounds, wave.vertices)
            left = mass.total - (1 - spec.alpha) * mass.taken  # or less, if some was dropped
            to_come = left / (1 - spec.alpha)
            bound = 2 * to_come / (scored + to_come)
            least = ACTIVE_SHARE * left / max(mass.load, 1)
        self.findings, self._scored = (bound,), scored
        return rounds

    def conclude(self) -> None:
        self._state.scores[...] /= self._scored

    def _seed(self) -> None:
        state, restart, vertices = self._state, self._spec.restart, self.manifest.vertices
        for name in LASTING:
            self.device.fill(getattr(state, name), 0)
        if restart is None:
            self.device.fill(state.arrived, WHOLE // vertices)
            self.kernels.match(state.touched, state.degrees, 2**32 - 1, equal=False)
        else:
            places = self.device.upload(self.graph.position[restart.ranks])
            state.arrived[places] = self.device.upload((restart.values * WHOLE).astype(np.int64))
            self.kernels.mark(state.touched, places)
