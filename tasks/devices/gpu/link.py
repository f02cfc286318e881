"""Copies streamed blocks to the GPU on a stream of their own, while kernels run on the default."""

from collections.abc import Callable

import cupy
import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray
from gimv.tasks.devices.protocol import LINK_DEPTH


class CudaLink:
    """A ring of slots. Each has an event for "copied in" and one for "swept"."""

    depth = LINK_DEPTH

    def __init__(self, nbytes: int) -> None:
        self._slots = list(cupy.empty((self.depth, nbytes), np.uint8))
        self._copied = [cupy.cuda.Event(disable_timing=True) for _ in self._slots]
        self._swept = [cupy.cuda.Event(disable_timing=True) for _ in self._slots]
        self._copies = cupy.cuda.Stream(non_blocking=True)
        self._kernels = cupy.cuda.get_current_stream()
        self._kernels.synchronize()  # the pool may have handed out memory that a kernel still uses
        self._sent = self._released = 0

    def send(self, data: HostArray, done: Callable[[], None] | None) -> None:
        slot = self._sent % self.depth
        self._sent += 1
        self._copies.wait_event(self._swept[slot])
        self._slots[slot].data.copy_from_host_async(data.ctypes.data, data.nbytes, self._copies)
        self._copied[slot].record(self._copies)
        if done:  # it came from disk, which takes far longer than this wait
            self._copied[slot].synchronize()
            done()

    def receive(self) -> DeviceArray:
        slot = self._released % self.depth
        self._kernels.wait_event(self._copied[slot])
        return self._slots[slot]

    def release(self) -> None:
        self._swept[self._released % self.depth].record(self._kernels)
        self._released += 1

    def close(self) -> None:
        self._copies.synchronize()
        self._kernels.synchronize()
        self._slots.clear()
