"""A worker's cores as a `Device`."""

import time
from collections.abc import Callable

import numpy as np
import psutil
from distributed.system import MEMORY_LIMIT

from gimv.tasks.arrays import DType, HostArray, Span
from gimv.tasks.cpu.build import CpuBuild
from gimv.tasks.cpu.forest import CpuForest
from gimv.tasks.cpu.pack import pack
from gimv.tasks.cpu.sweep import CpuSweep
from gimv.tasks.device import Kind
from gimv.tasks.program import Traced
from gimv.tasks.strands import Strands
from gimv.tasks.threads import Pool

ROWS_PER_CALL = 1 << 18


class CpuDevice:
    kind: Kind = "cpu"
    xp = np

    def __init__(self) -> None:
        self.pool = Pool()
        self.build = CpuBuild(self.pool)
        self.forest = CpuForest(self.pool)
        self._compiled: dict[Traced, CpuSweep] = {}

    def compile(self, program: Traced) -> CpuSweep:
        if program not in self._compiled:
            self._compiled[program] = CpuSweep(program, self.pool)
        return self._compiled[program]

    def pack(self, csr_columns: HostArray, weights: HostArray | None, plan: Strands) -> HostArray:
        data = np.empty(plan.nbytes, np.uint8)
        pack(csr_columns, weights, plan, data)
        return data

    def free_bytes(self) -> int:
        return int(min(psutil.virtual_memory().available, MEMORY_LIMIT))

    def trim(self) -> None:
        pass

    def upload(self, source: HostArray) -> HostArray:
        view = source.view()
        view.flags.writeable = False  # Numba compiles anew for each mix of writable arguments
        return view

    def write(self, source: HostArray, target: HostArray) -> None:
        self.pool.copy(source, target)

    def read(self, source: HostArray, target: HostArray) -> None:
        self.pool.copy(source, target)

    def gather(self, source: HostArray, order: HostArray, target: HostArray) -> None:
        self.pool.over(
            lambda part: source.take(order[part.slice], 0, target[part.slice], mode="clip"),
            Span(0, len(order)),
            ROWS_PER_CALL,
        )

    def empty(self, shape: int | tuple[int, int], dtype: DType) -> HostArray:
        return np.empty(shape, dtype)

    def fill(self, target: HostArray, value: float) -> None:
        self.pool.over(
            lambda part: target[part.slice].fill(value), Span(0, len(target)), 4 * ROWS_PER_CALL
        )

    def pin(self, array: HostArray) -> Callable[[], None]:
        return lambda: None

    def mark(self) -> float:
        return time.perf_counter()

    def seconds(self, start: float, end: float) -> float:
        return end - start
