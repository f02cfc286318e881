"""What a device must do for the operators of `gimv.tasks.operators`. It knows no algorithm.

A bitmap is an array of uint32 words, vertex ``v`` being bit ``v % 32`` of word ``v // 32``. Lists
of vertices are uint32, in no fixed order. An address of 0 stands for no array.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Protocol

from gimv.tasks.arrays import DeviceArray
from gimv.tasks.compiler.functions import Call, Merge
from gimv.tasks.devices.rows import Heads, Rows

Balance = Literal["local", "even", "strided"]
Fold = Literal["sum", "min"]
GREATEST = 2**63 - 1
HEAVY_ROW = 1024  # arcs: on a GPU, a longer row would keep its warp or thread block waiting
LIGHT_ROW = 128  # arcs: a warp's own table holds their votes
PIECE_ITEMS = 1 << 18  # that are brought onto a device at once
WALKED_VERTICES, WALKED_LEVELS = 2048, 64  # at most, of a level and of one `walk`
SKETCH_BYTES = 128  # a warp reads one in a single access


class FrontierSize(NamedTuple):
    """Some vertices, as the work that they bring."""

    vertices: int
    arcs: int
    widest: int  # the greatest degree

    @property
    def load(self) -> int:
        return self.vertices + self.arcs


class Advance(NamedTuple):
    """Each arc's offer is merged into one of its ends, which joins ``changed`` if that tells.

    By ``"first"``, the offer that is kept is the one which adds the vertex to ``changed``.
    """

    offer: Call
    merge: Merge
    into: int
    changed: int
    pulls: bool = False  # whether the row's own vertex is the one that receives


class Front(NamedTuple):
    """A breadth-first search's arrays."""

    visited: DeviceArray
    queue: DeviceArray  # lists the frontier
    degrees: DeviceArray
    tree: DeviceArray | None  # int64: depth << 32 | parent, or -1


class Walked(NamedTuple):
    """The end of a run of thin levels."""

    depth: int
    frontier: DeviceArray  # a list
    arcs: int  # that were explored


class Masks(NamedTuple):
    """The legacy search's arrays: a byte for each vertex, and one that says to go on."""

    frontier: DeviceArray
    updating: DeviceArray
    visited: DeviceArray
    more: DeviceArray


class OperatorKernels(Protocol):
    def address(self, array: DeviceArray | None) -> int: ...

    def mark(self, bits: DeviceArray, vertices: DeviceArray) -> None: ...

    def collect(
        self,
        bits: DeviceArray,
        degrees: DeviceArray,
        queue: DeviceArray,
        known: DeviceArray | None = None,
        fresh: DeviceArray | None = None,
    ) -> FrontierSize:
        """List the vertices whose bits are set.

        With ``known``, list only those that it lacks. They join it, and become ``fresh``.
        """

    def map(
        self, call: Call, among: tuple[int, int], vertices: int, kept: int, fold: Fold | None
    ) -> tuple[int, ...]:
        """Call a vertex function on those in either bitmap, or on all, and fold its results.

        The bitmap ``kept`` becomes those for which it gave something.
        """

    def advance(
        self, step: Advance, rows: Rows, size: FrontierSize, balance: Balance | None = None
    ) -> None: ...

    def find(
        self, offer: Call, rows: Rows, reached: int, firsts: DeviceArray | None, into: int
    ) -> None:
        """Each of the rows that is not ``reached`` takes the first offer of a neighbour, if any.

        ``firsts`` has each vertex's first neighbour, or else itself. A GPU can do without.
        """

    def find_in_heads(self, offer: Call, heads: Heads, reached: int, into: int) -> None:
        """Only for a GPU: as `find`. The longer rows that take no offer are then left."""

    def visit(self, front: Front, vertices: DeviceArray, entries: DeviceArray | None) -> None:
        """Without ``entries`` for the tree, they are its roots."""

    def stay(
        self, front: Front, rows: Rows, size: FrontierSize, depths: range, loads: range
    ) -> Callable[[], Walked]:
        """Only for a GPU: search level after level without leaving it, over a whole graph.

        Stops at a level whose load is above ``loads``, or after many in a row that are below.
        The function returned waits for that.
        """

    def walk(
        self, step: Advance, admit: Call, rows: Rows, count: int, level: int, most: int
    ) -> list[FrontierSize]:
        """Only for a GPU: spread from the first ``count`` of a whole graph's listed vertices.

        What is admitted joins the list. Returns the size of each level, of which the last was not
        pushed: it is empty, or has a load over ``most``, or is past the limits of a walk.
        """

    def legacy_expand(self, masks: Masks, tree: DeviceArray, rows: Rows, depth: int) -> None: ...

    def legacy_update(self, masks: Masks) -> None: ...

    def merge_sketches(
        self, rows: Rows, old: DeviceArray, new: DeviceArray, changed: DeviceArray, exact: bool
    ) -> None:
        """Merge into each row's ``new`` the ``old`` of its neighbours that have changed.

        A sketch is a set of bits if ``exact``, and otherwise a byte for each HyperLogLog register.
        """

    def measure_sketches(
        self,
        old: DeviceArray,
        new: DeviceArray,
        sizes: DeviceArray,
        grown: DeviceArray,
        exact: bool,
    ) -> None:
        """Where ``new`` differs, copy it, write its size (float32), and set ``grown`` (uint32)."""

    def intersect(self, rows: Rows, others: Rows, counts: DeviceArray) -> None:
        """Count the triangles whose last corner is in ``rows``, and middle one in ``others``.

        For each corner, ``counts`` (int64) gains 1, and beside that any opposite arc's weight.
        """

    def vote(
        self,
        sides: Sequence[Rows],
        heavy: int,
        labels: DeviceArray,
        chosen: DeviceArray,
        distinct: bool,
    ) -> None:
        """Choose the least of the commonest labels among each row's neighbours, or else its own.

        No row from ``heavy`` on is long. ``distinct`` says that no row meets a label twice.
        """
