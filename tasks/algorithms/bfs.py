"""Breadth-first search. `gimv.tasks.operators.search` explains how its levels are taken."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.devices.operator_kernels import Balance
from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.graph.store import MAX_VERTICES, Manifest, Side
from gimv.tasks.operators.algorithm import SKIPPING_PASSES, Algorithm, Answer
from gimv.tasks.operators.context import Context
from gimv.tasks.operators.legacy_search import legacy_search
from gimv.tasks.operators.search import search, search_bytes
from gimv.tasks.operators.vertices import totals


@dataclass(frozen=True, eq=False)
class Bfs(Algorithm):
    """A parent is a rank. Both columns are `NO_VERTEX` where there is none."""

    sources: HostArray  # distinct ranks
    limit: int = MAX_VERTICES
    legacy: bool = False
    balance: Balance | None = None
    name: str = "bfs"
    targets: HostArray | None = None  # ranks. Vertices beyond all of them may be left unreached.

    columns = np.dtype([("parent", "uint32"), ("depth", "uint32")])
    vertex_bytes = 15

    @property
    def sides(self) -> tuple[Side, ...]:
        return ("out",) if self.legacy else ("in", "out")

    @property
    def skims(self) -> bool:
        return not self.legacy

    def passes(self, manifest: Manifest) -> float:
        return 1 if self.legacy else SKIPPING_PASSES

    def array_bytes(self, manifest: Manifest) -> tuple[int, int]:
        if self.legacy:
            return super().array_bytes(manifest)
        own, kept = search_bytes(manifest)
        return own + 8 * manifest.vertices, kept + 4 * manifest.vertices  # the tree, and the ranks

    def run(self, graph: Context) -> Answer:
        tree, sources = graph.field("tree", "int64", -1), graph.positions(self.sources)
        targets = None if self.targets is None else graph.positions(self.targets)
        rank, degree, limit = graph.rank, graph.degree(), self.limit

        def name_parent(v: Any) -> Any:
            """Return the arcs that the search has followed from it."""
            depth, parent = tree[v] >> 32, tree[v] & NO_VERTEX
            if parent != NO_VERTEX:
                tree[v] = depth << 32 | rank[parent]
            return degree[v] * ((depth & NO_VERTEX) < limit)

        if self.legacy:
            deepest = legacy_search(graph, tree, sources, limit)
        else:
            deepest = search(graph, tree, sources, limit, self.balance, targets)
        graph.peers.fold_least(tree.array.view("uint64"))  # only the finder has the parent
        if targets is not None and tree.array[graph.device.upload(targets)].min() >= 0:
            limit = deepest  # whose level was not expanded
        arcs = totals(graph.everyone, name_parent)[0]
        return Answer([tree], deepest + 1, traversed_edges=graph.edges_of(arcs))
