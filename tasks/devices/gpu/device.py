"""A worker's GPU as a `Device`."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache, partial
from typing import Any, Literal

import numpy as np

from gimv.tasks.arrays import DeviceArray, DType, HostArray, chunks
from gimv.tasks.compiler.program import Traced
from gimv.tasks.devices.cpu.pack import pack as pack_on_host
from gimv.tasks.devices.gpu import transfer
from gimv.tasks.devices.gpu.backend import Backend
from gimv.tasks.devices.gpu.build import GpuBuild
from gimv.tasks.devices.gpu.forest import GpuForest
from gimv.tasks.devices.gpu.grouping import GpuGrouping
from gimv.tasks.devices.gpu.link import GpuLink
from gimv.tasks.devices.gpu.matching import GpuMatching
from gimv.tasks.devices.gpu.module import Module
from gimv.tasks.devices.gpu.operators import GpuOperators
from gimv.tasks.devices.gpu.sources import graph_source
from gimv.tasks.devices.gpu.sweep import GpuSweep
from gimv.tasks.devices.protocol import MOST_PROGRAMS, PIECE_BYTES, Exported, Kind
from gimv.tasks.graph.subrows import Subrows
from gimv.tasks.system.scratch import page_aligned
from gimv.tasks.system.threads import Pool

MIN_PINNED_BYTES = 1 << 16  # the driver stages a smaller copy as fast by itself
PACK_MARGIN = 4  # under a budget, blocks are packed on the GPU only if their input fits this often


class GpuDevice:
    kind: Kind = "gpu"

    def __init__(self, gpu: Backend) -> None:
        self.gpu, self.model, self.backend, self.xp = gpu, gpu.model, gpu.name, gpu.xp
        self.pool = Pool()
        self._memory = gpu.new_pool()
        self._exported: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._budget: int | None = None
        self._module = Module(gpu, graph_source)
        self.build = GpuBuild(gpu)
        self.matching = GpuMatching(gpu)
        self.forest = GpuForest(gpu, self._module)
        self.operators = GpuOperators(gpu)
        self.grouping = GpuGrouping(gpu)
        self._compiled = lru_cache(MOST_PROGRAMS)(partial(GpuSweep, gpu))

    def phase(self, name: str) -> AbstractContextManager[None]:
        return self.gpu.phase(name)

    @contextmanager
    def lane(self, number: int) -> Iterator[None]:
        self.gpu.stream.synchronize()
        with self.gpu.lane(number), self._memory.in_use():
            try:
                yield
            finally:
                self.gpu.stream.synchronize()

    def overlap(self, works: Sequence[Iterator[None]]) -> None:
        """One thread feeds both streams: two would spend longer passing the GIL than they gain."""
        self.gpu.stream.synchronize()
        running = dict(enumerate(works))
        try:
            while running:
                for number, work in list(running.items()):
                    with self.gpu.lane(number):
                        if next(work, work) is work:
                            del running[number]
        finally:
            for number in range(len(works)):
                with self.gpu.lane(number):
                    self.gpu.stream.synchronize()

    def compile(self, program: Traced) -> GpuSweep:
        self._module.start_compiling()  # for the result
        return self._compiled(program)

    def pack(
        self, columns: HostArray, weights: HostArray | None, plan: Subrows, data: DeviceArray
    ) -> None:
        inputs = (columns, weights, plan.subrows, plan.slices)
        needed = sum(array.nbytes for array in inputs if array is not None)
        if self._budget is not None and self.free_bytes() < PACK_MARGIN * needed:
            packed = np.empty(plan.nbytes, np.uint8)
            pack_on_host(columns, weights, plan, packed)
            self.write(packed, data[: plan.nbytes])
            return
        self._module.launch(
            "pack",
            len(plan.subrows),
            self.upload(columns),
            None if weights is None else self.upload(weights),
            np.int32(0 if weights is None else weights.itemsize // 4),
            self.upload(plan.subrows.view(np.uint8)),
            self.upload(plan.slices.view(np.uint8)),
            len(plan.subrows),
            data,
        )

    def link(self, nbytes: int) -> GpuLink:
        return GpuLink(self.gpu, nbytes)

    @contextmanager
    def budget(self, nbytes: int | None) -> Iterator[None]:
        self._budget = nbytes
        self._limit_pool()
        with self._memory.in_use():
            yield

    def fault(self, error: Exception) -> Literal["passing", "lasting"] | None:
        return self.gpu.fault(error)

    def _limit_pool(self) -> None:
        budget = self._budget
        self._memory.set_limit(None if budget is None else budget - self._exported_bytes())

    def _exported_bytes(self) -> int:
        return sum(array.nbytes for array in self._exported.values())

    def free_bytes(self) -> int:
        free = self.gpu.memory()[0] + self._memory.held_bytes() - self._memory.used_bytes()
        if self._budget is None:
            return free
        return min(free, self._budget - self._exported_bytes() - self._memory.used_bytes())

    def unbroken_bytes(self) -> int:
        """`free_bytes`, without the gaps that arrays leave in the pool's allocations."""
        self.trim()
        return self.free_bytes() - (self._memory.held_bytes() - self._memory.used_bytes())

    def held_bytes(self) -> int:
        return self._memory.held_bytes() + self._exported_bytes()

    def trim(self) -> None:
        self._memory.trim()

    def upload(self, source: HostArray) -> DeviceArray:
        return transfer.upload(self.gpu, source)

    def upload_joined(self, sources: Sequence[HostArray]) -> DeviceArray:
        """One after another, in one array."""
        target = self.xp.empty(sum(map(len, sources)), sources[0].dtype)
        transfer.send_joined(self.gpu, sources, target)
        return target

    def write(self, source: DeviceArray, target: DeviceArray) -> None:
        transfer.write(self.gpu, source, target)

    def read(self, source: DeviceArray, target: HostArray) -> None:
        transfer.read(self.gpu, source, target)

    def gather(self, source: DeviceArray, order: DeviceArray, target: HostArray) -> None:
        row_bytes = target[:1].nbytes
        for part in chunks(len(order), PIECE_BYTES // (row_bytes + 4)):
            indices, rows = order[part.slice], target[part.slice]
            indices = self.upload(indices) if isinstance(indices, np.ndarray) else indices
            piece, words = self.xp.empty(rows.shape, rows.dtype), rows.nbytes // 4
            self._module.launch("gather", words, source, indices, row_bytes // 4, words, piece)
            self.read(piece, rows)
            del indices, piece

    def scatter(self, source: DeviceArray, places: DeviceArray, target: HostArray) -> None:
        """It passes over all the places for each piece of the target."""
        row_bytes = target[:1].nbytes
        piece = self.xp.empty(min(target.nbytes, PIECE_BYTES) // 4, np.uint32)
        for part in chunks(len(places), piece.nbytes // row_bytes):
            words = target[part.slice].reshape(-1).view(np.uint32)
            given = source, places, len(places), row_bytes // 4, part.start, part.size
            self._module.launch("scatter", len(places), *given, piece)
            self.read(piece[: len(words)], words)

    def empty(self, shape: int | tuple[int, int], dtype: DType) -> DeviceArray:
        return self.xp.empty(shape, dtype)

    def empty_anywhere(self, count: int, dtype: DType) -> DeviceArray:
        """Like `empty`, for a thread other than the task's."""
        with self._memory.in_use():
            return self.xp.empty(count, dtype)

    def fill(self, target: DeviceArray, value: float) -> None:
        target.fill(value)

    def host_array(self, nbytes: int) -> HostArray:
        return page_aligned(nbytes) if self.gpu.maps_memory else self.gpu.pinned_array(nbytes)

    def pin(self, array: HostArray) -> Callable[[], None]:
        return self.gpu.pin(array) if array.nbytes >= MIN_PINNED_BYTES else lambda: None

    def export(self, nbytes: int) -> Exported:
        """Allocated outside the pool, because a handle names a whole allocation."""
        array = self.gpu.unpooled(nbytes)
        self._exported[array.data.ptr] = array
        self._limit_pool()
        return Exported(array, self.gpu.handle(array))

    def borrow(self, handle: bytes, nbytes: int) -> tuple[DeviceArray, Callable[[], None]]:
        return self.gpu.borrow(handle, nbytes)

    def mark(self) -> Any:
        return self.gpu.stream.mark(timed=True)

    def seconds(self, start: Any, end: Any) -> float:
        self.gpu.wait(end)
        return self.gpu.seconds(start, end)
