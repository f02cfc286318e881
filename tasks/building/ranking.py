"""What ranking the ids of any kind gives."""

from collections.abc import Callable
from typing import NamedTuple

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.building.batches import EdgeBatch
from gimv.tasks.compiler.jit import kernel

LookUp = Callable[[EdgeBatch, Span, HostArray], None]  # writes the ranks of some of a batch's ends


class Ranking(NamedTuple):
    """The sorted ids themselves are left in the scratch folder, as `id_table` lays them out."""

    vertices: int
    id_bytes: int
    look_up: LookUp
    first_side: int | None = None


@kernel
def look_up_in(table: HostArray, low: int, ends: HostArray, ranks: HostArray) -> None:
    for index in range(len(ends)):
        ranks[index] = table[ends[index] - low]
