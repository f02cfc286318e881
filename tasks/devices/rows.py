"""CSR rows on a device, and how they are passed to a kernel."""

from collections.abc import Callable
from typing import NamedTuple

from gimv.tasks.arrays import DeviceArray, Span

Record = tuple[int, int, int, int, int, int, int, int]
HEAD_WIDTH = 16  # at most: few rows that these arcs leave unsettled are settled by the next
LONGER = 1 << 31  # in a head's last cell: its row goes on


class Rows(NamedTuple):
    """All of ``rows``, or those of ``vertices`` that are among them."""

    rows: Span
    offsets: DeviceArray  # for each of ``rows``; or if packed, for each of ``vertices``
    columns: DeviceArray
    weights: DeviceArray | None = None
    first_arc: int = 0  # ``offsets[0]``, which is the number of ``columns[0]``
    vertices: DeviceArray | None = None
    packed: bool = False

    @property
    def items(self) -> int:
        """Without a list, the items start at the bitmap word that holds the first row."""
        first, end = self.rows
        return end - (first & ~31) if self.vertices is None else len(self.vertices)

    def record(self, address: Callable[[DeviceArray | None], int]) -> Record:
        """Vertices, items, offsets, columns, weights, first row, end row, and whether packed.

        The addresses are shifted so that a vertex's number and an arc's number index them.
        """
        first, end = self.rows
        weight_bytes = 0 if self.weights is None else self.weights.itemsize
        return (
            address(self.vertices),
            self.items,
            address(self.offsets) - (0 if self.packed else 8 * first),
            address(self.columns) - 4 * self.first_arc,
            address(self.weights) - weight_bytes * self.first_arc,
            first,
            end,
            int(self.packed),
        )


class Heads(NamedTuple):
    """The first few arcs of each of ``rows``, which stay on a GPU when the rows do not fit.

    Column ``j`` has each row's ``j``-th neighbour, or `NO_VERTEX`, as far as the last row that has
    one. Rows are in order of degree, so little is padding, and they need no offsets.
    """

    rows: Span
    starts: DeviceArray  # of each column in ``cells``, and the end of the last
    cells: DeviceArray
    left: DeviceArray  # a bitmap of all vertices, for those whose heads were not enough

    @property
    def width(self) -> int:
        return len(self.starts) - 1

    @property
    def items(self) -> int:
        """They start at the bitmap word that holds the first row."""
        return self.rows.stop - (self.rows.start & ~31)

    def record(self, address: Callable[[DeviceArray | None], int]) -> tuple[int, ...]:
        return *map(address, (self.starts, self.cells, self.left)), self.width, *self.rows
