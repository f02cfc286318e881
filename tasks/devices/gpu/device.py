"""A worker's GPU as a `Device`."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Literal

import cupy
import numpy as np

from gimv.tasks.arrays import DeviceArray, DType, HostArray, chunks
from gimv.tasks.compiler.program import Traced
from gimv.tasks.devices.cpu.pack import pack as pack_on_host
from gimv.tasks.devices.gpu import transfer
from gimv.tasks.devices.gpu.build import CudaBuild
from gimv.tasks.devices.gpu.forest import CudaForest
from gimv.tasks.devices.gpu.link import CudaLink
from gimv.tasks.devices.gpu.module import Module, copy, is_staged, upload
from gimv.tasks.devices.gpu.operators import CudaOperators
from gimv.tasks.devices.gpu.sources import graph_source
from gimv.tasks.devices.gpu.sweep import CudaSweep
from gimv.tasks.devices.protocol import MOST_PROGRAMS, PIECE_BYTES, Exported, Kind
from gimv.tasks.errors import OldCardError
from gimv.tasks.graph.subrows import Subrows
from gimv.tasks.system.threads import Pool

MIN_PINNED_BYTES = 1 << 16  # the driver stages a smaller copy as fast by itself
PACK_MARGIN = 4  # under a budget, blocks are packed on the GPU only if their input fits this often
LEAST_CAPABILITY = 7, 5  # that CUDA 13 compiles for


def _refuse_if_too_old(model: str, capability: tuple[int, int]) -> None:
    """Kernels are compiled only when a run needs them, which is too late to choose the CPU."""
    if capability >= LEAST_CAPABILITY:
        return
    if (cuda := cupy.cuda.runtime.runtimeGetVersion() // 1000) >= 13:
        has, needs = (".".join(map(str, each)) for each in (capability, LEAST_CAPABILITY))
        raise OldCardError(
            f"the {model} has compute capability {has}, and CUDA {cuda} needs {needs} or more; "
            "install gimv with its cu12 extra instead"
        )


class CudaDevice:
    kind: Kind = "gpu"
    xp = cupy

    def __init__(self) -> None:
        cupy.cuda.runtime.memGetInfo()  # fails here if the driver or the card cannot be used
        properties = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)
        self.model = str(properties["name"].decode())
        _refuse_if_too_old(self.model, (properties["major"], properties["minor"]))
        self.pool = Pool()
        self._memory = cupy.cuda.MemoryPool()  # apart from the user's, so that it can be limited
        self._exported: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._budget: int | None = None
        self._module = Module(graph_source)
        self.build = CudaBuild()
        self.forest = CudaForest(self._module)
        self.operators = CudaOperators()
        self._lanes = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
        self._compiled = lru_cache(MOST_PROGRAMS)(CudaSweep)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        if not cupy.cuda.nvtx.available:
            yield
            return
        cupy.cuda.nvtx.RangePush(name)
        try:
            yield
        finally:
            cupy.cuda.nvtx.RangePop()

    @contextmanager
    def lane(self, number: int) -> Iterator[None]:
        cupy.cuda.Stream.null.synchronize()
        with self._lanes[number] as stream, cupy.cuda.using_allocator(self._memory.malloc):
            try:
                yield
            finally:
                stream.synchronize()

    def overlap(self, works: Sequence[Iterator[None]]) -> None:
        """One thread feeds both streams: two would spend longer passing the GIL than they gain."""
        cupy.cuda.Stream.null.synchronize()
        running = dict(enumerate(works))
        try:
            while running:
                for number, work in list(running.items()):
                    with self._lanes[number]:
                        if next(work, work) is work:
                            del running[number]
        finally:
            for stream in self._lanes:
                stream.synchronize()

    def compile(self, program: Traced) -> CudaSweep:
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
            copy(packed, data[: plan.nbytes])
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

    def link(self, nbytes: int) -> CudaLink:
        return CudaLink(nbytes)

    @contextmanager
    def budget(self, nbytes: int | None) -> Iterator[None]:
        self._budget = nbytes
        self._limit_pool()
        with cupy.cuda.using_allocator(self._memory.malloc):
            yield

    def fault(self, error: Exception) -> Literal["passing", "lasting"] | None:
        try:
            cupy.cuda.runtime.deviceSynchronize()
        except cupy.cuda.runtime.CUDARuntimeError:
            return "lasting"
        kinds = cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError
        return "passing" if isinstance(error, kinds) else None

    def _limit_pool(self) -> None:
        left = 0 if self._budget is None else max(self._budget - self._exported_bytes(), 1)
        self._memory.set_limit(left)  # 0 is no limit

    def _exported_bytes(self) -> int:
        return sum(array.nbytes for array in self._exported.values())

    def free_bytes(self) -> int:
        free = int(cupy.cuda.runtime.memGetInfo()[0] + self._memory.free_bytes())
        if self._budget is None:
            return free
        return min(free, self._budget - self._exported_bytes() - int(self._memory.used_bytes()))

    def held_bytes(self) -> int:
        return int(self._memory.total_bytes()) + self._exported_bytes()

    def trim(self) -> None:
        self._memory.free_all_blocks()

    def upload(self, source: HostArray) -> DeviceArray:
        return upload(source)

    def write(self, source: DeviceArray, target: DeviceArray) -> None:
        copy(source, target)

    def read(self, source: DeviceArray, target: HostArray) -> None:
        if is_staged(target) and source.flags.c_contiguous and target.flags.c_contiguous:
            assert source.nbytes == target.nbytes
            transfer.receive(source, [target])
        elif target.size:
            source.get(out=target)

    def gather(self, source: DeviceArray, order: DeviceArray, target: HostArray) -> None:
        row_bytes = target[:1].nbytes
        for part in chunks(len(order), PIECE_BYTES // (row_bytes + 4)):
            indices, rows = order[part.slice], target[part.slice]
            indices = self.upload(indices) if isinstance(indices, np.ndarray) else indices
            piece, words = cupy.empty(rows.shape, rows.dtype), rows.nbytes // 4
            self._module.launch("gather", words, source, indices, row_bytes // 4, words, piece)
            self.read(piece, rows)
            del indices, piece

    def empty(self, shape: int | tuple[int, int], dtype: DType) -> DeviceArray:
        return cupy.empty(shape, dtype)

    def empty_anywhere(self, count: int, dtype: DType) -> DeviceArray:
        """Like `empty`, for a thread other than the task's."""
        with cupy.cuda.using_allocator(self._memory.malloc):
            return cupy.empty(count, dtype)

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

    def export(self, nbytes: int) -> Exported:
        """Allocated outside the pool, because a handle names a whole allocation."""
        try:
            memory = cupy.cuda.Memory(nbytes)
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise MemoryError(str(error)) from error
        array = cupy.ndarray(nbytes, np.uint8, cupy.cuda.MemoryPointer(memory, 0))
        self._exported[memory.ptr] = array
        self._limit_pool()
        return Exported(array, bytes(cupy.cuda.runtime.ipcGetMemHandle(memory.ptr)))

    def borrow(self, handle: bytes, nbytes: int) -> tuple[DeviceArray, Callable[[], None]]:
        address = cupy.cuda.runtime.ipcOpenMemHandle(handle)
        memory = cupy.cuda.UnownedMemory(address, nbytes, None, cupy.cuda.Device().id)
        array = cupy.ndarray(nbytes, np.uint8, cupy.cuda.MemoryPointer(memory, 0))
        return array, lambda: cupy.cuda.runtime.ipcCloseMemHandle(address)

    def mark(self) -> Any:
        event = cupy.cuda.Event()
        event.record()
        return event

    def seconds(self, start: Any, end: Any) -> float:
        end.synchronize()
        return float(cupy.cuda.get_elapsed_time(start, end)) / 1000
