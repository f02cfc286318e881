"""What ranking the ids of any kind gives."""

from collections.abc import Callable
from typing import NamedTuple

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.building.shards import Shard
from gimv.tasks.cpu.jit import kernel

LookUp = Callable[[Shard, Span, HostArray], None]  # writes the ranks of some of a shard's ends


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
