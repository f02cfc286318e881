"""Breadth-first search as a job. A vertex's value is its parent's rank, and then its depth."""

from dataclasses import dataclass

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.devices.kernels import Balance, Masks
from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.graph.layout import Block
from gimv.tasks.graph.store import MAX_VERTICES, Manifest
from gimv.tasks.memory.row_cache import RowCache
from gimv.tasks.operators.search import Search
from gimv.tasks.operators.traversal import RowSpec, Traversal, needs
from gimv.tasks.worker.job import Needs
from gimv.tasks.worker.worker_graph import WorkerGraph

VERTEX_BYTES = 15  # the tree, a queue and three bitmaps; or the tree, three masks and the sources


@dataclass(frozen=True, eq=False)
class BfsSpec(RowSpec):
    sources: HostArray  # distinct ranks
    limit: int = MAX_VERTICES
    legacy: bool = False
    balance: Balance | None = None
    name: str = "bfs"

    def needs(self, manifest: Manifest) -> Needs:
        return needs(manifest, 2, VERTEX_BYTES)

    def open(self, worker_graph: WorkerGraph, blocks: tuple[Block, ...]) -> Traversal:
        method = _Legacy if self.legacy else _Frontier
        return method(self, worker_graph, self.cache(worker_graph, blocks))


class _Bfs(Traversal):
    def __init__(self, spec: BfsSpec, worker_graph: WorkerGraph, cache: RowCache) -> None:
        super().__init__(worker_graph, cache, "legacy" if spec.legacy else "bfs")
        self._spec = spec
        self._sources = self.graph.position[spec.sources]
        self._degrees = cache.degrees("out")
        self._tree = self.array("tree", "uint64")
        self.values = self._tree.view(np.uint32).reshape(-1, 2)

    def traverse(self) -> int:
        self.device.fill(self._tree.view(np.int64), -1)
        deepest = self._search()
        self.team.fold(self._tree, "minimum")  # only the worker that found a vertex has its parent
        return deepest + 1

    def conclude(self) -> int:
        tree = self._tree[: self.manifest.connected]
        arcs = self.kernels.finish(tree, self.rank, self._degrees, self._spec.limit)
        return self.edges_of(arcs)

    def _search(self) -> int:
        raise NotImplementedError


class _Frontier(_Bfs):
    def __init__(self, spec: BfsSpec, worker_graph: WorkerGraph, cache: RowCache) -> None:
        super().__init__(spec, worker_graph, cache)
        self._forward = Search(self, "out", self._tree, spec.balance)

    def _search(self) -> int:
        self._forward.front.visited.fill(0)
        list(self._forward.steps(self._sources, self._spec.limit))
        return self._forward.deepest


class _Legacy(_Bfs):
    """Harish and Narayanan 2007, as Rodinia has it: every level looks at every vertex, twice."""

    sides = ("out",)

    def __init__(self, spec: BfsSpec, worker_graph: WorkerGraph, cache: RowCache) -> None:
        super().__init__(spec, worker_graph, cache)
        frontier, updating, visited = (self.array(name, "uint8") for name in Masks._fields[:3])
        self._masks = Masks(frontier, updating, visited, self.device.empty(1, np.uint8))

    def _search(self) -> int:
        masks, sources = self._masks, self.device.upload(self._sources)
        for mask in masks:
            mask.fill(0)
        masks.frontier[sources] = masks.visited[sources] = 1
        self._tree[sources] = NO_VERTEX
        for depth in range(1, self._spec.limit + 1):
            self.check()
            if self.detailed:
                self.note(depth - 1, int(self.device.xp.count_nonzero(masks.frontier)))
            masks.more.fill(0)
            for rows in self.holding.everything(self.sides, self.check):
                self.kernels.legacy_expand(masks, self._tree, rows, depth)
            self.team.fold(masks.updating, "maximum")
            self.kernels.legacy_update(masks)
            if not self.team.to_host(masks.more)[0]:
                return depth - 1
        return self._spec.limit
