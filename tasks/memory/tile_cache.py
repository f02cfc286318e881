"""One worker's blocks in the sweep layout, each in its home: the device, host memory or disk."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span
from gimv.tasks.devices.allocation import Tier, pinned
from gimv.tasks.devices.cpu.pack import pack as pack_on_host
from gimv.tasks.devices.protocol import Device, LooseSweep, Sweep, SweepKernels
from gimv.tasks.graph.layout import Block, Loose, Packed
from gimv.tasks.graph.store import Csr
from gimv.tasks.graph.subrows import Subrows, plan_subrows
from gimv.tasks.memory.disk import SpillFile
from gimv.tasks.memory.stream import Members, Stream, interleave
from gimv.tasks.system.scratch import page_aligned
from gimv.tasks.system.threads import Check
from gimv.tasks.worker.job import Homes

# Beside a stream, resident blocks are swept in groups of this many bytes: each is done before the
# link has filled its slots, so copying never pauses for them.
GROUP_BYTES = 512 << 20


@dataclass(frozen=True)
class _Resident:
    sweep: Sweep
    sparse: bool


class TileCache:
    def __init__(
        self,
        device: Device,
        csr: Csr,
        blocks: Sequence[Block],
        weight_dtype: str | None,
        spill_folder: str,
    ) -> None:
        self._device = device
        self._csr = csr
        self._blocks = blocks
        self._weight_dtype = weight_dtype
        self._weight_bytes = np.dtype(weight_dtype).itemsize if weight_dtype else 0
        self._spill_folder = spill_folder
        self._resident = Tier(lambda nbytes: (device.empty(nbytes, np.uint8), lambda: None))
        self._streamed = Tier(lambda nbytes: pinned(nbytes, device))
        self._file: SpillFile | None = None
        self._spilled: dict[int, Span] = {}
        self._tables: dict[int, tuple[HostArray, int]] = {}  # a block's slices, and where they end
        self._loose: dict[Members, LooseSweep] = {}
        self._groups: dict[tuple[int, ...], _Resident] = {}
        self._stream: Stream | None = None
        self._steps: list[_Resident | Members] = []
        self._bound: tuple[Homes, Hashable, int] | None = None
        self.arrays: dict[Hashable, DeviceArray] = {}  # per-vertex arrays that runs share

    @property
    def device_bytes(self) -> int:
        tables = sum(self._blocks[i].table_bytes for group in self._groups for i in group)
        return self._resident.nbytes + tables + sum(array.nbytes for array in self.arrays.values())

    @property
    def host_bytes(self) -> int:
        return self._streamed.nbytes

    @property
    def held(self) -> frozenset[int]:
        return frozenset([*self._resident.data, *self._streamed.data, *self._spilled])

    def place(
        self, homes: Homes, kernels: SweepKernels, spare: tuple[int, int], check: Check
    ) -> None:
        """Make ``homes`` so, keeping other blocks in the ``spare`` device and host bytes."""
        resident = {i: self._blocks[i].resident_size(self._weight_bytes) for i in homes.resident}
        streamed = self._sizes(homes.streamed)
        binding = (homes, kernels.sweeping, self._device.pool.threads)
        fits = self._resident.waste(resident) <= max(spare[0], 0)
        if self._bound == binding and fits and self._streamed.waste(streamed) <= max(spare[1], 0):
            return
        reusable = self._bound is not None and self._bound[1:] == binding[1:]
        self._unbind(keep=homes if reusable and fits else None)
        self._resident.make_room(resident, spare[0])
        self._streamed.make_room(streamed, spare[1])
        self._device.trim()
        try:
            self._fill_resident(self._resident.add(resident), check)
            self._device.trim()
            self._fill_streamed(self._streamed.add(streamed), check)
            self._spill([index for index in homes.spilled if index not in self._spilled], check)
            self._bind(homes, kernels)
        except BaseException:
            self.clear()  # some blocks have memory and no contents
            raise
        self._bound = binding

    def sweep(
        self, sent: DeviceArray, combined: DeviceArray, check: Check
    ) -> Callable[[], tuple[float, float]]:
        device = self._device
        if self._bound and self._is_whole(self._bound[0]):
            for group in self._groups.values():
                group.sweep(sent, combined)
            return lambda: (0.0, 0.0)
        marks: list[tuple[bool, Any, Any]] = []
        try:
            for step in self._steps:
                if isinstance(step, _Resident):
                    start = device.mark()
                    step.sweep(sent, combined)
                    marks.append((step.sparse, start, device.mark()))
                elif self._stream:
                    check()
                    with self._stream.next() as data:
                        self._loose[step](data, sent, combined)
        except BaseException:
            self._unbind()  # the stream is no longer at the start of its order
            raise

        def seconds(sparse: bool) -> float:
            return sum(device.seconds(start, end) for kind, start, end in marks if kind == sparse)

        return lambda: (seconds(False), seconds(True))

    def clear(self) -> None:
        self._unbind()
        self._resident.clear()
        self._streamed.clear()
        if self._file:
            self._file.close()
        self._file = None
        for cache in (self._spilled, self._tables, self.arrays):
            cache.clear()

    def _unbind(self, *, keep: Homes | None = None) -> None:
        """Schedules that ``keep`` can use again are saved. No resident block may then be freed."""
        if self._stream:
            self._stream.close()
        self._stream, self._bound, self._steps = None, None, []
        keep = keep or Homes()
        groups = self._group(keep)
        self._groups = {group: bound for group, bound in self._groups.items() if group in groups}
        if keep.resident == keep.blocks:
            self._loose = {}

    def _sizes(self, indices: Iterable[int]) -> dict[int, int]:
        return {index: self._blocks[index].size(self._weight_bytes) for index in indices}

    def _plan(self, index: int) -> tuple[HostArray, HostArray | None, Subrows]:
        plan = plan_subrows(self._csr, self._blocks[index], self._weight_bytes)
        self._tables[index] = plan.slices, plan.nbytes
        weights = None
        if self._weight_dtype and self._csr.weights is not None:
            weights = self._csr.weights[plan.arcs.slice].astype(self._weight_dtype, copy=False)
        return self._csr.columns[plan.arcs.slice], weights, plan

    def _fill_resident(self, indices: list[int], check: Check) -> None:
        device, data = self._device, self._resident.data
        if device.kind == "cpu":
            for _ in device.pool.map(lambda i: device.pack(*self._plan(i), data[i]), indices):
                check()
        else:  # the threads plan ahead, and this one alone talks to the GPU
            for index, planned in zip(indices, device.pool.map(self._plan, indices), strict=True):
                check()
                device.pack(*planned, data[index])

    def _pack_loose(self, index: int, data: HostArray) -> HostArray:
        columns, weights, plan = self._plan(index)
        pack_on_host(columns, weights, plan, data)
        data[plan.nbytes :][: plan.slices.nbytes] = plan.slices.view(np.uint8)
        return data

    def _fill_streamed(self, indices: list[int], check: Check) -> None:
        data = self._streamed.data
        for _ in self._device.pool.map(lambda i: self._pack_loose(i, data[i]), indices):
            check()

    def _spill(self, indices: list[int], check: Check) -> None:
        """One block at a time: the disk is the limit, and the memory is spoken for."""
        for index, size in self._sizes(indices).items():
            check()
            self._file = self._file or SpillFile(self._spill_folder)
            self._spilled[index] = self._file.append(self._pack_loose(index, page_aligned(size)))

    def _bind(self, homes: Homes, kernels: SweepKernels) -> None:
        groups = self._group(homes)
        for group in groups:
            if group not in self._groups:
                packed = [
                    Packed(self._blocks[i].rows, self._tables[i][0], self._resident.data[i])
                    for i in group
                ]
                self._groups[group] = _Resident(kernels.bind(packed), self._blocks[group[0]].sparse)
        slot = max([homes.slot_bytes, *self._sizes(range(len(self._blocks))).values()])
        streamed = self._streamed.joined(homes.streamed, slot)
        spilled: dict[Members, Span] = {(index,): self._spilled[index] for index in homes.spilled}
        batches = [*streamed, *spilled]
        self._loose = {batch: self._loose[batch] for batch in batches if batch in self._loose}
        for batch in batches:
            if batch not in self._loose:
                self._loose[batch] = kernels.bind_loose(self._lay_out(batch))
        if self._loose:
            self._stream = Stream(self._device, streamed, spilled, self._file)
        order: list[_Resident | Members] = [*self._stream.order] if self._stream else []
        self._steps = interleave(order, [self._groups[group] for group in groups])

    def _lay_out(self, batch: Members) -> list[Loose]:
        starts = accumulate(self._sizes(batch).values(), initial=0)
        return [
            Loose(self._blocks[index].rows, self._tables[index][0], at, at + self._tables[index][1])
            for index, at in zip(batch, starts, strict=False)
        ]

    def _is_whole(self, homes: Homes) -> bool:
        """Then one pass over all the blocks is faster than timing each kind apart."""
        return len(homes.resident) == len(self._blocks)

    def _group(self, homes: Homes) -> list[tuple[int, ...]]:
        """Resident blocks by kind, so that each kind is timed, and then by size."""
        if homes.resident and self._is_whole(homes):
            return [tuple(homes.resident)]
        groups: dict[tuple[bool, int], list[int]] = {}
        total, streams = 0, homes.resident != homes.blocks
        for index, size in self._sizes(reversed(homes.resident)).items():
            total += size
            key = self._blocks[index].sparse, total // GROUP_BYTES if streams else 0
            groups.setdefault(key, []).append(index)
        return [tuple(reversed(group)) for group in groups.values()]
