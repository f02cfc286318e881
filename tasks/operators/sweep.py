"""Runs a sweep program on one worker."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span
from gimv.tasks.compiler.program import ITERATION, GraphArray, SparseArray, SweepProgram, Traced
from gimv.tasks.devices.protocol import Batch, Step, Vectors, reordering_bytes
from gimv.tasks.graph.blocks import sweep_blocks, swept_row_blocks
from gimv.tasks.graph.layout import Block
from gimv.tasks.graph.store import Manifest, StoredGraph
from gimv.tasks.memory.tile_cache import TileCache
from gimv.tasks.operators.row_sweeps import SweptRows
from gimv.tasks.system.threads import Check, Pool
from gimv.tasks.worker.job import Homes, Needs
from gimv.tasks.worker.spec import Spec
from gimv.tasks.worker.worker_graph import WorkerGraph


def least_sweep_needs(
    manifest: Manifest, dtype: str = "float32", width: int = 1, arrays: int = 0
) -> Needs:
    """For the vectors. With the defaults, no program needs less."""
    itemsize = np.dtype(dtype).itemsize
    value_bytes, array_bytes = width * itemsize, manifest.vertices * arrays * itemsize
    vectors = (manifest.vertices + 2 * manifest.connected) * value_bytes
    passing = reordering_bytes(manifest.vertices, value_bytes)
    return Needs(dtype, width, vectors + array_bytes + passing, array_bytes)


@dataclass(frozen=True)
class SweepSpec(Spec):
    name: str
    traced: Traced
    parameters: tuple[float, ...]
    arrays: tuple[GraphArray | SparseArray, ...]
    sum_names: tuple[str, ...]
    to_residual: Callable[[Any], float]
    gate: int = -1  # the number of `SweepProgram.residual_floor`
    tiled: bool = True  # else it reads the graph's own rows
    rising: str | None = None

    @classmethod
    def of(cls, program: SweepProgram) -> "SweepSpec":
        return cls(
            program.name,
            program.trace(),
            tuple(program.parameters.values()),
            tuple(program.arrays.values()),
            tuple(program.all_sums),
            program.residual,
            list(program.sums).index(program.residual_floor) if program.residual_floor else -1,
            rising=program.rising,
        )

    def for_later_epochs(self) -> "SweepSpec":
        """Only an owner that starts afresh reads the user's arrays, which may be large."""
        return replace(
            self, arrays=tuple(each for each in self.arrays if isinstance(each, GraphArray))
        )

    def on_rows(self) -> "SweepSpec":
        return replace(self, tiled=False)

    @property
    def weight_dtype(self) -> str | None:
        return self.traced.dtype if self.traced.weighted else None

    @property
    def layout(self) -> str:
        return f"{'tiled' if self.tiled else 'row'}-sweep-{self.weight_dtype or 'unweighted'}"

    @property
    def cut(self) -> Callable[[StoredGraph, Pool], tuple[Block, ...]]:
        return sweep_blocks if self.tiled else swept_row_blocks

    def needs(self, manifest: Manifest) -> Needs:
        traced = self.traced
        stored = traced.dtype if self.tiled else manifest.weight_dtype
        return replace(
            least_sweep_needs(manifest, traced.dtype, traced.width, traced.arrays),
            weight_bytes=np.dtype(stored).itemsize if traced.weighted and stored else 0,
            packed=self.tiled,
        )

    def open(self, worker_graph: WorkerGraph, blocks: tuple[Block, ...]) -> "SweepJob":
        if not self.tiled:
            rows = SweptRows.at(worker_graph, self.layout, blocks, weighted=self.traced.weighted)
            return SweepJob(self, worker_graph, rows)
        make = partial(
            TileCache,
            worker_graph.device,
            worker_graph.graph.held_csr("in"),
            blocks,
            self.weight_dtype,
            worker_graph.spill_folder,
        )
        return SweepJob(self, worker_graph, worker_graph.holding(self.layout, make))


class SweepJob:
    def __init__(
        self, spec: SweepSpec, worker_graph: WorkerGraph, cache: TileCache | SweptRows
    ) -> None:
        self._spec = spec
        self._worker_graph = worker_graph
        self._graph = worker_graph.graph
        self._device = worker_graph.device
        self._kernels = worker_graph.device.compile(spec.traced)
        self.holding = cache
        wanted = {
            (source, spec.traced.dtype) for source in spec.arrays if isinstance(source, GraphArray)
        }
        for key in cache.arrays.keys() - wanted:  # the plan leaves no room for another program's
            del cache.arrays[key]
        self.sent = self._vector(worker_graph.graph.manifest.connected)
        self.combined = self._vector(worker_graph.graph.manifest.connected)
        self.clear(Span(0, len(self.combined)))

    def arrange(self, homes: Homes, spare_device: int, spare_host: int, check: Check) -> None:
        self.holding.place(homes, self._kernels, (spare_device, spare_host), check)

    def start(self, owned: Span, values: HostArray | None, iteration: int = 0) -> tuple[float, ...]:
        self._owned = owned
        self._arrays = [self._array(source) for source in self._spec.arrays]
        self.values = self._vector(self._graph.manifest.vertices)
        if values is not None:
            mine = np.empty((owned.size, values.shape[1]), values.dtype)
            self._device.pool.gather(values, self._graph.rank[owned.slice], mine)
            self._device.write(mine, self.values[owned.slice])
        sums = tuple(float(iteration if name == ITERATION else 0) for name in self._spec.sum_names)
        return self._update(sums, Step.INITIAL if values is None else Step.KEEP)

    def sweep(self, iteration: int, check: Check) -> Callable[[], tuple[float, float]]:
        return self.holding.sweep(self.sent, self.combined, check)

    def clear(self, rows: Span) -> None:
        self._device.fill(self.combined[rows.slice], self._spec.traced.identity)

    def merge(self, rows: Span, partial: DeviceArray) -> None:
        self._kernels.merge(self.combined[rows.slice], partial)

    def update(self, iteration: int, sums: tuple[float, ...]) -> tuple[float, ...]:
        return self._update(sums, Step.ASSIGN)

    def iterate(
        self, count: int, tolerance: float | None, sums: tuple[float, ...], check: Check
    ) -> list[tuple[float, ...]]:
        """On a GPU that is alone: up to ``count`` iterations, and none past the tolerance."""
        batch = Batch(count)
        if tolerance:
            gate = self._spec.gate
            batch = Batch(count if gate >= 0 and sums[gate] >= tolerance else 1, gate, tolerance)
        vectors = Vectors(self.values, self.sent, self.combined)
        scalars = (*self._spec.parameters, *sums)
        sweep = partial(self.holding.sweep, self.sent, self.combined, check)
        done = self._kernels.iterate(vectors, self._arrays, scalars, batch, sweep)
        if len(done) < batch.iterations:
            self.clear(Span(0, len(self.combined)))
        return done

    def residual(self, sums: tuple[float, ...]) -> float:
        named = dict(zip(self._spec.sum_names, sums, strict=True))
        return self._spec.to_residual(SimpleNamespace(**named))

    def may_rise(self, sums: tuple[float, ...]) -> bool:
        """Whether a residual that does not fall is still no sign of a stall."""
        name = self._spec.rising
        return name is not None and sums[self._spec.sum_names.index(name)] != 0

    def _update(self, sums: tuple[float, ...], step: Step) -> tuple[float, ...]:
        vectors = Vectors(self.values, self.sent, self.combined)
        scalars = (*self._spec.parameters, *sums)
        return self._kernels.update(vectors, self._owned, self._arrays, scalars, step)

    def _vector(self, length: int) -> DeviceArray:
        return self._device.empty((length, self._spec.traced.width), self._spec.traced.dtype)

    def _array(self, source: GraphArray | SparseArray) -> DeviceArray:
        graph, traced = self._graph, self._spec.traced
        if isinstance(source, GraphArray) and (source, traced.dtype) in self.holding.arrays:
            return self.holding.arrays[source, traced.dtype]
        if isinstance(source, SparseArray):
            array = np.zeros(graph.manifest.vertices, traced.dtype)
            array[graph.position[source.ranks]] = source.values
            return self._device.upload(array)
        return self.holding.arrays.setdefault((source, traced.dtype), self._derive(source))

    def _derive(self, source: GraphArray) -> DeviceArray:
        graph, traced, worker_graph = self._graph, self._spec.traced, self._worker_graph
        if source is GraphArray.RANK:
            return self._device.upload(graph.rank.astype(traced.dtype))
        if source is GraphArray.OUT_WEIGHT and traced.weighted:
            array = np.zeros(graph.manifest.vertices, traced.dtype)
            array[: graph.manifest.connected] = graph.out_weight(weighted=True)
            return self._device.upload(array)
        return worker_graph.degrees("in" if source is GraphArray.IN_DEGREE else "out", traced.dtype)
