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


@dataclass(frozen=True, eq=False)
class Buffer:
    name: str | bytes  # a file in the graph's folder, or a handle of GPU memory
    array: DeviceArray  # bytes


class Buffers:
    """Reused from run to run: fresh shared memory is slow to write, and slow to pin."""

    def __init__(self, folder: Scratch, device: Device) -> None:
        self._folder = folder
        self._device = device
        self._free: list[Buffer] = []
        self._borrowed: dict[str | bytes, DeviceArray] = {}
        self._lock = threading.Lock()
        self._files: list[str] = []
        self._releases: list[Callable[[], None]] = []

    def take(self, nbytes: int, *, on_device: bool = False) -> tuple[Buffer, Callable[[], None]]:
        """A buffer, and the function that gives it back."""
        with self._lock:
            alike = (
                buffer
                for buffer in self._free
                if len(buffer.array) == nbytes and isinstance(buffer.name, bytes) == on_device
            )
            if buffer := next(alike, None):
                self._free.remove(buffer)
            else:
                buffer = self._make(nbytes, on_device)
        return buffer, lambda: self._free.append(buffer)

    def borrow(self, name: str | bytes, nbytes: int) -> DeviceArray:
        """The bytes of another worker's buffer."""
        with self._lock:
            if name not in self._borrowed:
                if isinstance(name, bytes):
                    array, close = self._device.borrow(name, nbytes)
                else:
                    array = self._folder.open(name, np.uint8, writable=True)  # pinning needs that
                    close = self._device.pin(array)
                self._borrowed[name] = array
                self._releases.append(close)
            return self._borrowed[name]

    def close(self, keep_files: bool = False) -> None:
        """Files that are kept go with the folder, so a snapshot can outlive its worker."""
        while self._releases:
            with suppress(Exception):  # a dead CUDA context can unpin nothing
                self._releases.pop()()
        while self._files and not keep_files:
            self._folder.remove(self._files.pop())
        self._free.clear()
        self._borrowed.clear()

    def _make(self, nbytes: int, on_device: bool) -> Buffer:
        if on_device:
            array, handle = self._device.export(nbytes)
            return Buffer(handle, array)
        name = f"buffer-{uuid.uuid4().hex}"
        self._files.append(name)
        array = self._folder.allocate(name, nbytes, np.uint8, self._device.pool)
        self._releases.append(self._device.pin(array))
        return Buffer(name, array)
