"""CSR rows on a device, and how they are passed to a kernel."""

from collections.abc import Callable
from typing import NamedTuple

from gimv.tasks.arrays import DeviceArray, Span

Record = tuple[int, int, int, int, int, int, int, int]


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
