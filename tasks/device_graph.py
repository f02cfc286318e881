"""A graph that a GPU of this process has built, and still has.

Its per-vertex arrays are on the host too. Its arcs are copied there when something on the host asks
for them, when the GPU needs the room, or failing those after a moment, in case the GPU fails.
"""

import atexit
import threading
import weakref
from contextlib import suppress

import numpy as np

from gimv.tasks.arrays import DeviceArray, DType, HostArray
from gimv.tasks.device import Device
from gimv.tasks.errors import GimvError, RunError
from gimv.tasks.folder import Folder
from gimv.tasks.store import Manifest, on_devices
from gimv.tasks.threads import Pool

COPY_DELAY_SECONDS = 2.0  # a graph that is made for one answer has gone by then


class DeviceGraph:
    """It is a `Holding` of its worker."""

    host_bytes = 0
    held: frozenset[int] = frozenset()

    def __init__(
        self,
        folder: Folder,
        manifest: Manifest,
        device: Device,
        arrays: dict[str, DeviceArray],
        on_host: dict[str, HostArray],
    ) -> None:
        """``on_host`` may also have ``out-totals`` and ``weight-extremes``, to spare a copy."""
        self.folder, self.manifest, self.device = folder, manifest, device
        self.arrays, self.on_host = arrays, on_host
        self._is_copied = False
        self._lock = threading.Lock()
        on_devices[folder.name] = self
        timer = threading.Timer(COPY_DELAY_SECONDS, _copy_if_alive, [weakref.ref(self)])
        timer.daemon = True
        timer.start()
        weakref.finalize(self, _end, timer, arrays, device).atexit = False

    @property
    def device_bytes(self) -> int:
        return sum(array.nbytes for array in list(self.arrays.values()))

    def open(self, name: str, dtype: DType) -> HostArray:
        if name in self.on_host:
            array = self.on_host[name].view(dtype)
            array.flags.writeable = False
            return array
        self.copy_to_host()
        return self.folder.open(name, dtype)

    def copy_to_host(self) -> None:
        """Complete the folder, so that other processes find the graph too."""
        with self._lock:
            if self._is_copied:
                return
            pool = Pool()
            for name, dtype in self.manifest.arrays.items():
                if name in self.on_host:
                    source = self.on_host[name].view(dtype)
                    pool.copy(source, self.folder.allocate(name, len(source), dtype, pool))
                else:
                    self._read(name, self.folder.allocate(name, self.manifest.arcs, dtype, pool))
            self.manifest.write(self.folder)
            self._is_copied = True

    def clear(self) -> None:
        self.copy_to_host()
        self.arrays.clear()
        self.device.trim()

    def _read(self, name: str, target: HostArray) -> None:
        try:
            self.device.read(self.arrays[name], target)
        except Exception as error:
            if self.device.fault(error):
                raise RunError(
                    "the GPU failed before the graph had been copied from it; read it again"
                ) from None
            raise


def download(device: Device, array: DeviceArray) -> HostArray:
    copy = np.empty(array.shape, array.dtype)
    device.read(array, copy)
    return copy


def _end(timer: threading.Timer, arrays: dict[str, DeviceArray], device: Device) -> None:
    timer.cancel()
    arrays.clear()
    with suppress(RuntimeError):  # a GPU that has failed
        device.trim()


def _copy_if_alive(reference: "weakref.ref[DeviceGraph]") -> None:
    """Whoever needs the copy will meet any error again. At exit, pools raise `RuntimeError`."""
    with suppress(GimvError, RuntimeError):
        if (graph := reference()) and threading.main_thread().is_alive():
            graph.copy_to_host()


@atexit.register
def _wait_for_copies() -> None:
    for graph in list(on_devices.values()):
        with graph._lock:
            pass
