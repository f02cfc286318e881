"""Compiled CUDA kernels, and the launch and copy that their callers share."""

from typing import Any

import cupy
import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray
from gimv.tasks.cuda.sources import OPTIONS, THREADS

NULL = np.uint64(0)


def copy(source: DeviceArray, target: DeviceArray) -> None:
    """Copy from the host or from any GPU, and wait: the source may be another worker's."""
    if not target.size:
        return
    if isinstance(source, np.ndarray):
        target.set(np.ascontiguousarray(source, target.dtype))
    else:
        runtime = cupy.cuda.runtime
        runtime.memcpy(target.data.ptr, source.data.ptr, target.nbytes, runtime.memcpyDefault)
    cupy.cuda.get_current_stream().synchronize()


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
    def __init__(self, source: str) -> None:
        self._module = cupy.RawModule(code=source, options=OPTIONS)
        self._kernels: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._kernels:
            self._kernels[name] = self._module.get_function(name)
        return self._kernels[name]

    def launch(self, name: str, threads: int, *arguments: Any) -> None:
        """Run at least ``threads`` threads. A Python int is passed as i64, and None as null."""
        if threads:
            passed = tuple(NULL if argument is None else argument for argument in arguments)
            self[name]((-(-threads // THREADS),), (THREADS,), passed)
