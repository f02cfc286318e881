"""What a reader gives the scheduler to build a graph from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gimv.scheduler.graphs.builder import always
from gimv.scheduler.graphs.sharded_source import ShardedSource
from gimv.scheduler.planning.advice import Admit
from gimv.tasks.building import batches
from gimv.tasks.building.recipe import Recipe
from gimv.tasks.graph.edges import Generated

SMALL_EDGES = 1 << 18  # the client builds fewer in less time than the steps would spend in Dask
SORTED_BYTES, LISTED_BYTES = 12, 12  # for an edge, at a guess: in buckets, and as it was read


def is_large(edges: int) -> bool:
    return edges >= SMALL_EDGES


@dataclass(frozen=True)
class Input:
    parts: Sequence[batches.Part] | Generated
    conclude: Callable[[Iterator[Any]], Recipe]  # from what each part returned, in order
    edges: int  # at a guess
    scratch_bytes: int = 0  # for reading, at a generous guess
    can_read: Callable[[], bool] | None = always  # asked of workers; None if only the client can
    lazy: Sequence[Any] = ()  # a delayed argument for each of the first parts
    open_ended: bool = False  # reading it may block
    admit: Admit | None = None  # raises if the job that wants the graph cannot run
    beside: ShardedSource | None = None  # then its one part runs on each of that graph's hosts

    @property
    def is_delegated(self) -> bool:
        """Whether workers should read it."""
        return bool(self.can_read and is_large(self.edges)) or bool(self.lazy)

    @property
    def is_repeatable(self) -> bool:
        """What has no size may be a stream."""
        return self.can_read is not None or (self.edges > 0 and not self.open_ended)

    @property
    def building_bytes(self) -> int:
        return self.edges * (SORTED_BYTES + LISTED_BYTES * (not isinstance(self.parts, Generated)))
