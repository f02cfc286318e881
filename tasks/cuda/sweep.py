"""Compiles a sweep program with NVRTC, and launches its kernels."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import cupy
import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span
from gimv.tasks.cuda.module import THREADS, Module
from gimv.tasks.cuda.sources import SWEEP_THREADS, cached_columns, program_source
from gimv.tasks.device import Step, Vectors
from gimv.tasks.layout import SLICE, SPARSE, Packed, slice_work
from gimv.tasks.program import Traced

# A shift takes 1 / (SHIFT_DIVISOR * processors) of the work left: large ones first, which load
# few segments, and small ones last, so that the processors finish together.
SHIFT_DIVISOR = 2.0
MIN_SHIFT_WORK = 1 << 16
UPDATE_BLOCKS_PER_PROCESSOR = 8
FUSED = True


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


def _by_value(values: Sequence[Any], dtype: str) -> HostArray:
    """A C struct that holds one array, which CuPy passes to a kernel by value."""
    return np.array([(values,)], np.dtype([("at", dtype, (len(values),))]))


class CudaSweep:
    def __init__(self, program: Traced) -> None:
        attributes = cupy.cuda.Device().attributes
        shared_bytes = attributes["MaxSharedMemoryPerBlockOptin"]
        self._processors = attributes["MultiProcessorCount"]
        self._module = Module(program_source(program, shared_bytes))
        self._segment_bytes = cached_columns(program, shared_bytes) * program.value_bytes
        self._module["sweep"].max_dynamic_shared_size_bytes = self._segment_bytes
        self._sums = len(program.terms)

    def bind(self, blocks: Sequence[Packed]) -> Callable[[DeviceArray, DeviceArray], None]:
        slices = np.concatenate([np.empty(0, SLICE), *(block.slices for block in blocks)])
        starts = np.array([block.data.data.ptr for block in blocks], np.int64)
        slices["address"] += starts.repeat([len(block.slices) for block in blocks])
        slices = slices[slices["segment"].argsort(kind="stable")]
        dense = int(slices["segment"].searchsorted(SPARSE))
        parts = [slices] if FUSED else [slices[:dense], slices[dense:]]
        launches = [self._prepare(part) for part in parts if len(part)]

        def sweep(sent: DeviceArray, combined: DeviceArray, _: object = blocks) -> None:
            for launch in launches:
                launch(sent, combined)

        return sweep

    def _prepare(self, slices: HostArray) -> Callable[[DeviceArray, DeviceArray], None]:
        shifts = _shifts(slices, self._processors)
        tables = cupy.asarray(slices.view(np.uint8)), cupy.asarray(shifts), np.int32(len(shifts))
        ticket = cupy.zeros(1, np.uint32)
        grid = (min(len(shifts), self._processors),)
        shared = 0 if slices["segment"][0] == SPARSE else self._segment_bytes
        kernel = self._module["sweep"]

        def launch(sent: DeviceArray, combined: DeviceArray) -> None:
            arguments = *tables, ticket, sent, np.int32(len(sent)), combined
            kernel(grid, (SWEEP_THREADS,), arguments, shared_mem=shared)

        return launch

    def merge(self, combined: DeviceArray, partial: HostArray) -> None:
        arrived = cupy.empty_like(combined)
        arrived.set(partial)
        self._module.launch("merge_partial", len(combined), combined, arrived, len(combined))

    def update(
        self,
        vectors: Vectors,
        rows: Span,
        arrays: Sequence[DeviceArray],
        scalars: Sequence[float],
        step: Step,
    ) -> tuple[float, ...]:
        totals = cupy.zeros(self._sums, np.float64)
        self._module.launch(
            "update",
            min(rows.size, self._processors * UPDATE_BLOCKS_PER_PROCESSOR * THREADS),
            *vectors,
            *rows,
            len(vectors.sent),
            _by_value([array.data.ptr for array in arrays] or [0], "u8"),
            _by_value(scalars, "f8"),
            np.int32(step),
            totals,
        )
        return tuple(totals.get().tolist())
