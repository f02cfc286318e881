"""Launches the kernels that move vertices between groups, and contract those."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gimv.tasks.arrays import DeviceArray, Span
from gimv.tasks.devices.cpu.grouping import WEIGHT_TYPES
from gimv.tasks.devices.gpu import sources
from gimv.tasks.devices.gpu.backend import Backend
from gimv.tasks.devices.gpu.module import Module, address, struct
from gimv.tasks.devices.rows import Rows
from gimv.tasks.graph.layout import LANES

BLOCKS_EACH = 16  # for a multiprocessor, before a block takes more rows than one
GAIN_UNIT = 2.0**-40  # of modularity
TABLE_BYTES = 16  # for each arc: two slots of a hash table


def _bits(number: float) -> int:
    return int(np.float64(number).view(np.int64))


class Piece(NamedTuple):
    """The same rows of each side of a level."""

    sides: Sequence[Rows]
    widest: int  # of its rows, on all sides together
    unit: float  # multiplies each weight
    strengths: DeviceArray  # of the whole level

    @property
    def rows(self) -> Span:
        return self.sides[0].rows

    def argument(self) -> Any:
        first, last = self.sides[0], self.sides[-1]
        kind = WEIGHT_TYPES.index(None if first.weights is None else first.weights.dtype.name)
        facts = len(self.sides), len(self.strengths), kind, _bits(self.unit)
        return struct(
            *first.record(address), *last.record(address), *facts, address(self.strengths)
        )


class Groups(NamedTuple):
    """As in groups.cu."""

    labels: DeviceArray
    totals: DeviceArray
    within: DeviceArray | None
    choices: DeviceArray
    traffic: DeviceArray
    scale: float
    weight: float


class GpuGrouping:
    def __init__(self, gpu: Backend) -> None:
        self._gpu, self._xp = gpu, gpu.xp
        self._module = Module(gpu, sources.grouping_source, False)
        self._for_hubs = Module(gpu, sources.grouping_source, True)

    def weigh(self, piece: Piece, labels: DeviceArray | None, totals: DeviceArray) -> None:
        self._module.launch("weigh", LANES * piece.rows.size, piece.argument(), labels, totals)

    def totals(self, strengths: DeviceArray, labels: DeviceArray, count: int) -> DeviceArray:
        totals, size = self._xp.zeros((count, 2)), len(labels)
        self._module.launch("total_by_label", 2 * size, strengths, labels, size, totals)
        return totals

    def move(
        self,
        piece: Piece,
        groups: Groups,
        due: tuple[DeviceArray, DeviceArray],
        seed: int,
        gained: DeviceArray,
    ) -> None:
        """One pass over the vertices that are ``due`` now, which marks those that are due next."""
        limits, level, rows = self._gpu.limits, piece.argument(), piece.rows.size
        span = min(-(-rows // (BLOCKS_EACH * limits.processors)), limits.block(sources.THREADS))
        launches = [(self._module, sources.THREADS), (self._for_hubs, sources.HUB_THREADS)]
        spare, arcs = None, sum(len(side.columns) for side in piece.sides)
        if 2 * piece.widest > sources.tally_slots(limits):
            spare = self._xp.empty(TABLE_BYTES * arcs, np.uint8)
        words = *map(address, groups[:5]), *map(_bits, groups[5:]), *map(address, due), seed
        stream, traffic = self._gpu.stream, groups.traffic
        for batch in range(sources.BATCHES):
            given = level, struct(*words, batch)
            stream.clear(address(traffic), traffic.nbytes)
            for module, threads in launches[: 1 + (piece.widest > sources.HUB_ROW)]:
                grid = -(-rows // span), limits.block(threads)
                module.launch_blocks("choose", *grid, *given, span, spare)
            self._module.launch("move", rows, *given, gained)

    def contract(self, whole: Piece, labels: DeviceArray, totals: DeviceArray) -> Rows:
        xp, launch, level, count = self._xp, self._module.launch, whole.argument(), len(totals)
        room = xp.zeros(count + 1, np.int64)
        launch("count_room", len(labels), level, labels, room)
        starts = xp.minimum(room, 2 * count).cumsum()
        slots = int(starts[-1])
        table = xp.zeros(2 * slots, np.uint32)
        for side, rows in enumerate(whole.sides):
            arcs = len(rows.columns)
            launch("tally_arcs", arcs, level, side, arcs, labels, totals, starts, table)
        used, counts = xp.empty(slots // 32 + 1, np.uint32), xp.zeros(slots // 32 + 2, np.int64)
        launch("count_used", slots + 1, table, slots, used, counts)
        before = counts.cumsum()
        arcs = int(before[-1])
        made = xp.empty(count + 1, np.int64), xp.empty(arcs, np.uint32), xp.empty(arcs, np.float32)
        launch(
            "write_rows", max(slots, count + 1), table, used, before, totals, starts, count, *made
        )
        return Rows(Span(0, count), *made)
