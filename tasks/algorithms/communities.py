"""Label propagation as LDBC Graphalytics defines it.

All vertices at once take the commonest label among their neighbours, and the least of those that
tie. A neighbour in both directions votes twice. Labels are ranks.
"""

from dataclasses import dataclass

import numpy as np

from gimv.tasks.devices.mining_kernels import LIGHT_ROW
from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.graph.layout import Block
from gimv.tasks.graph.store import Manifest
from gimv.tasks.memory.row_cache import RowCache
from gimv.tasks.operators.traversal import RowSpec, Traversal, needs
from gimv.tasks.worker.job import Needs
from gimv.tasks.worker.worker_graph import WorkerGraph

VERTEX_BYTES = 9  # two labels, and whether they differ


@dataclass(frozen=True)
class CommunitySpec(RowSpec):
    iterations: int

    name = "communities"

    def needs(self, manifest: Manifest) -> Needs:
        return needs(manifest, 1, VERTEX_BYTES)

    def open(self, worker_graph: WorkerGraph, blocks: tuple[Block, ...]) -> Traversal:
        return _Propagation(self.iterations, worker_graph, self.cache(worker_graph, blocks))


class _Propagation(Traversal):
    """Its one finding is whether the last iteration changed nothing."""

    def __init__(self, iterations: int, worker_graph: WorkerGraph, cache: RowCache) -> None:
        super().__init__(worker_graph, cache, "communities")
        self._iterations = iterations
        self._labels, self._chosen = (self.array(name, "uint32") for name in ("labels", "chosen"))
        self.values = self._labels.reshape(-1, 1)
        if "heavy" not in cache.notes:
            degrees = sum(np.diff(cache.offsets(side)) for side in cache.sides)
            cache.notes["heavy"] = int(np.flatnonzero(degrees > LIGHT_ROW).max(initial=-1)) + 1

    def traverse(self) -> int:
        self._labels[...] = self.rank
        labels, chosen = (each[: self.manifest.connected] for each in (self._labels, self._chosen))
        if first := int(self.pauses.resumed.get("iterations", 0)):
            self.restore({"labels": labels})
        done, settled = first, False
        while done < self._iterations and not settled:
            if done > first:
                self.pauses.offer(done, {"iterations": done, "labels": labels})
            self.check()
            self.device.fill(chosen, NO_VERTEX)
            distinct = not done and not self.manifest.directed
            for sides in self.holding.side_by_side(self.check):
                self.mining.vote(sides, self.holding.notes["heavy"], labels, chosen, distinct)
            self.team.fold(chosen, "minimum")
            changed = int(self.device.xp.count_nonzero(labels != chosen))
            done, settled = done + 1, not changed
            self.note(done, changed)
            labels[...] = chosen
        self.findings = (float(settled),)
        return done
