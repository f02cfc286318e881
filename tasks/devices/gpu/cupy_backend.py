"""CUDA and ROCm as a `Backend`. CuPy has a build for each, with the same names."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Literal

import cupy
import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray
from gimv.tasks.devices.gpu.backend import Event, Limits
from gimv.tasks.devices.gpu.sources import CUPY_OPTIONS, dialect
from gimv.tasks.errors import OldCardError

LEAST_CAPABILITY = 7, 5  # that CUDA 13 compiles for
runtime = cupy.cuda.runtime


def _refuse_if_too_old(model: str, capability: tuple[int, int]) -> None:
    """Kernels are compiled only when a run needs them, which is too late to choose the CPU."""
    if capability >= LEAST_CAPABILITY:
        return
    if (cuda := runtime.runtimeGetVersion() // 1000) >= 13:
        has, needs = (".".join(map(str, each)) for each in (capability, LEAST_CAPABILITY))
        raise OldCardError(
            f"the {model} has compute capability {has}, and CUDA {cuda} needs {needs} or more; "
            "install gimv with its cu12 extra instead"
        )


class _Stream:
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def copy(self, source: int, target: int, nbytes: int) -> None:
        runtime.memcpyAsync(target, source, nbytes, runtime.memcpyDefault, self._stream.ptr)

    def clear(self, target: int, nbytes: int) -> None:
        runtime.memsetAsync(target, 0, nbytes, self._stream.ptr)

    def mark(self, spent: Event | None = None, *, timed: bool = False) -> Event:
        event = cupy.cuda.Event(disable_timing=not timed) if spent is None else spent
        event.record(self._stream)
        return event

    def follow(self, event: Event) -> None:
        self._stream.wait_event(event)

    def synchronize(self) -> None:
        self._stream.synchronize()


class _Pool:
    """It is apart from the user's, so that it can be limited."""

    def __init__(self) -> None:
        self._pool = pool = cupy.cuda.MemoryPool()
        self.used_bytes, self.held_bytes = pool.used_bytes, pool.total_bytes
        self.trim = pool.free_all_blocks

    def in_use(self) -> AbstractContextManager[object]:
        using: AbstractContextManager[object] = cupy.cuda.using_allocator(self._pool.malloc)
        return using

    def set_limit(self, nbytes: int | None) -> None:
        self._pool.set_limit(0 if nbytes is None else max(nbytes, 1))  # 0 is no limit


class _Program:
    def __init__(self, module: Any) -> None:
        self._module = module
        self._kernels: dict[str, Any] = {}
        self._allowed: dict[str, int] = {}  # bytes of shared memory

    def launch(
        self,
        name: str,
        blocks: int,
        threads: int,
        arguments: Sequence[Any],
        shared_bytes: int,
        cooperative: bool,
    ) -> None:
        if (kernel := self._kernels.get(name)) is None:
            kernel = self._kernels[name] = self._module.get_function(name)
        if shared_bytes > self._allowed.get(name, 0) and not runtime.is_hip:
            # Programs with one source share a function, so its limit must never be lowered.
            most = max(shared_bytes, kernel.max_dynamic_shared_size_bytes)
            kernel.max_dynamic_shared_size_bytes = self._allowed[name] = most
        if cooperative:
            kernel.kernel((blocks,), (threads,), arguments, enable_cooperative_groups=True)
        else:
            kernel((blocks,), (threads,), arguments, shared_mem=shared_bytes)


class CupyBackend:
    name = "rocm" if runtime.is_hip else "cuda"
    xp = cupy
    maps_memory = True

    def __init__(self) -> None:
        runtime.memGetInfo()  # fails here if the driver or the card cannot be used
        card = runtime.getDeviceProperties(cupy.cuda.Device().id)
        self.model = str(card["name"].decode())
        if not runtime.is_hip:
            _refuse_if_too_old(self.model, (card["major"], card["minor"]))
        self.limits = Limits(
            threads=card["maxThreadsPerBlock"],
            shared_bytes=card["sharedMemPerBlock" if runtime.is_hip else "sharedMemPerBlockOptin"],
            processors=card["multiProcessorCount"],
            cooperative=not runtime.is_hip and bool(card["cooperativeLaunch"]),
        )
        self._lanes = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]

    @property
    def stream(self) -> _Stream:
        return _Stream(cupy.cuda.get_current_stream())

    def copy_stream(self) -> _Stream:
        return _Stream(cupy.cuda.Stream(non_blocking=True))

    def lane(self, number: int) -> AbstractContextManager[object]:
        stream: AbstractContextManager[object] = self._lanes[number]
        return stream

    def wait(self, event: Event) -> None:
        event.synchronize()

    def seconds(self, start: Event, end: Event) -> float:
        return float(cupy.cuda.get_elapsed_time(start, end)) / 1000

    def compile(self, source: str) -> _Program:
        runtime.free(0)  # gives this thread the context
        module = cupy.RawModule(code=dialect(self.name) + source, options=CUPY_OPTIONS)
        module.compile()
        return _Program(module)

    def new_pool(self) -> _Pool:
        return _Pool()

    def unpooled(self, nbytes: int) -> DeviceArray:
        try:
            return _bytes_of(cupy.cuda.Memory(nbytes), nbytes)
        except runtime.CUDARuntimeError as error:
            raise MemoryError(str(error)) from error

    def memory(self) -> tuple[int, int]:
        free, total = runtime.memGetInfo()
        return int(free), int(total)

    def pinned_array(self, nbytes: int) -> HostArray:
        return np.frombuffer(cupy.cuda.alloc_pinned_memory(nbytes), np.uint8, nbytes)

    def pin(self, array: HostArray) -> Callable[[], None]:
        try:
            runtime.hostRegister(array.ctypes.data, array.nbytes, 0)
        except runtime.CUDARuntimeError:  # a file on disk cannot be pinned
            return lambda: None
        return lambda: runtime.hostUnregister(array.ctypes.data)

    def pinned_address(self, array: HostArray) -> int:
        try:
            found = runtime.pointerGetAttributes(array.ctypes.data)
        except runtime.CUDARuntimeError:  # as some versions of HIP answer for other memory
            return 0
        return int(found.devicePointer) if found.type == runtime.memoryTypeHost else 0

    def handle(self, unpooled: DeviceArray) -> bytes:
        return bytes(runtime.ipcGetMemHandle(unpooled.data.ptr))

    def borrow(self, handle: bytes, nbytes: int) -> tuple[DeviceArray, Callable[[], None]]:
        address = runtime.ipcOpenMemHandle(handle)
        memory = cupy.cuda.UnownedMemory(address, nbytes, None, cupy.cuda.Device().id)
        return _bytes_of(memory, nbytes), lambda: runtime.ipcCloseMemHandle(address)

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

    def fault(self, error: Exception) -> Literal["passing", "lasting"] | None:
        try:
            runtime.deviceSynchronize()
        except runtime.CUDARuntimeError:
            return "lasting"
        kinds = runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError
        return "passing" if isinstance(error, kinds) else None


def _bytes_of(memory: Any, nbytes: int) -> DeviceArray:
    return cupy.ndarray(nbytes, np.uint8, cupy.cuda.MemoryPointer(memory, 0))
