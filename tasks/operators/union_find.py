"""Weak components on one worker, by union-find with sampling (Afforest, Sutton et al. 2018).

The first iteration joins each vertex with two neighbours, which in most graphs already gathers the
largest component. The second joins the vertices outside that tree with all their neighbours: an
edge inside it changes nothing, and an edge that leaves it is seen from its other end. So there are
two iterations whatever the diameter, and most arcs are never read. That is why it has kernels of
its own: spreading labels with the operators would read every arc, once for each step of a path.

A GPU that streams rows samples their resident heads, and brings only the rows outside that tree.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span
from gimv.tasks.devices.protocol import Device, reordering_bytes
from gimv.tasks.devices.rows import Rows
from gimv.tasks.graph.blocks import row_blocks
from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.graph.layout import Block
from gimv.tasks.graph.store import MAX_VERTICES, Manifest
from gimv.tasks.memory.row_cache import RowCache
from gimv.tasks.operators.algorithm import ROUNDING_BYTES, SKIPPING_PASSES
from gimv.tasks.system.threads import Check
from gimv.tasks.worker.job import Homes, Needs
from gimv.tasks.worker.spec import Spec
from gimv.tasks.worker.worker_graph import WorkerGraph

ITERATIONS = 2
SAMPLED_NEIGHBOURS = 2
SAMPLED_VERTICES = 1024  # to find the largest tree


@dataclass(frozen=True)
class ForestSpec(Spec):
    name = "components"
    layout = "rows"
    cut = staticmethod(row_blocks)
    skims = True

    def needs(self, manifest: Manifest) -> Needs:
        vertices = manifest.vertices
        vector_bytes = 8 * (vertices + manifest.connected) + reordering_bytes(vertices, 4)
        vector_bytes += vertices // 4 + ROUNDING_BYTES  # a bitmap beside each side's heads
        return Needs(
            "uint32",
            1,
            vector_bytes,
            4 * vertices,
            packed=False,
            by_range=False,
            skims=True,
            passes=SKIPPING_PASSES,
        )

    def open(self, worker_graph: WorkerGraph, blocks: tuple[Block, ...]) -> "ForestJob":
        return ForestJob(worker_graph, RowCache.at(worker_graph, self.layout, blocks))


def _warm_up(device: Device) -> None:
    """Run each kernel on one vertex, so that no epoch's timing includes compiling it."""
    kernels, parents = device.forest, device.empty(1, np.uint32)
    zero = device.upload(np.zeros(1, np.uint32))
    rows = Rows(Span(0, 1), device.upload(np.arange(2)), zero)
    kernels.reset(parents)
    kernels.hook(parents, rows)
    kernels.link(parents, rows, 1, NO_VERTEX)
    kernels.flatten(parents)
    kernels.label(parents, zero, device.empty(1, np.uint32))


class ForestJob:
    """Every worker grows its own forest, and the one owner joins them after each iteration."""

    def __init__(self, worker_graph: WorkerGraph, cache: RowCache) -> None:
        self._device = worker_graph.device
        self._kernels = worker_graph.device.forest
        self._manifest = worker_graph.graph.manifest
        self.holding = cache
        cache.begin("components", skims=True)
        if not cache.notes.get("is warm"):
            _warm_up(worker_graph.device)
            cache.notes["is warm"] = True

    def arrange(self, homes: Homes, spare_device: int, spare_host: int, check: Check) -> None:
        self.holding.arrange(homes)
        self._resident = [
            rows for side in self.holding.sides if (rows := self.holding.resident(side))
        ]
        self._heads = {
            side: heads
            for side in self.holding.sides
            if (heads := self.holding.heads(side, for_firsts=False))
        }
        self.sent = self.combined = self._vector("parents", self._manifest.connected)
        self._parents = self.sent.reshape(-1)

    def start(self, owned: Span, values: HostArray | None, iteration: int = 0) -> tuple[float, ...]:
        self.values = self._vector("labels", self._manifest.vertices)
        self._rank = self.holding.rank
        self._kernels.reset(self._parents)
        return ()

    def sweep(self, iteration: int, check: Check) -> Callable[[], tuple[float, float]]:
        start = self._device.mark()
        if iteration == 0:
            for rows in self._resident:  # needs no atomics, and leaves `link` little to do
                self._kernels.hook(self._parents, rows)
            for heads in self._heads.values():
                self._kernels.hook_heads(self._parents, heads)
            self._kernels.flatten(self._parents)
            most, skipped = SAMPLED_NEIGHBOURS, NO_VERTEX
        else:
            most, skipped = MAX_VERTICES, self._largest_tree()
        for rows in self._resident:
            self._kernels.link(self._parents, rows, most, skipped)
        for side, heads in list(self._heads.items())[: iteration + 1]:  # one side gives the sample
            self._kernels.link_heads(self._parents, heads, most, skipped)
            if heads.width < most:
                rest = Span(heads.width, most)
                for rows in self.holding.gathered(side, heads.left, check, arcs=rest):
                    self._kernels.link(self._parents, rows, most, skipped)
        return partial(self._seconds, start, self._device.mark())

    def clear(self, rows: Span) -> None:
        pass

    def merge(self, rows: Span, partial: DeviceArray) -> None:
        self._kernels.merge(self._parents, partial.reshape(-1))

    def update(self, iteration: int, sums: tuple[float, ...]) -> tuple[float, ...]:
        self._kernels.flatten(self._parents)
        if iteration + 1 == ITERATIONS:
            self._kernels.label(self._parents, self._rank, self.values.reshape(-1))
        return ()

    def residual(self, sums: tuple[float, ...]) -> float:
        return 0.0

    def _vector(self, name: str, count: int) -> DeviceArray:
        return self.holding.scratch(name, 4 * count).view(np.uint32).reshape(count, 1)

    def _seconds(self, start: object, end: object) -> tuple[float, float]:
        return self._device.seconds(start, end), 0.0

    def _largest_tree(self) -> int:
        """Every worker holds the same forest here, so all skip the same tree."""
        spaced = self._parents[:: len(self._parents) // SAMPLED_VERTICES + 1].copy()
        sample = np.empty(len(spaced), np.uint32)
        self._device.read(spaced, sample)
        roots, counts = np.unique(sample, return_counts=True)
        return int(roots[counts.argmax()]) if len(roots) else NO_VERTEX
