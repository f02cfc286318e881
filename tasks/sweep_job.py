"""Runs a sweep program on one worker."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span
from gimv.tasks.blocks import sweep_blocks
from gimv.tasks.device import Step, Vectors, reordering_bytes
from gimv.tasks.job import Check, Needs, nothing
from gimv.tasks.layout import Block
from gimv.tasks.plan import Homes
from gimv.tasks.program import GraphArray, SparseArray, SweepProgram, Traced
from gimv.tasks.shelf import Shelf
from gimv.tasks.site import Site
from gimv.tasks.store import Manifest


@dataclass(frozen=True)
class SweepSpec:
    name: str
    traced: Traced
    parameters: tuple[float, ...]
    arrays: tuple[GraphArray | SparseArray, ...]
    sum_names: tuple[str, ...]
    to_residual: Callable[[Any], float]

    iterates = True
    cut = staticmethod(sweep_blocks)

    @classmethod
    def of(cls, program: SweepProgram) -> "SweepSpec":
        return cls(
            program.name,
            program.trace(),
            tuple(program.parameters.values()),
            tuple(program.arrays.values()),
            tuple(program.sums),
            program.residual,
        )

    def for_later_epochs(self) -> "SweepSpec":
        """Only an owner that starts afresh reads the user's arrays, which may be large."""
        return replace(
            self, arrays=tuple(each for each in self.arrays if isinstance(each, GraphArray))
        )

    @property
    def weight_dtype(self) -> str | None:
        return self.traced.dtype if self.traced.weighted else None

    @property
    def layout(self) -> str:
        return f"sweep-{self.weight_dtype or 'unweighted'}"

    def needs(self, manifest: Manifest) -> Needs:
        traced = self.traced
        itemsize = np.dtype(traced.dtype).itemsize
        exchanged = manifest.connected * traced.value_bytes
        per_vertex = traced.value_bytes + traced.arrays * itemsize
        return Needs(
            traced.dtype,
            traced.width,
            vector_bytes=manifest.vertices * per_vertex
            + 2 * exchanged
            + reordering_bytes(manifest.vertices, traced.value_bytes),
            array_bytes=manifest.vertices * traced.arrays * itemsize,
            weight_bytes=itemsize if traced.weighted else 0,
        )

    def open(self, site: Site, blocks: tuple[Block, ...]) -> "SweepJob":
        make = partial(
            Shelf, site.device, site.graph.incoming, blocks, self.weight_dtype, site.spill_folder
        )
        return SweepJob(self, site, site.holding(self.layout, make))


class SweepJob:
    def __init__(self, spec: SweepSpec, site: Site, shelf: Shelf) -> None:
        self._spec = spec
        self._graph = site.graph
        self._device = site.device
        self._kernels = site.device.compile(spec.traced)
        self.holding = shelf
        wanted = {
            (source, spec.traced.dtype) for source in spec.arrays if isinstance(source, GraphArray)
        }
        for key in shelf.arrays.keys() - wanted:  # the plan leaves no room for another program's
            del shelf.arrays[key]
        self.sent = self._vector(site.graph.manifest.connected)
        self.combined = self._vector(site.graph.manifest.connected)
        self.clear(Span(0, len(self.combined)))

    def arrange(self, homes: Homes, spare_device: int, spare_host: int, check: Check) -> None:
        self.holding.arrange(homes, self._kernels, (spare_device, spare_host), check)

    def start(self, owned: Span, values: HostArray | None) -> tuple[float, ...]:
        self._owned = owned
        self._arrays = [self._array(source) for source in self._spec.arrays]
        self.values = self._vector(self._graph.manifest.vertices)
        if values is not None:
            mine = np.empty((owned.size, values.shape[1]), values.dtype)
            self._device.pool.gather(values, self._graph.rank[owned.slice], mine)
            self._device.write(mine, self.values[owned.slice])
        no_sums = (0.0,) * len(self._spec.sum_names)
        return self._update(no_sums, Step.INITIAL if values is None else Step.KEEP)

    def sweep(self, iteration: int, check: Check) -> Callable[[], tuple[float, float]]:
        return self.holding.sweep(self.sent, self.combined, check)

    def clear(self, rows: Span) -> None:
        self._device.fill(self.combined[rows.slice], self._spec.traced.identity)

    def merge(self, rows: Span, partial: DeviceArray) -> None:
        self._kernels.merge(self.combined[rows.slice], partial)

    def update(
        self, iteration: int, sums: tuple[float, ...], meanwhile: Callable[[], None] = nothing
    ) -> tuple[float, ...]:
        return self._update(sums, Step.ASSIGN, meanwhile)

    def residual(self, sums: tuple[float, ...]) -> float:
        named = dict(zip(self._spec.sum_names, sums, strict=True))
        return self._spec.to_residual(SimpleNamespace(**named))

    def _update(
        self, sums: tuple[float, ...], step: Step, meanwhile: Callable[[], None] = nothing
    ) -> tuple[float, ...]:
        vectors = Vectors(self.values, self.sent, self.combined)
        scalars = (*self._spec.parameters, *sums)
        return self._kernels.update(vectors, self._owned, self._arrays, scalars, step, meanwhile)

    def _vector(self, length: int) -> DeviceArray:
        return self._device.empty((length, self._spec.traced.width), self._spec.traced.dtype)

    def _array(self, source: GraphArray | SparseArray) -> DeviceArray:
        graph, traced = self._graph, self._spec.traced
        if isinstance(source, GraphArray) and (source, traced.dtype) in self.holding.arrays:
            return self.holding.arrays[source, traced.dtype]
        array = np.zeros(graph.manifest.vertices, traced.dtype)
        if isinstance(source, SparseArray):
            array[graph.position[source.ranks]] = source.values
            return self._device.upload(array)
        if source is GraphArray.RANK:
            array[:] = graph.rank
        elif source is GraphArray.IN_DEGREE:
            array[: graph.manifest.connected] = np.diff(graph.incoming.offsets)
        else:
            weighted = traced.weighted and source is GraphArray.OUT_WEIGHT
            array[: graph.manifest.connected] = graph.out_weight(weighted=weighted)
        return self.holding.arrays.setdefault((source, traced.dtype), self._device.upload(array))
