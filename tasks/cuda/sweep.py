"""Compiles a sweep program with NVRTC, and launches its kernels."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import cupy
import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span, chunks
from gimv.tasks.cuda.module import NULL, Module, copy, pinned_address, upload
from gimv.tasks.cuda.sources import (
    SPARSE_THREADS,
    SWEEP_THREADS,
    THREADS,
    cached_columns,
    program_source,
)
from gimv.tasks.device import PIECE_BYTES, LooseSweep, Step, Sweep, Vectors
from gimv.tasks.layout import LANES, SLICE, SPARSE, Packed, slice_work
from gimv.tasks.program import Traced

# A shift takes 1 / (SHIFT_DIVISOR * processors) of the work left: large ones first, which load
# few segments, and small ones last, so that the processors finish together.
SHIFT_DIVISOR = 3
MIN_SHIFT_WORK = 1 << 16
UPDATE_BLOCKS_PER_PROCESSOR = 16
UPDATE_BATCH = 4  # vertices for each thread, at least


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
        self._module = Module(program_source(program, shared_bytes))
        self._segment_bytes = cached_columns(program, shared_bytes) * program.value_bytes
        self._module["sweep"].max_dynamic_shared_size_bytes = self._segment_bytes
        self._sums = len(program.terms)
        self._totals = np.frombuffer(
            cupy.cuda.alloc_pinned_memory(8 * self._sums), float, self._sums
        )
        self._device_totals = cupy.ndarray(
            self._sums, float, cupy.cuda.MemoryPointer(cupy.cuda.Memory(8 * self._sums), 0)
        )
        self._updated = cupy.cuda.Event(disable_timing=True)
        self._merged_rows = PIECE_BYTES // program.value_bytes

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
        kernel, sparse_kernel = self._module["sweep"], self._module["sweep_sparse"]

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
        if 0 < len(combined) <= self._merged_rows and (address := pinned_address(partial)):
            # A copy would queue behind the next sweep's blocks, and leave the link idle after them.
            # A large one is copied all the same: wide values would be read in scattered pieces.
            self._module.launch("merge_partial", len(combined), combined, address, len(combined))
            cupy.cuda.get_current_stream().synchronize()
            return
        arrived = cupy.empty_like(combined[: self._merged_rows])
        for part in chunks(len(combined), self._merged_rows):
            copy(partial[part.slice], arrived[: part.size])
            self._module.launch(
                "merge_partial", part.size, combined[part.slice], arrived, part.size
            )

    def update(
        self,
        vectors: Vectors,
        rows: Span,
        arrays: Sequence[DeviceArray],
        scalars: Sequence[float],
        step: Step,
        meanwhile: Callable[[], None],
    ) -> tuple[float, ...]:
        stream, totals = cupy.cuda.get_current_stream(), self._device_totals
        totals.data.memset_async(0, totals.nbytes, stream)
        blocks = min(
            -(-rows.size // (UPDATE_BATCH * THREADS)),
            self._processors * UPDATE_BLOCKS_PER_PROCESSOR,
        )
        arguments = (
            *vectors,
            *rows,
            len(vectors.sent),
            _by_value([array.data.ptr for array in arrays] or [0], "u8"),
            _by_value(scalars, "f8"),
            np.int32(step),
            totals,
        )
        self._module["update"]((max(blocks, 1),), (THREADS,), arguments)
        totals.data.copy_to_host_async(self._totals.ctypes.data, totals.nbytes, stream)
        self._updated.record(stream)
        meanwhile()
        self._updated.synchronize()
        return tuple(self._totals.tolist())
