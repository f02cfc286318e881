"""Compiles a sweep program with NVRTC, and launches its kernels."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any

import cupy
import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span, chunks
from gimv.tasks.compiler.program import Traced
from gimv.tasks.devices.gpu.module import (
    NULL,
    Module,
    address,
    copy,
    pinned_address,
    struct,
    upload,
)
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
from gimv.tasks.graph.layout import LANES, SLICE, SPARSE, Packed, slice_work

# A shift takes 1 / (SHIFT_DIVISOR * processors) of the work left: large ones first, which load
# few segments, and small ones last, so that the processors finish together.
SHIFT_DIVISOR = 3
MIN_SHIFT_WORK = 1 << 16
UPDATE_BLOCKS_PER_PROCESSOR = 16
UPDATE_BATCH = 4  # vertices for each thread, at least
WEIGHT_TYPES = None, "int64", "float32", "float64"
STRETCH_LENGTHS = 128, 2048  # rows and arcs that a warp takes at once, at the least and the most
CACHED_HUB_SHARE = 0.1  # of the arcs: with fewer from the hubs, the L1 cache uses that room better


def _shifts(slices: HostArray, processors: int) -> HostArray:
    """Rows of (first slice, end slice, segment, 0), for slices that are sorted by segment."""
    done = np.concatenate([[0], slice_work(slices).cumsum()])
    changes = np.flatnonzero(np.diff(slices["segment"])) + 1
    shifts = []
    for first, stop in pairwise([0, *changes.tolist(), len(slices)]):
        while first < stop:
            work = max(int((done[-1] - done[first]) / (SHIFT_DIVISOR * processors)), MIN_SHIFT_WORK)
            end = min(int(done.searchsorted(done[first] + work)), stop)
            shifts.append((first, end, slices["segment"][first], 0))
            first = end
    return np.array(shifts, np.int32)


@cache
def _struct(dtype: str, count: int) -> np.dtype[np.void]:
    return np.dtype([("at", dtype, (count,))])


def _by_value(values: Sequence[Any], dtype: str) -> HostArray:
    """A C struct that holds one array, which CuPy passes to a kernel by value."""
    return np.array([(values,)], _struct(dtype, len(values)))


class CudaSweep:
    def __init__(self, program: Traced) -> None:
        attributes = cupy.cuda.Device().attributes
        shared_bytes = attributes["MaxSharedMemoryPerBlockOptin"]
        self._processors = attributes["MultiProcessorCount"]
        self._updating, self._rows, self._tiles = (
            Module(partial(program_source, file, program, shared_bytes)) for file in PROGRAM_FILES
        )
        self._updating.start_compiling()
        self._cached = cached_columns(program, shared_bytes)
        self._value_bytes = program.value_bytes
        self._segment_bytes = self._cached * program.value_bytes
        self._sums = len(program.terms)
        count = Batch.MOST_ITERATIONS * self._sums
        self._totals = np.frombuffer(cupy.cuda.alloc_pinned_memory(8 * count), float, count)
        self._device_totals = cupy.cuda.MemoryPointer(cupy.cuda.Memory(8 * count), 0)
        self._merged_rows = PIECE_BYTES // program.value_bytes

    def bind_rows(self, rows: Rows, hub_share: float) -> Sweep:
        count, arcs = rows.rows.size, len(rows.columns)
        warps = self._processors * SWEEP_THREADS // LANES
        length = int(np.clip((count + arcs) // warps + 1, *STRETCH_LENGTHS))
        stretches = -(-(count + arcs) // length)
        starts = cupy.empty(stretches + 1, np.uint32)
        weight_type = WEIGHT_TYPES.index(None if rows.weights is None else rows.weights.dtype.name)
        csr = struct(
            *map(address, (rows.offsets, rows.columns, rows.weights)),
            *(weight_type, rows.first_arc, rows.rows.start, count, arcs),
            *(address(starts), stretches, length),
        )
        self._rows.launch("divide_rows", len(starts), csr, starts)
        kernel, grid = self._rows["sweep_rows"], (min(self._processors, stretches),)
        kernel.max_dynamic_shared_size_bytes = self._segment_bytes
        most = min(self._cached, arcs // self._processors) * (hub_share >= CACHED_HUB_SHARE)

        def sweep(sent: DeviceArray, combined: DeviceArray, _: Any = (rows, starts)) -> None:
            """The last argument keeps the arrays whose addresses ``csr`` has."""
            cached = min(most, len(sent))
            arguments = csr, np.uint32(cached), sent, combined
            kernel(grid, (SWEEP_THREADS,), arguments, shared_mem=cached * self._value_bytes)

        return sweep

    def bind(self, blocks: Sequence[Packed]) -> Sweep:
        slices = np.concatenate([np.empty(0, SLICE), *(block.slices for block in blocks)])
        starts = np.array([block.data.data.ptr for block in blocks], np.int64)
        slices["address"] += starts.repeat([len(block.slices) for block in blocks])
        slices = slices[slices["segment"].argsort(kind="stable")]
        table, launch = upload(slices.view(np.uint8)), self._schedule(slices)
        return lambda sent, combined: launch(table, NULL, sent, combined)

    def bind_loose(self, rows: Span, slices: HostArray, table_at: int) -> LooseSweep:
        launch = self._schedule(slices)
        return lambda data, sent, combined: launch(
            np.uint64(data.data.ptr + table_at), data, sent, combined
        )

    def _schedule(self, slices: HostArray) -> Callable[..., None]:
        dense = int(slices["segment"].searchsorted(SPARSE))
        listed, sparse = (
            _shifts(slices[:dense], self._processors),
            (np.int32(dense), np.int32(len(slices))),
        )
        shifts, count, ticket = upload(listed), np.int32(len(listed)), cupy.zeros(1, np.uint32)
        grid = (min(len(listed), self._processors),)
        sparse_grid = (-(-(len(slices) - dense) * LANES // SPARSE_THREADS),)
        kernel, sparse_kernel = self._tiles["sweep"], self._tiles["sweep_sparse"]
        kernel.max_dynamic_shared_size_bytes = self._segment_bytes

        def launch(table: Any, data: Any, sent: DeviceArray, combined: DeviceArray) -> None:
            if dense:
                arguments = table, shifts, count, ticket, data, sent, np.int32(len(sent)), combined
                kernel(grid, (SWEEP_THREADS,), arguments, shared_mem=self._segment_bytes)
            if sparse_grid[0]:
                sparse_kernel(
                    sparse_grid, (SPARSE_THREADS,), (table, *sparse, data, sent, combined)
                )

        return launch

    def merge(self, combined: DeviceArray, partial: DeviceArray) -> None:
        if 0 < len(combined) <= self._merged_rows and (pinned := pinned_address(partial)):
            # A copy would queue behind the next sweep's blocks, and leave the link idle after them.
            # A large one is copied all the same: wide values would be read in scattered pieces.
            self._updating.launch("merge_partial", len(combined), combined, pinned, len(combined))
            cupy.cuda.get_current_stream().synchronize()
            return
        arrived = cupy.empty_like(combined[: self._merged_rows])
        for part in chunks(len(combined), self._merged_rows):
            copy(partial[part.slice], arrived[: part.size])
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
        stream, totals, row_bytes = (
            cupy.cuda.get_current_stream(),
            self._device_totals,
            8 * self._sums,
        )
        totals.memset_async(0, batch.iterations * row_bytes, stream)
        blocks = min(
            -(-rows.size // (UPDATE_BATCH * THREADS)),
            self._processors * UPDATE_BLOCKS_PER_PROCESSOR,
        )
        kernel, grid = self._updating["update"], (max(blocks, 1),)
        common = (
            *vectors,
            *rows,
            len(vectors.sent),
            _by_value([array.data.ptr for array in arrays] or [0], "u8"),
            _by_value(scalars, "f8"),
            np.int32(step),
        )
        gate, previous = (np.int32(batch.gate), float(batch.floor)), 0
        for mine in range(totals.ptr, totals.ptr + batch.iterations * row_bytes, row_bytes):
            sweep()
            kernel(grid, (THREADS,), (*common, previous, *gate, mine))
            previous = mine
        totals.copy_to_host_async(self._totals.ctypes.data, batch.iterations * row_bytes, stream)
        stream.synchronize()
        found = self._totals.reshape(-1, self._sums)[: batch.iterations].tolist()
        return batch.done(list(map(tuple, found)))
