"""Compiles a sweep program for a GPU, and launches its kernels."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span, chunks
from gimv.tasks.compiler.program import Traced
from gimv.tasks.devices.gpu import transfer
from gimv.tasks.devices.gpu.backend import Backend
from gimv.tasks.devices.gpu.module import Module, address, struct
from gimv.tasks.devices.gpu.sources import (
    PROGRAM_FILES,
    SPARSE_THREADS,
    SWEEP_THREADS,
    THREADS,
    cached_columns,
    program_source,
)
from gimv.tasks.devices.protocol import PIECE_BYTES, Batch, LooseSweep, Step, Sweep, Vectors
from gimv.tasks.devices.rows import Rows
from gimv.tasks.graph.layout import LANES, SLICE, SPARSE, Loose, Packed, slice_work

# A shift takes 1 / (SHIFT_DIVISOR * processors) of the work left: large ones first, which load
# few segments, and small ones last, so that the processors finish together.
SHIFT_DIVISOR = 3
MIN_SHIFT_WORK = 1 << 16
UPDATE_BLOCKS_PER_PROCESSOR = 16
UPDATE_BATCH = 4  # vertices for each thread, at least
WEIGHT_TYPES = None, "int64", "float32", "float64"
STRETCH_LENGTHS = 128, 2048  # rows and arcs that a warp takes at once, at the least and the most
CACHED_HUB_SHARE = 0.1  # of the arcs: with fewer from the hubs, the L1 cache uses that room better
Table = tuple[HostArray, int, int]  # slices, the first one's number, and where addresses count from


def _shifts(slices: HostArray, later_work: int, processors: int) -> list[tuple[int, int, int]]:
    """The first slice, end slice and segment of each, for slices that are sorted by segment."""
    done = np.concatenate([[0], slice_work(slices).cumsum()])
    changes = np.flatnonzero(np.diff(slices["segment"])) + 1
    shifts = []
    for first, stop in pairwise([0, *changes.tolist(), len(slices)]):
        while first < stop:
            left = later_work + done[-1] - done[first]
            work = max(int(left / (SHIFT_DIVISOR * processors)), MIN_SHIFT_WORK)
            end = min(int(done.searchsorted(done[first] + work)), stop)
            shifts.append((first, end, slices["segment"][first]))
            first = end
    return shifts


def _divide(tables: Sequence[Table], processors: int) -> tuple[HostArray, HostArray]:
    """The `Shift` and `SparseRun` records of sweep.cu."""
    shifts, runs = list[tuple[int, ...]](), list[tuple[int, ...]]()
    dense = [slices[: slices["segment"].searchsorted(SPARSE)] for slices, _, _ in tables]
    works = [int(slice_work(slices).sum()) for slices in dense]
    for index, (slices, first, base) in enumerate(tables):
        found = _shifts(dense[index], sum(works[index + 1 :]), processors)
        shifts += [(first + start, first + end, segment, base) for start, end, segment in found]
        if len(slices) > len(dense[index]):
            runs.append((first + len(dense[index]), first + len(slices), base, 0))
    return np.array(shifts, np.int32), np.array(runs, np.int32).reshape(-1, 4)


@cache
def _struct(dtype: str, count: int) -> np.dtype[np.void]:
    return np.dtype([("at", dtype, (count,))])


def _by_value(values: Sequence[Any], dtype: str) -> HostArray:
    """A C struct that holds one array, which a kernel takes by value."""
    return np.array([(values,)], _struct(dtype, len(values)))


class GpuSweep:
    def __init__(self, gpu: Backend, program: Traced) -> None:
        self._gpu, self._processors = gpu, gpu.limits.processors
        self.sweeping = program.sweeping
        self._threads = gpu.limits.block(SWEEP_THREADS)
        self._blocks = self._processors * SWEEP_THREADS // self._threads  # that stay resident
        self._updating, self._rows, self._tiles = (
            Module(gpu, program_source, file, program) for file in PROGRAM_FILES
        )
        self._updating.start_compiling()
        self._cached = cached_columns(gpu.limits, program)
        self._value_bytes = program.value_bytes
        self._segment_bytes = self._cached * program.value_bytes
        self._sums = len(program.terms)
        self._totals = gpu.pinned_array(8 * Batch.MOST_ITERATIONS * self._sums).view(float)
        self._device_totals = gpu.unpooled(self._totals.nbytes)
        self._merged_rows = PIECE_BYTES // program.value_bytes

    def bind_rows(self, rows: Rows, hub_share: float) -> Sweep:
        count, arcs = rows.rows.size, len(rows.columns)
        warps = self._processors * SWEEP_THREADS // LANES
        length = int(np.clip((count + arcs) // warps + 1, *STRETCH_LENGTHS))
        stretches = -(-(count + arcs) // length)
        starts = self._gpu.xp.empty(stretches + 1, np.uint32)
        weight_type = WEIGHT_TYPES.index(None if rows.weights is None else rows.weights.dtype.name)
        csr = struct(
            *map(address, (rows.offsets, rows.columns, rows.weights)),
            *(weight_type, rows.first_arc, rows.rows.start, count, arcs),
            *(address(starts), stretches, length),
        )
        self._rows.launch("divide_rows", len(starts), csr, starts)
        kernel = "sweep_rows", min(self._blocks, stretches), self._threads
        most = min(self._cached, arcs // self._blocks) * (hub_share >= CACHED_HUB_SHARE)

        def sweep(sent: DeviceArray, combined: DeviceArray, _: Any = (rows, starts)) -> None:
            """The last argument keeps the arrays whose addresses ``csr`` has."""
            cached = min(most, len(sent))
            arguments = csr, np.uint32(cached), sent, combined
            self._rows.launch_blocks(*kernel, *arguments, shared_bytes=cached * self._value_bytes)

        return sweep

    def bind(self, blocks: Sequence[Packed]) -> Sweep:
        slices = np.concatenate([np.empty(0, SLICE), *(block.slices for block in blocks)])
        starts = np.array([block.data.data.ptr for block in blocks], np.int64)
        slices["address"] += starts.repeat([len(block.slices) for block in blocks])
        slices = slices[slices["segment"].argsort(kind="stable")]
        table = transfer.upload(self._gpu, slices.view(np.uint8))
        launch = self._schedule([(slices, 0, 0)])
        return lambda sent, combined: launch(table, None, sent, combined)

    def bind_loose(self, blocks: Sequence[Loose]) -> LooseSweep:
        """The whole batch is read as one table, in which only the blocks' own tables are used."""
        launch = self._schedule(
            [(block.slices, block.table_at // SLICE.itemsize, block.at) for block in blocks]
        )
        return lambda data, sent, combined: launch(data, data, sent, combined)

    def _schedule(self, tables: Sequence[Table]) -> Callable[..., None]:
        gpu, (listed, sparse) = self._gpu, _divide(tables, self._blocks)
        shifts, runs = transfer.upload(gpu, listed), transfer.upload(gpu, sparse)
        ticket, longest = gpu.xp.zeros(1, np.uint32), (sparse[:, 1] - sparse[:, 0]).max(initial=0)
        count, threads = np.int32(len(listed)), gpu.limits.block(SPARSE_THREADS)
        run_blocks = -(-int(longest) * LANES // threads)
        sweep_dense = partial(
            self._tiles.launch_blocks,
            *("sweep", min(len(listed), self._blocks), self._threads),
            shared_bytes=self._segment_bytes,
        )
        sweep_sparse = partial(
            self._tiles.launch_blocks,
            *("sweep_sparse", len(sparse) * run_blocks, threads),
        )
        self._tiles.compiled()  # so that no sweep's time includes it

        def launch(table: Any, data: Any, sent: DeviceArray, combined: DeviceArray) -> None:
            sweep_dense(table, shifts, count, ticket, data, sent, np.int32(len(sent)), combined)
            sweep_sparse(table, runs, np.uint32(run_blocks), data, sent, combined)

        return launch

    def merge(self, combined: DeviceArray, partial: DeviceArray) -> None:
        gpu, is_small = self._gpu, 0 < len(combined) <= self._merged_rows
        may_read = is_small and gpu.maps_memory and isinstance(partial, np.ndarray)
        if may_read and (pinned := gpu.pinned_address(partial)):
            # A copy would queue behind the next sweep's blocks, and leave the link idle after them.
            # A large one is copied all the same: wide values would be read in scattered pieces.
            self._updating.launch("merge_partial", len(combined), combined, pinned, len(combined))
            gpu.stream.synchronize()
            return
        arrived = gpu.xp.empty_like(combined[: self._merged_rows])
        for part in chunks(len(combined), self._merged_rows):
            transfer.write(gpu, partial[part.slice], arrived[: part.size])
            self._updating.launch(
                "merge_partial", part.size, combined[part.slice], arrived, part.size
            )

    def update(
        self,
        vectors: Vectors,
        rows: Span,
        arrays: Sequence[DeviceArray],
        scalars: Sequence[float],
        step: Step,
    ) -> tuple[float, ...]:
        return self._run(vectors, rows, arrays, scalars, step, Batch(1), lambda: None)[0]

    def iterate(
        self,
        vectors: Vectors,
        arrays: Sequence[DeviceArray],
        scalars: Sequence[float],
        batch: Batch,
        sweep: Callable[[], object],
    ) -> list[tuple[float, ...]]:
        rows = Span(0, len(vectors.values))
        return self._run(vectors, rows, arrays, scalars, Step.ASSIGN, batch, sweep)

    def _run(
        self,
        vectors: Vectors,
        rows: Span,
        arrays: Sequence[DeviceArray],
        scalars: Sequence[float],
        step: Step,
        batch: Batch,
        sweep: Callable[[], object],
    ) -> list[tuple[float, ...]]:
        """Each iteration has its own row of the totals, where the next one reads them."""
        stream, totals, row_bytes = self._gpu.stream, address(self._device_totals), 8 * self._sums
        stream.clear(totals, batch.iterations * row_bytes)
        blocks = min(
            -(-rows.size // (UPDATE_BATCH * THREADS)),
            self._processors * UPDATE_BLOCKS_PER_PROCESSOR,
        )
        common = (
            *vectors,
            *rows,
            len(vectors.sent),
            _by_value([array.data.ptr for array in arrays] or [0], "u8"),
            _by_value(scalars, "f8"),
            np.int32(step),
        )
        kernel = "update", max(blocks, 1), self._gpu.limits.block(THREADS)
        gate, previous = (np.int32(batch.gate), float(batch.floor)), 0
        for mine in range(totals, totals + batch.iterations * row_bytes, row_bytes):
            sweep()
            self._updating.launch_blocks(*kernel, *common, previous, *gate, mine)
            previous = mine
        stream.copy(totals, self._totals.ctypes.data, batch.iterations * row_bytes)
        stream.synchronize()
        found = self._totals.reshape(-1, self._sums)[: batch.iterations].tolist()
        return batch.done(list(map(tuple, found)))
