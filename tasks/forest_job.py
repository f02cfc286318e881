"""Weak components on one worker, by union-find with sampling (Afforest, Sutton et al. 2018).

The first iteration joins each vertex with two neighbours, which in most graphs already gathers the
largest component. The second joins the vertices outside that tree with all their neighbours: an
edge inside it changes nothing, and an edge that leaves it is seen from its other end. So there are
two iterations whatever the diameter, and most arcs are never read.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span, union
from gimv.tasks.blocks import row_blocks
from gimv.tasks.device import Device, Rows, reordering_bytes
from gimv.tasks.edges import NO_VERTEX
from gimv.tasks.job import Check, Needs
from gimv.tasks.layout import Block
from gimv.tasks.plan import Homes
from gimv.tasks.site import Site
from gimv.tasks.store import MAX_VERTICES, Csr, Manifest, StoredGraph

ITERATIONS = 2
SAMPLED_NEIGHBOURS = 2
SAMPLED_VERTICES = 1024  # to find the largest tree


@dataclass(frozen=True)
class ForestSpec:
    name: str = "components"
    layout: str = "rows"

    cut = staticmethod(row_blocks)

    def needs(self, manifest: Manifest) -> Needs:
        vector_bytes = 8 * (manifest.vertices + manifest.connected) + reordering_bytes(
            manifest.vertices, 4
        )
        return Needs("uint32", 1, vector_bytes, 4 * manifest.vertices, packed=False, by_range=False)

    def residual(self, sums: tuple[float, ...]) -> float:
        return 0.0

    def open(self, site: Site, blocks: tuple[Block, ...]) -> "ForestJob":
        return ForestJob(
            site, site.holding(self.layout, partial(RowShelf, site.device, site.graph, blocks))
        )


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


class RowShelf:
    """One worker's CSR rows. Those that are not resident are uploaded each time they are read."""

    host_bytes = 0

    def __init__(self, device: Device, graph: StoredGraph, blocks: tuple[Block, ...]) -> None:
        self._device = device
        self._graph = graph
        self._blocks = blocks
        self._sides = [graph.incoming, graph.outgoing][: 1 + graph.manifest.directed]
        self.resident: list[Rows] = []
        self._homes = Homes()
        self._rank: DeviceArray | None = None
        _warm_up(device)

    @property
    def device_bytes(self) -> int:
        arrays = [array for rows in self.resident for array in rows[1:]]
        arrays += [] if self._rank is None else [self._rank]
        return sum(array.nbytes for array in arrays) if self._device.kind == "gpu" else 0

    @property
    def held(self) -> frozenset[int]:
        return frozenset(self._homes.blocks)

    @property
    def rank(self) -> DeviceArray:
        if self._rank is None:
            self._rank = self._device.upload(self._graph.rank)
        return self._rank

    def arrange(self, homes: Homes) -> None:
        if homes.resident != self._homes.resident:
            self.resident, self._homes = [], Homes()
            self._device.trim()
            spans = union(self._blocks[index].rows for index in homes.resident)
            self.resident = [self._upload(csr, rows) for csr in self._sides for rows in spans]
        self._homes = homes

    def everything(self, check: Check) -> Iterator[Rows]:
        yield from self.resident
        for index in self._homes.streamed:
            for csr in self._sides:
                check()
                yield self._upload(csr, self._blocks[index].rows)

    def clear(self) -> None:
        self.resident, self._homes, self._rank = [], Homes(), None

    def _upload(self, csr: Csr, rows: Span) -> Rows:
        offsets = csr.offsets[rows.start : rows.stop + 1]
        columns = csr.columns[offsets[0] : offsets[-1]]
        return Rows(rows, self._device.upload(offsets), self._device.upload(columns))


class ForestJob:
    """Every worker grows its own forest, and the one owner joins them after each iteration."""

    def __init__(self, site: Site, shelf: RowShelf) -> None:
        self._device = site.device
        self._kernels = site.device.forest
        self._manifest = site.graph.manifest
        self.holding = shelf
        self.sent = self.combined = site.device.empty((self._manifest.connected, 1), np.uint32)
        self._parents = self.sent.reshape(-1)

    def arrange(self, homes: Homes, spare_device: int, spare_host: int, check: Check) -> None:
        self.holding.arrange(homes)

    def start(self, owned: Span, values: HostArray | None) -> tuple[float, ...]:
        self.values = self._device.empty((self._manifest.vertices, 1), np.uint32)
        self._rank = self.holding.rank
        self._kernels.reset(self._parents)
        return ()

    def sweep(self, iteration: int, check: Check) -> Callable[[], tuple[float, float]]:
        start = self._device.mark()
        if iteration == 0:
            for rows in self.holding.resident:  # needs no atomics, and leaves `link` little to do
                self._kernels.hook(self._parents, rows)
            self._kernels.flatten(self._parents)
            most, skipped = SAMPLED_NEIGHBOURS, NO_VERTEX
        else:
            most, skipped = MAX_VERTICES, self._largest_tree()
        for rows in self.holding.everything(check):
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

    def _seconds(self, start: object, end: object) -> tuple[float, float]:
        return self._device.seconds(start, end), 0.0

    def _largest_tree(self) -> int:
        """Every worker holds the same forest here, so all skip the same tree."""
        spaced = self._parents[:: len(self._parents) // SAMPLED_VERTICES + 1].copy()
        sample = np.empty(len(spaced), np.uint32)
        self._device.read(spaced, sample)
        roots, counts = np.unique(sample, return_counts=True)
        return int(roots[counts.argmax()]) if len(roots) else NO_VERTEX
