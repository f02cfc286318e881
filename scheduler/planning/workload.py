"""A graph's blocks as the planner sees them: running totals along their order."""

import copy
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from gimv.tasks.arrays import Span
from gimv.tasks.devices.rows import HEAD_WIDTH
from gimv.tasks.graph.layout import Block
from gimv.tasks.memory.gathering import piece_bytes
from gimv.tasks.worker.job import Needs


class OnHost(Protocol):
    @property
    def host(self) -> str: ...


H = TypeVar("H", bound=OnHost)


class HostBlocks(NamedTuple):
    """Those of a shard, which only the workers of its host can take."""

    host: str
    rows: Span
    blocks: range


class Workload:
    """A worker always gets consecutive blocks, so every total is one subtraction."""

    def __init__(
        self,
        blocks: Sequence[Block],
        needs: Needs,
        vertices: int,
        connected: int,
        shards: Sequence[HostBlocks] = (),
    ) -> None:
        self.shards = tuple(shards)  # none if every host has the whole graph
        self.everything = range(len(blocks))
        self.blocks = tuple(blocks)
        self.needs = needs
        self.vertices = vertices
        self.connected = connected
        self.value_bytes = needs.width * np.dtype(needs.dtype).itemsize
        sizes = [block.size(needs.weight_bytes) for block in blocks]
        self.largest = max(sizes, default=0)
        self.byte_totals = [0, *accumulate(sizes)]
        heads = (min(4 * HEAD_WIDTH * block.rows.size, block.nbytes) for block in blocks)
        self._head_totals = [0, *accumulate(heads)]
        self.piece_bytes = piece_bytes(blocks)
        self.arc_totals = [0, *accumulate(block.arcs for block in blocks)]
        self._dense = [0, *accumulate(0 if block.sparse else block.work for block in blocks)]
        self._sparse = [0, *accumulate(block.work if block.sparse else 0 for block in blocks)]
        corners = [(-b.rows.start, b.rows.stop, -b.columns.start, b.columns.stop) for b in blocks]
        self._corners = np.array(corners, np.int64).reshape(-1, 4).T.copy()

    def part(self, blocks: range) -> "Workload":
        """As if these blocks were all that is to be placed. They keep their numbers."""
        part = copy.copy(self)
        part.shards, part.everything = (), blocks
        return part

    def by_host(self, workers: Sequence[H]) -> list[tuple["Workload", list[H]]]:
        """For each shard that has blocks: those, and the workers that could take them."""
        return [
            (self.part(shard.blocks), [worker for worker in workers if worker.host == shard.host])
            for shard in self.shards
            if shard.blocks
        ]

    def nbytes(self, blocks: range) -> int:
        return _total(self.byte_totals, blocks)

    def head_bytes(self, blocks: range) -> int:
        """At most, of blocks of rows."""
        return _total(self._head_totals, blocks)

    def arcs(self, blocks: range) -> int:
        return _total(self.arc_totals, blocks)

    def work(self, blocks: range) -> tuple[int, int]:
        """In dense blocks, and in sparse ones."""
        return _total(self._dense, blocks), _total(self._sparse, blocks)

    def exchanged_bytes(self, blocks: range) -> int:
        """At most this much of the vectors goes to and from a worker with these blocks."""
        if not self.needs.by_range:
            return 2 * self.needs.exchanges * self.connected * self.value_bytes
        if not blocks:
            return 0
        extents = self._corners[:, blocks.start : blocks.stop].max(axis=1).sum()
        return int(extents) * self.value_bytes

    def ranges(self, blocks: range) -> tuple[list[Span], list[Span]]:
        """What the blocks read, and what they write."""
        if not self.needs.by_range:
            return [Span(0, self.connected)], [Span(0, self.connected)]
        chosen = self.blocks[blocks.start : blocks.stop]
        return [block.columns for block in chosen], [block.rows for block in chosen]


def _total(totals: list[int], blocks: range) -> int:
    return totals[blocks.stop] - totals[blocks.start] if blocks else 0
