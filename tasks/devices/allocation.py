"""Memory for blocks: slabs on the device or pinned on the host, kept within a capacity."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise

from gimv.tasks.arrays import DeviceArray, Span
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
    array: DeviceArray
    blocks: Mapping[int, Span]  # their bytes, in order
    release: Callable[[], None]

    @property
    def nbytes(self) -> int:
        return len(self.array)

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
                ends = pairwise([0, *accumulate(batch.values())])
                spans = {member: Span(*each) for member, each in zip(batch, ends, strict=True)}
                self._slabs.append(_Slab(array, spans, release))
                self.data |= {member: array[span.slice] for member, span in spans.items()}
                batch = {}
        return missing

    def joined(self, wanted: Container[int], most: int) -> dict[tuple[int, ...], DeviceArray]:
        """The ``wanted`` blocks in batches that lie side by side, in up to ``most`` bytes."""
        found: dict[tuple[int, ...], DeviceArray] = {}
        for slab in self._slabs:
            batches: list[tuple[tuple[int, ...], Span]] = []
            for index in filter(wanted.__contains__, slab.blocks):
                members: tuple[int, ...] = (index,)
                span = slab.blocks[index]
                last = batches[-1][1] if batches else None
                if last and last.stop == span.start and last.size + span.size <= most:
                    members, span = (*batches.pop()[0], index), Span(last.start, span.stop)
                batches.append((members, span))
            found |= {members: slab.array[span.slice] for members, span in batches}
        return dict(sorted(found.items(), key=lambda batch: batch[0]))

    def clear(self) -> None:
        for slab in list(self._slabs):
            self._free(slab)

    def _free(self, slab: _Slab) -> None:
        slab.release()
        self._slabs.remove(slab)
        for index in slab.blocks:
            del self.data[index]
