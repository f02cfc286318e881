"""Memory for blocks: slabs on the device or pinned on the host, kept within a capacity."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from gimv.tasks.arrays import DeviceArray
from gimv.tasks.devices.protocol import Device

# Blocks share allocations because a GPU rounds each up to 2 MB, and pins each separately. Slabs
# stay small enough that freeing one to make room drops few blocks that are still wanted.
SLAB_BYTES = 128 << 20

Allocation = tuple[DeviceArray, Callable[[], None]]  # the bytes, and what to call before they go


def pinned(nbytes: int, device: Device) -> Allocation:
    array = device.host_array(nbytes)
    device.pool.touch(array)
    return array, device.pin(array)


@dataclass(frozen=True, eq=False)
class _Slab:
    nbytes: int
    blocks: frozenset[int]
    release: Callable[[], None]

    def waste(self, wanted: Mapping[int, int]) -> int:
        return self.nbytes - sum(wanted.get(index, 0) for index in self.blocks)


class Tier:
    """Keeps blocks that it no longer needs while there is room, so that moving back is free."""

    def __init__(self, allocate: Callable[[int], Allocation]) -> None:
        self._allocate = allocate
        self._slabs: list[_Slab] = []
        self.data: dict[int, DeviceArray] = {}

    @property
    def nbytes(self) -> int:
        return sum(slab.nbytes for slab in self._slabs)

    def waste(self, wanted: Mapping[int, int]) -> int:
        """The bytes that hold blocks other than ``wanted``, which are given by index and size."""
        return sum(slab.waste(wanted) for slab in self._slabs)

    def make_room(self, wanted: Mapping[int, int], spare: int) -> None:
        """Free slabs until the waste is at most ``spare``."""
        wasted = self.waste(wanted)
        for slab in sorted(self._slabs, key=lambda slab: -slab.waste(wanted)):
            if wasted <= max(spare, 0):
                break
            wasted -= slab.waste(wanted)
            self._free(slab)

    def add(self, wanted: Mapping[int, int]) -> list[int]:
        """Allocate for the blocks that are missing. The caller fills them."""
        missing = [index for index in wanted if index not in self.data]
        batch: dict[int, int] = {}
        for index in missing:
            batch[index] = wanted[index]
            if sum(batch.values()) >= SLAB_BYTES or index == missing[-1]:
                array, release = self._allocate(sum(batch.values()))
                self._slabs.append(_Slab(len(array), frozenset(batch), release))
                start = 0
                for member, size in batch.items():
                    self.data[member] = array[start : start + size]
                    start += size
                batch = {}
        return missing

    def clear(self) -> None:
        for slab in list(self._slabs):
            self._free(slab)

    def _free(self, slab: _Slab) -> None:
        slab.release()
        self._slabs.remove(slab)
        for index in slab.blocks:
            del self.data[index]
