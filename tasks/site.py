"""All that one worker keeps of one graph."""

from collections.abc import Callable
from typing import TypeVar, cast

from gimv.tasks.arrays import DeviceArray, HostArray
from gimv.tasks.buffers import Buffers
from gimv.tasks.device import Device
from gimv.tasks.job import Holding
from gimv.tasks.layout import Block
from gimv.tasks.store import StoredGraph

H = TypeVar("H", bound=Holding)


class _Positions:
    """The table that puts results in id order, kept on a device that has room for it."""

    host_bytes = 0
    held: frozenset[int] = frozenset()
    array: DeviceArray | None = None

    @property
    def device_bytes(self) -> int:
        return 0 if self.array is None else int(self.array.nbytes)

    def clear(self) -> None:
        self.array = None


class Site:
    def __init__(self, graph: StoredGraph, device: Device, spill_folder: str) -> None:
        self.graph = graph
        self.device = device
        self.spill_folder = spill_folder
        self.buffers = Buffers(graph.folder, device)
        self.blocks: dict[str, tuple[Block, ...]] = {}  # by layout, like the next
        self.holdings: dict[str, Holding] = {}

    def holding(self, layout: str, make: Callable[[], H]) -> H:
        if layout not in self.holdings:
            self.holdings[layout] = make()
        return cast(H, self.holdings[layout])

    def in_id_order(self, values: DeviceArray, target: HostArray, spare_bytes: int) -> None:
        """Reorder on the device if that fits in ``spare_bytes``, else on the host."""
        device, position = self.device, self.graph.position
        if device.kind == "cpu":
            device.gather(values, position, target)
        elif spare_bytes >= 2 * (position.nbytes + target.nbytes):
            positions = self.holding("positions", _Positions)
            if positions.array is None:
                positions.array = device.upload(position)
            device.gather(values, positions.array, target)
        else:
            device.read(values, target)
            by_position = target.copy()
            device.pool.gather(by_position, position, target)

    def close(self) -> None:
        for holding in self.holdings.values():
            holding.clear()
        self.buffers.close()
        self.device.trim()
        self.graph.folder.close()
