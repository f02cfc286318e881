"""An OpenCL device as a `Backend`. Its kernels all run in one queue, and only copies overlap."""

import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any, Literal, NoReturn

import numpy as np
import pyopencl as cl

from gimv.tasks.arrays import DeviceArray, HostArray
from gimv.tasks.devices.gpu.backend import Event
from gimv.tasks.devices.gpu.opencl.array import Array, Arrays, Pointer
from gimv.tasks.devices.gpu.opencl.cards import chosen_card
from gimv.tasks.devices.gpu.opencl.memory import Heap, Pool
from gimv.tasks.devices.gpu.opencl.program import OpenClProgram
from gimv.tasks.graph.layout import ALIGNMENT


def _at(address: int, nbytes: int) -> Any:
    """PyOpenCL wants an object, but does not read it."""
    interface = {"data": (address, False), "shape": (nbytes,), "typestr": "u1", "version": 3}
    return cl.SVM(np.asarray(SimpleNamespace(__array_interface__=interface)))


class _Stream:
    def __init__(self, context: Any) -> None:
        timing = cl.command_queue_properties.PROFILING_ENABLE
        self.queue = cl.CommandQueue(context, properties=timing)

    def copy(self, source: int, target: int, nbytes: int) -> None:
        if nbytes:
            cl.enqueue_copy(self.queue, _at(target, nbytes), _at(source, nbytes), is_blocking=False)

    def clear(self, target: int, nbytes: int) -> None:
        if nbytes:
            cl.enqueue_svm_memfill(self.queue, _at(target, nbytes), b"\0")

    def mark(self, spent: Event | None = None, *, timed: bool = False) -> Event:
        event = cl.enqueue_marker(self.queue)
        self.queue.flush()  # or another queue could wait for it for ever
        return event

    def follow(self, event: Event) -> None:
        cl.enqueue_barrier(self.queue, [event])

    def synchronize(self) -> None:
        self.queue.finish()


class OpenClBackend:
    name = "opencl"
    maps_memory = False

    def __init__(self) -> None:
        self._card = card = chosen_card()
        self.model, self.limits = card.name, card.limits
        self._context = cl.Context([card.device])
        self.stream = _Stream(self._context)
        self._heap = Heap(card, self.stream.queue)
        self._pinned: weakref.WeakValueDictionary[int, HostArray] = weakref.WeakValueDictionary()
        self.xp = Arrays(self, self._heap)

    def copy_stream(self) -> _Stream:
        return _Stream(self._context)

    def lane(self, number: int) -> AbstractContextManager[None]:
        return nullcontext()

    def wait(self, event: Event) -> None:
        event.wait()

    def seconds(self, start: Event, end: Event) -> float:
        return max(float(end.profile.end - start.profile.end), 0) / 1e9

    def compile(self, source: str) -> OpenClProgram:
        return OpenClProgram(source, self._card, self._heap)

    def new_pool(self) -> Pool:
        return Pool(self._heap)

    def unpooled(self, nbytes: int) -> DeviceArray:
        memory = self._heap.allocate(nbytes)
        return Array(self.xp, Pointer(memory.address, memory), (nbytes,), np.dtype(np.uint8))

    def memory(self) -> tuple[int, int]:
        return self._heap.memory()

    def pinned_array(self, nbytes: int) -> HostArray:
        """A driver pins only what it has allocated. This starts on a page, for reading a disk."""
        size, both_ways = nbytes + ALIGNMENT, cl.map_flags.READ | cl.map_flags.WRITE
        try:
            buffer = cl.Buffer(self._context, cl.mem_flags.ALLOC_HOST_PTR, size)
            mapped, _ = cl.enqueue_map_buffer(self.stream.queue, buffer, both_ways, 0, size, "u1")
        except cl.Error:
            raise MemoryError(f"OpenCL cannot pin {nbytes:,} bytes") from None
        self._pinned[mapped.ctypes.data] = mapped
        aligned: HostArray = mapped[-mapped.ctypes.data % ALIGNMENT :][:nbytes]
        return aligned

    def pin(self, array: HostArray) -> Callable[[], None]:
        return lambda: None

    def pinned_address(self, array: HostArray) -> int:
        whole = array.base if isinstance(array.base, np.ndarray) else array
        return int(array.ctypes.data) if whole.ctypes.data in self._pinned else 0

    def handle(self, unpooled: DeviceArray) -> NoReturn:
        raise RuntimeError("OpenCL shares no memory between processes")

    def borrow(self, handle: bytes, nbytes: int) -> NoReturn:
        raise RuntimeError("OpenCL shares no memory between processes")

    def phase(self, name: str) -> AbstractContextManager[None]:
        return nullcontext()

    def fault(self, error: Exception) -> Literal["passing", "lasting"] | None:
        try:
            self.stream.synchronize()
        except cl.Error:
            return "lasting"
        if not isinstance(error, cl.Error):
            return None
        is_refused = error.code == cl.status_code.BUILD_PROGRAM_FAILURE  # and would be again
        return "lasting" if is_refused else "passing"
