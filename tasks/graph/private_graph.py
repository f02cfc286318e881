"""A graph that this process has built, in its own memory or still on the GPU that built it.

The per-vertex arrays are always on the host. A GPU's arcs are copied there when something on the
host asks for them, when the GPU needs the room, or else after a moment, in case the GPU fails.
Nothing goes into the graph's folder until another process needs it.
"""

import atexit
import threading
import weakref
from contextlib import suppress
from typing import Protocol

import numpy as np

from gimv.tasks.arrays import DeviceArray, DType, HostArray
from gimv.tasks.errors import RunError
from gimv.tasks.graph.manifest import Manifest
from gimv.tasks.system.scratch import Scratch
from gimv.tasks.system.threads import Pool

COPY_DELAY_SECONDS = 2.0  # a graph that is made for one answer has gone by then

private_graphs: "weakref.WeakValueDictionary[str, PrivateGraph]" = weakref.WeakValueDictionary()


class DeviceMemory(Protocol):
    """The part of a `Device` that a graph needs to leave it."""

    def read(self, source: DeviceArray, target: HostArray) -> None: ...

    def trim(self) -> None: ...

    def fault(self, error: Exception) -> str | None: ...


class PrivateGraph:
    """With a device, it is a `Holding` of that device's worker."""

    host_bytes = 0
    held: frozenset[int] = frozenset()

    def __init__(
        self,
        name: str,
        manifest: Manifest,
        on_host: dict[str, HostArray],
        device: DeviceMemory | None = None,
        on_device: dict[str, DeviceArray] | None = None,
    ) -> None:
        """``on_host`` may also have ``out-totals`` and ``weight-extremes``, to spare a copy."""
        folder = Scratch.find(name)
        assert folder is not None
        self.folder, self.manifest, self.device = folder, manifest, device
        self.on_host, self.on_device = on_host, on_device or {}
        self.may_stay_private = True  # else the GPU's arcs go straight to the folder
        self._is_shared = False
        self._lock = threading.Lock()
        private_graphs[name] = self
        if device:
            timer = threading.Timer(COPY_DELAY_SECONDS, _copy_if_alive, [weakref.ref(self)])
            timer.daemon = True
            timer.start()
            weakref.finalize(self, _end, timer, self.on_device, device).atexit = False

    @property
    def device_bytes(self) -> int:
        return sum(array.nbytes for array in list(self.on_device.values()))

    def open(self, name: str, dtype: DType) -> HostArray:
        if name not in self.on_host:
            self.copy_to_host()
        array = self.on_host[name].view(dtype)
        array.flags.writeable = False
        return array

    def copy_to_host(self) -> None:
        if not self.may_stay_private:
            self.share()
            return
        with self._lock:
            for name, dtype in self.manifest.arrays.items():
                if name not in self.on_host:
                    self.on_host[name] = self._read(name, np.empty(self.manifest.arcs, dtype))

    def share(self) -> None:
        """Move the arrays into the folder, where the other processes of this host find them."""
        with self._lock:
            if self._is_shared:
                return
            folder, pool = self.folder, Pool()
            for name, dtype in self.manifest.arrays.items():
                if name in self.on_host:
                    source = self.on_host[name].view(dtype)
                    pool.copy(source, folder.allocate(name, len(source), dtype, pool))
                else:
                    self._read(name, folder.allocate(name, self.manifest.arcs, dtype, pool))
                self.on_host[name] = folder.open(name, dtype)
            self.manifest.write(folder)
            self._is_shared = True

    def clear(self) -> None:
        """Leave the GPU."""
        if self.device and self.on_device:
            self.copy_to_host()
            self.on_device.clear()
            self.device.trim()

    def _read(self, name: str, target: HostArray) -> HostArray:
        assert self.device is not None
        try:
            self.device.read(self.on_device[name], target)
        except Exception as error:
            if self.device.fault(error):
                raise RunError(
                    "the GPU failed before the graph had been copied from it; read it again"
                ) from None
            raise
        return target


def _end(timer: threading.Timer, arrays: dict[str, DeviceArray], device: DeviceMemory) -> None:
    timer.cancel()
    arrays.clear()
    with suppress(RuntimeError):  # a GPU that has failed
        device.trim()


def _copy_if_alive(reference: "weakref.ref[PrivateGraph]") -> None:
    """Whoever needs the copy will meet any error again. At exit, pools raise `RuntimeError`."""
    with suppress(RuntimeError, MemoryError):
        if (graph := reference()) and threading.main_thread().is_alive():
            graph.copy_to_host()


@atexit.register
def _wait_for_copies() -> None:
    for graph in list(private_graphs.values()):
        with graph._lock:
            pass
