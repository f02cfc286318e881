"""What a worker's device must do. `CpuDevice` and `GpuDevice` both do exactly this.

Work on a device is ordered but may be asynchronous. Calls that take or return host data wait.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

from gimv.tasks.arrays import DeviceArray, DType, HostArray, Span
from gimv.tasks.compiler.program import Traced
from gimv.tasks.devices.matching import MatchKernels
from gimv.tasks.devices.operator_kernels import OperatorKernels
from gimv.tasks.devices.rows import Heads, Rows
from gimv.tasks.graph.edges import Chunk, Duplicates, Generated
from gimv.tasks.graph.layout import Loose, Packed
from gimv.tasks.graph.subrows import Subrows
from gimv.tasks.system.threads import Pool

Kind = Literal["cpu", "gpu"]
MOST_PROGRAMS = 32  # that a device keeps compiled
PIECE_BYTES = 8 << 20  # a GPU merges and reorders vectors this much at a time
LINK_DEPTH = 4  # blocks on their way to a GPU: enough to keep copying through an update
Chunks = Sequence[Callable[[], Chunk]]  # each call brings one chunk of edges onto the device


def pass_arcs(memory: int, weight_dtype: str | None) -> int:
    """How many a GPU sorts at once: it needs their keys, the sort's copies, and two results."""
    return min(max(memory // (96 if weight_dtype else 36), 1), 1 << 30)


def reordering_bytes(vertices: int, value_bytes: int) -> int:
    """The most that `Device.gather`, `Device.scatter` or `SweepKernels.merge` allocates."""
    return min(vertices * (value_bytes + 4), PIECE_BYTES)


class Step(IntEnum):
    """Where an update takes each vertex's new value from."""

    ASSIGN = 0
    INITIAL = 1
    KEEP = 2  # the value is already in place, restored from a snapshot


class Vectors(NamedTuple):
    """By position. Only ``values`` covers the isolated vertices."""

    values: DeviceArray
    sent: DeviceArray  # what a sweep reads
    combined: DeviceArray  # what a sweep adds to


@dataclass(frozen=True)
class Batch:
    """Iterations that a GPU is given together. It stops once sum ``gate`` is under ``floor``."""

    MOST_ITERATIONS: ClassVar[int] = 256
    iterations: int
    gate: int = -1
    floor: float = 1.0

    def done(self, sums: list[tuple[float, ...]]) -> list[tuple[float, ...]]:
        """Those of the iterations that were run."""
        for count, each in enumerate(sums if self.gate >= 0 else (), 1):
            if not each[self.gate] >= self.floor:
                return sums[:count]
        return sums


Sweep = Callable[[DeviceArray, DeviceArray], None]  # (sent, combined)
LooseSweep = Callable[[DeviceArray, DeviceArray, DeviceArray], None]  # (data, sent, combined)


class SweepKernels(Protocol):
    """One program, compiled for one device."""

    sweeping: Hashable  # as `Traced.sweeping`: programs that have the same can share bound sweeps

    def bind_rows(self, rows: Rows, hub_share: float) -> Sweep:
        """A function that sweeps CSR rows. ``hub_share`` is that of `StoredGraph`."""

    def bind(self, blocks: Sequence[Packed]) -> Sweep:
        """A function that sweeps these resident blocks."""

    def bind_loose(self, blocks: Sequence[Loose]) -> LooseSweep:
        """A function that sweeps one batch of streamed blocks, wherever its bytes have arrived."""

    def merge(self, combined: DeviceArray, partial: DeviceArray) -> None:
        """Fold another worker's partial results, on the host or the device, into ``combined``."""

    def update(
        self,
        vectors: Vectors,
        rows: Span,
        arrays: Sequence[DeviceArray],
        scalars: Sequence[float],
        step: Step,
    ) -> tuple[float, ...]:
        """Set ``values`` and ``sent`` in ``rows``, reset ``combined``, and return the sums."""

    def iterate(
        self,
        vectors: Vectors,
        arrays: Sequence[DeviceArray],
        scalars: Sequence[float],
        batch: Batch,
        sweep: Callable[[], object],
    ) -> list[tuple[float, ...]]:
        """Sweep and update all rows in turn, and return each iteration's sums. Only on a GPU.

        If the batch stops early, ``combined`` is left spoilt.
        """


class ForestKernels(Protocol):
    """Union-find over a uint32 array in which no vertex's parent is greater than itself."""

    def reset(self, parents: DeviceArray) -> None:
        """Make every vertex its own tree."""

    def hook(self, parents: DeviceArray, rows: Rows) -> None:
        """Point each row at its first neighbour, if that lowers its parent. Trees may be cut."""

    def link(self, parents: DeviceArray, rows: Rows, most: int, skipped: int) -> None:
        """Join each row with its first ``most`` neighbours, unless its parent is ``skipped``."""

    def hook_heads(self, parents: DeviceArray, heads: Heads) -> None:
        """As `hook`. Only a GPU has heads."""

    def link_heads(self, parents: DeviceArray, heads: Heads, most: int, skipped: int) -> None:
        """As `link`. Longer rows that are still outside the tree of ``skipped`` are then left."""

    def merge(self, parents: DeviceArray, other: DeviceArray) -> None:
        """Join every vertex with its parent in another forest."""

    def flatten(self, parents: DeviceArray) -> None:
        """Point every vertex at its root."""

    def label(self, parents: DeviceArray, rank: DeviceArray, labels: DeviceArray) -> None:
        """Give each vertex the least rank in its flat tree, or its own if it is isolated."""


class SortedRows(NamedTuple):
    """Consecutive rows of a CSR matrix that is being built."""

    rows: Span
    ends: DeviceArray  # where each row ends in ``columns``
    columns: DeviceArray
    weights: DeviceArray | None
    self_loops: int
    weights_differed: bool


class Buckets(NamedTuple):
    """Arcs grouped by range of rows, in the graph's own files. Workers fill them together."""

    bounds: HostArray  # the first row of each bucket, and the end of the last
    filled: HostArray  # where each bucket's next arc goes
    rows: HostArray  # their low 16 bits: no bucket crosses a multiple of 2^16 rows
    columns: HostArray
    weights: HostArray | None


class Sorting(NamedTuple):
    """Which arcs to sort, and how to merge the repeated ones."""

    position: DeviceArray  # by rank
    offsets: HostArray  # as if no edge were repeated
    incoming: bool  # an edge u -> v gives row v the column u
    outgoing: bool  # it gives row u the column v
    duplicates: Duplicates
    weight_dtype: str | None
    buckets: Buckets | None  # without them, a GPU reads the edges again for each range of rows


class BuildKernels(Protocol):
    chunk_edges: int

    def generate(self, rule: Generated, edges: Span) -> Chunk: ...

    def count(
        self, chunks: Chunks, edges: int, vertices: int, memory: int
    ) -> tuple[DeviceArray, DeviceArray]:
        """How often each rank is a source, and how often a destination."""

    def deal(
        self, chunks: Chunks, chunk_edges: int, sorting: Sorting, memory: int
    ) -> Iterator[None]:
        """Put the arcs into their buckets, yielding now and then."""

    def sort(
        self, chunks: Chunks, rows: Span, sorting: Sorting, memory: int
    ) -> Iterator[SortedRows]:
        """The arcs of ``rows``, in order and without repeats, using about ``memory`` bytes."""


class Link(Protocol):
    """Brings streamed blocks to the device, in order, up to ``depth`` ahead of their use."""

    depth: int

    def send(self, data: HostArray, done: Callable[[], None] | None) -> None:
        """Start bringing ``data``. ``done`` is called once it may be overwritten."""

    def receive(self) -> DeviceArray:
        """The oldest block sent. Work given after this call finds it complete."""

    def release(self) -> None:
        """The block last received is not needed beyond the work given so far."""

    def close(self) -> None: ...


class Exported(NamedTuple):
    """Device memory that another process of this host can map by its handle."""

    array: DeviceArray
    handle: bytes


class Device(Protocol):
    kind: Kind
    model: str  # devices of one model share a remembered profile
    backend: str  # "cpu", or that of a GPU
    pool: Pool

    @property
    def xp(self) -> Any:
        """NumPy, CuPy or the like."""

    @property
    def build(self) -> BuildKernels: ...

    @property
    def matching(self) -> MatchKernels: ...

    @property
    def forest(self) -> ForestKernels: ...

    @property
    def operators(self) -> OperatorKernels: ...

    def phase(self, name: str) -> AbstractContextManager[None]:
        """Names a stretch of work for a profiler."""

    def lane(self, number: int) -> AbstractContextManager[None]:
        """This thread's work in it may overlap that in the other lane, and is done at its end."""

    def overlap(self, works: Sequence[Iterator[None]]) -> None:
        """Run two to their ends, a lane each. Each yields before it waits for the device."""

    def compile(self, program: Traced) -> SweepKernels: ...

    def pack(
        self, columns: HostArray, weights: HostArray | None, plan: Subrows, data: DeviceArray
    ) -> None:
        """Write one block's slices into ``data``, from the arcs of its rows."""

    def link(self, nbytes: int) -> Link:
        """A link for blocks of up to ``nbytes``."""

    def budget(self, nbytes: int | None) -> AbstractContextManager[None]:
        """Surrounds all work on the device. Going over ``nbytes`` in it raises `MemoryError`."""

    def fault(self, error: Exception) -> Literal["passing", "lasting"] | None:
        """Whether ``error`` is the device's, and whether it leaves the device unusable."""

    def free_bytes(self) -> int: ...

    def held_bytes(self) -> int:
        """What gimv has allocated on a GPU."""

    def trim(self) -> None:
        """Give unused memory back to the system."""

    def upload(self, source: HostArray) -> DeviceArray:
        """``source`` on the device, for reading only: a CPU does not copy it."""

    def write(self, source: DeviceArray, target: DeviceArray) -> None:
        """Copy from the host or the device, and wait."""

    def read(self, source: DeviceArray, target: HostArray) -> None: ...

    def gather(self, source: DeviceArray, order: DeviceArray, target: HostArray) -> None:
        """``target[:] = source[order]``, with ``order`` on the host or the device."""

    def scatter(self, source: DeviceArray, places: DeviceArray, target: HostArray) -> None:
        """``target[places] = source``. The places are on the device, and are a permutation."""

    def empty(self, shape: int | tuple[int, int], dtype: DType) -> DeviceArray: ...

    def fill(self, target: DeviceArray, value: float) -> None: ...

    def host_array(self, nbytes: int) -> HostArray:
        """Bytes from the start of a page, which `pin` is sure to work on."""

    def pin(self, array: HostArray) -> Callable[[], None]:
        """Make copies to and from ``array`` fast, until the function returned is called."""

    def export(self, nbytes: int) -> Exported:
        """Only GPUs exchange this way."""

    def borrow(self, handle: bytes, nbytes: int) -> tuple[DeviceArray, Callable[[], None]]:
        """Map what another process exported, until the function returned is called."""

    def mark(self) -> Any:
        """The moment when the work given so far ends."""

    def seconds(self, start: Any, end: Any) -> float: ...
