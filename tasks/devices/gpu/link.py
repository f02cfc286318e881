"""Copies streamed blocks to the GPU on a stream of their own, while kernels run on the default."""

from collections.abc import Callable

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray
from gimv.tasks.devices.gpu.backend import Backend
from gimv.tasks.devices.protocol import LINK_DEPTH


class GpuLink:
    """A ring of slots. Each has an event for "copied in" and one for "swept"."""

    depth = LINK_DEPTH

    def __init__(self, gpu: Backend, nbytes: int) -> None:
        whole = gpu.xp.empty(self.depth * nbytes, np.uint8)
        self._slots = [whole[slot * nbytes :][:nbytes] for slot in range(self.depth)]
        self._gpu, self._copies, self._kernels = gpu, gpu.copy_stream(), gpu.stream
        self._copied = [self._copies.mark() for _ in self._slots]
        self._swept = [self._kernels.mark() for _ in self._slots]
        self._kernels.synchronize()  # the pool may have handed out memory that a kernel still uses
        self._sent = self._released = 0

    def send(self, data: HostArray, done: Callable[[], None] | None) -> None:
        slot = self._sent % self.depth
        self._sent += 1
        self._copies.follow(self._swept[slot])
        self._copies.copy(data.ctypes.data, self._slots[slot].data.ptr, data.nbytes)
        self._copied[slot] = self._copies.mark(self._copied[slot])
        if done:  # it came from disk, which takes far longer than this wait
            self._gpu.wait(self._copied[slot])
            done()

    def receive(self) -> DeviceArray:
        slot = self._released % self.depth
        self._kernels.follow(self._copied[slot])
        return self._slots[slot]

    def release(self) -> None:
        slot = self._released % self.depth
        self._swept[slot] = self._kernels.mark(self._swept[slot])
        self._released += 1

    def close(self) -> None:
        self._copies.synchronize()
        self._kernels.synchronize()
        self._slots.clear()
