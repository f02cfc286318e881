"""What a device must do for traversals.

A bitmap is an array of uint32 words, vertex ``v`` being bit ``v % 32`` of word ``v // 32``. Lists
of vertices are uint32, in no fixed order.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Literal, NamedTuple, Protocol

from gimv.tasks.arrays import DeviceArray
from gimv.tasks.devices.protocol import Rows

Balance = Literal["local", "even", "strided"]
UNREACHED = 2**63 - 1  # a distance. Floats are kept as their bits, which sort as they do.
TOO_FAR = UNREACHED - 1  # where a sum of integer weights stops
HEAVY_ROW = 1024  # arcs: on a GPU, a longer row would keep its warp or thread block waiting
Record = tuple[int, int, int, int, int, int, int, int]


class Weights(IntEnum):
    INT64_WEIGHTS = 0
    FLOAT32_WEIGHTS = 1
    FLOAT64_WEIGHTS = 2

    @classmethod
    def of(cls, dtype: str | None) -> "Weights":
        return cls[f"{dtype or 'int64'}_weights".upper()]


class Labelling(IntEnum):
    """What a vertex that has no label yet takes from its neighbours."""

    TRIM = 0  # itself as its label, if all the others have one
    SPREAD = 1  # the least colour of those that have no label
    CLAIM = 2  # its colour as its label, if that is its own number or a neighbour's label


class FrontierSize(NamedTuple):
    """Some vertices, as the work that they bring."""

    vertices: int
    arcs: int
    widest: int  # the greatest degree

    @property
    def load(self) -> int:
        return self.vertices + self.arcs


class Front(NamedTuple):
    """A breadth-first search's arrays."""

    visited: DeviceArray
    known: DeviceArray  # visited before the level that is under way
    frontier: DeviceArray
    queue: DeviceArray  # lists the frontier
    degrees: DeviceArray
    firsts: DeviceArray  # the first vertex that each would ask in a pull, or itself
    tree: DeviceArray | None  # uint64: depth << 32 | parent, or all ones


class Masks(NamedTuple):
    """The legacy search's arrays: a byte for each vertex, and one that says to go on."""

    frontier: DeviceArray
    updating: DeviceArray
    visited: DeviceArray
    more: DeviceArray


class Paths(NamedTuple):
    """The arrays of a search for shortest paths."""

    distances: DeviceArray  # int64
    frozen: DeviceArray  # the frontier's distances when its round began
    stamps: DeviceArray  # uint32: grows with when a distance last fell, and is 0 if it never did
    improved: DeviceArray  # in the round that is under way
    pending: DeviceArray  # improved, and not yet expanded
    frontier: DeviceArray
    least: DeviceArray  # one int64: of the pending distances
    weights: Weights


class Walked(NamedTuple):
    """The end of a run of thin levels."""

    depth: int
    frontier: DeviceArray  # a list
    arcs: int  # that were explored


class TraversalKernels(Protocol):
    def prepare(self, algorithm: str) -> None:
        """Compile now, so that no timing includes it."""

    def mark(self, bits: DeviceArray, vertices: DeviceArray) -> None: ...

    def visit(self, front: Front, vertices: DeviceArray, entries: DeviceArray | None) -> None:
        """Without ``entries`` for the tree, they are its roots."""

    def match(self, bits: DeviceArray, values: DeviceArray, value: int, *, equal: bool) -> None:
        """Write every word: whether each uint32 is ``value``, or whether it is not."""

    def collect(self, bits: DeviceArray, degrees: DeviceArray, queue: DeviceArray) -> FrontierSize:
        """List the vertices whose bits are set."""

    def advance(self, front: Front) -> FrontierSize:
        """What was visited and not known becomes the frontier, and known."""

    def push(
        self, front: Front, rows: Rows, depth: int, wave: FrontierSize, balance: Balance | None
    ) -> None:
        """Visit the neighbours of the rows' vertices."""

    def pull(self, front: Front, rows: Rows, depth: int) -> None:
        """Visit each of the rows' vertices that has a neighbour in the frontier."""

    def stay(
        self, front: Front, rows: Rows, wave: FrontierSize, depths: range, loads: range
    ) -> Callable[[], Walked]:
        """Only for a GPU: push level after level without leaving it, over a whole graph.

        Stops at a level whose load is above ``loads``, or after many in a row that are below.
        The function returned waits for that.
        """

    def finish(self, tree: DeviceArray, rank: DeviceArray, degrees: DeviceArray, limit: int) -> int:
        """Name parents by rank. Return the arcs of the vertices at depths under ``limit``."""

    def legacy_expand(self, masks: Masks, tree: DeviceArray, rows: Rows, depth: int) -> None: ...

    def legacy_update(self, masks: Masks) -> None: ...

    def select(self, paths: Paths, stamp: int, bound: int) -> None:
        """Stamp the improved and make them pending. The frontier takes those under ``bound``."""

    def relax(self, paths: Paths, rows: Rows, wave: FrontierSize) -> None: ...

    def adopt(
        self, paths: Paths, rows: Rows, wave: FrontierSize, rank: DeviceArray, parents: DeviceArray
    ) -> None:
        """Become the parent of each neighbour that is reached through here, and later."""

    def settle(
        self, labels: DeviceArray, first: DeviceArray, second: DeviceArray, label: int
    ) -> None:
        """Label the vertices that have no label yet and are in both bitmaps."""

    def sweep(
        self,
        how: Labelling,
        rows: Rows,
        labels: DeviceArray,
        colours: DeviceArray,
        changed: DeviceArray,
    ) -> None: ...


def record(rows: Rows, address: Callable[[DeviceArray | None], int]) -> Record:
    """As kernels take it: vertices, count, offsets, columns, weights, first row, end row, packed.

    The addresses are shifted so that a vertex's number and an arc's number index them. Without a
    list, item ``i`` is vertex ``i`` from the start of the bitmap word that holds the first row.
    """
    first, end = rows.rows
    count = end - (first & ~31) if rows.vertices is None else len(rows.vertices)
    weight_bytes = 0 if rows.weights is None else rows.weights.itemsize
    return (
        address(rows.vertices),
        count,
        address(rows.offsets) - (0 if rows.packed else 8 * first),
        address(rows.columns) - 4 * rows.first_arc,
        address(rows.weights) - weight_bytes * rows.first_arc,
        first,
        end,
        int(rows.packed),
    )
