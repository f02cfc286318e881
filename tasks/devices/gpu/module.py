"""Compiled CUDA kernels, and the launch and copy that their callers share."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cupy
import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray
from gimv.tasks.compiler.compiling import compiling
from gimv.tasks.devices.gpu import transfer
from gimv.tasks.devices.gpu.sources import OPTIONS, THREADS

NULL = np.uint64(0)
_compilers = ThreadPoolExecutor(4, thread_name_prefix="gimv-nvrtc")


def address(array: DeviceArray | None) -> int:
    return 0 if array is None else int(array.data.ptr)


def struct(*fields: int) -> Any:
    """A kernel's argument that is a struct of 8-byte fields."""
    return np.array(fields, np.int64).view(f"V{8 * len(fields)}")


def copy(source: DeviceArray, target: DeviceArray) -> None:
    """Copy from the host or from any GPU, and wait: the source may be another worker's."""
    if not target.size:
        return
    if not isinstance(source, np.ndarray):
        runtime = cupy.cuda.runtime
        runtime.memcpy(target.data.ptr, source.data.ptr, target.nbytes, runtime.memcpyDefault)
    elif is_staged(source):
        transfer.send_array(source.reshape(-1), target)
    else:
        target.set(np.ascontiguousarray(source, target.dtype))
    cupy.cuda.get_current_stream().synchronize()


def is_staged(array: HostArray) -> bool:
    """Whether `transfer` copies it faster than the driver."""
    return array.nbytes > 2 * transfer.LEAST_PIECE_BYTES and not pinned_address(array)


def pinned_address(array: DeviceArray) -> np.uint64:
    """Where a kernel can read a host array in place. `NULL` unless it is pinned."""
    if not isinstance(array, np.ndarray):
        return NULL
    found = cupy.cuda.runtime.pointerGetAttributes(array.ctypes.data)
    is_pinned = found.type == cupy.cuda.runtime.memoryTypeHost
    return np.uint64(found.devicePointer) if is_pinned else NULL


def upload(source: HostArray) -> DeviceArray:
    target = cupy.empty(source.shape, source.dtype)
    copy(source, target)
    return target


class Module:
    """It is compiled when a kernel is first used. CuPy keeps the result on disk."""

    def __init__(self, source: Callable[[], str]) -> None:
        self._source = source
        self._module: Any = None
        self._kernels: dict[str, Any] = {}
        self._lock = threading.Lock()

    def __getitem__(self, name: str) -> Any:
        if name not in self._kernels:
            self._kernels[name] = self.compiled().get_function(name)
        return self._kernels[name]

    def start_compiling(self) -> None:
        """For one that will soon be needed. NVRTC releases the GIL."""
        if self._module is None:
            _compilers.submit(self.compiled)

    def compiled(self) -> Any:
        with self._lock:
            if self._module is None:
                cupy.cuda.runtime.free(0)  # gives this thread the context
                module = cupy.RawModule(code=self._source(), options=OPTIONS)
                with compiling():
                    module.compile()
                self._module = module
        return self._module

    def launch(self, name: str, threads: int, *arguments: Any) -> None:
        """Run at least ``threads`` threads. A Python int is passed as i64, and None as null."""
        if threads:
            passed = tuple(NULL if argument is None else argument for argument in arguments)
            self[name]((-(-threads // THREADS),), (THREADS,), passed)
