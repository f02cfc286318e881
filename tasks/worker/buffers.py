"""Buffers that one worker writes and the other processes of its host read.

Only its maker ever writes a buffer, and others read it only when a tagged message names it. So a
worker that was given up for dead can change nothing that anyone will read.
"""

import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from gimv.tasks.arrays import DeviceArray
from gimv.tasks.devices.protocol import Device
from gimv.tasks.system.scratch import Scratch

KEPT_SIZES = 6  # a run uses up to three, and a few algorithms often take turns


@dataclass(frozen=True, eq=False)
class Buffer:
    name: str | bytes  # a file in the graph's folder, or a handle of GPU memory
    array: DeviceArray  # bytes


class Buffers:
    """Reused from run to run: fresh shared memory is slow to write, and slow to pin.

    Only files of the latest sizes are kept. GPU memory stays, as a peer must unmap it first.
    """

    def __init__(self, folder: Scratch, device: Device) -> None:
        self._folder = folder
        self._device = device
        self._free: list[Buffer] = []
        self._borrowed: dict[str | bytes, DeviceArray] = {}
        self._lock = threading.Lock()
        self._files: list[str] = []
        self._sizes: list[int] = []  # the latest last
        self._releases: dict[str | bytes, Callable[[], None]] = {}

    def take(self, nbytes: int, *, on_device: bool = False) -> tuple[Buffer, Callable[[], None]]:
        """A buffer, and the function that gives it back."""
        with self._lock:
            self._sizes = [*(size for size in self._sizes if size != nbytes), nbytes][-KEPT_SIZES:]
            alike = (
                buffer
                for buffer in self._free
                if len(buffer.array) == nbytes and isinstance(buffer.name, bytes) == on_device
            )
            if buffer := next(alike, None):
                self._free.remove(buffer)
            else:
                self._drop_old_sizes()
                buffer = self._make(nbytes, on_device)
        return buffer, lambda: self._free.append(buffer)

    def borrow(self, name: str | bytes, nbytes: int) -> DeviceArray:
        """The bytes of another worker's buffer."""
        with self._lock:
            if name not in self._borrowed:
                self._drop_removed()
                if isinstance(name, bytes):
                    array, close = self._device.borrow(name, nbytes)
                else:
                    array = self._folder.open(name, np.uint8, writable=True)  # pinning needs that
                    close = self._device.pin(array)
                self._borrowed[name] = array
                self._releases[name] = close
            return self._borrowed[name]

    def close(self, keep_files: bool = False) -> None:
        """Files that are kept go with the folder, so a snapshot can outlive its worker."""
        while self._releases:
            with suppress(Exception):  # a dead CUDA context can unpin nothing
                self._releases.popitem()[1]()
        while self._files and not keep_files:
            self._folder.remove(self._files.pop())
        self._free.clear()
        self._borrowed.clear()

    def _drop_old_sizes(self) -> None:
        for buffer in self._free.copy():
            if isinstance(buffer.name, str) and len(buffer.array) not in self._sizes:
                self._free.remove(buffer)
                self._releases.pop(buffer.name)()
                self._files.remove(buffer.name)
                self._folder.remove(buffer.name)

    def _drop_removed(self) -> None:
        """A file that its maker has removed keeps its memory while it is mapped here."""
        for name in list(self._borrowed):
            if isinstance(name, str) and not self._folder.has(name):
                self._releases.pop(name)()
                del self._borrowed[name]

    def _make(self, nbytes: int, on_device: bool) -> Buffer:
        if on_device:
            array, handle = self._device.export(nbytes)
            return Buffer(handle, array)
        name = f"buffer-{uuid.uuid4().hex}"
        self._files.append(name)
        array = self._folder.allocate(name, nbytes, np.uint8, self._device.pool)
        self._releases[name] = self._device.pin(array)
        return Buffer(name, array)
