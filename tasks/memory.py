"""Memory for blocks: slabs on the device or pinned on the host, kept within a capacity."""

import contextlib
import mmap
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray
from gimv.tasks.device import Device

# Blocks share allocations because a GPU rounds each up to 2 MB, and pins each separately. Slabs
# stay small enough that freeing one to make room drops few blocks that are still wanted.
SLAB_BYTES = 128 << 20

Allocation = tuple[DeviceArray, Callable[[], None]]  # the bytes, and what to call before they go


def page_aligned(nbytes: int) -> HostArray:
    memory = mmap.mmap(-1, nbytes, flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, np.uint8)


def pinned(nbytes: int, device: Device) -> Allocation:
    array = page_aligned(nbytes)
    device.pool.touch(array)
    return array, device.pin(array)


@dataclass(frozen=True, eq=False)
class _Slab:
    nbytes: int
    blocks: frozenset[int]
    release: Callable[[], None]


class Tier:
    """Keeps blocks that it no longer needs while there is room, so that moving back is free."""

    def __init__(self, allocate: Callable[[int], Allocation]) -> None:
        self._allocate = allocate
        self._slabs: list[_Slab] = []
        self.data: dict[int, DeviceArray] = {}

    @property
    def nbytes(self) -> int:
        return sum(slab.nbytes for slab in self._slabs)

    def make_room(self, wanted: Mapping[int, int], spare: int) -> None:
        """Free slabs until at most ``spare`` bytes hold blocks other than ``wanted``."""

        def waste(slab: _Slab) -> int:
            return slab.nbytes - sum(wanted.get(index, 0) for index in slab.blocks)

        wasted = sum(map(waste, self._slabs))
        for slab in sorted(self._slabs, key=waste, reverse=True):
            if wasted <= max(spare, 0):
                break
            wasted -= waste(slab)
            self._free(slab)

    def add(self, wanted: Mapping[int, int]) -> list[int]:
        """Allocate for the blocks that are missing, by index and size. The caller fills them."""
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

    def keep_only(self, blocks: Collection[int]) -> None:
        """Free every slab that holds any other block."""
        for slab in [slab for slab in self._slabs if not slab.blocks.issubset(blocks)]:
            self._free(slab)

    def _free(self, slab: _Slab) -> None:
        slab.release()
        self._slabs.remove(slab)
        for index in slab.blocks:
            del self.data[index]
