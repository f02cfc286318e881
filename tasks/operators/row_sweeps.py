"""One worker's share of a sweep over CSR rows, which needs no layout of its own."""

from collections.abc import Callable, Hashable

from gimv.tasks.arrays import DeviceArray
from gimv.tasks.devices.protocol import Sweep, SweepKernels
from gimv.tasks.memory.row_cache import RowCache
from gimv.tasks.system.threads import Check
from gimv.tasks.worker.job import Homes


class SweptRows(RowCache):
    """It is to a `SweepJob` what a `TileCache` is."""

    _bound: tuple[Homes, Hashable, int] | None = None
    _sweep: Sweep | None = None

    def place(
        self, homes: Homes, kernels: SweepKernels, spare: tuple[int, int], check: Check
    ) -> None:
        self._kernels = kernels
        if self._bound != (binding := (homes, kernels.sweeping, self._device.pool.threads)):
            self._bound = self._sweep = None
            self.arrange(homes)
            if rows := self.resident("in"):
                self._sweep = kernels.bind_rows(rows, self._graph.hub_share)
            self._bound = binding

    def sweep(
        self, sent: DeviceArray, combined: DeviceArray, check: Check
    ) -> Callable[[], tuple[float, float]]:
        assert self._bound is not None
        if self._sweep:
            self._sweep(sent, combined)
        for index in self._bound[0].streamed:
            check()
            self._kernels.bind_rows(self._stream("in", index), 0.0)(sent, combined)
        return lambda: (0.0, 0.0)

    def clear(self) -> None:
        self._bound = self._sweep = None
        super().clear()
