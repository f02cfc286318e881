"""What a device must do to compare vertices by their common neighbours. The graph is undirected.

Two vertices *share* the total ``worth`` of their common neighbours, or without it their number.
Loops are passed over. Worth is a uint64, so a total is the same in any order and on any device.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from gimv.tasks.arrays import DeviceArray, Span
from gimv.tasks.compiler.functions import Call
from gimv.tasks.devices.rows import Rows

MATCH_BYTES = 12  # a rank and a score
PAIR_BYTES = 17  # its ends, what they share, and whether they are adjacent


class Slab(NamedTuple):
    """Every row, with only its arcs to these columns."""

    rows: Rows
    columns: Span


class Tally(NamedTuple):
    """How a source's matches are chosen: by the highest score, and then by the lowest rank."""

    score: Call  # of the source, a vertex two steps from it, and what they share
    worth: DeviceArray | None
    rank: DeviceArray
    top: int
    exclude_adjacent: bool

    @property
    def sum_bytes(self) -> int:
        return 4 if self.worth is None else 8


class Best(NamedTuple):
    """Each source's matches so far, from the best down. It has room for all that it can get."""

    starts: DeviceArray  # int64
    counts: DeviceArray  # uint32
    ranks: DeviceArray  # uint32
    scores: DeviceArray  # float64


# Brings the `Best` of some listed rows up to date with the columns of a slab.
Matcher = Callable[[Slab, Rows, Best], None]


class MatchKernels(Protocol):
    @property
    def lanes(self) -> int:
        """How many sources it can work on at once."""

    def intersect(
        self,
        slab: Slab,
        worth: DeviceArray | None,
        pairs: DeviceArray,
        shared: DeviceArray,
        adjacent: DeviceArray,
    ) -> None:
        """Add to ``shared`` (uint64) what each pair shares in the slab, and note if it is an edge.

        ``pairs`` (uint32) has the ends of each in turn, and ``adjacent`` is uint8.
        """

    def lane_bytes(self, top: int, sum_bytes: int, width: int) -> int:
        """The scratch for one source at a time, with slabs of up to so many columns."""

    def matcher(self, tally: Tally, width: int, lanes: int) -> Matcher: ...
