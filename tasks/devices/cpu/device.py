"""A worker's cores as a `Device`."""

import platform
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache, partial
from typing import NoReturn

import numpy as np

from gimv.tasks.arrays import DType, HostArray, Span
from gimv.tasks.compiler.program import Traced
from gimv.tasks.devices.cpu import native_threads
from gimv.tasks.devices.cpu.build import CpuBuild
from gimv.tasks.devices.cpu.forest import CpuForest
from gimv.tasks.devices.cpu.matching import CpuMatching
from gimv.tasks.devices.cpu.operators import CpuOperators
from gimv.tasks.devices.cpu.pack import pack
from gimv.tasks.devices.cpu.sweep import CpuSweep
from gimv.tasks.devices.protocol import MOST_PROGRAMS, Kind
from gimv.tasks.system.cores import CPU_COUNT
from gimv.tasks.system.scratch import available_memory, page_aligned
from gimv.tasks.system.threads import Pool

LINE_BYTES = 64
FILLED_ROWS = 1 << 20


class _InPlace:
    """The CPU's link: a block is swept in the buffer that it was read into."""

    depth = 1

    def send(self, data: HostArray, done: Callable[[], None] | None) -> None:
        self._data, self._done = data, done

    def receive(self) -> HostArray:
        return self._data

    def release(self) -> None:
        if self._done:
            self._done()

    def close(self) -> None:
        pass


class CpuDevice:
    kind: Kind = "cpu"
    model = f"{platform.machine()} x {CPU_COUNT}"
    backend = "cpu"
    xp = np
    host_array = staticmethod(page_aligned)
    pack = staticmethod(pack)

    def __init__(self, pool: Pool | None = None) -> None:
        self.pool = pool or Pool()
        self.build = CpuBuild(self.pool)
        self.forest = CpuForest(self.pool)
        self.matching = CpuMatching(self.pool)
        self.operators = CpuOperators(self.pool)
        self._compiled = lru_cache(MOST_PROGRAMS)(partial(CpuSweep, pool=self.pool))

    def phase(self, name: str) -> AbstractContextManager[None]:
        return nullcontext()

    def lane(self, number: int) -> AbstractContextManager[None]:
        return nullcontext()

    def overlap(self, works: Sequence[Iterator[None]]) -> None:
        self.pool.over(lambda lanes: list(works[lanes.start]), Span(0, len(works)), 1)

    def compile(self, program: Traced) -> CpuSweep:
        return self._compiled(program)

    def link(self, nbytes: int) -> _InPlace:
        return _InPlace()

    def budget(self, nbytes: int | None) -> AbstractContextManager[None]:
        return nullcontext()

    def fault(self, error: Exception) -> None:
        return None

    def held_bytes(self) -> int:
        return 0

    def free_bytes(self) -> int:
        return available_memory()

    def trim(self) -> None:
        self.pool.trim()

    def upload(self, source: HostArray) -> HostArray:
        view = source.view()
        view.flags.writeable = False  # Numba compiles anew for each mix of writable arguments
        return view

    def write(self, source: HostArray, target: HostArray) -> None:
        native_threads.copy(self.pool, source, target)

    read = write

    def gather(self, source: HostArray, order: HostArray, target: HostArray) -> None:
        self.pool.gather(source, order, target)

    def scatter(self, source: HostArray, places: HostArray, target: HostArray) -> None:
        target[places] = source

    def empty(self, shape: int | tuple[int, int], dtype: DType) -> HostArray:
        """From the start of a cache line, so that no wide value straddles two."""
        nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
        memory = np.empty(nbytes + LINE_BYTES, np.uint8)
        return memory[-memory.ctypes.data % LINE_BYTES :][:nbytes].view(dtype).reshape(shape)

    def fill(self, target: HostArray, value: float) -> None:
        if value == 0 and native_threads.clear(self.pool, target):
            return
        self.pool.over(
            lambda part: target[part.slice].fill(value), Span(0, len(target)), FILLED_ROWS
        )

    def pin(self, array: HostArray) -> Callable[[], None]:
        return lambda: None

    def export(self, nbytes: int) -> NoReturn:
        raise TypeError("CPU workers exchange through shared memory")

    def borrow(self, handle: bytes, nbytes: int) -> NoReturn:
        raise TypeError("CPU workers exchange through shared memory")

    def mark(self) -> float:
        return time.perf_counter()

    def seconds(self, start: float, end: float) -> float:
        return end - start
