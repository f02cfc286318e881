"""The protocol between an epoch and an algorithm."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Protocol

from gimv.tasks.arrays import DeviceArray, HostArray, Span
from gimv.tasks.system.threads import Check


@dataclass(frozen=True)
class Homes:
    """One worker's consecutive blocks: first those on disk, then in host memory, then resident.

    A CPU worker streams nothing from host memory: there its blocks are resident.
    """

    start: int = 0
    first_streamed: int = 0
    first_resident: int = 0
    stop: int = 0
    head_bytes: int = 0  # on a GPU, for the first arcs of each streamed row
    slot_bytes: int = 0  # for a batch of streamed blocks, if that is more than the largest block

    @property
    def blocks(self) -> range:
        return range(self.start, self.stop)

    @property
    def spilled(self) -> range:
        return range(self.start, self.first_streamed)

    @property
    def streamed(self) -> range:
        return range(self.first_streamed, self.first_resident)

    @property
    def resident(self) -> range:
        return range(self.first_resident, self.stop)


@dataclass(frozen=True)
class Needs:
    """What an algorithm asks of memory, and how it may be divided."""

    dtype: str
    width: int
    vector_bytes: int  # on an owner's device, blocks aside
    array_bytes: int  # the part of that which stays between runs
    weight_bytes: int = 0  # for each cell of a block
    packed: bool = True  # False: blocks are read from the stored graph, and cost no host memory
    by_range: bool = True  # False: any block may change any vertex, so there is one owner
    exchanges: int = 1  # what a team sends, in whole vectors, if it is not divided by range
    pauses: bool = False  # whether, if so, it can end an epoch midway
    skims: bool = False  # whether it reads of streamed rows only their heads, and a chosen few
    steps: int = 1  # of a traversal, if they are all alike: its sources
    passes: float = 1.0  # about how often one of those reads each arc
    core_slowness: float = 1.0  # how many times as long as usual a CPU takes over such a read
    likeness: Hashable = None  # calls that agree in this take about as long as each other


class Holding(Protocol):
    """What a worker keeps of one layout between runs. It can always be made again."""

    @property
    def device_bytes(self) -> int: ...

    @property
    def host_bytes(self) -> int: ...

    @property
    def held(self) -> frozenset[int]: ...

    def clear(self) -> None: ...


class Job(Protocol):
    """One run's state on one worker. Arrays are by position."""

    @property
    def holding(self) -> Holding: ...

    def arrange(self, homes: Homes, spare_device: int, spare_host: int, check: Check) -> None:
        """Put the blocks in their homes."""

    @property
    def values(self) -> DeviceArray:
        """An owner's values: right in the range that it owns."""


class Iterated(Job, Protocol):
    """Sweeps and union-find, whose iterations all read the same blocks."""

    sent: DeviceArray  # what blocks read; the owners fill it
    combined: DeviceArray  # what blocks write; the owners merge it

    def start(self, owned: Span, values: HostArray | None, iteration: int) -> tuple[float, ...]:
        """Become the owner of a range, and return its sums.

        ``values``, if given, are those after that ``iteration``, in id order.
        """

    def sweep(self, iteration: int, check: Check) -> Callable[[], tuple[float, float]]:
        """Process the blocks. The function returned gives `Lap.resident`."""

    def clear(self, rows: Span) -> None:
        """The owner of ``rows`` has merged this worker's results."""

    def merge(self, rows: Span, partial: DeviceArray) -> None: ...

    def update(self, iteration: int, sums: tuple[float, ...]) -> tuple[float, ...]:
        """Finish the iteration for the owned range, and return its sums."""

    def residual(self, sums: tuple[float, ...]) -> float: ...
