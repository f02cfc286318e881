"""All that one worker keeps of one graph."""

import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import TypeVar, cast

import numpy as np

from gimv.tasks.arrays import DeviceArray, DType, HostArray
from gimv.tasks.devices.allocation import Allocation, pinned
from gimv.tasks.devices.protocol import Device
from gimv.tasks.graph.layout import Block
from gimv.tasks.graph.store import Side, StoredGraph
from gimv.tasks.worker.buffers import Buffers
from gimv.tasks.worker.job import Holding
from gimv.tasks.worker.signals import SignalSocket

H = TypeVar("H", bound=Holding)
SCATTERED_BYTES = (
    1 << 30
)  # past this, a pass over the ranks for each piece costs more than the link


class _Positions:
    """The table that puts results in id order: on a GPU that has room for it, or else pinned."""

    held: frozenset[int] = frozenset()
    array: DeviceArray | None = None
    _pinned: Allocation | None = None
    _was_wanted = False

    @property
    def host_bytes(self) -> int:
        return len(self._pinned[0]) if self._pinned else 0

    @property
    def device_bytes(self) -> int:
        return 0 if self.array is None else int(self.array.nbytes)

    def pin(self, table: HostArray, device: Device) -> HostArray:
        """Not the first time, because pinning takes longer than it saves in one use."""
        if self._was_wanted and not self._pinned:
            self._pinned = pinned(table.nbytes, device)
            device.pool.copy(table, self._pinned[0].view(table.dtype))
        self._was_wanted = True
        return self._pinned[0].view(table.dtype) if self._pinned else table

    def clear(self) -> None:
        kept, self._pinned, self.array, self._was_wanted = self._pinned, None, None, False
        if kept:
            kept[1]()


class WorkerGraph:
    def __init__(self, graph: StoredGraph, device: Device, spill_folder: str) -> None:
        self.graph = graph
        self.device = device
        self.spill_folder = spill_folder
        self.buffers = Buffers(graph.folder, device)
        self.signals = SignalSocket(graph.folder)
        self.blocks: dict[str, tuple[Block, ...]] = {}  # by layout, like the next
        self.holdings: dict[str, Holding] = {}
        self._edition = 0
        self._rank: Callable[[], DeviceArray | None] = lambda: None

    def follow(self, edition: int) -> None:
        """When rows move between hosts, the graph is cut into other blocks."""
        if edition != self._edition:
            self._edition, self.blocks = edition, {}
            while self.holdings:
                self.holdings.popitem()[1].clear()

    def holding(self, layout: str, make: Callable[[], H]) -> H:
        if layout not in self.holdings:
            self.holdings[layout] = make()
        return cast(H, self.holdings[layout])

    def built(self, name: str) -> DeviceArray | None:
        """That array of the graph, if this device built it and still has it."""
        graph = self.graph.private
        return graph.on_device.get(name) if graph and graph.device is self.device else None

    def degrees(self, side: Side, dtype: DType) -> DeviceArray:
        """Of every vertex, on the device."""
        built = self.built(f"{self.graph.stored_side(side)}-offsets")
        xp, offsets = (np, self.graph.offsets(side)) if built is None else (self.device.xp, built)
        degrees = xp.zeros(self.graph.manifest.vertices, dtype)
        xp.subtract(offsets[1:], offsets[:-1], out=degrees[: len(offsets) - 1], casting="unsafe")
        return self.device.upload(degrees) if built is None else degrees

    def rank(self) -> DeviceArray:
        """On the device, for as long as a caller keeps it."""
        if (rank := self.built("rank")) is None and (rank := self._rank()) is None:
            self._rank = weakref.ref(rank := self.device.upload(self.graph.rank))
        return rank

    def in_id_order(
        self, values: DeviceArray, target: HostArray, spare_bytes: int, spare_host: int = 0
    ) -> None:
        """The table of positions stays on a GPU that has ``spare_bytes`` for it.

        One that has not can use the ranks, if it has those, and so spare the link the table.
        """
        order = self.graph.position
        may_scatter = self.device.kind == "gpu" and target.nbytes <= SCATTERED_BYTES
        if (built := self.built("position")) is not None:
            order = built
        elif self.device.kind == "gpu" and spare_bytes >= order.nbytes:
            positions = self.holding("positions", _Positions)
            if positions.array is None:
                positions.array = self.device.upload(order)
            order = positions.array
        elif may_scatter and (rank := self._rank()) is not None:
            self.device.scatter(values, rank, target)
            return
        elif self.device.kind == "gpu" and spare_host >= order.nbytes:
            order = self.holding("positions", _Positions).pin(order, self.device)
        self.device.gather(values, order, target)

    def close(self, *, keep_snapshots: bool = False) -> None:
        """Each part is freed even if a failed GPU refuses another."""
        with ExitStack() as last_first:
            for close in (self.graph.folder.close, self.device.trim, self.signals.close):
                last_first.callback(close)
            last_first.callback(self.buffers.close, keep_files=keep_snapshots)
            for holding in self.holdings.values():
                last_first.callback(holding.clear)
