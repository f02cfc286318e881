"""A worker's GPU as a `Device`."""

from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from gimv.tasks.arrays import DeviceArray, DType, HostArray
from gimv.tasks.cuda.build import CudaBuild
from gimv.tasks.cuda.forest import CudaForest
from gimv.tasks.cuda.module import Module
from gimv.tasks.cuda.sources import graph_source
from gimv.tasks.cuda.sweep import CudaSweep
from gimv.tasks.device import Kind
from gimv.tasks.program import Traced
from gimv.tasks.strands import Strands
from gimv.tasks.threads import Pool

MIN_PINNED_BYTES = 1 << 16  # the driver stages a smaller copy as fast by itself


class CudaDevice:
    kind: Kind = "gpu"
    xp = cupy

    def __init__(self) -> None:
        cupy.cuda.runtime.memGetInfo()  # fails here if the driver or the card cannot be used
        self.pool = Pool()
        self._module = Module(graph_source())
        self.build = CudaBuild()
        self.forest = CudaForest(self._module)
        self._compiled: dict[Traced, CudaSweep] = {}

    def compile(self, program: Traced) -> CudaSweep:
        if program not in self._compiled:
            self._compiled[program] = CudaSweep(program)
        return self._compiled[program]

    def pack(self, csr_columns: HostArray, weights: HostArray | None, plan: Strands) -> DeviceArray:
        data = cupy.empty(plan.nbytes, np.uint8)
        self._module.launch(
            "pack",
            len(plan.strands),
            self.upload(csr_columns),
            None if weights is None else self.upload(weights),
            np.int32(0 if weights is None else weights.itemsize // 4),
            self.upload(plan.strands.view(np.uint8)),
            self.upload(plan.slices.view(np.uint8)),
            len(plan.strands),
            data,
        )
        return data

    def free_bytes(self) -> int:
        return int(cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes())

    def trim(self) -> None:
        cupy.get_default_memory_pool().free_all_blocks()

    def upload(self, source: HostArray) -> DeviceArray:
        target = cupy.empty(source.shape, source.dtype)
        self.write(source, target)
        return target

    def write(self, source: HostArray, target: DeviceArray) -> None:
        if target.size:
            target.set(np.ascontiguousarray(source, target.dtype))

    def read(self, source: DeviceArray, target: HostArray) -> None:
        if target.size:
            source.get(out=target)

    def gather(self, source: DeviceArray, order: DeviceArray, target: HostArray) -> None:
        self.read(source.take(order, axis=0), target)

    def empty(self, shape: int | tuple[int, int], dtype: DType) -> DeviceArray:
        return cupy.empty(shape, dtype)

    def fill(self, target: DeviceArray, value: float) -> None:
        target.fill(value)

    def pin(self, array: HostArray) -> Callable[[], None]:
        if array.nbytes < MIN_PINNED_BYTES:
            return lambda: None
        try:
            cupy.cuda.runtime.hostRegister(array.ctypes.data, array.nbytes, 0)
        except cupy.cuda.runtime.CUDARuntimeError:  # a file on disk cannot be pinned
            return lambda: None
        return lambda: cupy.cuda.runtime.hostUnregister(array.ctypes.data)

    def mark(self) -> Any:
        event = cupy.cuda.Event()
        event.record()
        return event

    def seconds(self, start: Any, end: Any) -> float:
        end.synchronize()
        return float(cupy.cuda.get_elapsed_time(start, end)) / 1000
