"""Brings a worker's streamed blocks to its device, round and round, from memory and disk."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import cycle
from typing import TypeVar

from gimv.tasks.arrays import DeviceArray, HostArray, Span
from gimv.tasks.devices.allocation import pinned
from gimv.tasks.devices.protocol import Device
from gimv.tasks.memory.disk import READ_AHEAD, ReadAhead, SpillFile

T = TypeVar("T")
Members = tuple[int, ...]  # the blocks of a batch, which cross the link in one copy


def interleave(first: Sequence[T], second: Sequence[T]) -> list[T]:
    """Both sequences in their own order, each spread evenly among the other."""
    keyed = [(i / len(items), item) for items in (first, second) for i, item in enumerate(items)]
    return [item for _, item in sorted(keyed, key=lambda pair: pair[0])]


class Stream:
    """The next sweep's first blocks are already on their way while this one ends."""

    def __init__(
        self,
        device: Device,
        in_memory: Mapping[Members, HostArray],
        on_disk: Mapping[Members, Span],
        file: SpillFile | None,
    ) -> None:
        self.order = interleave(list(in_memory), list(on_disk))
        self._in_memory = in_memory
        self._upcoming = cycle(self.order)
        largest_spilled = max((extent.size for extent in on_disk.values()), default=0)
        with ExitStack() as stack:
            if file and on_disk:
                buffers, unpin = pinned(READ_AHEAD * largest_spilled, device)
                stack.callback(unpin)
                self._disk = ReadAhead(
                    file, list(on_disk.values()), buffers.reshape(READ_AHEAD, -1)
                )
                stack.callback(self._disk.close)
            self._link = device.link(max([largest_spilled, *map(len, in_memory.values())]))
            stack.callback(self._link.close)
            for _ in range(self._link.depth):
                self._send()
            self.close = stack.pop_all().close

    @contextmanager
    def next(self) -> Iterator[DeviceArray]:
        """The bytes of the next batch in `order`, for the work given inside the ``with``."""
        yield self._link.receive()
        self._link.release()
        self._send()

    def _send(self) -> None:
        batch = next(self._upcoming)
        if batch in self._in_memory:
            self._link.send(self._in_memory[batch], None)
        else:
            self._link.send(self._disk.take(), self._disk.give_back)
